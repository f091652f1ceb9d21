-- lane: burncpu
local captures = require "tests.support.captures"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local process = require "jitprof.process"
local system = require "jitprof.system"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

t.test("the demo profiles its JVM in a pod, and leaves only the bundle", function()
  t.need(system.uid() == 0, "root")
  local folder, temporary = t.scratch(), t.scratch()
  local links = { "ln", "-s", fs.realpath "recipes", fs.realpath "tests", folder }
  t.equal(command.run(links).code, 0)
  local result = command.run(
    { "tests/demo.sh", fs.realpath(workloads.folder .. "/.."), workloads.java() },
    { cwd = folder, env = { TMPDIR = temporary } }
  )
  t.equal(result.code, 0, result.stderr)
  t.contains(result.stderr, "in container burncpu of pod demo/burncpu")
  t.contains(result.stdout, "Verdict: complete")

  local left = fs.list(folder)
  table.sort(left)
  t.equal({ #left, fs.list(temporary) }, { 3, {} })
  local bundle = jitprof.bundle(folder .. "/" .. left[1])
  bundle:expect_total("BurnCPU.heavy(long, int)", captures.HEAVY)
  local jvm = process.open(bundle.manifest.target.pid)
  t.truthy(not jvm or jvm:wait_exit(10), "the JVM has ended")
end)
