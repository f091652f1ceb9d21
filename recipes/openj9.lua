-- Names compiled methods from the JVM's perf map as it grows or, with --mode headers, from its
-- memory. Written from OpenJ9's source code, and tested against a stand-in only.
local jp = require "jitprof"

local openj9 = assert(require("jitprof.runtime").named "openj9")

---@param options table
---@return jitprof.SampleSettings
local function sampling(options)
  return { unwind = "stack-copy", stop_at_jit = true, runtimes = { openj9 = options } }
end

return jp.recipe {
  summary = "On-CPU profile of an OpenJ9 (IBM Semeru) JVM that runs with -XX:+PerfTool",
  runtime = "openj9",
  matches = openj9.matches,
  version = openj9.version,
  options = openj9.options,
  sampling = sampling,

  check = function(target, options)
    local obstacle = openj9.check(target, options)
    if obstacle then
      jp.refuse(obstacle.code, obstacle.message, obstacle.remedy)
    end
  end,

  run = function(capture, _, options)
    capture:sample(sampling(options))
    if not capture:has_met "openj9" then
      capture:degrade(
        "jvm-exited",
        "no OpenJ9 JVM ran for long enough to name its methods",
        "if the command runs something else, use the recipe auto"
      )
    end
  end,
}
