-- jitprof agent
local console = require "jitprof.base.console"
local embedded = require "jitprof.native.embedded"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local usage = require "jitprof.cli.usage"

local USAGE = {
  synopsis = "agent FILE",
  summary = "Writes the HotSpot agent to a new file, for `java -agentpath:FILE`.",
  least = 1,
}

---@param arguments string[]
return function(arguments)
  local options, words = usage.parse(USAGE, arguments)
  if not options then
    return
  end
  local path = words[1]
  local file <close>, problem = fs.open(path, "x")
  if errors.is(problem, "EEXIST") then
    errors.usage("output-exists", path .. " exists already", "remove it, or choose another name")
  end
  local written, failure = pcall(assert(file, problem).write, file, embedded.read "agent.so")
  if not written then
    fs.remove(path)
    error(failure, 0)
  end
  fs.set_permissions(path, tonumber("644", 8)) -- The JVM is seldom root's.
  console.say(("Wrote the agent. Start the JVM with -agentpath:%s"):format(fs.realpath(path)))
end
