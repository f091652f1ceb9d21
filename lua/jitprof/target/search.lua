-- Which of the node's containers and processes a name and a recipe leave. jitprof.target turns
-- none and several into messages.
local container = require "jitprof.container"
local errors = require "jitprof.errors"
local process = require "jitprof.process"

local search = {}

-- Fewer digits than this would make a short container name collide with ids by chance.
local SHORTEST_ID_PREFIX = 4

-- Programs that only start a container's real work.
local WRAPPERS = {}
for name in
  ([[tini tini-static docker-init dumb-init catatonit podman-init s6-svscan s6-supervise runsvdir
  runsv sh bash dash ash zsh ksh busybox su sudo runuser timeout]]):gmatch "%S+"
do
  WRAPPERS[name] = true
end

---@generic T
---@param list T[]
---@param wanted fun(item: T): any
---@return T[]
function search.filter(list, wanted)
  local kept = {}
  for _, item in ipairs(list) do
    if wanted(item) then
      table.insert(kept, item)
    end
  end
  return kept
end

---@param name string?
---@param prefix string
---@return boolean
local function starts_with(name, prefix)
  return name ~= nil and name:sub(1, #prefix) == prefix
end

--- The containers of the pods that [NAMESPACE/]NAME names: exactly if any, else as a prefix.
---@param containers jitprof.Container[]
---@param namespace string?
---@param name string
---@return jitprof.Container[]
function search.in_pods(containers, namespace, name)
  local prefixed = search.filter(containers, function(each)
    return each.pod
      and starts_with(each.pod.name, name)
      and (not namespace or each.pod.namespace == namespace)
  end)
  local exact = search.filter(prefixed, function(each)
    return each.pod.name == name
  end)
  return #exact > 0 and exact or prefixed
end

--- The containers, other than pauses, that a name or id names: exactly if any, else as a prefix.
---@param containers jitprof.Container[]
---@param word string
---@return jitprof.Container[]
function search.named(containers, word)
  local exact = search.filter(containers, function(each)
    return not each.pause and (each.name == word or each.id == word)
  end)
  if #exact > 0 then
    return exact
  end
  return search.filter(containers, function(each)
    local by_id = #word >= SHORTEST_ID_PREFIX and starts_with(each.id, word)
    return not each.pause and (by_id or starts_with(each.name, word))
  end)
end

--- Asks a recipe's `matches`. A process that ends meanwhile or may not be read does not match.
---@param matches fun(process: jitprof.Process): any
---@param subject jitprof.Process
---@return boolean
function search.fits(matches, subject)
  local ok, result = errors.try(matches, subject)
  if ok then
    return not not result
  end
  local unreadable = errors.is(result, "EACCES") or errors.is(result, "EPERM")
  if errors.interrupts(result) or not unreadable and subject:running() then
    error(result, 0)
  end
  return false
end

---@param subject jitprof.Process
---@return boolean
local function is_wrapper(subject)
  -- A script's process is named after the script, so look at the program.
  local program = subject:executable() or subject.name
  return WRAPPERS[program:match "[^/]*$"] == true
end

--- A container's first process, or what it started if it is only an init or a wrapper.
---@param members jitprof.Target[]
---@return table<jitprof.Target, true>
local function main_processes(members)
  local children, main = {}, {}
  for _, member in ipairs(members) do
    children[member.parent] = children[member.parent] or {}
    table.insert(children[member.parent], member)
  end
  local function descend(member)
    if children[member.pid] and is_wrapper(member) then
      for _, child in ipairs(children[member.pid]) do
        descend(child)
      end
    else
      main[member] = true
    end
  end
  for _, member in ipairs(members) do
    if member.container and member.container.pid == member.pid then
      descend(member)
    end
  end
  return main
end

--- Every process, or those in `scope`, with its container. Leaves out jitprof, kernel threads,
--- pauses and the machinery of gVisor and Kata.
---@param containers jitprof.Container[]
---@param scope jitprof.Container[]?
---@return jitprof.Target[]
function search.processes(containers, scope)
  local container_of, own_pid = container.finder(containers), process.self().pid
  local candidates = scope and container.processes(scope) or process.all()
  return search.filter(candidates --[=[@as jitprof.Target[]]=], function(each)
    if each.pid == own_pid or not each:running() or each.kernel_thread then
      return false
    end
    each.container = container_of(each)
    each.pod = each.container and each.container.pod
    local home = each.container
    -- The name gives away a pause container whose cgroup cannot be told from ours.
    return not (
      home and (home.pause or home.isolation) or each.name == "pause" and each.ns_pid == 1
    )
  end)
end

--- The processes that a recipe takes. Without `matches`, of a container only the main ones.
---@param processes jitprof.Target[]
---@param matches (fun(process: jitprof.Process): any)?
---@return jitprof.Target[]
function search.matching(processes, matches)
  local main = matches and {} or main_processes(processes)
  return search.filter(processes, function(each)
    if matches then
      return search.fits(matches, each)
    end
    return main[each] or not (each.container and each.container.pid)
  end)
end

return search
