-- Which classes a HotSpot JVM allocates, and where. Two uprobes in its allocator take the samples,
-- so it needs no agent and no attach.
local errors = require "jitprof.errors"
local jp = require "jitprof"
local runtime = require "jitprof.runtime"

local hotspot = assert(runtime.named "hotspot")

local INSTEAD = {
  openj9 = "for OpenJ9, async-profiler's `-e alloc` loads an agent that samples them",
  dotnet = "for .NET, `dotnet-trace collect --profile gc-verbose` samples them",
  node = "for Node.js, start it with --heap-prof, or use the inspector's sampling heap profiler",
  python = "for Python, use memray or tracemalloc",
  go = "for Go, read /debug/pprof/allocs, if the program serves it",
  native = "for malloc, use heaptrack or the allocator's own profiler",
}

---@param options table
---@return jitprof.SampleSettings
local function sampling(options)
  return {
    runtimes = { hotspot = { lines = options.lines } },
    lines = options.lines,
    allocations = { max_hits = options.max_hits },
    through_exec = true,
  }
end

return jp.recipe {
  summary = "Allocation profile of a HotSpot JVM: bytes by class and stack",
  runtime = "hotspot",
  matches = hotspot.matches,
  lenient = true,
  version = hotspot.version,
  sampling = sampling,
  options = {
    lines = hotspot.options.lines,
    max_hits = {
      default = 10000,
      type = "integer",
      help = "the most probe hits per second of the JVM's CPU time; 0 is no limit",
    },
  },

  check = function(target, options)
    if not hotspot.matches(target) then
      local name = (runtime.of(target)[1] or { name = "native" }).name
      local message = "only HotSpot's allocations can be sampled, and pid %d (%s) does not run it"
      local remedy = "%s; or see which code touches new memory: "
        .. "jitprof run auto --event page-faults --pid %d"
      errors.refuse(
        "wrong-runtime",
        message:format(target.pid, target.name),
        remedy:format(INSTEAD[name] or INSTEAD.native, target.pid)
      )
    end
    local obstacle = hotspot.check(target, options)
    if obstacle then
      errors.refuse(obstacle.code, obstacle.message, "use JFR, with jcmd PID JFR.start")
    end
  end,

  run = function(capture, _, options)
    capture:sample(sampling(options))
  end,
}
