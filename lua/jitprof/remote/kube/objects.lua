-- The helper pod, and the Job that removes it, as the API takes them.
local embedded = require "jitprof.native.embedded"

local objects = {}

objects.CONTAINER = "jitprof"
objects.DEFAULT_IMAGE = "docker.io/library/busybox:1.37"
-- Where the pod has the node's folder for bundles. Captures are taken there too.
objects.BUNDLES = "/var/tmp"
-- Where the pod has the node's root folder.
objects.NODE = "/host"

local RUN_LABEL = "jitprof/helper"
local WATCHDOG = "lua/jitprof/remote/kube/watchdog.sh"
-- On a saturated node, a pod gets CPU in proportion to its request.
local REQUESTS, LEAST_REQUESTS = { cpu = "250m", memory = "64Mi" }, { cpu = "0", memory = "0" }
local READERS_REQUESTS = { cpu = "100m", memory = "64Mi" }
local MEBIBYTES_EACH = 512
-- For pulling the image, and for the slowest download.
local SPARE_SECONDS = 3600
-- A pod that fails to start must stay until jitprof has read why.
local LINGERING_SECONDS = 15

local CAPABILITIES = {
  "PERFMON", -- to sample
  "BPF", -- to copy whole stacks
  "SYS_PTRACE", -- to read the target's memory and files
  "DAC_READ_SEARCH", -- also those that only its user may read
  "SYSLOG", -- to name kernel frames
  "IPC_LOCK", -- for the sample buffers of a node with many CPUs
  "SETUID", -- to speak to its runtime as its user
  "SETGID",
  "KILL", -- to ask a JVM to listen
}

---@class jitprof.kube.PodPlan
---@field name string?
---@field is_squeezed boolean? reserves nothing, for a node that has nothing left
---@field node string
---@field is_containerd boolean? the node is known to run that
---@field image string
---@field privileged boolean
---@field folder string? of the node's, mounted for writing. Without one, the pod only reads files
---@field captures integer how many run in it at once
---@field seconds number how long they take in all

---@param plan jitprof.kube.PodPlan
---@return integer
local function deadline(plan)
  return math.floor(math.min(plan.seconds + SPARE_SECONDS, (1 << 31) - 1))
end

---@param name string
---@return table
local function metadata(name)
  return {
    name = name,
    labels = { ["app.kubernetes.io/name"] = "jitprof", [RUN_LABEL] = name },
    -- A mesh's sidecar would keep the pod alive.
    annotations = { ["sidecar.istio.io/inject"] = "false", ["linkerd.io/inject"] = "disabled" },
  }
end

---CRI-O's default seccomp profile, up to 1.35, allows perf_event_open only with CAP_SYS_ADMIN.
---So except under containerd, a pod that samples runs unconfined, which grants less than that
---capability would.
---@param plan jitprof.kube.PodPlan
---@return table
local function security_context(plan)
  local context = { runAsUser = 0, runAsGroup = 0, readOnlyRootFilesystem = true }
  if plan.privileged then
    context.privileged = true
  else
    context.allowPrivilegeEscalation = false
    local can_be_confined = plan.is_containerd or not plan.folder
    context.seccompProfile = { type = can_be_confined and "RuntimeDefault" or "Unconfined" }
    local needed = plan.folder and CAPABILITIES or { "DAC_READ_SEARCH" }
    context.capabilities = { drop = { "ALL" }, add = needed }
  end
  return context
end

---@param plan jitprof.kube.PodPlan
---@return table
function objects.pod(plan)
  local bundles, requests = { name = "bundles" }, REQUESTS
  if plan.folder then
    bundles.hostPath = { path = plan.folder, type = "DirectoryOrCreate" }
  else
    bundles.emptyDir, requests = { medium = "" }, READERS_REQUESTS
  end
  local root = { name = "node", mountPath = objects.NODE, readOnly = true }
  -- CRI-O makes a mount of / follow the node's mounts, and then refuses this for it.
  if plan.is_containerd then
    root.recursiveReadOnly = "IfPossible"
  end
  local container = {
    name = objects.CONTAINER,
    image = plan.image,
    imagePullPolicy = "IfNotPresent",
    -- The kubelet takes "$$" for "$", and "$(NAME)" for a variable.
    command = { "sh", "-c", (assert(embedded.read(WATCHDOG)):gsub("%$", "$$")) },
    workingDir = objects.BUNDLES,
    securityContext = security_context(plan),
    resources = {
      requests = plan.is_squeezed and LEAST_REQUESTS or requests,
      limits = { cpu = tostring(plan.captures), memory = plan.captures * MEBIBYTES_EACH .. "Mi" },
    },
    volumeMounts = {
      { name = "tool", mountPath = "/tmp" },
      root,
      { name = "bundles", mountPath = objects.BUNDLES },
    },
  }
  return {
    apiVersion = "v1",
    kind = "Pod",
    metadata = metadata(plan.name),
    spec = {
      nodeName = plan.node,
      hostPID = plan.folder ~= nil,
      restartPolicy = "Never",
      activeDeadlineSeconds = deadline(plan),
      automountServiceAccountToken = false,
      enableServiceLinks = false,
      tolerations = { { operator = "Exists" } },
      containers = { container },
      volumes = {
        { name = "tool", emptyDir = { medium = "Memory" } },
        bundles,
        { name = "node", hostPath = { path = "/" } },
      },
    },
  }
end

---A Job adopts the pod, since only Jobs are removed once they end. It does not make the pod: that
---is admitted under the user's own name, as OpenShift needs, and a refusal comes back at once.
---@param plan jitprof.kube.PodPlan
---@return table
function objects.job(plan)
  local never_runs = {
    restartPolicy = "Never",
    nodeSelector = { [RUN_LABEL] = plan.name },
    containers = { { name = objects.CONTAINER, image = plan.image } },
  }
  return {
    apiVersion = "batch/v1",
    kind = "Job",
    metadata = metadata(plan.name),
    spec = {
      manualSelector = true,
      selector = { matchLabels = { [RUN_LABEL] = plan.name } },
      backoffLimit = 0,
      activeDeadlineSeconds = deadline(plan),
      ttlSecondsAfterFinished = LINGERING_SECONDS,
      template = { metadata = { labels = metadata(plan.name).labels }, spec = never_runs },
    },
  }
end

return objects
