--- Keeps a binary's original and its optimised candidate, and swaps them at the binary's path.
--- Every decision goes by the hash of what is at the path now, so a run may be killed anywhere.
--- No method waits, so tasks never see one half done.
local errors = require "jitprof.errors"
local files = require "jitprof.bolt.files"
local fs = require "jitprof.fs"
local json = require "jitprof.json"
local native = require "jitprof.native.fs"
local originals = require "jitprof.bolt.originals"
local record = require "jitprof.bolt.record"

local store = {}

local MOST_BUILDS = 32

---@class jitprof.bolt.State
---@field format integer
---@field path string
---@field original_sha256? string
---@field generation integer Of the latest candidate; 0 is none.
---@field active boolean Whether an optimised binary is at the path now.
---@field changed? string Its hash, if it is not as we left it.
---@field originals string[] The paths of all that are kept, also those of earlier versions.
---@field rejected? string Why the latest candidate was dropped.
---@field notes table<string, any>

---@class jitprof.bolt.Store
---@field path string The binary's, without links.
---@field package folder string
---@field package lock? jitprof.File
---@field package saved jitprof.bolt.Record
---@field package hashes table<string, { stamp: string, sha256: string }>
---@field package outdated? boolean An upgrade has come since `original` was last called.
local Store = { __name = "Store" }
Store.__index = Store

---@param value any
---@return any
local function clone(value)
  return (json.decode(json.encode(value)))
end

---@param saved jitprof.bolt.Record
---@param sha256? string Of what is at the path.
---@param folder string
---@return jitprof.bolt.State
local function state_of(saved, sha256, folder)
  local latest = saved.builds[#saved.builds]
  return {
    format = saved.format,
    path = saved.path,
    original_sha256 = saved.original_sha256,
    generation = saved.generation,
    active = record.knows(saved, sha256) and sha256 ~= saved.original_sha256,
    changed = sha256 == saved.changed and sha256 or nil,
    originals = originals.list(folder),
    rejected = latest and latest.rejected,
    notes = clone(saved.notes),
  }
end

---@param self jitprof.bolt.Store
local function refuse_closed(self)
  if not self.lock then
    errors.fail("closed", ("the store of %s is closed"):format(self.path))
  end
end

--- The hash of what is at the binary's path now.
---@param self jitprof.bolt.Store
---@return string?
local function hash_at_path(self)
  refuse_closed(self)
  return files.hash(self.path, self.hashes)
end

--- Changes the record on disk and then in memory, so that a failed write changes neither.
---@param self jitprof.bolt.Store
---@param change fun(saved: jitprof.bolt.Record)
local function update(self, change)
  refuse_closed(self)
  local saved = clone(self.saved)
  change(saved)
  if json.encode(saved) ~= json.encode(self.saved) then
    record.save(self.folder, saved)
    self.saved = clone(saved)
  end
end

---@param self jitprof.bolt.Store
---@return string
local function original_path(self)
  return originals.path(self.folder, self.saved.original_sha256)
end

---@param self jitprof.bolt.Store
---@return string?
local function candidate_path(self)
  local latest = self.saved.builds[#self.saved.builds]
  if latest and not latest.rejected then
    return ("%s/candidate-%d"):format(self.folder, latest.generation)
  end
end

--- Removes from the private folder the results and temporary files that are of no more use.
---@param self jitprof.bolt.Store
local function sweep(self)
  for _, name in ipairs(assert(fs.list(self.folder))) do
    local path = self.folder .. "/" .. name
    local is_leftover = name:find "^candidate%-" or name:find "%.new$"
    if is_leftover and path ~= candidate_path(self) then
      fs.remove_tree(path)
      self.hashes[path] = nil
    end
  end
end

---@param self jitprof.bolt.Store
local function fail_replaced(self)
  errors.fail(
    "binary-replaced",
    ("%s has been replaced or removed, and is left as it is"):format(self.path),
    "Optimise the new binary from a profile of its own."
  )
end

--- Opens the file at the path unless it is foreign, whose privileges must never be copied.
---@param self jitprof.bolt.Store
---@return jitprof.File?
local function open_known(self)
  local file = fs.open_regular(self.path)
  if file and not record.knows(self.saved, file:sha256()) then
    return file:close()
  end
  return file
end

--- Keeps the file that is at the path now, which should have this hash.
---@param self jitprof.bolt.Store
---@param kept string
---@param sha256 string
local function keep(self, kept, sha256)
  if not originals.keep(self.path, kept, sha256) then
    fail_replaced(self)
  end
end

--- Ends a swap, however far it came. Returns false if it displaced an upgrade, which is put back.
---@param self jitprof.bolt.Store
---@param token string
---@return boolean
local function finish_swap(self, token)
  local aside = files.beside(self.path, token)
  local displaced = files.hash(aside)
  local upgraded = displaced ~= nil and not record.knows(self.saved, displaced)
  if upgraded and record.knows(self.saved, hash_at_path(self)) then
    fs.rename(aside, self.path)
  elseif displaced then
    fs.remove(aside)
  end
  if displaced then
    files.sync_folder((files.split(self.path)))
  end
  errors.attempt(update, self, function(saved) -- a token without a file does no harm
    saved.swap = nil
  end)
  return not upgraded
end

--- Puts a complete file at the path. Returns false, with nothing changed, if an upgrade came first.
---@param self jitprof.bolt.Store
---@param staged string
---@param urgent? boolean Goes ahead even if the state cannot be saved, as on a full disk.
---@return boolean
local function swap_in(self, staged, urgent)
  if self.saved.swap then
    finish_swap(self, self.saved.swap)
  end
  -- Only complete files get the recorded name, so an unknown one there can only be an upgrade.
  local token = files.token()
  local _, unsaved = errors.attempt(update, self, function(saved)
    saved.swap = token
  end)
  assert(urgent or not unsaved, unsaved)
  local aside = files.beside(self.path, token)
  fs.rename(staged, aside)
  local swapped, failure
  if record.knows(self.saved, hash_at_path(self)) then
    swapped, failure = native.exchange(aside, self.path)
  end
  if errors.is(failure, "EINVAL") or errors.is(failure, "ENOSYS") then -- as on NFS
    swapped, failure = native.rename(aside, self.path)
    files.sync_folder((files.split(self.path)))
  end
  local undisturbed = finish_swap(self, token)
  if failure and failure.code ~= "ENOENT" then
    failure.remedy = "The binary must be a file that can be renamed: no mount point, not immutable."
    error(failure)
  end
  return swapped == true and undisturbed
end

--- Starts a new record for another original. The last one goes only if it was never displaced.
---@param self jitprof.bolt.Store
---@param sha256 string
local function start_afresh(self, sha256)
  local before, kept = self.saved, original_path(self)
  local was_displaced = before.generation > 0 or before.displaced_earlier
  -- A write to the binary while the original was in place went to the kept link too.
  if not was_displaced or files.hash(kept, self.hashes) ~= before.original_sha256 then
    fs.remove(kept)
  end
  for _, name in ipairs(assert(fs.list(self.folder .. "/files"))) do
    fs.remove_tree(self:file(name))
  end
  local fresh = record.new(self.path, sha256)
  fresh.displaced_earlier = fs.lstat(originals.path(self.folder, sha256)) and true
  record.save(self.folder, fresh)
  self.saved, self.outdated = fresh, true
  sweep(self)
end

--- What is at the path. A "changed" file was made from one of our results, as by strip. Any other
--- foreign file is "upgraded" once, and is the original from then on.
---@return "original"|"optimised"|"changed"|"upgraded"|"missing"
function Store:refresh()
  local sha256 = hash_at_path(self)
  if not sha256 or sha256 == files.NOT_A_FILE then
    return "missing"
  elseif sha256 == self.saved.original_sha256 then
    return "original"
  elseif record.build(self.saved, sha256) then
    return "optimised"
  elseif sha256 == self.saved.changed then
    return "changed"
  end
  local source = originals.source_of(self.folder, self.path)
  if not source then
    start_afresh(self, sha256)
    return "upgraded"
  elseif source ~= self.saved.original_sha256 then
    start_afresh(self, source)
  end
  update(self, function(saved)
    saved.changed = sha256
  end)
  return "changed"
end

--- The binary's state now.
---@return jitprof.bolt.State
function Store:state()
  return state_of(self.saved, hash_at_path(self), self.folder)
end

--- Merges keys into the state's notes, and saves them. `json.null` removes a key.
---@param notes table<string, any>
function Store:note(notes)
  update(self, function(saved)
    for key, value in pairs(notes) do
      if value == json.null then
        saved.notes[key] = nil
      else
        saved.notes[key] = value
      end
    end
  end)
end

--- A path in a private folder that is emptied on an upgrade.
---@param name string
---@return string
function Store:file(name)
  if name:find "/" or name:find "^%.?%.?$" then
    error(("'%s' is not the name of a file"):format(name), 2)
  end
  return self.folder .. "/files/" .. name
end

--- The path of the kept original, which is kept first if need be.
---@return string
function Store:original()
  local kept, sha256 = original_path(self), hash_at_path(self)
  if not self.saved.original_sha256 then
    fail_replaced(self)
  elseif files.hash(kept, self.hashes) ~= self.saved.original_sha256 then
    if sha256 == self.saved.original_sha256 then
      keep(self, kept, self.saved.original_sha256)
    elseif record.knows(self.saved, sha256) then
      errors.fail(
        "original-lost",
        ("the original of %s, kept as %s, is gone or has changed"):format(self.path, kept),
        "The optimised binary stays in place. Reinstall the program to get the original back."
      )
    else
      fail_replaced(self)
    end
  end
  self.outdated = nil
  return kept
end

--- Moves a file into the store as the candidate and the next generation. It is not yet active.
---@param output string
function Store:adopt(output)
  if self.outdated or not self.saved.original_sha256 then
    fail_replaced(self)
  end
  local build = { generation = self.saved.generation + 1, sha256 = fs.sha256(output) }
  local twin = record.build(self.saved, build.sha256)
  if twin and twin.rejected or build.sha256 == self.saved.original_sha256 then
    errors.fail(
      "candidate-rejected",
      "this very binary was rejected before: " .. (twin and twin.rejected or "it is the original"),
      "Try a new profile or other BOLT_OPTIONS."
    )
  end
  local path = ("%s/candidate-%d"):format(self.folder, build.generation)
  fs.remove(path)
  if not native.rename(output, path) then
    files.copy(output, path, nil, true)
    fs.remove(output)
  end
  local file <close> = assert(fs.open_regular(path))
  file:sync()
  local active = hash_at_path(self)
  update(self, function(saved)
    saved.generation = build.generation
    table.insert(saved.builds, build)
    if #saved.builds > MOST_BUILDS then
      table.remove(saved.builds, saved.builds[1].sha256 == active and 2 or 1)
    end
  end)
  sweep(self)
end

--- The path of the candidate; nil if there is none, or it was rejected or has been damaged.
---@return string?
function Store:candidate()
  local path = candidate_path(self)
  if path and files.hash(path, self.hashes) == self.saved.builds[#self.saved.builds].sha256 then
    return path
  end
end

--- Puts the candidate at the path, with the metadata of the file that is there.
--- Raises "binary-replaced" if that is an upgrade.
---@param before_swap? fun(staged: string) Gets the very file, before anything can run it.
function Store:activate(before_swap)
  local sha256, candidate = hash_at_path(self), self:candidate()
  if not record.knows(self.saved, sha256) then
    fail_replaced(self)
  elseif sha256 == self.saved.changed then
    error(store.changed_error(self.path))
  elseif not candidate then
    local message = ("there is no optimised binary for %s"):format(self.path)
    return errors.fail("no-candidate", message, "Optimise it first.")
  elseif sha256 == self.saved.builds[#self.saved.builds].sha256 then
    return
  elseif sha256 == self.saved.original_sha256 then
    keep(self, original_path(self), self.saved.original_sha256)
  end
  self:original()
  local staged <close> = files.temporary(files.beside(self.path))
  local model <close> = open_known(self) or fail_replaced(self)
  files.copy(assert(candidate), staged.path, model)
  if before_swap then
    before_swap(staged.path)
  end
  if not swap_in(self, staged.path) then
    fail_replaced(self)
  end
end

--- Puts the original back if an optimised binary is at the path, and says whether it did.
--- The candidate stays. So does a change of owner, mode or attributes made meanwhile.
---@return boolean restored
---@return string? changed Where the displaced file is kept, if someone had changed it.
function Store:rollback()
  local state = self:state()
  if not state.active then
    return false
  end
  local original, changed = self:original(), nil
  if state.changed then
    changed = ("%s/changed-%s"):format(self.folder, state.changed:sub(1, 16))
    keep(self, changed, state.changed)
  end
  local kept <close> = assert(fs.open_regular(original))
  local model <close> = open_known(self)
  if not model then
    return false
  end
  files.match_metadata(kept, model)
  local staged <close> = files.temporary(files.beside(self.path))
  if not native.link(original, staged.path) then
    files.copy(original, staged.path)
  end
  local restored = swap_in(self, staged.path, true)
  if restored and changed then
    return true, changed
  end
  return restored
end

--- Rolls back, and drops the candidate and the generation that was active for good.
---@param reason string|jitprof.Error
function Store:reject(reason)
  local active = hash_at_path(self)
  local text = type(reason) == "table" and reason.message or tostring(reason)
  -- A full disk must not keep a crashing binary in place any longer than it has to.
  local _, failure = errors.attempt(update, self, function(saved)
    for index, build in ipairs(saved.builds) do
      if index == #saved.builds or build.sha256 == active then
        build.rejected = build.rejected or text
      end
    end
  end)
  sweep(self)
  self:rollback()
  assert(not failure, failure)
end

--- Remembers, until an upgrade, that the attempt called `key` failed.
---@param key string
---@param failure jitprof.Error
function Store:record_failure(key, failure)
  update(self, function(saved)
    record.add_failure(saved, key, failure)
  end)
end

--- The error recorded for `key`.
---@param key string
---@return jitprof.Error?
function Store:failure(key)
  for _, failure in ipairs(self.saved.failures) do
    if failure.key == key then
      return errors.new(failure.code, failure.message, failure.remedy)
    end
  end
end

--- Lets go of the lock. What is at the path stays.
function Store:close()
  if self.lock then
    self.lock:close()
    self.lock = nil
  end
end
Store.__close = Store.close

--- Reads the record, and finishes whatever a killed run left.
---@param self jitprof.bolt.Store
local function recover(self)
  local saved = record.load(self.folder)
  if not saved then
    local sha256 = hash_at_path(self)
    if sha256 == files.NOT_A_FILE or originals.source_of(self.folder, self.path) then
      sha256 = nil
    end
    saved = record.new(self.path, sha256)
    record.save(self.folder, saved)
  end
  self.saved = saved
  fs.make_directory(self.folder .. "/files")
  if saved.swap then
    finish_swap(self, saved.swap)
  end
  files.sweep_beside(self.path)
  sweep(self)
  for _, name in ipairs(assert(fs.list(self.folder .. "/files"))) do
    if name:find "%.partial$" or name:find "%.%x+%.new$" then
      fs.remove_tree(self:file(name))
    end
  end
  local active = record.build(self.saved, hash_at_path(self))
  if active and active.rejected then
    self:rollback()
  end
end

--- Why nothing is built on a changed result: the next one would lack the change.
---@param path string
---@return jitprof.Error
function store.changed_error(path)
  return errors.refusal(
    "result-changed",
    ("%s was changed after it was optimised, as by strip, patchelf or signing"):format(path),
    "Put the original back with --rollback, and make the change to that."
  )
end

--- Opens and locks a binary's store. Refuses with "bolt-busy" if another holds it.
---@param state_dir string
---@param binary_path string
---@return jitprof.bolt.Store
function store.open(state_dir, binary_path)
  local path = files.resolve(binary_path)
  local folder = record.make_folder(state_dir, path)
  local lock = assert(fs.open(folder .. "/lock", "a", files.PRIVATE))
  local self = setmetatable({ path = path, folder = folder, lock = lock, hashes = {} }, Store)
  local ok, failure = errors.try(function()
    if not lock:lock() then
      errors.refuse(
        "bolt-busy",
        ("another jitprof is already managing %s"):format(path),
        "Stop that service, or wait for that run to end."
      )
    end
    recover(self)
  end)
  if not ok then
    self:close()
    error(failure, 0)
  end
  return self
end

---@param folder string
---@return jitprof.bolt.State?
local function read_state(folder)
  local saved = record.load(folder)
  if not saved then
    return nil
  end
  local sha256 = files.hash(saved.path)
  if not record.knows(saved, sha256) and originals.source_of(folder, saved.path) then
    saved.changed = sha256
  end
  return state_of(saved, sha256, folder)
end

--- A binary's state, read without the lock; nil if it has none.
---@param state_dir string
---@param binary_path string
---@return jitprof.bolt.State?
function store.peek(state_dir, binary_path)
  return read_state(record.folder(state_dir, files.resolve(binary_path)))
end

--- The state of every binary, read without the locks, and an error for each that cannot be read.
---@param state_dir string
---@return jitprof.bolt.State[] states
---@return jitprof.Error[] unreadable
function store.list(state_dir)
  local names, failure = fs.list(state_dir)
  if failure and failure.code ~= "ENOENT" then
    error(failure)
  end
  local states, unreadable = json.array(), {}
  for _, name in ipairs(names or {}) do
    local state, problem = errors.attempt(read_state, state_dir .. "/" .. name)
    states[#states + 1], unreadable[#unreadable + 1] = state, problem
  end
  return states, unreadable
end

return store
