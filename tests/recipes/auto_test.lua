-- `auto` reads every runtime, process by process.
local captures = require "tests.support.captures"
local dotnet = require "tests.support.dotnet"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local pod = require "tests.support.pod"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local RELEASED = "tests/fixtures/recipes-0.1/"

local function line(argv)
  return table.concat(argv, " ")
end

local function by_runtime(bundle)
  local found = {}
  for _, entry in ipairs(bundle.manifest.processes) do
    found[entry.runtime] = found[entry.runtime] or entry
  end
  return found
end

-- Lets a waiting workload go on once sampling has begun, and samples a second of its work after
-- it has printed "ready" again.
local function sample_after_signal(started)
  local path = t.scratch() .. "/bundle"
  local run =
    jitprof.start { "run", "auto", "--pid", started.pid, "-F", 999, "-d", 100, "-o", path }
  run.await "sampling: "
  started.child:signal "USR1"
  workloads.await_ready(function()
    return started.log():sub(#"ready\n" + 1)
  end, function()
    return not started.child:wait(0)
  end)
  jitprof.await_cpu(started.pid, 1)
  run.signal "INT"
  t.equal(run.wait().code, 0)
  local bundle = jitprof.bundle(path)
  t.equal({ bundle.manifest.ending, bundle.manifest.target.runtime }, { "signal", "hotspot" })
  t.equal(bundle.manifest.identity.unchanged, true)
  captures.expect_three_to_one(bundle, "BurnCPU.heavy", "BurnCPU.light")
end

t.test("a JVM under a start script is named, and a recipe that cannot read it says so", function()
  local script = line(workloads.burn_java { seconds = 2 }) .. "; true"
  local bundle = jitprof.capture { "auto", "-F", 999, "--", "sh", "-c", script }
  t.equal(bundle.manifest.target.runtime, "hotspot")
  captures.expect_three_to_one(bundle, "BurnCPU.heavy", "BurnCPU.light")

  local unread = jitprof.capture({ "native", "--", "sh", "-c", script }).manifest
  t.equal(unread.verdict, "degraded")
  t.contains(captures.codes(unread.reasons)["frames-unread"].remedy, "auto")
end)

t.test("a JVM that a C host loads in mid-capture is named", function()
  local library = workloads.java():gsub("bin/java$", "lib/server/libjvm.so")
  local host = workloads.folder .. "/jvm-host"
  sample_after_signal(workloads.start { host, library, "-Djava.class.path=" .. workloads.folder })
end)

t.test("a target that becomes a JVM is followed, and is still the same target", function()
  local script = "trap 'exec %s' USR1; echo ready; while :; do sleep 0.1; done"
  sample_after_signal(workloads.start { "sh", "-c", script:format(line(workloads.burn_java())) })
end)

t.test("a process that calls exec is listed with the runtime of its last program", function()
  local python = workloads.program "python3"
  local script = "import os, sys; sum(range(3000000)); os.execv(sys.argv[1], sys.argv[1:])"
  local bundle = jitprof.capture {
    "auto",
    "-F999",
    "--",
    python,
    "-c",
    script,
    workloads.burn,
    "--cpu-seconds",
    0.3,
  }
  local entry = bundle.manifest.processes[1]
  t.equal({ entry.name, entry.runtime, entry.runtimes }, { "burn", "native", { "python" } })
end)

t.test("a pod with a JVM beside a C program has both named", function()
  local script = ("%s >/dev/null & %s"):format(workloads.burn, line(workloads.burn_java()))
  local started = pod.start { command = { "sh", "-c", script } }
  local bundle = jitprof.sample(2000, { "auto", "--pod", started.name }, { pid = started.pid })
  captures.expect_three_to_one(bundle, "BurnCPU.heavy", "BurnCPU.light")
  captures.expect_three_to_one(bundle, "heavy", "light")
  captures.expect_coverage(bundle.manifest, "rooted", { 0.99, 1 })
  t.equal(by_runtime(bundle).native.name, "burn")
end)

t.test("Node.js and .NET in one pod are both named, with whole stacks", function()
  local node = line(workloads.burn_node { flags = { "--perf-basic-prof" } })
  local script = ("%s | { read -r ready; %s; }"):format(node, line(dotnet.command()))
  local started = pod.start { command = { "sh", "-c", script } }
  local bundle = jitprof.sample(2000, { "auto", "--pod", started.name }, { pid = started.pid })
  captures.expect_three_to_one(bundle, "heavy", "light")
  captures.expect_three_to_one(bundle, "Shop.Ledger.Heavy", "Shop.Ledger.Light")
  local entry = by_runtime(bundle).node
  t.share(entry.coverage.rooted * entry.samples, entry.samples, { 0.99, 1 }, "rooted")
end)

t.test("a busy PostgreSQL in a pod is sampled in its backends", function()
  local programs = workloads.tools .. "/postgres/usr/lib/postgresql/15/bin"
  t.need(fs.stat(programs), "PostgreSQL")
  local script = [[
    set -e; PATH=%s:$PATH; cd /tmp
    initdb -D data -U shop --no-sync --locale=C >/dev/null
    (until echo 'select 1' | pgbench -h /tmp -U shop -n -t 1 -f - postgres >/dev/null 2>&1
     do sleep 0.1; done
     echo 'select sum(n::numeric * n) from generate_series(1, 50000) n' >query
     echo ready; exec pgbench -h /tmp -U shop -n -c 2 -T 100 -f query postgres) &
    exec postgres -D data -k /tmp -h '' -c jit=off]]
  local started = pod.start { uid = 65534, command = { "sh", "-c", script:format(programs) } }
  local bundle = jitprof.sample(1000, { "auto", "--pod", started.name }, { pid = started.pid })
  bundle:expect_total("PostgresMain", { 0.95, 1 })
  t.equal(captures.codes(bundle.manifest.notes).idle, nil)
  t.equal(bundle.manifest.processes[1].name, "postgres")
  t.truthy(bundle.manifest.processes[1].pid ~= started.pid)
end)

t.test("the recipes and examples of release 0.1 still work", function()
  local jvm = workloads.start(workloads.burn_java())
  local function expect_named(recipe, started, heavy, light)
    local bundle = jitprof.sample(200, { RELEASED .. recipe .. ".lua", "--pid", started.pid })
    captures.expect_three_to_one(bundle, heavy, light)
    t.equal(captures.codes(bundle.manifest.reasons)["frames-unread"], nil)
  end
  expect_named("auto", jvm, "BurnCPU.heavy", "BurnCPU.light")
  expect_named("hotspot", jvm, "BurnCPU.heavy", "BurnCPU.light")
  local top = jitprof.run { "run", RELEASED .. "top.lua", "--pid", jvm.pid, "-d", 1 }
  t.contains(top.stdout, "BurnCPU.heavy")
  local waits = jitprof.capture { RELEASED .. "offcpu.lua", "--pid", jvm.pid, "-d", 0.3 }
  t.equal({ waits.manifest.kind, waits.manifest.target.runtime }, { "off-cpu", "hotspot" })
  t.equal(jitprof.run({ "run", RELEASED .. "openj9.lua", "--pid", jvm.pid }).code, 3)
  jvm.stop()

  for _, case in ipairs {
    { "native", { workloads.burn }, "heavy", "light" },
    { "node", workloads.burn_node { flags = { "--perf-basic-prof" } }, "heavy", "light" },
    { "dotnet", dotnet.command(), "Shop.Ledger.Heavy", "Shop.Ledger.Light" },
  } do
    local started = pod.start { command = case[2] }
    expect_named(case[1], started, case[3], case[4])
    started.stop()
  end

  local tiny = { workloads.folder .. "/tinyjit", "--symbols=/tmp/own.map" }
  local started = pod.start { command = tiny, cpu_quota = 20000 }
  local own = jitprof.sample(100, { RELEASED .. "myjit.lua", "--pid", started.pid })
  own:expect_self("countdown", { 0.9, 1 })
  local throttled =
    { RELEASED .. "on_throttle.lua", "--pid", started.pid, "--periods", 1, "-d", 60 }
  t.equal(jitprof.capture(throttled).manifest.ending, "stopped")
  t.equal(jitprof.run({ "run", RELEASED .. "annotated.lua", "--annotation=a=b" }).code, 0)
end)

t.test("top --children shows the work of a script's child", function()
  local started = pod.start { command = { "sh", "-c", workloads.burn .. "; true" } }
  jitprof.expect_in_top("heavy", "--pid", started.pid, "--children")
end)
