-- Reads JavaScript frames from the memory of Node.js, with no flag. Any process's perf map or
-- jitdump is read too, as it grows, and names whatever code that leaves.
local jp = require "jitprof"
local perfmap = require "jitprof.perfmap"
local runtime = require "jitprof.runtime"

local node = assert(runtime.named "node")

---@param options table
---@return jitprof.SampleSettings
local function sampling(options)
  if options.mode == "perfmap" then
    return { unwind = "frame-pointer" }
  end
  local runtimes = { node = { follows_maps = true } }
  return { unwind = "stack-copy", runtimes = runtimes, lines = options.lines }
end

return jp.recipe {
  summary = "On-CPU profile of Node.js, or any runtime that writes a perf map or a jitdump",
  runtime = "node",
  version = node.version,
  options = node.options,
  sampling = sampling,

  -- JVMs write perf maps too, but have recipes of their own.
  matches = function(process)
    local found = (runtime.of(process)[1] or {}).name
    local writes_symbols = found == "other" or found == "dotnet" and perfmap.exists(process)
    return writes_symbols or node.matches(process)
  end,

  check = function(target, options)
    return { node.check(target, { mode = node.matches(target) and options.mode or "perfmap" }) }
  end,

  run = function(capture, target, options)
    local maps <close> = perfmap.follow(capture, function(process)
      if not capture.launched and process.pid == target.pid and not node.matches(process) then
        capture:set_runtime "other"
      end
    end)
    if options.lines and options.mode == "perfmap" then
      capture:note("no-lines", "source lines are found only with --mode outside", "--mode outside")
    end

    capture:sample(sampling(options))

    -- The samples still show the runtime's own work: garbage collection, system calls, add-ons.
    local has_names = maps:close() > 0 or capture:has_met "node"
    local missing = not has_names and node.check(target, { mode = "perfmap" })
    if missing then
      capture:degrade(missing)
    end
  end,
}
