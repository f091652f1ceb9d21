-- What comes from another machine is not trusted. The tests stand in for that machine.
local bootstrap = require "jitprof.remote.bootstrap"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local job = require "jitprof.remote.job"
local lines = require "jitprof.base.lines"
local output = require "jitprof.bundle.output"
local t = require "tests.support.check"
local task = require "jitprof.task"
local wire = require "jitprof.remote.wire"

local LIMITS = { largest = 1 << 17, silence = 30 }
local BUNDLE = "tests/fixtures/bundle-1.zip"

local function random_bytes(most)
  local bytes = {}
  for index = 1, math.random(0, most) do
    bytes[index] = string.char(math.random(0, 255))
  end
  return table.concat(bytes)
end

-- A process that hands back what it is given.
local function echo()
  local child = command.spawn({ "cat" }, { stdin = "pipe", stdout = "pipe" })
  t.defer(function()
    child:signal "KILL"
    child:wait()
    child:close()
  end)
  return child
end

t.test("messages of any bytes arrive as they were sent", function()
  math.randomseed(10)
  local child = echo()
  local connection <close> = wire.open(child.stdout, child.stdin, LIMITS)
  for number = 1, 100 do
    local fields = {}
    for index = 1, math.random(0, 4) do
      fields[index] = random_bytes(number % 10 == 0 and 30000 or 20)
    end
    connection:send("kind", number, table.unpack(fields))
    t.equal({ connection:receive() }, { "kind", number, fields })
  end
end)

t.test("noise, a huge length or an early end is an error, never a message", function()
  math.randomseed(11)
  local cases = { "JP\255\255\255\255", "JP\0\0\0\0", "JP\0\0\0\9\0\0", "Welcome to node7\n" }
  for _ = 1, 30 do
    table.insert(cases, "JP" .. string.pack(">s4", random_bytes(40)))
  end
  for _, bytes in ipairs(cases) do
    local child = echo()
    child.stdin:write(bytes)
    child.stdin:close()
    local connection <close> = wire.open(child.stdout, child.stdin, LIMITS)
    local code = t.raises(function()
      connection:receive()
    end).code
    t.truthy(code == "transfer-damaged" or code == "truncated", code)
  end
end)

t.test("lines of any length add up to the text, in bounded pieces", function()
  local child, pieces = echo(), {}
  local text = "one\n\n" .. ("x"):rep(200000) .. "\nlast"
  local _ <close> = task.spawn(function()
    child.stdin:write(text)
    child.stdin:close()
  end)
  lines.follow(child.stdout, function(line)
    t.at_most(#line, 32768)
    table.insert(pieces, line)
  end)
  t.equal({ pieces[1], pieces[2], pieces[#pieces] }, { "one\n", "\n", "last" })
  t.truthy(table.concat(pieces) == text)
end)

t.test("of what a far shell prints before it fails, the last lines are told", function()
  local child <close> = command.spawn({ "seq", "50" }, { stdin = "pipe", stdout = "pipe" })
  local failure = t.raises(function()
    bootstrap.new(child, { name = "node7" }):start()
  end, "remote-unreachable")
  t.equal(failure.message, "cannot start sh on node7\n  46\n  47\n  48\n  49\n  50")
  child:wait() -- its output ends a moment before it does
end)

local function new_job(heard)
  local function hear(text)
    table.insert(heard or {}, text)
  end
  return job.new(1, { send = function() end }, { say = hear, print = hear, progress = hear })
end

-- Has a job receive the zip at `path`, and deliver it into `folder`.
local function deliver(path, folder)
  local receiver, bytes = new_job(), assert(fs.read(path))
  receiver:receive("ready", { "jitprof-a" })
  receiver:go()
  receiver:receive("bundle", { tostring(#bytes), fs.sha256(path) })
  receiver:receive("data", { bytes })
  receiver:receive("exit", { "0" })
  return receiver:finish(output.plan_for_zip(folder .. "/b", receiver.stem))
end

t.test("escape codes are shown, not obeyed", function()
  local heard = {}
  for _, kind in ipairs { "message", "progress", "output" } do
    new_job(heard):receive(kind, { "a\27[2J\rb" })
  end
  t.equal(heard, { "a\\x1b[2J\\rb", "a\\x1b[2J\\rb", "a\\x1b[2J\\rb" })
end)

t.test("the far side cannot choose a path here", function()
  for _, name in ipairs { "../up", "/etc/x", "jitprof-a/../../b", ".profile", "-rf", "" } do
    local receiver = new_job()
    receiver:receive("ready", { name, "/home/user/" .. name })
    t.equal({ receiver.stem, receiver.copy }, { "jitprof-remote" })
  end
end)

t.test("sizes and statuses are checked", function()
  for _, messages in ipairs {
    { { "bundle", "-1", "" } },
    { { "bundle", "1e3", "" } },
    { { "bundle", tostring(1 << 60), "" } },
    { { "bundle", "2", "" }, { "data", "abc" } },
    { { "data", "abc" } },
    { { "exit", "256" } },
    { { "unheard-of" } },
  } do
    local receiver <close> = new_job()
    receiver:go()
    local code = t.raises(function()
      for _, message in ipairs(messages) do
        receiver:receive(message[1], { table.unpack(message, 2) })
      end
    end).code
    t.truthy(code == "transfer-damaged" or code == "ENOSPC", code)
  end
end)

t.test("a zip with the right hash must be a sealed bundle that stays in its folder", function()
  local folder = t.scratch()
  deliver(BUNDLE, folder).files:close()
  t.truthy(fs.stat(folder .. "/b/manifest.json"))
  for name, code in pairs { ["../escaped"] = "unsafe-zip", extra = "damaged-bundle" } do
    local zip, empty = t.scratch() .. "/b.zip", t.scratch()
    fs.write(zip, fs.read(BUNDLE))
    local add = "import sys, zipfile; zipfile.ZipFile(sys.argv[1], 'a').writestr(sys.argv[2], 'x')"
    t.equal(command.run({ "python3", "-c", add, zip, name }).code, 0)
    t.raises(function()
      deliver(zip, empty)
    end, code)
    t.equal(fs.list(empty), {})
  end
end)

t.test("a capture that ends without a bundle is no success", function()
  local receiver = new_job()
  receiver:receive("exit", { "0" })
  t.equal(receiver:finish({ folder = t.scratch() }).failure.code, "remote-failed")
end)
