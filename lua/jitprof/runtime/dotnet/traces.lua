-- Reads .NET traces into a table of names, and says what they lack.
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local nettrace = require "jitprof.native.nettrace"

local traces = { format = "nettrace" }

local SAME_RUN_NS = 3600 * 1000000000

---@class jitprof.TraceFile
---@field name string within the capture's folder
---@field pid integer
---@field clock_offset integer

---What is wrong with a trace that has been read, if anything.
---@param name string
---@param trace jitprof.native.Trace
---@param problem jitprof.Error?
---@return {code: string, message: string, remedy: string?}?
function traces.fault(name, trace, problem)
  if problem then
    return { code = "trace-unreadable", message = ("%s: %s"):format(name, problem.message) }
  elseif trace.lost > 0 then
    local message = ("%s lacks %d events that did not fit in the runtime's buffer"):format(
      name,
      trace.lost
    )
    return { code = "trace-gapped", message = message, remedy = "a larger --buffer" }
  elseif not trace.ended then
    return {
      code = "trace-cut-off",
      message = name .. " is cut off, so the newest methods may have no names",
    }
  end
end

---Removes the command line and the build machines' folders from a capture's traces.
---@param capture_folder jitprof.Folder
---@param files jitprof.TraceFile[]
function traces.redact(capture_folder, files)
  for _, entry in ipairs(files) do
    local path = capture_folder:file(entry.name)
    if fs.lstat(path) then
      local file <close> = assert(fs.open(path, "r+"))
      nettrace.redact(file)
    end
  end
end

---Adds the traces of a capture to `symbols`, and their faults to `reasons`.
---@param capture_folder jitprof.Folder
---@param files jitprof.TraceFile[]
---@param symbols jitprof.native.SymbolTable
---@param reasons table[]
---@return boolean complete whether every method of each traced process is known
function traces.load(capture_folder, files, symbols, reasons)
  local by_pid, all_listed, faults = {}, true, #reasons
  for _, entry in ipairs(files) do
    if fs.lstat(capture_folder:file(entry.name)) then
      by_pid[entry.pid] = by_pid[entry.pid] or {}
      table.insert(by_pid[entry.pid], entry)
    end
  end
  for _, entries in pairs(by_pid) do
    local methods <close> = nettrace.new_methods()
    local has_rundown = false
    for _, entry in ipairs(entries) do
      local file <close> = assert(fs.open(capture_folder:file(entry.name)))
      local trace, problem = methods:read(file)
      has_rundown = has_rundown or trace.has_rundown
      reasons[#reasons + 1] = traces.fault(entry.name, trace, problem)
    end
    methods:add_to(symbols, entries[1])
    all_listed = all_listed and has_rundown
  end
  return next(by_pid) ~= nil and all_listed and #reasons == faults
end

---Adds traces that someone saved along with a perf.data.
---@param case jitprof.ForeignNames
---@param paths string[]
---@return boolean complete
function traces.load_foreign(case, paths)
  local methods <close> = nettrace.new_methods()
  local complete, has_rundown, same_clock, own_pid = true, false, case.monotonic, nil
  for _, path in ipairs(paths) do
    local file <close> = case.open(path)
    local trace, problem = methods:read(file)
    if problem and trace.method_events == 0 then
      errors.fail(
        problem.code,
        ("%s: %s"):format(path, problem.message),
        "take it with `dotnet-trace collect`"
      )
    end
    local fault = traces.fault(path, trace, problem)
    case.manifest.reasons[#case.manifest.reasons + 1] = fault
    complete, has_rundown, own_pid =
      complete and not fault, has_rundown or trace.has_rundown, trace.pid
    same_clock = same_clock
      and trace.start - case.surveyed.last_time < SAME_RUN_NS
      and case.surveyed.first_time - trace.last_event < SAME_RUN_NS
  end
  local pid = case:owner_of(paths[1], own_pid, "runs_dotnet")
  if pid and not same_clock then
    case:note_other_clock(paths[1])
  end
  if pid then
    methods:add_to(case.symbols, { pid = pid, timeless = not same_clock })
  end
  return pid ~= nil and complete and has_rundown
end

return traces
