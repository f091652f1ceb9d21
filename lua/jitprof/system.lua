--- Facts about this machine and about jitprof's own process.
local fs = require "jitprof.fs"
local native = require "jitprof.native.system"

local system = {}

--- The kernel's names for itself and the machine.
---@return jitprof.Uname
function system.uname()
  return native.uname()
end

--- jitprof's own pid.
---@return integer
function system.pid()
  return native.facts().pid
end

--- The effective user id.
---@return integer
function system.uid()
  return native.facts().uid
end

--- The effective group id.
---@return integer
function system.gid()
  return native.facts().gid
end

--- The number of clock ticks per second, the unit of CPU times in /proc.
---@return integer
function system.clock_ticks()
  return native.facts().clock_ticks
end

--- The size of a memory page in bytes.
---@return integer
function system.page_size()
  return native.facts().page_size
end

--- The number of CPUs that are online.
---@return integer
function system.cpu_count()
  return native.cpu_count()
end

--- The bytes of memory that the machine can still give out without swapping.
---@return integer?
function system.available_memory()
  local kilobytes = (fs.read "/proc/meminfo" or ""):match "MemAvailable:%s*(%d+)"
  return kilobytes and math.tointeger(tonumber(kilobytes)) * 1024
end

--- The random identifier that the kernel generates at each boot.
---@return string?
function system.boot_id()
  return (fs.read "/proc/sys/kernel/random/boot_id" or ""):match "%S+"
end

--- Nanoseconds since 1970.
---@return integer
function system.realtime()
  return native.clock "realtime"
end

--- When the machine started, in nanoseconds since 1970.
---@return integer
function system.booted_at()
  return native.clock "realtime" - native.clock "boot"
end

--- Whether stdin (0), stdout (1) or stderr (2) is a terminal.
---@param fd integer
---@return boolean
function system.is_terminal(fd)
  return native.terminal_size(fd) ~= nil
end

--- The columns of the terminal at descriptor 0, 1 or 2; nil if it is none, or does not say.
---@param fd integer
---@return integer?
function system.terminal_width(fd)
  local columns = native.terminal_size(fd)
  return columns ~= 0 and columns or nil
end

--- The rows of that terminal; nil if it is none, or does not say.
---@param fd integer
---@return integer?
function system.terminal_height(fd)
  local _, rows = native.terminal_size(fd)
  return rows ~= 0 and rows or nil
end

--- A copy of the environment variables.
---@return table<string, string>
function system.environment()
  return native.environment()
end

--- The CPU time and memory that jitprof itself has used, over all its threads.
---@return jitprof.Usage
function system.usage()
  return native.usage()
end

return system
