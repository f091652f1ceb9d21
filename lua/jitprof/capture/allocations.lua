-- What is particular to a capture of allocations, whose samples come from probes in the target.
local console = require "jitprof.base.console"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local json = require "jitprof.json"
local perf_access = require "jitprof.capture.perf_access"
local process = require "jitprof.process"
local recorder = require "jitprof.native.recorder"
local runtime = require "jitprof.runtime"
local tables = require "jitprof.base.tables"
local units = require "jitprof.units"

local allocations = {}

local FREQUENCY, MAX_HITS = 499, 10000
local UNSAMPLED_LIMIT = 0.1
local LEAST_UNSAMPLED = 8 << 20 -- bytes; so much may be in buffers that have not filled yet
local FEW_SAMPLES = 100
local ACTION = "put two uprobes in the allocator, which the kernel removes when jitprof ends"
local RESIDUE = "a probed process may keep one page, [uprobes], mapped until it exits"
-- The probes see only the objects that overflow a buffer. A loop that always overflows it with the
-- same object looks just like one that allocates nothing else.
local SPLIT_UNCHECKED = {
  code = "split-unchecked",
  message = "if a tight loop allocates the same objects in every iteration, its total is right, "
    .. "but its split among classes and methods can be far off",
  remedy = "check such a loop with a profiler that samples inside the JVM, such as async-profiler",
}

local function check_kernel()
  local works, problem = recorder.check_probes()
  if works then
    return
  end
  local instead = "use the runtime's own tools, such as JFR"
  perf_access.refuse_if_locked_down("probes-unavailable", "probes", instead)
  local remedy = instead
  if not perf_access.has "CAP_SYS_ADMIN" then
    remedy = perf_access.how_to_get "CAP_SYS_ADMIN"
  end
  local message = "allocations are sampled by uprobes and BPF: " .. problem.message:match "[^\n]*"
  errors.refuse("probes-unavailable", message, remedy)
end

---Raises for what cannot be combined with probes.
---@param plan jitprof.Plan
---@param settings jitprof.SampleSettings
---@param waits jitprof.WaitOptions?
---@return integer max_hits
function allocations.check_settings(plan, settings, waits)
  local wanted = assert(settings.allocations)
  local problem = tables.check_fields(wanted, { max_hits = "number" })
  local max_hits = math.tointeger(wanted.max_hits or MAX_HITS)
  if problem or waits or settings.unwind == "frame-pointer" then
    error(problem or "allocations cannot be sampled together with waits or with frame pointers", 0)
  elseif not max_hits or max_hits < 0 or max_hits >= 1 << 31 then
    errors.usage("bad-value", "--max-hits takes a whole number, from 0 to 2 billion")
  elseif plan.event ~= "cpu-clock" then
    local message = ("a capture of allocations counts bytes, not %s"):format(plan.event)
    errors.usage("bad-usage", message, "leave out --event")
  end
  return max_hits --[[@as integer]]
end

---The samples a second that are wanted from each CPU that allocates.
---@param plan jitprof.Plan
---@return integer
function allocations.frequency(plan)
  return plan.has_own_rate and plan.frequency or FREQUENCY
end

---Says why a process has no probes, in its runtime's words if that has any.
---@param subject jitprof.Process?
---@param problem jitprof.Error
---@return jitprof.Error
local function explain(subject, problem)
  for _, each in ipairs(subject and runtime.of(subject) or {}) do
    local explained = each.allocator and each.allocator.explain(assert(subject), problem)
    if explained then
      return explained
    end
  end
  local message = "no probes could be put in the allocator: " .. problem.message
  local is_denied = problem.code == "EACCES" or problem.code == "EPERM"
  local remedy = "use the runtime's own tools, such as JFR"
  if is_denied then
    remedy = perf_access.how_to_get "CAP_SYS_ADMIN"
  end
  return errors.new("probes-unavailable", message, remedy)
end

---@param capture_folder jitprof.Folder
---@param totals jitprof.native.Allocations
local function record_changes(capture_folder, totals)
  if totals.processes > 0 then
    capture_folder:add("actions", ACTION)
    capture_folder:add("residue", RESIDUE)
  end
end

---@param subject jitprof.Process?
---@param problem jitprof.Error
local function refuse(subject, problem)
  local explained = explain(subject, problem)
  errors.refuse(explained.code, explained.message, explained.remedy)
end

---Refuses where there can be no probes. A capture finds the target's own obstacles as it starts.
---@param plan jitprof.Plan
---@param is_thorough boolean
---@return string found
function allocations.check(plan, is_thorough)
  check_kernel()
  if is_thorough and not plan.child then
    for _, each in ipairs(runtime.of(plan.target)) do
      local problem = each.allocator and each.allocator.try(plan.target, plan.debug_dirs or {})
      if problem then
        refuse(plan.target, problem)
      end
    end
  end
  return "two uprobes in the allocator"
end

---Says what has been done to the target. If no probe could be put in, this closes the recorder,
---removes its journal and refuses.
---@param started jitprof.native.Recorder
---@param journal string
function allocations.announce(started, journal)
  local totals = started:status(1).allocations
  if totals.problem and totals.processes == 0 then
    started:close()
    fs.remove(journal)
    refuse(process.open(totals.problem_pid), totals.problem)
  end
  console.say("probing the allocator with two uprobes; " .. RESIDUE)
end

---@param capture_folder jitprof.Folder
---@param status jitprof.native.RecorderStatus
---@param max_hits integer
function allocations.record_start(capture_folder, status, max_hits)
  capture_folder:set {
    kind = "alloc",
    unit = "bytes",
    event = "allocations",
    sampling = { max_hits = max_hits },
  }
  record_changes(capture_folder, status.allocations)
end

---Reports pauses of the probes, and compares the sampled bytes with the runtime's own count.
---@param capture_folder jitprof.Folder
---@param totals jitprof.native.Allocations
local function judge(capture_folder, totals)
  local enough = ("--max-hits %d"):format(totals.highest_rate * 3 // 2)
  if totals.pauses > 0 then
    local message = "the probes were hit up to %d times for each second of CPU time, so they were "
      .. "in place only part of the time; later samples stand for the bytes in between"
    local is_coarse = totals.equal_samples < FEW_SAMPLES
    if is_coarse then
      message = message .. ", and a few of them weigh so much that shares may be far off"
    end
    capture_folder:add_finding(is_coarse and "reasons" or "notes", {
      code = "probes-paused",
      message = message:format(totals.highest_rate),
      remedy = ("a longer -d, or %s, which slows the target more"):format(enough),
    })
  end
  local missed = totals.counted - totals.sampled
  if missed > math.max(UNSAMPLED_LIMIT * totals.counted, LEAST_UNSAMPLED) then
    local message = "the samples account for %s of the %s that the runtime itself counted"
    local remedy =
      "a longer -d; if threads end before they fill a buffer, use the runtime's own tools"
    if totals.pauses > 0 then
      remedy = "a longer -d, or " .. enough
    end
    capture_folder:add_finding("reasons", {
      code = "bytes-unaccounted",
      message = message:format(
        units.percent(totals.sampled / totals.counted),
        units.format_size(totals.counted)
      ),
      remedy = remedy,
    })
  end
end

---@param capture_folder jitprof.Folder
---@param status jitprof.native.RecorderStatus
function allocations.record_end(capture_folder, status)
  local totals = status.allocations
  record_changes(capture_folder, totals)
  if totals.problem then
    local found = explain(process.open(totals.problem_pid), totals.problem)
    capture_folder:add_finding("reasons", found)
  elseif totals.processes == 0 then
    capture_folder:add_finding("reasons", {
      code = "probes-unavailable",
      message = "no process had an allocator that jitprof can probe",
      remedy = "name a HotSpot JVM that has started, with --pid",
    })
  end
  judge(capture_folder, totals)
  if totals.hits > 0 then
    capture_folder:add_finding("notes", SPLIT_UNCHECKED)
  end
  capture_folder:set {
    allocations = {
      counted_bytes = totals.counted,
      accounted = totals.counted > 0 and units.rounded(totals.sampled / totals.counted)
        or json.null,
      hits = totals.hits,
      pauses = totals.pauses,
    },
  }
end

return allocations
