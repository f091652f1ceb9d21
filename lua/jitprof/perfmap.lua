-- Perf maps: the file /tmp/perf-PID.map, in which a runtime names the code that it generates.
local arrivals = require "jitprof.capture.arrivals"
local errors = require "jitprof.errors"
local jitdump = require "jitprof.jitdump"
local open_files = require "jitprof.process.open_files"
local task = require "jitprof.task"

local perfmap = {}

local LOOK_SECONDS = 0.05
local SLOWEST_LOOKS = 20 -- the longest pause, in multiples of LOOK_SECONDS
-- File times and start times come from coarse clocks.
local CLOCK_SLACK_NS = 20000000

---@class jitprof.PerfMap
---@field file jitprof.File open for reading
---@field path string as the process sees it
---@field held_open boolean whether the process has it open, and so keeps it up to date

---The path of a process's map, as the process sees it.
---@param process jitprof.Process
---@return string
function perfmap.path(process)
  return ("/tmp/perf-%d.map"):format(process.ns_pid)
end

---Finds the map among the process's open files. That works even if the file was deleted, and cannot
---lead to the map of another process.
---@param process jitprof.Process
---@return jitprof.PerfMap?
local function find_by_descriptor(process)
  local file, path = open_files.held(process, ("perf-%d.map"):format(process.ns_pid))
  return file and { file = file, path = path, held_open = true }
end

---@param process jitprof.Process
---@param root jitprof.Root
---@param path string
---@return jitprof.PerfMap?
---@return jitprof.Error?
local function find_by_path(process, root, path)
  local function ignored(code, why)
    return nil,
      errors.new(
        code,
        ("%s of pid %d was ignored: %s"):format(path, process.pid, why),
        ("remove it: rm /proc/%d/root%s"):format(process.pid, path)
      )
  end

  local file, problem = root:open(path)
  if not file then
    if root:lstat(path) then
      return ignored("perf-map-unreadable", problem and problem.message)
    end
    return nil
  end
  local stat = file:stat()
  if stat.modified < process:started_at() - CLOCK_SLACK_NS then
    file:close()
    return ignored("perf-map-stale", "it is older than the process, so an earlier one left it")
  elseif stat.uid ~= process.uid and stat.uid ~= 0 then
    file:close()
    return ignored("perf-map-foreign", ("it belongs to another user (uid %d)"):format(stat.uid))
  end
  return { file = file, path = path, held_open = false }
end

---Opens the map that a process writes, even a deleted one; the caller closes its `file`.
---Returns nil where there is none, with an error if a file of that name had to be ignored.
---@param process jitprof.Process
---@param root jitprof.Root? the process's root, if the caller holds it: that outlasts the process
---@return jitprof.PerfMap?
---@return jitprof.Error?
function perfmap.find(process, root)
  local map = process:running() and find_by_descriptor(process)
  if map then
    return map
  end
  local own_root <close> = not root and errors.attempt(process.root, process) or nil
  root = root or own_root
  if root then
    return find_by_path(process, root, perfmap.path(process))
  end
end

---Whether a process has a map of its own.
---@param process jitprof.Process
---@return boolean
function perfmap.exists(process)
  local map = perfmap.find(process)
  local _ <close> = map and map.file
  return map ~= nil
end

---@class jitprof.PerfMapWatch
---@field process jitprof.Process
---@field root jitprof.Root? held, so that the map can be read after the process is gone
---@field cwd string?
---@field looks integer

---Looks for the jitdump of a process that has ended, in the folders where runtimes usually put it.
---@param watch jitprof.PerfMapWatch
---@return jitprof.Jitdump|jitprof.PerfMap|nil
local function find_left_dump(watch)
  if not watch.root then
    return nil
  end
  for _, folder in ipairs { "/tmp", watch.cwd } do
    local dump =
      find_by_path(watch.process, watch.root, folder .. "/" .. jitdump.name(watch.process))
    if dump then
      return dump
    end
  end
end

---@class jitprof.PerfMapFollower
---@field private capture jitprof.Capture
---@field private newcomers fun(): jitprof.Process[]
---@field package waiting table<jitprof.PerfMapWatch, true> those with no map so far
---@field package found integer
---@field private on_found fun(process: jitprof.Process)?
---@field package task jitprof.Task?
local Follower = {}
Follower.__index = Follower

---@package
---@param watch jitprof.PerfMapWatch
---@param is_last boolean
function Follower:look_for(watch, is_last)
  local process, root = watch.process, watch.root
  local running = process:running()
  local map, ignored, dump
  if root then
    map, ignored = find_by_path(process, root, perfmap.path(process))
  end
  -- A server may have 100,000 descriptors: without a sign of a map, list them ever less often.
  watch.looks = watch.looks + 1
  if running and (map or is_last or watch.looks & (watch.looks - 1) == 0) then
    local held = find_by_descriptor(process)
    if held and map then
      map.file:close()
    end
    map = held or map
    -- Where there are both, the map is the better one to follow: dumps are written in blocks.
    dump = not map and jitdump.find(process)
  end
  if not map and not dump and not process:running() then
    dump = find_left_dump(watch)
  end

  if map then
    self.capture:follow_symbols("perf-map", map.file, { process = process })
  elseif dump then
    jitdump.follow(self.capture, process, dump.file)
  end
  if map or dump then
    self.found = self.found + 1
    if self.on_found then
      self.on_found(process)
    end
  end
  if map or dump or is_last or not running then
    self.waiting[watch] = nil
    if root then
      root:close()
    end
    if ignored and not map then
      self.capture:note(ignored)
    end
  end
end

---@package
---@param is_last boolean
function Follower:look(is_last)
  for _, process in ipairs(self.newcomers()) do
    local root = errors.attempt(process.root, process)
    self.waiting[{ process = process, root = root, cwd = process:cwd(), looks = 0 }] = true
  end
  for watch in pairs(self.waiting) do
    self:look_for(watch, is_last)
  end
end

---Searches one last time, and stops. Returns how many maps and dumps were found in all.
---@return integer
function Follower:close()
  local looking <close> = self.task
  if looking then
    self.task = nil
    if looking:done() then
      looking:wait() -- raises what ended it
    end
    self:look(true)
  end
  return self.found
end
Follower.__close = Follower.close

---Like `follow`, for one process, as a runtime's `follow`. Returns whether it has such a file.
---@private
---@param capture jitprof.Capture
---@param process jitprof.Process
---@param sampled fun(seconds: number?): boolean
---@return boolean
function perfmap.follow_one(capture, process, sampled)
  local root <close> = errors.attempt(process.root, process)
  local watch = { process = process, root = root, cwd = process:cwd(), looks = 0 }
  local follower =
    setmetatable({ capture = capture, waiting = { [watch] = true }, found = 0 }, Follower)
  follower:look_for(watch, false)
  while follower.waiting[watch] do
    follower:look_for(watch, sampled(math.min(watch.looks, SLOWEST_LOOKS) * LOOK_SECONDS))
  end
  return follower.found > 0
end

---Names a capture's samples from the map, or else the jitdump, of every process in it, also those
---that appear later. Call it before sampling and close the result afterwards.
---@param capture jitprof.Capture
---@param on_found fun(process: jitprof.Process)? called for each process as its file is found
---@return jitprof.PerfMapFollower
function perfmap.follow(capture, on_found)
  local follower = setmetatable({
    capture = capture,
    on_found = on_found,
    newcomers = arrivals.watch(capture),
    waiting = {},
    found = 0,
  }, Follower)
  follower:look(false)
  follower.task = task.spawn(function()
    while true do
      task.sleep(LOOK_SECONDS)
      follower:look(false)
    end
  end)
  return follower
end

return perfmap
