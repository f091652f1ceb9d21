-- slow
local captures = require "tests.support.captures"
local command = require "jitprof.command"
local findings = require "tests.support.findings"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local pod = require "tests.support.pod"
local process = require "jitprof.process"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local function shell(...)
  local result = command.run { ... }
  t.equal(result.code, 0, result.stderr)
  return result.stdout
end

local function start(argv, options)
  options = options or {}
  options.command = argv
  local started = pod.start(options)
  started.process = assert(process.open(started.pid))
  started.tmp = ("/proc/%d/root/tmp"):format(started.pid)
  return started
end

local function inlined(flags, ...)
  local argv = { workloads.java(), "-Xmx64m", "-cp", workloads.folder, table.unpack(flags) }
  return table.move({ "Inlined", ... }, 1, 1 + select("#", ...), #argv + 1, argv)
end

local function profile(started, samples)
  return jitprof.sample(samples or 300, { "hotspot", "--mode", "agent", "--pid", started.pid })
end

local function count(list, field, pattern)
  local found = 0
  for _, item in ipairs(list) do
    found = found + (item[field]:find(pattern) and 1 or 0)
  end
  return found
end

local function sessions(started)
  return count(started.process:threads(), "name", "^jitprof agent$")
end

-- Starts a long capture, and returns once the agent serves it.
local function start_capture(started)
  local before, path = sessions(started), t.scratch() .. "/bundle"
  local run = jitprof.start {
    "run",
    "hotspot",
    "--mode",
    "agent",
    "--pid",
    started.pid,
    "-o",
    path,
    "-d",
    60,
  }
  t.truthy(task.poll(30, 0.02, function()
    return sessions(started) > before and (fs.stat(path .. "/perf.data") or { size = 0 }).size > 0
  end))
  return run, path
end

-- The agent has no thread and no descriptor left, and the JVM's /tmp holds just `files`.
local function expect_quiet(started, files)
  task.poll(30, 0.02, function()
    return sessions(started) == 0
  end)
  t.equal(sessions(started), 0)
  t.truthy(started.process:running())
  t.equal(count(started.process:descriptors(), "path", "jitprof%-%x+%.events"), 0)
  t.lacks(started.log(), "Full thread dump")
  t.equal(findings.files(started.tmp), files)
end

local function expect_named(bundle)
  t.equal(findings.codes(bundle.manifest.reasons), "")
  bundle:expect_self("BurnCPU.heavy(long, int)", captures.HEAVY)
end

local function copies_mapped(started)
  return select(2, started.process:read("maps"):gsub("r%-xp[^\n]*jitprof%-agent", ""))
end

local function expect_declined(started, code, words)
  local manifest = profile(started).manifest
  t.contains(findings.codes(manifest.reasons), code)
  t.contains(findings.find(manifest.reasons, code).remedy, words)
  t.at_least(manifest.samples.count, 1)
  t.equal(manifest.cleanup.verified, true)
  t.lacks(table.concat(manifest.cleanup.residue), "loaded")
  return manifest
end

local function write_agent()
  local folder = t.scratch()
  fs.set_permissions(folder, tonumber("755", 8))
  t.equal(jitprof.run({ "agent", folder .. "/agent.so" }).code, 0)
  return folder .. "/agent.so"
end

t.test("the agent's declarations agree with the headers of real JDKs", function()
  for _, version in ipairs { 8, 17, 25 } do
    local include = workloads.java(version, "javac"):gsub("bin/javac$", "include")
    local program = t.scratch() .. "/abi"
    local headers = { "-DWITH_JDK", "-Icore", "-I" .. include, "-I" .. include .. "/linux" }
    shell("cc", "tests/workloads/agent/abi.c", "-o", program, table.unpack(headers))
    shell(program)
  end
end)

t.test("jitprof agent writes a library that needs no other, and never overwrites", function()
  local path = write_agent()
  t.lacks(shell("readelf", "--dynamic", path), "NEEDED")
  t.equal(shell("nm", "--dynamic", "--undefined-only", path), "")
  fs.write(path, "theirs")
  local result = jitprof.run { "agent", path }
  t.equal(result.code, 2)
  t.contains(result.stderr, "exists")
  t.equal(fs.read(path), "theirs")
end)

t.test("shares hold, and the one copy serves again, at once, and after kill -9", function()
  local started = start(workloads.burn_java())
  local bundle = profile(started, 2500)
  t.equal(findings.codes(bundle.manifest.reasons), "")
  captures.expect_known_shares(bundle, "BurnCPU.heavy(long, int)", "BurnCPU.light(long, int)")
  local note = findings.find(bundle.manifest.notes, "no-frame-pointers")
  t.contains(note.remedy, "-XX:+PreserveFramePointer")
  t.contains(table.concat(bundle.manifest.cleanup.residue), "agent loaded")
  t.lacks(table.concat(bundle.manifest.cleanup.residue), "WARNING")
  t.equal(bundle.manifest.cleanup.verified, true)
  expect_quiet(started, ".java_pid1")

  local run = start_capture(started)
  run.signal "STOP"
  expect_named(profile(started))
  t.at_least(sessions(started), 1)
  run.signal "KILL"
  run.wait()
  expect_quiet(started, ".java_pid1")

  expect_named(profile(started))
  t.equal(copies_mapped(started), 1)
end)

for _, version in ipairs { 8, 11, 21, 25 } do
  t.test(("JDK %d is named, twice by one copy"):format(version), function()
    local started = start(workloads.burn_java { version = version })
    local bundle = profile(started)
    expect_named(bundle)
    local told = table.concat(bundle.manifest.cleanup.residue):find "WARNING" ~= nil
    t.equal(told, started.log():find "WARNING: A JVM TI agent" ~= nil)
    expect_named(profile(started))
    t.equal(copies_mapped(started), 1)
    expect_quiet(started, ".java_pid1")
  end)
end

t.test("JDK 8 is not signalled past root's trigger, which it would ignore", function()
  local started = start(workloads.burn_java { version = 8 })
  fs.write(started.tmp .. "/.attach_pid1", "")
  t.contains(findings.codes(profile(started).manifest.reasons), "attach-trigger-blocked")
  t.lacks(started.log(), "Full thread dump")

  started.process:signal "QUIT"
  t.truthy(task.poll(20, 0.02, function()
    return started.log():find "Full thread dump"
  end))
end)

for _, version in ipairs { 8, 11 } do
  t.test(("a recent update of JDK %d reopens a socket that was deleted"):format(version), function()
    local flags = { "-XX:+StartAttachListener" }
    local started = start(workloads.burn_java { version = version, flags = flags })
    t.truthy(task.poll(20, 0.02, function()
      return fs.stat(started.tmp .. "/.java_pid1")
    end))
    fs.remove(started.tmp .. "/.java_pid1")
    expect_named(profile(started))
    expect_quiet(started, ".java_pid1")
  end)
end

t.test("inlined methods stand under their callers", function()
  local started = start(inlined {
    "-XX:+PreserveFramePointer",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:+DebugNonSafepoints",
    "-XX:CompileCommand=dontinline,Inlined::outer",
    "-Xbatch",
  })
  local bundle = profile(started, 1000)
  t.contains(bundle:folded(), "Inlined.outer(long, int);Inlined.middle(long);Inlined.inner(long) ")
  t.at_least(bundle:self_share "Inlined.inner", 0.5, "the division takes most of the time")
  t.at_least(bundle:total_share "JavaMain", 0.9)
  t.contains(fs.read(bundle.path .. "/symbols.tsv"), "0:Inlined.middle(long);1:Inlined.inner(long)")
  t.equal(findings.find(bundle.manifest.notes, "no-frame-pointers"), nil)
  t.lacks(bundle.stdout, "[+inlined]")
end)

t.test("reused addresses keep their names, in another time namespace too", function()
  local argv = inlined(
    { "-XX:+UseSerialGC", "-Xbatch", "-XX:-UsePerfData", "-XX:TieredStopAtLevel=1" },
    "churn"
  )
  argv[1] = workloads.java(21) -- It frees code at every collection.
  local unshare = { workloads.program "unshare", "--time", "--monotonic=5000" }
  t.need(command.run({ unshare[1], "--time", "true" }).code == 0, "time namespaces")
  local line = { "--fork", "--kill-child", table.unpack(argv) }
  local parent = workloads.start(table.move(line, 1, #line, #unshare + 1, unshare))
  local java = assert(process.open(parent.pid)):children()[1]
  t.defer(function()
    fs.remove("/tmp/.java_pid" .. java.pid)
  end)

  local bundle = profile(java, 1500)
  local named, all = 0, 0
  for _, stack in ipairs(bundle:stacks()) do
    local class = stack.frames[#stack.frames]:match "^Inlined%$(%a+)%.applyAsLong"
    t.equal(class or stack.thread, stack.thread)
    named = named + (class and stack.count or 0)
    all = all + ((stack.thread == "First" or stack.thread == "Second") and stack.count or 0)
  end
  -- Each copy runs in the interpreter at first.
  t.share(named, all, { 0.85, 1 }, bundle.stdout)
  -- perf's map has no times, so it shows that the test did reuse an address.
  t.contains(fs.read(("%s/perf-%d.map"):format(bundle.path, java.pid)), "[ambiguous]")
end)

t.test("-agentpath needs neither attach nor a writable /tmp", function()
  local path = write_agent()
  local flags = { "-agentpath:" .. path, "-XX:+DisableAttachMechanism", "-Xrs" }
  local started =
    start(workloads.burn_java { flags = flags }, { binds = { path }, read_only = true })
  t.equal(sessions(started), 0)
  for _ = 1, 2 do
    local bundle = profile(started)
    expect_named(bundle)
    t.equal(#bundle.manifest.cleanup.residue, 0)
    expect_quiet(started, "")
    t.equal(findings.files(started.tmp .. "/../dev/shm"), "")
  end
end)

t.test("a launched JVM is named, though it is gone at the end", function()
  local java = workloads.burn_java { seconds = 3, flags = { "-agentpath:" .. write_agent() } }
  local bundle =
    jitprof.capture { "hotspot", "--mode", "agent", "-F", 999, "--", table.unpack(java) }
  t.equal(findings.codes(bundle.manifest.reasons), "")
  captures.expect_three_to_one(bundle, "BurnCPU.heavy", "BurnCPU.light")
  t.lacks(table.concat(bundle.manifest.cleanup.actions), "SIGQUIT")
end)

t.test("a refusal that comes with status 0 is not taken for success", function()
  -- The library is there, but the JVM has no descriptor left to open it with.
  local started =
    start(workloads.burn_java { version = 21, flags = { "-XX:+StartAttachListener" } })
  local used, free = {}, 0
  for _, descriptor in ipairs(started.process:descriptors()) do
    used[descriptor.number] = true
  end
  while used[free] do
    free = free + 1
  end
  local limit = { "prlimit", "--pid", tostring(started.pid), ("--nofile=%d:"):format(free + 1) }
  shell(table.unpack(workloads.as_user(1000, limit)))
  local manifest = expect_declined(started, "agent-failed", "-agentpath")
  t.contains(findings.find(manifest.reasons, "agent-failed").message, "was not loaded")
  expect_quiet(started, ".java_pid1")
end)

t.test("a JVM that forbids agents is not touched", function()
  local flags = { "-XX:-EnableDynamicAgentLoading" }
  local started = start(workloads.burn_java { version = 21, flags = flags })
  t.equal(#expect_declined(started, "agent-loading-disabled", "-agentpath").cleanup.actions, 0)
  expect_quiet(started, "")
end)

t.test("a noexec, read-only or full /tmp is explained, and harms nothing", function()
  local started =
    start(workloads.burn_java { version = 21, flags = { "-XX:-UsePerfData" } }, { tmpfs = true })
  local function remount(options)
    local mount = { "mount", "--options-mode=ignore", "-o", "remount," .. options, "/tmp" }
    shell(workloads.program "nsenter", "--target", tostring(started.pid), "-m", table.unpack(mount))
  end
  remount "noexec"
  expect_declined(started, "tmp-noexec", "-agentpath")
  remount "bind,exec,ro"
  expect_declined(started, "tmp-not-writable", "writable /tmp")
  expect_quiet(started, "")

  remount "bind,rw"
  remount "size=36k" -- Room for the library, but not for the events.
  local manifest = profile(started).manifest
  t.contains(findings.codes(manifest.reasons), "agent-write-failed")
  expect_quiet(started, ".java_pid1")
  remount "size=16m"
  expect_named(profile(started))
end)
