-- Puts questions about a store to several nodes, through --ssh or --kube. The failure of one node
-- is only its own.
local clusters = require "jitprof.remote.kube.cluster"
local conversation = require "jitprof.remote.conversation"
local errand = require "jitprof.remote.errand"
local errors = require "jitprof.errors"
local json = require "jitprof.json"
local objects = require "jitprof.remote.kube.objects"
local scratch = require "jitprof.bundle.scratch"
local ssh_route = require "jitprof.remote.ssh_route"
local turns = require "jitprof.remote.kube.turns"

local store_nodes = {}

---@class jitprof.AskedNode
---@field name string
---@field output string the folder here with its answers, as files named 1, 2 and so on
---@field spec jitprof.JobSpec
---@field result jitprof.JobResult?
---@field failure jitprof.Error?

---@param names string[]
---@param root string
---@param questions jitprof.StoreQuestion[]
---@return jitprof.AskedNode[]
local function prepare(names, root, questions)
  local folder, nodes, seen = scratch.folder(), {}, {}
  for index, name in ipairs(names) do
    if seen[name] then
      errors.usage("bad-usage", name .. " is named twice", "name each node once")
    end
    seen[name] = true
    local spec = { verb = "answer", arguments = { root, json.encode(questions) } }
    nodes[index] = { name = name, node = name, output = folder .. "/" .. index, spec = spec }
  end
  return nodes
end

---@param node jitprof.AskedNode
---@param route jitprof.Route
---@param signals jitprof.RemoteSignals
local function log_in(node, route, signals)
  local far <close> = conversation.open(route, signals)
  local order = { flags = { output = node.output } } ---@type any
  node.result = errand.perform(order, far:start(node.spec))
  errand.leave(far, node.name)
  if node.result.failure then
    error(node.result.failure, 0)
  end
end

---Asks the hosts one after another, since each may ask for a password at the terminal.
---@param options table<string, any>
---@param questions jitprof.StoreQuestion[]
---@param signals jitprof.RemoteSignals
---@return jitprof.AskedNode[]
local function by_ssh(options, questions, signals)
  local nodes, routes = prepare(options.ssh, "", questions), {}
  for index, node in ipairs(nodes) do
    routes[index] = ssh_route.to(node.name, options.sudo)
  end
  for index, node in ipairs(nodes) do
    if not signals.stop:get() then
      node.failure = select(2, errors.attempt(log_in, node, routes[index], signals))
      ssh_route.advise(node.failure, options.sudo)
    end
  end
  return nodes
end

---The names of all Linux nodes. Each is asked by default, since a past pod may have run on any.
---@param kubectl jitprof.kube.Client
---@return string[]
local function linux_nodes(kubectl)
  local names = {}
  local words = { "get", "nodes", "--selector=kubernetes.io/os=linux", "--output=name" }
  for name in kubectl:call(nil, words):gmatch "/(%S+)" do
    table.insert(names, name)
  end
  if not names[1] then
    local remedy = kubectl:line(nil, { "get", "nodes" })
    errors.refuse("no-such-node", "the cluster has no Linux node", remedy)
  end
  return names
end

---@param options table<string, any>
---@param questions jitprof.StoreQuestion[]
---@param signals jitprof.RemoteSignals
---@return jitprof.AskedNode[]
local function by_kube(options, questions, signals)
  for _, question in ipairs(questions) do
    if not question.path:find "^/" then
      local message = "with --kube, a store is an absolute path on the nodes"
      errors.usage("bad-value", message, "such as /var/lib/jitprof")
    end
  end
  local cluster = clusters.of(options)
  local names = options.node[1] and options.node or linux_nodes(cluster.kubectl)
  cluster.namespace, cluster.signals = clusters.helper_namespace(cluster), signals
  local nodes = prepare(names, objects.NODE, questions)
  turns.take(cluster, nodes --[=[@as jitprof.kube.Member[]]=], { seconds = 0 })
  return nodes
end

---@param options table<string, any>
---@param questions jitprof.StoreQuestion[]
---@return jitprof.AskedNode[] nodes each with its answers, or a failure
function store_nodes.ask(options, questions)
  local signals <close> = conversation.watch_signals()
  local nodes = (options.kube and by_kube or by_ssh)(options, questions, signals)
  for _, node in ipairs(nodes) do
    local _ <close> = node.result and node.result.files
  end
  if signals.stop:get() then
    errors.fail("cancelled", "cancelled")
  end
  return nodes
end

return store_nodes
