-- Every generation of one binary that is running, with its samples translated to the original.
local binary = require "jitprof.bolt.binary"
local collector = require "jitprof.bolt.collector"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local libraries = require "jitprof.bolt.libraries"
local log = require "jitprof.bolt.log"
local task = require "jitprof.task"

local following = {}

-- A shorter look would show the steps of the kernel's counters.
local SHORTEST_LOOK = 0.2

---@class jitprof.bolt.Followed
---@field watch jitprof.bolt.Watch
---@field locator jitprof.BoltLocator? nil if its samples cannot be translated
---@field is_optimised boolean
---@field cpu_seconds number at the last look

---@class jitprof.bolt.Following
---@field load number? 100 is one core; nil until it has been measured
---@field private app jitprof.bolt.AppConfig
---@field private frequency integer
---@field private files table<string, jitprof.bolt.Followed> by device and inode
---@field private current string?
---@field private is_sampling boolean
---@field private looked_at integer? nil until a file is followed
local Following = {}
Following.__index = Following

---@param app jitprof.bolt.AppConfig
---@param frequency integer
---@return jitprof.bolt.Following
function following.new(app, frequency)
  return setmetatable(
    { app = app, frequency = frequency, files = {}, is_sampling = false },
    Following
  )
end

---Follows the file that is at the path now, besides those from before.
---@param store jitprof.bolt.Store
---@param is_optimised boolean
---@param path string? where that file is, if it is only about to be put there
function Following:include_current(store, is_optimised, path)
  path = path or self.app.path
  local file = assert(fs.stat(path))
  self.current = file.device .. ":" .. file.inode
  local known = self.files[self.current]
  if known then
    -- The file may have been seen before it was recognised as an optimised binary that was changed.
    known.is_optimised = known.is_optimised or is_optimised
    return
  end
  local watch = collector.watch(path, {
    frequency = self.frequency,
    sampling = self.is_sampling,
    is_library = self.app.program ~= nil,
  })
  local followed = { watch = watch, is_optimised = is_optimised, cpu_seconds = watch:cpu_seconds() }
  self.files[self.current] = followed
  self.looked_at = self.looked_at or task.now()
  local locator, problem =
    errors.attempt(binary.locator, store:original(), is_optimised and path or nil)
  followed.locator = locator
  if problem then
    log.warn("%s: its samples cannot be used: %s", self.app.name, log.describe(problem))
  end
  if not watch:sees_execs() then
    log.warn("%s: without CAP_SYS_ADMIN, short runs of it are missed", self.app.name)
  end
  if is_optimised and not watch:sees_crashes() then
    log.warn(
      "%s: jitprof cannot detect a crash here, so it would not restore the original after one",
      self.app.name
    )
  end
end

---@param is_sampling boolean
function Following:set_sampling(is_sampling)
  if is_sampling ~= self.is_sampling then
    self.is_sampling = is_sampling
    log.debug("%s: sampling is %s", self.app.name, is_sampling and "on" or "off")
    for _, each in pairs(self.files) do
      each.watch:set_sampling(is_sampling)
    end
  end
end

---Updates `load`. Time before the first file was followed is left out, or a busy app would seem
---idle.
function Following:measure_load()
  local now, used = task.now(), 0
  local seconds = (now - (self.looked_at or now)) / 1e9
  if seconds >= SHORTEST_LOOK then
    for _, each in pairs(self.files) do
      local total = each.watch:cpu_seconds()
      used, each.cpu_seconds = used + total - each.cpu_seconds, total
    end
    self.load, self.looked_at = used / seconds * 100, now
  end
end

---@return integer
function Following:process_count()
  local count = 0
  for _, each in pairs(self.files) do
    count = count + each.watch:process_count()
  end
  return count
end

---A crash of an optimised generation since the last call. Any other signal outranks SIGABRT.
---@return {pid: integer, signal: string|integer}?
function Following:take_crash()
  local found
  for _, each in pairs(self.files) do
    for _, crash in ipairs(each.watch:take_crashes()) do
      if each.is_optimised and (not found or found.signal == "ABRT") then
        found = crash
      end
    end
  end
  return found
end

---Moves the samples into `set`, and lets go of generations that no longer run.
---@param set jitprof.BoltSamples
---@param tally jitprof.bolt.Tally? gets them by file
---@return integer placed
function Following:collect(set, tally)
  local placed = 0
  for key, each in pairs(self.files) do
    local is_over = key ~= self.current and each.watch:process_count() == 0
    local added, lost = set:collect(each.watch, each.locator, each.is_optimised)
    if tally then
      libraries.count(tally, each.watch)
    end
    local problem = each.watch:take_problem()
    if problem then
      log.warn("%s: a process cannot be followed: %s", self.app.name, log.describe(problem))
    end
    placed = placed + added
    if lost > 0 then
      log.debug("%s: %d samples were lost", self.app.name, lost)
    end
    if is_over then
      self:drop(key)
    end
  end
  return placed
end

---@private
---@param key string
function Following:drop(key)
  local _ <close> = self.files[key].watch
  local _ <close> = self.files[key].locator
  self.files[key] = nil
end

function Following:close()
  for key in pairs(self.files) do
    self:drop(key)
  end
end
Following.__close = Following.close

return following
