-- The CPU time that profiling javac adds, in the tool and the JVM together, against async-profiler.
-- Each tool has a JVM of its own, and the two run at once, so both meet the same machine.
local bench = require "tests.support.bench"
local recompile = require "tests.support.bench_javac"
local statistics = require "tests.support.bench_statistics"
local system = require "jitprof.system"
local t = require "tests.support.check"
local task = require "jitprof.task"

local ROUNDS, SHORT, LONG, SLOW, FAST = 3, 4, bench.setting("BENCH_WINDOW", 30), 99, 999
local ROWS = {
  { seconds = SHORT, frequency = SLOW, aim = 1 },
  { seconds = SHORT, frequency = FAST, aim = 1 },
  { seconds = LONG, frequency = SLOW, aim = 0.7 },
  { seconds = LONG, frequency = FAST, aim = 0.7 },
}

local function mean_of(results, key, scale)
  local mean, margin = statistics.mean_and_margin(bench.column(results, key))
  return ("%.1f ± %.1f"):format(scale * mean, scale * margin)
end

-- Calls `fn` for all tools at once, and returns a list of its results.
local function for_each(tools, fn)
  local tasks, results = {}, {}
  for index, tool in ipairs(tools) do
    tasks[index] = task.spawn(fn, tool)
  end
  for index, running in ipairs(tasks) do
    results[index] = running:wait()
  end
  return results
end

local function profiled(tools, row)
  return function()
    local costs = for_each(tools, function(tool)
      return tool.jvm.during(function()
        return tool.profile(tool.jvm, row.frequency, row.seconds)
      end)
    end)
    for _, cost in ipairs(costs) do
      cost.read()
      -- The JVM also works while the tool starts and finishes, so its mean load is the yardstick.
      local due = row.frequency * row.seconds * cost.jvm_cpu / cost.elapsed
      t.near(cost.samples, due, 0.25 * due, "samples")
      cost.bundle, cost.read = nil, nil
    end
    return costs
  end
end

local function unprofiled(tools)
  return function()
    return for_each(tools, function(tool)
      return tool.jvm.during(function()
        task.sleep(SHORT)
      end)
    end)
  end
end

-- What the JVM pays with no profiler, such as the timer's ticks, is taken off.
local function add_up(tool, row, costs, alone)
  local usual_interrupted = bench.median(alone, "interrupted")
  local usual_other = bench.median(alone, "other_cpu") / bench.median(alone, "elapsed")
  for _, cost in ipairs(costs) do
    cost.in_interruptions = (cost.interrupted - usual_interrupted) * cost.compiling_cpu
    cost.in_other_threads = cost.other_cpu - usual_other * cost.elapsed
    cost.added = cost.cpu + cost.in_interruptions + cost.in_other_threads
  end
  bench.say(
    "%s, %d s at %d Hz, %.0f samples, in ms: its own %s, interruptions %s, other threads %s",
    tool.name,
    row.seconds,
    row.frequency,
    bench.median(costs, "samples"),
    mean_of(costs, "cpu", 1e3),
    mean_of(costs, "in_interruptions", 1e3),
    mean_of(costs, "in_other_threads", 1e3)
  )
  return costs
end

local function compare(row, ours, theirs)
  bench.compare {
    work = ("Total CPU added, %d s of javac at %d Hz"):format(row.seconds, row.frequency),
    peer = "async-profiler",
    ours = ours,
    theirs = theirs,
    key = "added",
    unit = "ms",
    aim = row.aim,
  }
  t.defer(function()
    t.at_least(statistics.mean(bench.column(ours, "rooted")), 0.99, "rooted")
  end)
  t.defer(function()
    local samples = bench.median(ours, "samples") / bench.median(theirs, "samples")
    t.near(samples, 1, 0.1, "jitprof's samples against async-profiler's, on a quiet machine")
  end)
end

local function say_own_costs(slow, fast)
  for round, cost in ipairs(fast) do
    cost.slope = (cost.cpu - slow[round].cpu) / (cost.samples - slow[round].samples)
  end
  bench.say("jitprof's CPU for each further sample: %s µs", mean_of(fast, "slope", 1e6))
  bench.say(
    "%d CPUs: %.0f descriptors (%.0f are events), %.1f MB resident, %.1f MB of rings",
    system.cpu_count(),
    bench.median(slow, "descriptors"),
    bench.median(slow, "events"),
    bench.median(slow, "peak") / 1e6,
    bench.median(slow, "rings") / 1e6
  )
end

t.test("all the CPU that jitprof adds to javac, against async-profiler", function()
  recompile.asprof()
  local tools = {
    { name = "jitprof", profile = recompile.with_jitprof },
    { name = "async-profiler", profile = recompile.with_async_profiler },
  }
  for_each(tools, function(tool)
    tool.jvm = recompile.start(true)
    -- async-profiler's first start loads its library, which is not held against it.
    return tool.jvm.during(function()
      tool.profile(tool.jvm, SLOW, 1)
    end)
  end)
  local sides = { unprofiled(tools) }
  for index, row in ipairs(ROWS) do
    sides[index + 1] = profiled(tools, row)
  end
  local results = { bench.interleave(ROUNDS, sides) }
  local alone, ours = table.remove(results, 1), {}
  for index, row in ipairs(ROWS) do
    local function added_by(tool)
      return add_up(tools[tool], row, bench.column(results[index], tool), bench.column(alone, tool))
    end
    ours[index] = added_by(1)
    compare(row, ours[index], added_by(2))
  end
  say_own_costs(ours[3], ours[4])
end, { timeout = 7200 })
