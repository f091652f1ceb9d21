--- JSON with exact 64-bit integers.
local errors = require "jitprof.errors"
local native = require "jitprof.native.json"

local json = {}

local MAX_DEPTH = 199
local ARRAY = { __name = "json.array" }

--- Stands for JSON's null, which a Lua table cannot hold as nil. Indexing it gives nil.
---@type any
json.null = setmetatable({}, {
  __tostring = function()
    return "null"
  end,
  __newindex = function()
    error("json.null cannot be changed", 2)
  end,
})

--- Marks a table as a list, so that it is written as `[]` when it is empty.
---@generic T: table
---@param list? T
---@return T
function json.array(list)
  return setmetatable(list or {}, ARRAY)
end

--- Parses JSON of up to 64 MiB. An integer too large for 64 signed bits becomes a float.
---@param text string
---@return any value
---@return jitprof.Error? error "malformed" or "limit"
function json.decode(text)
  return native.decode(text, json.null, ARRAY)
end

---@param number number
---@return string
local function encode_number(number)
  if math.type(number) == "integer" then
    return tostring(number)
  elseif number ~= number or math.abs(number) == math.huge then
    return "null"
  end
  local text
  for digits = 15, 17 do
    text = ("%." .. digits .. "g"):format(number)
    if tonumber(text) + 0.0 == number then
      break
    end
  end
  return text:find "[.e]" and text or text .. ".0"
end

---@param what string
local function cannot_encode(what)
  errors.fail("not-json", "JSON cannot hold " .. what)
end

--- The sorted keys of an object, or nil for a list.
---@param value table
---@return string[]?
local function object_keys(value)
  local names, count = {}, 0
  for key in pairs(value) do
    count = count + 1
    if type(key) == "string" then
      table.insert(names, key)
    elseif math.type(key) ~= "integer" or key < 1 or key > #value then
      cannot_encode(("the key %s"):format(tostring(key)))
    end
  end
  if #names == count and getmetatable(value) ~= ARRAY then
    table.sort(names)
    return names
  elseif #names > 0 or count ~= #value then
    cannot_encode "a list with holes or with named keys"
  end
end

---@param value any
---@param pretty boolean?
---@param depth integer
---@return string
local function encode(value, pretty, depth)
  local kind = type(value)
  if value == nil or value == json.null then
    return "null"
  elseif kind == "boolean" then
    return tostring(value)
  elseif kind == "number" then
    return encode_number(value)
  elseif kind == "string" then
    return native.quote(value)
  elseif kind ~= "table" then
    cannot_encode("a " .. kind)
  elseif depth >= MAX_DEPTH then
    cannot_encode(("a table that contains itself, or over %d levels"):format(MAX_DEPTH))
  end

  local keys, parts = object_keys(value), {}
  for index = 1, #(keys or value) do
    local label = ""
    if keys then
      label = native.quote(keys[index]) .. (pretty and ": " or ":")
    end
    parts[index] = label .. encode(value[keys and keys[index] or index], pretty, depth + 1)
  end
  local outer = ""
  if pretty and #parts > 0 then
    outer = "\n" .. ("  "):rep(depth)
  end
  local inner = outer ~= "" and outer .. "  " or ""
  local body = inner .. table.concat(parts, "," .. inner) .. outer
  return keys and "{" .. body .. "}" or "[" .. body .. "]"
end

--- Writes JSON with sorted keys and no final newline. Bad UTF-8 becomes U+FFFD; NaN and infinity
--- become null.
---@param value any
---@param options? { pretty: boolean? }
---@return string
function json.encode(value, options)
  return encode(value, options and options.pretty, 0)
end

return json
