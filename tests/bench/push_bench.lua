-- A receiver that is down, then slow, then answers 429: every segment must arrive, once, and
-- sampling must not pause. The receiver is a stand-in.
local bench = require "tests.support.bench"
local bundles = require "jitprof.bundle"
local jitprof = require "tests.support.jitprof"
local pod = require "tests.support.pod"
local receivers = require "tests.support.receiver"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local OUTAGE = bench.setting("BENCH_OUTAGE", 600)
-- After the outage the receiver is slow, then answers 429, and then is well, each for this long.
local STRETCH = math.max(OUTAGE / 10, 10)
local SLOW_ANSWER = 8

local function sample_times(bundle, times)
  local profile <close> = bundle:profile()
  for sample in profile:each_sample() do
    table.insert(times, tonumber(bundle.manifest.time.start_monotonic_ns) + sample.time * 1e9)
  end
end

local function longest_gap(times, from, to)
  local longest = 0
  for index = 2, #times do
    if times[index] >= from and times[index] < to then
      longest = math.max(longest, times[index] - times[index - 1])
    end
  end
  return longest / 1e6
end

local function record(format, target)
  local run = { format = format, receiver = receivers.start { down = true }, store = t.scratch() }
  local line = { "run", "continuous", "--pod", "default/" .. target.name, "--store", run.store }
  for _, word in ipairs {
    "--no-trigger",
    "--segment",
    "5s",
    "-F",
    499,
    "--push-format",
    format,
    "--push",
  } do
    table.insert(line, word)
  end
  table.insert(line, run.receiver.url)
  run.jitprof = jitprof.start(line, { env = receivers.environment() })
  return run
end

local function judge(run, healthy_from)
  local arrivals, refused = {}, 0
  for _, profile in ipairs(run.receiver.profiles()) do
    local key = profile.start // 1000000
    arrivals[key] = (arrivals[key] or 0) + (profile.count or profile.total)
  end
  for _, request in ipairs(run.receiver.requests()) do
    refused = refused + (request.status == 429 and 1 or 0)
  end
  local paths, whole, unsampled, lost, times, reached =
    receivers.segments(run.store), 0, 0, 0, {}, nil
  for _, path in ipairs(paths) do
    local bundle <close> = bundles.open(path)
    local manifest = bundle.manifest
    if (arrivals[receivers.start_of(manifest)] or 0) == manifest.samples.count then
      whole = whole + 1
    end
    local start = tonumber(manifest.time.start_monotonic_ns)
    unsampled, lost = unsampled + start - (reached or start), lost + manifest.samples.lost
    reached = tonumber(manifest.time.end_monotonic_ns)
    sample_times(bundle, times)
  end
  bench.remark(
    "%s, down for %d s: %d of %d segments arrived whole and once, after %d answers of 429. "
      .. "%d ns lay between segments, and %d samples were lost. The longest gap between samples "
      .. "was %.0f ms, and %.0f ms once the receiver was well.",
    run.format,
    OUTAGE,
    whole,
    #paths,
    refused,
    unsampled,
    lost,
    longest_gap(times, 0, healthy_from),
    longest_gap(times, healthy_from, math.huge)
  )
  t.at_least(#paths, OUTAGE / 5)
  t.at_least(refused, 1)
  t.equal({ whole, unsampled, lost }, { #paths, 0, 0 })
end

t.test("a failing receiver", function()
  -- A twentieth of a CPU, in every 100 ms.
  local target = pod.start { command = { workloads.burn, "--seconds", "9999" }, cpu_quota = 5000 }
  local runs = { record("pyroscope", target), record("otlp", target) }
  local function all_follow(step, is_met)
    for _, run in ipairs(runs) do
      run.receiver.plan(step)
      if step.delay then
        run.receiver.listen()
      end
    end
    task.sleep(STRETCH)
    for _, run in ipairs(runs) do
      t.truthy(task.poll(120, 1, function()
        local requests = run.receiver.requests()
        return requests[1] and is_met(requests[#requests], run)
      end))
    end
  end
  task.sleep(OUTAGE)
  all_follow({ delay = SLOW_ANSWER }, function(last)
    return last.status == 200
  end)
  all_follow({ status = 429, headers = { ["Retry-After"] = "3" } }, function(last)
    return last.status == 429
  end)
  local healthy_from = task.now()
  all_follow({}, function(_, run)
    return #receivers.queued(run.store) == 0
  end)
  for _, run in ipairs(runs) do
    run.jitprof.signal "TERM"
    t.equal(run.jitprof.wait().code, 0)
    bench.say("%s", run.jitprof.stderr())
  end
  for _, run in ipairs(runs) do
    judge(run, healthy_from)
  end
end, { timeout = OUTAGE + 3 * STRETCH + 600 })
