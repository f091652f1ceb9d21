-- Requests that wait on disk, a file for each, and the task that sends them in order.
local bundle = require "jitprof.bundle"
local console = require "jitprof.base.console"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local retry = require "jitprof.export.retry"
local task = require "jitprof.task"
local units = require "jitprof.units"

local queue = {}

local PRIVATE_FOLDER, PRIVATE_FILE = tonumber("700", 8), tonumber("600", 8)
local BLOCK_SIZE = 4096
local LAST_CHANCE_SECONDS = 5
local REMINDER_SECONDS = 600
local REQUEST_NAME = "^(%d%d%d%d%d%d%d%d%d%d%d%d)%.(%l+)$"
local HALF_WRITTEN_NAME = "^%d+%.%l+%.%x+%.new$"

---@class jitprof.QueuedRequest
---@field path string
---@field size integer that it takes of the disk
---@field can_be_sent boolean false for another format's, which only waits to be pushed out
---@field is_aside boolean? until another request gets through

---Sends bundles to a receiver, in the background.
---@class jitprof.PushQueue
---@field package folder string
---@field package receiver jitprof.Receiver
---@field package limit integer
---@field package requests jitprof.QueuedRequest[] oldest first
---@field package number integer of the newest
---@field package arrival jitprof.Event
---@field package sender jitprof.Task
---@field package failures integer in a row
---@field package said table<string, fun(): number> the time until each subject may come up again
local Queue = {}
Queue.__index = Queue

---Something that stays wrong is said again only now and then.
---@param self jitprof.PushQueue
---@param subject string
---@param message string
local function complain(self, subject, message)
  if not self.said[subject] or self.said[subject]() <= 0 then
    self.said[subject] = task.countdown(REMINDER_SECONDS)
    console.say(message)
  end
end

---@param size integer
---@return integer
local function in_blocks(size)
  return (size + BLOCK_SIZE - 1) // BLOCK_SIZE * BLOCK_SIZE
end

---@param self jitprof.PushQueue
---@param request jitprof.QueuedRequest
local function remove(self, request)
  for index, each in ipairs(self.requests) do
    if each == request then
      table.remove(self.requests, index)
      errors.attempt(fs.remove, request.path)
      return
    end
  end
end

---@param self jitprof.PushQueue
---@param size integer
local function make_room(self, size)
  for _, request in ipairs(self.requests) do
    size = size + request.size
  end
  while size > self.limit and self.requests[1] do
    size = size - self.requests[1].size
    remove(self, self.requests[1])
    local message = "The queue is full at %s, so its oldest profiles will not be sent.\n"
      .. "  raise --push-queue; `jitprof push` sends a segment from the store"
    complain(self, "full", message:format(units.format_size(self.limit)))
  end
end

---@param self jitprof.PushQueue
---@return jitprof.QueuedRequest?
local function next_request(self)
  for _, request in ipairs(self.requests) do
    if request.can_be_sent and not request.is_aside then
      return request
    end
  end
end

---@param self jitprof.PushQueue
local function note_success(self)
  if self.said.later or self.said.aside then
    console.say(self.receiver.url .. " takes profiles again.")
  end
  self.failures, self.said.later, self.said.aside = 0, nil, nil
  for _, request in ipairs(self.requests) do
    request.is_aside = nil
  end
end

---@param self jitprof.PushQueue
---@param request jitprof.QueuedRequest
local function send(self, request)
  local delivery, failure = errors.attempt(self.receiver.send, self.receiver, request.path)
  if not delivery then
    -- A request that is gone was pushed out of the queue meanwhile, or deleted by somebody.
    delivery = { state = fs.stat(request.path) and "later" or "done", problem = failure }
  end
  if delivery.is_lost then
    console.say("Not sent: " .. errors.describe(delivery.problem))
  end
  if delivery.state == "done" then
    remove(self, request)
    if not delivery.problem then
      note_success(self)
    end
    return
  end
  complain(
    self,
    delivery.state,
    "Profiles wait in the queue: " .. errors.describe(delivery.problem)
  )
  if delivery.state == "aside" then
    request.is_aside = true
  else
    self.failures = self.failures + 1
    task.sleep(retry.delay(self.failures, delivery.delay))
  end
end

---@param self jitprof.PushQueue
local function keep_sending(self)
  while true do
    local request = next_request(self)
    if request then
      send(self, request)
    else
      self.arrival = task.event()
      self.arrival:wait()
    end
  end
end

---Takes over what an earlier run left. It touches no file but those with the queue's own names.
---@param self jitprof.PushQueue
local function take_over(self)
  for _, name in ipairs(assert(fs.list(self.folder))) do
    local path = self.folder .. "/" .. name
    local number, format = name:match(REQUEST_NAME)
    local status = fs.lstat(path)
    if number and status and status.type == "file" then
      self.number = math.tointeger(tonumber(number)) or 0
      local can_be_sent = format == self.receiver.protocol.name
      table.insert(
        self.requests,
        { path = path, size = in_blocks(status.size), can_be_sent = can_be_sent }
      )
      if not can_be_sent then
        local message = "The queue has profiles that only --push-format %s will send."
        complain(self, format, message:format(format))
      end
    elseif name:find(HALF_WRITTEN_NAME) then
      fs.remove(path)
    end
  end
  make_room(self, 0)
end

---@param folder string
---@param receiver jitprof.Receiver
---@param limit integer bytes
---@return jitprof.PushQueue
function queue.open(folder, receiver, limit)
  local self = setmetatable({
    folder = folder,
    receiver = receiver,
    limit = limit,
    requests = {},
    number = 0,
    arrival = task.event(),
    failures = 0,
    said = {},
  }, Queue)
  if fs.stat(folder) then
    take_over(self)
  end
  self.sender = task.spawn(keep_sending, self)
  return self
end

---@param self jitprof.PushQueue
---@param path string
local function enqueue(self, path)
  local opened <close> = bundle.open(path)
  local profile <close> = opened:profile { times = false }
  fs.make_directory(self.folder, PRIVATE_FOLDER)
  for _, body in ipairs(self.receiver:requests(profile)) do
    self.number = self.number + 1
    local file = ("%s/%012d.%s"):format(self.folder, self.number, self.receiver.protocol.name)
    make_room(self, in_blocks(#body))
    fs.replace(file, body, PRIVATE_FILE)
    table.insert(self.requests, { path = file, size = in_blocks(#body), can_be_sent = true })
    self.arrival:set()
  end
end

---Queues a sealed bundle, which may then be deleted. It never waits for the receiver. If the bundle
---cannot be queued, as on a full disk, it says so and does not raise.
---@param path string
function Queue:add(path)
  local _, problem = errors.attempt(enqueue, self, path)
  if problem and problem.code ~= "no-samples" then
    console.say(("%s will not be sent: %s"):format(path, problem.message))
  end
end

---Gives a receiver that works five seconds to take the rest. What is left waits for the next run.
function Queue:close()
  if self.sender:done() then
    return self.sender:close()
  end
  task.shield(2 * LAST_CHANCE_SECONDS, task.poll, LAST_CHANCE_SECONDS, 0.02, function()
    return not next_request(self) or self.failures > 0
  end)
  self.sender:close()
  if self.requests[1] then
    local message = "%d requests stay in %s, and the next run will send them."
    console.say(message:format(#self.requests, self.folder))
  end
end
Queue.__close = Queue.close

return queue
