local cgroup = require "jitprof.cgroup"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local pod = require "tests.support.pod"
local process = require "jitprof.process"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local HYBRID = [[
25 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw
30 29 0:26 / /sys/fs/cgroup/cpuset rw shared:9 - cgroup cgroup rw,cpuset
31 29 0:27 / /sys/fs/cgroup/cpu,cpuacct rw shared:10 - cgroup cgroup rw,cpu,cpuacct
32 29 0:28 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw,nsdelegate
]]

local function unified(root, point)
  return ("32 29 0:28 %s %s rw - cgroup2 cgroup2 rw\n"):format(root, point)
end

t.test("each controller is looked up in its own hierarchy", function()
  local group = cgroup.parse("4:memory:/m\n3:cpuset:/\n2:cpu,cpuacct:/a:b\n0::/c\n", HYBRID)
  t.equal(group:directory "cpu", "/sys/fs/cgroup/cpu,cpuacct/a:b")
  t.equal(group:directory "cpuacct", "/sys/fs/cgroup/cpu,cpuacct/a:b")
  t.equal(group:directory "cpuset", "/sys/fs/cgroup/cpuset")
  t.equal(group:directory "perf_event", "/sys/fs/cgroup/unified/c")
  t.equal(group:directory "memory", nil)
end)

t.test("a mount of part of a hierarchy gives only the groups that it shows", function()
  local mounts = unified("/pods", "/my\\040groups")
  t.equal(cgroup.parse("0::/pods/a", mounts):directory "cpu", "/my groups/a")
  t.equal(cgroup.parse("0::/pods2/a", mounts):directory "cpu", nil)
  t.equal(cgroup.parse("0::/../a", unified("/", "/g")):directory "cpu", nil)
  t.equal(
    cgroup.parse("0::/../a", unified("/", "/g") .. unified("/..", "/h")):directory "cpu",
    "/h/a"
  )
end)

t.test("pids include the groups below, and v2 counts microseconds", function()
  local root = t.scratch()
  fs.make_directory(root .. "/child", tonumber("755", 8))
  fs.write(root .. "/cgroup.procs", "30\n0\n10\n")
  fs.write(root .. "/child/cgroup.procs", "20\n10\n")
  fs.write(root .. "/cpu.stat", "usage_usec 2500000\nuser_usec 2000000\n")
  local group = cgroup.parse("0::/\n", unified("/", root))
  t.equal(group:pids "perf_event", { 10, 20, 30 })
  t.equal(group:cpu_seconds(), 2.5)
end)

-- A stand-in for a hierarchy: `groups` maps paths to their files.
local function hierarchy(groups)
  local root = t.scratch()
  for path, files in pairs(groups) do
    fs.make_directory(root .. path)
    fs.write(root .. path .. "/cgroup.procs", "")
    for name, text in pairs(files) do
      fs.write(root .. path .. "/" .. name, text)
    end
  end
  return root
end

local function v2_group(limit, pids)
  return {
    ["cgroup.events"] = "populated 1\n",
    ["cgroup.procs"] = pids,
    ["memory.current"] = "100\n",
    ["memory.max"] = limit .. "\n",
  }
end

t.test("stand-in: of the groups that hidden names could mean, the process's is taken", function()
  local root = hierarchy {
    [""] = {},
    ["/a"] = v2_group "max",
    ["/a/pod"] = v2_group(200, "77\n"),
    ["/b"] = v2_group(400),
    ["/b/pod"] = v2_group("max", "7\n"),
  }
  local mounts = unified("/", "/own") .. unified("/../..", root)
  for pid, available in pairs { [7] = 300, [77] = 100 } do
    local group = cgroup.parse("0::/../pod", mounts)
    group.member = { pid = pid }
    t.equal(group:memory().available, available)
  end
end)

t.test("stand-in: no memory limit is told from one that may be out of sight", function()
  local root = hierarchy {
    [""] = {},
    ["/free"] = v2_group "max",
    ["/held"] = v2_group(400),
    ["/held/without-controller"] = { ["cgroup.events"] = "" },
    ["/v1-free"] = { ["memory.stat"] = "hierarchical_memory_limit 9223372036854771712\n" },
    ["/v1-held"] = { ["memory.stat"] = "hierarchical_memory_limit 4096\n" },
  }
  local v1 = ("1 1 0:1 / %s rw - cgroup cgroup rw,memory\n"):format(root)
  for _, case in ipairs {
    { "0::/free", unified("/", root), { true } },
    { "0::/held/without-controller", unified("/", root), { true, 300 } },
    { "0::/", unified("/", hierarchy { [""] = v2_group(400) }), { true, 300 } },
    { "0::/", unified("/", hierarchy { [""] = v2_group "max" }), { false } },
    { "0::/../free", unified("/", root), { false } },
    { "0::/removed", unified("/", root), { false } },
    { "", unified("/", root), { false } },
    { "1:memory:/v1-free", v1, { true } },
    { "1:memory:/v1-held", v1, { false } },
  } do
    local memory = cgroup.parse(case[1], case[2]):memory()
    t.equal({ memory.is_known, memory.available }, case[3], case[1])
  end
end)

local LOOK = [[
local group = require("jitprof.cgroup").of(require("jitprof.process").open(%d))
local memory = group:memory()
print(require("jitprof.json").encode {
  memory.is_known, memory.limit, group:cpu().limit, group:directory "perf_event",
})]]

-- Goes below the groups of process $1, hides what is above, and gives up the right to setns.
local AS_HELPER = [[
for procs in $(grep -rlx --include=cgroup.procs "$1" /sys/fs/cgroup | grep -v cpuset); do
  mkdir "${procs%/*}/helper" && echo $$ >"${procs%/*}/helper/cgroup.procs" || exit
done
shift
exec unshare --cgroup setpriv --bounding-set=-sys_admin "$@"]]

t.test("a pod's limits are found from another cgroup namespace, without CAP_SYS_ADMIN", function()
  local target = pod.start { command = { workloads.burn }, memory = 64 << 20, cpu_quota = 20000 }
  local helper = pod.start { command = { "sleep", "60" }, ready = false }
  local look = LOOK:format(target.pid)
  local result = command.run { "sh", "-c", AS_HELPER, "sh", helper.pid, jitprof.path, "eval", look }
  t.equal(result.code, 0, result.stderr)
  local directory = cgroup.of(assert(process.open(target.pid))):directory "perf_event"
  t.equal(json.decode(result.stdout), { true, 64 << 20, 0.2, directory })
end)

t.test("container ids are found in the cgroup files of real nodes", function()
  local data = os.getenv "JITPROF_TEST_DATA"
  if not data or not fs.stat(data .. "/cgroup") then
    t.skip "JITPROF_TEST_DATA does not name the folder of public test files"
  end
  local first = "9bca8d63d5fa610783847915bcff0ecac1273e5b4bed3f6fa1b07350e0135961"
  local second = "09bc3d7ade839efec32b6bec4ec79d099027a668ddba043083ec21d3c3b8f1e6"
  for name, id in pairs {
    ["v1-cgroupfs-pod"] = first,
    ["v1-systemd-docker-pod"] = first,
    ["v1-systemd-crio-pod"] = second,
    ["v1-kind-nested-pod"] = second,
    ["v2-crio-other-cgroupns"] = second,
    ["v1-not-in-pod"] = false,
  } do
    local group = cgroup.parse(assert(fs.read(data .. "/cgroup/" .. name .. ".txt")))
    t.equal({ name, group:container_id() or false }, { name, id })
  end
end)

t.test("a container's monitor is not in the container", function()
  local id = ("ab"):rep(32)
  t.equal(cgroup.parse("0::/p.slice/crio-conmon-" .. id .. ".scope"):container_id(), nil)
  t.equal(cgroup.parse("0::/p.slice/crio-" .. id .. ".scope/container"):container_id(), id)
end)

t.test("a pod's group has its processes and their CPU time", function()
  local burner = pod.start { command = { workloads.burn } }
  local init = assert(process.open(burner.pid))
  local group = cgroup.of(init)
  t.equal(group:container_id(), burner.id)
  t.equal(group:pids "perf_event", { burner.pid })

  local function unexplained_seconds()
    local cpu = init:cpu()
    return group:cpu_seconds() - cpu.user - cpu.system
  end
  local before = unexplained_seconds()
  t.truthy(task.poll(20, 0.05, function()
    return init:cpu().user > 0.5
  end))
  t.near(unexplained_seconds(), before, 0.1)
end)
