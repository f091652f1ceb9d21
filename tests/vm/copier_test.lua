-- Which copier runs on each kernel, and what it makes of a stack of 250 KB.
local arm64 = require "tests.vm.arm64"
local java = require "tests.support.java"
local node = require "tests.vm.node"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local FRAMES = 1000

local function expect_copier(machine, option, copier)
  local line = "rm -rf bundle; jitprof run native -o bundle %s -- /opt/bin/shapes-no-fp deep 1.5 %d"
  machine.guest:output(line:format(option, FRAMES))
  local bundle = machine.guest:bundle "/tmp/bundle"
  t.equal(bundle.manifest.sampling.copier, copier, bundle.manifest.sampling.copier_problem)
  local whole = "^;_start;*;main;" .. ("descend;"):rep(FRAMES) .. "spin;"
  local cut = "^;[truncated];" .. ("descend;"):rep(200)
  java.expect(java.stacks(bundle), copier == "bpf" and whole or cut, 0.9)
end

local function expect_both(machine)
  expect_copier(machine, "", "bpf")
  expect_copier(machine, "--copier perf", "perf")
end

local function expect_fallback(machine)
  expect_copier(machine, "", "perf")
  t.truthy(machine.guest:bundle("/tmp/bundle").manifest.sampling.copier_problem)
  local result = machine.guest:run "jitprof run native --copier bpf -- /bin/busybox true"
  t.equal(result.code, 3, result.stderr)
  t.contains(result.stderr, "leave out --copier")
end

local function boot(options)
  options.files = { ["/opt/bin/shapes-no-fp"] = workloads.folder .. "/shapes-no-fp" }
  return node.boot(options)
end

t.test("both copiers work on arm64", function()
  expect_both(arm64.boot { packages = { "libc6" } })
end)

t.test("both copiers work on Linux 6.1", function()
  expect_both(boot {})
end)

t.test("wall and alloc load their programs on Linux 6.1", function()
  local files = {}
  for _, class in ipairs { "Allocates", "Allocates$Order" } do
    files["/opt/" .. class .. ".class"] = ("%s/%s.class"):format(workloads.folder, class)
  end
  local machine = node.boot { pods = true, files = files }
  local jvm = "/usr/lib/jvm/java-17-openjdk-amd64/bin/java"
  local pid = machine.guest:start(jvm .. " -cp /opt Allocates paced")
  local expected = { wall = "Allocates.pace", alloc = "Allocates.buffers;[new byte[]]" }
  for recipe, frames in pairs(expected) do
    local bundle = machine:capture("", recipe .. " --pid " .. pid)
    t.equal(bundle.manifest.sampling.copier, "bpf", bundle.manifest.sampling.copier_problem)
    t.at_least(java.count(java.matching(java.stacks(bundle), frames)), 1, recipe)
  end
end)

t.test("perf copies on Linux 5.10", function()
  expect_fallback(boot { kernel = "bullseye" })
end)

t.test("perf copies under lockdown=confidentiality", function()
  expect_fallback(boot { boot = "lockdown=confidentiality" })
end)
