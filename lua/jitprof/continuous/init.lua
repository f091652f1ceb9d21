--- Records without end, in segments that are ordinary bundles. docs/continuous.md has the rules.
local console = require "jitprof.base.console"
local errors = require "jitprof.errors"
local host_flags = require "jitprof.cli.host_flags"
local interruptions = require "jitprof.capture.interruptions"
local jp = require "jitprof"
local preflight = require "jitprof.capture.preflight"
local scripted = require "jitprof.capture.scripted"
local session = require "jitprof.capture.session"
local stretch = require "jitprof.continuous.stretch"
local subjects = require "jitprof.continuous.subject"
local task = require "jitprof.task"

local continuous = {}

local LOOK_SECONDS = 1
local LONGEST_PAUSE = 30 -- seconds between tries, while they fail
local REPEAT_SECONDS = 3600 -- before the same kind of problem is printed again
local SHORTEST_SEGMENT, LONGEST_SEGMENT = 1, 3600
-- These flags of every capture are passed on to each segment.
local PASSED_ON = { "label", "debug_dir", "copier", "ring_memory" }
-- A first segment that is refused for any other reason would be refused again.
local PASSING = { ["no-such-process"] = true, ["disk-full"] = true }

---@class jitprof.SegmentSteps
---@field place fun(): string a new folder for the segment that is about to begin
---@field take fun(path: string) receives each folder afterwards, even if its capture failed

---Adds to a recipe's options those that `continuous.record` reads.
---@param options table<string, jitprof.Option>
---@return table<string, jitprof.Option> options
function continuous.options(options)
  ---@type table<string, jitprof.Option>
  local own = {
    pod = {
      value = "[NAMESPACE/]NAME",
      help = "a workload's pods; NAMESPACE/ alone is every pod in that namespace",
    },
    segment = { default = "60s", type = "duration", help = "the length of each segment" },
    duration = {
      short = "d",
      type = "duration",
      help = "how long to record (default: until SIGTERM)",
    },
    frequency = { short = "F", default = 19, value = "HZ", help = "samples per CPU second" },
  }
  for _, name in ipairs(PASSED_ON) do
    for _, flag in ipairs(host_flags.list) do
      if flag.name == name then
        own[name] = { help = flag.help, type = flag.type, value = flag.value }
        own[name].default, own[name].choices = flag.default, flag.choices
      end
    end
  end
  for name, option in pairs(own) do
    options[name] = options[name] or option
  end
  return jp.with_target_options(options)
end

---@param options table
---@return jitprof.CaptureSettings
local function settings_of(options)
  if options.segment < SHORTEST_SEGMENT or options.segment > LONGEST_SEGMENT then
    errors.usage("bad-value", "--segment takes 1s to 1h", "for example: --segment 60s")
  end
  -- Set no limit on free space here. The code that stores the segments watches the disk.
  local passed = { children = true, min_free = 0 }
  for _, name in ipairs(PASSED_ON) do
    passed[name] = options[name]
  end
  return { recipe = "every-runtime", frequency = options.frequency, duration = 0, options = passed }
end

---Raises a usage error for options that `continuous.record` could not work with.
---@param options table
---@param argv string[]? a command, which it does not take
function continuous.validate(options, argv)
  if argv then
    errors.usage("bad-usage", "a command cannot be recorded continuously", "give --all or --pod")
  end
  subjects.new(options)
  scripted.validate(settings_of(options))
end

---The running containers that the options cover.
---@param options table
---@return jitprof.Container[]
function continuous.containers(options)
  return (subjects.new(options):containers())
end

---Whether `continuous.record` would work. Raises the first refusal, or returns warnings.
---@param options table
---@return jitprof.Error[] warnings
function continuous.check(options)
  local subject = subjects.new(options)
  local found = subject:find()
  if not found then
    return {
      errors.new(
        "no-matching-process",
        subject:describe() .. " would be waited for: nothing matches yet"
      ),
    }
  end
  local refusals, warnings =
    preflight.findings(preflight.run(scripted.plan(found, settings_of(options)), "node"))
  if refusals[1] then
    error(refusals[1], 0)
  end
  return warnings
end

---@class jitprof.Recording
---@field steps jitprof.SegmentSteps
---@field watched jitprof.Interruptions
---@field warned_at table<string, integer> when each kind of problem was last printed
---@field sealed integer the number of segments sealed so far
---@field failure any of the latest segment, if it failed

---@param self jitprof.Recording
---@param problem any
local function warn(self, problem)
  local kind = errors.is(problem) and problem.code or "other"
  if not self.warned_at[kind] or task.now() - self.warned_at[kind] > REPEAT_SECONDS * 1e9 then
    self.warned_at[kind] = task.now()
    console.say("warning: " .. errors.describe(problem))
  end
end

---@param self jitprof.Recording
---@param plan jitprof.Plan
local function take_segment(self, plan)
  plan.output = self.steps.place()
  local ran, sealed, failure = errors.try(session.run, plan, self.watched)
  if ran and sealed and sealed.profile then
    sealed.profile:close()
    self.sealed = self.sealed + 1
  end
  local is_taken, problem = errors.try(self.steps.take, plan.output)
  if not is_taken then
    warn(self, problem)
  end
  local ending = ran and sealed and sealed.manifest.ending
  if not ran or failure then
    error(failure or sealed, 0)
  elseif ending == "budget" or ending == "error" then
    local reason = assert(sealed).manifest.reasons[1]
    errors.fail(reason.code, reason.message)
  end
end

---Looks for the target. Once a segment has been sealed, most failures are only a warning.
---@param self jitprof.Recording
---@param subject jitprof.Subject
---@return jitprof.Target?
---@return string? hint
local function find(self, subject)
  local is_done, found, hint = errors.try(subject.find, subject)
  if is_done then
    return found, hint
  elseif self.sealed == 0 or not errors.is(found) or found.code == "no-such-process" then
    error(found, 0)
  end
  warn(self, found)
end

---@param self jitprof.Recording
---@param subject jitprof.Subject
---@return jitprof.Target? nil after a signal
local function await(self, subject)
  local found, hint = find(self, subject)
  if not found then
    console.say(("waiting for %s%s"):format(subject:describe(), hint and "; " .. hint or ""))
  end
  while not found and not self.watched.happened:wait(LOOK_SECONDS) do
    if subject:may_have_changed(true) then
      found = find(self, subject)
    end
  end
  return found
end

---@param self jitprof.Recording
---@param subject jitprof.Subject
---@param plan jitprof.Plan
---@param period number
local function record_stretch(self, subject, plan, period)
  plan.is_continuous, plan.look_interval = true, math.min(LOOK_SECONDS, period / 4)
  self.failure = nil
  local problem = stretch.run {
    subject = subject,
    plan = plan,
    period = period,
    interrupted = self.watched.happened,
    capture = function(part)
      local finished, failure = errors.try(take_segment, self, part)
      if not finished and not errors.is(failure, "cancelled") then
        self.failure = failure
        if part.series.started:get() or part.series.not_before then
          warn(self, failure)
        end
      end
    end,
    stop = function(reason)
      self.watched:stop_sampling(reason)
    end,
  }
  self.failure = self.failure or problem
end

---Records what the options name until a signal comes or `duration` is over, and waits for it
---whenever it is not there. A segment that fails is reported, and the next one is tried.
---@param options table as `continuous.options` declares them
---@param steps jitprof.SegmentSteps
function continuous.record(options, steps)
  local subject, settings = subjects.new(options), settings_of(options)
  -- Never check for a closed stdout, because a service must outlive the reader of its log.
  local watched <close> = interruptions.watch(math.huge)
  local self = { steps = steps, watched = watched, warned_at = {}, sealed = 0 }
  local _ <close> = task.spawn(function()
    if (options.duration or 0) > 0 then
      task.sleep(options.duration)
      watched.happened:set()
      watched:stop_sampling "duration"
    end
  end)

  local pause = 0
  while not watched.happened:wait(pause) do
    local found = await(self, subject)
    if not found or watched.happened:get() then
      break
    end
    local plan = scripted.plan(found, settings)
    if not self.failure then
      console.say(("recording %s at %d Hz"):format(subject:describe(), plan.frequency))
    end
    if self.sealed == 0 then
      local _, warnings = preflight.findings(preflight.run(plan, "node"))
      for _, warning in ipairs(warnings) do
        warn(self, warning)
      end
    end
    record_stretch(self, subject, plan, options.segment)

    local failure = self.failure
    local is_refusal = errors.is(failure) and failure.status ~= 1 and not PASSING[failure.code]
    if is_refusal and self.sealed == 0 then
      error(failure, 0)
    elseif options.pid and not found:running() then
      local remedy = "give --pod, --container or --cgroup, which follow restarts"
      errors.fail("target-exited", ("process %d has ended"):format(options.pid), remedy)
    elseif failure then
      warn(self, failure)
    end
    pause = failure and math.min(2 * pause + LOOK_SECONDS, LONGEST_PAUSE) or 0
  end
end

return continuous
