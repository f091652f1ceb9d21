-- Checks the flags that say how to reach a cluster.
local client = require "jitprof.remote.kube.client"
local errors = require "jitprof.errors"

local cluster = {}

local NAMES = { "namespace", "helper_namespace", "node", "context", "kubeconfig", "helper_image" }
-- The namespace that docs/deploy/rbac.yaml creates, and the administrators' one in every cluster.
local OWN_NAMESPACE, SYSTEM_NAMESPACE = "jitprof", "kube-system"
local POD_SECURITY = "pod-security.kubernetes.io/enforce"

---What the visits of one command share.
---@class jitprof.kube.Cluster
---@field kubectl jitprof.kube.Client
---@field options table<string, any> the command's flags
---@field namespace string of the helper pods; set by the caller, from `helper_namespace`
---@field signals jitprof.RemoteSignals set by the caller, before the first visit

---@param options table<string, any>
---@return jitprof.kube.Cluster
function cluster.of(options)
  for _, name in ipairs(NAMES) do
    if options[name] == "" then
      errors.usage("bad-value", ("--%s is empty"):format(name:gsub("_", "-")), "leave it out")
    end
  end
  local folder = options.node_dir and options.node_dir:gsub("/+$", "")
  options.node_dir = folder
  if folder and (not folder:find "^/" or (folder .. "/"):find "/%.%./") then
    errors.usage("bad-value", "the node's folder must be an absolute path", "such as /var/tmp")
  elseif options.concurrency < 1 then
    errors.usage("bad-value", "--concurrency takes 1 or more", "for example: --concurrency 10")
  end
  local reached = { kubectl = client.new(options), options = options }
  return reached
end

---The namespace for the helper pods. It is never the target's by default, because whoever may exec
---in a helper pod is root on its node.
---On OpenShift any user can take a namespace's name, but only an administrator can label it.
---@param reached jitprof.kube.Cluster
---@return string
function cluster.helper_namespace(reached)
  local kubectl = reached.kubectl
  if reached.options.helper_namespace then
    return reached.options.helper_namespace
  end
  local own, problem = errors.attempt(kubectl.get, kubectl, nil, "namespace", OWN_NAMESPACE)
  if errors.is(problem, "kube-forbidden") then
    return OWN_NAMESPACE -- this user is no administrator
  elseif problem then
    error(problem, 0)
  end
  local labels = own and own.metadata.labels or {}
  return labels[POD_SECURITY] == "privileged" and OWN_NAMESPACE or SYSTEM_NAMESPACE
end

return cluster
