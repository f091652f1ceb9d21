--- Copies of a binary that carry its metadata, and hidden temporary names beside it.
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local metadata = require "jitprof.native.metadata"
local system = require "jitprof.native.system"

local files = {}

files.PRIVATE = tonumber("600", 8)
files.NOT_A_FILE = "not a regular file"

-- File times are coarse: a file changed this recently could change again and keep its time.
local SETTLED_NS = 1100 * 1000 * 1000
local UNPRIVILEGED = tonumber("777", 8)
local CAPABILITIES = "security.capability"
-- These vouch for one file's contents or inode, and would be false of another.
local SIGNATURES = { ["security.ima"] = true, ["security.evm"] = true }

--- The folder and the name of an absolute path.
---@param path string
---@return string folder
---@return string name
function files.split(path)
  local folder, name = path:match "^(.*)/([^/]*)$"
  if folder == "" then
    folder = "/"
  end
  return folder or ".", name or path
end

--- A path without links, even while there is no file at it.
---@param path string
---@return string
function files.resolve(path)
  local folder, name = files.split(path)
  return fs.realpath(path) or (fs.realpath(folder) or folder):gsub("/$", "") .. "/" .. name
end

--- The hash of the file at `path`, or nil if there is none. It costs one stat if `cache` has it.
---@param path string
---@param cache? table<string, { stamp: string, sha256: string }>
---@return string?
function files.hash(path, cache)
  cache = cache or {}
  local status, failure = fs.lstat(path)
  if errors.is(failure, "ENOENT") or errors.is(failure, "ENOTDIR") then
    return nil
  elseif assert(status, failure).type ~= "file" then
    return files.NOT_A_FILE
  end
  ---@cast status -?
  local stamp = string.pack("jjjj", status.device, status.inode, status.size, status.changed)
  if cache[path] and cache[path].stamp == stamp then
    return cache[path].sha256
  end
  local settled = math.abs(system.clock "realtime" - status.changed) > SETTLED_NS
  local sha256, unreadable = errors.attempt(fs.sha256, path)
  if errors.is(unreadable, "ENOENT") then
    return nil
  end
  assert(sha256, unreadable)
  cache[path] = settled and { stamp = stamp, sha256 = sha256 } or nil
  return sha256
end

--- Whether two paths lead to one file, or would once it is there.
---@param one string
---@param other string
---@return boolean
function files.are_same(one, other)
  local left, right = fs.stat(one), fs.stat(other)
  if left and right then
    return left.device == right.device and left.inode == right.inode
  end
  return files.resolve(one) == files.resolve(other)
end

--- Makes the names in a folder outlast a power cut.
---@param folder string
function files.sync_folder(folder)
  local handle <close> = assert(fs.open(folder))
  local _, failure = errors.attempt(handle.sync, handle)
  if failure and failure.code ~= "EINVAL" then -- some file systems cannot, and need not
    error(failure)
  end
end

---@param binary string
---@return string
local function hidden_prefix(binary)
  local _, name = files.split(binary)
  return "." .. name:sub(1, 200) .. ".jitprof-"
end

--- A file's name. Closing it removes the file, if there is one.
---@class jitprof.bolt.Temporary
---@field path string
local Temporary = {
  __close = function(self)
    errors.attempt(fs.remove, self.path)
  end,
}

--- Has the file at `path` removed when the result is closed.
---@param path string
---@return jitprof.bolt.Temporary
function files.temporary(path)
  return setmetatable({ path = path }, Temporary)
end

--- Sixteen hexadecimal digits that nobody can guess.
---@return string
function files.token()
  local random <close> = assert(fs.open "/dev/urandom")
  return ("%016x"):format((string.unpack("i8", assert(random:read(8)))))
end

--- A hidden path in the binary's own folder, by default a new one.
---@param binary string
---@param token? string
---@return string
function files.beside(binary, token)
  return binary:match "^.*/" .. hidden_prefix(binary) .. (token or files.token())
end

--- Removes the files at all paths that `beside` has given for a binary.
---@param binary string
function files.sweep_beside(binary)
  local folder, prefix = files.split(binary), hidden_prefix(binary)
  for _, name in ipairs(fs.list(folder) or {}) do
    if #name == #prefix + 16 and name:sub(1, #prefix) == prefix then
      errors.attempt(fs.remove, folder .. "/" .. name)
    end
  end
end

--- Gives `file` the owner, extended attributes and mode of `model`.
---@param file jitprof.File
---@param model jitprof.File
---@param unprivileged? boolean Leaves out setuid, setgid and capabilities.
function files.match_metadata(file, model, unprivileged)
  local status, wanted = file:stat(), model:stat()
  -- A change of owner clears setuid and capabilities, so it comes first.
  if status.uid ~= wanted.uid or status.gid ~= wanted.gid then
    metadata.set_owner(file, wanted.uid, wanted.gid)
  end
  local present, attributes = metadata.attributes(file), metadata.attributes(model)
  if unprivileged then
    attributes[CAPABILITIES] = nil
  end
  for _, names in ipairs { present, attributes } do
    for name in pairs(names) do
      if present[name] ~= attributes[name] and not SIGNATURES[name] then
        metadata.set_attribute(file, name, attributes[name])
        present[name] = attributes[name]
      end
    end
  end
  metadata.set_mode(file, unprivileged and wanted.mode & UNPRIVILEGED or wanted.mode)
end

--- Copies `from`, with its time, to the new file `to`, and the metadata of `model` or `from`.
---@param from string
---@param to string
---@param model? jitprof.File
---@param unprivileged? boolean Leaves out setuid, setgid and capabilities.
function files.copy(from, to, model, unprivileged)
  local source <close> = assert(fs.open_regular(from))
  local copy <close> = assert(fs.open(to, "x", files.PRIVATE))
  fs.copy_bytes(source, copy)
  metadata.set_modified(copy, math.max(source:stat().modified, 0))
  files.match_metadata(copy, model or source, unprivileged)
  copy:sync()
end

return files
