-- Runs coroutines on the event loop. jitprof.task is its public face.
local errors = require "jitprof.errors"
local loop = require "jitprof.native.loop"
local preemption = require "jitprof.task.preemption"
local system = require "jitprof.native.system"

local scheduler = {}

--- A stretch of a fiber that can be interrupted. The first is the whole fiber.
---@class jitprof.Scope
---@field pending? any The error that the next wait inside it raises, once.
---@field shield? boolean Holds back the errors of the scopes around it.

---@class jitprof.Fiber
---@field thread thread
---@field scopes jitprof.Scope[]
---@field asleep boolean
---@field task jitprof.Task
---@field cancelled_ahead? integer When a signal cancelled it without the loop having turned.
---@field spin? jitprof.Spin
---@field family? table<jitprof.Task, true> Gains the tasks that it starts, and those they start.

---@type jitprof.Fiber[]
local ready = {}
---@type jitprof.Fiber?
local running
-- Holding them here keeps the collector from ending a watch that its owner did not store.
---@type table<integer, jitprof.Watch>
local watches = {}
local last_number = 0
---@type table<jitprof.Fiber, true?>
local turn_givers = {}

---@class jitprof.Watch
---@field package number integer
---@field package callback function
---@field package watcher jitprof.native.Watcher
local Watch = {}
Watch.__index = Watch

--- Stops watching.
function Watch:close()
  watches[self.number] = nil
  self.watcher:close()
end
Watch.__close = Watch.close

--- Calls `callback`, outside any fiber, whenever the watcher that `start` makes fires.
---@param callback function
---@param start fun(number: integer, ...): jitprof.native.Watcher
---@param ... any
---@return jitprof.Watch
function scheduler.watch(callback, start, ...)
  last_number = last_number + 1
  local watch = { number = last_number, callback = callback, watcher = start(last_number, ...) }
  watches[watch.number] = watch
  return setmetatable(watch, Watch)
end

---@param seconds number
---@param callback function
---@return jitprof.Watch
function scheduler.after(seconds, callback)
  if type(seconds) ~= "number" or seconds ~= seconds then
    error(("a time must be a number of seconds, not %s"):format(tostring(seconds)), 0)
  end
  return scheduler.watch(callback, loop.timer, seconds)
end

---@param body function
---@param task jitprof.Task
---@return jitprof.Fiber
function scheduler.start(body, task)
  local fiber = { thread = coroutine.create(body), scopes = { {} }, asleep = false, task = task }
  fiber.family = running and running.family
  if fiber.family then
    fiber.family[task] = true
  end
  table.insert(ready, fiber)
  return fiber
end

---@param fiber jitprof.Fiber
function scheduler.wake(fiber)
  if fiber.asleep then
    fiber.asleep = false
    table.insert(ready, fiber)
  end
end

---@return jitprof.Fiber?
function scheduler.running()
  return running
end

--- The running fiber, which must be able to wait here.
---@return jitprof.Fiber
function scheduler.waiter()
  if not running then
    error("cannot wait outside a task: call this from a recipe's run, or inside task.main", 0)
  elseif running.thread ~= coroutine.running() then
    error("cannot wait inside a coroutine of your own: use task.spawn instead", 0)
  elseif not coroutine.isyieldable() then
    error("cannot wait inside a call from C, such as require, table.sort or string.gsub", 0)
  end
  return running
end

--- Takes the outermost error that no shield holds back.
---@param fiber jitprof.Fiber
---@return any
function scheduler.take_interruption(fiber)
  local found
  for index = #fiber.scopes, 1, -1 do
    local scope = fiber.scopes[index]
    found, scope.pending = scope.pending or found, nil
    if scope.shield then
      break
    end
  end
  return found
end

--- Sleeps until something wakes the running fiber.
---@param fiber jitprof.Fiber
function scheduler.sleep(fiber)
  fiber.asleep, fiber.spin = true, nil
  coroutine.yield()
end

--- Whether, since a signal, some script has run for `seconds` without waiting.
---@param seconds number
---@return boolean
function scheduler.has_spun(seconds)
  for fiber in pairs(turn_givers) do
    if fiber.spin and system.clock "monotonic" - fiber.spin.since > seconds * 1e9 then
      return true
    end
  end
  return false
end

local function resume_ready()
  local batch = ready
  ready = {}
  for _, fiber in ipairs(batch) do
    running, turn_givers[fiber] = fiber, nil
    local ok, failure = coroutine.resume(fiber.thread)
    running = nil
    if not ok then
      error(failure, 0)
    elseif not fiber.asleep and coroutine.status(fiber.thread) == "suspended" then
      turn_givers[fiber] = true
      table.insert(ready, fiber) -- a bare coroutine.yield() only gives up its turn
    end
  end
end

--- Runs the loop until `task` has ended.
---@param task jitprof.Task
function scheduler.run_until(task)
  resume_ready()
  while not task:done() do
    local fired, alive = loop.run(#ready == 0)
    if not alive and #fired == 0 and #ready == 0 then
      task:cancel(errors.new("deadlock", "every task is waiting, and nothing can wake them"))
    end
    for _, number in ipairs(fired) do
      if watches[number] then
        watches[number].callback()
      end
    end
    resume_ready()
  end
end

preemption.install(scheduler.running, scheduler.take_interruption)

return scheduler
