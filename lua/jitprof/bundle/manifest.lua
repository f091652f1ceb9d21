-- manifest.json, from a capture's history and what its samples add up to.
local bundle = require "jitprof.bundle"
local by_runtime = require "jitprof.bundle.by_runtime"
local counters = require "jitprof.capture.counters"
local coverage = require "jitprof.bundle.coverage"
local findings = require "jitprof.bundle.findings"
local jp = require "jitprof"
local json = require "jitprof.json"
local units = require "jitprof.units"
local verdict = require "jitprof.bundle.verdict"

local manifest = {}

local rounded = units.rounded

local CPU_KEYS = "user_seconds system_seconds seconds cores accounted "
  .. "limit_cores throttled_share throttled_seconds queued_seconds queued_share idle_share"
-- Copied from the facts as they are.
local PLAIN_KEYS = "recipe flags target selection command kind event frequency unit sampling "
  .. "ending host labels identity extra"

---@param threads table[]
---@param stacks jitprof.native.Profile
---@return table[]
local function with_names(threads, stacks)
  local names, named = {}, json.array()
  if not threads[1] then
    return named
  end
  for _, thread in ipairs(stacks:threads()) do
    names[thread.tid] = names[thread.tid] or thread.name
  end
  for index, thread in ipairs(threads) do
    thread.name = names[thread.tid] or json.null
    named[index] = thread
  end
  return named
end

---@param facts table
---@param measured jitprof.Measured
---@return table
local function describe_cpu(facts, measured)
  local first, last = measured.readings[1], measured.readings[#measured.readings]
  local queue = facts.run_queue or {}
  local cpu = {
    limit_cores = facts.cpu_limit,
    queued_seconds = queue.seconds,
    queued_share = queue.share,
    idle_share = queue.idle_share,
    queued_threads = with_names(queue.threads or {}, measured.stacks),
  }
  if first and last.time > first.time then
    local user, system =
      math.max(last.user - first.user, 0), math.max(last.system - first.system, 0)
    local counted = user + (facts.sampling.modes[2] and system or 0)
    cpu.user_seconds, cpu.system_seconds = user / 1e9, system / 1e9
    cpu.seconds = rounded((last.time - first.time) / 1e9)
    cpu.cores = rounded((user + system) / (last.time - first.time))
    if facts.event == "cpu-clock" and counted > 0 then
      cpu.accounted = rounded(measured.totals.bracket_weight / counted)
    end
    cpu.throttled_share, cpu.throttled_seconds = counters.throttling(measured.readings)
  end
  for key in CPU_KEYS:gmatch "%S+" do
    cpu[key] = cpu[key] or json.null
  end
  return cpu
end

---@param described table
---@param facts table
---@param measured jitprof.Measured
local function add_measurements(described, facts, measured)
  local totals, clock = measured.totals, facts.clock
  -- A capture that was cut off ends with the last thing that it wrote.
  local finish = clock.finish
  if not finish then
    local last_reading = measured.readings[#measured.readings]
    finish = math.max(clock.start, totals.last_time, last_reading and last_reading.time or 0)
  end
  described.time = {
    start = units.format_time(clock.start + clock.realtime_offset),
    ["end"] = units.format_time(finish + clock.realtime_offset),
    start_monotonic_ns = tostring(clock.start),
    end_monotonic_ns = tostring(finish),
  }
  described.samples = {
    count = totals.all.count,
    kernel = totals.kernel.count,
    lost = totals.lost,
    throttled = totals.throttles,
    span_seconds = rounded((finish - clock.start) / 1e9),
  }
  if facts.kind == "off-cpu" or facts.kind == "locks" then
    described.samples.blocked_seconds = rounded(totals.all.weight / 1e9)
  end
  if facts.kind == "locks" then
    described.samples.unread_seconds = rounded(totals.unread_weight / 1e9)
  end
  described.cpu = describe_cpu(facts, measured)
  if facts.kind == "alloc" then
    described.samples.allocated_bytes, described.allocations = totals.all.weight, facts.allocations
  end
  described.processes = measured.processes
end

---@param texts string[]
---@return string[]
local function distinct_texts(texts)
  local seen, kept = {}, json.array()
  for _, text in ipairs(texts) do
    if not seen[text] then
      kept[#kept + 1] = text
    end
    seen[text] = true
  end
  return kept
end

---@param lists table<string, any[]>
---@return table
local function describe_cleanup(lists)
  local open, verified = {}, true
  for _, record in ipairs(lists.undo) do
    open[record.id] = true
  end
  for _, outcome in ipairs(lists.undone) do
    open[outcome.id] = nil
    if outcome.problem then
      verified = false
      table.insert(
        lists.reasons,
        { code = "cleanup-failed", message = outcome.problem, remedy = "undo that change by hand" }
      )
    end
  end
  return {
    actions = distinct_texts(lists.actions),
    residue = distinct_texts(lists.residue),
    verified = verified and not next(open),
  }
end

---Maps each host tid to the tid in its container, or to null if another thread reused it.
---@param batches table<string, integer>[]
---@return table
local function describe_ns_tids(batches)
  local ns_tids = {}
  for _, batch in ipairs(batches) do
    for tid, inside in pairs(batch) do
      if not ns_tids[tid] then
        ns_tids[tid] = inside
      elseif ns_tids[tid] ~= inside then
        ns_tids[tid] = json.null
      end
    end
  end
  return ns_tids
end

---@param history jitprof.History
---@param measured jitprof.Measured? nil when sampling never started
---@return table
function manifest.build(history, measured)
  local facts, lists, null = history.facts, history.lists, json.null
  local described = {
    format = bundle.FORMAT,
    jitprof = {
      version = jp.version,
      cpu_seconds = facts.own_cpu_seconds or null,
      peak_rss_bytes = facts.own_peak_rss or null,
    },
    time = null,
    samples = { count = 0, lost = 0, span_seconds = 0 },
    cpu = { user_seconds = null, system_seconds = null, accounted = null },
    coverage = { named = null, rooted = null },
    processes = json.array(),
    ns_tids = describe_ns_tids(lists.ns_tids),
    cleanup = describe_cleanup(lists),
  }
  for key in PLAIN_KEYS:gmatch "%S+" do
    described[key] = facts[key] or null
  end
  if measured then
    add_measurements(described, facts, measured)
    by_runtime.add_blames(history, measured.stacks)
    by_runtime.judge(described, history)
  end

  verdict.add_findings(described, facts, lists.reasons, lists.notes)
  described.reasons, described.notes =
    findings.describe(lists.reasons), findings.describe(lists.notes)
  if facts.verdict then
    described.verdict = facts.verdict
  elseif not measured then
    described.verdict = "failed"
  elseif #lists.reasons > 0 then
    described.verdict = "degraded"
  else
    described.verdict = "complete"
  end
  if measured then
    coverage.judge(described, measured.stacks)
  end
  return described
end

return manifest
