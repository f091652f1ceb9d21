local captures = require "tests.support.captures"
local command = require "jitprof.command"
local jitprof = require "tests.support.jitprof"
local perf = require "jitprof.perf"
local process = require "jitprof.process"
local system = require "jitprof.system"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local EVENTS = workloads.folder .. "/events"

local function capture(event)
  t.need(system.uid() == 0, "root")
  local bundle = jitprof.capture { "native", "--event", event, "-F", 9999, "--", EVENTS }
  t.equal({ bundle.manifest.kind, bundle.manifest.unit }, { "event", "events" })
  t.equal(bundle.manifest.samples.count, captures.perf_sample_count(bundle))
  return bundle
end

-- Returns the events in a perf.data, its samples, and how many equal samples would tell as much.
-- The kernel varies the events that a sample stands for, as it aims at a frequency.
local function sum_periods(path)
  local events, samples, squares = 0, 0, 0
  for digits in captures.perf("script", "-G", "-F", "period", "-i", path):gmatch "%d+" do
    local period = tonumber(digits)
    events, samples, squares = events + period, samples + 1, squares + period ^ 2
  end
  return events, samples, math.floor(events ^ 2 / squares)
end

t.test("page faults are charged to the code that causes them", function()
  local bundle = capture "Faults"
  t.equal(bundle.manifest.event, "page-faults")
  local _, _, draws = sum_periods(bundle.path .. "/perf.data")
  -- The program's start has some faults too.
  t.share(bundle:self_share "touch_three" * draws, draws, { 0.73, 0.75 })
  t.share(bundle:self_share "touch_one" * draws, draws, { 0.24, 0.25 })
  t.contains(bundle.stdout, "of page-faults")
end)

t.test("context switches and tracepoints have whole stacks", function()
  t.at_least(capture("context-switches"):total_share "main", 0.95)
  local bundle = capture "syscalls:sys_enter_getppid"
  t.equal(bundle:total_share "ask_parent", 1)
  t.near(bundle:total_count "ask_parent", 1000, 50, "the calls that the samples stand for")
  t.equal(bundle.manifest.sampling.copier, "perf")
  t.contains(bundle.manifest.sampling.copier_problem, "tracepoint")
end)

t.test("a wrong event is wrong usage, and one of the kernel's needs privilege", function()
  local result = jitprof.run { "run", "native", "--event", "page-fault", "--", "true" }
  t.equal(result.code, 2)
  t.contains(result.stderr, "page-faults")
  t.equal(jitprof.run({ "run", "native", "--event", "sched:../none", "--", "true" }).code, 2)
  t.need(system.uid() == 0, "root")
  result = jitprof.run(
    { "run", "native", "--event", "sched:sched_switch", "--", "true" },
    { user = 65534 }
  )
  t.equal(result.code, 3)
end)

t.test("a counter counts every event", function()
  t.need(system.uid() == 0, "root")
  local child <close> = command.spawn({ EVENTS }, { paused = true })
  local faults <close> = perf.count(process.open(child.pid), "page-faults")
  local calls <close> = perf.count(process.open(child.pid), "syscalls:sys_enter_getppid")
  child:release()
  child:wait()
  t.near(faults:read(), 4200, 200)
  t.equal({ calls:read() }, { 1000, 1 })
end)

t.test("folded stacks count events, as perf sums their periods", function()
  t.need(system.uid() == 0, "root")
  local recorded = t.scratch() .. "/perf.data"
  captures.perf("record", "-q", "-e", "page-faults", "-F", "99", "-o", recorded, EVENTS)
  local own = jitprof.capture { "native", "--event", "page-faults", "--", EVENTS }
  for input, data in pairs { [own.path] = own.path .. "/perf.data", [recorded] = recorded } do
    local folded, events, samples = 0, sum_periods(data)
    for count in jitprof.run({ "report", input, "--format", "folded" }).stdout:gmatch " (%d+)\n" do
      folded = folded + tonumber(count)
    end
    t.truthy(events > samples, "some samples stand for several faults")
    t.equal(folded, events, input)
  end
end)
