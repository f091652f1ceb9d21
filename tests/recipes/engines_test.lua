-- A JVM under each real runtime and engine. What jitprof says is compared with the engine's word.
local captures = require "tests.support.captures"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local system = require "jitprof.system"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local SCRIPT = assert(fs.realpath "tests/support/engine.sh")

local DESCRIBE = [[
  local found = require("jitprof.target").resolve { [%q] = "web" }
  print(require("jitprof.json").encode { program = found.name, container = found.container })
]]

local PROFILE = [["$1" describe.lua >found.json && "$2" run hotspot "$3" web -d 1 -F 999 -o bundle]]

local function profile_under(engine, selector, path)
  t.need(system.uid() == 0, "root, to start a container")
  workloads.program "jq"
  local folder = t.scratch()
  fs.write(folder .. "/describe.lua", DESCRIBE:format(selector))
  local result = command.run({
    SCRIPT,
    engine,
    folder,
    workloads.folder,
    workloads.java(),
    "sh",
    "-c",
    PROFILE,
    "sh",
    workloads.build .. "/tests/host",
    fs.realpath(jitprof.path),
    "--" .. selector,
  }, { env = { PATH = path } })
  t.equal(result.code, 0, result.stderr)

  local expected = json.decode(fs.read(folder .. "/expected.json"))
  local found = json.decode(fs.read(folder .. "/found.json"))
  t.equal(found.program, "java")
  t.truthy(expected.id and expected.pid)
  for field, value in pairs(expected) do
    t.equal(found.container[field], value, field)
  end
  local bundle = jitprof.bundle(folder .. "/bundle")
  t.equal(bundle.manifest.target.container.id, expected.id)
  bundle:expect_total("BurnCPU.heavy", captures.HEAVY)
end

for _, case in ipairs {
  { "runc", "pod" },
  { "crun", "pod" },
  { "containerd", "pod" },
  { "podman", "container" },
} do
  t.test(("a JVM under %s is found and its methods are named"):format(case[1]), function()
    workloads.program(case[1])
    profile_under(case[1], case[2])
  end)
end

t.test("a JVM under Docker is found and its methods are named", function()
  local unpacked = workloads.tools .. "/docker"
  t.need(fs.stat(unpacked .. "/usr/sbin/dockerd"), "Debian's docker.io, unpacked in " .. unpacked)
  profile_under(
    "docker",
    "container",
    ("%s/usr/sbin:%s/usr/bin:%s"):format(unpacked, unpacked, os.getenv "PATH")
  )
end)
