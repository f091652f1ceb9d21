-- Debian 12's own kernel, with the settings that production nodes have. Each remedy is tried.
local kernel = require "tests.support.kernel"
local node = require "tests.vm.node"
local t = require "tests.support.check"

local vm = node.boot {}
local ROOT, user, expect_right_profile = "", node.user, node.expect_right_profile

for level = 3, 4 do
  t.test(("at perf_event_paranoid %d it takes CAP_SYS_ADMIN, and says so"):format(level), function()
    vm:sysctl("perf_event_paranoid", level)
    local burn, cause = vm:burn(), "kernel.perf_event_paranoid is " .. level
    vm:expect_refusal(user(1000), burn, "perf-event-denied", cause, "CAP_SYS_ADMIN")
    cause = cause .. ", at which CAP_PERFMON is not enough"
    vm:expect_refusal(user(1000, "perfmon"), burn, "perf-event-denied", cause, "CAP_SYS_ADMIN")
    t.equal({ vm:check(ROOT, burn) }, { {}, {} })
    expect_right_profile(vm:capture(ROOT, burn))
    expect_right_profile(vm:capture(user(1000, "sys_admin"), burn))
  end)
end

t.test("the capabilities that it names are enough for another user's process", function()
  local burn = vm:burn()
  local reasons = vm:check(user(2000), burn)
  t.contains(reasons["perf-event-denied"].remedy, "CAP_SYS_ADMIN")
  t.contains(reasons["target-unreadable"].remedy, "CAP_SYS_PTRACE")
  expect_right_profile(vm:capture(user(2000, "sys_admin", "sys_ptrace"), burn))
end)

-- Reading /dev/zero is nearly all kernel time.
local function start_reader()
  local script = "sh -c 'echo ready; exec dd if=/dev/zero of=/dev/null bs=1M'"
  return "native --pid " .. vm.guest:start(user(1000) .. " " .. script)
end

local function expect_hidden(who, reader, remedy)
  local _, notes = vm:check(who, reader)
  t.contains(notes["kernel-symbols-hidden"].remedy, remedy)
  local bundle = vm:capture(who, reader)
  t.equal(bundle.notes["kernel-symbols-hidden"].remedy, notes["kernel-symbols-hidden"].remedy)
  t.at_least(bundle:self_share "[unknown kernel]", 0.5)
  t.equal(bundle:total_share "read_zero", 0)
  kernel.expect_no_true_address(bundle.path)
end

t.test("at kptr_restrict 1, kernel names take CAP_SYSLOG", function()
  vm:sysctl("kptr_restrict", 1)
  local reader = start_reader()
  expect_hidden(user(1000, "sys_admin"), reader, "CAP_SYSLOG")
  for _, who in ipairs { ROOT, user(1000, "sys_admin", "syslog") } do
    local bundle = vm:capture(who, reader)
    t.at_least(bundle:total_share "read_zero", 0.5)
    kernel.expect_no_true_address(bundle.path)
  end
end)

t.test("a module's functions are named, and the bundle does not tell where it lies", function()
  local script = [[
    mkdir -p /tmp/layers/a /tmp/layers/b /tmp/both
    (cd /tmp/layers/a && touch $(seq 200))
    mount -t overlay -o lowerdir=/tmp/layers/a:/tmp/layers/b overlay /tmp/both]]
  vm.guest:output(script)
  local lister = vm.guest:start "sh -c 'echo ready; while :; do : /tmp/both/*; done'"
  local bundle = vm:capture(ROOT, "native --pid " .. lister)
  t.at_least(bundle:total_share "ovl_iterate", 0.05)
  kernel.expect_no_true_address(bundle.path)
end)

t.test("at kptr_restrict 2, kernel time stays unnamed even for root", function()
  vm:sysctl("kptr_restrict", 2)
  expect_hidden(ROOT, start_reader(), "kptr_restrict is 2")
end)

t.test("at kptr_restrict 2, user code is profiled as ever", function()
  vm:sysctl("kptr_restrict", 2)
  expect_right_profile(vm:capture(ROOT, (vm:burn())))
end)

t.test("a low memlock limit is a warning, and the cause of what is then lost", function()
  local burn = vm:burn()
  local low = "prlimit --memlock=65536 " .. user(1000, "sys_admin")
  t.contains(select(2, vm:check(low, burn))["locked-memory"].remedy, "CAP_IPC_LOCK")
  -- jitprof stands still for longer than small buffers last, but not large ones.
  local stall = "kill -STOP $!; sleep 0.3; kill -CONT $!"
  local bundle = vm:capture(low, burn, stall)
  t.at_most(bundle.manifest.sampling.ring_bytes, 1 << 20)
  local lost = bundle.reasons["samples-lost"]
  t.contains(lost.message, "the limit on locked memory")
  t.contains(lost.remedy, "CAP_IPC_LOCK")
  low = "prlimit --memlock=65536 " .. user(1000, "sys_admin", "ipc_lock")
  expect_right_profile(vm:capture(low, burn, stall))
end)

t.test("with no locked memory to spare it refuses, until the limit is raised", function()
  vm:sysctl("perf_event_mlock_kb", 8)
  local burn, who = vm:burn(), user(1000, "sys_admin")
  local low = "prlimit --memlock=65536 " .. who
  vm:expect_refusal(low, burn, "locked-memory", "cannot lock 128 KiB", "ulimit -l")
  expect_right_profile(vm:capture("prlimit --memlock=unlimited " .. who, burn))
end)
