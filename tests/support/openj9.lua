-- The real OpenJ9 that OPENJ9_HOME names. No package has one, so even CI skips its tests.
local fs = require "jitprof.fs"
local pod = require "tests.support.pod"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local openj9 = {}

function openj9.home()
  local home = os.getenv "OPENJ9_HOME" or ""
  if home == "" then
    t.skip "needs a real OpenJ9 JDK in OPENJ9_HOME"
  end
  return assert(fs.realpath(home))
end

-- A command with the workloads on its class path. `flags` is a list for the JVM, and the class and
-- its arguments follow.
function openj9.java(flags, ...)
  local argv = { openj9.home() .. "/bin/java", "-Xmx128m", "-cp", workloads.folder }
  table.move(flags, 1, #flags, #argv + 1, argv)
  for _, word in ipairs { ... } do
    table.insert(argv, tostring(word))
  end
  return argv
end

-- Like pod.start, in a pod that has the JDK at the same path.
function openj9.start_pod(options)
  options.binds = { openj9.home(), table.unpack(options.binds or {}) }
  return pod.start(options)
end

return openj9
