-- One try at a faster binary, from one profile.
local command_line = require "jitprof.bolt.command_line"
local errors = require "jitprof.errors"
local flow = require "jitprof.bolt.flow"
local fs = require "jitprof.fs"
local json = require "jitprof.json"
local log = require "jitprof.bolt.log"
local losses = require "jitprof.bolt.losses"
local memory = require "jitprof.bolt.memory"
local optimiser = require "jitprof.bolt.optimiser"
local outcome = require "jitprof.bolt.outcome"
local samples = require "jitprof.bolt.samples"
local start_check = require "jitprof.bolt.start_check"
local trial = require "jitprof.bolt.trial"
local tuning = require "jitprof.bolt.tuning"

local attempt = {}

-- Failures that are worth a retry, as is any errno. The binary, its profile and the settings did
-- not cause them.
local MAY_PASS = {
  ["bolt-missing"] = true,
  ["bolt-timeout"] = true,
  ["memory-unknown"] = true,
  ["result-changed"] = true,
  ["bolt-interrupted"] = true,
  ["trial-interrupted"] = true,
  ["binary-replaced"] = true,
  ["original-lost"] = true,
  ["recipe-failed"] = true,
}

---@class jitprof.bolt.Profile
---@field path string
---@field sha256 string
---@field kind? jitprof.bolt.ProfileKind
---@field package set? jitprof.BoltSamples its contents, if they are our own samples

---@class (private) jitprof.bolt.Hooks
---@field rehearse? fun(attempt: jitprof.bolt.Attempt): jitprof.bolt.Gain? runs the result
---@field before_swap? fun(staged: string) as for `Store:activate`

---@class jitprof.bolt.Attempt
---@field app jitprof.bolt.AppConfig
---@field profile jitprof.bolt.Profile
---@field output string BOLT's result
---@field gain? jitprof.bolt.Gain once it has been measured
---@field package store jitprof.bolt.Store
---@field package hooks jitprof.bolt.Hooks
---@field package has_run? boolean whether a command has passed with the result
---@field package method string all that decides the outcome, besides the profile
local Attempt = {}
Attempt.__index = Attempt

---@param path string
---@param set jitprof.BoltSamples? its contents, if they are ours
---@return jitprof.bolt.Profile
function attempt.profile(path, set)
  return {
    path = path,
    sha256 = fs.sha256(path),
    set = set,
  }
end

---@private
---@param store jitprof.bolt.Store
---@param app jitprof.bolt.AppConfig
---@param profile jitprof.bolt.Profile
---@param hooks jitprof.bolt.Hooks
---@return jitprof.bolt.Attempt
function attempt.new(store, app, profile, hooks)
  local method = json.encode {
    app.bolt_dir or "",
    tuning.options(app),
    app.verify_command or "",
    app.benchmark_command or "",
    app.update_debug_info == false and "without debug information" or nil,
  }
  return setmetatable({
    store = store,
    app = app,
    profile = profile,
    method = method,
    output = store:file "output",
    hooks = hooks,
  }, Attempt)
end

---The file that BOLT is given. Samples are turned into branches first.
---@param self jitprof.bolt.Attempt
---@return string path
---@return jitprof.bolt.ProfileKind?
---@return number? density
local function profile_for_bolt(self)
  local set = self.profile.set or samples.parse(fs.read(self.profile.path, 1 << 30) or "")
  if not set then
    return self.profile.path, self.profile.kind
  end
  local density = set:total() / math.max(set:rows(), 1)
  local text, kind = flow.profile(set, self.store:original())
  local path = self.store:file "flow.profile"
  fs.replace(path, text)
  local source = kind == "branches" and "the CPU's records" or "inference"
  log.info("%s: %.1f samples a row; its branches come from %s", self.app.name, density, source)
  return path, kind, density
end

---Runs BOLT on the original.
function Attempt:run_bolt()
  local original = self.store:original()
  local bolt = optimiser.find(self.app.bolt_dir)
  local unfit = losses.foreseen(original, self.app)
  if not unfit and not self.profile.set then
    unfit = samples.check(self.profile.path, original)
  end
  if unfit then
    error(unfit, 0)
  end
  local profile, kind, density = profile_for_bolt(self)
  local options = tuning.options(self.app, {
    kind = kind,
    density = density,
    release = optimiser.release(bolt),
    has_debug_info = losses.has_debug_info(original),
  })
  log.info("%s: running BOLT with %s", self.app.name, table.concat(options, " "))
  fs.remove(self.output)
  local result, problem = optimiser.run {
    bolt = bolt,
    input = original,
    output = self.output,
    profile = profile,
    options = options,
    memory_limit = self.app.bolt_memory,
    log = self.store:file "bolt.log",
  }
  if not result then
    error(problem, 0)
  elseif #result.skipped > 0 then
    log.warn("%s: BOLT had to skip %s", self.app.name, outcome.list(result.skipped))
  end
  if result.complaint then
    log.warn("%s: BOLT went on after an error: %s", self.app.name, result.complaint)
  end
end

---Raises an error if the app has a verify command, and it fails on the result.
function Attempt:verify()
  local line, options = self.app.verify_command, { program = self.app.program }
  if not line then
    return
  end
  local problem =
    trial.verify(assert(command_line.split(line)), self.app.path, self.output, options)
  if problem then
    error(problem, 0)
  end
  self.has_run = true
end

---Raises an error if the app has a benchmark command, and the result is not faster in it.
function Attempt:benchmark()
  if self.app.benchmark_command then
    local words = assert(command_line.split(self.app.benchmark_command))
    local original, options = self.store:original(), { program = self.app.program }
    local gain, problem = trial.benchmark(words, self.app.path, original, self.output, options)
    if not gain then
      error(problem, 0)
    end
    self.has_run, self.gain = true, gain
  end
end

---@private
---@param store jitprof.bolt.Store
---@param app jitprof.bolt.AppConfig
---@param result string
---@return jitprof.Error?
function attempt.start_flaw(store, app, result)
  local memory_limit = app.bolt_memory or memory.allowance()
  return start_check.compare(app.path, store:original(), result, memory_limit, app.program)
end

---Why a result must not take the binary's place: it lacks a part of the original, or cannot start.
---@private
---@param store jitprof.bolt.Store
---@param app jitprof.bolt.AppConfig
---@param result string
---@param has_run boolean? whether a command vouches for it where the check of its start cannot tell
---@return jitprof.Error?
function attempt.flaw(store, app, result, has_run)
  local flaw = losses.found(store:original(), result, app) or attempt.start_flaw(store, app, result)
  if has_run and errors.is(flaw, "start-unknown") then
    return nil
  end
  return flaw
end

---Swaps the result in for the binary, unless it lacks a part of the original, cannot start, or
---fails the command of `--binary`. Processes that are running keep the file they started from.
function Attempt:activate()
  local rehearse = self.hooks.rehearse
  local flaw = attempt.flaw(self.store, self.app, self.output, self.has_run or rehearse ~= nil)
  if flaw then
    error(flaw, 0)
  elseif rehearse then
    self.gain = rehearse(self) or self.gain
  end
  self.store:adopt(self.output)
  self.store:note { gain = self.gain or false }
  self.store:activate(self.hooks.before_swap)
  self.store:note { built_from = self.profile.sha256, built_by = self.method, problem = false }
  log.info("%s: generation %d is active", self.app.name, self.store:state().generation)
  if self.gain then
    local message = "%s: measured gain %+.1f%% of CPU time, the median of %d pairs of runs"
    log.info(message, self.app.name, self.gain.percent, self.gain.pairs)
  else
    log.info("%s: the gain was not measured, because no benchmark command was given", self.app.name)
  end
end

---Identifies an attempt. The key covers BOLT itself, since installing another mends many failures.
---@param self jitprof.bolt.Attempt
---@return string
local function failure_key(self)
  return self.profile.sha256 .. self.method .. optimiser.identity(self.app.bolt_dir)
end

---Why this very attempt failed before, if it did.
---@private
---@param self jitprof.bolt.Attempt
---@return jitprof.Error?
function attempt.earlier_failure(self)
  return self.store:failure(failure_key(self))
end

---Whether the attempt could give a different result from the present one.
---@private
---@param self jitprof.bolt.Attempt
---@param repeats boolean whether a newer profile is reason enough
---@return boolean
function attempt.is_new(self, repeats)
  local notes = self.store:state().notes
  return notes.built_by ~= self.method or repeats and notes.built_from ~= self.profile.sha256
end

---Whether the same attempt could succeed another time.
---@private
---@param problem jitprof.Error
---@return boolean
function attempt.may_pass(problem)
  return MAY_PASS[problem.code] or problem.code:find "^E%u" ~= nil
end

---Saves a problem for --status to show. A failed write, as on a full disk, is ignored.
---@private
---@param store jitprof.bolt.Store
---@param problem jitprof.Error
function attempt.note_problem(store, problem)
  local noted = { code = problem.code, message = problem.message, remedy = problem.remedy }
  errors.attempt(store.note, store, { problem = noted })
end

---@private
---@param self jitprof.bolt.Attempt
---@param steps jitprof.bolt.Steps
---@return any problem
function attempt.make(self, steps)
  self.has_run, self.gain = nil, nil
  local _, problem = errors.try(steps, self)
  fs.remove(self.output)
  if errors.interrupts(problem) then
    error(problem, 0)
  elseif problem then
    if not errors.is(problem) then
      problem = errors.new("recipe-failed", tostring(problem), "correct the recipe")
    end
    if not attempt.may_pass(problem) then
      errors.attempt(self.store.record_failure, self.store, failure_key(self), problem)
    end
    attempt.note_problem(self.store, problem)
  end
  return problem
end

return attempt
