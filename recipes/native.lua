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
  options = {
    unwind = {
      default = "stack-copy",
      choices = { "stack-copy", "frame-pointer" },
      help = "how to find callers; frame pointers cost less, but the code must keep them",
    },
  },

  run = function(capture, _, options)
    capture:sample(sampling(options))
  end,
}
