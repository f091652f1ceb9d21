-- The files of a bundle, whether in a folder or in a zip. Neither is trusted.
local disk = require "jitprof.base.disk"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local zip_reader = require "jitprof.bundle.zip_reader"

local contents = {}

-- The type of a zip's entry that lies beside the bundle's folder. It is listed, and never opened.
contents.OUTSIDE = "outside"

contents.MAGIC_SIZE = 8

local MOST_FILES = 100000
local UNPACK_IT = "if you trust it, unpack it and name the folder"

---@class jitprof.Contents
---@field path string
---@field list fun(self): table<string, string> the type of all but folders, by path from the top
---@field has fun(self, name: string): boolean
---@field open fun(self, name: string): jitprof.File?, jitprof.Error?
---@field sha256 fun(self, name: string): string
---@field close fun(self)

---@class jitprof.FolderContents: jitprof.Contents
local InFolder = {}
InFolder.__index = InFolder

function InFolder:list()
  local types, waiting, count = {}, { "" }, 0
  while #waiting > 0 do
    local prefix = table.remove(waiting)
    for _, name in ipairs(assert(fs.list(self.path .. "/" .. prefix))) do
      count = count + 1
      if count > MOST_FILES then
        local message = ("%s has over %d files"):format(self.path, MOST_FILES)
        errors.fail("limit", message, "check it with `sha256sum -c SHA256SUMS`")
      end
      local kind = assert(fs.lstat(self.path .. "/" .. prefix .. name)).type
      if kind == "directory" then
        table.insert(waiting, prefix .. name .. "/")
      else
        types[prefix .. name] = kind
      end
    end
  end
  return types
end

function InFolder:has(name)
  return fs.lstat(self.path .. "/" .. name) ~= nil
end

function InFolder:open(name)
  return fs.open_regular(self.path .. "/" .. name)
end

function InFolder:sha256(name)
  return fs.sha256(self.path .. "/" .. name)
end

function InFolder.close() end
InFolder.__close = InFolder.close

---@class jitprof.ZipContents: jitprof.Contents
---@field package reader jitprof.ZipReader
---@field package indexes table<string, integer>
---@field package types table<string, string>
local InZip = {}
InZip.__index = InZip

function InZip:list()
  return self.types
end

function InZip:has(name)
  return self.types[name] ~= nil
end

function InZip:open(name)
  if self.types[name] ~= "file" then
    return nil, errors.new("ENOENT", "the zip has no file " .. name)
  end
  disk.temporary_guard("unpacking " .. name)(self.reader.entries[self.indexes[name]].size)
  local native, copy = self.reader:at(self.indexes[name]), fs.temporary()
  local _, problem = errors.attempt(native.unpack, native, copy)
  if problem then
    copy:close()
    return nil, problem
  end
  copy:rewind()
  return copy
end

function InZip:sha256(name)
  return self.reader:at(self.indexes[name]):sha256()
end

function InZip:close()
  self.reader:close()
end
InZip.__close = InZip.close

---@param path string
---@param problem string
local function unsafe(path, problem)
  errors.fail("unsafe-zip", path .. ": " .. problem, "do not unpack it: jitprof makes no such zip")
end

---A backslash is a separator to some programs, so it counts as one here.
---@param path string of the zip
---@param name string
---@return string
local function plain_name(path, name)
  if name:find "^[/\\]" or name:find "^%a:[/\\]" then
    unsafe(path, ("the entry %s is an absolute path"):format(name))
  end
  local parts = {}
  for part in name:gmatch "[^/\\]+" do
    if part == ".." then
      unsafe(path, ("the entry %s leads out of the zip"):format(name))
    end
    if part ~= "." then
      parts[#parts + 1] = part
    end
  end
  return table.concat(parts, "/")
end

---@param name string
---@return boolean
local function is_from_macos(name)
  local last = name:match "/([^/]*)$" or name
  return last == ".DS_Store" or name:find "^__MACOSX/" ~= nil and last:find "^%._" ~= nil
end

---The folder that holds the manifest: "" as jitprof packs it, "NAME/" after `zip -r`.
---@param path string
---@param indexes table<string, integer>
---@return string
local function find_top(path, indexes)
  local tops = {}
  for name in pairs(indexes) do
    local top = name:match "^(.*/)manifest%.json$" or name:match "^(.*/)SHA256SUMS$"
    if name == "manifest.json" or name == "SHA256SUMS" then
      return ""
    end
    tops[#tops + 1] = top
  end
  table.sort(tops, function(left, right)
    return #left < #right or #left == #right and left < right
  end)
  for _, top in ipairs(tops) do
    if top:sub(1, #tops[1]) ~= tops[1] then
      local message = ("%s holds several bundles, such as %s and %s"):format(path, tops[1], top)
      errors.fail("several-bundles", message, "unpack it and name one of them")
    end
  end
  return tops[1] or ""
end

---@param path string
---@param reader jitprof.ZipReader
---@return jitprof.Contents
local function index_zip(path, reader)
  local entries, indexes = reader.entries, {}
  for index, entry in ipairs(entries) do
    local name = plain_name(path, entry.name)
    if indexes[name] then
      unsafe(path, ("the entry %s is there twice"):format(entry.name))
    end
    if entry.type ~= "directory" and not is_from_macos(name) then
      indexes[name] = index
    end
  end
  local top = find_top(path, indexes)
  local self = setmetatable({ path = path, reader = reader, indexes = {}, types = {} }, InZip)
  for name, index in pairs(indexes) do
    if name:sub(1, #top) == top then
      local from_top = name:sub(#top + 1)
      self.indexes[from_top], self.types[from_top] = index, entries[index].type
    else
      self.types["../" .. name] = contents.OUTSIDE
    end
  end
  return self
end

---The regular files, in the order in which a zip is quick to read, or else by name.
---@param files jitprof.Contents
---@return string[]
function contents.in_order(files)
  local names = {}
  local indexes = (files --[[@as jitprof.ZipContents]]).indexes
  for name, kind in pairs(files:list()) do
    if kind == "file" then
      names[#names + 1] = name
    end
  end
  table.sort(names, indexes and function(left, right)
    return indexes[left] < indexes[right]
  end)
  return names
end

---What a file that starts with these bytes is, if it can hold a capture.
---@param magic string?
---@return "zip"|"perf.data"|nil
function contents.format_of(magic)
  if magic == "PERFILE2" or magic == "2ELIFREP" or magic == "PERFFILE" then
    return "perf.data"
  elseif magic and magic:find "^PK[\3\5\7]" then
    return "zip"
  end
end

---@param file jitprof.File seekable
---@return boolean
function contents.is_zip(file)
  return file:read(2, 0) == "PK"
end

---@param file jitprof.File seekable; stays the caller's
---@param path string what to call it
---@return jitprof.Contents
function contents.of_zip(file, path)
  local reader, problem = errors.attempt(zip_reader.open, file)
  if problem then
    local message = path .. ": " .. problem.message
    if problem.code == "limit" or problem.code == "unsupported" then
      errors.fail("zip-refused", message, UNPACK_IT)
    end
    errors.fail("damaged-bundle", message, "copy the bundle again")
  end
  ---@cast reader -?
  local indexed, result = pcall(index_zip, path, reader)
  if not indexed then
    reader:close()
    error(result, 0)
  end
  return result
end

---@param path string a folder or a zip
---@return jitprof.Contents
function contents.open(path)
  local file <close> = fs.open_regular(path)
  if file and (contents.is_zip(file) or path:lower():find "%.zip$") then
    return contents.of_zip(file, path)
  end
  return setmetatable({ path = path }, InFolder)
end

return contents
