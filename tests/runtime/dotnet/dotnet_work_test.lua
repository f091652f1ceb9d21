-- How the runtime's own time, and what the C# compiler made, read in a profile.
local command = require "jitprof.command"
local dotnet = require "tests.support.dotnet"
local findings = require "tests.support.findings"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local system = require "jitprof.system"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

-- Code that is never optimised keeps every method's frame.
local UNOPTIMISED = { DOTNET_TC_CallCounting = "0" }

local function sample(version, mode, env, ...)
  local host = dotnet.command({ version = version })[1]
  local habits = workloads.folder .. "/dotnet/Habits.dll"
  local started = workloads.start({ host, habits, mode }, { env = env })
  local bundle = dotnet.sample(started, 500, ...)
  started.stop()
  return bundle
end

local function report(bundle, ...)
  local result = jitprof.run { "report", bundle.path, "--format", "json", ... }
  t.equal(result.code, 0, result.stderr)
  return json.decode(result.stdout)
end

local function rows_named(bundle, name)
  local rows = {}
  for _, row in ipairs(report(bundle).functions) do
    rows[#rows + 1] = row.name == name and row or nil
  end
  return rows
end

-- How many samples have this frame, of those on threads whose names start so.
local function count(bundle, frame, thread)
  local with, all = 0, 0
  for _, stack in ipairs(bundle:stacks()) do
    if stack.thread:sub(1, #thread) == thread then
      local text = ";" .. table.concat(stack.frames, ";") .. ";"
      with = with + (text:find(";" .. frame .. ";", 1, true) and stack.count or 0)
      all = all + stack.count
    end
  end
  return with, all
end

local function expect_most(bundle, frame, thread)
  local with, all = count(bundle, frame, thread)
  t.at_least(with, math.max(all / 2, 20), bundle:folded())
end

t.test("allocation is one row under its caller, and the remedy says where symbols are", function()
  local bundle = sample(9, "allocate", { DOTNET_gcConcurrent = "0" })
  expect_most(bundle, "[.NET runtime under Habits.Api.Allocate()]", "worker")
  -- A few entries of the library have no unwind table that would tell their bounds.
  local by_offset, all = bundle:count(function(frames)
    return frames[#frames]:find "^%[unknown libcoreclr"
  end)
  t.share(by_offset, all, { 0, 0.02 })
  t.lacks(bundle:folded(), "[.NET GC")
  t.lacks(bundle:folded(), "[.NET exceptions")
  local manifest = bundle.manifest
  local finding = findings.find(manifest.notes, "symbols-missing")
    or findings.find(manifest.reasons, "symbols-missing")
  t.contains(finding.remedy, "dotnet-symbol")
  t.equal(manifest.coverage.unnamed[1].cause, "libcoreclr.so")
end)

t.test("the collector is told by its threads, and by a call of GC.Collect", function()
  local env = { DOTNET_gcServer = "1", DOTNET_GCHeapCount = "2", DOTNET_GCNoAffinitize = "1" }
  if system.cpu_count() > 1 then -- or the runtime starts no such threads
    expect_most(sample(8, "collect", env), "[.NET GC]", ".NET Server GC")
  end
  local bundle = sample(8, "collect", UNOPTIMISED)
  expect_most(bundle, "[.NET GC under Habits.Api.Collect()]", "worker")
  t.equal(rows_named(bundle, "[.NET GC under Habits.Api.Collect()]")[1].activity, "gc")
end)

t.test("the compiler is one row, whichever of the runtime's files it runs in", function()
  local bundle = sample(10, "compile")
  t.at_least(count(bundle, "[.NET JIT]", "worker"), 50, bundle:folded())
  t.lacks(bundle:folded(), "[.NET JIT];[.NET")
  local rows = rows_named(bundle, "[.NET JIT]")
  t.equal({ #rows, rows[1].activity }, { 1, "jit" })
end)

t.test("exception handling names the method that throws, in both of its designs", function()
  -- Images have this library without symbols.
  local stripped = t.scratch() .. "/libgcc_s.so.1"
  command.run { "strip", "-o", stripped, workloads.tools .. "/dotnet8/lib/libgcc_s.so.1" }
  for version, env in pairs { [8] = { LD_PRELOAD = stripped }, [10] = {} } do
    local bundle = sample(version, "fail", env)
    local with = count(bundle, "[.NET exceptions under Habits.Api.Fail()]", "worker")
    t.at_least(with, 10, bundle:folded())
  end
end)

t.test("--focus finds an async method, and what it holds reads as its source does", function()
  for _, mode in ipairs { "outside", "rundown" } do
    local bundle = sample(9, "async", UNOPTIMISED, "--mode", mode)
    for _, name in ipairs {
      "PriceAsync(...) [async]",
      "Items(...) [iterator]",
      "PriceAsync.lambda#0(long)",
      "PriceAsync.Round(long)",
    } do
      t.contains(bundle:folded(), ";Habits.Api." .. name .. ";")
    end
    local in_spin = count(bundle, "Habits.Api.Spin(long)", "")
    t.at_least(report(bundle, "--focus", "PriceAsync").samples.count, math.max(0.99 * in_spin, 100))
  end
end)
