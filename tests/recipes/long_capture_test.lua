local captures = require "tests.support.captures"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

t.test("--rotate seals whole bundles, with no gap between them", function()
  local started, place = workloads.start(workloads.burn_java()), t.scratch()
  local result = jitprof.run {
    "run",
    "hotspot",
    "--pid",
    started.pid,
    "-F",
    999,
    "--rotate",
    2,
    "-d",
    5,
    "--json",
    "-o",
    place .. "/p",
  }
  t.equal(result.code, 0, result.stderr)
  t.equal(fs.list(place), { "p-001", "p-002", "p-003" })
  local last_end, seconds = nil, 0
  for line in result.stdout:gmatch "[^\n]+" do
    local bundle = jitprof.bundle(json.decode(line).path)
    local time = bundle.manifest.time
    t.equal(time.start_monotonic_ns, last_end or time.start_monotonic_ns)
    last_end, seconds = time.end_monotonic_ns, seconds + bundle.manifest.samples.span_seconds
    bundle:expect_total("BurnCPU.heavy", captures.HEAVY)
    captures.expect_accounted(bundle.manifest, 0.15)
    captures.expect_sums_hold(bundle)
  end
  t.near(seconds, 5, 0.001)
end)

t.test("a signal ends a series, and leaves no bundle whose turn never came", function()
  local started, place = workloads.start { workloads.burn }, t.scratch()
  local run =
    jitprof.start { "run", "native", "--pid", started.pid, "--rotate", 4, "-o", place .. "/p" }
  task.poll(30, 0.02, function()
    return fs.stat(place .. "/p-002/perf.data")
  end)
  run.signal "INT"
  t.equal(run.wait().code, 0)
  t.equal(fs.list(place), { "p-001" })
  t.equal(jitprof.bundle(place .. "/p-001").manifest.ending, "signal")
end)

t.test("a series follows a command to its end", function()
  local place = t.scratch()
  local result = jitprof.run {
    "run",
    "native",
    "--rotate",
    2,
    "-F",
    999,
    "-o",
    place .. "/p",
    "--",
    workloads.burn,
    "--seconds",
    3,
  }
  t.equal(result.code, 0, result.stderr)
  t.equal(fs.list(place), { "p-001", "p-002" })
  local last = jitprof.bundle(place .. "/p-002")
  t.equal({ last.manifest.verdict, last.manifest.command.exit_status }, { "complete", 0 })
  last:expect_self("heavy", captures.HEAVY)
end)

local function start_window(recipe, path)
  local started = workloads.start { workloads.burn }
  local run =
    jitprof.start { "run", recipe, "--pid", started.pid, "-F", 999, "--keep-last", 2, "-o", path }
  run.await "sampling: "
  return run
end

-- A window starts at a reading of the counters, one a second. The captures end between two.
local function expect_window(path, ended_at, longest)
  local bundle = jitprof.bundle(path)
  t.at_least(bundle.manifest.samples.span_seconds, 1.9)
  t.at_most(bundle.manifest.samples.span_seconds, longest or 3.1)
  t.near(tonumber(bundle.manifest.time.end_monotonic_ns) / 1e9, ended_at / 1e9, 1)
  captures.expect_accounted(bundle.manifest, 0.1)
  bundle:expect_total("main", { 0.98, 1 })
  t.equal(bundle.manifest.samples.count, captures.perf_sample_count(bundle))
  return bundle.manifest
end

t.test("--keep-last drops old samples as it goes, and a signal seals the rest", function()
  local path = t.scratch() .. "/out"
  local run = start_window("native", path)
  task.sleep(7.5)
  t.equal(fs.stat(path .. "/unsealed/piece-000000001.data"), nil)
  local now = task.now()
  run.signal "USR1"
  t.equal(run.wait().code, 0)
  t.equal(expect_window(path, now).verdict, "complete")
end)

t.test("a recipe seals the window when it says so", function()
  local path = t.scratch() .. "/out"
  local run = start_window(
    captures.recipe 'capture:start()\njp.sleep(3.5)\ncapture:stop()\njp.say "burst"',
    path
  )
  run.await "burst"
  local now = task.now()
  t.equal(run.wait().code, 0)
  t.equal(expect_window(path, now).ending, "stopped")
end)

t.test("recover seals the window of a killed capture", function()
  local path = t.scratch() .. "/out"
  local run = start_window("native", path)
  task.sleep(6.3)
  local now = task.now()
  run.signal "KILL"
  run.wait()
  t.equal(jitprof.run({ "recover", path }).code, 0)
  t.equal(expect_window(path, now, 4.1).ending, "killed")
end)
