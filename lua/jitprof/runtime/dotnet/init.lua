-- .NET (CoreCLR): which processes run it, and the parts of a rundown.
local cgroup = require "jitprof.cgroup"
local errors = require "jitprof.errors"
local native = require "jitprof.native.dotnet"
local ports = require "jitprof.runtime.dotnet.port"
local procfs = require "jitprof.process.procfs"
local system = require "jitprof.system"
local task = require "jitprof.task"
local trace = require "jitprof.runtime.dotnet.trace"
local units = require "jitprof.units"

local dotnet = {}

local SOCKET_PREFIX = "dotnet-diagnostic-"
local LOADER, JIT, PRECOMPILED, UNLOADS = 0x8, 0x10, 0x20, 0x80
local LIST_MODULES = { keywords = LOADER, list_modules = true }
local LIST_METHODS = { keywords = LOADER, rundown = true }
local LONGEST_SOCKET_PATH = 107
-- A runtime that is older than this and has no socket will not get one.
local STARTING_SECONDS = 3
local SWITCHES = {
  "DOTNET_EnableDiagnostics",
  "COMPlus_EnableDiagnostics",
  "DOTNET_EnableDiagnostics_IPC",
  "COMPlus_EnableDiagnostics_IPC",
}

-- Besides its buffer, a trace takes up to 6 MiB of the target's memory. The rundown of .NET 8 also
-- keeps 400 bytes for each method, which even for the smallest is under this multiple of its code.
local TRACE_OVERHEAD = 8 << 20
local COSTLY_RUNDOWN_FACTOR = 5
local SMALLEST_BUFFER, LARGEST_BUFFER = 1 << 20, 256 << 20
-- Collectible assemblies that have stayed for this long are taken to stay through a rundown.
local SETTLED_SECONDS = 10
-- Others live so briefly that a list of one moment misses them.
local LOOK_SECONDS = 0.25
local RUNDOWN_SECONDS = 120

---Whether a process runs .NET, also as a single-file application.
---@param process jitprof.Process
---@return boolean
function dotnet.matches(process)
  if process:has_library "libcoreclr.so" then
    return true
  end
  local maps = process:read "maps" or ""
  -- Up to .NET 6 there is no double mapping. Such a program needs libstdc++, and maps its own file
  -- once more, as shared, for the assemblies in it.
  return maps:find("/memfd:doublemapper", 1, true) ~= nil
    or maps:find("/libstdc++.so", 1, true) ~= nil
      and maps:find(" r--s ", 1, true) ~= nil
      and dotnet.has_started(process)
end

---Finds the diagnostic socket among those that the process listens on. Its path cannot be computed:
---TMPDIR may be anywhere, and dead processes leave their sockets behind.
---@param process jitprof.Process
---@return string?
local function find_socket(process)
  local sockets = process:read "net/unix" or ""
  for _, path in ipairs(procfs.listening_paths(sockets, process:descriptors())) do
    local name = path:match "[^/]*$"
    -- A long TMPDIR cuts the name short.
    local is_named = name:sub(1, #SOCKET_PREFIX) == SOCKET_PREFIX
      or #path == LONGEST_SOCKET_PATH and SOCKET_PREFIX:sub(1, #name) == name
    if is_named then
      if path:find "^/" then
        return path
      end
      return (process:cwd() or "") .. "/" .. path
    end
  end
end

---@param process jitprof.Process
---@return jitprof.Error?
local function switched_off(process)
  local environment = "\0" .. (process:read "environ" or "")
  for _, name in ipairs(SWITCHES) do
    if environment:find("\0" .. name .. "=0+\0") then
      local message = ("%s=0 has switched the diagnostic port off"):format(name)
      return errors.new(
        "diagnostics-off",
        message,
        ("--mode outside, which needs no port; or restart it without %s"):format(name)
      )
    end
  end
end

---@param process jitprof.Process
---@return number
local function age(process)
  return (system.realtime() - process:started_at()) / 1e9
end

---Finds a process's diagnostic port and asks for its version, waiting for a runtime that is still
---starting. Otherwise returns an error with the setting to change.
---@param process jitprof.Process
---@param timeout number? seconds to wait for each answer; 10 by default
---@return jitprof.DotnetPort?
---@return jitprof.Error?
function dotnet.find_port(process, timeout)
  timeout = timeout or 10
  local found, problem
  task.poll(timeout, 0.02, function()
    local path = find_socket(process)
    found = path and ports.new(process, path, timeout)
    if found then
      problem = select(2, errors.attempt(found.identify, found))
      -- The runtime answers before it is ready for a trace.
      if not problem and not dotnet.has_started(process) then
        problem = errors.new("runtime-starting", "the runtime is still starting")
      end
      return not errors.is(problem, "runtime-starting")
    end
    problem = switched_off(process)
    return problem
      or not process:running()
      or dotnet.has_started(process) and age(process) > STARTING_SECONDS
  end)
  if found and not problem then
    return found
  elseif not process:running() then
    return nil, errors.new("ended-early", "the process ended before it could be traced")
  end
  return nil,
    problem or errors.new(
      "diagnostics-off",
      "the runtime has no diagnostic port",
      "--mode outside, which needs no port; or restart it with a writable TMPDIR of under 80 bytes"
    )
end

---The runtime's version, from the folder of a shared framework or else from the runtime's file.
---@param process jitprof.Process
---@return string?
function dotnet.version(process)
  return (process:read "maps" or ""):match "/Microsoft%.NETCore%.App/([%w.-]+)/libcoreclr%.so"
    or (native.probe(process.pid))
end

---Returns what would keep a trace from working, if anything. It changes nothing.
---@param process jitprof.Process
---@return jitprof.Error?
function dotnet.obstacle(process)
  return switched_off(process)
    or ports.lack_of_descriptors(process)
    or select(2, dotnet.safe_buffer(process))
end

---Whether the runtime has got as far as running managed code.
---@private
---@param process jitprof.Process
---@return boolean
function dotnet.has_started(process)
  for _, thread in ipairs(process:threads()) do
    if thread.name == ".NET Finalizer" then
      return true
    end
  end
  return false
end

---@param process jitprof.Process
---@return integer
local function kept_by_costly_rundown(process)
  local size, maps = 0, process:read "maps" or ""
  for from, to, path in maps:gmatch "(%x+)%-(%x+) ..x. %S+ %S+ %d+ *([^\n]*)" do
    if path == "" or path:find "^/memfd:doublemapper" then
      size = size + tonumber(to, 16) - tonumber(from, 16)
    end
  end
  return COSTLY_RUNDOWN_FACTOR * size
end

---A size for a trace's buffer, which lives in the target: a third of the memory that it can still
---take, as two traces run at once. Returns an error if even the smallest could get it killed, or
---if its limit cannot be seen.
---@param process jitprof.Process
---@param costly_rundown boolean? leave room for a rundown of .NET 8
---@param promised integer? bytes that the traces of other processes may take of the same memory
---@return integer?
---@return jitprof.Error?
function dotnet.safe_buffer(process, costly_rundown, promised)
  local memory, on_node = cgroup.of(process):memory(), system.available_memory()
  if not memory.is_known or not on_node then
    local message = "the target's memory limit cannot be seen, so a trace could get it killed"
    local remedy = "--mode outside; or take the risk with "
    return nil, errors.new("memory-tight", message, remedy .. "--buffer 64M")
  end
  local free = math.max(math.min(memory.available or on_node, on_node) - (promised or 0), 0)
  local kept = costly_rundown and kept_by_costly_rundown(process) or 0
  local buffer = math.min((free - TRACE_OVERHEAD - kept) // 3, LARGEST_BUFFER)
  if buffer >= SMALLEST_BUFFER then
    return buffer
  end
  local message = ("only %s of memory is free, so a trace could get the target killed"):format(
    units.format_size(free)
  )
  return nil,
    errors.new("memory-tight", message, "--mode outside; or take the risk with --buffer 4M")
end

-- For each capture, the bytes that the traces of each of its processes may take.
local promises = setmetatable({}, { __mode = "k" })

---Options for the traces of one process, from those of the `dotnet` recipe. Unless they give a
---buffer, it is a safe one that leaves room for the traces of the capture's other processes.
---@param capture jitprof.Capture
---@param process jitprof.Process
---@param options {buffer: integer?, timeout: number?, force_rundown: boolean?}
---@param costly_rundown boolean? leave room for a rundown of .NET 8
---@return jitprof.DotnetTraceOptions?
---@return jitprof.Error?
function dotnet.trace_options(capture, process, options, costly_rundown)
  local buffer, problem, promised = options.buffer, nil, 0
  promises[capture] = promises[capture] or {}
  for other, bytes in pairs(promises[capture]) do
    if not other:running() then
      promises[capture][other] = nil
    elseif other ~= process then
      promised = promised + bytes
    end
  end
  if not buffer then
    buffer, problem = dotnet.safe_buffer(process, costly_rundown, promised)
  end
  if not buffer then
    return nil, problem
  end
  local kept = costly_rundown and kept_by_costly_rundown(process) or 0
  promises[capture][process] = 2 * buffer + TRACE_OVERHEAD + kept
  return {
    buffer = buffer,
    timeout = options.timeout or RUNDOWN_SECONDS,
    force_rundown = options.force_rundown,
  }
end

---Raises a usage error for a size of buffer that could crash a runtime.
---@param size integer
function dotnet.check_buffer(size)
  ports.check_buffer(size)
end

---Starts a trace of the methods that are compiled and unloaded from now on, into the bundle's file
---`name`. A runtime that exits lists all its methods there. Closing it stops it.
---@param capture jitprof.Capture
---@param port jitprof.DotnetPort
---@param name string
---@param options jitprof.DotnetTraceOptions
---@return jitprof.DotnetTrace
function dotnet.follow_jit(capture, port, name, options)
  local request = { keywords = LOADER | JIT | PRECOMPILED | UNLOADS, rundown = options.rundown }
  return trace.start(capture, port, name, request, options)
end

---A rundown reads the methods of a collectible assembly even while the runtime is freeing it, which
---crashes .NET 8, 9 and 10. A list of modules alone does not, and shows such assemblies.
---@param capture jitprof.Capture
---@param port jitprof.DotnetPort
---@param options jitprof.DotnetTraceOptions
---@param watched jitprof.DotnetTrace?
---@return jitprof.Error?
local function rundown_hazard(capture, port, options, watched)
  local seen, seconds = nil, 0
  if watched then
    seen, seconds = watched:so_far()
  end
  if
    not seen or seen.collectibles_changed == 0 and (seconds < SETTLED_SECONDS or seen.lost > 0)
  then
    local name = "modules.nettrace"
    if port.process.pid ~= capture.target.pid then
      name = ("modules-%d.nettrace"):format(port.process.pid)
    end
    local session <close> = trace.start(capture, port, name, LIST_MODULES, options)
    task.sleep(math.max(LOOK_SECONDS - seconds, 0))
    session:stop()
    seen = session:so_far()
    capture:remove_file(name)
  end

  local message = "the process %s, and a rundown during an unload can crash it"
  local force = "--mode outside; or take the risk with --force-rundown"
  if seen.collectibles_changed > 0 then
    return errors.new(
      "rundown-unsafe",
      message:format "loads or unloads collectible assemblies",
      force
    )
  elseif seen.collectibles_held > 0 or seen.lost > 0 then
    local form = "capture for %d s or more, so that jitprof can see that none is unloaded; or %s"
    local remedy = form:format(SETTLED_SECONDS, force)
    return errors.new("rundown-unsafe", message:format "may unload collectible assemblies", remedy)
  end
end

---Has every loaded method listed in the bundle's file `name`. The session lasts only that long, so
---a jitprof that is killed at any other moment leaves no rundown to run for nobody. It is
---withheld from a process that may unload an assembly meanwhile, which could crash it.
---@param capture jitprof.Capture
---@param port jitprof.DotnetPort
---@param name string
---@param options jitprof.DotnetTraceOptions
---@param watched jitprof.DotnetTrace? from `follow_jit`; it shows whether assemblies come and go
---@return boolean finished false if it was withheld, or the process ended meanwhile
---@return jitprof.Error? why it was withheld
function dotnet.take_rundown(capture, port, name, options, watched)
  local hazard
  if not options.force_rundown then
    hazard = rundown_hazard(capture, port, options, watched)
  end
  if hazard or not port.process:running() then
    return false, hazard
  end
  local session <close> = trace.start(capture, port, name, LIST_METHODS, options)
  session:stop()
  return port.process:running()
end

return dotnet
