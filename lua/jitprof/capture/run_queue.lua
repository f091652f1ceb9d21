-- How long the sampled threads have run, and how long they have waited for a CPU. The kernel counts
-- both for each thread, in its schedstat file. Whether CPUs were short shows in their idle time.
local fs = require "jitprof.fs"
local json = require "jitprof.json"
local procfs = require "jitprof.process.procfs"
local task = require "jitprof.task"
local units = require "jitprof.units"

local run_queue = {}

local SECOND = 1000000000
local TICKS_IN_SECOND = 100
local MOST_THREADS = 2000 -- in one reading
local MOST_REMEMBERED = 20000
local TIME_FOR_EACH_THREAD = SECOND // 50 -- between readings, so that many threads cost no more
local THREADS_LISTED = 10

---@class jitprof.ThreadTimes
---@field pid integer
---@field running integer nanoseconds
---@field queued integer
---@field turns integer on a CPU

---@class jitprof.QueueBase
---@field time integer
---@field threads table<string, jitprof.ThreadTimes>
---@field ticks {idle: integer, all: integer}

---@class jitprof.RunQueue
---@field private cpus table<integer, boolean> those that the target may use
---@field private list_pids fun(): integer[]
---@field private window number? nanoseconds
---@field private bases jitprof.QueueBase[] oldest first
---@field private latest table<string, jitprof.ThreadTimes> by tid, also of threads that have ended
---@field private present table<string, jitprof.ThreadTimes>
---@field private remembered integer
---@field private next_reading integer
---@field private started number in ticks since boot
local RunQueue = {}
RunQueue.__index = RunQueue

---Reads the threads' times. Except for the first, a process is skipped if its threads would exceed
---MOST_THREADS.
---@param pids integer[]
---@return table<string, jitprof.ThreadTimes> threads
---@return integer count
local function read_threads(pids)
  local threads, count = {}, 0
  for _, pid in ipairs(pids) do
    local folder = ("/proc/%d/task/"):format(pid)
    local tids = count < MOST_THREADS and fs.list(folder) or {}
    if count > 0 and count + #tids > MOST_THREADS then
      tids = {}
    end
    for _, tid in ipairs(tids) do
      local text = fs.read(folder .. tid .. "/schedstat") or ""
      local running, queued, turns = text:match "(%d+) (%d+) (%d+)"
      if running then
        threads[tid] = {
          pid = pid,
          running = tonumber(running),
          queued = tonumber(queued),
          turns = tonumber(turns),
        }
        count = count + 1
      end
    end
  end
  return threads, count
end

---@param pid integer?
---@return table<integer, boolean>
local function allowed_cpus(pid)
  local status = pid and fs.read(("/proc/%d/status"):format(pid)) or ""
  return procfs.cpus(status:match "Cpus_allowed_list:%s*(%S+)" or "")
end

---@param cpus table<integer, boolean>
---@return {idle: integer, all: integer}
local function read_ticks(cpus)
  local ticks = { idle = 0, all = 0 }
  local line = "\ncpu(%d+)" .. (" (%d+)"):rep(8)
  for cpu, user, nice, system, idle, disk, irq, soft, stolen in
    (fs.read "/proc/stat" or ""):gmatch(line)
  do
    if cpus[tonumber(cpu)] then
      ticks.idle = ticks.idle + idle + disk
      ticks.all = ticks.all + user + nice + system + idle + disk + irq + soft + stolen
    end
  end
  return ticks
end

---Takes the first reading.
---@param list_pids fun(): integer[] the processes being sampled, the target first
---@param keep_last number? seconds
---@return jitprof.RunQueue
function run_queue.start(list_pids, keep_last)
  local pids = list_pids()
  local cpus, threads, count = allowed_cpus(pids[1]), read_threads(pids)
  return setmetatable({
    cpus = cpus,
    list_pids = list_pids,
    window = keep_last and keep_last * SECOND,
    bases = { { time = task.now(), threads = threads, ticks = read_ticks(cpus) } },
    latest = {},
    present = threads,
    remembered = 0,
    started = tonumber((fs.read "/proc/uptime" or ""):match "%S+" or 0) * TICKS_IN_SECOND,
    next_reading = task.now() + count * TIME_FOR_EACH_THREAD,
  }, RunQueue)
end

---@private
function RunQueue:read()
  local now, threads, count = task.now(), read_threads(self.list_pids())
  if self.remembered > MOST_REMEMBERED then
    self.latest, self.remembered = {}, 0
  end
  local is_followed = {}
  for _, times in pairs(self.present) do
    is_followed[times.pid] = true
  end
  for tid, times in pairs(threads) do
    if is_followed[times.pid] == nil then
      local stat = procfs.stat(fs.read(("/proc/%d/stat"):format(times.pid)) or "")
      is_followed[times.pid] = stat ~= nil and stat.start_time >= self.started
    end
    -- An old process that shows up only now counts from now on.
    if not is_followed[times.pid] then
      for _, base in ipairs(self.bases) do
        base.threads[tid] = base.threads[tid] or times
      end
    end
    if not self.latest[tid] then
      self.remembered = self.remembered + 1
    end
    self.latest[tid] = times
  end
  self.present, self.next_reading = threads, now + count * TIME_FOR_EACH_THREAD
  if self.window and now - self.bases[#self.bases].time > self.window / 8 then
    table.insert(self.bases, { time = now, threads = threads, ticks = read_ticks(self.cpus) })
  end
  while self.window and self.bases[2] and self.bases[2].time <= now - self.window do
    table.remove(self.bases, 1)
    self.latest, self.remembered = {}, count
    for tid, times in pairs(threads) do
      self.latest[tid] = times
    end
  end
end

---Call it each second. A thread's counters are gone once it ends.
function RunQueue:tick()
  if task.now() >= self.next_reading then
    self:read()
  end
end

---@param threads {tid: integer, pid: integer, running: integer, queued: integer}[]
---@return table[]
local function list_longest_queued(threads)
  table.sort(threads, function(left, right)
    return left.queued > right.queued
  end)
  local listed = json.array()
  for index = 1, math.min(#threads, THREADS_LISTED) do
    local thread = threads[index]
    listed[index] = {
      pid = thread.pid,
      tid = thread.tid,
      running_seconds = units.rounded(thread.running / SECOND),
      queued_seconds = units.rounded(thread.queued / SECOND),
    }
  end
  return listed
end

---Takes the last reading.
---@return table facts for the capture's folder
function RunQueue:finish()
  self:read()
  local waiters, running, queued = {}, 0, 0
  local lasting = { count = 0, seconds = 0 } -- of the threads that are there to the end
  for tid, now in pairs(self.latest) do
    local before = self.bases[1].threads[tid]
    if not before or before.turns > now.turns then -- the thread is new
      before = { pid = now.pid, running = 0, queued = 0, turns = 0 }
    end
    local thread = {
      pid = now.pid,
      tid = tonumber(tid),
      running = now.running - before.running,
      queued = now.queued - before.queued,
    }
    running, queued = running + thread.running, queued + thread.queued
    if thread.queued > 0 then
      table.insert(waiters, thread)
    end
    if self.present[tid] then
      lasting.count = lasting.count + now.turns - before.turns
      lasting.seconds = lasting.seconds + thread.running / SECOND
    end
  end
  local first, last = self.bases[1].ticks, read_ticks(self.cpus)
  local idle, all = math.max(last.idle - first.idle, 0), last.all - first.all
  local facts = { turns = lasting.count > 0 and lasting or nil }
  if running + queued > 0 then
    facts.run_queue = {
      seconds = units.rounded(queued / SECOND),
      share = units.rounded(queued / (running + queued)),
      idle_share = all > 0 and units.rounded(idle / all) or nil,
      threads = list_longest_queued(waiters),
    }
  end
  return facts
end

return run_queue
