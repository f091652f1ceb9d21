-- .NET names its methods in traces, which it sends through its diagnostic port.
local dotnet = require "jitprof.runtime.dotnet"
local errors = require "jitprof.errors"
local perfmap = require "jitprof.perfmap"
local ports = require "jitprof.runtime.dotnet.port"
local traces = require "jitprof.runtime.dotnet.traces"

local STOP_PATIENCE = 10

---@type jitprof.Runtime
return {
  name = "dotnet",
  matches = dotnet.matches,
  version = dotnet.version,
  check = dotnet.obstacle,
  traces = traces,
  causes = { "diagnostics-off", "memory-tight", "rundown-unsafe", "no-rundown", "trace-gapped" },
  options = {
    rundown = { default = true, help = "have .NET list the methods compiled earlier" },
    early_rundown = { default = false, help = "have them listed before sampling on .NET 8 too" },
    late_rundown = { default = true, help = "have them listed after sampling" },
    force_rundown = { default = false, help = "even where an unloading assembly could crash it" },
    buffer = { type = "size", help = ".NET's event buffer (default: by its free memory)" },
    redact = { default = false, help = "does nothing: traces never keep the command line" },
    timeout = { default = "2m", type = "duration", help = "how long a rundown may take" },
  },

  mode = function(_, options)
    if options and options.buffer then
      dotnet.check_buffer(options.buffer)
    end
    return options and "traces"
  end,

  follow = function(capture, process, options, sampled)
    local was_traced = false
    local _, problem = errors.attempt(dotnet.trace, capture, process, options, function()
      was_traced = true
      sampled()
    end)
    -- Without a trace there are still true CPU samples, and maybe a perf map to name them.
    if problem and not was_traced and perfmap.follow_one(capture, process, sampled) then
      capture:note("perf-map-used", problem.message .. "; names are from the perf map")
    elseif problem then
      error(problem, 0)
    end
  end,

  undo = {
    -- A runtime whose reader has gone notices only at its next event, and keeps a thread till then.
    ["stop-trace"] = function(record, owner)
      if owner then
        assert(record.session, "the runtime may have started it, but its id never arrived")
        ports.new(owner, record.path, STOP_PATIENCE):stop_trace(record.session)
        return "stopped an event trace through the diagnostic port"
      end
    end,
  },
}
