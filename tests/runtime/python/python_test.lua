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
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local NEARLY_ALL = { 0.97, 1 }

local function start(interpreter, ...)
  t.need(system.uid() == 0, "root, for BPF")
  return workloads.start(python.scene(interpreter, ...))
end

local function sample(count, running, ...)
  local arguments = { "python", "--pid", running.pid, ... }
  local bundle = jitprof.sample(count, jitprof.with_defaults(arguments, { ["-F"] = 1999 }))
  running.stop()
  return bundle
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
    local bundle = sample(400, start(interpreter, "threads"), "--lines", "-F", 999)
    expect_share(bundle, "_bootstrap:%d+;.*;scenes%.[^;]+;scenes%.spin:12;", { 0.8, 1 })
    expect_within(bundle, "scenes%.shares", "^the thread with a very long name é;.*scenes%.shares")
    t.at_least(matching(bundle, "scenes%.働く:%d+;scenes%.spin"), 1)
    t.equal(matching(bundle, "^the thread.*働く"), 0)
  end)
end

t.test("a pod shows its known shares, with qualified names", function()
  local started =
    pod.start { command = python.scene(python.DEBIAN, "shares"), binds = { python.folder } }
  local bundle = jitprof.sample(
    1000,
    { "auto", "--pod", started.name, "-F", 1999 },
    { pid = started.pid }
  )
  t.equal(bundle.manifest.target.runtime, "python")
  t.equal(findings.find(bundle.manifest.reasons, "frames-unread"), nil)
  bundle:expect_total("scenes.Shop.heavy", { 0.72, 0.78 }) -- small numbers cost a little less
  bundle:expect_self("scenes.spin", { 0.9, 1 })
  t.contains(fs.read(bundle.path .. "/symbols.tsv"), python.folder .. "/scenes.py")
  local version = command.run({ python.DEBIAN, "-V" }).stdout:match "3[%d.]+"
  t.equal(jitprof.listed(started.pid).runtime_version, version)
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
    expect_within(bundle, "made_for_" .. name, "%." .. name .. ";[^;]+;<string>.made_for_" .. name)
  end
  t.equal(matching(bundle, "%.even;.*made_for_uneven"), 0)
  t.equal(matching(bundle, "%.uneven;.*made_for_even"), 0)
  expect_share(bundle, "made_for_", { 0.7, 1 })
end)

t.test("a deep recursion is whole, and a deeper one says that it is cut", function()
  local whole = sample(100, start(python.DEBIAN, "deep", "900"), "-F", 199)
  local count, all = whole:count(function(frames)
    return select(2, table.concat(frames, ";"):gsub("scenes%.descend", "")) == 901
  end)
  t.share(count, all, { 0.9, 1 })
  captures.expect_coverage(whole.manifest, "rooted", NEARLY_ALL)
  local cut = sample(100, start(python.DEBIAN, "deep", "5000"), "-F", 199)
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

t.test("a library in Go stands under its Python caller, and both have all their frames", function()
  local library = workloads.folder .. "/go/libcgo-new.so"
  t.need(fs.stat(library), "Go")
  local bundle = sample(300, start(python.DEBIAN, "calls_go", library))
  local whole = ";__libc_start_main.*;scenes%.calls_go;.*;c_outer;CalledBack;.*;main%.spin;"
  expect_within(bundle, ";main%.spin;", whole)
  captures.expect_coverage(bundle.manifest, "rooted", NEARLY_ALL)
end)

t.test("a second mapping of the interpreter's code does not hide its frames", function()
  local bundle = sample(100, start(python.DEBIAN, "remaps"))
  expect_share(bundle, ";scenes%.remaps;scenes%.shares;", NEARLY_ALL)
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
  local path, stop = t.scratch() .. "/bundle", t.scratch() .. "/stop"
  local line =
    { "run", "auto", "-o", path, "--", table.unpack(python.scene(python.DEBIAN, "until", stop)) }
  local run = jitprof.start(line)
  -- The first frames come once jitprof has seen the interpreter, however late that is.
  task.poll(60, 0.05, function()
    return command.run({ "grep", "-rqF", "scenes.spin", path }).code == 0
  end)
  fs.write(stop, "")
  t.equal(run.wait().code, 0)
  local bundle = jitprof.bundle(path)
  t.equal(bundle.manifest.target.runtime, "python")
  t.contains(bundle:folded(), ";scenes.<module>;scenes.until;scenes.spin")
end)

t.test("offcpu shows who waits", function()
  local waiting = start(python.DEBIAN, "waits")
  local folded = jitprof.capture_lines(20, waiting, { "offcpu", "--pid", waiting.pid }):folded()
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
