-- The containers on this node, found in state files and /proc. No daemon is asked.
local facts = require "jitprof.container.facts"
local files = require "jitprof.container.files"
local fs = require "jitprof.fs"
local groups = require "jitprof.container.groups"
local known = require "jitprof.container.known"
local process = require "jitprof.process"
local scan = require "jitprof.container.scan"

local container = {}

--- Where state is looked for, and which annotations name things. `container.extend` adds to it.
container.known = known.places

---@class jitprof.Pod
---@field namespace string?
---@field name string
---@field uid string?

--- A field that the engine does not record is nil.
---@class jitprof.Container
---@field id string
---@field name string?
---@field engine string? "cri-o", "containerd" (also in k3s), "docker" or "podman"
---@field runtime string? "runc" or "crun"
---@field isolation string? "gVisor" or "Kata", whose processes this node's kernel cannot see
---@field image string? the image's name
---@field image_id string? the image's id on this node
---@field image_digest string? the image's digest in its registry
---@field restart_count integer?
---@field started_at string? in RFC 3339
---@field health string? Docker's "starting", "healthy" or "unhealthy"
---@field pod jitprof.Pod?
---@field pause boolean it only holds a pod's namespaces
---@field pid integer? its first process, as the host sees it
---@field start_time integer? when that process started, in ticks
local Container = {}

---@class jitprof.ContainerOptions
---@field runtime_root string? one more folder of runc's or crun's state

-- These are read from the engine's files when one of them is first missed.
local DETAILS = {}
for field in
  ("name engine image image_id image_digest restart_count started_at health pod pause"):gmatch "%S+"
do
  DETAILS[field] = true
end

-- Kept apart from the containers, so that printing or encoding one cannot show its annotations.
---@type table<jitprof.Container, { state: jitprof.ContainerState, root: string?, labels: table? }>
local sources = setmetatable({}, { __mode = "k" })

---@param found jitprof.ContainerFacts
---@return jitprof.Pod?
local function pod_of(found)
  return found.pod and { namespace = found.namespace, name = found.pod, uid = found.pod_uid }
end

--- Reads the fields that `container.all` loads lazily, and returns the container.
---@return jitprof.Container
function Container:load()
  local source = sources[self]
  if not source.labels then
    local found = facts.all(source.state)
    source.labels = found.labels or {}
    for field in pairs(DETAILS) do
      self[field] = found[field]
    end
    local init = source.state.init
    self.pod = pod_of(found)
    self.pause = found.pause or found.pause == nil and init ~= nil and init.name == "pause"
  end
  return self
end

local METATABLE = {
  __index = function(self, key)
    if DETAILS[key] then
      return rawget(Container.load(self), key)
    end
    return Container[key]
  end,
}

---@param state jitprof.ContainerState
---@param options jitprof.ContainerOptions?
---@return jitprof.Container
local function new_container(state, options)
  local found = state.annotations and facts.annotated(state.annotations) or {}
  local self = setmetatable({
    id = state.id,
    runtime = state.runtime,
    isolation = state.isolation,
    pid = state.pid,
    start_time = state.start_time,
    name = found.name,
    pod = found.pod_uid and pod_of(found),
    pause = found.pause,
  }, METATABLE)
  sources[self] = { state = state, root = options and options.runtime_root }
  return self
end

--- Adds state roots and annotation keys, given in the shape of `container.known`.
---@param additions table
function container.extend(additions)
  known.extend(additions, "container.extend")
end

---@param options jitprof.ScanOptions
---@return jitprof.Container[] containers, string[] unreadable
local function find(options)
  local containers, states, unreadable = {}, scan.node(options)
  for _, state in pairs(states) do
    table.insert(containers, new_container(state, options))
  end
  table.sort(containers, function(a, b)
    return a.id < b.id
  end)
  return containers, unreadable
end

--- The running containers, pause containers included, and a message for each piece of state that
--- could not be read (it takes root).
---@param options jitprof.ContainerOptions?
---@return jitprof.Container[] containers, string[] unreadable
function container.all(options)
  return find { runtime_root = options and options.runtime_root }
end

--- The running containers that have one of these ids. Quicker than `all`.
---@private
---@param ids table<string, true>
---@param options jitprof.ContainerOptions?
---@return jitprof.Container[]
function container.with_ids(ids, options)
  return (find { runtime_root = options and options.runtime_root, ids = ids })
end

--- The running containers that have a runtime's state, and none of these ids. Quicker than `all`.
---@private
---@param ids table<string, true>
---@param options jitprof.ContainerOptions
---@return jitprof.Container[]
function container.besides(ids, options)
  return (find { runtime_root = options.runtime_root, except = ids, only_with_state = true })
end

--- The running containers of the pods whose names start with `prefix`. Quicker than `all`.
---@private
---@param prefix string
---@param options jitprof.ContainerOptions?
---@return jitprof.Container[]
function container.in_pods(prefix, options)
  local found = {}
  for _, each in ipairs((find { runtime_root = options and options.runtime_root, pod = prefix })) do
    if each.pod and each.pod.name:sub(1, #prefix) == prefix then
      found[#found + 1] = each
    end
  end
  return found
end

---@param containers jitprof.Container[]
---@return table<string, jitprof.Container> by_id, table<integer, jitprof.Container> by_mounts
local function index(containers)
  local by_id, by_mounts = {}, {}
  for _, each in ipairs(containers) do
    by_id[each.id] = each
    -- Trust only a first process that the runtime named. Another may be in the node's namespace.
    local init = each.runtime and sources[each].state.init
    local mounts = init and init:namespace "mnt"
    if mounts then
      by_mounts[mounts] = each
    end
  end
  return by_id, by_mounts
end

--- Returns a function that answers as `container.of` does among `containers`, for many processes.
---@private
---@param containers jitprof.Container[]
---@return fun(process: jitprof.Process): jitprof.Container?
function container.finder(containers)
  local by_id, by_mounts = index(containers)
  -- Match by cgroup first, which also finds a process that made a mount namespace of its own. Then
  -- match by mount namespace, which finds a container whose cgroup is not named after it.
  return function(member)
    local id = groups.id((member:read "cgroup"))
    local named = by_id[id]
    if named and named.runtime then
      return named
    end
    return by_mounts[member:namespace "mnt"] or named
  end
end

--- The running processes of `containers`, by rising pid. No other process is opened.
---@private
---@param containers jitprof.Container[]
---@return jitprof.Process[]
function container.processes(containers)
  local by_id, by_mounts = index(containers)
  local container_of, members = container.finder(containers), {}
  local function is_listed(id)
    return by_id[id]
  end
  for pid, membership in pairs(groups.memberships()) do
    local mounts = (fs.readlink(("/proc/%d/ns/mnt"):format(pid)) or ""):match "%d+"
    local likely = by_mounts[tonumber(mounts)] or groups.mentions(membership, is_listed)
    local member = likely and process.open(pid)
    if member and container_of(member) and member:running() then
      table.insert(members, member)
    end
  end
  table.sort(members, function(a, b)
    return a.pid < b.pid
  end)
  return members
end

--- The container that a process is in, or nil.
---@param member jitprof.Process
---@param options jitprof.ContainerOptions?
---@return jitprof.Container?
function container.of(member, options)
  local root, id = options and options.runtime_root, groups.id((member:read "cgroup"))
  local named = id and container.with_ids({ [id] = true }, options)[1] or nil
  local found = named
  if not named or not named.runtime then
    local finder = container.finder((find { runtime_root = root, only_with_state = true }))
    found = finder(member) or named
  end
  return found and found:load()
end

--- The running processes of the container, with those that were started in it later.
---@return jitprof.Process[]
function Container:processes()
  return container.processes { self }
end

--- An annotation, or a label under Docker. Like the environment it may be secret: keep it out of
--- output.
---@param key string
---@return string?
function Container:annotation(key)
  local source = sources[self:load()]
  return files.string(source.state.annotations[key]) or files.string(source.labels[key])
end

--- The container with this id as its state reads now, or nil if it no longer runs.
---@return jitprof.Container?
function Container:refresh()
  local now = container.with_ids({ [self.id] = true }, { runtime_root = sources[self].root })[1]
  return now and now:load()
end

return container
