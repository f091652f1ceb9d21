-- A zip that is not trusted: its limits, and its entries by number.
local errors = require "jitprof.errors"
local zip = require "jitprof.native.zip"

local zip_reader = {}

local MOST_ENTRIES = 100000
local MOST_GIB = 64
local HIGHEST_RATIO = 500
local EXEMPT_FROM_RATIO = 16 << 20
local RECORD, RECORD_SIZE = "<c4 xxxx I2 c18 I2 I2 I2", 46
local IS_ENCRYPTED = 1

---@class jitprof.ZipReader
---@field entries jitprof.native.ZipEntry[]
---@field package native jitprof.native.ZipReader
---@field package place integer the entry that `native` is at
local Reader = {}
Reader.__index = Reader

---Normalises a name for comparison, since Windows programs vary in separators and encodings.
---@param name string
---@return string
local function outline(name)
  return (name:gsub("\\", "/"):gsub("/$", ""):gsub("[\x80-\xff]+", "\x80"))
end

---Checks that the central directory lists exactly these entries. libarchive takes names from the
---local headers and hides records that share their bytes, while other programs read the directory.
---@param file jitprof.File
---@param at integer where the directory starts
---@param entries jitprof.native.ZipEntry[]
local function check_directory(file, at, entries)
  local unlisted, count = {}, 0
  for _, entry in ipairs(entries) do
    unlisted[outline(entry.name)] = (unlisted[outline(entry.name)] or 0) + 1
  end
  local stray = nil
  while count <= MOST_ENTRIES do
    local record = (file:read(RECORD_SIZE, at) or "") .. ("\0"):rep(RECORD_SIZE)
    local magic, flags, _, name_size, extra_size, comment_size = RECORD:unpack(record)
    if magic ~= "PK\1\2" then
      break
    end
    local name = name_size > 0 and file:read(name_size, at + RECORD_SIZE) or ""
    if flags & IS_ENCRYPTED ~= 0 then
      errors.fail("unsupported", name .. " is encrypted")
    end
    local left = (unlisted[outline(name)] or 0) - 1
    unlisted[outline(name)] = left
    if left < 0 and not stray then
      stray = name
    end
    at, count = at + RECORD_SIZE + name_size + extra_size + comment_size, count + 1
  end
  if math.max(count, #entries) > MOST_ENTRIES then
    errors.fail("limit", ("it has over %d entries"):format(MOST_ENTRIES))
  elseif stray or count ~= #entries then
    errors.fail("malformed", (stray or "the zip") .. " is damaged, or shares another entry's bytes")
  end
end

---@param entries jitprof.native.ZipEntry[]
---@param directory integer where the last of them ends
local function check_sizes(entries, directory)
  local function is_bomb(size, packed_size)
    return size > EXEMPT_FROM_RATIO and size // HIGHEST_RATIO > packed_size
  end
  local total = 0
  for index, entry in ipairs(entries) do
    local following = entries[index + 1]
    local packed_size = (following and following.offset or directory) - entry.offset
    if not entry.is_plain then
      errors.fail("unsupported", entry.name .. " is neither stored nor deflated")
    elseif math.ult((MOST_GIB << 30) - total, entry.size) then
      errors.fail("limit", ("with %s it unpacks to over %d GiB"):format(entry.name, MOST_GIB))
    end
    total = total + entry.size
    if is_bomb(entry.size, packed_size) or is_bomb(total, directory) then
      local message = "with %s it unpacks to over %d times its size"
      errors.fail("limit", message:format(entry.name, HIGHEST_RATIO))
    end
  end
end

---Raises "limit", "unsupported" or "malformed" before anything is unpacked.
---@param file jitprof.File seekable; stays the caller's
---@return jitprof.ZipReader
function zip_reader.open(file)
  local native <close> = zip.reader(file)
  local entry, directory = native:next()
  local entries = {}
  while entry and #entries <= MOST_ENTRIES do
    table.insert(entries, entry)
    entry = native:next()
  end
  check_directory(file, directory or 0, entries)
  check_sizes(entries, directory or 0)
  return setmetatable({ entries = entries, native = native:again(), place = 0 }, Reader)
end

---The native reader, at an entry. Going back starts it again, so take many entries in order.
---@param index integer
---@return jitprof.native.ZipReader
function Reader:at(index)
  if index <= self.place then
    local old <close> = self.native
    self.native, self.place = old:again(), 0
  end
  while self.place < index do
    self.place = self.place + 1
    self.native:next()
  end
  return self.native
end

function Reader:close()
  self.native:close()
end
Reader.__close = Reader.close

return zip_reader
