-- The command line: picks a command, and turns its outcome into an exit status.
local console = require "jitprof.base.console"
local destination = require "jitprof.report.destination"
local errors = require "jitprof.errors"
local flags = require "jitprof.cli.flags"
local jp = require "jitprof"
local scratch = require "jitprof.bundle.scratch"
local spelling = require "jitprof.base.spelling"
local task = require "jitprof.task"

local cli = {}

-- Each is a module, by default cli.commands.NAME: a function from arguments to an exit status.
local COMMANDS = {
  { "run", "RECIPE TARGET", "profile a target, and save a bundle" },
  { "check", "RECIPE TARGET", "say whether that would work, and change nothing" },
  { "ps", "", "list what can be profiled on this node" },
  { "report", "INPUT", "print the profile in a bundle, store or perf.data" },
  { "diff", "BEFORE AFTER", "show what got hotter or colder" },
  { "verify", "BUNDLE", "check that a bundle is complete and unchanged" },
  { "push", "BUNDLE URL", "send a bundle to Pyroscope or an OTLP receiver" },
  { "recover", "DIR", "finish and clean up a capture that was cut off" },
  { "fetch", "NODE:PATH", "download a bundle that --kube left on a node" },
  { "repl", "[TARGET]", "open a Lua prompt" },
  { "eval", "CODE [TARGET]", "run Lua code, and print its result" },
  { "stubs", "DIR", "write the Lua API's types, for an editor" },
  { "recipes", "", "list the recipes" },
  { "show", "RECIPE", "print a recipe, to read or to copy" },
  {
    "agent",
    "FILE",
    "write the HotSpot agent, for java -agentpath",
    module = "runtime.hotspot.write_agent",
  },
}

local INTRODUCTION = [[
jitprof shows where Java, .NET, Python, Node.js, Go and native code spends time.
Give --help after a command or a recipe to see its options.

Usage:
]]

local EXAMPLES = [[

Examples:
  jitprof run auto --pod shop/checkout -d 30
  jitprof run auto --kube deploy/checkout -n shop
  jitprof run auto -- xz -k big.log
]]

---@return string
local function help()
  local lines = {}
  for _, command in ipairs(COMMANDS) do
    local synopsis = command[1] .. " " .. command[2]
    table.insert(lines, ("  jitprof %-20s %s\n"):format(synopsis, command[3]))
  end
  return INTRODUCTION .. table.concat(lines) .. EXAMPLES
end

---@param arguments string[]
---@return integer?
local function dispatch(arguments)
  local word, names = arguments[1], {}
  if not word then
    io.stderr:write(help())
    return 2
  elseif word == "remote-side" then
    return require "jitprof.cli.commands.remote-side" { table.unpack(arguments, 2) }
  end
  destination.check()
  local wants_help = flags.asks_for_help(word) or word == "help"
  if wants_help and arguments[2] and not arguments[2]:find "^%-" then
    local topic = { table.unpack(arguments, 2) }
    table.insert(topic, word == "help" and "--help" or word)
    return dispatch(topic)
  elseif wants_help then
    return console.print(help())
  elseif word == "--version" then
    return console.print("jitprof " .. jp.version .. "\n")
  end
  for index, command in ipairs(COMMANDS) do
    names[index] = command[1]
    if word == command[1] then
      return require("jitprof." .. (command.module or ("cli.commands." .. word))) {
        table.unpack(arguments, 2),
      }
    end
  end
  local remedy = spelling.suggest(word, names) or "`jitprof --help` lists the commands"
  return errors.usage("bad-usage", ('there is no command "%s"'):format(word), remedy)
end

---@param arguments string[]
---@return integer status
function cli.main(arguments)
  local finished, result = pcall(task.main, function()
    return dispatch(arguments)
  end)
  scratch.remove_all()
  local unwritten = console.finish()
  if finished and unwritten then
    console.say("jitprof: " .. errors.describe(unwritten))
    if result and result ~= 0 then
      return result
    end
    return unwritten.status
  elseif finished then
    return result or 0
  elseif console.has_lost_reader(result) then
    return 0
  end
  console.say("jitprof: " .. errors.describe(result))
  return errors.is(result) and result.status or 1
end

return cli
