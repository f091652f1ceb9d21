--- Reads what one run of llvm-bolt prints, and says why it failed.
local errors = require "jitprof.errors"
local samples = require "jitprof.bolt.samples"
local supervise = require "jitprof.bolt.supervise"
local units = require "jitprof.units"

local outcome = {}

local SHORTAGES = {
  "out of memory",
  "std::bad_alloc",
  "Cannot allocate memory",
  "pthread_create failed",
  "No space left on device",
  "Disk quota exceeded",
}
local BAD_PROFILE = { "invalid profile data", "no valid profile data" }
local BAD_OPTION = { "Unknown command line", ": for the %-%S+ option: " }
local ERRORS = { "ERROR", "^Error", "error: ", "error while", "Assertion ", "UNREACHABLE" }
local MOST_NAMED = 10

---@class jitprof.bolt.Outcome
---@field ending jitprof.bolt.Ending
---@field stopped_for? "time"|"looping" Why jitprof ended the run, if it did.
---@field seconds number The time that this run was given.
---@field memory_limit integer
---@field complaints integer The number of errors and warnings.
---@field profiled_functions? integer
---@field is_yaml? boolean
---@field bad_profile? string
---@field bad_option? string
---@field first_error? string
---@field last_error? string
---@field last_line? string Before the stack dump, if there is one.
---@field has_crashed? boolean
---@field shortage? string The line that says what ran out.
---@field to_skip? string

---@param line string
---@param patterns string[]
---@return boolean
local function has_any(line, patterns)
  for _, pattern in ipairs(patterns) do
    if line:find(pattern) then
      return true
    end
  end
  return false
end

---@param run jitprof.bolt.Outcome
---@param line string
function outcome.read_line(run, line)
  run.has_crashed = run.has_crashed or line:find "^PLEASE submit a bug report" ~= nil
  if run.has_crashed or not line:find "%S" then
    return
  end
  line = line:sub(1, 4096)
  run.last_line = supervise.excerpt(line)
  local count = line:match "^BOLT%-INFO: (%d+) out of %d+ functions in the binary .* non%-empty"
  if count then
    run.profiled_functions = math.tointeger(tonumber(count))
  elseif line:find "^BOLT%-INFO: .* YAML profile reader" then
    run.is_yaml = true
  elseif has_any(line, SHORTAGES) then
    run.shortage = run.last_line
  elseif has_any(line, BAD_PROFILE) then
    run.bad_profile = run.last_line
  elseif has_any(line, BAD_OPTION) then
    run.bad_option = run.bad_option or run.last_line
  elseif has_any(line, ERRORS) then
    run.first_error, run.last_error = run.first_error or run.last_line, run.last_line
    run.complaints = run.complaints + 1
  elseif line:find "WARNING" or line:find "warning: " then
    run.complaints = run.complaints + 1
  end
  local name = line:match " in function (.-)%. Consider adding this function to %-%-skip%-funcs"
  if name then
    run.to_skip = name:gsub("%(%*%d+%)$", "")
  end
end

--- A list of functions that is short enough for a message.
---@param names string[]
---@return string
function outcome.list(names)
  local text = supervise.excerpt(table.concat(names, ", ", 1, math.min(#names, MOST_NAMED)))
  if #names > MOST_NAMED then
    return ("%s and %d more"):format(text, #names - MOST_NAMED)
  end
  return text
end

--- Quotes BOLT's first and last errors. BOLT goes on after some errors, so either may be the cause.
---@param run jitprof.bolt.Outcome
---@return string
local function quotation(run)
  if run.first_error ~= run.last_error then
    return (": %s ... %s"):format(run.first_error, run.last_error)
  elseif run.last_error then
    return ": " .. run.last_error
  elseif run.last_line then
    return "; its last line was: " .. run.last_line
  end
  return ", and printed nothing"
end

--- What may get round a fault of BOLT's own.
---@param job jitprof.bolt.Job
---@return string
local function ways_round(job)
  local ways = "Try another release of BOLT, with BOLT_DIR or --bolt-dir"
  if table.concat(job.options, " "):find "%-update%-debug%-sections" then
    ways = ways .. ", or do without debug information: UPDATE_DEBUG_INFO = 0 or --drop-debug-info"
  end
  return ("%s. Its output is in %s."):format(ways, job.log)
end

---@param job jitprof.bolt.Job
---@param run jitprof.bolt.Outcome
---@return jitprof.Error
local function why_stopped(job, run)
  if run.stopped_for == "looping" then
    local message = "BOLT was stopped, as it is in a loop" .. quotation(run)
    return errors.new("bolt-failed", message, ways_round(job))
  end
  local cpu_seconds = run.ending.cpu_seconds
  local message = ("BOLT was not done after %.0f s, with %.0f s of CPU time%s"):format(
    run.seconds,
    cpu_seconds,
    quotation(run)
  )
  if cpu_seconds > run.seconds / 2 then -- it would do no better another time
    return errors.new("bolt-failed", message, ways_round(job))
  elseif run.last_error then
    return errors.new("bolt-timeout", message, ways_round(job))
  end
  local remedy = "It spent most of that time waiting: it runs at the lowest priority, "
    .. "and needs spare CPU and disk time. See %s."
  return errors.new("bolt-timeout", message, remedy:format(job.log))
end

--- Says why BOLT found no profiled function. BOLT counts only the functions that it can rearrange,
--- so this can happen even with the right profile.
---@param job jitprof.bolt.Job
---@param run jitprof.bolt.Outcome
---@param skipped string[]
---@return jitprof.Error
local function why_unprofiled(job, run, skipped)
  local is_foreign = run.is_yaml and not skipped[1]
    or errors.attempt(samples.check, job.profile, job.input) ~= nil
  if run.bad_profile or is_foreign then
    local cause = run.bad_profile or "it names none of the binary's functions"
    return errors.new(
      "profile-stale",
      ("BOLT cannot use the profile %s: %s"):format(job.profile, cause),
      "Collect a new profile from this very binary."
    )
  end
  local message = "BOLT can rearrange none of the functions that the profile names"
  if skipped[1] then
    message = ("%s; it had to skip %s"):format(message, outcome.list(skipped))
  end
  return errors.new(
    "nothing-to-optimise",
    message,
    "BOLT cannot rearrange computed gotos in position-independent code: compile a program with "
      .. "-fno-pie and link it with -no-pie, or use a switch. "
      .. "BOLT may also have to skip code that is written in assembly."
  )
end

--- Whether BOLT may have run out of memory. It does not check every allocation, so at its limit it
--- can die of any signal without printing an error.
---@param run jitprof.bolt.Outcome
---@return boolean
local function may_have_lacked_memory(run)
  return supervise.was_stopped(run.ending) or run.ending.signal ~= nil and not run.last_error
end

--- Why the run gave no result that can be used, or nil.
---@param job jitprof.bolt.Job
---@param run jitprof.bolt.Outcome
---@param skipped string[]
---@return jitprof.Error?
function outcome.failure(job, run, skipped)
  local has_failed, ended = run.ending.code ~= 0, "BOLT " .. supervise.describe(run.ending)
  if run.stopped_for then
    return why_stopped(job, run)
  elseif job.profile and (run.bad_profile or not has_failed and run.profiled_functions == 0) then
    return why_unprofiled(job, run, skipped)
  elseif has_failed and run.shortage or may_have_lacked_memory(run) then
    local remedy = ("It had %s of memory: raise --bolt-memory, or make room on the disk."):format(
      units.format_size(run.memory_limit)
    )
    if run.shortage then
      remedy = ("%s See %s."):format(remedy, job.log)
      return errors.new("bolt-interrupted", ended .. ": " .. run.shortage, remedy)
    end
    remedy = ("%s If it had enough of both, this is a bug in BOLT. %s"):format(
      remedy,
      ways_round(job)
    )
    return errors.new("bolt-interrupted", ended .. quotation(run), remedy)
  elseif has_failed and run.bad_option then
    local remedy = "Give BOLT_OPTIONS or --bolt-options that this release has. Its output is in %s."
    return errors.new("bolt-failed", ended .. ": " .. run.bad_option, remedy:format(job.log))
  elseif has_failed then
    return errors.new("bolt-failed", ended .. quotation(run), ways_round(job))
  elseif job.profile and not run.profiled_functions then
    return errors.new(
      "bolt-failed",
      "BOLT did not say how many functions have a profile",
      ("Check BOLT_DIR and BOLT_OPTIONS. Its output is in %s."):format(job.log)
    )
  end
end

return outcome
