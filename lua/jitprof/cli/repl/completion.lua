-- What could follow the cursor. It looks into live values, and calls nothing the user typed.
local completion = {}

local DEEPEST_INHERITANCE = 10

---@param value any
---@param key any
---@return any
local function field(value, key)
  local readable, found = pcall(function()
    return value[key]
  end)
  return readable and found or nil
end

---@param value any
---@return table<string, true>
local function keys_of(value)
  local keys = {}
  for _ = 1, DEEPEST_INHERITANCE do
    for key in next, type(value) == "table" and value or {} do
      if type(key) == "string" and key:find "^%a[%w_]*$" then
        keys[key] = true
      end
    end
    local metatable = getmetatable(value)
    value = type(metatable) == "table" and rawget(metatable, "__index") or nil
    if type(value) == "function" then -- An __index function has the methods as its first upvalue.
      local _, first_upvalue = debug.getupvalue(value, 1)
      value = first_upvalue
    end
  end
  return keys
end

---@param globals table
---@param before string the line up to the cursor
---@return string[] names sorted
---@return string typed the part of them that is there already
function completion.candidates(globals, before)
  local chain = before:reverse():match("^[%w_.:%[%]]*"):reverse():gsub("^.*%.%.", "")
  chain = chain:match "%[([%a_][^%]]*)$" or chain
  local path, joint, typed = chain:match "^(.*)([.:])([%w_]*)$"
  local value = globals
  for step in (path or ""):gmatch "[%w_]+" do
    value = field(value, math.tointeger(tonumber(step)) or step)
  end
  typed = typed or chain
  local names = {}
  for key in pairs(path ~= "" and keys_of(value) or {}) do
    if key:sub(1, #typed) == typed and (joint ~= ":" or type(field(value, key)) == "function") then
      table.insert(names, key)
    end
  end
  table.sort(names)
  return names, typed
end

return completion
