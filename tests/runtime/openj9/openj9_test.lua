-- lane: openj9
-- The target is a stand-in, which says nothing of how a real OpenJ9 behaves. With OPENJ9_HOME set
-- it is that JDK instead, and the tests that need the stand-in's switches are skipped.
local command = require "jitprof.command"
local findings = require "tests.support.findings"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local openj9 = require "jitprof.openj9"
local pod = require "tests.support.pod"
local process = require "jitprof.process"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local STAND_IN = workloads.folder .. "/openj9-standin/openj9-standin"
local REAL = os.getenv "OPENJ9_HOME"
REAL = REAL and REAL ~= "" and assert(fs.realpath(REAL))

local function test(title, body)
  t.test((REAL and "OpenJ9: " or "stand-in: ") .. title, body)
end

local function need_stand_in()
  if REAL then
    t.skip "it needs the stand-in's switches, and OPENJ9_HOME is set"
  elseif not fs.stat(STAND_IN) then
    t.skip "the stand-in is built for x86-64 only"
  end
end

local function jvm_command(arguments, seconds)
  local argv = { REAL and REAL .. "/bin/java" or STAND_IN, table.unpack(arguments) }
  if not REAL or table.concat(arguments, " "):find "%-%-" then
    need_stand_in()
  end
  local rest = REAL and { "-cp", workloads.folder, "BurnCPU", tostring(math.ceil(seconds)) }
    or { "--exit-after=" .. seconds, "BurnCPU" }
  -- This one is the application's, and must count for nothing.
  table.insert(rest, "-Xjit:perfTool")
  return table.move(rest, 1, #rest, #argv + 1, argv)
end

local function start(arguments, options)
  options = options or {}
  options.command = jvm_command(arguments, 60)
  options.binds = { REAL or nil }
  return pod.start(options)
end

local function profile(started, seconds, recipe, ...)
  local line = { recipe or "openj9", "--pod", started.name, ... }
  local bundle = jitprof.sample(seconds * 1000, line, { pid = started.pid })
  t.lacks(findings.files(started.tmp), "javacore")
  return bundle
end

local function java_share(bundle)
  local java, all = 0, 0
  for _, stack in ipairs(bundle:stacks()) do
    all = all + stack.count
    java = java + (stack.frames[#stack.frames]:find "^BurnCPU%." and stack.count or 0)
  end
  return java / all
end

-- Interrupts and context switches take up to 3% of each function's time.
local function expect_share(bundle, name, share)
  bundle:expect_self(name, { 0.97 * share, share })
end

-- Captures until the stand-in has compiled its late method and run it for a second.
local function profile_late_method(started, ...)
  local path = t.scratch() .. "/bundle"
  local run =
    jitprof.start { "run", "openj9", "--pod", started.name, "-F", 999, "-d", 60, "-o", path, ... }
  run.await "sampling:"
  local target = assert(process.open(started.pid))
  jitprof.await_cpu(started.pid, 0.5)
  target:signal "USR1"
  jitprof.await_cpu(started.pid, 1)
  target:signal "TERM"
  t.equal(run.wait().code, 0)
  return jitprof.bundle(path)
end

local function refusal(started, recipe)
  local result =
    jitprof.run { "run", recipe, "--pod", started.name, "-d", 1, "-o", t.scratch() .. "/b" }
  t.equal(result.code, 3)
  t.lacks(findings.files(started.tmp), "javacore")
  return result.stderr
end

test("shares, tiers, cut records and notes", function()
  need_stand_in()
  local started = start { "-XX:+PerfTool" }
  local bundle = profile(started, 3, "auto")
  t.equal(bundle.manifest.target.runtime, "openj9")
  t.equal(findings.codes(bundle.manifest.reasons), "stacks-incomplete")
  expect_share(bundle, "BurnCPU.main(String[])", 0.50)
  expect_share(bundle, "BurnCPU.mix_bits(long)", 0.20)
  expect_share(bundle, "BurnCPU.afterLongNames()", 0.10)
  expect_share(bundle, "BurnCPU.debugged(int)", 0.05)
  expect_share(bundle, "bytecodeLoopCompressed", 0.15)
  local stated = findings.find(bundle.manifest.notes, "interpreted-unnamed").message
  t.near(tonumber(stated:match "^[%d.]+"), 100 * bundle:self_share "bytecodeLoopCompressed", 1)
  t.equal(#bundle.manifest.cleanup.actions, 0)
  t.equal(findings.files(started.tmp), "perf-1.map")
end)

test("the map names the Java methods, and none has a caller", function()
  local bundle = profile(start { "-XX:+PerfTool" }, 1)
  t.at_least(java_share(bundle), 0.7)
  for _, stack in ipairs(bundle:stacks()) do
    for index, frame in ipairs(stack.frames) do
      if frame:find "^BurnCPU" then
        t.equal({ index, stack.frames[1] }, { 2, "[truncated]" })
      end
    end
  end
end)

test("the VM's own frames unwind, and its assembler has no false callers", function()
  local bundle = profile(start { "-XX:+PerfTool", "--vm-work" }, 1)
  local expected = {
    jitHelperGlue = "^%[truncated%];jitHelperGlue$",
    bytecodeLoopCompressed = "^%[truncated%];c_cInterpreter;bytecodeLoopCompressed$",
    scanObjects = "^_start;.*;main;.*collectGarbage;scanObjects$",
  }
  for _, stack in ipairs(bundle:stacks()) do
    local line = table.concat(stack.frames, ";")
    t.truthy(line:find(expected[stack.frames[#stack.frames]] or ""), line)
  end
  expect_share(bundle, "jitHelperGlue", 0.25)
  expect_share(bundle, "scanObjects", 0.25)
  expect_share(bundle, "bytecodeLoopCompressed", 0.075)
end)

for _, switch in ipairs { "--memory=file", "--memory=sysv", "--delete-map", "--stale-map" } do
  test("methods are named with " .. switch, function()
    local bundle = profile(start { "-Xjit:perfTool", switch }, 0.5)
    expect_share(bundle, "BurnCPU.main", 0.50)
    t.lacks(bundle:folded(), "Earlier")
  end)
end

test("a method compiled during the capture, and an exit before its end", function()
  need_stand_in()
  local bundle = profile_late_method(start { "-XX:+PerfTool" })
  bundle:expect_self("BurnCPU.late()", { 0.028, 0.038 }) -- 5% of the last two thirds or so
end)

test("headers name the methods with no option, and agree with a map", function()
  local bundle = profile(start {}, 1, "openj9", "--mode", "headers")
  t.at_least(java_share(bundle), 0.7)
  t.equal(findings.codes(bundle.manifest.reasons), "stacks-incomplete")
  t.equal(#bundle.manifest.cleanup.actions, 0)
  t.truthy(findings.find(bundle.manifest.notes, "experimental"))
  t.contains(jitprof.run({ "run", "openj9", "--help" }).stdout, "experimental")

  bundle = profile(start { "-XX:+PerfTool" }, 0.3, "openj9", "--mode", "headers")
  local agreement = findings.find(bundle.manifest.notes, "headers-agreement").message
  local bodies, same, different = agreement:match "(%d+)%D+(%d+)%D+(%d+)"
  t.equal({ same, different }, { bodies, "0" })
end)

test("headers that contradict the map degrade the capture", function()
  need_stand_in()
  local started = start { "-XX:+PerfTool" }
  local map = started.tmp .. "/perf-1.map"
  fs.append(map, fs.read(map):match "^%x+ %x+ " .. "Other.method()V_warm\n")
  local bundle = profile(started, 0.3, "openj9", "--mode", "headers")
  t.contains(findings.find(bundle.manifest.reasons, "headers-disagree").message, "1 otherwise")
end)

test("headers: a false mark, a cold part and a block that is freed and reused", function()
  local started = start { "--false-mark", "--reuse-block", "--memory=file" }
  local bundle = profile_late_method(started, "--mode", "headers")
  expect_share(bundle, "BurnCPU.main(String[])", 0.50)
  expect_share(bundle, "BurnCPU.mix_bits(long)", 0.20)
  bundle:expect_self("BurnCPU.late()", { 0.028, 0.038 }) -- 5% of the last two thirds or so
end)

test("with no map, the refusal names the option and offers headers", function()
  local message = refusal(start { not REAL and "--stale-map" or nil }, "openj9")
  t.contains(message, "-XX:+PerfTool")
  t.contains(message, "--mode headers")
end)

test("an overridden option is pointed out, and no other is shown", function()
  local env = { OPENJ9_JAVA_OPTIONS = "-Xjit:perfTool -Dpassword=hunter2" }
  local message = refusal(start({ "-Xjit:count=1000", "-Dkey=hunter2" }, { env = env }), "openj9")
  t.contains(
    message,
    "perfTool in OPENJ9_JAVA_OPTIONS is overridden by a later -Xjit in the command line"
  )
  t.lacks(message, "hunter2")
end)

test("an old version is told to merge perfTool into the -Xjit of its own file", function()
  need_stand_in()
  local home = t.scratch() .. "/jdk"
  t.equal(command.run({ "cp", "-r", STAND_IN:match "^(.*)/", home }).code, 0)
  fs.write(home .. "/release", 'JAVA_VERSION="11.0.10"\r\nJVM_VERSION="openj9-0.24.0"\r\n')
  fs.write(home .. "/tuning", "-Dpassword=hunter2\r\n-Xjit:count=7\r\n")
  t.equal(command.run({ "chmod", "-R", "a+rX", home }).code, 0)
  local started = pod.start {
    command = { "/jdk/openj9-standin", "--exit-after=60", "-Xoptionsfile=/jdk/tuning" },
    binds = { home .. ":/jdk" },
  }
  t.equal(openj9.version(process.open(started.pid)), "0.24.0")
  local message = refusal(started, "openj9")
  t.contains(message, "-Xjit:perfTool,count=7 in place of the last -Xjit in /jdk/tuning")
  t.lacks(message, "-XX:+PerfTool")
  t.lacks(message, "hunter2")
end)

test("neither the hotspot recipe nor a site's own can signal it", function()
  local started = start { "-XX:+PerfTool" }
  local own = t.scratch() .. "/own.lua"
  fs.write(
    own,
    [[
    return require("jitprof").recipe {
      summary = "attaches to anything",
      run = function(capture, target)
        require("jitprof.hotspot.attach").to(capture, target):connect()
      end,
    }]]
  )
  refusal(started, "hotspot")
  t.contains(refusal(started, own), "jitprof run openj9")
  t.equal(findings.files(started.tmp), "perf-1.map")
end)

test("as a command, with and without a map", function()
  local function launch(arguments, seconds)
    return jitprof.capture {
      "openj9",
      "-F",
      999,
      "--",
      table.unpack(jvm_command(arguments, seconds)),
    }
  end
  local bundle = launch({ "-XX:+PerfTool" }, REAL and 5 or 0.5)
  fs.remove(("/tmp/perf-%d.map"):format(bundle.manifest.target.pid))
  t.at_least(java_share(bundle), 0.5)

  bundle = launch({}, 0.2)
  t.contains(findings.find(bundle.manifest.reasons, "perf-map-missing").remedy, "-XX:+PerfTool")
end)
