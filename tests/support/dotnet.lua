-- Starts the .NET workload, tests/workloads/dotnet/Shop.cs.
local captures = require "tests.support.captures"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local nettrace = require "jitprof.native.nettrace"
local pod = require "tests.support.pod"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local dotnet = {}

-- Those whose rundown is tested.
dotnet.VERSIONS = { 8, 9, 10 }

-- The command for Shop, which prints "ready". Options: version (9), mode ("shares": 75% in
-- Shop.Ledger.Heavy and 25% in Shop.Ledger.Light), seconds (120), methods (how many more to
-- compile), argument (one that it ignores).
function dotnet.command(options)
  options = options or {}
  local version = options.version or 9
  local host = ("%s/dotnet%d/lib/dotnet/dotnet"):format(workloads.tools, version)
  t.need(fs.stat(host), ".NET " .. version)
  return {
    host,
    workloads.folder .. "/dotnet/Shop.dll",
    options.mode or "shares",
    tostring(options.seconds or 120),
    tostring(options.methods or 0),
    options.argument,
  }
end

-- Starts Shop in a container. It takes the options of `dotnet.command` and of `pod.start`.
function dotnet.pod(options)
  options = options or {}
  options.command = dotnet.command(options)
  return pod.start(options)
end

-- Captures a pod until it has run for this many samples. The rest goes to jitprof.
function dotnet.sample(started, samples, ...)
  return jitprof.sample(samples, { "dotnet", "--pid", started.pid, ... })
end

-- The same with --mode rundown.
function dotnet.rundown(started, samples, ...)
  return dotnet.sample(started, samples, "--mode", "rundown", ...)
end

-- The sorted codes of a bundle's reasons, without those that a busy machine can cause.
function dotnet.reasons(bundle)
  local codes = {}
  for _, reason in ipairs(bundle.manifest.reasons) do
    -- The runtime's own libraries have no symbols, which counts while its JIT thread is busy.
    local is_runtimes_own = reason.code == "symbols-missing"
      and reason.message:find ": lib%a*clr%a*%.so"
    if
      reason.code ~= "samples-lost"
      and reason.code ~= "cpu-unaccounted"
      and not is_runtimes_own
    then
      table.insert(codes, reason.code)
    end
  end
  table.sort(codes)
  return table.concat(codes, " ")
end

-- The rows of symbols.tsv, by column name.
function dotnet.symbols(bundle)
  local rows, columns = {}, nil
  for line in assert(fs.read(bundle.path .. "/symbols.tsv")):gmatch "[^\n]+" do
    local row, index = {}, 0
    for cell in (line .. "\t"):gmatch "([^\t]*)\t" do
      index = index + 1
      row[columns and columns[index] or index] = cell
    end
    rows[#rows + 1] = columns and row
    columns = columns or row
  end
  return rows
end

function dotnet.read_trace(path)
  local methods <close> = nettrace.new_methods()
  local file <close> = assert(fs.open(path))
  return methods:read(file)
end

-- Of the samples of the thread "worker": {samples, rooted, stubs, causes}, and `named`, which is
-- the share of those in managed methods that have a name.
function dotnet.coverage(bundle)
  local is_method, causes, named, unnamed = {}, {}, 0, 0
  for _, row in ipairs(dotnet.symbols(bundle)) do
    is_method[row.name] = row.kind == "jit"
  end
  for _, stack in ipairs(bundle:stacks()) do
    if stack.thread == "worker" then
      local root, leaf = stack.frames[1], stack.frames[#stack.frames]
      for _, frame in ipairs { root, #stack.frames > 1 and leaf or nil } do
        local cause = frame:find "^%[" and frame:gsub("%+0x%x+", ""):gsub(" under .*", "]")
        if cause then
          causes[cause] = (causes[cause] or 0) + stack.count
        end
      end
      if is_method[leaf] then
        named = named + stack.count
      elseif leaf:find "^%[[^.]" and leaf ~= "[stub]" and not leaf:find "%.so[.%d]*%+0x" then
        unnamed = unnamed + stack.count
      end
    end
  end
  local report = jitprof.run { "report", bundle.path, "--format", "json", "--limit", 1 }
  for _, thread in ipairs(json.decode(report.stdout).threads) do
    if thread.name == "worker" then
      return {
        samples = thread.samples,
        named = named / (named + unnamed),
        rooted = thread.rooted_samples / thread.samples,
        stubs = (causes["[stub]"] or 0) / thread.samples,
        causes = causes,
      }
    end
  end
end

local function is_within(ranges, address)
  for _, range in ipairs(ranges) do
    if address >= range[1] and address < range[2] then
      return true
    end
  end
end

-- A method that jitprof missed would pass for a stub, so this asks the runtime's own perf map which
-- samples are in JIT-compiled methods. Returns the share of them that is named, and their number.
function dotnet.named_against_perf_map(version, samples)
  local env = { DOTNET_PerfMapEnabled = "3" }
  local started = dotnet.pod { version = version, mode = "orders", env = env }
  local bundle, compiled, named = dotnet.sample(started, samples), {}, {}
  local map = assert(fs.read(started.tmp .. "/perf-1.map", 64 << 20))
  started.stop()
  for start, size in map:gmatch "(%x+) (%x+) [^\n]*::[^\n]*%)%[%w+%]\n" do
    table.insert(compiled, { tonumber(start, 16), tonumber(start, 16) + tonumber(size, 16) })
  end
  for _, row in ipairs(dotnet.symbols(bundle)) do
    if row.kind == "jit" then
      table.insert(
        named,
        { tonumber(row.start:match "%x+$", 16), tonumber(row["end"]:match "%x+$", 16) }
      )
    end
  end
  local all, good = 0, 0
  for leaf in
    captures.perf("script", "-G", "-F", "ip", "-i", bundle.path .. "/perf.data"):gmatch "%x+"
  do
    if is_within(compiled, tonumber(leaf, 16)) then
      all, good = all + 1, good + (is_within(named, tonumber(leaf, 16)) and 1 or 0)
    end
  end
  return good / all, all
end

return dotnet
