-- Reads a perf.data file that perf wrote, with names from what else was saved beside it.
local coverage = require "jitprof.bundle.coverage"
local errors = require "jitprof.errors"
local foreign_names = require "jitprof.bundle.foreign_names"
local json = require "jitprof.json"
local native_profile = require "jitprof.native.profile"
local native_survey = require "jitprof.native.survey"
local native_symbols = require "jitprof.native.symbols"
local profile = require "jitprof.profile"
local spelling = require "jitprof.base.spelling"

local perf_data = {}

---@class jitprof.PerfDataOptions
---@field event string? the first with samples by default
---@field map string[]? perf maps
---@field jitdump string[]?
---@field nettrace string[]?
---@field pid integer? the process that those files belong to, if it is not obvious
---@field symfs string? a folder with the recorded machine's files
---@field times boolean? as for `Bundle:profile`

---@param events jitprof.native.SurveyedEvent[]
---@param wanted string?
---@return integer
local function choose_event(events, wanted)
  local names = {}
  for index, event in ipairs(events) do
    names[index] = event.name
    if event.name == wanted or not wanted and event.count > 0 then
      return index
    end
  end
  for index, name in ipairs(names) do
    if not wanted or name:match "^[^:]*" == wanted then -- "cycles" for "cycles:ppp"
      return index
    end
  end
  local remedy = spelling.suggest(wanted, names) or ("its events are " .. table.concat(names, ", "))
  errors.usage("no-such-event", ('the file has no event "%s"'):format(wanted or "at all"), remedy)
  return 0
end

---@param events jitprof.native.SurveyedEvent[]
---@param name string
local function refuse_counts(events, name)
  for _, event in ipairs(events) do
    if event.is_sampled or event.count > 0 then
      return
    end
  end
  local message = "%s: it has counts, as from `perf stat record`, and no samples"
  errors.fail("unsupported", message:format(name), "`perf stat report` reads it")
end

---@param name string
---@return string
local function kind_of(name)
  if name:find "cycles" or name:find "^cpu%-clock" or name:find "^task%-clock" then
    return "on-cpu"
  end
  return "event"
end

---@param manifest table
---@param surveyed jitprof.native.Surveyed
---@param event jitprof.native.SurveyedEvent
---@param stacks jitprof.native.Profile
local function add_findings(manifest, surveyed, event, stacks)
  local function add(list, code, message, remedy)
    table.insert(manifest[list], { code = code, message = message, remedy = remedy or json.null })
  end
  local totals = stacks:totals()
  if surveyed.cut_off then
    local message = "perf did not finish this file, so only the part that it wrote was read"
    add("reasons", "file-cut-off", message, "copy it again, or let perf record end by itself")
  end
  if totals.lost > 0 then
    local message = ("perf lost %d records"):format(totals.lost)
    add("reasons", "samples-lost", message, "record with a lower -F, or a larger -m")
  end
  if event.has_stack_copies then
    local message = "stack copies (--call-graph dwarf) are not unwound from a file: "
      .. "only the innermost frames are shown"
    add("reasons", "stacks-incomplete", message, "record with jitprof run")
  elseif not event.has_callers then
    local remedy = "record with perf record -g, or with jitprof run"
    add("reasons", "stacks-incomplete", "the samples have no callers", remedy)
  end
  manifest.samples = {
    count = totals.all.count,
    lost = totals.lost,
    span_seconds = (totals.last_time - totals.first_time) / 1e9,
  }
  manifest.verdict = "complete"
  coverage.judge(manifest, stacks)
end

---Returns the profile, and a description with the keys of a bundle's manifest and `events`.
---@param file jitprof.File a regular file
---@param name string what messages call it
---@param options jitprof.PerfDataOptions?
---@return jitprof.Profile
---@return table
function perf_data.read(file, name, options)
  options = options or {}
  local survey <close>, problem = native_survey.take(file)
  if not survey then
    errors.fail(
      problem.code,
      ("%s: %s"):format(name, problem.message),
      "name a bundle, or a file from `perf record`"
    )
  end
  ---@cast survey -?
  local surveyed = survey:describe()
  refuse_counts(surveyed.events, name)
  local place = choose_event(surveyed.events, options.event)
  local event = surveyed.events[place]
  local manifest = {
    source = name,
    event = event.name,
    kind = kind_of(event.name),
    events = json.array(),
    commands = json.array(),
    reasons = json.array(),
    notes = json.array(),
  }
  for index, each in ipairs(surveyed.events) do
    manifest.events[index] = { name = each.name, count = each.count }
  end
  for index, each in ipairs(surveyed.processes) do
    manifest.commands[index] = { pid = each.pid, name = each.name }
  end

  local symbols <close> = native_symbols.new_table()
  local all_methods_known =
    foreign_names.load(symbols, surveyed, event.monotonic, options, manifest)
  local stacks = native_profile.load(file, symbols, {
    survey = survey,
    event = place,
    symfs = options.symfs,
    stubs = all_methods_known,
    times = options.times ~= false,
  })
  symbols:close() -- judging the stacks takes memory too
  add_findings(manifest, surveyed, event, stacks)
  return profile.wrap(stacks, manifest), manifest
end

return perf_data
