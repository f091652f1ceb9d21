-- The flags that a recipe which chooses passes on to its choice. The command line is read before
-- the choice is made, so it must allow the flags of any recipe that could be chosen.
local errors = require "jitprof.errors"
local flags = require "jitprof.cli.flags"
local recipe = require "jitprof.recipe"
local shell_words = require "jitprof.base.shell_words"

local passed_on = {}

local GROUP = 3

---@return jitprof.Flag[]
local function flags_of_all_recipes()
  local all = {}
  for _, name in ipairs(recipe.names()) do
    local definition = errors.attempt(function()
      return recipe.load(recipe.find(name))
    end)
    if definition and definition.run then
      local own = recipe.flags(definition)
      table.move(own, 1, #own, #all + 1, all)
    end
  end
  return all
end

---The flags of all recipes, reduced to whether a value follows each. The chosen recipe later checks
---the values, and whether a flag may be repeated.
---@param groups jitprof.Flag[][] whose names and letters are taken
---@return jitprof.Flag[]
local function outlines(groups)
  local taken, by_name, list = {}, {}, {}
  for _, group in ipairs(groups) do
    for _, flag in ipairs(group) do
      taken[flag.name], taken[flag.short or flag.name] = true, true
    end
  end
  local function outline(name, short, has_value, lacks_value)
    if not by_name[name] then
      by_name[name] = { name = name, help = "", type = "boolean" }
      table.insert(list, by_name[name])
    end
    local flag = by_name[name]
    if not flag.short and not taken[short] then
      flag.short = short
    end
    if has_value then
      flag.type = "list"
    end
    flag.bare = flag.bare or lacks_value
  end
  for _, flag in ipairs(flags_of_all_recipes()) do
    if not taken[flag.name] then
      local is_switch = flags.type_of(flag) == "boolean"
      outline(flag.name, flag.short, not is_switch, is_switch or flag.bare)
      if is_switch then -- another recipe may give the same name a value
        outline("no_" .. flag.name, nil, false, true)
      end
    end
  end
  return list
end

---Like `flags.parse`. The other recipes are loaded only if a flag is in neither group.
---@param host jitprof.Flag[]
---@param own jitprof.Flag[] those of the recipe that chooses
---@param arguments string[]
---@return jitprof.CommandLine
function passed_on.parse(host, own, arguments)
  return errors.attempt(flags.parse, { host, own }, arguments)
    or flags.parse({ host, own, outlines { host, own } }, arguments)
end

---The options of the recipe that was chosen, with the flags that were passed on to it.
---@param line jitprof.CommandLine
---@param name string of that recipe
---@param definition jitprof.Recipe
---@return table
function passed_on.options(line, name, definition)
  local arguments = {}
  for _, given in ipairs(line.given) do
    if given.group == GROUP then
      table.insert(arguments, table.concat(given, "="))
    end
  end
  local passed, problem = errors.attempt(flags.parse, { recipe.flags(definition) }, arguments)
  if errors.is(problem, "unknown-option") then
    problem.message = ("%s in the recipe %s"):format(problem.message, name)
    problem.remedy = ("`jitprof run %s --help-all` lists its options"):format(
      shell_words.quote(name)
    )
  end
  return (passed or error(problem, 0)).values[1]
end

return passed_on
