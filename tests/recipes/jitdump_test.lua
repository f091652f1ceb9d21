local captures = require "tests.support.captures"
local findings = require "tests.support.findings"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local pod = require "tests.support.pod"
local system = require "jitprof.system"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local function with_dump(seconds)
  return workloads.burn_node { flags = { "--perf-prof" }, seconds = seconds }
end

-- Node.js writes its dump out when it exits, so these captures last until then.
local function expect_named_in_time(bundle, from)
  t.at_least(bundle:self_share "heavy" + bundle:self_share "light", 0.6)
  t.equal(findings.find(bundle.manifest.notes, "jitdump-untimed"), nil)
  local rows = assert(fs.read(bundle.path .. "/symbols.tsv"))
  local since, settled = rows:match "\n%d+\t%w+\t%w+\t(%d+)\t(%d+)\t[^\n]*\theavy "
  t.equal(since, settled)
  t.at_least(tonumber(since), from)
  t.at_most(tonumber(since), task.now())
end

t.test("node --perf-prof as a command is named from its dump", function()
  local from = task.now()
  local line = { "auto", "--mode=perfmap", "-F", 999, "--", table.unpack(with_dump(1.5)) }
  expect_named_in_time(jitprof.capture(line, { cwd = t.scratch() }), from)
end)

t.test("a deleted dump in a pod is followed", function()
  local from = task.now()
  local started = pod.start { command = with_dump(3), cwd = "/tmp" }
  fs.remove(("/proc/%d/root/tmp/jit-1.dump"):format(started.pid))
  expect_named_in_time(
    jitprof.capture { "node", "--mode=perfmap", "--pod", started.name, "-F", 999, "-d", 20 },
    from
  )
end)

t.test("the stamps of a process in a time namespace are put on the capture's clock", function()
  t.need(system.uid() == 0, "root")
  local from = task.now()
  local line = {
    "node",
    "--mode=perfmap",
    "-F",
    999,
    "--",
    "unshare",
    "-Tf",
    "--monotonic",
    86400,
    table.unpack(with_dump(1.5)),
  }
  expect_named_in_time(jitprof.capture(line, { cwd = t.scratch() }), from)
end)

-- A stand-in for a runtime's writer: the command holds a dump with one name for all memory open.
local function start_with_dump(name, argv)
  local folder = t.scratch()
  local header = string.pack("<I4I4I4I4I4I4I8I8", 0x4a695444, 1, 40, 62, 0, 0, 0, 1)
  local load = string.pack("<I8I8I8I8I8z", 0, 0x1000, 0x1000, 0x7fffffffe000, 0, name)
  fs.write(folder .. "/dump", header .. string.pack("<I4I4I8", 0, 16 + #load, 5) .. load)
  local script = 'cd "$0" && mv dump jit-$$.dump && exec "$@" 9>>jit-$$.dump'
  return workloads.start { "sh", "-c", script, folder, table.unpack(argv) }
end

t.test("auto picks any process with a dump, and says that its clock is foreign", function()
  local started = start_with_dump("f", { workloads.burn })
  local bundle = jitprof.sample(100, { "auto", "--pid", started.pid })
  t.equal(bundle.manifest.target.runtime, "other")
  t.truthy(captures.codes(bundle.manifest.notes)["jitdump-untimed"])
end)

t.test("a JVM that has a dump is named from it, with no attach", function()
  local java = workloads.burn_java { flags = { "-XX:+DisableAttachMechanism" } }
  local started = start_with_dump("Lstand/In;run(I)V", java)
  local bundle = jitprof.sample(300, { "hotspot", "--mode", "perfmap", "--pid", started.pid })
  t.at_least(bundle:self_share "stand.In.run", 0.5)
  t.equal(findings.find(bundle.manifest.reasons, "attach-disabled"), nil)
end)
