--- How much memory BOLT may take on a host that has other work to do.
local cgroup = require "jitprof.cgroup"
local errors = require "jitprof.errors"
local process = require "jitprof.process"
local system = require "jitprof.system"

local memory = {}

-- What counts as available is largely the page cache, which the host's services are using.
local PARTS = 4
local MODEST = 512 << 20

--- A quarter of what the host, and jitprof's cgroup, can still give. Refuses if either is unknown.
---@return integer bytes
function memory.allowance()
  local available, group = system.available_memory(), cgroup.of(process.self()):memory()
  if not available or not group.is_known then
    errors.refuse(
      "memory-unknown",
      "cannot tell how much memory there is to spare for BOLT",
      "Give --bolt-memory SIZE."
    )
  end
  ---@cast available -nil
  return math.max(math.min(available, group.available or available) // PARTS, 1)
end

--- A modest limit for --binary where the cgroup's limits are hidden, as in a build container.
--- It is nil where `allowance` works.
---@return integer? bytes
function memory.blind_allowance()
  local available = system.available_memory()
  if available and not cgroup.of(process.self()):memory().is_known then
    return math.min(available // PARTS, MODEST)
  end
end

return memory
