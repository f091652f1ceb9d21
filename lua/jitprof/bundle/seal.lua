-- Turns a capture's folder into a bundle. It reads nothing else, so it serves `recover` too.
local console = require "jitprof.base.console"
local counters = require "jitprof.capture.counters"
local errors = require "jitprof.errors"
local evidence = require "jitprof.capture.evidence"
local folder = require "jitprof.capture.folder"
local fs = require "jitprof.fs"
local json = require "jitprof.json"
local manifest = require "jitprof.bundle.manifest"
local native_profile = require "jitprof.native.profile"
local native_symbols = require "jitprof.native.symbols"
local origin = require "jitprof.report.origin"
local processes = require "jitprof.bundle.processes"
local profile = require "jitprof.profile"
local report_page = require "jitprof.report.report_page"
local runtime = require "jitprof.runtime"
local segments = require "jitprof.capture.segments"
local sums = require "jitprof.bundle.sums"
local units = require "jitprof.units"

local seal = {}

-- Nanoseconds between readings of the CPU counters. It must equal the constant of the same name in
-- core/capture/recorder_thread.c.
local USAGE_INTERVAL = 250000000

local COUNTERS_LIMIT = 1 << 30
local NO_SAMPLES = { first_time = 0, last_time = 0 }
local NO_REPORT = "The bundle has no %s (%s); `jitprof report --format %s` makes one."
local KIB_FOR_SUMS = 64
local MADE_BY_SEALING = { "manifest.json", "symbols.tsv", "counters.csv" }

---@class jitprof.Sealed
---@field path string
---@field manifest table
---@field profile jitprof.Profile? nil when sampling never started
---@field has_page boolean? whether report.html could be written

---@class jitprof.Measured
---@field totals jitprof.native.Totals
---@field stacks jitprof.native.Profile
---@field processes table[]
---@field readings jitprof.Reading[]

---@param capture_folder jitprof.Folder
local function thin_journal(capture_folder)
  local path = capture_folder:file(folder.WORKING .. "/thinned.data")
  local _, problem = errors.attempt(function()
    local whole <close> = assert(fs.open(capture_folder:file "perf.data"))
    local thinned <close> = assert(fs.open(path, "w"))
    native_profile.thin_journal(thinned, whole)
    thinned:sync()
    fs.rename(path, capture_folder:file "perf.data")
  end)
  if problem then -- Keep the whole journal instead, for example on a full disk.
    fs.remove(path)
  end
end

---Names the samples, and keeps of all the names only those that were needed.
---@param capture_folder jitprof.Folder
---@param history jitprof.History
---@return jitprof.native.Profile
---@return jitprof.Measured
local function resolve(capture_folder, history)
  local clock, keep_last = history.facts.clock, history.facts.sampling.keep_last_seconds
  local readings = counters.read(capture_folder, clock, keep_last)
  if keep_last then
    -- The first reading comes just after the start, and the samples between them must stay.
    if readings[1] and readings[1].time - clock.start >= USAGE_INTERVAL then
      clock.start = readings[1].time
    end
    segments.join(capture_folder, clock.start)
  else
    local writable <close> = assert(fs.open(capture_folder:file "perf.data", "r+"))
    native_profile.trim_journal(writable)
  end
  if history.facts.is_segment then
    thin_journal(capture_folder)
  end
  counters.write_csv(capture_folder, readings, clock, history.lists.counters)

  local symbols <close> = native_symbols.new_table()
  for _, path in ipairs(segments.paths(capture_folder, "names")) do
    local names <close> = assert(fs.open(path))
    if names:stat().size > 0 then
      symbols:load(names)
    end
  end
  local sampling, lists = history.facts.sampling, history.lists
  for format, traces in pairs(runtime.trace_formats()) do
    if traces.load(capture_folder, lists[format .. " files"], symbols, lists.reasons) then
      sampling.all_methods_known = true
    end
  end

  local first, last = readings[1], readings[#readings]
  local journal <close> = assert(fs.open(capture_folder:file "perf.data", "r"))
  local stacks = native_profile.load(journal, symbols, {
    bracket_from = first and first.time,
    bracket_to = last and last.time,
    timeline_start = clock.start,
    kind = history.facts.kind,
    lines = sampling.lines,
    stubs = sampling.all_methods_known,
  })

  local hits <close> = assert(fs.open(capture_folder:file "symbols.tsv", "w"))
  symbols:write_hits(hits)
  if not history.facts.is_segment then
    local directory <close> = assert(fs.open(capture_folder.path, "r"))
    symbols:write_perf_maps(directory)
  end

  return stacks,
    {
      totals = stacks:totals(),
      stacks = stacks,
      readings = readings,
      processes = processes.describe(capture_folder, history.facts, stacks),
    }
end

---@param stacks jitprof.native.Profile
---@param lists table<string, any[]>
local function note_shares(stacks, lists)
  for _, wanted in ipairs(lists.shares) do
    local share = 0
    for _, row in ipairs(profile.wrap(stacks):top()) do
      for _, prefix in ipairs(wanted.prefixes) do
        if row.name:sub(1, #prefix) == prefix then
          share = share + row.self
          break
        end
      end
    end
    local message = wanted.message:gsub("%%s", function()
      return units.percent(share)
    end)
    table.insert(lists.notes, { code = wanted.code, message = message })
  end
end

---@param root string
---@param prefix string
---@param names string[]
---@return string[]
local function list_files(root, prefix, names)
  for _, name in ipairs(assert(fs.list(root .. "/" .. prefix))) do
    local path = prefix .. name
    local kind = assert(fs.lstat(root .. "/" .. path)).type
    if kind == "directory" and path ~= folder.WORKING then
      list_files(root, path .. "/", names)
    elseif kind == "file" and path ~= sums.FILE then
      table.insert(names, path)
    end
  end
  return names
end

---@param path string
local function write_sums(path)
  local lines = list_files(path, "", {})
  table.sort(lines)
  for index, name in ipairs(lines) do
    lines[index] = ("%s  %s\n"):format(fs.sha256(path .. "/" .. name), name)
  end
  fs.replace(path .. "/" .. sums.FILE, table.concat(lines))
end

---Writes a report, or says why it cannot. A report can be made again from the other files, so its
---failure must not stop the sealing. Disk space for SHA256SUMS is held back meanwhile.
---@param path string
---@param name string
---@param format string
---@param write fun(file: string)
---@return boolean is_written
local function add_report(path, name, format, write)
  local file, room = path .. "/" .. name, ("%s/%s/room"):format(path, folder.WORKING)
  local is_written, problem = errors.try(function()
    fs.write(room, ("\0"):rep(1024):rep(KIB_FOR_SUMS))
    write(file)
  end)
  errors.attempt(fs.remove, room)
  if not is_written then
    errors.attempt(fs.remove, file)
    console.say(NO_REPORT:format(name, errors.describe(problem), format))
  end
  return is_written
end

---@param path string
---@param described table
---@param loaded jitprof.Profile?
---@return boolean is_written
local function write_page(path, described, loaded)
  return add_report(path, "report.html", "html", function(file)
    local stacks = loaded and profile.stacks_of(loaded)
    local source = origin.of(described, stacks and stacks:totals() or NO_SAMPLES)
    source.counters = fs.read(path .. "/counters.csv", COUNTERS_LIMIT)
    -- The page does not know where its bundle will be, so its commands are for that folder.
    local view = { way = { inputs = { "." }, is_portable = true } }
    fs.write(file, report_page.format(source, loaded, view))
  end)
end

---@param capture_folder jitprof.Folder
---@return jitprof.Sealed
function seal.seal(capture_folder)
  capture_folder:release_reserve()
  evidence.record_after(capture_folder)
  local history, path = capture_folder:history(), capture_folder.path
  local stacks, measured
  for format, traces in pairs(runtime.trace_formats()) do
    traces.redact(capture_folder, history.lists[format .. " files"])
  end
  if history.facts.clock then
    stacks, measured = resolve(capture_folder, history)
    note_shares(stacks, history.lists)
  elseif fs.lstat(path .. "/perf.data") then
    fs.remove(path .. "/perf.data")
  end
  local described = manifest.build(history, measured)
  fs.write(path .. "/manifest.json", json.encode(described, { pretty = true }) .. "\n")
  local loaded = stacks and profile.wrap(stacks, described)
  -- Few segments of a continuous recording are ever looked at, so they get no reports.
  local wants_reports = not history.facts.is_segment
  local has_page = wants_reports and write_page(path, described, loaded)
  if loaded and wants_reports then
    add_report(path, "profile.pb.gz", "pprof", function(file)
      local output <close> = assert(fs.open(file, "w"))
      loaded:write_pprof(output)
    end)
  end
  -- Sync a segment's files, so that they survive a power cut. Their sources are deleted next.
  if history.facts.is_segment and stacks then
    for _, name in ipairs(MADE_BY_SEALING) do
      local file <close> = assert(fs.open(path .. "/" .. name))
      file:sync()
    end
  end
  write_sums(path)
  capture_folder:remove_working_files()
  return {
    path = path,
    manifest = described,
    has_page = has_page,
    profile = loaded,
  }
end

return seal
