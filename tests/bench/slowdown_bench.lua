-- How much longer a target in a container takes for its work while jitprof samples it at 99 Hz.
local bench = require "tests.support.bench"
local dotnet = require "tests.support.dotnet"
local node = require "tests.support.node"
local openj9 = require "tests.support.openj9"
local pod = require "tests.support.pod"
local python = require "tests.support.python"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local ROUNDS, SECONDS, FREQUENCY, WARMING_SECONDS = 30, 0.5, 99, 3
local PACED = workloads.folder .. "/paced"
local REQUESTS_PER_UNIT = 50

-- Sets the seconds for a unit of work in each window, from the times at which units ended.
local function time_units(log, windows, parts)
  local endings = {}
  for stamp in log:gmatch "(%d+)\n" do
    table.insert(endings, tonumber(stamp))
  end
  for _, window in ipairs(windows) do
    local first, last
    for index, ending in ipairs(endings) do
      if ending >= window.from and ending <= window.to then
        first, last = first or index, index
      end
    end
    t.truthy(first and last > first, "work was done in the window")
    window.unit = (endings[last] - endings[first]) / (last - first) / 1e9 / parts
  end
end

-- `case` is {work, recipe, target, caller (on most stacks), frequency?, client (of a service)?}.
local function race(case)
  local frequency = case.frequency or FREQUENCY
  local samples, with_caller = 0, 0

  local function sampled()
    local cost =
      bench.capture(case.recipe, "--pid", case.target.pid, "-F", frequency, "-d", SECONDS)
    local time = cost.bundle.manifest.time
    t.at_least(cost.samples, 1, "samples")
    return {
      from = tonumber(time.start_monotonic_ns),
      to = tonumber(time.end_monotonic_ns),
      bundle = cost.bundle,
      samples = cost.samples,
    }
  end

  local function alone()
    local from = task.now()
    task.sleep(SECONDS)
    return { from = from, to = task.now() }
  end

  task.sleep(WARMING_SECONDS)
  sampled()
  local ours, theirs = bench.interleave(ROUNDS, { sampled, alone })
  local log = (case.client or case.target).log()
  case.target.stop()
  for _, window in ipairs(ours) do
    local share = window.bundle:total_share(case.caller)
    t.truthy(share > 0, "a stack with " .. case.caller)
    samples, with_caller = samples + window.samples, with_caller + share * window.samples
  end
  t.at_least(with_caller / samples, 0.7, "the share of stacks with " .. case.caller)
  bench.say("%.0f samples a second", samples / #ours / SECONDS)
  for _, windows in ipairs { ours, theirs } do
    time_units(log, windows, case.client and REQUESTS_PER_UNIT or 1)
  end
  bench.compare {
    work = ("%s at %d Hz"):format(case.work, frequency),
    peer = "no profiler",
    ours = ours,
    theirs = theirs,
    key = "unit",
    unit = "µs",
    aim = 1 + frequency / FREQUENCY / 100,
  }
end

t.test("a native program", function()
  race {
    work = "Time for a unit of native work",
    recipe = "native",
    target = pod.start { command = { PACED, "compute" } },
    caller = "main",
  }
end, { timeout = 3600 })

t.test("HotSpot", function()
  race {
    work = "Time for a unit of HotSpot's work",
    recipe = "hotspot",
    target = pod.start {
      command = { workloads.java(21), "-Xms64m", "-Xmx64m", "-cp", workloads.folder, "Paced" },
    },
    caller = "Paced.main",
  }
end, { timeout = 3600 })

-- This JVM's pace varies by more than 1%. Ten times the rate lifts a sample's cost out of that.
for _, frequency in ipairs { FREQUENCY, 10 * FREQUENCY } do
  t.test(("OpenJ9 at %d Hz"):format(frequency), function()
    race {
      work = "Time for a unit of OpenJ9's work",
      recipe = "openj9",
      target = openj9.start_pod { command = openj9.java({ "-Xms128m" }, "Paced") },
      caller = "Paced.main",
      frequency = frequency,
    }
  end, { timeout = 3600 })
end

t.test(".NET", function()
  local command = { dotnet.command()[1], workloads.folder .. "/dotnet/Paced.dll" }
  race {
    work = "Time for a unit of .NET's work",
    recipe = "dotnet",
    target = pod.start { command = command },
    caller = "Paced.Main",
  }
end, { timeout = 3600 })

t.test("Go", function()
  race {
    work = "Time for a unit of Go's work",
    recipe = "go",
    target = pod.start { command = { workloads.folder .. "/go/scenes-new", "paced" } },
    caller = "main.paced",
  }
end, { timeout = 3600 })

t.test("Python", function()
  local command = { python.DEBIAN, python.folder .. "/tools.py" }
  race {
    work = "Time for a unit of Python's work",
    recipe = "python",
    target = pod.start { command = command, binds = { python.folder } },
    caller = "tools.serve",
  }
end, { timeout = 3600 })

-- The stack is deeper than the 48 frames that the copier follows, so a sample costs its most.
for _, frequency in ipairs { FREQUENCY, 10 * FREQUENCY } do
  t.test(("Node.js at %d Hz"):format(frequency), function()
    race {
      work = "Time for a unit of Node.js's work",
      recipe = "node",
      target = pod.start { command = node.command("system", {}, "service.js", "pace") },
      caller = "descend",
      frequency = frequency,
    }
  end, { timeout = 3600 })
end

-- The client is outside the container, so that each request switches into the sampled cgroup.
t.test("a service that blocks between requests", function()
  local server = pod.start { command = { PACED, "serve", "/tmp/socket" } }
  race {
    work = "Latency of a request",
    recipe = "native",
    target = server,
    client = workloads.start { PACED, "request", ("/proc/%d/root/tmp/socket"):format(server.pid) },
    caller = "main",
  }
end, { timeout = 3600 })
