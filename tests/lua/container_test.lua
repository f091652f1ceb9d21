local command = require "jitprof.command"
local container = require "jitprof.container"
local fs = require "jitprof.fs"
local json = require "jitprof.json"
local pod = require "tests.support.pod"
local process = require "jitprof.process"
local t = require "tests.support.check"
local target = require "jitprof.target"
local workloads = require "tests.support.workloads"

local IDLE = { workloads.burn, "idle" }

local function pids_of(processes)
  local pids = {}
  for _, each in ipairs(processes) do
    pids[each.pid] = true
  end
  return pids
end

local function by_id(options)
  local found, containers, unreadable = {}, container.all(options)
  for _, each in ipairs(containers) do
    found[each.id] = each
  end
  return found, unreadable
end

local function write_state(root, id, contents)
  fs.make_directory(root .. "/" .. id, tonumber("755", 8))
  fs.write(root .. "/" .. id .. "/state.json", contents)
end

t.test("a pod's identity is read from runc's state", function()
  local digest, image_id = "sha256:" .. ("1f"):rep(32), ("2e"):rep(32)
  local started = pod.start {
    command = IDLE,
    namespace = "shop",
    container = "app=1",
    restarts = 3,
    image = "registry.example/shop@" .. digest,
    image_id = image_id,
  }
  local init = assert(process.open(started.pid))
  local runc = json.decode(command.run({ workloads.program "runc", "state", started.id }).stdout)
  local found = assert(container.of(init))
  t.equal(json.decode(json.encode(found)), {
    id = started.id,
    name = "app=1",
    engine = "cri-o",
    runtime = "runc",
    image = "registry.example/shop@" .. digest,
    image_id = image_id,
    image_digest = digest,
    restart_count = 3,
    started_at = runc.created,
    pod = {
      namespace = "shop",
      name = started.name,
      uid = runc.annotations["io.kubernetes.pod.uid"],
    },
    pause = false,
    pid = started.pid,
    start_time = init.start_time,
  })
  t.equal(found:annotation "io.kubernetes.cri-o.MountPoint", runc.rootfs)
  t.equal(found:annotation "absent", nil)
  t.equal(found:refresh(), found)
  started.stop()
  t.equal(found:refresh(), nil)
end)

t.test("a container has what was started in it, and not a sibling that shares its pids", function()
  local options = { runtime_root = t.scratch() }
  local first = pod.start { command = IDLE, runtime_root = options.runtime_root }
  local second = pod.start { command = IDLE, share_pids = first.pid }
  local visitor = first.exec(IDLE)

  local found = assert(container.of(assert(process.open(visitor)), options))
  t.equal({ found.id, found.pod.name }, { first.id, first.name })
  t.equal(pids_of(found:processes()), { [first.pid] = true, [visitor] = true })
  local sibling = container.of(assert(process.open(second.pid)), options)
  t.equal(sibling.pod.name, second.name, "the usual roots are read as well")
end)

t.test("without its state, a container in a user namespace is known by its cgroup", function()
  local started = pod.start { command = IDLE, runtime_root = t.scratch(), user_namespace = true }
  local visitor = started.exec(IDLE)
  local found = assert(container.of(assert(process.open(visitor))))
  t.equal({ found.id, found.pid, found.pod, found.restart_count }, { started.id, started.pid })
  t.equal(pids_of(found:processes()), { [started.pid] = true, [visitor] = true })
  t.equal(target.resolve({ container = started.id:sub(1, 12) }).pid, started.pid)
end)

t.test("state that outlived its process is ignored", function()
  local options = { runtime_root = t.scratch() }
  local started = pod.start { command = IDLE, runtime_root = options.runtime_root }
  local init = assert(process.open(started.pid))
  local reused = { init_process_pid = init.pid, init_process_start = init.start_time - 1 }
  write_state(options.runtime_root, "reused-pid", json.encode(reused))
  t.equal(by_id(options)["reused-pid"], nil)
  t.truthy(by_id(options)[started.id])

  init:signal "KILL"
  init:wait_exit(10)
  t.truthy(fs.stat(options.runtime_root .. "/" .. started.id .. "/state.json"))
  t.equal(by_id(options)[started.id], nil)
end)

t.test("damaged state is reported and hides no other container", function()
  local root, me = t.scratch(), process.self()
  local running = ('"init_process_pid":%d,"init_process_start":%d'):format(me.pid, me.start_time)
  write_state(root, "cut", '{"init_process_pid":')
  write_state(root, "odd-pid", '{"init_process_pid":"1","config":null}')
  write_state(root, "huge-pid", '{"init_process_pid":99999999999}')
  write_state(root, "plain", "{" .. running .. ',"config":{"labels":[7,null,"x"]}}')
  fs.write(root .. "/stray-file", "")
  fs.make_directory(root .. "/fifo")
  command.run { "mkfifo", root .. "/fifo/state.json" }

  local found, unreadable = by_id { runtime_root = root }
  t.equal({ found.plain.pid, found.plain.restart_count }, { me.pid })
  t.equal({ found.cut, found["odd-pid"], found["huge-pid"], found.fifo }, {})
  t.contains(unreadable[1], "cut/state.json")
  t.contains(unreadable[2], "fifo/state.json")
end)

t.test("containers that come and go do not disturb a scan", function()
  local root = t.scratch()
  local steady = pod.start { command = IDLE, runtime_root = root }
  local churn = [[
    echo ready
    until [ -e "$1/stop" ]; do
      mkdir "$1/new"; sleep 0.005 &
      printf '{"init_process_pid":%d,' $! >"$1/new/state.json"
      printf '"init_process_start":%d}' "$(cut -d' ' -f22 /proc/$!/stat)" >>"$1/new/state.json"
      wait; rm -r "$1/new"
    done]]
  local writer = workloads.start { "sh", "-c", churn, "sh", root }
  for _ = 1, 40 do
    t.equal(target.resolve({ pod = steady.name, runtime_root = root }).pid, steady.pid)
    for _, each in pairs(by_id { runtime_root = root }) do
      each:load()
    end
  end
  -- If it were killed, its last child could still write while the folder is being removed.
  fs.write(root .. "/stop", "")
  writer.child:wait()
end)
