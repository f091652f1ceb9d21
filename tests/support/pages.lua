-- Real captures for the tests of the pages. Each is made once for a test file, and is a bundle of
-- tests/support/jitprof.lua with `page`, the path of its report.html.
local fs = require "jitprof.fs"
local java = require "tests.support.java"
local jitprof = require "tests.support.jitprof"
local outside = require "tests.support.dotnet_outside"
local pod = require "tests.support.pod"
local process = require "jitprof.process"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local pages = {}

local function with_page(bundle)
  bundle.page = bundle.path .. "/report.html"
  return bundle
end

-- Runs `jitprof VERB -o PAGE ARGUMENT...`, and returns the page's path.
function pages.write(verb, ...)
  local path = t.scratch() .. "/page.html"
  local result = jitprof.run { verb, "-o", path, ... }
  t.equal(result.code, 0, result.stderr)
  return path
end

-- BurnCPU on HotSpot, in a pod with half a core. The bundle also has `pod`.
pages.throttled = t.once(function()
  local started = pod.start { command = workloads.burn_java(), cpu_quota = 50000 }
  local bundle = jitprof.sample(1000, { "auto", "--pid", started.pid })
  started.stop()
  bundle.pod = started
  return with_page(bundle)
end)

-- Names.cs on .NET 8, which has overloads, generics and lambdas.
pages.dotnet = t.once(function()
  local running = workloads.start(outside.command(8, "Names"))
  local bundle = jitprof.sample(1000, { "auto", "--pid", running.pid })
  running.stop()
  return with_page(bundle)
end)

-- Locks.java, in which some threads wait for locks and others sleep throughout.
pages.off_cpu = t.once(function()
  local running = workloads.start(java.command(17, "Locks"))
  local bundle = jitprof.capture_lines(30, running, { "offcpu", "--pid", running.pid })
  running.stop()
  return with_page(bundle)
end)

-- Two programs that had the same pid and tid, as on two nodes. Returns {page, tid, inputs}: the
-- bundles of `burn` and of its copy `rival`, which has twice the samples.
pages.merge = t.once(function()
  local rival = t.scratch() .. "/rival"
  fs.write(rival, assert(fs.read(workloads.burn)))
  fs.set_permissions(rival, tonumber("755", 8))
  local first = workloads.start { workloads.burn, "--seconds", "60" }
  local inputs = { jitprof.sample(300, { "native", "--pid", first.pid }) }
  first.stop()
  local second =
    workloads.start { workloads.folder .. "/with_pid", first.pid, rival, "--seconds", "60" }
  inputs[2] = jitprof.sample(600, { "native", "--pid", first.pid })
  local reborn = assert(process.open(first.pid))
  second.stop()
  task.poll(10, 0.01, function()
    return not reborn:running()
  end)
  local page = pages.write("report", inputs[1].path, inputs[2].path)
  return { page = page, tid = first.pid, inputs = inputs }
end)

return pages
