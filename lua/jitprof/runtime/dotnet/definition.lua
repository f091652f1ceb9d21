-- .NET's reader in C names methods by itself. Where a recipe gives `steps` that trace each process,
-- it reads nothing, and the names come from those traces.
local dotnet = require "jitprof.runtime.dotnet"
local errors = require "jitprof.errors"
local native = require "jitprof.native.dotnet"
local perf_access = require "jitprof.capture.perf_access"
local perfmap = require "jitprof.perfmap"
local ports = require "jitprof.runtime.dotnet.port"
local rundown = require "jitprof.runtime.dotnet.rundown"
local traces = require "jitprof.runtime.dotnet.traces"

local STOP_PATIENCE = 10
local FIRST_PAUSE = 0.1 -- seconds, before a runtime that is starting is asked again
local SYMBOLS = "only Microsoft's symbol server has the runtime's own names, by build id: run "
  .. "`dotnet-symbol --symbols -o DIR` on a copy of %s, and capture with --debug-dir DIR"

---@param problem string
---@return jitprof.Error
local function explain(problem)
  return errors.new(
    "frames-unread",
    ".NET's methods cannot be named from outside: " .. problem,
    "jitprof run dotnet --mode rundown, which can crash a process that unloads assemblies"
  )
end

---What keeps a process's methods from being named from outside, if anything.
---@param process jitprof.Process
---@return jitprof.Error? obstacle
---@return boolean is_starting
local function survey(process)
  local _, problem = native.probe(process.pid)
  if not problem or not process:running() or problem.code == "starting" then
    return nil, errors.is(problem, "starting")
  elseif problem.code == "unsupported" then
    return explain(problem.message), false
  end
  local message = "the memory of .NET (pid %d) cannot be read: %s"
  local remedy = perf_access.how_to_get "CAP_SYS_PTRACE"
  return errors.new("frames-unread", message:format(process.pid, problem.message), remedy), false
end

---@type jitprof.FollowRuntime
local function follow_outside(capture, process, _, sampled)
  local pause, obstacle, is_starting = FIRST_PAUSE, survey(process)
  while is_starting and not sampled(pause) do
    pause, obstacle, is_starting = 2 * pause, survey(process)
  end
  if obstacle then
    capture:degrade_for(process, obstacle)
    if perfmap.follow_one(capture, process, sampled) then
      capture:note("perf-map-used", ("pid %d is named from its perf map"):format(process.pid))
    end
  end
end

---@type jitprof.FollowRuntime
local function follow_traces(capture, process, options, sampled)
  local was_traced = false
  local _, problem = errors.attempt(options.steps, capture, process, options, function(seconds)
    was_traced = true
    return sampled(seconds)
  end)
  -- Without a trace there are still true CPU samples, and maybe a perf map to name them.
  if problem and not was_traced and perfmap.follow_one(capture, process, sampled) then
    capture:note("perf-map-used", problem.message .. "; names are from the perf map")
  elseif problem then
    error(problem, 0)
  end
end

---@type jitprof.Runtime
return {
  name = "dotnet",
  matches = dotnet.matches,
  version = dotnet.version,
  traces = traces,
  ask_for_names = rundown.follow,
  explain = explain,
  options = {
    lines = { default = false, help = "add source lines, where a portable PDB is found" },
  },
  causes = {
    "diagnostics-off",
    "descriptors-tight",
    "memory-tight",
    "rundown-unsafe",
    "no-rundown",
    "trace-gapped",
  },

  check = function(process, options)
    if options.steps then
      return dotnet.obstacle(process)
    end
    return (survey(process))
  end,

  mode = function(_, options)
    if not options then
      return nil
    end
    return options.steps and "traces" or "outside"
  end,

  follow = function(capture, process, options, sampled)
    local follow = options.steps and follow_traces or follow_outside
    follow(capture, process, options, sampled)
  end,

  advise = function(code, how, cause)
    local is_library = cause and cause:find "%.so"
    if code == "symbols-missing" and not is_library then -- a single-file program
      return SYMBOLS:format "the program"
    elseif code == "symbols-missing" and assert(cause):find "^lib%a*clr" then
      return SYMBOLS:format "libcoreclr.so and libclrjit.so"
    elseif code == "jit-code-unnamed" and how.manifest.recipe ~= "native" then
      return "capture again: code can lose its name while the runtime starts, ends or frees it"
    end
  end,

  undo = {
    -- A runtime whose reader has gone notices only at its next event, and keeps a thread till then.
    ["stop-trace"] = function(record, owner)
      if not owner then
        return nil
      end
      local port = ports.new(owner, record.path, STOP_PATIENCE)
      if record.session then
        port:stop_trace(record.session)
        return "stopped an event trace through the diagnostic port"
      elseif not port:end_abandoned_traces() then
        error("the runtime may have started it, but its id never arrived", 0)
      end
    end,
  },
}
