-- jitprof eval
local console = require "jitprof.base.console"
local display = require "jitprof.cli.repl.display"
local errors = require "jitprof.errors"
local json = require "jitprof.json"
local naming_flags = require "jitprof.target.naming_flags"
local shell = require "jitprof.cli.repl.shell"
local usage = require "jitprof.cli.usage"

local USAGE = {
  synopsis = "eval CODE [TARGET] [options]",
  summary = "Runs Lua, with the globals of `repl`, and prints the result.",
  least = 1,
  flags = { { name = "json", default = false, help = "print JSON" }, table.unpack(naming_flags) },
}

---@param chunk function
---@param as_json boolean
local function print_results(chunk, as_json)
  local results = table.pack(chunk())
  if results[1] == nil and errors.is(results[2]) then
    error(results[2], 0)
  end
  for index = 1, results.n do
    local value = results[index]
    if as_json then
      console.print(json.encode(display.plain(value), { pretty = true }) .. "\n")
    elseif value ~= nil and (type(value) ~= "table" or next(value) ~= nil) then
      console.print(display.format(value))
    end
  end
end

---@param arguments string[]
return function(arguments)
  local options, words = usage.parse(USAGE, arguments)
  if not options then
    return
  end
  local opened <close> = shell.open(options, false)
  local chunk, problem = opened:compile(words[1], "eval")
  if not chunk then
    errors.usage("bad-usage", tostring(problem), "give Lua as one argument, in single quotes")
  end
  local outcome = opened:run(print_results, chunk, options.json)
  if not outcome[1] then
    error(outcome[2], 0)
  end
end
