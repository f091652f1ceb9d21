-- Checks the arguments that scripts pass against the annotated types, so that a mistake is reported
-- at the call and not when the bundle is sealed. Stock recipes are type-checked before they ship.
local catalogue = require "jitprof.cli.manual.catalogue"

local signatures = {}

---@type table<function, function>
local originals = {}

local LUA_TYPES = {
  ["nil"] = { "nil" },
  string = { "string" },
  number = { "number" },
  integer = { "number" },
  table = { "table" },
  ["function"] = { "function" },
  fun = { "function" },
  ["false"] = { "boolean" },
  ["true"] = { "boolean" },
  boolean = { "boolean" },
  jitprof = { "table", "userdata" },
}

---The Lua types that an annotated type allows, or nil for all of them.
---@param annotated string
---@param aliases table<string, string>
---@return table<string, boolean>?
local function allowed_types(annotated, aliases)
  local allowed = { ["nil"] = annotated:find "%?$" ~= nil }
  local flat = annotated:gsub("%b()%[%]", "table"):gsub("fun%b():?[^|)]*", "fun")
  flat = flat:gsub("%b{}", "table"):gsub("%b<>", ""):gsub('%b""', "string")
  flat = flat:gsub("jitprof[%w_.]+%f[^%w_.[]", aliases):gsub('%b""', "string")
  for part in flat:gmatch "[^|()? ]+" do
    local types = LUA_TYPES[part:find "%]$" and "table" or part:match "^%l*"]
    if not types or flat:find "^boolean%??$" then
      return nil
    end
    for _, name in ipairs(types) do
      allowed[name] = true
    end
  end
  return allowed
end

---@param entry jitprof.manual.Entry
---@param aliases table<string, string>
---@return {name: string, type: string, allowed: table<string, boolean>?}[]
local function parameters_of(entry, aliases)
  local annotated, parameters = {}, {}
  for _, param in ipairs(entry.params) do
    annotated[param.name] = param.type
  end
  if entry.is_method then
    local class = entry.name:match "^[^:]*" .. " (call it with a colon)"
    parameters[1] = { name = "self", type = class, allowed = { table = true, userdata = true } }
  end
  for name in entry.arguments:gmatch "[%w_]+" do
    local type = annotated[name] or "any"
    table.insert(parameters, { name = name, type = type, allowed = allowed_types(type, aliases) })
  end
  return parameters
end

---Whether jitprof's own code called the function that calls this.
---@return boolean
local function is_own_call()
  local source = (debug.getinfo(3, "S") or {}).source or ""
  local only_passes_on = debug.getinfo(2, "t").istailcall or source == "@lua/jitprof/task/init.lua"
  return not only_passes_on and source:find "^@lua/" ~= nil
end

---@param fn function
---@param entry jitprof.manual.Entry
---@param aliases table<string, string>
---@return function
local function checked(fn, entry, aliases)
  local parameters = parameters_of(entry, aliases)
  local function check(...)
    for index, parameter in ipairs(parameters) do
      local value, allowed = select(index, ...), parameter.allowed
      local is_absent = not value and allowed and allowed["nil"]
      if allowed and not allowed[type(value)] and not is_absent and not is_own_call() then
        local wanted = catalogue.plain(parameter.type):gsub("%?$", "")
        error(
          ("%s: %s must be %s, not %s"):format(entry.name, parameter.name, wanted, type(value)),
          0
        )
      end
    end
    return fn(...)
  end
  originals[check] = fn
  return check
end

---Visits each function in each table that the loaded modules can reach. It follows upvalues too,
---since most classes can be reached in no other way.
---@param visit fun(holder: table, key: any, fn: function, place: string)
function signatures.each_function(visit)
  local seen, waiting = { [_G] = true, [originals] = true }, {}
  for name, module in pairs(package.loaded) do
    if name:find "^jitprof" then
      waiting[#waiting + 1] = module
    end
  end
  while waiting[1] do
    local value = table.remove(waiting)
    if not seen[value] and type(value) == "table" then
      seen[value] = true
      for key, inner in next, value do
        if type(inner) == "function" then
          local info = debug.getinfo(signatures.original(inner), "S")
          visit(value, key, inner, info.source .. ":" .. info.linedefined)
        end
        waiting[#waiting + 1] = inner or nil
      end
    elseif not seen[value] and type(value) == "function" then
      seen[value] = true
      for index = 1, debug.getinfo(value, "u").nups do
        waiting[#waiting + 1] = select(2, debug.getupvalue(value, index)) or nil
      end
    end
  end
end

---From now on each public function checks its arguments.
function signatures.enforce()
  if next(originals) then
    return
  end
  for _, name in ipairs(catalogue.module_names()) do
    require(name)
  end
  local by_place, aliases = {}, {}
  for _, entry in ipairs(catalogue.entries()) do
    by_place[("@%s:%d"):format(entry.path, entry.line)] = entry.arguments and entry
    aliases[entry.name] = entry.kind == "alias" and entry.type or nil
  end
  signatures.each_function(function(holder, key, fn, place)
    local entry = by_place[place]
    if entry and entry.key == key and not originals[fn] then
      holder[key] = checked(fn, entry, aliases)
    end
  end)
end

---The function as it was defined.
---@param fn function
---@return function
function signatures.original(fn)
  return originals[fn] or fn
end

return signatures
