-- Always on: records in segments, each an ordinary bundle, and keeps them in a store.
local continuous = require "jitprof.continuous"
local errors = require "jitprof.errors"
local export = require "jitprof.export"
local jp = require "jitprof"
local store = require "jitprof.store"
local trigger = require "jitprof.trigger"

---Why a pod needs a detailed capture, or nil. It is asked about each pod every few seconds.
---@param load jitprof.PodLoad
---@param options table
---@return string?
local function spike(load, options)
  if 100 * load.throttled >= options.trigger_throttled then
    return ("was throttled in %.0f%% of its periods"):format(100 * load.throttled)
  elseif load.cores >= (options.trigger_cpu or math.max(2 * load.usual_cores, 0.5)) then
    return ("used %.2f cores (usually %.2f)"):format(load.cores, load.usual_cores)
  end
end

---@param options table
---@param argv string[]?
local function validate(options, argv)
  continuous.validate(options, argv)
  trigger.validate(options)
  if not options.store then
    errors.usage("bad-usage", "--store is missing", "for example: --store /var/lib/jitprof")
  elseif options.keep < options.segment or options.keep_size == 0 then
    local message = "--keep and --keep-size must have room for a segment"
    errors.usage("bad-value", message, "for example: --keep 24h --keep-size 1G")
  end
end

local OPTIONS = {
  store = { value = "DIR", help = "the folder that keeps the segments" },
  keep = { default = "24h", type = "duration", help = "delete segments older than this" },
  keep_size = { default = "1G", type = "size", help = "the store's size limit" },
  trigger_throttled = {
    default = 25,
    value = "PERCENT",
    help = "a pod spikes if it is throttled in this share of its CPU periods",
  },
  trigger_cpu = {
    type = "number",
    value = "CORES",
    help = "a pod spikes if it uses this many cores (default: twice its usual use, at least 0.5)",
  },
}

return jp.recipe {
  summary = "Always-on profiling: records pods, a cgroup or the node into a store",
  common_options = { "store", "all", "pod", "cgroup", "frequency", "keep", "keep_size", "push" },
  options = continuous.options(export.with_options(trigger.with_options(OPTIONS))),

  check_main = function(options, argv)
    continuous.validate(options, argv)
    trigger.validate(options)
    export.check(options)
    return continuous.check(options)
  end,

  main = function(options, argv)
    validate(options, argv)
    local kept <close> =
      store.open(options.store, { keep = options.keep, keep_size = options.keep_size })
    local queue <close> = export.open(options, options.store)

    -- A detailed capture is not pushed, since a segment has the same seconds.
    local function take(folder)
      local added, problem = kept:add(folder)
      for _, each in ipairs(added) do
        if queue and each.kind == "segment" then
          queue:add(each.path)
        end
      end
      kept:prune()
      if problem then
        error(problem) -- It is printed, and the recording goes on.
      end
    end

    local _ <close> = trigger.start(options, { rule = spike, store = kept, take = take })
    continuous.record(options, {
      place = function()
        return kept:next_folder()
      end,
      take = take,
    })
  end,
}
