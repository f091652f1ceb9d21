-- jitprof check
local console = require "jitprof.base.console"
local errors = require "jitprof.errors"
local findings = require "jitprof.bundle.findings"
local json = require "jitprof.json"
local preflight = require "jitprof.capture.preflight"
local request = require "jitprof.capture.request"
local session = require "jitprof.capture.session"
local text = require "jitprof.text"

---@param state string
---@param name string
---@param words string
local function print_row(state, name, words)
  console.print(("%-8s %-15s %s\n"):format(state, name, text.printable(words)))
end

---@param results jitprof.Checked[]
local function print_results(results)
  for _, result in ipairs(results) do
    local problems = result.refusal and { result.refusal } or result.warnings
    if #problems == 0 then
      print_row("ok", result.name, result.detail or "")
    end
    for _, problem in ipairs(problems) do
      print_row(
        result.refusal and "refused" or "warning",
        result.name,
        ("%s (%s)"):format(problem.message, problem.code)
      )
      if problem.remedy then
        print_row("", "", "remedy: " .. problem.remedy)
      end
    end
  end
end

---@param plan jitprof.Plan?
---@param refusals jitprof.Error[]
---@param warnings jitprof.Error[]
local function print_json(plan, refusals, warnings)
  console.print(json.encode({
    ready = #refusals == 0,
    recipe = plan and plan.recipe_file.name or json.null,
    target = plan and session.describe_target(plan) or json.null,
    reasons = findings.describe(refusals),
    notes = findings.describe(warnings),
  }, { pretty = true }) .. "\n")
end

---@param asked jitprof.Request
---@return jitprof.Checked[]
---@return jitprof.Plan? plan nil for a recipe that is not a single capture
local function run_checks(asked)
  if asked.check_main then
    local warnings, problem = errors.attempt(asked.check_main)
    if errors.is(problem) and problem.status ~= errors.REFUSED then
      error(problem, 0)
    end
    local result = { name = "recipe", detail = "has what it needs", refusal = problem }
    result.warnings = type(warnings) == "table" and warnings or {}
    return { result }
  end
  local plan, problem = errors.attempt(asked.plan, asked)
  if not plan then
    if asked.flags.json and problem.status == errors.REFUSED then
      print_json(nil, { problem }, {})
    end
    error(problem, 0)
  end
  return preflight.run(plan, "all"), plan
end

---@param arguments string[]
---@return integer?
return function(arguments)
  local asked <close> = request.parse("check", arguments)
  if not asked then
    return nil
  elseif asked.main then
    return asked.main()
  end
  local results, plan = run_checks(asked)
  local refusals, warnings = preflight.findings(results)
  if asked.flags.json then
    print_json(plan, refusals, warnings)
  else
    print_results(results)
    console.print(#refusals == 0 and "Ready to profile.\n" or "Not ready.\n")
  end
  return #refusals == 0 and 0 or errors.REFUSED
end
