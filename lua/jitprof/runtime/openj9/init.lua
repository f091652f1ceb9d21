-- OpenJ9, the JVM of IBM Semeru.
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local native = require "jitprof.native.openj9"
local perfmap = require "jitprof.perfmap"
local procfs = require "jitprof.process.procfs"

local openj9 = {}

local RELEASE_LIMIT = 1 << 20
local FOLDERS_TO_HOME = 4 -- from jre/lib/amd64/default in a JDK 8
local FIRST_WITH_FLAG = 35 -- the minor version that brought -XX:+PerfTool
-- Java 8 has a folder for the architecture, and a JRE inside the JDK.
local LIBRARY_FOLDERS = { "lib", "lib/amd64", "lib/aarch64", "jre/lib/amd64", "jre/lib/aarch64" }
local DEFAULT_MODE = "use the recipe openj9 with no --mode"

---Whether a process runs OpenJ9.
---@param process jitprof.Process
---@return boolean
function openj9.matches(process)
  return process:has_library("libj9vm", "libj9jit")
end

---Whether a program, such as `java`, is in the `bin` folder of an OpenJ9 JDK or JRE.
---@param path string with links resolved
---@return boolean
function openj9.is_launcher(path)
  local home = path:match "^(.*)/bin/[^/]*$"
  for _, folder in ipairs(LIBRARY_FOLDERS) do
    if home and fs.stat(("%s/%s/j9vm"):format(home, folder)) then
      return true
    end
  end
  return false
end

---OpenJ9's own version, such as "0.46.1"; nil if the JDK's `release` file does not give it.
---@param process jitprof.Process
---@return string?
function openj9.version(process)
  local library = procfs.maps_of(process:read "maps" or "", "libj9vm")[1]
  local root <close> = library and errors.attempt(process.root, process) or nil
  if not root then
    return nil
  end
  local folder = library.path
  for _ = 0, FOLDERS_TO_HOME do
    folder = folder:match "^(.*)/" or ""
    local release = root:read(folder .. "/release", RELEASE_LIMIT)
    if release then
      return release:lower():match "openj9%-(%d%d?%.%d%d?%d?%.%d%d?)"
    end
  end
end

---Notes what a profile from the perf map or the headers lacks: Java callers, and the names of
---interpreted methods.
---@param capture jitprof.Capture
---@param process jitprof.Process? the target by default
function openj9.note_limits(capture, process)
  process = process or capture.target
  local remedy = DEFAULT_MODE .. ", which gives whole stacks and names every method"
  if errors.is(select(2, native.probe(process.pid)), "unsupported") then
    remedy = "for the callers and the interpreted methods, take a few javacores with "
      .. "jcmd PID Dump.java"
  end
  local message = "each stack of OpenJ9 ends at its newest Java frame, and inlined methods count "
    .. "as their callers"
  capture:degrade_for(process, errors.new("stacks-incomplete", message, remedy))
  capture:note_share(
    "interpreted-unnamed",
    { "[unknown interpreted method]" },
    "%s of the samples are in the interpreter, where Java methods have no names"
  )
end

---Like `perfmap.follow`, for JVMs that run with -XX:+PerfTool.
---@param capture jitprof.Capture
---@return jitprof.PerfMapFollower
function openj9.follow_maps(capture)
  return perfmap.follow(capture)
end

---Whether a process writes its perf map. OpenJ9 keeps that open, so a mere file is no proof.
---@param process jitprof.Process
---@return boolean
function openj9.writes_map(process)
  local map = perfmap.find(process)
  local _ <close> = map and map.file
  return map ~= nil and map.held_open
end

---Whether the command line or the environment has this text.
---@param process jitprof.Process
---@param option string
---@return boolean
local function mentions(process, option)
  local text = (process:read "cmdline" or "") .. (process:read "environ" or "")
  return text:find(option, 1, true) ~= nil
end

---The option that makes this JVM write a perf map. -XX:+PerfTool is preferred where it exists,
---because a new -Xjit option would cancel an earlier one.
---@param process jitprof.Process
---@return string
local function option_for_map(process)
  local minor = tonumber((openj9.version(process) or ""):match "^0%.(%d+)")
  local in_xjit = "perfTool in its last -Xjit option, or -Xjit:perfTool if it has none"
  if minor and minor < FIRST_WITH_FLAG then
    return in_xjit
  end
  local flag = "-XX:+PerfTool on its command line or in OPENJ9_JAVA_OPTIONS"
  if mentions(process, "-XX:-PerfTool") then
    flag = "-XX:+PerfTool in place of -XX:-PerfTool"
  end
  return minor and flag or ("%s (before OpenJ9 0.35: %s)"):format(flag, in_xjit)
end

---Says why a process writes no perf map. It looks at the process's state instead of parsing its
---options, which have ten sources, each with rules of its own.
---@param process jitprof.Process
---@return string cause
---@return string? needs what it takes to get a map
local function diagnose_missing_map(process)
  local option = option_for_map(process)
  if not openj9.matches(process) then
    return "", "a compiler that is on, a writable /tmp and " .. option
  elseif not process:has_library "libj9jit" or mentions(process, "-Xnojit") then
    return ": its compiler is off, as with -Xint or -Xnojit"
  elseif procfs.tmp_mount_flags(process:read "mountinfo" or ""):find "^ro" then
    return ": its /tmp is read-only", "a restart with a writable /tmp, as well as " .. option
  end
  return "", "a restart with " .. option
end

---The error for an OpenJ9 that writes no perf map, naming the option that turns it on.
---@param process jitprof.Process
---@return jitprof.Error
function openj9.missing_map(process)
  local cause, needs = diagnose_missing_map(process)
  local remedy = DEFAULT_MODE .. ", which needs no map"
  return errors.new(
    "perf-map-missing",
    ("OpenJ9 (pid %d) writes no perf map%s"):format(process.pid, cause),
    needs and ("%s; a perf map needs %s"):format(remedy, needs) or remedy
  )
end

---@class jitprof.OpenJ9Agreement
---@field bodies integer the compiled bodies in the map
---@field same integer how many have the same name in their header
---@field different integer how many have another name; the rest have no valid header

---Compares the names in a process's perf map with those in its code cache's headers.
---Returns nil if it has no map, or its memory cannot be read.
---@param process jitprof.Process
---@return jitprof.OpenJ9Agreement?
function openj9.compare_names(process)
  local map = perfmap.find(process)
  local file <close> = map and map.file
  local agreement = file and map and map.held_open and native.compare_names(process.pid, file)
  if agreement and agreement.bodies > 0 and process:running() then
    return agreement
  end
  return nil
end

return openj9
