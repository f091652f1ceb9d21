--- Samples every process that executes one file, whatever its name and however often it restarts.
local errors = require "jitprof.errors"
local native = require "jitprof.native.watch"
local perf_access = require "jitprof.capture.perf_access"
local process = require "jitprof.process"

local collector = {}

local CRASHES = { SEGV = true, ILL = true, BUS = true, ABRT = true, FPE = true, TRAP = true }

---@class jitprof.bolt.WatchOptions
---@field frequency? integer In Hz; default 4000, and at most what the kernel allows.
---@field sampling? boolean Default true.
---@field is_library? boolean Every process that has loaded the file counts as executing it.
---@field only_followed? boolean Ignores all but what is given to `follow`, and its descendants.

---@class jitprof.bolt.Crash
---@field pid integer
---@field signal string "SEGV", "ILL", "BUS", "ABRT", "FPE" or "TRAP".

---@class jitprof.bolt.Watch
---@field package handle jitprof.native.Watch
local Watch = {}
Watch.__index = Watch

--- Raises the refusal that the kernel's error stands for.
---@param problem any
local function refuse(problem)
  if not errors.is(problem) then
    error(problem, 0)
  elseif problem.code == "binary-unreadable" then
    errors.refuse(problem.code, problem.message, "name an executable file that jitprof may read")
  elseif problem.code == "EMFILE" then
    errors.refuse("too-few-descriptors", problem.message, "raise `ulimit -Hn`, or LimitNOFILE")
  elseif problem.code == "ESRCH" then
    errors.refuse("no-such-process", problem.message, "start it again")
  end
  local plan = { event = "cpu-clock", target = process.self() }
  perf_access.refuse(problem, plan --[[@as jitprof.Plan]])
end

--- Follows a child that is paused before its exec, and its descendants, from the very start.
---@param pid integer
function Watch:follow(pid)
  local ok, problem = pcall(self.handle.follow, self.handle, pid)
  if not ok then
    refuse(problem)
  end
end

--- Turns sampling on or off. Processes, CPU time and crashes are seen either way.
---@param enabled boolean
function Watch:set_sampling(enabled)
  self.handle:set_sampling(enabled)
end

--- The user-mode samples inside the file since the last call, and how many records were lost.
---@return table<integer, integer> counts By file offset.
---@return integer lost
function Watch:take()
  return self.handle:take()
end

--- Where the user-mode samples of the file's processes fell since the last call.
---@return integer inside
---@return table<string, integer> others By path; "" stands for code that has none.
function Watch:take_files()
  return self.handle:take_files()
end

--- The branch records since the last call. There are none where the CPU or the kernel offers none.
---@return jitprof.bolt.BranchRecords
function Watch:take_branches()
  return self.handle:take_branches()
end

--- How many processes execute the file now, of those that could be followed.
---@return integer
function Watch:process_count()
  return self.handle:process_count()
end

--- The CPU time of the file's processes while they were followed, ended ones included.
---@return number
function Watch:cpu_seconds()
  return self.handle:cpu_seconds()
end

--- The file's processes that died of a fault since the last call, up to 1024.
--- The kernel tells a parent first, so a crash can appear here a moment after `wait` returns.
---@return jitprof.bolt.Crash[]
function Watch:take_crashes()
  return self.handle:take_crashes()
end

--- Why a process of the file could not be followed, if that has happened since the last call.
---@return jitprof.Error?
function Watch:take_problem()
  local problem = self.handle:take_problem()
  return problem and select(2, pcall(refuse, problem))
end

--- Whether the kernel reports crashes here: it does in the host's namespaces, to root.
---@return boolean
function Watch:sees_crashes()
  return self.handle:sees_crashes()
end

--- Whether the kernel announces new processes. If not, /proc is scanned, which misses short runs.
---@return boolean
function Watch:sees_execs()
  return self.handle:sees_execs()
end

--- Lets go of the file and its processes.
function Watch:close()
  self.handle:close()
end
Watch.__close = Watch.close

--- Watches the file that is at `path` now, also after it is renamed or removed.
---@param path string
---@param options? jitprof.bolt.WatchOptions
---@return jitprof.bolt.Watch
function collector.watch(path, options)
  local ok, handle = pcall(native.open, path, options or {})
  if not ok then
    refuse(handle)
  end
  return setmetatable({ handle = handle }, Watch)
end

--- The signal of a crash in a command that has ended, which its exit shows even without root.
---@param watch jitprof.bolt.Watch
---@param exit? jitprof.Exit
---@return string?
function collector.crash_of(watch, exit)
  if exit and CRASHES[exit.signal] then
    return exit.signal
  end
  local crash = watch:take_crashes()[1]
  return crash and crash.signal
end

return collector
