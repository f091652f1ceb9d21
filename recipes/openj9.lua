-- Written from OpenJ9's source code, and tested against a stand-in only.
local fs = require "jitprof.fs"
local jp = require "jitprof"
local openj9 = require "jitprof.openj9"

local EXPERIMENTAL = "--mode headers is experimental: it reads OpenJ9's private structures, and "
  .. "has been tested against a stand-in only"
local AGREEMENT = "of %d bodies taken from the perf map, the headers name %d alike and %d otherwise"

---@param options {mode: string}
---@return jitprof.SampleSettings
local function sampling(options)
  return { unwind = "stack-copy", stop_at_jit = true, openj9_headers = options.mode == "headers" }
end

---The JVM adds a line to its map for each method that it compiles, so the map is read as it grows.
---@param capture jitprof.Capture
local function profile_with_map(capture)
  local maps <close> = openj9.follow_maps(capture)
  capture:sample(sampling { mode = "perfmap" })

  -- Only a launched command can get this far without a map.
  if maps:close() == 0 then
    capture:degrade(openj9.missing_map(capture.target))
  end
end

---Reads each sampled method's name out of the JVM's memory. A map serves only as a check on that.
---@param capture jitprof.Capture
---@param target jitprof.Target
local function profile_with_headers(capture, target)
  capture:note("experimental", EXPERIMENTAL)
  local before = openj9.compare_names(target)
  capture:sample(sampling { mode = "headers" })

  local names = before or openj9.compare_names(target)
  if names then
    local message = AGREEMENT:format(names.bodies, names.same, names.different)
    capture:note("headers-agreement", message)
    if names.different > 0 or names.same == 0 then
      capture:degrade("headers-disagree", message, "--mode perfmap")
    end
  end
end

return jp.recipe {
  summary = "On-CPU profile of an OpenJ9 (IBM Semeru) JVM that runs with -XX:+PerfTool",
  runtime = "openj9",
  version = openj9.version,
  matches = openj9.matches,
  sampling = sampling,
  options = {
    mode = {
      default = "perfmap",
      choices = { "perfmap", "headers" },
      help = "where names come from; headers needs no JVM option, and is experimental",
    },
  },

  check = function(target, options)
    if options.mode == "headers" then
      local memory <close> = fs.open(target:directory() .. "/mem")
      if not memory then
        local message = ("the memory of pid %d cannot be read"):format(target.pid)
        jp.refuse("jvm-unreadable", message, "run jitprof with CAP_SYS_PTRACE")
      end
    elseif not openj9.writes_map(target) then -- It can be turned on only at start-up.
      local missing = openj9.missing_map(target)
      jp.refuse(missing.code, missing.message, missing.remedy)
    end
  end,

  run = function(capture, target, options)
    openj9.note_limits(capture)
    if options.mode == "headers" then
      profile_with_headers(capture, target)
    else
      profile_with_map(capture)
    end
  end,
}
