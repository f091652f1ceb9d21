-- Turns each look at the pods into the spikes that have just begun, and rations their captures.
local spikes = {}

local LOOKS_IN_A_SPIKE = 2 -- one that is shorter would be over before its capture began
local USUAL_SECONDS = 600

---@class jitprof.Spike
---@field pod jitprof.MeteredPod
---@field reason string

---@class jitprof.SpikeHistory
---@field usual_cores number
---@field watched number the seconds that `usual_cores` stands for
---@field looks_over integer in a row
---@field is_settled boolean? this spike was captured, or passed over

---@class jitprof.Spikes
---@field private rule fun(load: jitprof.PodLoad): string?
---@field private every number
---@field private limit integer
---@field private histories table<jitprof.MeteredPod, jitprof.SpikeHistory>
---@field private taken {name: string?, time: number}[] oldest first
local Spikes = {}
Spikes.__index = Spikes

---In any `every` seconds, a pod gets one capture and the node gets `limit`.
---@param rule fun(load: jitprof.PodLoad): string?
---@param every number
---@param limit integer
---@return jitprof.Spikes
function spikes.new(rule, every, limit)
  local histories = setmetatable({}, { __mode = "k" })
  local self = { rule = rule, every = every, limit = limit, histories = histories, taken = {} }
  return setmetatable(self, Spikes)
end

---@param pods jitprof.MeteredPod[]
---@return jitprof.Spike[] those that go on and are not settled, the busiest first
---@return jitprof.MeteredPod[] rising those that need another look to be a spike
function Spikes:look(pods)
  local found, rising = {}, {}
  for _, pod in ipairs(pods) do
    local history = self.histories[pod] or { usual_cores = pod.cores, watched = 0, looks_over = 0 }
    self.histories[pod] = history
    local reason =
      self.rule { cores = pod.cores, usual_cores = history.usual_cores, throttled = pod.throttled }
    if reason then
      history.looks_over = history.looks_over + 1
    else
      history.looks_over, history.is_settled = 0, false
    end
    if history.looks_over >= LOOKS_IN_A_SPIKE and not history.is_settled then
      table.insert(found, { pod = pod, reason = tostring(reason) })
    elseif reason and not history.is_settled then
      table.insert(rising, pod)
    end
    -- Leave a spike out of the pod's usual load until it has had its chance of a capture.
    if not reason or history.is_settled then
      history.watched = math.min(history.watched + pod.elapsed, USUAL_SECONDS)
      local weight = math.min(pod.elapsed / history.watched, 1)
      history.usual_cores = history.usual_cores + (pod.cores - history.usual_cores) * weight
    end
  end
  table.sort(found, function(a, b)
    return a.pod.cores > b.pod.cores
  end)
  return found, rising
end

---The spike is not listed again. Its pod must first go back under the threshold.
---@param spike jitprof.Spike
function Spikes:settle(spike)
  self.histories[spike.pod].is_settled = true
end

---Whether a capture of this pod may begin now.
---@param now number
---@param name string
---@return boolean
function Spikes:allows(now, name)
  while self.taken[1] and self.taken[1].time + self.every <= now do
    table.remove(self.taken, 1)
  end
  for _, each in ipairs(self.taken) do
    if each.name == name then
      return false
    end
  end
  return #self.taken < self.limit
end

---Counts a capture against the limits, whether or not it succeeds.
---@param time number no earlier than the last
---@param name string?
function Spikes:count(time, name)
  table.insert(self.taken, { name = name, time = time })
end

return spikes
