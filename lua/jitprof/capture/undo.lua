-- The undo list: each change to a target is written down, as data, before it is made.
local errors = require "jitprof.errors"
local handle = require "jitprof.base.handle"
local process = require "jitprof.process"
local runtime = require "jitprof.runtime"
local system = require "jitprof.system"
local tables = require "jitprof.base.tables"
local task = require "jitprof.task"

local undo = {}

local DEADLINE = 15
local SIGNAL_PATIENCE = 5

---@class jitprof.Change
---@field verb "remove"|"stop-trace" what undoes it: removing a file, or stopping a .NET trace
---@field process jitprof.Process
---@field path string of the file or the diagnostic socket, inside the process's root
---@field wait_for_signal string? do not remove the file while this signal is pending

---@class jitprof.UndoEntry
---@field package record table as it stands in the log
---@field package folder jitprof.Folder
---@field package root jitprof.Root? held, since a container's files outlive its processes
---@field package settled boolean?
local Entry = {}
Entry.__index = Entry

---@class jitprof.UndoList
---@field private folder jitprof.Folder
---@field private entries jitprof.UndoEntry[]
local List = {}
List.__index = List

local CHANGE_FIELDS =
  { verb = "string", process = "table", path = "string", wait_for_signal = "string" }

---The process of a record, unless its pid has come to mean another one.
---@param record table
---@return jitprof.Process?
local function process_of(record)
  local found = record.boot_id == system.boot_id() and process.open(record.pid)
  if found and found.start_time == record.start_time and found:running() then
    return found
  end
  return nil
end

---Waits for the entry's `keep_until` file to appear. A process that has received its signal may be
---slow to read the file that is about to be removed.
---@param entry jitprof.UndoEntry
---@param owner jitprof.Process?
local function await_answer(entry, owner)
  local answer = entry.record.keep_until
  local answered = task.poll(SIGNAL_PATIENCE, 0.02, function()
    return not answer or not owner or not owner:running() or entry.root:lstat(answer)
  end)
  if not answered then
    errors.fail("signal-pending", ("the target may need it until %s exists"):format(answer))
  end
end

---Undoes a change, and returns what it did, or raises. `owner` is nil once the process is gone.
---@nodoc
---@alias jitprof.UndoVerb
---| fun(record: table, owner: jitprof.Process?, entry: jitprof.UndoEntry): string?

---@type jitprof.UndoVerb
local function remove(record, owner, entry)
  local path, signal = record.path, record.wait_for_signal
  if owner and signal then
    local consumed = task.poll(SIGNAL_PATIENCE, 0.02, function()
      return not owner:running() or not owner:signal_pending(signal)
    end)
    if not consumed then
      errors.fail("signal-pending", ("the target has not taken its SIG%s yet"):format(signal))
    end
  end
  if owner and not entry.root then
    entry.root = owner:root()
  end
  if not entry.root then
    errors.fail("target-gone", "its process is gone, and with it the way to its files")
  elseif entry.root:lstat(path) then
    await_answer(entry, owner)
    entry.root:remove(path)
    assert(not entry.root:lstat(path), "it is still there")
    return "removed " .. path
  end
end

---@param name string?
---@return jitprof.UndoVerb?
local function find_verb(name)
  for _, each in ipairs(runtime.all()) do
    if each.undo and each.undo[name] then
      return each.undo[name]
    end
  end
  return name == "remove" and remove or nil
end

---Completes a "stop-trace" entry with the id that the runtime gave the trace.
---@param id integer
function Entry:set_session(id)
  handle.refuse_closed(self.settled, "UndoEntry")
  self.record.session = id
  self.folder:add("undo", self.record)
end

---Has a "remove" entry leave its file for as long as the process runs and has not made `path`.
---@nodoc
---@param path string
function Entry:keep_until(path)
  handle.refuse_closed(self.settled, "UndoEntry")
  self.record.keep_until = path
  self.folder:add("undo", self.record)
end

---@private
---@param problem string?
function Entry:settle(problem)
  self.settled = true
  local _ <close> = self.root
  self.folder:add("undone", { id = self.record.id, problem = problem })
end

---Takes the entry off the list, because the change was not made.
function Entry:dismiss()
  if not self.settled then
    self:settle()
  end
end

---Undoes the change now. If that fails, the manifest says what is left.
function Entry:close()
  if self.settled then
    return
  end
  local record = self.record
  local done, result = pcall(task.shield, DEADLINE, function()
    return assert(find_verb(record.verb))(record, process_of(record), self)
  end)
  local problem
  if not done then
    local cause = errors.is(result) and result.message or tostring(result)
    problem = ("could not %s %s: %s"):format(record.verb, record.path, cause)
  elseif result then
    self.folder:add("actions", result)
  end
  self:settle(problem)
end
Entry.__close = Entry.close

---@param folder jitprof.Folder
---@return jitprof.UndoList
function undo.new(folder)
  return setmetatable({ folder = folder, entries = {} }, List)
end

---@param change jitprof.Change
---@return jitprof.UndoEntry
function List:add(change)
  local problem = tables.check_fields(change, CHANGE_FIELDS)
  if problem or not find_verb(change.verb) or not change.process or not change.path then
    error(problem or "a change needs a known verb, a process and a path", 0)
  end
  local record = {
    id = #self.entries + 1,
    verb = change.verb,
    path = change.path,
    wait_for_signal = change.wait_for_signal,
    boot_id = system.boot_id(),
    pid = change.process.pid,
    start_time = change.process.start_time,
  }
  local entry =
    setmetatable({ record = record, folder = self.folder, root = change.process:root() }, Entry)
  table.insert(self.entries, entry)
  self.folder:add("undo", record)
  return entry
end

---Undoes what is left, newest first.
function List:close()
  for index = #self.entries, 1, -1 do
    self.entries[index]:close()
  end
end
List.__close = List.close

---Undoes what a capture that was cut off had left open.
---@param folder jitprof.Folder
function undo.finish(folder)
  local lists, settled = folder:history().lists, {}
  for _, outcome in ipairs(lists.undone) do
    settled[outcome.id] = true
  end
  for index = #lists.undo, 1, -1 do
    local record = lists.undo[index]
    setmetatable({ record = record, folder = folder, settled = settled[record.id] }, Entry):close()
    settled[record.id] = true -- an entry that was completed later is there twice
  end
end

return undo
