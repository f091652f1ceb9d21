-- Overrides the configuration with the options of the command line.
local command_line = require "jitprof.bolt.command_line"
local config = require "jitprof.bolt.config"
local destination = require "jitprof.report.destination"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local optimiser = require "jitprof.bolt.optimiser"
local record = require "jitprof.bolt.record"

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

---@param options table
---@return string[]|false|nil
local function libraries_of(options)
  local words = words_of(options, "libraries")
  if words and #words == 1 and words[1]:lower() == "none" then
    return false
  end
  for index, word in ipairs(words or {}) do
    local path = fs.realpath(word)
    if not path or assert(fs.stat(path)).type ~= "file" then
      local remedy = "give the paths of libraries, with spaces between them, or `none`"
      errors.usage("bad-value", "--libraries: there is no file " .. word, remedy)
    end
    assert(words)[index] = assert(path)
  end
  return words
end

--- Refuses a --log that names an input, a bundle or a binary's state, which appending would ruin.
---@param options table
---@param apps jitprof.bolt.AppConfig[]
local function expect_safe_log(options, apps)
  local inputs = { options.profile or options.config or config.USUAL_PATH }
  for _, app in ipairs(apps) do
    table.insert(inputs, app.path)
    inputs[#inputs + 1] = app.default_profile
    table.move(app.libraries or {}, 1, #(app.libraries or {}), #inputs + 1, inputs)
    local folder = record.folder(options.state_dir, app.path)
    for _, name in ipairs(fs.list(folder) or {}) do
      table.insert(inputs, folder .. "/" .. name)
    end
  end
  destination.check(options.log, inputs)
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
  if options.libraries then
    for _, app in ipairs(apps) do
      app.libraries = libraries_of(options)
    end
  end
  if options.log then
    expect_safe_log(options, apps)
  end
  for _, app in ipairs(apps) do
    app.bolt_dir = options.bolt_dir or app.bolt_dir
    app.bolt_options = bolt_options or app.bolt_options
    app.bolt_memory = options.bolt_memory
    if options.update_debug_info or options.drop_debug_info then
      app.update_debug_info = options.update_debug_info
    end
    for _, name in ipairs { "verify_command", "benchmark_command" } do
      if words_of(options, name) then
        app[name] = options[name]
      end
    end
  end
end

return settings
