-- The parts of --kube that need no cluster.
local bundle = require "jitprof.bundle"
local comparison = require "jitprof.remote.kube.comparison"
local crio = require "tests.support.crio"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local profile = require "jitprof.profile"
local t = require "tests.support.check"
local targets = require "jitprof.remote.kube.targets"
local workloads = require "tests.support.workloads"

t.test("a target is a pod, a workload or a selector", function()
  t.equal(targets.parse { pod = "shop/api" }, { namespace = "shop", pod = "api" })
  t.equal(targets.parse { pod = "deploy/api" }, { kind = "deploy", workload = "api" })
  t.equal(targets.parse({}, "Pod/api"), { pod = "api" })
  t.equal(targets.parse({}, "Rollout/api"), { kind = "rollout", workload = "api" })
  t.equal(targets.parse({}, "deployment.apps/api"), { kind = "deployment.apps", workload = "api" })
  t.equal(
    targets.parse { selector = "a=b", namespace = "n" },
    { selector = "a=b", namespace = "n" }
  )
  for _, case in ipairs {
    { { pod = "a/b/c" } },
    { { pod = "" } },
    { { selector = " " } },
    { { pod = "a/b", namespace = "c" } },
    { { selector = "a=b" }, "deploy/api" },
    { {}, "pods,secrets/x" },
  } do
    t.raises(function()
      targets.parse(case[1], case[2])
    end, "bad-target")
  end
end)

t.test("whatever the target, no kind that could pass for a flag reaches kubectl", function()
  math.randomseed(7)
  local pieces, kinds = { "/", "-", "deploy", "pod", ".", "a", " ", ",", "$(", "\n" }, 0
  for _ = 1, 5000 do
    local word = ""
    for _ = 1, math.random(5) do
      word = word .. pieces[math.random(#pieces)]
    end
    for _, wanted in pairs {
      (errors.attempt(targets.parse, {}, word)),
      (errors.attempt(targets.parse, { pod = word })),
    } do
      kinds = kinds + (wanted.kind and 1 or 0)
      t.truthy(wanted.pod or wanted.kind:find "^%a[%w.-]*$", word)
    end
  end
  t.at_least(kinds, 50)
end)

t.test("selectors are written as kubectl reads them", function()
  t.equal(targets.format_selector { tier = "web", app = "api" }, "app=api,tier=web")
  local written = targets.format_selector {
    matchLabels = { app = "api" },
    matchExpressions = {
      { key = "zone", operator = "In", values = { "a", "b" } },
      { key = "track", operator = "NotIn", values = { "canary" } },
      { key = "live", operator = "Exists" },
      { key = "old", operator = "DoesNotExist" },
    },
  }
  t.equal(written, "app=api,zone in (a,b),track notin (canary),live,!old")
end)

t.test("only the replicas with other shares, more CPU or none are said to differ", function()
  local busy = workloads.start { workloads.burn }
  local opened <close> =
    bundle.open(jitprof.capture({ "native", "--pid", busy.pid, "-d", 2, "-F", 1999 }).path)
  busy.stop()
  local usual <close> = opened:profile()
  local without_light <close> = usual:filter { ignore = "light" }
  local doubled <close> = profile.merge { usual, usual }
  local idle <close> = usual:filter { focus = "absent" }
  local standings = comparison.of { without_light, usual, usual, doubled, usual, idle }
  local differing = {}
  for index, standing in ipairs(standings) do
    differing[index] = standing.differs
  end
  t.equal(differing, { true, false, false, true, false, true })
  t.equal(standings[2].typical, true)
  t.equal(#standings[1].functions, 2)
  t.equal(standings[4].functions, {})
  t.near(standings[4].rate / standings[4].typical_rate, 2, 0.001)
  t.equal(comparison.of({ idle, idle })[1].differs, false)
end)

t.test("what cannot work is refused before kubectl is called", function()
  for _, case in ipairs {
    { {}, 2, "needs a target" },
    { { "deploy/a", "deploy/b" }, 2, "one target too many" },
    { { "deploy/a", "--pid", 1 }, 2, "--pid with --node" },
    { { "--pod", "a", "--pid", 1 }, 2, "--pid with --node" },
    { { "deploy/a", "-o", "a.zip" }, 2, "into a folder" },
    { { "deploy/a", "--concurrency", 0 }, 2, "1 or more" },
    { { "deploy/a", "--node-dir", "tmp" }, 2, "absolute" },
    { { "--node", "n", "--", "ls" }, 2, "starts no command" },
    { { "--node", "n", "-n", "shop" }, 2, "--helper-namespace" },
    { { "deploy/a" }, 3, "neither kubectl nor oc" },
  } do
    local line = { "run", "auto", "--kube", table.unpack(case[1]) }
    local result = jitprof.run(line, { env = { PATH = t.scratch() } })
    t.equal(result.code, case[2], result.stderr)
    t.contains(result.stderr, case[3])
  end
end)

t.test("stand-in: captures without an end cannot take turns, but those of a day can", function()
  local kubectl = t.scratch() .. "/kubectl"
  local script = '#!/bin/sh\n[ "$2" != pods ] || printf "shop\\t%s\\t\\t\\t{}\\n" a b\n'
  fs.write(kubectl, script, tonumber("755", 8))
  local fleet = { "--kube", "--selector=a=b", "--concurrency=1", "--kubectl", kubectl }
  for duration, words in pairs { ["0"] = "cannot take turns", ["24h"] = "is not running" } do
    local output = t.scratch() .. "/fleet"
    local result = jitprof.run { "run", "auto", "-d", duration, "-o", output, table.unpack(fleet) }
    t.contains(result.stdout .. result.stderr, words)
  end
end)

t.test("stand-in: oc is called where there is no kubectl, and its SCC refusal explained", function()
  local folder = t.scratch()
  local refusal = "unable to validate against any security context constraint"
  local script = ("#!/bin/sh\necho '%s' \"$@\" >&2; exit 1\n"):format(refusal)
  fs.write(folder .. "/oc", script, tonumber("755", 8))
  local line = { "ps", "--kube", "-l", "a=b", "-n", "shop", "--context=c", "--kubeconfig=k" }
  local result = jitprof.run(line, { env = { PATH = folder } })
  t.equal(result.code, 3)
  t.contains(result.stderr, "oc: " .. refusal .. " --context=c --kubeconfig=k --namespace=shop get")
  t.contains(result.stderr, "rbac.yaml")
end)

-- It knows one pod and its node, and keeps the first object that it is asked to make.
local OC = [[
#!/bin/sh
case "$*" in
*" namespace jitprof") eval "$NAMESPACE" ;;
*" pod checkout") echo '{"metadata": {"namespace": "shop", "name": "checkout"},
  "spec": {"nodeName": "n"}, "status": {"containerStatuses": [
  {"name": "main", "containerID": "cri-o://ab", "state": {"running": {}}}]}}' ;;
*" node n") echo '{"status": {"nodeInfo": {"operatingSystem": "linux", "architecture": "amd64",
  "containerRuntimeVersion": "'"$RUNTIME"'"}}}' ;;
*" create "*) echo "$1" >namespace; cat >pod; echo "exceeded quota" >&2; exit 1 ;;
esac]]

-- The helper pod that a command asks for, and its namespace.
local function asked_for(env, line)
  local folder = t.scratch()
  fs.write(folder .. "/oc", OC, tonumber("755", 8))
  local arguments = { table.unpack(line) }
  table.insert(arguments, "--kubectl=" .. folder .. "/oc")
  local result = jitprof.run(arguments, { cwd = folder, env = env })
  t.contains(result.stderr, "exceeded quota")
  return json.decode(fs.read(folder .. "/pod")), fs.read(folder .. "/namespace"):match "=(%S+)"
end

local CAPTURE = { "run", "auto", "--kube", "--pod", "shop/checkout" }

t.test("stand-in: CRI-O 1.30 to 1.36 would start the helper pod, and let it sample", function()
  for minor = crio.FIRST, crio.LAST do
    for _, line in ipairs { CAPTURE, { "run", "auto", "--kube", "--node=n", "--privileged" } } do
      local pod = asked_for({ RUNTIME = ("cri-o://1.%d.0"):format(minor) }, line)
      t.equal(crio.refusal(pod), nil)
      t.equal(crio.allows_perf(pod, minor), true)
    end
  end
  local unknown = asked_for({}, CAPTURE)
  t.equal({ crio.allows_perf(unknown, 31), crio.refusal(unknown) }, { true })
  local stricter = asked_for({ RUNTIME = "containerd://2.1.4" }, CAPTURE)
  t.equal(
    { crio.allows_perf(stricter, 31), crio.refusal(stricter) },
    { false, "/host is not private" }
  )
end)

t.test("stand-in: the helper pod runs in a namespace that an administrator controls", function()
  local labelled = '{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "%s"}}}'
  for answer, expected in pairs {
    ["true"] = "kube-system",
    [("echo '%s'"):format(labelled:format "privileged")] = "jitprof",
    [("echo '%s'"):format(labelled:format "restricted")] = "kube-system",
    ["echo 'cannot get resource \"namespaces\"' >&2; exit 1"] = "jitprof",
  } do
    for _, line in ipairs {
      CAPTURE,
      { "ps", "--kube", "--node=n" },
      { "fetch", "n:/var/tmp/jitprof-a.zip" },
    } do
      t.equal(select(2, asked_for({ NAMESPACE = answer }, line)), expected, answer)
    end
  end
end)
