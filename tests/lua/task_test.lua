local errors = require "jitprof.errors"
local host = require "tests.support.host"
local process = require "jitprof.process"
local t = require "tests.support.check"
local task = require "jitprof.task"

local function on_close(fn)
  return setmetatable({}, { __close = fn })
end

local function waiting_for(waited)
  return function()
    waited:wait()
  end
end

t.test("a sleep is never short", function()
  for _, seconds in ipairs { 0, 0.0001, 0.001, 0.0105, 0.03 } do
    local start = task.now()
    task.sleep(seconds)
    t.at_least((task.now() - start) / 1e9, seconds)
  end
end)

t.test("wait gives a task's results or its error, and leaves it running after a timeout", function()
  local go = task.event()
  local worker = task.spawn(function(first)
    return first, nil, go:wait()
  end, "a")
  t.equal(select(2, worker:wait(0.01)).code, "timeout")
  t.equal(worker:done(), false)
  go:set(7)
  go:set(8)
  t.equal({ worker:wait() }, { "a", nil, 7 })
  t.raises(waiting_for(task.spawn(errors.fail, "broken", "it broke")), "broken")
end)

t.test("cancelling runs cleanup that itself waits", function()
  local steps = {}
  do
    local _ <close> = task.spawn(function()
      local _ <close> = on_close(function(_, failure)
        task.sleep(0.01)
        table.insert(steps, failure.code)
      end)
      task.sleep(100)
      table.insert(steps, "slept on")
    end)
    task.sleep(0)
  end
  t.equal(steps, { "cancelled" })
end)

t.test("a task cancelled before it starts never runs", function()
  local worker = task.spawn(error, "it ran")
  worker:cancel(errors.new("changed-mind", "no"))
  t.raises(waiting_for(worker), "changed-mind")
end)

t.test("closing a task raises its unseen failure, but never in place of another error", function()
  local inner
  local function scope(failure)
    inner = task.spawn(errors.fail, "inner", "inner")
    local _ <close> = inner
    task.sleep(0.001)
    assert(not failure, failure)
  end
  t.raises(scope, "inner")
  t.raises(function()
    scope "outer"
  end, "outer")
  t.raises(waiting_for(inner), "inner")
end)

t.test("timeouts nest, and one that did not strike leaves nothing behind", function()
  t.equal({ task.with_timeout(0.01, math.modf, 1.5) }, { 1, 0.5 })
  task.sleep(0.02)
  local failure = t.raises(function()
    task.with_timeout(0.01, task.with_timeout, 100, task.sleep, 100)
  end, "timeout")
  t.equal(failure.message, "not done after 0.01 s")
end)

t.test("a shield holds cancellation back until it ends, and has its own deadline", function()
  local go, finished = task.event(), false
  local worker = task.spawn(function()
    finished = task.shield(100, go.wait, go)
    task.sleep(100)
  end)
  task.sleep(0)
  worker:cancel()
  task.sleep(0.01)
  t.equal(worker:done(), false)
  go:set()
  t.raises(waiting_for(worker), "cancelled")
  t.equal(finished, true)
  t.raises(function()
    task.shield(0.01, task.sleep, 100)
  end, "timeout")
end)

t.test("poll gives the first truthy result, or nil", function()
  local calls = 0
  local function third()
    calls = calls + 1
    return calls == 3 and "third"
  end
  t.equal(task.poll(100, 0.001, third), "third")
  t.equal(task.poll(0.01, 0.001, third), nil)
end)

t.test("waiting where it cannot work says why", function()
  t.raises(function()
    coroutine.wrap(task.sleep)(0)
  end, "coroutine of your own")
  t.raises(function()
    return ("1"):gsub(".", task.sleep)
  end, "inside a call from C")
  t.raises(waiting_for(task.current()), "wait for itself")
  t.raises(function()
    task.sleep(0 / 0)
  end, "number of seconds")
  t.contains(host.run("require('jitprof.task').sleep(0)").stderr, "outside a task")
end)

t.test("main reports a deadlock, closes stray tasks and tells of unseen failures", function()
  local result = host.run [[
    local task = require "jitprof.task"
    task.main(function()
      task.spawn(error, "unseen")
      task.spawn(function()
        local function tidy() task.sleep(0); print "tidied" end
        local _ <close> = setmetatable({}, { __close = tidy })
        task.event():wait()
      end)
      task.event():wait()
    end)]]
  t.equal({ result.code, result.stdout }, { 1, "tidied\n" })
  t.contains(result.stderr, "a background task failed: unseen")
  t.contains(result.stderr, "nothing can wake them")
end)

t.test("a signal runs its handler each time", function()
  local received = {}
  local _ <close> = task.on_signal({ "USR1", "USR2" }, function(name)
    table.insert(received, name)
  end)
  for count, name in ipairs { "USR1", "USR2", "USR1" } do
    process.self():signal(name)
    task.poll(10, 0.001, function()
      return received[count]
    end)
  end
  t.equal(received, { "USR1", "USR2", "USR1" })
  t.raises(function()
    task.on_signal({ "USR1", "KILL" }, print)
  end, "EINVAL")
end)

t.test("under nohup, a hang-up stays ignored", function()
  local source = [[
    local task = require "jitprof.task"
    task.main(function()
      local own, later = require("jitprof.process").self(), task.event()
      task.on_signal({ "HUP" }, print)
      task.on_signal({ "USR1" }, function() later:set(true) end)
      own:signal "HUP"
      own:signal "USR1"
      later:wait(60)
    end)]]
  t.equal(host.run(source).stdout, "HUP\n")
  t.equal(host.run(source, "trap '' HUP"), { code = 0, stdout = "", stderr = "" })
end)

t.test("a background task's error cannot send escapes to the terminal", function()
  local result = host.run [[
    local task = require "jitprof.task"
    task.main(function() task.spawn(error, "\27[2J", 0) task.sleep(0.01) end)]]
  t.contains(result.stderr, "failed: \\x1b[2J")
end)
