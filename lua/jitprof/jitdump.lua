-- Jitdumps: the file jit-PID.dump, in which a runtime logs the code that it generates, and when.
local open_files = require "jitprof.process.open_files"
local system = require "jitprof.system"
local task = require "jitprof.task"

local jitdump = {}

local NS_PER_SECOND = 1000000000

---@class jitprof.Jitdump
---@field file jitprof.File open for reading
---@field path string as the process sees it

---The file name of a process's dump. Runtimes differ in the folder.
---@private
---@param process jitprof.Process
---@return string
function jitdump.name(process)
  return ("jit-%d.dump"):format(process.ns_pid)
end

---Opens the dump that a running process has mapped or open, even a deleted one; the caller closes
---its `file`.
---@param process jitprof.Process
---@return jitprof.Jitdump?
function jitdump.find(process)
  local ending = "/" .. jitdump.name(process)
  -- Writers map the file's first page, so that profilers can find it.
  for _, mapping in ipairs(process:has_library(ending:sub(2)) and process:mappings() or {}) do
    local file = mapping.path:sub(-#ending) == ending and open_files.mapped(process, mapping)
    if file then
      return { file = file, path = mapping.path }
    end
  end
  local file, path = open_files.held(process, jitdump.name(process))
  return file and { file = file, path = path }
end

---Whether a running process writes a dump.
---@param process jitprof.Process
---@return boolean
function jitdump.exists(process)
  local dump = jitdump.find(process)
  local _ <close> = dump and dump.file
  return dump ~= nil
end

---Hands a process's dump over to a capture, which reads it now and as it grows.
---@param capture jitprof.Capture
---@param process jitprof.Process
---@param file jitprof.File
---@param hotspot boolean? treat names that are not Java methods as stubs
function jitdump.follow(capture, process, file, hotspot)
  local age = system.realtime() - process:started_at()
  capture:follow_symbols("jitdump", file, {
    process = process,
    hotspot = hotspot,
    hides_inlined = hotspot,
    clock_offset = process:clock_offset(),
    not_before = math.max(0, task.now() - age - NS_PER_SECOND),
  })
end

return jitdump
