-- A jitprof on another machine, reached through any command that gives a far `sh` its stdin and
-- stdout. It is sent there, runs jobs, and removes itself.
local bootstrap = require "jitprof.remote.bootstrap"
local command = require "jitprof.command"
local console = require "jitprof.base.console"
local errors = require "jitprof.errors"
local job = require "jitprof.remote.job"
local lines = require "jitprof.base.lines"
local task = require "jitprof.task"
local wire = require "jitprof.remote.wire"

local conversation = {}

local LIMITS = { largest = 2 * wire.CHUNK, silence = 60 }
local FAREWELL_SECONDS = 30
local EXIT_SECONDS = 2

---@class jitprof.Route
---@field name string what messages call the far side
---@field argv string[] a command that runs `sh` there, with no terminal
---@field remedy string? for when that does not work
---@field folders string[]? more folders there that may hold the tool
---@field password (fun(user: string, complaints: string[]): string)? has it run under sudo
---@field say fun(line: string)? is given what the command writes to stderr

---@class jitprof.RemoteSignals
---@field stop jitprof.Event the first signal: end the captures, and bring their bundles
---@field leave jitprof.Event the second: hang up
---@field package handler jitprof.SignalHandler

---Watches for the signals that stop a command. All conversations share the result. Close it last.
---@return jitprof.RemoteSignals
function conversation.watch_signals()
  local self = { stop = task.event(), leave = task.event() }
  self.handler = task.on_signal({ "INT", "TERM", "USR1" }, function()
    if self.stop:get() then
      self.leave:set()
    else
      self.stop:set()
    end
  end)
  return setmetatable(self, {
    __close = function()
      self.handler:close()
    end,
  })
end

---@class jitprof.Conversation
---@field package route jitprof.Route
---@field package child jitprof.Child
---@field package shell jitprof.FarShell
---@field package wire jitprof.Wire?
---@field package jobs jitprof.Job[]
---@field package tasks jitprof.Task[]
---@field package complaints jitprof.Task
---@field package ended jitprof.Event is given why no more messages come
---@field package is_closed boolean?
---@field package is_gone boolean?
local Conversation = {}
Conversation.__index = Conversation

---@package
---@param problem any
function Conversation:lose(problem)
  local name = self.route.name
  if errors.is(problem, "truncated") then
    problem = errors.new("connection-lost", "lost the connection to " .. name)
  elseif errors.is(problem, "timeout") then
    local message = ("nothing came from %s for %d s"):format(name, LIMITS.silence)
    problem = errors.new("connection-lost", message)
  end
  self.ended:set(problem)
  for _, each in ipairs(self.jobs) do
    each:lose(problem)
  end
end

---@package
function Conversation:listen()
  local connection = assert(self.wire)
  local _, problem = pcall(function()
    for kind, number, fields in connection.receive, connection do
      local receiver = self.jobs[number]
      if kind == "bye" then
        self.ended:set "bye"
        errors.fail("connection-lost", ("jitprof on %s has ended"):format(self.route.name))
      elseif receiver and not receiver.is_closed then
        receiver:receive(kind, fields)
      end
    end
  end)
  self:lose(problem)
end

---@package
---@param signals jitprof.RemoteSignals
function Conversation:pass_on(signals)
  local connection = assert(self.wire)
  signals.stop:wait()
  connection:send("stop", 0)
  signals.leave:wait()
  connection:send("stop", 0)
  task.sleep(0) -- Let the writer send that message.
  self:lose(errors.new("cancelled", "stopped waiting for " .. self.route.name))
end

---@package
---@param signals jitprof.RemoteSignals
function Conversation:begin(signals)
  local starting <close> = task.spawn(self.shell.start, self.shell)
  local _ <close> = task.spawn(function()
    signals.stop:wait()
    starting:cancel()
  end)
  starting:wait()
  self.wire = wire.open(self.child.stdout, self.child.stdin, LIMITS)
  self.tasks = { task.spawn(self.listen, self), task.spawn(self.pass_on, self, signals) }
end

---Connects, and starts jitprof there. A signal until then raises "cancelled".
---@param route jitprof.Route
---@param signals jitprof.RemoteSignals
---@return jitprof.Conversation
function conversation.open(route, signals)
  local child = command.spawn(
    route.argv,
    { stdin = "pipe", stdout = "pipe", stderr = "pipe", uninterrupted = true }
  )
  local self = setmetatable(
    { route = route, child = child, jobs = {}, tasks = {}, ended = task.event() },
    Conversation
  )
  self.shell = bootstrap.new(child, route)
  self.complaints = task.spawn(lines.follow, child.stderr, function(line)
    (route.say or console.say)((line:gsub("\r?\n$", "")))
  end)
  local has_begun, problem = pcall(self.begin, self, signals)
  if not has_begun then
    self:close()
    error(problem, 0)
  end
  return self
end

---Starts a job on the remote machine. Any number of jobs can run at once.
---@param spec jitprof.JobSpec
---@return jitprof.Job
function Conversation:start(spec)
  local number, connection = #self.jobs + 1, assert(self.wire)
  self.jobs[number] = job.new(number, connection, spec)
  if self.ended:get() then
    self.jobs[number]:lose(self.ended:get())
  end
  local task_itself =
    wire.pack { spec.verb, wire.pack(spec.arguments), wire.pack(spec.retry or {}), spec.recipes }
  connection:send("start", number, task_itself, spec.keep or "", spec.keep_only_if_lost and 1 or 0)
  return self.jobs[number]
end

---@private
---@return boolean
function Conversation:take_leave()
  if self.wire then
    self.wire:send("bye", 0)
    if self.ended:wait() ~= "bye" then
      return false
    end
    self.wire:close()
  end
  self.child.stdin:close()
  return self.shell:has_cleaned_up(FAREWELL_SECONDS)
end

---@private
function Conversation:hang_up()
  for _, each in ipairs(self.tasks) do
    each:close()
  end
  local _ <close> = self.wire
  local child <close> = self.child
  child.stdin:close()
  if not child:wait(self.ended:get() == "bye" and EXIT_SECONDS or 0.1) then
    child:signal "TERM"
    if not child:wait(EXIT_SECONDS) then
      child:signal "KILL"
    end
  end
  -- A shared ssh connection keeps stderr open for as long as it lasts.
  pcall(self.complaints.wait, self.complaints, 0.1)
  pcall(self.complaints.close, self.complaints)
end

---Ends the far jitprof, unless it is at work, and hangs up.
---@return boolean? is_gone whether the tool was checked to be gone; nil if it was never sent
---@return string? folder that it was sent to
function Conversation:close()
  if not self.is_closed then
    self.is_closed = true
    local is_busy = false
    for _, each in ipairs(self.jobs) do
      if each.is_going and not each:has_ended() then
        is_busy = true
      end
    end
    if self.shell.folder then
      local has_left, is_gone = false, false
      if not is_busy then
        has_left, is_gone = pcall(task.shield, FAREWELL_SECONDS, self.take_leave, self)
      end
      self.is_gone = has_left and is_gone
    end
    task.shield(FAREWELL_SECONDS, self.hang_up, self)
  end
  return self.is_gone, self.shell.folder
end
Conversation.__close = Conversation.close

return conversation
