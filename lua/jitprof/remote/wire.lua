-- Messages between two jitprofs, over one pair of byte streams. Each is a list of strings: a kind,
-- the number of a job, and fields. Neither end trusts the other.
local errors = require "jitprof.errors"
local task = require "jitprof.task"

local wire = {}

-- Raised whenever the two ends stop understanding each other.
wire.VERSION = "1"
wire.CHUNK = 64 << 10

local BEAT_SECONDS = 5
local MOST_QUEUED = 4 * wire.CHUNK
local LOOK_SECONDS = 0.005
local HEADER = ">c2I4"
local MAGIC = "JP"

---@param list (string|integer)[]
---@return string
function wire.pack(list)
  local parts = {}
  for index, field in ipairs(list) do
    parts[index] = string.pack(">s4", tostring(field))
  end
  return table.concat(parts)
end

local function garbled()
  errors.fail("transfer-damaged", "what arrived is not what jitprof sends")
end

---@param bytes string
---@return string[]
function wire.unpack(bytes)
  local list, at = {}, 1
  while at <= #bytes do
    local is_whole, field, after = pcall(string.unpack, ">s4", bytes, at)
    if not is_whole then
      garbled()
    end
    list[#list + 1], at = field, after
  end
  return list
end

---@class jitprof.Wire
---@field package input jitprof.Stream
---@field package output jitprof.Stream
---@field package limits {largest: integer, silence: number}
---@field package queue string[]
---@field package queued integer bytes
---@field package doorbell jitprof.Event
---@field package is_broken boolean?
---@field package writer jitprof.Task
local Wire = {}
Wire.__index = Wire

---An idle wire carries a beat, so that silence means a dead connection.
---@package
function Wire:write_queue()
  while true do
    if not self.queue[1] then
      self.doorbell = task.event()
      if not self.doorbell:wait(BEAT_SECONDS) then
        self:send("beat", 0)
      end
    end
    local frame = table.remove(self.queue, 1)
    self.output:write(frame, math.huge)
    self.queued = self.queued - #frame
  end
end

---@param input jitprof.Stream
---@param output jitprof.Stream
---@param limits {largest: integer, silence: number} of a message, and of the wait for one
---@return jitprof.Wire
function wire.open(input, output, limits)
  local self =
    setmetatable({ input = input, output = output, limits = limits, queue = {}, queued = 0 }, Wire)
  self.doorbell = task.event()
  self.writer = task.spawn(function()
    pcall(self.write_queue, self)
    self.is_broken = true
  end)
  return self
end

---Never waits or fails: a broken connection shows in `receive`.
---@param kind string
---@param job integer
---@param ... string|integer
function Wire:send(kind, job, ...)
  if not self.is_broken then
    local body = wire.pack { kind, job, ... }
    table.insert(self.queue, HEADER:pack(MAGIC, #body) .. body)
    self.queued = self.queued + #self.queue[#self.queue]
    self.doorbell:set()
  end
end

---Waits until little is left to write. False if nothing can be written any more.
---@param most integer? bytes
---@return boolean
function Wire:drain(most)
  task.poll(math.huge, LOOK_SECONDS, function()
    return self.is_broken or self.queued <= (most or MOST_QUEUED)
  end)
  return not self.is_broken
end

---@return boolean
function Wire:is_idle()
  return self.is_broken or self.queued == 0
end

---Raises "truncated" at the end, "timeout" after too long a silence, or "transfer-damaged".
---@return string kind
---@return integer job
---@return string[] fields
function Wire:receive()
  local magic, size = HEADER:unpack(self.input:read_exactly(HEADER:packsize(), self.limits.silence))
  if magic ~= MAGIC or size > self.limits.largest then
    garbled()
  end
  local chunks = {}
  for offset = 0, size - 1, wire.CHUNK do
    table.insert(
      chunks,
      self.input:read_exactly(math.min(wire.CHUNK, size - offset), self.limits.silence)
    )
  end
  local fields = wire.unpack(table.concat(chunks))
  local kind, job = table.remove(fields, 1), math.tointeger(tonumber(table.remove(fields, 1) or ""))
  if not job then
    garbled()
  end
  ---@cast job -?
  return kind, job, fields
end

---Stops writing. The streams stay the caller's.
function Wire:close()
  self.is_broken = true
  self.writer:close()
end
Wire.__close = Wire.close

return wire
