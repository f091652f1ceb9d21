-- CPython's reader in C joins to each sample the frames that the BPF copier took with it.
local errors = require "jitprof.errors"
local field = require "jitprof.report.field"
local fs = require "jitprof.fs"
local native = require "jitprof.native.python"
local open_files = require "jitprof.process.open_files"
local procfs = require "jitprof.process.procfs"
local remedies = require "jitprof.bundle.remedies"

---@param file jitprof.File?
---@return string? version
---@return string? problem
local function identify_file(file)
  local opened <close> = file
  if opened then
    return native.identify(opened)
  end
end

---The interpreter is in a library that the program has loaded, or else in the program itself.
---@param process jitprof.Process
---@return string? version
---@return string? problem why its frames cannot be read
local function identify(process)
  for _, library in ipairs(procfs.maps_of(process:read "maps" or "", "libpython3.")) do
    if library.offset == 0 and not library.path:find "/libpython3%.so$" then
      return identify_file((open_files.mapped(process, library)))
    end
  end
  return identify_file((fs.open_regular(("/proc/%d/exe"):format(process.pid))))
end

---@param process jitprof.Process
---@return string?
local function version_of(process)
  return (identify(process))
end

local OTHER_TOOL = "use a profiler that knows this Python, such as py-spy"

---@param problem string
---@return jitprof.Error
local function explain(problem)
  return errors.new("frames-unread", "Python's frames cannot be read: " .. problem, OTHER_TOOL)
end

---@param code string
---@param how jitprof.HowTaken
---@param cause string?
---@return string?
local function advise(code, how, cause)
  if code == "stacks-incomplete" and cause == "[truncated]" then
    return "rely on the innermost frames, which are right; "
      .. "a very deep stack loses only its outermost frames"
  elseif code ~= "frames-unread" then
    return nil
  elseif how.follows_frame_pointers then
    return "--unwind stack-copy"
  elseif field(how.manifest, "string", "sampling", "copier") == "perf" then
    return remedies.how_to_get_copier(how.manifest, "only BPF can copy Python's frames in time")
  end
  return "capture for longer, as BPF cannot copy Python's frames in a new program's first moments"
end

---@type jitprof.Runtime
return {
  name = "python",
  matches = version_of,
  version = version_of,
  options = { lines = { default = false, help = "add source lines to Python frames" } },
  explain = explain,
  advise = advise,

  check = function(process)
    local _, problem = identify(process)
    return problem and explain(problem)
  end,

  mode = function(settings, options)
    if options and settings.unwind ~= "frame-pointer" then
      return "outside"
    end
    return nil
  end,
}
