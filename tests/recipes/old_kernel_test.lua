-- slow
-- jitprof under workloads/old_kernel.c, a seccomp stand-in for Linux 4.18 and 5.15. Each test also
-- looks at what the stand-in refused, to know that the fallback is what ran.
local captures = require "tests.support.captures"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local pod = require "tests.support.pod"
local system = require "jitprof.system"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

t.need(system.uid() == 0, "root")

-- Returns what jitprof printed, and the sorted names of what it was refused.
local function run_on(release, ...)
  local log = t.scratch() .. "/refusals"
  local result = command.run { workloads.folder .. "/old_kernel", release, log, jitprof.path, ... }
  t.equal(result.code, 0, result.stderr)
  local seen, refused = {}, {}
  for name in assert(fs.read(log)):gmatch "[^\n]+" do
    refused[#refused + 1], seen[name] = not seen[name] and name or nil, true
  end
  table.sort(refused)
  return result.stdout .. result.stderr, table.concat(refused, " ")
end

local function capture_on(release, recipe, ...)
  local path = t.scratch() .. "/bundle"
  local printed, refused = run_on(release, "run", recipe, "-o", path, ...)
  return jitprof.bundle(path), refused, printed
end

local function start_jvm()
  local flags = { "-XX:+PreserveFramePointer" }
  return pod.start { command = workloads.burn_java { flags = flags } }
end

local function outcome(bundle)
  local manifest = bundle.manifest
  return {
    verdict = manifest.verdict,
    reasons = manifest.reasons,
    scope = manifest.sampling.scope,
    modes = manifest.sampling.modes,
    actions = #manifest.cleanup.actions,
    residue = #manifest.cleanup.residue,
    verified = manifest.cleanup.verified,
  }
end

-- A call that is new to this list needs a fallback, and a line in docs/install.md if users can
-- notice it. Users cannot notice these fallbacks:
--   FAN_OPEN_EXEC (5.0)              the BOLT service scans /proc for new processes
--   pidfd_send_signal (5.1)          the process's start time is checked before kill
--   fsopen, fsconfig, fsmount (5.2)  tracefs is mounted in a short-lived namespace
--   pidfd_open (5.3)                 jitprof polls to see whether a process has exited
--   clone3 (5.3), faccessat2 (5.8)   glibc uses clone and faccessat
--   openat2 (5.6)                    a path is resolved one component at a time
--   bpf_snprintf (5.13)              all of /proc/kallsyms is read
-- statx (4.11) and the preemption flag of switch records (4.17) have no fallback.
local REFUSED = {
  ["4.18"] = "BPF PERF_FORMAT_LOST clone3 faccessat2 openat2 pidfd_open",
  ["5.15"] = "PERF_FORMAT_LOST",
}

local function without_bpf(refused)
  return refused and (refused:gsub("^BPF ", ""):gsub(" faccessat2", ""))
end

for _, mode in ipairs { "outside", "perfmap", "agent" } do
  t.test(("--mode %s gives the same profile of a pod on both stand-ins"):format(mode), function()
    local usual
    for _, release in ipairs { "this kernel", "4.18", "5.15" } do
      local jvm = start_jvm() -- a new one, which no attach has touched
      local files = fs.list(jvm.tmp)
      local line = { "hotspot", "--pod", jvm.name, "--mode", mode, "-d", 1.5, "-F", 999 }
      local bundle, refused
      if usual then
        bundle, refused = capture_on(release, table.unpack(line))
      else
        bundle = jitprof.capture(line)
        usual = bundle
      end
      if mode == "outside" then
        t.equal(refused, REFUSED[release], release)
        t.equal(bundle.manifest.sampling.copier, release == "4.18" and "perf" or "bpf", release)
      else -- these copy no stacks, and need BPF only if a sample falls in the kernel
        t.equal(without_bpf(refused), without_bpf(REFUSED[release]), release)
      end
      captures.expect_known_shares(bundle, "BurnCPU.heavy", "BurnCPU.light")
      t.equal(outcome(bundle), outcome(usual), release)
      t.equal({ bundle.manifest.verdict, bundle.manifest.cleanup.verified }, { "complete", true })
      t.equal(bundle.manifest.target.container.id, jvm.id)
      for _, figure in ipairs { "named", "rooted" } do
        captures.expect_coverage(bundle.manifest, figure, { 0.985, 1 })
      end
      if mode ~= "outside" then
        table.insert(files, 1, ".java_pid1") -- the attach listener's socket, which is residue
      end
      t.equal(fs.list(jvm.tmp), files, release)
      jvm.stop()
    end
  end)
end

t.test("on the 4.18 stand-in, a command is followed by thread and its exit is seen", function()
  local line = { "--scope", "threads", "-F", 999, "--", workloads.burn, "--cpu-seconds", 1.5 }
  local bundle, refused = capture_on("4.18", "native", table.unpack(line))
  t.contains(refused, "pidfd_open")
  captures.expect_known_shares(bundle)
  t.equal({ bundle.manifest.verdict, bundle.manifest.ending }, { "complete", "exit" })
  captures.expect_coverage(bundle.manifest, "rooted", { 0.99, 1 })
end)

t.test("on the 4.18 stand-in, waits are measured", function()
  local bundle, _, printed = capture_on("4.18", "offcpu", "--", workloads.folder .. "/waits", 1)
  local waited, measured = tonumber(printed:match "waited (%d+)"), 0
  for count in bundle:folded():gmatch ";wait_long;[^\n]* (%d+)\n" do
    measured = measured + count
  end
  t.near(measured, waited, 0.05 * waited)
end)

t.test("on the 4.18 stand-in, a tracepoint is found, and no mount is left", function()
  local line = { "--event", "syscalls:sys_enter_getppid", "--", workloads.folder .. "/events" }
  local function tracefs_mounts()
    return select(2, assert(fs.read "/proc/self/mounts"):gsub(" tracefs ", ""))
  end
  local before = tracefs_mounts()
  local bundle, refused = capture_on("4.18", "native", table.unpack(line))
  t.equal(bundle:total_share "ask_parent", 1)
  t.truthy(before > 0 or refused:find "fsopen", refused)
  t.equal(tracefs_mounts(), before)
end)

t.test("on the 4.18 stand-in, the BOLT loop's collector finds a new process by scans", function()
  local path = captures.copy(workloads.burn, t.scratch() .. "/burn")
  local script = [[
    local watch <close> = require("jitprof.bolt.collector").watch(%q)
    local child <close> =
      require("jitprof.command").spawn({ %q }, { stdout = "null", tied = true })
    local seen = require("jitprof.task").poll(30, 0.1, function()
      return watch:cpu_seconds() > 0.2 and next((watch:take()))
    end)
    jp.print(("sampled %%s, by notices %%s"):format(seen ~= nil, watch:sees_execs()))]]
  local printed, refused = run_on("4.18", "eval", script:format(path, path))
  t.contains(refused, "fanotify")
  t.contains(printed, "sampled true, by notices false")
end)

t.test("where the kernel has no CAP_PERFMON, the remedy is a capability that it has", function()
  local target, last = pod.start { command = { workloads.burn, "idle" } }, t.scratch() .. "/last"
  fs.write(last, "37\n") -- a stand-in for 4.18's file, seen only in this mount namespace
  local script = [[mount --bind "$0" /proc/sys/kernel/cap_last_cap &&
    exec setpriv --bounding-set=-all --inh-caps=-all "$1" check native --json --pid "$2"]]
  local result =
    command.run { "unshare", "--mount", "sh", "-c", script, last, jitprof.path, target.pid }
  local reasons = captures.codes(assert(json.decode(result.stdout), result.stderr).reasons)
  t.contains(reasons["perf-event-denied"].remedy, "CAP_SYS_ADMIN")
  t.lacks(result.stdout, "CAP_PERFMON")
end)
