local json = require "jitprof.json"
local node = require "tests.vm.node"
local t = require "tests.support.check"

local vm = node.boot { pods = true }
local ROOT, expect_right_profile = "", node.expect_right_profile

t.test("the guest is Linux 6.1 with only cgroup v2", function()
  t.contains(vm.guest:output "uname -r", "6.1.")
  t.equal(vm.guest:output "cat /proc/self/cgroup", "0::/")
end)

t.test("on cgroup v2, a JVM's pod is found and sampled by cgroup, with its CPU limit", function()
  vm:sysctl("perf_event_paranoid", 4)
  vm:sysctl("kptr_restrict", 1)
  local id = vm:start_jvm_pod "POD_CPU_QUOTA=30000"
  t.truthy(vm:run("jitprof ps").stdout:find "java +shop/api +api +hotspot 17%S* +%S+ +0%.30 .* yes")
  t.equal({ vm:check(ROOT, "hotspot --pod shop/api") }, { {}, {} })
  local bundle = vm:capture(ROOT, "auto --pod shop/api -F 799")
  local manifest = bundle.manifest
  expect_right_profile(bundle, "BurnCPU")
  t.equal({ manifest.sampling.scope, manifest.target.container.id }, { "cgroup", id })
  t.equal(manifest.cpu.limit_cores, 0.3)
  t.near(manifest.cpu.cores, 0.3, 0.04)
  t.at_least(manifest.cpu.throttled_share, 0.5)
  t.contains(bundle.notes["cpu-throttled"].message, "0.3 cores")
end)

t.test("--all takes every process on the node, each with its own runtime and pod", function()
  local id = vm:start_jvm_pod()
  local bundle = vm:capture(ROOT, "auto --all", "/opt/burn --seconds 3 >/dev/null")
  local by_name = {}
  for _, each in ipairs(bundle.manifest.processes) do
    by_name[each.name] = each
  end
  t.equal({ by_name.java.runtime, by_name.java.container.id }, { "hotspot", id })
  t.equal(by_name.java.pod, { namespace = "shop", name = "api" })
  t.equal({ by_name.burn.runtime, by_name.burn.pod }, { "native", json.null })
  t.at_least(bundle:total_share "BurnCPU.heavy", 0.25)
  t.at_least(bundle:total_share "burn_round", 0.05)
  t.equal(bundle.manifest.sampling.scope, "node")
  t.near(bundle.manifest.cpu.accounted, 1, 0.1)
end)

local LOOK = [[
local memory = require("jitprof.cgroup").of(require("jitprof.process").open(%d)):memory()
print(memory.is_known, memory.available and math.ceil(memory.available / (1 << 20)))]]
local AS_HELPER = [[
sh -c 'echo $$ >/sys/fs/cgroup/pods/b/helper/cgroup.procs && exec "$@"' sh \
  /usr/bin/unshare --cgroup /usr/bin/setpriv --bounding-set=-sys_admin jitprof eval '%s']]

t.test("from its own cgroup namespace, a limit on the group above a process is found", function()
  local pid = vm.guest:start "sh -c 'echo ready; exec sleep 600'"
  vm.guest:output(([[cd /sys/fs/cgroup && mkdir -p pods/a/target pods/b/helper &&
    for each in . pods pods/a; do echo +memory >$each/cgroup.subtree_control; done &&
    echo %d >pods/a/target/cgroup.procs]]):format(pid))
  local look = AS_HELPER:format(LOOK:format(pid))
  t.equal(vm.guest:output(look), "true\tnil")
  vm.guest:output "echo 64M >/sys/fs/cgroup/pods/a/memory.max"
  t.equal(vm.guest:output(look), "true\t64")
end)
