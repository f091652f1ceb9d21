--- Whether a file can start, found out without letting it do anything. It runs with no arguments,
--- and the kernel ends it at its first system call that would have an effect.
local command = require "jitprof.command"
local errors = require "jitprof.errors"
local supervise = require "jitprof.bolt.supervise"
local trial = require "jitprof.bolt.trial"

local start_check = {}

local SECONDS = 60
local STILL_RUNNING = { SYS = true, XCPU = true }
-- The dynamic loader's status when it gives up.
local NOT_LOADED = 127

---@class jitprof.bolt.Start: jitprof.Exit
---@field how string Such as "exited with status 1".
---@field last_words string

---@param file string
---@param binary string
---@param memory_limit integer
---@param program? string
---@return jitprof.bolt.Start
local function start(file, binary, memory_limit, program)
  local tried <close> = trial.place(file, binary)
  -- A copy, so that a crash is not held against the program that is installed.
  local host <close> = program and trial.place(program, program)
  local last_words, is_ignored = "", false
  local function spawn(words, options)
    if host then
      options.substitute, options.substituted = tried.path, binary
      -- Preload the library, since a plug-in would not be loaded at the start. LD_PRELOAD cannot
      -- hold a path with a space or a colon.
      options.env = { LD_PRELOAD = not binary:find "[ :]" and binary }
    end
    return command.spawn(words, options)
  end
  local ending, failure = errors.attempt(
    supervise.run,
    { (host or tried).path },
    { inert = true, memory_limit = memory_limit, stdout = "null" },
    SECONDS,
    function(line)
      if host and line:find "from LD_PRELOAD cannot be preloaded" then
        is_ignored = true
      elseif line:find "%S" then
        last_words = ": " .. supervise.excerpt(line:gsub("%.jitprof%-%x+", ""))
      end
    end,
    spawn
  )
  -- The library could not be mounted in place, so no other command can have tested it either.
  if failure and host then
    error(failure, 0)
  elseif is_ignored then
    return { how = "was not accepted by the loader", last_words = "" }
  elseif failure then
    return { how = "was not accepted by the kernel (" .. failure.code .. ")", last_words = "" }
  elseif not ending or supervise.was_stopped(ending) then
    local message = "the check that the optimised binary starts was cut short"
    errors.fail("trial-interrupted", message, "Try again when the machine is less busy.")
  end
  ---@cast ending -nil
  local how = supervise.describe(ending)
  return { code = ending.code, signal = ending.signal, how = how, last_words = last_words }
end

--- Leaves out times, pids and addresses.
---@param text string
---@return string
local function without_numbers(text)
  return (text:gsub("%f[%w]%a*%d%w*", ""))
end

--- Whether a command can be given another file in this library's place. That takes a mount.
---@param library string
---@return boolean
function start_check.can_substitute(library)
  local options = { substitute = library, substituted = library, stdout = "null", tied = true }
  local child <close> = errors.attempt(command.spawn, { "/proc/self/exe", "--version" }, options)
  return child ~= nil
end

--- Returns "cannot-start" if the result ends in a way that the original does not, and
--- "start-unknown" if the original does not get far enough to be compared with.
---@param binary_path string Without links.
---@param original string
---@param result string
---@param memory_limit integer
---@param program? string For a library: what is started with it.
---@return jitprof.Error?
function start_check.compare(binary_path, original, result, memory_limit, program)
  local new = start(result, binary_path, memory_limit, program)
  if STILL_RUNNING[new.signal] then
    return nil
  end
  local old = start(original, binary_path, memory_limit, program)
  local what = "started with no arguments, the optimised binary " .. new.how .. new.last_words
  if new.code == 0 and (old.code == 0 or old.signal == "XCPU") then
    return nil
  elseif new.how ~= old.how then
    return errors.new(
      "cannot-start",
      what .. "; the original does not",
      "Try other BOLT_OPTIONS. A program that checks its own file cannot be optimised."
    )
  end
  local ran_its_own_code = new.code and new.code ~= NOT_LOADED
  if not ran_its_own_code or without_numbers(new.last_words) ~= without_numbers(old.last_words) then
    return errors.new(
      "start-unknown",
      ("%s, and the original %s%s"):format(what, old.how, old.last_words),
      "Give a command that shows that it works, as VERIFY_COMMAND or --verify-command."
    )
  end
end

return start_check
