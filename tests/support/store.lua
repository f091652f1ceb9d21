-- One web shop with planted faults, on Tomcat and on ASP.NET Core, each in a container.
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local pod = require "tests.support.pod"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local store = {}

local TOMCAT = "/usr/share/tomcat10"

function store.tomcat(options)
  t.need(fs.stat(TOMCAT), "Tomcat")
  options = options or {}
  options.command = {
    workloads.java(21),
    "-Xms160m",
    "-Xmx160m",
    "-XX:+UseG1GC",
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

-- Sends customers from outside the container until the test ends, and waits for their first pages.
-- `load` is {path, customers (1), pause (0 microseconds), pages (20)}.
function store.visit(server, load)
  return workloads.start {
    workloads.program "nsenter",
    ("--net=/proc/%d/ns/net"):format(server.pid),
    workloads.folder .. "/customers",
    load.path,
    load.customers or 1,
    load.pause or 0,
    load.pages or 20,
  }
end

local function run(argv)
  local result = command.run(argv)
  t.equal(result.code, 0, result.stderr)
  return result.stdout
end

-- Allows the container a tenth of a CPU until the test ends.
function store.limit(server)
  run { workloads.program "runc", "update", "--cpu-quota=10000", server.id }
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
  for _ = 1, 2 do
    pod.start { command = { "taskset", "--cpu-list", one, workloads.folder .. "/paced", "compute" } }
  end
end

return store
