--- Running processes, through /proc. A process can end at any moment: from then on its methods
--- return nil (or an empty list) and the error "ESRCH", even if its pid has gone to another.
local errors = require "jitprof.errors"
local exit = require "jitprof.process.exit"
local fs = require "jitprof.fs"
local handle = require "jitprof.base.handle"
local helper = require "jitprof.process.helper"
local native = require "jitprof.native.process"
local procfs = require "jitprof.process.procfs"
local root = require "jitprof.process.root"
local system = require "jitprof.system"

local process = {}

--- The fields are as they were when it was opened. It holds no descriptor.
---@class jitprof.Process
---@field pid integer
---@field ns_pid integer The pid that the process itself sees.
---@field start_time integer In clock ticks since boot. With the pid, it names this process only.
---@field name string
---@field uid integer Effective, as seen from jitprof's namespace.
---@field gid integer
---@field parent integer
---@field kernel_thread boolean
local Process = { __name = "Process" }
Process.__index = Process

---@param pid integer
---@return jitprof.Error
local function gone(pid)
  return errors.new("ESRCH", ("there is no process %d"):format(pid))
end

---@param folder string
---@return jitprof.ProcessStat?
local function read_stat(folder)
  local text, failure = fs.read(folder .. "/stat")
  if failure and (failure.code == "EMFILE" or failure.code == "ENFILE") then
    error(failure) -- being short of descriptors must not pass for the process's end
  end
  return text and procfs.stat(text)
end

---@param stat jitprof.ProcessStat
---@return boolean
local function has_exited(stat)
  return stat.state == "Z" or stat.state == "X"
end

---@param folder string
---@return integer[]
local function numbered_entries(folder)
  local numbers = {}
  for _, name in ipairs(fs.list(folder) or {}) do
    if name:find "^%d+$" then
      numbers[#numbers + 1] = tonumber(name)
    end
  end
  table.sort(numbers)
  return numbers
end

--- The process with this pid, or the one that owns this thread id.
---@param pid integer
---@return jitprof.Process?
---@return jitprof.Error?
function process.open(pid)
  if math.type(pid) ~= "integer" then
    error(("a pid must be a whole number, not %s"):format(tostring(pid)), 2)
  end
  local stat = read_stat("/proc/" .. pid)
  local text, failure = fs.read(("/proc/%d/status"):format(pid))
  local status = procfs.status(text or "")
  local owner = tonumber(status.Tgid)
  if not stat or not owner or owner == 0 then
    local denied = errors.is(failure, "EACCES") or errors.is(failure, "EPERM")
    return nil, denied and failure or gone(pid)
  elseif owner ~= pid then
    return process.open(owner --[[@as integer]])
  end
  local pids = procfs.numbers(status.NSpid)
  return setmetatable({
    pid = pid,
    ns_pid = pids[#pids] or pid,
    start_time = stat.start_time,
    name = stat.name,
    uid = procfs.numbers(status.Uid)[2],
    gid = procfs.numbers(status.Gid)[2],
    parent = stat.parent,
    kernel_thread = stat.kernel_thread,
  }, Process),
    nil
end

--- Every process that /proc shows, by rising pid.
---@return jitprof.Process[]
function process.all()
  local found = {}
  for _, pid in ipairs(numbered_entries "/proc") do
    found[#found + 1] = process.open(pid)
  end
  return found
end

--- jitprof's own process.
---@return jitprof.Process
function process.self()
  return (assert(process.open(system.pid())))
end

--- The counters of /proc/PID/stat, which a zombie still has.
---@return jitprof.ProcessStat?
---@return jitprof.Error?
function Process:stat()
  local stat = read_stat("/proc/" .. self.pid)
  if stat and stat.start_time == self.start_time then
    return stat
  end
  return nil, gone(self.pid)
end

--- Whether any of its threads is still alive.
---@return boolean
function Process:running()
  local stat = self:stat()
  return stat ~= nil and (not has_exited(stat) or stat.threads > 1)
end

--- Its folder in /proc. Once the first thread has exited, that of another one: only it still has
--- the mappings, descriptors and root.
---@return string
function Process:directory()
  local folder, stat = "/proc/" .. self.pid, self:stat()
  if stat and has_exited(stat) then
    for _, thread in ipairs(self:threads()) do
      if not has_exited(thread) then
        return "/proc/" .. thread.tid
      end
    end
  end
  return folder
end

--- Passes on what was just read from /proc, unless the process has ended meanwhile.
---@generic T
---@param self jitprof.Process
---@param value T
---@param failure? jitprof.Error
---@return T?
---@return jitprof.Error?
local function if_still_there(self, value, failure)
  if not self:stat() or (failure and not self:running()) then
    return nil, gone(self.pid)
  end
  return value, failure
end

--- The contents of one of its files in /proc, such as "cgroup".
---@param name string
---@param limit? integer
---@return string?
---@return jitprof.Error?
function Process:read(name, limit)
  return if_still_there(self, fs.read(self:directory() .. "/" .. name, limit))
end

---@param self jitprof.Process
---@param name string
---@return string?
---@return jitprof.Error?
local function read_link(self, name)
  return if_still_there(self, fs.readlink(self:directory() .. "/" .. name))
end

--- The kernel's letter for its state: "R", "S", "D", "T" (stopped), "t" (traced) or "Z".
---@return string?
---@return jitprof.Error?
function Process:state()
  local stat, failure = if_still_there(self, read_stat(self:directory()))
  return stat and stat.state, failure
end

--- The lines of /proc/PID/status as text by key, such as `VmRSS = "1024 kB"`.
---@return table<string, string>?
---@return jitprof.Error?
function Process:status()
  local text, failure = self:read "status"
  return text and procfs.status(text), failure
end

--- Its command line, beginning with the program.
---@return string[]
---@return jitprof.Error?
function Process:arguments()
  local text, failure = self:read "cmdline"
  return procfs.words(text or ""), failure
end

--- The path of its program, without the kernel's " (deleted)".
---@return string?
---@return jitprof.Error?
function Process:executable()
  local path, failure = read_link(self, "exe")
  return path and (path:gsub(" %(deleted%)$", "")), failure
end

--- Its working folder, as a path inside its root.
---@return string?
---@return jitprof.Error?
function Process:cwd()
  local path, failure = read_link(self, "cwd")
  local top = read_link(self, "root") -- "/" in a container, but a longer path after chroot
  if path and top and top ~= "/" and (path .. "/"):sub(1, #top + 1) == top .. "/" then
    return path == top and "/" or path:sub(#top + 1)
  end
  return path, failure
end

--- Its memory mappings, by rising address.
---@return jitprof.Mapping[]
---@return jitprof.Error?
function Process:mappings()
  local text, failure = self:read "maps"
  return procfs.maps(text or ""), failure
end

--- Whether it has mapped a file whose name begins with one of these, such as "libjvm.so".
---@param ... string
---@return boolean
function Process:has_library(...)
  local text = self:read "maps" or ""
  for _, prefix in ipairs { ... } do
    if procfs.maps_of(text, prefix)[1] then
      return true
    end
  end
  return false
end

---@class jitprof.Thread: jitprof.ProcessStat
---@field tid integer

--- Its threads, by rising id.
---@return jitprof.Thread[]
---@return jitprof.Error?
function Process:threads()
  local folder, threads = ("/proc/%d/task/"):format(self.pid), {}
  for _, tid in ipairs(numbered_entries(folder)) do
    local thread = read_stat(folder .. tid) --[[@as jitprof.Thread?]]
    if thread then
      thread.tid = tid
      table.insert(threads, thread)
    end
  end
  local found, failure = if_still_there(self, threads)
  return found or {}, failure
end

--- Some kernels list each thread's children. Such a list can skip one while another exits, so only
--- an empty one is believed.
---@param pid integer
---@param most_reads integer
---@return boolean
local function is_known_childless(pid, most_reads)
  local folder = ("/proc/%d/task/"):format(pid)
  local threads = numbered_entries(folder)
  if #threads > most_reads then
    return false
  end
  for _, tid in ipairs(threads) do
    if fs.read(folder .. tid .. "/children") ~= "" then
      return false
    end
  end
  return #threads > 0
end

---@param self jitprof.Process
---@param deep boolean
---@return jitprof.Process[]
local function offspring(self, deep)
  local by_parent, everyone = {}, numbered_entries "/proc"
  if is_known_childless(self.pid, #everyone) then
    return {}
  end
  for _, pid in ipairs(everyone) do
    local stat = read_stat("/proc/" .. pid)
    if stat then
      by_parent[stat.parent] = by_parent[stat.parent] or {}
      table.insert(by_parent[stat.parent], pid)
    end
  end
  local found = {}
  local function adopt(parent)
    local pids = by_parent[parent.pid] or {}
    by_parent[parent.pid] = nil
    for _, pid in ipairs(pids) do
      local child = process.open(pid)
      if child and child.parent == parent.pid then
        found[#found + 1] = child
      end
    end
  end
  adopt(self)
  for _, child in ipairs(deep and found or {}) do -- the list grows as the loop runs
    adopt(child)
  end
  return self:stat() and found or {}
end

--- The processes whose parent it is, zombies included.
---@return jitprof.Process[]
function Process:children()
  return offspring(self, false)
end

--- Its children, theirs and so on, each after its parent.
---@return jitprof.Process[]
function Process:descendants()
  return offspring(self, true)
end

---@class jitprof.Descriptor
---@field number integer
---@field path string What the kernel shows, such as "/tmp/x (deleted)" or "socket:[123]".
---@field link string The path in /proc that leads to the file.

--- Its open descriptors, by rising number.
---@return jitprof.Descriptor[]
---@return jitprof.Error?
function Process:descriptors()
  local folder, descriptors = self:directory() .. "/fd/", {}
  local names, failure = fs.list(folder)
  for _, name in ipairs(names or {}) do
    local path = fs.readlink(folder .. name)
    if path then
      table.insert(descriptors, { number = tonumber(name), path = path, link = folder .. name })
    end
  end
  table.sort(descriptors, function(left, right)
    return left.number < right.number
  end)
  local found, reason = if_still_there(self, descriptors, failure)
  return found or {}, reason
end

--- The CPU seconds that its threads have used, past ones included.
---@return { user: number, system: number }?
---@return jitprof.Error?
function Process:cpu()
  local stat, failure = self:stat()
  local ticks = system.clock_ticks()
  return stat and { user = stat.user_ticks / ticks, system = stat.system_ticks / ticks }, failure
end

--- When it started, in nanoseconds since 1970, rounded down to a clock tick.
---@return integer
function Process:started_at()
  return system.booted_at() + self.start_time * (1000000000 // system.clock_ticks())
end

--- How far a time namespace puts its monotonic clock ahead of the samples', in nanoseconds.
---@return integer
function Process:clock_offset()
  -- The kernel shows only the offsets that the process's children would have.
  if self:namespace "time" ~= self:namespace "time_for_children" then
    return 0
  end
  local seconds, nanoseconds = (self:read "timens_offsets" or ""):match "monotonic +(%S+) +(%d+)"
  return seconds and tonumber(seconds) * 1000000000 + tonumber(nanoseconds) or 0
end

--- The inode number that identifies one of its namespaces.
---@param kind "cgroup"|"ipc"|"mnt"|"net"|"pid"|"time"|"time_for_children"|"user"|"uts"
---@return integer?
---@return jitprof.Error?
function Process:namespace(kind)
  local link, failure = read_link(self, "ns/" .. kind)
  return link and procfs.numbers(link)[1], failure
end

--- Opens its view of the files. Raises if it has ended or access is denied.
---@return jitprof.Root
function Process:root()
  local status = assert(self:status())
  local opened, failure = root.open(self:directory(), {
    uid = procfs.numbers(status.Uid)[2],
    gid = procfs.numbers(status.Gid)[2],
    groups = procfs.numbers(status.Groups),
  })
  local checked, reason = if_still_there(self, opened, failure)
  if opened and not checked then
    opened:close()
  end
  return checked or error(reason)
end

local JOINABLE = { cgroup = true, ipc = true, mnt = true, net = true }

--- Reads a regular file from inside some of its namespaces: "cgroup", "ipc", "mnt" or "net".
---@param kinds string[]
---@param path string Absolute.
---@param limit? integer In bytes; default 16 MiB.
---@return string?
---@return jitprof.Error?
function Process:read_inside(kinds, path, limit)
  local namespaces = {}
  local _ <close> = handle.on_close(function()
    for _, file in ipairs(namespaces) do
      file:close()
    end
  end)
  for _, kind in ipairs(kinds) do
    if not JOINABLE[kind] then
      error(("cannot join a namespace of the kind '%s'"):format(tostring(kind)), 2)
    end
    -- Joining takes privilege, even where it would change nothing.
    if self:namespace(kind) ~= process.self():namespace(kind) then
      local file, failure = fs.open(self:directory() .. "/ns/" .. kind)
      if not file then
        return if_still_there(self, nil, failure)
      end
      table.insert(namespaces, file)
    end
  end
  local request = { namespaces = namespaces, path = path, limit = limit }
  local copy <close>, failure = helper.run("read", request, path)
  return if_still_there(self, copy and copy:read_all(limit), failure)
end

---@param self jitprof.Process
---@param key string
---@param name string
---@return boolean
local function in_signal_set(self, key, name)
  local number = native.signal_number(name)
  return tonumber((self:status() or {})[key] or "0", 16) >> (number - 1) & 1 == 1
end

--- Whether it has a handler for a signal such as "QUIT".
---@param name string
---@return boolean
function Process:handles_signal(name)
  return in_signal_set(self, "SigCgt", name)
end

--- Whether a signal was sent to it and has not been delivered yet.
---@param name string
---@return boolean
function Process:signal_pending(name)
  return in_signal_set(self, "ShdPnd", name) or in_signal_set(self, "SigPnd", name)
end

--- Sends a signal, never to a later process with the same pid. Raises if that is not allowed.
---@param name string
---@return true?
---@return jitprof.Error?
function Process:signal(name)
  local sent, failure = native.send_signal(self.pid, self.start_time, name)
  if not sent and not errors.is(failure, "ESRCH") then
    error(failure)
  end
  return sent, failure
end

--- Waits until it has ended. False after `timeout`.
---@param timeout? number
---@return boolean
function Process:wait_exit(timeout)
  return exit.wait(self.pid, timeout, function()
    return not self:running()
  end) == true
end

return process
