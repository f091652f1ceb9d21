-- What the benchmarks share: measuring a command, taking turns, and the rows of the final table.
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local statistics = require "tests.support.bench_statistics"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local bench = { rows = {}, remarks = {} }

local INTERRUPTED = 130
local UNITS = { s = 1, ms = 1e-3, ["µs"] = 1e-6, MB = 1e6 }

function bench.say(format, ...)
  io.write("       ", format:format(...), "\n")
  io.flush()
end

-- As `say`, and again below the table.
function bench.remark(format, ...)
  table.insert(bench.remarks, format:format(...))
  bench.say(format, ...)
end

-- Starts a command under tests/workloads/measure.c. Options: as for `measure`.
-- Returns {pid (of the measuring parent), interrupt(), wait()}; `wait` gives what `measure` does.
function bench.start(argv, options)
  options = options or {}
  local folder = t.scratch()
  local output = options.output or folder .. "/stdout"
  local stdout <close> = assert(fs.open(output, "a"))
  local stderr <close> = assert(fs.open(folder .. "/stderr", "a"))
  local child = command.spawn(
    { workloads.folder .. "/measure", folder .. "/cost", table.unpack(argv) },
    { env = options.env, stdin = "null", stdout = stdout, stderr = stderr }
  )
  t.defer(function()
    child:signal "KILL"
    child:wait(10)
    child:close()
  end)
  local run, interrupted = { pid = child.pid }, false

  function run.interrupt()
    interrupted = true
    child:signal "INT"
  end

  function run.wait()
    local code, complaints = child:wait().code, fs.read(folder .. "/stderr")
    t.equal(interrupted and code == INTERRUPTED and 0 or code, 0, complaints)
    local cost = json.decode(fs.read(folder .. "/cost"))
    cost.memory = cost.peak + cost.rings - cost.resident_rings
    cost.output, cost.stderr = output, complaints
    return cost
  end

  return run
end

-- Runs a command to its end. Options: env, output (a path for its stdout). Returns {cpu, wall} in
-- seconds; {peak (resident), rings, memory (both, each page once), written} in bytes; and
-- {descriptors, events (of those), started (CLOCK_MONOTONIC), output (the path), stderr}.
function bench.measure(argv, options)
  return bench.start(argv, options).wait()
end

-- As `start`, for `jitprof run RECIPE …`. The cost also has the `bundle` and its `samples`.
function bench.start_capture(recipe, ...)
  local path = t.scratch() .. "/bundle"
  local run = bench.start { jitprof.path, "run", recipe, "-o", path, ... }
  local wait = run.wait
  function run.wait()
    local cost = wait()
    cost.bundle = jitprof.bundle(path)
    cost.samples = cost.bundle.manifest.samples.count
    return cost
  end
  return run
end

function bench.capture(...)
  return bench.start_capture(...).wait()
end

-- The whole number in an environment variable, or `usual`.
function bench.setting(name, usual)
  local text = os.getenv(name) or ""
  local value = text == "" and usual or tonumber(text, 10)
  assert(value and value > 0, name .. " must be a whole number above 0")
  return value
end

-- Calls each of `sides` once a round, and returns a list of results for each. The order is reversed
-- every round and rotated every other, so that neither drift nor a neighbour favours one side.
function bench.interleave(usual_rounds, sides)
  local results = {}
  for round = 1, bench.setting("BENCH_ROUNDS", usual_rounds) do
    local shift = #sides > 2 and (round - 1) // 2 or 0
    for turn = 1, #sides do
      local side = ((round % 2 == 1 and turn - 1 or #sides - turn) + shift) % #sides + 1
      results[side] = results[side] or {}
      results[side][round] = sides[side](round)
    end
  end
  return table.unpack(results)
end

-- One figure of each result.
function bench.column(results, key)
  local values = {}
  for round, result in ipairs(results) do
    values[round] = result[key]
  end
  return values
end

function bench.median(results, key)
  return statistics.median(bench.column(results, key))
end

local function amount(value, unit)
  value = value / UNITS[unit]
  return (math.abs(value) < 100 and "%#.3g %s" or "%.0f %s"):format(value, unit)
end

-- Prints a row and keeps it for the table. It takes {work, peer, ours, theirs (lists of results),
-- key, unit, aim (the largest good ratio)}. A miss fails the test, once the test has ended.
function bench.compare(row)
  local ours, theirs = bench.column(row.ours, row.key), bench.column(row.theirs, row.key)
  local ratio = statistics.ratio(ours, theirs)
  local verdict = statistics.verdict(ours, theirs, row.aim)
  local number = math.abs(ratio.value - 1) < 0.02 and "%.4f" or "%.3f"
  local interval
  if ratio.high == math.huge then
    interval = "unbounded"
  else
    interval = (number .. " to " .. number):format(ratio.low, ratio.high)
  end
  local cells = {
    row.work,
    amount(statistics.median(ours), row.unit),
    row.peer,
    amount(statistics.median(theirs), row.unit),
    (number .. " (%s)"):format(ratio.value, interval),
    tostring(#ours),
  }
  table.insert(bench.rows, cells)
  bench.say("%s: %s; %s: %s", table.unpack(cells, 1, 4))
  bench.say("  ratio %s, aim ≤ %g, %d rounds: %s", cells[5], row.aim, #ours, verdict)
  if ratio.high == math.huge and #ours > 1 then
    local excess, margin = statistics.excess(ours, theirs, 1)
    local words =
      "%s: the peer's figure cannot be told from zero; jitprof's minus that is %s ± %s."
    bench.remark(words, row.work, amount(excess, row.unit), amount(margin, row.unit))
  end
  t.defer(function()
    assert(verdict ~= "missed", "missed its aim: " .. row.work)
  end)
end

-- Prints counts by cause as shares of `total`, largest first.
function bench.say_causes(causes, total)
  local names = {}
  for name in pairs(causes) do
    table.insert(names, name)
  end
  table.sort(names, function(a, b)
    return causes[a] > causes[b]
  end)
  for _, name in ipairs(names) do
    bench.say("  %5.2f%%  %s", 100 * causes[name] / total, name)
  end
end

return bench
