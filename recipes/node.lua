-- Follows frame pointers, and reads each process's perf map or jitdump as it grows.
local jp = require "jitprof"
local perfmap = require "jitprof.perfmap"
local runtime = require "jitprof.runtime"

local node = assert(runtime.named "node")

---@return jitprof.SampleSettings
local function sampling()
  return { unwind = "frame-pointer" }
end

return jp.recipe {
  summary = "On-CPU profile of Node.js, or any runtime that writes a perf map or a jitdump",
  runtime = "node",
  sampling = sampling,

  -- JVMs write perf maps too, but have recipes of their own.
  matches = function(process)
    local found = (runtime.of(process)[1] or {}).name
    local writes_symbols = found == "other" or found == "dotnet" and perfmap.exists(process)
    return writes_symbols or node.matches(process)
  end,

  check = function(target, options)
    return { node.check(target, options) }
  end,

  run = function(capture, target, options)
    local maps <close> = perfmap.follow(capture, function(process)
      if not capture.launched and process.pid == target.pid and not node.matches(process) then
        capture:set_runtime "other"
      end
    end)

    capture:sample(sampling())

    -- The samples still show the runtime's own work: garbage collection, system calls, add-ons.
    local missing = maps:close() == 0 and node.check(target, options)
    if missing then
      capture:degrade(missing)
    end
  end,
}
