local bench = require "tests.support.bench"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local pod = require "tests.support.pod"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local CONTAINERS, ROUNDS = 250, 11

local function timed(argv)
  local start = task.now()
  local result = command.run(argv)
  t.equal(result.code, 0, result.stderr)
  return { wall = (task.now() - start) / 1e9 }, result.stdout .. result.stderr
end

-- Starts another pod from the first one's config, which is much quicker than making a new one.
local function start_copy(runc, root, first, config)
  local id, name = first.id:sub(1, 48) .. ("%016x"):format(math.random(0)), pod.unique_name()
  local bundle = t.scratch()
  fs.write(bundle .. "/config.json", (config:gsub(first.id, id):gsub(first.name, name)))
  t.defer(function()
    command.run { runc, "--root", root, "delete", "--force", id }
  end)
  local run = '"$0" --root "$1" run -d -b "$2" "$3" >/dev/null 2>&1'
  timed { "sh", "-c", run, runc, root, bundle, id }
  return { name = name }
end

t.test(("one pod among %d running containers, against `runc list`"):format(CONTAINERS), function()
  local root, runc = t.scratch(), workloads.program "runc"
  local first = pod.start {
    name = "original",
    command = { "sleep", "600" },
    runtime_root = root,
    ready = false,
  }
  local _, state = timed { runc, "--root", root, "state", first.id }
  local config, pods = fs.read(json.decode(state).bundle .. "/config.json"), { first }
  for index = 2, CONTAINERS do
    pods[index] = start_copy(runc, root, first, config)
  end
  local function check()
    local wanted = pods[math.random(CONTAINERS)]
    local cost, output =
      timed { jitprof.path, "check", "native", "--pod", wanted.name, "--runtime-root", root }
    t.contains(output, "pod default/" .. wanted.name)
    return cost
  end
  local function list()
    local cost, output = timed { runc, "--root", root, "list" }
    t.equal(select(2, output:gsub(" running ", "")), CONTAINERS)
    return cost
  end
  local ours, theirs = bench.interleave(ROUNDS, { check, list })
  bench.compare {
    work = ("Finding a pod among %d"):format(CONTAINERS),
    peer = "`runc list`",
    ours = ours,
    theirs = theirs,
    key = "wall",
    unit = "ms",
    aim = 1,
  }
end, { timeout = 600 })
