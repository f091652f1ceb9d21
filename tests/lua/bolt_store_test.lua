-- The store never looks inside a binary, so shell scripts stand in for programs and BOLT's output.
local command = require "jitprof.command"
local config = require "jitprof.bolt.config"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local host = require "tests.support.host"
local json = require "jitprof.json"
local levels = require "jitprof.bolt.log"
local record = require "jitprof.bolt.record"
local served = require "jitprof.bolt.app"
local store = require "jitprof.bolt.store"
local system = require "jitprof.system"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local FIXTURE = "tests/fixtures/bolt-state-1"

local function program(says)
  return "#!/bin/sh\necho " .. says .. "\n"
end

local function run(words)
  local result = command.run(words)
  t.equal(result.code, 0, result.stderr)
  return result.stdout
end

local function other_file_system()
  local path = ("/dev/shm/%s"):format(t.scratch():match "[^/]*$")
  t.need((fs.stat "/dev/shm" or {}).device ~= fs.stat("/tmp").device, "a second file system")
  t.defer(function()
    fs.remove_tree(path)
  end)
  return path
end

local function new_app(state_dir)
  local bin = t.scratch()
  local app = { bin = bin, path = bin .. "/srv", state_dir = state_dir or t.scratch() .. "/state" }
  fs.write(app.path, program "original", tonumber("755", 8))
  return app
end

local function open(app)
  local opened = store.open(app.state_dir, app.path)
  t.defer(function()
    opened:close()
  end)
  return opened
end

local function adopt(kept, says)
  kept:original()
  fs.write(kept:file "output", program(says))
  kept:adopt(kept:file "output")
end

local function active_app(state_dir)
  local app = new_app(state_dir)
  local kept = open(app)
  adopt(kept, "first")
  kept:activate()
  return app, kept
end

local function says(app)
  return run({ app.path }):match "%a+"
end

local upgrades = {
  ["by rename"] = function(app)
    fs.replace(app.path, program "upgrade", tonumber("755", 8))
  end,
  ["in place"] = function(app)
    fs.write(app.path, program "upgrade")
  end,
}

local function on_both_file_systems(title, fn)
  t.test(title, function()
    fn(function() end)
  end, { timeout = 300 })
  t.test(title .. ", with the state on another file system", function()
    fn(other_file_system)
  end, { timeout = 300 })
end

on_both_file_systems("generations are swapped in and rolled back", function(state_dir)
  local app = new_app(state_dir())
  local before, kept = fs.stat(app.path), open(app)
  t.equal(kept:state().original_sha256, run({ "sha256sum", app.path }):sub(1, 64))
  t.equal({ kept:refresh(), kept:state().generation, kept:rollback() }, { "original", 0, false })
  for generation, name in ipairs { "first", "second" } do
    adopt(kept, name)
    t.equal(says(app), generation == 1 and "original" or "first")
    kept:activate()
    t.equal(
      { says(app), kept:refresh(), kept:state().generation },
      { name, "optimised", generation }
    )
  end
  t.equal({ kept:rollback(), kept:rollback(), kept:state().active }, { true, false, false })
  t.equal(
    { fs.read(app.path), fs.stat(app.path).modified },
    { program "original", before.modified }
  )
  kept:close()
  open(app):activate()
  t.equal({ says(app), fs.list(app.bin) }, { "second", { "srv" } })
end)

on_both_file_systems("owner, setuid, capabilities and attributes stay", function(state_dir)
  t.need(system.uid() == 0, "root")
  local app, python = new_app(state_dir()), workloads.program "python3"
  local function describe()
    local list = "import os, sys; p = sys.argv[1]; "
      .. "print(sorted((name, os.getxattr(p, name)) for name in os.listxattr(p)))"
    return run { "stat", "-c", "%u:%g %a", app.path } .. run { python, "-c", list, app.path }
  end
  local mark = "import os, sys; os.setxattr(sys.argv[1], 'user.team', b'a\\0b')"
  fs.make_directory(app.state_dir)
  t.need(command.run({ python, "-c", mark, app.state_dir }).code == 0, "user attributes")
  run { "chown", "1234:4321", app.path }
  run { python, "-c", mark, app.path }
  run { workloads.program "setcap", "cap_net_raw+ep", app.path }
  run { "chmod", "6751", app.path }
  local before, kept = describe(), open(app)
  t.truthy(before:find "^1234:4321 6751\n.*security.capability.*user.team")
  for _, name in ipairs { "first", "second" } do
    adopt(kept, name)
    kept:activate()
    t.equal({ fs.read(app.path), describe() }, { program(name), before })
  end
  kept:rollback()
  t.equal({ fs.read(app.path), describe() }, { program "original", before })

  kept:activate()
  run { "chmod", "0750", app.path }
  run { workloads.program "setcap", "-r", app.path }
  local reduced = describe()
  kept:rollback()
  t.equal(describe(), reduced, "privileges that were taken away do not come back")
end)

for how, upgrade in pairs(upgrades) do
  t.test("an upgrade " .. how .. " is never undone", function()
    for _, active in ipairs { true, false } do
      local app, kept = active_app()
      kept:note { rows = 5 }
      kept:record_failure("key", errors.new("bolt-failed", "no"))
      fs.write(kept:file "profile", "old")
      local _ = active or kept:rollback()
      upgrade(app)
      t.equal({ kept:rollback(), kept:state().active }, { false, false })
      t.raises(function()
        kept:activate()
      end, "binary-replaced")
      kept:close()
      kept = open(app)
      t.equal({ kept:refresh(), kept:refresh(), says(app) }, { "upgraded", "original", "upgrade" })
      t.equal({ kept:state().generation, kept:state().notes }, { 0, {} })
      t.equal({ kept:candidate(), kept:failure "key", (fs.stat(kept:file "profile")) }, {})
      local originals = kept:state().originals
      if active or how == "by rename" then
        t.equal({ #originals, fs.read(originals[1]) }, { 1, program "original" })
      else
        t.equal(originals, {}, "the upgrade itself overwrote it")
      end
      t.raises(function()
        kept:adopt(new_app().path)
      end, "binary-replaced", "a build of the old original")
      t.equal(fs.read(kept:original()), program "upgrade")
    end
  end)
end

t.test("an original that was never displaced goes with an upgrade", function()
  local app = new_app()
  local kept = open(app)
  kept:original()
  upgrades["by rename"](app)
  t.equal({ kept:refresh(), kept:state().originals }, { "upgraded", {} })
end)

t.test(
  "a change is seen even after the hash has been cached, and with the time put back",
  function()
    local app = new_app()
    local kept, model = open(app), t.scratch() .. "/time"
    run { "touch", "-r", app.path, model }
    task.sleep(1.2)
    t.equal(kept:refresh(), "original")
    fs.write(app.path, program "ORIGINAL")
    run { "touch", "-r", model, app.path }
    t.equal(kept:refresh(), "upgraded")
  end
)

t.test("a removed binary is not brought back, and a damaged original is not installed", function()
  local app, kept = active_app()
  fs.rename(app.path, app.path .. ".away")
  t.equal(
    { kept:refresh(), kept:rollback(), fs.list(app.bin) },
    { "missing", false, { "srv.away" } }
  )
  fs.rename(app.path .. ".away", app.path)
  fs.append(kept:original(), "damage")
  t.raises(function()
    kept:rollback()
  end, "original-lost")
  t.equal(says(app), "first")
end)

t.test("a rejected candidate is rolled back and never comes back", function()
  local app, kept = active_app()
  kept:reject "it crashed"
  kept:close()
  kept = open(app)
  t.equal({ says(app), kept:state().rejected, kept:candidate() }, { "original", "it crashed" })
  t.raises(function()
    kept:activate()
  end, "no-candidate")
  t.raises(function()
    adopt(kept, "first")
  end, "candidate-rejected")
  adopt(kept, "second")
  kept:activate()
  t.equal({ says(app), kept:state().generation }, { "second", 2 })
end)

t.test("notes and the latest failures last, and can be read without the lock", function()
  local app, kept = active_app()
  kept:note { rows = 1, phase = "collecting", gone = true }
  kept:note { rows = 2, gone = json.null }
  for index = 1, 65 do
    kept:record_failure("key" .. index, errors.new("not-faster", "slow " .. index, "wait"))
  end
  local state = store.peek(app.state_dir, app.path)
  t.equal({ state.active, state.notes }, { true, { rows = 2, phase = "collecting" } })
  t.equal({ store.list(app.state_dir) }, { { state }, {} })
  t.equal({ store.list(app.bin .. "/absent"), store.peek(app.state_dir, "/bin/sh") }, { {} })
  kept:close()
  kept = open(app)
  t.equal(
    { kept:failure "key2", kept:failure "key1" },
    { errors.new("not-faster", "slow 2", "wait") }
  )
end)

t.test("a busy, exposed, damaged or later state is refused", function()
  local app, kept = active_app()
  local folder = record.folder(app.state_dir, app.path)
  local function refused(code, path)
    local refusal = t.raises(function()
      store.open(app.state_dir, path or app.path)
    end, code)
    t.equal(refusal.status, 3)
    return refusal.message
  end
  run { "ln", "-s", "srv", app.bin .. "/link" }
  refused("bolt-busy", app.bin .. "/link")
  kept:close()
  for _, exposed in ipairs { folder, app.state_dir } do
    t.equal(fs.stat(exposed).mode, tonumber("700", 8))
    run { "chmod", "g+w", exposed }
    refused "state-unsafe"
    run { "chmod", "g-w", exposed }
  end
  for _, text in ipairs { "", "null", "[]", '{"format": 1, "path": 3}' } do
    fs.write(folder .. "/state.json", text)
    refused "state-damaged"
  end
  fs.write(folder .. "/state.json", '{"format": 2}')
  t.contains(refused "state-too-new", "format 2")
  t.equal(select(2, store.list(app.state_dir))[1].code, "state-too-new")
  t.equal(#fs.list(folder), 5, "nothing is removed")
end)

t.test("a state folder of format 1 still opens", function()
  local state = store.peek(FIXTURE, "/opt/jitprof-fixture/srv")
  t.equal({ state.generation, state.notes }, { 1, { rows = 12877 } })
  local app = new_app()
  local folder = record.folder(app.state_dir, app.path)
  fs.make_directory(app.state_dir, tonumber("700", 8))
  run { "cp", "-r", record.folder(FIXTURE, state.path), folder }
  run { "chmod", "700", folder }
  fs.write(app.path, program "first")
  local kept = open(app)
  t.equal({ kept:refresh(), kept:failure("thin").code }, { "optimised", "not-faster" })
  t.equal({ kept:rollback(), says(app) }, { true, "original" })
  kept:activate()
  t.equal(says(app), "first")
end)

t.test("the service rolls back on a full disk, and records a crash once there is room", function()
  local save = record.save
  t.defer(function()
    record.save = save
  end)
  levels.configure "FATAL"
  local function on_a_full_disk()
    local app, kept = active_app()
    kept:close()
    local service = served.open({ name = "srv", path = app.path }, config.defaults(), app.state_dir)
    function record.save()
      errors.fail("ENOSPC", "the disk is full")
    end
    return app, service
  end
  local app, service = on_a_full_disk()
  service:stop(false)
  t.equal(says(app), "original")

  record.save = save
  app, service = on_a_full_disk()
  local crashes = { { pid = 1, signal = "SEGV" } }
  function service.following.take_crash()
    return table.remove(crashes)
  end
  t.raises(function()
    service:look(false)
  end, "ENOSPC")
  t.equal(says(app), "original")
  record.save = save
  service:stop(true)
  local state = store.peek(app.state_dir, app.path)
  t.equal({ state.notes.crashed, state.notes.problem.code }, { true, "optimised-crashed" })
end)

--- Starts `steps`, which use the store `kept`, in a process that strace tampers with.
local function start_traced(app, steps, ...)
  local source = [[
    local fs, files = require "jitprof.fs", require "jitprof.bolt.files"
    -- Hashes are cached once a file is a second old, so a slow run would make fewer calls.
    local hash = files.hash
    function files.hash(path) return hash(path) end
    local kept <close> = require("jitprof.bolt.store").open(%q, %q)
    local function adopt(says)
      kept:original()
      fs.write(kept:file "output", "#!/bin/sh\necho " .. says .. "\n")
      kept:adopt(kept:file "output")
    end
  ]]
  local log = t.scratch() .. "/trace"
  local words = { workloads.program "strace", "-o", log, ... }
  table.insert(words, host.path)
  table.insert(words, host.script(source:format(app.state_dir, app.path) .. steps))
  local options = { env = { ASAN_OPTIONS = "detect_leaks=0" }, tied = true } -- it needs ptrace too
  return task.spawn(command.run, words, options), log
end

local LIFE = [[
  adopt "first"
  local verify = require("jitprof.bolt.trial").verify
  require("jitprof.task").main(verify, { "true" }, kept.path, kept:candidate())
  kept:activate()
  adopt "second"
  kept:activate()
  kept:reject "it crashed"
]]
local CHANGES = "/^(open|write|mkdir|link|rename|unlink|f?ch(mod|own)|f(set|remove)xattr|utime)"

--- Each call in a trace that changes a file, as its name and its number among those of that name.
local function changing_calls(log)
  local calls, counts = {}, {}
  for name, rest in ("\n" .. fs.read(log)):gmatch "\n([%w_]+)%(([^\n]*)" do
    counts[name] = (counts[name] or 0) + 1
    if not name:find "^open" or rest:find "O_CREAT" then
      table.insert(calls, { name = name, number = counts[name] })
    end
  end
  return calls
end

on_both_file_systems("kill -9 at every step leaves a working binary", function(state_dir)
  local whole, log = start_traced(new_app(state_dir()), LIFE, "-e", "trace=" .. CHANGES)
  t.equal(whole:wait(), { code = 0, stdout = "", stderr = "" })
  local seen = {}
  for _, call in ipairs(changing_calls(log)) do
    local app = new_app(state_dir())
    local mode = fs.stat(app.path).mode
    local inject = ("inject=%s:signal=KILL:when=%d"):format(call.name, call.number)
    local killed = start_traced(app, LIFE, "-e", "trace=" .. call.name, "-e", inject)
    t.equal(killed:wait().signal, "KILL", inject)
    seen[says(app)] = true
    local kept <close> = store.open(app.state_dir, app.path)
    t.truthy(not (kept:state().rejected and kept:state().active), inject)
    kept:rollback()
    t.equal(
      { fs.read(app.path), fs.stat(app.path).mode, fs.list(app.bin), kept:refresh() },
      { program "original", mode, { "srv" }, "original" },
      inject
    )
    t.lacks(table.concat(fs.list(record.folder(app.state_dir, app.path))), ".new", inject)
  end
  t.equal(seen, { original = true, first = true, second = true })
end)

-- Stops after the last look at the binary and before the exchange, for as long as a file exists.
local PAUSE_AT_SWAP = [[
  local native, pause = require "jitprof.native.fs", %q
  local exchange = native.exchange
  function native.exchange(...)
    native.exchange = exchange
    fs.write(pause, "")
    while fs.stat(pause) do end
    return exchange(...)
  end
]]

t.test("an upgrade in the very moment of a swap wins, even if jitprof is then killed", function()
  for _, case in ipairs {
    { "kept:activate()", "by rename", error = "has been replaced" },
    { "kept:activate()", "in place", error = "has been replaced" },
    { "assert(not kept:rollback())", "by rename", active = true },
    { "kept:activate()", "by rename", killed = true },
  } do
    local app, kept = active_app()
    local _ = case.active or kept:rollback()
    kept:close()
    local pause = t.scratch() .. "/pause"
    local kill = case.killed and "--inject=/^rename(at)?$:signal=KILL:when=3" or "-q"
    local steps = PAUSE_AT_SWAP:format(pause) .. case[1]
    local swapping = start_traced(app, steps, "--trace=/^rename", kill)
    t.truthy(task.poll(60, 0.005, function()
      return fs.stat(pause)
    end))
    upgrades[case[2]](app)
    fs.remove(pause)
    local result = swapping:wait()
    t.equal(result.code, not case.killed and (case.error and 1 or 0) or nil, result.stderr)
    t.contains(result.stderr, case.error or "")
    t.equal(says(app), case.killed and "first" or "upgrade")
    t.equal(
      { open(app):refresh(), says(app), fs.list(app.bin) },
      { "upgraded", "upgrade", { "srv" } }
    )
  end
end)

t.test(
  "swaps work where names cannot be exchanged, and rollback where the state cannot be saved",
  function()
    local app = new_app()
    local plain =
      start_traced(app, "adopt 'first' kept:activate()", "--inject=renameat2:error=EINVAL")
    t.equal({ plain:wait().code, says(app) }, { 0, "first" })
    local full = start_traced(app, "assert(kept:rollback())", "--inject=fsync:error=ENOSPC:when=1")
    t.equal({ full:wait().code, says(app), fs.list(app.bin) }, { 0, "original", { "srv" } })
  end
)
