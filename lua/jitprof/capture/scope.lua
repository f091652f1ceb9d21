-- Chooses between events on the target's cgroup and events on each of its threads.
--
-- The cgroup sees threads that live for a millisecond and needs few descriptors, but it also
-- interrupts the target's neighbours, only for their samples to be dropped.
local cgroup = require "jitprof.cgroup"
local fs = require "jitprof.fs"
local process = require "jitprof.process"
local task = require "jitprof.task"

local scope = {}

local WATCH_SECONDS = 0.05
-- Neighbours dominate a cgroup if they use over this many cores and this many times the target's.
local BUSY_CORES = 1.5
local BUSY_RATIO = 3

---@param processes jitprof.Process[]
---@return number
function scope.cpu_seconds(processes)
  local total = 0
  for _, each in ipairs(processes) do
    local cpu = each:cpu()
    total = total + (cpu and cpu.user + cpu.system or 0)
  end
  return total
end

---Reads the CPU time of the group that would be sampled: its counter, else its processes' own.
---@param group jitprof.Cgroup
---@return fun(): number?
local function cpu_meter(group)
  if group:cpu_seconds "perf_event" then
    return function()
      return group:cpu_seconds "perf_event"
    end
  end
  local members = {}
  for _, pid in ipairs(group:pids "perf_event") do
    members[#members + 1] = process.open(pid)
  end
  local latest = {} -- one that ends keeps its last reading
  return function()
    local total = 0
    for _, member in ipairs(members) do
      latest[member] = math.max(latest[member] or 0, scope.cpu_seconds { member })
      total = total + latest[member]
    end
    return total
  end
end

---@param group jitprof.Cgroup
---@param processes jitprof.Process[]
---@return boolean
local function is_shared(group, processes)
  local is_root = not fs.stat(group:directory "perf_event" .. "/../cgroup.procs")
  return is_root or #group:pids "perf_event" > #processes
end

---@param group jitprof.Cgroup
---@param processes jitprof.Process[]
---@return boolean
local function is_mostly_others(group, processes)
  -- Measuring delays the start, so skip it if few threads are running. One of them is jitprof's.
  local running = tonumber((fs.read "/proc/loadavg" or ""):match "(%d+)/")
  if running and running - 1 < BUSY_CORES then
    return false
  end
  local used, started = cpu_meter(group), task.now()
  local all_before, own_before = used(), scope.cpu_seconds(processes)
  task.sleep(WATCH_SECONDS)
  local all_after, own = used(), scope.cpu_seconds(processes) - own_before
  if not all_before or not all_after then
    return false
  end
  local others = all_after - all_before - own
  return others > BUSY_RATIO * own and others > BUSY_CORES * (task.now() - started) / 1e9
end

---The cgroup directory to sample, or nil for events on each thread.
---@param processes jitprof.Process[] the target first
---@param wanted "auto"|"cgroup"|"threads"
---@param off_cpu boolean? every switch of a neighbour would then cost it a copy of its stack
---@return string?
local function choose_cgroup(processes, wanted, off_cpu)
  local group = cgroup.of(processes[1])
  local directory = wanted ~= "threads" and group:directory "perf_event"
  if not directory then
    return nil
  end
  for index = 2, #processes do
    local other = cgroup.of(processes[index]):directory "perf_event"
    if other and (other .. "/"):sub(1, #directory + 1) ~= directory .. "/" then
      return nil
    end
  end
  local has_neighbours = wanted == "auto" and is_shared(group, processes)
  if has_neighbours and (off_cpu or is_mostly_others(group, processes)) then
    return nil
  end
  return directory
end

---@param plan jitprof.Plan
---@return boolean
function scope.is_whole_node(plan)
  local chosen = plan.target.selection
  return chosen ~= nil and chosen.kind == "all" and plan.scope ~= "threads"
end

---The folders of the cgroups whose CPU limits hold for the processes, outer ones first.
---@param processes jitprof.Process[]
---@return string[]
function scope.cpu_limits(processes)
  local seen, directories = {}, {}
  for _, each in ipairs(processes) do
    local membership = each:read "cgroup"
    if membership and not seen[membership] then
      local directory = cgroup.of(each):cpu().directory
      if directory and not seen[directory] then
        table.insert(directories, directory)
      end
      seen[membership], seen[directory or membership] = true, true
    end
  end
  table.sort(directories)
  return directories
end

local OPEN_CGROUPS = {
  __close = function(files)
    for _, file in ipairs(files) do
      file:close()
    end
  end,
}

---The cgroups to sample. With none, each thread gets events of its own. Close the result.
---@param plan jitprof.Plan
---@param processes jitprof.Process[] the target first
---@param is_trial boolean? do not wait to see how busy the neighbours are
---@param off_cpu boolean?
---@return jitprof.File[]
function scope.open_cgroups(plan, processes, is_trial, off_cpu)
  local chosen, wanted = plan.target.selection, plan.scope
  local directories = {}
  if chosen and wanted ~= "threads" then
    directories = chosen.cgroups
  end
  if not directories[1] and not scope.is_whole_node(plan) then
    -- A thread's own event misses a process that ends within one sampling period.
    if wanted == "auto" and (is_trial or plan.children and not off_cpu) then
      wanted = "cgroup"
    end
    directories = { choose_cgroup(processes, wanted, off_cpu) }
  end
  local files = setmetatable({}, OPEN_CGROUPS)
  for _, directory in ipairs(directories) do
    files[#files + 1] = fs.open(directory, "r")
  end
  return files
end

return scope
