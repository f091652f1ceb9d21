local jp = require "jitprof"
local errors = require "jitprof.errors"
local hotspot = require "jitprof.hotspot"
local jitdump = require "jitprof.jitdump"
local openj9 = require "jitprof.openj9"
local perfmap = require "jitprof.perfmap"

---@param process jitprof.Process
---@return boolean
local function is_node(process)
  local program = (process:executable() or ""):match "([^/ ]*)[^/]*$"
  return program == "node" or program == "nodejs" or process:has_library "libnode"
end

---@param process jitprof.Process
---@return boolean
local function writes_symbols(process)
  return perfmap.exists(process) or jitdump.exists(process)
end

---@param process jitprof.Process
---@return jitprof.Error
local function missing_map(process)
  return errors.new(
    "perf-map-missing",
    ("pid %d writes no perf map or jitdump, so its JIT code has no names"):format(process.pid),
    "restart Node.js with --perf-basic-prof, for example in NODE_OPTIONS, and a writable /tmp"
  )
end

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
    return is_node(process)
      or writes_symbols(process) and not hotspot.matches(process) and not openj9.matches(process)
  end,

  check = function(target)
    return { not writes_symbols(target) and missing_map(target) or nil }
  end,

  run = function(capture, target)
    -- The runtime adds each function as it compiles it, so its file is read as it grows.
    local maps <close> = perfmap.follow(capture, function(process)
      if not capture.launched and process.pid == target.pid and not is_node(process) then
        capture:set_runtime "other"
      end
    end)

    capture:sample(sampling())

    -- The samples still show the runtime's own work: garbage collection, system calls, add-ons.
    if maps:close() == 0 then
      capture:degrade(missing_map(target))
    end
  end,
}
