-- A captured fleet, as text for a terminal.
local columns = require "jitprof.report.columns"
local json = require "jitprof.json"
local kinds = require "jitprof.bundle.kinds"
local shell_words = require "jitprof.base.shell_words"
local text = require "jitprof.text"
local units = require "jitprof.units"

local fleet_table = {}

local null, percent = json.null, units.percent

local DIFFERENCES_SHOWN = 3
local SMALLEST_SHOWN = 0.01

---@param merged table
---@return string heading
---@return string format
local function rate_column(merged)
  local kind = kinds.of(merged)
  local is_time = merged == null or merged.unit == "nanoseconds"
  local heading = kind.noun == "waits" and "blocked" or kind.rate_unit
  return heading:upper(), is_time and "%.2f" or "%.0f"
end

---@param pod table
---@param merged table
---@return string[] lines at least one
local function differences(pod, merged)
  local standing, lines = pod.comparison, {}
  if standing == null then
    return { "-" }
  elseif standing.typical_rate ~= null then
    local heading, rate = rate_column(merged)
    local form = ("%s %s, against %s"):format(rate, heading:lower(), rate)
    lines[1] = form:format(standing.rate, standing.typical_rate)
  end
  for index = 1, math.min(#standing.functions, DIFFERENCES_SHOWN) do
    local row = standing.functions[index]
    table.insert(
      lines,
      ("%s, against %s: %s"):format(percent(row.self), percent(row.typical_self), row.name)
    )
  end
  local more = #standing.functions - DIFFERENCES_SHOWN
  if more > 0 then
    lines[#lines + 1] = ("and %d more"):format(more)
  end
  if lines[1] then
    return lines
  elseif merged.pods == 1 then
    return { "-" }
  elseif standing.typical then
    return { "(the typical pod)" }
  elseif standing.too_few_samples then
    return { "too few samples to tell" }
  end
  return { "nothing" }
end

---@param described table
---@return string
local function pod_table(described)
  local heading, rate = rate_column(described.merged)
  local rows = { { "POD", "NODE", "TURN", "VERDICT", "SAMPLES", heading, "DIFFERS IN" } }
  for _, pod in ipairs(described.pods) do
    local lines, has_profile = differences(pod, described.merged), pod.comparison ~= null
    table.insert(rows, {
      pod.name,
      pod.node ~= null and pod.node or "-",
      pod.turn ~= null and tostring(pod.turn) or "-",
      tostring(pod.verdict),
      has_profile and tostring(pod.comparison.samples) or "-",
      has_profile and rate:format(pod.comparison.rate) or "-",
      lines[1],
    })
    for index = 2, #lines do
      table.insert(rows, { "", "", "", "", "", "", lines[index] })
    end
  end
  if described.turns > 1 then
    return columns.format(rows, { [3] = true, [5] = true, [6] = true })
  end
  for _, row in ipairs(rows) do
    table.remove(row, 3)
  end
  return columns.format(rows, { [4] = true, [5] = true })
end

---@param merged table
---@return string
local function merged_table(merged)
  local rows = { { "self", "total", "function" } }
  for _, row in ipairs(merged.functions) do
    if row.total >= SMALLEST_SHOWN then
      table.insert(rows, { percent(row.self), percent(row.total), row.name })
    end
  end
  local title = ("%d samples of %d %s, merged:\n"):format(
    merged.samples,
    merged.pods,
    merged.pods == 1 and "pod" or "pods"
  )
  return title .. (rows[2] and columns.format(rows, { true, true }) or "")
end

---@param described table
---@return string?
local function window(described)
  local spread = described.start_spread_seconds
  if spread == null or described.merged.pods == 1 then
    return nil
  elseif described.turns > 1 then
    local line = "Window: NOT the same for all. --concurrency made %d turns, over %.1f s; pods of "
      .. "different turns may differ because the load changed."
    return line:format(described.turns, spread)
  end
  return ("Window: all began within %.2f s, by their nodes' clocks."):format(spread)
end

---The fleet's verdict, and why pods are missing or degraded. Those with one cause share a line.
---@param described table
---@return string
function fleet_table.problems(described)
  local complete, causes, names = 0, {}, {}
  for _, pod in ipairs(described.pods) do
    complete = complete + (pod.verdict == "complete" and 1 or 0)
    for _, finding in ipairs(pod.error ~= null and { pod.error } or pod.manifest.reasons or {}) do
      local cause = ("%s (%s)"):format(finding.message, finding.code)
      if finding.remedy and finding.remedy ~= null then
        cause = cause .. "\n    remedy: " .. finding.remedy
      end
      if not names[cause] then
        names[cause] = {}
        table.insert(causes, cause)
      end
      table.insert(names[cause], pod.name)
    end
  end
  local first = "Verdict: %s (%d of %d pods complete)"
  local lines = { first:format(described.verdict, complete, #described.pods) }
  for _, cause in ipairs(causes) do
    local whose = names[cause]
    local label = #whose > 1 and ("%s and %d more"):format(whose[1], #whose - 1) or whose[1]
    table.insert(lines, ("  %s: %s"):format(label, cause))
  end
  return (table.concat(lines, "\n"):gsub("[^\n]+", text.printable))
end

---@param described table
---@return string?
local function suggested_diff(described)
  local typical, odd
  for _, pod in ipairs(described.pods) do
    local standing = pod.comparison
    if not typical and standing.typical then
      typical = pod.path
    end
    if not odd and standing.differs and standing.samples > 0 then
      odd = pod.path
    end
  end
  if odd then
    return ("Compare: jitprof diff %s %s"):format(
      shell_words.quote(typical),
      shell_words.quote(odd)
    )
  end
  return nil
end

---@param described table as in fleet.json
---@return string
function fleet_table.format(described)
  local merged, lines = described.merged, {}
  if merged == null then
    return pod_table(described)
  end
  lines[#lines + 1] = window(described)
  lines[#lines + 1] = ("Bundles: %s/pods"):format(described.path)
  lines[#lines + 1] = ("Report: open %s with a browser"):format(merged.page)
  lines[#lines + 1] = suggested_diff(described)
  for index, line in ipairs(lines) do
    lines[index] = text.printable(line) .. "\n"
  end
  return ("%s\n%s\n%s\n%s"):format(
    merged_table(merged),
    pod_table(described),
    fleet_table.problems(described),
    table.concat(lines)
  )
end

return fleet_table
