-- Names for HotSpot's compiled code from jitprof's own JVMTI agent. The agent appends to a file
-- that we make, for as long as we hold a lock on it: see core/runtime/hotspot/agent/stream.h.
local arrivals = require "jitprof.capture.arrivals"
local attach = require "jitprof.runtime.hotspot.attach"
local embedded = require "jitprof.native.embedded"
local errors = require "jitprof.errors"
local findings = require "jitprof.runtime.hotspot.findings"
local fs = require "jitprof.fs"
local handle = require "jitprof.base.handle"
local hotspot = require "jitprof.runtime.hotspot"
local jdk_release = require "jitprof.runtime.jdk_release"
local procfs = require "jitprof.process.procfs"
local task = require "jitprof.task"

local agent = {}

local DEFAULT_TIMEOUT = 30
local POLL_SECONDS = 0.01
local LISTENER_START_SECONDS = 1
-- HotSpot queues its events, so the last ones come after the code has run.
local DRAIN_SECONDS = 0.1
local STOP_SECONDS = 2
local FIRST_TO_WARN = 21
-- Older releases can crash while they post these events to any agent (JDK-8173361, JDK-8305165).
local POSTS_EVENTS_SAFELY = { since = 15, updates = { [8] = 382, [11] = 10 } }

local MAGIC, HEADER, REQUEST = "JPAGENT1", "<c8i8I8", "c128"
local UNSEEN, FOLLOWING, ENDED = 0, 2, 3
-- The 1 is that of MAGIC: a library that another release left in the JVM may differ.
local LIBRARY, LIBRARY_PATTERN = "/tmp/jitprof-agent1-%x.so", "/tmp/jitprof%-agent1%-%x+%.so"
-- /dev/shm is writable even where the root is not.
local STREAM_FOLDERS = { "/tmp", "/dev/shm" }
local OTHER_MODE = "use --mode outside"
local PRELOAD = OTHER_MODE .. ", or restart it with -agentpath:FILE after `jitprof agent FILE`"

-- By the state in the stream's header.
local FAILURES = {
  [4] = { "agent-write-failed", "could not write its events", "free some space in its /tmp" },
  [5] = { "agent-write-failed", "had more than 256 MiB of events", "use a shorter -d" },
  [6] = { "agent-busy", "is serving four captures already", "wait for one of them to end" },
  [7] = { "agent-failed", "refused the agent a thread, memory or JVMTI events", OTHER_MODE },
}

---What is known of one JVM.
---@class jitprof.AgentSource
---@field process jitprof.Process
---@field version integer?
---@field forbids_loading boolean?
---@field omits_frame_pointers boolean?
---@field exact_inlining boolean?
---@field lock jitprof.File? the stream, until the agent is to stop
---@field stream jitprof.File? the stream, once the agent has it
---@field failure jitprof.Error?

---@class jitprof.Agents
---@field private capture jitprof.Capture
---@field private timeout number
---@field private sources jitprof.AgentSource[]
---@field private newcomers fun(): jitprof.Process[]
---@field private closed boolean?
local Agents = {}
Agents.__index = Agents

---@param stream jitprof.File
---@return integer
local function state_of(stream)
  local size = HEADER:packsize()
  local header = stream:read(size, 0) or ""
  if #header ~= size then
    return ENDED
  end
  return (select(3, HEADER:unpack(header)))
end

---The pipe of an agent that the JVM was started with. Its thread's name says which it is.
---@param process jitprof.Process
---@return jitprof.File?
local function open_listener(process)
  for _, thread in ipairs(process:threads()) do
    local number = thread.name:match "^jitprof%-fd(%d+)$"
    local link = number and ("/proc/%d/fd/%s"):format(process.pid, number)
    local inode = link and (fs.readlink(link) or ""):match "^pipe:%[(%d+)%]$"
    if inode then
      local pipe = assert(fs.open(link, "r+"))
      local stat = pipe:stat()
      if stat.type == "fifo" and stat.inode == tonumber(inode) and process:running() then
        return pipe
      end
      pipe:close()
    end
  end
end

---@param process jitprof.Process
---@return string? path of the library that an earlier capture loaded
local function loaded_library(process)
  return (process:read "maps" or ""):match(LIBRARY_PATTERN)
end

---@param process jitprof.Process
---@return boolean
local function tmp_is_noexec(process)
  return procfs.tmp_mount_flags(process:read "mountinfo" or ""):find "noexec" ~= nil
end

---Makes a file of the JVM's user. Closing the result removes it.
---@private
---@param process jitprof.Process
---@param path string
---@param contents string
---@return jitprof.UndoEntry?
---@return jitprof.Error?
function Agents:create(process, path, contents)
  local root <close> = process:root()
  local entry = self.capture:undo_later { verb = "remove", process = process, path = path }
  local made, problem = errors.attempt(root.create, root, path, contents)
  if not made then
    entry:dismiss()
    local remedy = "give the container a writable /tmp with some free space, or " .. OTHER_MODE
    local message = ("has no room for %s: %s"):format(path, problem.message)
    return nil, findings.about(process, "tmp-not-writable", message, remedy)
  end
  self.capture:record_action(("created %s for pid %d"):format(path, process.pid))
  return entry
end

---Makes a stream, has `announce` pass its path to the agent, and waits for the replay.
---@private
---@param source jitprof.AgentSource
---@param announce fun(path: string)
function Agents:open_stream(source, announce)
  local process = source.process
  local offset = process:clock_offset()
  local path, entry, problem
  for _, folder in ipairs(STREAM_FOLDERS) do
    if not entry then
      path = ("%s/jitprof-%x.events"):format(folder, task.now())
      local made, failure = self:create(process, path, HEADER:pack(MAGIC, offset, UNSEEN))
      entry, problem = made, problem or failure
    end
  end
  -- The name is needed only until the agent has opened the file.
  local _ <close> = assert(entry, problem)
  local root <close> = process:root()
  source.lock = assert(root:open(path))
  if not source.lock:lock() then
    findings.give_up(process, "agent-failed", "has locked " .. path, OTHER_MODE)
  end
  announce(path)

  local stream = assert(root:open(path))
  source.stream = stream
  self.capture:follow_symbols(
    "hotspot-agent",
    assert(root:open(path)),
    { process = process, hides_inlined = not source.exact_inlining }
  )
  self.capture:record_action(("had the agent in pid %d report compiled code"):format(process.pid))
  local answered = task.poll(self.timeout, POLL_SECONDS, function()
    return state_of(stream) >= FOLLOWING or not process:running()
  end)
  if not answered then
    local message = ("did not list its compiled code within %g s"):format(self.timeout)
    findings.give_up(process, "attach-timeout", message, "raise --attach-timeout")
  end
end

---@param process jitprof.Process
---@param connection jitprof.AttachConnection
---@param library string
---@param stream string
local function request_load(process, connection, library, stream)
  -- Status 0 says only that the JVM understood. JDK 8 prints the agent's result bare.
  local done, reply =
    errors.attempt(connection.request, connection, "load", library, "true", stream)
  if not done and reply.code ~= "attach-failed" then
    error(reply, 0)
  elseif not done or not (done:find "^return code: 0\n" or done:find "^0\n") then
    local answer = done and done:gsub("%s+", " "):sub(1, 300) or reply.message
    error(
      findings.about(process, "agent-failed", "did not start the agent: " .. answer, PRELOAD),
      0
    )
  end
end

---@private
---@param source jitprof.AgentSource
---@param attachment jitprof.Attachment
function Agents:load_library(source, attachment)
  local process, path = source.process, LIBRARY:format(task.now())
  if tmp_is_noexec(process) then
    findings.give_up(process, "tmp-noexec", "cannot load code from /tmp (noexec)", PRELOAD)
  end
  local connection <close> = attachment:connect()
  local _ <close> = assert(self:create(process, path, assert(embedded.read "agent.so")))
  self:open_stream(source, function(stream)
    local loaded, problem = pcall(request_load, process, connection, path, stream)
    if loaded or loaded_library(process) then
      local residue = "pid %d keeps jitprof's agent loaded, and idle, until it exits%s"
      local warned = "; the JVM printed WARNING lines about that to the application's output"
      self.capture:record_residue(
        residue:format(process.pid, source.version >= FIRST_TO_WARN and warned or "")
      )
    end
    if not loaded then
      error(problem, 0)
    end
  end)
end

---@private
---@param source jitprof.AgentSource
function Agents:start_by_attach(source)
  local process = source.process
  if source.forbids_loading then
    local message = "runs with -XX:-EnableDynamicAgentLoading"
    findings.give_up(process, "agent-loading-disabled", message, PRELOAD)
  end
  local attachment <close> = attach.to(self.capture, process, self.timeout)
  local _ <close> = attachment:take_turn()
  local library = loaded_library(process)
  if library then
    -- glibc finds a loaded library by its path, though the file is gone. musl needs a new copy.
    local connection <close> = attachment:connect()
    local _, problem = errors.attempt(self.open_stream, self, source, function(stream)
      request_load(process, connection, library, stream)
    end)
    if not problem then
      local residue =
        "pid %d keeps the agent of an earlier capture loaded, and idle, until it exits"
      return self.capture:record_residue(residue:format(process.pid))
    elseif problem.code ~= "agent-failed" then
      error(problem, 0)
    end
    source.lock:close()
  end
  self:load_library(source, attachment)
end

---@private
---@param source jitprof.AgentSource
function Agents:start_one(source)
  local process = source.process
  local jvm <close> = assert(hotspot.open(process, self.timeout))
  local version, release = jvm:version()
  if not jdk_release.has(POSTS_EVENTS_SAFELY, version, release) then
    local message = "is JDK %d (%s), which can crash when an agent follows its compiler"
    local remedy = OTHER_MODE .. ", or update to 8u382, 11.0.10, 15 or later"
    findings.give_up(process, "jvm-too-old", message:format(version, release), remedy)
  end
  source.version = version
  source.forbids_loading = jvm:flag "EnableDynamicAgentLoading" == false
  source.omits_frame_pointers = not jvm:flag "PreserveFramePointer"
  source.exact_inlining = jvm:flag "DebugNonSafepoints" == true

  -- In a JVM that has only just started, the agent may not be listening yet.
  local may_come = (process:read "cmdline" or ""):find("-agentpath:", 1, true)
    or jvm:flag "DisableAttachMechanism"
  local patience = may_come and LISTENER_START_SECONDS or 0
  local pipe <close> = task.poll(patience, POLL_SECONDS, function()
    return open_listener(process)
  end)
  if pipe then
    self:open_stream(source, function(stream)
      pipe:write(REQUEST:pack(stream))
    end)
  else
    self:start_by_attach(source)
  end
end

---Starts the agent in each HotSpot JVM of the capture that is new, and waits until it has named
---the code so far. A JVM that cannot be asked raises no error: `state_gaps` reports it.
function Agents:start()
  handle.refuse_closed(self.closed, "Agents")
  for _, process in ipairs(self.newcomers()) do
    ---@type jitprof.AgentSource
    local source = { process = process }
    table.insert(self.sources, source)
    source.failure = select(2, errors.attempt(self.start_one, self, source))
    if errors.is(source.failure, "attach-disabled") then
      source.failure.remedy = PRELOAD
    end
  end
end

---Tells the agents to stop reporting, and waits until they have.
function Agents:stop()
  handle.refuse_closed(self.closed, "Agents")
  task.sleep(DRAIN_SECONDS)
  for _, source in ipairs(self.sources) do
    local process, stream = source.process, source.stream
    if source.lock then
      source.lock:close()
    end
    if stream then
      local quiet = task.poll(STOP_SECONDS, POLL_SECONDS, function()
        return state_of(stream) >= ENDED or not process:running()
      end)
      if not quiet then
        local residue = "the agent in pid %d has not yet noticed that the capture is over"
        self.capture:record_residue(residue:format(process.pid))
      end
      local failure = FAILURES[state_of(stream)]
      if failure then
        source.failure = findings.about(process, table.unpack(failure))
      end
    end
  end
end

---Degrades the capture for each JVM whose names are missing, and notes the limits of the rest.
function Agents:state_gaps()
  handle.refuse_closed(self.closed, "Agents")
  local capture = self.capture
  if #self.sources == 0 then
    capture:degrade(findings.no_jvm())
  end
  for _, source in ipairs(self.sources) do
    local failure = source.failure
    if failure then
      -- A system call's error has neither a lasting code nor a remedy.
      local fallback = source.process:running() and "agent-failed" or "jvm-exited"
      capture:degrade(
        failure.remedy and failure.code or fallback,
        (source.stream and "Java names may be missing or stale: " or "Java methods have no names: ")
          .. failure.message,
        failure.remedy or OTHER_MODE
      )
    end
    if source.omits_frame_pointers then
      capture:note(findings.no_frame_pointers(OTHER_MODE))
    end
  end
  capture:note("interpreted-unnamed", "the agent cannot name interpreted methods", OTHER_MODE)
end

---Releases the JVMs. Agents that are still reporting stop by themselves.
function Agents:close()
  self.closed = true
  for _, source in ipairs(self.sources) do
    local _ <close> = source.stream
    local _ <close> = source.lock
  end
end
Agents.__close = Agents.close

---Prepares to name a capture's Java methods with the agent; nothing is touched before `start`.
---A JVM gets `timeout` seconds (30) for each answer.
---@param capture jitprof.Capture
---@param timeout number?
---@return jitprof.Agents
function agent.new(capture, timeout)
  return setmetatable({
    capture = capture,
    timeout = timeout or DEFAULT_TIMEOUT,
    sources = {},
    newcomers = arrivals.watch(capture, hotspot.matches),
  }, Agents)
end

return agent
