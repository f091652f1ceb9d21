-- How long one sample holds up the target, as the target itself times it.
local bench = require "tests.support.bench"
local fs = require "jitprof.fs"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

-- At this rate, samples far outnumber the other interruptions.
local ROUNDS, FREQUENCY = 7, 4999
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
      return captured(copier, "native", "--copier", copier, "-F", FREQUENCY, "--", TARGET)
    end
  end
  local function address_only()
    -- stylua: ignore
    return timed(bench.measure {
      workloads.program "perf", "record", "-q", "-N", "-e", "cpu-clock", "-F", FREQUENCY,
      "-o", t.scratch() .. "/perf.data", TARGET,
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
