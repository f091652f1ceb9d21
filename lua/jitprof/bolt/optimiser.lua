--- Finds and runs llvm-bolt.
local command = require "jitprof.command"
local errors = require "jitprof.errors"
local files = require "jitprof.bolt.files"
local fs = require "jitprof.fs"
local handle = require "jitprof.base.handle"
local memory = require "jitprof.bolt.memory"
local supervise = require "jitprof.bolt.supervise"
local task = require "jitprof.task"
local units = require "jitprof.units"

local optimiser = {}

local VERSION_SECONDS = 60
local DEFAULT_SECONDS = 3600
local DEFAULT_LOG_LIMIT = 1 << 20
local MOST_SKIPPED = 200
-- The first release whose address translation tables we can read.
local PREFERRED_RELEASE = 19
local SHORTAGES = {
  "out of memory",
  "std::bad_alloc",
  "Cannot allocate memory",
  "pthread_create failed",
  "No space left on device",
  "Disk quota exceeded",
}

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
  local folder = (bolt_dir or "") == "" and "/usr/bin" or assert(bolt_dir):gsub("/+$", "")
  local paths = folder == "/usr/bin" and debian_paths() or {}
  table.insert(paths, 1, folder .. "/llvm-bolt")
  local found
  for _, path in ipairs(paths) do
    if command.find(path) then
      found = found or path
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

--- What one run of BOLT said.
---@class jitprof.bolt.Outcome
---@field ending? jitprof.Exit Nil if the time ran out.
---@field memory_limit integer
---@field profiled_functions? integer
---@field bad_profile? string
---@field complaint? string
---@field shortage? string The line that says what ran out.
---@field to_skip? string

---@param line string
---@return boolean
local function is_about_a_shortage(line)
  for _, words in ipairs(SHORTAGES) do
    if line:find(words, 1, true) then
      return true
    end
  end
  return false
end

---@param outcome jitprof.bolt.Outcome
---@param line string
local function read_line(outcome, line)
  local count = line:match "^BOLT%-INFO: (%d+) out of %d+ functions in the binary .* non%-empty"
  if count then
    outcome.profiled_functions = math.tointeger(tonumber(count))
  elseif is_about_a_shortage(line) then
    outcome.shortage = supervise.excerpt(line)
  elseif line:find "invalid profile data" or line:find "no valid profile data" then
    outcome.bad_profile = supervise.excerpt(line)
  elseif
    line:find "ERROR"
    or line:find "^Error"
    or line:find "Unknown command line"
    or line:find ": for the %-%S+ option: "
  then
    outcome.complaint = outcome.complaint or supervise.excerpt(line)
  end
  local name = line:match " in function (.-)%. Consider adding this function to %-%-skip%-funcs"
  outcome.to_skip = name and name:gsub("%(%*%d+%)$", "") or outcome.to_skip
end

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
  local outcome, room = {}, (job.log_limit or DEFAULT_LOG_LIMIT) - #full
  local function write(line)
    if room >= 0 then
      room = room - #line - 1
      errors.attempt(log.write, log, room >= 0 and line .. "\n" or full)
    end
  end
  write(table.concat(words, " "))
  outcome.memory_limit = job.memory_limit or memory.allowance()
  local limits = { background = true, memory_limit = outcome.memory_limit }
  outcome.ending = supervise.run(words, limits, seconds, function(line)
    write(line)
    read_line(outcome, line)
  end)
  return outcome
end

--- BOLT does not check every allocation, so at its limit it can die of any signal without a word.
---@param outcome jitprof.bolt.Outcome
---@return boolean
local function may_have_lacked_memory(outcome)
  local ending = assert(outcome.ending)
  return supervise.was_stopped(ending) or ending.signal ~= nil and not outcome.complaint
end

---@param job jitprof.bolt.Job
---@param outcome jitprof.bolt.Outcome
---@return jitprof.Error?
local function judge(job, outcome)
  local ending = outcome.ending
  if not ending then
    return errors.new(
      "bolt-timeout",
      ("BOLT was not done after %g s"):format(job.seconds or DEFAULT_SECONDS),
      ("It runs at the lowest priority: try when the machine is less busy. See %s."):format(job.log)
    )
  elseif
    job.profile and (outcome.bad_profile or ending.code == 0 and outcome.profiled_functions == 0)
  then
    local cause = outcome.bad_profile or "it names none of the binary's functions"
    return errors.new(
      "profile-stale",
      ("BOLT cannot use the profile %s: %s"):format(job.profile, cause),
      "Collect a new profile from this very binary."
    )
  elseif ending.code ~= 0 and outcome.shortage or may_have_lacked_memory(outcome) then
    local cause = outcome.shortage and ": " .. outcome.shortage or ""
    return errors.new(
      "bolt-interrupted",
      ("BOLT %s%s"):format(supervise.describe(ending), cause),
      ("It had %s of memory: raise --bolt-memory, or make room on the disk. See %s."):format(
        units.format_size(outcome.memory_limit),
        job.log
      )
    )
  elseif ending.code ~= 0 then
    local cause = outcome.complaint and ": " .. outcome.complaint or ""
    return errors.new(
      "bolt-failed",
      ("BOLT %s%s"):format(supervise.describe(ending), cause),
      ("Check BOLT_OPTIONS. Its output is in %s."):format(job.log)
    )
  elseif job.profile and not outcome.profiled_functions then
    return errors.new(
      "bolt-failed",
      "BOLT did not say how many functions have a profile",
      ("Check BOLT_DIR and BOLT_OPTIONS. Its output is in %s."):format(job.log)
    )
  end
end

---@param job jitprof.bolt.Job
---@return { skipped: string[], profiled_functions: integer? }?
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
  -- A late failure leaves a full-size file, and an early one leaves an older file as it was.
  local partial <close> = files.temporary(job.output .. ".partial")
  local skipped, seen = {}, {}
  while true do
    fs.remove(partial.path)
    local outcome = try_once(job, command_line(job, partial.path, skipped), left())
    local failure, name = judge(job, outcome), outcome.to_skip
    if not failure and not fs.lstat(partial.path) then
      return nil, errors.new("bolt-failed", "BOLT wrote no result", "Check BOLT_OPTIONS.")
    elseif not failure then
      fs.rename(partial.path, job.output)
      return { skipped = skipped, profiled_functions = outcome.profiled_functions }
    elseif failure.code ~= "bolt-failed" or not name or seen[name] or #skipped == MOST_SKIPPED then
      return nil, failure
    end
    seen[name] = true
    table.insert(skipped, name)
  end
end

--- Optimises a binary, skipping the functions that BOLT says it cannot handle.
--- The errors are "bolt-failed", "bolt-interrupted", "bolt-timeout" and "profile-stale".
---@param job jitprof.bolt.Job
---@return { skipped: string[], profiled_functions: integer? }?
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
