-- A bundle names kernel code, and does not tell where in memory any of it lies.
local bpf = require "jitprof.bpf"
local captures = require "tests.support.captures"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local kernel = require "tests.support.kernel"
local programs = require "tests.support.bpf"
local system = require "jitprof.system"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

t.need(system.uid() == 0, "root")

local EPERM, BPF = 1, 321

local SLOW_CALLS = [[
const volatile __u32 pid;
volatile __u64 sink;
SEC("raw_tp/sys_enter") int dawdle(void *call) {
    if (bpf_get_current_pid_tgid() >> 32 == pid)
        for (int round = 0; round < 2000; round++)
            sink = sink * 31 + 7;
    return 0;
}
]]

-- The share of the samples that have a frame whose name matches, as perf names them.
local function share_in_perf(bundle, pattern)
  local script = captures.perf("script", "-F", "tid,ip,sym", "-i", bundle.path .. "/perf.data")
  local count = 0
  for sample in script:gmatch "(.-\n)\n" do
    count = count + (sample:find(pattern) and 1 or 0)
  end
  return count / bundle.manifest.samples.count
end

-- Starts a process that spends its time in a BPF program.
local function start_dawdler()
  local script = "echo ready; exec dd if=/dev/zero of=/dev/null bs=1"
  local started = workloads.start { "sh", "-c", script }
  local path = programs.compile(programs.HEAD .. SLOW_CALLS)
  local object = bpf.load(path, { constants = { pid = started.pid } })
  t.defer(function()
    object:close()
  end)
  return started, object:attach "dawdle"
end

t.test(
  "the kernel's own functions have names in jitprof and in perf, and no true address",
  function()
    local bundle = jitprof.capture { "native", "-F", 999, "--", captures.shapes, "kernel", 0.5 }
    bundle:expect_total("vfs_read", { 0.95, 1 })
    t.near(share_in_perf(bundle, " vfs_read\n"), bundle:total_share "vfs_read", 0.001)
    kernel.expect_no_true_address(bundle.path)
  end
)

for title, script in pairs {
  ["by a query"] = 'exec "$@" -d 0.5',
  ["from kallsyms"] = ('exec %s/deny %d %d "$@" -d 0.5'):format(workloads.folder, EPERM, BPF),
  ["with --keep-last"] = 'exec "$@" -d 2.5 --keep-last 1s',
} do
  t.test(("so has a BPF program, %s"):format(title), function()
    local started, _ <close> = start_dawdler()
    local path, pid = t.scratch() .. "/bundle", tostring(started.pid)
    local run = { jitprof.path, "run", "native", "--pid", pid, "-F", "999", "-o", path }
    local result = command.run { "sh", "-c", script, "sh", table.unpack(run) }
    t.equal(result.code, 0, result.stderr)
    local bundle = jitprof.bundle(path)
    local name = t.truthy(bundle:folded():match "bpf_prog_%x+_dawdle")
    t.at_least(bundle:total_share(name), 0.5)
    t.near(share_in_perf(bundle, " " .. name .. "\n"), bundle:total_share(name), 0.001)
    kernel.expect_no_true_address(path)
  end)
end

t.test("waits hold none, with or without their kernel frames", function()
  local waits = workloads.folder .. "/waits"
  local with_frames = jitprof.capture { "offcpu", "--kernel-frames", "--", waits, 0.5 }
  t.contains(with_frames:folded(), ";schedule")
  kernel.expect_no_true_address(with_frames.path)
  kernel.expect_no_true_address(jitprof.capture({ "offcpu", "--", waits, 0.5 }).path)
end)

t.test("none is on disk after kill -9, and recover names the frames", function()
  local started, _ <close> = start_dawdler()
  local path = t.scratch() .. "/bundle"
  local run = jitprof.start { "run", "native", "--pid", started.pid, "-F", 999, "-o", path }
  t.truthy(task.poll(30, 0.02, function()
    return (fs.stat(path .. "/perf.data") or { size = 0 }).size > 20000
  end))
  run.signal "KILL"
  run.wait()
  kernel.expect_no_true_address(path)
  t.equal(jitprof.run({ "recover", path }).code, 0)
  t.contains(jitprof.bundle(path):folded(), "_dawdle")
  kernel.expect_no_true_address(path)
end)
