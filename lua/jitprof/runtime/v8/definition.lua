-- Node.js. V8 adds each function to its perf map or jitdump as it compiles it.
local errors = require "jitprof.errors"
local jitdump = require "jitprof.jitdump"
local perfmap = require "jitprof.perfmap"

---@param process jitprof.Process
---@return jitprof.Error
local function missing_map(process)
  return errors.new(
    "perf-map-missing",
    ("pid %d writes no perf map or jitdump, so its JIT code has no names"):format(process.pid),
    "restart Node.js with --perf-basic-prof, for example in NODE_OPTIONS, and a writable /tmp"
  )
end

---@type jitprof.Runtime
return {
  name = "node",
  causes = { "perf-map-missing" },

  matches = function(process)
    local program = (process:executable() or ""):match "([^/ ]*)[^/]*$"
    return program == "node" or program == "nodejs" or process:has_library "libnode"
  end,

  check = function(process)
    if not perfmap.exists(process) and not jitdump.exists(process) then
      return missing_map(process)
    end
  end,

  follow = function(capture, process, _, sampled)
    if not perfmap.follow_one(capture, process, sampled) then
      capture:degrade_for(process, missing_map(process))
    end
  end,
}
