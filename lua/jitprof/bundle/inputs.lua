-- What `report` takes: a bundle as a folder or a zip, or a perf.data. A file may come from stdin.
local bundle = require "jitprof.bundle"
local console = require "jitprof.base.console"
local contents = require "jitprof.bundle.contents"
local disk = require "jitprof.base.disk"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local output = require "jitprof.bundle.output"
local perf_data = require "jitprof.perf_data"

local inputs = {}

local COPY_SIZE = 1 << 20
local LONGEST_STREAM = 4 << 30

---@type jitprof.Flag[]
inputs.FLAGS = {
  {
    name = "lines",
    default = true,
    help = "list each source line separately, if lines were captured",
  },
  {
    name = "event",
    value = "NAME",
    help = "with a perf.data: the event to report (default: the first with samples)",
  },
  {
    name = "map",
    type = "list",
    value = "FILE",
    help = "with a perf.data: take names from this perf map",
  },
  {
    name = "jitdump",
    type = "list",
    value = "FILE",
    help = "with a perf.data: take names from this jitdump",
  },
  {
    name = "nettrace",
    type = "list",
    value = "FILE",
    help = "with a perf.data: take names from this .NET trace",
  },
  {
    name = "symfs",
    value = "DIR",
    help = "with a perf.data: a copy of the recorded machine's root folder",
  },
}

---Returns a regular file as it is, and copies a pipe to a temporary file. The input is read twice.
---@param source jitprof.File
---@param name string
---@param only_format string? refuse a pipe that holds any other format
---@return jitprof.File
local function seekable(source, name, only_format)
  if source:stat().type == "file" then
    return source
  end
  local _ <close> = source
  local bytes = source:read(contents.MAGIC_SIZE)
  local format = contents.format_of(bytes)
  if not format or only_format and format ~= only_format then
    local found = "is empty"
    if bytes then
      found = "is not a " .. (only_format or "zip or a perf.data")
    end
    errors.fail("not-a-bundle", name .. " " .. found, "send the zip that `jitprof run` made")
  end
  local copy, size, check_room = fs.temporary(), 0, disk.temporary_guard(name)
  while bytes do
    size = size + #bytes
    check_room(size)
    if size > LONGEST_STREAM then
      local message = ("%s is over %d GiB"):format(name, LONGEST_STREAM >> 30)
      errors.fail("limit", message, "save it to a file, and name that")
    end
    copy:write(bytes)
    bytes = source:read(COPY_SIZE)
  end
  return copy
end

---The files that name the code of a perf.data.
---@param options table
---@return string[]
function inputs.name_files(options)
  local paths = {}
  for _, list in ipairs { options.map, options.jitdump, options.nettrace } do
    table.move(list, 1, #list, #paths + 1, paths)
  end
  return paths
end

---@param options table
---@return boolean
local function has_own_names(options)
  return #inputs.name_files(options) > 0 or options.symfs ~= nil
end

---@param path string
---@return boolean
local function is_folder(path)
  if path == "-" then
    return false
  end
  local status, problem = fs.stat(path)
  if not status then
    local unpacked = path .. output.FOLDER_SUFFIX
    local remedy = "name a bundle, or a file from `perf record`"
    if fs.stat(unpacked) then
      remedy = "its capture is in the folder " .. unpacked
    end
    errors.fail("no-such-file", assert(problem).message, remedy)
  end
  return assert(status).type == "directory"
end

---@param path string
---@param only_format string?
---@return jitprof.File
---@return string name for messages
local function open_file(path, only_format)
  if path == "-" then
    return seekable(console.stdin(), "stdin", only_format), "stdin"
  end
  return seekable(assert(fs.open(path)), path, only_format), path
end

---The files of the bundle at `path`, which may be "-".
---@param path string
---@return jitprof.Contents
function inputs.contents(path)
  if is_folder(path) then
    return contents.open(path)
  end
  local file <close>, name = open_file(path, "zip")
  if not contents.is_zip(file) then
    errors.fail(
      "not-a-bundle",
      name .. " is neither a folder nor a zip",
      "name what `jitprof run` made"
    )
  end
  return contents.of_zip(file, name)
end

---@param source jitprof.Contents
---@param options table
---@return jitprof.Profile
---@return table manifest
local function load_bundle(source, options)
  local files <close> = source
  if has_own_names(options) then
    local message = "a bundle holds its own symbols, so symbol files cannot be added to it"
    local remedy = "to use others, unzip it and report its perf.data"
    if fs.stat(files.path .. "/perf.data") then
      remedy = ("to use others, report %s/perf.data"):format(files.path)
    end
    errors.usage("bad-usage", message, remedy)
  end
  local opened = bundle.checked(files)
  if options.event and options.event ~= opened.manifest.event then
    errors.usage(
      "no-such-event",
      ('%s has no event "%s"'):format(files.path, options.event),
      "leave --event out"
    )
  end
  return opened:profile { lines = options.lines, times = options.times }, opened.manifest
end

---@param path string
---@param options table the values of `FLAGS`, with `times` and `pid` as `perf_data.read` takes them
---@return jitprof.Profile
---@return table manifest
function inputs.load(path, options)
  if is_folder(path) and fs.stat(path .. "/data") and fs.stat(path .. "/data.0") then
    errors.fail(
      "unsupported",
      path .. " is a `perf record --threads` folder",
      "join it with `perf inject -i FOLDER -o perf.data`"
    )
  elseif is_folder(path) then
    return load_bundle(contents.open(path), options)
  elseif options.symfs and (fs.stat(options.symfs) or {}).type ~= "directory" then
    errors.usage(
      "bad-value",
      options.symfs .. " is not a folder",
      "--symfs takes a copy of the recorded machine's root"
    )
  end

  -- A perf.data inside a bundle stands for that bundle.
  local folder = path == "perf.data" and "." or path:match "^(.*/)perf%.data$"
  if folder and fs.stat(folder .. "/symbols.tsv") and not has_own_names(options) then
    return load_bundle(contents.open(folder), options)
  end
  local file <close>, name = open_file(path)
  if contents.is_zip(file) then
    return load_bundle(contents.of_zip(file, name), options)
  end
  return perf_data.read(file, name, options)
end

return inputs
