-- A store's writer. It takes captures in as zips, and deletes the oldest. It deletes only names
-- that hold its own id, so anything else may lie in the folder.
local bundle = require "jitprof.bundle"
local console = require "jitprof.base.console"
local disk = require "jitprof.base.disk"
local errors = require "jitprof.errors"
local folder = require "jitprof.capture.folder"
local fs = require "jitprof.fs"
local handle = require "jitprof.base.handle"
local layout = require "jitprof.store.layout"
local native_fs = require "jitprof.native.fs"
local packing = require "jitprof.bundle.packing"
local recovery = require "jitprof.capture.recovery"
local syncing = require "jitprof.store.syncing"
local system = require "jitprof.system"
local task = require "jitprof.task"

local store = {}

local PRIVATE = tonumber("700", 8)
local BLOCK = 4096
local PRUNE_INTERVAL = 60 * 1000000000
local LEAST_ROOM = 1 << 20
-- Two captures overlap, and each is sealed and packed beside its own files.
local CAPTURES_OF_ROOM = 4
local ELSEWHERE = "give --store a folder of its own, which you can write to"

---@class jitprof.Retention
---@field keep number? seconds
---@field keep_size integer? bytes

---@class jitprof.Store
---@field path string
---@field private id string
---@field private lock jitprof.File
---@field private retention jitprof.Retention
---@field private floor integer with less free than this, it grows no further
---@field private room integer the free bytes that capturing needs
---@field private may_make_room boolean
---@field private sizes table<string, integer> of each hour's bundles
---@field private growth integer since it was last pruned
---@field private running table<string, table<string, integer>> what is synced of each capture
---@field private news {path: string, kind: jitprof.StoredKind}[]
---@field private keeper jitprof.Task?
---@field private closed boolean?
local Store = {}
Store.__index = Store

---@param path string
---@return integer
local function size_on_disk(path)
  local status = fs.lstat(path)
  return status and (status.size + BLOCK - 1) // BLOCK * BLOCK or 0
end

---Makes a folder, and refuses a link or another user's folder in its place. Otherwise somebody
---could leave a link in a shared folder, and have root write elsewhere.
---@param path string
local function make_own_folder(path)
  if fs.make_directory(path, PRIVATE) then
    syncing.sync(path .. "/..")
  end
  local status = assert(fs.lstat(path))
  if status.type ~= "directory" or status.uid ~= system.uid() then
    errors.refuse("output-unwritable", path .. " is not this user's own folder", ELSEWHERE)
  end
end

---@param problem any
---@return boolean
local function is_lack_of_room(problem)
  local cause = errors.is(problem) and problem.cause or problem
  return errors.is(cause, "ENOSPC") or errors.is(cause, "EDQUOT")
end

---@param path string
---@return integer bytes of the samples and their names
local function captured_size(path)
  return size_on_disk(path .. "/perf.data")
    + size_on_disk(path .. "/" .. folder.NAMES)
    + size_on_disk(path .. "/symbols.tsv")
end

---@param path string
---@return jitprof.History
local function history_of(path)
  local capture_folder <close> = folder.reopen(path)
  return capture_folder:history()
end

---Seals a capture, unless it is sealed already.
---@param path string
---@return table? measured nil if it never sampled
local function finish(path)
  if folder.is_unsealed(path) then
    local history = history_of(path)
    if not history.facts.clock and size_on_disk(path .. "/perf.data") > BLOCK then
      errors.fail("damaged-bundle", "its log is cut short")
    elseif not (history.facts.clock and layout.has_begun(path) or history.lists.undo[1]) then
      -- Drop a capture that never began. On a full disk, such captures would pile up unsealed.
      return nil
    end
    local _ <close> = recovery.seal(path).profile
  elseif captured_size(path) == 0 then
    return nil
  end
  fs.remove_tree(path .. "/" .. folder.WORKING)
  local sealed <close> = bundle.open(path)
  return layout.measure(sealed.manifest)
end

---Renames a capture's folder and then removes it, so that nobody takes a half-removed folder for a
---capture.
---@param capture jitprof.InProgress
local function discard(capture)
  local spent = capture.path:gsub("%l+$", "spent")
  fs.remove_tree(native_fs.rename(capture.path, spent) and spent or capture.path)
end

---@private
---@param capture jitprof.InProgress
function Store:take_in(capture)
  self.room = math.max(LEAST_ROOM, CAPTURES_OF_ROOM * captured_size(capture.path))
  local is_whole, stored = errors.try(finish, capture.path)
  if not is_whole then
    if is_lack_of_room(stored) or errors.is(stored, "capture-is-live") then
      error(stored, 0)
    end
    local cause = errors.is(stored) and (stored.cause or stored).message or stored
    console.say(
      ("a capture is damaged, so its files are kept but reports leave it out: %s"):format(cause)
    )
    stored = { kind = "damaged", start = capture.made, finish = capture.made + 1000000, cores = 0 }
  end
  if stored then
    stored.kind = stored.kind or capture.kind
    local path = layout.path_of(self.path, self.id, stored)
    local parent, hour = path:match "^(.*/([^/]+))/[^/]+$"
    packing.discard_unfinished(capture.path)
    local _ <close>, packed = packing.pack(capture.path, "small")
    make_own_folder(parent)
    -- The zip is there already if an earlier writer was killed just after this rename.
    local replaced = size_on_disk(path)
    fs.rename(packed, path)
    syncing.sync(parent)
    local added = size_on_disk(path) - replaced
    self.sizes[hour], self.growth = (self.sizes[hour] or 0) + added, self.growth + added
    self.may_make_room = true
    if is_whole then
      table.insert(self.news, { path = path, kind = stored.kind })
    end
  end
  discard(capture)
end

---Takes in every capture that is over.
---@private
---@return jitprof.Error? problem
function Store:take_in_all()
  local first_problem = nil
  for _, capture in ipairs(layout.in_progress(self.path)) do
    if capture.kind == "spent" then
      fs.remove_tree(capture.path)
    elseif not self.running[capture.path] then
      local _, problem = errors.attempt(self.take_in, self, capture)
      if problem then
        packing.discard_unfinished(capture.path)
      end
      if is_lack_of_room(problem) and self:make_room() then
        _, problem = errors.attempt(self.take_in, self, capture)
      end
      first_problem = first_problem or problem
    end
  end
  return first_problem
end

---Deletes the oldest bundles for as long as `is_due` says so.
---@private
---@param is_due fun(stored: jitprof.Stored, freed: integer): boolean
function Store:delete_oldest(is_due)
  local freed, hours = 0, {}
  for hour in pairs(self.sizes) do
    table.insert(hours, hour)
  end
  table.sort(hours)
  for _, hour in ipairs(hours) do
    for _, stored in ipairs(layout.in_hour(self.path, hour, { self.id })) do
      if not is_due(stored, freed) then
        return
      end
      local size = size_on_disk(stored.path)
      fs.remove(stored.path)
      freed, self.sizes[hour] = freed + size, self.sizes[hour] - size
    end
    native_fs.remove(self.path .. "/" .. hour) -- which fails if a user has put something there
    self.sizes[hour] = nil
  end
end

---The bytes that its sealed bundles take.
---@return integer
function Store:size()
  handle.refuse_closed(self.closed, "Store")
  local size = 0
  for _, each in pairs(self.sizes) do
    size = size + each
  end
  return size
end

---On a full disk, deletes the oldest bundles until there is space to capture. It does so only once
---for each new capture. Otherwise a program that fills all free space would empty the store.
---@private
---@return boolean has_deleted
function Store:make_room()
  local lacking = self.room - fs.free_space(self.path)
  if lacking <= 0 or not self.may_make_room or self:size() < 2 * lacking then
    return false
  end
  self.may_make_room = false
  self:delete_oldest(function(_, freed)
    return freed < lacking
  end)
  return true
end

---Deletes what is too old, and then the oldest until the rest fits. The newest is always kept.
function Store:prune()
  local size, retention = self:size(), self.retention
  local excess = size - (retention.keep_size or math.maxinteger)
  if fs.free_space(self.path) < self.floor then
    excess = math.max(excess, self.growth)
  end
  self.growth = 0
  local oldest = system.realtime() - (retention.keep or math.huge) * 1e9
  self:delete_oldest(function(stored, freed)
    return stored.finish < oldest or freed < excess and freed + size_on_disk(stored.path) < size
  end)
end

---Returns the folder for the next capture. Pass it to `add` afterwards, even if the capture failed.
---@param kind ("segment"|"detail")? a detail is never part of a range
---@return string
function Store:next_folder(kind)
  handle.refuse_closed(self.closed, "Store")
  self:make_room()
  local name = layout.capture_name(kind or "segment", system.realtime())
  local path = layout.workshop(self.path, self.id) .. "/" .. name
  self.running[path] = {}
  return path
end

---Adds a finished capture, sealed or not. If the disk is full, it stays readable where it is,
---and the next call tries again.
---@param path string from `next_folder`
---@return {path: string, kind: jitprof.StoredKind}[] added the zips since the last call
---@return jitprof.Error? problem
function Store:add(path)
  handle.refuse_closed(self.closed, "Store")
  self.running[path] = nil
  local problem = self:take_in_all()
  local news = self.news
  self.news = {}
  return news, problem
end

---@private
function Store:keep_up()
  local pruned, wait = task.now(), 1
  while true do
    task.sleep(wait)
    wait = 1
    for path, sizes in pairs(self.running) do
      local due = syncing.catch_up(path, sizes)
      if due and path:find "segment$" then
        wait = due
      end
    end
    -- Bundles also grow old while there is nothing to sample.
    if task.now() - pruned > PRUNE_INTERVAL and not next(self.running) then
      pruned = task.now()
      errors.attempt(self.prune, self)
    end
  end
end

---Releases the store, so that another writer can open it.
function Store:close()
  self.closed = true
  local _ <close> = self.lock
  local _ <close> = self.keeper
end
Store.__close = Store.close

---@param path string
---@return string id
---@return string[] hours
local function identify(path)
  local ids, hours = layout.survey(path)
  if fs.lstat(path .. "/SHA256SUMS") and fs.lstat(path .. "/manifest.json") then
    errors.usage("bad-value", path .. " is a bundle", ELSEWHERE)
  elseif ids[2] then
    errors.usage("bad-value", path .. " holds several stores", ELSEWHERE)
  end
  local id = ids[1] or ("%08x"):format(math.random(0) & 0xffffffff)
  make_own_folder(layout.workshop(path, id))
  return id, hours
end

---@package
function Store:start()
  local id, hours = identify(self.path)
  self.id, self.floor = id, disk.floor(self.path)
  for _, hour in ipairs(hours) do
    local is_folder = (fs.lstat(self.path .. "/" .. hour) or {}).type == "directory"
    for _, stored in ipairs(is_folder and layout.in_hour(self.path, hour, { id }) or {}) do
      self.sizes[hour] = (self.sizes[hour] or 0) + size_on_disk(stored.path)
    end
  end
  self:prune()
  self:take_in_all()
  self.keeper = task.spawn(self.keep_up, self)
end

---Opens a store for its one writer, and takes in what an earlier one left unfinished.
---@param path string a folder, which is made if need be
---@param retention jitprof.Retention
---@return jitprof.Store
function store.open(path, retention)
  local lock, problem = errors.attempt(function()
    fs.make_directory(path, PRIVATE)
    return assert(fs.open(path))
  end)
  if not lock then
    errors.refuse("output-unwritable", problem.message, ELSEWHERE)
  elseif not lock:lock() then
    lock:close()
    local remedy = "stop that one, or give --store another folder"
    errors.refuse("capture-is-live", "another jitprof is writing to " .. path, remedy)
  end
  local self = setmetatable({
    path = path:gsub("(.)/+$", "%1"),
    lock = lock,
    retention = retention,
    room = LEAST_ROOM,
    may_make_room = true,
    sizes = {},
    growth = 0,
    running = {},
    news = {},
  }, Store)
  local has_started, failure = errors.try(self.start, self)
  if not has_started then
    self:close()
    if errors.is(failure) and failure.code:find "^E%u+$" then
      errors.refuse("output-unwritable", failure.message, ELSEWHERE)
    end
    error(failure, 0)
  end
  return self
end

return store
