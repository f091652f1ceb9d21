-- After a signal, makes a script that never waits take turns, so that it can be cancelled.
-- jitprof's own modules are never cut short: they count on running from one wait to the next.
local errors = require "jitprof.errors"
local native = require "jitprof.native.preempt"
local system = require "jitprof.native.system"

local preemption = {}

local TURN = 0.05e9
-- For code that cannot give up its turn, and for code that catches its cancellation.
local PATIENCE = 1e9
local INSTRUCTIONS = 1000
-- Stack levels as `raise` sees them: itself, the handler, then the script.
local SCRIPT_LEVEL, DEEPEST_LEVEL = 3, 200

--- What a fiber has done since it last waited.
---@class jitprof.Spin
---@field since integer
---@field turn_began integer?
---@field gave_turn boolean?
---@field raised {failure: any, at: integer}?
---@field doomed table<function, true>? Each raises that failure again as soon as it goes on.

---@param spin jitprof.Spin
---@param failure any
---@param now integer
local function raise(spin, failure, now)
  if spin.raised then
    spin.doomed = {}
    for level = SCRIPT_LEVEL, DEEPEST_LEVEL do
      local frame = debug.getinfo(level, "f")
      if frame then
        spin.doomed[frame.func] = true
      end
    end
  end
  spin.raised, spin.turn_began, spin.gave_turn = { failure = failure, at = now }, now, false
  error(failure, 0)
end

---@param running fun(): jitprof.Fiber?
---@param take_interruption fun(fiber: jitprof.Fiber): any
function preemption.install(running, take_interruption)
  native.install(function(can_yield)
    local fiber, now, frame = running(), system.clock "monotonic", debug.getinfo(2, "Sf")
    local spin = fiber and fiber.spin
    local doomed = spin and spin.doomed
    -- An uneven step cannot keep landing on the same instruction of a loop.
    local step = doomed and 1 or INSTRUCTIONS + now % 97
    if not fiber or frame.source:find "^@lua/jitprof/" or frame.source == "=main" then
      return step
    end
    spin = spin or { since = now }
    fiber.spin, spin.turn_began = spin, spin.turn_began or now
    local raised, turn = spin.raised, now - spin.turn_began
    local interruption = spin.gave_turn and take_interruption(fiber)
    if interruption then
      raise(spin, interruption, now)
    elseif raised and (doomed and doomed[frame.func] or now - raised.at > PATIENCE) then
      if not errors.is(raised.failure, "timeout") then
        raise(spin, raised.failure, now)
      end
      spin.raised, spin.doomed = nil, nil -- a timeout is there to be caught
    elseif turn > TURN and can_yield and coroutine.running() == fiber.thread then
      spin.gave_turn, spin.turn_began = true, nil
      return step, true
    elseif turn > PATIENCE then
      fiber.cancelled_ahead = now
      raise(spin, errors.new("cancelled", "cancelled"), now)
    end
    return step
  end)
end

--- Whether a cancellation is only the late word of the signal that the fiber has already obeyed.
---@param fiber jitprof.Fiber
---@return boolean
function preemption.has_anticipated(fiber)
  local at = fiber.cancelled_ahead
  fiber.cancelled_ahead = nil
  return at ~= nil and system.clock "monotonic" - at < PATIENCE
end

--- Lets scripts run at full speed again, until the next signal.
preemption.rest = native.rest

return preemption
