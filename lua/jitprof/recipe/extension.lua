-- Makes one recipe of two, where the first extends the second.
local extension = {}

---@class jitprof.Extension
---@field own jitprof.Recipe
---@field base jitprof.Recipe
---@field base_file jitprof.RecipeFile

---@type table<jitprof.Recipe, jitprof.Extension>
local parts = setmetatable({}, { __mode = "k" })

---@param own jitprof.Recipe
---@param base jitprof.Recipe
---@return jitprof.Steps
local function join_steps(own, base)
  return function(capture, target, options)
    local function inner()
      base.run(capture, target, options)
      if capture:is_sampling() or capture:has_sampled() then
        capture:wait()
      end
    end
    if own.before then
      own.before(capture, target, options)
    end
    (own.run or inner)(capture, target, options, inner)
    if own.after then
      own.after(capture, target, options)
    end
  end
end

---@param own jitprof.Recipe
---@param base jitprof.Recipe
---@return fun(target: jitprof.Target, options: table): jitprof.Error[]
local function join_checks(own, base)
  return function(target, options)
    local warnings = {}
    for _, each in ipairs { base, own } do
      local found = each.check and each.check(target, options)
      found = type(found) == "table" and found or {}
      table.move(found, 1, #found, #warnings + 1, warnings)
    end
    return warnings
  end
end

---@param own jitprof.Recipe
---@param base jitprof.Recipe
---@param base_file jitprof.RecipeFile
---@return jitprof.Recipe
function extension.compose(own, base, base_file)
  local options = {}
  for _, each in ipairs { base, own } do
    for name, option in pairs(each.options or {}) do
      options[name] = option
    end
  end
  local whole = own.whole
  if whole == nil then
    whole = base.whole
  end
  local composed = {
    summary = own.summary,
    extends = own.extends,
    auto = own.auto,
    whole = whole,
    runtime = own.runtime or base.runtime,
    matches = own.matches or base.matches,
    version = own.version or base.version,
    sampling = own.sampling or base.sampling,
    options = options,
    check = join_checks(own, base),
    choose = base.choose,
    otherwise = base.otherwise,
    run = not base.choose and join_steps(own, base) or nil,
  }
  parts[composed] = { own = own, base = base, base_file = base_file }
  return composed
end

---The recipe to run once `chooser` has chosen. If `chooser` extends the recipe that made the
---choice, its steps are wrapped around the chosen recipe.
---@param chooser jitprof.Recipe
---@param chosen jitprof.Recipe
---@param chosen_file jitprof.RecipeFile
---@return jitprof.Recipe
function extension.around_choice(chooser, chosen, chosen_file)
  local made_of = parts[chooser]
  if not made_of then
    return chosen
  end
  local base = extension.around_choice(made_of.base, chosen, chosen_file)
  return extension.compose(made_of.own, base, base == chosen and chosen_file or made_of.base_file)
end

---The files of the site's own that a recipe extends, nearest first.
---@param recipe jitprof.Recipe
---@return jitprof.RecipeFile[]
function extension.site_files(recipe)
  local files, made_of = {}, parts[recipe]
  while made_of do
    if not made_of.base_file.is_built_in then
      files[#files + 1] = made_of.base_file
    end
    made_of = parts[made_of.base]
  end
  return files
end

return extension
