-- Says what is wrong in a profile, by the rules in rules/, and what to run next.
local case_of = require("jitprof.diagnosis.case").of
local json = require "jitprof.json"
local rulebook = require "jitprof.diagnosis.rulebook"

local diagnosis = {}

local MOST_FINDINGS = 3
local BUSY_CORES = 0.5
local ENOUGH_SAMPLES = 100

---What to do where no finding accounts for a slow program. It is no ill.
---@class jitprof.Advice
---@field message string
---@field command string?

---@class jitprof.Diagnosis
---@field findings jitprof.Diagnosed[] at most three, largest first
---@field advice jitprof.Advice?

---@param case jitprof.Case
---@param is_filtered boolean
---@return jitprof.Advice?
local function advise(case, is_filtered)
  local wall = case.kind == "on-cpu" and not is_filtered and case:run "wall"
  if wall then
    local work = case:demand(1 - case:activity("jit").share - case:spinning().share)
    local is_held_back = false
    for _, finding in ipairs(case.findings) do
      is_held_back = is_held_back or finding.code == "cpu-throttled"
    end
    if work and work < BUSY_CORES and not is_held_back then
      local message = "Its threads hardly run. If it is slow, see what they wait for."
      if case.findings[1] then
        message = "Its threads also wait for most of the time. If it is slow, see for what."
      end
      return { message = message, command = wall }
    end
  end
  if case.findings[1] then
    return nil
  elseif case.kind == "on-cpu" and case.profile.samples < ENOUGH_SAMPLES then
    return { message = "There are too few samples to tell what is wrong.", command = wall or nil }
  elseif wall then
    return { message = "Nothing stands out. If it is slow, see what it waits for.", command = wall }
  end
  return { message = "Nothing stands out." }
end

---@param profile jitprof.Profile
---@param source jitprof.Origin
---@param way jitprof.Way
---@param stacks_of fun(profile: jitprof.Profile): jitprof.native.Profile
---@return jitprof.Diagnosis
function diagnosis.of(profile, source, way, stacks_of)
  local case <close> = case_of(profile, source, way, stacks_of)
  rulebook.apply(case)
  local found, place = case.findings, {}
  for index, finding in ipairs(found) do
    finding.frames, place[finding] = json.array(finding.frames), index
  end
  table.sort(found, function(a, b)
    return a.share > b.share or a.share == b.share and place[a] < place[b]
  end)
  return {
    findings = table.move(found, 1, math.min(#found, MOST_FINDINGS), 1, json.array()),
    advice = advise(case, source.filter ~= nil),
  }
end

return diagnosis
