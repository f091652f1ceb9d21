-- The perf maps, jitdumps and traces that someone saved along with a perf.data.
local errors = require "jitprof.errors"
local feed = require "jitprof.native.feed"
local fs = require "jitprof.fs"
local runtime = require "jitprof.runtime"

local foreign_names = {}

-- The latest time at which a record may have been written. With this value the records have no
-- order, so an address with two names is ambiguous.
local NEVER = math.maxinteger
local FORMATS = "--map takes a perf-PID.map, --jitdump a jit-PID.dump, and --nettrace a .nettrace"

---@class jitprof.ForeignNames
---@field symbols jitprof.native.SymbolTable
---@field surveyed jitprof.native.Surveyed
---@field monotonic boolean
---@field pid integer?
---@field manifest table
---@field open fun(path: string): jitprof.File
---@field owner_of function
---@field note_other_clock function

---@param case jitprof.ForeignNames
---@param code string
---@param message string
---@param remedy string?
local function note(case, code, message, remedy)
  table.insert(case.manifest.notes, { code = code, message = message, remedy = remedy })
end

---Finds the sampled process that a symbol file belongs to. The pid in the file's name is only a
---hint, because a process in a container has another pid than the one that perf recorded.
---@param case jitprof.ForeignNames
---@param path string
---@param own_pid integer?
---@param trait string what the survey must have found in the process
---@return integer?
local function owner_of(case, path, own_pid, trait)
  local fitting, choices = {}, {}
  for _, process in ipairs(case.surveyed.processes) do
    if process.pid == case.pid or not case.pid and process.pid == own_pid and process[trait] then
      return process.pid
    elseif process[trait] then
      table.insert(fitting, process.pid)
      table.insert(
        choices,
        ("--pid %d (%s, %d samples)"):format(process.pid, process.name or "?", process.samples)
      )
    end
  end
  if case.pid or #fitting > 1 then
    local message
    if case.pid then
      message = ("the file has no samples of pid %d"):format(case.pid)
    else
      message = path .. " could belong to several processes"
    end
    errors.usage("ambiguous-target", message, table.concat(choices, "\n  "))
  elseif #fitting == 0 then
    note(case, "symbol-file-unused", path .. " fits none of the sampled processes", "--pid N")
  end
  return fitting[1]
end

---@param path string
---@return jitprof.File
local function open(path)
  local file, problem = fs.open_regular(path)
  if not file then
    errors.usage("no-such-file", assert(problem).message, "check the file's name")
  end
  return file --[[@as jitprof.File]]
end

---@param case jitprof.ForeignNames
---@param path string
local function note_other_clock(case, path)
  local message = "%s uses a different clock from the samples, so names are matched by "
    .. "address alone, and an address that was reused is [ambiguous]"
  note(case, "clocks-differ", message:format(path), "perf record -k CLOCK_MONOTONIC")
end

---@param case jitprof.ForeignNames
---@param format "perf-map"|"jitdump"
---@param path string
local function add_file(case, format, path)
  local file <close> = open(path)
  local pid =
    owner_of(case, path, math.tointeger(tonumber(path:match "%-(%d+)%.%a+$")), "generates_code")
  local log <close> = fs.temporary()
  feed.start_log(log)
  local reader <close> =
    feed.open(format, log, { pid = pid or 1, not_before = not case.monotonic and NEVER or nil })
  repeat
    local more = reader:read(file, 0, NEVER)
  until not more
  local whole = reader:counts().records
  reader:finish()
  local counts = reader:counts()
  if counts.records == 0 and counts.unreadable > 0 then
    errors.usage("wrong-format", ("%s is not a %s"):format(path, (format:gsub("%-", " "))), FORMATS)
  end
  case.manifest.symbol_files = case.manifest.symbol_files or {}
  table.insert(
    case.manifest.symbol_files,
    { path = path, records = counts.records, unreadable = counts.unreadable }
  )
  if counts.untimed then
    note_other_clock(case, path)
  end
  if counts.unreadable > 0 then
    note(
      case,
      "symbol-records-unreadable",
      ("%d records of %s could not be read"):format(counts.unreadable, path)
    )
  elseif counts.records > whole then
    note(
      case,
      "symbol-file-cut-off",
      ("the last line of %s has no newline, so its name may be cut short"):format(path)
    )
  end
  if pid then
    log:rewind()
    case.symbols:load(log)
  end
end

---Adds the files that `options` name to `symbols`, and findings about them to `manifest`.
---@param symbols jitprof.native.SymbolTable
---@param surveyed jitprof.native.Surveyed
---@param monotonic boolean
---@param options jitprof.PerfDataOptions
---@param manifest table
---@return boolean all_methods_known
function foreign_names.load(symbols, surveyed, monotonic, options, manifest)
  local case = {
    symbols = symbols,
    surveyed = surveyed,
    monotonic = monotonic,
    pid = options.pid,
    manifest = manifest,
    open = open,
    owner_of = owner_of,
    note_other_clock = note_other_clock,
  }
  for _, path in ipairs(options.map or {}) do
    add_file(case, "perf-map", path)
  end
  for _, path in ipairs(options.jitdump or {}) do
    add_file(case, "jitdump", path)
  end
  local all_methods_known = false
  for format, traces in pairs(runtime.trace_formats()) do
    if #(options[format] or {}) > 0 and traces.load_foreign(case, options[format]) then
      all_methods_known = true
    end
  end
  return all_methods_known
end

return foreign_names
