-- What is said on a JVM's attach socket: one command, and its answer.
local errors = require "jitprof.errors"
local findings = require "jitprof.runtime.hotspot.findings"
local liveness = require "jitprof.runtime.hotspot.liveness"

local connection = {}

local MAX_ARGUMENT = 1024
local MAX_REPLY = 16 << 20
-- How long a JVM that hung up gets to show that it is exiting.
local EXIT_SECONDS = 0.5

---A connection to a JVM, which serves one command.
---@class jitprof.AttachConnection
---@field package socket jitprof.Stream
---@field package capture jitprof.Capture
---@field package process jitprof.Process
---@field package timeout number
local Connection = {}
Connection.__index = Connection

---Sends a command with up to three arguments and returns the JVM's answer; raises if it fails.
---@param command string
---@param ... string
---@return string
function Connection:request(command, ...)
  local process, words = self.process, { "1", command, "", "", "" }
  for index, argument in ipairs { ... } do
    if index > 3 or #argument > MAX_ARGUMENT or argument:find "\0" then
      errors.usage("bad-argument", "an attach command takes three texts of up to 1024 bytes")
    end
    words[2 + index] = argument
  end

  local answered, reply = pcall(function()
    self.socket:write(table.concat(words, "\0") .. "\0", self.timeout)
    return self.socket:read_all(MAX_REPLY, self.timeout)
  end)
  if errors.interrupts(reply) then
    local line = table.concat({ command, ... }, " ")
    self.capture:record_residue(("pid %d may still carry out: %s"):format(process.pid, line))
    if reply.code == "timeout" then
      findings.time_out(process, self.timeout)
    end
    error(reply, 0)
  end

  local status, text = (answered and reply or ""):match "^(%-?%d+)\n(.*)"
  if not status and process:wait_exit(EXIT_SECONDS) then
    liveness.check_running(process)
  elseif status ~= "0" then
    local answer = text and text:match("[^\n]*"):sub(1, 200) or "it closed the connection"
    findings.give_up(
      process,
      "attach-failed",
      ("refused the command %s: %s"):format(command, answer),
      "run jitprof as root or as the JVM's user"
    )
  end
  return text
end

---Runs a diagnostic command such as "VM.flags" and returns what jcmd would print.
---@param line string
---@return string
function Connection:jcmd(line)
  return self:request("jcmd", line)
end

---Closes the connection.
function Connection:close()
  self.socket:close()
end
Connection.__close = Connection.close

---@param socket jitprof.Stream
---@param capture jitprof.Capture
---@param process jitprof.Process
---@param timeout number
---@return jitprof.AttachConnection
function connection.new(socket, capture, process, timeout)
  local fields = { socket = socket, capture = capture, process = process, timeout = timeout }
  return setmetatable(fields, Connection)
end

return connection
