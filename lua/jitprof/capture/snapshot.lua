-- Profiles of a capture that is still running. Each reads only what was written since the last, so
-- its cost does not grow with the capture's age.
local folder = require "jitprof.capture.folder"
local fs = require "jitprof.fs"
local native_profile = require "jitprof.native.profile"
local native_symbols = require "jitprof.native.symbols"
local profile = require "jitprof.profile"
local task = require "jitprof.task"
local traces = require "jitprof.runtime.dotnet.traces"
local units = require "jitprof.units"

local snapshot = {}

-- The capture thread writes its files each second from the start, and takes a moment to do so.
local FLUSH_INTERVAL, FLUSH_TIME = 1000000000, 100000000
local NAMES_AT_ONCE = 8 << 20 -- more than the longest row
-- .NET's traces can only be read whole, so that may take one part in this many of the time.
local TRACE_PATIENCE = 20

---@class jitprof.LiveProfiles
---@field private folder jitprof.Folder
---@field private follower jitprof.native.JournalFollower?
---@field private journal string? the file that it has got to
---@field private offset integer within that
---@field private chunks jitprof.native.Profile[] what each reading found, oldest first
---@field private reach number nanoseconds back from the end that the chunks cover
---@field private symbols jitprof.native.SymbolTable?
---@field private names_header string?
---@field private names_offset integer
---@field private trace_bytes integer
---@field private traces_due integer
local LiveProfiles = {}
LiveProfiles.__index = LiveProfiles

---@param capture_folder jitprof.Folder
---@return jitprof.LiveProfiles
function snapshot.new(capture_folder)
  return setmetatable({ folder = capture_folder, chunks = {}, reach = 0 }, LiveProfiles)
end

---The journal's files in order, with their sizes now. The newest is measured first: once a piece
---has begun, those before it are whole.
---@private
---@param is_in_pieces boolean
---@return {path: string, size: integer}[]
function LiveProfiles:journals(is_in_pieces)
  local working, found = self.folder:file(folder.WORKING), {}
  local names = is_in_pieces and assert(fs.list(working)) or {}
  for index = #names, 1, -1 do
    local path = working .. "/" .. names[index]
    local size = names[index]:find "^piece%-%d+%.data$" and assert(fs.stat(path)).size or 0
    if size > 0 then
      table.insert(found, 1, { path = path, size = size })
    end
  end
  local whole = self.folder:file "perf.data"
  return is_in_pieces and found or { { path = whole, size = assert(fs.stat(whole)).size } }
end

---@private
function LiveProfiles:read_new_names()
  local log <close> = assert(fs.open(self.folder:file(folder.NAMES)))
  while true do
    local rows = (log:read(NAMES_AT_ONCE, self.names_offset) or ""):match "^.*\n"
    if not rows then
      return
    end
    local part <close> = fs.temporary()
    part:write((self.names_header or "") .. rows)
    part:rewind()
    self.symbols:load(part)
    self.names_header = self.names_header or rows:match "^.-\n"
    self.names_offset = self.names_offset + #rows
  end
end

---@private
---@param files jitprof.TraceFile[]
function LiveProfiles:read_names(files)
  local bytes, started = 0, task.now()
  for _, entry in ipairs(files) do
    bytes = bytes + (fs.stat(self.folder:file(entry.name)) or { size = 0 }).size
  end
  if self.symbols and (bytes == self.trace_bytes or started < self.traces_due) then
    return self:read_new_names()
  end
  local _ <close> = self.symbols
  self.symbols, self.names_header, self.names_offset = native_symbols.new_table(), nil, 0
  self:read_new_names()
  -- A trace that is still being written is cut off, which is no fault yet.
  traces.load(self.folder, files, self.symbols, {})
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
  local journals, is_continuous = self:journals(sampling.keep_last_seconds ~= nil), false
  self:read_names(history.lists.traces)
  for _, journal in ipairs(journals) do
    is_continuous = is_continuous or journal.path == self.journal
  end
  if reach > self.reach or not is_continuous then
    local _ <close> = self.follower
    self:drop_chunks(math.huge)
    self.follower, self.journal, self.offset = native_profile.new_follower(), "", 0
    self.reach = math.max(reach, self.reach)
  end
  local since = math.floor(math.max(finish - self.reach, 0))
  for _, journal in ipairs(journals) do
    if journal.path >= self.journal then
      local file <close> = assert(fs.open(journal.path))
      local chunk, offset = self.follower:read(file, self.symbols, {
        offset = journal.path == self.journal and self.offset or 0,
        size = journal.size,
        since = since,
        lines = sampling.lines,
      })
      table.insert(self.chunks, chunk)
      self.journal, self.offset = journal.path, offset
    end
  end
  self:drop_chunks(math.max(since, 1))
end

---@param last number? seconds
---@return jitprof.Profile
---@return {reasons: table[], notes: table[]}
function LiveProfiles:take(last)
  local history = self.folder:history()
  local facts, clock = history.facts, history.facts.clock
  local flushes = math.max(task.now() - FLUSH_TIME - clock.start, 0) // FLUSH_INTERVAL
  local finish = clock.finish or clock.start + flushes * FLUSH_INTERVAL
  local reach = math.min(last or math.huge, facts.sampling.keep_last_seconds or math.huge) * 1e9
  self:catch_up(history, finish, reach)

  local start, stacks = math.floor(math.max(finish - reach, clock.start)), native_profile.new(true)
  for _, chunk in ipairs(self.chunks) do
    stacks:add(chunk, { by_time = true, from = start, to = finish + 1 })
  end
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
