-- A set of processes that is sampled as a whole, later ones too: a pod, a container, a cgroup or
-- the node. The kernel decides what belongs to it, by its cgroups.
local cgroup = require "jitprof.cgroup"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local process = require "jitprof.process"
local tables = require "jitprof.base.tables"
local text = require "jitprof.text"

local selection = {}

local USUAL_MOUNT = "/sys/fs/cgroup"

---@class jitprof.Selection
---@field kind "pod"|"container"|"cgroup"|"all"
---@field name string?
---@field processes jitprof.Target[] those that were in it when it was looked for
---@field cgroups string[] folders; without any, those processes and their children are sampled
---@field usage_files string[] the cgroup files that count its CPU time

---A selection has cgroups only if each of them can be both sampled and counted.
---@param chosen jitprof.Selection
---@param places table<string, string|false> the folder that counts CPU time, by the one to sample
---@return jitprof.Selection
local function with_cgroups(chosen, places)
  chosen.cgroups, chosen.usage_files = {}, {}
  for index, sampled in ipairs(tables.sorted_keys(places)) do
    local file = sampled .. "/cpu.stat"
    if not (fs.read(file) or ""):find "^usage_usec " then
      file = (places[sampled] or sampled) .. "/cpuacct.stat"
    end
    if not fs.stat(file) then
      return with_cgroups(chosen, {})
    end
    chosen.cgroups[index], chosen.usage_files[index] = sampled, file
  end
  return chosen
end

---Cuts a cgroup's folder after the last part that is named after `id`. systemd writes "_" for "-".
---@param directory string?
---@param id string?
---@return string?
local function named_after(directory, id)
  return directory and id and directory:match("^.*" .. id:gsub("%W", "[%%-_]") .. "[^/]*")
end

---A pod's own cgroup also holds the containers that start later.
---@param kind "pod"|"container"
---@param name string
---@param members jitprof.Target[]
---@return jitprof.Selection
function selection.of_containers(kind, name, members)
  local chosen, places, seen = { kind = kind, name = name, processes = members }, {}, {}
  local group = nil
  for _, member in ipairs(members) do
    local home = member.container --[[@as jitprof.Container]]
    if not seen[home] and member:running() then
      seen[home] = true
      group = cgroup.of(member, group)
      local uid = kind == "pod" and home.pod and home.pod.uid or nil
      local function place(controller)
        local directory = group:directory(controller)
        return named_after(directory, uid) or named_after(directory, home.id)
      end
      if not place "perf_event" then
        return with_cgroups(chosen, {})
      end
      places[place "perf_event"] = place "cpuacct" or false
    end
  end
  return with_cgroups(chosen, places)
end

---@param controller string
---@param path string below the top of the controller's hierarchy
---@return string?
local function folder_in(controller, path)
  local top = cgroup.of(process.open(1) or process.self()):top(controller)
  if top and fs.stat(top .. path .. "/cgroup.procs") then
    return top .. path
  end
  return nil
end

---@param word string a path below the cgroup mount, or a whole one
---@return string? directory nil if there is no such cgroup
---@return string? name
---@return table<string, string|false>? places as `with_cgroups` takes them
function selection.folder_of(word)
  local path = ("/" .. word .. "/"):gsub("/+", "/"):gsub("^" .. USUAL_MOUNT .. "/", "/")
  -- With cgroup v1 each hierarchy has a folder of its own in the mount.
  for _, candidate in ipairs { path:sub(1, -2), (path:sub(1, -2):gsub("^/[^/]+", "")) } do
    local sampled, counted = folder_in("perf_event", candidate), folder_in("cpuacct", candidate)
    local is_meant = candidate ~= "" or path == "/"
    local directory = sampled or counted or folder_in("memory", candidate)
    if directory and is_meant and not path:find "/%.%./" then
      return directory, candidate, sampled and { [sampled] = counted or false } or {}
    elseif not fs.stat(USUAL_MOUNT .. path:match "^/[^/]*" .. "/cgroup.procs") then
      return nil
    end
  end
end

---@param word string as for `folder_of`
---@return table<integer, true>
function selection.pids_in(word)
  local directory = selection.folder_of(word)
  return directory and cgroup.pids_below(directory) or {}
end

---@param word string as for `folder_of`
---@param everyone jitprof.Target[] the processes on the node
---@return jitprof.Selection
function selection.of_cgroup(word, everyone)
  local directory, name, places = selection.folder_of(word)
  if directory and places then
    local pids, members = cgroup.pids_below(directory), {}
    for _, each in ipairs(everyone) do
      if pids[each.pid] then
        table.insert(members, each)
      end
    end
    local chosen = { kind = "cgroup", name = name, processes = members }
    return with_cgroups(chosen, places)
  end
  return errors.refuse(
    "no-such-cgroup",
    ('there is no cgroup "%s"'):format(text.printable(word)),
    "give its folder under " .. USUAL_MOUNT .. "; /proc/PID/cgroup shows that of a process"
  ) --[[@as any]]
end

---@param everyone jitprof.Target[]
---@return jitprof.Selection
function selection.of_node(everyone)
  return { kind = "all", processes = everyone, cgroups = {}, usage_files = { "/proc/stat" } }
end

---@param chosen {kind: string, name: string?}
---@return string
function selection.describe(chosen)
  if chosen.kind == "all" then
    return "every process on the node"
  end
  return ("every process in %s %s"):format(chosen.kind, text.printable(chosen.name or ""))
end

return selection
