-- For tests of wall-clock and off-CPU captures.
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local system = require "jitprof.system"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local wall = {}

wall.TIMELINE = workloads.folder .. "/timeline"

-- Each thread's {name, state, running, queued}, by its id. The times are the kernel's microseconds.
function wall.threads(pid)
  local threads, folder = {}, ("/proc/%d/task/"):format(pid)
  for _, tid in ipairs(assert(fs.list(folder))) do
    local name, state = (fs.read(folder .. tid .. "/stat") or ""):match "%((.*)%) (%a)"
    local running, queued = (fs.read(folder .. tid .. "/schedstat") or ""):match "(%d+) (%d+)"
    if name and running then
      threads[tid] = { name = name, state = state, running = running / 1e3, queued = queued / 1e3 }
    end
  end
  return threads
end

-- Waits until all threads are in this state, twice in a row.
function wall.await_state(pid, state)
  local streak = 0
  t.truthy(task.poll(60, 0.03, function()
    streak = streak + 1
    for _, thread in pairs(wall.threads(pid)) do
      streak = thread.state == state and streak or 0
    end
    return streak == 2
  end))
end

-- The microseconds of the stacks that, as "thread;root;…;leaf", match the pattern.
function wall.time(bundle, pattern)
  bundle.all_folded = bundle.all_folded
    or jitprof.run({ "report", bundle.path, "--format", "folded", "--idle" }).stdout
  local total = 0
  for line, count in bundle.all_folded:gmatch "([^\n]*) (%d+)\n" do
    total = total + (line:find(pattern) and tonumber(count) or 0)
  end
  return total
end

function wall.span(bundle)
  return bundle.manifest.samples.span_seconds * 1e6
end

-- Captures a process whose threads are blocked already. Each pattern must match one that never
-- wakes. The rest of the arguments are those of `jitprof run`.
function wall.expect_hung(pid, patterns, ...)
  t.need(system.uid() == 0, "root, to sample context switches")
  wall.await_state(pid, "S")
  local line = { ... }
  local bundle = jitprof.capture(table.move({ "--pid", pid, "-d", 0.1 }, 1, 4, #line + 1, line))
  for _, pattern in ipairs(patterns) do
    local time = wall.time(bundle, pattern)
    t.near(time, wall.span(bundle), 2, pattern .. " in\n" .. bundle.all_folded)
  end
  return bundle
end

return wall
