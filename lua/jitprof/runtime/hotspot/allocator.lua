-- What can keep probes out of HotSpot's allocator, and what to do then.
local errors = require "jitprof.errors"
local hotspot = require "jitprof.runtime.hotspot"
local procfs = require "jitprof.process.procfs"

local allocator = {}

local USE_JFR = "have JFR sample allocations: jcmd %d JFR.start settings=profile"

---@param process jitprof.Process
---@return string
local function how_to_get_symbols(process)
  local major = (hotspot.version(process) or ""):match "^%d+" or "N"
  local remedy = "install openjdk-%s-dbg (Debian, Ubuntu) or java-%s-openjdk-headless-debuginfo "
    .. "(RHEL, Fedora) of exactly this JVM's version, in its container or on the node; or unpack "
    .. "it anywhere, and give its usr/lib/debug with --debug-dir"
  return remedy:format(major, major == "8" and "1.8.0" or major)
end

---@param process jitprof.Process
---@param problem jitprof.Error from the reader in C
---@return jitprof.Error?
function allocator.explain(process, problem)
  local message = ("the JVM (pid %d) cannot be probed: %s"):format(process.pid, problem.message)
  if problem.code == "symbols-missing" then
    return errors.new("jvm-stripped", message, how_to_get_symbols(process))
  elseif problem.code == "unsupported" then
    return errors.new("probes-unavailable", message, USE_JFR:format(process.ns_pid))
  end
end

---Finds what a capture would, and puts no probe anywhere.
---@param process jitprof.Process
---@param debug_dirs string[]
---@return jitprof.Error? problem as the reader in C gives it
function allocator.try(process, debug_dirs)
  local jvm <close> = hotspot.open(process)
  local library = procfs.maps_of(process:read "maps" or "", "libjvm.so")[1]
  if jvm and library then
    return select(2, jvm:can_be_probed(library.path, table.unpack(debug_dirs)))
  end
end

return allocator
