-- Always on: records in segments, each an ordinary bundle, and keeps them in a store.
local continuous = require "jitprof.continuous"
local errors = require "jitprof.errors"
local export = require "jitprof.export"
local jp = require "jitprof"
local store = require "jitprof.store"

---@param options table
---@param argv string[]?
local function validate(options, argv)
  continuous.validate(options, argv)
  if not options.store then
    errors.usage("bad-usage", "--store is missing", "for example: --store /var/lib/jitprof")
  elseif options.keep < options.segment or options.keep_size == 0 then
    local message = "--keep and --keep-size must have room for a segment"
    errors.usage("bad-value", message, "for example: --keep 24h --keep-size 1G")
  end
end

return jp.recipe {
  summary = "Always on: records pods, a cgroup or the node into a store",
  options = continuous.options(export.with_options {
    store = { value = "DIR", help = "the folder that keeps the segments" },
    keep = { default = "24h", type = "duration", help = "delete segments older than this" },
    keep_size = { default = "1G", type = "size", help = "delete the oldest, to stay within this" },
  }),

  check_main = function(options, argv)
    continuous.validate(options, argv)
    export.check(options)
    return continuous.check(options)
  end,

  main = function(options, argv)
    validate(options, argv)
    local kept <close> =
      store.open(options.store, { keep = options.keep, keep_size = options.keep_size })
    local queue <close> = export.open(options, options.store)

    continuous.record(options, {
      place = function()
        return kept:next_folder()
      end,
      take = function(folder)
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
      end,
    })
  end,
}
