-- Finds the running containers: in their runtimes' state, and failing that by their cgroups.
local containerd = require "jitprof.container.containerd"
local files = require "jitprof.container.files"
local fs = require "jitprof.fs"
local groups = require "jitprof.container.groups"
local isolated = require "jitprof.container.isolated"
local json = require "jitprof.json"
local known = require "jitprof.container.known"
local kubelet = require "jitprof.container.kubelet"
local node = require "jitprof.node"
local process = require "jitprof.process"

local scan = {}

local RUNTIMES = { (require "jitprof.container.runc"), (require "jitprof.container.crun") }

--- What a scan learns cheaply, and what leads to the rest.
---@class jitprof.ContainerState
---@field id string?
---@field pid any
---@field start_time any
---@field init jitprof.Process?
---@field runtime string?
---@field engine string?
---@field isolation string?
---@field created string?
---@field bundle string?
---@field rootfs string?
---@field annotations table?
---@field link jitprof.LogLink?

--- A scan may leave out the containers that `ids` or `pod` rule out.
---@class jitprof.ScanOptions: jitprof.ContainerOptions
---@field ids table<string, true>?
---@field except table<string, true>? ids
---@field pod string? the start of a pod's name
---@field only_with_state boolean? spares a look at every process

---@class jitprof.Scan
---@field options jitprof.ScanOptions
---@field link fun(id: string): jitprof.LogLink?
---@field states table<string, jitprof.ContainerState>
---@field settled table<string, true> the ids that have a state, or are ruled out by theirs
---@field unreadable string[]

--- Opens a container's first process, if it still runs. A state file outlives that process, and
--- the pid may have been reused.
---@param pid any
---@param start_time any
---@return jitprof.Process?
local function running(pid, start_time)
  local found = math.type(pid) == "integer" and pid > 0 and pid < 1 << 31 and process.open(pid)
  if found and found.start_time == start_time and found:running() then
    return found
  end
  return nil
end

--- Where a folder that the user named is: on the node, or else as jitprof itself sees it.
---@param path string
---@return string
function scan.locate_root(path)
  local on_node = path:find "^/" and files.locate(path)
  if on_node and fs.stat(on_node) then
    return on_node
  end
  return path
end

--- A user writes the state of rootless containers, so it counts only for that user's processes.
--- The first may run under a subordinate uid, but its monitor does not.
---@param owner integer
---@param init jitprof.Process
---@return boolean
local function may_describe(owner, init)
  return owner == 0 or init.uid == owner or (process.open(init.parent) or {}).uid == owner
end

--- Whether a state file surely belongs to another pod than the wanted one. This spares decoding it,
--- which is most of a scan's work.
---@param self jitprof.Scan
---@param id string
---@param text string?
---@return boolean
local function is_another_pod(self, id, text)
  local pod, link = self.options.pod, self.link(id)
  if not pod or not text or pod:find "[^%w.-]" or text:find(pod, 1, true) then
    return false
  elseif link then
    return link.pod:sub(1, #pod) ~= pod
  end
  return text:find("io.kubernetes.", 1, true) ~= nil and text:find("}%s*$", -8) ~= nil
end

---@param self jitprof.Scan
---@param folder string
---@param id string
---@param owner integer
local function read_state(self, folder, id, owner)
  for _, runtime in ipairs(RUNTIMES) do
    local path = folder .. "/" .. runtime.file
    local text, failure = files.read(path)
    files.note(failure, self.unreadable)
    if text then
      if self.options.pod and is_another_pod(self, id, runtime.annotated_text(text, folder)) then
        self.settled[id] = owner == 0 or nil
        return
      end
      local decoded = json.decode(text)
      if type(decoded) ~= "table" then
        return table.insert(self.unreadable, path .. " is not a JSON object")
      end
      local state = runtime.read(decoded, folder)
      state.id, state.runtime, state.init = id, runtime.name, running(state.pid, state.start_time)
      if state.init and may_describe(owner, state.init) then
        self.states[id], self.settled[id] = state, true
      end
      return
    end
  end
end

---@param self jitprof.Scan
---@param id string
---@return boolean
local function is_wanted(self, id)
  local ids, except = self.options.ids, self.options.except
  return not (self.settled[id] or ids and not ids[id] or except and except[id])
end

---@param options jitprof.ContainerOptions
---@param unreadable string[]?
---@return string[]
local function list_roots(options, unreadable)
  local roots, extra = {}, options.runtime_root or node.settings().runtime_root
  for _, root in ipairs(files.expand(known.places.roots, unreadable)) do
    table.insert(roots, files.locate(root))
  end
  if extra then
    table.insert(roots, 1, scan.locate_root(extra))
  end
  return roots
end

---@param self jitprof.Scan
local function read_roots(self)
  for _, root in ipairs(list_roots(self.options, self.unreadable)) do
    local ids, failure = fs.list(root)
    local status = ids and fs.lstat(root)
    if status and status.uid == 0 then
      status = fs.stat(root)
    end
    files.note(failure, self.unreadable)
    for _, id in ipairs(ids or {}) do
      if status and is_wanted(self, id) then
        read_state(self, root .. "/" .. id, id, status.uid)
      end
    end
  end
end

---@param self jitprof.Scan
local function add_stateless(self)
  local function wanted(id)
    return is_wanted(self, id)
  end
  local bundles = containerd.bundles()
  for id in pairs(bundles) do
    if not wanted(id) then
      bundles[id] = nil
    end
  end
  for id, isolation in pairs(isolated.all(bundles)) do
    if wanted(id) then
      self.states[id] = { id = id, isolation = isolation, bundle = bundles[id] }
      self.settled[id] = true
    end
  end
  for id, state in pairs(groups.states(wanted)) do
    state.bundle, state.isolation = bundles[id], isolated.of(state.init)
    self.states[id] = state
  end
end

--- The state of each running container by id, and a message for each file that could not be read.
---@param options jitprof.ScanOptions
---@return table<string, jitprof.ContainerState>, string[]
function scan.node(options)
  known.load_site_file()
  local link_of = nil
  ---@type jitprof.Scan
  local self = {
    options = options,
    link = function(id)
      link_of = link_of or kubelet.links()
      return link_of(id)
    end,
    states = {},
    settled = {},
    unreadable = {},
  }
  read_roots(self)
  local is_complete = options.ids ~= nil
  for id in pairs(options.ids or {}) do
    is_complete = is_complete and self.settled[id] == true
  end
  if not is_complete and not options.only_with_state then
    add_stateless(self)
  end
  for id, state in pairs(self.states) do
    state.link = self.link(id)
  end
  return self.states, self.unreadable
end

--- A text that changes when a container is made or removed. It costs far less than a scan.
---@param options jitprof.ContainerOptions
---@return string
function scan.signature(options)
  local folders, parts = list_roots(options), {}
  for _, path in ipairs(files.expand(known.places.logs)) do
    table.insert(folders, files.locate(path))
  end
  for _, folder in ipairs(folders) do
    local status = fs.stat(folder)
    table.insert(parts, status and ("%s %s %s"):format(folder, status.modified, status.links) or "")
  end
  return table.concat(parts, "\n")
end

return scan
