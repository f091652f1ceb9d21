-- HotSpot's attach protocol, which jcmd uses. The JVM opens its socket when it gets SIGQUIT and
-- finds a trigger file. At any other time that signal kills it or prints a thread dump, so it is
-- sent only after every check below has passed.
local connection = require "jitprof.runtime.hotspot.connection"
local errors = require "jitprof.errors"
local findings = require "jitprof.runtime.hotspot.findings"
local fs = require "jitprof.fs"
local handle = require "jitprof.base.handle"
local hotspot = require "jitprof.runtime.hotspot"
local jdk_release = require "jitprof.runtime.jdk_release"
local liveness = require "jitprof.runtime.hotspot.liveness"
local procfs = require "jitprof.process.procfs"
local shell_words = require "jitprof.base.shell_words"
local task = require "jitprof.task"

local attach = {}

-- A JVM with 50 busy threads and a tenth of a CPU takes 12 s to open its socket.
local DEFAULT_TIMEOUT = 30
local POLL_SECONDS = 0.01
-- How long to wait for a socket that somebody else may have asked for a moment ago.
local GRACE_SECONDS = 0.5
local LAST_CHANCE_SECONDS = 5
local FIRST_TO_TRUST_ROOT = 11
-- Reopening came with JDK-8225690, and could hang the whole JVM until JDK-8235211.
local REOPENS_SOCKET = { since = 15, updates = { [8] = 352, [11] = 14 } }
local CANNOT_WRITE = {
  EROFS = true,
  EACCES = true,
  ENOENT = true,
  ENOTDIR = true,
  ELOOP = true,
  ENOSPC = true,
  EDQUOT = true,
}

---@param process jitprof.Process
---@param path string
---@return string
local function how_to_remove(process, path)
  return "remove it: rm " .. shell_words.quote(("/proc/%d/root%s"):format(process.pid, path))
end

---@param process jitprof.Process
---@return boolean
local function tmp_is_read_only(process)
  return procfs.tmp_mount_flags(process:read "mountinfo" or ""):find "^ro" ~= nil
end

---@param process jitprof.Process
local function refuse_read_only(process)
  findings.give_up(
    process,
    "tmp-not-writable",
    "cannot write to /tmp, where its attach socket and perf map must go",
    "give the container a writable /tmp with some free space, such as an emptyDir volume"
  )
end

---A JVM honours files of its own user. Newer ones also honour root's, which in a user namespace is
---not our root.
---@param process jitprof.Process
---@param version integer
---@param stat jitprof.FileStatus
---@return boolean
local function jvm_trusts(process, version, stat)
  local root_uid = ("\n" .. (process:read "uid_map" or "0 0")):match "\n%s*0%s+(%d+)"
  return stat.uid == process.uid
    or version >= FIRST_TO_TRUST_ROOT and stat.uid == tonumber(root_uid or "")
end

---Whether the JVM's attach listener is running. JDK 8 may leave its threads unnamed, so a listening
---socket counts too. The JVM binds that socket with ".tmp" after its name, and then renames it.
---@param process jitprof.Process
---@param socket_path string
---@return boolean
local function has_listener(process, socket_path)
  local sockets = process:read "net/unix" or ""
  for _, path in ipairs(procfs.listening_paths(sockets, process:descriptors())) do
    if path == socket_path .. ".tmp" then
      return true
    end
  end
  return hotspot.has_thread(process, "Attach Listener")
end

---@param stat jitprof.FileStatus
---@return string
local function identity_of(stat)
  return stat.inode .. " " .. stat.modified
end

---The way to one JVM's attach socket. Close it when done.
---@class jitprof.Attachment
---@field private capture jitprof.Capture
---@field private process jitprof.Process
---@field private timeout number
---@field package socket_path string
---@field private trigger_path string
---@field private dead_socket string? the inode and time of one that nothing listens on
---@field private signalled boolean?
---@field private trigger jitprof.UndoEntry?
---@field private closed boolean?
local Attachment = {}
Attachment.__index = Attachment

---Connects if the socket is there and alive.
---@private
---@param root jitprof.Root
---@return jitprof.Stream?
function Attachment:try_socket(root)
  local process, stat = self.process, root:lstat(self.socket_path)
  if not stat or stat.type ~= "socket" or identity_of(stat) == self.dead_socket then
    return nil
  end
  local socket, problem = root:connect(self.socket_path, self.timeout)
  if socket and socket:peer().pid == process.pid then
    return socket
  elseif socket then
    socket:close()
    findings.give_up(
      process,
      "attach-socket-foreign",
      ("shares /tmp with another process that listens on %s"):format(self.socket_path),
      "give each container a /tmp of its own"
    )
  elseif stat.uid == process.uid and not errors.is(problem, "ECONNREFUSED") then
    liveness.check_running(process)
    error(problem, 0)
  end
  self.dead_socket = identity_of(stat)
end

---Raises unless SIGQUIT with a trigger file would start the listener and do nothing else.
---@package
---@param root jitprof.Root
---@param jvm jitprof.HotSpot
function Attachment:check_signal_is_safe(root, jvm)
  local process = self.process
  local temporary_folder = tostring(jvm:flag "AltTempDir" or "")
  if jvm:flag "DisableAttachMechanism" ~= false then
    findings.give_up(
      process,
      "attach-disabled",
      "runs with -XX:+DisableAttachMechanism",
      "restart it with -XX:-DisableAttachMechanism"
    )
  elseif temporary_folder:find "^/" and not temporary_folder:find "^/tmp/*$" then
    findings.give_up(
      process,
      "attach-unsafe",
      "runs with -XX:AltTempDir, so it would not look in /tmp for an attach request",
      "use --mode outside, or restart it without that flag"
    )
  elseif tmp_is_read_only(process) then
    refuse_read_only(process)
  elseif jvm:flag "ReduceSignalUsage" ~= false or not process:handles_signal "QUIT" then
    findings.give_up(
      process,
      "attach-unsafe",
      "has no attach socket, and does not handle the signal that asks for one (-Xrs)",
      ("restart it, and keep whatever cleans /tmp from deleting %s"):format(self.socket_path)
    )
  end

  -- A new listener replaces its own user's dead socket; a running one takes any file for its own.
  local leftover, listening = root:lstat(self.socket_path), has_listener(process, self.socket_path)
  if leftover and (listening or leftover.type ~= "socket" or leftover.uid ~= process.uid) then
    findings.give_up(
      process,
      "attach-socket-blocked",
      ("cannot open its attach socket, because %s is in the way"):format(self.socket_path),
      "if no other JVM uses it, " .. how_to_remove(process, self.socket_path)
    )
  elseif listening and not jdk_release.has(REOPENS_SOCKET, jvm:version()) then
    findings.give_up(
      process,
      "attach-unsafe",
      "has lost its attach socket, and cannot safely reopen it",
      "restart it"
    )
  end

  -- The JVM looks in its working directory first, and stops at the first trigger that it finds.
  local in_cwd = (process:cwd() or "/tmp") .. self.trigger_path:match "/[^/]*$"
  for _, path in ipairs { in_cwd, self.trigger_path } do
    local stat = root:lstat(path)
    if stat and not (stat.type == "file" and jvm_trusts(process, (jvm:version()), stat)) then
      findings.give_up(
        process,
        "attach-trigger-blocked",
        ("would ignore an attach request, because %s is not its user's file"):format(path),
        how_to_remove(process, path)
      )
    end
  end
end

---Makes an empty file that belongs to the JVM's user, and fails if the path is taken. Closing the
---result removes it; with `signal`, only once that signal is no longer pending.
---@param path string
---@param signal string?
---@return jitprof.UndoEntry
function Attachment:create_file(path, signal)
  handle.refuse_closed(self.closed, "Attachment")
  local process = self.process
  local root <close> = liveness.open_root(process)
  local entry = self.capture:undo_later {
    verb = "remove",
    process = process,
    path = path,
    wait_for_signal = signal,
  }
  local made, problem = errors.attempt(root.create, root, path)
  if made then
    self.capture:record_action(("created %s for pid %d"):format(path, process.pid))
    return entry
  end
  entry:dismiss()
  if CANNOT_WRITE[problem.code] then
    refuse_read_only(process)
  end
  error(problem, 0)
end

---@private
---@param root jitprof.Root
---@param seconds number
---@return jitprof.Stream?
function Attachment:await_socket(root, seconds)
  return task.poll(seconds, POLL_SECONDS, function()
    if not self.process:running() then
      liveness.check_running(self.process)
    end
    return self:try_socket(root)
  end)
end

---@private
---@param root jitprof.Root
---@return jitprof.Stream?
function Attachment:start_listener(root)
  local process = self.process
  local jvm <close>, problem = hotspot.open(process, self.timeout)
  if not jvm then
    liveness.check_running(process)
    error(problem, 0)
  end
  local listening = has_listener(process, self.socket_path)
  if listening or root:lstat(self.trigger_path) then
    local socket = self:await_socket(root, GRACE_SECONDS)
    if socket then
      return socket
    end
  end

  self:check_signal_is_safe(root, jvm)
  -- A trigger that was there first serves as well, and is not ours to remove.
  if not root:lstat(self.trigger_path) then
    self.trigger = self:create_file(self.trigger_path, "QUIT")
  end
  liveness.check_running(process)
  -- Written down first, in case jitprof is killed just after the signal.
  if self.trigger then
    self.trigger:keep_until(self.socket_path)
  end
  self.capture:record_residue(
    ("pid %d keeps %sthe socket %s until it exits"):format(
      process.pid,
      listening and "" or "its attach listener thread and ",
      self.socket_path
    )
  )
  process:signal "QUIT"
  self.signalled = true
  self.capture:record_action(("sent SIGQUIT to pid %d, to attach"):format(process.pid))
  return self:await_socket(root, self.timeout)
end

---Waits until no other jitprof is asking a JVM with the same /tmp: it would take our trigger or our
---half-written map for the JVM's own. Close the result to end the turn. Raises "attach-timeout"
---if the turn does not come.
---@return jitprof.File?
function Attachment:take_turn()
  handle.refuse_closed(self.closed, "Attachment")
  -- A lock on the mount namespace needs no file, and is the same one from any pod.
  local namespace = fs.open(("/proc/%d/ns/mnt"):format(self.process.pid))
  if not namespace then
    return nil
  end
  local waited, outcome = errors.try(task.poll, self.timeout, POLL_SECONDS, function()
    return namespace:lock()
  end)
  if not (waited and outcome) then
    namespace:close()
    error(outcome or findings.no_turn(self.process, self.timeout), 0)
  end
  return namespace
end

---Connects for one command, first starting the JVM's listener if that is needed and safe.
---Otherwise it raises an error that says why not, with a remedy.
---@return jitprof.AttachConnection
function Attachment:connect()
  handle.refuse_closed(self.closed, "Attachment")
  local process = self.process
  liveness.check_running(process)
  hotspot.expect(process)
  local root <close> = liveness.open_root(process)
  local socket = self:try_socket(root)
  -- However late the first signal is handled, a second one would print a thread dump.
  if not socket and not self.signalled then
    socket = self:start_listener(root)
  end
  if not socket then
    findings.time_out(process, self.timeout) -- `close` sees to the trigger.
  end
  if self.trigger then
    self.trigger:close()
    self.trigger = nil
  end
  return connection.new(assert(socket), self.capture, process, self.timeout)
end

---Removes the trigger of a request that was given up, once the JVM has seen it. If the JVM does not
---get that far, the file is left and recorded as residue: its absence would cause a thread dump.
function Attachment:close()
  self.closed = true
  local trigger, process = self.trigger, self.process
  self.trigger = nil
  if not trigger then
    return
  end
  local root <close> = self.signalled and errors.attempt(process.root, process) or nil
  local function has_seen_it()
    local socket = root and root:lstat(self.socket_path)
    return not process:running() or socket and identity_of(socket) ~= self.dead_socket
  end
  if
    not root or task.shield(math.huge, task.poll, LAST_CHANCE_SECONDS, POLL_SECONDS, has_seen_it)
  then
    trigger:close()
  else
    trigger:dismiss()
    local residue = "pid %d has yet to look for the empty file %s; remove it once %s exists"
    self.capture:record_residue(residue:format(process.pid, self.trigger_path, self.socket_path))
  end
end
Attachment.__close = Attachment.close

---Prepares to send commands to a HotSpot JVM; nothing is touched before `connect`.
---Each step may take `timeout` seconds (30). Changes go on the capture's undo list.
---@param capture jitprof.Capture
---@param process jitprof.Process
---@param timeout number?
---@return jitprof.Attachment
function attach.to(capture, process, timeout)
  return setmetatable({
    capture = capture,
    process = process,
    timeout = timeout or DEFAULT_TIMEOUT,
    socket_path = "/tmp/.java_pid" .. process.ns_pid,
    trigger_path = "/tmp/.attach_pid" .. process.ns_pid,
  }, Attachment)
end

---Returns what would keep an attach from working, if anything. It changes nothing.
---@param process jitprof.Process
---@return jitprof.Error?
function attach.obstacle(process)
  local _, problem = errors.attempt(function()
    liveness.check_running(process)
    local no_capture = nil ---@type any looking needs none
    local attachment = attach.to(no_capture, process, 0)
    local root <close> = liveness.open_root(process)
    if (root:lstat(attachment.socket_path) or {}).type ~= "socket" then
      local jvm <close> = assert(hotspot.open(process))
      attachment:check_signal_is_safe(root, jvm)
    end
  end)
  return problem
end

return attach
