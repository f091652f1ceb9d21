-- Follows frame pointers, and names compiled code from `jcmd Compiler.perfmap`.
local jp = require "jitprof"
local attach = require "jitprof.hotspot.attach"
local hotspot = require "jitprof.hotspot"
local snapshots = require "jitprof.hotspot.snapshots"

return jp.recipe {
  summary = "What `hotspot --mode perfmap` runs: attaches, and has the JVM list its code",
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
    -- A map has no times, so from here on jitprof watches for when the JVM frees code.
    local maps <close> = snapshots.new(capture, options.attach_timeout)

    -- Sampling starts at once: a JVM that is short of CPU takes seconds to answer.
    capture:start { unwind = "frame-pointer" }

    -- The map before. A launched JVM is asked again and again, as it will be gone afterwards.
    local meanwhile <close> = jp.spawn(function()
      repeat
        if maps:is_due() then
          maps:take()
        end
        jp.sleep(0.05)
      until not (capture.launched and capture:is_sampling())
    end)

    capture:wait()
    meanwhile:wait(0.1)
    if not meanwhile:done() then
      jp.say "Sampling is done. Waiting for the JVM to name its methods..."
    end
    meanwhile:wait()

    -- The map after names what was compiled meanwhile, and shows what has stayed in place.
    maps:take()
    maps:state_gaps()
  end,
}
