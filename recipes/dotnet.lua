local dotnet = require "jitprof.dotnet"
local errors = require "jitprof.errors"
local jp = require "jitprof"
local perfmap = require "jitprof.perfmap"

local COSTLY = "The rundown of .NET %d can take seconds of the target's CPU, and stall its JIT. "
  .. "--no-rundown avoids it."
local NO_RUNDOWN = "code that is older than the capture, or precompiled, has no names"

---Samples, with names from traces that the runtime sends through its diagnostic port.
---@param capture jitprof.Capture
---@param target jitprof.Target
---@param options table
local function sample_with_traces(capture, target, options)
  -- 1. Find the port, and choose the rundowns. A command has run nothing yet that one could list.
  local port = assert(dotnet.find_port(target))
  local cheap = port:has_cheap_rundown()
  local early = options.rundown and (options.early_rundown or cheap and not capture.launched)
  local late = options.rundown and options.late_rundown
  local costly = (early or late) and not cheap
  if costly then
    jp.say(COSTLY:format(port.major))
  elseif not early and not late then
    capture:note("no-rundown", NO_RUNDOWN, options.rundown and "--early-rundown" or nil)
  end

  -- 2. Follow what is compiled and unloaded, in traces that are harmless if jitprof is killed.
  local children <close> = dotnet.follow_children(capture, options)
  local tracing = assert(dotnet.trace_options(capture, target, options, costly))
  local name = (early or late) and "symbols-jit.nettrace" or "symbols.nettrace"
  local jit <close> = dotnet.follow_jit(capture, port, name, tracing)

  -- 3. Where it is cheap, list the methods now, so that their names survive a target that dies.
  local listed, relisted, withheld
  if early then
    listed, withheld = dotnet.take_rundown(capture, port, "symbols-start.nettrace", tracing)
  end
  if withheld then
    jp.say("No rundown before sampling: " .. withheld.message)
  end

  -- 4. Sample, and list the methods again. A target that has exited did so by itself.
  capture:sample()
  if late and target:running() then
    relisted, withheld = dotnet.take_rundown(capture, port, "symbols.nettrace", tracing, jit)
  end
  if relisted then
    capture:remove_file "symbols-start.nettrace"
  elseif withheld and listed then
    capture:note(withheld)
  elseif withheld then
    capture:degrade(withheld)
  end
  jit:stop()
  children:wait()
end

return jp.recipe {
  summary = "On-CPU profile of a .NET process, named from its own rundown",
  runtime = "dotnet",
  matches = dotnet.matches,
  version = dotnet.version,
  options = {
    rundown = { default = true, help = "have the runtime list the methods compiled earlier" },
    early_rundown = { default = false, help = "have them listed before sampling on .NET 8 too" },
    late_rundown = { default = true, help = "have them listed after sampling" },
    force_rundown = { default = false, help = "even where an unloading assembly could crash it" },
    buffer = { type = "size", help = "the runtime's event buffer (default: by its free memory)" },
    redact = { default = false, help = "does nothing: traces never keep the command line" },
    timeout = { default = "2m", type = "duration", help = "how long a rundown may take" },
  },

  check = function(target)
    return { dotnet.obstacle(target) }
  end,

  run = function(capture, target, options)
    if options.buffer then
      dotnet.check_buffer(options.buffer)
    end
    if capture.launched then
      capture:start()
    end
    local _, problem = errors.attempt(sample_with_traces, capture, target, options)

    -- Without a trace there are still true CPU samples, and maybe a perf map to name them.
    if problem and not capture:has_sampled() then
      local maps <close> = perfmap.follow(capture)
      capture:sample()
      if maps:close() > 0 then
        return capture:note("perf-map-used", problem.message .. "; names are from the perf map")
      end
    end
    if problem then
      capture:degrade(problem)
    end
  end,
}
