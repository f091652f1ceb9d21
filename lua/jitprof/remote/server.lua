-- The far end of a conversation. Each job is a process of its own, which takes signals as any
-- jitprof does; this one relays what it says, keeps a copy of its bundle, and sends that.
local command = require "jitprof.command"
local console = require "jitprof.base.console"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local handle = require "jitprof.base.handle"
local keeper = require "jitprof.remote.keeper"
local lines = require "jitprof.base.lines"
local scratch = require "jitprof.bundle.scratch"
local shell_words = require "jitprof.base.shell_words"
local stream = require "jitprof.task.stream"
local task = require "jitprof.task"
local wire = require "jitprof.remote.wire"
local worker = require "jitprof.remote.worker"

local server = {}

local SELF = "/proc/self/exe"
local LIMITS = { largest = 64 << 20, silence = 120 }
local LAST_WORDS_SECONDS = 1
local PRIVATE = tonumber("700", 8)

---@class jitprof.ServedJob
---@field package number integer
---@field package wire jitprof.Wire
---@field package user jitprof.FarUser
---@field package keep string? the folder for a copy
---@field package keep_only_if_lost boolean
---@field package copy jitprof.Copy?
---@field package folder string
---@field package child jitprof.Child?
---@field package decision jitprof.Event whether to capture
---@field package answer jitprof.Event to the bundle that was sent last
---@field package is_open_ended boolean?
---@field package is_abandoned boolean?
---@field package is_ready boolean?
---@field package is_stopped boolean?
---@field package holds_only_copy boolean?
---@field package task jitprof.Task
local Served = {}
Served.__index = Served

---@param name string
---@param file jitprof.File
---@param wait function
---@return jitprof.Stream
local function as_stream(name, file, wait)
  wait(file, 0) -- the event loop makes it non-blocking
  return stream.new(file, name)
end

---Makes a folder for a job. Where /var/tmp is read-only, it is made beside the jitprof binary.
---@return string
local function working_folder()
  local made = errors.attempt(scratch.folder)
  if not made then
    made = ("%s.%x"):format(assert(fs.readlink(SELF)), math.random(0))
    assert(fs.make_directory(made, PRIVATE))
  end
  return scratch.keep(made)
end

---@package
---@param signal string? for a capture under way
function Served:stop(signal)
  self.is_stopped = true
  if not self.decision:get() then
    self.decision:set "no"
    if self.child and not self.is_ready then
      self.child:signal "TERM" -- it has touched nothing yet
    end
  elseif self.child and self.decision:get() == "go" then
    self.child:signal(signal or "INT")
  end
end

---Nobody waits for this job any more. It goes on only if it has an end, and a place for its bundle.
---@package
function Served:abandon()
  local goes_on = self.decision:get() == "go" and self.keep and not self.is_open_ended
  if not goes_on and not self.is_stopped then
    self:stop()
  end
  self.is_abandoned = true
  self.answer:set "abandon"
end

---@package
---@param stem string
---@param is_open_ended string
function Served:prepare(stem, is_open_ended)
  local stdin <close> = assert(self.child).stdin
  self.is_ready, self.is_open_ended = true, is_open_ended == "1"
  self.copy = self.keep and keeper.reserve(self.user, self.keep, stem)
  self.wire:send("ready", self.number, stem, self.copy and self.copy.path or "")
  if self.decision:wait() == "go" then
    stdin:write "go\n"
  end
end

---@package
---@param description string
---@return jitprof.Exit
function Served:run_worker(description)
  local mark = ("jitprof-%016x"):format(math.random(0))
  fs.write(self.folder .. "/" .. worker.JOB, description)
  local child <close> = command.spawn(
    { assert(fs.readlink(SELF)), "remote-side", "work", mark, self.folder },
    { stdin = "pipe", stdout = "pipe", stderr = "pipe" }
  )
  self.child = child
  local function relay(kind, line)
    self.wire:send(kind, self.number, line)
    self.wire:drain()
  end
  local preparing ---@type jitprof.Task?
  local results <close> = task.spawn(lines.follow, child.stdout, function(line)
    relay("output", line)
  end)
  local messages <close> = task.spawn(lines.follow, child.stderr, function(line)
    local before, event = worker.parse_event(mark, line)
    if before ~= "" then
      relay("message", before)
    end
    if event[1] == "ready" then
      preparing = task.spawn(self.prepare, self, event[2], event[3])
    elseif event[1] == "progress" then
      relay("progress", event[2])
    end
  end)
  local exit = assert(child:wait())
  self.child = nil
  local _ <close> = preparing
  -- A command that it started may hold the pipes for ever.
  for _, each in ipairs { results, messages } do
    repeat
      self.wire:drain()
      each:wait(LAST_WORDS_SECONDS)
    until each:done() or self.wire:is_idle()
  end
  return exit
end

---@package
---@param archive jitprof.File
---@param sha256 string
---@return boolean is_received
function Served:send_bundle(archive, sha256)
  local size = archive:stat().size
  while not self.is_abandoned do
    self.answer = task.event()
    self.wire:send("bundle", self.number, size, sha256)
    for offset = 0, size - 1, wire.CHUNK do
      if self.wire:drain() and not self.is_abandoned then
        self.wire:send("data", self.number, assert(archive:read(wire.CHUNK, offset)))
      end
    end
    if self.answer:wait() == "received" then
      return true
    end
  end
  return false
end

---@package
function Served:hand_over()
  local path = self.folder .. "/" .. worker.ZIP
  local archive <close> = fs.open_regular(path)
  if not archive then
    return
  end
  local sha256, copy = archive:sha256(), self.copy
  local problem = copy and select(2, errors.attempt(copy.fill, copy, archive, sha256))
  if problem then
    self.wire:send("unkept", self.number, problem.message, path)
  end
  local is_received = self:send_bundle(archive, sha256)
  self.holds_only_copy = problem ~= nil and not is_received
  if copy and is_received and self.keep_only_if_lost then
    copy:remove()
  end
end

---@package
---@param description string
---@return integer status
---@return string[] failure
function Served:perform(description)
  self.folder = working_folder()
  local _ <close> = handle.on_close(function()
    local _ <close> = self.copy
    if not self.holds_only_copy then
      fs.remove_tree(self.folder)
    end
  end)
  local exit = self:run_worker(description)
  local failure = wire.unpack(fs.read(self.folder .. "/" .. worker.FAILURE) or "")
  local capture = self.folder .. "/" .. worker.CAPTURE
  if fs.lstat(self.folder .. "/" .. worker.ZIP) then
    exit.signal = nil -- it came too late to matter
  elseif fs.lstat(capture) then
    self.wire:send(
      "message",
      self.number,
      "the capture was cut off; saving the samples taken so far"
    )
    self:run_worker(wire.pack { "salvage" })
    self.holds_only_copy = fs.lstat(capture) ~= nil
  end
  if exit.signal and self.decision:get() == "no" then
    failure = { "cancelled", "cancelled" }
  elseif exit.signal then
    failure =
      { "remote-failed", "jitprof on that machine was killed by SIG" .. exit.signal, "try again" }
  end
  if self.holds_only_copy then
    local remedy = "on that machine: jitprof recover " .. shell_words.quote(capture)
    failure = { "remote-failed", "no bundle could be made", remedy }
  else
    self:hand_over()
  end
  local code = exit.code or 1
  if failure[1] then
    code = math.max(code, 1)
  end
  return code, failure
end

---@package
---@param description string
function Served:run(description)
  local finished, status, failure = pcall(self.perform, self, description)
  if not finished then
    status, failure = worker.describe_failure(status)
  end
  self.wire:send("exit", self.number, status, table.unpack(failure))
end

---@param connection jitprof.Wire
---@param user jitprof.FarUser
---@param jobs jitprof.ServedJob[]
local function obey(connection, user, jobs)
  local is_stopped = false
  for kind, number, fields in connection.receive, connection do
    local addressed = jobs[number]
    if kind == "bye" then
      return
    elseif kind == "start" then
      jobs[number] = setmetatable({
        number = number,
        wire = connection,
        user = user,
        keep = fields[2] ~= "" and fields[2] or nil,
        keep_only_if_lost = fields[3] == "1",
        decision = task.event(),
        answer = task.event(),
      }, Served)
      jobs[number].task = task.spawn(Served.run, jobs[number], fields[1])
      if is_stopped then
        jobs[number]:stop()
      end
    elseif kind == "stop" then
      is_stopped = true
      for _, each in ipairs(jobs) do
        each:stop()
      end
    elseif kind == "go" then
      addressed.decision:set "go"
    elseif kind == "abandon" then
      addressed:abandon()
    elseif addressed then
      addressed.answer:set(kind)
    end
  end
end

---@param mark string
---@param user jitprof.FarUser who logged in, whatever sudo made of us
function server.serve(mark, user)
  local input <close> = as_stream("stdin", console.stdin(), task.wait_readable)
  local output <close> = as_stream("stdout", console.stdout(), task.wait_writable)
  output:write(("\n%s serving %s %s\n"):format(mark, wire.VERSION, fs.sha256(SELF)))
  local connection <close> = wire.open(input, output, LIMITS)
  local jobs = {} ---@type jitprof.ServedJob[]
  local obeying <close> = task.spawn(obey, connection, user, jobs)
  local _ <close> = task.on_signal({ "HUP" }, function() end)
  local _ <close> = task.on_signal({ "INT", "TERM" }, function()
    for _, each in ipairs(jobs) do
      -- The worker may have got this signal too. It does not count a HUP as a second one.
      each:stop "HUP"
    end
    for _, each in ipairs(jobs) do
      each.task:wait()
    end
    obeying:cancel()
  end)
  local has_left, problem = pcall(obeying.wait, obeying)
  if not has_left and not errors.is(problem, "cancelled") then
    connection:close()
  end
  for _, each in ipairs(jobs) do
    each:abandon()
  end
  for _, each in ipairs(jobs) do
    each.task:wait()
  end
  connection:send("bye", 0)
  pcall(task.with_timeout, LIMITS.silence, connection.drain, connection, 0)
end

return server
