-- The rolling window of --keep-last. The journal is written in pieces; of a piece that has left the
-- window, only what it says about threads and mappings is kept.
local folder = require "jitprof.capture.folder"
local fs = require "jitprof.fs"
local native_profile = require "jitprof.native.profile"
local task = require "jitprof.task"

local window = {}

local PIECES_IN_WINDOW = 4
local SHORTEST_PIECE = 1e9
-- Sealing starts the window at a reading of the counters, which may be this much earlier.
local MARGIN = 2e9
local PAST = folder.WORKING .. "/piece-000000000.data"

---@param number integer
---@return string
local function piece(number)
  return ("%s/piece-%09d.data"):format(folder.WORKING, number)
end

window.FIRST_PIECE = piece(1)

---@class jitprof.Window
---@field private folder jitprof.Folder
---@field private recorder jitprof.native.Recorder
---@field private length number nanoseconds
---@field private began table<integer, integer> when each piece was asked for
---@field private oldest integer
---@field private newest integer
local Window = {}
Window.__index = Window

---@param capture_folder jitprof.Folder
---@param recorder jitprof.native.Recorder
---@param seconds number
---@return jitprof.Window
function window.new(capture_folder, recorder, seconds)
  return setmetatable({
    folder = capture_folder,
    recorder = recorder,
    length = seconds * 1e9,
    began = { task.now() },
    oldest = 1,
    newest = 1,
  }, Window)
end

---@param to string
---@param from string
---@param cutoff integer
local function append(to, from, cutoff)
  local source <close> = assert(fs.open(from))
  local joined <close> = fs.open(to, "r+") or assert(fs.open(to, "x"))
  -- A piece may have been made and never begun.
  if source:stat().size > 0 then
    native_profile.append_journal(joined, source, cutoff)
  end
end

---@param status jitprof.native.RecorderStatus
function Window:slide(status)
  local now = task.now()
  if status.journal_count < self.newest then
    return
  end
  while self.oldest < self.newest and self.began[self.oldest + 1] < now - self.length - MARGIN do
    local expired = self.folder:file(piece(self.oldest))
    append(self.folder:file(PAST), expired, math.maxinteger)
    fs.remove(expired)
    self.began[self.oldest], self.oldest = nil, self.oldest + 1
  end
  if now - self.began[self.newest] > math.max(self.length / PIECES_IN_WINDOW, SHORTEST_PIECE) then
    self.newest = self.newest + 1
    self.began[self.newest] = now
    local next_piece <close> = assert(fs.open(self.folder:file(piece(self.newest)), "x"))
    self.recorder:switch_journal(next_piece)
  end
end

---Makes perf.data from the pieces, with the samples from the time `cutoff` on.
---@param capture_folder jitprof.Folder
---@param cutoff integer
function window.join(capture_folder, cutoff)
  local journal, working = capture_folder:file "perf.data", capture_folder:file(folder.WORKING)
  fs.remove(journal)
  for _, name in ipairs(assert(fs.list(working))) do
    if name:find "^piece%-%d+%.data$" then
      append(journal, working .. "/" .. name, cutoff)
    end
  end
end

return window
