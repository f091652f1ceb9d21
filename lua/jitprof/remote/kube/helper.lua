-- The life of the helper pod on one node: made, awaited, deleted, and checked to be gone.
local console = require "jitprof.base.console"
local errors = require "jitprof.errors"
local objects = require "jitprof.remote.kube.objects"
local task = require "jitprof.task"

local helper = {}

local CONTAINER = "--container=" .. objects.CONTAINER
local LOOK_SECONDS = 0.7
local START_SECONDS = 180
local CALL_SECONDS = 120
-- The pod's grace period, and time for a slow cluster.
local DELETE_SECONDS = 90

local ARCHITECTURES = { amd64 = true, arm64 = true }
local PULL_FAILURES = {
  ErrImagePull = true,
  ImagePullBackOff = true,
  ErrImageNeverPull = true,
  InvalidImageName = true,
}
local START_FAILURES =
  { CreateContainerConfigError = true, CreateContainerError = true, RunContainerError = true }

---@class jitprof.kube.Helper
---@field namespace string
---@field plan jitprof.kube.PodPlan
---@field private kubectl jitprof.kube.Client
---@field private made string[] what may exist, as KIND/NAME
local Helper = {}
Helper.__index = Helper

---@param kubectl jitprof.kube.Client
---@param namespace string
---@param plan jitprof.kube.PodPlan
---@return jitprof.kube.Helper
function helper.new(kubectl, namespace, plan)
  return setmetatable({ kubectl = kubectl, namespace = namespace, plan = plan, made = {} }, Helper)
end

---Refuses a node that cannot run the helper pod. A user who may not read nodes skips this check,
---and meets the same problems later, with less clear messages.
---@private
function Helper:check_node()
  local name = self.plan.node
  local node, problem = errors.attempt(self.kubectl.get, self.kubectl, nil, "node", name)
  if errors.is(problem, "kube-forbidden") then
    return
  elseif problem then
    error(problem, 0)
  elseif not node then
    local list = self.kubectl:line(nil, { "get", "nodes" })
    errors.refuse("no-such-node", ('the cluster has no node "%s"'):format(name), list)
  end
  local info = node.status.nodeInfo
  if info.operatingSystem ~= "linux" or not ARCHITECTURES[info.architecture] then
    errors.refuse(
      "unsupported-node",
      ("node %s runs %s on %s"):format(name, info.operatingSystem, info.architecture),
      "profile a replica on Linux, on amd64 or arm64"
    )
  end
  self.plan.is_containerd = (info.containerRuntimeVersion or ""):find "^containerd:" ~= nil
  for _, condition in ipairs(node.status.conditions or {}) do
    if condition.type == "Ready" and condition.status ~= "True" then
      errors.refuse(
        "node-not-ready",
        ("node %s is not ready: %s"):format(name, condition.message or condition.status),
        self.kubectl:line(nil, { "describe", "node", name })
      )
    end
  end
end

---Creates a pod or a Job. Ctrl-C waits for this call, or the object could appear after the cleanup.
---@private
---@param object table
function Helper:create(object)
  table.insert(self.made, object.kind:lower() .. "/" .. self.plan.name)
  local _, problem = task.shield(CALL_SECONDS, function()
    return errors.attempt(self.kubectl.create, self.kubectl, self.namespace, object)
  end)
  if problem then
    -- After a refusal there is nothing. After a broken connection there may be.
    if problem.status == errors.REFUSED and problem.code ~= "kube-unreachable" then
      table.remove(self.made)
    end
    error(problem, 0)
  end
end

---@private
function Helper:hand_to_job()
  local _, problem = errors.attempt(self.create, self, objects.job(self.plan))
  if problem then
    local warning = "warning: if this command is cut off, pod %s will end but not be deleted, "
      .. "because no Job could be created to own it (helper-not-adopted): %s"
    console.say(warning:format(self.plan.name, problem.message))
  end
end

---@private
---@return string
function Helper:events_command()
  local selector = "--field-selector=involvedObject.name=" .. self.plan.name
  return self.kubectl:line(self.namespace, { "get", "events", selector })
end

---@private
---@return boolean running
---@return string? doing what it waits for
function Helper:look()
  local pod = self.kubectl:get(self.namespace, "pod", self.plan.name)
  if not pod then
    local message = "the helper pod on node %s was deleted before it started"
    errors.refuse("helper-not-started", message:format(self.plan.node), self:events_command())
  end
  local status = assert(pod).status
  local state = ((status.containerStatuses or {})[1] or {}).state or {}
  local stuck = state.waiting or state.terminated or {}
  local said = status.message or stuck.message or stuck.reason or status.reason or status.phase
  local image_remedy = "give --helper-image any image with sh that the node can pull"
  if state.running then
    return true
  elseif PULL_FAILURES[stuck.reason] then
    local message = ("node %s cannot pull %s: %s"):format(self.plan.node, self.plan.image, said)
    errors.refuse("helper-image", message, image_remedy)
  elseif (status.reason or ""):find "^OutOf" or status.reason == "Evicted" then
    local message = ("node %s has no room for the helper pod: %s"):format(self.plan.node, said)
    errors.refuse("node-full", message, "make room there, or profile a replica on another node")
  elseif status.phase ~= "Pending" or START_FAILURES[stuck.reason] then
    errors.refuse(
      "helper-not-started",
      ("the helper pod did not start on node %s: %s"):format(self.plan.node, said),
      said:find "executable file" and image_remedy
        or "if the node's kernel or container runtime does "
          .. "not support CAP_PERFMON, add --privileged"
    )
  end
  return false, said
end

---@private
function Helper:launch()
  self.plan.name = ("jitprof-%010x"):format(math.random(0) >> 24)
  self:create(objects.pod(self.plan))
  self:hand_to_job()
  local left, pause = task.countdown(START_SECONDS), LOOK_SECONDS
  while true do
    local running, doing = self:look()
    if running then
      return
    elseif left() <= 0 then
      local message = "the helper pod on node %s is still in the state %s after %d s"
      errors.refuse(
        "helper-not-started",
        message:format(self.plan.node, doing, START_SECONDS),
        self:events_command()
      )
    end
    task.sleep(pause)
    pause = math.min(pause * 1.5, 3)
  end
end

---Returns once commands can be run in the pod. Call `remove` even if it raises.
function Helper:start()
  self:check_node()
  local _, problem = errors.attempt(self.launch, self)
  if errors.is(problem, "node-full") and not self:remove() then
    local warning = "warning: node %s is fully booked, "
      .. "so the helper pod requests no CPU or memory, and "
      .. "may lose samples if the node is busy (node-full)"
    console.say(warning:format(self.plan.node))
    self.plan.is_squeezed = true
    self:launch()
  elseif problem then
    error(problem, 0)
  end
end

---The command that connects its stdin and stdout to a shell in the pod.
---@return string[]
function Helper:shell()
  return self.kubectl:argv(
    self.namespace,
    { "exec", "--stdin", CONTAINER, self.plan.name, "--", "sh" }
  )
end

---@param words string[]
function Helper:run(words)
  self.kubectl:call(
    self.namespace,
    { "exec", CONTAINER, self.plan.name, "--", table.unpack(words) }
  )
end

---@private
function Helper:delete()
  local kubectl, made = self.kubectl, self.made
  kubectl:call(
    self.namespace,
    { "delete", "--ignore-not-found", "--wait=false", table.unpack(made) }
  )
  local look = { "get", "--ignore-not-found", "--output=name", table.unpack(made) }
  repeat
    task.sleep(LOOK_SECONDS)
  until not kubectl:call(self.namespace, look):find "%S"
end

---Returns what is wrong, unless the pod and its Job were seen to be gone.
---@return jitprof.Error?
function Helper:remove()
  if #self.made == 0 then
    return nil
  end
  local deleted, problem = errors.try(task.shield, DELETE_SECONDS, self.delete, self)
  if deleted then
    self.made = {}
    return nil
  elseif not errors.is(problem) then
    error(problem, 0)
  end
  return errors.new(
    "helper-remains",
    ("helper pod %s may remain (helper-remains): %s"):format(self.plan.name, problem.message),
    "it ends by itself; to delete it now: "
      .. self.kubectl:line(self.namespace, { "delete", table.unpack(self.made) })
  )
end

return helper
