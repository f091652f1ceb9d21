--- Files and folders. On failure, reading returns nil and an error, and changing raises one.
local errors = require "jitprof.errors"
local native = require "jitprof.native.fs"
local system = require "jitprof.native.system"

local fs = {}

local COPY_STEP = 1 << 20

--- Opens a file: "r" reads, "r+" also writes, "w" empties or creates, "a" appends, and "x" creates
--- one that must not exist. It does not wait for the other end of a FIFO.
---@param path string
---@param mode? "r"|"r+"|"w"|"a"|"x" Default "r".
---@param permissions? integer Of a new file, before the umask.
---@return jitprof.File?
---@return jitprof.Error?
function fs.open(path, mode, permissions)
  return native.open(path, mode, permissions)
end

--- Opens a regular file for reading. A FIFO or device is never opened: that is "not-regular".
---@param path string
---@return jitprof.File?
---@return jitprof.Error?
function fs.open_regular(path)
  return native.open_regular(path)
end

--- What TMPDIR names, unless it is unset or empty.
---@private
---@return string?
function fs.tmpdir()
  return (os.getenv "TMPDIR" or ""):match ".+"
end

--- A new file with no name, for reading and writing: in TMPDIR or /tmp, or else in memory.
---@return jitprof.File
function fs.temporary()
  return (assert(native.temporary(fs.tmpdir() or "/tmp")))
end

--- A file's contents. More than `limit` bytes (default 256 MiB) is the error "limit".
---@param path string
---@param limit? integer
---@return string?
---@return jitprof.Error?
function fs.read(path, limit)
  local file <close>, failure = native.open(path, "r")
  if not file then
    return nil, failure
  end
  return errors.attempt(file.read_all, file, limit)
end

--- The names in a folder, sorted.
---@param path string
---@return string[]?
---@return jitprof.Error?
function fs.list(path)
  local names, failure = native.list(path)
  if not names then
    return nil, failure
  end
  table.sort(names)
  return names
end

--- The status of what `path` leads to.
---@param path string
---@return jitprof.FileStatus?
---@return jitprof.Error?
function fs.stat(path)
  return native.stat(path, true)
end

--- The status of `path` itself, even if it is a symbolic link.
---@param path string
---@return jitprof.FileStatus?
---@return jitprof.Error?
function fs.lstat(path)
  return native.stat(path, false)
end

--- The text of a symbolic link.
---@param path string
---@return string?
---@return jitprof.Error?
function fs.readlink(path)
  return native.readlink(path)
end

--- The absolute form of `path`, without links or dots.
---@param path string
---@return string?
---@return jitprof.Error?
function fs.realpath(path)
  return native.realpath(path)
end

---@param contents any
local function check_contents(contents)
  if type(contents) ~= "string" then
    error(("a file's contents must be a string, not %s"):format(type(contents)), 3)
  end
end

--- Creates or overwrites a file.
---@param path string
---@param contents string
---@param permissions? integer Of a new file, before the umask.
function fs.write(path, contents, permissions)
  check_contents(contents)
  local file <close> = assert(native.open(path, "w", permissions))
  file:write(contents)
end

--- Adds to the end of a file, which is created if need be.
---@param path string
---@param contents string
function fs.append(path, contents)
  check_contents(contents)
  local file <close> = assert(native.open(path, "a"))
  file:write(contents)
end

--- Writes a file so that readers, and a crash, see either the old contents or the new.
---@param path string
---@param contents string
---@param permissions? integer Before the umask.
function fs.replace(path, contents, permissions)
  check_contents(contents)
  local temporary = ("%s.%x.new"):format(path, system.clock "realtime")
  local file <close> = assert(native.open(temporary, "x", permissions))
  local ok, failure = pcall(function()
    file:write(contents)
    file:sync()
    assert(native.rename(temporary, path))
  end)
  if not ok then
    native.remove(temporary)
    error(failure, 0)
  end
end

--- Writes what a regular file holds to another, in bounded memory.
---@private
---@param from jitprof.File
---@param to jitprof.File
---@param size? integer At most; by default all that it has now.
---@param pause? fun() Called after each step.
function fs.copy_bytes(from, to, size, pause)
  size = size or from:stat().size
  for offset = 0, size - 1, COPY_STEP do
    to:write(from:read(math.min(COPY_STEP, size - offset), offset) or "")
    if pause then
      pause()
    end
  end
end

--- Creates a folder and any missing parents. Returns nil and an error if it was there already.
---@param path string
---@param mode? integer Of the last folder, before the umask.
---@return true?
---@return jitprof.Error?
function fs.make_directory(path, mode)
  local made, failure = native.make_directory(path, mode)
  local parent = errors.is(failure, "ENOENT") and path:match "^(.*[^/])/+[^/]+/*$"
  if parent then
    fs.make_directory(parent)
    made, failure = native.make_directory(path, mode)
  end
  if
    not made and not (errors.is(failure, "EEXIST") and (fs.stat(path) or {}).type == "directory")
  then
    error(failure)
  end
  return made, failure
end

--- Sets a file's permissions, whatever the umask.
---@param path string
---@param permissions integer
function fs.set_permissions(path, permissions)
  assert(native.set_permissions(path, permissions))
end

---@param path string
---@param directory? jitprof.File
---@return true?
---@return jitprof.Error?
local function remove(path, directory)
  local removed, failure = native.remove(path, directory)
  if not removed and not errors.is(failure, "ENOENT") then
    error(failure)
  end
  return removed, failure
end

--- Removes a file, a link or an empty folder. Returns nil and an error if there was none.
---@param path string
---@return true?
---@return jitprof.Error?
function fs.remove(path)
  return remove(path)
end

-- Going by descriptors means that a folder swapped for a link cannot lead anywhere else.
---@param name string
---@param parent? jitprof.File
---@return true?
---@return jitprof.Error?
local function remove_tree(name, parent)
  local directory <close> = native.open(name, "subdirectory", nil, parent)
  for _, entry in ipairs(directory and native.list(".", directory) or {}) do
    remove_tree(entry, directory)
  end
  return remove(name, parent)
end

--- Removes a folder and all that is in it, following no link. Like `remove` if there was none.
---@param path string
---@return true?
---@return jitprof.Error?
function fs.remove_tree(path)
  local trimmed = path:gsub("/+$", "") -- a final slash would follow a link
  local name = trimmed:match "[^/]*$"
  if name == "" or name == "." or name == ".." then
    errors.fail("EINVAL", ("will not remove '%s': name the folder itself"):format(path))
  end
  return remove_tree(trimmed)
end

--- Renames a file or folder, replacing a file called `to`.
---@param from string
---@param to string
function fs.rename(from, to)
  assert(native.rename(from, to))
end

--- The SHA-256 of a regular file, in hexadecimal.
---@param path string
---@return string
function fs.sha256(path)
  local file <close> = assert(native.open_regular(path))
  return file:sha256()
end

--- The bytes still free on the file system that holds `path`.
---@param path string
---@return integer
function fs.free_space(path)
  return (assert(native.free_space(path)))
end

return fs
