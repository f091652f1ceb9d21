-- Memory must not grow with the length of a capture. All of them run at once, on one JVM.
local bench = require "tests.support.bench"
local jitprof = require "tests.support.jitprof"
local pod = require "tests.support.pod"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

t.test("peak memory of a 10 minute capture against a 1 minute one", function()
  -- A tenth of a core at 999 Hz gives the samples of a whole one at 99 Hz.
  local jvm = pod.start { command = workloads.burn_java { seconds = 700 }, cpu_quota = 10000 }
  local function peak(...)
    local output = t.scratch() .. "/out"
    local line =
      { jitprof.path, "run", "hotspot", "--pid", tostring(jvm.pid), "-F", "999", "-o", output, ... }
    return task.spawn(bench.measure, line)
  end
  local short = peak("-d", "1m")
  local others = {
    { "10 minutes", peak("-d", "10m"), most = 1.1 },
    { "--keep-last 60s", peak("-d", "10m", "--keep-last", "60s"), most = 1.1 },
    -- Two captures overlap at each turn.
    { "--rotate 1m", peak("-d", "10m", "--rotate", "1m"), most = 2 },
  }
  local base = short:wait().peak
  bench.say("1 minute: %.1f MB", base / 1e6)
  for _, other in ipairs(others) do
    other.peak = other[2]:wait().peak
    bench.say("%s: %.1f MB, ratio %.2f", other[1], other.peak / 1e6, other.peak / base)
  end
  for _, other in ipairs(others) do
    t.at_most(other.peak / base, other.most, other[1])
  end
end, { timeout = 800 })
