--- The keys of a dfot.ini, and how each one's value is read.
local command_line = require "jitprof.bolt.command_line"
local fs = require "jitprof.fs"
local optimiser = require "jitprof.bolt.optimiser"
local text = require "jitprof.text"

local keys = {}

local YEAR_MS = 365 * 24 * 3600 * 1000

-- A reader turns a value into a setting, or returns nil and what the value should be.
---@alias jitprof.bolt.ValueReader fun(value: string, quoted: boolean): any, string?

---@param low integer
---@param high integer
---@return jitprof.bolt.ValueReader
local function whole_number(low, high)
  return function(value)
    local number = tonumber(value:match "^%+?(%d+)$" or value:match "^(%d+)%.0$" or "")
    if number and number >= low and number <= high then
      return number
    end
    return nil, ("give a whole number from %d to %d, in digits only"):format(low, high)
  end
end

---@param meanings table<string, any> By spelling, in lower case.
---@param advice string
---@return jitprof.bolt.ValueReader
local function one_of(meanings, advice)
  return function(value)
    return meanings[value:lower()], advice
  end
end

---@type jitprof.bolt.ValueReader
local function percentage(value)
  local digits = value:match "^(%d+)%s*%%?$" or value:match "^(%d+%.%d%d?)%s*%%?$"
  return tonumber(digits or ""), "give a CPU percentage, where 100 is one core"
end

---@type jitprof.bolt.ValueReader
local function absolute_path(value)
  if not value:find "^/" then
    return nil, "give a path that starts with /"
  end
  return value:match "^.*[^/]" or "/"
end

---@type jitprof.bolt.ValueReader
local function existing_file(value)
  if not value:find "^/" then
    return absolute_path(value, false)
  end
  local status, failure = fs.stat(value)
  if not status or status.type ~= "file" then
    local cause = failure and failure.message or "this is a " .. (status or {}).type
    return nil, ("give the path of a regular file (%s)"):format(text.printable(cause))
  end
  return (assert(fs.realpath(value)))
end

---@type jitprof.bolt.ValueReader
local function option_words(value)
  local words, problem = command_line.split(value)
  problem = problem or optimiser.objection(assert(words))
  if problem then
    return nil, problem
  end
  return words
end

---@type jitprof.bolt.ValueReader
local function command_text(value, quoted)
  if quoted and value:find "^/[^']* [^']*$" and fs.stat(value) then
    return ("'%s'"):format(value) -- the quotes were round a program with a space in its path
  end
  local words, problem = command_line.split(value)
  return words and value, problem
end

--- Paths, with a shell's quoting, or `none`, which gives false.
---@param value string
---@param quoted boolean
---@return string[]|false|nil
---@return string? advice
function keys.libraries(value, quoted)
  if value:lower() == "none" then
    return false
  end
  local words, problem = command_line.split(value)
  if quoted and fs.stat(value) then
    words = { value }
  end
  local paths = {}
  for index, word in ipairs(words or {}) do
    paths[index], problem = existing_file(word, false)
    if problem then
      return nil, problem
    end
  end
  return words and paths, problem
end

local LEVELS = {
  fatal = "FATAL",
  error = "ERROR",
  warn = "WARN",
  warning = "WARN",
  info = "INFO",
  debug = "DEBUG",
}
local TOOLS = { sysboost = "sysboost", bolt = "bolt" }
local SWITCH = {
  ["0"] = false,
  ["false"] = false,
  no = false,
  off = false,
  ["1"] = true,
  ["true"] = true,
  yes = true,
  on = true,
}

---@type jitprof.bolt.ValueReader
local function repeats(value)
  if value:find "^%d+$" then
    return tonumber(value) ~= 0 -- as in D-FOT, any other number repeats
  end
  return nil, "give 0 (optimise once) or 1 (again whenever the profile is renewed)"
end

-- By key: its field, its reader and, unless "#;", the characters that start a comment.
---@alias jitprof.bolt.Keys table<string, [string, jitprof.bolt.ValueReader, string?]>

---@type jitprof.bolt.Keys
keys.GENERAL = {
  LOG_LEVEL = { "log_level", one_of(LEVELS, "give FATAL, ERROR, WARN, INFO or DEBUG") },
  COLLECTOR_SAMPLING_STRATEGY = {
    "sample_always",
    one_of({ ["0"] = true, ["1"] = false }, "give 0 (sample always) or 1 (only at high load)"),
  },
  COLLECTOR_HIGH_LOAD_THRESHOLD = { "high_load", percentage },
  COLLECTOR_SAMPLING_FREQ = { "frequency", whole_number(1, 100000) },
  COLLECTOR_SAMPLING_PERIOD = { "sampling_period_ms", whole_number(1, YEAR_MS) },
  COLLECTOR_DATA_AGING_TIME = { "aging_ms", whole_number(1, YEAR_MS) },
  TUNER_TOOL = { "tool", one_of(TOOLS, "give sysboost or bolt") },
  TUNER_CHECK_PERIOD = { "check_period_ms", whole_number(1, YEAR_MS) },
  TUNER_PROFILE_DIR = { "profile_dir", absolute_path },
  TUNER_OPTIMIZING_STRATEGY = { "repeats", repeats },
  TUNER_OPTIMIZING_CONDITION = {
    "condition",
    one_of(
      { ["0"] = "exited", ["1"] = "idle", ["2"] = "both" },
      "give 0 (after the app exits), 1 (at low load) or 2 (both)"
    ),
  },
}

---@type jitprof.bolt.Keys
keys.APP = {
  FULL_PATH = { "path", existing_file },
  COLLECTOR_DUMP_DATA_THRESHOLD = { "threshold", whole_number(1, 0x7fffffff) },
  DEFAULT_PROFILE = { "default_profile", existing_file },
  BOLT_DIR = { "bolt_dir", absolute_path },
  BOLT_OPTIONS = { "bolt_options", option_words },
  LIBRARIES = { "libraries", keys.libraries },
  UPDATE_DEBUG_INFO = { "update_debug_info", one_of(SWITCH, "give 0 or 1") },
  -- In a command, taking "; more" for a comment would drop half of a check.
  VERIFY_COMMAND = { "verify_command", command_text, "#" },
  BENCHMARK_COMMAND = { "benchmark_command", command_text, "#" },
}

return keys
