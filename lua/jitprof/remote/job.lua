-- One command that a far jitprof runs, as seen from here. All that arrives for it is untrusted.
local bundle = require "jitprof.bundle"
local console = require "jitprof.base.console"
local contents = require "jitprof.bundle.contents"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local integrity = require "jitprof.bundle.integrity"
local native_fs = require "jitprof.native.fs"
local output = require "jitprof.bundle.output"
local task = require "jitprof.task"
local text = require "jitprof.text"
local units = require "jitprof.units"

local job = {}

local ATTEMPTS = 2
local LOOK_SECONDS = 0.02
local HIGHEST_STATUS = 4
-- The largest bundle to accept where there is no folder for temporary files. It is kept in memory.
local WITHOUT_TMPDIR = 1 << 30
local DEFAULT_STEM = "jitprof-remote"

---Where a job's text goes. Each is given printable text, and is by default the console's.
---@class jitprof.JobVoice
---@field say fun(line: string)?
---@field progress fun(line: string)?
---@field print fun(text: string)?

---@class jitprof.JobSpec: jitprof.JobVoice
---@field verb "run"|"check"|"ps"|"fetch"|"answer" the last one's zip is no bundle
---@field arguments string[] without -o and the flags that name the far side
---@field recipes string? the files of its recipe, packed
---@field retry string[]? words to add to the commands that it suggests
---@field keep string? the far folder for a copy of the bundle, from the far user's home
---@field keep_only_if_lost boolean? removes that copy once the bundle is safe here

---@class jitprof.JobResult
---@field status integer the far command's; for `run`, without regard to the verdict
---@field failure jitprof.Error? why it did not reach its end; there may still be a bundle
---@field delivered jitprof.Delivered? the bundle here, verified
---@field manifest table? its manifest
---@field files jitprof.Contents? its files, wherever it went; the caller closes them
---@field copy string? the path of the verified copy there

---@class jitprof.Job
---@field stem string? a name for the bundle, once it is ready
---@field copy string? where the far copy is to be, likewise
---@field is_going boolean?
---@field is_closed boolean?
---@field package number integer
---@field package wire jitprof.Wire
---@field package spec jitprof.JobSpec
---@field package offer {size: integer, sha256: string, got: integer, file: jitprof.File}?
---@field package result jitprof.JobResult?
---@field package lost jitprof.Error?
local Job = {}
Job.__index = Job

---@param number integer
---@param connection jitprof.Wire
---@param spec jitprof.JobSpec
---@return jitprof.Job
function job.new(number, connection, spec)
  return setmetatable({ number = number, wire = connection, spec = spec }, Job)
end

---@param problem string
local function damaged(problem)
  errors.fail("transfer-damaged", problem)
end

---@param word string?
---@param most integer
---@return integer
local function whole_number(word, most)
  local number = (word or ""):find "^%d+$" and math.tointeger(tonumber(word))
  if number and number <= most then
    return number
  end
  return damaged "a number is out of range" --[[@as any]]
end

-- Job:on_KIND takes the fields of a message of that kind. Any of them may be missing.

---@private
---@param line string?
function Job:on_message(line)
  (self.spec.say or console.say)(text.printable(((line or ""):gsub("\n$", ""))))
end

---@private
---@param line string?
function Job:on_progress(line)
  (self.spec.progress or console.progress)(text.printable(line or ""))
end

---@private
---@param line string?
function Job:on_output(line)
  (self.spec.print or console.print)(((line or ""):gsub("[^\n]+", text.printable)))
end

---@private
---@param stem string?
---@param copy string?
function Job:on_ready(stem, copy)
  self.stem = DEFAULT_STEM
  if stem and #stem < 200 and stem:find "^jitprof%-[%w._-]+$" then
    self.stem = stem
  end
  -- Accept only a bundle's name. The user is told to fetch this path, and a file with a name such
  -- as .profile would overwrite one of theirs.
  self.copy = nil
  if copy and copy:find "^/" and copy:find "/jitprof%-[%w._-]+%.zip$" then
    self.copy = copy
  end
end

---@private
---@param problem string?
---@param path string?
function Job:on_unkept(problem, path)
  self.copy = nil
  self:on_message(("warning: no copy stays there: %s"):format(problem))
  self:on_message(("  if the download fails, the bundle is left at %s"):format(path))
end

---@private
---@param size string?
---@param sha256 string?
function Job:on_bundle(size, sha256)
  if self.offer or not self.is_going then
    damaged "a bundle came that was not asked for"
  end
  local room = native_fs.free_space(fs.tmpdir() or "/tmp") or WITHOUT_TMPDIR
  local bytes = whole_number(size, math.maxinteger)
  if bytes > room then
    local message = "the bundle has %s, and only %s are free in TMPDIR"
    errors.fail("ENOSPC", message:format(units.format_size(bytes), units.format_size(room)))
  end
  self.offer = { size = bytes, sha256 = sha256 or "", got = 0, file = fs.temporary() }
end

---@private
---@param bytes string?
function Job:on_data(bytes)
  local offer = self.offer
  if not offer or offer.got + #(bytes or "") > offer.size then
    return damaged "more of the bundle came than was announced"
  end
  offer.file:write(bytes or "")
  offer.got = offer.got + #(bytes or "")
  local line = "downloading: %s of %s"
  self:on_progress(line:format(units.format_size(offer.got), units.format_size(offer.size)))
end

---@private
---@param status string?
---@param code string?
---@param message string?
---@param remedy string?
function Job:on_exit(status, code, message, remedy)
  self.result = { status = whole_number(status, HIGHEST_STATUS) }
  if code then
    self.result.failure =
      errors.new(code:match "^[%w-]+$" or "remote-failed", message or "", remedy)
    self.result.failure.status = math.max(self.result.status, 1)
  end
end

---For the conversation: a message has come.
---@param kind string
---@param fields string[]
function Job:receive(kind, fields)
  local handler = Job["on_" .. kind]
  if not handler then
    return damaged "what arrived is not what jitprof sends"
  end
  handler(self, table.unpack(fields, 1, 4))
end

---For the conversation: no more will come.
---@param problem jitprof.Error
function Job:lose(problem)
  self.lost = self.lost or problem
end

---@private
---@param condition fun(): any
function Job:await(condition)
  task.poll(math.huge, LOOK_SECONDS, function()
    return condition() or self.result or self.lost
  end)
  if not condition() and not self.result then
    error(self.lost, 0)
  end
end

---Waits until the target is found and only `go` is missing. False if the job ended instead.
---@return boolean
function Job:ready()
  self:await(function()
    return self.stem
  end)
  return not self.result
end

---Lets a job that is ready begin its capture.
function Job:go()
  if not self.is_going then
    self.is_going = true
    self.wire:send("go", self.number)
  end
end

---@private
---@return jitprof.Contents? nil if the bytes are not those that were sent
function Job:check_offer()
  local offer = assert(self.offer)
  if offer.file:sha256() ~= offer.sha256 then
    return nil
  end
  local files = contents.of_zip(offer.file, "the bundle")
  local mismatch = self.spec.verb ~= "answer" and integrity.check(files).mismatches[1]
  if mismatch then
    files:close()
    local message = "the bundle is not as it was sealed: %s: %s"
    errors.fail("damaged-bundle", message:format(mismatch.file, mismatch.problem), "try again")
  end
  return files
end

---@private
---@return jitprof.Contents? nil if the job ended without a bundle
function Job:download()
  for attempt = 1, ATTEMPTS do
    self:await(function()
      return self.offer and self.offer.got == self.offer.size
    end)
    if not self.offer then
      return nil
    end
    local files = self:check_offer()
    if files then
      return files
    elseif attempt < ATTEMPTS then
      self:on_message("the bundle was altered on its way; downloading it again")
      self.offer.file:close()
      self.offer = nil
      self.wire:send("again", self.number)
    end
  end
  errors.fail("transfer-damaged", "the bundle that arrived differs from the one that was sent")
end

---Starts the capture if need be, and waits for the job's end. Raises if the connection fails first.
---@param planned jitprof.Output? from `output.plan`, for a job that was ready
---@return jitprof.JobResult
function Job:finish(planned)
  local delivered, files
  local _ <close> = self
  if planned then
    self:go()
    files = self:download()
  end
  if planned and files then
    delivered = output.deliver_zip(planned, assert(self.offer).file, files)
    self.wire:send("received", self.number)
  end
  local has_ended, problem = pcall(self.await, self, function() end)
  if not has_ended and not delivered then
    error(problem, 0)
  end
  local result = self.result or { status = 1, failure = problem }
  if planned and not delivered and not result.failure then
    result.failure = errors.new("remote-failed", "the capture ended without a bundle", "try again")
  end
  result.delivered, result.files = delivered, files
  if files and self.spec.verb ~= "answer" then
    result.manifest = bundle.of(files).manifest
  end
  local is_kept = delivered and not self.spec.keep_only_if_lost
  result.copy = is_kept and self.copy or nil
  return result
end

---@return boolean
function Job:has_ended()
  return self.result ~= nil
end

---Gives up on a job that has not ended.
function Job:close()
  if not self.result then
    self.wire:send("abandon", self.number)
  end
  local _ <close> = self.offer and self.offer.file
  self.offer, self.is_closed = nil, true
end
Job.__close = Job.close

return job
