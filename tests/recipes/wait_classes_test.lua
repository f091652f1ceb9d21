-- How reports group, set aside and clip the waits of real programs.
local bundles = require "jitprof.bundle"
local fs = require "jitprof.fs"
local java = require "tests.support.java"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local python = require "tests.support.python"
local system = require "jitprof.system"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local function capture(argv, rounds)
  t.need(system.uid() == 0, "root, to sample context switches")
  t.need(fs.stat(argv[1]), argv[1])
  local workload = workloads.start(argv)
  local bundle = jitprof.capture_lines(rounds, workload, { "offcpu", "--pid", workload.pid })
  workload.stop()
  local opened = bundles.open(bundle.path)
  local profile = opened:profile()
  t.defer(function()
    profile:close()
    opened:close()
  end)
  return bundle, profile
end

local function report(bundle, ...)
  local result = jitprof.run { "report", bundle.path, ... }
  t.equal(result.code, 0, result.stderr)
  return result.stdout
end

-- On a busy machine, any function may also wait for the GIL or a safepoint, and for long.
local function expect_wait(profile, below, class, caller)
  local part <close> = profile:filter { focus = below, wait = class }
  t.at_least(part.weight, 10e6, below .. " waits as " .. class)
  if caller then
    t.equal(part:group("wait-site")[1].name, caller)
  end
end

local function sum(folded)
  local total = 0
  for count in folded:gmatch " (%d+)\n" do
    total = total + tonumber(count)
  end
  return total
end

t.test("a JVM's waits are grouped, idle ones are set aside, and ranges clip them", function()
  local bundle, profile = capture(java.command(17, "Locks"), 10)
  expect_wait(profile, "Locks.nap", "sleep", "Locks.nap()")
  expect_wait(profile, "Locks.readReply", "socket", "Locks.readReply(Socket)")
  expect_wait(profile, "Locks.awaitNews", "other", "Locks.awaitNews(Object)")
  expect_wait(profile, "Locks.afterBob", "lock")
  expect_wait(profile, "ThreadPoolExecutor.runWorker", "idle")
  local compilers <close> = profile:filter { thread = "C? Compiler*" }
  t.equal(compilers:group("wait")[1].name, "idle")

  local idle <close> = profile:filter { wait = "idle" }
  t.contains(bundle.stdout, ("Set aside: %.3f s"):format(idle.weight / 1e9))
  t.lacks(report(bundle, "--by", "thread", "--limit", 0), "VM Periodic")
  t.contains(report(bundle, "--by", "thread", "--limit", 0, "--idle"), "VM Periodic")
  t.truthy(report(bundle, "--thread", "VM Periodic*"):find "%d  idle ")
  t.truthy(report(bundle, "--wait", "SOCKET"):find "%d  socket +Locks.readReply")
  t.equal(jitprof.run({ "report", bundle.path, "--wait", "sockets" }).code, 2)
  -- What scripts read has everything.
  t.near(sum(bundle:folded()), bundle.manifest.samples.blocked_seconds * 1e6, 1000)
  t.equal(json.decode(report(bundle, "--format", "json")).samples.count, profile.samples)

  -- The acceptor is in one wait throughout.
  local middle = { "--format", "folded", "--thread", "acceptor", "--from", 0.1, "--to", 0.3 }
  t.equal(sum(report(bundle, table.unpack(middle))), 200000)
  local early <close> = profile:filter { to = 0.25 }
  local late <close> = profile:filter { from = 0.25 }
  t.equal(early.weight + late.weight, profile.weight)
end)

for _, interpreter in ipairs { python.DEBIAN, python.all[2], python.all[5] } do
  t.test("the waits of " .. interpreter .. " are grouped", function()
    local _, profile = capture({ interpreter, python.folder .. "/waits.py" }, 20)
    expect_wait(profile, "waits.nap", "sleep", "waits.nap")
    expect_wait(profile, "waits.read_reply", "socket", "waits.read_reply")
    expect_wait(profile, "waits.await_news", "other", "waits.await_news")
    expect_wait(profile, "concurrent.futures.thread._worker", "idle")
    expect_wait(profile, "waits.enter", "lock", "waits.enter")
  end)
end

t.test("the threads of Node.js and Go are idle between their timers", function()
  local script = "setInterval(() => require('fs').stat('/', () => console.log('ready')), 20)"
  local _, node = capture({ workloads.program "node", "-e", script }, 10)
  t.equal(node:group("wait")[1].name, "idle")
  expect_wait(node, "uv_cond_wait", "idle")
  expect_wait(node, "uv_run", "idle")
  local bundle, go = capture({ workloads.folder .. "/go/scenes-new", "nap" }, 10)
  expect_wait(go, "runtime.sysmon", "idle")
  t.contains(bundle.stdout, "(waits-unseen)")
end)

t.test("a profile of the CPU has no waits to choose from", function()
  local bundle = jitprof.capture { "native", "--", "true" }
  local result = jitprof.run { "report", bundle.path, "--wait", "lock" }
  t.equal(result.code, 2)
  t.contains(result.stderr, "run wall")
end)
