local errors = require "jitprof.errors"
local helper = require "jitprof.process.helper"
local native = require "jitprof.native.fs"
local stream = require "jitprof.task.stream"

--- The files as another process sees them. No path or link leads outside. While it is open, its
--- mounts stay readable even after the process has ended, so close it promptly.
---@class jitprof.Root
---@field package directory jitprof.File
---@field package mounts? jitprof.File
---@field package user jitprof.User
local Root = { __name = "Root" }
Root.__index = Root

--- Opens a regular file for reading. A FIFO or device is never opened: that is "not-regular".
---@param path string
---@return jitprof.File?
---@return jitprof.Error?
function Root:open(path)
  return native.open_regular(path, self.directory)
end

--- A regular file's contents. More than `limit` bytes (default 256 MiB) is the error "limit".
---@param path string
---@param limit? integer
---@return string?
---@return jitprof.Error?
function Root:read(path, limit)
  local file <close>, failure = self:open(path)
  if not file then
    return nil, failure
  end
  return errors.attempt(file.read_all, file, limit)
end

--- Calls `use` with a descriptor that stands for `path` without having opened it.
---@param root jitprof.Root
---@param path string
---@param follow boolean
---@param use fun(located: jitprof.File): any, jitprof.Error?
---@return any
---@return jitprof.Error?
local function at(root, path, follow, use)
  local located <close>, failure = native.resolve(path, root.directory, follow)
  if not located then
    return nil, failure
  end
  return use(located)
end

---@param located jitprof.File
---@return jitprof.FileStatus
local function status_of(located)
  return located:stat()
end

--- The status of what `path` leads to.
---@param path string
---@return jitprof.FileStatus?
---@return jitprof.Error?
function Root:stat(path)
  return at(self, path, true, status_of)
end

--- The status of `path` itself, even if it is a symbolic link.
---@param path string
---@return jitprof.FileStatus?
---@return jitprof.Error?
function Root:lstat(path)
  return at(self, path, false, status_of)
end

--- Puts the path into the error of a call that was given only a descriptor.
---@param failure jitprof.Error?
---@param verb string
---@param path string
---@return jitprof.Error?
local function retold(failure, verb, path)
  if not failure then
    return nil
  end
  local cause = failure.message:match ".*: (.*)" or failure.message
  return errors.new(failure.code, ("cannot %s %s: %s"):format(verb, path, cause))
end

--- The names in a folder, sorted.
---@param path string
---@return string[]?
---@return jitprof.Error?
function Root:list(path)
  return at(self, path, true, function(located)
    local names, failure = native.list(".", located)
    table.sort(names or {})
    return names, retold(failure, "list", path)
  end)
end

--- The text of a symbolic link.
---@param path string
---@return string?
---@return jitprof.Error?
function Root:readlink(path)
  return at(self, path, false, function(located)
    if located:stat().type ~= "symlink" then
      return nil, errors.new("EINVAL", path .. " is not a symbolic link")
    end
    return native.readlink("", located)
  end)
end

---@param path string
---@return string parent
---@return string name
local function split(path)
  local parent, name = path:match "^(.-)([^/]*)$"
  if name == "" or name == "." or name == ".." then
    errors.fail("EINVAL", ("'%s' does not end in a file's name"):format(path))
  end
  return parent .. ".", name
end

--- Creates a file as the process's user and returns its status. If anything is there already,
--- even a link, it is left alone and the error "EEXIST" is raised.
---@param path string
---@param contents? string
---@param mode? integer Default 0600; no umask applies.
---@return jitprof.FileStatus
function Root:create(path, contents, mode)
  local parent, name = split(path)
  return (
    assert(at(self, parent, true, function(directory)
      local request = { at = directory, path = name, mode = mode, user = self.user }
      local file <close> = assert(helper.run("create", request, path))
      local written, failure = pcall(file.write, file, contents or "")
      if not written then
        native.remove(name, directory)
        error(failure, 0)
      end
      return file:stat()
    end))
  )
end

--- Removes a file, or a link itself. Returns nil and an error if there was none.
---@param path string
---@return true?
---@return jitprof.Error?
function Root:remove(path)
  local parent, name = split(path)
  local removed, failure = at(self, parent, true, function(directory)
    return native.remove(name, directory)
  end)
  failure = retold(failure, "remove", path)
  if not removed and not errors.is(failure, "ENOENT") then
    error(failure)
  end
  return removed, failure
end

--- Connects to a Unix socket as the process's user. Check `peer()` before trusting the other end.
---@param path string
---@param timeout? number Default 10 s.
---@return jitprof.Stream?
---@return jitprof.Error?
function Root:connect(path, timeout)
  return at(self, path, true, function(located)
    local file, failure = helper.run("connect", { at = located, user = self.user }, path, timeout)
    return file and stream.new(file, path), failure
  end)
end

--- Releases the process's mounts.
function Root:close()
  self.directory:close()
  if self.mounts then
    self.mounts:close()
  end
end
Root.__close = Root.close

local root = {}

---@param proc string The process's folder in /proc.
---@param user jitprof.User
---@return jitprof.Root?
---@return jitprof.Error?
function root.open(proc, user)
  local directory, failure = native.open(proc .. "/root", "directory")
  if not directory then
    return nil, failure
  end
  -- Without the namespace, bind mounts vanish when the container ends.
  local mounts = native.open(proc .. "/ns/mnt", "r")
  return setmetatable({ directory = directory, mounts = mounts, user = user }, Root), nil
end

return root
