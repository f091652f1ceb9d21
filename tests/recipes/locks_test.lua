-- The recipe `locks`, against programs that take each lock in a known order.
local captures = require "tests.support.captures"
local dotnet = require "tests.support.dotnet"
local fs = require "jitprof.fs"
local java = require "tests.support.java"
local jitprof = require "tests.support.jitprof"
local system = require "jitprof.system"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local ANN = "ann, a keeper with a long name"
local JUC = "java.util.concurrent."
local ROUNDS = 12

local function capture(argv, rounds, ...)
  t.need(system.uid() == 0, "root, to sample context switches")
  local workload = workloads.start(argv)
  local bundle = jitprof.capture_lines(rounds, workload, { "locks", "--pid", workload.pid, ... })
  workload.stop()
  return bundle
end

-- The microseconds of the stacks that, as "thread;root;…;leaf", hold these words.
local function waited(bundle, words)
  local total = 0
  for line, count in bundle:folded():gmatch "([^\n]*) (%d+)\n" do
    total = total + (line:find(words, 1, true) and tonumber(count) or 0)
  end
  return total
end

t.test("a mutex and a read-write lock are timed, and a condition is left out", function()
  t.need(system.uid() == 0, "root, to sample context switches")
  local bundle = jitprof.capture { "locks", "--", workloads.folder .. "/locks", 20 }
  local printed = bundle.stdout .. bundle.stderr
  local mutex, table_lock, queued = printed:match "waited (%d+) (%d+), queued (%d+)"
  -- The program's clock also runs while it is preempted, which is no wait.
  for name, seen in pairs { take_mutex = tonumber(mutex), read_table = tonumber(table_lock) } do
    t.at_most(waited(bundle, name), seen + 100, bundle:folded())
    t.at_least(waited(bundle, name), 0.95 * seen - tonumber(queued), bundle:folded())
  end
  for _, no_lock in ipairs { "pthread_cond_clockwait", "sem_wait", "usleep", "pthread_join" } do
    t.lacks(bundle:folded(), no_lock)
  end
  t.equal({ bundle.manifest.kind, bundle.manifest.unit }, { "locks", "nanoseconds" })
  t.equal(bundle.manifest.verdict, "complete")
  t.near(bundle.manifest.samples.blocked_seconds * 1e6, waited(bundle, ""), 100)
  t.truthy(bundle.stdout:find "lock +take_mutex\n", bundle.stdout)
  t.equal(jitprof.run({ "verify", bundle.path }).code, 0)
end)

-- Each keeper holds a lock for 5 ms, so a reading any later than the wait's start would be wrong.
local function read_holders(bundle)
  local seen = {}
  for line in bundle:folded():gmatch "clerk;([^\n]*) %d+\n" do
    local keeper = line:find "Locks.afterAnn" and ANN or line:find "Locks.afterBob" and "bob"
    local lock, holder = line:match "%[lock ([^;]*)%]", line:match "%[held by ([^;]*)%]$"
    if keeper and lock then
      t.equal(holder or keeper, keeper, line)
      seen[("%s in %s by %s"):format(lock, line:match ".*;Locks%.(in%a+)", holder)] = true
    end
  end
  return seen
end

local function expect_holders(bundle, version)
  local seen = read_holders(bundle)
  local expected = {
    "Locks$Ledger in inLedger by bob",
    JUC .. "Semaphore$NonfairSync in inSeat by nil",
  }
  -- From JDK 23 on, a new monitor has no record of its owner.
  table.insert(expected, version < 23 and "Locks$Ledger in inLedger by " .. ANN or nil)
  for _, keeper in ipairs { ANN, "bob" } do
    table.insert(expected, "Locks.class in inClass by " .. keeper)
    for _, lock in ipairs { "ReentrantLock", "ReentrantReadWriteLock" } do
      table.insert(expected, ("%slocks.%s$NonfairSync in inLock by %s"):format(JUC, lock, keeper))
    end
  end
  for _, each in ipairs(expected) do
    t.truthy(seen[each], each .. "\n" .. bundle:folded())
  end
end

for _, jvm in ipairs {
  { 8, "" },
  { 11, "-XX:-UseCompressedOops" },
  { 17, "-XX:+UseZGC" },
  { 21, "" },
  { 25, "-XX:+UseCompactObjectHeaders" },
  { 25, "-XX:+UseZGC" },
} do
  local version, flags = table.unpack(jvm)
  t.test(("JDK %d %s gives each lock's class and holder"):format(version, flags), function()
    local bundle = capture(java.command(version, flags .. " Locks"), ROUNDS)
    expect_holders(bundle, version)
    for _, no_lock in ipairs { "Object.wait", ".await", "getTask", "Thread.sleep", "accept" } do
      t.lacks(bundle:folded(), no_lock)
    end
    t.equal(captures.codes(bundle.manifest.notes)["waits-unseen"] ~= nil, version >= 21)
    t.truthy(
      bundle.stdout:find "lock +Locks.inClass%b()\n +on Locks.class, held by ",
      bundle.stdout
    )
  end)
end

t.test("without the BPF copier, a JVM's locks are timed, and no holder is guessed", function()
  local bundle = capture(java.command(17, "Locks"), ROUNDS, "--copier", "perf")
  for _, method in ipairs { "inLedger", "inClass", "inLock", "inSeat" } do
    t.at_least(waited(bundle, ";Locks." .. method), 1, bundle:folded())
  end
  read_holders(bundle)
end)

for _, version in ipairs { 6, 8, 9, 10 } do
  t.test((".NET %d: monitors are told from pulses and collections"):format(version), function()
    local host = dotnet.command({ version = version })[1]
    local bundle = capture({ host, workloads.folder .. "/dotnet/Locks.dll" }, 2 * ROUNDS)
    t.at_least(waited(bundle, ";Locks.Enter();"), 10000, bundle:folded())
    t.at_least(waited(bundle, ";Locks.TryEnter();"), 10000, bundle:folded())
    for line in bundle:folded():gmatch "[^\n]+" do
      -- Any thread may meet one of the runtime's own mutexes, but the rest are conditions.
      local takes_no_lock = line:find "^listener;" or line:find "^litterer;"
      t.lacks(takes_no_lock and line or "", "pthread_cond")
    end
  end)
end

local function are_both_asleep(pid)
  for _, tid in ipairs(fs.list(("/proc/%d/task"):format(pid))) do
    local stat = fs.read(("/proc/%d/task/%s/stat"):format(pid, tid)) or ""
    local name, state = stat:match "%((.*)%) (.)"
    if (name == "ann" or name == "bob") and state ~= "S" then
      return false
    end
  end
  return true
end

for _, version in ipairs { 17, 25 } do
  t.test(
    ("a deadlock from before the start names both holders on JDK %d"):format(version),
    function()
      t.need(system.uid() == 0, "root, to sample context switches")
      local jvm = workloads.start(java.command(version, "Locks deadlock"))
      -- The JVM says that a thread waits a little before the kernel does.
      t.truthy(task.poll(60, 0.02, function()
        return are_both_asleep(jvm.pid)
      end))
      local bundle = jitprof.capture { "locks", "--pid", jvm.pid, "-d", 0.3 }
      local folded = "\n" .. bundle:folded()
      t.truthy(folded:find "\nann;[^\n]*NonfairSync%];%[held by bob%] %d", folded)
      t.truthy(folded:find "\nbob;[^\n]*%[lock Locks%$Ledger%];%[held by ann%] %d", folded)
    end
  )
end
