-- jitprof show
local console = require "jitprof.base.console"
local errors = require "jitprof.errors"
local recipe = require "jitprof.recipe"
local rulebook = require "jitprof.diagnosis.rulebook"
local usage = require "jitprof.cli.usage"

local USAGE = {
  synopsis = "show RECIPE|rules/NAME",
  summary = "Prints a recipe, or a rule of the diagnosis, for you to save and edit.",
  least = 1,
}

---@param arguments string[]
return function(arguments)
  local options, words = usage.parse(USAGE, arguments)
  if not options then
    return
  end
  local rule = words[1] == "rules" and "" or words[1]:match "^rules/([^/.]*)$"
  local source = rule and rulebook.source(rule)
  if rule and not source then
    local remedy = "name one of rules/" .. table.concat(rulebook.names(), ", rules/")
    errors.usage("bad-value", ('there is no rule "%s"'):format(rule), remedy)
  end
  console.print(source or recipe.find(words[1]).source)
end
