--- Takes a detailed capture of a pod whose load spikes, beside a continuous one. The recipe
--- `continuous` shows its use, and has the rule that says what a spike is.
local bundle = require "jitprof.bundle"
local cgroup = require "jitprof.cgroup"
local console = require "jitprof.base.console"
local continuous = require "jitprof.continuous"
local detail = require "jitprof.trigger.detail"
local errors = require "jitprof.errors"
local handle = require "jitprof.base.handle"
local json = require "jitprof.json"
local layout = require "jitprof.store.layout"
local meter = require "jitprof.trigger.meter"
local spikes = require "jitprof.trigger.spikes"
local system = require "jitprof.system"
local task = require "jitprof.task"
local wording = require "jitprof.target.wording"

local trigger = {}

local LOOK_SECONDS = 2
local SECOND_LOOK_SECONDS = 1 -- at a pod that has just passed the threshold
local PODS_A_SECOND = 40 -- a node with more is looked at less often, so that the cost is bounded

---A pod's load over the last few seconds.
---@class jitprof.PodLoad
---@field cores number
---@field usual_cores number its average over about ten minutes, before the spike
---@field throttled number from 0 to 1: the share of periods in which a container was throttled

---@class jitprof.TriggerSteps
---@field rule fun(load: jitprof.PodLoad, options: table): string? the reason for a capture
---@field store jitprof.Store
---@field take fun(folder: string) adds a capture to the store, even a failed one

---@type table<string, jitprof.Option>
local OPTIONS = {
  trigger = { default = true, help = "take a detailed capture of a pod whose load spikes" },
  trigger_duration = {
    default = "10s",
    type = "duration",
    help = "the length of a detailed capture",
  },
  trigger_frequency = {
    type = "integer",
    value = "HZ",
    help = "the sampling rate of a detailed capture (default: 199, or twice -F)",
  },
  trigger_every = {
    default = "15m",
    type = "duration",
    help = "the shortest time between two detailed captures of one pod",
  },
  trigger_limit = {
    default = 3,
    help = "the most detailed captures on the node within --trigger-every",
  },
}

---Adds `trigger` and the `trigger_` options, which control detailed captures, to a recipe's.
---@param options table<string, jitprof.Option>
---@return table<string, jitprof.Option> options
function trigger.with_options(options)
  for name, option in pairs(OPTIONS) do
    options[name] = options[name] or option
  end
  return options
end

---Raises a usage error for a number in a `trigger_` option that could not work.
---@param options table
function trigger.validate(options)
  for name, value in pairs(options) do
    if name:find "^trigger_" and type(value) == "number" and value <= 0 then
      local message = ("--%s takes more than 0"):format(name:gsub("_", "-"))
      errors.usage("bad-value", message, "--no-trigger turns detailed captures off")
    end
  end
  if (options.trigger_frequency or 0) > detail.HIGHEST_FREQUENCY then
    errors.usage("bad-value", "--trigger-frequency takes 1 to 100000", "for example: 499")
  end
end

---What to capture of a pod: all of it, unless the run covers only one of its containers.
---@param folder string the pod's cgroup
---@param covered jitprof.Container[]
---@param options table
---@return string? name nil if the run does not cover the pod
---@return string? flag
local function target_in(folder, covered, options)
  local pids = cgroup.pids_below(folder)
  for _, each in ipairs(covered) do
    if pids[each.pid] and not each.pause then
      local name = each.pod and wording.pod_name(each.pod)
      local is_in_path = options.cgroup and options.cgroup:find(each.id, 1, true)
      if name and not (options.container or options.pid or is_in_path) then
        return name, "--pod=" .. name
      end
      return name or each.name or each.id:sub(1, 12), "--container=" .. each.id
    end
  end
end

---@param name string
---@param flag string
---@param reason string
---@param options table
---@param steps jitprof.TriggerSteps
local function capture(name, flag, reason, options, steps)
  local message = "%s %s: taking a detailed capture for %g s at %d Hz"
  console.say(message:format(name, reason, options.trigger_duration, detail.frequency(options)))
  local folder = steps.store:next_folder "detail"
  local _ <close> = handle.on_close(function()
    task.shield(math.huge, steps.take, folder)
  end)
  local problem = detail.capture(flag, name .. " " .. reason, folder, options)
  if problem then
    console.say(("warning: the detailed capture of %s failed: %s"):format(name, problem))
  end
end

---@class jitprof.TriggerWatch
---@field spikes jitprof.Spikes
---@field names table<jitprof.MeteredPod, string|false> false for a pod that the run does not cover
---@field passed_over table<string, true> the pods that were said to be, since the last capture

---Captures the first spike that the limits allow; those after it wait for the next look. Listing
---containers is costly, so it is done only for a pod's first spike and for a capture.
---@param watch jitprof.TriggerWatch
---@param found jitprof.Spike[]
---@param options table
---@param steps jitprof.TriggerSteps
local function capture_first(watch, found, options, steps)
  local now, covered = task.now() / 1e9, nil
  for _, spike in ipairs(found) do
    watch.spikes:settle(spike)
    local name, flag = watch.names[spike.pod], nil ---@type (string|false)?, string?
    if name == nil or name and watch.spikes:allows(now, name) then
      covered = covered or continuous.containers(options)
      name, flag = target_in(spike.pod.folder, covered, options)
      watch.names[spike.pod] = name or false
    end
    if name and flag and watch.spikes:allows(now, name) then
      watch.spikes:count(now, name)
      watch.passed_over = {}
      return capture(name, flag, spike.reason, options, steps)
    elseif name and not watch.passed_over[name] then
      watch.passed_over[name] = true
      local message =
        "%s %s: no detailed capture, as --trigger-every and --trigger-limit allow no more"
      console.say(message:format(name, spike.reason))
    end
  end
end

---An earlier run's captures count too, or a jitprof that keeps restarting would have no limit.
---@param watched jitprof.Spikes
---@param store_path string
---@param every number
local function count_stored(watched, store_path, every)
  local now = system.realtime()
  local range = { from = math.floor(math.max(now - every * 1e9, 0)), to = now }
  for _, stored in ipairs(layout.sealed(store_path, range)) do
    local earlier <close> = stored.kind == "detail" and errors.attempt(bundle.open, stored.path)
    if earlier then
      local pod = earlier.manifest.target.pod
      local name = pod ~= json.null and wording.pod_name(pod) or nil
      watched:count((task.now() - (now - stored.start)) / 1e9, name)
    end
  end
end

---@param pods jitprof.Meter
---@param options table
---@param steps jitprof.TriggerSteps
local function keep_watch(pods, options, steps)
  local watched = spikes.new(function(load)
    return steps.rule(load, options)
  end, options.trigger_every, options.trigger_limit)
  count_stored(watched, steps.store.path, options.trigger_every)
  local watch = { spikes = watched, names = setmetatable({}, { __mode = "k" }), passed_over = {} }
  while true do
    local measured = pods:look(task.now() / 1e9)
    local found, rising = watched:look(measured)
    if rising[1] and not found[1] then
      task.sleep(SECOND_LOOK_SECONDS)
      found = watched:look(pods:measure(rising, task.now() / 1e9))
    end
    local _, problem = errors.attempt(capture_first, watch, found, options, steps)
    if problem then
      console.say("warning: no detailed capture was taken: " .. errors.describe(problem))
    end
    task.sleep(math.max(LOOK_SECONDS, #measured / PODS_A_SECOND))
  end
end

---Watches the pods that `options` cover until the result is closed. What fails is only printed.
---@param options table with those of `trigger.with_options` and `continuous.options`
---@param steps jitprof.TriggerSteps
---@return jitprof.Task? nil with --no-trigger, and where there are no cgroups
function trigger.start(options, steps)
  local pods = options.trigger and meter.new()
  if not pods then
    return nil
  end
  return task.spawn(function()
    local _, problem = errors.try(keep_watch, pods, options, steps)
    if not errors.is(problem, "cancelled") then
      console.say("warning: detailed captures have stopped: " .. errors.describe(problem))
    end
  end)
end

return trigger
