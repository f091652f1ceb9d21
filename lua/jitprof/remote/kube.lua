-- --kube: finds the pods through the user's own kubectl, and runs on their nodes from helper pods.
local clusters = require "jitprof.remote.kube.cluster"
local console = require "jitprof.base.console"
local conversation = require "jitprof.remote.conversation"
local errand = require "jitprof.remote.errand"
local errors = require "jitprof.errors"
local fleet = require "jitprof.remote.kube.fleet"
local host_flags = require "jitprof.cli.host_flags"
local members = require "jitprof.remote.kube.members"
local survey = require "jitprof.remote.kube.survey"
local targets = require "jitprof.remote.kube.targets"
local turns = require "jitprof.remote.kube.turns"

local OPEN_ENDED_SECONDS = 24 * 3600

---@param order jitprof.Order
---@return jitprof.kube.Wanted? wanted nil for a node alone
local function what_is_wanted(order)
  local options = order.flags
  if order.command then
    errors.usage("bad-target", "--kube starts no command", "name a pod with --pod")
  elseif order.words[2] then
    errors.usage("bad-usage", ('"%s" is one target too many'):format(order.words[2]), "give one")
  end
  local wanted = targets.parse(options, order.words[1])
  if not wanted and not options.node then
    errors.usage(
      "bad-target",
      "--kube needs a target",
      "name it with deploy/NAME, pod/NAME, --selector LABELS or --node NAME"
    )
  elseif not wanted and options.namespace then
    errors.usage(
      "bad-usage",
      "-n gives the namespace of a pod or workload, but none was named",
      "leave it out; --helper-namespace says where the helper pod runs"
    )
  elseif wanted and options.pid then
    errors.usage("bad-target", "--pid cannot be combined with pods", "give --pid with --node")
  end
  return wanted
end

---@param options table<string, any>
---@return number
local function capture_seconds(options)
  return host_flags.seconds(options) or OPEN_ENDED_SECONDS
end

---@param cluster jitprof.kube.Cluster
---@param order jitprof.Order
---@param member jitprof.kube.Member
---@return integer
local function run_one(cluster, order, member)
  member.output = order.flags.output
  turns.take(cluster, { member }, {
    seconds = capture_seconds(order.flags),
    on_ready = function()
      local line = members.fetch_command(cluster, member)
      console.say("if this is cut off, fetch the bundle with: " .. line)
    end,
  })
  if not member.result then
    error(member.is_stranded and members.stranded(cluster, member) or member.failure, 0)
  end
  local remote = { node = member.node, helper_removed = assert(member.visit).is_removed }
  return errand.conclude(order, member.result, remote)
end

---@param cluster jitprof.kube.Cluster
---@param order jitprof.Order
---@param pods jitprof.kube.Pod[]
---@return jitprof.kube.Member[]
local function nodes_of(cluster, order, pods)
  local list, seen = {}, {}
  for _, member in ipairs(members.of_pods(cluster, order, pods)) do
    if member.node and not seen[member.node] then
      seen[member.node] = true
      table.insert(list, members.of_node(cluster, order, member.node))
    end
  end
  if not list[1] then
    error(pods[1].obstacle, 0)
  end
  return list
end

---@param order jitprof.Order
---@return integer
return function(order)
  local options, wanted = order.flags, what_is_wanted(order)
  local is_fleet = wanted ~= nil and not wanted.pod
  if is_fleet and order.verb == "run" then
    fleet.check_output(options.output)
  end
  local cluster = clusters.of(options)
  local pods = wanted and targets.find(cluster.kubectl, wanted)
  cluster.namespace = clusters.helper_namespace(cluster)
  local list
  if not pods then
    list = { members.of_node(cluster, order, options.node) }
  elseif order.verb == "ps" then
    list = nodes_of(cluster, order, pods)
  else
    list = members.of_pods(cluster, order, pods)
  end

  if order.verb == "run" and not host_flags.seconds(options) and #list > options.concurrency then
    local message =
      "there are more pods than --concurrency, and captures without an end cannot take turns"
    errors.usage("bad-usage", message, ("give -d, or --concurrency %d"):format(#list))
  end
  local signals <close> = conversation.watch_signals()
  cluster.signals = signals
  if order.verb == "ps" or order.verb == "check" and is_fleet then
    return survey.take(cluster, order.verb --[[@as "ps"|"check"]], list)
  elseif wanted and is_fleet then
    return fleet.run(
      cluster,
      list,
      wanted.workload or wanted.selector or "",
      capture_seconds(options)
    )
  end
  return run_one(cluster, order, list[1])
end
