-- Python's shares beside py-spy's, over the same BENCH_WINDOW (60) seconds of one process.
-- py-spy goes by the wall clock, so the two agree only while the target has a CPU to itself.
local bench = require "tests.support.bench"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local python = require "tests.support.python"
local statistics = require "tests.support.bench_statistics"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local PY_SPY = workloads.tools .. "/py-spy/bin/py-spy"
local COMPARED, MOST_DEVIATIONS = 20, 4

-- py-spy knows no classes, so a function is its file's name and its own. A sample counts for its
-- innermost Python function.
local function ours_by_function(bundle)
  local keys, counts, all = {}, {}, 0
  for line in assert(fs.read(bundle.path .. "/symbols.tsv")):gmatch "[^\n]+" do
    local name, path = line:match "\tinterpreted\t([^\t]*)\t[^\t]*\t[^\t]*\t([^\t]*)"
    if name then
      keys[name] = path:match "[^/]*$":gsub("%.py$", "") .. name:match "%.[^.]*$"
    end
  end
  for _, stack in ipairs(bundle:stacks()) do
    local key = "none"
    for _, frame in ipairs(stack.frames) do
      key = keys[frame] or key
    end
    counts[key], all = (counts[key] or 0) + stack.count, all + stack.count
  end
  return counts, all
end

local function theirs_by_function(path)
  local counts, all = {}, 0
  local folded = assert(fs.read(path))
  for name, file, count in folded:gmatch "([^;\n ]+) %(([^;\n]*)%.py:?%d*%) (%d+)\n" do
    local key = file:match "[^/]*$" .. "." .. name
    counts[key], all = (counts[key] or 0) + tonumber(count), all + tonumber(count)
  end
  return counts, all
end

for _, interpreter in ipairs { python.DEBIAN, workloads.tools .. "/python312/bin/python3" } do
  t.test("shares beside py-spy's in " .. interpreter, function()
    t.need(fs.stat(PY_SPY) and fs.stat(interpreter), "py-spy and " .. interpreter)
    local pid = tostring(workloads.start({ interpreter, python.folder .. "/tools.py" }).pid)
    local seconds, raw = tostring(bench.setting("BENCH_WINDOW", 60)), t.scratch() .. "/raw"
    local peer =
      bench.start { PY_SPY, "record", "-p", pid, "-d", seconds, "-r", "97", "-f", "raw", "-o", raw }
    local bundle = bench.capture("python", "--pid", pid, "-F", 499, "-d", seconds).bundle
    peer.wait()
    local ours, our_count = ours_by_function(bundle)
    local theirs, their_count = theirs_by_function(raw)
    local names = {}
    for name in pairs(theirs) do
      table.insert(names, name)
    end
    table.sort(names, function(a, b)
      return theirs[a] > theirs[b]
    end)
    local largest, furthest = 0, 0
    for rank = 1, COMPARED do
      local name = names[rank]
      local our, their = (ours[name] or 0) / our_count, theirs[name] / their_count
      local both = ((ours[name] or 0) + theirs[name]) / (our_count + their_count)
      local deviation = math.sqrt(both * (1 - both) * (1 / our_count + 1 / their_count))
      bench.say("  %5.2f%% %5.2f%%  %s", 100 * our, 100 * their, name)
      largest = math.max(largest, math.abs(our - their))
      furthest = math.max(furthest, math.abs(our - their) / deviation)
    end
    bench.remark(
      "Python %s, %d samples and py-spy's %d: the top %d differ by at most %.2f points and %.1f "
        .. "standard deviations; %d samples lack Python frames.",
      bundle.manifest.target.runtime_version,
      our_count,
      their_count,
      COMPARED,
      100 * largest,
      furthest,
      ours.none or 0
    )
    t.at_most(furthest, MOST_DEVIATIONS)
    t.at_most((ours.none or 0) / our_count, 0.001)
  end, { timeout = 3600 })
end

-- At this rate most of the target's interruptions are samples.
t.test("the interruption for one sample", function()
  for _, shape in ipairs { { "30", "0" }, { "100", "0" }, { "30", "200" } } do
    local running =
      workloads.start { python.DEBIAN, python.folder .. "/gaps.py", table.unpack(shape) }
    local bundle = jitprof.sample(6000, { "python", "--pid", running.pid, "-F", 2999 })
    running.stop()
    bundle:expect_total("level0.<lambda>", { 0.99, 1 })
    local medians = {}
    for median in running.log():gmatch "(%d+)\n" do
      table.insert(medians, tonumber(median))
    end
    local pause = statistics.median(medians) / 1000
    local words =
      "Python with %s frames and %s more threads: %.1f µs a sample, or %.2f%% at 99 Hz."
    bench.remark(words, shape[1], shape[2], pause, pause * 99 / 1e4)
  end
end, { timeout = 3600 })
