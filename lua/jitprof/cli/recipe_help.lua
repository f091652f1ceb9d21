-- The help of `run RECIPE` and `check RECIPE`: one screen for --help, everything for --help-all.
local flags = require "jitprof.cli.flags"
local host_flags = require "jitprof.cli.host_flags"
local order = require "jitprof.remote.order"
local recipe = require "jitprof.recipe"
local text = require "jitprof.text"

local recipe_help = {}

local ONE_PROCESS = { "pid", "pod", "container" }
local MANY_PROCESSES = { "pid", "pod", "container", "cgroup", "all" }
local COMMON = { "duration", "frequency", "output", "kube", "namespace", "ssh" }

local COMMAND_ROW = flags.row("-- COMMAND...", "start this command, and profile it") .. "\n"
local FOOTER = "\nGive --help-all to see every option.\n"

-- It stands in for the recipe in `jitprof run --help`.
local ANY_RECIPE = {
  summary = "`jitprof recipes` lists the recipes. If in doubt, use `auto`.",
  whole = true,
}

---Appends to `picked` the flags that have these names, in the order of the names.
---@param picked jitprof.Flag[]
---@param names string[]
---@param ... jitprof.Flag[]
---@return jitprof.Flag[] picked
local function pick(picked, names, ...)
  local by_name = {}
  for _, group in ipairs { ... } do
    for _, flag in ipairs(group) do
      by_name[flag.name] = flag
    end
  end
  for _, name in ipairs(names) do
    picked[#picked + 1] = by_name[name]
  end
  return picked
end

---Appends to `picked` the recipe's common options, which by default are all of them.
---@param picked jitprof.Flag[]
---@param definition jitprof.Recipe
---@return jitprof.Flag[] picked
local function pick_common(picked, definition)
  local own = recipe.flags(definition)
  if definition.common_options then
    return pick(picked, definition.common_options, own)
  end
  return table.move(own, 1, #own, #picked + 1, picked)
end

---@param definition jitprof.Recipe
---@return string
local function common_options(definition)
  if definition.main then
    return flags.help("Options:", pick_common({}, definition))
  end
  local targets = pick({}, definition.whole and MANY_PROCESSES or ONE_PROCESS, host_flags.list)
  local options = pick_common(pick({}, COMMON, host_flags.list, order.flags), definition)
  if definition.otherwise then
    pick_common(options, definition.otherwise)
  end
  return flags.help("Targets:", targets) .. COMMAND_ROW .. flags.help("Options:", options)
end

---@param definition jitprof.Recipe
---@return string
local function all_options(definition)
  local help = flags.help("Options of this recipe:", recipe.flags(definition))
  if definition.otherwise then
    help = help .. flags.help("Options of the runtimes:", recipe.flags(definition.otherwise))
  end
  if definition.main then
    return help
  end
  return help
    .. flags.help("Options of every capture:", host_flags.list)
    .. flags.help("On another machine:", order.flags)
end

---@param command string such as "run auto"
---@param definition jitprof.Recipe? nil if no recipe was named
---@param wants_all boolean
---@return string
function recipe_help.describe(command, definition, wants_all)
  definition = definition or ANY_RECIPE
  local arguments = definition.main and "[options]" or "[options] TARGET"
  local summary = text.printable(definition.summary)
  if definition.choose and not definition.otherwise then
    summary = summary .. ". It also takes the options of the recipe that it picks."
  end
  local head = ("Usage: jitprof %s %s\n"):format(text.printable(command), arguments)
  head = head .. flags.wrap(summary, 0) .. "\n"
  if wants_all then
    return head .. all_options(definition)
  end
  return head .. common_options(definition) .. FOOTER
end

return recipe_help
