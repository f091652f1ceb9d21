-- The arguments of `run` and `check`, and the way from them to a plan for one capture.
local command = require "jitprof.command"
local commands = require "jitprof.diagnosis.commands"
local console = require "jitprof.base.console"
local container = require "jitprof.container"
local errors = require "jitprof.errors"
local flags = require "jitprof.cli.flags"
local host_flags = require "jitprof.cli.host_flags"
local node = require "jitprof.node"
local order = require "jitprof.remote.order"
local output = require "jitprof.bundle.output"
local passed_on = require "jitprof.recipe.passed_on"
local process = require "jitprof.process"
local recipe = require "jitprof.recipe"
local recipe_help = require "jitprof.cli.recipe_help"
local shell_words = require "jitprof.base.shell_words"
local system = require "jitprof.system"
local target = require "jitprof.target"
local way_here = require "jitprof.remote.way_here"
local workload = require "jitprof.container.workload"

local request = {}

local OWN_FLAGS = { table.unpack(host_flags.list) }
table.move(order.flags, 1, #order.flags, #OWN_FLAGS + 1, OWN_FLAGS)

local CHECK_MAIN_FLAGS = {
  { name = "json", default = false, help = "print JSON" },
  table.unpack(order.flags),
}

local TARGET_FLAGS = { pid = true, pod = true, container = true, cgroup = true, all = true }

---@class jitprof.Request
---@field flags table<string, any> the host's
---@field main (fun(): integer?)? replaces the local capture: a recipe's `main`, or a remote run
---@field check_main (fun(): jitprof.Error[]?)? replaces the checks, for a recipe with a `main`
---@field private verb string
---@field private file jitprof.RecipeFile
---@field private recipe jitprof.Recipe
---@field line jitprof.CommandLine
---@field private child jitprof.Child?
---@field private argv string[]? the child's
local Request = {}
Request.__index = Request

---@param verb string
---@param name string
---@param line jitprof.CommandLine
---@return jitprof.Retry
local function retry_of(verb, name, line)
  return function(target_flags)
    local words = { "jitprof", verb, shell_words.quote(name), target_flags }
    for _, flag in ipairs(line.given) do
      if not TARGET_FLAGS[flag.name] then
        for _, word in ipairs(flag.written) do
          table.insert(words, shell_words.quote(word))
        end
      end
    end
    return way_here.add_to(table.concat(words, " "))
  end
end

---@param verb string
---@param name string
---@param definition jitprof.Recipe
---@param line jitprof.CommandLine
---@return jitprof.Request
local function without_capture(verb, name, definition, line)
  if verb == "check" and not definition.check_main then
    errors.usage(
      "bad-usage",
      name .. " has no separate check: it checks what it needs when it runs",
      "jitprof run " .. shell_words.quote(name)
    )
  elseif order.of(verb, line) then
    errors.usage(
      "bad-usage",
      name .. " runs only on this machine, not through --ssh or --kube",
      "copy jitprof to the node and run it there"
    )
  elseif line.words[1] then
    errors.usage(
      "bad-usage",
      ('"%s" is not an option'):format(line.words[1]),
      "put -- before a command"
    )
  end
  local function call()
    node.configure(line.values[2])
    local steps = assert(verb == "run" and definition.main or definition.check_main)
    local options = recipe.guard_options(definition, line.values[2])
    return steps(options, line.command, retry_of(verb, name, line))
  end
  local field = verb == "run" and "main" or "check_main"
  return setmetatable({ [field] = call, flags = line.values[1] }, Request)
end

---Returns nil after printing the help.
---@param verb "run"|"check"
---@param arguments string[] the recipe first
---@return jitprof.Request?
function request.parse(verb, arguments)
  local word = arguments[1]
  if flags.asks_for_help(word) then
    console.print(recipe_help.describe(verb .. " RECIPE", nil, word == "--help-all"))
    return nil
  elseif not word or word:find "^%-" then
    errors.usage(
      "bad-usage",
      "the recipe must come first",
      ("for example: jitprof %s auto --pid N"):format(verb)
    )
  end
  local file = recipe.find(word)
  local definition = recipe.load(file)
  local main_flags = verb == "check" and CHECK_MAIN_FLAGS or order.flags
  local host, own = definition.main and main_flags or OWN_FLAGS, recipe.flags(definition)
  local rest = { table.unpack(arguments, 2) }
  local line
  if definition.choose then
    line = passed_on.parse(host, own, rest)
  else
    line = flags.parse({ host, own }, rest)
  end
  if line.help then
    console.print(recipe_help.describe(verb .. " " .. word, definition, line.help_all))
    return nil
  elseif definition.main then
    return without_capture(verb, word, definition, line)
  end
  local elsewhere = order.of(verb, line, word)
  host_flags.check(line, elsewhere)
  if elsewhere then
    local function main()
      return elsewhere:carry_out()
    end
    return setmetatable({ main = main }, Request)
  end
  host_flags.check_against_node(line.values[1])
  node.configure(line.values[1])
  return setmetatable(
    { verb = verb, file = file, recipe = definition, line = line, flags = line.values[1] },
    Request
  )
end

---@private
---@param selector jitprof.TargetSelector? in place of the flags
---@return jitprof.Target
function Request:find_target(selector)
  return target.resolve(selector or self.flags, {
    matches = self.recipe.matches,
    whole = self.recipe.whole,
    lenient = self.recipe.lenient or self.recipe.choose ~= nil,
    retry = retry_of(self.verb, self.file.name, self.line),
  })
end

---@private
---@return jitprof.Target
function Request:launch()
  local argv = self.line.command --[[@as string[] ]]
  command.expect(argv[1])
  local stderr <close> = console.stderr()
  self.argv = argv
  self.child = command.spawn(argv, {
    paused = true,
    stdin = "inherit",
    stdout = (self.flags.json or output.uses_stdout(self.flags.output)) and stderr or "inherit",
    stderr = "inherit",
  })
  local launched = target.of(assert(process.open(self.child.pid)))
  launched.name = argv[1]:match "[^/]*$"
  launched.program = command.find(argv[1])
  return launched
end

---@param subject jitprof.Target
---@return string
local function default_output(subject)
  local name = subject.name
  if subject.selection and subject.selection.kind == "all" then
    name = system.uname().hostname
  elseif subject.selection and subject.selection.kind == "cgroup" then
    name = subject.selection.name:match "[^/]+$" or "cgroup"
  elseif subject.pod and subject.pod.name then
    name = subject.pod.name
  elseif subject.container and subject.container.name then
    name = subject.container.name
  end
  return output.unused_path(node.default_output(output.stem(name)))
end

---Finds the target, or starts it paused, and says what it is.
---@param subject jitprof.Target? one that the caller has found
---@return jitprof.Plan
function Request:plan(subject)
  local host, launches = self.flags, self.line.command ~= nil
  if not subject then
    subject = launches and self:launch() or self:find_target()
    console.say("target: " .. target.describe(subject))
  end

  local file, definition, options = self.file, self.recipe, self.line.values[2]
  if definition.choose then
    local given = options
    local chosen
    chosen, definition = recipe.choose(file, definition, subject, self.line.command)
    if chosen.name ~= (self.recipe.extends or file.name) then
      console.say(("%s chose the recipe %s"):format(file.name, chosen.name))
    end
    if not self.recipe.extends then
      file = chosen
    end
    options = passed_on.options(self.line, chosen.name, definition)
    for name, value in pairs(given) do
      options[name] = value
    end
  end

  local frequency, max_rate = host_flags.rates(host)
  local seconds = host_flags.seconds(host, launches)
  return {
    target = subject,
    child = self.child,
    argv = self.argv,
    command = self.child,
    recipe = definition,
    recipe_file = file,
    options = recipe.guard_options(definition, options),
    output = not output.uses_stdout(host.output) and host.output or default_output(subject),
    with_binaries = host.with_binaries,
    duration = seconds,
    has_default_duration = not host.duration and seconds ~= nil,
    frequency = frequency,
    max_rate = max_rate,
    has_own_rate = (host.frequency or host.max_rate) ~= nil,
    event = host.event,
    children = host.children or launches or subject.selection ~= nil,
    scope = host.scope,
    copier = host.copier,
    unwinders = math.tointeger(tonumber(host.unwinders)),
    ring_memory = host.ring_memory,
    debug_dirs = host.debug_dir,
    runtime_root = host.runtime_root,
    labels = host_flags.labels(host.label),
    flags = commands.flags_to_keep(self.line, flags.parse({ OWN_FLAGS }, way_here.words)),
    expect_image = host.expect_image,
    expect_container = host.expect_container,
    max_size = host.max_size,
    min_free = host.min_free,
    keep_last = host.keep_last,
  }
end

---The plan for a target that has restarted, or for the pod that has replaced it.
---@return jitprof.Plan? nil while there is none
function Request:plan_again()
  local found, problem = errors.attempt(self.find_target, self)
  if errors.is(problem, "no-such-pod") then
    for _, each in ipairs((container.all(self.flags))) do
      if not found and each.pod and workload.follows(self.flags.pod, each.pod) then
        local prefix = each.pod.namespace and each.pod.namespace .. "/" or ""
        local selector = setmetatable({ pod = prefix .. each.pod.name }, { __index = self.flags })
        found = errors.attempt(self.find_target, self, selector)
      end
    end
  end
  if not found and problem.status ~= errors.REFUSED then
    error(problem, 0)
  elseif found then
    console.say("target: " .. target.describe(found))
    return self:plan(found)
  end
end

function Request:close()
  local _ <close> = self.child
end
Request.__close = Request.close

return request
