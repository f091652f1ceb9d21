-- Runs one command on one remote machine, and prints its summary.
local bundle = require "jitprof.bundle"
local console = require "jitprof.base.console"
local errors = require "jitprof.errors"
local json = require "jitprof.json"
local output = require "jitprof.bundle.output"
local summary = require "jitprof.report.summary"
local text = require "jitprof.text"
local verdict = require "jitprof.bundle.verdict"

local errand = {}

---Runs a job to its end, with its bundle going where -o says.
---@param order jitprof.Order
---@param job jitprof.Job
---@param on_ready fun()? is called just before a capture begins
---@return jitprof.JobResult
function errand.perform(order, job, on_ready)
  local _ <close> = job
  if not job:ready() then
    return job:finish()
  end
  local planned = output.plan_for_zip(order.flags.output, job.stem)
  if on_ready then
    on_ready()
  end
  return job:finish(planned)
end

---Hangs up, and warns unless the tool was seen to be gone.
---@param far jitprof.Conversation
---@param place string
---@return boolean
function errand.leave(far, place)
  local is_gone, folder = far:close()
  if not is_gone then
    console.say(("warning: could not check that %s on %s is gone"):format(folder, place))
  end
  return is_gone == true
end

---@param order jitprof.Order
---@param result jitprof.JobResult
local function print_summary(order, result)
  local opened <close> = bundle.of(assert(result.files))
  local profile <close> = errors.attempt(opened.profile, opened, { times = false })
  if profile or not result.failure then
    local has_page = result.files:has "report.html"
    summary.print(
      { path = "", manifest = result.manifest, profile = profile, has_page = has_page },
      result.delivered,
      order.line
    )
  else
    console.print(("Bundle: %s\n"):format(text.printable(result.delivered.path)))
  end
end

---Prints what a local command would have, and returns its exit status or raises its error.
---@param order jitprof.Order
---@param result jitprof.JobResult
---@param remote table more for --json, under "remote"
---@param footer string? more for the summary
---@return integer
function errand.conclude(order, result, remote, footer)
  local delivered, manifest = result.delivered, result.manifest
  local _ <close> = result.files
  if delivered and order.flags.json then
    local described =
      { path = delivered.path, sha256 = delivered.sha256, manifest = manifest, remote = remote }
    console.print(json.encode(described, { pretty = true }) .. "\n")
  elseif delivered then
    print_summary(order, result)
    console.print(footer and text.printable(footer) .. "\n" or "")
  end
  if result.failure then
    error(result.failure, 0)
  end
  return manifest and verdict.exit_status(manifest.verdict, order.flags.strict) or result.status
end

return errand
