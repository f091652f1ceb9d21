-- lane: burncpu
local captures = require "tests.support.captures"
local cgroup = require "jitprof.cgroup"
local command = require "jitprof.command"
local findings = require "tests.support.findings"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local net = require "jitprof.net"
local pod = require "tests.support.pod"
local process = require "jitprof.process"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

-- `java` goes to workloads.burn_java, `options` to pod.start.
local function start(java, options)
  options = options or {}
  options.command = workloads.burn_java(java)
  local started = pod.start(options)
  started.process = assert(process.open(started.pid))
  started.tmp = ("/proc/%d/root/tmp"):format(started.pid) -- An overlay misses changes beneath it.
  return started
end

local function shell(...)
  t.equal(command.run({ ... }).code, 0)
end

local function profile(started, samples)
  local line = { "hotspot", "--mode", "perfmap", "--pod", started.name }
  return jitprof.sample(samples or 300, line, { pid = started.pid })
end

-- For a JVM that may not be running.
local function profile_briefly(started, ...)
  return jitprof.capture {
    "hotspot",
    "--mode",
    "perfmap",
    "--pod",
    started.name,
    "-F",
    999,
    "-d",
    0.2,
    ...,
  }
end

-- The JVM lives, has printed no thread dump, and its /tmp holds just `files`.
local function expect_unharmed(started, files)
  task.sleep(0.1)
  t.truthy(started.process:running())
  t.lacks(started.log(), "Full thread dump")
  t.equal(findings.files(started.tmp), files)
end

local function expect_named(bundle)
  t.equal(findings.codes(bundle.manifest.reasons), "")
  bundle:expect_self("BurnCPU.heavy", captures.HEAVY)
end

local function expect_known_shares(bundle)
  t.equal(findings.codes(bundle.manifest.reasons), "")
  captures.expect_known_shares(bundle, "BurnCPU.heavy(long, int)", "BurnCPU.light(long, int)")
end

-- The capture is degraded for this reason, and nothing was done to the JVM.
local function expect_declined(started, code, remedy)
  local bundle = profile_briefly(started)
  t.equal(bundle.manifest.verdict, "degraded")
  t.contains(findings.codes(bundle.manifest.reasons), code)
  t.contains(findings.find(bundle.manifest.reasons, code).remedy, remedy)
  t.equal(#bundle.manifest.cleanup.actions, 0)
  t.equal(#bundle.manifest.cleanup.residue, 0)
  return bundle
end

-- Has the JVM write its own map, as an operator would.
local function jcmd_perfmap(started, version)
  shell(workloads.java(version, "jcmd"), tostring(started.pid), "Compiler.perfmap")
  shell("rm", "-f", started.tmp .. "/.attach_pid1") -- jcmd forgets it in a container.
  return assert(fs.read(started.tmp .. "/perf-1.map"))
end

t.test("one command profiles a JVM in a pod, and perf reads the bundle too", function()
  local started = start(nil, { name = pod.unique_name "burncpu" })
  local bundle = jitprof.sample(
    2500,
    { "recipes/hotspot.lua", "--mode", "perfmap", "--pod", started.name },
    -- Neither perf nor runc nor jcmd is within reach.
    { pid = started.pid, env = { PATH = "/nonexistent" } }
  )
  local manifest = bundle.manifest
  expect_known_shares(bundle)
  t.contains(bundle.stdout, "BurnCPU.heavy(long, int)")
  t.contains(bundle.stdout .. bundle.stderr, "complete")
  t.equal({ manifest.target.runtime, manifest.target.ns_pid }, { "hotspot", 1 })
  captures.expect_accounted(manifest, 0.05)
  t.contains(findings.find(manifest.notes, "no-frame-pointers").remedy, "-XX:+PreserveFramePointer")
  t.truthy(findings.find(manifest.notes, "interpreted-unnamed"))
  t.contains(table.concat(manifest.cleanup.residue), "attach listener")
  t.equal(manifest.cleanup.verified, true)
  expect_unharmed(started, ".java_pid1")

  local name = ("/perf-%d.map"):format(started.pid)
  fs.write("/tmp" .. name, assert(fs.read(bundle.path .. name)))
  local report = command.run {
    workloads.program "perf",
    "report",
    "--stdio",
    "--no-children",
    "-g",
    "none",
    "--sort",
    "sym",
    "-i",
    bundle.path .. "/perf.data",
  }
  fs.remove("/tmp" .. name)
  local by_perf = tonumber(report.stdout:match "([%d.]+)%% +%[%.%] BurnCPU%.heavy")
  captures.expect_heavy(by_perf / 100, manifest.samples.count)

  -- The listener is there now: no signal is needed, and it is not our residue.
  bundle = profile(started)
  expect_named(bundle)
  t.lacks(table.concat(bundle.manifest.cleanup.actions), "SIGQUIT")
  t.equal(#bundle.manifest.cleanup.residue, 0)

  -- A cleaner of /tmp took the socket.
  fs.remove(started.tmp .. "/.java_pid1")
  expect_named(profile(started))
  expect_unharmed(started, ".java_pid1")
end)

t.test("JDK 21 with frame pointers has callers", function()
  local started = start { version = 21, flags = { "-XX:+PreserveFramePointer" } }
  local bundle = profile(started, 2000)
  expect_known_shares(bundle)
  t.at_least(bundle:total_share "JavaMain", 0.95)
  t.equal(findings.find(bundle.manifest.notes, "no-frame-pointers"), nil)
  expect_unharmed(started, ".java_pid1")
end)

t.test("JDK 25 writes to another name, so a map that is there stays as it is", function()
  local started = start { version = 25 }
  fs.write(started.tmp .. "/perf-1.map", "1000 10 theirs\n")
  expect_known_shares(profile(started, 2000))
  t.equal(fs.read(started.tmp .. "/perf-1.map"), "1000 10 theirs\n")
  expect_unharmed(started, ".java_pid1 perf-1.map")
end)

t.test("an existing map is used and left alone, and a stale one is neither", function()
  local started = start()
  local contents, path = jcmd_perfmap(started), started.tmp .. "/perf-1.map"
  local modified = fs.stat(path).modified
  local bundle = profile(started)
  expect_named(bundle)
  t.equal(#bundle.manifest.cleanup.actions, 0)
  t.equal(fs.stat(path).modified, modified)

  shell("touch", "-d", "1 hour ago", path)
  bundle = expect_declined(started, "perf-map-in-the-way", "/tmp/perf-1.map")
  t.lacks(bundle:folded(), "BurnCPU")
  t.truthy(findings.find(bundle.manifest.notes, "perf-map-stale"))
  t.equal(fs.read(path), contents)
  expect_unharmed(started, ".java_pid1 perf-1.map")
end)

t.test("a JVM with attach turned off is not signalled, and its samples are kept", function()
  local started = start { flags = { "-XX:+DisableAttachMechanism" } }
  local bundle = expect_declined(started, "attach-disabled", "-XX:-DisableAttachMechanism")
  t.at_least(bundle.manifest.samples.count, 1)
  expect_unharmed(started, "")
end)

t.test("with -Xrs the socket is used, and without it no signal is sent", function()
  local started = start { flags = { "-Xrs" } }
  expect_named(profile(started))
  fs.remove(started.tmp .. "/.java_pid1")
  expect_declined(started, "attach-unsafe", "restart")
  expect_unharmed(started, "")
end)

t.test("a read-only /tmp is found before any signal", function()
  local started = start({ idle = true }, { read_only = true })
  expect_declined(started, "tmp-not-writable", "writable /tmp")
  expect_unharmed(started, "")
end)

t.test("a stopped or frozen JVM is not signalled", function()
  local started = start { idle = true }
  started.process:signal "STOP"
  expect_declined(started, "jvm-stopped", "kill -CONT")
  started.process:signal "CONT"

  local runc = workloads.program "runc"
  shell(runc, "pause", started.id)
  expect_declined(started, "jvm-stopped", "resume")
  shell(runc, "resume", started.id)
  expect_unharmed(started, "")
end)

t.test("a JVM that is still starting is not signalled", function()
  local flags = { "-XX:+UnlockDiagnosticVMOptions", "-XX:+PauseAtStartup" }
  local started = start({ flags = flags }, { ready = false })
  local pause_file = started.tmp .. "/vm.paused.1"
  t.truthy(task.poll(20, 0.02, function()
    return fs.stat(pause_file)
  end))
  local bundle = profile_briefly(started, "--attach-timeout", 0.3)
  t.truthy(findings.find(bundle.manifest.reasons, "jvm-starting"))
  fs.remove(pause_file)
  workloads.await_ready(started.log, function()
    return started.process:running()
  end)
  expect_unharmed(started, "")
end)

t.test("a trigger of another user stops the attach; the JVM's own is used and left", function()
  local started = start(nil, { cwd = "/var/tmp" })
  local root = ("/proc/%d/root"):format(started.pid)
  for _, path in ipairs { "/var/tmp/.attach_pid1", "/tmp/.attach_pid1" } do
    fs.write(root .. path, "")
    shell("chown", "4242", root .. path)
    expect_declined(started, "attach-trigger-blocked", root .. path)
    fs.remove(root .. path)
  end

  fs.write(root .. "/tmp/.attach_pid1", "")
  shell("chown", "1000", root .. "/tmp/.attach_pid1")
  expect_named(profile(started))
  expect_unharmed(started, ".attach_pid1 .java_pid1")
end)

t.test("another process's socket gets no command, and a dead one is replaced", function()
  local started = start()
  local path = ("/proc/%d/root/tmp/.java_pid1"):format(started.pid)
  local listener = net.listen_unix(path)
  shell("chown", "1000:1000", path)
  expect_declined(started, "attach-socket-foreign", "/tmp of its own")
  shell("ln", path, path .. ".kept")
  listener:close()
  fs.rename(path .. ".kept", path)
  shell("rm", "-f", path .. ".kept")

  shell("chown", "4242", path)
  expect_declined(started, "attach-socket-blocked", "rm " .. path)
  shell("chown", "1000", path)
  expect_named(profile(started))
  expect_unharmed(started, ".java_pid1")
end)

t.test("a JVM in a user namespace, with /tmp on a tmpfs, is named", function()
  local started = start(nil, { user_namespace = true, tmpfs = true })
  expect_named(profile(started))
  expect_unharmed(started, ".java_pid1")
end)

-- Leaves the JVM a thousandth of a CPU, and returns a function that lifts the limit.
local function starve(started)
  local folder = cgroup.of(started.process):directory "cpu"
  local is_v2 = fs.stat(folder .. "/cpu.max")
  local quota = folder .. (is_v2 and "/cpu.max" or "/cpu.cfs_quota_us")
  if not is_v2 then
    fs.write(folder .. "/cpu.cfs_period_us", "1000000")
  end
  fs.write(quota, is_v2 and "1000 1000000" or "1000")
  local function relieve()
    fs.write(quota, is_v2 and "max" or "-1")
  end
  t.defer(relieve)
  return relieve
end

t.test("sampling does not wait for a throttled JVM", function()
  local started = start()
  local relieve, path = starve(started), t.scratch() .. "/bundle"
  local run = jitprof.start {
    "run",
    "hotspot",
    "--mode",
    "perfmap",
    "--pod",
    started.name,
    "-d",
    0.3,
    "-o",
    path,
  }
  run.await "Waiting for the JVM"
  relieve()
  t.equal(run.wait().code, 0)
  local manifest = jitprof.bundle(path).manifest
  t.lacks(findings.codes(manifest.reasons), "attach")
  t.at_most(manifest.samples.span_seconds, 1)
  expect_unharmed(started, ".java_pid1")
end)

t.test("after a timeout the trigger stays until the JVM has seen it", function()
  local started = start()
  local relieve = starve(started)
  local manifest = profile_briefly(started, "--attach-timeout", 0.1).manifest
  t.contains(findings.find(manifest.reasons, "attach-timeout").remedy, "--attach-timeout")
  relieve()
  t.truthy(task.poll(30, 0.02, function()
    return fs.lstat(started.tmp .. "/.java_pid1")
  end))
  local left = table.concat(manifest.cleanup.residue):find(".attach_pid1", 1, true)
  expect_unharmed(started, left and ".attach_pid1 .java_pid1" or ".java_pid1")
end)

t.test("JDK 11 cannot write a map, and is not signalled in vain", function()
  local started = start { version = 11, idle = true }
  expect_declined(started, "jvm-too-old", "JDK 17")
  expect_unharmed(started, "")
end)

t.test("a launched JVM is named while it runs, and leaves nothing", function()
  local java = workloads.burn_java { seconds = 3 }
  local bundle =
    jitprof.capture { "hotspot", "--mode", "perfmap", "-F", 999, "--", table.unpack(java) }
  captures.expect_three_to_one(bundle, "BurnCPU.heavy", "BurnCPU.light")
  t.lacks(bundle.stdout .. bundle.stderr, "Full thread dump")
  for _, name in ipairs { "perf-%d.map", ".attach_pid%d", ".java_pid%d" } do
    t.equal(fs.lstat("/tmp/" .. name:format(bundle.manifest.target.pid)), nil)
  end
end)

t.test("the map that a launched JVM writes as it exits is read", function()
  local flags =
    { "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit", "-XX:+DisableAttachMechanism" }
  local java = workloads.burn_java { seconds = 2, flags = flags }
  local bundle =
    jitprof.capture { "hotspot", "--mode", "perfmap", "-F", 999, "--", table.unpack(java) }
  fs.remove(("/tmp/perf-%d.map"):format(bundle.manifest.target.pid))
  captures.expect_three_to_one(bundle, "BurnCPU.heavy", "BurnCPU.light")
end)
