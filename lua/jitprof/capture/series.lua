-- --rotate: one whole bundle after another, all from one recorder. Each is set up while the one
-- before is still sampling, and takes over at the nanosecond at which that ends.
local handle = require "jitprof.base.handle"
local task = require "jitprof.task"

local series = {}

local LEAD_SECONDS = 2
local LOOK_SECONDS = 0.05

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
---@field disk_floor integer? which would sink as the parts fill the disk, if each had its own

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

---Calls `capture` for each part, as a task, until the time is up or one ends early.
---@param whole jitprof.Plan
---@param period number seconds
---@param interrupted jitprof.Event
---@param capture fun(plan: jitprof.Plan)
function series.run(whole, period, interrupted, capture)
  local left, boundary, previous = whole.duration or math.huge, nil, nil
  local shared = {} ---@type jitprof.SharedRecorder
  local _ <close> = handle.on_close(function()
    local _ <close> = shared.recorder
  end)
  for number = 1, math.maxinteger do
    local seconds = math.min(period, left)
    left = left - seconds
    local place = {
      suffix = series.suffix(number),
      not_before = boundary,
      started = task.event(),
      is_last = left < 1e-6,
      shared = shared,
    }
    local current = task.spawn(capture, series.part_of(whole, place, seconds))
    if previous then
      previous:wait()
    end
    previous = current

    local function is_over()
      local is_gone = not whole.target.selection and not whole.target:running()
      return current:done() or interrupted:get() or is_gone
    end
    local start = task.poll(math.huge, LOOK_SECONDS, function()
      return place.started:get() or is_over()
    end)
    if place.is_last or start == true then
      break
    end
    boundary = start + math.ceil(seconds * 1e9)
    local lead = math.min(LEAD_SECONDS, period / 2)
    if task.poll((boundary - task.now()) / 1e9 - lead, LOOK_SECONDS, is_over) then
      break
    end
  end
  assert(previous):wait()
end

return series
