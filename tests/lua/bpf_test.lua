local bpf = require "jitprof.bpf"
local captures = require "tests.support.captures"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local process = require "jitprof.process"
local programs = require "tests.support.bpf"
local system = require "jitprof.system"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local EPERM, ENOSYS, BPF, CLOCK_NANOSLEEP = "1", "38", "321", 230

local HEAD, WATCHER, compile = programs.HEAD, programs.WATCHER, programs.compile

local function load_watcher()
  local namespace = assert(fs.stat "/proc/self/ns/pid")
  local constants =
    { device = namespace.device, inode = namespace.inode, pid = process.self().ns_pid, tag = -5 }
  local path = compile(HEAD .. WATCHER)
  return bpf.load(path, { constants = constants }), path
end

t.test("a program sees its constants and maps, and its ring is read as other tasks run", function()
  local object <close> = load_watcher()
  local ring, link = object:ring "events", object:attach "watch"
  object:map("numbers"):set(7, 42)
  t.equal(ring:read(0.02), nil)
  local _ <close> = task.spawn(function()
    task.sleep(0.02)
    system.uid()
    system.uid()
  end)
  t.equal(ring:read(10), ("i8i8i8"):pack(1, -5, 42))
  t.equal(ring:read(0), ("i8i8i8"):pack(2, -5, 42))
  link:close()
  system.uid()
  t.equal(ring:read(0), nil)
  t.equal(object:map(".bss", { value = "I8" }):get(0), 2)

  local reader <close> = task.spawn(pcall, ring.read, ring)
  task.sleep(0)
  object:close()
  t.equal((reader:wait()), false)
end)

t.test("a uprobe counts the calls of one process", function()
  local object <close> = load_watcher()
  local path = workloads.folder .. "/waits"
  local target = workloads.start { path, "100" }
  object:attach("probe", { path = path, symbol = "wait_short", pid = target.pid })
  local seen = object:map(".bss", { value = "I8" })
  t.truthy(task.poll(10, 0.05, function()
    return seen:get(0) > 0
  end))
  t.raises(function()
    object:attach("probe", { path = path, symbol = "absent", pid = target.pid })
  end, "bpf-not-attached")
end)

t.test("maps are written, listed and emptied, in bytes or by formats", function()
  local object <close> = load_watcher()
  local numbers = object:map("numbers", { key = "I4", value = "I4i4" })
  numbers:set(1, { 2, -3 })
  numbers:set(4, { 5, 6 })
  t.equal(object:map("numbers"):get "\1\0\0\0", "\2\0\0\0\253\255\255\255")
  t.raises(function()
    numbers:set(9, { 0, 0 })
  end, "limit")
  local found = {}
  for key, value in numbers:entries() do
    found[key] = value
    t.equal(numbers:delete(key), true)
  end
  t.equal(found, { [1] = { 2, -3 }, [4] = { 5, 6 } })
  t.equal({ numbers:delete(1), numbers:get(1) }, { false })

  local each = object:map("each", { value = "I4" })
  each:set(0, 8)
  local values = each:get(0)
  t.at_least(#values, system.cpu_count())
  t.equal({ values[1], values[#values] }, { 8, 8 })
end)

t.test("wrong arguments and closed handles raise", function()
  local object <close>, path = load_watcher()
  local map, ring = object:map "numbers", object:ring "events"
  local function expect(words, fn, ...)
    local arguments = table.pack(...)
    t.raises(function()
      fn(table.unpack(arguments, 1, arguments.n))
    end, words)
  end
  expect("ENOENT", bpf.load, path .. ".absent")
  expect("no BPF object", bpf.load, "README.md")
  expect("constants", bpf.load, path, { constant = {} })
  expect("called 'pdi'", bpf.load, path, { constants = { pdi = 1 } })
  expect("too few", bpf.load, path, { constants = { tag = 1 << 20 } })
  expect("2 bytes", bpf.load, path, { constants = { tag = "long" } })
  expect("watch", object.attach, object, "wacth")
  expect("symbol", object.attach, object, "probe", { path = path })
  expect("has 4 bytes", object.map, object, "numbers", { key = "I8" })
  expect("ring buffer", object.map, object, "events")
  expect("no ring buffer", object.ring, object, "numbers")
  expect("4 bytes", map.get, map, "abc")
  local calls = {
    { object, "attach", "watch" },
    { object, "map", "numbers" },
    { object, "ring", "events" },
    { map, "get", 1 },
    { map, "set", 1, 2 },
    { map, "delete", 1 },
    { ring, "read", 0 },
  }
  for _, wrong in ipairs { true, {}, print, "no such thing" } do
    expect(nil, bpf.load, wrong)
    for _, call in ipairs(calls) do
      expect(nil, call[1][call[2]], call[1], wrong)
      expect(nil, call[1][call[2]], wrong, table.unpack(call, 3))
    end
  end
  object:close()
  table.insert(calls, { map, "entries" })
  for _, call in ipairs(calls) do
    expect("closed", call[1][call[2]], call[1], table.unpack(call, 3))
  end
end)

t.test("a program that the kernel rejects fails with the verifier's words", function()
  local path = compile(HEAD .. 'SEC("raw_tp/sys_enter") int bad(long **at) { return **at; }')
  local problem = t.raises(function()
    bpf.load(path)
  end, "bpf-rejected")
  t.contains(problem.message, "invalid mem access")
end)

local function run_under(wrapper, recipe, folder)
  local target = workloads.start { workloads.folder .. "/waits", "100" }
  local line = { jitprof.path, "run", recipe, "--pid", tostring(target.pid), "-d", "1" }
  table.move({ "-o", t.scratch() .. "/bundle" }, 1, 2, #line + 1, line)
  return command.run(table.move(line, 1, #line, #wrapper + 1, wrapper), { cwd = folder }),
    line[#line]
end

t.test("the manual's example counts system calls, and says so where BPF is missing", function()
  local page = assert(fs.read "docs/recipes.md"):match "\n## BPF programs\n.*"
  local _, folder = compile(page:match "```c\n(.-)```")
  fs.write(folder .. "/calls.lua", page:match "```lua\n(.-)```")
  local result, bundle = run_under({}, "calls.lua", folder)
  t.equal(result.code, 0, result.stderr)
  local number, count = assert(fs.read(bundle .. "/calls.tsv")):match "^(%d+)\t(%d+)\n$"
  t.equal(tonumber(number), CLOCK_NANOSLEEP)
  t.near(tonumber(count), 5, 3, "two sleeps in each 0.4 s")

  for _, failure in ipairs { EPERM, ENOSYS } do
    result = run_under({ workloads.folder .. "/deny", failure, BPF }, "calls.lua", folder)
    t.equal(result.code, 3, result.stderr)
    t.contains(result.stderr, "a seccomp filter blocks the bpf system call")
  end
  local unprivileged = { workloads.program "setpriv", "--bounding-set=-bpf,-sys_admin" }
  t.contains(run_under(unprivileged, "calls.lua", folder).stderr, "lacks CAP_BPF")
end)

t.test("without BTF, only a program that needs the kernel's types is refused", function()
  local plain = compile(HEAD .. WATCHER)
  local typed = compile(HEAD .. 'SEC("tp_btf/sys_enter") int typed(void *call) { return 0; }')
  local recipe = captures.recipe(([[
    local bpf = require "jitprof.bpf"
    bpf.load(%q):close()
    jp.say "the plain one loads"
    bpf.load(%q)]]):format(plain, typed))
  local hide = 'mount -t tmpfs none /sys/kernel/btf && exec "$@"'
  local result =
    run_under({ workloads.program "unshare", "--mount", "sh", "-c", hide, "sh" }, recipe)
  t.equal(result.code, 3, result.stderr)
  t.contains(result.stderr, "the plain one loads")
  t.contains(result.stderr, "/sys/kernel/btf/vmlinux is missing")
end)
