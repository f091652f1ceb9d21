-- From an order to the jobs that carry it out, one for each pod or node.
local errors = require "jitprof.errors"
local objects = require "jitprof.remote.kube.objects"
local order = require "jitprof.remote.order"
local shell_words = require "jitprof.base.shell_words"

local members = {}

-- What another command needs to reach the same cluster in the same way.
local ROUTE_FLAGS = { "context", "kubeconfig", "kubectl" }

---@param cluster jitprof.kube.Cluster
---@return string[]
local function route_words(cluster)
  local options, words = cluster.options, {}
  local function add(name, value)
    if value then
      words[#words + 1] = ("--%s=%s"):format(name, value)
    end
  end
  for _, name in ipairs(ROUTE_FLAGS) do
    add(name, options[name])
  end
  add("helper-namespace", cluster.namespace)
  if options.helper_image ~= objects.DEFAULT_IMAGE then
    add("helper-image", options.helper_image)
  end
  if options.privileged then
    words[#words + 1] = "--privileged"
  end
  return words
end

---The command that brings the bundle of a member that was ready.
---@param cluster jitprof.kube.Cluster
---@param member jitprof.kube.Member
---@return string
function members.fetch_command(cluster, member)
  local name = (assert(member.job).copy or ""):match "[^/]*$"
  local source = ("%s:%s/%s"):format(member.node, cluster.options.node_dir, name)
  local words = { "fetch", source, table.unpack(route_words(cluster)) }
  if member.output and member.output ~= "-" then
    words[#words + 1] = "--output=" .. member.output
  end
  return (order.is_kubectl_plugin() and "kubectl jitprof " or "jitprof ") .. shell_words.join(words)
end

---The failure of a member whose bundle is only on its node, with the way to get it.
---@param cluster jitprof.kube.Cluster
---@param member jitprof.kube.Member
---@return jitprof.Error
function members.stranded(cluster, member)
  local cause = assert(member.failure)
  local remedy = "the capture is on the node all the same; fetch it with: "
  return errors.new(cause.code, cause.message, remedy .. members.fetch_command(cluster, member))
end

---Flags that pass on, as labels, what only the Kubernetes API knows. The image's id belongs to one
---container, so --expect-container makes the node check that it has found that container.
---@param asked jitprof.Order
---@param pod jitprof.kube.Pod
---@return string[]
local function facts(asked, pod)
  local words, container = { "--label=kubernetes.node=" .. pod.node }, pod.container
  if container and not asked.flags.expect_container then
    words[2] = "--expect-container=" .. container.id
    if (container.image_id or "") ~= "" then
      words[3] = "--label=kubernetes.image_id=" .. container.image_id
    end
  end
  return words
end

---@param cluster jitprof.kube.Cluster
---@param asked jitprof.Order
---@param node string
---@param pod jitprof.kube.Pod?
---@return jitprof.JobSpec
local function job_spec(cluster, asked, node, pod)
  local name = pod and pod.namespace .. "/" .. pod.name
  local spec = asked:job { pod = name or false }
  for index, word in ipairs(pod and facts(asked, pod) or {}) do
    table.insert(spec.arguments, 1 + index, word)
  end
  spec.retry = { "--kube", "--node=" .. node, table.unpack(route_words(cluster)) }
  spec.keep, spec.keep_only_if_lost = objects.BUNDLES, true
  return spec
end

---@param cluster jitprof.kube.Cluster
---@param asked jitprof.Order
---@param pods jitprof.kube.Pod[]
---@return jitprof.kube.Member[]
function members.of_pods(cluster, asked, pods)
  local list, only = {}, asked.flags.node
  for _, pod in ipairs(pods) do
    if not only or pod.node == only then
      table.insert(list, {
        name = pod.name,
        node = pod.node,
        pod = pod,
        failure = pod.obstacle,
        spec = not pod.obstacle and job_spec(cluster, asked, pod.node, pod) or {},
      })
    end
  end
  if #list == 0 then
    errors.refuse("no-such-pod", ('no such pod is on node "%s"'):format(only), "leave out --node")
  end
  return list
end

---@param cluster jitprof.kube.Cluster
---@param asked jitprof.Order
---@param node string
---@return jitprof.kube.Member
function members.of_node(cluster, asked, node)
  return { name = node, node = node, spec = job_spec(cluster, asked, node) }
end

return members
