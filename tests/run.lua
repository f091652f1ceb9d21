-- build/tests/host tests/run.lua FILE… runs the tests in those files.
-- TEST_FILTER keeps the titles that contain it. TEST_TIMEOUT is each test's deadline in seconds.
local errors = require "jitprof.errors"
local loop = require "jitprof.native.loop"
local process = require "jitprof.process"
local t = require "tests.support.check"
local task = require "jitprof.task"

local FILTER = os.getenv "TEST_FILTER" or ""
local TIMEOUT = tonumber(os.getenv "TEST_TIMEOUT" or "") or 120
local CLEANUP_TIMEOUT = 30

local counts = { passed = 0, failed = 0, skipped = 0 }

local function report(outcome, title, seconds, details)
  counts[outcome] = counts[outcome] + 1
  local word = ({ passed = "ok", failed = "FAIL", skipped = "skip" })[outcome]
  print(("%-4s %6.2f s  %s"):format(word, seconds, title))
  for line in table.concat(details, "\n"):gmatch "[^\n]+" do
    print("       " .. line)
  end
  io.stdout:flush()
end

local function resources()
  local held, own = {}, process.self()
  for _, descriptor in ipairs(own:descriptors()) do
    held[("descriptor %d (%s)"):format(descriptor.number, descriptor.path)] = true
  end
  for _, child in ipairs(own:children()) do
    held["child " .. child.pid] = child
  end
  return held
end

-- Runs before the collector is called, which would close what the test forgot to.
local function find_leaks(before, watchers, problems)
  for what, resource in pairs(resources()) do
    if not before[what] then
      table.insert(problems, "leaked " .. what)
      if resource ~= true then
        resource:signal "KILL"
      end
    end
  end
  if loop.count() > watchers then
    table.insert(problems, ("leaked %d loop handles"):format(loop.count() - watchers))
  end
end

local function with_traceback(failure)
  if errors.is(failure, "test-skipped") then
    return failure
  end
  local lines = { errors.describe(failure) }
  for place in debug.traceback("", 2):gmatch "\n\t(%S+:%d+):" do
    if
      not (
        place:find "^tests/run"
        or place:find "^tests/support/check"
        or place:find "/task.lua"
        or place:find "/errors.lua"
      )
    then
      table.insert(lines, "  from " .. place)
    end
  end
  return table.concat(lines, "\n", 1, math.min(#lines, 8))
end

-- The hook ends a test that spins; the cancellation ends one that waits.
local function run_body(test)
  local seconds = test.timeout or TIMEOUT
  local left = task.countdown(seconds)
  local late = errors.new("test-deadline", ("not done after %g s"):format(seconds))
  local body <close> = task.spawn(function()
    debug.sethook(function()
      if left() < -1 then
        debug.sethook()
        error(late)
      end
    end, "", 1000000)
    local ok, failure = xpcall(test.fn, with_traceback)
    debug.sethook()
    return not ok and failure
  end)
  local failure = body:wait(seconds)
  if not body:done() then
    body:cancel(late)
    failure = body:wait(CLEANUP_TIMEOUT) or late
  end
  return failure
end

local function run_deferred(problems)
  while #t.deferred > 0 do
    local ok, failure =
      xpcall(task.with_timeout, with_traceback, CLEANUP_TIMEOUT, table.remove(t.deferred))
    problems[#problems + 1] = not ok and "in cleanup: " .. tostring(failure) or nil
  end
end

local function run_test(test)
  local before, watchers, start = resources(), loop.count(), task.now()
  local failure = select(2, pcall(run_body, test))
  local skipped = errors.is(failure, "test-skipped")
  local problems = { failure and not skipped and tostring(failure) or nil }
  run_deferred(problems)
  local running, failures = task.close_others()
  problems[#problems + 1] = running > 0 and ("left %d tasks running"):format(running) or nil
  for _, unseen in ipairs(failures) do
    table.insert(problems, "a task failed: " .. errors.describe(unseen))
  end
  find_leaks(before, watchers, problems)
  collectgarbage()

  local seconds = (task.now() - start) / 1e9
  if #problems > 0 then
    report("failed", test.title, seconds, problems)
  elseif skipped then
    report("skipped", test.title, seconds, { failure.message })
  else
    report("passed", test.title, seconds, {})
  end
end

-- What a file defers outside any test, such as a capture its tests share, lasts until its end.
local function run_file(path)
  print(path)
  t.declared, t.deferred = {}, {}
  t.deferred_by_file = t.deferred
  local loaded, failure = xpcall(function()
    assert(loadfile(path))()
    assert(#t.declared > 0, "the file declares no test")
  end, with_traceback)
  if not loaded then
    local outcome = errors.is(failure, "test-skipped") and "skipped" or "failed"
    report(outcome, "(the whole file)", 0, { tostring(failure) })
  end
  for _, test in ipairs(loaded and t.declared or {}) do
    if test.title:find(FILTER, 1, true) then
      t.deferred = {}
      run_test(test)
    end
  end
  local problems = {}
  t.deferred = t.deferred_by_file
  run_deferred(problems)
  if #problems > 0 then
    report("failed", "(the whole file)", 0, problems)
  end
end

local files = { ... }

local finished, interruption = pcall(task.main, function()
  for _, path in ipairs(files) do
    run_file(path)
  end
end)
if not finished then
  report("failed", "(the runner)", 0, { errors.describe(interruption) })
end
print(("%d passed, %d failed, %d skipped"):format(counts.passed, counts.failed, counts.skipped))
return (counts.failed == 0 and counts.passed + counts.skipped > 0) and 0 or 1
