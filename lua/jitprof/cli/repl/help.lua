-- help(anything)
local catalogue = require "jitprof.cli.manual.catalogue"
local signatures = require "jitprof.cli.manual.signatures"
local spelling = require "jitprof.base.spelling"
local tables = require "jitprof.base.tables"

local help = {}

local INTRODUCTION = [[
Type Lua. A result is printed, and kept in _. Tab completes, Ctrl-C cancels, Ctrl-D leaves.
help takes a module, a function, an object or a name: help(jp), help(jp.capture), help "Profile".

]]

---@param text string
---@return string
local function first_sentence(text)
  text = text:gsub("\n", " ")
  return text:match "^(.-%.) " or text
end

---@param lines string[]
---@param members jitprof.manual.Entry[]
local function list_members(lines, members)
  for _, member in ipairs(members) do
    table.insert(lines, "  " .. catalogue.signature(member))
    if member.text ~= "" then
      lines[#lines + 1] = "      " .. first_sentence(member.text)
    end
  end
end

---@param name string?
---@return jitprof.manual.Entry?
local function entry_named(name)
  for _, entry in ipairs(catalogue.entries()) do
    if entry.name == name or catalogue.plain(entry.name) == name then
      return entry
    end
  end
end

---@param entry jitprof.manual.Entry
---@return string
local function describe_entry(entry)
  local lines = { catalogue.plain(catalogue.signature(entry)) }
  if entry.text ~= "" then
    lines[#lines + 1] = entry.text
  end
  local function add(label, value)
    local text = value.text:gsub("\n%s*", " ")
    local line = ("  %s: %s  %s"):format(label, catalogue.plain(value.type), text)
    table.insert(lines, (line:gsub(" +$", "")))
  end
  for _, value in ipairs(entry.kind == "class" and entry.fields or entry.params) do
    add(value.name, value)
  end
  for _, value in ipairs(entry.returns) do
    if value.text ~= "" then
      add("returns", value)
    end
  end
  list_members(lines, entry.members)
  local parent = entry.kind == "class" and entry.type and entry_named(entry.type)
  if parent then
    table.insert(lines, "\nIt is also a " .. describe_entry(parent))
  elseif entry.type then
    table.insert(lines, "  " .. catalogue.plain(entry.type))
  end
  return table.concat(lines, "\n")
end

---@param module jitprof.manual.Module
---@return string
local function describe_module(module)
  local lines, types = { module.name, module.text }, {}
  list_members(lines, module.members)
  for index, entry in ipairs(module.types) do
    types[index] = catalogue.plain(entry.name)
  end
  if types[1] then
    lines[#lines + 1] = "Types: " .. table.concat(types, ", ")
  end
  return table.concat(lines, "\n")
end

---@param entry jitprof.manual.Entry
---@param fn any
---@return boolean
local function defines(entry, fn)
  local info = type(fn) == "function" and debug.getinfo(signatures.original(fn), "S")
  return info and info.source == "@" .. entry.path and info.linedefined == entry.line
end

---The class of an object, known by where one of its methods was defined, or by its name.
---@param value any
---@return jitprof.manual.Entry?
local function class_of(value)
  for _, entry in ipairs(catalogue.entries()) do
    local method = entry.members[1]
    if method then
      local readable, fn = pcall(function()
        return value[method.key]
      end)
      if readable and defines(method, fn) then
        return entry
      end
    end
  end
  local metatable = getmetatable(value)
  return type(metatable) == "table" and entry_named(metatable.__name) or nil
end

---@param fn function
---@return jitprof.manual.Entry?
local function entry_of_function(fn)
  for _, entry in ipairs(catalogue.entries()) do
    if defines(entry, fn) then
      return entry
    end
  end
  -- A method written in C is found through its class, which the registry holds.
  for _, class in pairs(debug.getregistry()) do
    local methods = type(class) == "table" and rawget(class, "__index")
    for key, method in pairs(type(methods) == "table" and methods or {}) do
      local entry = method == fn and entry_named(("%s:%s"):format(class.__name, key))
      if entry then
        return entry
      end
    end
  end
end

---@param name string
---@return string
local function describe_name(name)
  local names, similar = {}, {}
  for _, entry in ipairs(catalogue.entries()) do
    table.insert(names, catalogue.plain(entry.name))
    if entry.name:lower():find(name:lower(), 1, true) then
      similar[#similar + 1] = entry
    end
  end
  local lines = { ('Nothing is called "%s".'):format(name) }
  list_members(lines, similar)
  if not similar[1] then
    lines[#lines + 1] = spelling.suggest(name, names)
  end
  return table.concat(lines, "\n")
end

---@return string
function help.overview()
  local lines = {}
  for index, module in ipairs(catalogue.modules()) do
    lines[index] = ("  %-10s %s"):format(module.short, first_sentence(module.text))
  end
  return INTRODUCTION .. table.concat(lines, "\n")
end

---@param subject any
---@return string
function help.describe(subject)
  for _, module in ipairs(catalogue.modules()) do
    local is_named = subject == module.name or subject == module.short
    if is_named or subject ~= nil and rawequal(subject, package.loaded[module.name]) then
      return describe_module(module)
    end
  end
  local kind, entry = type(subject), nil
  if kind == "string" then
    entry = entry_named(subject) or entry_named((subject:gsub("%.", ":")))
    return entry and describe_entry(entry) or describe_name(subject)
  elseif kind == "function" then
    entry = entry_of_function(subject)
  elseif kind == "table" or kind == "userdata" then
    entry = class_of(subject)
  end
  if entry then
    return describe_entry(entry)
  elseif kind == "table" then
    return "A table with the keys: " .. table.concat(tables.sorted_keys(subject), ", ")
  end
  return ("This %s value is no part of jitprof's API; help() lists what is."):format(kind)
end

return help
