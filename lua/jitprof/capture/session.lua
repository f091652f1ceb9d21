-- Runs a recipe. This module creates the folder, handles signals, undoes changes to the target and
-- seals the bundle, so that no recipe can forget to.
local capture = require "jitprof.capture"
local console = require "jitprof.base.console"
local errors = require "jitprof.errors"
local evidence = require "jitprof.capture.evidence"
local extension = require "jitprof.recipe.extension"
local folder = require "jitprof.capture.folder"
local fs = require "jitprof.fs"
local json = require "jitprof.json"
local launchers = require "jitprof.runtime.launchers"
local preflight = require "jitprof.capture.preflight"
local recipe = require "jitprof.recipe"
local seal = require "jitprof.bundle.seal"
local task = require "jitprof.task"

local session = {}

---One capture, as the command line asked for it.
---@class jitprof.Plan
---@field target jitprof.Target
---@field child jitprof.Child? the target, if jitprof started it
---@field command jitprof.Child? the same, while it is still paused before its exec
---@field argv string[]? its command line
---@field recipe jitprof.Recipe
---@field recipe_file jitprof.RecipeFile
---@field options table the recipe's
---@field output string
---@field duration number?
---@field has_default_duration boolean? the command line does not say how long to sample
---@field frequency integer
---@field max_rate integer? stack copies a second; 0 for no limit, and nil to go by the copier
---@field unwinders integer? nil for as many as are needed
---@field has_own_rate boolean? the command line gives -F or --max-rate
---@field event string
---@field replaced_event jitprof.Error? why `event` is not the one that was asked for
---@field children boolean
---@field scope "auto"|"cgroup"|"threads"
---@field copier ("auto"|"bpf"|"perf")?
---@field ring_memory integer
---@field debug_dirs string[]
---@field with_binaries boolean?
---@field runtime_root string?
---@field labels table<string, string>
---@field flags table<string, any>? those that lead to the same target again
---@field expect_image string?
---@field expect_container string?
---@field max_size integer 0 for no limit
---@field min_free integer?
---@field keep_last number? seconds
---@field during fun(capture: jitprof.Capture)? runs beside the recipe, while it samples
---@field series jitprof.SeriesPlace? with --rotate
---@field is_continuous boolean? it is a segment of a continuous recording
---@field described_target table? for the manifest, where that is known already
---@field look_interval number? seconds between Lua's looks at it, where they are to be few

---@param source table?
---@param keys string[]
---@return table
local function pick(source, keys)
  if not source then
    return json.null
  end
  local picked = {}
  for _, key in ipairs(keys) do
    picked[key] = source[key] or json.null
  end
  return picked
end

---@param plan jitprof.Plan
---@return table
function session.describe_target(plan)
  local target = pick(plan.target, { "pid", "ns_pid", "start_time", "name" })
  target.runtime = recipe.runtime_of(plan.recipe, not plan.command and plan.target) or json.null
  local version = not plan.command and plan.recipe.version
  target.runtime_version = version and version(plan.target) or json.null
  target.main = launchers.main(plan.argv or plan.target:arguments()) or json.null
  target.pod = pick(plan.target.pod, { "namespace", "name" })
  target.container = pick(
    plan.target.container,
    { "id", "name", "engine", "image", "image_id", "image_digest", "restart_count" }
  )
  return target
end

---Runs `during` while there is sampling. If it fails, sampling ends.
---@param during fun(capture: jitprof.Capture)
---@param running jitprof.Capture
local function run_beside(during, running)
  task.poll(math.huge, 0.01, function()
    return running:is_sampling() or running:has_sampled()
  end)
  local _ <close> = task.spawn(function()
    local finished, problem = errors.try(during, running)
    if not finished then
      running:stop()
      error(problem, 0)
    end
  end)
  running:wait()
end

---@param plan jitprof.Plan
---@param running jitprof.Capture
local function run_recipe(plan, running)
  -- A continuous recording skips the checks. It has checked the node, and one process's problem
  -- must not stop it.
  local refusals, warnings = preflight.findings(plan.is_continuous and {} or preflight.run(plan))
  for _, finding in ipairs(refusals) do
    running:degrade(finding)
  end
  if refusals[1] then
    error(refusals[1], 0)
  end
  for _, finding in ipairs(warnings) do
    console.say("warning: " .. errors.describe(finding))
  end
  if plan.replaced_event then
    running:note(plan.replaced_event)
  end
  local beside <close> = plan.during and task.spawn(run_beside, plan.during, running)
  plan.recipe.run(running, plan.target, plan.options)
  if running:is_sampling() or running:has_sampled() then
    running:wait()
  end
  if beside and running:has_sampled() then
    beside:wait()
  end
end

---@param capture_folder jitprof.Folder
---@param problem any
---@return jitprof.Error?
local function record_problem(capture_folder, problem)
  local sampled = capture_folder:history().facts.clock ~= nil
  if errors.is(problem, "cancelled") and sampled then
    capture_folder:add_finding("reasons", {
      code = "recipe-cancelled",
      message = "a signal cancelled the recipe before its last step",
      remedy = "press Ctrl-C only once, while it samples",
    })
    return nil
  end
  local failure = problem
  if not errors.is(problem) then
    failure = errors.new("recipe-failed", errors.describe(problem), "correct the recipe")
  end
  if sampled then -- A refusal means that nothing was done, so this is a failure.
    failure.status = 1
  end
  local refused = failure.status == errors.REFUSED
  capture_folder:set { verdict = refused and "refused" or "failed" }
  capture_folder:add_finding("reasons", failure)
  return failure
end

---@param capture_folder jitprof.Folder
---@param command jitprof.Child
---@param goes_on boolean whether another capture of it follows
---@param was_interrupted boolean Ctrl-C reaches the command too, and that is no failure of its own
local function record_command(capture_folder, command, goes_on, was_interrupted)
  local exit = command:wait(0)
  if not exit and not goes_on then
    console.say(("the command is still running, as pid %d"):format(command.pid))
  elseif exit and exit.code ~= 0 then
    capture_folder:add_finding(was_interrupted and "notes" or "reasons", {
      code = "command-failed",
      message = "the command ended with "
        .. (exit.code and "status " .. exit.code or "signal " .. exit.signal),
      remedy = not was_interrupted and "make it succeed without jitprof first" or nil,
    })
  end
  exit = exit or {}
  capture_folder:set {
    command = { exit_status = exit.code or json.null, signal = exit.signal or json.null },
  }
end

---Whether this is a part of a series that was set up, and called off before its turn.
---@param plan jitprof.Plan
---@param capture_folder jitprof.Folder
---@param interruptions jitprof.Interruptions
---@return boolean
local function never_began(plan, capture_folder, interruptions)
  local turn = plan.series and plan.series.not_before
  if not turn then
    return false
  end
  local history = capture_folder:history()
  local clock = history.facts.clock
  if #history.lists.residue > 0 then
    return false
  elseif clock then
    return clock.finish == clock.start
  end
  return not plan.target:running() or interruptions.happened:get() ~= nil
end

---Runs the plan's recipe and seals what it captured.
---@param plan jitprof.Plan
---@param interruptions jitprof.Interruptions
---@return jitprof.Sealed? nil for the part of a series whose turn never came
---@return jitprof.Error? failure why the recipe did not reach its end
function session.run(plan, interruptions)
  local capture_folder <close> = folder.create(plan.output)
  fs.write(capture_folder:file "recipe.lua", plan.recipe_file.source)
  for number, base in ipairs(extension.site_files(plan.recipe)) do
    fs.write(capture_folder:file(("recipe-base-%d.lua"):format(number)), base.source)
  end
  capture_folder:set {
    target = plan.described_target or session.describe_target(plan),
    recipe = plan.recipe_file.name,
    flags = plan.flags,
    launched = plan.child ~= nil,
    is_segment = plan.is_continuous,
  }
  evidence.record_before(capture_folder, plan)
  local running = capture.new(capture_folder, plan)

  local steps = task.spawn(run_recipe, plan, running)
  local _ <close> = interruptions:pass_to {
    stop = function(reason)
      return capture.interrupt(running, reason)
    end,
    cancel = function()
      steps:cancel()
    end,
  }
  local finished, problem = pcall(steps.wait, steps)
  -- Tell an error of the steps from the cancelling of our own task. One signal can cause both.
  local is_from_steps = steps:done() and problem == select(2, pcall(steps.wait, steps))
  local interruption = not is_from_steps and problem or nil
  if interruption then
    pcall(steps.close, steps)
  end
  local tidied, tidy_problem = pcall(capture.finish, running)

  if tidied and never_began(plan, capture_folder, interruptions) then
    fs.remove_tree(capture_folder.path)
    return nil
  end

  local failure = nil
  local sealed = capture_folder:seal_with(function()
    if not finished or not tidied then
      failure = record_problem(capture_folder, finished and tidy_problem or problem)
    end
    local was_released = not plan.command or running:has_sampled()
    if plan.child and was_released then
      local goes_on = plan.series ~= nil and not plan.series.is_last
      record_command(capture_folder, plan.child, goes_on, interruptions.happened:get() ~= nil)
    end
    return seal.seal(capture_folder)
  end)
  return sealed, interruption or failure
end

return session
