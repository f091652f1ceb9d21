-- Real runc containers with Kubernetes annotations, removed after the test that starts them.
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local process = require "jitprof.process"
local system = require "jitprof.system"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local pod = {}

local SCRIPT = assert(fs.realpath "tests/support/pod.sh")

-- Each is passed as POD_<NAME>; pod.sh says what they mean.
local SETTINGS = {
  "cgroup_parent",
  "container",
  "cpu_quota",
  "cwd",
  "image",
  "image_id",
  "layered",
  "memory",
  "own_uid",
  "read_only",
  "restarts",
  "runtime_root",
  "sandbox",
  "share_pids",
  "tmpfs",
  "uid",
  "user_namespace",
}

local function run_script(variables, arguments, argv)
  local line = { "env", table.unpack(variables) }
  for _, words in ipairs { { SCRIPT }, arguments, argv or {} } do
    table.move(words, 1, #words, #line + 1, line)
  end
  local result = command.run(line)
  assert(result.code == 0, "pod.sh " .. arguments[1] .. " failed: " .. result.stderr)
  return result.stdout
end

local function variables_for(options)
  local binds = { workloads.folder, table.unpack(options.binds or {}) }
  if fs.stat(workloads.tools) and not workloads.tools:find "^/opt/" then
    table.insert(binds, workloads.tools)
  end
  local environment = {}
  for name, value in pairs(options.env or {}) do
    table.insert(environment, name .. "=" .. value)
  end
  local variables = {
    "POD_BINDS=" .. table.concat(binds, "\n"),
    "POD_ENV=" .. table.concat(environment, "\n"),
  }
  for _, name in ipairs(SETTINGS) do
    if options[name] then
      table.insert(variables, ("POD_%s=%s"):format(name:upper(), options[name]))
    end
  end
  return variables
end

-- A name that no other pod on this machine has, nor starts with.
-- With a vowel, its end never looks like a number or a hash that Kubernetes added.
function pod.unique_name(stem)
  return ("%s-a%07x"):format(stem or "test", math.random(0, 0xfffffff) ~ system.pid())
end

-- A new `cgroup_parent`. Call it before starting the pods, so that it is removed after them.
function pod.cgroup_parent()
  local parent = "/" .. pod.unique_name "jitprof-node"
  t.defer(function()
    for point in fs.read("/proc/self/mounts"):gmatch "(%S+) cgroup2? " do
      -- A pod's cgroup stays if its processes were still dying when it was stopped.
      command.run { "find", point .. parent, "-depth", "-type", "d", "-delete" }
    end
  end)
  return parent
end

-- Starts `options.command` as PID 1 and uid 1000, and waits for it to print "ready". The workloads
-- and JDKs have the same paths as on the host.
-- Other options: name (unique by default), namespace, binds (a list of PATH or HOSTPATH:PODPATH),
-- env (a table), ready = false, and SETTINGS.
-- Returns {name, namespace, id, pid, tmp (its /tmp on the host), log(), exec(argv) -> pid, stop()}.
function pod.start(options)
  t.need(system.uid() == 0, "root, to start a container")
  workloads.program "runc"
  workloads.program "jq"

  local folder = t.scratch() .. "/pod"
  fs.make_directory(folder, tonumber("755", 8))
  local started = {
    name = options.name or pod.unique_name(),
    namespace = options.namespace or "default",
    tmp = folder .. "/diff/tmp",
  }

  function started.log()
    return assert(fs.read(folder .. "/log"))
  end

  function started.exec(argv)
    return math.tointeger(tonumber(run_script({}, { "exec", folder }, argv)))
  end

  function started.stop()
    run_script({}, { "stop", folder })
  end

  t.defer(started.stop)
  local arguments = { "start", folder, started.name, started.namespace }
  local id, pid = run_script(variables_for(options), arguments, options.command):match "(%x+) (%d+)"
  started.id, started.pid = id, math.tointeger(tonumber(pid))
  if options.tmpfs then
    started.tmp = "/proc/" .. pid .. "/root/tmp"
  end

  if options.ready ~= false then
    local init = process.open(started.pid)
    workloads.await_ready(started.log, function()
      return init and init:running()
    end)
  end
  return started
end

return pod
