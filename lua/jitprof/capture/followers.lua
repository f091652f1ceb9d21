-- Finds the runtimes in a capture's processes as they appear, and runs `follow` for each.
local errors = require "jitprof.errors"
local process = require "jitprof.process"
local runtime = require "jitprof.runtime"
local task = require "jitprof.task"

local followers = {}

local LOOK_SECONDS = 0.05
local IDLE_SECONDS = 2 -- between looks while nothing changes, since waking up is most of their cost
-- Limits on the processes that are inspected through /proc, which is slow. Beyond them, the
-- recorder reports which process runs which runtime.
local MOST_BEFORE_SAMPLING, MOST_IN_ONE_LOOK = 200, 10

local MOST_PATIENCE = 600

---What one segment of a continuous recording need not find out again.
---@class jitprof.Learned
---@field next_look number when to ask whether it runs a fallback runtime
---@field patience number seconds from one such question to the next
---@field readable table<string, true> the runtimes whose `follow` found nothing to do

---@class jitprof.Followed
---@field process jitprof.Process?
---@field learned jitprof.Learned
---@field has_problem boolean?
---@field tasks table<string, jitprof.Task> by runtime
---@field mapped table<string, true> the runtimes that the recorder last saw in it

---@class jitprof.Followers
---@field met table<string, true> the runtimes that were found
---@field private capture jitprof.Capture
---@field private wanted table<string, table> options, by runtime
---@field private by_pid table<integer, jitprof.Followed>
---@field private learned table<integer, jitprof.Learned>
---@field private interval number the fewest seconds between looks
---@field private is_continuous boolean?
---@field private running table<jitprof.Task, true>
---@field private ended jitprof.Event is set when sampling has ended
---@field private looker jitprof.Task?
local Followers = {}
Followers.__index = Followers

---@param capture jitprof.Capture
---@param plan jitprof.Plan
---@return jitprof.Followers
function followers.new(capture, plan)
  local shared = {}
  if plan.is_continuous and plan.series then
    shared = plan.series.shared
  end
  shared.learned = shared.learned or {}
  return setmetatable({
    learned = shared.learned,
    interval = plan.look_interval or LOOK_SECONDS,
    is_continuous = plan.is_continuous,
    capture = capture,
    met = {},
    wanted = {},
    by_pid = {},
    running = {},
    ended = task.event(),
  }, Followers)
end

---@private
---@param pid integer
---@return jitprof.Followed
function Followers:entry(pid)
  if not self.by_pid[pid] then
    self.learned[pid] = self.learned[pid]
      or { next_look = task.now() / 1e9 + LOOK_SECONDS, patience = self.interval, readable = {} }
    self.by_pid[pid] = { learned = self.learned[pid], tasks = {}, mapped = {} }
  end
  return self.by_pid[pid]
end

---@param pid integer
function Followers:note_problem(pid)
  if self.by_pid[pid] then
    self.by_pid[pid].has_problem = true
  end
end

---@private
---@param pid integer
---@return jitprof.Process?
function Followers:open(pid)
  local entry, target = self:entry(pid), self.capture.target
  if not entry.process then
    entry.process = pid == target.pid and target or process.open(pid)
  end
  return entry.process
end

---@private
---@param pid integer
---@param found jitprof.Runtime
---@return jitprof.Event? ready for sampling to begin
function Followers:follow(pid, found)
  local options, entry = self.wanted[found.name], self:entry(pid)
  local tasks, readable = entry.tasks, entry.learned.readable
  local is_new = not found.is_native and not tasks[found.name] and not readable[found.name]
  if not options or not is_new then
    return nil
  end
  local subject = self:open(pid)
  if not subject then
    return nil
  end
  local ready = task.event()
  local function sampled(seconds)
    ready:set(true)
    local left = task.countdown(seconds or math.huge)
    repeat
      if self.ended:wait(math.max(math.min(left(), self.interval), 0)) or not subject:running() then
        return true
      end
    until left() <= 0
    return false
  end
  self.met[found.name] = true
  tasks[found.name] = task.spawn(function()
    local finished, problem = true, nil
    if found.follow then
      finished, problem = errors.try(found.follow, self.capture, subject, options, sampled)
    end
    ready:set(true)
    if not finished and errors.is(problem) and not errors.interrupts(problem) then
      self.capture:degrade_for(subject, problem)
    elseif not finished then
      error(problem, 0)
    elseif
      self.is_continuous and not (found.is_fallback or entry.has_problem or self.ended:get())
    then
      readable[found.name] = true
    end
  end)
  self.running[tasks[found.name]] = true
  return ready
end

---Takes up more runtimes, and returns when those in `present` are ready to be sampled.
---@param wanted table<string, table>
---@param present jitprof.Process[]
function Followers:add(wanted, present)
  for name, options in pairs(wanted) do
    self.wanted[name] = self.wanted[name] or options
  end
  if not next(wanted) or #present > MOST_BEFORE_SAMPLING then
    return
  end
  local awaited = {}
  for _, each in ipairs(present) do
    self:entry(each.pid).process = each
    for _, found in ipairs(runtime.of(each)) do
      awaited[#awaited + 1] = self:follow(each.pid, found)
    end
  end
  for _, ready in ipairs(awaited) do
    ready:wait()
  end
end

---Looks for the runtimes that no mapped library reveals. The pause between tries doubles each time.
---@private
---@param pid integer
function Followers:look_for_fallback(pid)
  local learned, subject = self:entry(pid).learned, self:open(pid)
  learned.patience = math.min(learned.patience * 2, MOST_PATIENCE)
  learned.next_look = task.now() / 1e9 + learned.patience
  for _, each in ipairs(runtime.all()) do
    local is_candidate = subject and each.is_fallback and self.wanted[each.name]
    if is_candidate and errors.attempt(each.matches, subject) then
      learned.next_look = 0 -- for the next segment
      self:follow(pid, each)
    end
  end
end

---@private
---@param runtimes_by_pid table<integer, table<string, true>>
---@return number seconds until the next look is due
function Followers:look(runtimes_by_pid)
  local allowance = MOST_IN_ONE_LOOK * self.interval / LOOK_SECONDS
  local now, idle = task.now() / 1e9, IDLE_SECONDS * self.interval / LOOK_SECONDS
  for pid, mapped in pairs(runtimes_by_pid) do
    local entry = self:entry(pid)
    for name in pairs(entry.mapped) do
      entry.learned.readable[name] = mapped[name] and entry.learned.readable[name]
      if not mapped[name] and entry.tasks[name] and entry.process:running() then
        entry.tasks[name]:close() -- It has become another program.
        self.running[entry.tasks[name]], entry.tasks[name] = nil, nil
      end
    end
    entry.mapped = mapped
    local is_native = true
    for name in pairs(mapped) do
      local found = assert(runtime.named(name))
      self:follow(pid, found)
      is_native = is_native and found.is_native == true
    end
    if is_native and not next(entry.tasks) then
      local is_last_chance = self.ended:get() and not self.is_continuous
      if allowance > 0 and (now >= entry.learned.next_look or is_last_chance) then
        allowance = allowance - 1
        self:look_for_fallback(pid)
      end
      idle = math.min(idle, entry.learned.next_look - now)
    end
  end
  for pid, entry in pairs(self.by_pid) do
    if not runtimes_by_pid[pid] and not (next(entry.tasks) and entry.process:running()) then
      self.by_pid[pid] = nil
    end
  end
  for pid in pairs(self.learned) do
    if not runtimes_by_pid[pid] then
      self.learned[pid] = nil
    end
  end
  return idle
end

---Keeps looking until sampling has ended, and then lets each `follow` take its last steps.
---@param sampling jitprof.Sampling
function Followers:watch(sampling)
  sampling:repeat_news() -- for runtimes that were added meanwhile
  if self.looker or not next(self.wanted) then
    return
  end
  self.looker = task.spawn(function()
    local idle = 0
    repeat
      local is_last = sampling:wait(self.interval)
        or sampling:wait_for_news(math.max(idle - self.interval, 0))
      if is_last then
        self.ended:set(true)
      end
      idle = self:look(sampling:runtimes_by_pid())
      for each in pairs(self.running) do
        if is_last or each:done() then
          each:wait()
          self.running[each] = nil
        end
      end
    until is_last
  end)
end

function Followers:wait()
  if self.looker then
    self.looker:wait()
  end
end

function Followers:close()
  local all, failure = { self.looker }, nil
  for each in pairs(self.running) do
    each:cancel()
    table.insert(all, each)
  end
  for _, each in ipairs(all) do
    local closed, problem = pcall(each.close, each)
    if not closed and not failure then
      failure = problem
    end
  end
  if failure then
    error(failure, 0)
  end
end
Followers.__close = Followers.close

return followers
