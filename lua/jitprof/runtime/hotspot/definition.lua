-- HotSpot's reader in C needs nothing of Lua. This only says what it will not be able to show.
local errors = require "jitprof.errors"
local hotspot = require "jitprof.runtime.hotspot"
local jdk_release = require "jitprof.runtime.jdk_release"

local STARTING_SECONDS = 1

---@type jitprof.Runtime
return {
  name = "hotspot",
  matches = hotspot.matches,
  version = hotspot.version,
  options = { lines = { default = false, help = "add source lines to Java frames" } },
  settings = { hotspot = "boolean" },
  causes = { "jvm-not-understood", "names-incomplete" },

  check = function(process)
    return (hotspot.survey(process))
  end,

  leftover = function(process)
    local root <close> = errors.attempt(process.root, process)
    local trigger = "/tmp/.attach_pid" .. process.ns_pid
    if root and root:lstat(trigger) then
      local remedy = "jitprof recover on the capture that left it, or rm /proc/%d/root%s"
      local message = "an earlier attach left " .. trigger .. " in the target"
      return errors.new("leftover-file", message, remedy:format(process.pid, trigger))
    end
  end,

  unseen_waits = jdk_release.unseen_waits,

  allocator = require "jitprof.runtime.hotspot.allocator",

  mode = function(settings, options, waits)
    if settings.allocations then
      return "allocations"
    elseif settings.unwind ~= "frame-pointer" and options and waits and waits.locks then
      return "locks"
    elseif settings.unwind ~= "frame-pointer" then
      if options or settings.hotspot then
        return "outside"
      end
      return nil
    elseif settings.hotspot then
      error('hotspot needs unwind = "stack-copy"', 0)
    end
  end,

  follow = function(capture, process, options, sampled)
    if capture:is_sampling() then
      sampled(STARTING_SECONDS)
    end
    -- If the JVM cannot be read, its native code still can, and an agent may be logging names.
    local obstacle, describes_all_code = hotspot.survey(process)
    if obstacle then
      capture:degrade_for(process, obstacle)
      hotspot.follow_agent_log(capture, process)
    elseif options.lines and describes_all_code == false then
      capture:note(
        "no-lines",
        "without DebugNonSafepoints, a compiled method has a line only where it calls another",
        "start the JVM with -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints"
      )
    end
  end,

  explain = function(problem)
    local message = "a JVM's stacks could not be walked: " .. problem
    return errors.new("jvm-not-understood", message, "--mode perfmap")
  end,

  advise = function(code, how, cause)
    if code == "jit-code-unnamed" and how.manifest.kind == "alloc" then
      return "a longer -d: only code and classes that are first seen "
        .. "after a garbage collection have uncertain names"
    elseif code == "jit-code-unnamed" and how.follows_frame_pointers then
      return "--mode outside, which also names interpreted methods"
    elseif code == "jit-code-unnamed" then
      return "--mode agent, which is notified of each change to the JVM's code as it happens"
    elseif code == "stacks-incomplete" and how.follows_frame_pointers then
      return "--mode outside, which needs no frame pointers"
    elseif cause == "[frames in the heap]" then
      return "for the callers in a virtual thread, capture for a few seconds with --copier bpf, "
        .. "or else use jcmd PID JFR.start; in this profile, "
        .. "rely on the self column, and not on the totals"
    end
  end,
}
