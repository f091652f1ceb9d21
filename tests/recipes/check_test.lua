local captures = require "tests.support.captures"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local pod = require "tests.support.pod"
local process = require "jitprof.process"
local system = require "jitprof.system"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local PERF_EVENT_OPEN, EPERM = 298, 1

-- Runs jitprof under the command `wrapper`, in an empty folder.
local function run_under(wrapper, ...)
  local folder, argv = t.scratch(), { jitprof.path, ... }
  local result = command.run(
    table.move(argv, 1, #argv, #wrapper + 1, { table.unpack(wrapper) }),
    { cwd = folder }
  )
  return result, folder
end

local function check_under(wrapper, ...)
  local result, folder = run_under(wrapper, "check", ...)
  t.equal(fs.list(folder), {})
  local checked = assert(json.decode(result.stdout), result.stderr)
  t.equal(result.code, checked.ready and 0 or 3)
  return captures.codes(checked.reasons), captures.codes(checked.notes)
end

local function with_capabilities(list)
  return { workloads.program "setpriv", "--bounding-set=-all" .. list, "--inh-caps=-all" }
end

t.test("check says that a JVM is ready, and touches nothing", function()
  -- With these, the JVM starts no thread by itself.
  local flags = { "-XX:+UseSerialGC", "-XX:-UseDynamicNumberOfCompilerThreads" }
  local started = pod.start { command = workloads.burn_java { idle = true, flags = flags } }
  local jvm = process.open(started.pid)
  local files, threads = fs.list(started.tmp), #jvm:threads()
  for _, mode in ipairs { "outside", "perfmap", "agent" } do
    local result = run_under({}, "check", "hotspot", "--mode", mode, "--pod", started.name)
    t.equal(result.code, 0, result.stdout)
    t.truthy(
      result.stdout:find "ok +perf_event +cpu%-clock, by cgroup.*ok +disk.*Ready",
      result.stdout
    )
  end
  t.equal(fs.list(started.tmp), files)
  t.at_most(#jvm:threads(), threads)
end)

t.test("check knows the recipe's own needs", function()
  local closed = pod.start {
    command = workloads.burn_java { idle = true, flags = { "-XX:+DisableAttachMechanism" } },
  }
  t.equal({ check_under({}, "hotspot", "--pod", closed.name, "--json") }, { {}, {} })
  local _, notes = check_under({}, "hotspot", "--mode", "perfmap", "--pod", closed.name, "--json")
  t.contains(notes["attach-disabled"].remedy, "-XX:-DisableAttachMechanism")
  t.truthy(check_under({}, "hotspot", "--pod", pod.unique_name(), "--json")["no-such-pod"])
end)

t.test("each missing privilege is named, with a capability and no sysctl as its remedy", function()
  local line =
    { "native", "--pid", pod.start({ command = { workloads.burn, "idle" } }).pid, "--json" }
  local reasons = check_under(with_capabilities "", table.unpack(line))
  t.contains(reasons["perf-event-denied"].remedy, "CAP_PERFMON")
  t.lacks(json.encode(reasons), "sysctl")

  reasons = check_under(with_capabilities ",+perfmon", table.unpack(line))
  t.equal(reasons["perf-event-denied"], nil)
  t.contains(reasons["target-unreadable"].remedy, "CAP_SYS_PTRACE")

  local enough = with_capabilities ",+perfmon,+sys_ptrace,+dac_read_search"
  -- The smallest rings must fit this alone: root's other captures use up the user's allowance.
  local memlock = "--memlock=" .. system.cpu_count() * 256 * 1024
  local notes
  reasons, notes = check_under({ "prlimit", memlock, table.unpack(enough) }, table.unpack(line))
  t.equal(reasons, {})
  t.contains(notes["kernel-symbols-hidden"].remedy, "CAP_SYSLOG")
  t.contains(notes["locked-memory"].remedy, "CAP_IPC_LOCK")

  reasons = check_under({ "prlimit", "--nofile=100" }, table.unpack(line))
  t.contains(reasons["too-few-descriptors"].message, "the limit is 100")
end)

t.test("a run that seccomp denies leaves a manifest with the cause", function()
  local target = workloads.start { workloads.burn, "idle" }
  local result, folder = run_under(
    { workloads.folder .. "/deny", EPERM, PERF_EVENT_OPEN },
    "run",
    "native",
    "--pid",
    target.pid,
    "-o",
    "out"
  )
  t.equal(result.code, 3)
  local bundle = jitprof.bundle(folder .. "/out")
  t.equal({ bundle.manifest.verdict, #bundle.manifest.reasons }, { "refused", 1 })
  t.contains(bundle.manifest.reasons[1].message, "seccomp")
  captures.expect_sums_hold(bundle)
end)

t.test("check sets the free disk against the expected size, and finds leftovers", function()
  local target, folder = workloads.start { workloads.burn, "idle" }, t.scratch()
  local _, notes =
    check_under({}, "native", "--pid", target.pid, "-d", "360d", "-F", 99999, "--json")
  t.contains(notes["disk-tight"].remedy, "-d")

  local run = jitprof.start({ "run", "native", "--pid", target.pid }, { cwd = folder })
  run.await "sampling: "
  local line = { "native", "--pid", target.pid, "-o", folder .. "/next", "--json" }
  t.equal(select(2, check_under({}, table.unpack(line)))["leftover-capture"], nil)
  run.signal "KILL"
  run.wait()
  t.contains(
    select(2, check_under({}, table.unpack(line)))["leftover-capture"].remedy,
    "jitprof recover " .. folder
  )
end)

t.test("ps lists runtimes with their CPU, limits and readiness, busiest first", function()
  local limited = pod.start { command = { workloads.burn }, cpu_quota = 20000 }
  local idle = pod.start { command = workloads.burn_java { idle = true } }
  local node = pod.start { command = workloads.burn_node() }
  local rows, last = {}, math.huge
  for _, row in ipairs(assert(json.decode(jitprof.run({ "ps", "--json" }).stdout))) do
    t.at_most(row.cores, last)
    rows[row.pid], last = row, row.cores
  end

  local row = rows[limited.pid]
  t.equal(
    { row.pod.name, row.runtime, row.cpu_limit, row.ready },
    { limited.name, "native", 0.2, true }
  )
  t.near(row.cores, 0.2, 0.1)
  t.at_least(row.throttled, 0.5)
  row = rows[idle.pid]
  t.equal({ row.runtime, row.cpu_limit, row.ns_pid }, { "hotspot", json.null, 1 })
  t.contains(
    command.run({ workloads.java(), "-version" }).stderr,
    '"' .. row.runtime_version .. '"'
  )
  t.equal(
    { rows[node.pid].runtime, rows[node.pid].ready, #rows[node.pid].notes },
    { "node", true, 0 }
  )

  local listed = jitprof.run({ "ps" }).stdout
  t.truthy(
    listed:find(limited.pid .. " +burn +default/%S+ +%S+ +native +0%.%d+ +0%.20 +%d+%% +yes\n"),
    listed
  )
end)

t.test("check says how stacks are copied, and what --copier bpf lacks", function()
  local pid = pod.start({ command = { workloads.burn, "idle" } }).pid
  local function copies(wrapper)
    return run_under(wrapper, "check", "native", "--pid", pid).stdout:match "stack copies +by (%a+)"
  end
  local without = with_capabilities ",+perfmon,+sys_ptrace"
  t.equal(copies {}, "BPF")
  t.equal(copies(with_capabilities ",+perfmon,+sys_ptrace,+bpf"), "BPF")
  t.equal(copies(without), "perf")
  local reasons = check_under(without, "native", "--pid", pid, "--copier", "bpf", "--json")
  t.contains(reasons["bpf-unavailable"].remedy, "CAP_BPF")
  local result = run_under(without, "run", "native", "--pid", pid, "--copier", "bpf", "-d", 0.1)
  t.equal(result.code, 3)
  t.contains(result.stderr, "CAP_BPF")
end)
