-- Measures the CPU time of the processes that the user named but that are not sampled: the
-- target's descendants, and the rest of its pod or container.
local container = require "jitprof.container"
local system = require "jitprof.system"

local bystanders = {}

---@class jitprof.BystanderReading
---@field sampled number seconds
---@field others number
---@field by_pid table<integer, {seconds: number, name: string, is_descendant: boolean}>

---Reads the CPU times. Short-lived processes count too, since their time passes to their parent.
---@param plan jitprof.Plan
---@return jitprof.BystanderReading? nil if there can be no bystander, or the target is gone
function bystanders.read(plan)
  local target, ticks = plan.target, system.clock_ticks()
  local own = target:stat()
  if not own or target.selection or plan.children and not target.named_containers then
    return nil
  end
  local reading = { sampled = (own.user_ticks + own.system_ticks) / ticks, others = 0, by_pid = {} }
  local descendants = plan.children and "sampled" or "others"
  reading[descendants] = reading[descendants]
    + (own.children_user_ticks + own.children_system_ticks) / ticks

  local seen = { [target.pid] = true, [system.pid()] = true }
  local function add(processes, side, is_descendant)
    for _, process in ipairs(processes) do
      local stat = not seen[process.pid] and process:stat()
      seen[process.pid] = true
      if stat then
        local used = stat.user_ticks + stat.system_ticks
        local seconds = (used + stat.children_user_ticks + stat.children_system_ticks) / ticks
        reading[side] = reading[side] + seconds
        if side == "others" then
          reading.by_pid[process.pid] =
            { seconds = seconds, name = stat.name, is_descendant = is_descendant }
        end
      end
    end
  end
  add(target:descendants(), descendants, true)
  if target.named_containers then
    add(container.processes(target.named_containers), "others", false)
  end
  return reading
end

---@class jitprof.Bystanders
---@field seconds number
---@field share number of the CPU time of all that was named
---@field pid integer? the busiest one, unless that is a descendant
---@field name string?

---@param before jitprof.BystanderReading?
---@param after jitprof.BystanderReading?
---@return jitprof.Bystanders?
function bystanders.compare(before, after)
  if not before or not after or after.others <= before.others then
    return nil
  end
  local seconds, most = after.others - before.others, 0
  local found =
    { seconds = seconds, share = seconds / (seconds + math.max(after.sampled - before.sampled, 0)) }
  for pid, each in pairs(after.by_pid) do
    local used = each.seconds - (before.by_pid[pid] and before.by_pid[pid].seconds or 0)
    if used > most then
      most, found.name = used, each.name
      found.pid = not each.is_descendant and pid or nil
    end
  end
  return found
end

return bystanders
