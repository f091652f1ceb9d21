-- What `run continuous` costs on a crowded node, and whether churn makes it grow.
-- BENCH_CONTAINERS, BENCH_WARM_SECONDS, BENCH_ROUNDS (of one segment each), BENCH_SEGMENT_SECONDS
-- and BENCH_PROCESSES set the sizes.
local bench = require "tests.support.bench"
local continuous = require "tests.support.continuous"
local crowd = require "tests.support.crowd"
local fs = require "jitprof.fs"
local pod = require "tests.support.pod"
local process = require "jitprof.process"
local python = require "tests.support.python"
local statistics = require "tests.support.bench_statistics"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local MOST_SHARE, MOST_MEMORY = 0.003, 100e6
local MOST_GROWTH = 1.1

local function own_cpu(run)
  local cpu = process.open(run.pid):cpu()
  return cpu.user + cpu.system
end

local function memory(run, field)
  return 1024 * fs.read(("/proc/%d/status"):format(run.pid)):match(field .. ":%s*(%d+)")
end

t.test("a crowded node at 19 Hz", function()
  local count = bench.setting("BENCH_CONTAINERS", 200)
  local segment = bench.setting("BENCH_SEGMENT_SECONDS", 60)
  local node = crowd.start(count)
  node.set_frozen(false)
  local run = continuous.start { "--cgroup", node.parent, "-F", 19, "--segment", segment }
  run.await "recording"

  -- A round holds exactly one seal, wherever it starts.
  local function spend(seconds)
    local own, sampled = own_cpu(run), node.cpu_seconds()
    task.sleep(seconds)
    return { cpu = own_cpu(run) - own }, { cpu = node.cpu_seconds() - sampled }
  end
  local warm_seconds = bench.setting("BENCH_WARM_SECONDS", 120)
  local _, sampled_while_cold = spend(warm_seconds)
  local words =
    "%d containers: the first %d s, start included, cost %.2f%% of the sampled CPU time."
  bench.remark(words, count, warm_seconds, 100 * own_cpu(run) / sampled_while_cold.cpu)

  local ours, theirs = {}, {}
  for round = 1, bench.setting("BENCH_ROUNDS", 3) do
    ours[round], theirs[round] = spend(segment)
  end
  local peak = memory(run, "VmHWM")
  node.set_frozen(true)
  run.finish()
  node.set_frozen(false)
  local rings = run.segments()[1].sampling.ring_bytes
  bench.remark("%d containers: %.1f MB at the peak, rings included.", count, (peak + rings) / 1e6)
  bench.compare {
    work = ("%d s of `continuous` on %d containers"):format(segment, count),
    peer = "the sampled CPU time",
    ours = ours,
    theirs = theirs,
    key = "cpu",
    unit = "s",
    aim = MOST_SHARE,
  }
  t.at_most(peak + rings, MOST_MEMORY)
end, { timeout = 7000 })

-- Each pod starts its share of the processes and ends. A second stands for a minute.
t.test("memory and descriptors under churn", function()
  local total, each = bench.setting("BENCH_PROCESSES", 100000), 1000
  local namespace = pod.unique_name "churn"
  local script = 'echo ready; for i in $(seq %d); do /bin/true; done; "$@"; echo done; sleep 600'
  pod.start {
    namespace = namespace,
    command = { workloads.folder .. "/burn", "--seconds", "7000", "idle" },
  }
  local run = continuous.start { "--pod", namespace .. "/", "-F", 19, "--segment", "1s" }
  run.await "recording"

  local readings, pods = {}, 0
  local function churn()
    while pods * each < total do
      pods = pods + 1
      local started = pod.start {
        namespace = namespace,
        name = crowd.pod_name "job",
        layered = true,
        command = {
          "sh",
          "-c",
          "sleep 1.5; " .. script:format(each),
          "sh",
          python.DEBIAN,
          "-c",
          "sum(range(5 * 10**6))",
        },
      }
      task.poll(600, 0.05, function()
        return started.log():find "done"
      end)
      started.stop()
      local descriptors = #fs.list(("/proc/%d/fd"):format(run.pid))
      table.insert(readings, { memory = memory(run, "VmRSS"), descriptors = descriptors })
    end
  end
  for _, worker in ipairs { task.spawn(churn), task.spawn(churn), task.spawn(churn) } do
    worker:wait()
  end
  run.finish()

  -- The first twelfth is the start.
  local first, length = #readings // 12 + 1, math.max(#readings // 4, 1)
  local function median(key, from)
    return statistics.median(
      table.move(bench.column(readings, key), from, from + length - 1, 1, {})
    )
  end
  local last = #readings - length + 1
  bench.remark(
    "Churn of %d processes in %d pods, %d segments: %.1f MB and %.0f descriptors in the quarter "
      .. "after the start, %.1f MB and %.0f in the last.",
    total,
    pods,
    #run.segments(),
    median("memory", first) / 1e6,
    median("descriptors", first),
    median("memory", last) / 1e6,
    median("descriptors", last)
  )
  t.at_most(median("memory", last), MOST_GROWTH * median("memory", first))
  t.at_most(median("descriptors", last), MOST_GROWTH * median("descriptors", first))
end, { timeout = 7000 })
