-- Runs a job for each member of a fleet. Those of one turn start together, once all are ready, and
-- the failure of one is only its own.
local console = require "jitprof.base.console"
local errors = require "jitprof.errors"
local handle = require "jitprof.base.handle"
local output = require "jitprof.bundle.output"
local task = require "jitprof.task"
local visit = require "jitprof.remote.kube.visit"

local turns = {}

-- What more privilege may cure.
local DENIALS = {
  ["perf-event-denied"] = true,
  ["target-unreadable"] = true,
  ["root-needed"] = true,
  ["bpf-unavailable"] = true,
}

---@class jitprof.kube.Member
---@field name string
---@field node string?
---@field pod jitprof.kube.Pod?
---@field spec jitprof.JobSpec
---@field output string? the value of -o for its bundle
---@field printed string? what its job printed
---@field failure jitprof.Error?
---@field is_denied boolean? it printed a refusal that more privilege may cure
---@field turn integer?
---@field visit jitprof.kube.Visit?
---@field job jitprof.Job?
---@field planned jitprof.Output? once it is ready to capture
---@field result jitprof.JobResult?
---@field is_stranded boolean? its bundle is, or will be, only on the node

---@class jitprof.kube.Schedule
---@field seconds number that one turn takes
---@field on_ready fun(members: jitprof.kube.Member[], turn: integer, turns: integer)?

---Calls `fn` for all items at once.
---@generic T
---@param items T[]
---@param fn fun(item: T)
local function at_once(items, fn)
  local tasks = {}
  for index, item in ipairs(items) do
    tasks[index] = task.spawn(fn, item)
  end
  for _, each in ipairs(tasks) do
    each:wait()
  end
end

---@param members jitprof.kube.Member[]
---@param step fun(member: jitprof.kube.Member)
local function advance(members, step)
  at_once(members, function(member)
    if not member.failure then
      local went, problem = errors.try(step, member)
      if not went then
        if not errors.is(problem) then
          error(problem, 0)
        end
        member.failure = problem
      end
    end
  end)
end

---@param member jitprof.kube.Member
local function prepare(member)
  local print_it = member.spec.print or console.print
  member.spec.print = function(printed)
    for code in printed:gmatch '[("]([%a-]+)[)"]' do
      member.is_denied = member.is_denied or DENIALS[code]
    end
    print_it(printed)
  end
  local job = assert(member.visit):open():start(member.spec)
  member.job = job
  if job:ready() then
    member.planned = output.plan_for_zip(member.output, job.stem)
  end
end

---@param member jitprof.kube.Member
local function finish(member)
  member.result = assert(member.job):finish(member.planned)
  member.failure = member.result.failure
end

---@param cluster jitprof.kube.Cluster
---@param member jitprof.kube.Member
local function settle(cluster, member)
  local job <close>, failure = member.job, member.failure
  if job and job.is_going and job.copy and not member.result then
    member.is_stranded = true
  end
  if member.is_stranded and errors.is(failure, "connection-lost") then
    member.visit.is_cut_off = not cluster.signals.stop:get()
  elseif failure and DENIALS[failure.code] and not cluster.options.privileged then
    failure.remedy = "add --privileged"
  elseif member.is_denied and not cluster.options.privileged then
    console.say(member.name .. ": --privileged gives the helper pod what it was denied")
  end
end

---Pods of one node stay together, so that its helper pod lives for few turns.
---@param members jitprof.kube.Member[]
---@param size integer
---@return jitprof.kube.Member[][]
local function divide(members, size)
  local waiting, groups = {}, {}
  for _, member in ipairs(members) do
    if not member.failure then
      waiting[#waiting + 1] = member
    end
  end
  table.sort(waiting, function(a, b)
    return a.node < b.node or a.node == b.node and a.name < b.name
  end)
  for index, member in ipairs(waiting) do
    member.turn = (index - 1) // size + 1
    groups[member.turn] = groups[member.turn] or {}
    table.insert(groups[member.turn], member)
  end
  return groups
end

---@param cluster jitprof.kube.Cluster
---@param groups jitprof.kube.Member[][]
---@param seconds number
---@return jitprof.kube.Visit[][] by the turn after which they end
local function plan_visits(cluster, groups, seconds)
  local by_node, ending = {}, {}
  for turn, group in ipairs(groups) do
    ending[turn] = {}
    for _, member in ipairs(group) do
      by_node[member.node] = by_node[member.node] or {}
      table.insert(by_node[member.node], member)
    end
  end
  for node, members in pairs(by_node) do
    local first, last = members[1].turn, members[#members].turn
    local captures = math.min(#members, cluster.options.concurrency)
    local stay = visit.new(cluster, node, captures, seconds * (last - first + 1))
    table.insert(ending[last], stay)
    for _, member in ipairs(members) do
      member.visit = stay
    end
  end
  return ending
end

---@param cluster jitprof.kube.Cluster
---@param group jitprof.kube.Member[]
---@param on_ready fun(members: jitprof.kube.Member[])
local function take_turn(cluster, group, on_ready)
  advance(group, function(member)
    if cluster.signals.stop:get() then
      errors.fail("cancelled", "cancelled before its capture started")
    end
    prepare(member)
  end)
  local ready = {}
  for _, member in ipairs(group) do
    if member.planned then
      ready[#ready + 1] = member
    end
  end
  if ready[1] then
    on_ready(ready)
  end
  advance(group, finish)
  for _, member in ipairs(group) do
    settle(cluster, member)
  end
end

---Leaves each member with a result, a failure or both, and the cluster without helper pods.
---@param cluster jitprof.kube.Cluster
---@param members jitprof.kube.Member[]
---@param schedule jitprof.kube.Schedule
---@return integer turns
function turns.take(cluster, members, schedule)
  local groups = divide(members, cluster.options.concurrency)
  local ending = plan_visits(cluster, groups, schedule.seconds)
  local function leave(visits)
    at_once(visits, function(stay)
      stay:close()
    end)
  end
  local _ <close> = handle.on_close(function()
    at_once(ending, leave)
  end)
  for turn, group in ipairs(groups) do
    take_turn(cluster, group, function(ready)
      if schedule.on_ready then
        schedule.on_ready(ready, turn, #groups)
      end
    end)
    leave(ending[turn])
  end
  return #groups
end

return turns
