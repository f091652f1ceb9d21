-- Captures that Lua asks for. They go the way of `jitprof run`, so they get the same checks.
local bundle = require "jitprof.bundle"
local console = require "jitprof.base.console"
local container = require "jitprof.container"
local errors = require "jitprof.errors"
local handle = require "jitprof.base.handle"
local interruptions = require "jitprof.capture.interruptions"
local node = require "jitprof.node"
local output = require "jitprof.bundle.output"
local preflight = require "jitprof.capture.preflight"
local request = require "jitprof.capture.request"
local scratch = require "jitprof.bundle.scratch"
local session = require "jitprof.capture.session"
local tables = require "jitprof.base.tables"

local scripted = {}

---@class jitprof.CaptureSettings
---@field recipe string? "auto" if absent
---@field options table<string, any>? the recipe's own, or any other flag of `jitprof run`
---@field duration (number|string)? 30 s if absent; 0 is until Ctrl-C
---@field frequency integer?
---@field event string?
---@field keep_last (number|string)?
---@field output string? a folder or zip; without it the bundle is temporary until it is saved
---@field during fun(capture: jitprof.Capture)? runs as a task for as long as sampling lasts

local FLAGS = {
  duration = "number|string",
  frequency = "number",
  event = "string",
  keep_last = "number|string",
  output = "string",
}
local SETTINGS = { recipe = "string", options = "table", during = "function" }
for name, types in pairs(FLAGS) do
  SETTINGS[name] = types
end

---@param arguments string[]
---@param name string
---@param value any
local function add_flag(arguments, name, value)
  local flag = name:gsub("_", "-")
  for _, each in ipairs(type(value) == "table" and value or { value }) do
    if each == true then
      table.insert(arguments, "--" .. flag)
    elseif each == false then
      table.insert(arguments, "--no-" .. flag)
    else
      table.insert(arguments, ("--%s=%s"):format(flag, each))
    end
  end
end

---@param arguments string[]
---@param settings jitprof.CaptureSettings
---@return string[] arguments
local function add_settings(arguments, settings)
  local values = {}
  for name, value in pairs(node.settings()) do
    values[name] = value
  end
  for name in pairs(FLAGS) do
    values[name] = settings[name]
  end
  for name, value in pairs(settings.options or {}) do
    values[name] = value
  end
  for name, value in pairs(values) do
    add_flag(arguments, name, value)
  end
  return arguments
end

---@param subject any
---@param settings jitprof.CaptureSettings
---@return string[]
local function command_line(subject, settings)
  if type(subject) == "table" and subject.process then
    subject = subject.process
  end
  local mistake = tables.check_fields(settings, SETTINGS)
  local pid
  if math.type(subject) == "integer" then
    pid = subject
  elseif type(subject) == "table" then
    pid = subject.pid
  end
  if mistake or not pid and type(subject) ~= "string" then
    error(mistake or "the target must be a pid, a pod's name or a process", 3)
  elseif type(subject) == "table" and subject.running and not subject:running() then
    errors.refuse("no-such-process", ("process %d has ended"):format(pid), "find it again")
  end
  local arguments = { settings.recipe or "auto" }
  local chosen = type(subject) == "table" and subject.selection
  if not chosen then
    add_flag(arguments, pid and "pid" or "pod", pid or subject)
  elseif chosen.kind == "container" then
    add_flag(arguments, "container", subject.container.id)
  else
    add_flag(arguments, chosen.kind, chosen.name or true)
  end
  return add_settings(arguments, settings)
end

---Restores the node's settings when the result is closed, since parsing a request changes them.
---@return table
local function keep_roots()
  local before = node.settings()
  return handle.on_close(function()
    node.configure(before)
  end)
end

---Raises a usage error for settings that no target would make right.
---@param settings jitprof.CaptureSettings
function scripted.validate(settings)
  local _ <close> = keep_roots()
  local _ <close> = request.parse("run", add_settings({ settings.recipe }, settings))
end

---The plan for a target that is not looked for again.
---@param subject jitprof.Target
---@param settings jitprof.CaptureSettings
---@return jitprof.Plan
function scripted.plan(subject, settings)
  local _ <close> = keep_roots()
  local arguments
  if subject.selection then
    arguments = command_line(subject, settings)
  else
    arguments = add_settings({ settings.recipe, "--pid=" .. subject.pid }, settings)
  end
  local asked <close> = assert(request.parse("run", arguments))
  return asked:plan(subject)
end

---@param subject any
---@param settings jitprof.CaptureSettings
---@return jitprof.Error[] warnings
function scripted.check(subject, settings)
  local _ <close> = keep_roots()
  local asked <close> = request.parse("check", command_line(subject, settings))
  if not asked or asked.main or asked.check_main then
    error("jp.check takes a recipe that captures on this machine", 2)
  end
  local refusals, warnings = preflight.findings(preflight.run(asked:plan()))
  if refusals[1] then
    error(refusals[1], 0)
  end
  return warnings
end

---@param subject any
---@param settings jitprof.CaptureSettings
---@return jitprof.Bundle
function scripted.capture(subject, settings)
  local _ <close> = keep_roots()
  local asked <close> = request.parse("run", command_line(subject, settings))
  if not asked or asked.main or asked.flags.rotate or output.uses_stdout(asked.flags.output) then
    error("jp.capture takes one capture, into a folder or a zip", 2)
  end
  local plan = asked:plan()
  local planned
  if asked.flags.output then
    planned = output.plan(asked.flags.output, plan.output)
  else
    planned = { folder = scratch.folder() }
  end
  plan.output, plan.during = planned.folder, settings.during

  local _ <close> = console.keep_alive()
  local watched <close> = interruptions.watch()
  local sealed, failure = session.run(plan, watched)
  local _ <close> = assert(sealed).profile
  local path = output.deliver(planned, assert(sealed)).path
  if failure then
    scratch.remove(path)
    error(failure, 0)
  end
  return bundle.open(path)
end

---@return table[]
function scripted.pods()
  local by_name, pods = {}, {}
  for _, each in ipairs((container.all())) do
    if each.pod then
      local key = (each.pod.namespace or "") .. "/" .. each.pod.name
      by_name[key] = by_name[key]
        or { namespace = each.pod.namespace, name = each.pod.name, containers = {} }
      local containers = by_name[key].containers
      if not each.pause then
        containers[#containers + 1] = each
      end
    end
  end
  for index, key in ipairs(tables.sorted_keys(by_name)) do
    pods[index] = by_name[key]
  end
  return pods
end

return scripted
