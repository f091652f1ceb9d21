-- Requests that wait on disk, a file for each, and the task that sends them in order.
local bundle = require "jitprof.bundle"
local console = require "jitprof.base.console"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local handle = require "jitprof.base.handle"
local layout = require "jitprof.store.layout"
local retry = require "jitprof.export.retry"
local system = require "jitprof.system"
local task = require "jitprof.task"
local units = require "jitprof.units"

local queue = {}

local PRIVATE_FOLDER, PRIVATE_FILE = tonumber("700", 8), tonumber("600", 8)
local BLOCK_SIZE = 4096
local LAST_CHANCE_SECONDS = 5
local REMINDER_SECONDS = 600
-- A request is named after its bundle's start, in milliseconds, and its place in that bundle.
local REQUEST_NAME = "^%d+%-%d+%.(%l+)$"
local HALF_WRITTEN_NAME = "^[%l%d.-]+%.%x+%.new$"
-- Holds the start of the last bundle that was queued. Only a run that is cut off leaves it behind.
local MARK = "/queued-until"
-- The most segments that a run can have sealed but not yet queued when it is cut off.
local MOST_MISSED = 4

---@class jitprof.QueuedRequest
---@field path string
---@field size integer that it takes of the disk
---@field can_be_sent boolean false for another format's, which only waits to be pushed out
---@field is_removed boolean?
---@field is_aside boolean? until another request gets through

---Sends bundles to a receiver, in the background.
---@class jitprof.PushQueue
---@field package folder string
---@field package receiver jitprof.Receiver
---@field package limit integer
---@field package requests jitprof.QueuedRequest[] oldest first
---@field package caught_up table<string, true> the bundles that `open` has queued, by path
---@field package arrival jitprof.Event
---@field package sender jitprof.Task
---@field package is_closed boolean?
---@field package failures integer in a row
---@field package said table<string, fun(): number> the time until each subject may come up again
local Queue = {}
Queue.__index = Queue

---Prints a message, unless one on the same subject was printed in the last ten minutes.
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
      break
    end
  end
  request.is_removed = true
  errors.attempt(fs.remove, request.path)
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
    -- Somebody may have deleted the file.
    delivery = { state = fs.stat(request.path) and "later" or "done", problem = failure }
  end
  if delivery.is_lost then
    console.say("Not sent: " .. errors.describe(delivery.problem))
  end
  if request.is_removed then
    remove(self, request) -- It was pushed out meanwhile, and a part may have been written back.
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
  request.is_aside, self.failures = delivery.state == "aside", self.failures + 1
  task.sleep(retry.delay(self.failures, delivery.delay))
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
  for _, name in ipairs(fs.list(self.folder) or {}) do
    local path = self.folder .. "/" .. name
    local format = name:match(REQUEST_NAME)
    local status = fs.lstat(path)
    if format and status and status.type == "file" then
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

---Writes a bundle's requests to the queue. They replace any that an earlier run wrote for it.
---@param self jitprof.PushQueue
---@param path string
local function enqueue(self, path)
  local opened <close> = bundle.open(path)
  local profile <close> = opened:profile { times = false }
  local start = (layout.measure(opened.manifest) or { start = system.realtime() }).start
  fs.make_directory(self.folder, PRIVATE_FOLDER)
  for index, body in ipairs(self.receiver:requests(profile)) do
    local format = self.receiver.protocol.name
    local file = ("%s/%013d-%04d.%s"):format(self.folder, start // 1000000, index, format)
    local is_queued = fs.stat(file)
    make_room(self, is_queued and 0 or in_blocks(#body))
    fs.replace(file, body, PRIVATE_FILE)
    if not is_queued then
      table.insert(self.requests, { path = file, size = in_blocks(#body), can_be_sent = true })
    end
  end
  self.arrival:set()
  errors.attempt(fs.replace, self.folder .. MARK, tostring(start), PRIVATE_FILE)
end

---Queues a sealed bundle, which may then be deleted. It never waits for the receiver. If the bundle
---cannot be queued, as on a full disk, it says so and does not raise.
---@param path string
function Queue:add(path)
  handle.refuse_closed(self.is_closed, "PushQueue")
  if self.caught_up[path] then
    return
  end
  local _, problem = errors.attempt(enqueue, self, path)
  if problem and problem.code ~= "no-samples" then
    console.say(("%s will not be sent: %s"):format(path, problem.message))
  end
end

---Queues the segments that an earlier run sealed, but had not yet queued when it was killed.
---@param self jitprof.PushQueue
---@param store string
local function catch_up(self, store)
  local mark = math.tointeger(tonumber(fs.read(self.folder .. MARK) or ""))
  local left = MOST_MISSED
  if mark and mark > 0 then
    for _, stored in ipairs(layout.sealed(store, { from = mark })) do
      if stored.kind == "segment" and stored.start > mark and left > 0 then
        self:add(stored.path)
        self.caught_up[stored.path], left = true, left - 1
      end
    end
  end
  errors.attempt(fs.replace, self.folder .. MARK, tostring(system.realtime()), PRIVATE_FILE)
end

---@param store string
---@param receiver jitprof.Receiver
---@param limit integer bytes
---@return jitprof.PushQueue
function queue.open(store, receiver, limit)
  store = store:gsub("(.)/+$", "%1")
  local self = setmetatable({
    folder = store .. "/push-queue",
    receiver = receiver,
    limit = limit,
    requests = {},
    caught_up = {},
    arrival = task.event(),
    failures = 0,
    said = {},
  }, Queue)
  -- On a full disk the recording must still start.
  errors.attempt(fs.make_directory, self.folder, PRIVATE_FOLDER)
  take_over(self)
  catch_up(self, store)
  self.sender = task.spawn(keep_sending, self)
  return self
end

---Keeps sending for up to five seconds, if the receiver works. The rest waits for the next run.
function Queue:close()
  if self.is_closed then
    return
  end
  self.is_closed = true
  task.shield(2 * LAST_CHANCE_SECONDS, task.poll, LAST_CHANCE_SECONDS, 0.02, function()
    return not next_request(self) or self.failures > 0
  end)
  self.sender:close()
  errors.attempt(fs.remove, self.folder .. MARK)
  if self.requests[1] then
    local message = "%d requests stay in %s, for a later run with their --push-format to send."
    console.say(message:format(#self.requests, self.folder))
  end
end
Queue.__close = Queue.close

return queue
