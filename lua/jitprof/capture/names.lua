-- Copies the symbol files of JIT runtimes into the capture's log of names.
local feed = require "jitprof.native.feed"
local folder = require "jitprof.capture.folder"
local fs = require "jitprof.fs"
local task = require "jitprof.task"
local units = require "jitprof.units"

local names = {}

local FOLLOW_INTERVAL = 0.1
-- For all files together. The target writes them, and they may be endless.
local BYTE_LIMIT = 512 << 20
local RECORD_LIMIT = 4000000

---@class jitprof.SymbolSource
---@field file jitprof.File
---@field feed jitprof.native.Feed
---@field writer jitprof.Process? once that has ended, the file grows no more
---@field read_at integer when it was last read to its end

---@class jitprof.Names
---@field private folder jitprof.Folder
---@field private log jitprof.File
---@field private followed jitprof.SymbolSource[]
---@field private follower jitprof.Task?
---@field private snapshots table<integer, {from: integer, to: integer}> each process's last
---@field private bytes integer
---@field private records integer
local Names = {}
Names.__index = Names

---@param capture_folder jitprof.Folder
---@return jitprof.Names
function names.new(capture_folder)
  local log = assert(fs.open(capture_folder:file(folder.NAMES), "a"))
  feed.start_log(log)
  return setmetatable(
    { folder = capture_folder, log = log, followed = {}, snapshots = {}, bytes = 0, records = 0 },
    Names
  )
end

---@private
---@return boolean
function Names:is_full()
  return self.bytes > BYTE_LIMIT or self.records > RECORD_LIMIT
end

---@private
---@param source jitprof.SymbolSource
---@param settled integer? the latest moment at which what is read can have been written
function Names:read(source, settled)
  local started, more = task.now(), true
  settled = settled or started
  while more and not self:is_full() do
    local before = source.feed:counts()
    more = source.feed:read(source.file, source.read_at, settled)
    local after = source.feed:counts()
    self.bytes = self.bytes + after.bytes - before.bytes
    self.records = self.records + after.records - before.records
    if self:is_full() then
      self.folder:add_finding("reasons", {
        code = "symbol-file-too-large",
        message = ("symbol files exceed %s or %d records; the rest was not read"):format(
          units.format_size(BYTE_LIMIT),
          RECORD_LIMIT
        ),
        remedy = "check what writes the target's perf map or jitdump",
      })
    end
  end
  source.read_at = started
end

---@private
---@param source jitprof.SymbolSource
function Names:report_unreadable(source)
  local count = source.feed:counts().unreadable
  if count > 0 then
    local message = ("%d records of a symbol file could not be read"):format(count)
    self.folder:add_finding("notes", { code = "symbol-records-unreadable", message = message })
  end
  if source.feed:counts().untimed then
    local message = "a jitdump uses a different clock from the samples, "
      .. "so its code is dated by when jitprof read it"
    self.folder:add_finding("notes", { code = "jitdump-untimed", message = message })
  end
end

---@private
---@param format string
---@param pid integer
---@param options jitprof.SymbolOptions
---@return jitprof.native.Feed
function Names:open_feed(format, pid, options)
  return feed.open(format, self.log, {
    pid = pid,
    hotspot = options.hotspot,
    hides_inlined = options.hides_inlined,
    clock_offset = options.clock_offset,
    not_before = options.not_before,
  })
end

---@param pid integer
---@param freed jitprof.FreedCode
function Names:mark_freed(pid, freed)
  feed.log_freed(self.log, pid, freed)
end

---@param format string
---@param file jitprof.File
---@param pid integer
---@param options jitprof.SymbolOptions
function Names:add(format, file, pid, options)
  local reader <close> = self:open_feed(format, pid, options)
  local last, to = self.snapshots[pid], options.taken_until or task.now()
  if last and not options.freeing_is_marked and last.to < to then
    self:mark_freed(pid, { from = last.to, to = to - 1 })
  end
  -- Code that the last snapshot did not have may have arrived at any moment since that one began.
  local source = { file = file, feed = reader, read_at = last and last.from or 0 }
  self:read(source, to)
  self.snapshots[pid] = { from = options.taken_from or to, to = to }
  reader:finish()
  self:report_unreadable(source)
end

---@private
---@param source jitprof.SymbolSource
function Names:finish(source)
  local _ <close> = source.file
  local _ <close> = source.feed
  self:read(source)
  self:report_unreadable(source)
end

---@private
function Names:read_followed()
  for index = #self.followed, 1, -1 do
    local source = self.followed[index]
    if source.writer and not source.writer:running() then
      self:finish(table.remove(self.followed, index))
    else
      self:read(source)
    end
  end
end

---@param format string
---@param file jitprof.File
---@param writer jitprof.Process
---@param options jitprof.SymbolOptions
function Names:follow(format, file, writer, options)
  local source = { file = file, feed = self:open_feed(format, writer.pid, options), read_at = 0 }
  -- A recipe may go on using a file of any other format.
  if format == "perf-map" or format == "jitdump" then
    source.writer = writer
  end
  table.insert(self.followed, source)
  self:read(source)
  if not self.follower then
    self.follower = task.spawn(function()
      while true do
        task.sleep(FOLLOW_INTERVAL)
        self:read_followed()
      end
    end)
  end
end

function Names:close()
  local _ <close> = self.log
  local _ <close> = self.follower
  for _, source in ipairs(self.followed) do
    self:finish(source)
  end
  self.followed = {}
end
Names.__close = Names.close

return names
