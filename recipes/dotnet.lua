-- Samples with the kernel, while each .NET process names its methods through its diagnostic port:
--
--  1. A trace follows what is compiled and unloaded. It is harmless if jitprof is killed.
--  2. Where that is cheap, a rundown lists all methods first, in case the process dies.
--  3. After sampling, a rundown lists them again. One that could crash the process is withheld.
--
-- A process that cannot be traced is still sampled, and named from its perf map if it has one.
local jp = require "jitprof"

local dotnet = assert(require("jitprof.runtime").named "dotnet")

---@param options table
---@return jitprof.SampleSettings
local function sampling(options)
  return { runtimes = { dotnet = options } }
end

return jp.recipe {
  summary = "On-CPU profile of a .NET process, named from its own rundown",
  runtime = "dotnet",
  matches = dotnet.matches,
  version = dotnet.version,
  options = dotnet.options,
  sampling = sampling,

  check = function(target, options)
    return { dotnet.check(target, options) }
  end,

  run = function(capture, _, options)
    capture:sample(sampling(options))
    if not capture:has_met "dotnet" then
      capture:degrade(
        "ended-early",
        "no .NET process ran for long enough to be traced",
        "if the command runs something else, use the recipe auto"
      )
    end
  end,
}
