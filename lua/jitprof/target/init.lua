-- Turns --pid, --pod and --container into one process, or says exactly why it cannot.
local container = require "jitprof.container"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local isolated = require "jitprof.container.isolated"
local node = require "jitprof.node"
local process = require "jitprof.process"
local scan = require "jitprof.container.scan"
local search = require "jitprof.target.search"
local selection = require "jitprof.target.selection"
local system = require "jitprof.system"
local text = require "jitprof.text"
local way_here = require "jitprof.remote.way_here"
local wording = require "jitprof.target.wording"

local target = {}

---@class jitprof.Target: jitprof.Process
---@field container jitprof.Container?
---@field pod jitprof.Pod?
---@field program string? for a command, the file that it will run
---@field selection jitprof.Selection? the set of processes that it stands for, if any
---@field named_containers jitprof.Container[]? those that --pod or --container named

--- With no pid, pod or container, the whole node is searched.
---@class jitprof.TargetSelector: jitprof.ContainerOptions
---@field pid integer? as the host sees it
---@field pod string? [NAMESPACE/]NAME, or the start of NAME
---@field container string? a name or id, or the start of one
---@field cgroup string? its folder under the cgroup mount; needs `whole`
---@field all boolean? the node; needs `whole`

--- Gives the command that the user typed, with these target flags in place of its own.
---@alias jitprof.Retry fun(flags: string): string

---@class jitprof.TargetOptions: jitprof.ContainerOptions
---@field matches (fun(process: jitprof.Process): any)? whether the recipe is for this process
---@field retry jitprof.Retry? for the commands to paste in an error
---@field whole boolean? select a whole pod, container, cgroup or node; return its busiest process
---@field lenient boolean? take any pid and, where nothing in a container matches, its main process

---@class jitprof.TargetQuery: jitprof.ContainerOptions
---@field containers jitprof.Container[]
---@field unreadable string[]
---@field matches (fun(process: jitprof.Process): any)?
---@field retry jitprof.Retry
---@field whole boolean?

--- One line that says which process this is, and where it runs.
---@param subject jitprof.Target
---@return string
function target.describe(subject)
  if subject.selection then
    return ("%s (%d now)"):format(
      selection.describe(subject.selection),
      #subject.selection.processes
    )
  end
  return wording.process(subject)
end

--- Sets the process's `container` and `pod`, where it has them, and returns it.
---@param subject jitprof.Process
---@param options jitprof.ContainerOptions?
---@return jitprof.Target
function target.of(subject, options)
  ---@cast subject jitprof.Target
  subject.container = container.of(subject, options)
  subject.pod = subject.container and subject.container.pod
  return subject
end

--- The first container of each pod, in the order of the pods' names.
---@param containers jitprof.Container[]
---@return jitprof.Container[]
local function one_per_pod(containers)
  local seen = {}
  local firsts = search.filter(containers, function(each)
    if each.pod and not seen[wording.pod_name(each.pod)] then
      seen[wording.pod_name(each.pod)] = true
      return true
    end
  end)
  table.sort(firsts, function(a, b)
    return wording.pod_name(a.pod) < wording.pod_name(b.pod)
  end)
  return firsts
end

--- Refuses if jitprof cannot see the node's processes, as in a pod with its own pid namespace. That
--- is then the likely reason why a target was not found.
---@param message string
local function refuse_if_hidden(message)
  local problem = node.pid_problem()
  if problem then
    errors.refuse(problem.code, text.printable(message) .. ": " .. problem.message, problem.remedy)
  end
end

--- Refuses a name that nothing has, and lists what there is. Unread state may be hiding it.
---@param query jitprof.TargetQuery
---@param code string
---@param message string
---@param kind string
---@param present string[]
local function refuse_name(query, code, message, kind, present)
  refuse_if_hidden(message)
  local problem = query.unreadable[1] and text.printable(query.unreadable[1])
  if problem and system.uid() ~= 0 then
    errors.refuse(
      "root-needed",
      "reading the state of containers takes root: " .. problem,
      "run jitprof as root, or name a process of your own with --pid"
    )
  end
  errors.refuse(
    code,
    text.printable(message) .. (problem and " (some state is unreadable: " .. problem .. ")" or ""),
    #present > 0 and wording.list(("these %s are running:"):format(kind), present)
      or ("no %s were found here; check the node, or name the process with --pid"):format(kind)
  )
end

---@param query jitprof.TargetQuery
---@param selector jitprof.TargetSelector
---@return jitprof.Container[]
local function find_pod(query, selector)
  local word = selector.pod --[[@as string]]
  local namespace, name = word:match "^([^/]+)/([^/]+)$"
  if not name and not word:find "^[^/]+$" then
    errors.usage(
      "bad-target",
      ('--pod takes [NAMESPACE/]NAME, not "%s"'):format(text.printable(word))
    )
  end
  local found = search.in_pods(query.containers, namespace, name or word)
  local pods, lines = one_per_pod(found), {}
  if #pods == 0 then
    for _, each in ipairs(one_per_pod(query.containers)) do
      table.insert(lines, text.printable(wording.pod_name(each.pod)))
    end
    refuse_name(query, "no-such-pod", ('no pod here is named "%s"'):format(word), "pods", lines)
  elseif #pods > 1 then
    local rest = wording.flag(" --container", selector.container) or ""
    for _, each in ipairs(pods) do
      local flags = wording.flag("--pod", wording.pod_name(each.pod))
      local what = "pod " .. text.printable(wording.pod_name(each.pod))
      table.insert(
        lines,
        wording.choice(query, what, flags and flags .. rest or wording.container_flags(query, each))
      )
    end
    local message = ('"%s" could be any of %d pods'):format(text.printable(word), #pods)
    errors.usage("ambiguous-target", message, wording.list("choose one:", lines))
  end
  return found
end

---@param query jitprof.TargetQuery
---@param scope jitprof.Container[]
---@param place string
---@param word string
---@return jitprof.Container
local function find_container(query, scope, place, word)
  if word == "" then
    errors.usage("bad-target", "--container takes a name or an id")
  end
  local found, lines = search.named(scope, word), {}
  if #found == 0 then
    for _, each in ipairs(search.named(scope, "")) do
      table.insert(lines, wording.container(each))
    end
    table.sort(lines)
    local message = ('no container %s has the name or id "%s"'):format(place, word)
    refuse_name(query, "no-such-container", message, "containers", lines)
  elseif #found > 1 then
    for _, each in ipairs(found) do
      table.insert(
        lines,
        wording.choice(query, wording.container(each), wording.container_flags(query, each))
      )
    end
    table.sort(lines)
    local message = ('"%s" could be any of %d containers'):format(text.printable(word), #found)
    errors.usage("ambiguous-target", message, wording.list("choose one:", lines))
  end
  return found[1]
end

---@param query jitprof.TargetQuery
---@param place string
---@param others jitprof.Target[] the processes that are there instead
local function refuse_runtime(query, place, others)
  if #others == 0 then
    refuse_if_hidden "no process that jitprof can see matches this recipe"
  end
  local remedy =
    "run jitprof as root to see other users' processes, or name one of yours with --pid"
  if system.uid() == 0 then
    remedy = "start the process first, or name one with --pid"
  end
  if #others > 0 then
    query.retry = function(flags)
      return way_here.add_to("jitprof run auto " .. flags)
    end
    remedy = wording.list(
      "the recipe `auto` fits any process there:",
      wording.process_choices(query, others, true)
    )
  end
  errors.refuse("no-matching-process", "no process " .. place .. " matches this recipe", remedy)
end

---@param what string
---@param isolation string?
local function refuse_isolated(what, isolation)
  if isolation then
    errors.refuse(
      "isolated-container",
      ("%s runs under %s, on a kernel of its own that this node cannot sample"):format(
        what,
        isolation
      ),
      "run a copy of it under runc or crun (in Kubernetes, without its runtimeClassName)"
    )
  end
end

--- The process that stands for a selection: of those that fit the recipe best, the one that has
--- used the most CPU.
---@private
---@param chosen jitprof.Selection
---@param matches (fun(process: jitprof.Process): any)?
---@return jitprof.Target
function target.standing_for(chosen, matches)
  local fitting = chosen.processes
  if chosen.kind ~= "all" and fitting[2] then
    local matching = matches and search.matching(fitting, matches) or {}
    if not matching[1] then
      matching = search.matching(fitting)
    end
    if matching[1] then
      fitting = matching
    end
  end
  local busiest, most = nil, -1
  for _, each in ipairs(fitting) do
    local cpu = each:cpu()
    if cpu and cpu.user + cpu.system > most then
      busiest, most = each, cpu.user + cpu.system
    end
  end
  if not busiest then
    local message = ("the %s has no running process"):format(chosen.kind)
    errors.refuse("no-matching-process", message, "start the process first")
  end
  busiest.selection = chosen
  return busiest --[[@as jitprof.Target]]
end

---@param query jitprof.TargetQuery
---@param selector jitprof.TargetSelector
---@return jitprof.Target
local function find_process(query, selector)
  local scope, place = query.containers, "on this node"
  if selector.pod then
    scope = find_pod(query, selector)
    place = "in pod " .. text.printable(wording.pod_name(scope[1].pod))
  end
  if selector.container then
    scope = { find_container(query, scope, place, selector.container) }
    place = "in " .. wording.container(scope[1])
  end

  local named, in_scope = selector.pod or selector.container, {}
  for _, each in ipairs(scope) do
    in_scope[each] = true
  end
  local processes = search.filter(
    search.processes(query.containers, named and scope or nil),
    function(each)
      return not named or in_scope[each.container]
    end
  )
  if selector.all then
    return target.standing_for(selection.of_node(processes))
  elseif selector.cgroup then
    return target.standing_for(selection.of_cgroup(selector.cgroup, processes), query.matches)
  elseif query.whole and named and processes[1] then
    local kind = selector.container and "container" or "pod"
    local name = selector.container and (scope[1].name or scope[1].id)
      or wording.pod_name(scope[1].pod)
    return target.standing_for(selection.of_containers(kind, name, processes), query.matches)
  end
  local found = search.matching(processes, query.matches)
  if #found == 0 then
    for _, each in ipairs(named and scope or {}) do
      refuse_isolated(place:match "^in (.*)", each.isolation)
    end
    refuse_runtime(query, place, named and processes or {})
  elseif #found > 1 then
    local message = ("%d processes %s match this recipe"):format(#found, place)
    errors.usage(
      "ambiguous-target",
      message,
      wording.list("choose one:", wording.process_choices(query, found))
    )
  end
  found[1].named_containers = named and scope or nil
  return found[1]
end

--- Refuses a pid. Whoever read it off `ps` inside a container gets the command they meant.
---@param query jitprof.TargetQuery
---@param pid integer
---@param code string
---@param message string
---@param remedy string
local function refuse_pid(query, pid, code, message, remedy)
  query.containers = container.all(query)
  local meant = search.filter(search.processes(query.containers), function(each)
    return each.ns_pid == pid
      and each.pid ~= pid
      and (not query.matches or search.fits(query.matches, each))
  end)
  if #meant > 0 then
    local heading = ("--pid takes the host's pid; if %d is a pid inside a container, use:"):format(
      pid
    )
    local hint = wording.list(heading, wording.process_choices(query, meant, true))
    remedy = hint .. "\n  otherwise " .. remedy
  end
  errors.refuse(code, message, remedy)
end

---@param query jitprof.TargetQuery
---@param pid integer
---@param lenient boolean?
---@return jitprof.Target
local function find_pid(query, pid, lenient)
  if math.type(pid) ~= "integer" or pid < 1 then
    errors.usage("bad-target", "--pid takes a positive whole number")
  end
  local found = pid < 1 << 31 and process.open(pid) --[[@as jitprof.Target]]
  local look = "find the process's pid on the host with `ps -e`, or name its pod with --pod"
  if not found or not found:running() then
    local message = found and "process %d has ended" or "there is no process %d"
    if not found then
      refuse_if_hidden(message:format(pid))
    end
    refuse_pid(query, pid, "no-such-process", message:format(pid), look)
  elseif found.kernel_thread then
    local message = ("pid %d is the kernel thread %s"):format(pid, text.printable(found.name))
    refuse_pid(query, pid, "not-a-process", message, look)
  elseif found.pid ~= pid then
    local message = ("%d is a thread of process %d, not a process"):format(pid, found.pid)
    refuse_pid(query, pid, "not-a-process", message, "use: " .. query.retry("--pid " .. found.pid))
  end
  ---@cast found jitprof.Target

  target.of(found, query)
  refuse_isolated(
    target.describe(found),
    found.container and found.container.isolation or isolated.of(found)
  )
  if query.matches and not lenient and not search.fits(query.matches, found) then
    local name = target.describe(found)
    if system.uid() ~= 0 and not found:executable() then
      refuse_pid(
        query,
        pid,
        "root-needed",
        "looking into " .. name .. " takes root",
        "run jitprof as root"
      )
    end
    local remedy = "let the recipe `auto` choose: "
      .. way_here.add_to("jitprof run auto --pid " .. pid)
    refuse_pid(query, pid, "wrong-runtime", name .. " is not what this recipe is for", remedy)
  end
  return found
end

--- Reads the chosen container's details while it is still there.
---@param subject jitprof.Target
---@return jitprof.Target
local function with_details(subject)
  subject.pod = subject.container and subject.container:load().pod
  return subject
end

--- Raises a usage error for a selector that could name nothing.
---@private
---@param selector jitprof.TargetSelector
---@param options jitprof.TargetOptions
function target.check_selector(selector, options)
  local given = {}
  for _, name in ipairs { "pid", selector.pod and "pod" or "container", "cgroup", "all" } do
    if selector[name] then
      table.insert(given, "--" .. name)
    end
  end
  if given[2] then
    errors.usage("bad-target", given[1] .. " cannot be combined with " .. given[2], "give only one")
  elseif (selector.cgroup or selector.all) and not options.whole then
    local message = given[1] .. " selects many processes, but this recipe profiles only one"
    errors.usage("bad-target", message, "use the recipe auto, or name one process with --pid")
  end
  local root = selector.runtime_root or options.runtime_root
  local status, failure = fs.stat(scan.locate_root(root or "/"))
  if errors.is(failure, "ENOENT") or status and status.type ~= "directory" then
    errors.usage(
      "bad-value",
      ("--runtime-root: there is no folder %s"):format(text.printable(root or "/")),
      "give the folder that runc or crun takes as --root"
    )
  end
end

---@param selector jitprof.TargetSelector
---@param options jitprof.TargetOptions
---@return jitprof.Target
local function resolve(selector, options)
  target.check_selector(selector, options)
  local root = selector.runtime_root or options.runtime_root
  ---@type jitprof.TargetQuery
  local query = {
    containers = {},
    unreadable = {},
    runtime_root = root,
    matches = options.matches,
    whole = options.whole,
    retry = options.retry or tostring,
  }
  if selector.pid then
    return find_pid(query, selector.pid, options.lenient)
  elseif selector.pod then
    -- The rest of the node is read only to say what there is instead.
    query.containers = container.in_pods(selector.pod:match "[^/]*$", { runtime_root = root })
    local ok, result = errors.try(find_process, query, selector)
    if ok then
      return with_details(result)
    elseif not errors.is(result, "no-such-pod") and not errors.is(result, "no-such-container") then
      error(result, 0)
    end
  end
  query.containers, query.unreadable = container.all { runtime_root = root }
  return with_details(find_process(query, selector))
end

--- Finds the one process that fits the selector and the recipe. Raises with status 3 if there is
--- none, and with status 2 and a command for each if there are several.
---@param selector jitprof.TargetSelector
---@param options jitprof.TargetOptions?
---@return jitprof.Target
function target.resolve(selector, options)
  options = options or {}
  local found, problem = errors.attempt(resolve, selector, options)
  local is_named = selector.pod or selector.container
  if options.lenient and is_named and errors.is(problem, "no-matching-process") then
    return resolve(selector, { retry = options.retry, runtime_root = options.runtime_root })
  end
  return found or error(problem, 0)
end

return target
