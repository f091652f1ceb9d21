-- The live view, and the snapshots that it is made of.
local captures = require "tests.support.captures"
local command = require "jitprof.command"
local dotnet = require "tests.support.dotnet"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local jp = require "jitprof"
local json = require "jitprof.json"
local pod = require "tests.support.pod"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local ENTER, LEAVE, HOME = "\27[?1049h", "\27[?1049l", "\27[H"

local function self_share(page, name)
  return tonumber(page:match("([%d.]+)%% +[%d.]+%%  " .. name) or 0) / 100
end

local function expect_known_shares(page, heavy, light)
  local both = self_share(page, heavy) + self_share(page, light)
  t.at_least(both, 0.8, page)
  t.near(self_share(page, heavy) / both, 0.75, 0.06, page)
end

local function start_top(...)
  local folder = t.scratch()
  local arguments = { "run", "top", "-F", 2999, ... }
  return jitprof.start(arguments, { cwd = folder, env = { TMPDIR = folder } }), folder
end

-- Waits for this many pages, ends the view with `finish`, and returns the last one drawn live.
local function watch(top, count, finish)
  local pages = {}
  task.poll(60, 0.05, function()
    pages = {}
    for page in top.stdout():gmatch "function\n(.-\n)\n" do
      table.insert(pages, page)
    end
    return #pages >= count
  end)
  finish()
  local result = top.wait()
  t.equal(result.code, 0, result.stderr)
  t.lacks(result.stdout, "\27")
  return t.truthy(pages[count], result.stdout), result.stdout
end

t.test("on a terminal it fits, redraws in place, and gives the screen back on Ctrl-C", function()
  local hostile = captures.copy(workloads.burn, t.scratch() .. "/b\27]0;x\7")
  local burn, folder = workloads.start { hostile }, t.scratch()
  local line = ("stty rows 7 cols 40; exec %s run top --pid %d -F 2999"):format(
    jitprof.path,
    burn.pid
  )
  local script <close> = command.spawn({ workloads.program "script", "-qec", line, "/dev/null" }, {
    env = { TMPDIR = folder, TERM = "xterm", SHELL = "/bin/sh" },
    cwd = folder,
    stdin = "pipe",
    stdout = "pipe",
    tied = true,
  })
  local shown = ""
  while select(2, shown:gsub("\27%[%?7h", "")) < 2 do
    shown = shown .. assert(script.stdout:read(30), shown)
  end
  script.stdin:write("\3", 5)
  shown = shown .. script.stdout:read_all(nil, 30)
  t.equal(script:wait(30).code, 0, shown)

  local view = shown:sub(t.truthy(shown:find(ENTER, 1, true)), t.truthy(shown:find(LEAVE, 1, true)))
  local page = view:match(".*" .. HOME:gsub("%[", "%%[") .. "(.-)\27%[J"):gsub("\27%[K", "")
  local rows = 0
  for row in (page .. "\n"):gmatch "(.-)\r*\n" do
    rows = rows + 1
    t.at_most(#row, 40, row)
  end
  t.equal(rows, 7)
  expect_known_shares(page, "heavy", "light")
  t.contains(page, "b\\x1b]0;x")
  t.lacks(shown, "\27]")
  t.lacks(view, "sampling:")
  t.equal(fs.list(folder), {})
end)

t.test("it names a pod's Java methods, and ends with its target", function()
  local java = pod.start { command = workloads.burn_java() }
  local top, folder = start_top("--pod", java.name)
  expect_known_shares(watch(top, 2, java.stop), "BurnCPU.heavy", "BurnCPU.light")
  t.equal(fs.list(folder), {})
end)

t.test("it names older methods of .NET, from outside or by a rundown", function()
  for _, case in ipairs { { diagnostics = "0" }, { "--early-rundown", diagnostics = "1" } } do
    -- Without tiers, nothing is compiled again while it is watched.
    local env = { DOTNET_TieredCompilation = "0", DOTNET_EnableDiagnostics = case.diagnostics }
    local shop = workloads.start(dotnet.command { version = 8 }, { env = env })
    local top = start_top("--pid", shop.pid, case[1])
    local page = watch(top, 2, function()
      top.signal "TERM"
    end)
    shop.stop()
    expect_known_shares(page, "Shop.Ledger.Heavy", "Shop.Ledger.Light")
  end
end)

t.test("-d ends it, even before the first page", function()
  local result = start_top("--pid", workloads.start({ workloads.burn }).pid, "-d", 0.5).wait()
  t.equal(result.code, 0, result.stderr)
  t.at_least(self_share(result.stdout, "heavy"), 0.5, result.stdout)
end)

local function times_of(profile)
  return profile.origin.start, profile.origin.finish
end

t.test("snapshots hold exactly the samples that the sealed bundle has for those times", function()
  local burn = workloads.start { workloads.burn, "brief" }
  for _, keep_last in ipairs { false, 4 } do
    local snapshots = {}
    local opened <close> = jp.capture(burn.pid, {
      duration = 0,
      frequency = 999,
      keep_last = keep_last or nil,
      during = function(capture)
        local newest = 0
        for index = 1, 2 do
          snapshots[index] = task.poll(30, 0.1, function()
            local taken = capture:profile { last = 1 }
            return taken.seconds > 0 and select(2, times_of(taken)) > newest and taken
          end)
          newest = select(2, times_of(snapshots[index]))
        end
        snapshots[3] = capture:profile { last = 0.5 }
        snapshots[4] = capture:profile()
        capture:stop()
      end,
    })
    local sealed = opened:profile()
    local zero = times_of(sealed)
    for index = 1, 4 do
      local start, finish = times_of(snapshots[index])
      local expected = sealed:filter { from = (start - zero) / 1e9, to = (finish + 1 - zero) / 1e9 }
      t.at_least(expected.samples, 20)
      t.equal(snapshots[index]:group "thread", expected:group "thread", index)
      t.equal(snapshots[index]:callers "heavy", expected:callers "heavy", index)
    end
  end
end)

t.test("check says whether it would work", function()
  local idle = workloads.start { workloads.burn, "idle" }
  local ready = jitprof.run { "check", "top", "--pid", idle.pid }
  t.equal(ready.code, 0, ready.stderr)
  t.contains(ready.stdout, "Ready to profile.")
  t.equal(jitprof.run({ "check", "top", "--pid", idle.pid, "--last", 0.1 }).code, 2)
  idle.stop()
  local gone = jitprof.run { "check", "top", "--pid", idle.pid, "--json" }
  t.equal({ gone.code, json.decode(gone.stdout).reasons[1].code }, { 3, "no-such-process" })
end)
