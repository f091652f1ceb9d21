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

-- Starts a capture whose output goes through the command that `wrap` makes of its line. Kills that
-- command once there are samples.
local function close_output(path, wrap)
  local pid = workloads.start({ workloads.burn }).pid
  local line = ("%s run native --pid %d -F 999 -d 0 -o %s"):format(jitprof.path, pid, path)
  local reader = workloads.start(wrap(line), { ready = false })
  t.truthy(task.poll(30, 0.02, function()
    return reader.log():find "sampling: "
  end))
  jitprof.await_cpu(pid, 1)
  reader.stop()
end

t.test("a pipe that closes", function()
  local path = t.scratch() .. "/out"
  close_output(path, function(line)
    return { "bash", "-c", ("exec cat < <(exec %s 2>&1)"):format(line) }
  end)
  t.truthy(captures.codes(expect_sealed(path, "output-closed").manifest.notes).interrupted)
end)

t.test("a terminal that closes", function()
  local path = t.scratch() .. "/out"
  close_output(path, function(line)
    return { workloads.program "script", "-qfc", "exec " .. line, "/dev/null" }
  end)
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
  started.child:signal "STOP" -- to spare the CPU; its exit could be seen before the signal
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

for title, recipe in pairs {
  ["--max-size"] = "native",
  ["--max-size, while the recipe holds jitprof up"] = [[capture:start()
    jp.sleep(0.01)
    local before = target:cpu().user
    repeat until target:cpu().user > before + 2
    capture:sample()]],
} do
  t.test(title, function()
    local path, pid = t.scratch() .. "/out", workloads.start({ workloads.burn }).pid
    local file = recipe == "native" and recipe or captures.recipe(recipe)
    t.equal(start(file, pid, path, "--max-size", "256K").wait(90).code, 0)
    t.truthy(captures.codes(expect_sealed(path, "budget").manifest.reasons)["size-limit"])
    local size = tonumber(command.run({ "du", "-sb", path }).stdout:match "%d+")
    t.near(size, 208 << 10, 48 << 10)
  end)
end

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
