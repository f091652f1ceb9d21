-- Whether a JVM is in a state to answer.
local cgroup = require "jitprof.cgroup"
local errors = require "jitprof.errors"
local findings = require "jitprof.runtime.hotspot.findings"
local fs = require "jitprof.fs"

local liveness = {}

---@param process jitprof.Process
---@return boolean
local function is_frozen(process)
  local group = cgroup.of(process)
  local v1, v2 = group:directory "freezer", group:directory "unified"
  return (v1 and fs.read(v1 .. "/freezer.state") or "THAWED"):find "^THAWED" == nil
    or (v2 and fs.read(v2 .. "/cgroup.events") or ""):find "frozen 1" ~= nil
end

---Raises if the JVM has exited, or is stopped or frozen. A stopped JVM would act on a request long
---after we have cleaned up.
---@param process jitprof.Process
function liveness.check_running(process)
  if not process:running() then
    findings.give_up(
      process,
      "jvm-exited",
      "exited before it had named its methods",
      "start a short-lived JVM with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit"
    )
  elseif (process:state() or ""):find "^[Tt]" then
    findings.give_up(process, "jvm-stopped", "is stopped", "resume it: kill -CONT " .. process.pid)
  elseif is_frozen(process) then
    findings.give_up(process, "jvm-stopped", "is frozen", "resume its container")
  end
end

---@param process jitprof.Process
---@return jitprof.Root
function liveness.open_root(process)
  local root, problem = errors.attempt(process.root, process)
  if not root then
    liveness.check_running(process)
    error(problem, 0)
  end
  return root
end

return liveness
