local captures = require "tests.support.captures"
local command = require "jitprof.command"
local dotnet = require "tests.support.dotnet"
local java = require "tests.support.java"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local pod = require "tests.support.pod"
local system = require "jitprof.system"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local WAITS = workloads.folder .. "/waits"
local ENOSYS, BPF = "38", "321"

local function capture(...)
  t.need(system.uid() == 0, "root, to sample context switches")
  return jitprof.capture { "offcpu", ... }
end

-- The microseconds of the stacks that, as "thread;root;…;leaf", match the pattern.
local function blocked(bundle, pattern)
  local total = 0
  for line, count in bundle:folded():gmatch "([^\n]*) (%d+)\n" do
    total = total + (line:find(pattern) and tonumber(count) or 0)
  end
  return total
end

local function span(bundle)
  return bundle.manifest.samples.span_seconds * 1e6
end

local function expect_close(actual, expected, label)
  t.near(actual, expected, 0.05 * expected, label)
end

-- A busy machine wakes threads late, so the truth is what the program saw on its own clock.
local function expect_waits(bundle, printed, rounds, long, short)
  local seen_long, seen_short = printed:match "waited (%d+) (%d+)"
  t.at_least(tonumber(seen_long), rounds * 300000)
  t.at_least(tonumber(seen_short), rounds * 100000)
  expect_close(blocked(bundle, long), tonumber(seen_long), bundle:folded())
  expect_close(blocked(bundle, short), tonumber(seen_short), bundle:folded())
end

local function expect_native_waits(bundle, printed)
  local long, short =
    "^sleeper;.*;sleeper;wait_long;usleep", "^sleeper;.*;sleeper;wait_short;usleep"
  expect_waits(bundle, printed, 2, long, short)
end

local function run_under(wrapper)
  t.need(system.uid() == 0, "root, to sample context switches")
  local path = t.scratch() .. "/bundle"
  local line = { jitprof.path, "run", "offcpu", "-o", path, "--", WAITS, "2" }
  local result = command.run(table.move(line, 1, #line, #wrapper + 1, wrapper))
  t.equal(result.code, 0, result.stderr)
  return jitprof.bundle(path), result.stdout .. result.stderr
end

t.test("waits of 300 ms and 100 ms are under their C frames, in an off-CPU bundle", function()
  local bundle = capture("--", WAITS, 2)
  local manifest = bundle.manifest
  expect_native_waits(bundle, bundle.stdout .. bundle.stderr)
  t.equal({ manifest.kind, manifest.unit }, { "off-cpu", "nanoseconds" })
  t.equal({ manifest.frequency, manifest.cpu.accounted }, { json.null, json.null })
  t.equal(manifest.verdict, "complete")
  for _, about_cpu in ipairs { "idle", "few-samples", "frequent-wakeups", "stacks-incomplete" } do
    t.equal(captures.codes(manifest.notes)[about_cpu], nil)
  end
  t.near(manifest.samples.blocked_seconds * 1e6, blocked(bundle, ""), 100)
  t.contains(bundle.stdout, " waits in ")
  t.lacks(bundle.stdout, "CPU")
  t.lacks(bundle.stdout, "cores")
  t.equal(captures.perf_sample_count(bundle), manifest.samples.count)
  t.equal(jitprof.run({ "verify", bundle.path }).code, 0)
end)

for _, scope in ipairs { "cgroup", "threads" } do
  t.test("open waits are clipped, and preemption is no wait, with --scope " .. scope, function()
    local started = pod.start { command = { WAITS, "100", "spin" } }
    local bundle = capture("--pid", started.pid, "-d", 1, "--scope", scope)
    t.equal(bundle.manifest.sampling.scope, scope)
    t.near(blocked(bundle, "^stuck;.*;stuck;pause$"), span(bundle), 2)
    t.near(blocked(bundle, "^sleeper;"), span(bundle), 0.05 * span(bundle))
    t.at_most(blocked(bundle, "^sleeper;"), span(bundle) + 3)
    t.at_least(blocked(bundle, "^sleeper;.*;wait_long;"), 300000, "one whole wait")
    t.at_most(blocked(bundle, "^spinner;"), 0.02 * span(bundle))
  end)
end

t.test("--keep-last clips the waits that began before its window", function()
  local target = workloads.start { WAITS, "100" }
  local bundle = capture("--pid", target.pid, "-d", 2.5, "--keep-last", 1)
  t.at_most(span(bundle), 2.2e6)
  t.near(blocked(bundle, "^stuck;"), span(bundle), 2)
end)

t.test("--kernel-frames shows the way into the scheduler", function()
  local bundle = capture("--kernel-frames", "--", WAITS, 1)
  t.at_least(blocked(bundle, ";wait_long;.*;do_nanosleep;.*schedule"), 285000)
end)

t.test("it works from a nested pid namespace", function()
  expect_native_waits(run_under { workloads.program "unshare", "--pid", "--fork", "--mount-proc" })
end)

t.test("it works on a kernel with no BPF", function()
  expect_native_waits(run_under { workloads.folder .. "/deny", ENOSYS, BPF })
end)

t.test("the waits of a JVM are under their Java frames", function()
  local bundle = capture("--", table.unpack(java.command(17, "Waits 3")))
  t.equal(bundle.manifest.target.runtime, "hotspot")
  expect_waits(
    bundle,
    bundle.stdout .. bundle.stderr,
    3,
    ";Waits%.main%b();Waits%.waitLong%(%);java%.lang%.Thread%.sleep",
    ";Waits%.main%b();Waits%.waitShort%(%);java%.lang%.Object%.wait"
  )
end)

t.test("the waits of .NET in a container are under their methods' names", function()
  local bundle = capture("--pid", dotnet.pod({ mode = "waits" }).pid, "-d", 2)
  local long = blocked(bundle, "^worker;.*;Shop%.Waits%.Long%(%);")
  local short = blocked(bundle, "^worker;.*;Shop%.Waits%.Short%(%);")
  -- Five rounds, less the wait that was open at the start, and less one if the thread woke late.
  t.at_least(long, 3 * 300000, bundle:folded())
  t.at_least(short, 3 * 100000, bundle:folded())
  expect_close(long + short + blocked(bundle, "^worker;%[no stack%]$"), span(bundle))
end)

t.test("a user who may not sample the kernel is refused, and so is another event", function()
  local result = jitprof.run({ "run", "offcpu", "--", "sleep", 0.1 }, { user = 1000 })
  t.equal(result.code, 3, result.stderr)
  t.contains(result.stderr, "CAP_")
  local own =
    workloads.start({ "setpriv", "--reuid=1000", "--regid=1000", "--clear-groups", workloads.burn })
  result = jitprof.run({ "check", "offcpu", "--pid", own.pid }, { user = 1000 })
  t.equal(result.code, 3, result.stdout)
  t.contains(result.stdout, "may not sample")
  local output = t.scratch() .. "/bundle"
  result = jitprof.run { "run", "offcpu", "--event", "page-faults", "-o", output, "--", "true" }
  t.equal(result.code, 2, result.stderr)
  t.contains(result.stderr, "leave out --event")
  result = jitprof.run { "run", "offcpu", "-F", 999, "-o", output .. "2", "--", "true" }
  t.equal(result.code, 0, result.stderr)
  t.contains(result.stderr, "-F")
end)
