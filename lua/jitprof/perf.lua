--- The kernel's events, and plain counters of them.
local errors = require "jitprof.errors"
local native = require "jitprof.native.event"
local perf_access = require "jitprof.capture.perf_access"
local spelling = require "jitprof.base.spelling"

local perf = {}

local ALIASES = { faults = "page-faults", cs = "context-switches", migrations = "cpu-migrations" }

--- The names of the events. Any tracepoint, written GROUP:NAME, is an event too.
---@return string[]
function perf.events()
  return native.names()
end

--- An event's own name, from any of perf's spellings. Raises an error if there is no such event.
---@param word string
---@return string
function perf.event(word)
  local name = word
  if not word:find ":" then
    name = ALIASES[word:lower()] or word:lower()
  end
  local _, problem = native.exists(name)
  if problem and name:find ":" then
    perf_access.refuse_if_locked_down("event-unavailable", "tracepoints", "leave out --event")
  end
  if problem and problem.code ~= "ENOENT" then
    errors.refuse(
      "event-unavailable",
      "the kernel's list of tracepoints cannot be read",
      "run jitprof as root, on a kernel with tracefs"
    )
  elseif problem then
    local remedy = spelling.suggest(name, native.names())
      or ("give a tracepoint as GROUP:NAME, or one of " .. table.concat(native.names(), ", "))
    errors.usage("bad-value", ('there is no event "%s"'):format(word), remedy)
  end
  return name
end

--- Whether an event occurs only in the kernel, so that seeing it takes privilege.
---@private
---@param name string
---@return boolean
function perf.is_in_kernel(name)
  return name == "context-switches" or name == "cpu-migrations" or name:find ":" ~= nil
end

---@class jitprof.Counter
---@field event string
---@field user_only boolean whether what occurs in the kernel is left out, for lack of privilege
---@field package files jitprof.File[]
local Counter = { __name = "Counter" }
Counter.__index = Counter

--- How many there have been so far; for "cpu-clock", nanoseconds.
---@return integer count
---@return number share of the time in which they were counted; below 1 if the PMU is shared
function Counter:read()
  local count, enabled, running = 0, 0, 0
  for _, file in ipairs(self.files) do
    local own, own_enabled, own_running = string.unpack("i8i8i8", assert(file:read(24)))
    count, enabled, running = count + own, enabled + own_enabled, running + own_running
  end
  return count, enabled > 0 and running / enabled or 1
end

--- Stops counting.
function Counter:close()
  for _, file in ipairs(self.files) do
    file:close()
  end
end
Counter.__close = Counter.close

--- Starts counting an event in a process, and in the threads and children that it starts from now.
---@param process jitprof.Process
---@param event string
---@return jitprof.Counter
function perf.count(process, event)
  local self = setmetatable({ event = perf.event(event), user_only = false, files = {} }, Counter)
  for _, thread in ipairs(process:threads() or {}) do
    local file, problem = native.open_counter(self.event, thread.tid, self.user_only)
    if errors.is(problem, "EACCES") and #self.files == 0 and not perf.is_in_kernel(self.event) then
      self.user_only = true
      file, problem = native.open_counter(self.event, thread.tid, true)
    end
    self.files[#self.files + 1] = file
    if problem and problem.code ~= "ESRCH" then
      self:close()
      local plan = { target = process, event = self.event } --[[@as any]]
      perf_access.refuse(problem, plan, perf.is_in_kernel(self.event))
    end
  end
  if #self.files == 0 or not process:running() then
    self:close()
    errors.refuse("no-such-process", ("process %d has ended"):format(process.pid), "find it again")
  end
  return self
end

return perf
