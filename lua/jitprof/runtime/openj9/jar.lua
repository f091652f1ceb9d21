-- The manifest of an executable jar.
local zip = require "jitprof.native.zip"

local jar = {}

local MANIFEST = "META-INF/MANIFEST.MF"
local MANIFEST_LIMIT = 16 << 20
local DIRECTORY_LIMIT = 16 << 20
local END_SIZE, ZIP64_END_SIZE, LONGEST_COMMENT = 22, 76, 65535
local ENTRY_SIZE, LOCAL_HEADER_SIZE = 46, 30
local STORED = 0

---Reads the central directory, and tells how much comes before the archive, such as a script.
---@param file jitprof.File
---@return string?
---@return integer?
local function read_directory(file)
  local size = file:stat().size
  local tail_start = math.max(0, size - ZIP64_END_SIZE - END_SIZE - LONGEST_COMMENT)
  local tail = file:read(size - tail_start, tail_start) or ""
  local at = tail:match "^.*()PK\5\6"
  if not at or at + END_SIZE - 1 > #tail then
    return nil
  end
  local length, offset = ("<I4I4"):unpack(tail, at + 12)
  if at > ZIP64_END_SIZE and tail:sub(at - ZIP64_END_SIZE):find "^PK\6\6" then
    at = at - ZIP64_END_SIZE
    length, offset = ("<i8i8"):unpack(tail, at + 40)
  end
  local start = tail_start + at - 1 - length
  if length > 0 and offset >= 0 and start >= offset then
    return file:read(math.min(length, DIRECTORY_LIMIT), start), start - offset
  end
end

---The text of a jar's manifest, or nil if the jar is damaged or has none.
---@param file jitprof.File
---@return string?
function jar.manifest(file)
  local directory, shift = read_directory(file)
  local at = 1
  while directory and at + ENTRY_SIZE <= #directory do
    local method = ("<I2"):unpack(directory, at + 10)
    local packed, size, name, extra, comment = ("<I4I4I2I2I2"):unpack(directory, at + 20)
    if directory:sub(at + ENTRY_SIZE, at + ENTRY_SIZE + name - 1):upper() == MANIFEST then
      local start = shift + ("<I4"):unpack(directory, at + 42)
      local header = file:read(LOCAL_HEADER_SIZE, start) or ""
      if #header < LOCAL_HEADER_SIZE or math.max(packed, size) > MANIFEST_LIMIT then
        return nil
      end
      name, extra = ("<I2I2"):unpack(header, 27)
      local bytes = file:read(packed, start + LOCAL_HEADER_SIZE + name + extra) or ""
      return method == STORED and bytes or zip.inflate(bytes, size)
    end
    at = at + ENTRY_SIZE + name + extra + comment
  end
end

return jar
