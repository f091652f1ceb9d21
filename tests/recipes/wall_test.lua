local captures = require "tests.support.captures"
local cgroup = require "jitprof.cgroup"
local jitprof = require "tests.support.jitprof"
local pod = require "tests.support.pod"
local process = require "jitprof.process"
local system = require "jitprof.system"
local t = require "tests.support.check"
local task = require "jitprof.task"
local wall = require "tests.support.wall"
local workloads = require "tests.support.workloads"

local QUEUED, THROTTLED = ";%[waiting for a CPU%]$", ";%[throttled%]$"

-- Each folded line is rounded to a microsecond.
local function expect_sum(bundle, thread, count)
  t.near(wall.time(bundle, "^" .. thread .. ";"), count * wall.span(bundle), 100, thread)
end

-- Captures while `meanwhile` runs.
local function capture_during(arguments, meanwhile)
  t.need(system.uid() == 0, "root, to sample context switches")
  local path = t.scratch() .. "/bundle"
  local run =
    jitprof.start { "run", arguments[1], "-d", 100, "-o", path, table.unpack(arguments, 2) }
  run.await "sampling: "
  meanwhile()
  run.signal "INT"
  local result = run.wait()
  t.equal(result.code, 0, result.stderr)
  return jitprof.bundle(path)
end

-- The target runs only within the capture, so the kernel's counters cover the same time. Returns
-- the bundle, and what they gained for the threads of each name.
local function capture_counted(pid, arguments, meanwhile)
  local target, gained = assert(process.open(pid)), {}
  local function stop()
    target:signal "STOP"
    wall.await_state(pid, "T")
    return wall.threads(pid)
  end
  local before = stop()
  local bundle = capture_during(arguments, function()
    target:signal "CONT"
    meanwhile()
    for tid, after in pairs(stop()) do
      local sum = gained[after.name] or { running = 0, queued = 0 }
      gained[after.name] = {
        running = sum.running + after.running - before[tid].running,
        queued = sum.queued + after.queued - before[tid].queued,
      }
    end
  end)
  target:signal "CONT"
  return bundle, gained
end

local function expect_counted(actual, counted, label)
  t.near(actual, counted, 0.1 * counted + 5000, label)
end

t.test("each thread's time adds up, and its time in the run queue is the kernel's", function()
  local started = pod.start { command = { wall.TIMELINE, "busy" } }
  for _, line in ipairs {
    { "wall", "--pod", started.name },
    { "wall", "--pid", started.pid, "--scope", "threads", "--copier", "perf", "--kernel-frames" },
  } do
    local bundle, kernel = capture_counted(started.pid, line, function()
      jitprof.await_cpu(started.pid, 0.5)
    end)
    local manifest = bundle.manifest
    t.equal({ manifest.kind, manifest.unit, manifest.frequency }, { "wall", "nanoseconds", 99 })
    t.equal(captures.perf_sample_count(bundle), manifest.samples.count)
    expect_sum(bundle, "rival", 2)
    expect_sum(bundle, "mixer", 1)
    expect_sum(bundle, "timeline", 1)
    t.equal(wall.time(bundle, THROTTLED), 0)
    if manifest.samples.lost == 0 then -- perf's copies fill the rings while jitprof is held up
      expect_counted(wall.time(bundle, "^rival;.*" .. QUEUED), kernel.rival.queued, "preempted")
      expect_counted(wall.time(bundle, "^mixer;.*" .. QUEUED), kernel.mixer.queued, "woken")
      local marked = wall.time(bundle, "^rival;.*" .. QUEUED) + wall.time(bundle, "^rival;.*;%[bl")
      t.at_least(2 * wall.span(bundle) - marked, 0.95 * kernel.rival.running, "running")
      t.at_least(wall.time(bundle, "^mixer;.*;mixer;usleep;.*%[blocked"), 4000, "asleep")
    end
  end
end)

t.test("a CPU profile says how long threads waited for a CPU", function()
  local running = workloads.start { wall.TIMELINE, "busy" }
  local bundle, kernel = capture_counted(running.pid, { "native", "--pid", running.pid }, function()
    jitprof.await_cpu(running.pid, 0.3)
  end)
  local cpu, queued, ran = bundle.manifest.cpu, 0, 0
  for _, times in pairs(kernel) do
    queued, ran = queued + times.queued, ran + times.running
  end
  t.near(cpu.queued_seconds * 1e6, queued, 1000)
  t.near(cpu.queued_share, queued / (queued + ran), 0.01)
  t.at_least(cpu.queued_share, 0.4, "two rivals share one CPU")
  t.equal(cpu.queued_threads[1].pid, running.pid)
end)

t.test("idle time counts only on the CPUs that the target may use", function()
  local running = workloads.start { wall.TIMELINE, "busy" }
  local bundle = jitprof.sample(300, { "native", "--pid", running.pid })
  t.at_most(bundle.manifest.cpu.idle_share, 0.1, "the rivals never leave their one CPU idle")
end)

t.test("time under a CPU limit is throttled, for as long as the kernel says", function()
  local started = pod.start { command = { wall.TIMELINE, "busy" }, cpu_quota = 5000 }
  local group, before, after = cgroup.of(assert(process.open(started.pid))), nil, nil
  local bundle, kernel = capture_counted(started.pid, { "wall", "--pod", started.name }, function()
    before = group:cpu()
    t.truthy(task.poll(60, 0.05, function()
      after = group:cpu()
      return after.throttled_periods >= before.throttled_periods + 10
    end))
  end)
  local throttled = wall.time(bundle, "^rival;.*" .. THROTTLED)
  expect_sum(bundle, "rival", 2)
  expect_counted(throttled + wall.time(bundle, "^rival;.*" .. QUEUED), kernel.rival.queued)
  -- Both threads wait on one CPU, so each is throttled whenever the group is.
  t.at_least(throttled / 2, 0.7e6 * (after.throttled_seconds - before.throttled_seconds))
  t.at_most(throttled / 2, 1e6 * group:cpu().throttled_seconds)
end)

for _, copier in ipairs { "bpf", "perf" } do
  t.test("frequent switches are thinned, and a long wait keeps its stack: " .. copier, function()
    local running = workloads.start { wall.TIMELINE, "chatty", "100000000" }
    local bundle = capture_during({ "wall", "--pid", running.pid, "--copier", copier }, function()
      jitprof.await_cpu(running.pid, 0.3)
      running.child:signal "USR1"
      t.truthy(task.poll(60, 0.02, function()
        for _, thread in pairs(running.log():find "blocking" and wall.threads(running.pid) or {}) do
          if thread.name == "slow" and thread.state == "S" then
            return true
          end
        end
      end))
    end)
    expect_sum(bundle, "chatty", 1)
    expect_sum(bundle, "slow", 1)
    t.at_least(wall.time(bundle, "^slow;.*;slow;wait_long;pause;%[blocked in p"), 1)
    t.at_least(wall.time(bundle, "^chatty;.*;chatty;wait_c;.*%[blocked"), 1)
    -- A sampled wait makes up to four samples, and the first of them are all sampled.
    t.at_most(bundle.manifest.samples.count, 4 * (2500 + 1500 * wall.span(bundle) / 1e6))
  end)
end

t.test("the manifest says how many switches there were, and how many were copied", function()
  t.need(system.uid() == 0, "root, to sample context switches")
  local turns = 50000 -- on one CPU, so each takes a switch
  local bundle =
    jitprof.capture { "wall", "--copier", "bpf", "--", wall.TIMELINE, "pace", turns, 0 }
  local sampling = bundle.manifest.sampling
  t.at_least(sampling.switches + bundle.manifest.samples.lost, turns)
  t.at_least(sampling.copied_switches, 1)
  t.at_most(sampling.copied_switches, 4000 + 1500 * wall.span(bundle) / 1e6)
end)

t.test("a command's threads count for as long as they live", function()
  t.need(system.uid() == 0, "root, to sample context switches")
  local bundle = jitprof.capture { "wall", "--", workloads.folder .. "/waits", 1 }
  local long, short = (bundle.stdout .. bundle.stderr):match "waited (%d+) (%d+)"
  t.near(wall.time(bundle, "^sleeper;.*;wait_long;"), tonumber(long), 0.05 * long)
  t.near(wall.time(bundle, "^sleeper;.*;wait_short;"), tonumber(short), 0.05 * short)
  t.at_least(wall.time(bundle, "^sleeper;.*;wait_long;.*%[blocked in clock_nanosleep%]$"), 1)
  t.at_most(wall.time(bundle, "^sleeper;"), wall.span(bundle))
end)

t.test("--keep-last has all of each thread's time in its window", function()
  t.need(system.uid() == 0, "root, to sample context switches")
  local running = workloads.start { wall.TIMELINE, "hung" }
  wall.await_state(running.pid, "S")
  local bundle = jitprof.capture { "wall", "--pid", running.pid, "-d", 2.5, "--keep-last", 1 }
  t.near(wall.time(bundle, "^socket;.*;read_socket;"), wall.span(bundle), 2)
end)
