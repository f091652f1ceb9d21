-- slow
local captures = require "tests.support.captures"
local cgroup = require "jitprof.cgroup"
local findings = require "tests.support.findings"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local pod = require "tests.support.pod"
local process = require "jitprof.process"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local NOBODY = 65534

local function sample(count, started, ...)
  local line = { "native", "--unwind", "frame-pointer", "--pod", started.name, ... }
  return jitprof.sample(count, line, { pid = started.pid })
end

local function burn_in_pod(...)
  return pod.start { command = { workloads.burn, ... } }
end

t.test("a target that would exceed --max-rate is sampled more slowly, and openly", function()
  local started = burn_in_pod()
  local function capture(...)
    local manifest = jitprof.capture({ "native", "--pod", started.name, "-d", 1, ... }).manifest
    return manifest, findings.codes(manifest.notes):find "frequency%-lowered" ~= nil
  end
  local lowered, is_noted = capture("-F", 9999, "--max-rate", 500)
  t.truthy(is_noted)
  -- One thread keeps a core busy, or less of one beside other tests.
  t.at_least(lowered.frequency, 450)
  t.at_most(lowered.frequency, 4000)
  captures.expect_accounted(lowered, 0.1)
  t.near(lowered.samples.count / lowered.frequency, lowered.cpu.user_seconds, 0.1)

  for frequency, flags in pairs {
    [99] = {},
    [6000] = { "-F", 6000 },
    [999] = { "-F", 999, "--max-rate", 100, "--unwind", "frame-pointer" },
    [400] = { "-F", 400, "--max-rate", 500 }, -- all CPUs could, but the target does not
  } do
    local manifest, has_note = capture(table.unpack(flags))
    t.equal({ manifest.frequency, has_note }, { frequency, false })
  end
end)

t.test("a C program's known shares, in a bundle that perf reads alike", function()
  local started = burn_in_pod()
  local bundle = sample(2000, started)
  local manifest = bundle.manifest
  captures.expect_known_shares(bundle)
  bundle:expect_total("main", { 0.998, 1 })
  t.equal(
    { manifest.verdict, manifest.kind, manifest.event },
    { "complete", "on-cpu", "cpu-clock" }
  )
  t.equal(manifest.sampling.scope, "cgroup")
  t.equal({ manifest.target.pid, manifest.target.ns_pid }, { started.pid, 1 })
  t.equal(manifest.target.pod, { name = started.name, namespace = "default" })
  t.equal(manifest.target.container.id, started.id)
  captures.expect_accounted(manifest, 0.05)
  captures.expect_coverage(manifest, "named", { 0.998, 1 })
  captures.expect_coverage(manifest, "rooted", { 0.998, 1 })
  t.equal(manifest.samples.count, captures.perf_sample_count(bundle))
  t.equal(fs.stat(bundle.path).mode & 511, tonumber("700", 8))
  t.equal(fs.read(bundle.path .. "/recipe.lua"), fs.read "recipes/native.lua")
  captures.expect_sums_hold(bundle)

  local by_perf = captures.perf(
    "report",
    "-i",
    bundle.path .. "/perf.data",
    "--stdio",
    "--no-children",
    "-g",
    "none"
  )
  t.near(tonumber(by_perf:match "([%d.]+)%%[^\n]*heavy") / 100, bundle:self_share "heavy", 0.001)
  t.contains(bundle.stderr, "sampling: ")
  t.truthy(bundle.stdout:find "[67]%d%.%d%%%s+[67]%d%.%d%%%s+%d+  heavy", bundle.stdout)
  t.contains(bundle.stdout, "Verdict: complete")
end)

t.test("the CPU time of 2,000 threads is accounted for", function()
  local bundle = sample(2000, burn_in_pod("threads", "2000"))
  captures.expect_accounted(bundle.manifest, 0.05)
  t.equal(bundle.manifest.samples.lost, 0)
end)

t.test(
  "events on each of 2,000 threads do as well, when the period is short beside a turn",
  function()
    local bundle = sample(15000, burn_in_pod("threads", "2000"), "--scope", "threads", "-F", 9999)
    t.equal(bundle.manifest.sampling.scope, "threads")
    captures.expect_accounted(bundle.manifest, 0.1)
  end
)

t.test("the CPU time of threads that live 2 ms is accounted for", function()
  local bundle = sample(2000, burn_in_pod("brief"))
  captures.expect_accounted(bundle.manifest, 0.05)
  t.lacks(bundle:folded(), "[unknown thread]")
end)

t.test("events on each thread miss such threads, and the verdict says so", function()
  local line = { "native", "--pid", burn_in_pod("brief").pid, "--scope", "threads", "-F", 199 }
  local bundle = jitprof.sample(200, line, { misses_samples = true })
  t.equal(bundle.manifest.verdict, "degraded")
  t.contains(captures.codes(bundle.manifest.reasons)["cpu-unaccounted"].remedy, "--scope cgroup")
end)

t.test("a recipe that spins for 5 s loses nothing", function()
  local recipe = captures.recipe [[
    capture:start()
    local clock = require("jitprof.task").now
    local finish = clock() + 5e9
    while clock() < finish do end
    capture:wait()]]
  local bundle = jitprof.capture { recipe, "--pod", burn_in_pod().name, "-F", 999, "-d", 4 }
  t.equal(bundle.manifest.samples.lost, 0)
  captures.expect_accounted(bundle.manifest, 0.05)
  t.at_least(bundle.manifest.samples.span_seconds, 4)
  t.at_most(bundle.manifest.samples.span_seconds, 4.9, "it ended while the recipe spun")
  t.equal(bundle.manifest.ending, "duration")
end)

t.test("a busy neighbour in the same cgroup leaves no trace", function()
  local folder = t.scratch()
  local program = captures.copy(captures.shapes, folder .. "/NeIgHbOuR")
  local started = pod.start { command = { workloads.burn }, binds = { folder } }
  local run = jitprof.start {
    "run",
    "native",
    "--pid",
    started.pid,
    "--scope",
    "cgroup",
    "-F",
    999,
    "-d",
    2,
    "-o",
    folder .. "/out",
  }
  run.await "sampling: "
  local neighbour = started.exec { program, "kernel", "30" }
  t.equal(
    cgroup.of(process.open(neighbour)):directory "perf_event",
    cgroup.of(process.open(started.pid)):directory "perf_event"
  )
  t.equal(run.wait().code, 0)

  local bundle = jitprof.bundle(folder .. "/out")
  t.equal(bundle.manifest.sampling.scope, "cgroup")
  captures.expect_known_shares(bundle)
  for _, trace in ipairs {
    "NeIgHbOuR",
    "read_zero",
    "runc:", -- as it names itself; four letters alone can be in base64, and are in "[truncated]"
    "runc\0",
    string.pack("<I4I4", neighbour, neighbour),
  } do
    t.equal(captures.file_holding(bundle, trace), nil, trace)
  end
end)

t.test("lost records are counted", function()
  local started = burn_in_pod()
  local path = t.scratch() .. "/out"
  local run = jitprof.start {
    "run",
    "native",
    "--unwind",
    "frame-pointer",
    "--pod",
    started.name,
    "-F",
    9999,
    "-d",
    0,
    "--ring-memory",
    128 * require("jitprof.system").cpu_count() .. "K",
    "--strict",
    "-o",
    path,
  }
  run.await "sampling: "
  run.signal "STOP"
  jitprof.await_cpu(started.pid, 1)
  run.signal "CONT"
  jitprof.await_cpu(started.pid, 0.3)
  run.signal "INT"
  t.equal(run.wait().code, 4)
  local manifest = jitprof.bundle(path).manifest
  t.truthy(captures.codes(manifest.reasons)["samples-lost"])
  local expected = (manifest.cpu.user_seconds + manifest.cpu.system_seconds) * 9999
  t.near((manifest.samples.count + manifest.samples.lost) / expected, 1, 0.15)
end)

t.test("an unprivileged user profiles their own process, labelled user-only", function()
  local paranoid = tonumber(fs.read "/proc/sys/kernel/perf_event_paranoid")
  if paranoid ~= 2 then
    t.skip "perf_event_paranoid is not 2"
  end
  local own = workloads.start({ workloads.burn }, { user = NOBODY })
  local bundle = jitprof.sample(2000, { "native", "--pid", own.pid }, { user = NOBODY })
  captures.expect_known_shares(bundle)
  t.equal(bundle.manifest.sampling.modes, { "user" })
  t.truthy(captures.codes(bundle.manifest.notes)["user-only"])
  captures.expect_accounted(bundle.manifest, 0.05)
  t.contains(bundle.stdout, "user-only")
end)

t.test("a denied perf_event is one message and status 3", function()
  local others = workloads.start { workloads.burn, "idle" }
  local result = jitprof.run(
    { "run", "native", "--pid", others.pid, "-o", "out" },
    { user = NOBODY }
  )
  t.equal(result.code, 3)
  t.contains(result.stderr, "perf_event_open is denied")
  t.contains(result.stderr, "as root")
  t.equal(result.stdout, "")
end)

t.test("an idle target is idle, not a failure", function()
  local idle = workloads.start { workloads.burn, "idle" }
  local bundle = jitprof.capture { "native", "--pid", idle.pid, "-d", 0.5, "--strict" }
  t.equal({ bundle.manifest.verdict, bundle.manifest.samples.count }, { "complete", 0 })
  t.truthy(captures.codes(bundle.manifest.notes).idle)
  t.contains(bundle.stdout, "idle")
  t.equal(bundle:folded(), "")
end)

t.test("a command is profiled with its children, and its status is recorded", function()
  local script = '"$0" --seconds 1.5 children; exit 7'
  local bundle = jitprof.capture { "native", "-F", 999, "--", "sh", "-c", script, workloads.burn }
  captures.expect_known_shares(bundle)
  t.equal(bundle.manifest.command.exit_status, 7)
  t.equal({ #bundle.manifest.reasons, bundle.manifest.reasons[1].code }, { 1, "command-failed" })
  captures.expect_accounted(bundle.manifest, 0.05)
  t.lacks(bundle:folded(), "jitprof")
end)

t.test("a command outlives -d", function()
  local bundle =
    jitprof.capture { "native", "-d", 0.3, "--", workloads.burn, "--seconds", 20, "idle" }
  local survivor = process.open(bundle.manifest.target.pid)
  t.truthy(survivor and survivor:running())
  survivor:signal "KILL"
  t.contains(bundle.stderr, "still running")
end)

t.test("a running process's children count only with --children", function()
  local started = burn_in_pod "children"
  local alone = jitprof.capture { "native", "--pid", started.pid, "-F", 999, "-d", 0.5 }
  for _, each in ipairs(alone.manifest.processes) do
    t.equal(each.pid, started.pid)
  end
  t.at_most(alone.manifest.samples.count, 50)
  local bundle = jitprof.sample(2000, { "native", "--pid", started.pid, "--children" })
  captures.expect_known_shares(bundle)
  captures.expect_accounted(bundle.manifest, 0.05)
end)

t.test("a hardware event is sampled where there is a PMU, and else refused", function()
  local started = burn_in_pod()
  local has_pmu = not require("jitprof.command")
    .run({ workloads.program "perf", "stat", "-e", "cycles", "true" }).stderr
    :find "not supported"
  local path = t.scratch() .. "/out"
  local result = jitprof.run {
    "run",
    "native",
    "--pod",
    started.name,
    "--event",
    "cycles",
    "-d",
    0.5,
    "-o",
    path,
  }
  local manifest = jitprof.bundle(path).manifest
  if has_pmu and captures.codes(manifest.notes)["event-replaced"] then -- see tests/vm/pmu_test.lua
    t.equal({ result.code, manifest.event }, { 0, "cpu-clock" })
  elseif has_pmu then
    t.equal({ result.code, manifest.event, manifest.unit }, { 0, "cycles", "cycles" })
  else
    t.equal({ result.code, manifest.verdict }, { 3, "refused" })
    t.contains(result.stderr, "--event cpu-clock")
  end
end)
