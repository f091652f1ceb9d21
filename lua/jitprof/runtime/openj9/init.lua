-- OpenJ9 (IBM Semeru). Written from its source code and tested against a stand-in only.
local advice = require "jitprof.runtime.openj9.advice"
local errors = require "jitprof.errors"
local jdk = require "jitprof.runtime.openj9.jdk"
local native = require "jitprof.native.openj9"
local options = require "jitprof.runtime.openj9.options"
local perfmap = require "jitprof.perfmap"

local openj9 = {}

local INTERPRETER = {
  "bytecodeLoop",
  "debugBytecodeLoop",
  "VM_BytecodeInterpreter",
  "VM_DebugBytecodeInterpreter",
  "cInterpreter",
  "c_cInterpreter",
}

---Whether a process runs OpenJ9.
---@param process jitprof.Process
---@return boolean
function openj9.matches(process)
  return process:has_library("libj9vm", "libj9jit")
end

---Notes what no profile of OpenJ9 shows: Java callers, and the names of interpreted methods.
---@param capture jitprof.Capture
---@param process jitprof.Process? the target by default
function openj9.note_limits(capture, process)
  process = process or capture.target
  -- Compiled code keeps the VM's thread in the frame pointer, and runs on a stack of its own.
  local cut = errors.new(
    "stacks-incomplete",
    "a stack of OpenJ9 ends at its first compiled method or at the interpreter, and inlined "
      .. "methods count as their callers",
    "go by the self column; for the callers, take a few javacores with jcmd PID Dump.java"
  )
  capture:degrade_for(process, cut)
  capture:note_share(
    "interpreted-unnamed",
    INTERPRETER,
    "%s of the samples are in the interpreter, where Java methods have no names"
  )
end

---Like `perfmap.follow`, for JVMs that run with -XX:+PerfTool.
---@param capture jitprof.Capture
---@return jitprof.PerfMapFollower
function openj9.follow_maps(capture)
  return perfmap.follow(capture)
end

---OpenJ9's own version, such as "0.46.1"; nil if the JDK's `release` file does not give it.
---@param process jitprof.Process
---@return string?
function openj9.version(process)
  return jdk.of(process).version
end

---@param process jitprof.Process
---@param its_jdk jitprof.OpenJ9Jdk
---@return jitprof.OpenJ9Option[]
---@return string[] unread
local function read_options(process, its_jdk)
  local root <close> = errors.attempt(process.root, process)
  if not root then
    return {}, { process:running() and "its options" or nil }
  end
  return options.list {
    arguments = process:arguments(),
    environment = process:read "environ" or "",
    cwd = process:cwd() or "/",
    root = root,
    jdk = its_jdk,
  }
end

---The error for an OpenJ9 that writes no perf map, naming the exact option that turns it on.
---@param process jitprof.Process
---@return jitprof.Error
function openj9.missing_map(process)
  local its_jdk = jdk.of(process)
  local found, unread = read_options(process, its_jdk)
  local cause, change = advice.explain(found, its_jdk.version)
  return errors.new(
    "perf-map-missing",
    ("OpenJ9 %s(pid %d) writes no perf map, so its Java methods have no names%s%s"):format(
      its_jdk.version and its_jdk.version .. " " or "",
      process.pid,
      cause and ": " .. cause or "",
      unread[1] and ("; %s could not be read"):format(unread[1]) or ""
    ),
    ("restart it with %s; or, with no restart, run openj9 --mode headers (experimental)"):format(
      change
    )
  )
end

---@class jitprof.OpenJ9Agreement
---@field bodies integer the compiled bodies in the map
---@field same integer those that their header gives the same name
---@field different integer those that it gives another; the rest have no valid header

---Compares the names in a process's perf map with those in its code cache's headers.
---Returns nil if it has no map, or its memory cannot be read.
---@param process jitprof.Process
---@return jitprof.OpenJ9Agreement?
function openj9.compare_names(process)
  local map = perfmap.find(process)
  local file <close> = map and map.file
  local agreement = file and map and map.held_open and native.compare_names(process.pid, file)
  return agreement and agreement.bodies > 0 and process:running() and agreement or nil
end

---Whether a process writes its perf map. OpenJ9 keeps that open, so a mere file is no proof.
---@param process jitprof.Process
---@return boolean
function openj9.writes_map(process)
  local map = perfmap.find(process)
  local _ <close> = map and map.file
  return map ~= nil and map.held_open
end

return openj9
