-- Kills captures with SIGKILL at random moments, recovers them, and looks for harm.
-- KILLS (200) and SEED (1) change the run.
local bench = require "tests.support.bench"
local dotnet = require "tests.support.dotnet"
local findings = require "tests.support.findings"
local fs = require "jitprof.fs"
local java = require "tests.support.java"
local jitprof = require "tests.support.jitprof"
local pod = require "tests.support.pod"
local process = require "jitprof.process"
local python = require "tests.support.python"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local KILLS = tonumber(os.getenv "KILLS" or 200)
local SEED = tonumber(os.getenv "SEED" or 1)
local SECONDS, SETTLING_SECONDS = 0.15, 3
-- Only the first attach to a JVM sends a signal, so targets are replaced often.
local KILLS_PER_TARGET = 5

local function jvm()
  local flags = { "-XX:+UseSerialGC", "-XX:-UseDynamicNumberOfCompilerThreads" }
  return pod.start { command = workloads.burn_java { flags = flags } }
end

local function allocating_jvm()
  local words = "-XX:+UseSerialGC -XX:-UseDynamicNumberOfCompilerThreads Allocates paced"
  local started = pod.start { command = java.command(21, words) }
  started.usual_log = "^ready\n[%d\n]*$" -- it prints the time as it goes
  return started
end

local function native()
  return pod.start { command = { workloads.burn } }
end

local function node()
  return pod.start { command = workloads.burn_node() }
end

local function cpython()
  return pod.start { command = python.scene(python.DEBIAN, "shares"), binds = { python.folder } }
end

local function go()
  return pod.start { command = { workloads.folder .. "/go/scenes-new", "shares" } }
end

-- The thread that "ready" starts has the process's name until it has run and named itself.
local function shop()
  local started = dotnet.pod()
  t.truthy(task.poll(30, 0.02, function()
    for _, thread in ipairs(assert(process.open(started.pid)):threads()) do
      if thread.name == ".NET SigHandler" then
        return true
      end
    end
  end))
  return started
end

local CASES = {
  { start = jvm, "hotspot", "--mode=outside" },
  { start = jvm, "hotspot", "--mode=perfmap" },
  { start = jvm, "hotspot", "--mode=agent" },
  { start = allocating_jvm, "alloc" },
  { start = jvm, "wall" },
  { start = shop, "dotnet", "--mode=outside" },
  { start = shop, "dotnet", "--mode=rundown" },
  { start = cpython, "python" },
  { start = node, "node" },
  { start = go, "auto" },
  { start = native, "native" },
}
local KILLS_PER_CASE = math.ceil(KILLS / #CASES)

-- Its threads, descriptors and temporary files, counted by name.
local function holdings(target)
  local held, running = {}, process.open(target.pid)
  local function add(what)
    held[what] = (held[what] or 0) + 1
  end
  for _, thread in ipairs(running and running:threads() or {}) do
    if not thread.name:find "^%.NET Tiered" then -- comes and goes by itself
      add("thread " .. thread.name)
    end
  end
  for _, descriptor in ipairs(running and running:descriptors() or {}) do
    -- Runtimes read their limits now and then, and .NET keeps each assembly that it loads open.
    if not descriptor.path:find "^/sys/" and not descriptor.path:find "%.dll$" then
      add("descriptor " .. descriptor.path:gsub(":%[%d+%]", ""))
    end
  end
  for _, folder in ipairs(running and { "/tmp", "/dev/shm" } or {}) do
    for name in findings.files(("/proc/%d/root%s"):format(target.pid, folder)):gmatch "%S+" do
      add("file " .. name)
    end
  end
  return held
end

local function allow_stated(target, bundle)
  if
    not target.listens and table.concat(bundle.manifest.cleanup.residue):find "attach listener"
  then
    target.listens = true
    for _, what in ipairs { "thread Attach Listener", "descriptor socket", "file .java_pid1" } do
      target.allowed[what] = (target.allowed[what] or 0) + 1
    end
  end
end

local function surplus(target)
  local found = {}
  for what, count in pairs(holdings(target)) do
    found[#found + 1] = count > (target.allowed[what] or 0) and what or nil
  end
  return found
end

local function start_capture(case, target, path)
  local line = { "run", case[1], "--pid", target.pid, "-d", SECONDS, "-o", path }
  if case[1] ~= "alloc" then
    table.move({ "-F", 999, case[2] }, 1, 3, #line + 1, line)
  end
  return jitprof.start(line)
end

local function phase_of(path)
  if not fs.stat(path) then
    return "before the folder"
  elseif fs.stat(path .. "/symbols.tsv") then
    return "sealing"
  end
  return (fs.stat(path .. "/perf.data") or { size = 0 }).size > 0 and "sampling" or "starting"
end

-- Returns the problems, each as {kind, words}.
local function examine(target, path)
  local problems = {}
  if fs.stat(path) then
    local recovered = jitprof.run { "recover", path }
    -- A folder that was cut off before it held anything stays empty.
    local verified = #fs.list(path) > 0 and jitprof.run { "verify", path }
    if recovered.code ~= 0 or verified and verified.code ~= 0 then
      local words = recovered.stderr .. (verified and verified.stdout .. verified.stderr or "")
      table.insert(problems, { "unverified", words })
    elseif verified then
      local bundle = jitprof.bundle(path)
      allow_stated(target, bundle)
      if bundle.manifest.cleanup.verified ~= true or fs.stat(path .. "/unsealed") then
        table.insert(problems, { "leftovers", "the cleanup is unfinished" })
      end
    end
  end
  task.poll(SETTLING_SECONDS, 0.05, function()
    return #surplus(target) == 0
  end)
  for _, what in ipairs(surplus(target)) do
    table.insert(problems, { what:find "^file" and "leftovers" or "harmed", what })
  end
  local running = process.open(target.pid)
  local is_quiet = target.log():find(target.usual_log or "^ready\n$")
  if not running or not running:running() or not is_quiet then
    table.insert(problems, { "harmed", "it died or printed: " .. target.log():sub(1, 200) })
  end
  return problems
end

-- A kill comes at a random time after one of these appears, so that brief phases get their share.
local MOMENTS = {
  { within = 0.1 },
  { after = "", within = 0.03 },
  { after = "", within = 0.15 },
  { after = "/perf.data", within = 0.05 },
  { after = "/perf.data", within = SECONDS + 0.15 },
  { after = "/symbols.tsv", within = 0.01 },
}

for index, case in ipairs(CASES) do
  local title = ("%s survives %d kills"):format(table.concat(case, " "), KILLS_PER_CASE)
  t.test(title, function()
    local target, tries = nil, 0
    local counts, phases, kills = { harmed = 0, leftovers = 0, unverified = 0 }, {}, 0
    while kills < KILLS_PER_CASE do
      if not target then
        target = case.start()
        target.allowed = holdings(target)
      end
      tries = tries + 1
      math.randomseed(SEED, index << 32 | tries)
      local path, moment = t.scratch() .. "/bundle", MOMENTS[math.random(#MOMENTS)]
      local delay = math.random() * moment.within
      math.randomseed() -- the names of pods must differ between runs
      local run = start_capture(case, target, path)
      task.poll(30, 0.001, function()
        return not moment.after or fs.stat(path .. moment.after)
      end)
      task.sleep(delay)
      run.signal "KILL"
      local killed, phase = run.wait().signal, phase_of(path)
      if killed then
        kills, phases[phase] = kills + 1, (phases[phase] or 0) + 1
      end
      local problems = examine(target, path)
      for _, problem in ipairs(problems) do
        counts[problem[1]] = counts[problem[1]] + 1
        bench.say("%s, in try %d (%s): %s", problem[1], tries, phase, problem[2])
      end
      if #problems > 0 or killed and kills % KILLS_PER_TARGET == 0 then
        target.stop()
        target = nil
      end
    end
    for _, phase in ipairs { "before the folder", "starting", "sampling", "sealing" } do
      bench.say("%3d killed %s", phases[phase] or 0, phase)
    end
    t.equal(counts, { harmed = 0, leftovers = 0, unverified = 0 })
  end, { timeout = 5 * KILLS })
end
