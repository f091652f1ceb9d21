-- --rotate: one whole bundle after another, all from one recorder. Each is set up while the one
-- before is still sampling, and takes over at the nanosecond at which that ends.
local console = require "jitprof.base.console"
local errors = require "jitprof.errors"
local handle = require "jitprof.base.handle"
local task = require "jitprof.task"

local series = {}

local LEAD_SECONDS = 2
local LOOK_SECONDS = 0.05
local RESTART_LOOK_SECONDS = 0.5

---@class jitprof.SeriesPlace
---@field suffix string for the bundle's name
---@field not_before integer? when the one before ends
---@field started jitprof.Event is given the time at which its samples begin
---@field is_last boolean
---@field shared jitprof.SharedRecorder the same for the whole series

---@class jitprof.SharedRecorder
---@field recorder jitprof.native.Recorder? once the first part has started it
---@field frequency integer?
---@field cpus table<integer, integer>?
---@field latest_start integer? of the parts so far
---@field learned table<integer, jitprof.Learned>? by pid, in a continuous recording
---@field disk_floor integer? the space to leave free; set once, or it would sink with each part

---@param number integer
---@return string
function series.suffix(number)
  return ("-%03d"):format(number)
end

---@param whole jitprof.Plan
---@param place jitprof.SeriesPlace
---@param seconds number? without them, it lasts until the next part begins
---@return jitprof.Plan
function series.part_of(whole, place, seconds)
  local plan = { duration = seconds, series = place }
  for key, value in pairs(whole) do
    if plan[key] == nil and (key ~= "command" or not place.not_before) then
      plan[key] = value
    end
  end
  return plan
end

---@class jitprof.Series
---@field plan jitprof.Plan for every part
---@field period number seconds
---@field interrupted jitprof.Event
---@field capture fun(plan: jitprof.Plan): string? gives the manifest's `ending`, if there is one
---@field plan_again (fun(): jitprof.Plan?)? for a target that may restart; nil while it is not back

---Takes parts from one recorder, until the time is up or one ends early.
---@param self jitprof.Series
---@param taken integer parts so far
---@param left number seconds
---@return integer taken
---@return boolean is_gone the target has ended
local function run_recorder(self, taken, left)
  local boundary, previous, ending = nil, nil, nil
  local shared = {} ---@type jitprof.SharedRecorder
  local _ <close> = handle.on_close(function()
    local _ <close> = shared.recorder
  end)
  local function capture(plan)
    local own_ending = self.capture(plan)
    if own_ending then
      taken, ending = taken + 1, own_ending
    end
  end
  local function is_gone()
    return not self.plan.target.selection and not self.plan.target:running()
  end
  for number = taken + 1, math.maxinteger do
    local seconds = math.min(self.period, left)
    left = left - seconds
    local place = {
      suffix = series.suffix(number),
      not_before = boundary,
      started = task.event(),
      is_last = left < 1e-6,
      shared = shared,
    }
    local current = task.spawn(capture, series.part_of(self.plan, place, seconds))
    if previous then
      previous:wait()
    end
    previous = current

    local function is_over()
      return current:done() or self.interrupted:get() or is_gone()
    end
    local start = task.poll(math.huge, LOOK_SECONDS, function()
      return place.started:get() or is_over()
    end)
    if place.is_last or start == true then
      break
    end
    boundary = start + math.ceil(seconds * 1e9)
    local lead = math.min(LEAD_SECONDS, self.period / 2)
    if task.poll((boundary - task.now()) / 1e9 - lead, LOOK_SECONDS, is_over) then
      break
    elseif self.plan.target.selection and not self.plan.target:running() then
      -- The selection's main process has ended, so look for another. Without one, this part ends by
      -- itself.
      local again = task.poll(math.huge, LOOK_SECONDS, function()
        return is_over() or assert(self.plan_again)() or task.now() > boundary
      end)
      if again == true then
        current:wait()
        return taken, true
      end
      self.plan = assert(again)
    end
  end
  assert(previous):wait()
  return taken, ending == "exit" or is_gone()
end

---Calls `capture` for each part, as a task, until the time is up or one ends early. A target that
---restarts is waited for.
---@param self jitprof.Series
function series.run(self)
  local duration = self.plan.duration or math.huge
  local left = task.countdown(duration)
  local taken, is_gone = run_recorder(self, 0, duration)
  while is_gone and self.plan_again and not self.interrupted:get() and left() > 0 do
    console.say "the target has ended; waiting for it to start again"
    local again = task.poll(left(), RESTART_LOOK_SECONDS, function()
      return self.interrupted:get() or self.plan_again()
    end)
    if again == true then
      return
    elseif not again then
      local remedy = "`jitprof ps` lists what runs now"
      errors.fail("target-exited", "the target ended, and did not start again in time", remedy)
    end
    self.plan = assert(again)
    taken, is_gone = run_recorder(self, taken, math.max(left(), LOOK_SECONDS))
  end
end

return series
