-- lane: openj9
-- jitprof inside pods of a real Kubernetes. The cluster starts once, and all tests read what
-- happened in it. The OpenJ9 here is the stand-in.
local captures = require "tests.support.captures"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local kube = require "tests.support.kube"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local STAND_IN = workloads.folder .. "/openj9-standin/bin/java"
local IDLE = { "sh", "-c", "echo ready; exec sleep 600" }
local PRIVILEGED = { privileged = true }
local TRACER = { capabilities = { add = { "PERFMON", "SYS_PTRACE" } } }

local REPORT_LIMITS = [[
local group = require("jitprof.cgroup").of(target)
capture:note("limits", ("%s cores, %s bytes"):format(group:cpu().limit, group:memory().limit))
capture:sample {}]]

-- A pod of one container, "main", which has the host's folders at the paths in `mounts`.
local function pod_spec(main, mounts, spec)
  spec = spec or {}
  main.name, main.image, main.imagePullPolicy = "main", kube.IMAGE, "Never"
  spec.containers, spec.restartPolicy = { main }, "Never"
  for inside, outside in pairs(mounts) do
    spec.volumes, main.volumeMounts = spec.volumes or {}, main.volumeMounts or {}
    local name = "volume" .. #spec.volumes
    table.insert(spec.volumes, { name = name, hostPath = { path = outside } })
    table.insert(main.volumeMounts, { name = name, mountPath = inside, readOnly = outside ~= "/" })
  end
  return spec
end

local function pods()
  local jdk = workloads.tools .. "/jdk21"
  local programs = { ["/usr"] = "/usr", [jdk] = jdk, [workloads.folder] = workloads.folder }
  local function application(argv, cpu)
    local limits = { cpu = cpu, memory = "512Mi" }
    return pod_spec({
      command = argv,
      securityContext = { runAsUser = 1000 },
      resources = { limits = limits, requests = { cpu = "10m" } },
    }, programs)
  end
  local function tool(mounts, host_pids, limits)
    local main = { command = IDLE, securityContext = PRIVILEGED }
    main.resources = limits and { limits = limits }
    return pod_spec(main, mounts, { hostPID = host_pids })
  end
  local java = application(workloads.burn_java { version = 21, seconds = 300 }, "1")
  java.shareProcessNamespace = true
  java.containers[2] = pod_spec({ command = IDLE, securityContext = TRACER }, {}).containers[1]
  java.containers[2].name = "sidecar"
  return {
    java = java,
    openj9 = fs.stat(STAND_IN) and application({ STAND_IN, "300" }, "300m"),
    small = tool({ ["/host"] = "/" }, true, { cpu = "100m", memory = "128Mi" }),
    unmounted = tool({}, true),
    blind = tool({ ["/host"] = "/" }, false),
  }
end

local function play()
  local specs = pods()
  local cluster, seen = kube.start(), {}
  cluster.create(specs)
  local image = { "--image=" .. kube.IMAGE, "--image-pull-policy=Never", "--profile=sysadmin" }
  local function debug(...)
    local argv = { "debug", ... }
    for _, word in ipairs { image[1], image[2], image[3], "--", table.unpack(IDLE) } do
      table.insert(argv, word)
    end
    return cluster.kubectl(table.unpack(argv))
  end
  local debugger = debug("node/" .. kube.NODE):match "node%-debugger%-[%w-]+"
  cluster.await(debugger, "debugger")
  for name in pairs(specs) do
    cluster.await(name, "main")
  end

  -- Runs a shell command in a container, and fetches the bundle just as jitprof says to.
  local function capture(pod, container, line)
    local result = cluster.exec(pod, container, "sh", "-c", line)
    result.printed = result.stdout:match "\nBundle: ([^\n]*)"
    local fetch, folder = result.stdout:match "kubectl cp [^\n]*", t.scratch()
    if fetch then
      fetch = fetch:gsub("CONTAINER POD:", container .. " " .. pod .. ":")
      t.equal(cluster.run({ "sh", "-c", fetch }, { cwd = folder }).code, 0, fetch)
      result.bundle = jitprof.bundle(folder .. "/" .. assert(fs.list(folder))[1])
      captures.expect_sums_hold(result.bundle)
      result.bundle:folded()
    end
    return result
  end

  local java, limits = "run auto --pod java --container main", captures.recipe(REPORT_LIMITS)
  local quickly = " -F 499 -d 1.5"
  local stream_in = assert(fs.read "docs/kubernetes.md"):match "oc exec %-i [^']*'([^']*)'"
  local exec = { "kubectl", "exec", "-i", debugger, "--", "sh", "-c", stream_in }
  seen.sum = cluster.run(exec, { input = fs.read(jitprof.path) }).stdout
  seen.debugger = capture(debugger, "debugger", "/tmp/jitprof " .. java .. quickly)
  seen.debugger.pod = debugger
  local chroot = "chroot /host " .. fs.realpath(jitprof.path) .. " "
  seen.chroot = capture(debugger, "debugger", chroot .. java .. quickly)
  seen.openj9 = specs.openj9
    and capture(debugger, "debugger", "jitprof run recipes/openj9.lua -F 999 -d 2")
  seen.unmounted = capture("unmounted", "main", "jitprof " .. java .. quickly)
  seen.small = capture("small", "main", "jitprof " .. java .. " -d 5")
  -- Pods have a cgroup namespace only where cgroups are v2 alone, so this one gets its own.
  seen.namespaced = capture(
    debugger,
    "debugger",
    ("chroot /host /usr/bin/unshare --cgroup %s run %s --pod java --container main -d 2"):format(
      fs.realpath(jitprof.path),
      limits
    )
  )
  seen.sidecar = capture("java", "sidecar", "jitprof run hotspot" .. quickly)
  debug("java", "--target=main", "--container=visitor")
  cluster.await("java", "visitor")
  seen.ephemeral = capture("java", "visitor", "jitprof run hotspot" .. quickly)
  seen.blind = {}
  for _, line in ipairs {
    "jitprof " .. java,
    "jitprof run native --pid 99999",
    "jitprof run hotspot",
    chroot .. java,
  } do
    seen.blind[line] = cluster.exec("blind", "main", "sh", "-c", line)
  end

  cluster.kubectl("delete", "pod", debugger, "--grace-period=0", "--force")
  seen.kept = cluster.run({ "ls", seen.debugger.printed or "/absent" }).stdout
  return seen
end

local played, outcome

local function test(title, check)
  t.test(title, function()
    if played == nil then
      played = false
      outcome = "the first test ran out of time"
      played, outcome = pcall(play)
    end
    check(played and outcome or error(outcome, 0))
  end, { timeout = 300 })
end

local function expect_java(result)
  t.equal(result.code, 0, result.stderr)
  t.equal(result.bundle.manifest.verdict, "complete", result.stdout)
  captures.expect_three_to_one(result.bundle, "BurnCPU.heavy", "BurnCPU.light")
  result.bundle:expect_total("BurnCPU.main", { 0.92, 1 })
  return result.bundle.manifest
end

local function expect_from_node(result)
  local manifest = expect_java(result)
  t.equal(manifest.target.pod, { namespace = "default", name = "java" })
  t.equal(manifest.sampling.scope, "cgroup")
  t.truthy(result.printed:find "^/var/tmp/jitprof%-java%-%d+T%d+Z", result.printed)
  return manifest
end

test("from `kubectl debug node`, the methods are named and the bundle outlives it", function(seen)
  t.contains(seen.sum, fs.sha256(jitprof.path), "streamed in as the manual says")
  expect_from_node(seen.debugger)
  t.contains(seen.debugger.stdout, "default/" .. seen.debugger.pod .. ":/host/var/tmp/")
  t.contains(seen.kept, "manifest.json")
end)

test("the same after chroot /host", function(seen)
  expect_from_node(seen.chroot)
end)

test("the same with the host's pids but no /host", function(seen)
  expect_from_node(seen.unmounted)
end)

test("a pod of 128 MiB and 100m loses no sample", function(seen)
  t.equal(expect_from_node(seen.small).samples.lost, 0)
end)

test("stand-in: the OpenJ9 recipe finds its pod unasked", function(seen)
  local result = seen.openj9 or t.skip "the stand-in is built for x86-64 only"
  t.equal(result.code, 0, result.stderr)
  t.equal(result.bundle.manifest.target.pod.name, "openj9")
  result.bundle:expect_self("BurnCPU.main(String[])", { 0.58, 0.6 })
end)

test("the target's cgroup is read and sampled from another cgroup namespace", function(seen)
  t.equal(seen.namespaced.code, 0, seen.namespaced.stderr)
  local manifest = seen.namespaced.bundle.manifest
  t.equal(captures.codes(manifest.notes).limits.message, "1.0 cores, 536870912 bytes")
  t.equal(manifest.sampling.scope, "cgroup")
  t.at_least(manifest.samples.count, 1)
end)

test("a sidecar and an ephemeral container profile the JVM beside them", function(seen)
  for _, result in ipairs { seen.sidecar, seen.ephemeral } do
    expect_java(result)
    t.contains(result.stdout, "inside this pod")
  end
end)

test("without the host's pids, that is named as what is missing", function(seen)
  for line, result in pairs(seen.blind) do
    t.equal(result.code, 3, line)
    t.contains(result.stderr, "without the host's pids", line)
    t.contains(result.stderr, "hostPID: true", line)
  end
end)
