-- A day's store of a node with 200 containers on two busy cores. The day is a stand-in: one real
-- minute of that node, repeated. SEGMENT names such a minute, in place of recording one.
-- BENCH_CONTAINERS and BENCH_SEGMENT_SECONDS make a smaller trial, which fails for its samples.
local bench = require "tests.support.bench"
local command = require "jitprof.command"
local crowd = require "tests.support.crowd"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local layout = require "jitprof.store.layout"
local native_fs = require "jitprof.native.fs"
local segments = require "tests.support.segments"
local t = require "tests.support.check"
local task = require "jitprof.task"
local times = require "jitprof.store.times"
local units = require "jitprof.units"

local MINUTE, DAY, ROUNDS = segments.MINUTE, 1440, 15
local FULL_MINUTE = 2 * 19 * 60 -- samples
local FROM = units.parse_time "2025-03-11T03:00:00Z"

local function record_a_minute()
  local node, store = crowd.start(bench.setting("BENCH_CONTAINERS", 200)), t.scratch()
  local seconds = bench.setting("BENCH_SEGMENT_SECONDS", 60)
  t.defer(function()
    node.set_frozen(false)
  end)
  node.set_frozen(false)
  local writer = jitprof.start {
    "run",
    "continuous",
    "--cgroup",
    node.parent,
    "--store",
    store,
    "--segment",
    seconds,
  }
  -- The first segment ends at a whole minute, so it is shorter.
  local second = task.poll(300, 1, function()
    return layout.sealed(store, {})[2]
  end)
  node.set_frozen(true)
  writer.signal "TERM"
  writer.wait()
  return t.truthy(second, writer.stderr()).path
end

-- Only the five minutes are given their own times. The others are links, which are never opened.
local function store_of(model, days)
  local store, zip = t.scratch(), nil
  for minute = 0, 4 do
    zip = segments.put(store, model, FROM + minute * MINUTE)
  end
  for minute = 1, days * DAY - 5 do
    local start = FROM - minute * MINUTE
    local stored = { kind = "segment", start = start, finish = start + MINUTE, cores = 1 }
    local path = layout.path_of(store, segments.ID, stored)
    fs.make_directory(path:match "^(.*)/")
    assert(native_fs.link(zip, path))
  end
  return store
end

local function reporting(store, ...)
  local range = { "--from", times.exact(FROM), "--to", times.exact(FROM + 5 * MINUTE), ... }
  return { jitprof.path, "report", store, table.unpack(range) }
end

t.test("a day takes under 200 MB, and five minutes a second, however long the history", function()
  local model = segments.read(os.getenv "SEGMENT" or record_a_minute())
  local manifest = json.decode(model["manifest.json"])
  local day, ten_days = store_of(model, 1), store_of(model, 10)
  local found = json.decode(command.run(reporting(ten_days, "--format", "json")).stdout)
  t.equal(found.samples.count, 5 * manifest.samples.count)
  bench.remark(
    "The store's minute has %d samples of %d processes.",
    manifest.samples.count,
    #manifest.processes
  )

  local bytes = tonumber(command.run({ "du", "-slB1", day }).stdout:match "%d+")
  bench.remark("A day's store takes %.0f MB of the disk; the aim is under 200.", bytes / 1e6)
  local function measuring(argv)
    return function()
      return bench.measure(argv, { output = "/dev/null" })
    end
  end
  local short, long, listing = bench.interleave(ROUNDS, {
    measuring(reporting(day)),
    measuring(reporting(ten_days)),
    measuring { jitprof.path, "report", day },
  })
  local seconds = bench.median(short, "wall")
  bench.remark("Five minutes of it are reported in %.2f s; the aim is under 1.", seconds)
  bench.remark("Its busiest periods are listed in %.2f s.", bench.median(listing, "wall"))
  bench.compare {
    work = "CPU, reporting five minutes of a store of ten days",
    peer = "a store of one day",
    ours = long,
    theirs = short,
    key = "cpu",
    unit = "s",
    aim = 1.05,
  }
  t.at_least(manifest.samples.count, 0.9 * FULL_MINUTE, "the samples of two busy cores")
  t.at_most(bytes, 200e6, "a day's bytes")
  t.at_most(seconds, 1, "seconds for five minutes")
end, { timeout = 3600 })
