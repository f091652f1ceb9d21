-- jitprof run
local console = require "jitprof.base.console"
local interruptions = require "jitprof.capture.interruptions"
local json = require "jitprof.json"
local node = require "jitprof.node"
local output = require "jitprof.bundle.output"
local request = require "jitprof.capture.request"
local series = require "jitprof.capture.series"
local session = require "jitprof.capture.session"
local summary = require "jitprof.report.summary"
local verdict = require "jitprof.bundle.verdict"
local whereabouts = require "jitprof.bundle.whereabouts"

---Takes one capture and says how it went.
---@param plan jitprof.Plan
---@param asked jitprof.Request
---@param watched jitprof.Interruptions
---@return table? manifest
local function capture(plan, asked, watched)
  local flags = asked.flags
  local planned = output.plan(flags.output, plan.output, plan.series and plan.series.suffix)
  plan.output = planned.folder
  local sealed, failure = session.run(plan, watched)
  if not sealed then
    return nil
  end
  local _ <close> = sealed.profile
  local delivered = output.deliver(planned, sealed)

  if flags.json then
    local outside, on_node = node.outside(delivered.path)
    local result = { path = delivered.path, sha256 = delivered.sha256, manifest = sealed.manifest }
    if on_node and not planned.stdout then
      result.host_path = outside
    end
    console.print(json.encode(result, { pretty = not plan.series }) .. "\n")
  elseif sealed.profile or not failure then
    summary.print(sealed, delivered, asked.line)
  elseif delivered.sha256 then
    console.print(whereabouts.describe(delivered.path, delivered.sha256))
  end
  if failure then
    error(failure, 0)
  end
  return sealed.manifest
end

---@param arguments string[]
---@return integer?
return function(arguments)
  local asked <close> = request.parse("run", arguments)
  if not asked then
    return nil
  elseif asked.main then
    return asked.main()
  end
  local whole, flags, verdicts = asked:plan(), asked.flags, {}
  local _ <close> = console.keep_alive()
  local watched <close> = interruptions.watch()

  ---@param plan jitprof.Plan
  ---@return string? ending
  local function capture_one(plan)
    local manifest = capture(plan, asked, watched)
    verdicts[manifest and manifest.verdict or "none"] = true
    return manifest and manifest.ending
  end
  local function plan_again()
    local again = asked:plan_again()
    if again then
      again.output = whole.output
    end
    return again
  end
  if flags.rotate then
    series.run {
      plan = whole,
      period = flags.rotate,
      interrupted = watched.happened,
      capture = capture_one,
      plan_again = (flags.pod or flags.container or whole.target.selection) and plan_again or nil,
    }
  else
    capture_one(whole)
  end
  local worst = "complete"
  if verdicts.failed then
    worst = "failed"
  elseif verdicts.degraded then
    worst = "degraded"
  end
  return verdict.exit_status(worst, flags.strict)
end
