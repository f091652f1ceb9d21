--- Tries an optimised binary with the user's own commands before it is activated. In their words,
--- `{}` and the binary's path stand for the file being tried, as does the variable JITPROF_BINARY.
local command = require "jitprof.command"
local comparison = require "jitprof.bolt.comparison"
local errors = require "jitprof.errors"
local files = require "jitprof.bolt.files"
local fs = require "jitprof.fs"
local supervise = require "jitprof.bolt.supervise"

local trial = {}

local DEFAULT_SECONDS = 600

---@class jitprof.bolt.TrialOptions
---@field seconds? number For each run of the command; default ten minutes.
---@field program? string If a library is tried: its program, for which `{}` then stands.

--- A hidden copy of a file beside the binary, where $ORIGIN is the binary's. It has no privileges.
---@param file string
---@param binary string
---@return jitprof.bolt.Temporary
function trial.place(file, binary)
  local model <close> = assert(fs.open_regular(binary))
  local tried = files.temporary(files.beside(binary))
  local _, failure = errors.attempt(files.copy, file, tried.path, model, true)
  if failure then
    fs.remove(tried.path)
    error(failure)
  end
  return tried
end

---@param words string[]
---@param binary string
---@param tried string
---@return string[]
local function with_path_replaced(words, binary, tried)
  local result = {}
  for index, word in ipairs(words) do
    local resolved = index == 1 and command.find(word) or fs.realpath(word)
    result[index] = resolved == binary and tried or word
  end
  return result
end

--- Starts a command, which `watch` follows from its start.
---@param words string[]
---@param options jitprof.SpawnOptions
---@param watch? jitprof.bolt.Watch
---@return jitprof.Child
function trial.start(words, options, watch)
  options.paused = true
  local child = command.spawn(words, options)
  local started, failure = errors.try(function()
    if watch then
      watch:follow(child.pid)
    end
    child:release()
  end)
  if not started then
    child:close()
    error(failure, 0)
  end
  return child
end

--- Starts a command that finds `tried` at the binary's path, also from inside a script. That takes
--- a mount of its own. Where mounting is forbidden, only the command's own words can be changed.
---@param words string[]
---@param binary string
---@param tried string
---@param options jitprof.SpawnOptions
---@param watch? jitprof.bolt.Watch Follows the command from its start.
---@return jitprof.Child
function trial.spawn(words, binary, tried, options, watch)
  local function start(arguments, substitute)
    options.env = { JITPROF_BINARY = tried }
    options.substitute, options.substituted = substitute, binary
    return trial.start(arguments, options, watch)
  end
  return errors.attempt(start, words, tried) or start(with_path_replaced(words, binary, tried))
end

--- The CPU time of a successful run, or else nil, what went wrong, and whether it was cut short.
---@param words string[]
---@param binary string
---@param tried string
---@param options jitprof.bolt.TrialOptions
---@return number?
---@return string?
---@return boolean?
local function run(words, binary, tried, options)
  local seconds, last_words = options.seconds or DEFAULT_SECONDS, ""
  local filled, names_the_file = {}, false
  for index, word in ipairs(words) do
    filled[index] = word:gsub("{}", { ["{}"] = options.program or tried })
    if word:find "{}" or word:find "JITPROF_BINARY" then
      names_the_file = true
    end
  end
  local function on_line(line)
    if line:find "%S" then
      last_words = ": " .. supervise.excerpt(line)
    end
  end
  local function spawn(arguments, spawning)
    if options.program then
      spawning.env = { JITPROF_BINARY = options.program }
      spawning.substitute, spawning.substituted = tried, binary
      return command.spawn(arguments, spawning)
    elseif not names_the_file then
      return trial.spawn(arguments, binary, tried, spawning)
    end
    -- Do not mount the file over the installed one, since the command may compare the two.
    spawning.env = { JITPROF_BINARY = tried }
    return command.spawn(with_path_replaced(arguments, binary, tried), spawning)
  end
  local ending, failure =
    errors.attempt(supervise.run, filled, { stdout = "null" }, seconds, on_line, spawn)
  if failure then
    return nil, "did not start: " .. failure.message, true
  elseif not ending then
    return nil, ("was not done after %g s"):format(seconds), true
  elseif ending.code ~= 0 then
    return nil, supervise.describe(ending) .. last_words, supervise.was_stopped(ending)
  end
  return ending.cpu_seconds
end

--- Runs a command on the candidate. Unless it exits with status 0, returns "verify-failed", or
--- "trial-interrupted" if it did not get to its own end.
---@param words string[]
---@param binary_path string
---@param candidate string
---@param options? jitprof.bolt.TrialOptions
---@return jitprof.Error?
function trial.verify(words, binary_path, candidate, options)
  local binary = assert(fs.realpath(binary_path))
  local tried <close> = trial.place(candidate, binary)
  local _, problem, is_cut_short = run(words, binary, tried.path, options or {})
  if not problem then
    return nil
  end
  return errors.new(
    is_cut_short and "trial-interrupted" or "verify-failed",
    "with the optimised binary, the verify command " .. problem,
    "Check that the command passes with the original; if so, try other BOLT_OPTIONS."
  )
end

--- Runs a command on both files in turn, and returns the candidate's gain.
--- The errors are "not-faster", "benchmark-failed" and "trial-interrupted".
---@param words string[]
---@param binary_path string
---@param original string
---@param candidate string
---@param options? jitprof.bolt.TrialOptions
---@return jitprof.bolt.Gain?
---@return jitprof.Error?
function trial.benchmark(words, binary_path, original, candidate, options)
  local binary = assert(fs.realpath(binary_path))
  local old <close> = trial.place(original, binary)
  local new <close> = trial.place(candidate, binary)
  return errors.attempt(comparison.run, function(side)
    local tried = side == "original" and old or new
    local seconds, problem, is_cut_short = run(words, binary, tried.path, options or {})
    if not seconds then
      errors.fail(
        is_cut_short and "trial-interrupted" or "benchmark-failed",
        ("with the %s binary, the benchmark command %s"):format(side, problem),
        "The command must run to its end and exit with status 0, several times over."
      )
    end
    return seconds
  end)
end

return trial
