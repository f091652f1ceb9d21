-- Measures the CPU and the throttling of every pod, from the kernel's cgroup counters alone. An
-- idle pod costs one small read for each look, and no engine's state is opened.
local cgroup = require "jitprof.cgroup"
local fs = require "jitprof.fs"
local process = require "jitprof.process"

local meter = {}

local LOOKS_BETWEEN_SEARCHES = 2
local LOOKS_BETWEEN_LISTINGS = 6 -- of a busy pod's containers
local IDLE_CORES = 0.002 -- too little to be throttled at any limit that a pod can have
local FEWEST_PERIODS = 10 -- so that one throttled period of two is not taken for a half
local HEX = "%x"
local POD_FOLDER = "pod" .. HEX:rep(8) .. "[%x_-]+"
local CONTAINER_FOLDER = HEX:rep(64)

---A pod, or a container that is in none.
---@class jitprof.MeteredPod
---@field folder string its cgroup, in the hierarchy that counts CPU time
---@field elapsed number the seconds that the next two are of
---@field cores number
---@field throttled number the share of periods, in its most throttled container
---@field package path string below the top of a hierarchy
---@field package seconds number? of CPU time
---@field package time number when that was read
---@field package limits table<string, {periods: integer?, throttled: integer?}> by cpu.stat's path
---@field package next_listing integer? the look at which to fill `limits` again

---@class jitprof.Meter
---@field private usage_top string
---@field private limits_top string
---@field private is_v1 boolean
---@field private pods table<string, jitprof.MeteredPod> by path
---@field private looks integer
local Meter = {}
Meter.__index = Meter

---@param usage_top string? the top of the hierarchy that counts CPU time; by default the node's
---@param limits_top string? and of the one that has the limits
---@return jitprof.Meter? nil if jitprof sees no cgroups
function meter.new(usage_top, limits_top)
  local group = cgroup.of(process.open(1) or process.self())
  usage_top = usage_top or group:top "cpuacct"
  if not usage_top then
    return nil
  end
  return setmetatable({
    usage_top = usage_top,
    limits_top = limits_top or group:top "cpu" or usage_top,
    is_v1 = fs.stat(usage_top .. "/cpuacct.usage") ~= nil,
    pods = {},
    looks = 0,
  }, Meter)
end

---Adds the paths of the pods below `path`. A container that holds pods, as a node in kind does, is
---not one itself.
---@param top string
---@param path string
---@param found string[]
local function search(top, path, found)
  for _, name in ipairs(fs.list(top .. path) or {}) do
    local below, before = path .. "/" .. name, #found
    if name:find(POD_FOLDER) then
      table.insert(found, below)
    elseif not name:find "conmon" then
      local entry = fs.lstat(top .. below)
      -- A directory with two links has no subdirectories.
      if entry and entry.type == "directory" and entry.links ~= 2 then
        search(top, below, found)
      end
      if #found == before and name:find(CONTAINER_FOLDER) then
        table.insert(found, below)
      end
    end
  end
end

---@private
function Meter:find_pods()
  local paths, pods = {}, {}
  search(self.usage_top, "", paths)
  for _, path in ipairs(paths) do
    pods[path] = self.pods[path] or { path = path, folder = self.usage_top .. path, limits = {} }
  end
  self.pods = pods
end

---@private
---@param pod jitprof.MeteredPod
---@return number?
function Meter:cpu_seconds(pod)
  if self.is_v1 then
    local nanoseconds = tonumber(fs.read(pod.folder .. "/cpuacct.usage") or "")
    return nanoseconds and nanoseconds / 1e9
  end
  local microseconds = (fs.read(pod.folder .. "/cpu.stat") or ""):match "usage_usec (%d+)"
  return microseconds and tonumber(microseconds) / 1e6
end

---A limit can be on the pod and on each of its containers.
---@private
---@param pod jitprof.MeteredPod
function Meter:list_limits(pod)
  local folder = self.limits_top .. pod.path
  local limits = { [folder .. "/cpu.stat"] = pod.limits[folder .. "/cpu.stat"] or {} }
  for _, name in ipairs(fs.list(folder) or {}) do
    if #name >= 64 then
      local file = ("%s/%s/cpu.stat"):format(folder, name)
      limits[file] = pod.limits[file] or {}
    end
  end
  pod.limits, pod.next_listing = limits, self.looks + LOOKS_BETWEEN_LISTINGS
end

---@private
---@param pod jitprof.MeteredPod
---@return number
function Meter:throttled_share(pod)
  if self.looks >= (pod.next_listing or 0) then
    self:list_limits(pod)
  end
  local worst = 0
  for file, before in pairs(pod.limits) do
    local periods, throttled = (fs.read(file) or ""):match "nr_periods (%d+)\nnr_throttled (%d+)"
    if not periods and before.periods then
      pod.next_listing = nil -- A container has gone, and another may have taken its place.
    end
    periods, throttled = tonumber(periods or 0), tonumber(throttled or 0)
    if periods == 0 then
      pod.limits[file] = nil -- It has no limit, or has gone.
    elseif before.periods then
      local passed = math.max(periods - before.periods, FEWEST_PERIODS)
      worst = math.max(worst, (throttled - before.throttled) / passed)
    end
    before.periods, before.throttled = periods, throttled
  end
  return worst
end

---Measures some pods, each since it was last measured.
---@param pods table<any, jitprof.MeteredPod>
---@param now number in seconds
---@return jitprof.MeteredPod[] those that were there both times
function Meter:measure(pods, now)
  local measured = {}
  for _, pod in pairs(pods) do
    local before, time = pod.seconds, pod.time
    pod.seconds, pod.time = self:cpu_seconds(pod), now
    if before and pod.seconds and pod.seconds >= before then
      pod.elapsed = now - time
      pod.cores = (pod.seconds - before) / pod.elapsed
      pod.throttled = pod.cores > IDLE_CORES and self:throttled_share(pod) or 0
      table.insert(measured, pod)
    elseif pod.seconds then
      self:throttled_share(pod) -- for the next look to count from
    end
  end
  return measured
end

---Measures every pod. A pod is the same table for as long as its cgroup lasts.
---@param now number
---@return jitprof.MeteredPod[]
function Meter:look(now)
  if self.looks % LOOKS_BETWEEN_SEARCHES == 0 then
    self:find_pods()
  end
  self.looks = self.looks + 1
  return self:measure(self.pods, now)
end

return meter
