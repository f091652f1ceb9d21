--- The one-shot form's command: its run for the profile, and its second run on the result.
local collector = require "jitprof.bolt.collector"
local command = require "jitprof.command"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local log = require "jitprof.bolt.log"
local process = require "jitprof.process"
local supervise = require "jitprof.bolt.supervise"
local task = require "jitprof.task"
local trial = require "jitprof.bolt.trial"

local rehearsal = {}

-- How long a command gets to end after a signal.
local GRACE_SECONDS = 10
-- How long a command that does not end by itself must last with the result, at most.
local SERVER_SECONDS = 5
local LEAST_PATIENCE, PATIENCE_FACTOR = 600, 10

---@class jitprof.bolt.Run
---@field argv string[]
---@field frequency integer
---@field of string What it ran, such as "the original".
---@field exit? jitprof.Exit Nil if Ctrl-C ended it.
---@field seconds number
---@field cpu_seconds number Of the binary's processes.
---@field crash? string The signal of which one of those died.

--- A server may run below a script that does not pass signals on.
---@param child jitprof.Child
local function stop(child)
  local leader = assert(process.open(child.pid))
  local family, left = { leader, table.unpack(leader:descendants()) }, task.countdown(GRACE_SECONDS)
  for _, member in ipairs(family) do
    errors.attempt(member.signal, member, "TERM")
  end
  for _, member in ipairs(family) do
    member:wait_exit(math.max(left(), 0))
  end
end

---@param path string
---@param frequency integer
---@return jitprof.bolt.Watch
function rehearsal.watch(path, frequency)
  return collector.watch(path, { frequency = frequency, sampling = true, only_followed = true })
end

--- Runs the command to its end, or until Ctrl-C, which is how a server's training run ends.
---@param argv string[]
---@param frequency integer
---@param watch jitprof.bolt.Watch
---@param of string
---@return jitprof.bolt.Run
function rehearsal.first_run(argv, frequency, watch, of)
  command.expect(argv[1])
  local child <close> = command.spawn(argv, { paused = true })
  watch:follow(child.pid)
  local interrupted, started = false, task.now()
  local _ <close> = task.on_signal({ "INT" }, function()
    interrupted = true
  end)
  child:release()
  task.poll(math.huge, 0, function()
    return child:wait(0.1) or interrupted
  end)
  local run = { argv = argv, frequency = frequency, of = of, exit = child:wait(0) }
  run.seconds = (task.now() - started) / 1e9
  if interrupted or run.exit and run.exit.signal == "INT" then
    run.exit = nil
    if not child:wait(1) then -- it must let go of its ports and locks before the second run
      stop(child)
    end
  end
  run.cpu_seconds, run.crash = watch:cpu_seconds(), collector.crash_of(watch, run.exit)
  return run
end

--- A file on our standard input is given to the command again. Anything else cannot be.
---@return jitprof.File?
local function input_again()
  local status = fs.stat "/proc/self/fd/0"
  if status and status.type == "file" then
    return (fs.open "/proc/self/fd/0")
  end
end

---@param first jitprof.bolt.Run
---@param cpu_seconds number
---@param name string
local function report_gain(first, cpu_seconds, name)
  if not first.exit then
    log.info("%s: the gain is not measured, as the command does not end by itself", name)
    return
  end
  local change = cpu_seconds / math.max(first.cpu_seconds, 1e-6) - 1
  log.info(
    "%s: measured gain %+.1f%%: %.3f s of CPU with %s, %.3f s with the result, in one run of each",
    name,
    -change * 100,
    first.cpu_seconds,
    first.of,
    cpu_seconds
  )
  if change < -0.5 then
    log.warn("%s: BOLT never gains that much; the second run must have done less work", name)
  end
end

--- Runs the command again with the result in the binary's place, and logs the gain. It is sampled
--- as the first run was, so that both bear the same cost. Raises unless it ends as that one did.
---@param first jitprof.bolt.Run
---@param attempt jitprof.bolt.Attempt
function rehearsal.second_run(first, attempt)
  local app = attempt.app
  local function fail(code, what)
    local remedy = "If the command cannot be run twice, or on another file, replace it with "
    errors.fail(code, what, remedy .. "--profile " .. attempt.profile.path)
  end
  log.info("%s: running the command again, with the result", app.name)
  local tried <close> = trial.place(attempt.output, app.path)
  local watch <close> = rehearsal.watch(tried.path, first.frequency)
  local stdin <close> = input_again()
  local options = { tied = true, stdin = stdin or "null", stdout = "null" }
  local child <close> = trial.spawn(first.argv, app.path, tried.path, options, watch)
  local seconds = math.min(first.seconds, SERVER_SECONDS)
  if first.exit then
    seconds = math.max(first.seconds * PATIENCE_FACTOR, LEAST_PATIENCE)
  end
  local exit = child:wait(seconds)
  local crash = collector.crash_of(watch, exit)
  if not exit then
    stop(child)
  end

  local expected, with = first.exit or { code = 0 }, "with the optimised binary, the command "
  if first.exit and not exit then
    fail("trial-interrupted", with .. ("was not done after %.0f s"):format(seconds))
  elseif exit and (exit.code ~= expected.code or exit.signal ~= expected.signal) then
    fail("verify-failed", with .. supervise.describe(exit))
  elseif crash and not first.crash then
    fail("verify-failed", "the optimised binary died of SIG" .. crash)
  elseif watch:cpu_seconds() == 0 then
    fail("verify-failed", "the command's second run did not start the optimised binary")
  end
  report_gain(first, watch:cpu_seconds(), app.name)
end

return rehearsal
