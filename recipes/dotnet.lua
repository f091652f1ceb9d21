-- Names .NET's methods from its memory and its assemblies, and asks the runtime for nothing. With
-- --mode rundown, each process lists its methods itself, through its diagnostic port.
local dotnet = require "jitprof.dotnet"
local errors = require "jitprof.errors"
local jp = require "jitprof"

local runtime = assert(require("jitprof.runtime").named "dotnet")

local RISK = "A rundown can crash pid %d if that unloads an assembly at the same moment.%s "
  .. "--mode outside has no such risk."
local STALL = " On this version it can also take seconds of its CPU, and stall its JIT."
local NO_RUNDOWN = "code that is older than the capture, or precompiled, has no names"

---The steps of --mode rundown, for each process. `sampled()` waits until sampling has ended.
---@type jitprof.FollowRuntime
local function rundown(capture, process, options, sampled)
  local function file(name)
    return name .. (process.pid == capture.target.pid and "" or "-" .. process.pid) .. ".nettrace"
  end

  -- 1. Find the port, and choose the rundowns. A command has run nothing yet that one could list.
  local port = assert(dotnet.find_port(process))
  local cheap = port:has_cheap_rundown()
  local early = options.rundown and (options.early_rundown or cheap and not capture.launched)
  local late = options.rundown and options.late_rundown
  local any = early or late
  local limits = assert(dotnet.trace_options(capture, process, options, any and not cheap))
  if any then
    jp.say(RISK:format(process.pid, cheap and "" or STALL))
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
    jp.say("No rundown before sampling: " .. withheld.message)
  end

  -- 4. After sampling, list the methods again. A process that has exited did so by itself.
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

local OPTIONS = {
  mode = {
    choices = { "outside", "rundown" },
    help = "outside only reads memory; rundown asks .NET to list its methods (default: outside)",
  },
  lines = runtime.options.lines,
  rundown = { default = true, help = "ask .NET to list the methods compiled before the capture" },
  early_rundown = { default = false, help = "take a rundown before sampling on .NET 8 too" },
  late_rundown = { default = true, help = "take a rundown after sampling" },
  force_rundown = { default = false, help = "take a rundown even if it could crash the target" },
  buffer = { type = "size", help = "the rundown's buffer (default: sized by free memory)" },
  redact = { default = false, help = "the same as --mode rundown, which always redacts" },
  timeout = { type = "duration", help = "how long a rundown may take (default: 2m)" },
}

---Each option of the rundown implies that mode.
---@param options table
---@return boolean
local function wants_rundown(options)
  for name, option in pairs(OPTIONS) do
    if name ~= "mode" and name ~= "lines" and options[name] ~= option.default then
      if options.mode == "outside" then
        local flag = (option.default and "--no-" or "--") .. name:gsub("_", "-")
        errors.usage("bad-usage", flag .. " is an option of --mode rundown", "leave out " .. flag)
      end
      return true
    end
  end
  return options.mode == "rundown"
end

---@param options table
---@return jitprof.SampleSettings
local function sampling(options)
  if not wants_rundown(options) then
    return { runtimes = { dotnet = {} }, lines = options.lines }
  elseif options.buffer then
    dotnet.check_buffer(options.buffer)
  end
  local function steps(capture, process, _, sampled)
    rundown(capture, process, options, sampled)
  end
  return { runtimes = { dotnet = { steps = steps } } }
end

return jp.recipe {
  summary = "On-CPU profile of a .NET process, with C# names",
  runtime = "dotnet",
  matches = dotnet.matches,
  version = dotnet.version,
  options = OPTIONS,
  common_options = { "lines", "mode" },
  sampling = sampling,

  check = function(target, options)
    return { runtime.check(target, sampling(options).runtimes.dotnet) }
  end,

  run = function(capture, _, options)
    if options.lines and wants_rundown(options) then
      capture:note("no-lines", "a rundown gives no source lines", "--mode outside")
    end
    capture:sample(sampling(options))
    if not capture:has_met "dotnet" then
      capture:degrade(
        "ended-early",
        "no .NET process ran for long enough to name its methods",
        "if the command runs something else, use the recipe auto"
      )
    end
  end,
}
