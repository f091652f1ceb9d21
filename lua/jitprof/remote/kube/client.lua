-- Calls the user's own kubectl or oc, and says what its refusals mean.
local command = require "jitprof.command"
local errors = require "jitprof.errors"
local json = require "jitprof.json"
local shell_words = require "jitprof.base.shell_words"

local client = {}

local CALL_SECONDS = 120
local CLUSTER_FLAGS = { "context", "kubeconfig" }

---@class jitprof.kube.Client
---@field name string the program, as the user calls it
---@field private prefix string[]
local Client = {}
Client.__index = Client

---@param options {kubectl: string?, context: string?, kubeconfig: string?}
---@return jitprof.kube.Client
function client.new(options)
  local name = options.kubectl
  if not name and not command.find "kubectl" and command.find "oc" then
    name = "oc"
  end
  name = name or "kubectl"
  if not command.find(name) then
    errors.refuse(
      "kubectl-missing",
      options.kubectl and ('there is no program "%s"'):format(name)
        or "neither kubectl nor oc is on the PATH",
      "install one of them, or give its path with --kubectl"
    )
  end
  local prefix = { name }
  for _, flag in ipairs(CLUSTER_FLAGS) do
    if options[flag] then
      table.insert(prefix, ("--%s=%s"):format(flag, options[flag]))
    end
  end
  return setmetatable({ name = name, prefix = prefix }, Client)
end

---The whole command line of a call. Put values after "=" and names after "--" in `words`, so that
---kubectl cannot take one for a flag.
---@param namespace string? the context's own if nil
---@param words string[]
---@return string[]
function Client:argv(namespace, words)
  local argv = { table.unpack(self.prefix) }
  if namespace then
    table.insert(argv, "--namespace=" .. namespace)
  end
  return table.move(words, 1, #words, #argv + 1, argv)
end

---The same call, for the user to paste.
---@param namespace string?
---@param words string[]
---@return string
function Client:line(namespace, words)
  return shell_words.join(self:argv(namespace, words))
end

-- What kubectl says, and the refusal that it stands for. The first that fits counts.
local REFUSALS = {
  {
    "violates PodSecurity",
    "pod-security",
    "give --helper-namespace a namespace with the label "
      .. "pod-security.kubernetes.io/enforce=privileged; docs/deploy/rbac.yaml makes one",
  },
  {
    "security context constraint",
    "pod-security",
    "ask for the roles in docs/deploy/rbac.yaml, which allow the privileged SCC",
  },
  { "denied the request", "pod-security", "give --helper-namespace one that the policy exempts" },
  { "denied request", "pod-security", "give --helper-namespace one that the policy exempts" },
  { "exceeded quota", "kube-quota", "raise the quota, or give another --helper-namespace" },
  { "failed quota", "kube-quota", "give --helper-namespace a namespace without that quota" },
  { "usage per %a+ is", "kube-quota", "give --helper-namespace one without that LimitRange" },
  {
    'cannot %a+ resource "',
    "kube-forbidden",
    "ask for the roles in docs/deploy/rbac.yaml, or give a --helper-namespace where you have them",
  },
  {
    'namespaces ".*" not found',
    "no-such-namespace",
    "check -n and --helper-namespace; docs/deploy/rbac.yaml makes the namespace jitprof",
  },
  { "must be logged in", "kube-unreachable", "log in to the cluster again" },
  { "[Uu]nable to connect", "kube-unreachable", "check --context, --kubeconfig and the network" },
  { "connection .*refused", "kube-unreachable", "check --context, --kubeconfig and the network" },
  { "context.* does not exist", "kube-unreachable", "`kubectl config get-contexts` lists them" },
  { "context was not found", "kube-unreachable", "`kubectl config get-contexts` lists them" },
}

---The error that kubectl's stderr stands for.
---@param stderr string
---@return jitprof.Error
function Client:explain(stderr)
  local lines = {}
  for line in stderr:gmatch "[^\r\n]+" do
    local is_noise = line:find "^[EIW]%d%d%d%d " or line:find "^Warning: "
    if not is_noise then
      lines[#lines + 1] = line:gsub('error when creating "STDIN": ', "")
    end
  end
  local said = #lines > 0 and table.concat(lines, " ") or "it failed, and did not say why"
  local failure = errors.new("kubectl-failed", ("%s: %s"):format(self.name, said))
  for _, refusal in ipairs(REFUSALS) do
    if said:find(refusal[1]) then
      failure.code, failure.remedy, failure.status = refusal[2], refusal[3], 3
      break
    end
  end
  return failure
end

---Returns what kubectl printed, or raises its refusal.
---@param namespace string?
---@param words string[]
---@param input string?
---@return string
function Client:call(namespace, words, input)
  -- With `tied`, kubectl has a process group of its own, which Ctrl-C does not reach.
  local options = { input = input, timeout = CALL_SECONDS, tied = true }
  local finished, result = errors.try(command.run, self:argv(namespace, words), options)
  if not finished and errors.is(result, "timeout") then
    errors.refuse(
      "kube-unreachable",
      result.message,
      "see that this works, and log in if it asks: " .. self:line(namespace, { "get", "pods" })
    )
  elseif not finished then
    error(result, 0)
  elseif result.code ~= 0 then
    error(self:explain(result.stderr), 0)
  end
  return result.stdout
end

---@private
---@param printed string
---@return table
function Client:decode(printed)
  local object, problem = json.decode(printed)
  if type(object) ~= "table" then
    local cause = problem and problem.message or "it is no JSON object"
    local message = ("cannot read what %s printed: %s"):format(self.name, cause)
    errors.fail("kubectl-failed", message, "check that --kubectl is kubectl 1.19 or later, or oc")
  end
  return object
end

---@param namespace string?
---@param kind string
---@param name string
---@return table? object nil if there is none
function Client:get(namespace, kind, name)
  local printed =
    self:call(namespace, { "get", "--output=json", "--ignore-not-found", "--", kind, name })
  return printed:find "%S" and self:decode(printed) or nil
end

-- A list of whole pods can be larger than any JSON that jitprof reads. This asks for a line for
-- each, with tabs between the few fields that are needed.
local POD_LINES = "--output=jsonpath={range .items[*]}"
  .. '{.metadata.namespace}{"\\t"}{.metadata.name}{"\\t"}{.metadata.deletionTimestamp}{"\\t"}'
  .. '{.spec.nodeName}{"\\t"}{.status}{"\\n"}{end}'

---@param namespace string?
---@param filter string? such as "--selector=app=api"
---@return table[] pods with only the fields of POD_LINES
function Client:pods(namespace, filter)
  local pods = {}
  for line in self:call(namespace, { "get", "pods", POD_LINES, filter }):gmatch "[^\n]+" do
    local home, name, deleted, node, status = line:match "^(%S+)\t(%S+)\t(%S*)\t(%S*)\t(.*)$"
    local pod = { status = self:decode(status or "") }
    pod.metadata =
      { namespace = home, name = name, deletionTimestamp = deleted ~= "" and deleted or nil }
    pod.spec = { nodeName = node ~= "" and node or nil }
    table.insert(pods, pod)
  end
  return pods
end

---@param namespace string?
---@param object table
---@return table created
function Client:create(namespace, object)
  local words = { "create", "--output=json", "--validate=false", "--filename=-" }
  return self:decode(self:call(namespace, words, json.encode(object)))
end

return client
