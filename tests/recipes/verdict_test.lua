-- "complete" must mean that the profile can be acted on without reading a note.
local captures = require "tests.support.captures"
local command = require "jitprof.command"
local findings = require "tests.support.findings"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local pod = require "tests.support.pod"
local system = require "jitprof.system"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local function reason(manifest, code)
  t.equal(manifest.verdict, "degraded")
  local found = t.truthy(findings.find(manifest.reasons, code), findings.codes(manifest.reasons))
  t.equal(type(found.remedy), "string", "the remedy")
  return found
end

local function report(...)
  local result = jitprof.run { "report", "--format", "json", ... }
  return assert(json.decode(result.stdout), result.stderr).manifest
end

local function stripped_burn()
  local program = captures.copy(workloads.burn, t.scratch() .. "/bare")
  t.equal(command.run({ "strip", program }).code, 0)
  return program
end

local function capture_cut_stacks()
  return jitprof.capture { "native", "--copier", "perf", "--", captures.shapes, "deep", 0.6, 2000 }
end

t.test("cut stacks degrade a capture, however few its samples", function()
  local bundle = capture_cut_stacks()
  t.at_most(bundle.manifest.samples.count, 99)
  t.contains(reason(bundle.manifest, "stacks-incomplete").message, "[truncated]")
end)

t.test("the remedy for missing frame pointers works", function()
  local started = workloads.start { captures.shapes .. "-no-fp", "deep", 60, 20 }
  local line = { "native", "--pid", started.pid, "-d", 0.5, "--unwind", "frame-pointer", "-F", 999 }
  local remedy = reason(jitprof.capture(line).manifest, "stacks-incomplete").remedy
  line[6], line[7] = remedy:match "^(%S+) (%S+)$"
  t.equal(jitprof.capture(line).manifest.verdict, "complete")
end)

t.test("a quarter without names degrades a capture", function()
  local program = captures.copy(workloads.burn, t.scratch() .. "/burn")
  t.equal(command.run({ "strip", "--strip-symbol=light", program }).code, 0)
  local bundle = jitprof.capture { "native", "-F", 999, "--", program, "--cpu-seconds", 1 }
  reason(bundle.manifest, "symbols-missing")
end)

t.test("short-lived processes have whole stacks from their exec to their exit", function()
  local loop = 'i=0; while [ $i -lt 600 ]; do "$0" --seconds 0; i=$((i+1)); done >/dev/null'
  local line = { "native", "--scope", "cgroup", "-F", 999, "--", "sh", "-c", loop, workloads.burn }
  local bundle = jitprof.capture(line)
  t.at_least(bundle.manifest.samples.count, 100)
  t.equal(findings.find(bundle.manifest.reasons, "stacks-incomplete"), nil)
end)

t.test("off the CPU, shares are of the time and not of the waits", function()
  t.need(system.uid() == 0, "root")
  local started = workloads.start { workloads.folder .. "/timeline", "hidden" }
  local manifest = jitprof.capture({ "offcpu", "--pid", started.pid, "-d", 0.5 }).manifest
  local unread
  for _, gap in ipairs(manifest.coverage.unrooted) do
    unread = gap.cause == "[broken: stack not copied]" and gap or unread
  end
  t.equal(unread.samples, 1)
  t.near(unread.fraction, manifest.samples.span_seconds / manifest.samples.blocked_seconds, 0.001)
  reason(manifest, "stacks-incomplete")
end)

t.test("a parent whose children do the work is not called idle", function()
  local started = workloads.start { workloads.burn, "children" }
  local line = { "native", "--pid", started.pid, "-d", 1, "-F", 999 }
  local manifest = jitprof.capture(line).manifest
  t.equal(findings.find(manifest.notes, "idle"), nil)
  table.insert(line, reason(manifest, "processes-unsampled").remedy)
  local followed = jitprof.capture(line)
  t.equal(findings.find(followed.manifest.reasons, "processes-unsampled"), nil)
  followed:expect_total("burn_round", { 0.95, 1 })
end)

t.test("a runtime's own recipe says when the rest of the pod is the busy part", function()
  local java = workloads.burn_java { idle = true }
  local script = '("$0" >/dev/null &); exec "$@"'
  local jvm = pod.start { command = { "sh", "-c", script, workloads.burn, table.unpack(java) } }
  local bundle = jitprof.capture { "hotspot", "--pod", jvm.name, "-d", 1 }
  reason(bundle.manifest, "processes-unsampled")
end)

t.test("an interpreter whose frames are not read is never complete", function()
  local loop = "my $end = time + 2; my $x = 0; while (time < $end) { $x += $_ for 1 .. 1000 }"
  local bundle = jitprof.capture { "auto", "--", workloads.program "perl", "-e", loop }
  t.contains(reason(bundle.manifest, "frames-unread").message, "Perl")
end)

for _, case in ipairs {
  { "Ruby", "ruby", "-e", "puts 'ready'; $stdout.flush; loop { (1..1000).sum { |x| x } }" },
  { "Lua", "lua5.4", "-e", "print 'ready' io.flush() while true do end" },
  { "Lua", "luajit", "-e", "print 'ready' io.flush() while true do end" },
} do
  t.test(("the verdict says whose frames are missing in %s"):format(case[2]), function()
    local running = workloads.start { workloads.program(case[2]), table.unpack(case, 3) }
    local bundle = jitprof.sample(100, { "auto", "--pid", running.pid })
    t.contains(reason(bundle.manifest, "frames-unread").message, case[1])
  end)
end

t.test("virtual threads whose frozen frames are not copied are not complete", function()
  local folder = t.scratch()
  fs.write(
    folder .. "/Yielding.java",
    [[
    public class Yielding {
      static volatile long sink = 1;
      static long heavy(long x) { for (int i = 0; i < 30000; i++) x ^= x << 13 ^ i; return x; }
      static void descend(int depth) {
        if (depth > 0) descend(depth - 1);
        else for (;;) { sink = heavy(sink); Thread.yield(); }
      }
      public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 50; i++) Thread.startVirtualThread(() -> descend(30));
        Thread.sleep(500);
        System.out.println("ready");
        Thread.sleep(60000);
      }
    }]]
  )
  local jvm = workloads.start { workloads.java(21), folder .. "/Yielding.java" }
  local line = { "hotspot", "--pid", jvm.pid, "-d", 1, "-F", 999, "--copier", "perf" }
  reason(jitprof.capture(line).manifest, "stacks-incomplete")
end)

t.test("a file from perf is judged by the same rule", function()
  local function record(program, ...)
    local path = t.scratch() .. "/perf.data"
    local line = { "record", "-e", "cpu-clock:u", "-o", path, ... }
    table.move({ "--", program, "--cpu-seconds", "0.5" }, 1, 4, #line + 1, line)
    captures.perf(table.unpack(line))
    return report(path)
  end
  t.equal(record(workloads.burn, "-g").verdict, "complete")
  reason(record(workloads.burn), "stacks-incomplete")
  reason(record(stripped_burn(), "-g"), "symbols-missing")
end)

t.test("a stored bundle is judged by its samples, and not by its manifest", function()
  local bundle = capture_cut_stacks()
  bundle.manifest.verdict, bundle.manifest.reasons = "complete", json.array()
  bundle.manifest.coverage.rooted = 1
  fs.write(bundle.path .. "/manifest.json", json.encode(bundle.manifest))
  local sums =
    "sha256sum $(ls | grep -v SHA256SUMS | LC_ALL=C sort) >../sums && mv ../sums SHA256SUMS"
  t.equal(command.run({ "sh", "-c", sums }, { cwd = bundle.path }).code, 0)
  reason(report(bundle.path), "stacks-incomplete")
end)
