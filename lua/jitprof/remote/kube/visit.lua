-- A stay on one node: its helper pod, and the conversation with the jitprof in it.
local console = require "jitprof.base.console"
local conversation = require "jitprof.remote.conversation"
local errors = require "jitprof.errors"
local helper = require "jitprof.remote.kube.helper"
local task = require "jitprof.task"

local visit = {}

local LINES_KEPT = 5

---@class jitprof.kube.Visit
---@field node string
---@field helper jitprof.kube.Helper
---@field is_cut_off boolean? a capture goes on there without us
---@field is_removed boolean? the pod was seen to be gone, or was never made
---@field private cluster jitprof.kube.Cluster
---@field private opening jitprof.Task?
---@field private far jitprof.Conversation?
---@field private complaints string[] kubectl's
local Visit = {}
Visit.__index = Visit

---@param cluster jitprof.kube.Cluster
---@param node string
---@param captures integer how many run there at once
---@param seconds number how long they take in all
---@return jitprof.kube.Visit
function visit.new(cluster, node, captures, seconds)
  local options = cluster.options
  local pod = helper.new(cluster.kubectl, cluster.namespace, {
    node = node,
    image = options.helper_image,
    privileged = options.privileged,
    folder = options.node_dir,
    captures = captures,
    seconds = seconds,
  })
  return setmetatable({ node = node, helper = pod, cluster = cluster, complaints = {} }, Visit)
end

---@private
function Visit:start_pod()
  local starting <close> = task.spawn(self.helper.start, self.helper)
  local _ <close> = task.spawn(function()
    self.cluster.signals.stop:wait()
    starting:cancel()
  end)
  starting:wait()
end

---@private
function Visit:connect()
  console.say("starting a helper pod on node " .. self.node)
  self:start_pod()
  local route = {
    name = "node " .. self.node,
    argv = self.helper:shell(),
    say = function(line)
      if #self.complaints < LINES_KEPT then
        table.insert(self.complaints, line)
      end
    end,
  }
  local far, problem = errors.attempt(conversation.open, route, self.cluster.signals)
  if errors.is(problem, "remote-unreachable") and self.complaints[1] then
    problem = self.cluster.kubectl:explain(table.concat(self.complaints, "\n"))
  end
  self.far = far or error(problem, 0)
end

---The first call starts the helper pod. All calls share its outcome.
---@return jitprof.Conversation
function Visit:open()
  self.opening = self.opening or task.spawn(self.connect, self)
  self.opening:wait()
  return (assert(self.far))
end

---Removes a bundle that has come here from the node, or warns.
---@param path string as the pod sees it
function Visit:discard(path)
  local _, problem = errors.attempt(self.helper.run, self.helper, { "rm", "-f", "--", path })
  if problem then
    console.say(
      ("warning: the bundle is still on node %s too: %s"):format(self.node, problem.message)
    )
  end
end

---Leaves nothing on the node but bundles that have not come here, or warns.
function Visit:close()
  if self.is_removed ~= nil then
    return
  end
  self.is_removed = false
  if self.opening then
    pcall(self.opening.close, self.opening)
  end
  -- The tool is in the pod's memory, and goes with it.
  if self.far then
    self.far:close()
  end
  if not self.is_cut_off then
    local problem = self.helper:remove()
    self.is_removed = not problem
    if problem then
      console.say("warning: " .. errors.describe(problem))
    end
  end
end
Visit.__close = Visit.close

return visit
