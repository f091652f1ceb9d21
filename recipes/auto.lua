-- Reads every runtime, process by process, whenever it is loaded. A site's own recipe for the
-- target goes first.
local jp = require "jitprof"
local runtime = require "jitprof.runtime"

local site_recipes

---@param process jitprof.Process
---@return string?
local function site_recipe_for(process)
  site_recipes = site_recipes or jp.site_recipes()
  for _, each in ipairs(site_recipes) do
    local is_fit = each.recipe.matches and each.recipe.run and each.recipe.auto ~= false
    if is_fit and each.recipe.matches(process) then
      return each.name
    end
  end
end

return jp.recipe {
  summary = "On-CPU profile of any target: detects the runtime of each process",
  whole = true,
  otherwise = jp.load_recipe "every-runtime",

  matches = function(process)
    local found = runtime.of(process)[1]
    return site_recipe_for(process) or found ~= nil and not found.is_native
  end,

  choose = function(target, argv)
    local kind = target.selection and target.selection.kind
    if argv or kind == "all" or kind == "cgroup" then
      return "auto"
    end
    return site_recipe_for(target) or "auto"
  end,
}
