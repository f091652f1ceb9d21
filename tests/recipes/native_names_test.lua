local captures = require "tests.support.captures"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local system = require "jitprof.system"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local function sample(pid)
  return jitprof.sample(700, { "native", "--unwind", "frame-pointer", "--pid", pid })
end

local function launch(...)
  return jitprof.capture { "native", "--unwind", "frame-pointer", "-F", 999, "--", ... }
end

local function report(bundle)
  return assert(json.decode(jitprof.run({ "report", bundle.path, "--format", "json" }).stdout))
end

t.test("a deleted program is named, and not from the file that replaced it", function()
  local program = captures.copy(workloads.burn, t.scratch() .. "/burn")
  local started = workloads.start { program }
  fs.remove(program)
  captures.copy(captures.shapes, program)
  sample(started.pid):expect_self("heavy", captures.HEAVY)
end)

t.test("a program in a chroot is named", function()
  t.need(system.uid() == 0, "root")
  local jail = t.scratch()
  for library in command.run({ "ldd", workloads.burn }).stdout:gmatch "(/%S+) %(" do
    t.equal(command.run({ "cp", "--parents", "-L", library, jail }).code, 0)
  end
  captures.copy(workloads.burn, jail .. "/jailed")
  local chroot = workloads.program "chroot"
  sample(workloads.start({ chroot, jail, "/jailed" }).pid):expect_self("heavy", captures.HEAVY)
  launch(chroot, jail, "/jailed", "--cpu-seconds", 0.7):expect_self("heavy", captures.HEAVY)
end)

t.test("a library loaded in mid-capture is named", function()
  local hottest = report(
    launch(workloads.burn, "--cpu-seconds", 1, "dlopen", workloads.libburn, 300)
  ).functions[1]
  t.equal({ hottest.name, hottest.module }, { "heavy", "libburn.so" })
end)

t.test("exec starts a new process with names of its own", function()
  local bundle = launch(captures.shapes, "exec", 0.5, workloads.burn, "--cpu-seconds", 0.5)
  local folded = "\n" .. bundle:folded()
  t.truthy(folded:find "\nshapes;[^\n]*main;spin %d")
  t.truthy(folded:find "\nburn;[^\n]*burn_round;heavy %d")
  t.equal(folded:find "\nburn;[^\n]*;spin[; ]", nil)
end)

t.test("kernel frames are named, and the split says kernel", function()
  t.need(system.uid() == 0, "root")
  local bundle = launch(captures.shapes, "kernel", 0.7)
  bundle:expect_total("vfs_read", { 0.95, 1 })
  t.at_least(report(bundle).samples.kernel_share, 0.9)
  t.truthy(jitprof.run({ "report", bundle.path }).stdout:find "%d%% user, [19]%d+%.%d%% kernel")
end)

t.test("time in the vDSO is charged to it", function()
  local share = 0
  for _, row in ipairs(report(launch(captures.shapes, "clock", 0.7)).functions) do
    share = share + ((row.module == "vdso" or row.kind == "kernel") and row.self or 0)
  end
  t.at_least(share, 0.5)
end)

t.test("a chain at the kernel's limit is marked as truncated, and is not rooted", function()
  local bundle = launch(captures.shapes, "deep", 0.5, 2000)
  bundle:expect_total("[truncated]", { 0.98, 1 })
  captures.expect_coverage(bundle.manifest, "rooted", { 0, 0.02 })
  t.equal(bundle.manifest.coverage.unrooted[1].cause, "[truncated]")
  t.contains(
    fs.read(("%s/perf-%d.map"):format(bundle.path, bundle.manifest.target.pid)),
    " [truncated]\n"
  )
end)

t.test("a process whose first thread has exited is named", function()
  local started = workloads.start { captures.shapes, "thread", 30 }
  t.truthy(task.poll(30, 0.02, function()
    return fs.read(("/proc/%d/stat"):format(started.pid)):find "%) Z "
  end))
  sample(started.pid):expect_self("spin", { 0.95, 1 })
end)

t.test("stripped code stays unnamed, and the verdict says so", function()
  local program = captures.copy(workloads.burn, t.scratch() .. "/bare")
  t.equal(command.run({ "strip", program }).code, 0)
  local bundle = launch(program, "--cpu-seconds", 0.7)
  captures.expect_coverage(bundle.manifest, "named", { 0, 0.02 })
  t.truthy(bundle:folded():find ";%[unknown bare%+0x%x+%] %d")
  t.contains(captures.codes(bundle.manifest.reasons)["symbols-missing"].message, "bare")
end)

t.test("a name with control characters and semicolons stays text", function()
  local bundle =
    launch(captures.copy(workloads.burn, t.scratch() .. "/a;b\27[2J\n\255"), "--cpu-seconds", 0.3)
  t.contains(bundle:folded(), "a:b\\x1b[2J\\n\\xff;")
  t.equal((bundle.stdout .. bundle.stderr):find "[\27\255]", nil)
  t.truthy(utf8.len(assert(fs.read(bundle.path .. "/symbols.tsv"))))
end)
