-- Says what is wrong in a profile, by the rules in rules/, and what to run next.
local case_of = require("jitprof.diagnosis.case").of
local json = require "jitprof.json"
local kinds = require "jitprof.bundle.kinds"
local rulebook = require "jitprof.diagnosis.rulebook"

local diagnosis = {}

local MOST_FINDINGS = 3
local BUSY_CORES = 0.5
local ENOUGH_SAMPLES = 100

---What to try when no finding explains a slow program. Advice is not a finding.
---@class jitprof.Advice
---@field message string
---@field command string?

---@class jitprof.Diagnosis
---@field findings jitprof.Diagnosed[] at most three, largest first
---@field advice jitprof.Advice?

---Whether the findings leave open what a slow program waits for.
---@param case jitprof.Case
---@param work number the share of the samples that is the program's own work
---@return boolean
local function may_be_waiting(case, work)
  local blames_work = false
  for _, finding in ipairs(case.findings) do
    if finding.code == "cpu-throttled" then
      return false
    elseif finding.code ~= "cpu-starved" and finding.code ~= "jit" then
      blames_work = true
    end
  end
  return not blames_work or (case:demand(work) or math.huge) < BUSY_CORES
end

---@param case jitprof.Case
---@param is_filtered boolean
---@return jitprof.Advice?
local function advise(case, is_filtered)
  local sentences, command = {}, nil
  if not case.findings[1] then
    local is_thin = not kinds.of(case.profile).is_interval and case.profile.samples < ENOUGH_SAMPLES
    sentences[1] = is_thin and "Nothing stands out in so few samples." or "Nothing stands out."
  end
  if case.kind == "on-cpu" and not is_filtered then
    local work = math.max(1 - case:activity("jit").share - case:spinning().share, 0)
    if may_be_waiting(case, work) then
      command = case:run "wall"
    end
    local cores = case:figure("cpu", "cores")
    if command and cores then
      table.insert(sentences, ("Its own work takes %.2f cores."):format(cores * work))
    end
    if command then
      table.insert(sentences, "If it is slow, see what it waits for.")
    end
  end
  if not sentences[1] then
    return nil
  end
  return { message = table.concat(sentences, " "), command = command }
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
