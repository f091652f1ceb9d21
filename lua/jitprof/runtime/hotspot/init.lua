-- HotSpot, the JVM of OpenJDK and its distributions, as seen from outside.
local errors = require "jitprof.errors"
local jitdump = require "jitprof.jitdump"
local native = require "jitprof.native.hotspot"
local open_files = require "jitprof.process.open_files"
local openj9 = require "jitprof.runtime.openj9"
local perfmap = require "jitprof.perfmap"
local task = require "jitprof.task"
local way_here = require "jitprof.remote.way_here"

local hotspot = {}

local START_POLL_SECONDS = 0.05
local FIRST_WITH_PERF_MAP = 17

---Whether a process runs HotSpot. OpenJ9 has a libjvm.so too, and does not count.
---@param process jitprof.Process
---@return boolean
function hotspot.matches(process)
  return process:has_library "libjvm.so" and not openj9.matches(process)
end

---@param process jitprof.Process
---@return jitprof.Error
local function wrong_runtime(process)
  local is_openj9 = openj9.matches(process)
  return errors.new(
    "wrong-runtime",
    ("pid %d (%s) %s HotSpot"):format(
      process.pid,
      process.name,
      is_openj9 and "runs OpenJ9, not" or "does not run"
    ),
    way_here.add_to(
      ("jitprof run %s --pid %d"):format(is_openj9 and "openj9" or "auto", process.pid)
    )
  )
end

---Refuses a process that does not run HotSpot, naming the recipe to use instead.
---@private
---@param process jitprof.Process
function hotspot.expect(process)
  if not hotspot.matches(process) then
    local problem = wrong_runtime(process)
    errors.refuse(problem.code, problem.message, problem.remedy)
  end
end

---Whether a JVM has a thread of this name. The kernel keeps only its first 15 bytes.
---@private
---@param process jitprof.Process
---@param name string
---@return boolean
function hotspot.has_thread(process, name)
  for _, thread in ipairs(process:threads()) do
    if thread.name == name:sub(1, 15) then
      return true
    end
  end
  return false
end

---@param process jitprof.Process
---@param mode string
---@return string
local function command_for(process, mode)
  return way_here.add_to(("jitprof run hotspot --mode %s --pid %d"):format(mode, process.pid))
end

---@param process jitprof.Process
---@return jitprof.HotSpot?
---@return jitprof.Error? problem nil while the JVM is starting
local function open_if_started(process)
  if not hotspot.matches(process) then
    return nil, wrong_runtime(process)
  end
  local jvm
  local file, base, problem = open_files.library(process, "libjvm.so")
  if file and base then
    jvm, problem = native.open(process.pid, file, base)
  end

  -- SIGQUIT is caught well before the JVM can act on it, and the service thread is made after
  -- that. JDK 8 catches it late, and may leave its threads unnamed. With only one thread,
  -- the launcher is still loading the library.
  if jvm and (jvm:version() <= 8 or hotspot.has_thread(process, "Service Thread")) then
    return jvm
  elseif jvm then
    jvm:close()
  elseif problem and problem.code ~= "starting" and #process:threads() > 1 then
    local remedy = ("open its attach socket with `jcmd %d VM.version`, then: %s"):format(
      process.pid,
      command_for(process, "perfmap")
    )
    if problem.code ~= "unsupported" then
      remedy = "run jitprof as root, with CAP_SYS_PTRACE; or " .. remedy
    end
    local message = "cannot read the settings of the JVM (pid %d): %s"
    return nil, errors.new("jvm-unreadable", message:format(process.pid, problem.message), remedy)
  end
end

---Opens a view of a JVM's version, flags and types, read from its memory, waiting up to `timeout`
---seconds (0) for it to start. Errors: "wrong-runtime", "jvm-starting", "jvm-unreadable".
---@param process jitprof.Process
---@param timeout number?
---@return jitprof.HotSpot?
---@return jitprof.Error?
function hotspot.open(process, timeout)
  local jvm, problem
  local settled = task.poll(timeout or 0, START_POLL_SECONDS, function()
    jvm, problem = open_if_started(process)
    return jvm or problem
  end)
  if not settled then
    local message = ("the JVM (pid %d) is still starting"):format(process.pid)
    problem = errors.new("jvm-starting", message, "try again once it has started")
  end
  return jvm, problem
end

---@param jvm jitprof.HotSpot
---@return string?
local function release_of(jvm)
  local major, release = jvm:version()
  if major <= 8 then
    return "8u" .. (release:match "^%d+%.(%d+)" or "")
  end
  return release:match "^[%d.]+"
end

-- What a survey found in a JVM that can be walked. It never changes, and a capture asks often.
---@type table<jitprof.Process, {release: string?, is_exact: boolean}>
local surveyed = setmetatable({}, { __mode = "k" })

---The JVM's release, such as "17.0.9", if it can be read.
---@param process jitprof.Process
---@return string?
function hotspot.version(process)
  if surveyed[process] then
    return surveyed[process].release
  end
  local jvm <close> = hotspot.open(process)
  return jvm and release_of(jvm)
end

---What keeps a JVM's stacks from being walked from outside, if anything, and whether it describes
---the inlining of every instruction. Of a JVM that has not started yet, neither is known.
---@param process jitprof.Process
---@return jitprof.Error? obstacle
---@return boolean? exact_inlining
function hotspot.survey(process)
  if surveyed[process] then
    return nil, surveyed[process].is_exact
  end
  local jvm <close>, problem = hotspot.open(process)
  if not jvm then
    return errors.is(problem, "jvm-unreadable") and problem or nil
  end
  local is_exact = jvm:flag "DebugNonSafepoints" == true
  local _, lack = jvm:can_be_walked()
  if not lack then
    surveyed[process] = { release = release_of(jvm), is_exact = is_exact }
    return nil, is_exact
  end
  local remedy = command_for(process, jvm:version() >= FIRST_WITH_PERF_MAP and "perfmap" or "agent")
  if jvm:flag "DisableAttachMechanism" then
    remedy = "restart it with -XX:-DisableAttachMechanism, and use --mode agent"
  end
  local message = "a JVM's stacks could not be walked: " .. lack.message
  return errors.new("jvm-not-understood", message, remedy), is_exact
end

---Names a JVM's code from the jitdump or the perf map that an agent in it keeps up to date, such as
---libperf-jvmti.so or perf-map-agent. It only reads. Returns whether there is such a file.
---@param capture jitprof.Capture
---@param process jitprof.Process
---@return boolean
function hotspot.follow_agent_log(capture, process)
  local dump = process:running() and jitdump.find(process)
  if dump then
    jitdump.follow(capture, process, dump.file, true)
    return true
  end
  local map = perfmap.find(process)
  if map and map.held_open then
    capture:follow_symbols("perf-map", map.file, { process = process, hides_inlined = true })
    return true
  end
  local _ <close> = map and map.file
  return false
end

return hotspot
