-- The steps of `--mode rundown`, in which a .NET process lists its own methods through its
-- diagnostic port.
local console = require "jitprof.base.console"
local dotnet = require "jitprof.runtime.dotnet"

local rundown = {}

local RISK = "A rundown can crash pid %d if that unloads an assembly at the same moment.%s "
  .. "--mode outside has no such risk."
local STALL = " On this version it can also take seconds of its CPU, and stall its JIT."
local NO_RUNDOWN = "code that is older than the capture, or precompiled, has no names"

---Runs for each process. `sampled()` waits until sampling has ended.
---@param capture jitprof.Capture
---@param process jitprof.Process
---@param options table those of the recipe `dotnet`
---@param sampled function
function rundown.follow(capture, process, options, sampled)
  local function file(name)
    return name .. (process.pid == capture.target.pid and "" or "-" .. process.pid) .. ".nettrace"
  end

  -- 1. Find the port, and choose the rundowns. A launched command has no methods to list yet.
  local port = assert(dotnet.find_port(process))
  local cheap = port:has_cheap_rundown()
  local early = options.rundown and (options.early_rundown or cheap and not capture.launched)
  local late = options.rundown and options.late_rundown
  local any = early or late
  local limits = assert(dotnet.trace_options(capture, process, options, any and not cheap))
  if any then
    console.say(RISK:format(process.pid, cheap and "" or STALL))
  else
    capture:note("no-rundown", NO_RUNDOWN, "--mode outside")
  end

  -- 2. Follow what is compiled and unloaded, in a trace that is harmless if jitprof is killed.
  local jit <close> =
    dotnet.follow_jit(capture, port, file(any and "symbols-jit" or "symbols"), limits)

  -- 3. Where it is cheap, list the methods now, so that their names survive a process that dies.
  local listed, relisted, withheld
  if early then
    listed, withheld = dotnet.take_rundown(capture, port, file "symbols-start", limits)
  end
  if withheld then
    console.say("No rundown before sampling: " .. withheld.message)
  end

  -- 4. After sampling, list the methods again. A process that has exited listed them as it ended.
  sampled()
  if late and process:running() then
    relisted, withheld = dotnet.take_rundown(capture, port, file "symbols", limits, jit)
  end
  if relisted then
    capture:remove_file(file "symbols-start")
  elseif withheld and listed then
    capture:note(withheld)
  elseif withheld then
    capture:degrade_for(process, withheld)
  end
  jit:stop()
end

return rundown
