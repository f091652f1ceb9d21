-- The target of a continuous recording. It is searched for again and again, because pods,
-- containers and cgroups come and go under one name.
local cgroup = require "jitprof.cgroup"
local container = require "jitprof.container"
local errors = require "jitprof.errors"
local node = require "jitprof.node"
local scan = require "jitprof.container.scan"
local search = require "jitprof.target.search"
local selection = require "jitprof.target.selection"
local system = require "jitprof.system"
local target = require "jitprof.target"
local task = require "jitprof.task"
local text = require "jitprof.text"
local wording = require "jitprof.target.wording"
local workload = require "jitprof.container.workload"

local subject = {}

-- A full look also finds the containers whose runtime keeps no state that jitprof knows.
local FULL_LOOK_SECONDS, STATELESS_LOOK_SECONDS = 600, 10
local SHORTEST_ID = 12

---@class jitprof.Subject
---@field private options table
---@field private seen table<string, true> the ids of the containers that are nothing new
---@field private directory string? of the cgroup
---@field private signature string?
---@field private quiet_looks integer since the signature changed
---@field private until_full_look fun(): number
local Subject = {}
Subject.__index = Subject

---Raises a usage error unless the options name exactly one thing.
---@param options table
---@return jitprof.Subject
function subject.new(options)
  if not (options.pid or options.pod or options.container or options.cgroup or options.all) then
    errors.usage("bad-target", "no target was given to record", "give --all, --pod or --cgroup")
  end
  target.check_selector(options, { whole = true })
  if options.pod and not (options.pod:find "^[^/]+/?$" or options.pod:find "^[^/]+/[^/]+$") then
    local message = '--pod takes [NAMESPACE/]NAME or NAMESPACE/, not "%s"'
    errors.usage("bad-target", message:format(text.printable(options.pod)))
  elseif options.container == "" then
    errors.usage("bad-target", "--container takes a name or an id")
  end
  return setmetatable(
    { options = options, seen = {}, quiet_looks = 0, until_full_look = task.countdown(0) },
    Subject
  )
end

---@return string
function Subject:describe()
  local options, parts = self.options, {}
  for _, flag in ipairs { "container", "pod", "cgroup", "pid" } do
    if flag == "pod" and options.pod and options.pod:find "/$" then
      table.insert(parts, "the pods in " .. text.printable(options.pod:sub(1, -2)))
    elseif options[flag] then
      table.insert(parts, ("%s %s"):format(flag, text.printable(tostring(options[flag]))))
    end
  end
  return parts[1] and table.concat(parts, " of ") or "every process on the node"
end

---Whether this container matches --pod and --container. A prefix of a name does not match, since it
---could also match a container that starts later.
---@param options table
---@param home jitprof.Container
---@return boolean
local function is_named(options, home)
  local word = options.container
  if home.pause or options.pod and not (home.pod and workload.follows(options.pod, home.pod)) then
    return false
  end
  return not word or home.name == word or #word >= SHORTEST_ID and home.id:sub(1, #word) == word
end

---The running containers that it covers.
---@return jitprof.Container[] covered
---@return jitprof.Container[] all
function Subject:containers()
  local options = self.options
  local all, unreadable = container.all(options)
  local is_by_name = options.pod or options.container
  if is_by_name and not all[1] and unreadable[1] and system.uid() ~= 0 then
    local message = "reading the state of containers takes root: " .. text.printable(unreadable[1])
    errors.refuse("root-needed", message, "run jitprof as root")
  end
  local pids = nil
  if options.pid then
    pids = { [options.pid] = true }
  elseif options.cgroup then
    pids = selection.pids_in(options.cgroup)
  end
  local covered = search.filter(all, function(each)
    return is_named(options, each) and (not pids or pids[each.pid])
  end)
  return covered, all
end

---@private
---@return jitprof.Target? nil while there is none
---@return string? hint
function Subject:find_containers()
  local options, problem = self.options, node.pid_problem()
  local covered, all = self:containers()
  local is_covered = {}
  for _, each in ipairs(covered) do
    is_covered[each] = true
  end
  local members = search.filter(covered[1] and search.processes(all, covered) or {}, function(each)
    return is_covered[each.container]
  end)
  local look_seconds = all[1] and FULL_LOOK_SECONDS or STATELESS_LOOK_SECONDS
  self.seen = {}
  for _, each in ipairs(all) do
    if not is_covered[each] and each.name then
      self.seen[each.id] = true
    end
    if not each.runtime and not each.isolation then
      look_seconds = STATELESS_LOOK_SECONDS
    end
  end
  -- A covered container is marked as seen only once it has a process. Until then it counts as new.
  for _, member in ipairs(members) do
    self.seen[member.container.id] = true
  end
  self.until_full_look = task.countdown(look_seconds)
  if members[1] then
    local kind = options.container and "container" or "pod"
    local chosen = selection.of_containers(kind, options.container or options.pod, members)
    return target.standing_for(chosen)
  elseif problem then
    errors.refuse(problem.code, problem.message, problem.remedy)
  end
  local name = options.pod and options.pod:match "[^/]+$"
  local near = name and search.in_pods(all, nil, name)[1]
  if near and not options.container then
    local pod = { namespace = near.pod.namespace, name = workload.name(near.pod.name) }
    return nil, "one that runs here is " .. text.printable(wording.pod_name(pod))
  end
end

---The target as it is now. Raises for what waiting would not mend.
---@return jitprof.Target? nil while there is none
---@return string? hint
function Subject:find()
  local options = self.options
  local found, hint
  local _, problem = errors.attempt(function()
    if options.pod or options.container then
      found, hint = self:find_containers()
    else
      found = target.resolve(options, { whole = true, lenient = true })
    end
  end)
  if problem and problem.code ~= "no-such-cgroup" and problem.code ~= "no-matching-process" then
    error(problem, 0)
  end
  return found, hint
end

---@private
---@return boolean
function Subject:has_new_container()
  local signature = scan.signature(self.options)
  self.quiet_looks = signature == self.signature and self.quiet_looks + 1 or 0
  self.signature = signature
  -- Search 0, 1, 2, 4, 8… calls after a change: often at first, and then rarely.
  local is_due = self.quiet_looks & (self.quiet_looks - 1) == 0
  if not is_due then
    return false
  end
  for _, each in ipairs((container.besides(self.seen, self.options))) do
    if is_named(self.options, each) then
      return true
    elseif each.name then
      self.seen[each.id] = true
    end
  end
  return false
end

---Whether `find` may give something new. It costs little, and is to be asked about once a second.
---@param is_waiting boolean? `find` gave nothing last time
---@return boolean
function Subject:may_have_changed(is_waiting)
  local options = self.options
  if options.pod or options.container then
    return self:has_new_container() or self.until_full_look() <= 0
  elseif is_waiting and options.cgroup then
    self.directory = self.directory or selection.folder_of(options.cgroup)
    return self.directory ~= nil and next(cgroup.pids_below(self.directory)) ~= nil
  end
  return is_waiting == true
end

return subject
