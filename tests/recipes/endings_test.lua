-- slow
-- Each way in which a capture can end leaves a sealed bundle with its samples and the reason.
local captures = require "tests.support.captures"
local command = require "jitprof.command"
local dotnet = require "tests.support.dotnet"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local pod = require "tests.support.pod"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local function expect_sealed(path, ending, leaf)
  t.truthy(
    task.poll(30, 0.05, function()
      return fs.stat(path .. "/SHA256SUMS") and not fs.stat(path .. "/unsealed")
    end),
    "sealed"
  )
  local bundle = jitprof.bundle(path)
  t.equal(bundle.manifest.ending, ending)
  bundle:expect_total(leaf or "heavy", leaf == "spin" and { 0.9, 1 } or captures.HEAVY)
  t.equal(bundle.manifest.samples.count, captures.perf_sample_count(bundle))
  captures.expect_sums_hold(bundle)
  return bundle
end

local function start(recipe, pid, path, ...)
  local line = { "run", recipe, "--pid", pid, "-o", path, ... }
  local run = jitprof.start(jitprof.with_defaults(line, { ["-F"] = 999, ["-d"] = 0 }))
  run.await "sampling: "
  jitprof.await_cpu(pid, 0.3)
  return run
end

t.test("SIGHUP", function()
  local path = t.scratch() .. "/out"
  local run = start("native", workloads.start({ workloads.burn }).pid, path)
  run.signal "HUP"
  t.equal(run.wait().code, 0)
  expect_sealed(path, "signal")
end)

local function shell_line(path)
  return ("%s run native --pid %d -F 999 -d 0 -o %s"):format(
    jitprof.path,
    workloads.start({ workloads.burn }).pid,
    path
  )
end

t.test("a pipe that closes", function()
  local path = t.scratch() .. "/out"
  command.run { "sh", "-c", shell_line(path) .. " 2>&1 | { grep -q sampling:; sleep 0.5; }" }
  t.truthy(captures.codes(expect_sealed(path, "output-closed").manifest.notes).interrupted)
end)

t.test("a terminal that closes", function()
  local path = t.scratch() .. "/out"
  local line = "exec " .. shell_line(path)
  local terminal = workloads.start(
    { workloads.program "script", "-qfc", line, "/dev/null" },
    { ready = false }
  )
  task.poll(30, 0.02, function()
    return terminal.log():find "sampling: 1"
  end)
  terminal.stop()
  task.poll(30, 0.05, function()
    return fs.stat(path .. "/SHA256SUMS")
  end)
  local manifest = jitprof.bundle(path).manifest
  t.equal({ manifest.verdict, manifest.notes[1].code }, { "complete", "interrupted" })
  expect_sealed(path, manifest.ending)
end)

t.test("the target's exec", function()
  local path = t.scratch() .. "/out"
  local started = workloads.start { captures.shapes, "exec", "3", workloads.burn }
  t.equal(start("native", started.pid, path).wait().code, 0)
  local bundle = expect_sealed(path, "exec", "spin")
  t.equal(bundle:folded():find "shapes;[^\n]*heavy", nil)
  t.truthy(captures.codes(bundle.manifest.reasons)["target-exec"])
  t.equal(bundle.manifest.identity.changed, { "executable_build_id" })
end)

t.test("SIGTERM does not wait for a slow recipe beyond a pod's grace period", function()
  local path = t.scratch() .. "/out"
  local started = workloads.start { workloads.burn }
  local run = start(captures.recipe "capture:sample()\njp.sleep(600)", started.pid, path)
  run.signal "TERM"
  task.sleep(0.5)
  started.stop()
  t.equal(run.wait(29).code, 0)
  t.truthy(captures.codes(expect_sealed(path, "signal").manifest.reasons)["recipe-cancelled"])
end)

local function small_disk(size)
  local place = t.scratch()
  local mounted = command.run { "mount", "-t", "tmpfs", "-o", "size=" .. size, "none", place }
  t.need(mounted.code == 0, "root, to mount")
  t.defer(function()
    command.run { "umount", "-l", place }
  end)
  return place
end

t.test("a disk that something else fills to the last byte", function()
  local disk = small_disk "24m"
  local run =
    start("native", workloads.start({ workloads.burn }).pid, disk .. "/out", "--min-free", 0)
  task.sleep(0.7)
  command.run { "dd", "if=/dev/zero", "of=" .. disk .. "/filler", "bs=4k" }
  t.equal(run.wait().code, 0)
  local bundle = expect_sealed(disk .. "/out", "budget")
  t.truthy(captures.codes(bundle.manifest.reasons)["disk-full"])
  captures.expect_accounted(bundle.manifest, 0.15)
end)

t.test("the free-space floor", function()
  local disk = small_disk "32m"
  local run = start(
    "native",
    workloads.start({ workloads.burn }).pid,
    disk .. "/out",
    "--min-free",
    "23M",
    "-F",
    4999
  )
  t.equal(run.wait(60).code, 0)
  t.truthy(captures.codes(expect_sealed(disk .. "/out", "budget").manifest.reasons)["disk-full"])
  t.at_least(fs.free_space(disk), 23 << 20)
end)

t.test("--max-size", function()
  local path = t.scratch() .. "/out"
  local run = start("native", workloads.start({ workloads.burn }).pid, path, "--max-size", "256K")
  t.equal(run.wait(60).code, 0)
  t.truthy(captures.codes(expect_sealed(path, "budget").manifest.reasons)["size-limit"])
  local size = tonumber(command.run({ "du", "-sb", path }).stdout:match "%d+")
  t.near(size, 208 << 10, 48 << 10)
end)

local function kill_both(recipe, started)
  local path = t.scratch() .. "/out"
  local run = start(recipe, started.pid, path)
  task.sleep(3)
  run.signal "KILL"
  run.wait()
  started.stop()
  t.equal(jitprof.run({ "recover", path }).code, 0)
  t.equal(jitprof.bundle(path).manifest.identity.after.running, false)
  t.at_least(jitprof.bundle(path).manifest.samples.span_seconds, 2)
  return path
end

t.test("Java's names survive the death of jitprof and the removal of the container", function()
  expect_sealed(
    kill_both("hotspot", pod.start { command = workloads.burn_java() }),
    "killed",
    "BurnCPU.heavy"
  )
end)

t.test(".NET's names do too", function()
  local bundle = jitprof.bundle(kill_both("dotnet", dotnet.pod { version = 9 }))
  t.contains(bundle:folded(), "Shop.")
  t.at_most(bundle:self_share "[unknown JIT code]", 0.15)
end)

t.test("the removal of a JVM's container", function()
  local path, started = t.scratch() .. "/out", pod.start { command = workloads.burn_java() }
  local run = start("hotspot", started.pid, path)
  started.stop()
  t.equal(run.wait().code, 0)
  local identity = expect_sealed(path, "exit", "BurnCPU.heavy").manifest.identity
  t.equal({ identity.unchanged, identity.after.running }, { false, false })
end)
