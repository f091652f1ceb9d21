-- Names and unwinds a Go program by the function table that its file holds, stripped or not.
-- Nothing is done to the target.
local jp = require "jitprof"

local go = assert(require("jitprof.runtime").named "go")

---@param options table
---@return jitprof.SampleSettings
local function sampling(options)
  return { runtimes = { go = {} }, unwind = options.unwind, lines = options.lines }
end

return jp.recipe {
  summary = "On-CPU profile of a Go program, stripped or not",
  runtime = "go",
  matches = go.matches,
  version = go.version,
  options = { lines = go.options.lines, unwind = jp.load_recipe("native").options.unwind },
  common_options = { "lines" },
  sampling = sampling,

  run = function(capture, _, options)
    capture:sample(sampling(options))
  end,
}
