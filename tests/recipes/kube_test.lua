-- slow
-- --kube, from outside a real one-node Kubernetes. The scenes share the cluster and one Java
-- Deployment, and are played a few at a time; each test then reports on its own scene.
local captures = require "tests.support.captures"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local kube = require "tests.support.kube"
local laptops = require "tests.support.laptop"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local AT_ONCE = 3
local HEAVY, LIGHT = "BurnCPU.heavy(long, int)", "BurnCPU.light(long, int)"
local DEPLOY = assert(fs.realpath "docs/deploy")

-- The replica that starts first has its shares reversed.
local REPLICA = [[
if mkdir /shared/first; then echo reversed; export JAVA_TOOL_OPTIONS=-Dreversed=true; fi
exec "$@"]]

local cluster, replicas, odd, normal

local function pod_spec(argv, mounts)
  local main = { name = "main", image = kube.BUSYBOX, command = argv }
  main.securityContext, main.resources =
    { runAsUser = 1000 }, { limits = { cpu = "200m" }, requests = { cpu = "100m" } }
  local spec = { containers = { main }, terminationGracePeriodSeconds = 0 }
  for inside, outside in pairs(mounts or {}) do
    spec.volumes, main.volumeMounts = spec.volumes or {}, main.volumeMounts or {}
    local name = "volume" .. #spec.volumes
    table.insert(spec.volumes, { name = name, hostPath = { path = outside } })
    table.insert(
      main.volumeMounts,
      { name = name, mountPath = inside, readOnly = inside == outside }
    )
  end
  return spec
end

local function pod(name, spec)
  local metadata = { name = name, namespace = "shop", labels = { tier = "web" } }
  return { apiVersion = "v1", kind = "Pod", metadata = metadata, spec = spec }
end

local function deployment()
  local jdk, shared = workloads.tools .. "/jdk21", t.scratch()
  fs.set_permissions(shared, tonumber("777", 8))
  local java = workloads.burn_java { version = 21, seconds = 600 }
  local mounts = { ["/shared"] = shared }
  for _, folder in ipairs { "/usr", "/lib", "/lib64", jdk, workloads.folder } do
    mounts[folder] = fs.stat(folder) and folder or nil
  end
  local template = {
    metadata = { labels = { app = "api", tier = "web" } },
    spec = pod_spec({ "sh", "-c", REPLICA, "sh", table.unpack(java) }, mounts),
  }
  local selector = { matchExpressions = { { key = "app", operator = "In", values = { "api" } } } }
  return {
    apiVersion = "apps/v1",
    kind = "Deployment",
    metadata = { name = "api", namespace = "shop" },
    spec = { replicas = 3, selector = selector, template = template },
  }
end

local function get(...)
  return json.decode(cluster.kubectl("get", "-o", "json", ...))
end

local function set_up()
  cluster = kube.start()
  cluster.kubectl("create", "namespace", "shop")
  cluster.kubectl("create", "-f", DEPLOY .. "/rbac.yaml")
  cluster.apply { deployment() }
  cluster.kubectl("rollout", "status", "-n", "shop", "deploy/api")
  local homeless = pod_spec { "true" }
  homeless.nodeSelector = { absent = "yes" }
  cluster.apply { pod("homeless", homeless), pod("shell", pod_spec { "sleep", "600" }) }
  replicas = {}
  for index, each in ipairs(get("-n", "shop", "pods", "-l", "app=api").items) do
    local name = each.metadata.name
    replicas[index], replicas[name] = name, each
    if cluster.await(name, "main", "shop"):find "reversed\n" then
      odd = name
    else
      normal = name
    end
  end
  cluster.kubectl("wait", "-n", "shop", "--for=condition=Ready", "pod/shell")
end

local scenes, solos, played = {}, {}, false

local function play()
  set_up()
  local waiting, players = { table.unpack(scenes) }, {}
  for index = 1, AT_ONCE do
    players[index] = task.spawn(function()
      while waiting[1] do
        local scene = table.remove(waiting, 1)
        scene.passed, scene.failure = pcall(scene.fn)
      end
    end)
  end
  for _, each in ipairs(players) do
    each:wait()
  end
  for _, each in ipairs(solos) do
    each.passed, each.failure = pcall(each.fn)
  end
  local left = {}
  for _, each in ipairs(cluster.processes()) do
    left[#left + 1] = each.name == "jitprof" and each.pid or nil
  end
  return left
end

local finished, outcome = false, "the first test ran out of time"

local function test(title, check)
  t.test(title, function()
    if not played then
      played = true
      finished, outcome = pcall(play)
    end
    check(finished and outcome or error(outcome, 0))
  end, { timeout = 480 })
end

local function scene(title, fn, alone)
  local own, list = { fn = fn }, alone and solos or scenes
  list[#list + 1] = title:find(os.getenv "TEST_FILTER" or "", 1, true) and own or nil
  test(title, function()
    return own.passed or error(own.failure, 0)
  end)
end

-- A laptop with no more rights than docs/deploy/rbac.yaml gives, or with none.
local function as_account(namespace, name)
  local token = cluster.kubectl("create", "token", "-n", namespace, name):match "%S+"
  local path = t.scratch() .. "/kubeconfig"
  fs.write(path, (assert(fs.read(cluster.kubeconfig)):gsub('token: "%x+"', "token: " .. token)))
  return laptops.new(cluster, { namespace = "jitprof", kubeconfig = path })
end

local function shell(laptop, line)
  return command.run({ "sh", "-c", line }, { cwd = laptop.home, env = laptop.env, timeout = 200 })
end

local function succeeded(result)
  t.equal(result.code, 0, result.stdout .. result.stderr)
  return result
end

local function expect_refusal(result, status, ...)
  t.equal(result.code, status, result.stdout .. result.stderr)
  for _, words in ipairs { ... } do
    t.contains(result.stderr, words)
  end
end

local function expect_replica(path, name)
  local bundle = jitprof.bundle(path)
  captures.expect_sums_hold(bundle)
  t.equal(bundle.manifest.target.pod, { namespace = "shop", name = name })
  local heavy, light = bundle:total_share "BurnCPU.heavy", bundle:total_share "BurnCPU.light"
  t.at_least(heavy + light, 0.5, name) -- another scene may be attaching to this JVM
  local in_heavy = bundle:total_count "BurnCPU.heavy"
  t.share(
    in_heavy,
    in_heavy + bundle:total_count "BurnCPU.light",
    name == odd and 0.25 or 0.75,
    name
  )
  return bundle.manifest
end

local function by_name(described)
  local pods = {}
  for _, each in ipairs(described.pods) do
    pods[each.name] = each
  end
  return pods
end

local function the_job(results)
  local image = t.scratch()
  fs.make_directory(image .. "/usr/bin", tonumber("755", 8))
  captures.copy(jitprof.path, image .. "/usr/bin/jitprof")
  captures.copy(kube.KUBECTL, image .. "/usr/bin/kubectl")
  -- This build of kubectl asks for the dynamic loader.
  local headers = command.run({ "readelf", "-l", kube.KUBECTL }).stdout
  command.run { "cp", "-L", "--parents", "-t", image, headers:match "interpreter: ([^%]]*)" }
  cluster.import("localhost/fleet:1", image)
  local printed =
    cluster.kubectl("create", "--dry-run=client", "-ojson", "-f", DEPLOY .. "/job.yaml")
  local claim, job = printed:match "^(.-\n})\n(.*)$"
  claim, job = json.decode(claim), json.decode(job)
  local container = job.spec.template.spec.containers[1]
  container.image = "localhost/fleet:1"
  t.equal(table.remove(container.args), "--duration=60s")
  for _, word in ipairs { "-d2", "-F999", "--helper-image=" .. kube.BUSYBOX } do
    table.insert(container.args, word)
  end
  -- This cluster has no Services.
  table.insert(container.env, { name = "KUBERNETES_SERVICE_HOST", value = "192.0.2.1" })
  table.insert(container.env, { name = "KUBERNETES_SERVICE_PORT", value = "6443" })
  local volume = { accessModes = claim.spec.accessModes, hostPath = { path = results } }
  volume.capacity = claim.spec.resources.requests
  volume =
    { apiVersion = "v1", kind = "PersistentVolume", metadata = { name = "v" }, spec = volume }
  return { volume, claim, job }
end

-- These two share the namespace of rbac.yaml, so one follows the other.
local account_is_free

scene("one command, with only the documented RBAC, finds the replica that differs", function()
  account_is_free = task.event()
  local _ <close> = setmetatable({}, {
    __close = function()
      account_is_free:set()
    end,
  })
  local laptop = as_account("jitprof", "jitprof")
  local line = { "run", "auto", "deploy/api", "-d", 4, "-F", 999, ["helper-namespace"] = false }
  local result = succeeded(laptop:run(line))
  local folder = laptop.home .. "/" .. assert(fs.list(laptop.home))[1]
  t.truthy(folder:find "/jitprof%-api%-%d+T%d+Z$", folder)
  t.equal(fs.list(folder), { "fleet.json", "merged.html", "merged.pb.gz", "pods" })
  t.equal(select(2, result.stderr:gsub("starting a helper pod", "")), 1, result.stderr)

  local described = json.decode(assert(fs.read(folder .. "/fleet.json")))
  local samples, last_start, first_end = 0, 0, math.maxinteger
  for _, name in ipairs(replicas) do
    local manifest = expect_replica(folder .. "/pods/" .. name, name)
    local status = replicas[name].status.containerStatuses[1]
    t.equal("containerd://" .. manifest.target.container.id, status.containerID)
    t.equal(manifest.labels["kubernetes.image_id"], status.imageID)
    t.equal(manifest.labels["kubernetes.node"], kube.NODE)
    t.equal(captures.codes(manifest.notes)["kernel-symbols-hidden"], nil)
    samples = samples + manifest.samples.count
    last_start = math.max(last_start, tonumber(manifest.time.start_monotonic_ns))
    first_end = math.min(first_end, tonumber(manifest.time.end_monotonic_ns))
  end
  t.at_least((first_end - last_start) / 1e9, 1, "the seconds that all captures share")
  t.equal(described.merged.samples, samples)
  local differing = {}
  for _, row in ipairs(by_name(described)[odd].comparison.functions) do
    differing[row.name] = row.self - row.typical_self
  end
  t.near(differing[LIGHT], 0.5, 0.17, result.stdout)
  t.near(differing[HEAVY], -0.5, 0.17, result.stdout)
  t.truthy(result.stdout:match("\n" .. odd:gsub("%p", "%%%0") .. "[^\n]*"):find ", against ")
  t.contains(result.stdout, "(the typical pod)")
  t.contains(result.stdout, "Window: all began within")
  t.contains(succeeded(shell(laptop, result.stdout:match "Compare: ([^\n]*)")).stdout, HEAVY)
  laptop:expect_nothing_left()
end)

-- Its exec stands between kubectl and jitprof, and reads at most 50,000 bytes in 0.1 s.
local SLOW_READER = [[
case " $* " in *" --stdin "*)
  exec 3>&1
  "$real" "$@" | while [ "$(dd bs=50000 count=1 status=none | tee /dev/fd/3 | wc -c)" != 0 ]; do
    sleep 0.1
  done
  exit
esac]]
local BALLAST = [[
local file <close> = capture:create_file "ballast"
for _ = 1, 3000 do
  local numbers = {}
  for index = 1, 125 do numbers[index] = string.pack("j", math.random(0)) end
  file:write(table.concat(numbers))
end
capture:sample {}]]

for protocol, websockets in pairs { WebSocket = "true", SPDY = "false" } do
  scene("a download through a 0.5 MB/s reader arrives whole over " .. protocol, function()
    local laptop = laptops.new(cluster)
    laptop:set_kubectl(SLOW_READER)
    laptop.env.KUBECTL_REMOTE_COMMAND_WEBSOCKETS = websockets
    succeeded(laptop:run { "run", captures.recipe(BALLAST), "--pod", normal, "-d", 0.2, "-o", "b" })
    captures.expect_sums_hold(jitprof.bundle(laptop.home .. "/b"))
    t.equal(fs.stat(laptop.home .. "/b/ballast").size, 3000000)
    laptop:expect_nothing_left()
  end)
end

local NOTE_EXEC = [[case " $* " in *" --stdin "*) echo $$ >"$HOME/exec.pid" ;; esac]]

local function await_no_objects(laptop)
  task.poll(120, 0.5, function()
    return laptop:objects() == ""
  end)
  t.equal(laptop:objects(), "")
end

scene("a killed connection loses nothing, and the command that it gives fetches it", function()
  local laptop = laptops.new(cluster)
  laptop:set_kubectl(NOTE_EXEC)
  local run = laptop:start { "run", "hotspot", "--pod", odd, "-d", 8, "-F", 499, "-o", "it's here" }
  run.await "sampling: "
  succeeded(shell(laptop, 'kill -KILL "$(cat "$HOME/exec.pid")"'))
  local result = run.wait()
  expect_refusal(result, 1, "lost the connection to node node1")
  local fetch = result.stderr:match "all the same; fetch it with: ([^\n]*)"
  t.contains(succeeded(shell(laptop, fetch)).stdout, HEAVY)
  local manifest = expect_replica(laptop.home .. "/it's here", odd)
  t.at_least(manifest.samples.span_seconds, 7.9, "it ran to its end")
  t.equal(laptop:node_files(), "")
  expect_refusal(
    shell(laptop, (fetch:gsub("output=", "output=again-"))),
    3,
    "there is no bundle at node1:/var/tmp/dir "
  )
  await_no_objects(laptop)
end)

scene("a stdout that takes nothing leaves the bundle on the node, also for fetch", function()
  local laptop = laptops.new(cluster)
  local line = "jitprof run hotspot --kube --pod %s -d 0.2 -o - '%s' >/dev/full"
  local result = shell(laptop, line:format(normal, table.concat(laptop:flags(), "' '")))
  t.equal(result.code, 1, result.stderr)
  local fetch = result.stderr:match "all the same; fetch it with: ([^\n]*)"
  expect_refusal(shell(laptop, fetch .. " -o - >&-"), 2, "stdout")
  expect_refusal(shell(laptop, fetch .. " -o - >/dev/full"), 1, "stdout")
  succeeded(shell(laptop, fetch .. " -o b"))
  captures.expect_sums_hold(jitprof.bundle(laptop.home .. "/b"))
  laptop:expect_nothing_left()
end)

scene("when the laptop vanishes, the pod and its Job go by themselves; the bundles stay", function()
  local laptop = laptops.new(cluster)
  local only = "--selector=alone=yes"
  cluster.kubectl("label", "-n", "shop", "pod", normal, "alone=yes")
  laptop:set_kubectl(NOTE_EXEC)
  local run = laptop:start { "run", "hotspot", only, "-d", 0, "-F", 999, "-o", "fleet" }
  run.await "sampling: "
  local spec = get("-n", laptop.namespace, "pods").items[1].spec
  run.signal "KILL"
  shell(laptop, 'kill -KILL "$(cat "$HOME/exec.pid")"')
  t.equal(spec.containers[1].securityContext.privileged, nil)
  t.equal(
    { spec.hostNetwork, spec.hostIPC, spec.automountServiceAccountToken },
    { nil, nil, false }
  )
  await_no_objects(laptop)
  t.truthy(laptop:node_files():find "^jitprof%-api%-[%w-]+%.zip\n$", laptop:node_files())
  succeeded(shell(laptop, run.stderr():match "fetch their bundles with: ([^\n]*)"))
  captures.expect_sums_hold(jitprof.bundle(laptop.home .. "/fleet/pods/" .. normal))
  laptop:expect_nothing_left()
end)

scene("the Job in docs/deploy captures the fleet onto its volume", function()
  local results = jitprof.folder_for(65532)
  local objects = the_job(results)
  if account_is_free then
    account_is_free:wait()
  end
  cluster.apply(objects)
  local status = task.poll(180, 0.5, function()
    local seen = get("-n", "jitprof", "job/jitprof-fleet").status
    return (seen.succeeded or seen.failed) and seen
  end)
  local log = cluster.kubectl("logs", "-n", "jitprof", "job/jitprof-fleet")
  t.equal((status or {}).succeeded, 1, log)
  t.contains(log, "DIFFERS IN")
  for _, name in ipairs(replicas) do
    expect_replica(("%s/%s/pods/%s"):format(results, fs.list(results)[1], name), name)
  end
  t.equal(#get("-n", "jitprof", "pods,jobs").items, 2, "the Job and its own pod")
end)

scene("the plugin works through kubectl, and the pod has what attaching needs", function()
  local laptop = laptops.new(cluster)
  local line = "kubectl jitprof run hotspot --mode perfmap --pod shop/%s -d 2 -F 999 --json '%s'"
  local result = succeeded(shell(laptop, line:format(odd, table.concat(laptop:flags(), "' '"))))
  local printed = json.decode(result.stdout)
  t.equal(printed.remote, { node = kube.NODE, helper_removed = true })
  t.equal(expect_replica(laptop.home .. "/" .. printed.path, odd).cleanup.verified, true)
  t.contains(result.stderr, "with: kubectl jitprof fetch ")
  laptop:expect_nothing_left()
end)

scene("the next command that a capture suggests reaches the same pod", function()
  local laptop = laptops.new(cluster)
  -- With so few samples, and no rule for the pod's limit, nothing stands out. That leads to wall.
  laptop.env.JITPROF_PATH = t.scratch()
  fs.make_directory(laptop.env.JITPROF_PATH .. "/rules", tonumber("755", 8))
  fs.write(laptop.env.JITPROF_PATH .. "/rules/cpu-shortage.lua", "return {}")
  local line = "kubectl jitprof run auto pod/%s -d 1 -F 1 '%s'"
  local result = succeeded(shell(laptop, line:format(odd, table.concat(laptop:flags(), "' '"))))
  local next = result.stdout:match "\n  next: (kubectl jitprof run wall [^\n]*)"
  succeeded(shell(laptop, t.truthy(next, result.stdout) .. " -d 0.5 -o second"))
  local manifest = jitprof.bundle(laptop.home .. "/second").manifest
  t.equal({ manifest.kind, manifest.target.pod.name }, { "wall", odd })
  laptop:expect_nothing_left()
end)

scene("pods that fail do not cost the others", function()
  local laptop = laptops.new(cluster)
  local result =
    laptop:run { "run", "hotspot", "-l", "tier=web", "-d2", "-F999", "--json", "--strict" }
  t.equal(result.code, 4, result.stderr)
  local described = json.decode(result.stdout)
  local pods = by_name(described)
  t.equal({ described.verdict, #described.pods, described.merged.pods }, { "degraded", 5, 3 })
  t.equal(pods.shell.error.code, "no-matching-process")
  t.equal(pods.homeless.error.code, "pod-not-running")
  t.contains(pods.homeless.error.message, "didn't match Pod's node affinity/selector")
  t.contains(result.stderr, "shell: no process")
  t.truthy(pods.shell.error.remedy:find "jitprof run auto %-%-pid %d+ %-%-kube %-%-node=node1")
  for _, name in ipairs(replicas) do
    expect_replica(laptop.home .. "/" .. pods[name].path, name)
  end
  laptop:expect_nothing_left()
end)

-- A stand-in for a second node: kubectl says that one replica is there, and sends what is meant
-- for that node to the real one.
local TWO_NODES = [[
case " $* " in
*" get pods "*) "$real" "$@" | sed 1s/node1/node2/; exit ;;
*" node node2 "*) exec "$real" get node node1 -o json ;;
*" create "*) tee -a "$HOME/made" | sed s/node2/node1/ | "$real" "$@"; exit ;;
esac]]

-- The DaemonSet of docs/deploy, in a laptop's namespace, recording only the Deployment's pods.
local function the_daemon_set(laptop)
  local image = t.scratch()
  fs.make_directory(image .. "/usr/bin", tonumber("755", 8))
  captures.copy(jitprof.path, image .. "/usr/bin/jitprof")
  cluster.import("localhost/alone:1", image)
  local file = DEPLOY .. "/daemonset.yaml"
  local set = json.decode(cluster.kubectl("create", "--dry-run=client", "-ojson", "-f", file))
  local spec = set.spec.template.spec
  local container = spec.containers[1]
  set.metadata.namespace, spec.serviceAccountName = laptop.namespace, nil
  container.image, container.command = "localhost/alone:1", { "/usr/bin/jitprof" }
  t.equal(container.args[3], "--all")
  container.args[3] = "--pod=shop/api"
  table.move({ "--segment=2", "-F199" }, 1, 2, #container.args + 1, container.args)
  return set
end

-- A stand-in for more nodes: node2 is the real one again, and node3 does not answer.
local THREE_NODES = [[
case " $* " in
*" get nodes "*) "$real" "$@" && printf 'node/node2\nnode/node3\n'; exit ;;
*" node node2 "*) exec "$real" get node node1 -o json ;;
*" node node3 "*) "$real" get node node1 -o json | jq '.status.conditions[].status = "Unknown"'
  exit ;;
*" create "*) tee -a "$HOME/made" | sed s/node2/node1/ | "$real" "$@"; exit ;;
esac]]

scene("the DaemonSet in docs/deploy records, and its store is read from all nodes", function()
  local laptop, store = laptops.new(cluster), "/var/lib/jitprof"
  local function await_segments(more)
    local function count()
      local found = cluster.run { "find", store, "-name", "*cores*.zip", "!", "-name", "*detail*" }
      return select(2, found.stdout:gsub("\n", ""))
    end
    local wanted = count() + more
    local has_come = task.poll(120, 0.3, function()
      return count() >= wanted
    end)
    local logs = { "kubectl", "logs", "-n", laptop.namespace, "ds/jitprof-continuous" }
    t.truthy(has_come, not has_come and cluster.run(logs).stdout or nil)
  end
  local function report(...)
    local there = { "--helper-namespace", laptop.namespace, "--helper-image", kube.BUSYBOX }
    local line = table.move({ ... }, 1, select("#", ...), #there + 1, there)
    return succeeded(jitprof.run({ "report", "--kube", table.unpack(line) }, { env = laptop.env }))
  end
  local function report_on_node(...)
    local line = { assert(fs.realpath(jitprof.path)), "report", store, "--format=json", ... }
    return json.decode(succeeded(cluster.run(line)).stdout)
  end

  cluster.apply { the_daemon_set(laptop) }
  await_segments(3)
  laptop:set_kubectl(THREE_NODES)
  local listed = report(store)
  t.contains(listed.stderr, "node3 is left out")
  t.contains(listed.stdout, " on node2\n")
  t.contains(listed.stdout, "shop/api-")
  cluster.kubectl("delete", "ds", "--all", "--cascade=foreground", "-n", laptop.namespace)
  t.equal(cluster.run({ "find", store, "-name", "unsealed" }).stdout, "", "its end seals all")

  local whole = report_on_node().manifest
  t.equal({ whole.sampling.copier, whole.labels["kubernetes.node"] }, { "bpf", kube.NODE })
  for _, each in ipairs(whole.processes) do
    t.equal(each.service, "api")
  end
  -- A link on the node is followed there, and not in the helper pod.
  succeeded(cluster.run { "ln", "-s", store, "/var/lib/linked" })
  local merged = json.decode(report("/var/lib/linked", "--pod", odd, "--format=json").stdout)
  t.equal(merged.samples.count, 2 * report_on_node("--pod", odd).samples.count)
  t.contains(captures.codes(merged.manifest.reasons)["node-missing"].message, "node3")
  t.contains(json.encode(merged.functions), LIGHT)
  local made = assert(fs.read(laptop.env.HOME .. "/made"))
  t.lacks(made, "SYS_PTRACE")
  t.lacks(made, '"hostPID":true')

  local next = listed.stdout:match "next: ([^\n]*)"
  t.contains(succeeded(shell(laptop, next .. " --by pod")).stdout, "shop/api-")
  laptop:expect_nothing_left()
end)

scene("stand-in: each of two nodes gets one helper pod, and a limit makes turns", function()
  local laptop = laptops.new(cluster)
  laptop:set_kubectl(TWO_NODES)
  succeeded(shell(laptop, "mkdir -m 755 fleet"))
  local result =
    succeeded(laptop:run { "run", "auto", "deploy/api", "-d1", "--concurrency", 2, "-o", "fleet" })
  t.equal(shell(laptop, "find fleet -maxdepth 2 -type d ! -perm 700").stdout, "")
  local made = assert(fs.read(laptop.env.HOME .. "/made"))
  for _, node in ipairs { "node1", "node2" } do
    t.equal(select(2, made:gsub('"nodeName":"' .. node, "")), 1, node)
  end
  t.contains(result.stdout, "NOT the same for all. --concurrency made 2 turns")
  local pods = json.decode(assert(fs.read(laptop.home .. "/fleet/fleet.json"))).pods
  t.equal({ pods[1].node, pods[1].turn, pods[2].turn, pods[3].turn }, { "node2", 2, 1, 1 })
  for index = 2, 3 do
    local ended = tonumber(pods[index].manifest.time.end_monotonic_ns)
    t.at_least(tonumber(pods[1].manifest.time.start_monotonic_ns), ended)
  end
  laptop:expect_nothing_left()
end)

scene("Ctrl-C brings the bundle and deletes the pod, also one that is still starting", function()
  local laptop = laptops.new(cluster)
  laptop:set_kubectl(NOTE_EXEC)
  local run = laptop:start { "run", "offcpu", "--pod", normal, "-d", 0, "-o", "b", "--privileged" }
  run.await "sampling: "
  succeeded(shell(laptop, 'kill -INT "$(cat "$HOME/exec.pid")"')) -- as a terminal does
  run.signal "INT"
  succeeded(run.wait())
  local manifest = jitprof.bundle(laptop.home .. "/b").manifest
  t.equal({ manifest.kind, manifest.ending }, { "off-cpu", "signal" })
  laptop:expect_nothing_left()

  laptop:set_kubectl [[case " $* " in *" create "*) kill -INT $PPID ;; esac]]
  expect_refusal(laptop:run { "run", "auto", "--pod", normal, "-o", "c" }, 1, "cancelled")
  t.equal(fs.list(laptop.home), { "b" })
  laptop:expect_nothing_left()
end)

scene("a helper pod that is deleted from under a capture still delivers it", function()
  local laptop = laptops.new(cluster)
  local run = laptop:start { "run", "hotspot", "--pod", normal, "-d", 0, "-o", "b" }
  run.await "sampling: "
  cluster.kubectl("delete", "pods", "--all", "--wait=false", "-n", laptop.namespace)
  succeeded(run.wait())
  captures.expect_sums_hold(jitprof.bundle(laptop.home .. "/b"))
  laptop:expect_nothing_left()
end)

scene("the capture of a helper pod that was killed outright can be fetched too", function()
  local laptop = laptops.new(cluster)
  local run = laptop:start { "run", "hotspot", "--pod", normal, "-d", 0, "-F", 999, "-o", "b" }
  run.await "sampling: "
  local journal = 'test -n "$(find "$0" -name perf.data -size +8k)"'
  task.poll(60, 0.3, function()
    return cluster.run({ "sh", "-c", journal, laptop.node_dir }).code == 0
  end)
  local id = get("-n", laptop.namespace, "pods").items[1].status.containerStatuses[1].containerID
  succeeded(
    cluster.run { "ctr", "-n", "k8s.io", "task", "kill", "-a", "-s", "KILL", id:match "%x+$" }
  )
  local fetch = run.wait().stderr:match "all the same; fetch it with: ([^\n]*)"
  succeeded(shell(laptop, fetch))
  local manifest = jitprof.bundle(laptop.home .. "/b").manifest
  t.truthy(captures.codes(manifest.reasons).recovered)
  t.at_least(manifest.samples.count, 1)
  await_no_objects(laptop)
  laptop:expect_nothing_left()
end)

scene("a pod that is denied perf events is told of --privileged", function()
  local laptop = laptops.new(cluster)
  laptop:set_kubectl [[case " $* " in
*" create "*) sed 's/"PERFMON",//' | "$real" "$@"; exit ;;
esac]]
  local result = laptop:run { "check", "hotspot", "--pod", normal }
  expect_refusal(result, 3, "--privileged")
  t.contains(result.stdout, "perf-event-denied")
end)

-- A stand-in for a CRI-O node. It says that it is one, its default profile denies perf_event_open,
-- and it refuses a recursively read-only /. As on cgroup v2, jitprof has its own cgroup namespace:
-- the pod gets /usr and two more capabilities to make that, and gives them up again.
local CRIO_NODE = [[
case " $* " in
*" node node1 "*) "$real" "$@" | sed "s,containerd://,$RUNTIME://,"; exit ;;
*" create "*) jq 'if .kind != "Pod" then . else
  .spec.volumes += [("usr", "lib", "lib64") | {name: ., hostPath: {path: "/\(.)"}}]
  | .spec.containers[0] |= (
    if env.RUNTIME == "cri-o" and any(.volumeMounts[]; .recursiveReadOnly) then error else . end
    | .volumeMounts += [("usr", "lib", "lib64") | {name: ., mountPath: "/\(.)", readOnly: true}]
    | .env = [{name: "PATH", value: "/bin"}]
    | .securityContext.capabilities.add += ["SYS_ADMIN", "SETPCAP"]
    | (.securityContext.seccompProfile | select(.type == "RuntimeDefault"))
      = {type: "Localhost", localhostProfile: "crio.json"}) end' | "$real" "$@"; exit ;;
*" --stdin "*) exec "$real" "$@" -c 'exec /usr/bin/unshare --cgroup \
  /usr/bin/setpriv --bounding-set=-sys_admin,-setpcap sh' ;;
esac]]
local CRIO_PROFILE = {
  defaultAction = "SCMP_ACT_ALLOW",
  syscalls = { { names = { "perf_event_open", "bpf" }, action = "SCMP_ACT_ERRNO" } },
}

scene("stand-in: on CRI-O and cgroup v2, a JVM is profiled and its CPU limit is seen", function()
  local laptop = laptops.new(cluster)
  local install = 'mkdir -p "$0" && cat >"$0/crio.json"'
  local profile = { input = json.encode(CRIO_PROFILE) }
  succeeded(cluster.run({ "sh", "-c", install, "/var/lib/kubelet/seccomp" }, profile))
  laptop:set_kubectl(CRIO_NODE)
  laptop.env.RUNTIME = "containerd"
  t.contains(laptop:run({ "check", "auto", "--pod", normal }).stdout, "perf-event-denied")
  laptop.env.RUNTIME = "cri-o"
  succeeded(laptop:run { "run", "auto", "--pod", normal, "-d", 4, "-F", 999, "-o", "b" })
  local manifest = expect_replica(laptop.home .. "/b", normal)
  t.equal({ manifest.sampling.scope, manifest.cpu.limit_cores }, { "cgroup", 0.2 })
  -- On a busy machine the pod may never reach its limit, and then the share is 0.
  t.equal(type(manifest.cpu.throttled_share), "number")
  laptop:expect_nothing_left()
end)

scene("a pod is found in a namespace whose list of pods is over 64 MiB", function()
  local laptop, spec = laptops.new(cluster), pod_spec { "true" }
  -- JSON has six bytes for each of these.
  spec.containers[1].args, spec.nodeSelector = { ("<"):rep(400000) }, { absent = "yes" }
  for index = 11, 39 do
    local bulky = pod(index == 39 and "last-one" or "bulky-" .. index, spec)
    bulky.metadata.namespace = laptop.namespace
    cluster.apply { bulky }
  end
  t.at_least(#cluster.kubectl("get", "pods", "-ojson", "-n", laptop.namespace), 64 << 20)
  local there = "--namespace=" .. laptop.namespace
  expect_refusal(laptop:run { "run", "auto", "--pod=last", there }, 3, "last-one is not running")
  local checked = laptop:run { "check", "auto", "-l", "tier=web", there, "--json" }
  t.equal(#json.decode(checked.stdout).pods, 29)
  cluster.kubectl("delete", "pods", "--all", "--wait=false", "-n", laptop.namespace)
end)

scene("check and ps answer for a fleet and its node", function()
  local laptop = laptops.new(cluster)
  local result = laptop:run { "check", "hotspot", "-l", "tier=web", "--json" }
  t.equal(result.code, 3, result.stderr)
  local pods = by_name(json.decode(result.stdout))
  t.equal({ pods[odd].ready, pods.shell.ready, pods.homeless.ready }, { true, false, false })
  local listed = succeeded(laptop:run { "ps", "deploy/api" }).stdout
  t.contains(listed, "Node node1:\n")
  t.contains(listed, "shop/" .. odd)
  laptop:expect_nothing_left()
end)

scene("refusals by RBAC, Pod Security, a quota and the registry are explained", function()
  local capture = { "run", "auto", "--pod", normal, "-d1" }
  local nobody = as_account("shop", "default")
  expect_refusal(nobody:run(capture), 3, 'cannot get resource "pods"', "docs/deploy/rbac.yaml")
  local elsewhere = as_account("jitprof", "jitprof")
  elsewhere.namespace = "shop"
  expect_refusal(elsewhere:run(capture), 3, 'cannot create resource "pods"', "--helper-namespace")

  local strict = { ["pod-security.kubernetes.io/enforce"] = "baseline" }
  local laptop = laptops.new(cluster, { labels = strict })
  expect_refusal(laptop:run(capture), 3, "violates PodSecurity", "enforce=privileged")
  expect_refusal(laptop:run { "run", "auto", "deploy/api" }, 3, "and 2 more: ", "(pod-security)")
  t.equal(fs.list(laptop.home), {})
  laptop:expect_nothing_left()

  laptop = laptops.new(cluster)
  local result = laptop:run { "run", "auto", "--pod", normal, "--helper-image=localhost/absent:1" }
  expect_refusal(result, 3, "cannot pull localhost/absent:1", "--helper-image")
  cluster.kubectl("create", "quota", "none", "--hard=pods=0", "-n", laptop.namespace)
  cluster.kubectl("wait", "--for=jsonpath={.status.used}", "quota/none", "-n", laptop.namespace)
  expect_refusal(laptop:run(capture), 3, "exceeded quota", "raise the quota")
  laptop:expect_nothing_left()
end)

scene("targets and nodes that cannot be had are explained, and their names stay text", function()
  local laptop, nodes = laptops.new(cluster), {}
  for name, info in pairs {
    windows = { operatingSystem = "windows", architecture = "amd64" },
    mainframe = { operatingSystem = "linux", architecture = "s390x" },
  } do
    local node = { apiVersion = "v1", kind = "Node", metadata = { name = name } }
    node.status = { nodeInfo = info }
    table.insert(nodes, node)
  end
  cluster.apply(nodes)
  local hostile = "$(touch pwned);`touch pwned` '\"|"
  for _, case in ipairs {
    { { "--node=windows", namespace = false }, 3, "runs windows on amd64" },
    { { "--node=mainframe", namespace = false }, 3, "runs linux on s390x" },
    { { "--pod=homeless" }, 3, "it has no node" },
    { { "--pod=api" }, 2, "--pod shop/" .. odd },
    { { "--pod", odd, "--container=side" }, 3, "it has: main" },
    { { "-l", "app=none" }, 3, 'matches "app=none"' },
    { { "--pod", odd, "--context=--help" }, 3, "--help" },
    { { "--pod", hostile }, 3, 'is named "' .. hostile },
    { { "--pod=--all" }, 3, 'is named "--all"' },
    { { "deploy/" .. hostile }, 3, 'no deploy "' .. hostile },
    { { "deploy/--help" }, 3, 'no deploy "--help"' },
    { { "--node=-A", namespace = false }, 3, 'no node "-A"' },
    { { "-l", hostile }, 2, "$(touch" },
    { { "--pod=x", "--namespace=-A;touch pwned" }, 3, '"-A;touch pwned"' },
    { { "--pod", odd, "--kubectl=absent" }, 3, 'no program "absent"' },
  } do
    local line = { namespace = case[1].namespace, "run", "auto", table.unpack(case[1]) }
    expect_refusal(laptop:run(line), case[2], case[3])
  end
  t.equal(fs.list(laptop.home), {})
  laptop:expect_nothing_left()
end)

-- It would squeeze the other scenes' helper pods too, so it has the cluster to itself.
local function book_the_node()
  local laptop, spec = laptops.new(cluster), pod_spec { "sleep", "600" }
  local allocatable = get("node", kube.NODE).status.allocatable.cpu
  -- Four pods hold 100m each, which leaves 100m.
  spec.containers[1].resources = { requests = { cpu = tonumber(allocatable) * 1000 - 500 .. "m" } }
  cluster.apply { pod("hog", spec) }
  cluster.kubectl("wait", "-n", "shop", "--for=condition=Ready", "--timeout=80s", "pod/hog")
  -- However late jitprof looks at the rejected pod, the Job must not have removed it.
  laptop:set_kubectl 'case "$*" in *get*pod*jitprof-*) mkdir ~/late 2>/dev/null && sleep 5 ;; esac'
  local result = succeeded(laptop:run { "check", "native", "--pod=hog" })
  t.contains(result.stderr, "is fully booked")
  t.contains(result.stdout, "Ready to profile.")
  laptop:expect_nothing_left()
end
scene("a node with no CPU left to reserve still gets a helper pod", book_the_node, "alone")

test("afterwards no process of ours is on the node", function(left)
  t.equal(left, {})
end)
