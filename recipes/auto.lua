-- Picks the recipe for whatever the target turns out to be.
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jp = require "jitprof"

-- OpenJ9 also has a libjvm.so and both JVMs can write perf maps, so the order matters.
local RUNTIMES = { "openj9", "hotspot", "dotnet", "node" }

local loaded

---A site's recipes come first.
---@return {name: string, recipe: jitprof.Recipe}[]
local function candidates()
  if not loaded then
    loaded = {}
    for _, each in ipairs(jp.site_recipes()) do
      local is_fit = each.recipe.matches and each.recipe.run and each.recipe.auto ~= false
      loaded[#loaded + 1] = is_fit and each or nil
    end
    for _, name in ipairs(RUNTIMES) do
      table.insert(loaded, { name = name, recipe = jp.load_recipe(name) })
    end
  end
  return loaded
end

---@param process jitprof.Process
---@return string?
local function runtime_of(process)
  for _, each in ipairs(candidates()) do
    if each.recipe.matches(process) then
      return each.name
    end
  end
end

---A command has not started yet, so only its program can tell.
---@param program string
---@return string?
local function runtime_of_program(program)
  local home, name = (command.find(program) or program):match "^(.-)/?([^/]*)$"
  if name == "node" or name == "nodejs" then
    return "node"
  elseif name == "dotnet" or fs.stat(("%s/%s.runtimeconfig.json"):format(home, name)) then
    return "dotnet"
  elseif fs.stat(home .. "/../lib/j9vm") then
    return "openj9"
  elseif name == "java" or fs.stat(home .. "/../lib/server/libjvm.so") then
    return "hotspot"
  end
end

return jp.recipe {
  summary = "Picks the recipe by the target's runtime, and says which",
  matches = runtime_of,
  whole = true,

  choose = function(target, argv)
    if argv then
      return runtime_of_program(argv[1]) or "native"
    end
    return runtime_of(target) or "native"
  end,
}
