-- Where a report goes. It never takes the place of a capture, and it appears whole or not at all.
local contents = require "jitprof.bundle.contents"
local errors = require "jitprof.errors"
local folder = require "jitprof.capture.folder"
local fs = require "jitprof.fs"
local metadata = require "jitprof.native.metadata"
local native_console = require "jitprof.native.console"
local sums = require "jitprof.bundle.sums"

local destination = {}

local STDOUT = 1
local STDIN_PATH, STDOUT_PATH = "/proc/self/fd/0", "/proc/self/fd/1"
local PRIVATE = tonumber("600", 8)
local MOST_LINKS = 40

---@param path string of a file, without links
---@return string? bundle the one that has this file as a part
local function bundle_with(path)
  local top = ""
  for step in path:gmatch "[^/]*/" do
    top = top .. step
    local name = path:sub(#top + 1)
    if folder.is_unsealed(top) then
      -- A recipe may write its own files again while it runs.
      if folder.is_reserved(name:match "^[^/]*") or folder.is_abandoned(top) then
        return top
      end
    elseif fs.lstat(top .. "manifest.json") and fs.lstat(top .. "recipe.lua") then
      if folder.is_reserved(name) or (sums.read(contents.open(top)) or {})[name] then
        return top
      end
    end
  end
end

---@param path string
---@param status jitprof.FileStatus of a regular file
---@param inputs string[]
---@return string? what the file is, if it must not be written to
local function precious(path, status, inputs)
  for _, input in ipairs(inputs) do
    local read = fs.stat(input == "-" and STDIN_PATH or input)
    if read and read.device == status.device and read.inode == status.inode then
      return "an input"
    end
  end
  local bundle = bundle_with(fs.realpath(path) or "")
  if bundle then
    return "a part of the bundle " .. bundle
  end
  local file <close> = fs.open_regular(path)
  local format = file and contents.format_of(file:read(contents.MAGIC_SIZE, 0))
  return format and "a " .. format
end

---Refuses a file that is an input, a zip, a perf.data or a part of a bundle, by whatever name.
---@param path string? "-" or nothing for stdout
---@param inputs string[]? "-" is stdin
function destination.check(path, inputs)
  local is_stdout = path == nil or path == "-"
  local file = is_stdout and STDOUT_PATH or path --[[@as string]]
  local status = fs.stat(file)
  local what = status and status.type == "file" and precious(file, status, inputs or {})
  if what and is_stdout then
    local message = ("stdout goes to %s, which is %s"):format(fs.readlink(file), what)
    local loss = assert(status).size == 0 and ", and the shell has emptied it" or ""
    errors.usage("output-exists", message .. loss, "send the output to another file")
  elseif what then
    local message = ("%s is %s, and is never overwritten"):format(path, what)
    errors.usage("output-exists", message, "give the output another name")
  end
end

---@param path string
---@return string path of the file that a chain of links ends in, which need not exist
local function follow(path)
  for _ = 1, MOST_LINKS do
    local link = fs.readlink(path)
    if not link then
      return path
    end
    if link:find "^/" then
      path = link
    else
      path = (path:match "^.*/" or "") .. link
    end
  end
  error(errors.new("ELOOP", path .. " is a loop of links"), 0)
end

---@param path string no link
---@param write fun(file: jitprof.File)
local function replace(path, write)
  local earlier = fs.stat(path)
  if earlier then
    assert(fs.open(path, "a")):close() -- Renaming would get past a file that is read-only.
  end
  local unfinished = ("%s.jitprof-%016x"):format(path:match "^.*/" or "", math.random(0))
  local file <close> = assert(fs.open(unfinished, "x", PRIVATE))
  local is_written, problem = pcall(function()
    write(file)
    file:sync()
    if earlier then
      -- Not every user may give a file away, and not every file system has modes.
      pcall(fs.set_permissions, unfinished, earlier.mode)
      pcall(metadata.set_owner, file, earlier.uid, earlier.gid)
    end
    fs.rename(unfinished, path)
  end)
  if not is_written then
    fs.remove(unfinished)
    error(problem, 0)
  end
end

---A new file is private, like the bundle. One that is replaced keeps its mode and owner.
---@param path string? "-" or nothing for stdout
---@param write fun(file: jitprof.File)
function destination.write(path, write)
  destination.check(path)
  if path == nil or path == "-" then
    local stdout <close> = native_console.duplicate(STDOUT)
    return write(stdout)
  end
  local status = fs.stat(path)
  local is_descriptor = path:find "^/dev/std"
    or path:find "^/dev/fd/"
    or path:find "^/proc/.*/fd/%d+$"
  if status and (status.type ~= "file" or is_descriptor) then
    local stream <close> = assert(fs.open(path, "a"))
    return write(stream)
  end
  local _, problem = errors.attempt(replace, follow(path), write)
  if problem then
    -- The name of the unfinished file would mean nothing to the user.
    local cause = problem.message:gsub("^.*: ", "")
    local remedy = "write to a folder that exists, has room and is yours"
    errors.fail(problem.code, ("cannot write %s: %s"):format(path, cause), remedy)
  end
end

return destination
