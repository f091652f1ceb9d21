local command = require "jitprof.command"
local embedded = require "jitprof.native.embedded"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local host = require "tests.support.host"
local system = require "jitprof.system"
local t = require "tests.support.check"
local task = require "jitprof.task"
local text = require "jitprof.text"

t.test("the runtime's own searchers look neither in LUA_PATH nor in the working folder", function()
  local folder = t.scratch()
  fs.write(folder .. "/planted.lua", "print 'planted ran'")
  local result = host.run(
    "table.remove(package.searchers); print(pcall(require, 'planted')); print(package.loadlib)",
    nil,
    { cwd = folder, env = { LUA_PATH = folder .. "/?.lua", LUA_INIT = "print 'planted ran'" } }
  )
  t.contains(result.stdout, "no built-in module 'planted'\nnil\n")
  t.lacks(result.stdout, "planted ran")
end)

t.test("built-in files are those of the source tree", function()
  t.equal(embedded.read "lua/jitprof/fs.lua", fs.read "lua/jitprof/fs.lua")
  t.equal(embedded.list "lua/jitprof/fs.", { "lua/jitprof/fs.lua" })
  t.equal(select(2, embedded.read "absent").code, "ENOENT")
end)

t.test("with stdin, stdout and stderr closed, no file takes their place", function()
  local path = t.scratch() .. "/out"
  local source = ([[
    local file = require("jitprof.fs").open(%q, "w")
    print "stray"; io.stdout:flush(); io.stderr:write "stray"
    file:write "mine"]]):format(path)
  t.equal(host.run(source, "exec <&- >&- 2>&-").code, 0)
  t.equal(fs.read(path), "mine")
end)

t.test("the descriptor limit is raised for jitprof but not for its children", function()
  local source = [[
    print(require("jitprof.fs").read("/proc/self/limits"):match "open files +(%d+)")
    local command = require "jitprof.command"
    io.write(require("jitprof.task").main(command.run, { "sh", "-c", "ulimit -n" }).stdout)]]
  t.equal(host.run(source, "ulimit -Sn 100; ulimit -Hn 300").stdout, "300\n100\n")
end)

t.test("an uncaught error is one message and status 1", function()
  local result = host.run "require('jitprof.errors').fail('x', 'it broke', 'mend it')"
  t.equal({ result.code, result.stderr }, { 1, "jitprof: it broke\n  mend it\n" })
end)

t.test("errors carry a code and the exit status of their kind", function()
  for raise, status in pairs { [errors.fail] = 1, [errors.usage] = 2, [errors.refuse] = 3 } do
    local failure = select(2, pcall(raise, "no-luck", "no luck", "try again"))
    t.equal(
      failure,
      { code = "no-luck", message = "no luck", remedy = "try again", status = status }
    )
    t.truthy(errors.is(failure, "no-luck") and not errors.is(failure, "other"))
  end
  t.equal(errors.is { code = "no-luck" }, false)
end)

t.test("an error shows the recipe's file and line, once, also from deep in the library", function()
  for _, statement in ipairs {
    "local _ = nil + 1",
    "require('jitprof.fs').read({})",
    "require('jitprof.fs').write('/proc/self/absent/x', '')",
    "require('jitprof.task').sleep('soon')",
    "require('jitprof.command').run { 'a\\0b' }",
    "require('jitprof.process').self():handles_signal 'NOPE'",
  } do
    local recipe = task.spawn(load("\n\n" .. statement, "@site/recipe.lua"))
    local message = errors.describe(select(2, errors.try(recipe.wait, recipe)))
    t.equal(select(2, message:gsub("site/recipe.lua:3", "")), 1, message)
    t.lacks(message, "runtime_test")
  end
end)

t.test("system facts agree with the usual tools", function()
  local function output(...)
    return (command.run({ ... }).stdout:gsub("\n$", ""))
  end
  t.equal(system.uname().release, output("uname", "-r"))
  t.equal(system.uid(), tonumber(output("id", "-u")))
  t.equal(system.clock_ticks(), tonumber(output("getconf", "CLK_TCK")))
  t.equal(system.boot_id(), output("cat", "/proc/sys/kernel/random/boot_id"))
  t.near(system.realtime() / 1e9, os.time(), 2)
  t.near(system.usage().user + system.usage().system, os.clock(), 0.1)
  t.equal(host.run("print(require('jitprof.system').is_terminal(1))").stdout, "false\n")
  t.equal(text.printable "é\27[2J\n\xff", "é\\x1b[2J\\n\\xff")
end)

t.test("a share is judged at five sigma, and not on a handful of samples", function()
  -- Sigma is 43.3 for 75% of 10,000 samples.
  for _, case in ipairs {
    { 7300, 10000, 0.75, true },
    { 7700, 10000, 0.75, true },
    { 7270, 10000, 0.75, false },
    { 7730, 10000, 0.75, false },
    { 7270, 10000, { 0.72, 0.75 }, true },
    { 100, 100, { 0.99, 1 }, true },
    { 97, 100, { 0.99, 1 }, true },
    { 85, 100, { 0.99, 1 }, false },
    { 1, 10000, 0, false },
    { 3, 4, 0.75, false },
  } do
    t.equal(pcall(t.share, case[1], case[2], case[3]), case[4], case[1])
  end
end)

t.test("the runner tells passes, failures, skips, overruns and leaks apart", function()
  local file = host.script [[
    local t, task = require "tests.support.check", require "jitprof.task"
    t.test("x passes", function() t.equal({ 1, { a = 2 } }, { 1, { a = 2 } }) end)
    t.test("x differs", function() t.equal({ a = 1 }, { a = 1, b = 2 }) end)
    t.test("x no error", function() t.raises(print, "") end)
    t.test("x skips", function() t.skip "why not" end)
    t.test("x needs", function() t.need(false, "a unicorn") end)
    t.test("x waits", function() task.sleep(100) end, { timeout = 0.05 })
    t.test("x spins", function() while true do end end, { timeout = 0.05 })
    t.test("x file", function() KEPT = require("jitprof.fs").open "/dev/null" end)
    t.test("x task", function() task.spawn(task.sleep, 100) end)
    t.test("x handle", function() task.on_signal({ "USR1" }, print) end)
    t.test("x child", function() require("jitprof.command").spawn { "sleep", "100" } end)
    t.test("filtered out", error)
  ]]
  local env = { TEST_FILTER = "x ", CI = "true" }
  local result = command.run({ host.path, "tests/run.lua", file }, { env = env })
  t.equal(result.code, 1)
  for _, part in ipairs {
    "script.lua:3: expected {a = 1, b = 2}, got {a = 1}",
    "why not",
    "CI must provide a unicorn",
    "not done after 0.05 s",
    "(/dev/null)",
    "left 1 tasks running",
    "leaked 1 loop handles",
    "leaked child",
    "\n1 passed, 9 failed, 1 skipped\n",
  } do
    t.contains(result.stdout, part)
  end
end)
