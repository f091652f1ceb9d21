-- Reads protocol buffers, as far as a receiver's answers and jitprof's own requests need it.
local protobuf = {}

local VARINT, BYTES = 0, 2

---@class jitprof.ProtobufField
---@field number integer
---@field value integer|string
---@field bytes string the whole field, as it was written

---@param bytes string
---@param at integer
---@return integer? value
---@return integer after
local function varint(bytes, at)
  local value = 0
  for index = at, math.min(at + 9, #bytes) do
    value = value | (bytes:byte(index) & 0x7f) << 7 * (index - at)
    if bytes:byte(index) < 0x80 then
      return value, index + 1
    end
  end
  return nil, at
end

---A message's fields in order; nil if it is cut off, or has any but numbers and bytes.
---@param bytes string
---@return jitprof.ProtobufField[]?
function protobuf.fields(bytes)
  local fields, at = {}, 1
  while at <= #bytes do
    local tag, after_tag = varint(bytes, at)
    local number, after = varint(bytes, after_tag)
    if not tag or not number then
      return nil
    end
    local value = number ---@type integer|string
    if tag & 7 == BYTES and number >= 0 and number <= #bytes - after + 1 then
      value, after = bytes:sub(after, after + number - 1), after + number
    elseif tag & 7 ~= VARINT then
      return nil
    end
    table.insert(fields, { number = tag >> 3, value = value, bytes = bytes:sub(at, after - 1) })
    at = after
  end
  return fields
end

---The value of a message's field, if it has that Lua type.
---@param bytes string?
---@param number integer
---@param wanted "number"|"string"
---@return any
function protobuf.get(bytes, number, wanted)
  for _, field in ipairs(protobuf.fields(bytes or "") or {}) do
    if field.number == number and type(field.value) == wanted then
      return field.value
    end
  end
end

return protobuf
