--- Tasks take turns on one event loop: a call that waits lets the others run. Times are seconds.
--- Cancellation is an error that the task's next wait raises, once, so cleanup can still wait.
local errors = require "jitprof.errors"
local handle = require "jitprof.base.handle"
local loop = require "jitprof.native.loop"
local preemption = require "jitprof.task.preemption"
local scheduler = require "jitprof.task.scheduler"
local system = require "jitprof.native.system"
local text = require "jitprof.text"

local task = {}

-- How long unshielded cleanup may wait before it is interrupted again.
local CLEANUP_SECONDS = 10
local CLEANUP_ROUNDS = 3

--- CLOCK_MONOTONIC in nanoseconds, the clock of every time stamp in a capture.
---@return integer
function task.now()
  return system.clock "monotonic"
end

--- A function that returns what is left of `seconds`, counted from now; at most 0 once they are up.
---@param seconds number
---@return fun(): number
function task.countdown(seconds)
  local start = task.now()
  return function()
    return seconds - (task.now() - start) / 1e9
  end
end

---@class jitprof.Event
---@field package value any
---@field package waiters jitprof.Fiber[]
local Event = { __name = "Event" }
Event.__index = Event

--- Something that happens once, which any number of tasks can wait for.
---@return jitprof.Event
function task.event()
  return setmetatable({ waiters = {} }, Event)
end

--- Wakes every waiting task, now or later, with `value` (default true). Only the first call counts.
---@param value? any
function Event:set(value)
  if self.value == nil then
    self.value = value == nil or value
    for _, fiber in ipairs(self.waiters) do
      scheduler.wake(fiber)
    end
  end
end

--- The event's value if it is set, without waiting.
---@return any
function Event:get()
  return self.value
end

---@param list any[]
---@param item any
local function remove(list, item)
  for index = #list, 1, -1 do
    if list[index] == item then
      table.remove(list, index)
      return
    end
  end
end

--- Returns the event's value once it is set, or nil after `timeout`.
---@param timeout? number
---@return any
function Event:wait(timeout)
  local fiber, expired = scheduler.waiter(), false
  local _ <close> = timeout
    and scheduler.after(timeout, function()
      expired = true
      scheduler.wake(fiber)
    end)
  local interruption = scheduler.take_interruption(fiber)
  while not interruption and self.value == nil and not expired do
    table.insert(self.waiters, fiber)
    scheduler.sleep(fiber)
    remove(self.waiters, fiber)
    interruption = scheduler.take_interruption(fiber)
  end
  if interruption then
    error(interruption, 0)
  end
  return self.value
end

--- Waits for `seconds`; with 0, only lets the other tasks run.
---@param seconds number
function task.sleep(seconds)
  if seconds == nil then
    error("task.sleep needs a number of seconds", 2)
  end
  task.event():wait(seconds)
end

---@param seconds number
---@return jitprof.Error
local function timed_out(seconds)
  return errors.new("timeout", ("not done after %g s"):format(seconds))
end

---@param shield boolean
---@param seconds number
---@param fn function
---@param ... any
---@return any ...
local function run_in_scope(shield, seconds, fn, ...)
  local fiber, scope = scheduler.waiter(), { shield = shield }
  local timer ---@type jitprof.Watch
  local function expire()
    scope.pending = timed_out(seconds)
    scheduler.wake(fiber)
    timer:close()
    timer = scheduler.after(CLEANUP_SECONDS, expire) -- in case `fn` catches it and goes on
  end
  timer = scheduler.after(seconds, expire)
  table.insert(fiber.scopes, scope)
  local _ <close> = handle.on_close(function()
    timer:close()
    remove(fiber.scopes, scope)
  end)
  return fn(...)
end

--- Calls `fn`. Once `seconds` are up, its wait raises the error "timeout".
---@param seconds number
---@param fn function
---@param ... any
---@return any ...
function task.with_timeout(seconds, fn, ...)
  return run_in_scope(false, seconds, fn, ...)
end

--- Like `with_timeout`, for cleanup: cancellation and outer timeouts wait until `fn` is done.
---@param seconds number
---@param fn function
---@param ... any
---@return any ...
function task.shield(seconds, fn, ...)
  return run_in_scope(true, seconds, fn, ...)
end

--- Calls `fn` every `interval` until its result is truthy and returns that; nil after `timeout`.
---@generic T
---@param timeout number
---@param interval number
---@param fn fun(): T
---@return T?
function task.poll(timeout, interval, fn)
  local left = task.countdown(timeout)
  while true do
    local result = fn()
    if result or left() <= 0 then
      return result or nil
    end
    task.sleep(math.min(interval, left()))
  end
end

---@param source jitprof.File|jitprof.Stream
---@param direction "read"|"write"
---@param timeout? number
---@return boolean
local function wait_ready(source, direction, timeout)
  local ready = task.event()
  local _ <close> = scheduler.watch(function()
    ready:set()
  end, loop.poll, type(source) == "table" and rawget(source, "file") or source, direction)
  return ready:wait(timeout) == true
end

--- Waits until a read would not block, or the file is closed. False after `timeout`.
---@param file jitprof.File|jitprof.Stream
---@param timeout? number
---@return boolean
function task.wait_readable(file, timeout)
  return wait_ready(file, "read", timeout)
end

--- Waits until a write would not block, or the file is closed. False after `timeout`.
---@param file jitprof.File|jitprof.Stream
---@param timeout? number
---@return boolean
function task.wait_writable(file, timeout)
  return wait_ready(file, "write", timeout)
end

---@class jitprof.Task
---@field package fiber jitprof.Fiber
---@field package ended jitprof.Event Its value is what `pcall` would return, packed.
---@field package cancellation? any
local Task = { __name = "Task" }
Task.__index = Task

-- The tasks that are running, or that failed without anybody learning of it.
---@type jitprof.Task[]
local unsettled = {}
---@type jitprof.Task?
local outermost

--- Runs `fn` as a new task, which starts when the caller next waits.
---@param fn function
---@param ... any
---@return jitprof.Task
function task.spawn(fn, ...)
  if type(fn) ~= "function" then
    error(("a task needs a function, not %s"):format(tostring(fn)), 2)
  end
  local arguments = table.pack(...)
  local self = setmetatable({ ended = task.event() }, Task)
  self.fiber = scheduler.start(function()
    local early = scheduler.take_interruption(self.fiber)
    local outcome
    if early then
      outcome = table.pack(false, early)
    else
      outcome = table.pack(errors.try(fn, table.unpack(arguments, 1, arguments.n)))
    end
    if outcome[1] or outcome[2] == self.cancellation or errors.is(outcome[2], "cancelled") then
      remove(unsettled, self)
    end
    self.ended:set(outcome)
  end, self)
  table.insert(unsettled, self)
  return self
end

--- The running task.
---@return jitprof.Task?
function task.current()
  local fiber = scheduler.running()
  return fiber and fiber.task
end

--- Whether the task has ended, in whatever way.
---@return boolean
function Task:done()
  return self.ended:get() ~= nil
end

--- Makes the task's next wait raise `failure`, by default the error "cancelled".
---@param failure? any
function Task:cancel(failure)
  if not self:done() and not preemption.has_anticipated(self.fiber) then
    self.cancellation = failure or errors.new("cancelled", "cancelled")
    self.fiber.scopes[1].pending = self.cancellation
    scheduler.wake(self.fiber)
  end
end

---@param ended jitprof.Task
---@return any ...
local function results_of(ended)
  local outcome = ended.ended:get()
  remove(unsettled, ended)
  if not outcome[1] then
    error(outcome[2], 0)
  end
  return table.unpack(outcome, 2, outcome.n)
end

--- Returns the task's results or raises its error. After `timeout` it returns nil and the error
--- "timeout", and the task runs on.
---@param timeout? number
---@return any ...
function Task:wait(timeout)
  if self == task.current() then
    error("a task cannot wait for itself", 2)
  elseif not self.ended:wait(timeout) then
    return nil, timed_out(timeout or 0)
  end
  return results_of(self)
end

---@param victim jitprof.Task
local function stop(victim)
  local rounds = 0
  while not victim:done() do
    if rounds == CLEANUP_ROUNDS then
      errors.fail("task-stuck", "a task goes on although it was cancelled")
    end
    victim:cancel()
    task.shield(math.huge, victim.ended.wait, victim.ended, CLEANUP_SECONDS)
    -- While the cancellation is still pending, a shield with a deadline of its own holds it back.
    rounds = rounds + (victim.fiber.scopes[1].pending and 0 or 1)
  end
end

--- Cancels the task and waits for its cleanup. Raises a failure that nobody has seen yet.
function Task:close()
  if self == task.current() then
    error("a task cannot close itself", 2)
  end
  stop(self)
  for _, other in ipairs(unsettled) do
    if other == self then
      results_of(self)
    end
  end
end

---@package
---@param failure any
function Task:__close(failure)
  if failure == nil then
    self:close()
  else
    stop(self) -- the error already on its way is the one to keep
  end
end

--- For the main task: closes the rest. Returns how many were running, and the errors nobody saw.
---@private
---@return integer running
---@return any[] failures
function task.close_others()
  if task.current() ~= outermost then
    error("only the task that task.main runs can close the others", 2)
  end
  local running, failures = 0, {}
  for _, other in ipairs(unsettled) do
    if not other:done() and other ~= task.current() then
      running = running + 1
    end
  end
  while true do
    local other = unsettled[unsettled[1] == task.current() and 2 or 1]
    if not other then
      return running, failures
    end
    local ok, failure = pcall(other.close, other)
    remove(unsettled, other)
    if not ok then
      table.insert(failures, failure)
    end
  end
end

--- Runs the event loop until `fn` ends, closes the tasks it left, and returns its results.
---@private
---@param fn function
---@param ... any
---@return any ...
function task.main(fn, ...)
  if task.current() then
    error("task.main is already running", 2)
  end
  local main = task.spawn(fn, ...)
  outermost = main
  scheduler.run_until(main)
  remove(unsettled, main)
  outermost = task.spawn(task.close_others)
  scheduler.run_until(outermost)
  local _, failures = results_of(outermost)
  for _, failure in ipairs(failures) do
    local message = errors.describe(failure):gsub("[^\n]+", text.printable)
    io.stderr:write("jitprof: a background task failed: ", message, "\n")
  end
  return results_of(main)
end

---@class jitprof.SignalHandler
---@field package watches jitprof.Watch[]
local SignalHandler = { __name = "SignalHandler" }
SignalHandler.__index = SignalHandler

--- Stops handling the signals.
function SignalHandler:close()
  for _, watch in ipairs(self.watches) do
    watch:close()
  end
end
SignalHandler.__close = SignalHandler.close

--- Runs `fn` with the signal's name, as a new task, each time one of the signals arrives.
--- Under nohup, "HUP" stays ignored.
---@param names string[] Such as {"INT", "TERM"}.
---@param fn fun(name: string)
---@return jitprof.SignalHandler
function task.on_signal(names, fn)
  if type(names) ~= "table" or type(fn) ~= "function" then
    error("task.on_signal needs a list of signal names and a function", 2)
  end
  local handler = setmetatable({ watches = {} }, SignalHandler)
  for index, name in ipairs(names) do
    local ok, watch = errors.try(scheduler.watch, function()
      task.spawn(fn, name)
    end, loop.signal, name)
    if not ok then
      handler:close()
      error(watch, 0)
    end
    handler.watches[index] = watch
  end
  return handler
end

return task
