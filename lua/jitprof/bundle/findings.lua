-- Reasons and notes as JSON holds them.
local json = require "jitprof.json"

local findings = {}

---@alias jitprof.Finding {code: string, message: string, remedy: string?}

---Returns the findings without duplicates, each as `{code, message, remedy}`.
---@param list jitprof.Finding[]
---@return table[]
function findings.describe(list)
  local seen, kept = {}, json.array()
  for _, finding in ipairs(list) do
    local key = finding.code .. "\n" .. finding.message
    if not seen[key] then
      seen[key] = true
      table.insert(
        kept,
        { code = finding.code, message = finding.message, remedy = finding.remedy or json.null }
      )
    end
  end
  return kept
end

---The position in `list` of the finding with this code. The list may come from any file.
---@param list any[]
---@param code string
---@return integer?
function findings.place(list, code)
  for index, finding in ipairs(list) do
    if type(finding) == "table" and finding.code == code then
      return index
    end
  end
end

return findings
