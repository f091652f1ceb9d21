-- The command line's say over the configuration.
local command_line = require "jitprof.bolt.command_line"
local config = require "jitprof.bolt.config"
local errors = require "jitprof.errors"
local files = require "jitprof.bolt.files"
local fs = require "jitprof.fs"
local optimiser = require "jitprof.bolt.optimiser"

local settings = {}

---@param options table
---@param name string
---@return string[]?
local function words_of(options, name)
  local words, problem = command_line.split(options[name] or "")
  if not words or options[name] and #words == 0 then
    local cause = problem and errors.describe(problem) or "it is empty"
    errors.usage(
      "bad-value",
      ("--%s: %s"):format(name:gsub("_", "-"), cause),
      "quote it as for a shell"
    )
  end
  return options[name] and words
end

--- Lines added to an input, to the state or to a bundle would ruin it. A log is plain text, and
--- does not start as JSON does.
---@param options table
---@param apps jitprof.bolt.AppConfig[]
local function expect_safe_log(options, apps)
  local present <close> = options.log and fs.open_regular(options.log)
  if not present then
    return
  end
  local inputs = { options.profile or options.config or config.USUAL_PATH }
  for _, app in ipairs(apps) do
    table.insert(inputs, app.path)
    inputs[#inputs + 1] = app.default_profile
  end
  local start = present:read(64) or ""
  local is_unfit = start:find "^{" ~= nil or start:find "^[^\0]+\0" ~= nil
  for _, input in ipairs(inputs) do
    is_unfit = is_unfit or files.are_same(options.log, input)
  end
  if is_unfit then
    local message = ("--log: %s is an input, or some other file that is no log"):format(options.log)
    errors.usage("bad-value", message, "give the log a file of its own")
  end
end

---@param general jitprof.bolt.General
---@param apps jitprof.bolt.AppConfig[]
---@param options table
function settings.override(general, apps, options)
  general.log_level = options.log_level or general.log_level
  general.frequency = options.frequency or general.frequency
  local bolt_options = words_of(options, "bolt_options")
  local objection = optimiser.objection(bolt_options or {})
  if objection then
    errors.usage("bad-value", "--bolt-options cannot name a profile or an output", objection)
  end
  expect_safe_log(options, apps)
  for _, app in ipairs(apps) do
    app.bolt_dir = options.bolt_dir or app.bolt_dir
    app.bolt_options = bolt_options or app.bolt_options
    app.bolt_memory = options.bolt_memory
    if options.update_debug_info or options.drop_debug_info then
      app.update_debug_info = options.update_debug_info
    end
    for _, name in ipairs { "verify_command", "benchmark_command" } do
      app[name] = words_of(options, name) and options[name] or app[name]
    end
  end
end

return settings
