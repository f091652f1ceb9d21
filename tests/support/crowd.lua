-- A node's worth of busy containers of every runtime, under one cgroup of the test's own.
local cgroup = require "jitprof.cgroup"
local dotnet = require "tests.support.dotnet"
local fs = require "jitprof.fs"
local pod = require "tests.support.pod"
local process = require "jitprof.process"
local python = require "tests.support.python"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local crowd = {}

local LIFE = 7200 -- seconds
local LETTERS = "bcdfghjklmnpqrstvwxz"

local function kinds()
  return {
    { "java", workloads.burn_java { seconds = LIFE } },
    { "node", workloads.burn_node { seconds = LIFE } },
    { "dotnet", dotnet.command { mode = "orders", seconds = LIFE } },
    { "python", python.scene(python.DEBIAN, "mixed") },
    { "go", { workloads.folder .. "/go/scenes-new", "mixed" } },
    { "native", { workloads.folder .. "/burn", "--seconds", tostring(LIFE) } },
  }
end

-- A name as a Deployment gives its pods.
function crowd.pod_name(service)
  local suffix = ("."):rep(5):gsub(".", function()
    local index = math.random(#LETTERS)
    return LETTERS:sub(index, index)
  end)
  return ("%s-7d9f8b6c5d-%s"):format(service, suffix)
end

-- Each waits, frozen, until all have started, so that the last ones get a CPU to start on.
-- Returns {parent, set_frozen(boolean), cpu_seconds()}; they are frozen at first.
function crowd.start(count)
  local parent, commands, switches = pod.cgroup_parent(), kinds(), {}
  local function set_frozen(is_frozen)
    for _, switch in ipairs(switches) do
      fs.write(switch, is_frozen and "1" or "0")
    end
  end
  for number = 1, count do
    local kind = commands[number % #commands + 1]
    local started = pod.start {
      name = crowd.pod_name(("%s%d"):format(kind[1], number // 30)),
      namespace = "crowd",
      container = kind[1],
      command = kind[2],
      cgroup_parent = parent,
      layered = true,
      binds = { python.folder },
    }
    local group = cgroup.of(process.open(started.pid)):directory "unified"
    t.need(group, "cgroup v2, for its freezer")
    table.insert(switches, group .. "/cgroup.freeze")
    fs.write(switches[#switches], "1")
  end
  local function cpu_seconds()
    return fs.read(switches[1]:match "^(.*)/kubepods" .. "/cpu.stat"):match "%d+" / 1e6
  end
  return { parent = parent, set_frozen = set_frozen, cpu_seconds = cpu_seconds }
end

return crowd
