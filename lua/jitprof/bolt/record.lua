--- A binary's private folder under the state folder, and the state.json in it.
local errors = require "jitprof.errors"
local files = require "jitprof.bolt.files"
local fs = require "jitprof.fs"
local json = require "jitprof.json"
local system = require "jitprof.native.system"

local record = {}

local FORMAT = 1
local MOST_FAILURES = 64
local OWNER_ONLY = tonumber("700", 8)
local OTHERS_WRITE = tonumber("022", 8)
local STICKY = tonumber("1000", 8)

---@class jitprof.bolt.Build
---@field generation integer
---@field sha256 string
---@field rejected? string Why it must not run again.

---@class jitprof.bolt.Record
---@field format integer
---@field path string
---@field original_sha256? string Nil until there has been a file at the path.
---@field generation integer
---@field builds jitprof.bolt.Build[] Oldest first; the last is the candidate.
---@field failures { key: string, code: string, message: string, remedy: string? }[]
---@field notes table<string, any>
---@field changed? string The hash of a file that someone made from one of our results.
---@field displaced_earlier? boolean A result displaced this original before the record was begun.
---@field swap? string The token of the hidden file with which a swap is under way.

--- The record of a binary that has not been optimised.
---@param path string
---@param sha256? string
---@return jitprof.bolt.Record
function record.new(path, sha256)
  return {
    format = FORMAT,
    path = path,
    original_sha256 = sha256,
    generation = 0,
    builds = json.array(),
    failures = json.array(),
    notes = {},
  }
end

--- A binary's folder: its name, and the FNV-1a hash of its whole path.
---@param state_dir string
---@param path string
---@return string
function record.folder(state_dir, path)
  local hash = 0xcbf29ce484222325
  for index = 1, #path do
    hash = (hash ~ path:byte(index)) * 0x100000001b3
  end
  local _, name = files.split(path)
  return ("%s/%s-%016x"):format(state_dir, name:sub(1, 64):gsub("[^%w_+-]", "_"), hash)
end

---@param folder string
local function refuse_unsafe(folder)
  errors.refuse(
    "state-unsafe",
    ("others can write to %s, and so could choose what is installed"):format(folder),
    "Make it yours alone (chown, chmod go-w), or use another state folder."
  )
end

--- Creates a binary's folder if need be, and refuses one that others could tamper with.
---@param state_dir string
---@param path string
---@return string folder
function record.make_folder(state_dir, path)
  local uid = system.facts().uid
  fs.make_directory(state_dir, OWNER_ONLY)
  state_dir = assert(fs.realpath(state_dir))
  local outer = assert(fs.stat(state_dir))
  local shared = outer.mode & OTHERS_WRITE ~= 0 and outer.mode & STICKY == 0
  if shared or outer.uid ~= uid and outer.uid ~= 0 then
    refuse_unsafe(state_dir)
  end
  local folder = record.folder(state_dir, path)
  if fs.make_directory(folder, OWNER_ONLY) then
    files.sync_folder(state_dir)
  end
  local status = assert(fs.lstat(folder))
  if status.type ~= "directory" or status.uid ~= uid or status.mode & OTHERS_WRITE ~= 0 then
    refuse_unsafe(folder)
  elseif status.mode ~= OWNER_ONLY then
    fs.set_permissions(folder, OWNER_ONLY) -- an old setuid binary must be out of reach
  end
  return folder
end

---@param list any
---@param fields table<string, string>
---@return boolean
local function all_have(list, fields)
  if type(list) ~= "table" then
    return false
  end
  for _, item in ipairs(list) do
    for name, kind in pairs(fields) do
      if type(item) ~= "table" or (math.type(item[name] or false) or type(item[name])) ~= kind then
        return false
      end
    end
  end
  return true
end

---@param saved any
---@return boolean
local function well_formed(saved)
  return all_have({ saved or false }, { path = "string", generation = "integer", notes = "table" })
    and saved.format == FORMAT
    and all_have(saved.builds, { generation = "integer", sha256 = "string" })
    and all_have(saved.failures, { key = "string", code = "string", message = "string" })
    and tostring(saved.original_sha256 or not saved.builds[1] and "0"):find "^%x+$" ~= nil
    and tostring(saved.changed or "0"):find "^%x+$" ~= nil
    and tostring(saved.swap or "0"):find "^%x+$" ~= nil
end

--- The record in a folder, or nil if there is none.
---@param folder string
---@return jitprof.bolt.Record?
function record.load(folder)
  local path = folder .. "/state.json"
  local text, failure = fs.read(path)
  if errors.is(failure, "ENOENT") or errors.is(failure, "ENOTDIR") then
    return nil
  end
  local saved = json.decode(assert(text, failure))
  if type(saved) == "table" and type(saved.format) == "number" and saved.format > FORMAT then
    errors.refuse(
      "state-too-new",
      ("%s has format %s, and this jitprof reads format %d"):format(path, saved.format, FORMAT),
      "Use the newer jitprof that wrote it."
    )
  elseif not well_formed(saved) then
    errors.refuse(
      "state-damaged",
      ("%s is damaged"):format(path),
      "If the binary is optimised, put back the original-* file beside it. Then remove this file."
    )
  end
  return saved
end

--- Saves a record so that a crash leaves either it or the one before.
---@param folder string
---@param saved jitprof.bolt.Record
function record.save(folder, saved)
  fs.replace(folder .. "/state.json", json.encode(saved, { pretty = true }) .. "\n", files.PRIVATE)
  files.sync_folder(folder)
end

--- The optimised build that has this hash.
---@param saved jitprof.bolt.Record
---@param sha256? string
---@return jitprof.bolt.Build?
function record.build(saved, sha256)
  for index = #saved.builds, 1, -1 do
    if saved.builds[index].sha256 == sha256 then
      return saved.builds[index]
    end
  end
end

--- Whether a hash is that of the original, or of something made from it.
---@param saved jitprof.bolt.Record
---@param sha256? string
---@return boolean
function record.knows(saved, sha256)
  if not sha256 then
    return false
  end
  return sha256 == saved.original_sha256
    or sha256 == saved.changed
    or record.build(saved, sha256) ~= nil
end

--- Records a failure. Only the latest failures are kept, and only one for each key.
---@param saved jitprof.bolt.Record
---@param key string
---@param failure jitprof.Error
function record.add_failure(saved, key, failure)
  for index = #saved.failures, 1, -1 do
    if saved.failures[index].key == key then
      table.remove(saved.failures, index)
    end
  end
  table.insert(
    saved.failures,
    { key = key, code = failure.code, message = failure.message, remedy = failure.remedy }
  )
  if #saved.failures > MOST_FAILURES then
    table.remove(saved.failures, 1)
  end
end

return record
