-- One profile of a range of time, from one or more stores. Segments are added one at a time, on
-- the clock of the time of day, which is the only one that outlasts a reboot.
local bundle = require "jitprof.bundle"
local counters = require "jitprof.store.counters"
local coverage = require "jitprof.bundle.coverage"
local errors = require "jitprof.errors"
local field = require "jitprof.report.field"
local findings = require "jitprof.store.findings"
local fs = require "jitprof.fs"
local handle = require "jitprof.base.handle"
local json = require "jitprof.json"
local native_profile = require "jitprof.native.profile"
local origin = require "jitprof.report.origin"
local profile = require "jitprof.profile"
local reading = require "jitprof.store.reading"
local roster = require "jitprof.store.roster"
local shell_words = require "jitprof.base.shell_words"
local system = require "jitprof.system"
local times = require "jitprof.store.times"
local units = require "jitprof.units"

local range = {}

-- These are as the newest segment has them.
local INHERITED = "kind event unit frequency sampling selection flags recipe"
local OF_ONE_NODE = "host labels"

---@class jitprof.RangeOptions
---@field name string? what to call the stores
---@field lines boolean?
---@field times boolean? keep each sample's

---@class jitprof.RangeSum
---@field asked jitprof.Range
---@field options jitprof.RangeOptions
---@field stacks jitprof.native.Profile
---@field roster jitprof.Roster
---@field findings jitprof.RangeFindings
---@field counters jitprof.JoinedCounters?
---@field spans {[1]: integer, [2]: integer}[]
---@field newest table? the manifest of the last segment
---@field is_uneven boolean?
---@field lost integer

---@param path string
---@param lines boolean?
---@return jitprof.Profile
local function load_segment(path, lines)
  local opened <close> = bundle.open(path)
  return opened:profile { lines = lines }
end

---@param sum jitprof.RangeSum
---@param segment jitprof.Profile
---@param store string
local function add(sum, segment, store)
  local source, stacks = profile.parts_of(segment)
  local manifest, offset = source.manifest, assert(source.realtime_offset)
  local from, to = sum.asked.from or 0, sum.asked.to or math.maxinteger + math.min(offset, 0)
  local by_shift = sum.roster:add(manifest, store)
  for shift, pids in pairs(by_shift) do
    sum.stacks:add(stacks, {
      by_time = true,
      from = math.max(from - offset, 0),
      to = math.max(to - offset, 0),
      time_shift = offset,
      id_shift = shift,
      pids = next(by_shift, (next(by_shift))) and pids or nil,
    })
  end
  local start = source.start + offset
  local began = math.max(start, from)
  table.insert(sum.spans, { began, math.max(began, math.min(source.finish + offset, to)) })
  sum.findings:add(manifest, start)
  if sum.counters then
    sum.counters:add(source.counters or "", start)
  end
  if sum.newest and sum.newest.frequency ~= manifest.frequency then
    sum.is_uneven = true
  end
  sum.newest, sum.lost = manifest, sum.lost + (field(manifest, "number", "samples", "lost") or 0)
end

---@param sum jitprof.RangeSum
---@param path string
---@param holdings jitprof.Holdings
---@param facts table the manifest's `range`
---@return jitprof.Stored[] read
local function add_store(sum, path, holdings, facts)
  local read = {}
  for _, stored in ipairs(holdings.segment) do
    local segment <close>, cause = reading.attempt(load_segment, stored.path, sum.options.lines)
    if segment then
      add(sum, segment, path)
      table.insert(read, stored)
    elseif fs.lstat(stored.path) then -- One that has just been deleted is only a gap.
      table.insert(facts.damaged, cause)
    end
  end
  for _, stored in ipairs(holdings.damaged) do
    table.insert(facts.damaged, stored.path .. ": it could not be sealed")
  end
  for _, stored in ipairs(holdings.detail) do
    table.insert(facts.details, stored.path)
  end
  return read
end

---@param paths string[]
---@param asked jitprof.Range
---@param name string
---@param cause string? why what it has cannot be read
local function refuse_empty(paths, asked, name, cause)
  local when = ""
  if asked.from and asked.to then
    when = " from " .. times.describe_span(asked.from, asked.to)
  elseif asked.from or asked.to then
    when = (asked.from and " since " or " before ") .. times.describe(asked.from or asked.to or 0)
  end
  local remedy = "`jitprof report` with no range and no filter shows what it holds"
  if name == table.concat(paths, ", ") then
    remedy = "see what it holds: jitprof report " .. shell_words.join(paths)
  end
  errors.fail(
    cause and "damaged-bundle" or "no-samples",
    ("%s has no record%s%s"):format(name, when, cause and " that can be read: " .. cause or ""),
    remedy
  )
end

---@param sum jitprof.RangeSum
---@param whole {from: integer, to: integer}
---@param facts table
---@return table
local function describe(sum, whole, facts)
  local totals, seconds = sum.stacks:totals(), origin.seconds(sum --[[@as jitprof.Origin]])
  local manifest = sum.findings:merged(facts.segments) --[[@as table]]
  for key in (INHERITED .. " " .. (sum.counters and OF_ONE_NODE or "")):gmatch "%S+" do
    manifest[key] = sum.newest[key]
  end
  manifest.source = ("%s, %s"):format(sum.options.name, times.describe_span(whole.from, whole.to))
  manifest.range = facts
  manifest.time = {
    start = units.format_time(whole.from),
    ["end"] = units.format_time(whole.to),
    start_monotonic_ns = tostring(whole.from // 1000000 * 1000000),
    end_monotonic_ns = tostring(whole.to),
  }
  manifest.samples = {
    count = totals.all.count,
    kernel = totals.kernel.count,
    lost = sum.lost,
    span_seconds = units.rounded(seconds),
  }
  manifest.cpu = { cores = units.rounded(totals.all.weight / 1e9 / math.max(seconds, 0.001)) }
  local counted = sum.counters and sum.counters.sums or {}
  if (counted.periods or 0) > 0 and counted.throttled_periods then
    manifest.cpu.limit_cores = field(sum.newest, "number", "cpu", "limit_cores")
    manifest.cpu.throttled_share = units.rounded(counted.throttled_periods / counted.periods)
    manifest.cpu.throttled_seconds = counted.throttled_seconds
  end
  local changed
  manifest.processes, changed = sum.roster:describe(sum.stacks)
  if changed then
    local message =
      "some pids were used by several processes, so %d stands for a later process with the pid %d"
    table.insert(
      manifest.notes,
      { code = "pids-reused", message = message:format(changed, changed % roster.STEP) }
    )
  end
  if sum.is_uneven then
    local message =
      "the sampling rates differ, so shares are weighted, and folded stacks count microseconds"
    table.insert(manifest.notes, { code = "frequencies-differ", message = message })
  end
  return manifest
end

---@param manifest table
---@param sum jitprof.RangeSum
local function judge(manifest, sum)
  manifest.verdict = manifest.reasons[1] and "degraded" or "complete"
  coverage.judge(manifest, sum.stacks)
  for _, list in ipairs { manifest.reasons, manifest.notes } do
    for _, finding in ipairs(list) do -- A segment knew more about the cause.
      finding.remedy = sum.findings.remedies[finding.code] or finding.remedy
    end
  end
end

---@param paths string[]
---@param asked jitprof.Range
---@param options jitprof.RangeOptions?
---@return jitprof.Profile
---@return table manifest
function range.load(paths, asked, options)
  options = options or {}
  options = {
    name = options.name or table.concat(paths, ", "),
    lines = options.lines,
    times = options.times,
  }
  local now, all_holdings, first, last = system.realtime(), {}, math.maxinteger, 0
  local _ <close> = handle.on_close(function()
    for _, holdings in ipairs(all_holdings) do
      local _ <close> = holdings
    end
  end)
  for index, path in ipairs(paths) do
    all_holdings[index] = reading.open(path, asked)
    for _, stored in ipairs(all_holdings[index].segment) do
      first, last = math.min(first, stored.start), math.max(last, stored.finish)
    end
  end
  -- Time that is still to come is no gap.
  local whole = { from = asked.from or first, to = math.min(asked.to or last, math.max(now, last)) }
  if asked.from and not asked.to then
    whole.to = math.max(now, last)
  end

  ---@type jitprof.RangeSum
  local sum = {
    asked = asked,
    options = options,
    stacks = native_profile.new(options.times ~= false),
    roster = roster.new(),
    findings = findings.new(),
    counters = not paths[2] and counters.new(whole.from, whole.to) or nil,
    spans = {},
    lost = 0,
  }
  local facts =
    { segments = 0, gaps = json.array(), damaged = json.array(), details = json.array() }
  for index, path in ipairs(paths) do
    local read = add_store(sum, path, all_holdings[index], facts)
    facts.segments = facts.segments + #read
    for _, gap in ipairs(reading.gaps(read, whole)) do
      table.insert(
        facts.gaps,
        { from = gap.from, to = gap.to, store = paths[2] and path:match "([^/]*)/*$" }
      )
    end
  end
  if facts.segments == 0 then
    sum.stacks:close()
    refuse_empty(paths, asked, options.name, facts.damaged[1])
  end

  local manifest = describe(sum, whole, facts)
  findings.add_absences(manifest, (whole.to - whole.from) * #paths)
  judge(manifest, sum)
  for index, gap in ipairs(facts.gaps) do
    local from, to = units.format_time(gap.from), units.format_time(gap.to)
    manifest.range.gaps[index] = { from = from, to = to, store = gap.store }
  end
  local loaded = profile.wrap(sum.stacks, manifest, sum.counters and sum.counters:text())
  local source = profile.parts_of(loaded)
  source.spans, source.is_uneven = sum.spans, sum.is_uneven
  loaded.seconds = origin.seconds(source)
  return loaded, manifest
end

return range
