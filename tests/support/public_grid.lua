-- Calls every function and method of the manual with wrong arguments and on closed handles.
-- Prints "tried NAME", and "accepted NAME WHAT" for each such call that raised nothing.
-- No string here is the name of a signal, command or host, or a path out of the working folder.
local bundle = require "jitprof.bundle"
local catalogue = require "jitprof.cli.manual.catalogue"
local command = require "jitprof.command"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local json = require "jitprof.json"
local process = require "jitprof.process"
local signatures = require "jitprof.cli.manual.signatures"
local task = require "jitprof.task"

assert(require("jitprof.system").pid() == 1, "run this in a pid namespace of its own")

local CALL_SECONDS = 2
local function nothing() end
local WRONG = { boolean = true, thread = coroutine.create(nothing), ["function"] = nothing }
WRONG.table, WRONG.string = {}, "a-file"

local function sleeper()
  return command.spawn({ "sleep", "100" }, { stdin = "pipe", stdout = "null", stderr = "null" })
end

local subject = assert(process.open(sleeper().pid))
local listeners, traces, stores, jvm, live_capture = 0, 0, 0, nil, nil

local stand_in_port = {
  process = subject,
  path = "/no-such-socket",
  start_trace = function()
    return command.spawn({ "true" }, { stdout = "pipe" }).stdout, 1
  end,
  stop_trace = nothing,
  is_stopped = nothing,
  require_awake = nothing,
}

local function java()
  if not jvm then
    jvm = command.spawn(json.decode(os.getenv "GRID_JAVA"), { stdout = "pipe" })
    jvm.stdout:read_line()
  end
  return assert(process.open(jvm.pid))
end

local function bpf_object()
  return require("jitprof.bpf").load(os.getenv "GRID_BPF")
end

local function attachment()
  return require("jitprof.hotspot.attach").to(live_capture, java())
end

-- Each makes an open object of its class, and returns too what closes it if it cannot itself.
local MAKERS = {
  Process = function()
    return subject
  end,
  File = function()
    return assert(fs.open("a-file", "w"))
  end,
  Stream = function()
    return sleeper().stdin
  end,
  Child = sleeper,
  Root = function()
    return subject:root()
  end,
  Cgroup = function()
    return require("jitprof.cgroup").of(subject)
  end,
  Listener = function()
    listeners = listeners + 1
    return require("jitprof.net").listen_unix("socket-" .. listeners)
  end,
  HotSpot = function()
    return assert(require("jitprof.hotspot").open(java(), 30))
  end,
  Attachment = attachment,
  AttachConnection = function()
    return attachment():connect()
  end,
  Agents = function()
    return require("jitprof.hotspot.agent").new(live_capture)
  end,
  Snapshots = function()
    return require("jitprof.hotspot.snapshots").new(live_capture)
  end,
  PerfMapFollower = function()
    return require("jitprof.perfmap").follow(live_capture)
  end,
  DotnetTrace = function()
    traces = traces + 1
    local name = traces .. ".nettrace"
    return require("jitprof.dotnet").follow_jit(live_capture, stand_in_port, name, {})
  end,
  UndoEntry = function()
    return live_capture:undo_later { verb = "remove", process = subject, path = "/no-such-file" }
  end,
  BpfObject = bpf_object,
  BpfMap = function()
    local object = bpf_object()
    return object:map("numbers", { key = "I4", value = "I8" }), object
  end,
  BpfRing = function()
    return bpf_object():ring "events"
  end,
  Counter = function()
    return require("jitprof.perf").count(subject, "page-faults")
  end,
  -- Nothing is ever queued, so nothing is sent.
  PushQueue = function()
    return require("jitprof.export").open({ push = "http://127.0.0.1:1" }, "queue")
  end,
  Store = function()
    stores = stores + 1
    return require("jitprof.store").open("store-" .. stores, {})
  end,
  Screen = require("jitprof.screen").open,
  Event = task.event,
  Task = function()
    return task.spawn(task.sleep, 100)
  end,
  SignalHandler = function()
    return task.on_signal({ "USR2" }, nothing)
  end,
  Bundle = function()
    return bundle.open "bundle"
  end,
  Profile = function()
    return bundle.open("bundle"):profile()
  end,
}
MAKERS.Target = MAKERS.Process

local function right_value(type)
  local maker = MAKERS[type:match "^jitprof%.(%w+)"]
  if type:find "%?$" then
    return nil
  elseif maker then
    return maker()
  end
  return type:find "%[%]$" and {}
    or type:find "^string" and "a-file"
    or type:match '^"(.-)"'
    or (type:find "^integer" or type:find "^number") and 1
    or type:find "^%(?fun" and nothing
    or {}
end

-- A boolean parameter takes any value, as Lua's own do.
local function wrong_kinds(type)
  if type:find "^any" or type:find "^T%f[%W]" or type:find "^boolean" then
    return {}
  end
  local is_scalar = type:find "^%l+%??$" and not type:find "^table"
  local kinds = { "thread" }
  if not type:find "boolean" then
    kinds[#kinds + 1] = "boolean"
  end
  if not type:find "fun" then
    kinds[#kinds + 1] = "function"
  end
  if is_scalar then
    kinds[#kinds + 1] = "table"
  end
  if not type:find "string" and not type:find '"' then
    kinds[#kinds + 1] = "string"
  end
  if not type:find "%?$" and not type:find "nil" then
    kinds[#kinds + 1] = "nil"
  end
  return kinds
end

local function dispose(value)
  pcall(function()
    value:close()
  end)
end

local function call(entry, what, fn, ...)
  local ok, result = pcall(task.with_timeout, CALL_SECONDS, fn, ...)
  if ok or errors.is(result, "timeout") then
    print(("accepted %s %s"):format(entry.name, what))
    dispose(result)
  end
end

local function try(entry, fn, open, closed)
  print("tried " .. entry.name)
  local right, count = {}, #entry.params
  for index, param in ipairs(entry.params) do
    right[index] = right_value(param.type)
  end
  local function call_on(self, what, arguments)
    if entry.is_method then
      call(entry, what, fn, self, table.unpack(arguments, 1, count))
    else
      call(entry, what, fn, table.unpack(arguments, 1, count))
    end
  end
  if entry.is_method then
    for _, kind in ipairs { "nil", "boolean", "function", "thread" } do
      call_on(WRONG[kind], "self=" .. kind, right)
    end
  end
  for index, param in ipairs(entry.params) do
    for _, kind in ipairs(param.name ~= "..." and wrong_kinds(param.type) or {}) do
      local arguments = table.move(right, 1, count, 1, {})
      arguments[index] = WRONG[kind]
      call_on(open or {}, param.name .. "=" .. kind, arguments)
    end
  end
  if closed and entry.key ~= "close" then
    call_on(closed, "closed", right)
  end
  for index = 1, count do
    dispose(right[index])
  end
end

local function make_closed(maker)
  local made, owner = maker()
  owner = type(owner) == "table" and owner or made
  if owner.close then
    owner:close()
    return made
  end
end

local function try_all()
  local functions = {}
  signatures.each_function(function(_, key, fn, place)
    functions[place .. ":" .. tostring(key)] = fn
  end)
  for _, entry in ipairs(catalogue.entries()) do
    local class = entry.is_method and entry.name:match "^[^:]*"
    if entry.kind == "function" then
      local maker = MAKERS[class]
      local open = class == "Capture" and live_capture or maker and maker()
      local closed = maker and make_closed(maker)
      if class and entry.key == "close" and not closed then
        print("never closed " .. class)
      end
      local fn = functions[("@%s:%d:%s"):format(entry.path, entry.line, entry.key)]
        or open and open[entry.key]
      if fn then
        try(entry, fn, open, closed)
      else
        print("unreachable " .. entry.name)
      end
      dispose(open)
    end
  end
end

local function run_recipe(output, run)
  package.loaded.grid_step = run
  fs.write(
    "site.lua",
    'return require("jitprof").recipe { summary = "The grid", run = require "grid_step" }'
  )
  local pid = tostring(subject.pid)
  require "jitprof.cli.commands.run" { "./site.lua", "--pid", pid, "-d", "0.1", "-o", output }
end

task.main(function()
  run_recipe("bundle", function(capture)
    capture:sample()
  end)
  run_recipe("spoilt", function(capture)
    live_capture = capture
    try_all()
    capture:sample()
  end)
end)
print "survived"
