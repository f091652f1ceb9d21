-- Hardware events, on the PMU that QEMU emulates for arm64. It ignores precise_ip.
local arm64 = require "tests.vm.arm64"
local captures = require "tests.support.captures"
local t = require "tests.support.check"

-- One CPU: QEMU runs two in turns, and the other's turn would count as part of an interrupt.
local machine = arm64.boot { packages = { "libc6" } }
local guest = machine.guest
local RATE = "/proc/sys/kernel/perf_event_max_sample_rate"
local PERCENT = "/proc/sys/kernel/perf_cpu_time_max_percent"
local DEEP = "/opt/bin/shapes-no-fp deep 0.3 1000"

local function set_limits(rate, percent)
  local script = "echo 25 >%s; echo %d >%s; echo %d >%s"
  guest:output(script:format(PERCENT, rate, RATE, percent, PERCENT))
end

local function pmu_interrupts()
  return tonumber(guest:output "awk '/arm-pmu/ { print $2 }' /proc/interrupts")
end

t.test("the clock stands in for cycles where the kernel would lower its sample rate", function()
  set_limits(100000, 25)
  local said = guest:output("jitprof check native --event cycles -- " .. DEEP)
  t.contains(said, "perf_event_max_sample_rate is at most 5000")
  local before = pmu_interrupts()
  local bundle = machine:launch("native --event cycles", DEEP)
  t.equal({ bundle.manifest.event, bundle.manifest.unit }, { "cpu-clock", "nanoseconds" })
  t.truthy(captures.codes(bundle.manifest.notes)["event-replaced"])
  arm64.expect_rooted(bundle, 0.9)
  t.equal({ pmu_interrupts(), guest:output("cat " .. RATE) }, { before, "100000" })
end)

t.test("there, an event that a clock cannot stand in for is refused", function()
  set_limits(100000, 25)
  local result = guest:run("jitprof run native --event instructions -- " .. DEEP)
  t.equal(result.code, 3, result.stderr)
  t.contains(result.stderr, "perf_event_max_sample_rate is at most 5000")
end)

t.test("at the rate that it names, cycles have their known shares and the rate stays", function()
  set_limits(5000, 25)
  local pid = guest:start "/opt/bin/burn"
  local bundle = machine:capture("native --event cycles -F 2999 -d 0.8 --pid " .. pid)
  arm64.expect_shares(bundle, "heavy", "light")
  t.equal({ bundle.manifest.unit, bundle.manifest.reasons }, { "cycles", {} })
  t.equal(bundle.manifest.sampling.copier, "perf")
  t.equal(guest:output("cat " .. RATE), "5000")
end)

t.test("where the kernel does not time interrupts, BPF copies whole stacks", function()
  set_limits(100000, 0)
  local bundle = machine:launch("native --event cycles", DEEP)
  t.equal(bundle.manifest.sampling.copier, "bpf")
  arm64.expect_rooted(bundle, 0.9)
end)

t.test("a counter that is shared with others degrades the capture", function()
  set_limits(5000, 25)
  local pid = guest:start "/opt/bin/burn"
  local function reasons(scope)
    local line = ("native --event cycles -d 0.2 --scope %s --pid %d"):format(scope, pid)
    return captures.codes(machine:capture(line).manifest.reasons)
  end
  t.equal({ reasons "cgroup", reasons "threads" }, { {}, {} })
  local script = [[
    local target, counters = require("jitprof.process").open(%d), {}
    for index = 1, 20 do counters[index] = require("jitprof.perf").count(target, "cycles") end
    jp.print "ready"
    require("jitprof.task").sleep(600)]]
  guest:start(("jitprof eval '%s'"):format(script:format(pid)))
  t.truthy(reasons("threads")["counter-shared"])
end)

t.test("the BOLT loop samples cycles where that is safe, and else the clock", function()
  local script = [[
    local watch <close> = require("jitprof.bolt.collector").watch "/opt/bin/burn"
    local child <close> =
      require("jitprof.command").spawn({ "/opt/bin/burn" }, { stdout = "null", tied = true })
    local samples = 0
    require("jitprof.task").poll(30, 0.1, function()
      for _, count in pairs((watch:take())) do samples = samples + count end
      return samples >= 200
    end)
    jp.print(tostring(samples))]]
  for rate, uses_pmu in pairs { [100000] = false, [5000] = true } do
    set_limits(rate, 25)
    local before = pmu_interrupts()
    t.at_least(tonumber(guest:output(("jitprof eval '%s'"):format(script))), 200)
    t.equal(pmu_interrupts() - before >= 200, uses_pmu, rate)
    t.equal(tonumber(guest:output("cat " .. RATE)), rate)
  end
end)
