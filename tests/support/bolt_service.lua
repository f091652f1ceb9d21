-- Runs the BOLT service on programs of the test's own.
local bolt = require "tests.support.bolt"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local system = require "jitprof.system"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local bolt_service = {}

local Site = {}
Site.__index = Site

local function section(name, defaults, changes)
  local lines = { "[" .. name .. "]" }
  for key, value in pairs(changes or {}) do
    defaults[key] = value
  end
  for key, value in pairs(defaults) do
    table.insert(lines, key .. " = " .. value)
  end
  return table.concat(lines, "\n") .. "\n"
end

-- A program, and the places for its configuration and state. `flags` are the compiler's.
function bolt_service.site(flags)
  t.need(system.uid() == 0, "root")
  bolt.tool "llvm-bolt"
  local folder, path = t.scratch(), bolt.compile(flags)
  return setmetatable({
    path = path,
    original = fs.sha256(path),
    config = folder .. "/dfot.ini",
    profiles = folder .. "/profiles",
    state = folder .. "/state",
  }, Site)
end

-- Writes the configuration, with these keys changed, and `more` after it.
function Site:configure(general, app, more)
  fs.write(
    self.config,
    section("general", {
      LOG_LEVEL = "DEBUG",
      COLLECTOR_SAMPLING_PERIOD = 100,
      TUNER_CHECK_PERIOD = 100,
      TUNER_PROFILE_DIR = self.profiles,
      TUNER_TOOL = '"sysboost"',
    }, general)
      .. section("program", { FULL_PATH = self.path, COLLECTOR_DUMP_DATA_THRESHOLD = 12 }, app)
      .. (more or "")
  )
  return self
end

function Site:start(...)
  return jitprof.start { "run", "bolt", "--config", self.config, "--state-dir", self.state, ... }
end

-- Starts the service, and waits until it follows the program.
function Site:serve(...)
  local service = self:start(...)
  service.await "program: following"
  return service
end

function Site:command(...)
  return jitprof.run { "run", "bolt", "--state-dir", self.state, ... }
end

function Site:status()
  for _, app in ipairs(json.decode(self:command("--status", "--json").stdout).apps) do
    if app.path == fs.realpath(self.path) then
      return app
    end
  end
end

function Site:await_status(holds)
  local status
  local reached = task.poll(30, 0.1, function()
    status = self:status()
    return status and holds(status)
  end)
  t.truthy(reached, json.encode(status or {}))
  return status
end

-- Starts the program, for this many seconds.
function Site:work(seconds)
  return workloads.start { self.path, seconds .. "s" }
end

-- Runs the program until the service has logged `words` once more, and then ends it.
function Site:work_until(service, words)
  local seen, app = #service.stderr(), self:work(600)
  local is_logged = task.poll(60, 0.02, function()
    return service.stderr():find(words, seen + 1, true)
  end)
  t.truthy(is_logged, service.stderr())
  app.stop()
end

function Site:is_original()
  return fs.sha256(self.path) == self.original
end

function bolt_service.stop(service)
  service.signal "TERM"
  t.equal(service.wait().code, 0, service.stderr())
  return service.stderr()
end

return bolt_service
