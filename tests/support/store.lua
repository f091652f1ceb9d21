-- One web shop with planted faults, on Tomcat and on ASP.NET Core, each in a container.
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local pod = require "tests.support.pod"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local store = {}

local TOMCAT = "/usr/share/tomcat10"
local PATIENCE_SECONDS = 200
local PAGES_IN_ROUND = 20

function store.tomcat(options)
  t.need(fs.stat(TOMCAT), "Tomcat")
  options = options or {}
  options.command = {
    workloads.java(21),
    "-Xms160m",
    "-Xmx160m",
    "-XX:+UseG1GC",
    "-XX:CICompilerCount=2", -- the same on any machine, and neither of them ever ends
    "-Dcatalina.home=" .. TOMCAT,
    "-Dcatalina.base=" .. workloads.folder .. "/tomcat",
    "-cp",
    ("%s/bin/bootstrap.jar:%s/bin/tomcat-juli.jar"):format(TOMCAT, TOMCAT),
    "org.apache.catalina.startup.Bootstrap",
  }
  return pod.start(options)
end

function store.aspnet()
  local host = workloads.tools .. "/aspnet8/lib/dotnet/dotnet"
  t.need(fs.stat(host), "ASP.NET Core 8")
  return pod.start { command = { host, workloads.folder .. "/dotnet/Store.dll" } }
end

-- Sends customers from outside the container until the test ends.
-- `load` is {path, customers (1), pause (0 microseconds), pages (to wait for)}. The result has
-- `await(pages)`, which waits for that many more.
function store.visit(server, load)
  local customers = workloads.start {
    workloads.program "nsenter",
    ("--net=/proc/%d/ns/net"):format(server.pid),
    workloads.folder .. "/customers",
    load.path,
    load.customers or 1,
    load.pause or 0,
    PAGES_IN_ROUND,
  }
  local function served()
    assert(not customers.child:wait(0), "the customers left: " .. customers.log():sub(-500))
    return select(2, customers.log():gsub("ready\n", "")) * PAGES_IN_ROUND
  end
  function customers.await(pages)
    local goal = served() + pages
    local is_served = task.poll(PATIENCE_SECONDS, 0.05, function()
      return served() >= goal
    end)
    t.truthy(is_served, pages .. " more pages")
  end
  customers.await(load.pages or 0)
  return customers
end

local function run(argv)
  local result = command.run(argv)
  t.equal(result.code, 0, result.stderr)
  return result.stdout
end

-- Allows the container a twentieth of a CPU until the test ends.
function store.limit(server)
  run { workloads.program "runc", "update", "--cpu-quota=5000", server.id }
  t.defer(function()
    run { workloads.program "runc", "update", "--cpu-quota=-1", server.id }
  end)
end

-- Has the server share one CPU with two busy containers until the test ends.
function store.crowd(server)
  local cpus = fs.read("/proc/self/status"):match "Cpus_allowed_list:%s*(%S+)"
  local one = cpus:match "%d+"
  run { "taskset", "--all-tasks", "--pid", "--cpu-list", one, server.pid }
  t.defer(function()
    run { "taskset", "--all-tasks", "--pid", "--cpu-list", cpus, server.pid }
  end)
  local busy = { "taskset", "--cpu-list", one, workloads.folder .. "/paced", "compute" }
  for _ = 1, 2 do
    pod.start { command = busy }
  end
end

return store
