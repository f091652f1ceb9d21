-- What a recipe probably meant, where Lua only says that something was nil.
local spelling = require "jitprof.base.spelling"
local tables = require "jitprof.base.tables"

local mistakes = {}

---The names of the public modules that are loaded, and of the methods of captures and processes.
---@return string[]
local function known_names()
  local names = {}
  local function add(members)
    for name, value in pairs(members) do
      names[name] = type(value) == "function" and not name:find "^__" or nil
    end
  end
  for name, module in pairs(package.loaded) do
    if name:find "^jitprof%.?%w*$" then
      add(module)
    end
  end
  add(getmetatable(require("jitprof.process").self()))
  add(require("jitprof.capture").methods)
  return tables.sorted_keys(names)
end

---@param problem any an error of Lua's own
---@return string
function mistakes.remedy(problem)
  local name = tostring(problem):match "attempt to call a nil value %(%a+ '([%w_]+)'%)"
  return name and spelling.suggest(name, known_names()) or "correct the recipe"
end

return mistakes
