-- The reasons and notes of a range: those of its segments, and what it lacks.
local field = require "jitprof.report.field"
local json = require "jitprof.json"
local reading = require "jitprof.store.reading"
local shell_words = require "jitprof.base.shell_words"
local times = require "jitprof.store.times"

local findings = {}

local MOST_LISTED = 3
local GAP_LIMIT = 0.1
-- These findings depend on shares or counts, so they are worked out again for the whole range.
local OF_ONE_SEGMENT = {
  ["few-samples"] = true,
  ["frames-unread"] = true,
  ["idle"] = true,
  ["interrupted"] = true,
  ["jit-code-unnamed"] = true,
  ["recovered"] = true, -- What it lacks is a gap.
  ["stacks-incomplete"] = true,
  ["symbols-missing"] = true,
}

---@class jitprof.RangeFindings
---@field private groups {list: string, finding: table, count: integer, start: integer}[]
---@field private by_key table<string, table>
---@field remedies table<string, string> by code
local Findings = {}
Findings.__index = Findings

---@return jitprof.RangeFindings
function findings.new()
  return setmetatable({ groups = {}, by_key = {}, remedies = {} }, Findings)
end

---Findings that differ only in their figures become one.
---@param manifest table of a segment
---@param start integer
function Findings:add(manifest, start)
  for _, list in ipairs { "reasons", "notes" } do
    for _, finding in ipairs(field(manifest, "table", list) or {}) do
      local code, message = field(finding, "string", "code"), field(finding, "string", "message")
      if OF_ONE_SEGMENT[code] then
        self.remedies[code] = field(finding, "string", "remedy")
      elseif code and message then
        local key = list .. code .. message:gsub("[%d.]+", "")
        local group = self.by_key[key]
        if not group then
          group = { list = list, finding = finding, count = 0, start = start }
          self.by_key[key] = group
          table.insert(self.groups, group)
        end
        if group.last ~= manifest.time.start then
          group.count, group.last = group.count + 1, manifest.time.start
        end
      end
    end
  end
end

---@param segments integer how many were added
---@return {reasons: table[], notes: table[]}
function Findings:merged(segments)
  local merged = { reasons = json.array(), notes = json.array() }
  for _, group in ipairs(self.groups) do
    local finding = group.finding
    if segments > 1 then
      local form = "%s (in %d of %d segments, first at %s)"
      finding.message =
        form:format(finding.message, group.count, segments, times.describe(group.start))
    end
    table.insert(merged[group.list], finding)
  end
  return merged
end

---@param texts string[]
---@return string
local function first_few(texts)
  local listed = table.concat(texts, "; ", 1, math.min(#texts, MOST_LISTED))
  if texts[MOST_LISTED + 1] then
    return ("%s; and %d more"):format(listed, #texts - MOST_LISTED)
  end
  return listed
end

---@param gaps {from: integer, to: integer, store: string?}[]
---@return string sentence
---@return integer length of all
function findings.describe_gaps(gaps)
  local texts, length = {}, 0
  local longest = table.move(gaps, 1, #gaps, 1, {})
  table.sort(longest, function(a, b)
    return a.to - a.from > b.to - b.from
  end)
  for index, gap in ipairs(longest) do
    texts[index] = times.describe_span(gap.from, gap.to)
      .. (gap.store and " in " .. gap.store or "")
    length = length + gap.to - gap.from
  end
  return ("there is no record of %s: %s"):format(times.describe_length(length), first_few(texts)),
    length
end

---@param manifest table of the range
---@param length integer that was asked for, in all stores together
function findings.add_absences(manifest, length)
  local range = manifest.range
  if range.damaged[1] then
    table.insert(manifest.reasons, {
      code = "segment-damaged",
      message = "damaged segments are left out: " .. first_few(range.damaged),
      remedy = "`jitprof verify` on the store lists all that is damaged",
    })
  end
  if range.gaps[1] then
    local message, missing = findings.describe_gaps(range.gaps)
    if missing > GAP_LIMIT * length then
      local remedy = "`jitprof report` on the store shows what it holds"
      table.insert(manifest.reasons, { code = "store-gap", message = message, remedy = remedy })
    else
      table.insert(manifest.notes, { code = "store-gap", message = message })
    end
  end
  if range.details[1] then
    local paths = {}
    for index, path in ipairs(range.details) do
      local reason = index <= MOST_LISTED and reading.trigger_of(path)
      paths[index] = shell_words.quote(path) .. (reason and " (" .. reason .. ")" or "")
    end
    table.insert(manifest.notes, {
      code = "detail-captured",
      message = "the store also has a detailed capture from this time, "
        .. "which you can report separately: "
        .. first_few(paths),
    })
  end
end

return findings
