-- How much `wall` slows a target that keeps one CPU busy and switches at a known rate.
local bench = require "tests.support.bench"
local fs = require "jitprof.fs"
local t = require "tests.support.check"
local wall = require "tests.support.wall"

local ROUNDS, SECONDS = 9, 2

local function timed(cost)
  local printed = fs.read(cost.output) .. cost.stderr
  return tonumber((assert(printed:match "took (%d+)", printed))) / 1e6
end

local function turn_alone(turns, steps)
  return timed(bench.measure { wall.TIMELINE, "pace", turns, steps }) / turns
end

local function compare(work, steps, aim)
  local turn = turn_alone(5000, steps)
  local turns = math.floor(SECONDS / turn)
  local function by(copier)
    return function()
      local line = { "wall", "--copier", copier, "--", wall.TIMELINE, "pace", turns, steps }
      local cost = bench.capture(table.unpack(line))
      local time = timed(cost)
      t.equal(cost.bundle.manifest.verdict, "complete")
      return { time = time / turns, cores = cost.bundle.manifest.jitprof.cpu_seconds / time }
    end
  end
  local with_bpf, with_perf, alone = bench.interleave(ROUNDS, {
    by "bpf",
    by "perf",
    function()
      return { time = turn_alone(turns, steps) }
    end,
  })
  bench.say("%.0f switches a second", 1 / bench.median(alone, "time"))
  for _, side in ipairs { { "", with_bpf }, { ", `--copier perf`", with_perf } } do
    bench.say("jitprof itself uses %.2f cores", bench.median(side[2], "cores"))
    bench.compare {
      work = work .. side[1],
      peer = "no profiler",
      ours = side[2],
      theirs = alone,
      key = "time",
      unit = "µs",
      aim = aim,
    }
  end
end

t.test("10,000 switches a second", function()
  local trial = 100000
  local steps = math.floor(trial * 100e-6 / turn_alone(2000, trial))
  compare("Time for a turn under `wall`, at 10,000 switches a second", steps, 1.03)
end, { timeout = 600 })

t.test("a target that does nothing but switch", function()
  compare("Time for a turn under `wall`, with no work between switches", 0, 1.03)
end, { timeout = 600 })
