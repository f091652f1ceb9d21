-- Formats values for the prompt. Names that come from a target are made printable.
local columns = require "jitprof.report.columns"
local errors = require "jitprof.errors"
local json = require "jitprof.json"
local target = require "jitprof.target"
local text = require "jitprof.text"
local units = require "jitprof.units"

local display = {}

local TOP_FUNCTIONS, WIDEST_NESTED, DEEPEST = 10, 60, 2
local SHARES = { self = true, total = true, share = true, throttled = true }
-- Other columns go between these two groups, in alphabetical order.
local FIRST = "self total share self_samples total_samples samples pid tid namespace"
local LAST = "name pod container runtime version cores module"
local RANKS = {}
for position, key in FIRST:gmatch "()(%S+)" do
  RANKS[key] = position - #FIRST - 1
end
for position, key in LAST:gmatch "()(%S+)" do
  RANKS[key] = position
end

---@param value any
---@param method string
---@return boolean
local function has_method(value, method)
  return type(value) == "table" and getmetatable(value) ~= nil and type(value[method]) == "function"
end

---@param value any
---@return string?
local function kind_of(value)
  if has_method(value, "mappings") then
    return "process"
  elseif has_method(value, "annotation") then
    return "container"
  elseif has_method(value, "write_folded") then
    return "profile"
  elseif has_method(value, "count_samples") then
    return "bundle"
  end
  return nil
end

---@param value any
---@return boolean
local function is_composite(value)
  local metatable = getmetatable(value)
  return type(value) == "table" and not (type(metatable) == "table" and metatable.__tostring)
end

---@param value table
---@return boolean
local function is_list(value)
  local count = 0
  for _ in pairs(value) do
    count = count + 1
  end
  return count == #value
end

---@param record table
---@return any[]
local function sorted_keys(record)
  local keys = {}
  for key in pairs(record) do
    table.insert(keys, key)
  end
  table.sort(keys, function(a, b)
    local first, second = RANKS[a] or 0, RANKS[b] or 0
    if math.type(a) and math.type(b) then
      return a < b
    elseif math.type(a) or math.type(b) then
      return math.type(a) ~= nil
    end
    return first < second or first == second and tostring(a) < tostring(b)
  end)
  return keys
end

---A value in a few words.
---@param value any
---@param key any what it is stored under
---@param depth integer
---@return string
local function brief(value, key, depth)
  local kind = kind_of(value)
  if value == nil or value == json.null then
    return "-"
  elseif math.type(value) == "float" then
    if SHARES[key] and value >= 0 and value <= 1 then
      return units.percent(value)
    end
    return (key == "cores" and "%.2f" or "%.6g"):format(value)
  elseif errors.is(value) then
    return value.code
  elseif not is_composite(value) then
    return type(value) == "function" and "function" or tostring(value)
  elseif kind == "process" then
    return ("%s (%d)"):format(value.name, value.pid)
  elseif kind == "container" then
    return value.name or value.id:sub(1, 12)
  elseif key == "pod" and type(value.name) == "string" then
    return (type(value.namespace) == "string" and value.namespace .. "/" or "") .. value.name
  elseif depth == DEEPEST then
    return "{...}"
  end
  local parts, width, listed = {}, 0, is_list(value)
  for _, inner in ipairs(sorted_keys(value)) do
    local part = (listed and "" or tostring(inner) .. "=") .. brief(value[inner], inner, depth + 1)
    width = width + #part + 2
    if width > WIDEST_NESTED then
      table.insert(parts, "...")
      break
    end
    table.insert(parts, part)
  end
  return "{" .. table.concat(parts, ", ") .. "}"
end

---The fields that are worth a column.
---@param row table
---@return table
local function fields_of(row)
  local kind = kind_of(row)
  if kind == "process" then
    return {
      pid = row.pid,
      uid = row.uid,
      name = row.name,
      pod = row.pod,
      container = row.container,
    }
  elseif kind == "container" then
    return {
      id = row.id:sub(1, 12),
      pid = row.pid,
      name = row.name,
      pod = row.pod,
      image = row.image,
    }
  end
  local fields = {}
  for key, value in pairs(row) do
    if not is_composite(value) or next(value) ~= nil then
      fields[key] = value
    end
  end
  return fields
end

---@param list table[]
---@param count integer
---@return string
local function rows_as_table(list, count)
  local records, present = {}, {}
  for index = 1, count do
    records[index] = fields_of(list[index])
    for key, value in pairs(records[index]) do
      present[key] = type(value)
    end
  end
  local rows, right_aligned, keys = { { "#" } }, { true }, sorted_keys(present)
  for column, key in ipairs(keys) do
    rows[1][column + 1], right_aligned[column + 1] = tostring(key), present[key] == "number" or nil
  end
  for index, record in ipairs(records) do
    rows[index + 1] = { tostring(index) }
    for column, key in ipairs(keys) do
      rows[index + 1][column + 1] = brief(record[key], key, 0)
    end
  end
  return columns.format(rows, right_aligned)
end

---@param list any[]
---@param most_rows integer?
---@return string
local function show_list(list, most_rows)
  local count, lines, all_records = math.min(#list, most_rows or #list), {}, true
  for index = 1, count do
    local item = list[index]
    all_records = all_records and is_composite(item) and not is_list(item)
    lines[index] = text.printable(is_composite(item) and brief(item, nil, 0) or tostring(item))
      .. "\n"
  end
  local shown = all_records and rows_as_table(list, count) or table.concat(lines)
  if count < #list then
    return shown .. ("... and %d more; show(_) prints all\n"):format(#list - count)
  end
  return shown
end

---@param value any
---@param most_rows integer?
---@return string lines
function display.format(value, most_rows)
  local kind = kind_of(value)
  if not is_composite(value) then
    return tostring(value):gsub("[^\n\t]+", text.printable):gsub("\n$", "") .. "\n"
  elseif kind == "process" then
    return display.format(target.describe(value))
  elseif kind == "container" then
    return rows_as_table({ value }, 1)
  elseif kind == "profile" then
    return ("%d samples\n"):format(value.samples) .. display.format(value:top(TOP_FUNCTIONS))
  elseif kind == "bundle" then
    return display.format(("bundle %s (%s)"):format(value.path, value.manifest.verdict))
  elseif next(value) == nil then
    return "{}\n"
  elseif is_list(value) then
    return show_list(value, most_rows)
  end
  local rows = {}
  for index, key in ipairs(sorted_keys(value)) do
    rows[index] = { tostring(key), brief(value[key], key, 0) }
  end
  return columns.format(rows)
end

---The value with each object in it as plain fields, which JSON can hold.
---@param value any
---@param depth integer?
---@return any
function display.plain(value, depth)
  local kind = kind_of(value)
  depth = depth or 0
  if errors.is(value) then
    return { code = value.code, message = value.message, remedy = value.remedy }
  elseif not is_composite(value) then
    return value == nil and json.null or value
  elseif depth > 100 then
    errors.fail("bad-value", "the result contains itself", "return only the fields you need")
  end
  local fields = value
  if kind == "profile" then
    fields = value:top()
  elseif kind == "bundle" then
    fields = { path = value.path, manifest = value.manifest }
  elseif kind then
    fields = fields_of(value)
  end
  local copy = {}
  for key, field in pairs(fields) do
    copy[key] = display.plain(field, depth + 1)
  end
  if kind == "container" then
    copy.id = value.id
  end
  return is_list(copy) and json.array(copy) or copy
end

return display
