local bundle = require "jitprof.bundle"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local layout = require "jitprof.store.layout"
local pod = require "tests.support.pod"
local process = require "jitprof.process"
local receivers = require "tests.support.receiver"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local BURN = { workloads.burn, "--seconds", "600" }
local TAKING, PASSED_OVER = "taking a detailed capture", "no detailed capture"

-- It is throttled even where it would get only a tenth of a CPU.
local function throttled_pod(namespace)
  return pod.start { command = BURN, cpu_quota = 3000, namespace = namespace }
end

local function start(store, target, ...)
  local arguments = { "run", "continuous", "--pod", target, "--store", store, ... }
  return jitprof.start(arguments, { env = receivers.environment() })
end

local function stop(run)
  run.signal "TERM"
  local result = run.wait()
  t.equal(result.code, 0, result.stderr)
  return result
end

local function manifest_of(path)
  local opened <close> = bundle.open(path)
  return opened.manifest
end

local function stored(store, kind)
  local found = {}
  for _, each in ipairs(layout.sealed(store, {})) do
    found[#found + 1] = each.kind == kind and each.path or nil
  end
  return found
end

local function await(what, condition)
  return assert(task.poll(90, 0.05, condition), "there was no " .. what)
end

-- The jitprof that takes a detailed capture, once it is sampling.
local function await_detail(run)
  return await("detailed capture", function()
    for _, child in ipairs(process.open(run.pid):descendants()) do
      local folder = (child:read "cmdline" or ""):match "%-%-output=([^\0]+)"
      if folder and (fs.read(folder .. "/unsealed/log.jsonl") or ""):find '"clock"' then
        return child
      end
    end
  end)
end

local function samples_in(...)
  local result = jitprof.run { "report", "--format", "folded", ... }
  t.equal(result.code, 0, result.stderr)
  local count = 0
  for each in result.stdout:gmatch " (%d+)\n" do
    count = count + tonumber(each)
  end
  return count
end

t.test("a throttled pod gets one detailed capture, which is listed and not counted", function()
  local hot, store = throttled_pod(), t.scratch() .. "/store"
  local name = "default/" .. hot.name
  local flags = { "--label", "team=shop", "--push", receivers.start({ down = true }).url }
  local run = start(store, name, "--trigger-duration", "10m", "-F", 99, table.unpack(flags))
  await_detail(run)
  jitprof.await_cpu(hot.pid, 0.1)
  stop(run)

  local details = stored(store, "detail")
  t.equal(#details, 1)
  t.equal(jitprof.run({ "verify", details[1] }).code, 0)
  local manifest = manifest_of(details[1])
  t.equal({ manifest.frequency, manifest.selection.name }, { 199, name })
  t.equal({ manifest.labels.team, manifest.cleanup.actions }, { "shop", {} })
  t.contains(manifest.labels.trigger, "throttled")
  t.contains(jitprof.run({ "report", details[1] }).stdout, "heavy")

  local listing = jitprof.run({ "report", store }).stdout
  t.contains(listing, "jitprof report " .. details[1])
  t.contains(listing, manifest.labels.trigger)
  t.contains(listing, name)

  local in_segments, worth_pushing = 0, 0
  for _, path in ipairs(stored(store, "segment")) do
    local count = manifest_of(path).samples.count
    in_segments, worth_pushing = in_segments + count, worth_pushing + math.min(count, 1)
  end
  t.equal(#receivers.queued(store), worth_pushing)
  t.equal(samples_in(store, "--from", "2020-01-01T00:00:00Z"), in_segments)

  run = start(store, name)
  run.await(PASSED_OVER)
  t.lacks(stop(run).stderr, TAKING, "after a restart")
end)

t.test("a storm starts no more than the node's limit, and only of the chosen pods", function()
  local namespace, store = pod.unique_name "storm", t.scratch() .. "/store"
  local stranger = throttled_pod()
  for _ = 1, 3 do
    throttled_pod(namespace)
  end
  local run = start(store, namespace .. "/", "--trigger-duration", 0.5, "--trigger-limit", 2)
  run.await(PASSED_OVER)
  t.lacks(stop(run).stderr, stranger.name)
  local pods = {}
  for index, path in ipairs(stored(store, "detail")) do
    pods[index] = manifest_of(path).target.pod
    t.equal(pods[index].namespace, namespace)
  end
  t.equal(#pods, 2)
  t.truthy(pods[1].name ~= pods[2].name)
end)

t.test("a pod's CPU passes --trigger-cpu, and that capture's death stops no segment", function()
  local hot, store = pod.start { command = BURN }, t.scratch() .. "/store"
  local flags = { "--trigger-cpu", 0.02, "--trigger-duration", "10m", "--segment", "1s" }
  local run = start(store, "default/" .. hot.name, table.unpack(flags))
  await_detail(run):signal "KILL"
  run.await "signal KILL"
  local before = #stored(store, "segment")
  await("later segment", function()
    return #stored(store, "segment") >= before + 2
  end)
  t.contains(stop(run).stderr, "cores")
end)

t.test("a threshold or a limit of nothing is refused", function()
  for _, flag in ipairs { "cpu", "throttled", "every", "limit", "duration", "frequency" } do
    local store = t.scratch() .. "/store"
    local result = start(store, pod.unique_name(), "--trigger-" .. flag, 0).wait()
    t.equal(result.code, 2)
    t.contains(result.stderr, "--trigger-" .. flag)
  end
end)
