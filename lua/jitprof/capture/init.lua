-- The capture that a recipe's `run` is given.
local counters = require "jitprof.capture.counters"
local errors = require "jitprof.errors"
local folder = require "jitprof.capture.folder"
local followers = require "jitprof.capture.followers"
local fs = require "jitprof.fs"
local names = require "jitprof.capture.names"
local process = require "jitprof.process"
local runtime = require "jitprof.runtime"
local sampling = require "jitprof.capture.sampling"
local snapshot = require "jitprof.capture.snapshot"
local tables = require "jitprof.base.tables"
local undo = require "jitprof.capture.undo"

local capture = {}

local MOST_BLAMES = 1000

---@class jitprof.SampleSettings
---@field unwind ("stack-copy"|"frame-pointer")? how callers are found; by stack copies if absent
---@field runtimes table<string, table>? the runtimes to read, by name, with their options
---@field through_exec boolean? go on when the target becomes another program
---@field allocations {max_hits: integer?}? sample HotSpot's allocations in place of CPU time
---@field hotspot boolean? walk and name a HotSpot JVM's frames from its memory; needs stack copies
---@field lines boolean? give those frames their source lines
---@field stop_at_jit boolean? drop the callers of JIT code, where they would be false
---@field openj9_headers boolean? name OpenJ9's compiled methods by their headers, with no callers

---@class jitprof.WaitOptions
---@field kernel_frames boolean? end each stack with the kernel's own frames
---@field locks boolean? make a lock profile, which has only the waits for locks
---@field states boolean? end each stack with a marker that says how its thread is blocked
---@field running boolean? make it a wall-clock capture, of all of each thread's time, with markers

---@class jitprof.SymbolOptions
---@field process jitprof.Process? whose code it names; the target by default
---@field taken_from integer? the file was written between these two moments (`task.now()`)
---@field taken_until integer?
---@field hotspot boolean? treat names that are not Java methods as stubs
---@field hides_inlined boolean? its methods may hold inlined code, so their rows are marked
---@field freeing_is_marked boolean? the recipe calls `mark_code_freed` whenever code may have gone
---@field clock_offset integer? how far a jitdump's time namespace is ahead, in nanoseconds
---@field not_before integer? a jitdump with an earlier stamp is taken to use another clock

---@class jitprof.FreedCode
---@field process jitprof.Process? the target by default
---@field from integer it happened between these two moments (`task.now()`)
---@field to integer
---@field start integer? the address of code that is known to have been replaced
---@field size integer?

---@class jitprof.Capture
---@field target jitprof.Target
---@field path string the bundle's folder
---@field duration number? the seconds asked for; nil runs until Ctrl-C or the target's end
---@field launched boolean the target is a command, which starts when sampling does
---@field package folder jitprof.Folder
---@field package names jitprof.Names
---@field package undo jitprof.UndoList
---@field package counters jitprof.Counters
---@field package followers jitprof.Followers
---@field package blames integer
---@field package plan jitprof.Plan
---@field package sampling jitprof.Sampling?
---@field package settings jitprof.SampleSettings?
---@field package waits jitprof.WaitOptions?
---@field package snapshots jitprof.LiveProfiles?
---@field package known table<integer, jitprof.Process>
local Capture = {}
Capture.__index = Capture

---@private
---@param capture_folder jitprof.Folder
---@param plan jitprof.Plan
---@return jitprof.Capture
function capture.new(capture_folder, plan)
  local known, chosen = { [plan.target.pid] = plan.target }, plan.target.selection
  for _, member in ipairs(chosen and chosen.processes or {}) do
    known[member.pid] = member
  end
  local is_broad = false
  if plan.is_continuous and chosen then
    local is_namespace = chosen.kind == "pod" and assert(chosen.name):sub(-1) == "/"
    is_broad = chosen.kind == "all" or chosen.kind == "cgroup" or is_namespace
  end
  local self = setmetatable({
    target = plan.target,
    path = capture_folder.path,
    duration = plan.duration,
    launched = plan.command ~= nil,
    folder = capture_folder,
    names = names.new(capture_folder),
    undo = undo.new(capture_folder),
    counters = counters.new(capture_folder, plan.target, is_broad),
    snapshots = snapshot.new(capture_folder),
    plan = plan,
    known = known,
    blames = 0,
  }, Capture)
  self.followers = followers.new(self, plan)
  return self
end

---Makes this an off-CPU capture: each sample will be one wait of a blocked thread, weighed by its
---length. Call it before sampling starts.
---@param options jitprof.WaitOptions?
function Capture:measure_waits(options)
  if self.sampling then
    error("sampling has already started", 2)
  end
  self.waits = sampling.check_wait_options(self.plan, options or {})
end

---Starts sampling, as soon as its runtimes are ready. Without settings it takes the recipe's own,
---its `sampling`.
---@param settings jitprof.SampleSettings?
function Capture:start(settings)
  if self.sampling then
    error("a capture samples only once", 2)
  end
  local recipe = self.plan.recipe
  if not settings and recipe.sampling then
    settings = recipe.sampling(self.plan.options)
  end
  self.settings = settings or {}
  self.followers:add(sampling.check_settings(self.settings), sampling.present(self.plan))
  self.sampling = sampling.start(self.folder, self.plan, self.settings, function()
    self.counters:stop()
  end, self.waits)
  self.counters:start(self.sampling.start, function()
    local pids = { self.plan.target.pid }
    for pid in pairs(self.sampling:runtimes_by_pid()) do
      if pid ~= pids[1] then
        table.insert(pids, pid)
      end
    end
    return pids
  end, self.plan.keep_last)
  self.followers:watch(self.sampling)
  if self.plan.command then
    self.plan.command:release()
  end
end

---Waits until sampling ends and its runtimes have given their last names. Says why it ended, as
---the manifest's `ending` does.
---@return string
function Capture:wait()
  if not self.sampling then
    error("nothing is being sampled: call capture:start() first", 2)
  end
  local reason = assert(self.sampling:wait())
  self.followers:wait()
  return reason
end

---Whether any sampled process was found to run this runtime, one of the settings' `runtimes`.
---@param name string
---@return boolean
function Capture:has_met(name)
  return self.followers.met[name] == true
end

---Finds a setting that is too late to change. Once sampling has begun, a runtime's Lua steps can
---still be added, but its reader in C cannot.
---@param self jitprof.Capture
---@param wanted jitprof.SampleSettings
---@return string? name of a setting that differs, and matters for the target
local function difference(self, wanted)
  local started = assert(self.settings)
  for name, default in pairs { unwind = "stack-copy", lines = false } do
    if (started[name] or default) ~= (wanted[name] or default) then
      return name
    end
  end
  local _, started_modes = sampling.check_settings(started)
  local _, wanted_modes = sampling.check_settings(wanted)
  for _, each in ipairs(wanted.runtimes and runtime.of(self.target) or runtime.all()) do
    local mode = wanted_modes[each.name]
    if each.settings and mode and mode ~= started_modes[each.name] then
      return each.name
    end
  end
end

---Samples until the time is up, the target exits or the user presses Ctrl-C, and says which.
---After `start` it only waits, and raises if `settings` are not those that sampling began with.
---@param settings jitprof.SampleSettings?
---@return string reason such as "duration", "signal", "exit" or "budget"
function Capture:sample(settings)
  if not self.sampling then
    settings = settings or {}
    self:start(settings)
  end
  local name = settings and settings ~= self.settings and difference(self, settings)
  if name then
    local message = "sampling has already started with another value of '%s': give capture:start() "
      .. "the same settings, or none for those of the recipe's `sampling`"
    error(message:format(name), 2)
  elseif settings and settings ~= self.settings and settings.runtimes then
    local wanted = sampling.check_settings(settings)
    for each in pairs(wanted) do
      if not assert(runtime.named(each)).settings then
        self.folder:replace("runtimes_read", each, true)
      end
    end
    self.followers:add(wanted, {})
    self.followers:watch(self.sampling)
  end
  return self:wait()
end

---Whether sampling has started and ended.
---@return boolean
function Capture:has_sampled()
  return self.sampling ~= nil and self.sampling:has_ended()
end

---Whether sampling has started and not yet ended.
---@return boolean
function Capture:is_sampling()
  return self.sampling ~= nil and not self.sampling:has_ended()
end

---Ends sampling early. The steps after it still run.
function Capture:stop()
  if self.sampling then
    self.sampling:stop "stopped"
  end
end

---The samples so far, or those of the `last` seconds, up to a second ago. They have the names that
---are known by now. The second result is what the manifest would list as findings so far.
---@param options {last: number?}?
---@return jitprof.Profile
---@return {reasons: table[], notes: table[]}
function Capture:profile(options)
  local mistake = tables.check_fields(options or {}, { last = "number" })
  local last = (options or {}).last
  if mistake or last and (last <= 0 or last ~= last) then
    error(mistake or "last must be a positive number of seconds", 2)
  elseif not self.snapshots then
    error("the capture has ended: read its bundle", 2)
  elseif not self.sampling then
    error("nothing is being sampled: call capture:start() first", 2)
  end
  return self.snapshots:take(last, self.sampling:written_to())
end

---The processes being sampled: the target first, then any children or others of its selection.
---@return jitprof.Process[]
function Capture:processes()
  ---@type jitprof.Process[], table<integer, jitprof.Process>
  local found, known = { self.target }, { [self.target.pid] = self.target }
  for pid in pairs(self.sampling and self.sampling:runtimes_by_pid() or self.known) do
    if not known[pid] then
      known[pid] = self.known[pid] or process.open(pid)
      found[#found + 1] = known[pid]
    end
  end
  self.known = known
  return found
end

---Returns the process whose code a symbol file names. Unless the recipe lists its `runtimes`, this
---also records that the runtime of that process is being read.
---@param self jitprof.Capture
---@param options {process: jitprof.Process?}
---@return jitprof.Process
local function owner_of(self, options)
  local owner = options.process or self.target
  if not (self.settings and self.settings.runtimes) then
    for _, each in ipairs(runtime.of(owner)) do
      self.folder:replace("runtimes_read", each.name, true)
    end
  end
  return owner
end

---Reads a runtime's symbol file now and as it grows. The capture takes ownership of the file.
---@param format "perf-map"|"jitdump"|"hotspot-agent"
---@param file jitprof.File
---@param options jitprof.SymbolOptions?
function Capture:follow_symbols(format, file, options)
  options = options or {}
  self.names:follow(format, file, owner_of(self, options), options)
end

---Reads a snapshot of a runtime's symbols. Between two snapshots, code that is not in both is
---ambiguous: other code may have come and gone at its address.
---@param format "perf-map"|"jitdump"
---@param file jitprof.File
---@param options jitprof.SymbolOptions?
function Capture:add_symbols(format, file, options)
  options = options or {}
  self.names:add(format, file, owner_of(self, options).pid, options)
end

---Says that a runtime may have freed code. A snapshot's name is then ambiguous for a sample on the
---other side of that moment, unless a snapshot on the sample's side has it too.
---@param freed jitprof.FreedCode
function Capture:mark_code_freed(freed)
  self.names:mark_freed((freed.process or self.target).pid, freed)
end

---@param self jitprof.Capture
---@param name string
---@return string
local function own_file(self, name)
  if type(name) ~= "string" or not name:find "^%w[%w._-]*$" or folder.is_reserved(name) then
    error(("a recipe's file cannot be called '%s'"):format(name), 3)
  end
  return self.folder:file(name)
end

---Creates a file of the recipe's own in the bundle. Close it before the recipe ends.
---@param name string of letters, digits, dots, dashes and underscores
---@return jitprof.File
function Capture:create_file(name)
  return (assert(fs.open(own_file(self, name), "x")))
end

---Removes a file that the recipe created in the bundle, if it is there.
---@param name string
function Capture:remove_file(name)
  fs.remove(own_file(self, name))
end

---Creates a file in the bundle whose contents are read for names when the capture is sealed.
---The command line and the build machines' folders are then removed from it.
---@param format "nettrace"
---@param name string
---@param options {process: jitprof.Process?}? whose trace it is; the target's by default
---@return jitprof.File
function Capture:create_symbol_file(format, name, options)
  if not runtime.trace_formats()[format] then
    error(("there is no format '%s'"):format(format), 2)
  end
  local owner = owner_of(self, options or {})
  local entry = { name = name, pid = owner.pid, clock_offset = owner:clock_offset() }
  self.folder:add(format .. " files", entry)
  return self:create_file(name)
end

---Adds a column to counters.csv, for a site's own load metric. `read` is called once a second
---while sampling, and may wait; where it raises or returns no number, the cell is empty.
---@param name string of lower-case letters, digits and underscores
---@param read fun(): number?
function Capture:add_counter(name, read)
  self.counters:add(name, read)
end

---Sets a site's own field of the manifest, under `extra`, in place of any earlier value.
---@param name string
---@param value any what JSON can hold
function Capture:set_field(name, value)
  if type(name) ~= "string" then
    error("a field's name must be a string", 2)
  end
  self.folder:replace("extra", name, value)
end

---@param code string|jitprof.Error
---@param message any
---@param remedy string?
---@return jitprof.Error
local function as_finding(code, message, remedy)
  if errors.is(code) then
    return code --[[@as jitprof.Error]]
  end
  return errors.new(code --[[@as string]], message, remedy)
end

---Says that something went wrong, and makes the verdict `degraded`.
---@param code string|jitprof.Error a stable name for the cause, in kebab-case; or an Error alone
---@param message string?
---@param remedy string? the exact flag or command that helps
function Capture:degrade(code, message, remedy)
  self.folder:add_finding("reasons", as_finding(code, message, remedy))
end

---Like `degrade`, for a problem with one of several processes. It counts only if that process
---turns out to have over 1% of the profile, or is the one that was asked for.
---@param subject jitprof.Process
---@param problem jitprof.Error
function Capture:degrade_for(subject, problem)
  self.blames = self.blames + 1
  self.followers:note_problem(subject.pid)
  if subject.pid == self.target.pid and not self.target.selection then
    self:degrade(problem)
  elseif self.blames <= MOST_BLAMES then
    self.folder:add(
      "blames",
      { pid = subject.pid, code = problem.code, message = problem.message, remedy = problem.remedy }
    )
  end
end

---States a limit of the method, with no effect on the verdict.
---@param code string|jitprof.Error as for `degrade`
---@param message string?
---@param remedy string?
function Capture:note(code, message, remedy)
  self.folder:add_finding("notes", as_finding(code, message, remedy))
end

---Adds a note that gives the self share of some functions, which is known only when sealing.
---@param code string
---@param prefixes string[] of the functions' names
---@param message string with "%s" where the share goes
function Capture:note_share(code, prefixes, message)
  self.folder:add("shares", { code = code, prefixes = prefixes, message = message })
end

---Names the target's runtime in the manifest, where it differs from the recipe's.
---@param name string
function Capture:set_runtime(name)
  self.folder:set { target = { runtime = tostring(name) } }
end

---Lists something that was done in or to the target, under `cleanup.actions`.
---@param description string
function Capture:record_action(description)
  self.folder:add("actions", tostring(description))
end

---Lists something that remains in the target after the capture, under `cleanup.residue`.
---@param description string
function Capture:record_residue(description)
  self.folder:add("residue", tostring(description))
end

---Puts a change on the undo list. Call it before making the change. The change is undone when the
---result is closed, when the capture ends, or by `jitprof recover`.
---@param change jitprof.Change
---@return jitprof.UndoEntry
function Capture:undo_later(change)
  return self.undo:add(change)
end

---@private
---@param self jitprof.Capture
---@param reason string
---@return boolean handled whether sampling was running, and now ends
function capture.interrupt(self, reason)
  return self.sampling ~= nil and self.sampling:stop(reason)
end

---Stops whatever the recipe left running, and undoes its changes.
---@private
---@param self jitprof.Capture
function capture.finish(self)
  local _ <close> = self.snapshots
  self.snapshots = nil
  local _ <close> = self.names
  local _ <close> = self.undo
  local _ <close> = self.counters
  local running <close> = self.sampling
  local _ <close> = self.followers
  if running then
    running:stop "error"
  end
end

return capture
