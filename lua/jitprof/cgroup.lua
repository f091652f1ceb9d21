-- The control groups of a process, on v1, v2 and hybrid hosts.
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local node = require "jitprof.node"

local cgroup = {}

local FILE_LIMIT = 64 << 20
local NO_MEMORY_LIMIT = 1 << 62 -- v1 has no word for it

---@class jitprof.Cgroup
---@field private v1 table<string, string> the path in each v1 controller's hierarchy
---@field private v2 string? the path in the unified hierarchy
---@field package mountinfo string?
---@field package member jitprof.Process? whose groups these are
---@field private found table<string, string> the folder of each controller, once it is known
local Cgroup = {}
Cgroup.__index = Cgroup

---@param field string
---@return string
local function unescape(field)
  return (
    field:gsub("\\([0-3][0-7][0-7])", function(octal)
      return string.char(tonumber(octal, 8))
    end)
  )
end

-- A cgroup namespace gives paths from its own group, and so writes ".." for each group above it.
---@param path string
---@return integer climbs
---@return string descent
local function split_climbs(path)
  local climbs, descent = 0, path:gsub("/$", "")
  while (descent .. "/"):find "^/%.%./" do
    climbs, descent = climbs + 1, descent:sub(4)
  end
  return climbs, descent
end

---The way from the group at the top of a mount down to a group, if the mount shows that one.
---@class jitprof.CgroupRoute
---@field point string where the mount is
---@field hidden integer how many folders come first whose names a cgroup namespace hides
---@field rest string

---@param root string
---@param point string
---@param path string
---@return jitprof.CgroupRoute?
local function route_to(root, point, path)
  local root_climbs, root_descent = split_climbs(root)
  local climbs, descent = split_climbs(path)
  if root_descent == "" and root_climbs >= climbs then
    return { point = point, hidden = root_climbs - climbs, rest = descent }
  elseif root_climbs == climbs and (descent .. "/"):find(root_descent .. "/", 1, true) == 1 then
    return { point = point, hidden = 0, rest = descent:sub(#root_descent + 1) }
  end
end

--- The mounts that show this group. The widest comes first, since parent groups set limits too.
---@private
---@param controller string
---@param mountinfo string
---@return jitprof.CgroupRoute[]
function Cgroup:routes(controller, mountinfo)
  local routes = {}
  for line in mountinfo:gmatch "[^\n]+" do
    local root, point, kind, options
    if line:find(" - cgroup", 1, true) then
      root, point, kind, options = line:match "^%S+ %S+ %S+ (%S+) (%S+) .- %- (%S+) %S* (%S+)"
    end
    local fits = kind == "cgroup2"
    if self.v1[controller] then
      fits = kind == "cgroup"
        and ("," .. options .. ","):find("," .. controller .. ",", 1, true) ~= nil
    end
    local route = fits and route_to(unescape(root), unescape(point), self.v1[controller] or self.v2)
    if route then
      local widest = routes[1]
      local is_wider = widest and route.hidden + #route.rest > widest.hidden + #widest.rest
      table.insert(routes, is_wider and 1 or #routes + 1, route)
    end
  end
  return routes
end

---@param directory string
---@param pid integer
---@return boolean
local function holds(directory, pid)
  local pids = "\n" .. (fs.read(directory .. "/cgroup.procs", FILE_LIMIT) or "")
  return pids:find("\n" .. pid .. "\n", 1, true) ~= nil
end

-- For each folder, the name below it that led to a group last time. The hidden names are those
-- above jitprof's own group, so they are the same for every process.
---@type table<string, string>
local led_on = {}

--- Tries every name for the hidden folders. Only one group of a hierarchy holds a process.
---@param folder string
---@param hidden integer
---@param rest string
---@param pid integer
---@return string?
local function search(folder, hidden, rest, pid)
  if hidden == 0 then
    return holds(folder .. rest, pid) and folder .. rest or nil
  end
  local names = fs.list(folder) or {}
  if led_on[folder] then
    table.insert(names, 1, led_on[folder])
  end
  for _, name in ipairs(names) do
    local directory = search(folder .. "/" .. name, hidden - 1, rest, pid)
    if directory then
      led_on[folder] = name
      return directory
    end
  end
end

--- Where jitprof has no mount that shows a group, the node has one. A sidecar cannot see the node,
--- but its target's container has its own group mounted.
---@param member jitprof.Process
---@return string mountinfo
---@return string top where jitprof finds the root of those mounts
local function mounts_elsewhere(member)
  local viewer, top = "/proc/1", node.path ""
  if node.pid_problem() then
    viewer, top = member:directory(), member:directory() .. "/root"
  end
  return fs.read(viewer .. "/mountinfo", FILE_LIMIT) or "", top
end

--- The cgroup lines of jitprof's own mountinfo. A node has many other mounts for its containers.
---@return string mountinfo
local function own_cgroup_mounts()
  local lines = {}
  for line in (fs.read("/proc/self/mountinfo", FILE_LIMIT) or ""):gmatch "[^\n]+" do
    if line:find(" - cgroup", 1, true) then
      table.insert(lines, line)
    end
  end
  return table.concat(lines, "\n")
end

---@private
---@param controller string
---@return string?
function Cgroup:find(controller)
  local member = self.member
  self.mountinfo = self.mountinfo or own_cgroup_mounts()
  for _, route in ipairs(self:routes(controller, self.mountinfo)) do
    if route.hidden == 0 then
      return route.point .. route.rest
    end
    local directory = member and search(route.point, route.hidden, route.rest, member.pid)
    if directory then
      return directory
    end
  end
  if not member then
    return nil
  end
  local mountinfo, top = mounts_elsewhere(member)
  for _, route in ipairs(self:routes(controller, mountinfo)) do
    local directory = search(top .. route.point, route.hidden, route.rest, member.pid)
    if directory then
      return directory
    end
  end
end

--- The group's folder for a controller ("perf_event", "cpu", "cpuacct", "memory"): in its v1
--- hierarchy if it has one, else (and for "unified") in v2. Nil if jitprof cannot reach it.
---@param controller string
---@return string?
function Cgroup:directory(controller)
  if not self.found[controller] and (self.v1[controller] or self.v2) then
    self.found[controller] = self:find(controller)
  end
  return self.found[controller]
end

--- The folders of a controller's group and of those above it, as far up as jitprof can see.
---@private
---@param controller string
---@return string[]
function Cgroup:lineage(controller)
  local levels, level = {}, self:directory(controller)
  while level and fs.stat(level .. "/cgroup.procs") do
    table.insert(levels, level)
    level = level:match "^(.+)/[^/]+$"
  end
  return levels
end

--- The highest folder of a controller's hierarchy that jitprof can see.
---@nodoc
---@param controller string
---@return string?
function Cgroup:top(controller)
  return table.remove(self:lineage(controller))
end

--- The set of pids in a group's folder and those below it.
---@nodoc
---@param directory string
---@param found table<integer, true>? to add them to
---@return table<integer, true>
function cgroup.pids_below(directory, found)
  found = found or {}
  -- A process outside this pid namespace is listed as 0.
  for pid in (fs.read(directory .. "/cgroup.procs", FILE_LIMIT) or ""):gmatch "[1-9]%d*" do
    found[tonumber(pid)] = true
  end
  for _, name in ipairs(fs.list(directory) or {}) do
    local entry = fs.lstat(directory .. "/" .. name)
    if entry and entry.type == "directory" then
      cgroup.pids_below(directory .. "/" .. name, found)
    end
  end
  return found
end

--- The pids in a controller's group and the groups below it, in order. Empty if it has no folder.
---@param controller string
---@return integer[]
function Cgroup:pids(controller)
  local directory, pids = self:directory(controller), {}
  for pid in pairs(directory and cgroup.pids_below(directory) or {}) do
    table.insert(pids, pid)
  end
  table.sort(pids)
  return pids
end

--- The CPU time that a controller's group ("cpuacct" by default) has used so far. Nil if no counter
--- covers just that group, as on v1 when the hierarchies divide processes differently.
---@param controller string?
---@return number?
function Cgroup:cpu_seconds(controller)
  controller = controller or "cpuacct"
  local v1 = self.v1[controller]
  local directory = self:directory(v1 and "cpuacct" or controller)
  if not directory or v1 and v1 ~= self.v1.cpuacct then
    return nil
  elseif v1 then
    local nanoseconds = (fs.read(directory .. "/cpuacct.usage") or ""):match "%d+"
    return nanoseconds and tonumber(nanoseconds) / 1e9
  end
  local microseconds = (fs.read(directory .. "/cpu.stat") or ""):match "usage_usec (%d+)"
  return microseconds and tonumber(microseconds) / 1e6
end

---@param directory string?
---@param name string
---@param key string? for a file of "key value" lines
---@return integer?
local function read_number(directory, name, key)
  local text = "\n" .. (directory and fs.read(directory .. "/" .. name) or "")
  return math.tointeger(tonumber(text:match("\n" .. (key and key .. " " or "") .. "(%d+)")))
end

---In bytes. What cannot be read, or does not apply, is nil. A group has no limit only if
---`is_known` is true and `available` is nil.
---@class jitprof.CgroupMemory
---@field is_known boolean false if a limit may apply that jitprof cannot read
---@field used integer?
---@field limit integer? the group's own
---@field available integer? what is left under its own or a parent's limit; idle cache is free
---@field oom_kills integer?

---The group's use of memory.
---@return jitprof.CgroupMemory
function Cgroup:memory()
  local v1, levels = self.v1.memory, self:lineage "memory"
  local memory = {
    is_known = false,
    oom_kills = read_number(levels[1], v1 and "memory.oom_control" or "memory.events", "oom_kill"),
  }
  local tightest = NO_MEMORY_LIMIT
  for index, level in ipairs(levels) do
    local used = read_number(level, v1 and "memory.usage_in_bytes" or "memory.current")
    local limit = read_number(level, v1 and "memory.limit_in_bytes" or "memory.max")
    if limit and limit >= NO_MEMORY_LIMIT then
      limit = nil
    end
    if index == 1 then
      memory.used, memory.limit = used, limit
    end
    if used and limit then
      local cache =
        read_number(level, "memory.stat", v1 and "total_inactive_file" or "inactive_file")
      memory.available =
        math.min(memory.available or limit, math.max(limit - used + (cache or 0), 0))
      tightest = math.min(tightest, limit)
    end
  end
  if v1 then
    -- This counts the groups that are out of sight too.
    local limit = read_number(levels[1], "memory.stat", "hierarchical_memory_limit")
    memory.is_known = limit ~= nil and limit >= tightest
  elseif levels[1] then
    -- Only the root of the whole hierarchy lacks this file.
    local _, problem = fs.stat(levels[#levels] .. "/cgroup.events")
    memory.is_known = memory.available ~= nil or errors.is(problem, "ENOENT")
  end
  return memory
end

---What cannot be read, or does not apply, is nil.
---@class jitprof.CgroupCpu
---@field limit number? in cores: the tightest of the group's and those above it
---@field directory string? of the group that has that limit
---@field periods integer? the limit's periods in which the group had work
---@field throttled_periods integer? the periods in which it was throttled
---@field throttled_seconds number?

---@param directory string
---@param v1 boolean
---@return number? cores
local function cpu_limit(directory, v1)
  local quota, period = (fs.read(directory .. "/cpu.max") or ""):match "^(%d+) (%d+)"
  if v1 then
    quota, period =
      read_number(directory, "cpu.cfs_quota_us"), read_number(directory, "cpu.cfs_period_us")
  end
  return quota and period and tonumber(quota) / tonumber(period)
end

---The group's CPU limit, and how often it has been throttled.
---@return jitprof.CgroupCpu
function Cgroup:cpu()
  local v1, cpu = self.v1.cpu ~= nil, {}
  for _, level in ipairs(self:lineage "cpu") do
    local limit = cpu_limit(level, v1)
    if limit and limit < (cpu.limit or math.huge) then
      local throttled = read_number(level, "cpu.stat", v1 and "throttled_time" or "throttled_usec")
      cpu = {
        limit = limit,
        directory = level,
        periods = read_number(level, "cpu.stat", "nr_periods"),
        throttled_periods = read_number(level, "cpu.stat", "nr_throttled"),
        throttled_seconds = throttled and throttled / (v1 and 1e9 or 1e6),
      }
    end
  end
  return cpu
end

---The 64-digit container id in the group's path, if there is one; the innermost if they nest.
---@return string?
function Cgroup:container_id()
  local innermost, deepest = nil, 0
  local paths = { self.v2 }
  for _, path in pairs(self.v1) do
    table.insert(paths, path)
  end
  for _, path in ipairs(paths) do
    local depth = 0
    -- conmon watches a container from outside, in a group that is named after it.
    for digits in path:gsub("conmon%-%x+", ""):gmatch "%x+" do
      depth = depth + (#digits == 64 and 1 or 0)
      if depth > deepest then
        innermost, deepest = digits, depth
      end
    end
  end
  return innermost
end

--- Reads the text of a /proc/PID/cgroup file. `mountinfo` is this process's own by default.
---@private
---@param membership string
---@param mountinfo string?
---@return jitprof.Cgroup
function cgroup.parse(membership, mountinfo)
  local v1, v2 = {}, nil
  for controllers, path in membership:gmatch "%d+:([^:\n]*):(/[^\n]*)" do
    if controllers == "" then
      v2 = path
    end
    for controller in controllers:gmatch "[^,]+" do
      v1[controller] = path
    end
  end
  return setmetatable({ v1 = v1, v2 = v2, mountinfo = mountinfo, found = {} }, Cgroup)
end

--- The groups that a process is in now. One that has ended is in none.
---@param member jitprof.Process
---@param sibling jitprof.Cgroup? another process's recent result, whose mounts are reused
---@return jitprof.Cgroup
function cgroup.of(member, sibling)
  local group = cgroup.parse(member:read "cgroup" or "", sibling and sibling.mountinfo)
  group.member = member
  return group
end

return cgroup
