-- How much longer a JVM that allocates a gigabyte a second takes for its work under `alloc`.
local bench = require "tests.support.bench"
local java = require "tests.support.java"
local pod = require "tests.support.pod"
local t = require "tests.support.check"
local task = require "jitprof.task"

local ROUNDS, SECONDS, UNIT_BYTES = 15, 1, 16e6

-- Sets the seconds for a unit of work in each window, from the times at which units ended.
local function time_units(log, windows)
  for _, window in ipairs(windows) do
    local first, last, units = nil, nil, -1
    for stamp in log:gmatch "(%d+)\n" do
      local time = tonumber(stamp)
      if time >= window.from and time <= window.to then
        first, last, units = first or time, time, units + 1
      end
    end
    t.at_least(units, 1, "units of work in the window")
    window.unit = (last - first) / units / 1e9
  end
end

-- In a heap this small, G1's buffers are as small as they come, which makes for the most hits.
for _, collector in ipairs { "G1GC", "SerialGC" } do
  t.test("alloc at 1 GB/s with " .. collector, function()
    local words = ("-XX:+Use%s Allocates paced"):format(collector)
    local jvm = pod.start { command = java.command(21, words) }

    local function probed()
      local manifest = bench.capture("alloc", "--pid", jvm.pid, "-d", SECONDS).bundle.manifest
      t.near(manifest.allocations.accounted, 1, 0.1, "the bytes that the samples account for")
      return {
        from = tonumber(manifest.time.start_monotonic_ns),
        to = tonumber(manifest.time.end_monotonic_ns),
        hits = manifest.allocations.hits / SECONDS,
        samples = manifest.samples.count / SECONDS,
      }
    end

    local function alone()
      local from = task.now()
      task.sleep(SECONDS)
      return { from = from, to = task.now() }
    end

    local ours, theirs = bench.interleave(ROUNDS, { probed, alone })
    time_units(jvm.log(), ours)
    time_units(jvm.log(), theirs)
    jvm.stop()
    bench.say(
      "%.2f GB/s alone; %.0f hits and %.0f samples a second",
      UNIT_BYTES / bench.median(theirs, "unit") / 1e9,
      bench.median(ours, "hits"),
      bench.median(ours, "samples")
    )
    bench.compare {
      work = ("Allocating 16 MB at 1 GB/s under `alloc`, %s"):format(collector),
      peer = "no profiler",
      ours = ours,
      theirs = theirs,
      key = "unit",
      unit = "ms",
      aim = 1.03,
    }
  end, { timeout = 180 })
end
