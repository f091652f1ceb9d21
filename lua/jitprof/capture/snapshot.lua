-- Profiles of a capture that is still running. Each reads only what was written since the last, so
-- its cost does not grow with the capture's age.
local by_runtime = require "jitprof.bundle.by_runtime"
local fs = require "jitprof.fs"
local native_profile = require "jitprof.native.profile"
local native_symbols = require "jitprof.native.symbols"
local profile = require "jitprof.profile"
local runtime = require "jitprof.runtime"
local segments = require "jitprof.capture.segments"
local task = require "jitprof.task"
local units = require "jitprof.units"

local snapshot = {}

local NAMES_AT_ONCE = 8 << 20 -- more than the longest row
-- A trace can only be read whole, so reading it again may take at most 1/20 of the time.
local TRACE_PATIENCE = 20
-- The table is made anew when it holds this many more bytes of rows than the segments still have.
local STALE_NAMES = 4 << 20

---@class jitprof.LiveProfiles
---@field private folder jitprof.Folder
---@field private follower jitprof.native.JournalFollower?
---@field private journal string? the file that it has got to
---@field private offset integer within that
---@field private chunks jitprof.native.Profile[] what each reading found, oldest first
---@field private reach number nanoseconds back from the end that the chunks cover
---@field private symbols jitprof.native.SymbolTable?
---@field private names_header string?
---@field private names_read table<string, integer> how far each file is in that table
---@field private trace_bytes integer
---@field private traces_due integer
local LiveProfiles = {}
LiveProfiles.__index = LiveProfiles

---@param capture_folder jitprof.Folder
---@return jitprof.LiveProfiles
function snapshot.new(capture_folder)
  return setmetatable(
    { folder = capture_folder, chunks = {}, reach = 0, traces_due = 0 },
    LiveProfiles
  )
end

---The journal's files in order, with their sizes now. The newest is measured first: once a piece
---has begun, those before it are whole.
---@private
---@return {path: string, size: integer}[]
function LiveProfiles:journals()
  local paths, found = segments.paths(self.folder, "journal"), {}
  for index = #paths, 1, -1 do
    local size = assert(fs.stat(paths[index])).size
    if size > 0 then
      table.insert(found, 1, { path = paths[index], size = size })
    end
  end
  return found
end

---@private
function LiveProfiles:read_new_names()
  for _, path in ipairs(segments.paths(self.folder, "names")) do
    local log <close> = assert(fs.open(path))
    local offset = self.names_read[path] or 0
    local rows = (log:read(NAMES_AT_ONCE, offset) or ""):match "^.*\n"
    while rows do
      self.names_header = self.names_header or rows:match "^.-\n"
      local part <close> = fs.temporary()
      part:write((offset > 0 and self.names_header or "") .. rows)
      part:rewind()
      self.symbols:load(part)
      offset = offset + #rows
      rows = (log:read(NAMES_AT_ONCE, offset) or ""):match "^.*\n"
    end
    self.names_read[path] = offset
  end
end

---@private
---@return boolean
function LiveProfiles:holds_many_stale_names()
  local excess = 0
  for path, bytes in pairs(self.names_read) do
    excess = excess + (fs.stat(path) and -bytes or bytes)
  end
  return excess > STALE_NAMES
end

---@private
---@param lists table<string, any[]>
function LiveProfiles:read_names(lists)
  local bytes, started = 0, task.now()
  for format in pairs(runtime.trace_formats()) do
    for _, entry in ipairs(lists[format .. " files"]) do
      bytes = bytes + (fs.stat(self.folder:file(entry.name)) or { size = 0 }).size
    end
  end
  local has_traces = bytes == self.trace_bytes or started < self.traces_due
  if self.symbols and has_traces and not self:holds_many_stale_names() then
    return self:read_new_names()
  end
  local _ <close> = self.symbols
  self.symbols, self.names_read = native_symbols.new_table(), {}
  self:read_new_names()
  -- A trace that is still being written is cut off, which is no fault yet.
  for format, traces in pairs(runtime.trace_formats()) do
    traces.load(self.folder, lists[format .. " files"], self.symbols, {})
  end
  self.trace_bytes, self.traces_due = bytes, started + (task.now() - started) * TRACE_PATIENCE
end

---@private
---@param before number
function LiveProfiles:drop_chunks(before)
  local kept = {}
  for _, chunk in ipairs(self.chunks) do
    if chunk:totals().last_time < before then
      chunk:close()
    else
      table.insert(kept, chunk)
    end
  end
  self.chunks = kept
end

---@private
---@param history jitprof.History
---@param finish integer
---@param reach number
function LiveProfiles:catch_up(history, finish, reach)
  local sampling = history.facts.sampling
  local journals, is_continuous = self:journals(), false
  self:read_names(history.lists)
  for _, journal in ipairs(journals) do
    is_continuous = is_continuous or journal.path == self.journal
  end
  if reach > self.reach or not is_continuous then
    self:drop_chunks(math.huge)
    self.journal = ""
    self.reach = math.max(reach, self.reach)
  end
  local since = math.floor(math.max(finish - self.reach, 0))
  for _, journal in ipairs(journals) do
    if journal.path > self.journal then -- Each segment stands alone, so start a new follower.
      local _ <close> = self.follower
      self.follower, self.journal, self.offset = native_profile.new_follower(), journal.path, 0
    end
    if journal.path == self.journal then
      local file <close> = assert(fs.open(journal.path))
      local chunk, offset = self.follower:read(file, self.symbols, {
        offset = self.offset,
        size = journal.size,
        since = since,
        kind = history.facts.kind,
        lines = sampling.lines,
      })
      table.insert(self.chunks, chunk)
      self.offset = offset
    end
  end
  self:drop_chunks(math.max(since, 1))
end

---@param last number? seconds
---@param written_to integer the time up to which the journal is whole, while sampling goes on
---@return jitprof.Profile
---@return {reasons: table[], notes: table[]}
function LiveProfiles:take(last, written_to)
  local history = self.folder:history()
  local facts, clock = history.facts, history.facts.clock
  local finish = clock.finish or math.max(written_to, clock.start)
  local reach = math.min(last or math.huge, facts.sampling.keep_last_seconds or math.huge) * 1e9
  self:catch_up(history, finish, reach)

  local start, stacks = math.floor(math.max(finish - reach, clock.start)), native_profile.new(true)
  for _, chunk in ipairs(self.chunks) do
    stacks:add(chunk, { by_time = true, from = start, to = finish + 1 })
  end
  by_runtime.add_blames(history, stacks)
  local findings = { reasons = history.lists.reasons, notes = history.lists.notes }
  local described = {
    time = {
      start = units.format_time(start + clock.realtime_offset),
      start_monotonic_ns = tostring(start),
      end_monotonic_ns = tostring(finish),
    },
    samples = { span_seconds = (finish - start) / 1e9 },
    reasons = findings.reasons,
    notes = findings.notes,
  }
  for key in ("target kind unit event frequency sampling"):gmatch "%S+" do
    described[key] = facts[key]
  end
  return profile.wrap(stacks, described), findings
end

function LiveProfiles:close()
  local _ <close> = self.follower
  local _ <close> = self.symbols
  self:drop_chunks(math.huge)
end
LiveProfiles.__close = LiveProfiles.close

return snapshot
