-- A warm JVM that compiles one module again and again, and async-profiler as a peer on it.
local bench = require "tests.support.bench"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local javac = require "tests.support.javac"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local recompile = {}

local JDK, MODULE, THREAD = 21, "java.net.http", "recompile"
local WARMING_SECONDS = bench.setting("BENCH_WARMUP", 40)
-- No window pays for growing the heap, and no compiler thread takes its CPU time away with it.
local FLAGS =
  { "-Xms1g", "-Xmx1g", "-XX:+AlwaysPreTouch", "-XX:-UseDynamicNumberOfCompilerThreads" }

local function cpu_seconds(pid)
  return tonumber(command.run({ workloads.folder .. "/cpu_time", pid }).stdout) / 1e9
end

-- The CPU seconds of the compiling thread, and of the JIT compilers and the collector together.
local function thread_seconds(pid)
  local compiling, housekeeping = 0, 0
  for _, thread in ipairs(assert(fs.list(("/proc/%d/task"):format(pid)))) do
    local folder = ("/proc/%d/task/%s/"):format(pid, thread)
    local name = fs.read(folder .. "comm") or ""
    local seconds = (fs.read(folder .. "schedstat") or "0"):match "%d+" / 1e9
    if name == THREAD .. "\n" then
      compiling = seconds
    elseif name:find "^C%d Compiler" or name:find "^G[1C] " or name:find "^VM Thread" then
      housekeeping = housekeeping + seconds
    end
  end
  return compiling, housekeeping
end

local function main_class(is_timed)
  if not is_timed then
    return { "-cp", workloads.folder, "Recompile" }
  end
  local words = {}
  for package in ("code file main util"):gmatch "%a+" do
    table.insert(words, "--add-exports")
    table.insert(words, ("jdk.compiler/com.sun.tools.javac.%s=ALL-UNNAMED"):format(package))
  end
  table.insert(words, "tests/workloads/timed/TimedJavac.java")
  return words
end

-- Returns {pid, during(fn)}. The JVM compiles only while `fn` runs, and to the end of that
-- compilation. `during` adds to what `fn` returns: `compilations`, `elapsed`, `jvm_cpu` and, of
-- that, `compiling_cpu` and `other_cpu`, which leaves out the JIT compilers and the collector.
-- With `is_timed` it adds `interrupted`, the share of `compiling_cpu` that interruptions took.
function recompile.start(is_timed)
  local argv, main = { workloads.java(JDK), table.unpack(FLAGS) }, main_class(is_timed)
  table.move(main, 1, #main, #argv + 1, argv)
  local compiling = javac.command(JDK, MODULE)
  table.move(compiling, 2, #compiling, #argv + 1, argv)
  local log = t.scratch() .. "/log"
  local stderr <close> = assert(fs.open(log, "a"))
  local child = command.spawn(argv, { stdin = "pipe", stdout = "pipe", stderr = stderr })
  t.defer(function()
    child:signal "TERM"
    child:wait(20)
    child:close()
  end)
  local jvm = { pid = child.pid }

  function jvm.during(fn)
    local before, start = cpu_seconds(jvm.pid), task.now()
    local compiling_before, housekeeping_before = thread_seconds(jvm.pid)
    child.stdin:write "+"
    local result = fn() or {}
    child.stdin:write "-"
    local answer = child.stdout:read_line(120) or error("javac failed: " .. fs.read(log))
    local watched, taken = answer:match " (%d+) (%-?%d+)$"
    result.compilations = tonumber(answer:match "^%d+")
    result.interrupted = watched and taken / watched
    result.elapsed, result.jvm_cpu = (task.now() - start) / 1e9, cpu_seconds(jvm.pid) - before
    local compiling_after, housekeeping_after = thread_seconds(jvm.pid)
    result.compiling_cpu = compiling_after - compiling_before
    result.other_cpu = result.jvm_cpu
      - result.compiling_cpu
      - (housekeeping_after - housekeeping_before)
    return result
  end

  jvm.during(function()
    task.sleep(WARMING_SECONDS)
  end)
  return jvm
end

local function is_compiling(stack)
  for _, frame in ipairs(stack.frames) do
    if frame:find "^com%.sun%.tools%.javac%.main%.JavaCompiler%.compile" then
      return true
    end
  end
end

local function expect_names(tool, stacks)
  local all, named = 0, 0
  for _, stack in ipairs(stacks) do
    all, named = all + stack.count, named + (is_compiling(stack) and stack.count or 0)
  end
  t.at_least(named / all, 0.8, tool .. "'s share of stacks with JavaCompiler.compile")
end

-- Each of these two profiles the JVM and returns the tool's cost, with `read()`. That checks the
-- names, sets `samples` and gives the compiling thread's stacks; call it after `during`.

function recompile.with_jitprof(jvm, frequency, seconds)
  local cost = bench.capture("hotspot", "--pid", jvm.pid, "-F", frequency, "-d", seconds)
  function cost.read()
    t.equal(cost.bundle.manifest.event, "cpu-clock")
    local report = jitprof.run { "report", cost.bundle.path, "--format", "json", "--limit", 1 }
    for _, thread in ipairs(json.decode(report.stdout).threads) do
      cost.rooted = thread.name == THREAD and thread.rooted_samples / thread.samples or cost.rooted
    end
    local stacks = {}
    for _, stack in ipairs(cost.bundle:stacks()) do
      if stack.thread == THREAD then
        stacks[#stacks + 1] = stack
      end
    end
    expect_names("jitprof", stacks)
    return stacks
  end
  return cost
end

function recompile.with_async_profiler(jvm, frequency, seconds)
  local path, interval = t.scratch() .. "/collapsed", 1000000000 // frequency
  local argv = { recompile.asprof(), "-e", "cpu-clock", "-i", interval, "-d", seconds }
  local output = { "--threads", "--ann", "-o", "collapsed", "-f", path, jvm.pid }
  local cost = bench.measure(table.move(output, 1, #output, #argv + 1, argv))
  function cost.read()
    local stacks = {}
    cost.samples = 0
    for line in assert(fs.read(path, 1 << 30)):gmatch "[^\n]+" do
      local chain, count = line:match "^(.*) (%d+)$"
      cost.samples = cost.samples + tonumber(count)
      if chain:find("^%[" .. THREAD .. " tid=") then
        local stack = { frames = {}, count = tonumber(count) }
        for frame in chain:gmatch ";([^;]+)" do
          table.insert(stack.frames, (frame:gsub("/", ".")))
        end
        table.insert(stacks, stack)
      end
    end
    expect_names("async-profiler", stacks)
    return stacks
  end
  return cost
end

function recompile.asprof()
  local path = os.getenv "ASPROF" or ""
  if path == "" then
    t.skip "needs async-profiler: set ASPROF to the path of its asprof"
  end
  return assert(command.find(path), "ASPROF names no program: " .. path)
end

return recompile
