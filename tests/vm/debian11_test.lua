-- A real kernel from before PERF_FORMAT_LOST.
local node = require "tests.vm.node"
local t = require "tests.support.check"

local vm = node.boot { kernel = "bullseye", pods = true }
local ROOT = ""

t.test("on Linux 5.10, a JVM's pod is profiled in each mode", function()
  t.contains(vm.guest:output "uname -r", "5.10.")
  vm:start_jvm_pod()
  t.equal({ vm:check(ROOT, "hotspot --pod api") }, { {}, {} })
  for _, mode in ipairs { "outside", "perfmap", "agent" } do
    local bundle = vm:capture(ROOT, "hotspot --pod api --mode " .. mode)
    node.expect_right_profile(bundle, "BurnCPU")
    t.equal(bundle.manifest.sampling.copier, mode == "outside" and "perf" or nil)
    t.equal(
      { bundle.manifest.sampling.scope, bundle.manifest.cleanup.verified },
      { "cgroup", true }
    )
  end
end)

t.test("on Linux 5.10, a user profiles their own process by thread", function()
  vm:sysctl("perf_event_paranoid", 2)
  local bundle = vm:capture(node.user(1000), vm:burn() .. " -F 199")
  node.expect_right_profile(bundle)
  t.equal(bundle.manifest.sampling.scope, "threads")
end)

t.test("on Linux 5.10, lost samples are counted from their records", function()
  local bundle = vm:capture(ROOT, (vm:burn()), "kill -STOP $!; sleep 3; kill -CONT $!")
  t.truthy(bundle.reasons["samples-lost"])
  local samples = bundle.manifest.samples
  t.near(bundle.manifest.cpu.accounted * (1 + samples.lost / samples.count), 1, 0.1)
end)
