-- Takes CPython's frames along with each sample, and puts them among the native ones. The process
-- is never paused, and needs no flag.
local jp = require "jitprof"

local runtime = assert(require("jitprof.runtime").named "python")

---@param options table
---@return jitprof.SampleSettings
local function sampling(options)
  return { unwind = "stack-copy", runtimes = { python = options }, lines = options.lines }
end

return jp.recipe {
  summary = "On-CPU profile of CPython 3.8 to 3.15, with Python and native frames",
  runtime = "python",
  whole = true, -- a server's work is done by the workers that it forks
  matches = runtime.matches,
  version = runtime.version,
  options = runtime.options,
  sampling = sampling,

  check = function(target, options)
    return { runtime.check(target, options) }
  end,

  run = function(capture, _, options)
    capture:sample(sampling(options))
  end,
}
