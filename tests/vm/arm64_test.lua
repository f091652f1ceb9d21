-- The arm64 binary on Debian 12: Linux 6.1 with pages of 4 KiB, and OpenJDK 17.
local arm64 = require "tests.vm.arm64"
local java = require "tests.support.java"
local javac = require "tests.support.javac"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local t = require "tests.support.check"

local JDK = "/usr/lib/jvm/java-17-openjdk-arm64/bin/"
local BY_POINTERS = "native --unwind frame-pointer"
local X86_BUNDLE = "tests/fixtures/bundle-1.zip"

local machine = arm64.boot {
  packages = { "openjdk-17-jdk-headless", "xz-utils", "nodejs", "linux-perf", "bolt-19" },
  files = { ["/opt/sources"] = "tests/workloads", ["/opt/x86.zip"] = X86_BUNDLE },
}

-- Every sample in one of the chains' last functions has that whole chain.
local function expect_only(bundle, chains, share)
  for _, chain in ipairs(chains) do
    local stacks = java.matching(java.stacks(bundle), function(stack)
      return stack.frames[#stack.frames] == chain:match "[^;]+$"
    end)
    t.at_least(java.count(stacks), 20, chain)
    java.expect(stacks, ";" .. chain .. ";", share or 1)
  end
end

for _, case in ipairs {
  { "native", "burn" },
  { "native", "burn-no-fp" },
  { BY_POINTERS, "burn" },
} do
  local recipe, program = table.unpack(case)
  t.test(("C: %s, %s has its known shares"):format(recipe, program), function()
    local pid = machine.guest:start("/opt/bin/" .. program)
    local bundle = machine:capture(("%s --pid %d -F 999 -d 2"):format(recipe, pid))
    arm64.expect_shares(bundle, "heavy", "light")
    expect_only(bundle, { "burn_round;heavy", "burn_round;light" })
    arm64.expect_rooted(bundle)
  end)
end

local CALLS = {
  "main;outer",
  "main;outer;middle",
  "main;outer;middle;leaf",
  "main;outer;roomy",
  "main;outer;roomy;other",
}

for _, case in ipairs {
  { "native", "calls-no-fp" },
  { "native", "calls-signed" },
  { BY_POINTERS, "calls" },
  { BY_POINTERS, "calls-signed" },
} do
  local recipe, program = table.unpack(case)
  t.test(("C: %s, %s has its callers at every instruction"):format(recipe, program), function()
    expect_only(machine:launch(recipe, "/opt/bin/" .. program .. " 1"), CALLS)
  end)
end

t.test("C: without tables, the code gives the callers or the stack is marked", function()
  local bundle = machine:launch("native", "/opt/bin/calls-no-tables 1")
  expect_only(bundle, CALLS, 0.8)
  local _, whole = java.matching(java.stacks(bundle), "^;[broken")
  java.expect(java.matching(whole, ";roomy;"), "^;_start;*;main;outer;roomy;", 1)
  bundle = machine:launch("native", "/opt/bin/shapes-no-tables deep 0.5 20")
  java.expect(java.stacks(bundle), ";main;" .. ("descend;"):rep(20) .. "spin;", 0.97)
end)

t.test("C: the guest's processor signs return addresses", function()
  t.contains(machine.guest:output "cat /proc/cpuinfo", " paca ")
end)

for _, program in ipairs { "shapes-no-fp", "shapes-signed" } do
  t.test("C: signal frames, the vDSO, the PLT and the kernel, in " .. program, function()
    local function stacks(mode)
      local bundle = machine:launch("native", ("/opt/bin/%s %s 0.7"):format(program, mode))
      arm64.expect_rooted(bundle, 0.98)
      return java.stacks(bundle)
    end
    java.expect(stacks "signal", ";main;interrupted;*raise;*;on_signal;spin;", 0.97)
    local clock = stacks "clock"
    java.expect(clock, ";main;watch_clock;", 0.98)
    java.expect(clock, ";watch_clock;now;*clock_gettime;__kernel_clock_gettime;", 0)
    java.expect(java.matching(clock, "gettime@plt"), ";watch_clock;now;clock_gettime@plt;", 1)
    java.expect(stacks "kernel", ";main;read_zeros;*;vfs_read;", 0.9)
  end)
end

t.test("C: the vDSO unwinds in samples that are read after the process has gone", function()
  local paused = "sh -c 'kill -STOP $PPID; /opt/bin/shapes-no-fp clock 0.2; kill -CONT $PPID'"
  local stacks = java.stacks(machine:launch("native", paused))
  local in_vdso = java.matching(stacks, ";__kernel_clock_gettime;")
  t.at_least(java.count(in_vdso), 20)
  java.expect(in_vdso, ";main;", 1)
end)

t.test("C: a stock xz has whole stacks, in its worker threads too", function()
  local bundle = machine:launch("native", "/usr/bin/xz -kf -T2 --block-size=1M /usr/bin/jitprof")
  t.at_least(bundle.manifest.samples.count, 300)
  arm64.expect_rooted(bundle)
end)

t.test("C: off-CPU time has its stack", function()
  local pid = machine.guest:start "/opt/bin/shapes-no-fp wakeups 60"
  local bundle = machine:capture("offcpu -d 0.5 --pid " .. pid)
  java.expect(java.stacks(bundle), "^;_start;*;main;nap_often;*nanosleep", 0.95)
end)

for _, recipe in ipairs { "native", BY_POINTERS } do
  t.test("Go: callers at every instruction, by " .. recipe, function()
    expect_only(machine:launch(recipe, "/opt/bin/calls-go"), {
      "runtime.main;main.main;main.outer",
      "runtime.main;main.main;main.outer;main.middle",
      "runtime.main;main.main;main.outer;main.middle;main.leaf",
    })
  end)
end

t.test("Node.js has its known shares", function()
  local bundle = machine:capture "node -F 499 -- node --perf-basic-prof /opt/classes/burn.js 10"
  local heavy, light = bundle:self_share "heavy", bundle:self_share "light"
  t.at_least(heavy + light, 0.5)
  t.near(heavy / (heavy + light), 0.75, 0.04)
  java.expect(java.matching(java.stacks(bundle), ";heavy "), ";main ;heavy ;", 0.9)
end)

for _, recipe in ipairs { "native", BY_POINTERS } do
  t.test("C: native callers are found beyond generated code, by " .. recipe, function()
    local pid = machine.guest:start "/opt/bin/through-jit"
    local stacks = java.stacks(machine:capture(("%s -F 999 -d 1 --pid %d"):format(recipe, pid)))
    local chain = "^;_start;*;main;enter;[unknown JIT code];"
    java.expect(java.matching(stacks, ";[unknown JIT code];"), chain, 1)
    java.expect(java.matching(stacks, ";spin;"), chain .. "spin;", 1)
  end)
end

t.test("BOLT optimises a program twice, and it still computes the same", function()
  local run = machine.guest
  local expected = run:output "cp /opt/bin/to-optimise program; ./program 1"
  local bolt = "jitprof run bolt --state-dir /tmp/state "
  for generation = 1, 2 do
    local flags = "--binary /tmp/program --skip-comparison --verify-command '{} 1'"
    run:output(bolt .. flags .. " -- /tmp/program 2s", 900)
    local status = json.decode(run:output(bolt .. "--status --json")).apps[1]
    t.equal({ status.state, status.generation }, { "optimised", generation })
    t.equal(run:output "./program 1", expected)
  end
  run:output(bolt .. "--rollback; cmp program /opt/bin/to-optimise")
end)

machine:test_java(17, JDK .. "java")

t.test("JDK 17: javac with no flag has whole, named stacks", function()
  local line = JDK .. "javac -d out /opt/sources/*.java"
  local coverage = javac.coverage(machine:capture("hotspot -F 499 -- " .. line, 1100))
  print("    " .. json.encode(coverage))
  t.at_least(coverage.samples, 2000)
  t.at_least(coverage.rooted, 0.98)
  t.at_least(coverage.named, 0.95)
end)

t.test("files: a bundle reads the same on either architecture", function()
  local function report_there(path)
    return machine.guest:output("jitprof report --format folded " .. path) .. "\n"
  end
  local bundle = machine:launch("native", "/opt/bin/calls 0.3")
  t.equal(bundle.manifest.host.architecture, "aarch64")
  t.contains(bundle:folded(), ";main;outer;middle;leaf ")
  t.equal(report_there "bundle", bundle:folded())
  local here = jitprof.run { "report", "--format", "folded", X86_BUNDLE }
  t.contains(here.stdout, ";heavy ")
  t.equal(report_there "/opt/x86.zip", here.stdout)
end)

t.test("files: what perf recorded on arm64 is named on this machine", function()
  machine.guest:output [[
    mkdir -p recorded/opt/bin
    cp /opt/bin/burn recorded/opt/bin
    perf record -g -e cpu-clock -F 999 -o recorded/perf.data /opt/bin/burn --seconds 2]]
  local folder = machine.guest:fetch "/tmp/recorded"
  local result =
    jitprof.run { "report", folder .. "/perf.data", "--symfs", folder, "--format", "json" }
  t.equal(result.code, 0, result.stderr)
  local heavy, light = table.unpack(json.decode(result.stdout).functions)
  t.equal({ heavy.name, light.name }, { "heavy", "light" })
  t.near(heavy.self / (heavy.self + light.self), 0.75, 0.03)
end)
