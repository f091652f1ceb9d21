-- Starts .NET programs of every version and form, and compares names with the runtime's own.
local bundles = require "jitprof.bundle"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local perf_data = require "jitprof.perf_data"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local outside = {}

outside.VERSIONS = { 6, 7, 8, 9, 10 }
outside.NAMES_SOURCE = "tests/workloads/dotnet/Names.cs"
outside.folder = workloads.folder .. "/dotnet"

-- `kind` is "dotnet" or "aspnet".
local function home(kind, version)
  local folder = ("%s/%s%d/lib/dotnet"):format(workloads.tools, kind, version)
  t.need(fs.stat(folder), ("%s %d"):format(kind, version))
  return folder
end

local function only_entry(folder)
  return folder .. "/" .. assert(fs.list(folder))[1]
end

local function run(argv)
  local result = command.run(argv)
  t.equal(result.code, 0, result.stdout .. result.stderr)
end

-- The command for the workload `name`, or for the assembly at that path.
function outside.command(version, name, ...)
  local path = name:find "/" and name or ("%s/%s.dll"):format(outside.folder, name)
  return { home(name == "Service" and "aspnet" or "dotnet", version) .. "/dotnet", path, ... }
end

-- The command with which the C# compiler builds `output`. .NET 7 runs the compiler of .NET 6.
function outside.compiler(version, output, ...)
  local sdk = only_entry(home("dotnet", version == 7 and 6 or version) .. "/sdk")
  local argv = {
    "env",
    "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1",
    "DOTNET_ROLL_FORWARD=Major",
    table.unpack(
      outside.command(version, sdk .. "/Roslyn/bincore/csc.dll", "-out:" .. output, ...)
    ),
  }
  local references = only_entry(home("dotnet", 6) .. "/packs/Microsoft.NETCore.App.Ref")
    .. "/ref/net6.0/"
  for _, name in ipairs(fs.list(references)) do
    if name:find "%.dll$" then
      argv[#argv + 1] = "-reference:" .. references .. name
    end
  end
  return table.move({ "-optimize+", "-unsafe", "-debug:portable" }, 1, 3, #argv + 1, argv)
end

-- Publishes a workload with its own runtime, in a form of Pack.cs. Returns the executable.
function outside.publish(version, name, form)
  local folder, root = t.scratch(), home("dotnet", version)
  local framework = only_entry(root .. "/shared/Microsoft.NETCore.App")
  run { "cp", "-r", framework .. "/.", ("%s/%s.dll"):format(outside.folder, name), folder }
  run { "cp", only_entry(root .. "/host/fxr") .. "/libhostfxr.so", folder }
  fs.remove(folder .. "/Microsoft.NETCore.App.deps.json")
  local config = [[{"runtimeOptions": {
    "includedFrameworks": [{"name": "Microsoft.NETCore.App", "version": "%s"}],
    "configProperties": {"System.Globalization.Invariant": true}}}]]
  fs.write(
    ("%s/%s.runtimeconfig.json"):format(folder, name),
    config:format(framework:match "[^/]*$")
  )
  local hosts = only_entry(root .. "/packs/Microsoft.NETCore.App.Host.linux-x64")
    .. "/runtimes/linux-x64/native/"
  local host = hosts .. (form == "loose" and "apphost" or "singlefilehost")
  run(outside.command(6, "Pack", form, host, folder, name))
  return folder .. (form == "loose" and "/" or "/one/") .. name
end

-- The environment in which a runtime writes its own names into `folder`: its perf map, and as it
-- exits a rundown, since the map has no precompiled methods.
local function recording_names(folder)
  return {
    DOTNET_PerfMapEnabled = "3",
    DOTNET_PerfMapJitDumpPath = folder,
    DOTNET_EnableEventPipe = "1",
    DOTNET_EventPipeConfig = "Microsoft-Windows-DotNETRuntime:0x8:4",
    DOTNET_EventPipeOutputPath = folder .. "/names.nettrace",
  }
end

-- Samples a workload and ends it. Returns the bundle, and the folder of the runtime's names.
function outside.sample_recording(version, name, samples)
  local folder = t.scratch()
  local env = recording_names(folder)
  local running = workloads.start(outside.command(version, name), { env = env })
  local bundle = jitprof.sample(samples, { "dotnet", "--pid", running.pid })
  running.child:signal "TERM"
  t.truthy(running.child:wait(60), "its end")
  return bundle, folder
end

-- The same for a whole run of the C# compiler.
function outside.capture_compiler(version)
  local folder = t.scratch()
  local argv = outside.compiler(version, folder .. "/Names.dll", outside.NAMES_SOURCE)
  local env = recording_names(folder)
  local bundle = jitprof.capture({ "dotnet", "-F", 999, "--", table.unpack(argv) }, { env = env })
  t.equal(bundle.manifest.command.exit_status, 0, bundle.stdout)
  return bundle, folder
end

function outside.perf_map_in(folder)
  for _, name in ipairs(fs.list(folder)) do
    if name:find "^perf%-%d+%.map$" then
      return folder .. "/" .. name
    end
  end
end

-- The bundle's samples with no names but those in these files.
local function named_by_runtime(bundle, files)
  local file <close> = assert(fs.open(bundle.path .. "/perf.data"))
  return (perf_data.read(file, "perf.data", files))
end

-- A sample's frames outside the kernel and native libraries, which the two sides group differently.
local function managed_frames(sample)
  local frames = {}
  for _, frame in ipairs(sample.frames) do
    local is_native = frame.kind == "native"
      or frame.kind == "kernel"
      or frame.name:find "^%[%.NET "
      or frame.name:find "^%[unknown %S+%+0x" and not frame.name:find "%.dll%+"
    if not is_native then
      frames[#frames + 1] = frame
    end
  end
  return frames
end

local function is_method(frame)
  return frame.kind == "jit" and not frame.name:find "^%["
end

local function count(counts, key, amount)
  counts[key] = (counts[key] or 0) + (amount or 1)
end

-- For some dynamic methods the runtime prints no parameters, or the addresses of their types.
local function is_same_name(name, truth)
  if truth:find "^dynamicClass%.[^(]*$" or truth:find "pMT:" then
    return name:match "^[^(]*" == truth:match "^[^(]*"
  end
  return name == truth
end

-- How a frame of jitprof's stands to the runtime's, or nil if neither sees a method. Two kinds are
-- "unchecked": a precompiled P/Invoke, which the runtime lists nowhere, and collectible code, of
-- which a bundle keeps no address. The runtime must at least have compiled a method of that name.
local function judge(frame, truth, compiled)
  if not is_method(frame) then
    local is_unnamed = frame.name == "[ambiguous]" or frame.name:find "^%[unknown"
    return (is_method(truth) or is_unnamed) and "missed" or nil
  elseif is_same_name(frame.name, truth.name) then
    return "alike"
  elseif truth.name:find "^%[unknown .*%.dll" then
    return "unchecked"
  elseif truth.name:find "^%[" and compiled[frame.name:match "^[^(]*"] then
    return "unchecked"
  end
  return "wrong"
end

-- Reads the bundle's samples with jitprof's names, and again with only those that the runtime wrote
-- into `folder`, and compares every frame of every sample. Returns `samples`, those with a managed
-- frame; `alike`, those of them with none missed or wrong; `methods`, how many were named alike;
-- `frames`, counts by verdict; and `wrong` and `missed`, counts by description.
function outside.compare(bundle, folder)
  local opened <close> = bundles.open(bundle.path)
  local ours <close> = opened:profile()
  local map = assert(outside.perf_map_in(folder))
  local mapped <close> = named_by_runtime(bundle, { map = { map } })
  local traced <close> = named_by_runtime(bundle, { nettrace = { folder .. "/names.nettrace" } })
  local compiled = {}
  for owner, name in assert(fs.read(map, 256 << 20)):gmatch " (%S+)::([^(\n]+)%(" do
    compiled[owner .. "." .. name] = owner == "dynamicClass" or owner == "Proxies.Passing"
  end

  local result = { samples = 0, alike = 0, methods = 0, frames = {}, wrong = {}, missed = {} }
  local next_mapped, next_traced, seen = mapped:each_sample(), traced:each_sample(), {}
  for sample in ours:each_sample() do
    local frames, verdicts = managed_frames(sample), {}
    local in_map, in_trace = managed_frames(next_mapped()), managed_frames(next_traced())
    if #in_map ~= #frames or #in_trace ~= #frames then
      error("the depths differ: " .. json.encode { sample.frames, in_map, in_trace })
    end
    for depth, frame in ipairs(frames) do
      local truth = in_map[depth]
      if not is_method(truth) or truth.name:find "IL_STUB_" then
        truth = in_trace[depth]
      end
      local verdict = judge(frame, truth, compiled) or "neither"
      verdicts[verdict] = true
      count(result.frames, verdict)
      if verdict == "wrong" or verdict == "missed" then
        count(result[verdict], ("%s for %s"):format(frame.name, truth.name))
      elseif verdict == "alike" and not seen[frame.name] then
        seen[frame.name] = true
        count(result, "methods")
      end
    end
    local differs = verdicts.wrong or verdicts.missed
    count(result, "samples", (verdicts.alike or differs) and 1 or 0)
    count(result, "alike", verdicts.alike and not differs and 1 or 0)
  end
  return result
end

function outside.expect_alike(compared)
  t.equal(compared.wrong, {}, "wrong names")
  t.at_least(compared.samples, 200)
  t.at_most(compared.frames.unchecked or 0, compared.frames.alike / 10, "unchecked frames")
  local label = "samples named alike, but not " .. json.encode(compared.missed):sub(1, 3000)
  t.share(compared.alike, compared.samples, { 0.995, 1 }, label)
end

-- Counts the samples of Unloading.cs that are in a generation's method, by what it is called:
-- `right`, `ambiguous`, and by description `wrong` (another method) and `other` (no method).
function outside.judge_generations(bundle)
  local result = { right = 0, ambiguous = 0, wrong = {}, other = {} }
  for _, stack in ipairs(bundle:stacks()) do
    local digits = stack.thread:match "^gen(%d+)$"
    local name = table.concat(stack.frames, ";"):match "Unloading%.Program%.Call%b();([^;]*)"
    if digits and name then
      local owner = tonumber(digits) % 4 == 0 and "dynamicClass" or "Unloading.Plugin" .. digits
      if name == ("%s.Hot%s(int)"):format(owner, digits) then
        count(result, "right", stack.count)
      elseif name == "[ambiguous]" then
        count(result, "ambiguous", stack.count)
      elseif name:find "^[^[].*%(" then
        count(result.wrong, name .. " in " .. stack.thread, stack.count)
      else
        count(result.other, name, stack.count)
      end
    end
  end
  return result
end

return outside
