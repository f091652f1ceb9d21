-- The loop's one-shot form.
local attempt = require "jitprof.bolt.attempt"
local binary = require "jitprof.bolt.binary"
local config = require "jitprof.bolt.config"
local errors = require "jitprof.errors"
local exported = require "jitprof.bolt.exported"
local fs = require "jitprof.fs"
local log = require "jitprof.bolt.log"
local memory = require "jitprof.bolt.memory"
local readiness = require "jitprof.bolt.readiness"
local rehearsal = require "jitprof.bolt.rehearsal"
local samples = require "jitprof.bolt.samples"
local settings = require "jitprof.bolt.settings"
local shell_words = require "jitprof.base.shell_words"
local store = require "jitprof.bolt.store"

local once = {}

local FEWEST_SAMPLES = 100

---An abort is as likely to come from a watchdog or a failed assertion as from BOLT.
---@param kept jitprof.bolt.Store
---@param signal string
local function undo_crash(kept, signal)
  if signal == "ABRT" then
    kept:rollback()
  else
    kept:reject "it crashed"
    kept:note { crashed = true }
  end
  errors.fail(
    "optimised-crashed",
    ("the optimised binary died of SIG%s, and was rolled back"):format(signal),
    "run the command again, to see if the original does too"
  )
end

---@param kept jitprof.bolt.Store
---@param app jitprof.bolt.AppConfig
---@param argv string[]
---@param frequency integer
---@return jitprof.bolt.Profile
---@return jitprof.bolt.Run
local function sample(kept, app, argv, frequency)
  local is_optimised = kept:state().active
  local locator <close> = binary.locator(kept:original(), is_optimised and app.path or nil)
  local watch <close> = rehearsal.watch(app.path, frequency)
  local of = is_optimised and "the last generation" or "the original"
  local run = rehearsal.first_run(argv, frequency, watch, of)
  local exit = run.exit or {}
  if run.crash and is_optimised then
    undo_crash(kept, run.crash)
  elseif run.crash and exit.signal then
    errors.fail("command-failed", "the command died of SIG" .. exit.signal, "give one that works")
  elseif exit.code and exit.code ~= 0 then
    log.warn("the command ended with status %d", exit.code)
  end

  local path, sha256 = kept:file "samples.profile", assert(kept:state().original_sha256)
  local set = exported.load(path, sha256) or samples.new()
  local placed = set:add(watch:take(), locator)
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

---@param options table
---@param argv string[]?
---@param steps jitprof.bolt.Steps
function once.run(options, argv, steps)
  local app, general = once.plan(options)
  log.configure(general.log_level, options.log)
  local kept <close> = store.open(options.state_dir, app.path)
  kept:refresh()
  kept:note { name = kept:state().notes.name or app.name }
  local hooks, profile = {}, options.profile and attempt.profile(options.profile)
  if not profile then
    local first_run
    profile, first_run = sample(kept, app, assert(argv), general.frequency)
    function hooks.rehearse(tried)
      rehearsal.second_run(first_run, tried)
    end
  end
  local problem = attempt.make(attempt.new(kept, app, profile, hooks), steps)
  if problem then
    error(problem, 0)
  end
  local undo = { "--rollback", app.path, "--state-dir", assert(fs.realpath(options.state_dir)) }
  log.info("to undo it: jitprof run bolt %s", shell_words.join(undo))
end

return once
