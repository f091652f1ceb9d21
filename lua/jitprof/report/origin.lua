-- What a profile knows besides its stacks: what was measured, when, and what was done to it since.
local errors = require "jitprof.errors"
local field = require "jitprof.report.field"
local json = require "jitprof.json"
local kinds = require "jitprof.bundle.kinds"
local renumbering = require "jitprof.report.renumbering"
local tables = require "jitprof.base.tables"
local units = require "jitprof.units"
local verdict = require "jitprof.bundle.verdict"

local origin = {}

local VERDICTS = { "complete", "degraded", "failed" }
local SEVERITY = { complete = 1, degraded = 2, failed = 3 }
local TIMES_NOT_KEPT = {
  "this profile was loaded without its samples' times",
  "load it with bundle:profile(), leaving out `times = false`",
}
local CLOCKS_DIFFER = {
  "a perf.data has no time of day, so it shares no clock with what it was merged with",
  "filter each input by itself",
}

---@class jitprof.Origin
---@field manifest table
---@field kind string
---@field unit string
---@field event string?
---@field frequency any
---@field is_uneven boolean? its samples were taken at several frequencies
---@field start integer of the capture, by its samples' clock
---@field finish integer
---@field spans {[1]: integer, [2]: integer}[] the times that are covered
---@field realtime_offset integer? from that clock to the time of day
---@field timeless string[]? why its samples have no times, and the remedy
---@field counters string? the text of counters.csv
---@field filter string? all that were applied, for people
---@field unfiltered integer? the number of samples before those
---@field id_shifts integer[]? of a merge: what was added to the pids and tids of each input

---@param event string
---@return string
local function unit_of(event)
  if event:find "^cpu%-clock" or event:find "^task%-clock" then
    return "nanoseconds"
  elseif event:find "cycles" then
    return "cycles"
  end
  return "events"
end

---@param manifest table
---@param totals jitprof.native.Totals
---@return jitprof.Origin
function origin.of(manifest, totals)
  local function time(key)
    return field(manifest.time, "string", key) or ""
  end
  local start = math.tointeger(tonumber(time "start_monotonic_ns"))
  local finish = math.tointeger(tonumber(time "end_monotonic_ns")) or totals.last_time
  local date, event = units.parse_time(time "start"), field(manifest, "string", "event")
  return {
    manifest = manifest,
    kind = field(manifest, "string", "kind") or "on-cpu",
    unit = field(manifest, "string", "unit") or unit_of(event or ""),
    event = event,
    -- An unknown rate must differ from every other capture's, so the manifest stands in for it.
    frequency = field(manifest, "number", "frequency") or manifest,
    start = start or totals.first_time,
    finish = finish,
    spans = { { start or totals.first_time, finish } },
    realtime_offset = start and date and date - start,
    timeless = not totals.has_times and TIMES_NOT_KEPT or nil,
  }
end

---@param self jitprof.Origin
function origin.need_times(self)
  if self.timeless then
    errors.usage("no-sample-times", self.timeless[1], self.timeless[2])
  end
end

---The seconds that the profile covers. Time that several captures cover counts once.
---@param self jitprof.Origin
---@return number
function origin.seconds(self)
  local spans, covered, reached = table.move(self.spans, 1, #self.spans, 1, {}), 0, math.mininteger
  table.sort(spans, function(a, b)
    return a[1] < b[1]
  end)
  for _, span in ipairs(spans) do
    covered = covered + math.max(span[2] - math.max(span[1], reached), 0)
    reached = math.max(reached, span[2])
  end
  return covered / 1e9
end

---What a folded line counts, where a number of samples would mislead.
---@param self jitprof.Origin
---@return integer?
function origin.folded_unit(self)
  local unit = kinds.of(self).folded_unit
  if not unit and self.is_uneven then
    return 1000
  end
  return unit
end

---@param self jitprof.Origin
---@param filter jitprof.Filter
---@param wanted jitprof.native.Selection
---@param samples integer before the filter
---@return jitprof.Origin
function origin.narrow(self, filter, wanted, samples)
  local narrowed, parts = tables.copy(self), { self.filter }
  for _, key in ipairs { "pod", "pid", "thread", "from", "to", "focus", "ignore", "wait" } do
    local value = filter[key]
    if value then
      table.insert(
        parts,
        key .. " " .. (type(value) == "table" and table.concat(value, " or ") or value)
      )
    end
  end
  narrowed.filter = parts[1] and table.concat(parts, ", ")
  narrowed.unfiltered, narrowed.spans = self.unfiltered or samples, {}
  for index, span in ipairs(self.spans) do
    local from = math.max(span[1], wanted.from or 0)
    narrowed.spans[index] = { from, math.max(from, math.min(span[2], wanted.to or span[2])) }
  end
  return narrowed
end

---@param manifest table
---@param list string
---@return table[]
local function findings(manifest, list)
  local found = field(manifest, "table", list) or {}
  return table.move(found, 1, #found, 1, json.array())
end

---The manifest, without the figures that a filter has made untrue.
---@param self jitprof.Origin
---@return table
function origin.describe(self)
  if not self.filter then
    return self.manifest
  end
  local described = tables.copy(self.manifest)
  described.samples = { span_seconds = origin.seconds(self) }
  described.cpu = { accounted = field(self.manifest.cpu, "number", "accounted") }
  described.notes = findings(self.manifest, "notes")
  table.insert(described.notes, 1, {
    code = "filtered",
    message = ("shares are of the samples with %s; the verdict covers all %d"):format(
      self.filter,
      self.unfiltered
    ),
  })
  return described
end

---@param self jitprof.Origin
---@return string
local function measure(self)
  -- "cycles:ppp" is cycles, but "sched:sched_switch" is not sched.
  local what = self.kind == "event" and (self.event or "?"):gsub(":[ukhpPGH]+$", "") or self.kind
  return ("%s in %s"):format(what, self.unit)
end

---Findings that say the same thing become one: notes with one code, and reasons that differ only in
---their figures. It is worded as the first input that has it worded it.
---@param origins jitprof.Origin[]
---@param list "reasons"|"notes"
---@return table[]
local function merge_findings(origins, list)
  local merged, groups, group_of = json.array(), {}, {}
  for index, each in ipairs(origins) do
    for _, finding in ipairs(findings(origin.describe(each), list)) do
      local message = field(finding, "string", "message") or ""
      local key = (field(finding, "string", "code") or message)
        .. (list == "reasons" and message:gsub("[%d.]+", "") or "")
      local group = groups[key] or { first = index, last = 0, count = 0, messages = {} }
      groups[key] = group
      if group.last ~= index then
        group.last, group.count = index, group.count + 1
      end
      if group.first ~= index then
        group.varies = group.varies or not group.messages[message]
      elseif message ~= "" and not group.messages[message] then
        table.insert(merged, tables.copy(finding))
        group.messages[message], group_of[#merged] = true, group
      end
    end
  end
  for index, finding in ipairs(merged) do
    local group = group_of[index]
    if group.varies then
      local form = "%s (in input %d, and the like in %d more)"
      finding.message = form:format(finding.message, group.first, group.count - 1)
    elseif group.count < #origins then
      finding.message = ("%s (in %d of %d inputs)"):format(finding.message, group.count, #origins)
    end
  end
  return merged
end

---@param merged jitprof.Origin
---@param origins jitprof.Origin[]
---@return table
local function merge_manifests(merged, origins)
  local manifest = {
    source = ("%d profiles, merged"):format(#origins),
    kind = merged.kind,
    unit = merged.unit,
    event = merged.event,
    samples = { span_seconds = origin.seconds(merged) },
    inputs = json.array(),
    reasons = merge_findings(origins, "reasons"),
    notes = merge_findings(origins, "notes"),
  }
  local worst, samples = 1, 0
  for index, each in ipairs(origins) do
    manifest.inputs[index] = each.manifest
    samples = samples + (field(each.manifest, "number", "samples", "count") or 0)
    worst = math.max(worst, SEVERITY[each.manifest.verdict or "complete"] or SEVERITY.degraded)
  end
  manifest.verdict = VERDICTS[worst]
  merged.id_shifts, manifest.notes[#manifest.notes + 1] = renumbering.apply(manifest.inputs)
  for index = #manifest.notes, 1, -1 do
    if manifest.notes[index].code == "few-samples" and samples >= verdict.COARSE_SAMPLES then
      table.remove(manifest.notes, index)
    end
  end
  if merged.is_uneven and kinds.of(merged).heading == "samples" then
    table.insert(manifest.notes, {
      code = "frequencies-differ",
      message = "the sampling rates may differ, so shares are weighted, and folded stacks count "
        .. (merged.unit == "nanoseconds" and "microseconds" or merged.unit),
    })
  end
  return manifest
end

---@param origins jitprof.Origin[]
---@return jitprof.Origin
---@return integer[] shifts what to add to the times of each
function origin.merge(origins)
  local first, shifts = origins[1], {}
  local merged = tables.copy(first)
  merged.id_shifts = nil
  if #origins == 1 then
    return merged, shifts
  end
  merged.spans, merged.filter, merged.unfiltered, merged.counters = {}, nil, nil, nil
  for index, each in ipairs(origins) do
    if measure(each) ~= measure(first) then
      errors.usage(
        "profiles-differ",
        ("profile 1 is %s, and profile %d is %s"):format(measure(first), index, measure(each)),
        "merge only profiles of one kind and unit"
      )
    end
    local shares_clock = each.manifest == first.manifest
      or each.realtime_offset and first.realtime_offset
    -- Captures with no clock in common are laid end to end, so that their lengths add up.
    local shift
    if shares_clock then
      shift = (each.realtime_offset or 0) - (first.realtime_offset or 0)
    else
      shift = merged.finish - each.start
    end
    shifts[index] = shift
    if not merged.timeless then
      merged.timeless = not shares_clock and CLOCKS_DIFFER or each.timeless
    end
    merged.is_uneven = merged.is_uneven or each.is_uneven or each.frequency ~= first.frequency
    merged.start = math.min(merged.start, each.start + shift)
    merged.finish = math.max(merged.finish, each.finish + shift)
    for _, span in ipairs(each.spans) do
      table.insert(merged.spans, { span[1] + shift, span[2] + shift })
    end
  end
  -- Another machine may have booted after the first capture's, and times cannot be negative.
  local lift = merged.realtime_offset or 0
  for index, shift in ipairs(shifts) do
    shifts[index] = shift + lift
  end
  for _, span in ipairs(merged.spans) do
    span[1], span[2] = span[1] + lift, span[2] + lift
  end
  merged.start, merged.finish = merged.start + lift, merged.finish + lift
  merged.realtime_offset = merged.realtime_offset and 0
  merged.manifest = merge_manifests(merged, origins)
  return merged, shifts
end

return origin
