-- From --pod, KIND/NAME or --selector to pods, their containers and their nodes.
local errors = require "jitprof.errors"
local shell_words = require "jitprof.base.shell_words"
local tables = require "jitprof.base.tables"

local targets = {}

local MOST_LISTED = 20

local POD_KINDS = { po = true, pod = true, pods = true }
-- After --pod these are kinds, and any other word before a slash is a namespace.
local WORKLOAD_KINDS = {}
for kind in
  ([[deploy deployment sts statefulset ds daemonset rs replicaset rc replicationcontroller
  dc deploymentconfig job svc service]]):gmatch "%a+"
do
  WORKLOAD_KINDS[kind], WORKLOAD_KINDS[kind .. "s"] = true, true
end

local EXPRESSIONS =
  { In = "%s in (%s)", NotIn = "%s notin (%s)", Exists = "%s", DoesNotExist = "!%s" }

---@class jitprof.kube.Wanted
---@field namespace string?
---@field pod string?
---@field kind string? of a workload
---@field workload string?
---@field selector string?
---@field container string?

---@class jitprof.kube.Pod
---@field namespace string
---@field name string
---@field node string?
---@field container {name: string, id: string, image_id: string?}? unless several could be meant
---@field obstacle jitprof.Error? why it cannot be captured

---@param options {pod: string?, selector: string?, namespace: string?, container: string?}
---@param word string? KIND/NAME
---@return jitprof.kube.Wanted? wanted nil if nothing is named
function targets.parse(options, word)
  local named = (options.pod and 1 or 0) + (options.selector and 1 or 0) + (word and 1 or 0)
  if named > 1 then
    errors.usage(
      "bad-target",
      "--pod, KIND/NAME and --selector exclude each other",
      "give only one"
    )
  elseif named == 0 then
    return nil
  end
  local wanted = { namespace = options.namespace, container = options.container }
  local given = word or options.pod or ""
  local first, name = given:match "^([^/]+)/([^/]+)$"
  local kind = first and first:lower()
  if options.selector then
    if not options.selector:find "%S" then
      errors.usage("bad-target", "--selector is empty", "for example: --selector app=api")
    end
    wanted.selector = options.selector
  elseif POD_KINDS[kind] or given:find "^[^/]+$" then
    wanted.pod = name or given
  elseif kind and kind:find "^%a[%w.-]*$" and (word or WORKLOAD_KINDS[kind:match "^[^.]*"]) then
    wanted.kind, wanted.workload = kind, name
  elseif word or not first then
    local message = ('"%s" is neither [NAMESPACE/]POD nor KIND/NAME'):format(given)
    errors.usage("bad-target", message, "for example: --pod shop/checkout, or deploy/checkout")
  elseif (wanted.namespace or first) ~= first then
    local message = ('--pod names the namespace "%s", and -n "%s"'):format(first, wanted.namespace)
    errors.usage("bad-target", message, "give only one")
  else
    wanted.namespace, wanted.pod = first, name
  end
  return wanted
end

---A workload's selector as kubectl takes it. Services and the oldest kinds have a plain map.
---@param selector table
---@return string
function targets.format_selector(selector)
  local terms, expressions = {}, selector.matchExpressions
  local labels = selector
  if selector.matchLabels or expressions then
    labels = selector.matchLabels or {}
  end
  for _, key in ipairs(tables.sorted_keys(labels)) do
    table.insert(terms, ("%s=%s"):format(key, labels[key]))
  end
  for _, each in ipairs(expressions or {}) do
    local values = table.concat(each.values or {}, ",")
    table.insert(terms, EXPRESSIONS[each.operator]:format(each.key, values))
  end
  return table.concat(terms, ",")
end

---@param object table
---@return string
local function why_not_running(object)
  local status = object.status or {}
  for _, condition in ipairs(status.conditions or {}) do
    if condition.type == "PodScheduled" and condition.status == "False" then
      return "it has no node: " .. (condition.message or condition.reason or "unschedulable")
    end
  end
  for _, container in ipairs(status.containerStatuses or {}) do
    local state = container.state.waiting or container.state.terminated
    if state then
      return ("its container %s is in the state %s"):format(container.name, state.reason or "ended")
    end
  end
  return "it is " .. (status.phase or "unknown")
end

---@param kubectl jitprof.kube.Client
---@param object table
---@param word string? the value of --container
---@return table? container the only running one that can be meant
local function find_container(kubectl, object, word)
  local name, status = object.metadata.name, object.status or {}
  local names, by_name, by_start = {}, {}, {}
  for _, list in ipairs { "containerStatuses", "initContainerStatuses" } do
    for _, each in ipairs(status[list] or {}) do
      local id = (each.containerID or ""):match "://(%x+)$"
      local exists = list == "containerStatuses" or each.state.running
      local found = { name = each.name, id = each.state.running and id, image_id = each.imageID }
      local starts = not word or each.name:sub(1, #word) == word or (id or ""):sub(1, #word) == word
      if exists then
        names[#names + 1] = each.name
      end
      if each.name == word then
        by_name[#by_name + 1] = found
      end
      if exists and starts then
        by_start[#by_start + 1] = found
      end
    end
  end
  local meant, running = by_name[1] and by_name or by_start, {}
  for _, each in ipairs(meant) do
    if each.id then
      running[#running + 1] = each
    end
  end
  if word and #names > 0 and #meant == 0 then
    local message = ('pod %s has no container "%s"'):format(name, word)
    errors.refuse("no-such-container", message, "it has: " .. table.concat(names, ", "))
  elseif #running == 0 then
    errors.refuse(
      "pod-not-running",
      ("pod %s is not running: %s"):format(name, why_not_running(object)),
      kubectl:line(object.metadata.namespace, { "describe", "pod", name })
    )
  end
  return #meant == 1 and meant[1] or nil
end

---@param kubectl jitprof.kube.Client
---@param objects table[]
---@param container string?
---@return jitprof.kube.Pod[]
local function describe(kubectl, objects, container)
  local pods = {}
  for index, object in ipairs(objects) do
    local pod = { namespace = object.metadata.namespace, name = object.metadata.name }
    pod.node = object.spec.nodeName
    pod.container, pod.obstacle = errors.attempt(find_container, kubectl, object, container)
    pods[index] = pod
  end
  table.sort(pods, function(a, b)
    return a.name < b.name
  end)
  return pods
end

---@param objects table[]
---@param form string
---@return string
local function listing(objects, form)
  local lines = {}
  for index = 1, math.min(#objects, MOST_LISTED) do
    local metadata = objects[index].metadata
    lines[index] = "\n    "
      .. form:format(shell_words.quote(metadata.namespace .. "/" .. metadata.name))
  end
  local more = #objects - MOST_LISTED
  return table.concat(lines) .. (more > 0 and ("\n    and %d more"):format(more) or "")
end

---@param wanted jitprof.kube.Wanted
---@return string
local function place(wanted)
  if wanted.namespace then
    return ('in the namespace "%s"'):format(wanted.namespace)
  end
  return "in the context's namespace"
end

---@param kubectl jitprof.kube.Client
---@param wanted jitprof.kube.Wanted
---@return table
local function find_pod(kubectl, wanted)
  local name = wanted.pod --[[@as string]]
  local exact = name:find "^%w[%w.-]*$" and kubectl:get(wanted.namespace, "pod", name)
  if exact then
    return exact
  end
  local all, found = kubectl:pods(wanted.namespace), {}
  for _, object in ipairs(all) do
    if object.metadata.name:sub(1, #name) == name then
      found[#found + 1] = object
    end
  end
  if #found == 0 then
    errors.refuse(
      "no-such-pod",
      ('no pod %s is named "%s"'):format(place(wanted), name),
      #all > 0 and "there are:" .. listing(all, "%s") or "it has no pods; name another with -n"
    )
  elseif #found > 1 then
    errors.usage(
      "ambiguous-target",
      ('"%s" could be any of %d pods'):format(name, #found),
      "capture them all with deploy/NAME or --selector, or choose one:"
        .. listing(found, "--pod %s")
    )
  end
  return found[1]
end

---@param kubectl jitprof.kube.Client
---@param wanted jitprof.kube.Wanted
---@return string
local function workload_selector(kubectl, wanted)
  local kind, name = assert(wanted.kind), assert(wanted.workload)
  local object, problem = errors.attempt(kubectl.get, kubectl, wanted.namespace, kind, name)
  if problem and problem.message:find "doesn't have a resource type" then
    errors.usage(
      "bad-target",
      ('the cluster has no kind "%s"'):format(kind),
      "for a pod in that namespace: --pod " .. shell_words.quote(kind .. "/" .. name)
    )
  elseif problem then
    error(problem, 0)
  elseif not object then
    errors.refuse(
      "no-such-workload",
      ('there is no %s "%s" %s'):format(kind, name, place(wanted)),
      kubectl:line(wanted.namespace, { "get", kind })
    )
  end
  local selector = (object.spec or {}).selector
  selector = type(selector) == "table" and targets.format_selector(selector) or ""
  if selector == "" then
    local message = ("%s/%s has no selector"):format(kind, name)
    errors.usage("bad-target", message, "name its pods with --selector")
  end
  return selector
end

---Pods that have finished or are being deleted are no longer part of a fleet.
---@param kubectl jitprof.kube.Client
---@param wanted jitprof.kube.Wanted
---@return jitprof.kube.Pod[] pods at least one, by name
function targets.find(kubectl, wanted)
  if wanted.pod then
    return describe(kubectl, { find_pod(kubectl, wanted) }, wanted.container)
  end
  local selector, live = wanted.selector or workload_selector(kubectl, wanted), {}
  local found, problem =
    errors.attempt(kubectl.pods, kubectl, wanted.namespace, "--selector=" .. selector)
  if problem and problem.message:find "%(BadRequest%)" then
    errors.usage("bad-value", problem.message, "for example: --selector app=api,tier!=canary")
  end
  for _, object in ipairs(found or error(problem, 0)) do
    local phase = (object.status or {}).phase
    local is_over = phase == "Succeeded" or phase == "Failed" or object.metadata.deletionTimestamp
    if not is_over then
      live[#live + 1] = object
    end
  end
  if #live == 0 then
    errors.refuse(
      "no-such-pod",
      ('no live pod %s matches "%s"'):format(place(wanted), selector),
      kubectl:line(wanted.namespace, { "get", "pods", "--show-labels" })
    )
  end
  return describe(kubectl, live, wanted.container)
end

return targets
