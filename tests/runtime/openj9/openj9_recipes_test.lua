-- The recipes that serve any runtime need no flag for OpenJ9.
local java = require "tests.support.java"
local jitprof = require "tests.support.jitprof"
local openj9 = require "tests.support.openj9"
local stacks = require "tests.support.openj9_stacks"
local system = require "jitprof.system"
local t = require "tests.support.check"

local COMPILED = stacks.compiling("Shares.*", "Shares.heavy*|Shares.light*")

t.test("auto finds OpenJ9 in a pod, and walks it", function()
  local started = openj9.start_pod { command = openj9.java({ COMPILED }, "Shares") }
  local bundle = jitprof.sample(1000, { "auto", "--pod", started.name }, { pid = started.pid })
  t.equal(bundle.manifest.target.runtime, "openj9")
  stacks.expect_shares(bundle)
end)

t.test("auto walks an OpenJ9 that it launches", function()
  local bundle =
    jitprof.capture { "auto", "-F", 999, "--", table.unpack(openj9.java({}, "Scenes", "brief")) }
  t.equal(bundle.manifest.target.runtime, "openj9")
  t.equal(bundle.manifest.reasons, {})
  java.expect(java.stacks(bundle), "^;sun.launcher.LauncherHelper.checkAndLoadMain;", 0)
  java.expect(java.matching(java.stacks(bundle), ";Scenes.spin;"), "^;Scenes.main;", 0.99)
end)

for _, flag in ipairs { "-Xint", COMPILED } do
  t.test("top names the methods of a pod with " .. flag:match "^%-%a+", function()
    local started = openj9.start_pod { command = openj9.java({ flag }, "Shares") }
    local folder = t.scratch()
    local arguments = { "run", "top", "--pod", started.name, "-F", 2999, "-d", 2 }
    local result = jitprof.run(arguments, { cwd = folder, env = { TMPDIR = folder } })
    t.equal(result.code, 0, result.stderr)
    local function total(method)
      return t.truthy(
        tonumber(result.stdout:match(".* ([%d.]+)%%  Shares%." .. method)),
        result.stdout
      )
    end
    t.near(total "heavy" / (total "heavy" + total "light"), 0.75, 0.06, result.stdout)
  end)
end

-- OpenJ9 spins for a monitor before it blocks. That is no wait, but the program's clock counts it.
local NO_SPINNING = "-Xthr:yield=1,threeTierSpinCount3=1"
local WAITS = {
  "^;Blocked.main;Blocked.sleeping;java.lang.Thread.sleep;",
  "^;Blocked.main;Blocked.entering;",
  "^;Blocked.main;Blocked.parking;java.util.concurrent.locks.LockSupport.parkNanos;*.park;",
}

for _, flag in ipairs {
  "-Xint",
  stacks.compiling "Blocked.*|java/util/concurrent/locks/*|java/lang/Thread.sleep*",
} do
  local name = flag:match "^%-%a+"

  -- A busy machine wakes threads late, so the truth is what the program saw on its own clock.
  t.test("offcpu gives a sleep, a monitor and a park their time, with " .. name, function()
    local argv = openj9.java({ flag, NO_SPINNING }, "Blocked", 15)
    t.need(system.uid() == 0, "root, to sample context switches")
    local bundle = jitprof.capture { "offcpu", "--", table.unpack(argv) }
    local all = java.stacks(bundle)
    local seen = { (bundle.stdout .. bundle.stderr):match "waited (%d+) (%d+) (%d+)" }
    for index, wait in ipairs(WAITS) do
      local truth = tonumber(seen[index])
      t.near(
        java.count((java.matching(all, wait))),
        truth,
        0.1 * truth,
        wait .. java.describe(java.stacks(bundle, "main"))
      )
    end
  end)

  t.test("offcpu puts a pod's waits under their Java callers, with " .. name, function()
    local started = openj9.start_pod { command = openj9.java({ flag }, "Blocked", 1000) }
    local bundle = jitprof.capture { "offcpu", "--pod", started.name, "-d", 1.5 }
    local _, main = java.matching(java.stacks(bundle, "main"), "^;[no stack];")
    t.equal(
      java.count((java.matching(main, "^;Blocked.main;"))),
      java.count(main),
      java.describe(main)
    )
    for _, wait in ipairs(WAITS) do
      t.at_least(java.count((java.matching(main, wait))), 20000, wait .. java.describe(main))
    end
  end)
end
