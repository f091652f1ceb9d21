-- Who waits for a lock, and for how long. It measures every wait as `offcpu` does, and the profile
-- keeps those whose stacks show a lock.
local jp = require "jitprof"
local perf = require "jitprof.perf"
local process = require "jitprof.process"

return jp.recipe {
  summary = "Lock profile: who waits for a lock and for how long; on HotSpot, who holds it",
  extends = "auto",

  check = function()
    perf.count(process.self(), "context-switches"):close() -- refuses without the privilege
  end,

  before = function(capture)
    capture:measure_waits { locks = true }
  end,
}
