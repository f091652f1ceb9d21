-- Real interpreters, on the scenes of tests/workloads/python/scenes.py.
local captures = require "tests.support.captures"
local command = require "jitprof.command"
local findings = require "tests.support.findings"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local pod = require "tests.support.pod"
local python = require "tests.support.python"
local system = require "jitprof.system"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local NEARLY_ALL = { 0.97, 1 }

local function start(interpreter, ...)
  t.need(system.uid() == 0, "root, for BPF")
  return workloads.start(python.scene(interpreter, ...))
end

local function sample(count, running, ...)
  return jitprof.sample(count, { "python", "--pid", running.pid, ... })
end

-- The samples whose "thread;root;...;leaf;" matches, and all samples.
local function matching(bundle, pattern)
  local found, all = 0, 0
  for path, count in bundle:folded():gmatch "([^\n]*) (%d+)\n" do
    all = all + tonumber(count)
    found = found + ((path .. ";"):find(pattern) and tonumber(count) or 0)
  end
  return found, all
end

local function expect_share(bundle, pattern, expected)
  local found, all = matching(bundle, pattern)
  t.share(found, all, expected, pattern)
end

-- Some samples match `part`, and they also match `whole`. One in a hundred may have a stated gap.
local function expect_within(bundle, part, whole)
  local count = matching(bundle, part)
  t.at_least(count, 1, part)
  t.share(matching(bundle, whole), count, { 0.99, 1 }, whole)
end

local function activities(bundle)
  local report = json.decode(jitprof.run({ "report", bundle.path, "--format", "json" }).stdout)
  local shares = {}
  for _, each in ipairs(report.activities) do
    shares[each.name] = each.share
  end
  return shares
end

for _, interpreter in ipairs(python.all) do
  t.test(interpreter .. ": Python and native frames are in their true order", function()
    local bundle = sample(500, start(interpreter, "mixed"))
    local version = command.run({ interpreter, "-V" }).stdout:match "3%.%d+"
    t.equal(bundle.manifest.target.runtime_version:match "3%.%d+", version)
    captures.expect_coverage(bundle.manifest, "rooted", NEARLY_ALL)
    expect_share(bundle, ";scenes%.<module>;scenes%.mixed;", NEARLY_ALL)
    expect_within(bundle, "scenes%.rank", "scenes%.mixed;[^;]*sorted.-;scenes%.rank;")
    expect_within(bundle, "scenes%.numbers", "scenes%.mixed;[^;]*next%]?;scenes%.numbers;")
    expect_within(bundle, "scenes.*;deflate;", "scenes%.squeeze;[^;]*compress.-;deflate;")
    t.equal(matching(bundle, "scenes.*_PyEval_EvalFrame"), 0)
  end)

  t.test(interpreter .. ": a call that is half made leaves its callers right", function()
    local bundle = sample(2000, start(interpreter, "flickers"), "-F", 3999)
    expect_share(bundle, "scenes%.<module>;scenes%.flickers;", { 0.995, 1 })
    t.equal(matching(bundle, "scenes%.identity;.*scenes"), 0)
  end)

  t.test(interpreter .. ": threads have their names, and frames from their start", function()
    local bundle = sample(400, start(interpreter, "threads"), "--lines")
    expect_share(bundle, "_bootstrap:%d+;.*;scenes%.[^;]+;scenes%.spin:12;", { 0.8, 1 })
    expect_within(bundle, "scenes%.shares", "^the thread with a very long name é;.*scenes%.shares")
    t.at_least(matching(bundle, "scenes%.働く:%d+;scenes%.spin"), 1)
    t.equal(matching(bundle, "^the thread.*働く"), 0)
  end)
end

t.test("a pod shows its known shares, with qualified names", function()
  local started =
    pod.start { command = python.scene(python.DEBIAN, "shares"), binds = { python.folder } }
  local bundle = jitprof.sample(1000, { "auto", "--pod", started.name }, { pid = started.pid })
  t.equal(bundle.manifest.target.runtime, "python")
  t.equal(findings.find(bundle.manifest.reasons, "frames-unread"), nil)
  bundle:expect_total("scenes.Shop.heavy", { 0.72, 0.78 }) -- small numbers cost a little less
  bundle:expect_self("scenes.spin", { 0.9, 1 })
  t.contains(fs.read(bundle.path .. "/symbols.tsv"), python.folder .. "/scenes.py")
  local version = command.run({ python.DEBIAN, "-V" }).stdout:match "3[%d.]+"
  t.contains(jitprof.run({ "ps" }).stdout:match("[^\n]*" .. started.pid .. " [^\n]*"), version)
end)

t.test("workers that a pod forks have frames, though they live for milliseconds", function()
  local started =
    pod.start { command = python.scene(python.DEBIAN, "forks"), binds = { python.folder } }
  local bundle = jitprof.sample(500, { "python", "--pod", started.name }, { pid = started.pid })
  t.at_least(#bundle.manifest.processes, 5)
  expect_share(bundle, ";scenes%.forks;scenes%.child;scenes%.spin;", { 0.3, 1 })
  expect_share(bundle, "_PyEval_EvalFrame", { 0, 0.01 })
end)

t.test("code at a reused address never has the name of what was there before", function()
  local bundle = sample(600, start(python.DEBIAN, "reuse"))
  for _, name in ipairs { "even", "uneven" } do
    local count = matching(bundle, "made_for_" .. name)
    t.at_least(count, 1)
    t.equal(matching(bundle, "%." .. name .. ";[^;]+;<string>.made_for_" .. name), count)
  end
  expect_share(bundle, "made_for_", { 0.7, 1 })
end)

t.test("a deep recursion is whole, and a deeper one says that it is cut", function()
  local whole = sample(50, start(python.DEBIAN, "deep", "900"), "-F", 199)
  local count, all = whole:count(function(frames)
    return select(2, table.concat(frames, ";"):gsub("scenes%.descend", "")) == 901
  end)
  t.share(count, all, { 0.9, 1 })
  captures.expect_coverage(whole.manifest, "rooted", NEARLY_ALL)
  local cut = sample(30, start(python.DEBIAN, "deep", "5000"), "-F", 99)
  expect_share(cut, "^[^;]*;%[truncated%];scenes%.descend;.*;scenes%.spin;", { 0.9, 1 })
  t.truthy(findings.find(cut.manifest.reasons, "stacks-incomplete"))
end)

t.test("the collector is told apart, with symbols and without", function()
  for _, interpreter in ipairs { python.DEBIAN, python.all[2] } do
    local bundle = sample(200, start(interpreter, "collects"))
    expect_share(bundle, ";scenes%.collects;.*%[garbage collection%];", { 0.9, 1 })
    t.at_least(activities(bundle).gc, 0.5)
  end
end)

t.test("an embedded interpreter's frames stand on its host's", function()
  t.need(system.uid() == 0, "root, for BPF")
  local script = python.folder .. "/scenes.py"
  local host = { workloads.folder .. "/python_host", "libpython3.11.so.1.0", script, "shares" }
  local bundle = sample(200, workloads.start(host))
  expect_share(bundle, ";main;serve_scripts[^;]*;scenes%.<module>;scenes%.shares;", NEARLY_ALL)
end)

t.test("the trampolines of -X perf are passed", function()
  local argv = python.scene(python.all[4], "mixed")
  table.insert(argv, 2, "-Xperf")
  local started = pod.start { command = argv, binds = { python.folder } }
  local bundle = sample(200, started)
  expect_share(bundle, "__libc_start_main.*;scenes%.<module>;scenes%.mixed;", NEARLY_ALL)
end)

t.test("a command has frames", function()
  t.need(system.uid() == 0, "root, for BPF")
  local script = "import time\ndef work():\n while time.process_time() < 0.8: pass\nwork()"
  local bundle = jitprof.capture { "auto", "-F", 499, "--", python.DEBIAN, "-c", script }
  t.equal(bundle.manifest.target.runtime, "python")
  bundle:expect_total("<string>.work", { 0.5, 1 }) -- on a busy machine the plan may come late
end)

t.test("offcpu shows who waits", function()
  local run = { "offcpu", "--pid", start(python.DEBIAN, "waits").pid, "-d", 1 }
  local folded = jitprof.capture(run):folded()
  t.contains(folded, "scenes.waits;scenes.nap;[built-in sleep];")
end)

local function expect_unread(bundle)
  t.equal(bundle.manifest.verdict, "degraded")
  t.equal(matching(bundle, "scenes"), 0)
  local reason = findings.find(bundle.manifest.reasons, "frames-unread")
  t.contains(reason.message, "Python")
  return reason
end

t.test("without BPF there are no Python frames, and the verdict says so", function()
  local running = workloads.start(python.scene(python.DEBIAN, "shares"))
  t.contains(expect_unread(sample(100, running, "--copier", "perf")).remedy, "--copier perf")
end)

-- A copy of Debian's interpreter that claims another version stands in for a future one.
local CLAIM_3_99 = [[
import ctypes, shutil, sys
address = ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "Py_Version"))
for fields in map(str.split, open("/proc/self/maps")):
    start, end = (int(part, 16) for part in fields[0].split("-"))
    if start <= address < end:
        with open(shutil.copy(sys.executable, sys.argv[1]), "r+b") as copy:
            copy.seek(int(fields[2], 16) + address - start + 2)
            copy.write(bytes([99]))
]]

t.test("a version that is not known is not read, and the verdict says so", function()
  local future = t.scratch() .. "/python3"
  t.equal(command.run({ python.DEBIAN, "-c", CLAIM_3_99, future }).code, 0)
  local running = workloads.start(python.scene(future, "shares"))
  local checked = jitprof.run { "check", "python", "--pid", running.pid }
  t.contains(checked.stdout .. checked.stderr, "3.99")
  t.contains(expect_unread(sample(100, running)).message, "3.99")
end)
