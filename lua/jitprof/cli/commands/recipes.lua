-- jitprof recipes
local console = require "jitprof.base.console"
local errors = require "jitprof.errors"
local recipe = require "jitprof.recipe"
local text = require "jitprof.text"
local usage = require "jitprof.cli.usage"

local USAGE = { synopsis = "recipes", summary = "Lists the recipes.", least = 0 }

---@param name string
---@return string
local function describe(name)
  local file = recipe.find(name)
  return recipe.load(file).summary .. (file.is_built_in and "" or " (" .. file.chunk .. ")")
end

---@param arguments string[]
return function(arguments)
  if usage.parse(USAGE, arguments) then
    for _, name in ipairs(recipe.names()) do
      local line, problem = errors.attempt(describe, name)
      console.print(
        text.printable(("%-15s %s"):format(name, line or ("unusable: " .. problem.message))) .. "\n"
      )
    end
  end
end
