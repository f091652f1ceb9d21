-- Follows frame pointers, while jitprof's agent reports compiled code from inside the JVM.
local jp = require "jitprof"
local agent = require "jitprof.hotspot.agent"
local attach = require "jitprof.hotspot.attach"
local hotspot = require "jitprof.hotspot"

return jp.recipe {
  summary = "What `hotspot --mode agent` runs: loads an agent into the JVM to name its code",
  runtime = "hotspot",
  matches = hotspot.matches,
  version = hotspot.version,
  auto = false,
  options = {
    attach_timeout = { type = "duration", default = "30s", help = "how long to wait for the JVM" },
  },

  check = function(target)
    return { attach.obstacle(target) }
  end,

  run = function(capture, _, options)
    -- The agent lists the code so far, and from then on each change with its time.
    local agents <close> = agent.new(capture, options.attach_timeout)
    agents:start()

    capture:start { unwind = "frame-pointer" }
    while capture:is_sampling() do
      agents:start() -- A launched JVM, or a child, comes later.
      jp.sleep(0.1)
    end

    agents:stop()
    agents:state_gaps()
  end,
}
