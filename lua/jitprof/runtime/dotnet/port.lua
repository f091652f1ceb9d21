-- The diagnostic port of a .NET process: one command for each connection to a Unix socket.
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local native_stream = require "jitprof.native.stream"
local native_text = require "jitprof.native.text"
local stream = require "jitprof.task.stream"
local task = require "jitprof.task"

local port = {}

local MAGIC = "DOTNET_IPC_V1\0"
local HEADER = "<c14 I2 B B I2"
local HEADER_SIZE = HEADER:packsize()
local REPLY_ERROR = 0xff
local NETTRACE_FORMAT = 1
local RUNTIME_PROVIDER = "Microsoft-Windows-DotNETRuntime"
-- A buffer of 0 MB kills .NET 8 and 9. The largest keeps the size within their 32 bits.
local SMALLEST_BUFFER, LARGEST_BUFFER = 1 << 20, 2047 << 20
local VERBOSE = 5
local CHEAP_RUNDOWN = 0x118 -- modules and methods, without the maps from IL to native code
local LOADER_EVENTS = 0x8
local MODULES_RUNDOWN = 0x108
local WATCH_INTERVAL = 0.1
local TRACE_ENDING_SECONDS = 5
-- Each connection takes a descriptor of the process, and its first trace has it open assemblies.
local DESCRIPTORS_TO_START, DESCRIPTORS_TO_STOP = 32, 1

local STOP_TRACING = { 0x02, 0x01 }
local COLLECT_TRACING_2 = { 0x02, 0x03 }
local COLLECT_TRACING_4 = { 0x02, 0x05 }
local PROCESS_INFO_2 = { 0x04, 0x04 }

local RESULTS = {
  [0x80131385] = "unknown-command",
  [0x8013135b] = "runtime-starting",
  [0x80131371] = "runtime-starting",
}

---@class jitprof.DotnetPort
---@field process jitprof.Process
---@field path string of the socket, as the process sees it
---@field timeout number seconds to wait for an answer
---@field version string? such as "9.0.4"
---@field major integer
local Port = {}
Port.__index = Port

---@param process jitprof.Process
---@param path string
---@param timeout number
---@return jitprof.DotnetPort
function port.new(process, path, timeout)
  return setmetatable({ process = process, path = path, timeout = timeout, major = 0 }, Port)
end

---Raises a usage error for a size of buffer that could crash a runtime.
---@param size any
function port.check_buffer(size)
  if math.type(size) ~= "integer" or size < SMALLEST_BUFFER or size > LARGEST_BUFFER then
    errors.usage("bad-value", "a trace's buffer must have 1 MiB to 2047 MiB", "--buffer 64M")
  end
end

---An error if the process has too few descriptors left. A runtime that runs out of them during a
---trace may never exit.
---@private
---@param process jitprof.Process
---@param needed integer? enough to start a trace by default
---@return jitprof.Error?
function port.lack_of_descriptors(process, needed)
  local limit = tonumber((process:read "limits" or ""):match "Max open files +(%d+)")
  local open = fs.list(process:directory() .. "/fd")
  local message = "the target's descriptors cannot be counted, so a trace could hang it"
  if limit and open then
    message = ("the target has %d of its %d descriptors open, so a trace could hang it"):format(
      #open,
      limit
    )
  end
  local has_enough = limit and open and limit - #open >= (needed or DESCRIPTORS_TO_START)
  if not has_enough and process:running() then
    return errors.new(
      "descriptors-tight",
      message,
      "--mode outside, which opens no descriptors in the target"
    )
  end
end

---Whether the process is stopped, by a signal or a debugger, and so cannot answer.
---@nodoc
---@return boolean
function Port:is_stopped()
  local state = self.process:state()
  return state == "T" or state == "t"
end

---@nodoc
function Port:require_awake()
  if self:is_stopped() then
    errors.fail("target-stopped", "the process is stopped", "kill -CONT " .. self.process.pid)
  end
end

---A connection that stays silent would block every other client, so the request goes at once. One
---that is not read would block the runtime's exit, so the answer comes through a spool.
---@private
---@param command integer[]
---@param payload string
---@return jitprof.Stream answer
function Port:send(command, payload)
  local lack =
    port.lack_of_descriptors(self.process, command == STOP_TRACING and DESCRIPTORS_TO_STOP or nil)
  if lack then
    error(lack, 0)
  end
  local root <close> = self.process:root()
  local connection <close> = assert(root:connect(self.path, self.timeout))
  if connection:peer().pid ~= self.process.pid then
    errors.fail("foreign-socket", ("another process listens on %s"):format(self.path))
  end
  local answer = stream.new(native_stream.spool(connection.file), self.path)
  local header = HEADER:pack(MAGIC, HEADER_SIZE + #payload, command[1], command[2], 0)
  local sent, problem = errors.try(connection.write, connection, header .. payload, self.timeout)
  if not sent then
    answer:close()
    error(problem, 0)
  end
  return answer
end

---@private
---@param connection jitprof.Stream
---@param timeout number
---@return string payload
function Port:receive(connection, timeout)
  local left = task.countdown(timeout)
  while not task.wait_readable(connection, WATCH_INTERVAL) do
    self:require_awake()
    if left() <= 0 then
      errors.fail("no-answer", ("the runtime did not answer within %g s"):format(timeout))
    end
  end
  local magic, size, _, result = HEADER:unpack(connection:read_exactly(HEADER_SIZE, self.timeout))
  if magic ~= MAGIC or size < HEADER_SIZE + 4 then
    errors.fail("bad-answer", ("%s does not speak the diagnostics protocol"):format(self.path))
  end
  local payload = connection:read_exactly(size - HEADER_SIZE, self.timeout)
  if result == REPLY_ERROR then
    local code = ("<I4"):unpack(payload)
    errors.fail(RESULTS[code] or "command-failed", ("the runtime answered 0x%08x"):format(code))
  end
  return payload
end

---@param text string
---@return string
local function encode_text(text)
  local units = native_text.to_utf16(text .. "\0")
  return ("<I4"):pack(#units // 2) .. units
end

---Asks for the runtime's version, and sets `version` and `major`.
---@nodoc
function Port:identify()
  local connection <close> = self:send(PROCESS_INFO_2, "")
  local payload = self:receive(connection, self.timeout)
  -- After the pid and a cookie: command line, system, architecture, assembly and version.
  local at, text = 1 + 8 + 16, ""
  for _ = 1, 5 do
    local size = #payload >= at + 3 and 2 * ("<I4"):unpack(payload, at) or 0
    text, at = payload:sub(at + 4, at + 3 + size), at + 4 + size
  end
  self.version = native_text.from_utf16(text):match "^%d+[%w.+-]*"
  self.major = math.tointeger(tonumber((self.version or ""):match "^%d%d?%d?")) or 0
end

---Whether a rundown can leave out what makes it take seconds of the process's CPU.
---@return boolean
function Port:has_cheap_rundown()
  return self.major >= 9
end

---@class jitprof.DotnetSession
---@field keywords integer of the runtime's own provider
---@field buffer integer bytes that the runtime may fill with events, 1 MiB to 2047 MiB
---@field rundown boolean? whether it ends with a list of all modules and methods
---@field list_modules boolean? whether it ends with a list of modules alone, on .NET 9 and later

---Starts a trace. Read the stream to its end: it is cut off once 256 MiB of it are waiting.
---A rundown can crash a process that unloads an assembly, which `dotnet.take_rundown` looks for.
---@param session jitprof.DotnetSession
---@return jitprof.Stream nettrace
---@return integer id
function Port:start_trace(session)
  local buffer, keywords = session.buffer, session.keywords
  port.check_buffer(buffer)
  if math.type(keywords) ~= "integer" then
    error("a trace's keywords must be a whole number", 2)
  end
  self:require_awake() -- or it would find the request later, and trace for nobody
  local command, rundown = COLLECT_TRACING_2, ("B"):pack(session.rundown and 1 or 0)
  if self:has_cheap_rundown() then
    local with_stacks = 0
    local listed = 0
    if session.rundown then
      listed = CHEAP_RUNDOWN
    elseif session.list_modules then
      listed = MODULES_RUNDOWN
    end
    command, rundown = COLLECT_TRACING_4, ("<I8 B"):pack(listed, with_stacks)
  end
  local providers = ("<I4 I8 I4"):pack(1, keywords, VERBOSE)
    .. encode_text(RUNTIME_PROVIDER)
    .. ("<I4"):pack(0)
  local connection =
    self:send(command, ("<I4 I4"):pack(buffer >> 20, NETTRACE_FORMAT) .. rundown .. providers)
  local answered, id = errors.try(function()
    return (("<i8"):unpack(self:receive(connection, self.timeout) .. ("\0"):rep(4)))
  end)
  if not answered then
    connection:close()
    error(id, 0)
  end
  return connection, id
end

---Ends a trace, and returns once its rundown, if any, has been written.
---@param id integer
---@param timeout number? the port's by default
function Port:stop_trace(id, timeout)
  local connection <close> = self:send(STOP_TRACING, ("<i8"):pack(id))
  self:receive(connection, timeout or self.timeout)
end

---From .NET 8 on, the port's thread has a name of its own, and each trace has another thread with
---that name. Older versions never count as having none.
---@param process jitprof.Process
---@return boolean
local function has_no_trace(process)
  local count = 0
  for _, thread in ipairs(process:threads()) do
    if thread.name == ".NET EventPipe" then
      count = count + 1
    end
  end
  return count == 1
end

---Ends the traces whose readers have gone. Returns whether the process then has no trace at all.
---@nodoc
---@return boolean
function Port:end_abandoned_traces()
  self:identify() -- the port answers in order, so an earlier request has now been served
  if has_no_trace(self.process) then
    return true
  end
  -- A trace ends when it fails to write an event, and stopping any trace gives an event to all.
  local events, id = self:start_trace { keywords = LOADER_EVENTS, buffer = SMALLEST_BUFFER }
  local _ <close> = events
  self:stop_trace(id)
  return task.poll(TRACE_ENDING_SECONDS, 0.05, function()
    return has_no_trace(self.process)
  end) == true
end

return port
