local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local recordings = require "tests.support.recordings"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local function report(...)
  local result = jitprof.run { "report", "--format", "json", ... }
  t.equal(result.code, 0, result.stderr)
  return json.decode(result.stdout)
end

local function by_name(rows, key)
  local values = {}
  for _, row in ipairs(rows) do
    values[row.name] = row[key]
  end
  return values
end

t.test("a perf.data is split by function and by thread", function()
  local methods = {
    "void Shop.main()",
    "int java.util.HashMap.size()",
    "v8::internal::Runtime_Throw",
    "v8::internal::compiler::Pipeline::Run",
    "v8::internal::Sweep",
  }
  local stacks = { { 1, 1 }, { 1, 1, 2 }, { 1, 2, 1 }, { 1, 3, 1 }, { 1, 4 }, { 2, 5 }, { 2, 5 } }
  local input = recordings.make(methods, { "main", "GC Thread#0" }, function(add)
    for index, stack in ipairs(stacks) do
      add(
        index,
        stack[1],
        recordings.address(stack[2]) .. (stack[3] and recordings.address(stack[3]) or "")
      )
    end
  end)
  local seen = report(table.unpack(input))
  t.equal(
    by_name(seen.activities, "samples"),
    { application = 2, library = 1, runtime = 1, jit = 1, gc = 2 }
  )
  t.equal(by_name(seen.functions, "activity"), {
    ["Shop.main()"] = "application",
    ["java.util.HashMap.size()"] = "library",
    [methods[3]] = "runtime",
    [methods[4]] = "jit",
    [methods[5]] = "gc",
  })
end)

t.test("all that a JVM's collector calls counts as GC", function()
  local argv =
    { workloads.java(17), "-XX:+UseG1GC", "-Xmx128m", "-cp", workloads.folder, "Scenes", "gc" }
  local bundle = jitprof.sample(1000, { "auto", "--pid", workloads.start(argv).pid })
  local seen = report(bundle.path, "--thread", "GC Thread*")
  local samples = by_name(seen.activities, "samples")
  t.at_least(samples.gc, 1)
  t.equal(samples.gc + (samples.kernel or 0), seen.samples.count)
  local activities = by_name(seen.functions, "activity")
  t.equal(
    { activities["Thread::call_run()"], activities.start_thread or "library" },
    { "gc", "library" }
  )
end)

t.test("a bundle of the first release is split too", function()
  local seen, samples = report "tests/fixtures/bundle-1.zip", 0
  for _, row in ipairs(seen.activities) do
    samples = samples + row.samples
  end
  t.equal({ seen.activities[1].name, samples }, { "application", seen.samples.count })
end)
