-- Names .NET's methods from its memory and its assemblies, and asks the runtime for nothing. With
-- --mode rundown, each process lists its methods itself, through its diagnostic port.
local dotnet = require "jitprof.dotnet"
local errors = require "jitprof.errors"
local jp = require "jitprof"

local runtime = assert(require("jitprof.runtime").named "dotnet")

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
    runtime.ask_for_names(capture, process, options, sampled)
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
