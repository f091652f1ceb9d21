-- The service: a task for each app of the configuration.
local app = require "jitprof.bolt.app"
local config = require "jitprof.bolt.config"
local errors = require "jitprof.errors"
local json = require "jitprof.json"
local log = require "jitprof.bolt.log"
local settings = require "jitprof.bolt.settings"
local task = require "jitprof.task"

local service = {}

---@class jitprof.bolt.Running
---@field app jitprof.bolt.App
---@field task jitprof.Task
---@field settings string as JSON, to tell a change

---@param options table
---@return jitprof.bolt.Config
local function read_config(options)
  local read = config.read(options.config)
  settings.override(read.general, read.apps, options)
  log.configure(read.general.log_level, options.log)
  for _, problem in ipairs(read.problems) do
    log.error("%s", log.describe(problem))
  end
  for _, warning in ipairs(read.warnings) do
    log.warn("%s", log.describe(warning))
  end
  return read
end

---@param running jitprof.bolt.Running
---@param keep boolean
---@return boolean stopped cleanly
local function stop(running, keep)
  running.task:close()
  local stopped, problem = errors.try(running.app.stop, running.app, keep)
  if not stopped then
    log.error("%s: %s", running.app.settings.name, log.describe(problem))
  end
  return stopped
end

---Starts, reconfigures and stops apps to match the configuration. Unchanged apps are left alone.
---@param running table<string, jitprof.bolt.Running> by path
---@param read jitprof.bolt.Config
---@param options table
---@param steps jitprof.bolt.Steps
local function apply(running, read, options, steps)
  local wanted, is_broken = {}, {}
  for _, problem in ipairs(read.problems) do
    is_broken[problem.app] = true
  end
  for _, each in ipairs(read.apps) do
    wanted[each.path] = each
  end
  for path, each in pairs(running) do
    -- A slip in a section must not roll its app back.
    if not wanted[path] and not is_broken[each.app.settings.name] then
      stop(each, options.keep)
      running[path] = nil
    end
  end
  for _, each in ipairs(read.apps) do
    local before, described = running[each.path], json.encode { each, read.general }
    if not before or before.settings ~= described then
      local opened, problem = before and before.app, nil
      if opened then
        before.task:close()
        opened:configure(each, read.general)
      else
        opened, problem = errors.attempt(app.open, each, read.general, options.state_dir, steps)
      end
      if opened then
        running[each.path] =
          { app = opened, task = task.spawn(opened.run, opened), settings = described }
      else
        log.error("%s: %s", each.name, log.describe(problem))
      end
    end
  end
end

---@param options table
---@param steps jitprof.bolt.Steps
---@return integer status
function service.run(options, steps)
  local signals, arrived, running = {}, task.event(), {}
  local _ <close> = task.on_signal({ "INT", "TERM", "HUP" }, function(name)
    signals[name] = true
    arrived:set()
  end)
  local read = read_config(options)
  apply(running, read, options, steps)
  if not next(running) and #read.apps + #read.problems > 0 then
    log.fatal "none of the configured apps can be profiled"
    return #read.apps > 0 and 3 or 2
  end
  log.info "the service has started"

  while arrived:wait() and not (signals.INT or signals.TERM) do
    signals.HUP, arrived = nil, task.event()
    local again, problem = errors.attempt(read_config, options)
    if again then
      apply(running, again, options, steps)
      log.info "the configuration was reloaded"
    else
      log.error("the configuration stays as it was: %s", log.describe(problem))
    end
  end

  local status = 0
  for _, each in pairs(running) do
    if not stop(each, options.keep) then
      status = 1
    end
  end
  return status
end

return service
