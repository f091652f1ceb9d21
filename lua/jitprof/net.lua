--- Unix and TCP sockets.
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local handle = require "jitprof.base.handle"
local helper = require "jitprof.process.helper"
local native = require "jitprof.native.stream"
local process = require "jitprof.process"
local stream = require "jitprof.task.stream"
local tables = require "jitprof.base.tables"
local task = require "jitprof.task"

local net = {}

--- Connects to a socket of this machine. For one of a target's, use `Root:connect`.
---@param path string
---@param timeout? number How long to try while the listener's queue is full; default 10 s.
---@return jitprof.Stream?
---@return jitprof.Error?
function net.connect_unix(path, timeout)
  local file, failure
  task.poll(timeout or 10, 0.01, function()
    file, failure = native.connect(path)
    return not errors.is(failure, "EAGAIN")
  end)
  return file and stream.new(file, path), failure
end

---@class jitprof.TcpOptions
---@field inside jitprof.Process? connect from this process's network namespace
---@field timeout number? default 10 s

---@param family "inet"|"inet6"
---@param inside jitprof.Process?
---@param name string
---@return jitprof.File?
---@return jitprof.Error?
local function open_socket(family, inside, name)
  -- Joining takes privilege, even where it would change nothing.
  if not inside or inside:namespace "net" == process.self():namespace "net" then
    return helper.run("socket", { family = family }, name)
  end
  local namespace <close>, failure = fs.open(inside:directory() .. "/ns/net")
  if not namespace or not inside:running() then
    return nil, failure or errors.new("ESRCH", ("process %d has ended"):format(inside.pid))
  end
  return helper.run("socket", { family = family, namespaces = { namespace } }, name)
end

--- Connects to an IP address, or to "localhost". Other names are not looked up.
---@param host string
---@param port integer
---@param options jitprof.TcpOptions?
---@return jitprof.Stream?
---@return jitprof.Error?
function net.connect_tcp(host, port, options)
  options = options or {}
  local mistake = tables.check_fields(options, { inside = "table", timeout = "number" })
  if
    mistake
    or type(host) ~= "string"
    or math.type(port) ~= "integer"
    or port < 1
    or port > 65535
  then
    error(mistake or "connect_tcp needs an address, and a port from 1 to 65535", 2)
  end
  local address, name = host:lower() == "localhost" and "127.0.0.1" or host, host .. ":" .. port
  local socket, failure = open_socket(address:find ":" and "inet6" or "inet", options.inside, name)
  if not socket then
    return nil, failure
  end
  local left = task.countdown(options.timeout or 10)
  local connected = nil ---@type boolean?
  local _ <close> = handle.on_close(function()
    if not connected then
      socket:close()
    end
  end)
  repeat
    connected, failure = native.connect_tcp(socket, address, port)
  until connected ~= false or not task.wait_writable(socket, left())
  if not connected then
    return nil, failure or errors.new("ETIMEDOUT", name .. " did not answer in time")
  end
  return (stream.new(socket, name))
end

--- The addresses of a host, by /etc/hosts or else by DNS. It has none if neither knows it.
---@private
---@param host string
---@return string[]
function net.addresses(host)
  if host:lower() == "localhost" or host:find "^[%d.]+$" or host:find ":" then
    return { host }
  end
  local addresses = {}
  for line in (fs.read "/etc/hosts" or ""):lower():gsub("#[^\n]*", ""):gmatch "[^\n]+" do
    if (line:gsub("%s+", " ") .. " "):find(" " .. host:lower() .. " ", 1, true) then
      table.insert(addresses, line:match "%S+")
    end
  end
  if not addresses[1] then
    local ours, theirs = native.pipe(host, false)
    local answer <close> = stream.new(ours, "the addresses of " .. host)
    local _ <close> = theirs
    native.look_up(host, theirs)
    for address in answer:read_all(nil, math.huge):gmatch "%S+" do
      table.insert(addresses, address)
    end
  end
  return addresses
end

---@class jitprof.Listener
---@field path string
---@field package file jitprof.File
local Listener = { __name = "Listener" }
Listener.__index = Listener

--- Creates a socket at `path` and listens on it.
---@param path string
---@return jitprof.Listener
function net.listen_unix(path)
  return setmetatable({ path = path, file = native.listen(path) }, Listener)
end

--- The next connection, or nil after `timeout`.
---@param timeout? number
---@return jitprof.Stream?
function Listener:accept(timeout)
  local left = task.countdown(timeout or math.huge)
  repeat
    task.wait_readable(self.file, left())
    local file = native.accept(self.file)
    if file then
      return stream.new(file, "a client of " .. self.path)
    end
  until left() <= 0
end

--- Stops listening. The socket's file stays.
function Listener:close()
  self.file:close()
end
Listener.__close = Listener.close

return net
