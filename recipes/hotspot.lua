-- Walks a JVM's stacks by its own description of itself. Nothing is done to the JVM, unless --mode
-- asks for the recipe hotspot-agent or hotspot-perfmap.
local jp = require "jitprof"
local hotspot = require "jitprof.hotspot"

---@param options table
---@return jitprof.SampleSettings
local function sampling(options)
  return { unwind = "stack-copy", hotspot = true, lines = options.lines }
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
    lines = { default = false, help = "add source lines to Java frames" },
    attach_timeout = { type = "duration", default = "30s", help = "wait for a JVM's answer" },
  },

  check = function(target, options)
    if options.mode ~= "outside" then
      return jp.load_recipe("hotspot-" .. options.mode).check(target, options)
    end
    return { (hotspot.survey(target)) }
  end,

  run = function(capture, target, options)
    if options.mode ~= "outside" then
      if options.lines then
        capture:note("no-lines", "only a walk from outside finds source lines", "--mode outside")
      end
      return jp.load_recipe("hotspot-" .. options.mode).run(capture, target, options)
    end

    -- If the JVM cannot be read, its native code still can, and an agent may be logging names.
    local obstacle, describes_all_code = hotspot.survey(target)
    if obstacle then
      capture:degrade(obstacle)
      hotspot.follow_agent_log(capture, target)
    elseif options.lines and not describes_all_code then
      capture:note(
        "no-lines",
        "without DebugNonSafepoints, a compiled method has a line only where it calls another",
        "start the JVM with -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints"
      )
    end

    capture:sample(sampling(options))
  end,
}
