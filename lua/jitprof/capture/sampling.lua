-- Starts the capture thread, shows its progress and ends it.
local allocations = require "jitprof.capture.allocations"
local binaries = require "jitprof.bundle.binaries"
local budget = require "jitprof.capture.budget"
local bystanders = require "jitprof.capture.bystanders"
local console = require "jitprof.base.console"
local errors = require "jitprof.errors"
local flags = require "jitprof.cli.flags"
local fs = require "jitprof.fs"
local handle = require "jitprof.base.handle"
local homes = require "jitprof.capture.homes"
local hotplug = require "jitprof.capture.hotplug"
local mains = require "jitprof.capture.mains"
local perf = require "jitprof.perf"
local perf_access = require "jitprof.capture.perf_access"
local rate = require "jitprof.capture.rate"
local recipe = require "jitprof.recipe"
local recorder = require "jitprof.native.recorder"
local runtime = require "jitprof.runtime"
local scope = require "jitprof.capture.scope"
local segments = require "jitprof.capture.segments"
local switch_cost = require "jitprof.capture.switch_cost"
local system = require "jitprof.system"
local tables = require "jitprof.base.tables"
local task = require "jitprof.task"

local sampling = {}

local PROGRESS_INTERVAL = 0.25
local LOOKS_FOR_BUDGET = 10 -- in a continuous recording, whose files grow slowly
local LAST_LOOK = 0.003 -- seconds between looks once the time is up
local SETTINGS = {
  unwind = "string",
  stop_at_jit = "boolean",
  lines = "boolean",
  runtimes = "table",
  through_exec = "boolean",
  allocations = "table",
}
local WAIT_OPTIONS =
  { kernel_frames = "boolean", locks = "boolean", running = "boolean", states = "boolean" }
local ON_CPU_EVENTS =
  { ["cpu-clock"] = "nanoseconds", cycles = "cycles", ["ref-cycles"] = "cycles" }

---@class jitprof.Sampling
---@field start integer when its samples begin
---@field package budget jitprof.Budget
---@field package bystanders jitprof.BystanderReading? at the start
---@field package window jitprof.Window?
---@field package shared jitprof.SharedRecorder
---@field package part integer its number in the recorder
---@field package settings jitprof.SampleSettings
---@field package measures_waits boolean
---@field package on_stop fun()
---@field package note_mains fun()
---@field package folder jitprof.Folder
---@field package plan jitprof.Plan
---@field package recorder jitprof.native.Recorder
---@field package news jitprof.File closed as sampling ends, which wakes whoever waits for it
---@field package ended jitprof.Event
---@field package reason string?
---@field package watcher jitprof.Task
local Sampling = {}
Sampling.__index = Sampling

---Raises for settings that are wrong.
---@param settings jitprof.SampleSettings
---@param waits jitprof.WaitOptions?
---@return table<string, table> wanted the options of each runtime to read, with their defaults
---@return table<string, string> modes for the runtimes' readers
function sampling.check_settings(settings, waits)
  local fields, names, wanted, modes = {}, {}, {}, {}
  for name, types in pairs(SETTINGS) do
    fields[name] = types
  end
  for _, each in ipairs(runtime.all()) do
    names[each.name] = "table"
    for name, types in pairs(each.settings or {}) do
      fields[name] = types
    end
  end
  local problem = tables.check_fields(settings, fields)
    or tables.check_fields(settings.runtimes or {}, names)
  local unwind = settings.unwind or "stack-copy"
  if problem or unwind ~= "stack-copy" and unwind ~= "frame-pointer" then
    error(problem or 'unwind must be "stack-copy" or "frame-pointer"', 0)
  end
  for _, each in ipairs(runtime.all()) do
    local given, options = (settings.runtimes or {})[each.name], nil
    if given then
      options = flags.parse({ recipe.flags(each) }, {}).values[1]
      for name, value in pairs(given) do
        options[name] = value
      end
    end
    wanted[each.name], modes[each.name] = options, options and "on"
    if each.mode then
      modes[each.name] = each.mode(settings, options, waits)
    end
  end
  return wanted, modes
end

---@param capture_folder jitprof.Folder
---@param target jitprof.Target
---@param settings jitprof.SampleSettings
---@return string
local function choose_unwinding(capture_folder, target, settings)
  local unwind = settings.unwind or "stack-copy"
  local is_alone = not target.selection or not target.selection.processes[2]
  local program <close> = is_alone and fs.open_regular(target:directory() .. "/exe")
  if unwind == "stack-copy" and program and program:read(5) == "\127ELF\1" then
    local message = "the stacks of a 32-bit process are found by frame pointers alone"
    capture_folder:add_finding("notes", { code = "32-bit-process", message = message })
    return "frame-pointer"
  end
  return unwind
end

---@param plan jitprof.Plan
---@param options any
---@return jitprof.WaitOptions
function sampling.check_wait_options(plan, options)
  local problem
  if type(options) ~= "table" then
    problem = "the options must be a table"
  else
    problem = tables.check_fields(options, WAIT_OPTIONS)
  end
  if problem then
    error(problem, 3)
  elseif plan.event ~= "cpu-clock" then
    local message = ("this recipe measures threads' time, not %s"):format(plan.event)
    errors.usage("bad-usage", message, "leave out --event")
  elseif plan.has_own_rate and not options.running then
    console.say "warning: -F and --max-rate have no effect here, because every wait is measured"
  end
  return options
end

---@param plan jitprof.Plan
---@return jitprof.Process[] the target first
local function sampled_processes(plan)
  if plan.target.selection then
    return plan.target.selection.processes
  end
  local processes = plan.children and plan.target:descendants() or {}
  table.insert(processes, 1, plan.target)
  return processes
end

---The processes to get ready before sampling begins. A command is still paused, and a continuous
---recording looks into a process only once it has run.
---@param plan jitprof.Plan
---@return jitprof.Process[]
function sampling.present(plan)
  if plan.command or plan.is_continuous then
    return {}
  end
  return sampled_processes(plan)
end

---@param capture_folder jitprof.Folder
---@param plan jitprof.Plan
---@param settings jitprof.SampleSettings
---@param unwind string
---@return integer
local function choose_frequency(capture_folder, plan, settings, unwind)
  local frequency
  if settings.allocations then
    frequency = allocations.frequency(plan)
  else
    frequency = rate.within_kernel_limit(capture_folder, plan.frequency)
  end
  if unwind ~= "stack-copy" or plan.command then -- A command has no load to measure yet.
    return frequency
  end
  return rate.within_budget(capture_folder, frequency, plan, sampled_processes(plan))
end

---@param plan jitprof.Plan
---@param most_bytes integer
---@return jitprof.native.PartRequest
local function part_request(plan, most_bytes)
  return {
    duration = plan.duration and math.ceil(plan.duration * 1e9),
    most_bytes = most_bytes,
    not_before = plan.series and plan.series.not_before,
    has_successor = plan.series and not plan.series.is_last,
  }
end

---@param capture_folder jitprof.Folder
---@param plan jitprof.Plan
---@param settings jitprof.SampleSettings
---@param frequency integer
---@param unwind string
---@param waits jitprof.WaitOptions?
---@param request jitprof.native.PartRequest
---@return jitprof.native.Recorder
local function start_recorder(capture_folder, plan, settings, frequency, unwind, waits, request)
  local processes, pids, chosen = sampled_processes(plan), {}, plan.target.selection
  -- On a whole node, a process is looked into only once it has run.
  if waits or not scope.is_whole_node(plan) then
    for index, each in ipairs(processes) do
      pids[index] = each.pid
    end
  end
  local cgroups <close> = scope.open_cgroups(plan, processes, false, waits ~= nil)
  local _, modes = sampling.check_settings(settings, waits)
  local most_hits = settings.allocations and allocations.check_settings(plan, settings, waits)
  local started, problem = segments.create(capture_folder, function(files)
    return recorder.start({
      event = plan.event,
      frequency = frequency,
      ring_memory = plan.ring_memory,
      copier = plan.copier,
      unwinders = plan.unwinders,
      off_cpu = waits ~= nil,
      also_on_cpu = waits and waits.running,
      marks_states = waits and (waits.running or waits.states),
      cpu_limits = waits and waits.running and scope.cpu_limits(processes) or nil,
      at_probes = most_hits ~= nil,
      most_hits = most_hits,
      omits_kernel_frames = waits and not waits.kernel_frames,
      pids = pids,
      cgroups = cgroups,
      whole_node = scope.is_whole_node(plan),
      takes_whole_scope = chosen and chosen.usage_files[1] ~= nil,
      usage_files = chosen and chosen.usage_files,
      target = not chosen and plan.target.pid or nil,
      children = plan.children,
      launched = plan.command ~= nil,
      copies_stacks = unwind == "stack-copy",
      stop_at_jit = settings.stop_at_jit,
      runtimes = modes,
      lines = settings.lines,
      debug_dirs = plan.debug_dirs,
      with_binaries = plan.with_binaries,
      is_continuous = plan.is_continuous,
    }, files, request)
  end)
  if not started then
    fs.remove(segments.newest(capture_folder, "journal"))
    perf_access.refuse(problem, plan, waits ~= nil)
  end

  -- Check that the target still exists, or the events may be on a process that reused its pid.
  if not chosen and not plan.target:stat() then
    started:close()
    perf_access.refuse(errors.new("ESRCH", "gone"), plan)
  elseif not started:status(1).samples_kernel and perf.is_in_kernel(plan.event) then
    started:close()
    errors.refuse(
      "perf-event-denied",
      plan.event .. " happens in the kernel, which this user may not sample",
      perf_access.how_to_get "CAP_PERFMON"
    )
  elseif settings.allocations then
    allocations.announce(started, segments.newest(capture_folder, "journal"))
  end
  return started
end

---What the events are attached to, as the manifest names it.
---@param plan jitprof.Plan
---@param status jitprof.native.RecorderStatus
---@return string
local function scope_name(plan, status)
  if status.per_thread then
    return "threads"
  end
  return scope.is_whole_node(plan) and "node" or "cgroup"
end

---@param waits jitprof.WaitOptions
---@return string
local function kind_of_waits(waits)
  if waits.running then
    return "wall"
  end
  return waits.locks and "locks" or "off-cpu"
end

---@param capture_folder jitprof.Folder
---@param plan jitprof.Plan
---@param settings jitprof.SampleSettings
---@param on_stop fun()
---@param waits jitprof.WaitOptions? for an off-CPU capture
---@return jitprof.Sampling
function sampling.start(capture_folder, plan, settings, on_stop, waits)
  local unwind = choose_unwinding(capture_folder, plan.target, settings)
  local shared = plan.series and plan.series.shared or {}
  local self = setmetatable({
    folder = capture_folder,
    plan = plan,
    ended = task.event(),
    on_stop = on_stop,
    note_mains = mains.noter(capture_folder),
    settings = settings,
    shared = shared,
  }, Sampling)
  self.budget = budget.new(capture_folder, plan)
  local request = part_request(plan, self.budget.most_bytes)
  self.window = plan.keep_last and segments.window(capture_folder, plan.keep_last)
  if shared.recorder then
    self.part = segments.create(capture_folder, function(files)
      return shared.recorder:add_part(files, request)
    end)
  else
    if waits and not waits.running then
      shared.frequency = plan.frequency
    else
      shared.frequency = choose_frequency(capture_folder, plan, settings, unwind)
    end
    shared.cpus = hotplug.snapshot()
    shared.recorder =
      start_recorder(capture_folder, plan, settings, shared.frequency, unwind, waits, request)
    self.part = 1
  end
  self.recorder = assert(shared.recorder)
  self.news = self.recorder:open_news(self.part)
  local status = self.recorder:status(self.part)
  self.start = status.start
  self.measures_waits = waits ~= nil
  local copier
  if unwind == "stack-copy" then
    copier = status.has_copier and "bpf" or "perf"
  end
  capture_folder:set {
    runtimes_read = select(2, sampling.check_settings(settings)),
    through_exec = settings.through_exec,
    kind = ON_CPU_EVENTS[plan.event] and "on-cpu" or "event",
    unit = ON_CPU_EVENTS[plan.event] or "events",
    event = plan.event,
    frequency = shared.frequency,
    rings_hit_lock_limit = status.rings_hit_lock_limit,
    clock = { start = status.start, realtime_offset = system.realtime() - task.now() },
    sampling = {
      unwind = unwind,
      lines = settings.lines or false,
      scope = scope_name(plan, status),
      modes = { "user", status.samples_kernel and "kernel" or nil },
      children = plan.children,
      keep_last_seconds = plan.keep_last,
      ring_bytes = status.ring_memory,
      copier = copier,
      copier_problem = status.copier_problem and status.copier_problem:match "[^\n]*",
    },
  }
  if waits then
    capture_folder:set {
      kind = kind_of_waits(waits),
      unit = "nanoseconds",
      event = "context-switches",
      frequency = waits.running and shared.frequency or false,
      sampling = { kernel_frames = waits.kernel_frames or false },
    }
  end
  if settings.allocations then
    allocations.record_start(capture_folder, status, allocations.check_settings(plan, settings))
  end
  self.bystanders = bystanders.read(plan)
  self.watcher = task.spawn(Sampling.watch, self)
  if plan.series then
    shared.latest_start = status.start
    plan.series.started:set(status.start)
  end
  return self
end

---@private
---@param status jitprof.native.RecorderStatus
---@return number seconds_left
function Sampling:show_progress(status)
  local elapsed, duration = (task.now() - status.start) / 1e9, self.plan.duration
  local time
  if duration then
    time = ("%.0f of %g s"):format(elapsed, duration)
  else
    time = ("%.0f s (Ctrl-C ends it)"):format(elapsed)
  end
  local lost = status.lost > 0 and (", %d lost"):format(status.lost) or ""
  if elapsed >= 0 and not self.plan.is_continuous then
    console.progress(("sampling: %s, %d samples%s"):format(time, status.samples, lost))
  end
  return duration and duration - elapsed or math.huge
end

---@private
function Sampling:watch()
  -- End sampling if this task fails, since nothing else would. `close` raises the task's error.
  local _ <close> = handle.on_close(function()
    pcall(self.stop, self, "error")
    self.reason = self.reason or "error"
    self.news:close()
    self.ended:set(self.reason)
  end)
  local chosen = self.plan.target.selection
  local exited <close> = task.spawn(function()
    if chosen then
      self.ended:wait()
    else
      self.plan.target:wait_exit()
    end
    return true
  end)
  local note_homes = homes.noter(self.folder, self.plan.runtime_root)
  local interval = self.plan.look_interval or PROGRESS_INTERVAL
  local costs_too_much = switch_cost.guard(self.folder, self.plan, self.recorder)
  local looks = 0
  while not self.reason do
    looks = looks + 1
    if chosen then
      note_homes()
    end
    self.note_mains()
    local status = self.recorder:status(self.part)
    -- A continuous recording waits in its empty cgroups for what starts there next.
    local may_refill = chosen and chosen.kind == "all"
      or self.plan.is_continuous and not status.per_thread
    local left = self:show_progress(status)
    local successor = self.plan.is_continuous and self.shared.latest_start or 0
    if successor > self.start then
      left = (successor - task.now()) / 1e9
    end
    if self.window then
      self.window:slide(self.recorder, status)
    end
    if status.finish or status.failure then
      self:stop "duration"
    elseif
      (looks % LOOKS_FOR_BUDGET == 0 or not self.plan.is_continuous)
      and self.budget:is_spent(status)
    then
      self:stop "budget"
    elseif
      self.measures_waits and costs_too_much((task.now() - self.start) / 1e9, status.switches)
    then
      self:stop "budget"
    elseif status.target_has_execed and not self.plan.child and not self.settings.through_exec then
      self:stop "exec"
    elseif chosen and not may_refill and status.is_deserted then
      self:stop "exit"
    elseif exited:wait(math.min(math.max(left, LAST_LOOK), interval)) then
      self:stop "exit"
    end
  end
end

---@return integer time up to which all samples are in the journal
function Sampling:written_to()
  if self.reason then
    return task.now()
  end
  return self.recorder:status(self.part).written_to
end

---@param reason string
---@return boolean stopped false if it had ended already
function Sampling:stop(reason)
  if self.reason then
    return false
  end
  local had_finished = self.recorder:status(self.part).finish ~= nil
  -- The next part of a series goes on with the same recorder.
  if not had_finished or reason ~= "duration" then
    self.recorder:stop()
  end
  console.end_progress()
  local status = self.recorder:status(self.part)
  if status.failure then
    self.reason = "error"
  elseif status.disk_is_full then
    self.reason = "budget"
  elseif had_finished then
    self.reason = "duration"
  else
    self.reason = reason
  end
  self.news:close()
  self.ended:set(self.reason)
  if (status.disk_is_full or status.is_full) and reason ~= "budget" then
    self.budget:is_spent(status)
  end
  self.folder:set {
    ending = self.reason,
    clock = { finish = status.finish },
    sampling = { unwinders = status.unwinders },
    counted_share = status.counted_share,
    bystanders = bystanders.compare(self.bystanders, bystanders.read(self.plan)),
    unsampled_cpus = hotplug.unsampled_since(self.shared.cpus, status.per_thread),
  }
  self.note_mains()
  if self.measures_waits then
    self.folder:set {
      sampling = { switches = status.switches, copied_switches = status.copied_switches },
    }
  end
  if self.settings.allocations then
    allocations.record_end(self.folder, status)
  end
  for name, problem in pairs(status.problems) do
    local explain = assert(runtime.named(name)).explain
    local found = explain and explain(problem.message)
      or errors.new("frames-unread", problem.message)
    self.folder:add(
      "blames",
      { pid = problem.pid, code = found.code, message = found.message, remedy = found.remedy }
    )
  end
  if status.failure then
    self.folder:add_finding("reasons", {
      code = "write-failed",
      message = "sampling ended early: " .. status.failure.message,
      remedy = "give -o a place with more room",
    })
  end
  self.on_stop()
  return true
end

---@param timeout number?
---@return string? reason nil after `timeout`
function Sampling:wait(timeout)
  return self.ended:wait(timeout)
end

---Like `wait`, but returns early when `runtimes_by_pid` has something new.
---@param timeout number
---@return string? reason
function Sampling:wait_for_news(timeout)
  if not self.reason and task.wait_readable(self.news, timeout) and not self.reason then
    self.news:read(8)
  end
  return self.reason
end

function Sampling:repeat_news()
  if not self.reason then
    self.news:write(string.pack("I8", 1))
  end
end

---@return boolean
function Sampling:has_ended()
  return self.reason ~= nil
end

---@return table<integer, table<string, true>>
function Sampling:runtimes_by_pid()
  return self.recorder:processes()
end

function Sampling:close()
  local _ <close> = not self.plan.series and self.recorder or nil
  local _ <close> = self.news
  local _ <close> = self.watcher
  -- Binaries are copied here and not in `stop`, where that would delay the recipe's last steps.
  if self.plan.with_binaries and self.reason then
    binaries.save(self.folder, self.recorder, self.part, self.budget)
  end
end
Sampling.__close = Sampling.close

return sampling
