-- Writes counters.csv. The capture thread reads the target's CPU time. This module adds the
-- cgroup's throttling, the load average and the recipe's own counters.
local cgroup = require "jitprof.cgroup"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local json = require "jitprof.json"
local procfs = require "jitprof.process.procfs"
local run_queue = require "jitprof.capture.run_queue"
local segments = require "jitprof.capture.segments"
local task = require "jitprof.task"
local units = require "jitprof.units"

local counters = {}

local SECOND = 1000000000
local LOAD_INTERVAL = 5 * SECOND -- at which the kernel computes it
local THREADS_WATCHED = 256
local MOST_NS_TIDS = 10000
local COLUMNS = "time,elapsed_seconds,cores,user_seconds,system_seconds,threads,rss_bytes,"
  .. "periods,throttled_periods,throttled_seconds,load1"

---@class jitprof.Reading
---@field time integer
---@field user integer nanoseconds
---@field system integer
---@field threads integer
---@field rss integer
---@field around table<string, number> what Lua read at about that time

---@class jitprof.Counters
---@field private folder jitprof.Folder
---@field private target jitprof.Process
---@field private group jitprof.Cgroup
---@field private is_broad boolean?
---@field private own table<string, number?> the latest figures of the recipe's
---@field private readers table<string, fun(): number?>
---@field private tasks jitprof.Task[]
---@field private started integer?
---@field private limit number? the latest CPU limit seen
---@field private seen_tids table<string, boolean>
---@field private tids_noted integer
---@field private failed boolean?
---@field private run_queue jitprof.RunQueue?
local Counters = {}
Counters.__index = Counters

---@param capture_folder jitprof.Folder
---@param target jitprof.Process
---@param is_broad boolean? the target is one of very many, so its limit and threads say nothing
---@return jitprof.Counters
function counters.new(capture_folder, target, is_broad)
  return setmetatable({
    folder = capture_folder,
    target = target,
    group = cgroup.of(target),
    is_broad = is_broad,
    seen_tids = {},
    tids_noted = 0,
    own = {},
    readers = {},
    tasks = {},
  }, Counters)
end

---Notes the ids that new threads have in their container, a limited number at a time.
---@private
function Counters:note_ns_tids()
  if self.is_broad or self.target.ns_pid == self.target.pid or self.tids_noted >= MOST_NS_TIDS then
    return
  end
  local threads, seen, found, count = ("/proc/%d/task/"):format(self.target.pid), {}, {}, 0
  for _, tid in ipairs(fs.list(threads) or {}) do
    if not self.seen_tids[tid] and count < THREADS_WATCHED then
      local ids = procfs.numbers(procfs.status(fs.read(threads .. tid .. "/status") or "").NSpid)
      found[tid], count = ids[#ids], count + 1
    end
    seen[tid] = self.seen_tids[tid] or found[tid] ~= nil
  end
  self.seen_tids, self.tids_noted = seen, self.tids_noted + count
  if next(found) then
    errors.attempt(self.folder.add, self.folder, "ns_tids", found)
  end
end

---@private
function Counters:record()
  local cpu = self.is_broad and {} or self.group:cpu()
  local row = { load1 = tonumber((fs.read "/proc/loadavg" or ""):match "%S+") }
  -- The group can be removed between one read and the next.
  if cpu.periods and cpu.throttled_periods and cpu.throttled_seconds then
    row.periods, row.throttled_periods = cpu.periods, cpu.throttled_periods
    row.throttled_seconds = cpu.throttled_seconds
  end
  if cpu.limit and cpu.limit ~= self.limit then
    self.limit = cpu.limit
    errors.attempt(self.folder.set, self.folder, { cpu_limit = cpu.limit })
  end
  for name, value in pairs(self.own) do
    row[name] = value
  end
  -- Ignore a failed write. The budget ends the capture if the disk is full.
  errors.attempt(
    fs.append,
    segments.newest(self.folder, "counters"),
    ("%d %s\n"):format(task.now(), json.encode(row))
  )
  self:note_ns_tids()
end

---@private
---@param from integer
---@param action fun()
---@param step integer? in place of a second
function Counters:each_second(from, action, step)
  step = step or SECOND
  table.insert(
    self.tasks,
    task.spawn(function()
      while true do
        local late = task.now() - from
        if late < 0 then
          task.sleep(-late / SECOND)
        else
          task.sleep((step - late % step) / SECOND)
        end
        action()
      end
    end)
  )
end

---@private
---@param name string
---@param from integer
function Counters:follow(name, from)
  -- Call the reader a little early, so that its value is ready when the row is written.
  self:each_second(from - SECOND // 4, function()
    self.own[name] = nil
    local answered, value = errors.try(self.readers[name])
    if not answered and errors.is(value, "cancelled") then
      error(value, 0)
    elseif not answered and not self.failed then
      self.failed = true
      self.folder:add_finding(
        "notes",
        { code = "counter-failed", message = ("%s: %s"):format(name, errors.describe(value)) }
      )
    end
    self.own[name] = type(value) == "number" and value or nil
  end)
end

---@param name string
---@param read fun(): number?
function Counters:add(name, read)
  local is_free = type(name) == "string"
    and name:find "^%l[%l%d_]*$"
    and not self.readers[name]
    and not ("," .. COLUMNS .. ","):find("," .. name .. ",", 1, true)
  if not is_free or type(read) ~= "function" then
    error(("a counter needs a function and a new name in lower case, not '%s'"):format(name), 3)
  end
  self.readers[name] = read
  self.folder:add("counters", name)
  if self.started then
    self:follow(name, self.started)
  end
end

---@param time integer when the samples begin
---@param list_pids fun(): integer[] the processes being sampled, the target first
---@param keep_last number? seconds
function Counters:start(time, list_pids, keep_last)
  self.started = time
  self:record()
  local step = SECOND
  if not self.is_broad then
    self.run_queue = run_queue.start(list_pids, keep_last)
  elseif not next(self.readers) then
    step = LOAD_INTERVAL
  end
  self:each_second(time, function()
    self:record()
    if self.run_queue then
      self.run_queue:tick()
    end
  end, step)
  for name in pairs(self.readers) do
    self:follow(name, time)
  end
end

function Counters:stop()
  self:record()
  if self.run_queue then
    self.folder:set(self.run_queue:finish())
  end
  for _, each in ipairs(self.tasks) do
    each:cancel()
  end
end

function Counters:close()
  for _, each in ipairs(self.tasks) do
    each:close()
  end
end
Counters.__close = Counters.close

---@param capture_folder jitprof.Folder
---@param readings jitprof.Reading[]
local function add_surroundings(capture_folder, readings)
  local distances, index = {}, 1
  local log = segments.read(capture_folder, "counters")
  for stamp, row in log:gmatch "(%d+) ({[^\n]*})\n" do
    local time = tonumber(stamp)
    while readings[index + 1] and readings[index + 1].time <= time do
      index = index + 1
    end
    for near = index, math.min(index + 1, #readings) do
      local distance = math.abs(readings[near].time - time)
      if distance < (distances[near] or SECOND * 0.6) then
        distances[near], readings[near].around = distance, json.decode(row) or {}
      end
    end
  end
end

---The readings of a capture, or of its last `seconds`.
---@param capture_folder jitprof.Folder
---@param clock {finish: integer?}
---@param seconds number?
---@return jitprof.Reading[]
function counters.read(capture_folder, clock, seconds)
  local rows, readings = segments.read(capture_folder, "usage"), {}
  local finish = clock.finish or tonumber(rows:sub(-200):match ".*\n(%d+),[%d,]+\n") or 0
  local from = seconds and finish - seconds * SECOND or 0
  for time, user, system, threads, rss in rows:gmatch "(%d+),(%d+),(%d+),(%d+),(%d+)\n" do
    local reading = {
      time = tonumber(time),
      user = tonumber(user),
      system = tonumber(system),
      threads = tonumber(threads),
      rss = tonumber(rss),
      around = {},
    }
    if reading.time <= from then
      readings[1] = reading -- Of the readings before the window, keep only the last.
    else
      table.insert(readings, reading)
    end
  end
  add_surroundings(capture_folder, readings)
  return readings
end

---@param readings jitprof.Reading[]
---@return number? share of the CPU limit's periods
---@return number? seconds
function counters.throttling(readings)
  local first, last
  for _, reading in ipairs(readings) do
    if reading.around.periods then
      last = reading.around
      first = first or last
    end
  end
  if first and last ~= first then
    local share = (last.throttled_periods - first.throttled_periods)
      / math.max(last.periods - first.periods, 1)
    return share, last.throttled_seconds - first.throttled_seconds
  end
end

---@param value number?
---@param base number?
---@return string
local function cell(value, base)
  if type(value) ~= "number" then
    return ""
  end
  value = value - (base or 0)
  if math.type(value) == "integer" then
    return tostring(value)
  end
  return ("%.10g"):format(math.floor(value * 1e6 + 0.5) / 1e6)
end

---@param capture_folder jitprof.Folder
---@param readings jitprof.Reading[]
---@param clock {start: integer, realtime_offset: integer}
---@param own_names string[]
function counters.write_csv(capture_folder, readings, clock, own_names)
  local lines, first = { table.concat({ COLUMNS, table.unpack(own_names) }, ",") }, readings[1]
  local limited = {} -- the first reading under a CPU limit
  for index, reading in ipairs(readings) do
    local before, around = readings[index - 1], reading.around
    if not limited.periods then
      limited = around
    end
    local used = before and reading.user + reading.system - before.user - before.system
    local cells = {
      units.format_time(reading.time + clock.realtime_offset),
      cell((reading.time - clock.start) / SECOND),
      cell(before and math.max(used, 0) / math.max(reading.time - before.time, 1)),
      cell((reading.user - first.user) / SECOND),
      cell((reading.system - first.system) / SECOND),
      cell(reading.threads),
      cell(reading.rss > 0 and reading.rss or nil), -- a process that has ended has none
      cell(around.periods, limited.periods),
      cell(around.throttled_periods, limited.throttled_periods),
      cell(around.throttled_seconds, limited.throttled_seconds),
      cell(around.load1),
    }
    for _, name in ipairs(own_names) do
      table.insert(cells, cell(around[name]))
    end
    lines[index + 1] = table.concat(cells, ",")
  end
  fs.write(capture_folder:file "counters.csv", table.concat(lines, "\n") .. "\n")
end

return counters
