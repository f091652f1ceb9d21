-- Where each thread's time goes, on the CPU and off it. Stacks are found as `auto` does it.
local jp = require "jitprof"
local perf = require "jitprof.perf"
local process = require "jitprof.process"

return jp.recipe {
  summary = "Wall-clock profile: each thread's time, running or waiting, in any runtime",
  extends = "auto",
  options = {
    kernel_frames = { default = false, help = "end each stack with the kernel's own frames" },
  },

  check = function()
    perf.count(process.self(), "context-switches"):close() -- refuses without the privilege
  end,

  before = function(capture, _, options)
    capture:measure_waits { running = true, kernel_frames = options.kernel_frames }
  end,
}
