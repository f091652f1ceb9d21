-- Where threads block, and for how long. Stacks are found and named as `auto` does it.
local jp = require "jitprof"
local perf = require "jitprof.perf"
local process = require "jitprof.process"

return jp.recipe {
  summary = "Off-CPU profile: where threads block and for how long, in any runtime",
  extends = "auto",
  options = {
    kernel_frames = { default = false, help = "end each stack with the kernel's own frames" },
  },

  check = function()
    perf.count(process.self(), "context-switches"):close() -- refuses without the privilege
  end,

  before = function(capture, _, options)
    capture:measure_waits { kernel_frames = options.kernel_frames }
  end,
}
