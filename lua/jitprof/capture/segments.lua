-- The segments in a capture's folder. An ordinary capture has one. With --keep-last the recorder
-- cuts a new one every so often, and those that have left the window are deleted whole.
local feed = require "jitprof.native.feed"
local folder = require "jitprof.capture.folder"
local fs = require "jitprof.fs"
local native_profile = require "jitprof.native.profile"
local task = require "jitprof.task"

local segments = {}

local FOLLOW_SIZE = 1 << 20

local PIECES_IN_WINDOW = 4
local SHORTEST_PIECE = 1e9
-- Sealing starts the window at a reading of the counters, which may be this much earlier.
local MARGIN = 2e9
local FILE_LIMIT = 1 << 30

---@alias jitprof.SegmentFile "journal"|"names"|"usage"|"processes"|"counters"

-- Each kind's file in an ordinary capture, and its ending in a numbered piece.
local FILES = {
  journal = { "perf.data", "data" },
  names = { folder.NAMES, "names" },
  usage = { folder.WORKING .. "/usage.csv", "usage" },
  processes = { folder.WORKING .. "/processes.csv", "processes" },
  counters = { folder.WORKING .. "/counters.log", "counters" },
}

---@param capture_folder jitprof.Folder
---@param kind jitprof.SegmentFile
---@param piece integer?
---@return string
local function path_of(capture_folder, kind, piece)
  if piece then
    return capture_folder:file(("%s/piece-%09d.%s"):format(folder.WORKING, piece, FILES[kind][2]))
  end
  return capture_folder:file(FILES[kind][1])
end

---The file of this kind that is being written now.
---@param capture_folder jitprof.Folder
---@param kind jitprof.SegmentFile
---@return string
function segments.newest(capture_folder, kind)
  return path_of(capture_folder, kind, capture_folder.piece)
end

---Returns a function that gives the whole lines which a log has gained since its last call.
---@param capture_folder jitprof.Folder
---@param kind jitprof.SegmentFile
---@return fun(): string
function segments.follow(capture_folder, kind)
  local path, offset = "", 0
  return function()
    if path ~= segments.newest(capture_folder, kind) then
      path, offset = segments.newest(capture_folder, kind), 0
    end
    local log <close> = fs.open(path)
    local rows = (log and log:read(FOLLOW_SIZE, offset) or ""):match "^.*\n" or ""
    offset = offset + #rows
    return rows
  end
end

---@param capture_folder jitprof.Folder
---@param kind jitprof.SegmentFile
---@return string[] oldest first
function segments.paths(capture_folder, kind)
  local paths, working = {}, capture_folder:file(folder.WORKING)
  for _, name in ipairs(assert(fs.list(working))) do
    if name:match "^piece%-%d+%.(%a+)$" == FILES[kind][2] then
      table.insert(paths, working .. "/" .. name)
    end
  end
  -- Add the unnumbered file, which holds a recipe's own names even if there are pieces. Leave out
  -- a perf.data beside pieces, since sealing joined it from them.
  local whole = path_of(capture_folder, kind)
  if fs.stat(whole) and (kind ~= "journal" or not paths[1]) then
    table.insert(paths, 1, whole)
  end
  return paths
end

---The text of all files of one kind.
---@param capture_folder jitprof.Folder
---@param kind jitprof.SegmentFile
---@return string
function segments.read(capture_folder, kind)
  local texts = {}
  for index, path in ipairs(segments.paths(capture_folder, kind)) do
    texts[index] = fs.read(path, FILE_LIMIT) or ""
  end
  return table.concat(texts)
end

---Makes the files of the folder's newest segment, and has `use` hand them to the recorder.
---@generic A, B
---@param capture_folder jitprof.Folder
---@param use fun(files: jitprof.native.SegmentFiles): A, B?
---@return A
---@return B
function segments.create(capture_folder, use)
  local reserve <close> = assert(fs.open(capture_folder:file(folder.RESERVE), "a"))
  local names <close> = assert(fs.open(segments.newest(capture_folder, "names"), "a"))
  local usage <close> = assert(fs.open(segments.newest(capture_folder, "usage"), "a"))
  local processes <close> = assert(fs.open(segments.newest(capture_folder, "processes"), "a"))
  if capture_folder.piece then
    feed.start_log(names)
  end
  local journal <close> = assert(fs.open(segments.newest(capture_folder, "journal"), "x"))
  return use {
    journal = journal,
    names = names,
    usage = usage,
    processes = processes,
    reserve = reserve,
  }
end

---@class jitprof.Window
---@field private folder jitprof.Folder
---@field private length number nanoseconds
---@field private began table<integer, integer> by when each piece had begun
---@field private oldest integer
local Window = {}
Window.__index = Window

---Call it before the folder's first segment is made.
---@param capture_folder jitprof.Folder
---@param seconds number
---@return jitprof.Window
function segments.window(capture_folder, seconds)
  capture_folder.piece = 1
  return setmetatable(
    { folder = capture_folder, length = seconds * 1e9, began = {}, oldest = 1 },
    Window
  )
end

---@param recorder jitprof.native.Recorder
---@param status jitprof.native.RecorderStatus
function Window:slide(recorder, status)
  local now, newest = task.now(), self.folder.piece --[[@as integer]]
  if status.segment_count < newest then
    return
  end
  self.began[newest] = self.began[newest] or now
  while self.oldest < newest and self.began[self.oldest + 1] < now - self.length - MARGIN do
    -- The samples go first, so that none is left without its names.
    fs.remove(path_of(self.folder, "journal", self.oldest))
    for kind in pairs(FILES) do
      fs.remove(path_of(self.folder, kind, self.oldest))
    end
    self.began[self.oldest], self.oldest = nil, self.oldest + 1
  end
  if now - self.began[newest] > math.max(self.length / PIECES_IN_WINDOW, SHORTEST_PIECE) then
    self.folder.piece = newest + 1
    segments.create(self.folder, function(files)
      return recorder:cut(files)
    end)
  end
end

---Makes perf.data from the pieces, with the samples from the time `cutoff` on.
---@param capture_folder jitprof.Folder
---@param cutoff integer
function segments.join(capture_folder, cutoff)
  fs.remove(path_of(capture_folder, "journal"))
  local pieces = segments.paths(capture_folder, "journal")
  assert(fs.open(path_of(capture_folder, "journal"), "x")):close()
  local joined <close> = assert(fs.open(path_of(capture_folder, "journal"), "r+"))
  for _, path in ipairs(pieces) do
    local piece <close> = assert(fs.open(path))
    if piece:stat().size > 0 then -- It may have been made and never begun.
      native_profile.append_journal(joined, piece, cutoff)
    end
  end
end

return segments
