-- jitprof show
local console = require "jitprof.base.console"
local recipe = require "jitprof.recipe"
local usage = require "jitprof.cli.usage"

local USAGE = {
  synopsis = "show RECIPE",
  summary = "Prints a recipe. Save it, edit it, and run it by its path.",
  least = 1,
}

---@param arguments string[]
return function(arguments)
  local options, words = usage.parse(USAGE, arguments)
  if options then
    console.print(recipe.find(words[1]).source)
  end
end
