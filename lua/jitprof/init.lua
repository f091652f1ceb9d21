-- What nearly every recipe needs: `local jp = require "jitprof"`.
local console = require "jitprof.base.console"
local errors = require "jitprof.errors"
local naming_flags = require "jitprof.target.naming_flags"
local recipe = require "jitprof.recipe"
local site = require "jitprof.recipe.site"
local task = require "jitprof.task"

local jp = {}

jp.version = "0.1.0"

---Checks a recipe's definition. A recipe file returns the result.
---@param definition jitprof.Recipe
---@return jitprof.Recipe
function jp.recipe(definition)
  return recipe.define(definition)
end

---For a recipe with `main`: adds to its options `pid`, `pod`, `container`, `runtime_root` and
---`host_root`, as `jitprof run` has them. The values can be given to `target.resolve`.
---@param options table<string, jitprof.Option>
---@return table<string, jitprof.Option> options
function jp.with_target_options(options)
  for _, flag in ipairs(naming_flags) do
    options[flag.name] = options[flag.name]
      or { help = flag.help, type = flag.type, value = flag.value, short = flag.short }
  end
  return options
end

---Loads a recipe by its name or path.
---@param name string
---@return jitprof.Recipe
function jp.load_recipe(name)
  return recipe.load(recipe.find(name))
end

---The usable recipes of `JITPROF_PATH` and /etc/jitprof/recipes. It warns of broken ones.
---@return {name: string, recipe: jitprof.Recipe}[]
function jp.site_recipes()
  local usable = {}
  for _, name in ipairs(site.names()) do
    local loaded, problem = errors.attempt(jp.load_recipe, name)
    usable[#usable + 1] = loaded and { name = name, recipe = loaded }
    if problem then
      console.say(("warning: the recipe %s is left out: %s"):format(name, errors.describe(problem)))
    end
  end
  return usable
end

---Takes one capture, as `jitprof run` does, and returns its bundle. Ctrl-C ends sampling early.
---@param target integer|string|jitprof.Process|jitprof.Candidate a pid, a pod's name or a process
---@param settings jitprof.CaptureSettings?
---@return jitprof.Bundle
function jp.capture(target, settings)
  return require("jitprof.capture.scripted").capture(target, settings or {})
end

---Checks whether `jp.capture` would work, and changes nothing. It raises the first refusal, or
---returns the warnings.
---@param target integer|string|jitprof.Process|jitprof.Candidate as for `jp.capture`
---@param settings jitprof.CaptureSettings?
---@return jitprof.Error[] warnings
function jp.check(target, settings)
  return require("jitprof.capture.scripted").check(target, settings or {})
end

---What `jitprof ps` lists, busiest first. It takes half a second, to measure CPU use.
---@param options {all: boolean?, runtime_root: string?}? `all` lists every process
---@return jitprof.Candidate[]
function jp.ps(options)
  return require("jitprof.target.candidates").list(options)
end

---The pods on this node, by name, each with its `containers`.
---@return {namespace: string?, name: string, containers: jitprof.Container[]}[]
function jp.pods()
  return require("jitprof.capture.scripted").pods()
end

---Ends the run with exit status 3, because a prerequisite is missing.
---@param code string a stable name for the cause, in kebab-case
---@param message string
---@param remedy string? the exact flag or command that helps
function jp.refuse(code, message, remedy)
  errors.refuse(code, message, remedy)
end

---Tells the user something, on stderr. Control characters are escaped.
---@param message string
function jp.say(message)
  console.say(message)
end

---Writes a result to stdout, as it is. Pass a target's text through `text.printable` first.
---@param result string
function jp.print(result)
  console.print(result)
end

---Runs `body` alongside the caller. Closing the task cancels it.
---@param body function
---@param ... any passed to `body`
---@return jitprof.Task
function jp.spawn(body, ...)
  return task.spawn(body, ...)
end

---Waits, while other tasks and the sampling go on.
---@param seconds number
function jp.sleep(seconds)
  task.sleep(seconds)
end

return jp
