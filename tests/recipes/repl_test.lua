-- The prompt through a real pseudo-terminal and a pipe, eval, and scripts that never wait.
local captures = require "tests.support.captures"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local pod = require "tests.support.pod"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local UP, LEFT, HOME, CTRL_C, CTRL_D = "\27[A", "\27[D", "\27[H", "\3", "\4"
local GUARD = [[do local _ <close> = setmetatable({}, { __close = function()
  jp.sleep(0.01) print("clo" .. "sed") end }) print("be" .. "gun") io.stdout:flush() %s end]]

-- Starts the prompt on a terminal that no terminfo describes.
local function terminal(history)
  local folder = t.scratch()
  local screen <close> = assert(fs.open(folder .. "/screen", "a"))
  local line = ("trap : INT; stty -g; %s repl; echo status $?; stty -g"):format(jitprof.path)
  local child = command.spawn({ "script", "-qefc", line, "/dev/null" }, {
    stdin = "pipe",
    stdout = screen,
    env = { TERM = "unheard-of", SHELL = "/bin/sh", JITPROF_HISTORY = history or "" },
  })
  t.defer(function()
    if not child:wait(0) then
      child:signal "KILL"
      child:wait()
    end
    child:close()
  end)
  local session, seen = {}, 0
  function session.screen()
    return assert(fs.read(folder .. "/screen"))
  end
  function session.await(words)
    local function find()
      return select(2, session.screen():find(words, seen + 1, true))
    end
    seen = task.poll(30, 0.02, find) or t.contains(session.screen():sub(seen + 1), words)
  end
  function session.press(keys, words)
    child.stdin:write(keys)
    session.await(words)
  end
  function session.ask(keys, words)
    session.press(keys .. "\r", words)
    session.await "\n> "
  end
  session.await "\n> "
  return session
end

local function piped(lines, cwd)
  local path = t.scratch() .. "/lines"
  fs.write(path, lines)
  return command.run({ "sh", "-c", 'cat "$1" | "$0" repl', jitprof.path, path }, { cwd = cwd })
end

local function documented(language)
  local section = assert(fs.read "docs/recipes.md"):match "\n## The prompt\n.*"
  return section:match("```" .. language .. "\n(.-)```")
end

t.test("editing, completion, several lines, and a history that lasts", function()
  local history = t.scratch() .. "/history"
  local session = terminal(history)
  session.ask("1 + 3" .. LEFT .. "2" .. HOME .. "10", "\n124\r")
  session.ask(UP .. "\127" .. "0", "\n121\r")
  session.ask("junk\21#'é€\127'", "\n2\r")
  session.ask("function double(n)\rreturn 2 * n\rend\rdoub\t(21)", "\n42\r")
  session.ask("local me = process.se\t()\rme:runn\t()", "\ntrue\r")
  session.press("me:sta\t\t", "started_at")
  session.ask("\21help(me.threads)", "Process:threads()")
  session.ask("nothing()", "attempt to call a nil value")
  session.press(CTRL_D, "status 0")
  session.await(session.screen():match "^[%x:]+") -- the terminal's settings are as before

  session = terminal(history)
  session.ask("+ 23\18", "\n124\r")
  session.ask("'é\18", "\n2\r")
  session.ask("6 * 8\27[5~\26\28\27[D\27[3~7", "\n42\r") -- Page Up, Ctrl-Z and Ctrl-\ do nothing
  session.press(
    "_ = jp.spawn(function() jp.sleep(0.2) print('be' .. 'hind') end)\r\18\22",
    "behind"
  )
end)

t.test("Ctrl-C cancels a call, closes what it opened and returns to the prompt", function()
  local session = terminal()
  session.ask("earlier = jp.spawn(jp.sleep, 100) return 6 * 7", "42")
  for _, stuck in ipairs {
    "started = jp.spawn(jp.sleep, 100) jp.sleep(100)",
    "while true do end",
    "while true do pcall(function() while true do end end) end",
    "coroutine.wrap(function() while true do end end)()",
    "table.sort({ 1, 2 }, function() while true do task.now() end end)",
  } do
    session.press(GUARD:format(stuck) .. "\r", "begun")
    session.press(CTRL_C, "closed")
    session.await "cancelled"
  end
  session.press("half a line", "half a line")
  session.press(CTRL_C, "cancelled")
  session.ask("('%s %s'):format(started:done(), earlier:done())", "true false")
end)

t.test("Ctrl-C during a capture undoes it and returns to the prompt", function()
  local started, session = pod.start { command = { workloads.burn } }, terminal()
  local recipe = captures.recipe [[
    capture:undo_later { verb = "remove", process = target, path = "/tmp/marker" }
    target:root():create "/tmp/marker"
    capture:sample()]]
  local call = "jp.capture(%d, { duration = 100, recipe = %q })\r"
  session.press(call:format(started.pid, recipe), "sampling: ")
  t.truthy(fs.stat(started.tmp .. "/marker"))
  session.press(CTRL_C, "cancelled")
  session.ask("6 * 7", "42")
  t.equal((fs.stat(started.tmp .. "/marker")), nil)
end)

t.test("piped input prints only results, and stops at the first error", function()
  local result = piped "\u{FEFF}local x = 1 +\r\n2\r\n\r\nx\n_ * 2\n{ { name = 'a\\27', n = 1 } }"
  t.equal({ result.code, result.stdout }, { 0, "3\n6\n#  n  name\n1  1  a\\x1b\n" })
  result = piped "1\nerror 'no'\n2\n"
  t.equal({ result.code, result.stdout, result.stderr }, { 1, "1\n", "jitprof: input:1: no\n" })
  t.equal(piped("if true then\n").code, 2)
end)

t.test("an empty TMPDIR does not put temporary bundles in /", function()
  local code = 'require("jitprof.bundle.scratch").folder()'
  t.contains(jitprof.run({ "eval", code }, { env = { TMPDIR = "" } }).stdout, "/var/tmp/jitprof-")
end)

t.test("eval prints for the shell", function()
  local function eval(...)
    local result = jitprof.run { "eval", ... }
    return { result.code, result.stdout }
  end
  local pid = workloads.start({ "sleep", "100" }, { ready = false }).pid
  t.equal(eval("target.pid", "--pid", pid), { 0, pid .. "\n" })
  t.equal(eval("target:arguments()", "--pid", pid), { 0, "sleep\n100\n" })
  t.equal(json.decode(eval("{ target }", "--pid", pid, "--json")[2])[1].name, "sleep")
  t.equal(eval "local x = 2 return x * x", { 0, "4\n" })
  t.equal(eval "nil", { 0, "" })
  t.equal(eval "1 +", { 2, "" })
  t.equal(eval "fs.read '/absent'", { 1, "" })

  local examples = 'jitprof() { "$0" "$@"; }\n' .. documented "sh"
  local result = command.run { "sh", "-ec", examples, jitprof.path }
  t.equal({ result.code, result.stdout:sub(1, 2) }, { 0, "1\n" }, result.stderr)
end)

t.test("the five lines of the manual profile a JVM", function()
  local started, folder = pod.start { command = workloads.burn_java {} }, t.scratch()
  local lines = documented "lua"
  t.equal(select(2, lines:gsub("\n", "")), 5)
  -- Any other JVM on this machine is not ours to profile.
  local only_ours = [[do local all = jp.ps function jp.ps() local rows = {}
    for _, row in ipairs(all()) do rows[#rows + 1] = row.process.pid == %d and row or nil end
    return rows end end
  ]]
  local result = piped(only_ours:format(started.pid) .. lines, folder)
  t.equal(result.code, 0, result.stderr)
  t.contains(result.stdout, started.name)
  t.contains(result.stdout:match "\n *1 [^\n]*%%[^\n]*BurnCPU[^\n]*", "BurnCPU.heavy")
  t.equal(jitprof.run({ "verify", folder .. "/jvm.zip" }).code, 0)
end)

local SPINS = [[
  local root <close> = target:root()
  capture:undo_later { verb = "remove", process = target, path = "/tmp/marker" }
  root:create "/tmp/marker"
  local _ <close> = setmetatable({}, { __close = function() jp.say "closed" end })
  capture:start()
  jp.say "spinning"
  while true do end]]

for _, signals in ipairs { { "INT", "INT" }, { "TERM" } } do
  t.test("a spinning recipe is undone and sealed by " .. table.concat(signals, ", "), function()
    local started, path = pod.start { command = { workloads.burn } }, t.scratch() .. "/out"
    local recipe = captures.recipe(SPINS)
    local run = jitprof.start { "run", recipe, "--pid", started.pid, "-F", 999, "-o", path }
    run.await "spinning"
    t.truthy(fs.stat(started.tmp .. "/marker"))
    for _, name in ipairs(signals) do
      task.sleep(0.5)
      run.signal(name)
    end
    t.contains(run.wait(20).stderr, "closed\n")
    t.equal((fs.stat(started.tmp .. "/marker")), nil)
    local bundle = jitprof.bundle(path)
    t.equal(bundle.manifest.ending, "signal")
    t.contains(json.encode(bundle.manifest.reasons), "recipe-cancelled")
    bundle:expect_total("heavy", captures.HEAVY)
    captures.expect_sums_hold(bundle)
  end)
end
