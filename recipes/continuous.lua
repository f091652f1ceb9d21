-- Always on: records in segments, each an ordinary bundle, and keeps them in a store.
local continuous = require "jitprof.continuous"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local jp = require "jitprof"

---@param options table
---@param argv string[]?
local function validate(options, argv)
  continuous.validate(options, argv)
  if not options.store then
    errors.usage("bad-usage", "--store is missing", "for example: --store /var/lib/jitprof")
  end
end

return jp.recipe {
  summary = "Always on: records pods, a cgroup or the node into a store",
  options = continuous.options {
    store = { value = "DIR", help = "the folder that keeps the segments" },
  },

  check_main = function(options, argv)
    continuous.validate(options, argv)
    return continuous.check(options)
  end,

  main = function(options, argv)
    validate(options, argv)
    if not fs.stat(options.store) then
      fs.make_directory(options.store, tonumber("700", 8))
    end
    local count = 0
    continuous.record(options, {
      place = function()
        count = count + 1
        return ("%s/%s-%d"):format(options.store, os.date "!%Y%m%dT%H%M%SZ", count)
      end,
      sealed = function() end,
    })
  end,
}
