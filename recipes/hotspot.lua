-- Walks a JVM's stacks by its own description of itself. Nothing is done to the JVM, unless --mode
-- asks for the recipe hotspot-agent or hotspot-perfmap.
local jp = require "jitprof"

local hotspot = assert(require("jitprof.runtime").named "hotspot")

---@param options table
---@return jitprof.SampleSettings
local function sampling(options)
  return { unwind = "stack-copy", runtimes = { hotspot = options }, lines = options.lines }
end

return jp.recipe {
  summary = "On-CPU profile of a HotSpot JVM (OpenJDK, Temurin, Corretto), with Java names",
  runtime = "hotspot",
  matches = hotspot.matches,
  version = hotspot.version,
  sampling = sampling,
  options = {
    mode = {
      default = "outside",
      choices = { "outside", "agent", "perfmap" },
      help = "how to get the stacks; agent and perfmap attach to the JVM",
    },
    lines = hotspot.options.lines,
    attach_timeout = { type = "duration", default = "30s", help = "how long to wait for the JVM" },
  },
  common_options = { "lines", "mode" },

  check = function(target, options)
    if options.mode ~= "outside" then
      return jp.load_recipe("hotspot-" .. options.mode).check(target, options)
    end
    return { hotspot.check(target, options) }
  end,

  run = function(capture, target, options)
    if options.mode ~= "outside" then
      if options.lines then
        capture:note(
          "no-lines",
          "source lines are found only with --mode outside",
          "--mode outside"
        )
      end
      return jp.load_recipe("hotspot-" .. options.mode).run(capture, target, options)
    end
    capture:sample(sampling(options))
  end,
}
