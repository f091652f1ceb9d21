-- Threads that blocked before the capture and never wake, in each runtime.
local command = require "jitprof.command"
local dotnet = require "tests.support.dotnet"
local fs = require "jitprof.fs"
local java = require "tests.support.java"
local node = require "tests.support.node"
local pod = require "tests.support.pod"
local python = require "tests.support.python"
local t = require "tests.support.check"
local wall = require "tests.support.wall"
local workloads = require "tests.support.workloads"

-- That goes for the runtime's own threads too.
local function expect_whole(bundle)
  t.equal(wall.time(bundle, ";%[broken.*;%[blocked"), 0, bundle.all_folded)
  t.equal(wall.time(bundle, ";%[truncated.*;%[blocked"), 0, bundle.all_folded)
end

-- The first two have stale frame records in their buffers, and the last is 300 KB deep.
local NATIVE = {
  "^socket;.*start_thread;socket_reader;read_socket;[^;]*read;%[blocked in read: socket%]$",
  "^pipe;.*start_thread;pipe_reader;read_pipe;[^;]*read;%[blocked in read: pipe%]$",
  "^poller;.*start_thread;poller;[^;]*poll;%[blocked in p?poll: socket%]$",
  "^locker;.*start_thread;locker;descend;.*;descend;[^;]*pthread_mutex_lock.*%[blocked in futex%]$",
}

t.test("C: the stacks are whole, and say what each thread is blocked in", function()
  local started = pod.start { command = { wall.TIMELINE, "hung" } }
  local bundle = wall.expect_hung(started.pid, NATIVE, "wall")
  t.equal({ bundle.manifest.verdict, bundle.manifest.coverage.rooted }, { "complete", 1 })
  t.equal(select(2, bundle.all_folded:gsub(";descend", "")), 1501)
  wall.expect_hung(started.pid, NATIVE, "wall", "--copier", "perf")
  wall.expect_hung(started.pid, NATIVE, "wall", "--unwind", "frame-pointer")
  wall.expect_hung(started.pid, { "^socket;.*;socket_reader;read_socket;[^;]*read$" }, "offcpu")
end)

t.test("C with musl", function()
  local path = t.scratch() .. "/timeline"
  local flags = { "-O2", "-D_GNU_SOURCE", "-fno-optimize-sibling-calls", "-o", path }
  local line = { workloads.program "musl-gcc", "tests/workloads/timeline.c", table.unpack(flags) }
  t.equal(command.run(line).code, 0)
  wall.expect_hung(workloads.start({ path, "hung" }).pid, {
    "^socket;.*;socket_reader;read_socket;.*%[blocked in read: socket%]$",
    "^timeline;.*;main;pause",
  }, "wall")
end)

for _, version in ipairs { 8, 17, 25 } do
  t.test("HotSpot " .. version, function()
    local started = pod.start { command = java.command(version, "Hung") }
    expect_whole(wall.expect_hung(started.pid, {
      "^a reader with a long name;java%.lang%.Thread%.run.*;Hung%.awaitReply%(%);.*: socket%]$",
      "^lock;java%.lang%.Thread%.run.*;Hung%.takeLock%(%);.*ReentrantLock%.lock",
      "^main;Hung%.main%b();java%.lang%.Thread%.sleep",
    }, "wall"))
  end)
end

t.test(".NET", function()
  local started = dotnet.pod { mode = "idle" }
  local main = ";Shop%.Program%.Main%b();.*%[blocked in futex%]$"
  expect_whole(wall.expect_hung(started.pid, { main }, "wall"))
end)

t.test("Python, also where perf copies the stacks", function()
  for _, interpreter in ipairs(python.all) do
    t.need(fs.stat(interpreter), interpreter)
    local running = workloads.start { interpreter, python.folder .. "/hung.py" }
    expect_whole(wall.expect_hung(running.pid, {
      "threading%.[^;]*run;hung%.await_reply;.*: socket%]$",
      ";hung%.<module>;hung%.take_lock;.*%[blocked in futex%]$",
    }, "wall", "--copier", interpreter == python.DEBIAN and "perf" or "auto"))
  end
end)

t.test("Node.js", function()
  for _, version in ipairs(node.VERSIONS) do
    local running = workloads.start(node.command(version, {}, "hung.js"))
    local stack = ";handleRequest %(hung%.js:%d+%);awaitSignal %(hung%.js:%d+%);"
    expect_whole(wall.expect_hung(running.pid, { stack }, "wall"))
  end
end)

t.test("Go", function()
  for _, release in ipairs { "old", "new" } do
    local path = workloads.folder .. "/go/scenes-" .. release
    t.need(fs.stat(path), "Go")
    local stack = ";runtime%.main;main%.main;main%.hang;.*%[blocked in read: pipe%]$"
    expect_whole(wall.expect_hung(workloads.start({ path, "hang" }).pid, { stack }, "wall"))
  end
end)
