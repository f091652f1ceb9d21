-- Whether the loop could start. Nothing here changes anything.
local binary = require "jitprof.bolt.binary"
local config = require "jitprof.bolt.config"
local errors = require "jitprof.errors"
local losses = require "jitprof.bolt.losses"
local memory = require "jitprof.bolt.memory"
local optimiser = require "jitprof.bolt.optimiser"
local settings = require "jitprof.bolt.settings"
local store = require "jitprof.bolt.store"

local readiness = {}

---Why BOLT cannot take the app's file, if so.
---@param app jitprof.bolt.AppConfig
---@param state_dir string
---@return jitprof.Error?
function readiness.obstacle(app, state_dir)
  local known = store.peek(state_dir, app.path)
  if known and known.changed then
    return store.changed_error(app.path)
  elseif not (known and known.active) then
    return binary.obstacle(app.path) or losses.foreseen(app.path, app)
  end
end

---Raises a refusal unless BOLT is there, and can optimise the app.
---@param app jitprof.bolt.AppConfig
---@param state_dir string
function readiness.expect(app, state_dir)
  optimiser.find(app.bolt_dir)
  local obstacle = readiness.obstacle(app, state_dir)
  if obstacle then
    error(obstacle, 0)
  elseif not app.bolt_memory then
    memory.allowance()
  end
end

---Checks the service's apps. It refuses only if none is ready, since one bad app stops no other.
---@param options table
---@return jitprof.Error[] warnings
---@return jitprof.bolt.AppConfig[] ready
function readiness.of_service(options)
  local read = config.read(options.config)
  settings.override(read.general, read.apps, options)
  local problems, ready = { table.unpack(read.problems) }, {}
  for _, app in ipairs(read.apps) do
    local _, problem = errors.attempt(readiness.expect, app, options.state_dir)
    if not problem then
      ready[#ready + 1] = app
    end
    problems[#problems + 1] = problem
  end
  if not ready[1] and problems[1] then
    errors.refuse(problems[1].code, problems[1].message, problems[1].remedy)
  end
  return table.move(read.warnings, 1, #read.warnings, #problems + 1, problems), ready
end

return readiness
