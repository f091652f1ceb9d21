-- How long one sample and one context switch hold up the target, as the target itself times it.
local bench = require "tests.support.bench"
local fs = require "jitprof.fs"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

-- At this rate, samples far outnumber the other interruptions.
local ROUNDS, FREQUENCY = 7, 4999
local SWITCHES, PERF_COPY = 4000, 16384
local TARGET = workloads.folder .. "/interrupted"

local function timed(cost)
  local printed = fs.read(cost.output) .. cost.stderr
  return { time = tonumber((assert(printed:match "median (%d+)", printed))) / 1e9 }
end

local function captured(copier, ...)
  local cost = bench.capture(...)
  local manifest = cost.bundle.manifest
  t.equal(manifest.sampling.copier, copier)
  t.at_most(manifest.samples.lost, 0.1 * cost.samples, "lost")
  t.at_least(cost.bundle:total_share "descend", 0.5)
  return timed(cost)
end

t.test("one sample of a 13 KB stack", function()
  local function by(copier)
    return function()
      return captured(copier, "native", "--copier", copier, "-F", FREQUENCY, "--", TARGET, "spin")
    end
  end
  local function address_only()
    -- stylua: ignore
    return timed(bench.measure {
      workloads.program "perf", "record", "-q", "-N", "-e", "cpu-clock", "-F", FREQUENCY,
      "-o", t.scratch() .. "/perf.data", TARGET, "spin",
    })
  end
  local ours, theirs, by_perf = bench.interleave(ROUNDS, { by "bpf", address_only, by "perf" })
  bench.say("with --copier perf: %.1f µs", 1e6 * bench.median(by_perf, "time"))
  bench.compare {
    work = "Interruption for one sample of a 13 KB stack",
    peer = "`perf record`, an address only",
    ours = ours,
    theirs = theirs,
    key = "time",
    unit = "µs",
    aim = 1.4,
  }
end, { timeout = 600 })

t.test("one context switch under off-CPU capture", function()
  local function offcpu()
    return captured("bpf", "offcpu", "--copier", "bpf", "--", TARGET, "switch")
  end
  local function alone()
    return timed(bench.measure { TARGET, "switch" })
  end
  -- 16 KB holds the whole stack, and the buffers hold several bursts.
  local function every_switch()
    local data = t.scratch() .. "/perf.data"
    -- stylua: ignore
    local cost = bench.measure {
      workloads.program "perf", "record", "-q", "-N", "-e", "context-switches", "-c", 1,
      "--switch-events", "--call-graph", "dwarf," .. PERF_COPY, "-m", "32M", "-o", data,
      TARGET, "switch",
    }
    t.at_least(fs.stat(data).size, 0.9 * SWITCHES * PERF_COPY, "perf's copies")
    os.remove(data)
    return timed(cost)
  end
  local ours, theirs, plain = bench.interleave(ROUNDS, { offcpu, every_switch, alone })
  bench.say("with no profiler, a switch takes %.1f µs", 1e6 * bench.median(plain, "time"))
  for round, unprofiled in ipairs(plain) do
    ours[round].added = ours[round].time - unprofiled.time
    theirs[round].added = theirs[round].time - unprofiled.time
  end
  bench.compare {
    work = "Time added to a context switch by `offcpu`",
    peer = "`perf record`, the stack at every switch",
    ours = ours,
    theirs = theirs,
    key = "added",
    unit = "µs",
    aim = 0.2,
  }
end, { timeout = 600 })
