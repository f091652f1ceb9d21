-- A trace of a .NET process that goes into a capture, as a source of its names.
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local nettrace = require "jitprof.native.nettrace"
local task = require "jitprof.task"
local units = require "jitprof.units"

local trace = {}

local SIZE_LIMIT = 1 << 30
local LAST_BYTES_SECONDS = 5
local UNANSWERED = { ["no-answer"] = true, ["target-stopped"] = true }

---@class jitprof.DotnetTraceOptions
---@field buffer integer bytes of the target's memory that its events may take
---@field rundown boolean? end with a list of all methods, without `take_rundown`'s safety check
---@field force_rundown boolean? have `take_rundown` go on where it could crash the process
---@field timeout number? seconds that stopping may take

---@class jitprof.DotnetTrace
---@field package capture jitprof.Capture
---@field package port jitprof.DotnetPort
---@field package timeout number?
---@field package undo jitprof.UndoEntry
---@field package id integer
---@field package path string
---@field package started integer
---@field package copier jitprof.Task
---@field package stopped boolean?
local Trace = {}
Trace.__index = Trace

---@param stream jitprof.Stream
---@param file jitprof.File
local function copy(stream, file)
  local _ <close> = stream
  local _ <close> = file
  local size = 0
  for bytes in
    function()
      return stream:read(math.huge)
    end
  do
    size = size + #bytes
    if size > SIZE_LIMIT then
      errors.fail("trace-too-large", "the trace exceeds " .. units.format_size(SIZE_LIMIT))
    end
    file:write(bytes)
  end
end

---@param capture jitprof.Capture
---@param port jitprof.DotnetPort
---@param name string
---@param request {keywords: integer, rundown: boolean?, list_modules: boolean?} as in a session
---@param options jitprof.DotnetTraceOptions
---@return jitprof.DotnetTrace
function trace.start(capture, port, name, request, options)
  port:require_awake()
  local undo = capture:undo_later { verb = "stop-trace", process = port.process, path = port.path }
  local session = {
    keywords = request.keywords,
    buffer = options.buffer,
    rundown = request.rundown,
    list_modules = request.list_modules,
  }
  local started, stream, id = errors.try(port.start_trace, port, session)
  if not started then
    -- A request that got no answer may still start a trace.
    if errors.is(stream) and not errors.interrupts(stream) and not UNANSWERED[stream.code] then
      undo:dismiss()
    end
    error(stream, 0)
  end
  undo:set_session(id)
  local file = capture:create_symbol_file("nettrace", name, { process = port.process })
  local copier = task.spawn(errors.attempt, copy, stream, file)
  task.sleep(0) -- from here on the copier owns the stream and the file
  return setmetatable({
    capture = capture,
    port = port,
    timeout = options.timeout,
    undo = undo,
    id = id,
    copier = copier,
    path = capture.path .. "/" .. name,
    started = task.now(),
  }, Trace)
end

---What has arrived so far, and for how many seconds the trace has run.
---@nodoc
---@return jitprof.native.Trace
---@return number
function Trace:so_far()
  local methods <close> = nettrace.new_methods()
  local file <close> = assert(fs.open(self.path))
  local summary, problem = methods:read(file)
  if problem then
    error(problem, 0)
  end
  return summary, (task.now() - self.started) / 1e9
end

---Stops the trace and reads it to its end. Raises if the runtime does not answer.
function Trace:stop()
  if self.stopped then
    return
  end
  self.stopped = true
  -- An exiting runtime ends its traces by itself.
  local _, problem = errors.attempt(self.port.stop_trace, self.port, self.id, self.timeout)
  if problem and not self.port.process:wait_exit(0.5) then
    error(problem, 0)
  end
  self.undo:dismiss()
  self.capture:record_action("started and stopped an event trace through the diagnostic port")
  _, problem = self.copier:wait(LAST_BYTES_SECONDS)
  -- A stream that stays open is merely cut off, which reading it will show.
  if problem and self.copier:done() then
    error(problem, 0)
  end
end

---Stops the trace if it is still running. If that fails, the manifest says so.
function Trace:close()
  local _ <close> = self.copier
  self.undo:close()
  if not self.stopped then
    self.stopped = true
    self.copier:wait(self.port:is_stopped() and 0 or LAST_BYTES_SECONDS)
  end
end
Trace.__close = Trace.close

return trace
