-- An x86-64 guest set up as a node: jitprof, runc, a JVM and the workloads of known shares.
local captures = require "tests.support.captures"
local guest = require "tests.vm.guest"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local node = {}

local Node = {}
Node.__index = Node

local JVM = "/usr/lib/jvm/java-17-openjdk-amd64/bin/java -Xmx64m -XX:+PreserveFramePointer"
local POD_PACKAGES =
  { "openjdk-17-jre-headless", "runc", "jq", "bash", "util-linux", "coreutils", "libcap2-bin" }

-- The kernel.* and vm.* settings, but for those that the kernel moves by itself.
local READ_SETTINGS = [[
  find /proc/sys/kernel /proc/sys/vm -maxdepth 1 -type f -perm -600 |
    grep -vE 'ns_last_pid|stat_refresh|perf_event_max_sample_rate' | xargs grep '' || true]]

-- Takes guest.boot's options, and `pods` for runc and a JVM.
function node.boot(options)
  options.packages = options.pods and POD_PACKAGES or { "util-linux" }
  options.cpus, options.memory = options.cpus or 1, options.pods and 1536 or 512
  -- The guest's clock counts instructions, so that a busy host cannot make it miss its timers.
  -- BurnCPU's rounds have a fixed length, and a capture must span many: it needs a faster CPU.
  options.qemu = { "-icount", ("shift=%d,sleep=off"):format(options.pods and 1 or 4) }
  options.files = options.files or {}
  options.files["/usr/bin/jitprof"] = jitprof.path
  options.files["/opt/pod.sh"] = "tests/support/pod.sh"
  options.files["/opt/burn"] = workloads.burn
  options.files["/opt/BurnCPU.class"] = workloads.folder .. "/BurnCPU.class"
  local self = setmetatable({ guest = guest.boot(options), count = 0 }, Node)
  -- Emulated interrupts are slow, and the kernel would answer by lowering its sample rate.
  self.guest:output "sysctl kernel.perf_cpu_time_max_percent=0"
  return self
end

-- The prefix that runs a command as `uid`, with only the capabilities named.
function node.user(uid, ...)
  local list = ... and "+" .. table.concat({ ... }, ",+") or "-all"
  local line =
    "/usr/bin/setpriv --reuid %d --regid %d --clear-groups --inh-caps %s --ambient-caps %s"
  return line:format(uid, uid, list, list)
end

-- Writes a file in /proc or /sys, and puts its value back after the test.
function Node:set(path, value)
  local before = self.guest:output("cat " .. path)
  self.guest:output(("echo %s >%s"):format(value, path))
  t.defer(function()
    self.guest:output(("echo %s >%s"):format(before, path))
  end)
end

function Node:sysctl(name, value)
  self:set("/proc/sys/kernel/" .. name, value)
end

-- Starts burn as uid 1000. Returns the words that name it to jitprof, and its pid.
function Node:burn()
  local pid = self.guest:start(node.user(1000) .. " /opt/burn --seconds 1200")
  return "native --pid " .. pid, pid
end

-- Starts BurnCPU in the runc pod shop/api, with pod.sh's `variables`. Returns its id.
function Node:start_jvm_pod(variables)
  t.defer(function()
    self.guest:output "/opt/pod.sh stop /tmp/pod"
  end)
  local script = [[
    mkdir /tmp/pod
    %s /opt/pod.sh start /tmp/pod api shop %s -cp /opt BurnCPU 1200
    until grep -qx ready /tmp/pod/log; do sleep 0.2; done]]
  return self.guest:output(script:format(variables or "", JVM)):match "%x+"
end

-- Runs a line with jitprof in it, and sees that no kernel setting has changed.
function Node:run(line)
  local before = self.guest:output(READ_SETTINGS)
  t.contains(before, "perf_event_paranoid:")
  local result = self.guest:run(line)
  t.equal(self.guest:output(READ_SETTINGS), before, "the kernel's settings")
  return result
end

-- What `check` finds after the command prefix `who`: its reasons and notes, by code.
function Node:check(who, arguments)
  local result = self:run(("%s jitprof check %s --json"):format(who, arguments))
  local checked = assert(json.decode(result.stdout), result.stderr)
  t.equal(result.code, checked.ready and 0 or 3)
  return captures.codes(checked.reasons), captures.codes(checked.notes)
end

-- Runs a capture, and returns its bundle with `reasons` and `notes` by code. The script `meanwhile`
-- runs once sampling has begun, and the capture then goes on for four seconds more.
function Node:capture(who, arguments, meanwhile)
  self.count = self.count + 1
  local path = "/tmp/bundle-" .. self.count
  local line = ("%s jitprof run %s -o %s"):format(who, arguments, path)
  line = arguments:find " %-F " and line or line .. " -F 299"
  local steered = [[
    : >progress; %s -d 0 2>progress &
    until grep -q sampling: progress; do kill -0 $! || exit; sleep 0.1; done
    sleep 1; %s; sleep 4; kill -TERM $!; wait $!]]
  local result = self:run(meanwhile and steered:format(line, meanwhile) or line .. " -d 4")
  t.equal(result.code, 0, result.stderr)
  local bundle = self.guest:bundle(path)
  bundle.reasons = captures.codes(bundle.manifest.reasons)
  bundle.notes = captures.codes(bundle.manifest.notes)
  return bundle
end

-- Both `check` and `run` must refuse with this code, and these words in the cause and the remedy.
function Node:expect_refusal(who, arguments, code, cause, remedy)
  local reason = t.truthy(self:check(who, arguments)[code], code)
  t.contains(reason.message, cause)
  t.contains(reason.remedy, remedy)
  local result = self:run(("%s jitprof run %s -d 1"):format(who, arguments))
  t.equal(result.code, 3, result.stderr)
  t.contains(result.stderr, reason.message)
  t.contains(result.stderr, reason.remedy)
end

-- Emulation makes interrupts and reading the clock dear, so heavy is set against light alone.
function node.expect_right_profile(bundle, class)
  local manifest, prefix = bundle.manifest, class and class .. "." or ""
  local heavy, light = bundle:total_share(prefix .. "heavy"), bundle:total_share(prefix .. "light")
  t.equal({ manifest.verdict, manifest.reasons }, { "complete", {} })
  t.at_least(heavy + light, 0.8, "heavy and light")
  captures.expect_three_to_one(bundle, prefix .. "heavy", prefix .. "light")
  t.at_least(manifest.coverage.rooted, 0.9, "rooted")
  t.near(manifest.cpu.accounted, 1, 0.1, "accounted")
end

return node
