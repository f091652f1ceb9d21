-- The commands of the recipe `bolt`. `options` are those of `recipes/bolt.lua`.
local errors = require "jitprof.errors"
local libraries = require "jitprof.bolt.libraries"
local once = require "jitprof.bolt.once"
local readiness = require "jitprof.bolt.readiness"
local service = require "jitprof.bolt.service"
local status = require "jitprof.bolt.status"

local bolt = {}

local HIGHEST_FREQUENCY = 100000

-- The options that have no meaning without BOLT being run.
local OPTIMISING = {
  "config",
  "keep",
  "log",
  "log_level",
  "frequency",
  "bolt_dir",
  "bolt_options",
  "bolt_memory",
  "libraries",
  "update_debug_info",
  "drop_debug_info",
  "verify_command",
  "benchmark_command",
}

---@alias jitprof.bolt.Steps fun(attempt: jitprof.bolt.Attempt)

---@param options table
---@param names string[]
---@param form string
local function refuse_any(options, names, form)
  for _, name in ipairs(names) do
    if options[name] then
      local message = ("--%s has no effect %s"):format(name:gsub("_", "-"), form)
      errors.usage("bad-usage", message, "leave it out")
    end
  end
end

---Refuses options that do not go together.
---@param options table
---@param argv string[]?
function bolt.check_options(options, argv)
  local forms = (options.status and 1 or 0)
    + (options.rollback and 1 or 0)
    + (options.binary and 1 or 0)
  local example = "for example: jitprof run bolt --binary ./srv -- ./srv --bench"
  if forms > 1 or options.binary and options.config then
    errors.usage(
      "bad-usage",
      "--status, --rollback and --binary cannot be combined, nor can --binary and --config",
      "give only one"
    )
  elseif not options.binary and (argv or options.profile) then
    errors.usage("bad-usage", "a command or --profile needs --binary", example)
  elseif options.binary and (argv ~= nil and #argv > 0) == (options.profile ~= nil) then
    errors.usage("bad-usage", "--binary needs either a command that runs it, or --profile", example)
  elseif options.frequency and (options.frequency < 1 or options.frequency > HIGHEST_FREQUENCY) then
    errors.usage("bad-value", "-F takes 1 to " .. HIGHEST_FREQUENCY, "leave it out for 4000")
  elseif options.bolt_memory and options.bolt_memory < 1 then
    errors.usage("bad-value", "--bolt-memory cannot be 0", "give a size such as 4G")
  end
  if options.status or options.rollback then
    refuse_any(options, OPTIMISING, "on --status or --rollback")
  end
  if not options.status then
    refuse_any(options, { "json" }, "without --status")
  end
  if not options.binary then
    refuse_any(options, { "sample", "skip_comparison" }, "without --binary")
  elseif options.profile then
    refuse_any(options, { "frequency", "sample", "skip_comparison" }, "with --profile")
  end
  if options.profile then
    refuse_any(options, { "libraries" }, "with --profile, which covers only the program's own file")
  end
  if options.drop_debug_info then
    refuse_any(options, { "update_debug_info" }, "with --drop-debug-info")
  end
end

---Raises a refusal if the service or `--binary` could not start. It changes nothing.
---@param options table
---@return jitprof.Error[] warnings such as an app that the service would leave out
function bolt.check(options)
  local warnings, apps = {}, {}
  if options.binary then
    apps[1] = once.plan(options)
  elseif not (options.status or options.rollback) then
    warnings, apps = readiness.of_service(options)
  end
  for _, app in ipairs(apps) do
    local more = libraries.check(app, options.state_dir)
    table.move(more, 1, #more, #warnings + 1, warnings)
  end
  return warnings
end

---Follows the configured apps until SIGTERM or Ctrl-C, and reloads on SIGHUP.
---@param options table
---@param steps jitprof.bolt.Steps
---@return integer status
function bolt.serve(options, steps)
  return service.run(options, steps)
end

---Profiles one command, optimises `options.binary`, and keeps the result unless it is no faster.
---@param options table
---@param argv string[]?
---@param steps jitprof.bolt.Steps
---@return integer status
function bolt.optimise_once(options, argv, steps)
  once.run(options, argv, steps)
  return 0
end

---Prints how far each binary has got.
---@param options table
---@return integer status 1 if some binary's state cannot be read
function bolt.print_status(options)
  return status.print(options.state_dir, options.json)
end

---Restores the original of the app that `options.rollback` names, or of all.
---@param options table
---@return integer status
function bolt.rollback(options)
  return status.rollback(options.state_dir, options.rollback ~= true and options.rollback or nil)
end

return bolt
