-- A large perf.data and its map to folded stacks, against `perf script` on the same files.
local bench = require "tests.support.bench"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local system = require "jitprof.system"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local SAMPLES, ROUNDS = 400000, 5
local MAP = ("/tmp/perf-%d.map"):format(system.pid()) -- perf looks nowhere else

local function generate(samples, ...)
  local path = t.scratch() .. "/perf.data"
  local pid, count = tostring(system.pid()), tostring(samples)
  t.equal(command.run({ workloads.folder .. "/deep_samples", pid, count, path, MAP, ... }).code, 0)
  return path
end

local function folding(path)
  return { jitprof.path, "report", path, "--map", MAP, "--format", "folded" }
end

local function measuring(argv)
  return function()
    return bench.measure(argv, { output = "/dev/null" })
  end
end

local function shell(script, argv)
  return command.run({ "sh", "-c", script, "sh", table.unpack(argv) }).stdout
end

-- Returns the commands of both tools, once each has shown that it names the samples.
local function commands_for(...)
  t.defer(function()
    fs.remove(MAP)
  end)
  local path = generate(SAMPLES, ...)
  local script = { workloads.program "perf", "script", "-i", path }
  local count_named = [["$@" | awk '!/\[unknown/ { sum += $NF } END { print sum }']]
  t.equal(tonumber(shell(count_named, folding(path))), SAMPLES, "samples that are fully named")
  t.contains(shell('"$@" | head -3', script), "com.example.shop.Service")
  return folding(path), script
end

t.test("200,000 stacks of 40 frames take 0.4 of perf script's memory", function()
  local report, script = commands_for("200000", "40")
  local ours, perf = bench.interleave(2, { measuring(report), measuring(script) })
  bench.compare {
    work = "Peak memory, folding 200,000 stacks of 40 frames",
    peer = "`perf script`",
    ours = ours,
    theirs = perf,
    key = "peak",
    unit = "MB",
    aim = 0.4,
  }
end, { timeout = 3600 })

t.test("folding is 10 times faster than perf script, in half its memory, and linear", function()
  local report, script = commands_for()
  local ours, perf, tenfold = bench.interleave(
    ROUNDS,
    { measuring(report), measuring(script), measuring(folding(generate(10 * SAMPLES))) }
  )
  bench.compare {
    work = "CPU, folding 400,000 samples",
    peer = "`perf script`",
    ours = ours,
    theirs = perf,
    key = "cpu",
    unit = "s",
    aim = 1 / 10,
  }
  bench.compare {
    work = "Peak memory, the same",
    peer = "`perf script`",
    ours = ours,
    theirs = perf,
    key = "peak",
    unit = "MB",
    aim = 1 / 2,
  }
  bench.compare {
    work = "CPU, folding 10 times the samples",
    peer = "the usual size",
    ours = tenfold,
    theirs = ours,
    key = "cpu",
    unit = "s",
    aim = 11,
  }
end, { timeout = 3600 })
