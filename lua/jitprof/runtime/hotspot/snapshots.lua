-- Names for HotSpot's compiled code from `jcmd Compiler.perfmap`, which lists the code cache as it
-- is at one moment. A name holds for other moments only while the JVM frees no code.
local arrivals = require "jitprof.capture.arrivals"
local attach = require "jitprof.runtime.hotspot.attach"
local code_list = require "jitprof.runtime.hotspot.code_list"
local errors = require "jitprof.errors"
local findings = require "jitprof.runtime.hotspot.findings"
local handle = require "jitprof.base.handle"
local hotspot = require "jitprof.runtime.hotspot"
local perfmap = require "jitprof.perfmap"
local shell_words = require "jitprof.base.shell_words"
local system = require "jitprof.system"
local task = require "jitprof.task"

local snapshots = {}

local FIRST_WITH_COMMAND = 16
local FIRST_WITH_FILE_NAME = 23
local WATCH_SECONDS = 0.02
local SHORTEST_PAUSE_NS = 100000000

---What is known of one JVM.
---@class jitprof.SnapshotSource
---@field process jitprof.Process
---@field attachment jitprof.Attachment
---@field root jitprof.Root? held, so that a map written at exit can still be read
---@field version integer?
---@field omits_frame_pointers boolean?
---@field named boolean? whether the capture has had any names from it
---@field settled boolean? whether there is nothing more to ask of it
---@field existing_modified integer? of the last map used that was not ours
---@field watcher jitprof.Task? reports when it frees code
---@field is_stale boolean? whether it has freed code since its latest list
---@field methods jitprof.CodeList? of that list
---@field listed_at integer?
---@field failure jitprof.Error? of the latest try

---@class jitprof.Snapshots
---@field private capture jitprof.Capture
---@field private timeout number?
---@field private sources jitprof.SnapshotSource[]
---@field private newcomers fun(): jitprof.Process[]
---@field private began integer
---@field private taken_at integer?
---@field private closed boolean?
local Snapshots = {}
Snapshots.__index = Snapshots

---@param process jitprof.Process
---@param path string
---@return string
local function how_to_move(process, path)
  return "move it away: "
    .. shell_words.join { "mv", ("/proc/%d/root%s"):format(process.pid, path), "." }
end

---Tells the capture each time that the JVM may have freed code. If its memory cannot be read, that
---is all the time.
---@private
---@param source jitprof.SnapshotSource
function Snapshots:watch(source)
  local process, since = source.process, 0
  local jvm <close> = hotspot.open(process, self.timeout)
  while process:running() do
    local now = task.now()
    if not jvm or jvm:may_have_freed_code() then
      self.capture:mark_code_freed { process = process, from = since, to = task.now() }
      source.is_stale = true
    end
    since = now
    task.sleep(WATCH_SECONDS)
  end
end

---@package
function Snapshots:adopt_newcomers()
  for _, process in ipairs(self.newcomers()) do
    local source = {
      process = process,
      root = errors.attempt(process.root, process),
      attachment = attach.to(self.capture, process, self.timeout),
    }
    source.watcher = task.spawn(self.watch, self, source)
    table.insert(self.sources, source)
    task.sleep(0) -- for its first look
  end
end

---@private
---@param source jitprof.SnapshotSource
---@param file jitprof.File
---@param from integer
---@param to integer
function Snapshots:add(source, file, from, to)
  self.capture:add_symbols("perf-map", file, {
    process = source.process,
    hotspot = true,
    hides_inlined = true,
    freeing_is_marked = true,
    taken_from = from,
    taken_until = to,
  })
  source.named = true
end

---Finds the methods that were compiled anew at their old address. Two maps show those as unchanged,
---though another may have been there in between.
---@private
---@param source jitprof.SnapshotSource
---@param adds_names boolean
function Snapshots:list_methods(source, adds_names)
  local connection <close> = source.attachment:connect()
  local from = task.now()
  local methods = code_list.parse(connection:jcmd "Compiler.codelist")
  local to = task.now()
  for start, old in pairs(source.methods or {}) do
    if code_list.is_recompiled(old, methods[start]) then
      self.capture:mark_code_freed {
        process = source.process,
        from = source.listed_at,
        to = from,
        start = start,
        size = old.size,
      }
    end
  end
  source.methods, source.listed_at = methods, from
  if adds_names then
    local map <close> = code_list.as_perf_map(methods)
    self:add(source, map, from, to)
  end
end

---Has the JVM write a map, hands it to the capture and removes it.
---@private
---@param source jitprof.SnapshotSource
function Snapshots:request(source)
  local process, version = source.process, source.version
  local root = source.root or process:root() -- raises the reason why there is none
  source.root = root
  local path, command = perfmap.path(process), "Compiler.perfmap"
  if version and version < FIRST_WITH_COMMAND then
    errors.fail(
      "jvm-too-old",
      ("JDK %d (pid %d) cannot write a perf map"):format(version, process.pid),
      "use JDK 17 or later, or restart it with an agent that writes one, such as perf-map-agent"
    )
  elseif version and version >= FIRST_WITH_FILE_NAME then
    path = ("/tmp/jitprof-%d-%d.map"):format(process.ns_pid, task.now())
    command = command .. " " .. path
  elseif root:lstat(path) then
    errors.fail(
      "perf-map-in-the-way",
      ("the JVM (pid %d) would overwrite %s, which jitprof did not create"):format(
        process.pid,
        path
      ),
      how_to_move(process, path)
    )
  end

  -- Making the file first proves that what the JVM overwrites, and what we remove, is ours.
  local connection <close> = source.attachment:connect()
  local _ <close> = source.attachment:create_file(path)
  local taken_from = task.now()
  connection:jcmd(command)
  local taken_until = task.now()

  local file <close> = assert(root:open(path))
  local size = file:stat().size
  if size == 0 or file:read(1, size - 1) ~= "\n" then
    errors.fail(
      "tmp-not-writable",
      ("the JVM (pid %d) could not write all of %s"):format(process.pid, path),
      "free some space in its /tmp"
    )
  end
  self:add(source, file, taken_from, taken_until)
  self:list_methods(source, false)
end

---Uses a map that somebody else had this JVM write. It may be out of date, so a JVM that still runs
---is asked for its methods too, in a way that leaves the file alone.
---@private
---@param source jitprof.SnapshotSource
---@param map jitprof.PerfMap
function Snapshots:use_existing(source, map)
  local modified = map.file:stat().modified
  if modified ~= source.existing_modified then
    source.existing_modified = modified
    local written = math.max(1, task.now() - math.max(0, system.realtime() - modified))
    self:add(source, map.file, written, written)
  end
  if source.process:running() then
    self:list_methods(source, true)
  end
end

---@private
---@param source jitprof.SnapshotSource
function Snapshots:take_one(source)
  local process = source.process
  local _ <close> = source.attachment:take_turn()
  local running = process:running()
  if running and not source.version then
    local jvm <close>, problem = hotspot.open(process, self.timeout)
    if jvm then
      source.version = jvm:version()
      source.omits_frame_pointers = not jvm:flag "PreserveFramePointer"
    elseif errors.is(problem, "jvm-starting") then
      error(problem, 0)
    end
  end

  -- With a log of every method, the JVM need not be asked.
  if running and hotspot.follow_agent_log(self.capture, process) then
    source.named, source.settled = true, true
    source.watcher:cancel()
    return
  end

  source.is_stale = false
  local map, ignored = perfmap.find(process, source.root)
  if ignored then
    self.capture:note(ignored)
  end
  local _ <close> = map and map.file

  if not map then
    self:request(source)
  elseif running and (source.version or 0) >= FIRST_WITH_FILE_NAME then
    local _, problem = errors.attempt(self.request, self, source)
    if problem and source.named and not source.existing_modified then
      error(problem, 0)
    elseif problem then
      self:use_existing(source, map)
    end
  else
    self:use_existing(source, map)
  end
end

---Gives the capture the names that each HotSpot JVM in it has now. A JVM that cannot be asked
---raises no error: `state_gaps` reports it.
function Snapshots:take()
  handle.refuse_closed(self.closed, "Snapshots")
  self:adopt_newcomers()
  for _, source in ipairs(self.sources) do
    if not source.settled then
      source.settled = not source.process:running()
      local _, problem = errors.attempt(self.take_one, self, source)
      -- An exit says less than whatever kept the JVM from answering while it ran.
      if not (source.failure and errors.is(problem, "jvm-exited")) then
        source.failure = problem
      end
    end
  end
  task.sleep(WATCH_SECONDS) -- so that the watchers have seen all that came before these lists
  self.taken_at = task.now()
end

---Whether it is time to `take` again from JVMs that may exit at any moment. The pauses grow with
---the capture, and are shorter once code was freed.
---@return boolean
function Snapshots:is_due()
  handle.refuse_closed(self.closed, "Snapshots")
  if not self.taken_at then
    return true
  end
  local pause = (self.taken_at - self.began) // 2
  for _, source in ipairs(self.sources) do
    if source.is_stale then
      pause = (self.taken_at - self.began) // 8
    end
  end
  return task.now() - self.taken_at >= math.max(pause, SHORTEST_PAUSE_NS)
end

---Degrades the capture for each JVM that gave no names, and notes the limits of the rest.
function Snapshots:state_gaps()
  handle.refuse_closed(self.closed, "Snapshots")
  if #self.sources == 0 then
    self.capture:degrade(findings.no_jvm())
  end
  for _, source in ipairs(self.sources) do
    local failure = source.failure
    if failure and source.named then
      local message = "some code may have no name, or be [ambiguous]: " .. failure.message
      self.capture:note("names-incomplete", message, failure.remedy)
    elseif failure then
      -- A system call's error has neither a lasting code nor a remedy.
      self.capture:degrade(
        failure.remedy and failure.code or "attach-failed",
        "Java methods have no names: " .. failure.message,
        failure.remedy or "run jitprof as root or as the JVM's user"
      )
    end
    if source.omits_frame_pointers then
      self.capture:note(findings.no_frame_pointers())
    end
  end
  self.capture:note("interpreted-unnamed", "interpreted methods have no names in a perf map")
end

---Lets go of the JVMs.
function Snapshots:close()
  self.closed = true
  for _, source in ipairs(self.sources) do
    local _ <close> = source.watcher
    local _ <close> = source.root
    source.attachment:close()
  end
end
Snapshots.__close = Snapshots.close

---Prepares to name the Java methods in a capture. A JVM gets `timeout` seconds for each answer.
---@param capture jitprof.Capture
---@param timeout number?
---@return jitprof.Snapshots
function snapshots.new(capture, timeout)
  local self = setmetatable({
    capture = capture,
    timeout = timeout,
    sources = {},
    began = task.now(),
    newcomers = arrivals.watch(capture, hotspot.matches),
  }, Snapshots)
  self:adopt_newcomers()
  return self
end

return snapshots
