-- Walks a JVM's stacks by its own description of itself, with no flag, signal or attach. The other
-- two modes name only the compiled method at the top of each stack.
local jp = require "jitprof"
local openj9 = require "jitprof.openj9"

local runtime = assert(require("jitprof.runtime").named "openj9")

---@param options table
---@return jitprof.SampleSettings
local function sampling(options)
  if options.mode == "perfmap" then
    return { unwind = "stack-copy", stop_at_jit = true }
  end
  return { unwind = "stack-copy", runtimes = { openj9 = options }, lines = options.lines }
end

---With -XX:+PerfTool the JVM adds a line to /tmp/perf-PID.map for each method that it compiles, so
---the map is read as it grows.
---@param capture jitprof.Capture
---@param options table
local function profile_with_map(capture, options)
  openj9.note_limits(capture)
  local maps <close> = openj9.follow_maps(capture)
  capture:sample(sampling(options))

  -- Only a launched command can get this far without a map.
  if maps:close() == 0 then
    capture:degrade(openj9.missing_map(capture.target))
  end
end

return jp.recipe {
  summary = "On-CPU profile of an OpenJ9 (IBM Semeru) JVM, with Java names",
  runtime = "openj9",
  matches = openj9.matches,
  version = openj9.version,
  options = runtime.options,
  sampling = sampling,

  check = function(target, options)
    local obstacle = runtime.check(target, options)
    if obstacle and options.mode ~= "outside" then
      jp.refuse(obstacle.code, obstacle.message, obstacle.remedy)
    end
    return { obstacle }
  end,

  run = function(capture, _, options)
    if options.lines and options.mode ~= "outside" then
      capture:note("no-lines", "source lines are found only with --mode outside", "--mode outside")
    end
    if options.mode == "perfmap" then
      return profile_with_map(capture, options)
    end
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
