--- The originals in a binary's private folder. One that a result has displaced stays for good:
--- that result may live on in a form that we cannot recognise, or may come back from a backup.
local binary = require "jitprof.bolt.binary"
local elf = require "jitprof.native.elf"
local files = require "jitprof.bolt.files"
local fs = require "jitprof.fs"
local native = require "jitprof.native.fs"

local originals = {}

local LONGEST_NOTE = 1 << 20

--- Where the original with this hash is kept.
---@param folder string
---@param sha256? string
---@return string
function originals.path(folder, sha256)
  return ("%s/original-%s"):format(folder, (sha256 or ""):sub(1, 16))
end

--- The paths of all that are kept.
---@param folder string
---@return string[]
function originals.list(folder)
  local paths = {}
  for _, name in ipairs(fs.list(folder) or {}) do
    if name:find "^original%-%x+$" then
      table.insert(paths, folder .. "/" .. name)
    end
  end
  return paths
end

--- Keeps the file at `path` as `kept`. Returns false if it does not have this hash after all.
---@param path string
---@param kept string In the private folder.
---@param sha256 string
---@return boolean
function originals.keep(path, kept, sha256)
  local status, present = assert(fs.lstat(path)), fs.lstat(kept)
  if present and present.device == status.device and present.inode == status.inode then
    return true
  end
  local folder = files.split(kept)
  local new <close> = files.temporary(folder .. "/original.new")
  -- A write through another of its names would change a linked original while it is away.
  if status.links > 1 or not native.link(path, new.path) then
    files.copy(path, new.path)
  end
  if files.hash(new.path) ~= sha256 then
    return false
  end
  fs.rename(new.path, kept)
  files.sync_folder(folder)
  return true
end

---@param path string
---@return string?
local function build_id(path)
  local file <close> = fs.open_regular(path)
  return file and elf.build_id(file)
end

--- The command line that BOLT leaves in its result, or "".
---@param path string
---@return string
local function bolt_command(path)
  local traits = binary.inspect(path)
  local note = traits and traits.sections[".note.bolt_info"]
  local file <close> = fs.open_regular(path)
  if not file or not note or note.offset < 0 or note.size <= 0 then
    return ""
  end
  return file:read(math.min(note.size, LONGEST_NOTE), note.offset) or ""
end

--- The hash of the kept original that BOLT made this file from, whatever was done to it since.
--- BOLT leaves two marks: its input's path, and its input's build id with the last bit flipped.
---@param folder string
---@param path string
---@return string?
function originals.source_of(folder, path)
  local id, source = build_id(path), nil
  local input_id = id and ("%s%x"):format(id:sub(1, -2), tonumber(id:sub(-1), 16) ~ 1)
  local input_name = bolt_command(path):match "/original%-%x+"
  for _, kept in ipairs(originals.list(folder)) do
    if kept == folder .. (input_name or "") then
      return files.hash(kept)
    elseif input_id and build_id(kept) == input_id then
      source = kept
    end
  end
  return source and files.hash(source)
end

return originals
