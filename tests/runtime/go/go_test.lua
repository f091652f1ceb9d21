-- Go programs of tests/workloads/go, built by two releases, and servers as they are shipped.
local captures = require "tests.support.captures"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local pod = require "tests.support.pod"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local MAIN = ";runtime.goexit;runtime.main;main.main;"
local BACK_IN_GO = "c_outer;CalledBack;crosscall2;runtime.cgocallback;"
local RELEASES = { old = "1.19", new = "1.26" }

local function program(name, release)
  local path = ("%s/go/%s-%s"):format(workloads.folder, name, release)
  t.need(fs.stat(path), "Go " .. RELEASES[release])
  return path
end

local function sample_for(samples, argv, ...)
  local running = workloads.start(argv)
  local bundle = jitprof.sample(samples, { "auto", "--pid", running.pid, "-F", 1999, ... })
  running.stop()
  return bundle
end

local function sample(argv, ...)
  return sample_for(400, argv, ...)
end

-- The samples whose stack has all of the parts, and all samples.
local function count(bundle, ...)
  local parts = { ... }
  return bundle:count(function(frames)
    local stack = ";" .. table.concat(frames, ";") .. ";"
    for _, part in ipairs(parts) do
      if not stack:find(part, 1, true) then
        return false
      end
    end
    return true
  end)
end

-- Stacks with `part` must be common. Each has `callers` too, or else states its gap, which is rare.
local function expect_under(bundle, part, callers)
  local found, right = count(bundle, part), count(bundle, part, callers)
  t.equal(right + count(bundle, part, ";[") - count(bundle, part, callers, ";["), found, part)
  t.share(right, found, { 0.95, 1 }, callers)
end

local function line_of(name)
  local source = assert(fs.read "tests/workloads/go/scenes.go")
  return select(2, source:sub(1, (source:find("// the line of " .. name))):gsub("\n", "")) + 1
end

local function copy_of(path)
  local copy = t.scratch() .. "/server"
  t.equal(command.run({ "cp", path, copy }).code, 0)
  return copy
end

for release, version in pairs(RELEASES) do
  local function test(title, fn)
    t.test(("Go %s: %s"):format(version, title), fn)
  end

  local function scene(name, ...)
    return sample({ program("scenes", release), name }, ...)
  end

  test("a stripped program has names, inlined calls and lines, also once it is gone", function()
    local path = copy_of(program("scenes", release))
    local bundle = sample({ path, "inlined" }, "--lines")
    assert(os.remove(path))
    local calls = (";main.inlined:%d;main.outer:%d;main.inner:%d;main.spin:"):format(
      line_of "inlined",
      line_of "outer",
      line_of "inner"
    )
    expect_under(bundle, ";main.spin:", calls)
    t.equal(bundle.manifest.target.runtime, "go")
    t.equal(bundle.manifest.target.runtime_version:match "%d+%.%d+", version)
    captures.expect_coverage(bundle.manifest, "rooted", { 0.97, 1 })
  end)

  test("the collector and a growing stack stand under their goroutines", function()
    local worker = ";runtime.gcBgMarkWorker;runtime.systemstack;"
    expect_under(scene "collect", ";runtime.gcBgMarkWorker.func2;", worker)
    expect_under(scene "grow", ";runtime.copystack;", ";runtime.goexit;")
  end)

  test("the vDSO and a signal's handler stand under the code that ran", function()
    expect_under(scene "clock", ";time.now;", MAIN .. "main.clock;time.Now;")
    -- The handler has only a sixth of the samples, and may also find a thread in the scheduler.
    local bundle = sample_for(1000, { program("scenes", release), "signalled" })
    local handled = count(bundle, ";runtime.sigtramp;")
    t.share(count(bundle, MAIN .. "main.signalled;", ";runtime.sigtramp;"), handled, { 0.9, 1 })
  end)

  test("Go and C call each other", function()
    for name, root in pairs {
      cgo = MAIN .. "main._Cfunc_c_outer;runtime.cgocall;runtime.asmcgocall;",
      host = ";main;",
    } do
      local bundle = sample { program(name, release) }
      expect_under(bundle, ";c_outer;c_spin;", root .. "c_outer;c_spin;")
      expect_under(bundle, ";main.spin;", root .. BACK_IN_GO)
      expect_under(bundle, ";runtime.asmcgocall;c_spin;", root .. BACK_IN_GO)
    end
  end)

  test("frame pointers give the system stack no false caller", function()
    local bundle = scene("collect", "--unwind", "frame-pointer")
    local caller = release == "old" and "[skipped frames]" or "runtime.gcBgMarkWorker"
    local switch = ";runtime.systemstack;runtime.gcBgMarkWorker.func2;"
    expect_under(bundle, switch, ";" .. caller .. switch)
    for _, stack in ipairs(bundle:stacks()) do
      local text = table.concat(stack.frames, ";")
      t.lacks(text, ";runtime.mstart;")
      t.lacks(text, ";runtime.mcall;")
    end
  end)
end

t.test("without BPF the goroutine of C code is said to be missing", function()
  local bundle = sample({ program("cgo", "new") }, "--copier", "perf")
  expect_under(bundle, ";c_outer;c_spin;", ";[Go frames missing];runtime.asmcgocall;c_outer;")
  expect_under(bundle, ";main.spin;", ";[native frames missing];runtime.cgocallback;")
  t.contains(captures.codes(bundle.manifest.reasons)["stacks-incomplete"].remedy, "--copier")
end)

t.test("the collector's time is told from the application's", function()
  for name, activity in pairs { collect = "gc", shares = "application" } do
    local bundle = sample { program("scenes", "new"), name }
    local report = jitprof.run { "report", bundle.path, "--format", "json" }
    local samples = {}
    for _, row in ipairs(json.decode(report.stdout).activities) do
      samples[row.name] = row.samples
    end
    local all = bundle.manifest.samples.count
    if name == "collect" then
      t.at_least(samples.gc + (samples.kernel or 0), (count(bundle, ";runtime.gcDrain;")), activity)
      t.at_least(samples.runtime, 1)
    else
      t.share(samples.application, all, { 0.8, 1 }, activity)
    end
  end
end)

t.test("ps, check, native, top and offcpu know a stripped program in a pod", function()
  local busy = pod.start { command = { program("scenes", "new"), "shares" } }
  local listed = jitprof.listed(busy.pid)
  t.equal({ listed.runtime, listed.runtime_version:match "%d+%.%d+" }, { "go", "1.26" })
  t.contains(jitprof.run({ "check", "go", "--pod", busy.name }).stdout, "go 1.26")
  jitprof.expect_in_top("main.spin", "--pod", busy.name)
  local bundle = jitprof.sample(1000, { "native", "--pid", busy.pid, "-F", 1999 })
  local heavy, light = count(bundle, ";main.heavy;main.spin;"), count(bundle, ";main.light;")
  t.share(heavy, heavy + light, 0.75)
  t.equal(captures.codes(bundle.manifest.reasons)["frames-unread"], nil)
  busy.stop()

  local idle = pod.start { command = { program("scenes", "new"), "nap" } }
  bundle = jitprof.capture_lines(20, idle, { "offcpu", "--pod", idle.name })
  t.at_least(count(bundle, MAIN .. "main.nap;syscall.Nanosleep;"), 1)
end)

t.test("--with-binaries keeps a Go program, and perf finds its instructions", function()
  local path = program("cgo", "new")
  local bundle = sample({ path }, "--with-binaries")
  local folder = bundle.path .. "/binaries"
  t.truthy(fs.stat(folder .. path))
  local perf = workloads.program "perf"
  local line = { perf, "script", "-i", bundle.path .. "/perf.data", "--symfs", folder }
  table.move({ "-G", "-F", "ip,sym" }, 1, 3, #line + 1, line)
  t.contains(command.run(line).stdout, "main.spin")
end)

-- A stand-in for a later release: the section in which the table's parts are listed is renamed.
t.test("a program whose table is not understood makes the verdict say so", function()
  local path = copy_of(program("scenes", "new"))
  local renamed = command.run { "sed", "-i", "s/\\.go\\.module/.go.future/", path }
  t.equal(renamed.code, 0)
  -- No stack has a known end, so the copies are large. The ring holds this many of them.
  local bundle = sample_for(100, { path, "shares" })
  t.contains(captures.codes(bundle.manifest.reasons)["frames-unread"].message, "Go")
end)

t.test("etcd, stripped, is named by the oldest format of the table", function()
  local shipped, path = workloads.tools .. "/kube/bin/etcd", t.scratch() .. "/etcd"
  t.need(fs.stat(shipped), "etcd")
  t.equal(command.run({ "strip", "-o", path, shipped }).code, 0)
  -- Each start has less than one sample in the inlined call that is looked for.
  local again = 'for _ in $(seq 90); do "$0" --version; done'
  local bundle = jitprof.capture { "auto", "-F", 2999, "--", "sh", "-c", again, path }
  expect_under(bundle, ";runtime.doInit;", ";runtime.goexit;runtime.main;")
  t.at_least(count(bundle, ";regexp.MustCompile;regexp.Compile;regexp.compile;"), 1, "inlined")
end)
