-- The loop's one-shot form.
local attempt = require "jitprof.bolt.attempt"
local binary = require "jitprof.bolt.binary"
local command = require "jitprof.command"
local comparison = require "jitprof.bolt.comparison"
local config = require "jitprof.bolt.config"
local errors = require "jitprof.errors"
local exact = require "jitprof.bolt.exact"
local exported = require "jitprof.bolt.exported"
local fs = require "jitprof.fs"
local libraries = require "jitprof.bolt.libraries"
local log = require "jitprof.bolt.log"
local memory = require "jitprof.bolt.memory"
local readiness = require "jitprof.bolt.readiness"
local rehearsal = require "jitprof.bolt.rehearsal"
local samples = require "jitprof.bolt.samples"
local settings = require "jitprof.bolt.settings"
local shell_words = require "jitprof.base.shell_words"
local store = require "jitprof.bolt.store"
local supervise = require "jitprof.bolt.supervise"

local once = {}

local FEWEST_SAMPLES = 100

---Rolls back after a crash, and rejects the result for good unless the signal was SIGABRT. An abort
---is as likely to come from a watchdog or a failed assertion as from BOLT.
---@param kept jitprof.bolt.Store
---@param signal string
---@return jitprof.Error
local function undo_crash(kept, signal)
  if signal == "ABRT" then
    kept:rollback()
  else
    kept:reject "it crashed"
    kept:note { crashed = true }
  end
  return errors.new(
    "optimised-crashed",
    ("the optimised binary died of SIG%s, and was rolled back"):format(signal),
    "run the command again, to see if the original does too"
  )
end

---Describes a training run. One for a library repeats its program's run. If Ctrl-C ended that run,
---the repeat is stopped after the same time.
---@param app jitprof.bolt.AppConfig
---@param is_repeat boolean?
---@param copy string?
---@return jitprof.bolt.Training
local function training_of(app, is_repeat, copy)
  local training, earlier = { binary = app.path, is_repeat = is_repeat, copy = copy }, app.training
  if app.program and earlier then
    training.is_repeat = true
    if not earlier.exit then
      training.seconds = earlier.seconds
    end
  end
  return training
end

---@param kept jitprof.bolt.Store
---@param app jitprof.bolt.AppConfig
---@param argv string[]
---@param frequency integer
---@param is_repeat boolean?
---@return jitprof.bolt.Profile
---@return jitprof.bolt.Run
local function sample(kept, app, argv, frequency, is_repeat)
  local is_optimised = kept:state().active
  local locator <close> = binary.locator(kept:original(), is_optimised and app.path or nil)
  local watch <close> = rehearsal.watch(app.path, frequency)
  local run = rehearsal.train(argv, watch, training_of(app, is_repeat))
  app.training = run
  local exit = run.exit or {}
  if run.crash and is_optimised then
    error(undo_crash(kept, run.crash), 0)
  elseif run.crash and exit.signal then
    errors.fail(
      "command-failed",
      "the command died of SIG" .. exit.signal,
      "give a command that runs to its end"
    )
  elseif exit.code and exit.code ~= 0 then
    log.warn("the command ended with status %d", exit.code)
  end

  local path, sha256 = kept:file "samples.profile", assert(kept:state().original_sha256)
  local set = exported.load(path, sha256) or samples.new()
  local placed = set:collect(watch, locator, is_optimised)
  if placed < FEWEST_SAMPLES then
    errors.refuse(
      "few-samples",
      ("only %d samples fell in %s"):format(placed, app.path),
      "give a command that keeps it busy for some seconds"
    )
  end
  exported.save(path, set, sha256)
  log.info(
    "%s: %d new samples; the profile has %d in %d rows",
    app.name,
    placed,
    set:total(),
    set:rows()
  )
  kept:note { profile = path }
  return attempt.profile(path, set), run
end

---Takes an exact profile, or says why not and samples.
---@param kept jitprof.bolt.Store
---@param app jitprof.bolt.AppConfig
---@param argv string[]
---@param frequency integer
---@return jitprof.bolt.Profile
---@return jitprof.bolt.Run
local function count_or_sample(kept, app, argv, frequency)
  local copy <close>, obstacle = exact.instrument(kept, app)
  if not copy then
    log.warn("%s: sampling, because branches cannot be counted exactly: %s", app.name, obstacle)
    return sample(kept, app, argv, frequency)
  end
  log.info("%s: running the command on that copy, which is slower than the original", app.name)
  local watch <close> = rehearsal.watch(copy.path)
  local run = rehearsal.train(argv, watch, training_of(app, false, copy.path))
  local function sample_because(reason)
    log.warn("%s: %s; running the command once more, to sample it", app.name, reason)
    return sample(kept, app, argv, frequency, true)
  end
  local sampled, usual
  if run.crash then
    return sample_because("the instrumented copy died of SIG" .. run.crash)
  elseif run.exit and run.exit.code ~= 0 then
    -- Run the command without the instrumented copy, to see whether it always fails in this way.
    sampled, usual = sample_because("the command " .. supervise.describe(run.exit))
    if not rehearsal.ended_alike(run.exit, usual.exit) then
      log.warn("%s: using the samples, as the instrumented copy fails the command", app.name)
      return sampled, usual
    end
  end
  local path, lack = copy:save()
  if not path and sampled then
    log.warn("%s: using the samples, as %s", app.name, lack)
    return sampled, usual
  elseif not path then
    return sample_because(lack)
  end
  kept:note { profile = path }
  app.training = run
  local profile = attempt.profile(path)
  profile.kind = "exact"
  return profile, run
end

---Runs the command for a profile, after saying how often it will run.
---@param kept jitprof.bolt.Store
---@param app jitprof.bolt.AppConfig
---@param argv string[]
---@param frequency integer
---@param options table
---@return jitprof.bolt.Profile
---@return fun(attempt: jitprof.bolt.Attempt): jitprof.bolt.Gain? rehearse
local function train(kept, app, argv, frequency, options)
  command.expect(argv[1])
  local compares = not (options.skip_comparison or app.benchmark_command)
  if compares then
    log.info(
      "%s: the command will run %d to %d times: once for a profile, then to compare the result "
        .. "with the original (twice in all with --skip-comparison, or if Ctrl-C ends it)",
      app.name,
      1 + 2 * comparison.FEWEST_PAIRS,
      1 + 2 * comparison.MOST_PAIRS
    )
  else
    log.info("%s: the command will run 2 times: for a profile, and with the result", app.name)
  end
  if app.libraries ~= false then
    log.info("%s: those runs are repeated for each hot library that is optimised", app.name)
  end
  local take = sample
  if not (options.sample or options.frequency) then
    log.info("%s: it runs once more if it fails on the instrumented copy", app.name)
    take = count_or_sample
  end
  local profile, run = take(kept, app, argv, frequency)
  return profile,
    function(tried)
      if compares and run.exit then
        return rehearsal.compare(run, tried, kept:original())
      end
      rehearsal.check(run, tried)
    end
end

---The settings for `--binary`. Raises a refusal if that file cannot be optimised.
---@param options table
---@return jitprof.bolt.AppConfig
---@return jitprof.bolt.General
function once.plan(options)
  local path, missing = fs.realpath(options.binary)
  if not path then
    local remedy = "give --binary the program's file"
    errors.refuse("no-such-binary", assert(missing).message, remedy)
  elseif options.profile and not fs.stat(options.profile) then
    errors.usage("bad-value", "there is no profile " .. options.profile, "check --profile")
  end
  ---@cast path -nil
  local general = config.defaults()
  local app = { name = path:match "[^/]*$", path = path, threshold = 0 }
  settings.override(general, { app }, options)
  app.bolt_memory = app.bolt_memory or memory.blind_allowance()
  readiness.expect(app, options.state_dir)
  return app, general
end

---@param app jitprof.bolt.AppConfig
---@param general jitprof.bolt.General
---@param options table
---@param argv string[]?
---@param steps jitprof.bolt.Steps
local function optimise(app, general, options, argv, steps)
  local kept <close> = store.open(options.state_dir, app.path)
  kept:refresh()
  kept:note { name = kept:state().notes.name or app.name }
  if app.program then
    libraries.tie(kept, app.program)
  end
  local hooks, profile = {}, options.profile and attempt.profile(options.profile)
  if not profile then
    profile, hooks.rehearse = train(kept, app, assert(argv), general.frequency, options)
  elseif fs.realpath(profile.path) == exact.profile_path(kept) then
    profile.kind = "exact"
  end
  local problem = attempt.make(attempt.new(kept, app, profile, hooks), steps)
  if errors.is(problem, "not-faster") and not app.benchmark_command then
    return log.warn("%s stays as it was: %s", app.path, log.describe(problem))
  elseif problem then
    error(problem, 0)
  end
  local state_dir = assert(fs.realpath(options.state_dir))
  local undo = { "--rollback", app.program or app.path, "--state-dir", state_dir }
  log.info("to undo it: jitprof run bolt %s", shell_words.join(undo))
end

---Rolls back the program and all its libraries after a crash, which cannot be traced to one file.
---@param app jitprof.bolt.AppConfig the program, or the library that was being sampled
---@param problem jitprof.Error? what ended the work on it
---@param state_dir string
local function undo_all_after_a_crash(app, problem, state_dir)
  local signal, program = app.training and app.training.crash, app.program or app.path
  if
    not signal
    or not (errors.is(problem, "optimised-crashed") or errors.is(problem, "command-failed"))
  then
    return
  end
  local states = libraries.tied_to(state_dir, program)
  states[#states + 1] = store.peek(state_dir, program)
  for _, state in ipairs(states) do
    if state.active then
      local kept <close> = store.open(state_dir, state.path)
      problem = undo_crash(kept, signal)
      log.warn("%s: the original is back", state.path)
    end
  end
  error(problem, 0)
end

---Says and notes what is out of reach, and returns the settings of the libraries to take.
---@param app jitprof.bolt.AppConfig
---@param state_dir string
---@return jitprof.bolt.AppConfig[]
local function hot_libraries(app, state_dir)
  local reach, taken = libraries.survey(app, assert(app.training).tally, state_dir), {}
  for _, warning in ipairs(libraries.warnings(app.name, reach)) do
    log.warn("%s", log.describe(warning))
  end
  if reach.program_percent then
    local kept <close> = store.open(state_dir, app.path)
    kept:note { reach = reach }
  end
  for _, share in ipairs(reach.files) do
    if not share.cause then
      log.info(
        "%s: also optimising %s, which has %d%% of the samples",
        app.name,
        share.path,
        share.percent
      )
      table.insert(taken, libraries.settings(app, share.path))
    end
  end
  return taken
end

---@param options table
---@param argv string[]?
---@param steps jitprof.bolt.Steps
function once.run(options, argv, steps)
  local app, general = once.plan(options)
  log.configure(general.log_level, options.log)
  local function try(each)
    local _, problem = errors.attempt(optimise, each, general, options, argv, steps)
    undo_all_after_a_crash(each, problem, options.state_dir)
    return problem
  end
  local problem = try(app)
  -- A program that leaves its work to libraries has too few samples, or gains nothing.
  local is_idle = errors.is(problem, "few-samples") or errors.is(problem, "nothing-to-optimise")
  local may_go_on = app.training and (not problem or is_idle or problem.code == "not-faster")
  local named_failure
  for _, library in ipairs(may_go_on and hot_libraries(app, options.state_dir) or {}) do
    local failure = try(library)
    if failure then
      log.warn("%s stays as it was: %s", library.path, log.describe(failure))
      if libraries.is_named(app, library.path) then
        named_failure = failure
      end
    elseif is_idle then
      problem = nil
    end
  end
  if problem or named_failure then
    error(named_failure or problem, 0)
  end
end

return once
