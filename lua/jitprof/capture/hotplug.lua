-- Finds the CPUs that a capture did not sample because they came online after its start.
local fs = require "jitprof.fs"
local procfs = require "jitprof.process.procfs"

local hotplug = {}

local CPUS = "/sys/devices/system/cpu/"

---Each online CPU, with a number that changes whenever it comes online: the kernel makes its
---`topology` folder anew then, so even a moment offline shows.
---@return table<integer, integer>
function hotplug.snapshot()
  local online = {}
  for cpu in pairs(procfs.cpus(fs.read(CPUS .. "online") or "")) do
    local topology = fs.stat(("%scpu%d/topology"):format(CPUS, cpu))
    online[cpu] = topology and topology.inode or 0
  end
  return online
end

---@param before table<integer, integer> a snapshot from before the events were opened
---@param per_thread boolean a thread's events survive when a CPU goes offline; a cgroup's do not
---@return integer[]? nil if there are none
function hotplug.unsampled_since(before, per_thread)
  local unsampled = {}
  for cpu, arrival in pairs(hotplug.snapshot()) do
    if not before[cpu] or (before[cpu] ~= arrival and not per_thread) then
      table.insert(unsampled, cpu)
    end
  end
  table.sort(unsampled)
  return unsampled[1] and unsampled
end

return hotplug
