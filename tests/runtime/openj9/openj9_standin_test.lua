-- Detection, the perf map and the fallback, for machines with no OpenJ9. The target is a stand-in,
-- which says nothing of how a real one behaves.
local command = require "jitprof.command"
local findings = require "tests.support.findings"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local pod = require "tests.support.pod"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local HOME = workloads.folder .. "/openj9-standin"
local JAVA = HOME .. "/bin/java"
local RELEASED = "tests/fixtures/recipes-0.1/openj9.lua"

local function test(title, body)
  t.test("stand-in: " .. title, function()
    if not fs.stat(JAVA) then
      t.skip "the stand-in is built for x86-64 only"
    end
    body()
  end)
end

local function profile(started, recipe, ...)
  return jitprof.sample(500, { recipe, "--pod", started.name, ... }, { pid = started.pid })
end

-- Interrupts and context switches take up to 3% of each function's time.
local function expect_leaves(bundle)
  t.equal(bundle.manifest.target.runtime, "openj9")
  bundle:expect_self("BurnCPU.main(String[])", { 0.58, 0.6 })
  bundle:expect_self("BurnCPU.mix(long)", { 0.19, 0.2 })
  bundle:expect_self("[unknown interpreted method]", { 0.19, 0.2 })
  for _, stack in ipairs(bundle:stacks()) do
    for index, frame in ipairs(stack.frames) do
      if frame:find "^BurnCPU" then
        t.equal({ index, stack.frames[1] }, { 2, "[truncated]" })
      end
    end
  end
end

local function refusal(started, ...)
  local result =
    jitprof.run { "run", ..., "--pod", started.name, "-o", t.scratch() .. "/b", select(2, ...) }
  t.equal(result.code, 3, result.stderr)
  return result.stderr
end

test("the map names compiled methods, also once deleted, and the rest is stated", function()
  local started = pod.start { command = { JAVA, "-XX:+PerfTool", "60" } }
  fs.remove(started.tmp .. "/perf-1.map")
  for _, line in ipairs {
    { "openj9", "--mode", "perfmap" },
    { "auto", "--mode=perfmap" },
    { RELEASED },
  } do
    local bundle = profile(started, table.unpack(line))
    expect_leaves(bundle)
    t.equal(findings.codes(bundle.manifest.reasons), "jit-code-unnamed stacks-incomplete")
    t.near(
      bundle.manifest.coverage.named,
      1 - bundle:self_share "[unknown interpreted method]",
      0.02
    )
    local stated = findings.find(bundle.manifest.notes, "interpreted-unnamed").message
    t.near(
      tonumber(stated:match "^[%d.]+"),
      100 * bundle:self_share "[unknown interpreted method]",
      1
    )
    t.equal(#bundle.manifest.cleanup.actions, 0)
  end
end)

test("a JVM that cannot be walked has its leaves named, and the verdict says why", function()
  local started = pod.start { command = { JAVA, "60" } }
  t.contains(jitprof.run({ "check", "openj9", "--pod", started.name }).stdout, "j9ddr.dat")
  for _, recipe in ipairs { "openj9", "auto" } do
    local bundle = profile(started, recipe)
    expect_leaves(bundle)
    t.equal(
      findings.codes(bundle.manifest.reasons),
      "jit-code-unnamed jvm-not-understood stacks-incomplete"
    )
    for _, reason in ipairs(bundle.manifest.reasons) do
      t.contains(reason.remedy, "j9ddr.dat")
    end
  end
end)

test("the map of such a JVM names what has no header", function()
  local started = pod.start { command = { JAVA, "-XX:+PerfTool", "60" } }
  local mark = tonumber(fs.read(started.tmp .. "/perf-1.map"):match "^%x+", 16) - 12
  local memory = ("of=/proc/%d/mem"):format(started.pid)
  local erase = { "dd", "if=/dev/zero", memory, "bs=1", "count=1", "seek=" .. mark }
  t.equal(command.run(erase).code, 0)
  expect_leaves(profile(started, "openj9"))
end)

test("headers are compared with a map, and degrade the capture if they contradict it", function()
  local started = pod.start { command = { JAVA, "-XX:+PerfTool", "60" } }
  local bundle = profile(started, RELEASED, "--mode", "headers")
  expect_leaves(bundle)
  t.contains(findings.find(bundle.manifest.notes, "headers-agreement").message, "2 alike and 0")

  local map = started.tmp .. "/perf-1.map"
  fs.append(map, fs.read(map):match "^%x+ %x+ " .. "Other.method()V_warm\n")
  bundle = profile(started, "openj9", "--mode", "headers")
  t.contains(findings.find(bundle.manifest.reasons, "headers-disagree").message, "1 otherwise")
end)

test("without a map, the refusal has the option that fits the version", function()
  local home = t.scratch() .. "/jdk"
  t.equal(command.run({ "cp", "-r", HOME, home }).code, 0)
  local started = pod.start {
    command = { "/jdk/bin/java", "60" },
    binds = { home .. ":/jdk" },
    env = { OPENJ9_JAVA_OPTIONS = "-Dpassword=hunter2" },
  }
  fs.write(started.tmp .. "/perf-1.map", "1000 7FFFFFFFE000 Earlier.run()V_hot\n")
  for version, has_flag in pairs { ["0.33.1"] = false, ["0.35.0"] = true } do
    fs.write(
      home .. "/release",
      ('JVM_VERSION="openj9-%s"\r\n'):format(version),
      tonumber("644", 8)
    )
    local message = refusal(started, "openj9", "--mode", "perfmap")
    t.equal(message:find("-XX:+PerfTool", 1, true) ~= nil, has_flag, message)
    t.equal(message:find("-Xjit:perfTool", 1, true) == nil, has_flag, message)
    t.lacks(message, "/tmp")
    t.lacks(message, "hunter2")
  end
end)

test("neither the hotspot recipe nor a site's own can signal it", function()
  local started = pod.start { command = { JAVA, "60" } }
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
  t.equal(findings.files(started.tmp), "")
end)

test("a command in Java 8's layout is not taken for HotSpot", function()
  local function launch(mode, ...)
    local bundle = jitprof.capture { "auto", "--mode", mode, "-F", 999, "--", JAVA, ... }
    fs.remove(("/tmp/perf-%d.map"):format(bundle.manifest.target.pid))
    return bundle
  end
  expect_leaves(launch("outside", "0.5"))
  expect_leaves(launch("perfmap", "-XX:+PerfTool", "0.5"))
  local reasons = launch("perfmap", "0.3").manifest.reasons
  t.contains(findings.find(reasons, "perf-map-missing").remedy, "-XX:+PerfTool")
end)
