-- The copy of a bundle that stays on the far side. It is written with the rights of the user who
-- logged in, who thereby owns it, also where root may not write, as in a home on NFS.
local contents = require "jitprof.bundle.contents"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local integrity = require "jitprof.bundle.integrity"
local native_fs = require "jitprof.native.fs"
local native_system = require "jitprof.native.system"
local system = require "jitprof.system"
local task = require "jitprof.task"

local keeper = {}

local PRIVATE = tonumber("600", 8)
local PRIVATE_FOLDER = tonumber("700", 8)
local UNFINISHED = ".part"

---@class jitprof.FarUser
---@field uid integer
---@field gid integer
---@field groups integer[]
---@field home string

---@class jitprof.Copy
---@field path string at which it appears once it is whole
---@field package user jitprof.FarUser
---@field package file jitprof.File
local Copy = {}
Copy.__index = Copy

---@param user jitprof.FarUser
---@param fn function must not wait
---@param ... any
---@return any ...
local function as_user(user, fn, ...)
  local _ <close> = system.uid() ~= user.uid
    and native_system.use_files_as(user.uid, user.gid, user.groups)
  return fn(...)
end

---@param folder string
---@param stem string
---@return string path
---@return jitprof.File
local function create(folder, stem)
  fs.make_directory(folder, PRIVATE_FOLDER)
  folder = assert(fs.realpath(folder)):gsub("/$", "")
  for number = 1, math.maxinteger do
    local path = ("%s/%s%s.zip"):format(folder, stem, number > 1 and "-" .. number or "")
    if not fs.lstat(path) and not fs.lstat(path .. UNFINISHED) then
      local file = assert(fs.open(path .. UNFINISHED, "x", PRIVATE))
      file:lock()
      return path, file
    end
  end
  error "unreachable"
end

---Reserves the copy's name before the capture. The client can then print the path while it is still
---connected.
---@param user jitprof.FarUser
---@param folder string absolute, or from the user's home
---@param stem string
---@return jitprof.Copy
function keeper.reserve(user, folder, stem)
  if not folder:find "^/" then
    folder = user.home .. "/" .. (folder .. "/"):gsub("^~/", "")
  end
  local path, file = errors.attempt(as_user, user, create, folder, stem)
  if not path then
    errors.refuse(
      "remote-dir-unwritable",
      "no copy of the bundle can be kept there: " .. file.message,
      "give --remote-dir a folder that this user can write to, such as /var/tmp"
    )
  end
  return setmetatable({ path = path, file = file, user = user }, Copy)
end

---Whether a capture that is still running has reserved `path`.
---@param path string
---@return boolean
function keeper.is_coming(path)
  local file <close> = fs.open_regular(path .. UNFINISHED)
  return file ~= nil and not file:lock()
end

---Puts a zip, if there is one, in the place that a dead job had reserved.
---@param path string
---@param zip string on the same file system
function keeper.settle(path, zip)
  if fs.lstat(zip) then
    assert(native_fs.rename_new(zip, path))
  end
  fs.remove(path .. UNFINISHED)
end

---Copies, verifies the copy, and only then gives it its name.
---@param archive jitprof.File
---@param sha256 string
function Copy:fill(archive, sha256)
  fs.copy_bytes(archive, self.file, nil, function()
    task.sleep(0)
  end)
  self.file:sync()
  local files <close> = self.file:sha256() == sha256 and contents.of_zip(self.file, self.path)
  if not files or integrity.check(files).mismatches[1] then
    errors.fail("damaged-bundle", self.path .. " is not as it was sealed")
  end
  assert(as_user(self.user, native_fs.rename_new, self.path .. UNFINISHED, self.path))
end

function Copy:remove()
  as_user(self.user, native_fs.remove, self.path)
end

function Copy:close()
  self.file:close()
  as_user(self.user, native_fs.remove, self.path .. UNFINISHED)
end
Copy.__close = Copy.close

return keeper
