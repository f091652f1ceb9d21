local errors = require "jitprof.errors"
local native = require "jitprof.native.stream"
local task = require "jitprof.task"

local DEFAULT_TIMEOUT = 60
local DEFAULT_LIMIT = 256 << 20

--- A pipe or a connected socket. A `timeout` is for the whole call, 60 s unless given, and raises
--- the error "timeout"; what had arrived by then is kept for the next read.
---@class jitprof.Stream
---@field file jitprof.File
---@field package name string
---@field package chunks string[] Read from the file, but not yet handed out.
---@field package size integer Of the chunks together.
local Stream = { __name = "Stream" }
Stream.__index = Stream

--- The time left for a call; its second result raises "timeout" if there is none.
---@param stream jitprof.Stream
---@param timeout? number
---@return fun(): number left
---@return fun() check
local function deadline(stream, timeout)
  timeout = timeout or DEFAULT_TIMEOUT
  local left = task.countdown(timeout)
  return left,
    function()
      if left() <= 0 then
        errors.fail("timeout", ("gave up on %s after %g s"):format(stream.name, timeout))
      end
    end
end

--- Reads ahead until `enough` says so. False if the stream ends first.
---@param stream jitprof.Stream
---@param timeout? number
---@param enough fun(): any
---@return boolean
local function fill(stream, timeout, enough)
  local left, check = deadline(stream, timeout)
  while not enough() do
    -- Waiting first, even for an endless sender, lets the other tasks have their turn.
    task.wait_readable(stream.file, left())
    local chunk = native.read(stream.file)
    if chunk == nil then
      return false
    elseif chunk then
      table.insert(stream.chunks, chunk)
      stream.size = stream.size + #chunk
    end
    if not enough() then
      check()
    end
  end
  return true
end

---@param stream jitprof.Stream
---@param size integer
---@return string
local function take(stream, size)
  local bytes = #stream.chunks == 1 and stream.chunks[1] or table.concat(stream.chunks)
  stream.chunks, stream.size = { size < #bytes and bytes:sub(size + 1) or nil }, #bytes - size
  return bytes:sub(1, size)
end

---@param stream jitprof.Stream
---@param limit integer
local function check_limit(stream, limit)
  if stream.size > limit then
    errors.fail("limit", ("%s sent more than the limit of %d bytes"):format(stream.name, limit))
  end
end

--- The next bytes that arrive, or nil at the end.
---@param timeout? number
---@return string?
function Stream:read(timeout)
  local more = fill(self, timeout, function()
    return self.size > 0
  end)
  return more and take(self, self.size) or nil
end

--- Exactly `size` bytes. An earlier end is the error "truncated".
---@param size integer
---@param timeout? number
---@return string
function Stream:read_exactly(size, timeout)
  if math.type(size) ~= "integer" or size < 0 or size > DEFAULT_LIMIT then
    error(("the size must be a whole number from 0 to %d"):format(DEFAULT_LIMIT), 2)
  end
  local complete = fill(self, timeout, function()
    return self.size >= size
  end)
  if not complete then
    errors.fail("truncated", ("%s ended after %d of %d bytes"):format(self.name, self.size, size))
  end
  return take(self, size)
end

--- The next line, without its newline, or nil at the end.
---@param timeout? number
---@param limit? integer A longer line is the error "limit"; default 256 MiB.
---@return string?
function Stream:read_line(timeout, limit)
  local searched, before, length = 0, 0, nil
  fill(self, timeout, function()
    while not length and searched < #self.chunks do
      searched = searched + 1
      local newline = self.chunks[searched]:find("\n", 1, true)
      length = newline and before + newline
      before = before + #self.chunks[searched]
    end
    check_limit(self, not length and limit or DEFAULT_LIMIT)
    return length
  end)
  if length then
    return take(self, length):sub(1, -2)
  end
  return self.size > 0 and take(self, self.size) or nil
end

--- Everything up to the end. More than `limit` bytes (default 256 MiB) is the error "limit".
---@param limit? integer
---@param timeout? number
---@return string
function Stream:read_all(limit, timeout)
  fill(self, timeout, function()
    check_limit(self, limit or DEFAULT_LIMIT)
  end)
  return take(self, self.size)
end

--- Writes all of `bytes`.
---@param bytes string
---@param timeout? number
function Stream:write(bytes, timeout)
  local left, check = deadline(self, timeout)
  local done = native.write(self.file, bytes, 0) or 0
  while done < #bytes do
    check()
    task.wait_writable(self.file, left())
    done = done + (native.write(self.file, bytes, done) or 0)
  end
end

--- Who is at the other end of a Unix socket, as seen from jitprof's namespaces.
---@return { pid: integer, uid: integer, gid: integer }
function Stream:peer()
  return native.peer(self.file)
end

--- Closes the stream. A task that waits on it gets the error "closed".
function Stream:close()
  self.chunks, self.size = {}, 0
  self.file:close()
end
Stream.__close = Stream.close

local stream = {}

---@param file jitprof.File A descriptor that does not block.
---@param name string
---@return jitprof.Stream
function stream.new(file, name)
  return setmetatable({ file = file, name = name, chunks = {}, size = 0 }, Stream)
end

return stream
