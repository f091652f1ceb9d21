-- The maps and ring buffers of a loaded BPF object.
local tables = require "jitprof.base.tables"
local task = require "jitprof.task"

local maps = {}

---@alias jitprof.BpfValue number|string|(number|string)[]

---@class jitprof.BpfMap
---@field package handle jitprof.native.BpfObject
---@field package name string
---@field package facts jitprof.native.BpfMapFacts
---@field package formats {key: string?, value: string?}
local Map = {}
Map.__index = Map

---@class jitprof.BpfRing
---@field package handle jitprof.native.BpfRing
---@field package file jitprof.File
local Ring = {}
Ring.__index = Ring

---@private
---@param options any
---@param fields table<string, string>
function maps.check_options(options, fields)
  if options ~= nil and type(options) ~= "table" then
    error("the options must be a table, not a " .. type(options), 3)
  end
  local problem = tables.check_fields(options or {}, fields)
  if problem then
    error(problem, 3)
  end
end

---@private
---@param value any
---@param size integer
---@param what string
---@param format string?
---@return string
function maps.to_bytes(value, size, what, format)
  local whole = type(value) == "number" and math.tointeger(value)
  if format then
    return format:pack(table.unpack(type(value) == "table" and value or { value }))
  elseif whole and size >= 1 and size <= 8 then
    local fits, bytes = pcall(string.pack, (whole < 0 and "i" or "I") .. size, whole)
    if not fits then
      error(("%s has %d bytes, too few for %d"):format(what, size, whole), 0)
    end
    return bytes
  elseif type(value) ~= "string" or #value ~= size then
    error(("%s must be %s%d bytes"):format(what, size <= 8 and "an integer or " or "", size), 0)
  end
  return value
end

---@param bytes string
---@param format string?
---@return jitprof.BpfValue
local function from_bytes(bytes, format)
  if not format then
    return bytes
  end
  local fields = { format:unpack(bytes) }
  table.remove(fields) -- the position after them
  return #fields == 1 and fields[1] or fields
end

---@private
---@param handle jitprof.native.BpfObject
---@param name string
---@param facts jitprof.native.BpfMapFacts
---@param formats {key: string?, value: string?}
---@return jitprof.BpfMap
function maps.new_map(handle, name, facts, formats)
  for part, format in pairs(formats) do
    local size = facts[part .. "_size"]
    if format:packsize() ~= size then
      local message = "a %s of the map '%s' has %d bytes, and the format '%s' has %d"
      error(message:format(part, name, size, format, format:packsize()), 3)
    end
  end
  return setmetatable({ handle = handle, name = name, facts = facts, formats = formats }, Map)
end

---@param map jitprof.BpfMap
---@param key jitprof.BpfValue
---@return string
local function key_bytes(map, key)
  return maps.to_bytes(key, map.facts.key_size, "the key", map.formats.key)
end

---@param map jitprof.BpfMap
---@param key string
---@return any
local function read(map, key)
  local bytes, facts = map.handle:lookup(map.name, key), map.facts
  if not bytes then
    return nil
  elseif facts.cpus == 0 then
    return from_bytes(bytes, map.formats.value)
  end
  local values = {}
  for start = 0, #bytes - 1, #bytes // facts.cpus do
    local own = bytes:sub(start + 1, start + facts.value_size)
    table.insert(values, from_bytes(own, map.formats.value))
  end
  return values
end

---The value of a key, or nil. A per-CPU map gives a list, with a value for each CPU.
---@param key jitprof.BpfValue
---@return any
function Map:get(key)
  return read(self, key_bytes(self, key))
end

---Sets the value of a key; in a per-CPU map, for every CPU.
---@param key jitprof.BpfValue
---@param value jitprof.BpfValue
function Map:set(key, value)
  local bytes = maps.to_bytes(value, self.facts.value_size, "the value", self.formats.value)
  if self.facts.cpus > 0 then
    bytes = (bytes .. ("\0"):rep(-#bytes % 8)):rep(self.facts.cpus)
  end
  self.handle:update(self.name, key_bytes(self, key), bytes)
end

---Removes a key, and says whether it was there.
---@param key jitprof.BpfValue
---@return boolean
function Map:delete(key)
  return self.handle:delete(self.name, key_bytes(self, key))
end

---Iterates over keys and values. The keys are listed first, so the loop may change the map.
---@return fun(): any, any
function Map:entries()
  local keys, seen = {}, {}
  local key = self.handle:next_key(self.name)
  -- The loop is bounded, since the kernel restarts at the first key if the current one is deleted.
  for _ = 1, 2 * self.facts.capacity do
    if not key then
      break
    end
    if not seen[key] then
      keys[#keys + 1] = key
    end
    seen[key] = true
    key = self.handle:next_key(self.name, key)
  end
  local index = 0
  return function()
    while index < #keys do
      index = index + 1
      local value = read(self, keys[index])
      if value then
        return from_bytes(keys[index], self.formats.key), value
      end
    end
  end
end

---@private
---@param handle jitprof.native.BpfRing
---@param file jitprof.File
---@return jitprof.BpfRing
function maps.new_ring(handle, file)
  return setmetatable({ handle = handle, file = file }, Ring)
end

---Waits for the next record and returns its bytes, or nil after `timeout` seconds.
---@param timeout number?
---@return string?
function Ring:read(timeout)
  local left = task.countdown(timeout or math.huge)
  repeat
    -- Wait before reading, so that other tasks run even if the ring buffer is never empty.
    task.wait_readable(self.file, timeout and math.max(left(), 0))
    local record = self.handle:next()
    if record then
      return record
    end
  until left() <= 0
end

---Stops reading. A task that is waiting in `read` gets an error.
function Ring:close()
  self.handle:close()
  self.file:close()
end
Ring.__close = Ring.close

return maps
