-- How the problems of single processes affect a capture's verdict. A process that hardly ran does
-- not degrade the capture.
local kinds = require "jitprof.bundle.kinds"
local runtime = require "jitprof.runtime"
local units = require "jitprof.units"

local by_runtime = {}

local COUNTS_FROM = 0.01

---Turns a process's problems into reasons if it is the target or has over 1% of the profile.
---@param history jitprof.History
---@param stacks jitprof.native.Profile
function by_runtime.add_blames(history, stacks)
  if not history.lists.blames[1] then
    return
  end
  local weights, least = {}, COUNTS_FROM * stacks:totals().all.weight
  for _, thread in ipairs(stacks:threads()) do
    weights[thread.pid] = (weights[thread.pid] or 0) + thread.total.weight
  end
  local facts = history.facts
  for _, blame in ipairs(history.lists.blames) do
    local is_asked_for = blame.pid == facts.target.pid and not facts.selection
    if is_asked_for or (weights[blame.pid] or 0) > least then
      table.insert(history.lists.reasons, blame)
    end
  end
end

---@param described table the manifest
---@param entry table of its `processes`
---@param name string
---@return string
local function remedy_for(described, entry, name)
  if described.recipe ~= "auto" and not kinds.of(described).is_interval then
    return "use the recipe auto, which reads the runtime of every process"
  elseif described.sampling.unwind == "frame-pointer" and runtime.named(name).settings then
    return "give --unwind stack-copy, and no --mode"
  end
  return ("jitprof run %s --pid %d"):format(name, entry.pid)
end

---Adds a reason for each runtime that was busy but was not read. If the target's runtime was
---unknown at the start, as with a command, this sets it from the heaviest process that has one.
---@param described table the manifest
---@param history jitprof.History
function by_runtime.judge(described, history)
  local facts, reported = history.facts, {}
  local read, is_open = facts.runtimes_read or {}, described.target.runtime == "native"
  for _, entry in ipairs(described.processes) do
    local stands_for_target = entry.pid == facts.target.pid or facts.launched or facts.selection
    for _, name in ipairs(entry.runtimes) do
      local is_read = read[name] or name == described.target.runtime
      if is_read and is_open and stands_for_target then
        described.target.runtime, is_open = name, false
      elseif not is_read and entry.share > COUNTS_FROM and not reported[name] then
        reported[name] = true
        local message = "%s of the profile is in pid %d (%s), whose runtime, %s, was not read"
        table.insert(history.lists.reasons, {
          code = "frames-unread",
          message = message:format(units.percent(entry.share), entry.pid, entry.name, name),
          remedy = remedy_for(described, entry, name),
        })
      end
    end
  end
end

return by_runtime
