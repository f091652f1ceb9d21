--- Finds and runs llvm-bolt.
local command = require "jitprof.command"
local errors = require "jitprof.errors"
local files = require "jitprof.bolt.files"
local fs = require "jitprof.fs"
local handle = require "jitprof.base.handle"
local hazards = require "jitprof.bolt.hazards"
local memory = require "jitprof.bolt.memory"
local outcome = require "jitprof.bolt.outcome"
local supervise = require "jitprof.bolt.supervise"
local tables = require "jitprof.base.tables"
local task = require "jitprof.task"

local optimiser = {}

local VERSION_SECONDS, KILL_SECONDS = 60, 60
local DEFAULT_SECONDS = 3600
local DEFAULT_LOG_LIMIT = 1 << 20
local MOST_RUNS = 200
-- BOLT tries every name to skip on every function, as a regular expression.
local MOST_SPLIT_FUNCTIONS = 500
-- BOLT may complain of each call or relocation, but no input has more of those than this allows.
local BYTES_PER_COMPLAINT, SPARE_COMPLAINTS = 8, 10000
-- The first release whose address translation tables we can read, and that is known to handle
-- the functions that GCC splits.
local PREFERRED_RELEASE = 19

local is_running = false

---@return string[]
local function debian_paths()
  local releases = { PREFERRED_RELEASE }
  for _, name in ipairs(fs.list "/usr/lib" or {}) do
    local release = tonumber(name:match "^llvm%-(%d+)$" or "")
    if release and release ~= PREFERRED_RELEASE then
      table.insert(releases, 2, release)
    end
  end
  local paths = {}
  for _, release in ipairs(releases) do
    table.insert(paths, ("/usr/bin/llvm-bolt-%d"):format(release))
    table.insert(paths, ("/usr/lib/llvm-%d/bin/llvm-bolt"):format(release))
  end
  return paths
end

--- The path of llvm-bolt in `bolt_dir`. For /usr/bin, the default, Debian's names count too.
---@param bolt_dir? string
---@return string
function optimiser.find(bolt_dir)
  local folder = "/usr/bin"
  if bolt_dir and bolt_dir ~= "" then
    folder = bolt_dir:gsub("/+$", "")
  end
  local paths = folder == "/usr/bin" and debian_paths() or {}
  table.insert(paths, 1, folder .. "/llvm-bolt")
  local found
  for _, path in ipairs(paths) do
    if command.find(path) then
      found = path
      break
    end
  end
  if not found then
    errors.refuse(
      "bolt-missing",
      ("there is no llvm-bolt in %s"):format(folder),
      "Install BOLT (on Debian: apt install bolt-19), or set BOLT_DIR to the folder that holds it."
    )
  end
  return found
end

--- Why these cannot be BOLT's options, if so. BOLT would obey the last of two outputs or profiles.
---@param words string[]
---@return string?
function optimiser.objection(words)
  for _, word in ipairs(words) do
    local name = word:match "^%-%-?([^=]*)"
    if name == "o" or name == "data" or name == "b" then
      return ("leave out -%s: jitprof chooses BOLT's profile and output"):format(name)
    end
  end
end

--- Something that changes when another BOLT is installed, and is found without running it.
---@param bolt_dir? string
---@return string
function optimiser.identity(bolt_dir)
  local path = errors.attempt(optimiser.find, bolt_dir)
  local file = path and fs.stat(path)
  return file and ("%s %d"):format(path, file.size) or ""
end

--- The major version of an llvm-bolt, if it tells.
---@param bolt string
---@return integer?
function optimiser.release(bolt)
  local release
  errors.attempt(supervise.run, { bolt, "--version" }, {}, VERSION_SECONDS, function(line)
    release = release or math.tointeger(tonumber(line:match "LLVM version (%d+)%." or ""))
  end)
  return release
end

---@class jitprof.bolt.Job
---@field bolt string
---@field input string
---@field output string Written only on success.
---@field profile? string None for a run that needs none, as with -instrument.
---@field options string[]
---@field log string Gets the command line and output of the last attempt.
---@field seconds? number For all attempts together; default an hour.
---@field memory_limit? integer In bytes; by default, what can be spared.
---@field log_limit? integer In bytes; default 1 MiB.

---@class jitprof.bolt.Result
---@field skipped string[] The functions that were left as they are.
---@field profiled_functions? integer
---@field complaint? string The last error that BOLT went on after.

---@param job jitprof.bolt.Job
---@param output string
---@param skipped string[]
---@return string[]
local function command_line(job, output, skipped)
  local words = { job.bolt, job.input, "-o", output }
  if job.profile then
    table.insert(words, "-data=" .. job.profile)
  end
  table.move(job.options, 1, #job.options, #words + 1, words)
  if skipped[1] then
    local patterns = table.concat(skipped, ","):gsub("[][$^()*+?{}|\\]", "\\%0")
    table.insert(words, "-skip-funcs=" .. patterns)
  end
  return words
end

---@param job jitprof.bolt.Job
---@param words string[]
---@param seconds number
---@return jitprof.bolt.Outcome
local function try_once(job, words, seconds)
  local log <close> = assert(fs.open(job.log, "w", files.PRIVATE))
  local full = "[the log has reached its limit]\n"
  local room = (job.log_limit or DEFAULT_LOG_LIMIT) - #full
  local function write(line)
    if room >= 0 then
      room = room - #line - 1
      errors.attempt(log.write, log, room >= 0 and line .. "\n" or full)
    end
  end
  write(table.concat(words, " "))
  local said = { seconds = seconds, complaints = 0 }
  said.memory_limit = job.memory_limit or memory.allowance()
  local input = fs.stat(job.input)
  local most_complaints = (input and input.size or 0) // BYTES_PER_COMPLAINT + SPARE_COMPLAINTS
  local child ---@type jitprof.Child?
  local function spawn(...)
    child = command.spawn(...)
    return child
  end
  -- BOLT is killed and then waited for, which gives the CPU time that it had.
  local function stop(reason)
    if child and not said.stopped_for then
      said.stopped_for = reason
      child:signal "KILL"
    end
  end
  local _ <close> = task.spawn(function()
    task.sleep(math.max(seconds, 0.1))
    stop "time"
  end)
  local limits = { background = true, memory_limit = said.memory_limit }
  local ending = supervise.run(words, limits, seconds + KILL_SECONDS, function(line)
    write(line)
    outcome.read_line(said, line)
    if said.complaints > most_complaints then
      stop "looping"
    end
  end, spawn)
  said.ending = ending or { signal = "KILL", cpu_seconds = 0 }
  return said
end

---@param job jitprof.bolt.Job
---@return string[]
local function skipped_from_the_start(job)
  local names, split = hazards.computed_gotos(job.input), hazards.split_functions(job.input)
  local release = split[1] and optimiser.release(job.bolt)
  if not release or release >= PREFERRED_RELEASE then
    return names
  elseif #split > MOST_SPLIT_FUNCTIONS then
    errors.fail(
      "bolt-failed",
      ("BOLT %d can break functions that GCC has split, and there are too many to skip"):format(
        release
      ),
      "Install BOLT 19 or later, or compile with -fno-reorder-blocks-and-partition."
    )
  end
  local both = {}
  for _, name in ipairs(table.move(split, 1, #split, #names + 1, names)) do
    both[name] = true
  end
  return tables.sorted_keys(both)
end

---@param job jitprof.bolt.Job
---@return jitprof.bolt.Result?
---@return jitprof.Error?
local function run(job)
  -- The apps of a service take turns, or each would get a whole allowance of memory.
  while is_running do
    task.sleep(0.1)
  end
  is_running = true
  local _ <close> = handle.on_close(function()
    is_running = false
  end)
  local left = task.countdown(job.seconds or DEFAULT_SECONDS)
  -- BOLT writes to a temporary name, because a file at the output would prove nothing: a late
  -- failure leaves a full-size file, and an early one leaves an older file as it was.
  local partial <close> = files.temporary(job.output .. ".partial")
  local skipped, seen = skipped_from_the_start(job), {}
  for runs = 1, MOST_RUNS do
    fs.remove(partial.path)
    local said = try_once(job, command_line(job, partial.path, skipped), math.max(left(), 0))
    local failure, name = outcome.failure(job, said, skipped), said.to_skip
    if not failure and not fs.lstat(partial.path) then
      return nil, errors.new("bolt-failed", "BOLT wrote no result", "Check BOLT_OPTIONS.")
    elseif not failure then
      fs.rename(partial.path, job.output)
      return {
        skipped = skipped,
        profiled_functions = said.profiled_functions,
        complaint = said.last_error,
      }
    end
    local may_help = failure.code == "bolt-failed" and not said.stopped_for and runs < MOST_RUNS
    if not may_help or not name or seen[name] then
      return nil, failure
    end
    seen[name] = true
    table.insert(skipped, name)
  end
end

--- Optimises a binary, skipping the functions that BOLT is known to fail on, and those it names.
--- The errors are "bolt-failed", "bolt-interrupted", "bolt-timeout", "nothing-to-optimise" and
--- "profile-stale".
---@param job jitprof.bolt.Job
---@return jitprof.bolt.Result?
---@return jitprof.Error?
function optimiser.run(job)
  local result, failure = errors.attempt(run, job)
  if failure and failure.code:find "^E%u" then
    local remedy = "Check BOLT_DIR, and that the folder of the output has room."
    return nil, errors.new("bolt-interrupted", failure.message, remedy)
  end
  return result, failure
end

return optimiser
