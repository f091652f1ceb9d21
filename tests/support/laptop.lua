-- A machine outside a test's cluster, from which jitprof reaches it only through kubectl. Each has
-- a namespace for its helper pods and a folder on the node, so that several can work at once.
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local kube = require "tests.support.kube"
local t = require "tests.support.check"
local task = require "jitprof.task"

local laptop = {}

local EXECUTABLE = tonumber("755", 8)

local count = 0

local Laptop = {}
Laptop.__index = Laptop

-- Options: namespace (one that exists), kubeconfig, labels (of a new namespace).
function laptop.new(cluster, options)
  options, count = options or {}, count + 1
  local self = setmetatable({ cluster = cluster, home = t.scratch(), bin = t.scratch() }, Laptop)
  self.namespace, self.node_dir = options.namespace or "helpers" .. count, "/var/tmp/dir " .. count
  self.env = {
    HOME = t.scratch(),
    KUBECONFIG = options.kubeconfig or cluster.kubeconfig,
    PATH = self.bin .. ":/usr/bin:/bin",
  }
  self:set_kubectl ""
  for _, name in ipairs { "jitprof", "kubectl-jitprof" } do
    t.equal(cluster.run({ "ln", "-s", fs.realpath(jitprof.path), self.bin .. "/" .. name }).code, 0)
  end
  if not options.namespace then
    local metadata = { name = self.namespace, labels = options.labels }
    cluster.apply { { apiVersion = "v1", kind = "Namespace", metadata = metadata } }
    task.poll(60, 0.1, function()
      return cluster.run({ "kubectl", "get", "-n", self.namespace, "sa/default" }).code == 0
    end)
  end
  return self
end

-- `script` runs ahead of the real kubectl, which it can call as $real.
function Laptop:set_kubectl(script)
  local whole = '#!/bin/sh\nreal="%s"\n%s\nexec "$real" "$@"\n'
  fs.write(self.bin .. "/kubectl", whole:format(self.cluster.outside, script), EXECUTABLE)
end

-- The flags of this laptop, but for those that `arguments` has as --NAME=VALUE or sets to false.
function Laptop:flags(arguments)
  local flags, given = {}, " " .. table.concat(arguments or {}, " ")
  for name, value in pairs {
    namespace = "shop",
    ["helper-namespace"] = self.namespace,
    ["helper-image"] = kube.BUSYBOX,
    ["node-dir"] = self.node_dir,
  } do
    if not given:find(" --" .. name .. "=", 1, true) and (arguments or {})[name] ~= false then
      table.insert(flags, ("--%s=%s"):format(name, value))
    end
  end
  return flags
end

-- Starts `jitprof VERB [RECIPE] --kube ...`.
function Laptop:start(arguments)
  local line, lead = {}, arguments[1] == "ps" and 1 or 2
  for _, part in ipairs {
    { table.unpack(arguments, 1, lead) },
    { "--kube", table.unpack(self:flags(arguments)) },
    { table.unpack(arguments, lead + 1) },
  } do
    table.move(part, 1, #part, #line + 1, line)
  end
  return jitprof.start(line, { cwd = self.home, env = self.env })
end

function Laptop:run(arguments)
  return self:start(arguments).wait()
end

-- The pods and Jobs in its namespace, one a line.
function Laptop:objects()
  return self.cluster.kubectl("get", "pods,jobs", "-n", self.namespace, "-o", "name")
end

function Laptop:node_files()
  return self.cluster.run({ "ls", "-A", self.node_dir }).stdout
end

function Laptop:expect_nothing_left()
  t.equal(self:objects(), "", "what is left in the cluster")
  t.equal(self:node_files(), "", "what is left on the node")
end

return laptop
