-- Tells the application's code from that of libraries, by where it was loaded from. The runtimes'
-- rules in C have already set their standard libraries aside. docs/reports.md lists the evidence.
local libraries = require "jitprof.diagnosis.libraries"

local ownership = {}

---@type jitprof.Flag
ownership.FLAG = {
  name = "app",
  type = "list",
  value = "TEXT",
  help = "treat code with this text in its name or path as your application (default: detected)",
}

---@class jitprof.Code
---@field name string
---@field module string?
---@field kind string
---@field file string? of its source
---@field loaded_from string? the URL of a jar or of a folder of classes, or an assembly's path
---@field is_application boolean

-- These are Lua patterns, for `loaded_from` or else `file`.
local PLATFORM = { "^boot:", "^jrt:", "/jre/lib/", "/shared/Microsoft%.", "/%.nuget/packages/" }
local PACKAGES = { "/node_modules/", "/%.yarn/", "/%.cargo/registry/" }
local DEPENDENCIES = { "%-INF/lib/", "/%.m2/", "/%.gradle/", "/%.ivy2/" }
-- Some applications keep their own jars in these too.
local SHARED_FOLDERS = { "/libs?/", "/jars/", "/dependenc%a+/", "^file:/usr/share/java/" }

-- Programs that only run an application.
local HOSTS = { java = true, dotnet = true, node = true, nodejs = true }

---@param place string?
---@param patterns string[]
---@return boolean
local function is_in(place, patterns)
  for _, pattern in ipairs(patterns) do
    if place and place:find(pattern) then
      return true
    end
  end
  return false
end

---Such as "com.shop" for a method of com.shop.cart.Cart.
---@param code jitprof.Code
---@return string
local function vendor_of(code)
  return code.name:match "^%l[%w_]*%.%l[%w_]*%." or code.name:match "^[^.]*"
end

---@param code jitprof.Code
---@return string? folder of a Go module that was fetched by its version, or copied to vendor/
local function go_module_of(code)
  local file = code.file
  if file and (file:find "%.go$" or file:find "%.s$") then
    return file:match "^.*@v[^/]*/" or file:match "^.*/vendor/"
  end
end

---@param code jitprof.Code
---@return boolean
local function has_library_name(code)
  if code.kind == "native" then
    return libraries.has(code.name, "::")
  elseif code.file and not code.file:find "%.java$" and not code.file:find "%.cs$" then
    -- A script is judged by its path alone, never by its name.
    return false
  end
  return libraries.has(code.name, ".") or code.name:find "^dynamicClass%." ~= nil
end

---What the code's own place and name show.
---@param code jitprof.Code
---@return "application"|"library"|"dependency"|"shared"|nil
local function evidence_of(code)
  local place = code.loaded_from or code.file
  if not code.is_application or HOSTS[code.module] then
    return "library"
  elseif is_in(place, PLATFORM) or is_in(place, PACKAGES) then
    return "library"
  end
  local url = code.loaded_from and code.loaded_from:match "^%a+:.*"
  if url and (url:find "^file:.*[^!]/$" or url:find "%-INF/classes") then
    return "application"
  elseif has_library_name(code) then
    return "library"
  elseif is_in(url, DEPENDENCIES) then
    return "dependency"
  elseif is_in(url, SHARED_FOLDERS) then
    return "shared"
  end
  return url and "application"
end

---@param functions table<integer, jitprof.Code>
local function judge_by_evidence(functions)
  local evidence, own_vendors, own_modules = {}, {}, {}
  for _, code in pairs(functions) do
    evidence[code] = evidence_of(code)
    if evidence[code] == "application" then
      own_vendors[vendor_of(code)] = true
    end
    local module = code.name:find "^main%." and go_module_of(code)
    if module then
      own_modules[module] = true
    end
  end
  for _, code in pairs(functions) do
    local found, module = evidence[code], go_module_of(code)
    if found == "dependency" or found == "shared" and next(own_vendors) then
      code.is_application = own_vendors[vendor_of(code)] == true
    elseif module and not own_modules[module] then
      code.is_application = false
    else
      code.is_application = found ~= "library"
    end
  end
end

---Whether the text holds the pattern, in which * is any text.
---@param text string?
---@param pattern string
---@return boolean
local function holds(text, pattern)
  if not text then
    return false
  end
  local at = 0
  for part in pattern:gmatch "[^*]+" do
    local _, finish = text:find(part, at + 1, true)
    if not finish then
      return false
    end
    at = finish
  end
  return true
end

---@param code jitprof.Code
---@param patterns any[]
---@return boolean
local function is_named(code, patterns)
  for _, pattern in ipairs(patterns) do
    for _, key in ipairs { "name", "module", "file", "loaded_from" } do
      -- Match the name without its parameters, since a library's method may take an application's
      -- class.
      local text = key == "name" and code.name:gsub("%b()$", "") or code[key]
      if type(pattern) == "string" and holds(text, pattern) then
        return true
      end
    end
  end
  return false
end

---Decides for each function of the stacks. Patterns take the place of all evidence, unless they
---match nothing.
---@param stacks jitprof.native.Profile
---@param patterns any[]? as --app takes them
---@return boolean has_match
function ownership.assign(stacks, patterns)
  local named = {}
  stacks:assign_owners(function(functions)
    for _, code in pairs(functions) do
      if patterns and is_named(code, patterns) then
        named[code] = true
      end
    end
    if not next(named) then
      return judge_by_evidence(functions)
    end
    for _, code in pairs(functions) do
      code.is_application = named[code] == true
    end
  end)
  return next(named) ~= nil
end

return ownership
