-- Any runtime that has no folder of its own, but writes a perf map or a jitdump.
local jitdump = require "jitprof.jitdump"
local perfmap = require "jitprof.perfmap"

---@type jitprof.Runtime
return {
  name = "other",
  is_fallback = true,

  matches = function(process)
    return perfmap.exists(process) or jitdump.exists(process)
  end,

  follow = function(capture, process, _, sampled)
    perfmap.follow_one(capture, process, sampled)
  end,
}
