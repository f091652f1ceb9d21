-- Where a capture goes: a folder, a zip, or a zip on stdout. It is always taken into a folder,
-- which survives a crash, and that is removed only once the zip is whole.
local errors = require "jitprof.errors"
local folder = require "jitprof.capture.folder"
local fs = require "jitprof.fs"
local handle = require "jitprof.base.handle"
local native_console = require "jitprof.native.console"
local native_fs = require "jitprof.native.fs"
local packing = require "jitprof.bundle.packing"
local shell_words = require "jitprof.base.shell_words"
local system = require "jitprof.system"

local output = {}

local STDOUT = 1
local PRIVATE = tonumber("600", 8)

-- Added to a zip's path, it names the folder that the capture is taken into.
output.FOLDER_SUFFIX = ".d"

---@class jitprof.Output
---@field folder string what the capture is taken into
---@field zip string? the path of the zip
---@field stdout jitprof.File? the real stdout, when the zip goes there

---@class jitprof.Delivered
---@field path string "-" for stdout
---@field sha256 string? of a zip

---@param word string? the value of -o
---@return boolean
function output.uses_stdout(word)
  return word == "-"
end

---@param word string
---@return boolean
local function is_zip(word)
  return word:lower():find "%.zip$" ~= nil
end

---@param path string
local function check_zip_is_free(path)
  if fs.lstat(path) then
    errors.usage("output-exists", path .. " exists, and is never overwritten", "give -o a new name")
  end
end

---@param word string
---@param suffix string?
---@return string
local function with_suffix(word, suffix)
  if is_zip(word) then
    return word:sub(1, -5) .. (suffix or "") .. word:sub(-4)
  end
  return word:gsub("(.)/+$", "%1") .. (suffix or "")
end

---Raises a usage error for a value of -o that cannot work.
---@param word string?
---@param suffix string? of the first of a series
function output.check(word, suffix)
  if word == "" then
    errors.usage("bad-value", "-o needs a name", "leave it out for the default")
  elseif output.uses_stdout(word) then
    if suffix then
      errors.usage("bad-usage", "stdout cannot take a series of bundles", "-o FILE.zip")
    elseif system.is_terminal(STDOUT) then
      errors.usage(
        "bad-usage",
        "-o - writes a zip, and stdout is a terminal",
        "add `> FILE.zip`, and leave out the -t of ssh or kubectl; or use -o FILE.zip"
      )
    end
    local _, problem = errors.attempt(function()
      native_console.duplicate(STDOUT):close()
    end)
    if problem then
      errors.usage("bad-value", "-o - writes a zip, and " .. problem.message, "-o FILE.zip")
    end
  elseif word and is_zip(word) then
    check_zip_is_free(with_suffix(word, suffix))
  elseif word then
    folder.check_is_free(with_suffix(word, suffix))
  end
end

---What a capture of `name` that starts now is called.
---@param name string
---@return string
function output.stem(name)
  return ("jitprof-%s-%s"):format(name:gsub("[^%w._-]", "_"):sub(1, 100), os.date "!%Y%m%dT%H%M%SZ")
end

---`stem`, or the first of "stem-2", "stem-3" and so on at which there is nothing yet.
---@param stem string
---@return string
function output.unused_path(stem)
  local path, number = stem, 1
  while fs.lstat(path) do
    number = number + 1
    path = stem .. "-" .. number
  end
  return path
end

---Decides where a capture goes. For "-", it also redirects later writes to stdout to stderr.
---@param word string? the value of -o
---@param default_path string where a bundle goes without -o
---@param suffix string? for one of a series, such as "-001"
---@return jitprof.Output
function output.plan(word, default_path, suffix)
  output.check(word, suffix)
  if output.uses_stdout(word) then
    return { folder = default_path, stdout = native_console.take_stdout() }
  end
  local path = with_suffix(word or default_path, suffix)
  if word and is_zip(word) then
    return { folder = output.unused_path(path .. output.FOLDER_SUFFIX), zip = path }
  end
  return { folder = path }
end

---@param planned jitprof.Output
---@param path string
---@return string sha256
local function send(planned, path)
  local archive <close>, packed = packing.pack(path)
  if planned.stdout then
    local stdout <close> = planned.stdout --[[@as jitprof.File]]
    packing.copy_out(archive, stdout)
  else
    assert(native_fs.rename_new(packed, planned.zip))
  end
  return archive:sha256()
end

---Turns a sealed folder into what -o asked for. If that fails the folder stays, and is named.
---@param planned jitprof.Output
---@param sealed {path: string}
---@return jitprof.Delivered
function output.deliver(planned, sealed)
  if not planned.zip and not planned.stdout then
    return { path = sealed.path }
  end
  local sha256, problem = errors.attempt(send, planned, sealed.path)
  if problem then
    packing.discard_unfinished(sealed.path)
    local cause
    if problem.code == "EEXIST" then
      cause = planned.zip .. " exists, and is never overwritten"
    elseif problem.code == "EPIPE" then
      cause = "stdout was closed before the zip was whole"
    else
      cause = problem.message
    end
    errors.fail(
      "output-failed",
      ("%s; the bundle is in the folder %s"):format(cause, sealed.path),
      "jitprof report " .. shell_words.quote(sealed.path)
    )
  end
  fs.remove_tree(sealed.path)
  return { path = planned.zip or "-", sha256 = sha256 }
end

---Like `plan`, for a bundle that will come as a zip. Refuses a place that cannot be written.
---@param word string? the value of -o
---@param stem string the bundle's name without -o
---@return jitprof.Output
function output.plan_for_zip(word, stem)
  local planned = output.plan(word, output.unused_path(stem))
  if not planned.stdout and folder.make_private(planned.folder) then
    fs.remove(planned.folder)
  end
  return planned
end

---Like `deliver`, for a bundle that came as a zip. If a zip is wanted, it is copied byte for byte.
---@param planned jitprof.Output
---@param archive jitprof.File
---@param files jitprof.Contents of the archive
---@return jitprof.Delivered
function output.deliver_zip(planned, archive, files)
  if planned.stdout then
    local stdout <close> = planned.stdout --[[@as jitprof.File]]
    local _, problem = errors.attempt(packing.copy_out, archive, stdout)
    if problem then
      errors.fail("output-failed", "stdout did not take the whole zip: " .. problem.message)
    end
    return { path = "-", sha256 = archive:sha256() }
  end
  folder.check_is_free(planned.folder)
  local is_delivered = false
  local _ <close> = handle.on_close(function()
    if planned.zip or not is_delivered then
      pcall(fs.remove_tree, planned.folder)
    end
  end)
  local sha256 = nil
  if planned.zip then
    folder.make_private(planned.folder)
    local file <close> = assert(fs.open(planned.folder .. "/zip", "x", PRIVATE))
    fs.copy_bytes(archive, file)
    file:sync()
    sha256 = file:sha256()
    assert(native_fs.rename_new(planned.folder .. "/zip", planned.zip))
  else
    packing.unpack(files, planned.folder)
  end
  is_delivered = true
  return { path = planned.zip or planned.folder, sha256 = sha256 }
end

return output
