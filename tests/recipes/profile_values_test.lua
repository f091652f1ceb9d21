-- Filters, groups and merges, on a perf.data whose every sample is known, and on real captures.
local bundle = require "jitprof.bundle"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local perf_data = require "jitprof.perf_data"
local profile = require "jitprof.profile"
local t = require "tests.support.check"
local units = require "jitprof.units"
local workloads = require "tests.support.workloads"

local NAMES =
  { "app.Main.run", "app.Cart.add(int)", "app.Cart.padd", "app.Tree.walk", "app.Tax.rate" }
local RUN, ADD, PADD, WALK, RATE = 1, 2, 3, 4, 5
local THREADS = { [10] = "main", [11] = "pool-1", [12] = "pool-12" }
-- One a second: the thread, the weight, and the stack from its leaf.
local SAMPLES = {
  { 10, 100, { ADD, RUN } },
  { 11, 100, { RATE, ADD, RUN } },
  { 12, 200, { WALK, WALK, WALK, RUN } },
  { 11, 100, { RATE, PADD, RUN } },
  { 12, 500, { RATE, ADD, RUN } },
}
local CPU_CLOCK, PAGE_FAULTS = 0, 2

local function record(kind, misc, body)
  return ("<I4I2I2"):pack(kind, misc, 8 + #body) .. body
end

-- Returns the arguments of `report` for it.
local function write_known(event)
  local folder, data, map = t.scratch(), {}, {}
  local mapping = ("<I4I4I8I8c32I4I4c8"):pack(10, 10, 0x1000, 0x10000, "", 7, 2, "//anon")
  data[1] = record(10, 2, mapping)
  for tid, name in pairs(THREADS) do
    table.insert(data, record(3, 0, ("<I4I4c8"):pack(10, tid, name)))
  end
  for index, sample in ipairs(SAMPLES) do
    local chain = ("<I8i8"):pack(#sample[3] + 1, -512)
    for _, place in ipairs(sample[3]) do
      chain = chain .. ("<I8"):pack(place * 0x1000 + 8)
    end
    local head = ("<I8I4I4I8I8"):pack(0, 10, sample[1], index * 1000000000, sample[2])
    table.insert(data, record(9, 2, head .. chain))
  end
  for place, name in ipairs(NAMES) do
    map[place] = ("%x 100 %s\n"):format(place * 0x1000, name)
  end
  local attr = ("<I4I4I8I8I8c32c16"):pack(1, 64, event or CPU_CLOCK, 1, 0x127, "", "")
  local body = table.concat(data)
  local header = ("<c8I8I8I8I8I8I8c48"):pack("PERFILE2", 104, 80, 104, 80, 184, #body, "")
  fs.write(folder .. "/known.data", header .. attr .. body)
  fs.write(folder .. "/perf-10.map", table.concat(map))
  return folder .. "/known.data", "--map", folder .. "/perf-10.map"
end

local function known(event)
  local path, _, map = write_known(event)
  local file <close> = assert(fs.open(path))
  return (perf_data.read(file, path, { map = { map } }))
end

local function weights(rows)
  local found = {}
  for _, row in ipairs(rows) do
    found[row.name] = row.weight
  end
  return found
end

t.test("a merge keeps apart the programs that had one pid in different perf.data files", function()
  local path = write_known()
  fs.write(path, (fs.read(path):gsub("main%z%z%z%z", "nginx\0\0\0")))
  local file <close> = assert(fs.open(path))
  local merged = profile.merge { known(), perf_data.read(file, path), known() }
  local by_pid = {}
  for _, row in ipairs(merged:group "process") do
    by_pid[row.pid] = row.weight
  end
  t.equal(by_pid, { [10] = 2000, [10000010] = 1000 })
end)

t.test("a table of waits says how much of the time that it shows lacks a whole stack", function()
  local waits = require "jitprof.report.waits"
  t.contains(waits.describe_gaps { rooted_share = 0.4 }, "60.0%")
  t.equal(waits.describe_gaps { rooted_share = 1 }, nil)
  t.equal(known().rooted_share, 0) -- none of its stacks starts at a thread's entry
end)

t.test("each part of a filter keeps exactly its samples", function()
  local whole = known()
  for number, case in ipairs {
    { {}, 5, 1000 },
    { { thread = "pool-1" }, 2, 200 },
    { { thread = "pool-*" }, 4, 900 },
    { { thread = "pool-??" }, 2, 700 },
    { { thread = { 12, "main" } }, 3, 800 },
    { { thread = "pool" }, 0, 0 },
    { { from = 1, to = 3 }, 2, 300 },
    { { from = -1 }, 2, 600 },
    { { to = "-3s" }, 1, 100 },
    { { from = math.huge }, 0, 0 },
    { { focus = "add" }, 3, 700 },
    { { focus = "Cart.add(int)" }, 3, 700 },
    { { focus = "*add" }, 4, 800 },
    { { focus = "art.add" }, 0, 0 },
    { { focus = { "padd", "walk" } }, 2, 300 },
    { { focus = "app.Cart.*", ignore = "rate" }, 1, 100 },
    { { thread = 11, from = 2, focus = "rate" }, 1, 100 },
  } do
    local part <close> = whole:filter(case[1])
    t.equal({ part.samples, part.weight }, { case[2], case[3] }, "case " .. number)
  end
  t.equal(whole.samples, 5)
  local part = whole:filter({ from = 1 }):filter { to = 3, thread = 12 }
  whole:close()
  t.equal({ #part:top(), #part:threads(), part:top()[1].self, part.seconds }, { 2, 1, 1, 2 })
end)

t.test("groups, callers and callees go by weight, and count a recursive sample once", function()
  local whole <close> = known()
  t.equal(weights(whole:group "thread"), { main = 100, ["pool-1"] = 200, ["pool-12"] = 700 })
  t.equal(whole:group("pool")[1], { name = "pool-*", samples = 4, weight = 900, share = 0.9 })
  t.equal(
    whole:group "process",
    { { name = "10", pid = 10, samples = 5, weight = 1000, share = 1 } }
  )
  t.equal(weights(whole:group "kind"), { jit = 1000 })
  t.equal(weights(whole:group "module"), { ["[no module]"] = 1000 })
  t.equal(
    weights(whole:group "function"),
    { [NAMES[ADD]] = 100, [NAMES[RATE]] = 700, [NAMES[WALK]] = 200 }
  )
  t.equal(weights(whole:callers "rate"), { [NAMES[ADD]] = 600, [NAMES[PADD]] = 100 })
  t.equal(weights(whole:callers "walk"), { [NAMES[WALK]] = 200, [NAMES[RUN]] = 200 })
  t.equal(weights(whole:callees "add"), { [NAMES[RATE]] = 600 })
  t.equal(whole:callers "run", {})
end)

t.test("each_sample gives every sample, in order", function()
  local count = 0
  for sample in known():each_sample() do
    count = count + 1
    local tid, weight, stack = table.unpack(SAMPLES[count])
    t.equal(
      { sample.time, sample.pid, sample.tid, sample.thread, sample.weight, #sample.frames },
      { count - 1, 10, tid, THREADS[tid], weight, #stack }
    )
    t.equal(sample.frames[1].name, NAMES[stack[1]])
  end
  t.equal(count, #SAMPLES)
end)

t.test("write goes by the extension, and mistakes are named and lose nothing", function()
  local whole, folder = known(), t.scratch()
  whole:filter({ thread = "main" }):write(folder .. "/a")
  t.equal(fs.read(folder .. "/a"), "main;app.Main.run;app.Cart.add(int) 1\n")
  whole:write(folder .. "/a.JSON")
  t.equal(json.decode(fs.read(folder .. "/a.JSON")).functions[1].self_weight, 700)
  for _, case in ipairs {
    { "did you mean thread?", whole.filter, whole, { thraed = "a" } },
    { "takes a time", whole.filter, whole, { from = "noon" } },
    { "later than", whole.filter, whole, { from = 3, to = 1 } },
    { "no-wall-clock", whole.filter, whole, { from = "2025-03-01T14:02:07Z" } },
    { "did you mean pool?", whole.group, whole, "pools" },
    { "takes a name", whole.callers, whole, {} },
    { "did you mean folded?", whole.write, whole, folder .. "/a", "foldd" },
    { "one or more profiles", profile.merge, {} },
    { "profiles-differ", profile.merge, { whole, known(PAGE_FAULTS) } },
    { "no-sample-times", whole.each_sample, profile.merge { whole, known() } },
  } do
    t.raises(function()
      case[2](table.unpack(case, 3))
    end, case[1])
  end
  whole:close()
  t.raises(function()
    whole:write(folder .. "/a")
  end, "closed")
  t.contains(fs.read(folder .. "/a"), "main;")
end)

t.test("report takes the same filters, and says when nothing passes", function()
  local function report(...)
    local path, flag, map = write_known()
    return jitprof.run { "report", path, flag, map, ... }
  end
  t.equal(
    report(
      "--format=folded",
      "--thread",
      12,
      "--thread",
      "main",
      "--from",
      "-3s",
      "--ignore",
      "walk"
    ).stdout,
    "pool-12;app.Main.run;app.Cart.add(int);app.Tax.rate 1\n"
  )
  t.contains(report("--focus", "walk", "--to", 3).stdout, "samples with to 3, focus walk")
  t.contains(report("--focus", "nothing").stderr, "None of the 5 samples")
  t.equal(report("--from", "noon").code, 2)
end)

t.test("RFC 3339 is read as date(1) reads it", function()
  t.equal(units.parse_time "2024-02-29T12:00:00.25Z", 1709208000250000000)
  t.equal(units.parse_time "2000-01-01 02:00:00+02:00", 946684800000000000)
  for _, bad in ipairs { "2023-02-29T12:00:00Z", "2024-01-01T12:00:00", "9999-01-01T00:00:00Z" } do
    t.equal(units.parse_time(bad), nil, bad)
  end
end)

t.test("captures at two frequencies merge by weight, and by the time of day", function()
  local paths, parts, cpu, starts, pids = {}, {}, {}, {}, {}
  local sampled = 0
  for index, frequency in ipairs { 199, 1999 } do
    local burn = workloads.start { workloads.burn }
    local taken = jitprof.capture { "native", "--pid", burn.pid, "-F", frequency, "-d", 1 }
    burn.stop()
    local opened <close> = bundle.open(taken.path)
    paths[index], parts[index] = taken.path, opened:profile()
    cpu[index] = taken.manifest.cpu.user_seconds + taken.manifest.cpu.system_seconds
    starts[index], pids[index] = taken.manifest.time.start, burn.pid
    sampled = sampled + taken.manifest.samples.span_seconds
  end
  local merged <close> = profile.merge { parts[2], parts[1] }
  t.equal(merged.samples, parts[1].samples + parts[2].samples)
  t.near(merged.seconds, sampled, 0.001)
  local first = weights(merged:group "process")[tostring(pids[1])]
  t.near(first / merged.weight, cpu[1] / (cpu[1] + cpu[2]), 0.1, "share")
  t.equal(merged:filter({ from = starts[2] }).samples, parts[2].samples)
  t.equal(merged:each_sample()().pid, pids[1])

  local folded, microseconds = jitprof.run { "report", paths[1], paths[2], "--format=folded" }, 0
  for amount in folded.stdout:gmatch " (%d+)\n" do
    microseconds = microseconds + amount
  end
  t.near(microseconds, merged.weight / 1000, 100)
  t.contains(folded.stderr, "frequencies-differ")

  local folder, example = t.scratch(), fs.read("docs/reports.md"):match "```lua\n(.-)```"
  fs.rename(paths[2], folder .. "/capture")
  t.contains(jitprof.run({ "eval", example }, { cwd = folder }).stdout, "burn\t1.0")
  t.contains(fs.read(folder .. "/busy.folded"), ";heavy ")
  t.equal(jitprof.run({ "report", paths[1], paths[1] .. "/" }).code, 2)
end)
