-- Node.js. Its reader in C names JavaScript frames by itself. In the mode "perfmap", and in a
-- process that it cannot read, the names come from the perf map or jitdump that V8 may write.
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local jitdump = require "jitprof.jitdump"
local native = require "jitprof.native.v8"
local open_files = require "jitprof.process.open_files"
local perf_access = require "jitprof.capture.perf_access"
local perfmap = require "jitprof.perfmap"

local RESTART = "restart Node.js with --perf-basic-prof, for example in NODE_OPTIONS, and a "
  .. "writable /tmp"

---@param process jitprof.Process
---@return jitprof.Error
local function missing_map(process)
  return errors.new(
    "perf-map-missing",
    ("pid %d writes no perf map or jitdump, so its JIT code has no names"):format(process.pid),
    "leave out --mode and --unwind; or " .. RESTART
  )
end

---@param problem string
---@return jitprof.Error
local function explain(problem)
  local message = "the JavaScript frames of Node.js cannot be read from outside: " .. problem
  return errors.new("frames-unread", message, RESTART .. "; then use --mode perfmap")
end

---@param process jitprof.Process
---@return boolean
local function matches(process)
  local program = (process:executable() or ""):match "([^/ ]*)[^/]*$"
  return program == "node" or program == "nodejs" or process:has_library "libnode"
end

---@param process jitprof.Process
---@return jitprof.File?
local function open_engine(process)
  local library, base = open_files.library(process, "libnode.so")
  if base then
    return library
  end
  return (fs.open_regular(process:directory() .. "/exe"))
end

---@param process jitprof.Process
---@return jitprof.Error? obstacle what keeps its frames from being named from outside
---@return string? version
local function survey(process)
  local engine <close> = matches(process) and open_engine(process) or nil
  if not engine then
    return nil
  end
  local problem, version = native.probe(process.pid, engine)
  if not problem or not process:running() then
    return nil, version
  elseif problem.code == "unsupported" then
    -- Without a version or libnode, the process is only called node, or has not mapped libnode yet.
    local is_node = version or process:has_library "libnode"
    return is_node and explain(problem.message) or nil, version
  end
  local message = "the memory of Node.js (pid %d) cannot be read, nor its JavaScript frames: %s"
  local remedy = perf_access.how_to_get "CAP_SYS_PTRACE"
  return errors.new("frames-unread", message:format(process.pid, problem.message), remedy), version
end

---Frames are read from outside only in a copy of the stack.
---@param options table
---@return boolean
local function needs_map(options)
  return options.mode == "perfmap" or options.unwind == "frame-pointer"
end

---@type jitprof.Runtime
return {
  name = "node",
  matches = matches,
  explain = explain,
  causes = { "perf-map-missing" },
  options = {
    mode = {
      default = "outside",
      choices = { "outside", "perfmap" },
      help = "outside needs no flag; perfmap reads the process's perf map or jitdump instead",
    },
    lines = { default = false, help = "add source lines to JavaScript frames" },
  },

  version = function(process)
    return (select(2, survey(process)))
  end,

  check = function(process, options)
    if not needs_map(options) then
      return (survey(process))
    elseif not perfmap.exists(process) and not jitdump.exists(process) then
      return missing_map(process)
    end
  end,

  mode = function(settings, options)
    if not options then
      return nil
    end
    options.unwind = settings.unwind -- for `follow`
    if needs_map(options) then
      return "map"
    elseif options.compare then
      return "compare"
    end
    return "outside"
  end,

  follow = function(capture, process, options, sampled)
    local obstacle = not needs_map(options) and survey(process)
    if obstacle then
      capture:degrade_for(process, obstacle)
    end
    if options.follows_maps or not obstacle and not needs_map(options) then
      return
    elseif not perfmap.follow_one(capture, process, sampled) and not obstacle then
      capture:degrade_for(process, missing_map(process))
    end
  end,

  advise = function(code, how, cause)
    if code ~= "jit-code-unnamed" or how.manifest.recipe == "native" then
      return nil
    elseif cause == "[WebAssembly]" then
      return "only V8 can name WebAssembly: " .. RESTART .. "; then use --mode perfmap"
    end
    return "capture again: code can lose its name while Node.js starts, ends or frees it"
  end,
}
