-- Looks at the keys of a table, such as the settings that a recipe gives.
local spelling = require "jitprof.base.spelling"

local tables = {}

---@param set table<string, any>
---@return string[]
function tables.sorted_keys(set)
  local keys = {}
  for key in pairs(set) do
    table.insert(keys, tostring(key))
  end
  table.sort(keys)
  return keys
end

---A shallow copy, without the metatable.
---@param fields table
---@return table
function tables.copy(fields)
  local copied = {}
  for key, value in pairs(fields) do
    copied[key] = value
  end
  return copied
end

---What is wrong with a table whose fields may have the types in `types` ("string|number").
---@param fields table
---@param types table<string, string>
---@return string?
function tables.check_fields(fields, types)
  for key, value in pairs(fields) do
    if not types[key] then
      local known = tables.sorted_keys(types)
      local hint = spelling.suggest(key, known) or ("the fields are " .. table.concat(known, ", "))
      return ("unknown field '%s'; %s"):format(key, hint)
    elseif not types[key]:find(type(value), 1, true) then
      return ("the field '%s' must be a %s, not a %s"):format(
        key,
        types[key]:gsub("|", " or a "),
        type(value)
      )
    end
  end
end

return tables
