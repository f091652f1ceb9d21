-- Finds, loads and checks recipes.
local console = require "jitprof.base.console"
local embedded = require "jitprof.native.embedded"
local errors = require "jitprof.errors"
local extension = require "jitprof.recipe.extension"
local flags = require "jitprof.cli.flags"
local fs = require "jitprof.fs"
local handle = require "jitprof.base.handle"
local native_text = require "jitprof.native.text"
local signatures = require "jitprof.cli.manual.signatures"
local site = require "jitprof.recipe.site"
local spelling = require "jitprof.base.spelling"
local tables = require "jitprof.base.tables"

local recipe = {}

local SIZE_LIMIT = 1 << 20

---With `extends`, `run` is also given `inner`, which runs the other recipe's steps.
---@alias jitprof.Steps
---| fun(capture: jitprof.Capture, target: jitprof.Target, options: table, inner: fun()?)

--- Returns the exit status.
---@alias jitprof.Main fun(options: table, argv: string[]?, retry: jitprof.Retry): integer?

--- Refuses by raising an error, and returns warnings.
---@alias jitprof.CheckMain
---| fun(options: table, argv: string[]?, retry: jitprof.Retry): jitprof.Error[]?

---@class jitprof.Recipe
---@field summary string one line that says what the recipe does
---@field runtime (string|fun(process: jitprof.Process): string)? its name in the manifest
---@field matches (fun(process: jitprof.Process): any)? whether the recipe is for this process
---@field lenient boolean? accept a target that does not match, so that `check` can refuse it
---@field options table<string, jitprof.Option>? each becomes a flag
---@field common_options string[]? the options that `--help` lists, in order; all by default
---@field version (fun(process: jitprof.Process): string?)? finds the runtime's version
---@field check (fun(target: jitprof.Target, options: table): jitprof.Error[]?)? refuses, or warns
---@field sampling (fun(options: table): jitprof.SampleSettings)? the defaults of `capture:start()`
---@field run jitprof.Steps? the steps of the capture
---@field extends string? a recipe whose options, checks and steps this one takes over
---@field before jitprof.Steps? with `extends`: steps that run before the other recipe's
---@field after jitprof.Steps? with `extends`: steps once sampling and the other recipe's have ended
---@field whole boolean? it profiles whole pods and containers, and takes `--cgroup` and `--all`
---@field auto boolean? false keeps `auto` from picking this site recipe
---@field main jitprof.Main? replaces `run`, in a recipe that is not a single capture
---@field check_main jitprof.CheckMain? what `jitprof check` runs, in a recipe with `main`
---@field choose (fun(target: jitprof.Target, argv: string[]?): string)? names a recipe to run
---@field otherwise jitprof.Recipe? with `choose`: what runs when this recipe is the one named

---@class jitprof.RecipeFile
---@field name string as the user gave it
---@field source string
---@field chunk string what errors call the file
---@field is_built_in boolean?

local FIELDS = {
  summary = "string",
  runtime = "string|function",
  matches = "function",
  options = "table",
  common_options = "table",
  version = "function",
  check = "function",
  sampling = "function",
  run = "function",
  choose = "function",
  otherwise = "table",
  main = "function",
  check_main = "function",
  extends = "string",
  before = "function",
  after = "function",
  auto = "boolean",
  whole = "boolean",
  lenient = "boolean",
}

local OPTION_FIELDS = {
  help = "string",
  default = "string|number|boolean",
  type = "string",
  choices = "table",
  value = "string",
  short = "string",
  bare = "boolean",
}

---@type table<jitprof.Recipe, true>
local checked = setmetatable({}, { __mode = "k" })
-- The files that are being loaded. A search skips them, so that a site's "hotspot" can extend the
-- next recipe of that name.
---@type table<string, true>
local being_extended = {}
-- The sources of the recipes that were named by a path, here or on the machine that sent them.
---@type table<string, string>
local read_by_path, adopted = {}, {}

---@param name any
---@param option any
---@return string?
local function check_option(name, option)
  if type(name) ~= "string" or not name:find "^%l[%l%d_]*$" then
    return "its name must be lower-case letters, digits and underscores"
  elseif type(option) ~= "table" or option.help == nil then
    return 'it must be a table such as { default = 1, help = "…" }'
  end
  local problem = tables.check_fields(option, OPTION_FIELDS)
  if not problem and not flags.type_of(option) then
    return ("there is no type '%s'"):format(option.type)
  end
  return problem
end

---@param definition any
---@return string?
local function check_definition(definition)
  if type(definition) ~= "table" then
    return "jp.recipe takes a table"
  end
  local problem = tables.check_fields(definition, FIELDS)
  if problem then
    return problem
  elseif not definition.summary then
    return "the field 'summary' is missing"
  elseif not (definition.run or definition.choose or definition.main or definition.extends) then
    return "the field 'run' is missing"
  elseif (definition.before or definition.after) and not definition.extends then
    return "'before' and 'after' need 'extends'"
  elseif definition.check_main and not definition.main then
    return "'check_main' needs 'main'"
  elseif definition.extends and (definition.main or definition.choose) then
    return "'extends' cannot be combined with 'main' or 'choose'"
  end
  for name, option in pairs(definition.options or {}) do
    problem = check_option(name, option)
    if problem then
      return ("option '%s': %s"):format(name, problem)
    end
  end
  for _, name in ipairs(definition.common_options or {}) do
    if not definition.extends and not (definition.options or {})[name] then
      return ("'common_options' names '%s', which is not in 'options'"):format(name)
    end
  end
end

---@param definition jitprof.Recipe
---@return jitprof.Recipe
function recipe.define(definition)
  local problem = check_definition(definition)
  if problem then
    error(problem, 0)
  end
  checked[definition] = true
  return definition
end

---@return string[]
function recipe.names()
  local names = {}
  for _, path in ipairs(embedded.list "recipes/") do
    names[path:match "([^/]+)%.lua$"] = true
  end
  for _, name in ipairs(site.names()) do
    names[name] = true
  end
  return tables.sorted_keys(names)
end

---@param word string
---@param name string
---@return jitprof.RecipeFile?
local function built_in(word, name)
  local source = embedded.read("recipes/" .. name .. ".lua")
  if not source then
    return nil
  end
  return { name = word, source = source, chunk = "recipes/" .. name .. ".lua", is_built_in = true }
end

---A word with a slash or ".lua" in it is a path; any other is a site's or a built-in name.
---@param word string
---@return jitprof.RecipeFile
function recipe.find(word)
  if not word:find "/" and not word:find "%.lua$" then
    local path, carried = site.find(word, being_extended)
    if path then
      return { name = word, source = carried or assert(fs.read(path, SIZE_LIMIT)), chunk = path }
    end
    local stock = built_in(word, word:lower())
    if stock then
      return stock
    end
    local names = recipe.names()
    local remedy = spelling.suggest(word, names)
      or ("the recipes are " .. table.concat(names, ", "))
    errors.usage("no-such-recipe", ('there is no recipe "%s"'):format(word), remedy)
  end

  local source, problem = adopted[word], nil
  if not source then
    source, problem = fs.read(word, SIZE_LIMIT)
  end
  if source then
    read_by_path[word] = source
    return { name = word, source = source, chunk = word }
  end
  local name = word:gsub("^%./", ""):match "^recipes/([^/]+)%.lua$"
  local stock = name and errors.is(problem, "ENOENT") and built_in(word, name)
  if not stock then
    errors.usage(
      "no-such-recipe",
      assert(problem).message,
      "`jitprof recipes` lists the built-in ones"
    )
  end
  console.say(("%s is not on disk; using the built-in recipe %s"):format(word, name))
  ---@cast stock jitprof.RecipeFile
  read_by_path[word] = stock.source
  return stock
end

---What another machine needs to find the same recipes: those that were named by a path so far, and
---all of the site's, among which a recipe may choose. Each is a name (or ""), a path and a source.
---@return string[]
function recipe.to_carry()
  local list = {}
  local function add(...)
    table.move({ ... }, 1, 3, #list + 1, list)
  end
  for path, source in pairs(read_by_path) do
    add("", path, source)
  end
  for _, name in ipairs(site.names()) do
    for _, path in ipairs(site.find_all(name)) do
      local source = fs.read(path, SIZE_LIMIT)
      if source then
        add(name, path, source)
      end
    end
  end
  return list
end

---@param list string[] from another machine's `to_carry`
function recipe.adopt(list)
  for index = 1, #list, 3 do
    local name, path, source = table.unpack(list, index, index + 2)
    if name == "" then
      adopted[path] = source
    else
      table.insert(site.carried, { name = name, path = path, source = source })
    end
  end
end

---@param file jitprof.RecipeFile
---@param definition jitprof.Recipe
---@return jitprof.Recipe
local function extend(file, definition)
  if being_extended[file.chunk] then
    errors.fail("broken-recipe", file.chunk .. " extends itself", "correct its `extends`")
  end
  being_extended[file.chunk] = true
  local _ <close> = handle.on_close(function()
    being_extended[file.chunk] = nil
  end)
  local base_file = recipe.find(definition.extends)
  local base = recipe.load(base_file)
  if base.main then
    errors.fail(
      "broken-recipe",
      ("%s: %s takes no capture, and cannot be extended"):format(file.chunk, base_file.name),
      "copy it with `jitprof show`"
    )
  end
  return extension.compose(definition, base, base_file)
end

---@param file jitprof.RecipeFile
---@return jitprof.Recipe
function recipe.load(file)
  if not file.is_built_in then
    signatures.enforce()
  end
  -- An editor's byte order mark, or a "#!" line, which must still count as a line.
  local source = native_text.without_mark(file.source):gsub("^#[^\n]*", "")
  local chunk, result = load(source, "@" .. file.chunk, "t")
  if chunk then
    result = select(2, errors.try(chunk))
  end
  if checked[result] then
    local definition = result --[[@as jitprof.Recipe]]
    return definition.extends and extend(file, definition) or definition
  end
  local problem = "it must end with `return jp.recipe { … }`"
  if type(result) == "string" or errors.is(result) then
    problem = tostring(result)
  end
  if not problem:find "^[^\n]-:%d+:" then
    problem = file.chunk .. ": " .. problem
  end
  return errors.fail(
    "broken-recipe",
    problem,
    "correct the recipe; `jitprof show native` prints one that works"
  ) --[[@as any]]
end

---The recipe that is to run on a target, with its default options: `file` itself unless it chooses.
---@param file jitprof.RecipeFile
---@param definition jitprof.Recipe
---@param target jitprof.Target
---@param argv string[]? of a command that is yet to start
---@return jitprof.RecipeFile chosen
---@return jitprof.Recipe
---@return table options
function recipe.choose(file, definition, target, argv)
  if definition.choose then
    file = recipe.find(definition.choose(target, argv))
    local chosen = recipe.load(file)
    definition = extension.around_choice(definition, chosen.otherwise or chosen, file)
  end
  return file, definition, flags.parse({ recipe.flags(definition) }, {}).values[1]
end

---What a recipe calls the runtime of a process.
---@param definition jitprof.Recipe
---@param process jitprof.Process|false false for a command that is yet to start
---@return string?
function recipe.runtime_of(definition, process)
  if type(definition.runtime) == "function" then
    return process and definition.runtime(process) or "native"
  end
  return definition.runtime --[[@as string?]]
end

---Makes reading an option that the recipe does not declare an error.
---@param definition jitprof.Recipe
---@param options table
---@return table
function recipe.guard_options(definition, options)
  local declared = definition.options or {}
  return setmetatable(options, {
    __index = function(_, name)
      if not declared[name] then
        local hint = spelling.suggest(tostring(name), tables.sorted_keys(declared))
        error(("there is no option '%s'; %s"):format(name, hint or "declare it in `options`"), 2)
      end
    end,
  })
end

---@param definition {options: table<string, jitprof.Option>?}
---@return jitprof.Flag[]
function recipe.flags(definition)
  local list = {}
  for _, name in ipairs(tables.sorted_keys(definition.options or {})) do
    table.insert(list, setmetatable({ name = name }, { __index = definition.options[name] }))
  end
  return list
end

return recipe
