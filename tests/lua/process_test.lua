local command = require "jitprof.command"
local fs = require "jitprof.fs"
local host = require "tests.support.host"
local process = require "jitprof.process"
local procfs = require "jitprof.process.procfs"
local system = require "jitprof.system"
local t = require "tests.support.check"
local task = require "jitprof.task"

local function shell(script, ...)
  local child = host.start { "sh", "-c", script .. "; echo ready; read _", ... }
  return process.open(child.pid), child
end

t.test("a process shows its identity, files and handlers", function()
  local folder = t.scratch()
  local script = 'cd "$0"; exec 7>held; trap : USR1'
  local seen = shell(script, folder, "", "two words")
  t.equal({ seen.name, seen.parent, seen.uid }, { "sh", system.pid(), system.uid() })
  t.equal({ table.unpack(seen:arguments(), 4) }, { folder, "", "two words" })
  t.equal(seen:executable(), fs.realpath "/bin/sh")
  t.equal(seen:cwd(), folder)
  t.near(seen:started_at() / 1e9, os.time(), 5)
  t.equal({ seen:has_library "libc.so", seen:has_library "libjvm" }, { true, false })
  t.equal({ seen:handles_signal "USR1", seen:handles_signal "USR2" }, { true, false })
  t.equal(seen:namespace "net", fs.stat("/proc/self/ns/net").inode)
  local held = {}
  for _, descriptor in ipairs(seen:descriptors()) do
    held[descriptor.number] = descriptor.path
  end
  t.equal(held[7], folder .. "/held")
end)

t.test("a name may hold any bytes", function()
  for _, name in ipairs { "a) Z 1 (b", "x\nUid:\t9 9", "\xff)\n", " " } do
    local seen = shell('printf %s "$0" >/proc/$$/comm', name)
    t.equal({ seen.name, seen.uid, seen.parent }, { name, system.uid(), system.pid() })
    t.equal(seen:running(), true)
    t.equal(seen:signal "CONT", true)
  end
end)

t.test("descendants come after their parents", function()
  local top, child = shell "exec 3<&0; (cat <&3 & wait) & :"
  t.defer(function()
    child.stdin:close()
  end)
  local found = task.poll(10, 0.01, function()
    return #top:descendants() == 2 and top:descendants()
  end)
  t.equal({ found[1].parent, found[2].parent }, { top.pid, found[1].pid })
  t.equal(#top:children(), 1)
end)

t.test("a later process with the same pid is neither read nor signalled", function()
  local real = shell ":"
  local earlier = process.open(real.pid)
  earlier.start_time = earlier.start_time - 1
  for _, name in ipairs { "status", "mappings", "arguments", "threads", "descriptors", "cpu" } do
    local value, failure = earlier[name](earlier)
    t.equal({ next(value or {}), failure.code }, { nil, "ESRCH" }, name)
  end
  t.equal(select(2, earlier:signal "KILL").code, "ESRCH")
  t.raises(function()
    earlier:root()
  end, "ESRCH")
  t.equal({ earlier:wait_exit(10), real:wait_exit(0.02) }, { true, false })
end)

t.test("a pid that names no process is an ordinary answer", function()
  for _, pid in ipairs { 0, -1, 1 << 40 } do
    t.equal(select(2, process.open(pid)).code, "ESRCH")
  end
end)

t.test("a process lives on after its first thread, and a thread id leads to it", function()
  local program = t.scratch() .. "/headless"
  local built = command.run({ "cc", "-pthread", "-xc", "-o", program, "-" }, {
    input = [[
      #include <pthread.h>
      #include <unistd.h>
      static void *stay(void *unused) { write(1, "\n", 1); pause(); return unused; }
      int main(void) { pthread_t other; pthread_create(&other, 0, stay, 0); pthread_exit(0); }]],
  })
  t.equal(built.code, 0, built.stderr)
  local seen = process.open(host.start({ program }).pid)
  t.truthy(task.poll(10, 0.01, function()
    return seen:threads()[1].state == "Z" or seen:threads()[2].state == "Z"
  end))
  t.equal(
    { seen:running(), seen:has_library "libc.so", seen:wait_exit(0.01) },
    { true, true, false }
  )
  t.equal({ seen:executable(), (seen:arguments()) }, { program, { program } })
  for _, thread in ipairs(seen:threads()) do
    t.equal(process.open(thread.tid), seen)
  end
  local root <close> = seen:root()
  t.equal(root:stat(program).type, "file")
end)

t.test("processes may vanish while they are read", function()
  local top = shell "while kill -0 $$ 2>/dev/null; do /bin/true; done & :"
  for _ = 1, 30 do
    for _, found in ipairs(top:descendants()) do
      found:mappings()
      found:threads()
      found:descriptors()
    end
  end

  local child <close> = command.spawn { "sleep", "60" }
  local gone = assert(process.open(child.pid))
  t.equal(#gone:threads(), 1)
  child:signal "KILL"
  child:wait()
  t.equal(
    { gone:mappings(), gone:threads(), gone:descriptors(), gone:children() },
    { {}, {}, {}, {} }
  )
end)

t.test("a library is known by the start of its file's name, and not by a folder's", function()
  local paths =
    { "/libx/a", "/a/libx.so", "[heap]", "/a/mylibx", "/libx/libx.1 (deleted)", "/libx" }
  local lines, found = {}, {}
  for index, path in ipairs(paths) do
    lines[index] = "1000-2000 r-xp 00000000 fe:01 42   " .. path
  end
  for index, mapping in ipairs(procfs.maps_of(table.concat(lines, "\n"), "libx")) do
    found[index] = mapping.path
  end
  t.equal(found, { "/a/libx.so", "/libx/libx.1", "/libx" })
end)

t.test("mappings keep odd paths, and cut-off files parse to nothing", function()
  local line = "7f00-ffffffffff601000 r-xp 00001000 fe:01 42      /a b/c (deleted)\n"
  t.equal(procfs.maps(line)[1], {
    start = 0x7f00,
    finish = 0xffffffffff601000,
    permissions = "r-xp",
    offset = 0x1000,
    device = "fe:01",
    inode = 42,
    path = "/a b/c",
    deleted = true,
  })
  t.equal(procfs.stat "12 (sh) S 1 2 3", nil)
  t.equal(procfs.stat "", nil)
  t.equal(procfs.words "title rewritten", { "title rewritten" })
end)
