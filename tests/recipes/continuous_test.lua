-- `run continuous` and `--rotate`, on real containers that come and go.
local bundle = require "jitprof.bundle"
local continuous = require "tests.support.continuous"
local crowd = require "tests.support.crowd"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local pod = require "tests.support.pod"
local python = require "tests.support.python"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local function start_pod(options)
  options.command = options.command or { workloads.folder .. "/burn", "--seconds", "300" }
  options.cpu_quota, options.container = 20000, options.container or "app"
  return pod.start(options)
end

-- The pods are throttled, which would otherwise set off detailed captures.
local function record(arguments, options)
  return continuous.start({ "--no-trigger", table.unpack(arguments) }, options)
end

local function expect_no_gap(segments)
  for index = 2, #segments do
    t.equal(segments[index].time.start_monotonic_ns, segments[index - 1].time.end_monotonic_ns)
  end
end

t.test("it waits for a workload, and follows its pods but no others", function()
  local namespace = pod.unique_name "shop"
  local other = start_pod { namespace = namespace, name = crowd.pod_name "checkout-db" }
  local run = record { "--pod", namespace .. "/checkout", "--label", "zone=b" }
  run.await "waiting for"

  local first = start_pod { namespace = namespace, name = crowd.pod_name "checkout" }
  local entry, manifest = run.await_process(first.pid)
  t.equal(entry.pod, { namespace = namespace, name = first.name })
  t.equal(entry.container, { id = first.id, name = "app" })
  t.equal({ entry.service, manifest.labels.zone }, { "checkout", "b" })

  local second = start_pod { namespace = namespace, name = crowd.pod_name "checkout" }
  run.await_process(second.pid)
  first.stop()
  run.await_segments(#run.segments() + 2)
  expect_no_gap(run.segments())

  second.stop()
  task.poll(60, 0.05, function()
    return run.stderr():find "waiting for.*waiting for"
  end)
  local third = start_pod { namespace = namespace, name = crowd.pod_name "checkout" }
  t.equal(run.await_process(third.pid).pod.name, third.name)
  local result = run.finish()
  t.equal(run.find_process(other.pid), nil)
  t.equal(result.stdout, "")
  t.equal(select(2, result.stderr:gsub("\n", "")), 4, result.stderr)
end)

t.test("a container that restarts in its pod makes no gap, and keeps its names", function()
  local name, uid =
    pod.unique_name(), ("%08x-0000-4000-8000-000000000000"):format(math.random(1 << 31))
  start_pod {
    name = name,
    own_uid = uid,
    sandbox = true,
    command = { workloads.folder .. "/burn", "--seconds", "300", "idle" },
  }
  local before = start_pod { name = name, own_uid = uid }
  local run = record { "--pod", name }
  run.await_process(before.pid)
  before.stop()
  run.await_segments(#run.segments() + 1)
  local after = run.await_process(start_pod({ name = name, own_uid = uid, restarts = 1 }).pid)
  t.equal({ after.pod.name, after.container.name }, { name, "app" })
  run.finish()
  expect_no_gap(run.segments())
end)

t.test("a cgroup's segments have no gap, even if jitprof is held up, and SIGTERM seals", function()
  local parent = pod.cgroup_parent()
  local run = record { "--cgroup", parent }
  run.await "waiting for"
  -- Beside it runs a stand-in for a JVM that cannot be read: another library under that name.
  local folder = t.scratch()
  fs.write(folder .. "/libjvm.so", fs.read(workloads.folder .. "/libburn.so"))
  fs.set_permissions(folder .. "/libjvm.so", tonumber("755", 8))
  local dlopen =
    { workloads.folder .. "/burn", "--seconds", "300", "dlopen", folder .. "/libjvm.so", "1" }
  run.await_process(start_pod({ cgroup_parent = parent, command = dlopen, binds = { folder } }).pid)
  local command = python.scene(python.DEBIAN, "shares")
  local started = start_pod { cgroup_parent = parent, command = command, binds = { python.folder } }
  local entry = run.await_process(started.pid)
  t.equal({ entry.runtime, entry.service }, { "python", started.name })

  run.signal "STOP"
  task.sleep(2.2) -- It misses two boundaries at least.
  run.signal "CONT"
  run.await_segments(#run.segments() + 3)
  local signalled = task.now()
  run.finish()

  local segments, stacks = run.segments(), ""
  expect_no_gap(segments)
  t.at_least(tonumber(segments[#segments].time.end_monotonic_ns), signalled)
  for _, each in ipairs(segments) do
    t.equal(jitprof.run({ "verify", each.path }).code, 0)
    stacks = stacks .. jitprof.run({ "report", each.path, "--format", "folded" }).stdout
  end
  t.contains(stacks, "spin")
end)

t.test("a container that ends before its segment is sealed keeps its names", function()
  local parent = pod.cgroup_parent()
  start_pod {
    cgroup_parent = parent,
    command = { workloads.folder .. "/burn", "--seconds", "300", "idle" },
  }
  local run = record { "--cgroup", parent, "--segment", "1h" }
  run.await "recording"
  local brief = start_pod { cgroup_parent = parent, name = "report-29123456-x2k4q" }
  local is_noted = task.poll(60, 0.05, function()
    for _, workshop in ipairs(fs.list(run.store)) do
      for _, name in ipairs(fs.list(run.store .. "/" .. workshop) or {}) do
        local log = fs.read(("%s/%s/%s/unsealed/log.jsonl"):format(run.store, workshop, name))
        if (log or ""):find(brief.id, 1, true) then
          return true
        end
      end
    end
    return run.find_process(brief.pid)
  end)
  t.truthy(is_noted)
  jitprof.await_cpu(brief.pid, 0.2)
  brief.stop()
  run.finish()
  local entry = run.find_process(brief.pid)
  t.equal({ entry.pod.name, entry.container.name, entry.service }, { brief.name, "app", "report" })
end)

t.test("containers of one image share its files, and one that ends is let go of", function()
  local parent = pod.cgroup_parent()
  local first = start_pod { cgroup_parent = parent, layered = true }
  local run = record { "--cgroup", parent }
  run.await_process(first.pid)
  local second = start_pod { cgroup_parent = parent, layered = true }
  run.await_process(second.pid)

  local device = fs.stat(("/proc/%d/exe"):format(first.pid)).device
  t.truthy(device ~= fs.stat(("/proc/%d/exe"):format(second.pid)).device)
  first.stop()
  local descriptors = ("/proc/%d/fd/"):format(run.pid)
  t.truthy(task.poll(60, 0.2, function()
    for _, number in ipairs(fs.list(descriptors)) do
      if (fs.stat(descriptors .. number) or {}).device == device then
        return false
      end
    end
    return true
  end))

  local count = #run.segments()
  jitprof.await_cpu(second.pid, 0.3)
  run.finish()
  local stacks = ""
  for _, each in ipairs { table.unpack(run.segments(), count + 1) } do
    stacks = stacks .. jitprof.run({ "report", each.path, "--format", "folded" }).stdout
  end
  t.contains(stacks, "heavy")
end)

t.test("a segment that cannot begin leaves the one before to go on", function()
  local recipe = t.scratch() .. "/flaky.lua"
  local source = jitprof.run({ "show", "continuous" }).stdout
  local flaky = 'CALLS = (CALLS or 0) + 1; assert(CALLS ~= 2, "no place"); %0'
  fs.write(recipe, (source:gsub("return kept:next_folder", flaky)))
  local started = start_pod {}
  local run = record({ "--container", started.id }, { recipe = recipe })
  run.await "no place"
  run.await_segments(3)
  run.finish()
  expect_no_gap(run.segments())
end)

t.test("with --pid it samples at 19 Hz, and fails once the process has ended", function()
  local started, store = start_pod {}, t.scratch()
  local run = record { "--pid", started.pid }
  run.await_process(started.pid)
  local brief =
    jitprof.run { "run", "continuous", "--pid", started.pid, "--store", store, "-d", "0.1" }
  t.equal(brief.code, 0, brief.stderr)
  t.contains(brief.stderr, "19 Hz")
  started.stop()
  t.equal(run.wait().code, 1)
end)

t.test("a wrong command line is refused before a store is made", function()
  local store = t.scratch() .. "/store"
  for _, arguments in ipairs {
    {},
    { "--pod", "a/b/c" },
    { "--pod", "a", "--cgroup", "b" },
    { "--pod", "a", "--segment", "0" },
    { "--pod", "a", "-F", "0" },
    { "--pod", "a", "--label", "no-value" },
    { "--pod", "a", "--keep", "1s" },
    { "--pod", "a", "--", "true" },
  } do
    local result = jitprof.run { "run", "continuous", "--store", store, table.unpack(arguments) }
    t.equal(result.code, 2, table.concat(arguments, " "))
    t.equal(fs.stat(store), nil)
  end
  t.equal(jitprof.run({ "run", "continuous", "--pod", "a" }).code, 2)
end)

t.test("--rotate goes on with the pod that replaces its own", function()
  local namespace, stem = pod.unique_name "shop", t.scratch() .. "/out"
  local first = start_pod { namespace = namespace, name = crowd.pod_name "checkout" }
  local name = namespace .. "/" .. first.name
  local run = jitprof.start { "run", "auto", "--pod", name, "--rotate", "1s", "-o", stem }
  local function await_bundle_of(pid)
    t.truthy(
      task.poll(90, 0.05, function()
        for number = 1, math.maxinteger do
          local path = ("%s-%03d"):format(stem, number)
          if not fs.stat(path .. "/SHA256SUMS") or fs.stat(path .. "/unsealed") then
            return false
          end
          local opened <close> = bundle.open(path)
          if (opened.manifest.processes[1] or {}).pid == pid then
            return true
          end
        end
      end),
      run.stderr()
    )
  end
  await_bundle_of(first.pid)
  first.stop()
  run.await "waiting"
  await_bundle_of(start_pod({ namespace = namespace, name = crowd.pod_name "checkout" }).pid)
  run.signal "INT"
  t.equal(run.wait().code, 0, run.stderr())
end)
