-- OpenJ9 adds a line to its perf map for each method that it compiles. In the mode "headers" its
-- reader in C takes the names from memory instead, and a map serves only as a check on that.
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local openj9 = require "jitprof.runtime.openj9"
local perfmap = require "jitprof.perfmap"

local EXPERIMENTAL = "--mode headers is experimental: it reads OpenJ9's private structures, and "
  .. "has been tested against a stand-in only"
local AGREEMENT = "of %d bodies taken from the perf map, the headers name %d alike and %d otherwise"

---@param capture jitprof.Capture
---@param process jitprof.Process
---@param sampled function
local function check_headers(capture, process, sampled)
  capture:note("experimental", EXPERIMENTAL)
  local before = not capture:is_sampling() and openj9.compare_names(process)
  sampled()
  local names = before or openj9.compare_names(process)
  if names then
    local message = AGREEMENT:format(names.bodies, names.same, names.different)
    capture:note("headers-agreement", message)
    if names.different > 0 or names.same == 0 then
      capture:degrade_for(process, errors.new("headers-disagree", message, "--mode perfmap"))
    end
  end
end

---@type jitprof.Runtime
return {
  name = "openj9",
  matches = openj9.matches,
  version = openj9.version,
  options = {
    mode = {
      default = "perfmap",
      choices = { "perfmap", "headers" },
      help = "where names come from; headers needs no JVM option, and is experimental",
    },
  },
  settings = { openj9_headers = "boolean" },
  causes = { "perf-map-missing" },

  check = function(process, options)
    if options.mode == "headers" then
      local memory <close> = fs.open(process:directory() .. "/mem")
      if not memory then
        local message = ("the memory of pid %d cannot be read"):format(process.pid)
        return errors.new("jvm-unreadable", message, "run jitprof with CAP_SYS_PTRACE")
      end
    elseif not openj9.writes_map(process) then -- It can be turned on only at start-up.
      return openj9.missing_map(process)
    end
  end,

  mode = function(settings, options)
    if not settings.openj9_headers and (options or {}).mode ~= "headers" then
      return (options or settings.stop_at_jit) and "map" or nil
    elseif settings.unwind == "frame-pointer" then
      error('openj9_headers needs unwind = "stack-copy"', 0)
    end
    return "headers"
  end,

  follow = function(capture, process, options, sampled)
    openj9.note_limits(capture, process)
    if options.mode == "headers" then
      check_headers(capture, process, sampled)
    elseif not perfmap.follow_one(capture, process, sampled) then
      capture:degrade_for(process, openj9.missing_map(process))
    end
  end,
}
