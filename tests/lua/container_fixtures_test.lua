-- Engines that are not run here. Each test writes a stand-in for a node's files, which points at
-- a real container whose own state is out of sight.
local command = require "jitprof.command"
local container = require "jitprof.container"
local docs = require "tests.support.docs"
local fs = require "jitprof.fs"
local json = require "jitprof.json"
local node = require "jitprof.node"
local pod = require "tests.support.pod"
local process = require "jitprof.process"
local t = require "tests.support.check"
local target = require "jitprof.target"
local workloads = require "tests.support.workloads"

local IMAGE_ID, DIGEST = ("2e"):rep(32), "sha256:" .. ("1f"):rep(32)
local CREATED = "2024-05-06T07:08:09.123456Z"
local TASKS = "/containerd/io.containerd.runtime.v2.task/"

local function run(...)
  t.equal(command.run({ ... }).code, 0)
end

local function new_tree()
  local started = pod.start { command = { workloads.burn, "idle" }, runtime_root = t.scratch() }
  local tree = { root = t.scratch(), id = started.id, init = process.open(started.pid) }
  run("ln", "-s", "/proc", tree.root)
  node.set_root(tree.root)
  t.defer(function()
    node.set_root "/"
  end)

  local function place(path)
    path = tree.root .. path:gsub("ID", tree.id)
    fs.make_directory(path:match "^(.*)/", tonumber("755", 8))
    return path
  end

  function tree.write(path, contents)
    fs.write(
      place(path),
      type(contents) == "table" and json.encode(contents) or contents,
      tonumber("644", 8)
    )
  end

  function tree.link(path, destination)
    run("ln", "-s", destination, place(path))
  end

  function tree.log(id, name, restarts)
    tree.link(
      ("/var/log/containers/%s_shop_app-%s"):format(name, id):sub(1, 20 + 251) .. ".log",
      ("/var/log/pods/shop_%s_u-1/app/%d.log"):format(name, restarts)
    )
  end

  function tree.runc(root, annotations, rootfs)
    local labels = json.array()
    for key, value in pairs(annotations) do
      table.insert(labels, key .. "=" .. value)
    end
    tree.write(root .. "/ID/state.json", {
      init_process_pid = tree.init.pid,
      init_process_start = tree.init.start_time,
      created = CREATED,
      config = { labels = labels, rootfs = rootfs },
    })
  end

  function tree.crun(root, config, bundle)
    tree.write(root .. "/ID/config.json", config)
    tree.write(root .. "/ID/status", {
      pid = tree.init.pid,
      ["process-start-time"] = tree.init.start_time,
      created = CREATED,
      bundle = bundle,
      rootfs = "rootfs",
    })
  end

  function tree.expect(selector, expected)
    local found = target.resolve(selector)
    t.equal({ found.pid, found.container.id }, { tree.init.pid, tree.id })
    for field, value in pairs(expected) do
      t.equal(found.container[field], value or nil, field)
    end
    return found.container
  end

  return tree
end

local function public_file(name)
  local folder = os.getenv "JITPROF_TEST_DATA" or t.skip "needs JITPROF_TEST_DATA"
  return fs.read(folder .. "/" .. name) or t.skip("needs " .. name .. " in JITPROF_TEST_DATA")
end

local function refused(selector, code, words)
  local failure = t.raises(function()
    target.resolve(selector)
  end, code)
  t.equal(failure.status, 3)
  t.contains(failure.message, words)
end

t.test("CRI-O with crun, under a /run that is an absolute link", function()
  local tree = new_tree()
  tree.link("/run", "/elsewhere/run")
  tree.crun("/elsewhere/run/crun", {
    process = { env = { "PASSWORD=hunter2" } },
    annotations = {
      ["io.container.manager"] = "cri-o",
      ["io.kubernetes.pod.name"] = "web",
      ["io.kubernetes.pod.namespace"] = "shop",
      ["io.kubernetes.pod.uid"] = "u-1",
      ["io.kubernetes.container.name"] = "app",
      ["io.kubernetes.container.restartCount"] = "2",
      ["io.kubernetes.cri-o.ImageName"] = "",
      ["io.kubernetes.cri-o.Image"] = "shop:1",
      ["io.kubernetes.cri-o.ImageRef"] = IMAGE_ID,
      token = "hunter2",
    },
  }, "/run/containers/storage/overlay-containers/" .. tree.id .. "/userdata")
  tree.write("/var/lib/containers/storage/overlay-images/images.json", {
    { id = "other", digest = "sha256:00" },
    { id = IMAGE_ID, digest = DIGEST },
  })
  local found = tree.expect({ pod = "shop/web" }, {
    engine = "cri-o",
    runtime = "crun",
    pod = { namespace = "shop", name = "web", uid = "u-1" },
    name = "app",
    image = "shop:1",
    image_id = IMAGE_ID,
    image_digest = DIGEST,
    restart_count = 2,
    started_at = CREATED,
    health = false,
  })
  t.equal(found:annotation "token", "hunter2")
  t.lacks(json.encode(found), "hunter2")
end)

t.test("a config and a state that CRI-O really wrote", function()
  local tree = new_tree()
  tree.crun("/run/crun", public_file "container/crio-config.json")
  tree.expect({ pod = "default/poc-java" }, {
    name = "poc-java-flame",
    image = "localhost/poc-java-flame:latest",
    image_id = "3fe2b74d92e35bbb6fd9a1b4c3213dec1b102ba7582dc416a33f33c915706d1b",
    restart_count = 0,
  })
  tree.runc("/run/runc", json.decode(public_file "container/crio-state.json").annotations)
  local found = tree.expect({ pod = "poc-golang" }, { restart_count = 14, image_digest = false })
  t.equal(found.pod.uid, "fd66a79c-c4ca-4fb8-b2f7-2d28d1ee4ee1")
end)

t.test("public files of other shapes in the place of state leave the log link to go by", function()
  local tree = new_tree()
  tree.log(tree.id, "web", 1)
  for _, name in ipairs {
    "crio-state-bad-escapes.txt",
    "oci-state-example.json",
    "oci-config-example.json",
  } do
    tree.write("/run/runc/ID/state.json", public_file("container/" .. name))
    tree.expect({ pod = "web" }, { name = "app", runtime = false })
  end
end)

t.test("k3s, with the restart count of this container and not of the last", function()
  local tree = new_tree()
  tree.runc("/run/containerd/runc/k8s.io", {
    bundle = "/run/k3s" .. TASKS .. "k8s.io/" .. tree.id,
    ["io.kubernetes.cri.sandbox-name"] = "web",
    ["io.kubernetes.cri.sandbox-namespace"] = "shop",
    ["io.kubernetes.cri.container-name"] = "app",
    ["io.kubernetes.cri.container-type"] = "container",
    ["io.kubernetes.cri.image-name"] = "shop@" .. DIGEST,
  })
  tree.log(("0"):rep(64), "web", 3)
  tree.log(tree.id, "web", 4)
  tree.expect({ pod = "web", container = "app" }, {
    engine = "containerd",
    pod = { namespace = "shop", name = "web", uid = "u-1" },
    image_digest = DIGEST,
    image_id = false,
    restart_count = 4,
  })
end)

t.test("Docker, whose health and count are read anew by refresh", function()
  local tree = new_tree()
  local config = {
    Name = "/web",
    Driver = "overlay2",
    Image = "sha256:" .. IMAGE_ID,
    RestartCount = 1,
    Config = { Image = "shop:1", Labels = { team = "till" } },
    State = { StartedAt = "2024-05-06T07:08:10Z", Health = { Status = "healthy" } },
  }
  tree.runc("/run/docker/runtime-runc/moby", {}, "/srv/docker/overlay2/abc/merged")
  tree.write("/srv/docker/containers/ID/config.v2.json", config)
  tree.write("/srv/docker/image/overlay2/repositories.json", {
    Repositories = { shop = { ["shop@" .. DIGEST] = config.Image, ["shop@sha256:00"] = "old" } },
  })
  local before = tree.expect({ container = "web" }, {
    engine = "docker",
    image = "shop:1",
    image_id = config.Image,
    image_digest = DIGEST,
    restart_count = 1,
    started_at = config.State.StartedAt,
    pod = false,
  })
  t.equal(before:annotation "team", "till")
  config.State.Health.Status = "unhealthy"
  config.Config.Labels["io.kubernetes.pod.name"] = "till-0"
  tree.write("/srv/docker/containers/ID/config.v2.json", config)
  t.equal({ before.health, before:refresh().health }, { "healthy", "unhealthy" })
  tree.expect({ pod = "till-0" }, {})
end)

t.test("rootless Docker, in the places that it takes from XDG's folders", function()
  local tree, data = new_tree(), "/home/app/.local/share/docker"
  tree.runc("/run/user/1000/docker/runtime-runc/moby", {}, data .. "/overlay2/abc/merged")
  tree.write(
    data .. "/containers/ID/config.v2.json",
    { Name = "/web", Config = { Image = "shop:1" } }
  )
  run("chown", "-R", "1000", tree.root .. "/run/user/1000")
  tree.expect({ container = "web" }, { engine = "docker", image = "shop:1" })
end)

t.test("rootless podman, whose state counts only for its owner's processes", function()
  local tree, storage = new_tree(), "/home/app/.local/share/containers/storage"
  local bundle = storage .. "/overlay-containers/" .. tree.id .. "/userdata"
  tree.crun(
    "/run/user/1000/crun",
    { annotations = { ["io.container.manager"] = "libpod" } },
    bundle
  )
  tree.write(storage .. "/overlay-containers/volatile-containers.json", {
    { id = tree.id, names = { "web" }, image = IMAGE_ID, metadata = '{"image-name":"shop:1"}' },
  })
  tree.write(storage .. "/overlay-images/images.json", { { id = IMAGE_ID, digest = DIGEST } })
  run("chown", "-R", "1000", tree.root .. "/run/user/1000")
  tree.expect({ container = "web" }, {
    engine = "podman",
    image = "shop:1",
    image_id = IMAGE_ID,
    image_digest = DIGEST,
    restart_count = false,
  })
  run("chown", "-R", "1001", tree.root .. "/run/user/1000")
  refused({ container = "web" }, "no-such-container", "web")
end)

t.test("with no state or half of it, the cgroup and a log link find the pod", function()
  local tree, long = new_tree(), ("w"):rep(200)
  tree.link("/var/log", "/data/log")
  tree.link(
    "/data/log/containers/web_shop_my-app-ID.log",
    "/var/log/pods/shop_web_u-1/my-app/7.log"
  )
  local expected =
    { pod = { namespace = "shop", name = "web", uid = "u-1" }, name = "my-app", restart_count = 7 }
  tree.expect({ pod = "web" }, expected)
  tree.write("/run/runc/ID/state.json", '{"config":{"labels":["io.kubernetes.pod.name=w')
  tree.expect({ pod = "web" }, expected)

  tree = new_tree()
  tree.log(tree.id, long, 5)
  tree.expect({ pod = long }, { restart_count = 5 })
  tree.log(("0"):rep(64), "ended", 0)
  refused({ pod = "ended" }, "no-such-pod", "ended")
end)

t.test("under an unknown runtime, the engine's bundle names the pod", function()
  for _, bundle in ipairs {
    "/run" .. TASKS .. "k8s.io/ID",
    "/run/containers/storage/overlay-containers/ID/userdata",
  } do
    local tree = new_tree()
    tree.write(bundle .. "/config.json", { annotations = { ["io.kubernetes.pod.name"] = "web" } })
    tree.expect({ pod = "web" }, { runtime = false })
  end
end)

t.test("gVisor and Kata are refused by name", function()
  local tree = new_tree()
  for index, case in ipairs {
    { "gVisor", "/run/runsc/@_sandbox:abc.state" },
    { "gVisor", "/run/docker/runtime-runsc/moby/@_sandbox:abc.state" },
    { "gVisor", "/run" .. TASKS .. "k8s.io/@/shim-binary-path", "/bin/containerd-shim-runsc-v1" },
    { "Kata", "/run/vc/sbs/abc/@/persist.json" },
    { "Kata", "/run" .. TASKS .. "k8s.io/@/shim-binary-path", "/bin/containerd-shim-kata-qemu-v2" },
  } do
    local id = tostring(index):rep(64)
    tree.write(case[2]:gsub("@", id), case[3] or "{}")
    tree.log(id, "web-" .. index, 0)
    refused({ pod = "web-" .. index }, "isolated-container", case[1])
    refused({ container = id:sub(1, 12) }, "isolated-container", case[1])
  end
  local stand_in =
    workloads.start { "bash", "-c", 'exec -a runsc-sandbox "$0" idle', workloads.burn }
  refused({ pid = stand_in.pid }, "isolated-container", "gVisor")
end)

t.test("a recipe and the site's file add roots and keys", function()
  local tree = new_tree()
  tree.runc("/run/site-a/state", { ["site.job"] = "till", ["site.task"] = "app" })
  refused({ pod = "till" }, "no-such-pod", "till")
  container.extend { annotations = { name = { "site.task" } } }
  tree.write(
    "/etc/jitprof/containers.lua",
    'return { roots = { "/run/site-*/state" }, annotations = { pod = { "site.job" } } }'
  )
  local file = tree.root .. "/etc/jitprof/containers.lua"
  for _, change in ipairs { { "chmod", "g+w", "g-w" }, { "chown", "1000", "0" } } do
    for _, path in ipairs { file, tree.root .. "/etc/jitprof" } do
      run(change[1], change[2], path)
      refused({ pod = "till" }, "site-file-unsafe", path)
      run(change[1], change[3], path)
    end
  end
  tree.expect({ pod = "till" }, { name = "app" })
  t.equal(container.known.roots[#container.known.roots], "/run/site-*/state")
end)

t.test("the manual's site file finds a container by its own place and keys", function()
  local tree = new_tree()
  tree.runc(
    "/run/batch/night/runc",
    { ["com.example.job"] = "bills", ["com.example.task"] = "sum" }
  )
  tree.write("/etc/jitprof/containers.lua", docs.lua_example "docs/targets.md")
  tree.expect({ pod = "bills" }, { name = "sum" })
end)

t.test("a mistake in the site's file is named", function()
  local tree = new_tree()
  for source, words in pairs {
    ["return {"] = "containers.lua:1",
    [""] = "must be a table",
    ["return { root = {} }"] = "no entry `root`",
    ["return { roots = { 7 } }"] = "list of strings",
    ["return { roots = { 'run' } }"] = "absolute paths",
  } do
    tree.write("/etc/jitprof/containers.lua", source)
    t.contains(t.raises(container.all, "bad-container-table").message, words)
  end
end)

t.test("ids are found in the cgroups of real nodes", function()
  local groups = require "jitprof.container.groups"
  for _, name in ipairs {
    "v1-kind-nested-pod",
    "v1-systemd-docker-pod",
    "v1-cgroupfs-pod",
    "v1-systemd-crio-pod",
  } do
    local membership = public_file("cgroup/" .. name .. ".txt")
    local id = membership:match ":memory:[^\n]*[/-](%x+)[.scope]*\n"
    t.equal({ groups.id(membership), #id }, { id, 64 }, name)
    t.truthy(groups.mentions(membership, function(each)
      return each == id
    end))
  end
  t.equal(groups.id(public_file "cgroup/v1-not-in-pod.txt"), nil)
end)
