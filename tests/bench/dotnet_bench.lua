-- .NET from outside: its names, its safety, and its cost beside the rundown's. CAPTURES (200) is
-- the number of captures for each version of a process that unloads assemblies.
local bench = require "tests.support.bench"
local dotnet = require "tests.support.dotnet"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local outside = require "tests.support.dotnet_outside"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local AT_ONCE, ROUNDS, LIFETIME = 4, 5, 3600

local function judge_names(bundle, folder)
  local compared = outside.compare(bundle, folder)
  bench.say(
    "%d of %d managed samples alike (%.4f), in %d methods; %d frames unchecked; rooted %.4f",
    compared.alike,
    compared.samples,
    compared.alike / compared.samples,
    compared.methods,
    compared.frames.unchecked or 0,
    bundle.manifest.coverage.rooted
  )
  bench.say_causes(compared.missed, compared.samples)
  outside.expect_alike(compared)
  t.at_least(compared.alike / compared.samples, 0.995)
end

for _, version in ipairs(outside.VERSIONS) do
  t.test(("names of an ASP.NET Core service on .NET %d"):format(version), function()
    judge_names(outside.sample_recording(version, "Service", 10000))
  end)

  t.test(("names of the C# compiler on .NET %d"):format(version), function()
    judge_names(outside.capture_compiler(version))
  end)
end

for _, version in ipairs(outside.VERSIONS) do
  t.test(("captures of .NET %d while it unloads assemblies"):format(version), function()
    local running = workloads.start(outside.command(version, "Unloading"))
    local count, begun, right, ambiguous = bench.setting("CAPTURES", 200), 0, 0, 0
    local function capture_some()
      while begun < count do
        begun = begun + 1
        local bundle = jitprof.capture { "dotnet", "--pid", running.pid, "-F", 499, "-d", 0.3 }
        local judged = outside.judge_generations(bundle)
        t.equal({ bundle.manifest.cleanup.actions, judged.wrong }, { {}, {} })
        right, ambiguous = right + judged.right, ambiguous + judged.ambiguous
      end
    end
    local lanes = {}
    for lane = 1, AT_ONCE do
      lanes[lane] = task.spawn(capture_some)
    end
    for _, lane in ipairs(lanes) do
      lane:wait()
    end
    t.truthy(not running.child:wait(0), "the target lives")
    t.at_least(right, 1)
    bench.say("%d captures: %d samples rightly named, %d ambiguous", count, right, ambiguous)
  end, { timeout = LIFETIME })
end

-- The CPU seconds of each of the target's threads, other than the one that does its work.
local function cpu_beside_work(pid)
  local folder, seconds = ("/proc/%d/task/"):format(pid), {}
  for _, id in ipairs(assert(fs.list(folder))) do
    if fs.read(folder .. id .. "/comm") ~= "worker\n" then
      seconds[id] = (fs.read(folder .. id .. "/schedstat") or "0"):match "%d+" / 1e9
    end
  end
  return seconds
end

for _, version in ipairs(dotnet.VERSIONS) do
  t.test(("120,000 methods on .NET %d"):format(version), function()
    -- Without tiers the runtime has no work of its own.
    local env = { DOTNET_TieredCompilation = "0" }
    local pid =
      dotnet.pod({ version = version, methods = 120000, seconds = LIFETIME, env = env }).pid
    local function in_mode(mode)
      return function()
        local before = cpu_beside_work(pid)
        local cost = bench.capture("dotnet", "--mode", mode, "--pid", pid, "-F", 999, "-d", 1)
        cost.in_target = 0
        for id, seconds in pairs(cpu_beside_work(pid)) do
          cost.in_target = cost.in_target + math.max(seconds - (before[id] or 0), 0)
        end
        t.at_least(cost.bundle:total_share "Shop.Ledger.Heavy", 0.5)
        return cost
      end
    end
    local ours, theirs = bench.interleave(ROUNDS, { in_mode "outside", in_mode "rundown" })
    for _, row in ipairs {
      { work = "CPU, 120,000 methods of .NET " .. version, key = "cpu", unit = "ms", aim = 0.5 },
      { work = "Peak resident, the same", key = "peak", unit = "MB", aim = 0.5 },
      { work = "CPU in the target, the same", key = "in_target", unit = "ms", aim = 0.01 },
    } do
      row.peer, row.ours, row.theirs = "`--mode rundown`", ours, theirs
      bench.compare(row)
    end
  end, { timeout = LIFETIME })
end
