--- Whether a file can start, found out without letting it do anything. It runs with no arguments,
--- and the kernel ends it at its first system call that would have an effect.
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
---@return jitprof.bolt.Start
local function start(file, binary, memory_limit)
  local tried <close> = trial.place(file, binary)
  local last_words = ""
  local ending, failure = errors.attempt(
    supervise.run,
    { tried.path },
    { inert = true, memory_limit = memory_limit, stdout = "null" },
    SECONDS,
    function(line)
      if line:find "%S" then
        last_words = ": " .. supervise.excerpt(line:gsub("%.jitprof%-%x+", ""))
      end
    end
  )
  if failure then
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

--- Returns "cannot-start" if the result ends in a way that the original does not, and
--- "start-unknown" if the original does not get far enough to be compared with.
---@param binary_path string Without links.
---@param original string
---@param result string
---@param memory_limit integer
---@return jitprof.Error?
function start_check.compare(binary_path, original, result, memory_limit)
  local new = start(result, binary_path, memory_limit)
  if STILL_RUNNING[new.signal] then
    return nil
  end
  local old = start(original, binary_path, memory_limit)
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
