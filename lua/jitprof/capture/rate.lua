-- The frequency to sample at: the one asked for, unless the kernel or the unwinding could not
-- keep it up. It stays the same for the whole capture, so that all samples weigh the same.
local perf_access = require "jitprof.capture.perf_access"
local preflight = require "jitprof.capture.preflight"
local scope = require "jitprof.capture.scope"
local system = require "jitprof.system"
local task = require "jitprof.task"

local rate = {}

local WATCH_SECONDS = 0.2 -- two periods of a CPU limit
-- Samples a second, by the copier of stacks. At these rates the default buffers hold about 0.2 s.
local PERF_COPY_RATE, BPF_COPY_RATE = 5000, 20000

---@param processes jitprof.Process[]
---@return number
local function busy_cores(processes)
  -- The clock is read first and last, so that a delay here cannot make the target look busier.
  local started = task.now()
  local before = scope.cpu_seconds(processes)
  task.sleep(WATCH_SECONDS)
  return (scope.cpu_seconds(processes) - before) / ((task.now() - started) / 1e9)
end

---@param capture_folder jitprof.Folder
---@param message string
---@param remedy string
local function note(capture_folder, message, remedy)
  local finding = { code = "frequency-lowered", message = message, remedy = remedy }
  capture_folder:add_finding("notes", finding)
end

---Returns the default of --max-rate. The BPF copier is tried only if perf's limit could be reached.
---@param wanted integer
---@param plan jitprof.Plan
---@return integer
local function default_budget(wanted, plan)
  if wanted * system.cpu_count() > PERF_COPY_RATE and preflight.has_copier(plan) then
    return BPF_COPY_RATE
  end
  return PERF_COPY_RATE
end

---Lowers the frequency to stay within --max-rate. That takes a short look at the target's load,
---which is skipped if even a fully busy node would stay within the limit.
---@param capture_folder jitprof.Folder
---@param wanted integer
---@param plan jitprof.Plan
---@param processes jitprof.Process[]
---@return integer
function rate.within_budget(capture_folder, wanted, plan, processes)
  local most = plan.max_rate or default_budget(wanted, plan)
  local cores = 0
  if most > 0 and wanted * system.cpu_count() > most then
    cores = busy_cores(processes)
  end
  if wanted * cores <= most then
    return wanted
  end
  local lowered = math.max(1, math.floor(most / cores))
  local message = "the target keeps %.1f cores busy, so it is sampled at %d Hz, not %d, "
    .. "to stay within %d samples a second"
  note(capture_folder, message:format(cores, lowered, wanted, most), "--max-rate 0")
  return lowered
end

---Lowers the frequency to the kernel's limit, which the kernel reduces when interrupts are slow.
---@param capture_folder jitprof.Folder
---@param wanted integer
---@return integer
function rate.within_kernel_limit(capture_folder, wanted)
  local limit = perf_access.setting "perf_event_max_sample_rate" or wanted
  if wanted > limit then
    local message = ("this kernel allows %d samples a second, not %d"):format(limit, wanted)
    note(capture_folder, message, "-F " .. limit)
  end
  return math.min(wanted, limit)
end

return rate
