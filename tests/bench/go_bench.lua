-- Go: how much of a stripped server is named and rooted, and shares beside Go's own profiler.
local bench = require "tests.support.bench"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local process = require "jitprof.process"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local CPU_SECONDS = bench.setting("GO_SECONDS", 20)
local COMPARED = 20

t.test("Kubernetes's API server, as it is shipped", function()
  local tools = workloads.tools .. "/kube/bin"
  t.need(fs.stat(tools .. "/kube-apiserver"), "kube-apiserver")
  workloads.program "curl"
  local script = assert(fs.realpath "tests/workloads/go/apiserver.sh")
  local apart = workloads.start { "unshare", "--net", "--pid", "--kill-child", script, tools }
  local server = assert(process.open(apart.pid)):children()[1]
  local bundle = jitprof.sample(CPU_SECONDS * 499, { "auto", "--pid", server.pid, "-F", 499 })
  local manifest = bundle.manifest
  bench.say(
    "Go %s, %d samples: %.2f%% named, %.2f%% rooted",
    manifest.target.runtime_version,
    manifest.samples.count,
    100 * manifest.coverage.named,
    100 * manifest.coverage.rooted
  )
  t.at_least(manifest.coverage.named, 0.99)
  t.at_least(manifest.coverage.rooted, 0.99)
end, { timeout = 600 })

-- The samples of each function and its callees in a profile of Go's, most first, and of them all.
local function read_pprof(path)
  local go = workloads.program "go"
  local listed = command.run { go, "tool", "pprof", "-top", "-cum", "-sample_index=0", path }
  local rows = {}
  for total, name in listed.stdout:gmatch "\n +%d+ +%S+ +%S+ +(%d+) +%S+ +(%S+)" do
    table.insert(rows, { name = name, samples = tonumber(total) })
  end
  return rows, tonumber(listed.stdout:match "of (%d+) total")
end

for _, release in ipairs { "old", "new" } do
  t.test(("shares beside those of the %s Go's own profiler"):format(release), function()
    local path = t.scratch() .. "/cpu.pprof"
    local running = workloads.start { workloads.folder .. "/go/scenes-" .. release, "mixed", path }
    local bundle = jitprof.sample(CPU_SECONDS * 499, { "go", "--pid", running.pid, "-F", 499 })
    running.child:signal "TERM"
    running.child:wait(10)
    local rows, theirs = read_pprof(path)
    local most, most_sigmas = 0, 0
    for _, row in ipairs(table.move(rows, 1, COMPARED, 1, {})) do
      local counted, ours = bundle:total_count(row.name)
      local share = (counted + row.samples) / (ours + theirs)
      local gap = math.abs(counted / ours - row.samples / theirs)
      most = math.max(most, gap)
      most_sigmas =
        math.max(most_sigmas, gap / math.sqrt(share * (1 - share) * (1 / ours + 1 / theirs)))
    end
    bench.say(
      "its top %d of %d samples differ by at most %.2f points, and %.1f standard deviations",
      COMPARED,
      theirs,
      100 * most,
      most_sigmas
    )
    t.at_least(#rows, COMPARED)
    t.at_most(most_sigmas, 5)
  end, { timeout = 600 })
end
