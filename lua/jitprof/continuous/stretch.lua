-- One unbroken stretch of a continuous recording: one recorder, and its segments. A segment samples
-- until the next one takes over, so nothing that holds up Lua can make a gap.
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local handle = require "jitprof.base.handle"
local hotplug = require "jitprof.capture.hotplug"
local series = require "jitprof.capture.series"
local session = require "jitprof.capture.session"
local system = require "jitprof.system"
local task = require "jitprof.task"

local stretch = {}

local LOOK_SECONDS = 1
local LEAD_SECONDS = 1
local CLOCK_ERROR = 500000 -- nanoseconds, so that a boundary is not printed as 59.999

---@class jitprof.Stretch
---@field subject jitprof.Subject
---@field plan jitprof.Plan for every segment
---@field period number seconds
---@field interrupted jitprof.Event
---@field capture fun(plan: jitprof.Plan) takes and seals one segment
---@field stop fun(reason: string) ends the segments in progress
---@field package ended jitprof.Target? the last one that was seen to end
---@field package shared jitprof.SharedRecorder?
---@field package cgroups table<string, integer>? the inode of each folder that is being sampled

---@param directory string
---@return integer?
local function inode_of(directory)
  return (fs.stat(directory) or {}).inode
end

---Has the recorder sample the cgroups that are new.
---@param self jitprof.Stretch
---@param chosen jitprof.Selection
local function add_cgroups(self, chosen)
  for index, directory in ipairs(chosen.cgroups) do
    local opened <close> = fs.open(directory, "r")
    if opened and self.cgroups[directory] ~= opened:stat().inode then
      self.shared.recorder:add_cgroup(opened, chosen.usage_files[index])
      self.cgroups[directory] = opened:stat().inode
    end
  end
end

---@param chosen jitprof.Selection
---@return string
local function container_ids(chosen)
  local ids = {}
  for _, member in ipairs(chosen.processes) do
    local id = member.container and member.container.id
    if id and not ids[id] then
      ids[id] = true
      table.insert(ids, id)
    end
  end
  table.sort(ids)
  return table.concat(ids)
end

---Takes in what has started since the last look.
---@param self jitprof.Stretch
---@param per_thread boolean the recorder cannot be given cgroups
---@return boolean goes_on false if it takes another recorder, or there is nothing left to sample
local function follow(self, per_thread)
  local before = self.plan.target.selection
  if not before or before.kind == "all" then
    return true
  end
  local has_changed = self.subject:may_have_changed()
  -- Search again if the pod's main process has ended, since a segment's counters come from it.
  if
    before.kind ~= "cgroup"
    and self.plan.target ~= self.ended
    and not self.plan.target:running()
  then
    has_changed, self.ended = true, self.plan.target
  end
  local found = has_changed and self.subject:find() or nil
  local now = found and found.selection
  if now and (per_thread or not now.cgroups[1]) then
    return container_ids(now) == container_ids(before)
  elseif found and now then
    add_cgroups(self, now)
    self.plan.target, self.plan.described_target = found, nil
  end
  for directory, inode in pairs(self.cgroups) do
    if inode_of(directory) ~= inode then
      self.cgroups[directory] = nil
    elseif not has_changed then
      -- One cgroup that still exists is enough to go on.
      break
    end
  end
  return per_thread or next(self.cgroups) ~= nil
end

---Segments end at whole multiples of the period by the clock, so that those of all nodes line up.
---@param period number seconds
---@param start integer
---@return integer
local function boundary_after(period, start)
  local length, offset = math.ceil(period * 1e9), system.realtime() - task.now()
  local earliest = start + offset + math.min(length // 2, 2 * LEAD_SECONDS * 1000000000)
  return (earliest // length + 1) * length - offset + CLOCK_ERROR
end

---Starts a segment, and waits until it has taken its place or has failed to.
---@param self jitprof.Stretch
---@param not_before integer?
---@return {task: jitprof.Task, over: jitprof.Event, start: integer?}
local function begin_segment(self, not_before)
  local place = {
    suffix = "",
    not_before = not_before,
    started = task.event(),
    is_last = false,
    shared = self.shared,
  }
  self.plan.described_target = self.plan.described_target
    or errors.attempt(session.describe_target, self.plan)
  local plan, over = series.part_of(self.plan, place), task.event()
  local running = task.spawn(function()
    local _ <close> = handle.on_close(function()
      place.started:set(false)
      over:set()
    end)
    self.capture(plan)
  end)
  local start = place.started:wait()
  return { task = running, over = over, start = math.type(start) and start or nil }
end

---Records until a signal comes, the target is gone or sampling fails.
---@param self jitprof.Stretch
---@return jitprof.Error? problem why new pods could not be followed
function stretch.run(self)
  self.shared, self.cgroups = {}, {}
  local chosen = self.plan.target.selection
  for _, directory in ipairs(chosen and chosen.cgroups or {}) do
    self.cgroups[directory] = inode_of(directory)
  end
  local current, other = begin_segment(self), nil
  local _ <close> = handle.on_close(function()
    local _ <close> = self.shared.recorder
    self.stop "stopped"
    for _, each in ipairs { current, other } do
      task.shield(math.huge, each.task.wait, each.task)
    end
  end)
  if not current.start then
    return
  end
  local per_thread = self.shared.recorder:status(1).per_thread
  local boundary = boundary_after(self.period, current.start)
  local lead = math.min(LEAD_SECONDS, self.period / 4)
  while not self.interrupted:get() do
    local left = (boundary - task.now()) / 1e9 - lead
    if current.over:wait(math.max(math.min(left, LOOK_SECONDS), 0)) then
      return
    end
    local goes_on, problem = errors.attempt(follow, self, per_thread)
    local is_due = left <= LOOK_SECONDS and not self.interrupted:get()
    -- Only a new recorder can sample a CPU that has come online.
    if not goes_on or is_due and hotplug.unsampled_since(self.shared.cpus, per_thread) then
      return problem
    elseif is_due then
      if other then
        other.task:wait()
      end
      other = begin_segment(self, boundary)
      boundary = boundary_after(self.period, other.start or math.max(boundary, task.now()))
      if other.start then
        current, other = other, current
      end
    end
  end
end

return stretch
