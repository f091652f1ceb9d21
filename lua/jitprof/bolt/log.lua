-- The BOLT loop's messages, by level.
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local jp = require "jitprof"
local system = require "jitprof.system"
local text = require "jitprof.text"
local units = require "jitprof.units"

local log = {}

local RANKS = { FATAL = 1, ERROR = 2, WARN = 3, INFO = 4, DEBUG = 5 }

local threshold, file = RANKS.INFO, nil

---@param level string
---@param path string? else stderr
function log.configure(level, path)
  if path then
    local _, problem = errors.attempt(fs.append, path, "")
    if problem then
      errors.usage("bad-value", "--log: " .. problem.message, "give a file that can be written")
    end
  end
  threshold, file = RANKS[level], path
end

---@param level string
---@return fun(format: string, ...: any)
local function writer(level)
  return function(format, ...)
    if RANKS[level] > threshold then
      return
    end
    local line = level .. " " .. format:format(...)
    -- The file is opened for each line, so that it can be rotated.
    local stamped = ("%s %s\n"):format(units.format_time(system.realtime()), text.printable(line))
    if not file or select(2, errors.attempt(fs.append, file, stamped)) then
      jp.say(line)
    end
  end
end

log.fatal = writer "FATAL"
log.error = writer "ERROR"
log.warn = writer "WARN"
log.info = writer "INFO"
log.debug = writer "DEBUG"

---An error on one line, with its code and remedy.
---@param problem any
---@return string
function log.describe(problem)
  if type(problem) ~= "table" then
    return tostring(problem)
  end
  local remedy = problem.remedy and "; remedy: " .. problem.remedy or ""
  return ("%s (%s)%s"):format(problem.message, problem.code, remedy)
end

return log
