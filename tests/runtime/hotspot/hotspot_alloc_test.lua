-- slow
-- The recipe alloc. The classes, their shares and the JVM's own count come from Allocates.java.
local bpf = require "jitprof.bpf"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local java = require "tests.support.java"
local jitprof = require "tests.support.jitprof"
local open_files = require "jitprof.process.open_files"
local pod = require "tests.support.pod"
local process = require "jitprof.process"
local programs = require "tests.support.bpf"
local system = require "jitprof.system"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local MEGABYTES = 400
-- With buffers of one size, the number of hits is the same on any machine.
-- The first round fits in the young generation: a collection can cost a late reader its names.
local BUFFERS = "-Xmx1g -Xmn600m -XX:SurvivorRatio=30 -XX:TLABSize=256k -XX:-ResizeTLAB "
local SITES = {
  ["[new byte[]]"] = { "Allocates.buffers", 0.5 },
  ["[new long[]]"] = { "Allocates.totals", 0.25 },
  ["[new Allocates$Order]"] = { "Allocates.orders", 0.25 },
}

-- Options: version, flags, megabytes, words (for the workload), launcher, in_pod.
local function start(options)
  t.need(system.uid() == 0, "root, to open uprobes")
  local folder = t.scratch()
  local words = ("%s%s Allocates %s %d %s"):format(
    BUFFERS,
    options.flags or "-XX:+UseG1GC",
    options.in_pod and "/tmp" or folder,
    options.megabytes or MEGABYTES,
    options.words or ""
  )
  local argv = java.command(options.version, words, options.launcher)
  local jvm = options.in_pod and pod.start { command = argv } or workloads.start(argv)
  local rounds = 0

  -- Has new threads allocate, and returns the JVM's own count of their bytes.
  function jvm.allocate()
    rounds = rounds + 1
    local place = options.in_pod and ("/proc/%d/root/tmp"):format(jvm.pid) or folder
    fs.write(place .. "/new", "")
    t.equal(command.run({ "chown", "1000", place .. "/new" }).code, 0)
    t.equal(command.run({ "mv", place .. "/new", place .. "/go" }).code, 0)
    local counts = {}
    task.poll(100, 0.02, function()
      counts = {}
      for count in jvm.log():gmatch "allocated (%d+)\n" do
        table.insert(counts, tonumber(count))
      end
      return counts[rounds] or jvm.log():find "Error"
    end)
    return t.truthy(counts[rounds], jvm.log())
  end

  return jvm
end

local function begin(jvm, ...)
  local path = t.scratch() .. "/bundle"
  local target = jvm.name and { "--pod", jvm.name } or { "--pid", jvm.pid }
  local run = jitprof.start { "run", "alloc", "-o", path, "-d", 110, target[1], target[2], ... }
  run.await "sampling: "
  return run, path
end

-- Returns the bundle of some rounds, with the JVM's own count as `counted`.
local function capture(jvm, rounds, ...)
  local run, path = begin(jvm, ...)
  local counted = 0
  for _ = 1, rounds do
    counted = counted + jvm.allocate()
  end
  run.signal "INT"
  local result = run.wait()
  t.equal(result.code, 0, result.stderr)
  local bundle = jitprof.bundle(path)
  bundle.counted, bundle.stdout, bundle.stderr = counted, result.stdout, result.stderr
  return bundle
end

local function codes_of(findings)
  local codes = {}
  for _, finding in ipairs(findings) do
    codes[finding.code] = true
  end
  return codes
end

local function expect_bytes(bundle)
  local bytes = java.count(java.stacks(bundle))
  t.near(bytes / bundle.counted, 1, 0.02, "folded bytes over the JVM's own count")
  t.equal(bundle.manifest.samples.allocated_bytes, bytes)
  t.near(bundle.manifest.allocations.counted_bytes / bundle.counted, 1, 0.02)
end

-- Samples differ in weight, so a share is as sure as that of about half as many equal ones.
local function expect_sites(bundle)
  local stacks = java.stacks(bundle)
  local samples, bytes = bundle.manifest.samples.count // 2, java.count(stacks)
  local function expect_share(some, share, label)
    t.share(java.count(some) / bytes * samples, samples, share, label)
  end
  for class, site in pairs(SITES) do
    local ending = (";Allocates.allocate;%s;%s;"):format(site[1], class)
    local found = java.matching(stacks, "^;java.lang.Thread.run;*" .. ending)
    -- A few samples may be in code that the sweeper could have replaced.
    expect_share(found, { site[2] - 0.04, site[2] + 0.01 }, class .. java.describe(stacks))
  end
end

local symbols_by_path = {}

-- Whether the code of libjvm.so in a process differs from its file, as it does with a probe in it.
local function is_patched(pid)
  local subject = assert(process.open(pid))
  local library <close>, base = open_files.library(subject, "libjvm.so")
  local path = subject:read("maps"):match "/%S+/libjvm%.so"
  local symbols = symbols_by_path[path]
    or command.run { "sh", "-c", 'nm "$0" | grep AllocTracer.*_tlab', path }
  symbols_by_path[path] = symbols
  local memory <close> = assert(fs.open(("/proc/%d/mem"):format(pid), "r"))
  local differs, count = false, 0
  for address in symbols.stdout:gmatch "(%x+) t " do
    local offset = tonumber(address, 16) -- In these libraries, code lies at its own address.
    differs = differs or memory:read(4, base + offset) ~= library:read(4, offset)
    count = count + 1
  end
  t.at_least(count, 2, symbols.stderr)
  return differs
end

for _, case in ipairs {
  { version = 8, flags = "-XX:+UseG1GC" },
  -- perf's copies are large, and all of these must fit in the sample buffer.
  { version = 11, flags = "-XX:+UseParallelGC -XX:TLABSize=1m", copier = "perf" },
  { version = 21, flags = "-XX:+UseSerialGC" },
  { version = 25, flags = "-XX:+UseZGC -Xmx8g" },
} do
  t.test(("bytes by class and stack on JDK %d %s"):format(case.version, case.flags), function()
    local copier = case.copier or "bpf"
    local memory = ("--ring-memory=%dM"):format(64 * system.cpu_count())
    local jvm, flags = start(case), { "--copier", copier, "-F", 4999, "--max-hits", 0, memory }
    local bundle = capture(jvm, 1, table.unpack(flags))
    t.equal(bundle.manifest.sampling.copier, copier)
    expect_bytes(bundle)
    expect_sites(bundle)
    expect_bytes(capture(jvm, 1, table.unpack(flags)))
  end)
end

t.test("the plainest command profiles a JVM in a pod, and says what it leaves", function()
  local jvm = start { in_pod = true }
  local bundle = capture(jvm, 1)
  local manifest = bundle.manifest
  t.equal({ manifest.kind, manifest.unit }, { "alloc", "bytes" })
  t.equal(codes_of(manifest.reasons)["bytes-unaccounted"], nil)
  t.contains(bundle.stdout, "(split-unchecked)")
  expect_sites(bundle)
  expect_bytes(capture(jvm, 3))
  t.contains(bundle.stdout, "Allocates.buffers")
  t.contains(bundle.stderr, "[uprobes]")
  t.contains(manifest.cleanup.residue[1], "[uprobes]")
  t.equal((fs.lstat(jvm.tmp .. "/.java_pid1")), nil)
  t.equal(is_patched(jvm.pid), false)
  t.equal(jitprof.run({ "verify", bundle.path }).code, 0)
end)

t.test("an object that is larger than a buffer stands for itself alone", function()
  local bundle = capture(start { words = "large" }, 1, "-F", 4999, "--max-hits", 0)
  expect_bytes(bundle)
  local stacks = java.stacks(bundle)
  local large = java.count(java.matching(stacks, "Allocates.images;[new byte[]]"))
  -- The workload's other half is exact. An array may lack its name, as any sample may.
  t.near((bundle.counted - large) / (MEGABYTES * 1e6 / 2), 1.03, 0.06, java.describe(stacks))
end)

t.test("no other JVM is touched, and kill -9 leaves no probe", function()
  local jvm, neighbour = start { megabytes = 20 }, start { megabytes = 20 }
  local run, path = begin(jvm)
  jvm.allocate()
  neighbour.allocate()
  t.equal({ is_patched(jvm.pid), is_patched(neighbour.pid) }, { true, false })
  run.signal "KILL"
  run.wait()
  t.equal(is_patched(jvm.pid), false)
  jvm.allocate()
  t.equal(jitprof.run({ "recover", path }).code, 0)
  t.contains(jitprof.bundle(path).manifest.cleanup.residue[1], "[uprobes]")
end)

t.test("a probed JVM starts threads, with inherited events and a recipe's own uprobe", function()
  local jvm = start { megabytes = 20 }
  local object <close> = bpf.load((programs.compile(programs.HEAD .. programs.WATCHER)))
  local library = assert(fs.read(("/proc/%d/maps"):format(jvm.pid))):match "/%S+/libjvm%.so"
  object:attach("probe", { path = library, symbol = "JVM_StartThread", pid = jvm.pid })
  local bundle = capture(jvm, 1, "--scope", "threads")
  t.equal(bundle.manifest.sampling.scope, "threads")
  t.at_least(java.count(java.stacks(bundle, "worker-1")), 1)
  t.equal(object:map(".bss", { value = "I8" }):get(0), 2)
  for _, event in ipairs { "uprobe", ("uprobe/path=%s/"):format(library) } do
    t.equal(jitprof.run({ "run", "native", "--pid", jvm.pid, "--event", event }).code, 2)
  end
end)

local function await_probes(pid, wanted)
  t.truthy(task.poll(100, 0.03, function()
    return is_patched(pid) == wanted
  end))
end

t.test("over the budget the probes pause, and later samples stand for the pause", function()
  t.need(system.uid() == 0, "root, to open uprobes")
  local jvm = workloads.start(java.command(17, BUFFERS .. "-Xmn64m Allocates paced"))
  local run, path = begin(jvm, "--max-hits", 1000)
  for _ = 1, 2 do
    await_probes(jvm.pid, false)
    await_probes(jvm.pid, true)
  end
  run.signal "INT"
  t.equal(run.wait().code, 0)
  jvm.stop()
  local manifest = jitprof.bundle(path).manifest
  t.at_least(manifest.allocations.pauses, 2)
  local is_stated = codes_of(manifest.notes)["probes-paused"]
  t.truthy(is_stated or codes_of(manifest.reasons)["probes-paused"])
  t.at_least(manifest.samples.allocated_bytes, 1.1 * manifest.allocations.hits * (256 << 10))
  t.at_most(manifest.allocations.accounted, 1.02)
end)

t.test("bytes that no sample stands for degrade the capture", function()
  local jvm = start {}
  local run, path = begin(jvm, "--max-hits", 1)
  jvm.allocate()
  await_probes(jvm.pid, false)
  jvm.allocate()
  run.signal "INT"
  t.equal(run.wait().code, 0)
  local manifest = jitprof.bundle(path).manifest
  t.equal(manifest.verdict, "degraded")
  t.truthy(codes_of(manifest.reasons)["bytes-unaccounted"])
end)

t.test("a command is probed once its JVM has started", function()
  t.need(system.uid() == 0, "root, to open uprobes")
  local folder, path = t.scratch(), t.scratch() .. "/bundle"
  local argv = java.command(17, BUFFERS .. "Allocates " .. folder .. " 100 once")
  local run = jitprof.start { "run", "alloc", "-o", path, "--", table.unpack(argv) }
  run.await "sampling: "
  local launched = assert(process.open(run.pid)):children()[1]
  t.defer(function()
    pcall(launched.signal, launched, "KILL")
  end)
  t.truthy(task.poll(60, 0.1, function()
    return run.stdout():find "ready" and is_patched(launched.pid)
  end))
  fs.write(folder .. "/go", "")
  t.equal(run.wait().code, 0)
  local bundle = jitprof.bundle(path)
  t.at_least(bundle.manifest.samples.allocated_bytes, 50e6)
  t.contains(bundle.manifest.cleanup.residue[1], "[uprobes]")
end)

-- Returns the launcher of a JDK that has a stripped libjvm.so of its own, that library, and the
-- folder of its debug file.
local function strip_jdk()
  local home, copy, symbols = workloads.java(11):match "^(.*)/bin/java$", t.scratch(), t.scratch()
  local script = [[set -e
    cd "$1"; mkdir bin; cp -rLs "$0/lib" "$0/conf" .; library=lib/server/libjvm.so
    cp "$0/bin/java" bin/; rm $library
    find lib -name libjli.so -exec cp --remove-destination "$0/{}" {} ';'
    cp "$0/$library" "$2/libjvm.debug"
    objcopy --strip-all --remove-section=.gnu_debuglink "$0/$library" $library
    objcopy --add-gnu-debuglink="$2/libjvm.debug" $library]]
  local made = command.run { "sh", "-c", script, home, copy, symbols }
  t.equal(made.code, 0, made.stderr)
  return copy .. "/bin/java", copy .. "/lib/server/libjvm.so", symbols
end

t.test("a JVM starts threads under an --event that is a uprobe of tracefs", function()
  local launcher, library = strip_jdk()
  local jvm, group = start { launcher = launcher, megabytes = 1 }, "jitprof_test_" .. system.pid()
  local function define(line)
    local script = 'mount -t tracefs none "$0" && echo "$1" >>"$0/uprobe_events"'
    local result = command.run { "unshare", "--mount", "sh", "-c", script, t.scratch(), line }
    t.equal(result.code, 0, result.stderr)
  end
  local offset = command.run({ "nm", "-D", library }).stdout:match "(%x+) T JVM_StartThread"
  define(("p:%s/start %s:0x%s"):format(group, library, offset))
  t.defer(function()
    define(("-:%s/start"):format(group))
  end)
  local path = t.scratch() .. "/bundle"
  local event = ("--event=%s:start"):format(group)
  local run =
    jitprof.start { "run", "auto", "--pid", jvm.pid, event, "--scope=threads", "-o", path }
  run.await "sampling: "
  jvm.allocate()
  run.signal "INT"
  t.equal(run.wait().code, 0)
  t.at_least(jitprof.bundle(path).manifest.samples.count, 1)
end)

t.test("a stripped JVM is refused with its debug package, until its symbols are given", function()
  local launcher, _, symbols = strip_jdk()
  local jvm = start { launcher = launcher, megabytes = 50 }
  local path = t.scratch() .. "/bundle"
  for _, line in ipairs { { "check" }, { "run", "-o", path } } do
    local result = jitprof.run { line[1], "alloc", "--pid", jvm.pid, table.unpack(line, 2) }
    t.equal(result.code, 3, result.stderr)
    t.contains(result.stdout .. result.stderr, "openjdk-11-dbg")
  end
  local checked = jitprof.run { "check", "alloc", "--pid", jvm.pid, "--debug-dir", symbols }
  t.equal(checked.code, 0, checked.stdout)
  t.contains(capture(jvm, 1, "--debug-dir", symbols):folded(), ";[new byte[]] ")
end)

t.test("what cannot be probed is refused, with what there is instead", function()
  local function expect_refusal(status, words, pid, ...)
    local result = jitprof.run { "run", "alloc", "--pid", pid, "-o", t.scratch() .. "/b", ... }
    t.equal(result.code, status, result.stderr)
    t.contains(result.stderr, words)
  end
  local jvm = start { flags = "-XX:-UseTLAB", megabytes = 1 }
  expect_refusal(3, "UseTLAB", jvm.pid)
  expect_refusal(2, "--max-hits", jvm.pid, "--max-hits=-1")
  expect_refusal(2, "--event", jvm.pid, "--event", "page-faults")
  jvm.stop()
  expect_refusal(3, "--heap-prof", workloads.start(workloads.burn_node()).pid)

  local own = workloads.start(workloads.burn_java { idle = true }, { user = 65534 })
  local result = jitprof.run({ "run", "alloc", "--pid", own.pid }, { user = 65534 })
  t.equal(result.code, 3, result.stderr)
  t.contains(result.stderr, "CAP_SYS_ADMIN")
end)
