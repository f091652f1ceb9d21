--- The one-shot form's command: its run for the profile, and its runs on the result.
local collector = require "jitprof.bolt.collector"
local comparison = require "jitprof.bolt.comparison"
local errors = require "jitprof.errors"
local files = require "jitprof.bolt.files"
local fs = require "jitprof.fs"
local libraries = require "jitprof.bolt.libraries"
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
local LONGEST_MAPS = 64 << 20
local LARGEST_LIKELY_GAIN = 50
local LEAST_PATIENCE, PATIENCE_FACTOR = 600, 10

---@class jitprof.bolt.Run
---@field argv string[]
---@field exit? jitprof.Exit Nil if Ctrl-C ended it.
---@field seconds number
---@field tally jitprof.bolt.Tally From the latest repeat, since instrumentation skews shares.
---@field crash? string The signal that killed one of the binary's processes.

---@param processes jitprof.Process[]
---@param signal string
local function end_all(processes, signal)
  local left = task.countdown(GRACE_SECONDS)
  for _, member in ipairs(processes) do
    errors.attempt(member.signal, member, signal)
  end
  for _, member in ipairs(processes) do
    member:wait_exit(math.max(left(), 0))
  end
end

--- Sends SIGTERM to a command and its descendants, since a script may not pass signals on.
---@param child jitprof.Child
local function stop(child)
  local leader = assert(process.open(child.pid))
  end_all({ leader, table.unpack(leader:descendants()) }, "TERM")
end

--- Whether a process runs a hidden copy, as its program or as a library mounted at `binary`.
---@param pid integer
---@param copy string
---@param binary string
---@return boolean
local function runs_copy(pid, copy, binary)
  local folder = "/proc/" .. pid
  if files.are_same(folder .. "/exe", copy) then
    return true
  end
  return files.are_same(folder .. "/root" .. binary, copy)
    and (fs.read(folder .. "/maps", LONGEST_MAPS) or ""):find(binary .. "\n", 1, true) ~= nil
end

--- Ends what a command left running from a hidden copy, as a daemon that would go on serving.
---@param copy string
---@param binary string
local function stop_leftovers(copy, binary)
  for _, signal in ipairs { "TERM", "KILL" } do
    local left = {}
    for _, other in ipairs(process.all()) do
      if runs_copy(other.pid, copy, binary) then
        table.insert(left, other)
      end
    end
    if not left[1] then
      return
    end
    log.warn("the command left the program running from a trial copy; sending it SIG%s", signal)
    end_all(left, signal)
  end
end

--- Reopens stdin for a repeated run, if it is a regular file. Other input cannot be read twice.
---@return jitprof.File?
local function input_again()
  local status = fs.stat "/proc/self/fd/0"
  if status and status.type == "file" then
    return (fs.open "/proc/self/fd/0")
  end
end

--- Watches the processes of a command that run the file. Their CPU time is known from samples.
---@param path string
---@param frequency? integer
---@return jitprof.bolt.Watch
function rehearsal.watch(path, frequency)
  return collector.watch(path, { frequency = frequency, sampling = true, only_followed = true })
end

---@class jitprof.bolt.Training
---@field binary string
---@field copy? string What the command finds at the binary's path.
---@field seconds? number It is stopped after this long, as by Ctrl-C.
---@field is_repeat? boolean Its output has been shown once, and is now discarded.

---@param argv string[]
---@param watch jitprof.bolt.Watch
---@param training jitprof.bolt.Training
---@return jitprof.Child
local function start_training(argv, watch, training)
  local stdin <close> = training.is_repeat and input_again() or nil
  local options = {}
  if training.is_repeat then
    options.stdin, options.stdout = stdin or "null", "null"
  end
  if training.copy then
    return trial.spawn(argv, training.binary, training.copy, options, watch)
  end
  return trial.start(argv, options, watch)
end

--- Runs the command to its end, or until Ctrl-C, which is how a server's training run ends.
---@param argv string[]
---@param watch jitprof.bolt.Watch
---@param training jitprof.bolt.Training
---@return jitprof.bolt.Run
function rehearsal.train(argv, watch, training)
  local interrupted, started = false, task.now()
  local _ <close> = task.on_signal({ "INT" }, function()
    interrupted = true
  end)
  local child <close> = start_training(argv, watch, training)
  task.poll(training.seconds or math.huge, 0, function()
    return child:wait(0.1) or interrupted
  end)
  local run = { argv = argv, exit = child:wait(0), seconds = (task.now() - started) / 1e9 }
  if interrupted or not run.exit or run.exit.signal == "INT" then
    run.exit = nil
    if not child:wait(1) then -- it must let go of its ports and locks before the next run
      stop(child)
    end
  end
  run.crash = collector.crash_of(watch, run.exit)
  if training.copy then
    stop_leftovers(training.copy, training.binary)
  end
  run.tally = libraries.count(libraries.tally(), watch)
  return run
end

---@param one? jitprof.Exit
---@param other? jitprof.Exit
---@return boolean
function rehearsal.ended_alike(one, other)
  one, other = one or {}, other or {}
  return one.code == other.code and one.signal == other.signal
end

--- Runs the command again with `copy` in the binary's place, and returns the CPU time of its
--- processes. Raises unless it ends as the training run did.
---@param first jitprof.bolt.Run
---@param attempt jitprof.bolt.Attempt
---@param copy string
---@param side "original"|"optimised"
---@param stderr jitprof.Redirection
---@return number
local function run_again(first, attempt, copy, side, stderr)
  local function fail(code, what)
    local remedy = "If the command cannot be repeated, or run on another file, replace it with "
    errors.fail(code, what, remedy .. "--profile " .. attempt.profile.path)
  end
  local watch <close> = rehearsal.watch(copy)
  local stdin <close> = input_again()
  local options = { tied = true, stdin = stdin or "null", stdout = "null", stderr = stderr }
  local child <close> = trial.spawn(first.argv, attempt.app.path, copy, options, watch)
  local seconds = math.min(first.seconds, SERVER_SECONDS)
  if first.exit then
    seconds = math.max(first.seconds * PATIENCE_FACTOR, LEAST_PATIENCE)
  end
  local exit = child:wait(seconds)
  local crash = collector.crash_of(watch, exit)
  if not exit then
    stop(child)
  end
  stop_leftovers(copy, attempt.app.path)
  if first.exit then -- a server's few seconds may see no load
    first.tally = libraries.count(libraries.tally(), watch)
  end

  local with = ("with the %s binary, the command "):format(side)
  if first.exit and not exit then
    fail("trial-interrupted", with .. ("was not done after %.0f s"):format(seconds))
  elseif exit and not rehearsal.ended_alike(exit, first.exit or { code = 0 }) then
    fail("verify-failed", with .. supervise.describe(exit))
  elseif crash and not first.crash then
    fail("verify-failed", ("the %s binary died of SIG%s"):format(side, crash))
  elseif watch:cpu_seconds() == 0 then
    fail(
      "verify-failed",
      ("when it was run again, the command did not start the %s binary"):format(side)
    )
  end
  return watch:cpu_seconds()
end

--- Runs the command once with the result. Raises unless it ends as the training run did.
---@param first jitprof.bolt.Run
---@param attempt jitprof.bolt.Attempt
function rehearsal.check(first, attempt)
  log.info("%s: running the command again, with the result", attempt.app.name)
  local result <close> = trial.place(attempt.output, attempt.app.path)
  run_again(first, attempt, result.path, "optimised", "inherit")
end

--- Runs the command with the result and the original in turn. Raises unless the result wins.
--- Both are hidden copies, so that neither has an advantage.
---@param first jitprof.bolt.Run
---@param attempt jitprof.bolt.Attempt
---@param original string
---@return jitprof.bolt.Gain
function rehearsal.compare(first, attempt, original)
  local app, runs = attempt.app, 0
  local old <close> = trial.place(original, app.path)
  local new <close> = trial.place(attempt.output, app.path)
  log.info("%s: comparing the result with the original", app.name)
  local gain = comparison.run(function(side)
    runs = runs + 1
    local copy = side == "original" and old or new
    local seconds = run_again(first, attempt, copy.path, side, runs == 1 and "inherit" or "null")
    log.info("%s: %.3f s of CPU with the %s binary", app.name, seconds, side)
    return seconds
  end)
  -- A broken result that ends early, with the right status, would win every pair.
  if gain.percent > LARGEST_LIKELY_GAIN and not app.verify_command then
    errors.fail(
      "verify-failed",
      ("the result took %.0f%% less CPU time, so it may have skipped work"):format(gain.percent),
      "Give a --verify-command that checks what it computes."
    )
  end
  return gain
end

return rehearsal
