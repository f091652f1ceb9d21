local captures = require "tests.support.captures"
local findings = require "tests.support.findings"
local java = require "tests.support.java"
local jitprof = require "tests.support.jitprof"
local process = require "jitprof.process"
local rate = require "jitprof.capture.rate"
local scope = require "jitprof.capture.scope"
local system = require "jitprof.system"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local function expect_shared_work(bundle)
  t.equal(bundle.manifest.sampling.unwinders, 4, "threads that walked stacks")
  t.equal(findings.codes(bundle.manifest.reasons), "")
end

t.test("one thread unwinds an ordinary capture", function()
  local bundle = jitprof.capture { "native", "--", workloads.burn, "--cpu-seconds", 0.5 }
  t.equal(bundle.manifest.sampling.unwinders, 1)
end)

t.test("99 Hz on a stand-in for 128 busy CPUs is lowered only with perf's copy", function()
  local bundle = jitprof.capture { "native", "--", workloads.burn, "--cpu-seconds", 0.1 }
  t.need(bundle.manifest.sampling.copier == "bpf", "the BPF copier")
  local target = process.open(workloads.start({ workloads.burn }).pid)
  local cpu_count, cpu_seconds = system.cpu_count, scope.cpu_seconds
  system.cpu_count = function()
    return 128
  end
  scope.cpu_seconds = function()
    return 128 * task.now() / 1e9
  end
  local chosen, folder = {}, { add_finding = function() end }
  for _, copier in ipairs { "auto", "perf" } do
    local plan = { event = "cpu-clock", copier = copier, ring_memory = 64 << 20, target = target }
    chosen[copier] = rate.within_budget(folder, 99, plan, {})
  end
  system.cpu_count, scope.cpu_seconds = cpu_count, cpu_seconds
  t.equal(chosen.auto, 99)
  t.at_most(chosen.perf, 98)
end)

for _, copier in ipairs { "auto", "perf" } do
  t.test("four threads find a C program's shares and root, with --copier " .. copier, function()
    local pid = workloads.start({ workloads.burn }).pid
    local line = { "native", "--pid", pid, "--unwinders", 4, "--copier", copier }
    local bundle = jitprof.sample(1500, line)
    expect_shared_work(bundle)
    captures.expect_known_shares(bundle)
    bundle:expect_total("_start", { 0.99, 1 })
  end)
end

t.test("four threads follow execs and forks, and keep the journal in order", function()
  local line = { "native", "-F", 999, "--unwinders", 4, "--", captures.shapes, "exec", 0.3 }
  local burn = { workloads.burn, "--seconds", 1.5, "children", 2 }
  local bundle = jitprof.capture(table.move(burn, 1, #burn, #line + 1, line))
  expect_shared_work(bundle)
  bundle:expect_total("main", { 0.97, 1 }) -- the rest is in the loader, and in exec and exit
  t.share(bundle:self_count "heavy", bundle:self_count "heavy" + bundle:self_count "light", 0.75)
  -- With -D, perf lists the records as they lie in the file, each after its time and offset.
  local records = {}
  local dump = captures.perf("script", "-D", "-i", bundle.path .. "/perf.data")
  for time, offset in dump:gmatch "(%d+) (0x%x+) %[0x%x+%]: PERF_RECORD_" do
    table.insert(records, { time = tonumber(time), offset = tonumber(offset) })
  end
  table.sort(records, function(left, right)
    return left.offset < right.offset
  end)
  t.at_least(#records, bundle.manifest.samples.count)
  local newest, late = 0, 0
  for _, record in ipairs(records) do
    late = late + (record.time < newest and 1 or 0)
    newest = math.max(newest, record.time)
  end
  t.share(late, #records, { 0, 0.01 }, "a CPU that is held up may deliver a record late")
end)

t.test("four threads find a JVM's shares and root", function()
  local bundle = java.profile(21, "BurnCPU", 1.5, "--unwinders", 4)
  expect_shared_work(bundle)
  captures.expect_known_shares(bundle, "BurnCPU.heavy(long, int)", "BurnCPU.light(long, int)")
  java.expect(java.main_thread(bundle), "^;BurnCPU.main;", 0.99)
end)

t.test("four threads keep a JVM's names from one segment to the next", function()
  local pid = workloads.start(workloads.burn_java()).pid
  local line = { "hotspot", "--pid", pid, "-F", 999, "-d", 5, "--keep-last", 2, "--unwinders", 4 }
  local bundle = jitprof.capture(line)
  bundle:expect_total("BurnCPU.heavy", captures.HEAVY)
  captures.expect_coverage(bundle.manifest, "named", { 0.99, 1 })
end)

t.test("four threads put each wait under its own stack", function()
  t.need(system.uid() == 0, "root, to sample context switches")
  local bundle =
    jitprof.capture { "offcpu", "--unwinders", 4, "--", workloads.folder .. "/waits", 2 }
  t.at_least(bundle.manifest.sampling.unwinders, 2)
  local waited = { bundle.stdout:match "waited (%d+) (%d+)" }
  for index, name in ipairs { "wait_long", "wait_short" } do
    local total = 0
    for count in bundle:folded():gmatch(";sleeper;" .. name .. ";usleep[^\n]* (%d+)\n") do
      total = total + tonumber(count)
    end
    t.near(total, tonumber(waited[index]), 0.05 * tonumber(waited[index]), name)
  end
end)
