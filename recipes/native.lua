-- C, C++, Rust, Go and anything else that is compiled ahead of time. Nothing is done to the target.
local jp = require "jitprof"

---@param options table
---@return jitprof.SampleSettings
local function sampling(options)
  return { unwind = options.unwind }
end

return jp.recipe {
  summary = "On-CPU profile of a native process, named from its ELF files",
  runtime = "native",
  whole = true,
  sampling = sampling,
  common_options = {},
  options = {
    unwind = {
      default = "stack-copy",
      choices = { "stack-copy", "frame-pointer" },
      help = "frame-pointer costs less, but needs code that keeps frame pointers",
    },
  },

  run = function(capture, _, options)
    capture:sample(sampling(options))
  end,
}
