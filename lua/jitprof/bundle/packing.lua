-- A bundle's bytes: from a folder into a zip, from a zip to stdout, and back into a folder.
local contents = require "jitprof.bundle.contents"
local errors = require "jitprof.errors"
local folder = require "jitprof.capture.folder"
local fs = require "jitprof.fs"
local native_console = require "jitprof.native.console"
local native_fs = require "jitprof.native.fs"
local task = require "jitprof.task"
local zip = require "jitprof.native.zip"

local packing = {}

local PRIVATE = tonumber("600", 8)
local PIPE_ROOM = 4096
local PATIENCE_SECONDS = 2
local UNFINISHED_ZIP = folder.WORKING .. "/packing.zip"

---Removes what a packing that was cut off left in a sealed folder.
---@param path string
function packing.discard_unfinished(path)
  local working = path .. "/" .. folder.WORKING
  if (fs.lstat(working) or {}).type == "directory" then
    native_fs.remove(path .. "/" .. UNFINISHED_ZIP)
    native_fs.remove(working)
  end
end

---@param path string a sealed folder
---@param aim "small"? for a zip that is kept for long; by default it is made quickly
---@return jitprof.File archive
---@return string path of that, inside the folder
function packing.pack(path, aim)
  local names = contents.in_order(contents.open(path))
  fs.make_directory(path .. "/" .. folder.WORKING)
  local packed = path .. "/" .. UNFINISHED_ZIP
  local archive <close> = assert(fs.open(packed, "x", PRIVATE))
  local writer <close> = zip.writer(archive, aim == "small")
  for _, name in ipairs(names) do
    local source <close> = assert(fs.open_regular(path .. "/" .. name))
    writer:add(name, source)
  end
  writer:finish()
  archive:sync()
  return assert(fs.open(packed)), packed
end

---Copies a zip to stdout. A signal ends the copy only if the reader has stalled.
---@param archive jitprof.File
---@param stdout jitprof.File
function packing.copy_out(archive, stdout)
  local signalled = false
  local _ <close> = task.on_signal({ "INT", "TERM", "HUP" }, function()
    signalled = true
  end)
  for offset = 0, archive:stat().size - 1, PIPE_ROOM do
    local patience = task.countdown(PATIENCE_SECONDS)
    while not native_console.stdout_has_room() do
      task.sleep(0.001)
      if signalled and patience() <= 0 then
        errors.fail("output-failed", "nothing reads the zip from stdout")
      end
    end
    stdout:write(assert(archive:read(PIPE_ROOM, offset)))
  end
end

---Copies a bundle's files into a new folder.
---@param files jitprof.Contents
---@param path string
function packing.unpack(files, path)
  folder.make_private(path)
  for _, name in ipairs(contents.in_order(files)) do
    fs.make_directory((path .. "/" .. name):match "^(.*)/")
    local from <close> = assert(files:open(name))
    local to <close> = assert(fs.open(path .. "/" .. name, "x"))
    fs.copy_bytes(from, to)
  end
end

return packing
