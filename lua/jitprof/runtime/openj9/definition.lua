-- OpenJ9's reader in C walks and names Java frames by itself. In the modes "perfmap" and "headers",
-- and in a JVM that it does not understand, a stack ends at its newest Java frame.
local errors = require "jitprof.errors"
local field = require "jitprof.report.field"
local findings = require "jitprof.bundle.findings"
local jdk_release = require "jitprof.runtime.jdk_release"
local native = require "jitprof.native.openj9"
local openj9 = require "jitprof.runtime.openj9"
local perf_access = require "jitprof.capture.perf_access"
local perfmap = require "jitprof.perfmap"
local remedies = require "jitprof.bundle.remedies"

local AGREEMENT =
  "of %d compiled methods in the perf map, the headers name %d alike and %d otherwise"
local FIRST_PAUSE = 0.1 -- seconds, before a JVM that is starting is asked again

---@param problem string
---@return jitprof.Error
local function explain(problem)
  return errors.new(
    "jvm-not-understood",
    "OpenJ9's stacks cannot be walked, so only compiled methods are named: " .. problem,
    "restart it on OpenJ9 0.33 or later, with that release's j9ddr.dat beside libj9vm29.so; until "
      .. "then, jcmd PID Dump.java shows the callers"
  )
end

---What keeps a JVM's stacks from being walked, if anything.
---@param process jitprof.Process
---@return jitprof.Error? obstacle
---@return boolean? is_starting the obstacle may pass
local function survey(process)
  local _, problem = native.probe(process.pid)
  if not problem or not process:running() then
    return nil
  elseif problem.code == "starting" or problem.code == "unsupported" then
    return explain(problem.message), problem.code == "starting"
  end
  local message = "the memory of OpenJ9 (pid %d) cannot be read: %s"
  local remedy = perf_access.how_to_get "CAP_SYS_PTRACE"
  return errors.new("jvm-unreadable", message:format(process.pid, problem.message), remedy), false
end

---@type jitprof.FollowRuntime
local function follow_walk(capture, process, _, sampled)
  local pause, obstacle, is_starting = FIRST_PAUSE, survey(process)
  local has_ended = false
  while is_starting and not has_ended do
    has_ended, pause = sampled(pause), 2 * pause
    obstacle, is_starting = survey(process)
  end
  if obstacle then
    capture:degrade_for(process, obstacle)
    perfmap.follow_one(capture, process, sampled)
  end
end

---@type jitprof.FollowRuntime
local function follow_map(capture, process, _, sampled)
  openj9.note_limits(capture, process)
  if not perfmap.follow_one(capture, process, sampled) then
    capture:degrade_for(process, openj9.missing_map(process))
  end
end

---Names come from the code cache's headers. A perf map, if there is one, only checks them.
---@type jitprof.FollowRuntime
local function follow_headers(capture, process, _, sampled)
  openj9.note_limits(capture, process)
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

local FOLLOW_BY_MODE = { perfmap = follow_map, headers = follow_headers }

---Outside compiled code, a thread's Java stack is not the one that perf copies.
---@param manifest table
---@return string
local function how_to_get_java_stacks(manifest)
  if field(manifest, "string", "sampling", "copier") ~= "perf" then
    return "capture for longer, as BPF cannot copy Java stacks in a JVM's first moments"
  end
  local need = "only BPF can copy the Java stack of a thread that is in the interpreter or the VM"
  return remedies.how_to_get_copier(manifest, need)
end

---@param code string
---@param how jitprof.HowTaken
---@param cause string?
---@return string?
local function advise(code, how, cause)
  if code ~= "jit-code-unnamed" and code ~= "stacks-incomplete" then
    return nil
  elseif how.follows_frame_pointers then
    return "--unwind stack-copy, as OpenJ9 keeps no frame pointers"
  end
  -- Where Java stacks were not walked at all, an earlier reason has the remedy.
  local reasons = how.manifest.reasons
  local earlier = findings.place(reasons, "jvm-not-understood")
    or findings.place(reasons, "jvm-unreadable")
    or findings.place(reasons, "stacks-incomplete")
  if earlier then
    return field(reasons[earlier], "string", "remedy")
  elseif cause == "[Java frames missing]" or cause == "[unknown interpreted method]" then
    return how_to_get_java_stacks(how.manifest)
  elseif code == "jit-code-unnamed" then
    return "capture again: code can lose its name while the JVM starts, ends or frees it"
  end
end

---@type jitprof.Runtime
return {
  name = "openj9",
  matches = openj9.matches,
  version = openj9.version,
  unseen_waits = function()
    return jdk_release.unseen_waits() -- Its own version does not tell the JDK's.
  end,
  options = {
    mode = {
      default = "outside",
      choices = { "outside", "perfmap", "headers" },
      help = "perfmap and headers give only the innermost frame; perfmap needs -XX:+PerfTool",
    },
    lines = { default = false, help = "add source lines to Java frames" },
  },
  settings = { openj9_headers = "boolean" },
  causes = { "perf-map-missing" },
  explain = explain,
  advise = advise,

  check = function(process, options)
    if options.mode == "perfmap" then
      if openj9.writes_map(process) then
        return nil
      end
      return openj9.missing_map(process)
    end
    local obstacle, is_starting = survey(process)
    if errors.is(obstacle, "jvm-unreadable") or options.mode ~= "headers" and not is_starting then
      return obstacle
    end
  end,

  mode = function(settings, options)
    local copies_stacks = settings.unwind ~= "frame-pointer"
    if settings.openj9_headers or options and options.mode == "headers" then
      if not copies_stacks then
        error('openj9_headers needs unwind = "stack-copy"', 0)
      end
      return "headers"
    elseif options and options.mode ~= "perfmap" then
      return copies_stacks and "outside" or nil
    end
    if options or settings.stop_at_jit then
      return "map"
    end
    return nil
  end,

  follow = function(capture, process, options, sampled)
    local follow = FOLLOW_BY_MODE[options.mode] or follow_walk
    follow(capture, process, options, sampled)
  end,
}
