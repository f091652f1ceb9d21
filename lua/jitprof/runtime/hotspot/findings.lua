-- What the ways of asking a JVM for its names all have to say.
local errors = require "jitprof.errors"

local findings = {}

---@param process jitprof.Process
---@param code string
---@param problem string what is wrong with the JVM, to follow its name
---@param remedy string
---@return jitprof.Error
function findings.about(process, code, problem, remedy)
  return errors.new(code, ("the JVM (pid %d) %s"):format(process.pid, problem), remedy)
end

---Raises what `about` returns.
---@param process jitprof.Process
---@param code string
---@param problem string
---@param remedy string
function findings.give_up(process, code, problem, remedy)
  error(findings.about(process, code, problem, remedy), 0)
end

---@param process jitprof.Process
---@param seconds number
function findings.time_out(process, seconds)
  findings.give_up(
    process,
    "attach-timeout",
    ("did not answer within %g s"):format(seconds),
    ("it may be short of CPU: try --attach-timeout %.0f"):format(math.max(4 * seconds, 60))
  )
end

---@param process jitprof.Process
---@param seconds number
---@return jitprof.Error
function findings.no_turn(process, seconds)
  return findings.about(
    process,
    "attach-timeout",
    ("was not asked, as another jitprof was attaching in its /tmp for all of %g s"):format(seconds),
    "try again when that one has ended, or raise --attach-timeout"
  )
end

---@return jitprof.Error
function findings.no_jvm()
  return errors.new(
    "jvm-exited",
    "no HotSpot JVM ran for long enough to name its methods",
    "if the command runs something else, use the recipe native or node"
  )
end

---@param alternative string? a remedy that needs no restart
---@return jitprof.Error
function findings.no_frame_pointers(alternative)
  return errors.new(
    "no-frame-pointers",
    "this JVM keeps no frame pointers: self time is right, but callers are missing or wrong",
    (alternative and alternative .. ", or " or "") .. "restart it with -XX:+PreserveFramePointer"
  )
end

return findings
