-- A capture's folder while it is being written. Everything in it is only ever appended to, so it
-- can be sealed however the capture ends.
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local json = require "jitprof.json"
local shell_words = require "jitprof.base.shell_words"
local system = require "jitprof.system"

local folder = {}

local PRIVATE = tonumber("700", 8)
local WRITABLE_BY_OTHERS = tonumber("022", 8)
local STICKY = tonumber("1000", 8)
local LOG_LIMIT = 256 << 20

-- The files that sealing turns into the bundle's own, and then removes.
folder.WORKING = "unsealed"
local LOG = folder.WORKING .. "/log.jsonl"
folder.NAMES = folder.WORKING .. "/names.tsv"
-- Room on the disk that is kept for sealing, whoever fills the rest.
folder.RESERVE = folder.WORKING .. "/reserve"

---What the log adds up to.
---@class jitprof.History
---@field facts table the tables given to `set`, merged
---@field lists table<string, any[]>

---@class jitprof.Folder
---@field path string
---@field piece integer? the number of its newest segment, if it has several
---@field package log jitprof.File
local Folder = {}
Folder.__index = Folder

---@param path string
---@return boolean
function folder.is_unsealed(path)
  return fs.lstat(path .. "/" .. LOG) ~= nil
end

---Whether jitprof itself gives a file in the bundle this name.
---@param name string
---@return boolean
function folder.is_reserved(name)
  local own = " manifest.json perf.data symbols.tsv counters.csv report.html profile.pb.gz "
    .. "recipe.lua SHA256SUMS unsealed binaries "
  return own:find(" " .. name .. " ", 1, true) ~= nil or name:find "^perf%-%d+%.map$" ~= nil
end

---Whether a folder is that of a capture that was cut off.
---@param path string
---@return boolean
function folder.is_abandoned(path)
  local log <close> = fs.open_regular(path .. "/" .. LOG)
  return log ~= nil and log:lock()
end

---Opens and locks the folder's log. The kernel releases the lock however the process ends.
---@param path string
---@return jitprof.Folder
local function lock(path)
  local log = assert(fs.open(path .. "/" .. LOG, "a"))
  if not log:lock() then
    log:close()
    errors.refuse(
      "capture-is-live",
      path .. " is still being written",
      "stop that jitprof with Ctrl-C or SIGTERM"
    )
  end
  return setmetatable({ path = path, log = log }, Folder)
end

---Refuses a path that holds something already.
---@param path string
function folder.check_is_free(path)
  if not fs.lstat(path) then
    return
  end
  local entries = fs.list(path)
  if not entries or #entries > 0 then
    errors.usage("output-exists", path .. " exists, and is never overwritten", "give -o a new name")
  end
end

---Makes a folder for capture data, or closes an empty one to other users.
---@param path string
---@return boolean is_new
function folder.make_private(path)
  folder.check_is_free(path)
  local is_new, problem = errors.attempt(fs.make_directory, path, PRIVATE)
  if errors.is(problem, "EEXIST") and fs.list(path) then
    -- Never make a shared folder such as /tmp private, since that would lock out its other users.
    local is_shared = assert(fs.stat(path)).mode & STICKY ~= 0
    if is_shared or not pcall(fs.set_permissions, path, PRIVATE) then
      local remedy = "name a new folder in it: -o " .. shell_words.quote(path .. "/capture")
      errors.refuse(
        "output-unwritable",
        path .. " cannot be made private: other users could read it",
        remedy
      )
    end
  elseif problem then
    errors.refuse("output-unwritable", problem.message, "give -o a place that you can write to")
  end
  return is_new == true
end

---@param path string new, or an empty folder
---@return jitprof.Folder
function folder.create(path)
  path = path:gsub("(.)/+$", "%1")
  folder.make_private(path)
  local made, problem = errors.attempt(fs.make_directory, path .. "/" .. folder.WORKING, PRIVATE)
  if not made then
    errors.refuse("output-unwritable", problem.message, "give -o a place that you can write to")
  end
  return lock(path)
end

---Refuses a path that another user can write to, because root acts on the folder's undo list.
---@param path string
local function check_is_private(path)
  local entry = assert(fs.stat(path))
  if entry.uid ~= system.uid() or entry.mode & WRITABLE_BY_OTHERS ~= 0 then
    errors.refuse(
      "folder-not-private",
      path .. " can be written by another user",
      "recover it as its owner; if you trust what is in it, `chown -R` it and `chmod -R go-w` it"
    )
  end
end

---Removes the working files of a capture that was cut off just before it made its log, or just
---after it removed it.
---@param path string
function folder.clear_without_log(path)
  local working = path .. "/" .. folder.WORKING
  if (fs.lstat(working) or {}).type ~= "directory" then
    return
  end
  if fs.lstat(path .. "/SHA256SUMS") or #assert(fs.list(working)) == 0 then
    check_is_private(path)
    check_is_private(working)
    fs.remove_tree(working)
  end
end

---Takes over the folder of a capture that was cut off.
---@param path string
---@return jitprof.Folder
function folder.reopen(path)
  for _, part in ipairs { "", "/" .. folder.WORKING, "/" .. LOG } do
    check_is_private(path .. part)
  end
  local reopened = lock(path)
  fs.set_permissions(path, PRIVATE)
  reopened.log:write "\n" -- ends a line that was cut off
  for _, name in ipairs(assert(fs.list(path))) do
    local is_unfinished = name:find "^SHA256SUMS%.%x+%.new$" or name:find "^%.jitprof%-%x+$"
    if is_unfinished then -- from a write that was cut off
      fs.remove(path .. "/" .. name)
    end
  end
  return reopened
end

---@param name string
---@return string
function Folder:file(name)
  return self.path .. "/" .. name
end

---Gives back the room that was kept for sealing.
function Folder:release_reserve()
  local reserve <close> = fs.open(self:file(folder.RESERVE), "r+")
  if reserve then
    reserve:truncate(0)
  end
end

---@private
---@param entry table
function Folder:append(entry)
  local line = json.encode(entry) .. "\n"
  local _, problem = errors.attempt(self.log.write, self.log, line)
  if problem then
    self:release_reserve()
    self.log:write("\n" .. line)
  end
end

---The bytes in its files, not counting the reserve.
---@return integer
function Folder:size()
  local size = 0
  for _, place in ipairs { self.path, self:file(folder.WORKING) } do
    for _, name in ipairs(fs.list(place) or {}) do
      local path = place .. "/" .. name
      local entry = fs.lstat(path)
      if entry and entry.type == "file" and path ~= self:file(folder.RESERVE) then
        size = size + entry.size
      end
    end
  end
  return size
end

---Sets facts for the manifest. Tables merge with those set before.
---@param facts table
function Folder:set(facts)
  self:append { set = facts }
end

---Sets one field of a table among the facts, in place of whatever it held.
---@param fact string
---@param field string
---@param value any
function Folder:replace(fact, field, value)
  self:append { replace = fact, field = field, value = value }
end

---@param list string
---@param item any
function Folder:add(list, item)
  self:append { add = list, item = item }
end

---@param list "reasons"|"notes"
---@param finding {code: string, message: string, remedy: string?}
function Folder:add_finding(list, finding)
  self:add(list, { code = finding.code, message = finding.message, remedy = finding.remedy })
end

---@param into table
---@param from table
local function merge(into, from)
  for key, value in pairs(from) do
    if
      type(value) == "table"
      and type(into[key]) == "table"
      and into[key] ~= json.null
      and value ~= json.null
    then
      merge(into[key], value)
    else
      into[key] = value
    end
  end
end

---@return jitprof.History
function Folder:history()
  local facts = {}
  local lists = setmetatable({}, {
    __index = function(all, name)
      all[name] = {}
      return all[name]
    end,
  })
  for line in assert(fs.read(self:file(LOG), LOG_LIMIT)):gmatch "[^\n]+" do
    local entry = json.decode(line)
    if type(entry) == "table" and entry.set then
      merge(facts, entry.set)
    elseif type(entry) == "table" and entry.replace then
      facts[entry.replace] = facts[entry.replace] or {}
      facts[entry.replace][entry.field] = entry.value
    elseif type(entry) == "table" and entry.add then
      table.insert(lists[entry.add], entry.item)
    end
  end
  return { facts = facts, lists = lists }
end

---Runs the steps that end in the seal. If they fail, the error says how to get the capture back.
---@param steps fun(): jitprof.Sealed
---@return jitprof.Sealed
function Folder:seal_with(steps)
  local sealed, problem = errors.attempt(steps)
  if problem then
    local is_full = errors.is(problem, "ENOSPC") or errors.is(problem, "EDQUOT")
    local failure = errors.new(
      "unsealed-bundle",
      ("%s could not be sealed, but its samples are kept: %s"):format(self.path, problem.message),
      ("%s, then: jitprof recover %s"):format(
        is_full and "free some space, or move the folder to another disk" or "fix that problem",
        shell_words.quote(self.path)
      )
    )
    failure.cause = problem
    error(failure, 0)
  end
  return sealed
end

---Removes the working files of a sealed folder. The log goes first, because `recover` seals any
---folder that has a log, and would need the other files.
function Folder:remove_working_files()
  fs.remove(self:file(LOG))
  fs.remove_tree(self:file(folder.WORKING))
end

function Folder:close()
  self.log:close()
end
Folder.__close = Folder.close

return folder
