-- Containers as /proc shows them: processes whose cgroup is named after a container's id.
local cgroup = require "jitprof.cgroup"
local fs = require "jitprof.fs"
local process = require "jitprof.process"

local groups = {}

-- What comes before the id in a cgroup's path.
local ENGINES = {
  ["/crio-"] = "cri-o",
  ["cri-containerd-"] = "containerd",
  ["cri-containerd:"] = "containerd",
  ["/docker-"] = "docker",
  ["/docker/"] = "docker",
  ["/libpod-"] = "podman",
}

--- The container id in the text of a /proc/PID/cgroup.
---@param membership string?
---@return string?
function groups.id(membership)
  return membership and cgroup.parse(membership):container_id()
end

--- The text of /proc/PID/cgroup for every pid.
---@return table<integer, string>
function groups.memberships()
  local found = {}
  for _, name in ipairs(fs.list "/proc" or {}) do
    if name:find "^%d+$" then
      found[tonumber(name)] = fs.read("/proc/" .. name .. "/cgroup")
    end
  end
  return found
end

--- Whether the text may name an id that `wanted` accepts. Far cheaper than `groups.id`.
---@param membership string
---@param wanted fun(id: string): any
---@return boolean
function groups.mentions(membership, wanted)
  local previous
  for digits in membership:gmatch "%x%x%x%x%x%x%x%x+" do
    if #digits == 64 and digits ~= previous and wanted(digits) then
      return true
    end
    previous = digits
  end
  return false
end

--- A state for each id that `wanted` accepts, with its oldest process as the first one.
---@param wanted fun(id: string): any
---@return table<string, jitprof.ContainerState>
function groups.states(wanted)
  local states = {}
  for pid, membership in pairs(groups.memberships()) do
    local id = groups.mentions(membership, wanted) and groups.id(membership)
    local member = id and wanted(id) and process.open(pid)
    if id and member and member:running() then
      local state = states[id] or { id = id, pid = pid, start_time = member.start_time }
      local earlier = state.start_time - member.start_time
      if earlier > 0 or earlier == 0 and pid <= state.pid then
        state.pid, state.start_time, state.init = pid, member.start_time, member
      end
      for prefix, engine in pairs(ENGINES) do
        if membership:find(prefix .. id, 1, true) then
          state.engine = engine
        end
      end
      states[id] = state
    end
  end
  return states
end

return groups
