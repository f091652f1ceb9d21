-- One job on the far side, as a process. It tells the server of events in marked lines on stderr,
-- which keeps them in order with its messages, and leaves its results in the job's folder.
local console = require "jitprof.base.console"
local errors = require "jitprof.errors"
local folder = require "jitprof.capture.folder"
local fs = require "jitprof.fs"
local interruptions = require "jitprof.capture.interruptions"
local json = require "jitprof.json"
local keeper = require "jitprof.remote.keeper"
local output = require "jitprof.bundle.output"
local packing = require "jitprof.bundle.packing"
local recipe = require "jitprof.recipe"
local recovery = require "jitprof.capture.recovery"
local request = require "jitprof.capture.request"
local session = require "jitprof.capture.session"
local system = require "jitprof.system"
local way_here = require "jitprof.remote.way_here"
local wire = require "jitprof.remote.wire"

local LOOK_SECONDS = 0.25
local STEM = "stem"
-- A turn of the loop, for a signal that came while stdin was being read.
local SIGNAL_SECONDS = 0.001

local worker = { JOB = "job", CAPTURE = "capture", ZIP = "bundle.zip", FAILURE = "failure" }

---Splits a line of stderr into plain text and an event. A profiled command shares stderr, so an
---event may follow a line that the command has not finished.
---@param mark string
---@param line string
---@return string before
---@return string[] event
function worker.parse_event(mark, line)
  local start, finish = line:find(mark, 1, true)
  local event = {}
  for field in line:sub((finish or #line) + 1):gmatch "\t([^\t\n]*)" do
    table.insert(event, field)
  end
  return line:sub(1, (start or 0) - 1), event
end

---@param raised any
---@return integer status
---@return string[] failure code, message and remedy
function worker.describe_failure(raised)
  local problem = errors.is(raised) and raised or errors.new("remote-failed", tostring(raised))
  local message = problem.remedy and problem.message or errors.describe(problem)
  return problem.status, { problem.code, message, problem.remedy }
end

---@param place string the job's folder
local function pack(place)
  local path = place .. "/" .. worker.CAPTURE
  output.deliver({ folder = path, zip = place .. "/" .. worker.ZIP }, { path = path })
end

---@param arguments string[]
---@param place string
---@param announce fun(...: string)
local function capture(arguments, place, announce)
  local asked <close> = assert(request.parse("run", arguments))
  local plan = asked:plan()
  local watched <close> = interruptions.watch()
  local stem = plan.output:match "[^/]*$"
  fs.write(place .. "/" .. STEM, stem)
  announce("ready", stem, (plan.duration or plan.child) and "0" or "1")
  if io.read() ~= "go" or watched.happened:wait(SIGNAL_SECONDS) then
    errors.fail("cancelled", "cancelled")
  end
  local _ <close> = console.keep_alive()
  plan.output = place .. "/" .. worker.CAPTURE
  local sealed, failure = session.run(plan, watched)
  local _ <close> = assert(sealed).profile
  pack(place)
  if failure then
    error(failure, 0)
  end
end

---Finishes what a worker that died has left.
---@param place string
local function salvage(place)
  local path = place .. "/" .. worker.CAPTURE
  if folder.is_unsealed(path) then
    local _ <close> = recovery.seal(path).profile
  end
  packing.discard_unfinished(path)
  pack(place)
end

---Finishes a job whose server died too. The job's folder is then still beside the reserved copy.
---@param path string of that copy
local function salvage_beside(path)
  local parent, stem = path:match "^(.*)/([^/]*)%.zip$"
  for _, name in ipairs(fs.list(parent) or {}) do
    local place = parent .. "/" .. name
    local status = name:find "^jitprof%-%x+$" and fs.lstat(place)
    if status and status.uid == system.uid() and fs.read(place .. "/" .. STEM) == stem then
      if fs.lstat(place .. "/" .. worker.CAPTURE) and not fs.lstat(place .. "/" .. worker.ZIP) then
        console.say "the capture was cut off; saving the samples taken so far"
        salvage(place)
      end
      keeper.settle(path, place .. "/" .. worker.ZIP)
      fs.remove_tree(place)
    end
  end
end

---Offers the copy that an earlier job has kept, as this job's bundle.
---@param path string
---@param shown string what the user calls it
---@param place string
---@param announce fun(...: string)
local function fetch(path, shown, place, announce)
  local watched <close> = interruptions.watch()
  announce("ready", path:match "([^/]*)%.zip$", "1")
  local is_wanted = io.read() == "go"
  while is_wanted and keeper.is_coming(path) do
    console.progress "waiting for the capture to end"
    is_wanted = not watched.happened:wait(LOOK_SECONDS)
  end
  if not is_wanted then
    errors.fail("cancelled", "cancelled")
  end
  if not fs.lstat(path) then
    salvage_beside(path)
  end
  local kept <close> = fs.open_regular(path)
  if not kept then
    errors.refuse(
      "no-such-file",
      "there is no bundle at " .. shown,
      "it was fetched before, or its capture never began; capture again"
    )
  end
  local offered <close> = assert(fs.open(place .. "/" .. worker.ZIP, "x"))
  fs.copy_bytes(assert(kept), offered)
end

---@param root string
---@param questions string about stores, as JSON
---@param place string
---@param announce fun(...: string)
local function answer(root, questions, place, announce)
  announce("ready", "", "1")
  if io.read() ~= "go" then
    errors.fail("cancelled", "cancelled")
  end
  local store_answers = require "jitprof.remote.store_answers"
  store_answers.write(root, json.decode(questions), place .. "/" .. worker.ZIP)
end

---@param mark string
---@param place string
---@return integer? status
local function perform(mark, place)
  local function announce(...)
    io.stderr:write(table.concat({ mark, ... }, "\t") .. "\n")
  end
  console.divert_progress(function(line)
    announce("progress", line)
  end)
  local verb, arguments, retry, recipes =
    table.unpack(wire.unpack(assert(fs.read(place .. "/" .. worker.JOB))))
  if verb == "salvage" then
    return salvage(place)
  elseif verb == "fetch" then
    local path, shown = table.unpack(wire.unpack(arguments))
    return fetch(path, shown, place, announce)
  elseif verb == "answer" then
    local root, questions = table.unpack(wire.unpack(arguments))
    return answer(root, questions, place, announce)
  end
  way_here.set(wire.unpack(retry))
  recipe.adopt(wire.unpack(recipes or ""))
  if verb == "run" then
    return capture(wire.unpack(arguments), place, announce)
  end
  return require("jitprof.cli.commands." .. verb)(wire.unpack(arguments))
end

---@param mark string
---@param place string
---@return integer? status
function worker.work(mark, place)
  local finished, result = pcall(perform, mark, place)
  if finished then
    return result
  end
  local status, failure = worker.describe_failure(result)
  fs.write(place .. "/" .. worker.FAILURE, wire.pack(failure))
  return status
end

return worker
