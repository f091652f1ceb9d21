local collector = require "jitprof.bolt.collector"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local host = require "tests.support.host"
local json = require "jitprof.json"
local system = require "jitprof.system"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local FREQUENCY = 4000
local EPERM, NOBODY = 1, 65534
local FAULTS = { ILL = 4, TRAP = 5, ABRT = 6, BUS = 7, FPE = 8, SEGV = 11 }

local function run(arguments)
  local result = command.run(arguments)
  t.equal(result.code, 0, result.stderr)
  return result.stdout
end

local function copy(name)
  local path = t.scratch() .. "/" .. name
  run { "cp", workloads.folder .. "/" .. name, path }
  return path
end

local function watching(path, options)
  t.need(system.uid() == 0, "root")
  local watch = collector.watch(path, options)
  t.defer(function()
    watch:close()
  end)
  t.need(watch:sees_execs() or options and options.only_followed, "fanotify")
  return watch
end

-- All samples, and those of burn's two functions, which objdump places in the file.
local function totals(counts)
  local sums = { all = 0 }
  for _, count in pairs(counts) do
    sums.all = sums.all + count
  end
  local symbols = run { "objdump", "-t", workloads.burn }
  for _, name in ipairs { "heavy", "light" } do
    local size = tonumber(symbols:match("(%x+) +" .. name .. "\n"), 16)
    local listing = run { "objdump", "-F", "--disassemble=" .. name, workloads.burn }
    local start = tonumber(listing:match("<" .. name .. "> %(File Offset: 0x(%x+)%):"), 16)
    sums[name] = 0
    for offset = start, start + size - 1 do
      sums[name] = sums[name] + (counts[offset] or 0)
    end
  end
  return sums
end

local function taken(watch)
  local counts, lost = watch:take()
  t.equal(lost, 0, "lost")
  t.equal(watch:take_problem(), nil)
  return totals(counts)
end

-- Runs a script with `path` as $0, and returns the CPU time that the shell saw its children use.
local function cpu_seconds_of(script, path)
  local output = run { "bash", "-c", script .. "; LC_ALL=C; times", path }
  local user, kernel = output:match "0m([%d.]+)s 0m([%d.]+)s\n$"
  return tonumber(user) + tonumber(kernel)
end

local function check_shares(sums)
  t.share(sums.heavy + sums.light, sums.all, { 0.97, 1 }, "heavy and light")
  t.share(sums.heavy, sums.heavy + sums.light, 0.75, "heavy")
end

local function check_accounts(watch, seconds, tolerance)
  local sums = taken(watch)
  check_shares(sums)
  t.near(sums.all / FREQUENCY / seconds, 1, tolerance, "sampled share of the CPU time")
  t.near(watch:cpu_seconds() / seconds, 1, tolerance, "measured share of the CPU time")
  t.equal(watch:process_count(), 0)
end

local function await(what, condition)
  return t.truthy(task.poll(10, 0.02, condition), what)
end

t.test("a running process is found, with its known shares, by each of two watches", function()
  local path = copy "burn"
  local burn = workloads.start { path }
  local fast, slow = watching(path), watching(path, { frequency = 1000 })
  t.equal({ fast:process_count(), slow:process_count() }, { 1, 1 })
  await("CPU time", function()
    return slow:cpu_seconds() > 0.6
  end)
  burn.stop()
  local sums = taken(slow)
  check_shares(sums)
  t.near(sums.all / slow:cpu_seconds(), 1000, 150)
  check_accounts(fast, fast:cpu_seconds(), 0.15)
  t.equal(fast:take(), {}, "a second take")
end)

t.test("restarts and runs of 50 ms are counted, and leave no descriptor open", function()
  local path = copy "burn"
  local watch = watching(path)
  local descriptors = #fs.list "/proc/self/fd"
  check_accounts(
    watch,
    cpu_seconds_of('for i in {1..20}; do "$0" --cpu-seconds 0.05; done', path),
    0.3
  )
  t.equal(#fs.list "/proc/self/fd", descriptors)
end)

t.test("forked workers and threads are counted once", function()
  for _, mode in ipairs { "children 2", "brief" } do
    local path = copy "burn"
    local watch = watching(path)
    check_accounts(watch, cpu_seconds_of('"$0" --seconds 1 ' .. mode, path), 0.3)
  end
end)

t.test("the rings are emptied between two calls", function()
  local path = copy "burn"
  local watch = watching(path, { frequency = 20000 })
  local seconds = cpu_seconds_of('"$0" --cpu-seconds 2', path)
  t.near(taken(watch).all / seconds / 20000, 1, 0.3)
end)

t.test("the file counts under any name, and another under its name does not", function()
  local path = copy "burn"
  local watch = watching(path)
  run { "ln", path, path .. "-link" }
  fs.rename(copy "burn", path)
  local other = workloads.start { path }
  task.sleep(0.1)
  t.equal({ watch:process_count(), taken(watch).all, watch:cpu_seconds() }, { 0, 0, 0 })
  other.stop()
  workloads.start { path .. "-link" }
  fs.remove(path .. "-link")
  t.equal(watch:process_count(), 1)
  await("samples", function()
    return taken(watch).heavy > 0
  end)
end)

t.test("samples in a library are left out", function()
  local path = copy "burn"
  local watch = watching(path)
  run { path, "--cpu-seconds", "0.6", "dlopen", workloads.libburn, "1" }
  t.at_most(taken(watch).all / FREQUENCY, watch:cpu_seconds() / 10)
end)

t.test("with sampling off, processes and their CPU time are still seen", function()
  local path = copy "burn"
  local watch = watching(path, { sampling = false })
  local seconds = cpu_seconds_of('for i in {1..5}; do "$0" --cpu-seconds 0.1; done', path)
  t.near(watch:cpu_seconds() / seconds, 1, 0.3)
  workloads.start { path, "children" }
  t.equal(taken(watch).all, 0)
  watch:set_sampling(true)
  await("samples", function()
    return taken(watch).heavy > 0
  end)
  watch:set_sampling(false)
  watch:take()
  local before = watch:cpu_seconds()
  await("more CPU time", function()
    return watch:cpu_seconds() > before + 0.1
  end)
  t.equal(taken(watch).all, 0)
  t.at_least(watch:process_count(), 1)
end)

t.test("a process that executes something else no longer counts, nor does its crash", function()
  local path = copy "fates"
  local watch = watching(path)
  local process = workloads.start { path, "exec", workloads.burn }
  t.equal(watch:process_count(), 1)
  process.child:signal "USR1"
  await("the exec", function()
    return process.log() == "ready\nready\n"
  end)
  t.equal(watch:process_count(), 0)
  watch:take()
  local before = watch:cpu_seconds()
  task.sleep(0.2)
  process.child:signal "SEGV"
  process.child:wait()
  task.sleep(0.1)
  t.equal({ taken(watch).all, watch:cpu_seconds(), watch:take_crashes() }, { 0, before, {} })
end)

t.test("a daemon's orphan is found", function()
  local path = copy "fates"
  local watch = watching(path)
  local parent = workloads.start({ path, "daemon" }, { ready = false })
  await("its pid", function()
    return parent.log():find "\n"
  end)
  local orphan = assert(require("jitprof.process").open(tonumber(parent.log())))
  t.defer(function()
    orphan:signal "KILL"
  end)
  await("samples", function()
    return taken(watch).all > 20
  end)
  t.equal(watch:process_count(), 1)
  orphan:signal "KILL"
  await("its end", function()
    return watch:process_count() == 0
  end)
end)

t.test("a set-user-ID program, whose exec drops all events, is sampled", function()
  local path = copy "burn"
  run { "chown", NOBODY, path }
  run { "chmod", "u+s", path }
  local watch = watching(path)
  check_accounts(watch, cpu_seconds_of('"$0" --cpu-seconds 0.6', path), 0.3)
end)

t.test("each fault is seen once, even straight after exec, and no other ending", function()
  local path = copy "fates"
  local watch = watching(path, { sampling = false })
  t.need(watch:sees_crashes(), "the kernel's process events")
  t.equal(command.run({ path, "raise", 15 }).signal, "TERM")
  t.equal(command.run({ path }).code, 2)
  t.equal(command.run({ copy "fates", "raise", FAULTS.SEGV }).signal, "SEGV")
  local expected, seen = {}, {}
  for name, number in pairs(FAULTS) do
    local child <close> = command.spawn { path, "raise", number }
    t.equal(child:wait().signal, name)
    table.insert(expected, { pid = child.pid, signal = name })
    await(name, function()
      local crashes = watch:take_crashes()
      table.move(crashes, 1, #crashes, #seen + 1, seen)
      return #crashes > 0
    end)
  end
  t.equal(seen, expected)
end)

t.test("a crash of many threads is one crash", function()
  local path = copy "burn"
  local watch = watching(path)
  t.need(watch:sees_crashes(), "the kernel's process events")
  local burn = workloads.start { path, "threads", "50" }
  burn.child:signal "ABRT"
  burn.child:wait()
  local crashes
  await("the crash", function()
    crashes = watch:take_crashes()
    return crashes[1]
  end)
  task.sleep(0.2) -- for any that should not come
  t.equal({ crashes, watch:take_crashes() }, { { { pid = burn.pid, signal = "ABRT" } }, {} })
end)

-- Runs `body` in a host of its own behind `prefix`, with `path` set, and returns what it returns.
local function elsewhere(prefix, path, body, uid)
  local script = host.script(([[
    local collector = require "jitprof.bolt.collector"
    local command = require "jitprof.command"
    local path = %q
    local function listed(counts)
      local rows = {}
      for offset, count in pairs(counts) do rows[tostring(offset)] = count end
      return rows
    end
    require("jitprof.task").main(function()
      print(require("jitprof.json").encode((function() %s end)()))
    end)
  ]]):format(path, body))
  fs.set_permissions(script, tonumber("644", 8))
  local arguments = table.move({ host.path, script }, 1, 2, #prefix + 1, prefix)
  local result = json.decode(run(uid and workloads.as_user(uid, arguments) or arguments))
  local counts = {}
  for offset, count in pairs(result.rows or {}) do
    counts[tonumber(offset)] = count
  end
  return result, totals(counts)
end

local function denying(x86_call, arm_call)
  local call = run { "uname", "-m" } == "x86_64\n" and x86_call or arm_call
  return { workloads.folder .. "/deny", EPERM, call }
end

t.test("a followed script's runs are sampled, and nobody else's", function()
  local path = copy "burn"
  local watch = watching(path, { only_followed = true })
  local script = 'sleep 0.1; "$0" --cpu-seconds 0.4; "$1" --cpu-seconds 0.3; "$0" --cpu-seconds 0.4'
  run { path, "--seconds", "0.1" }
  t.equal(taken(watch).all, 0)
  local child <close> = command.spawn(
    { "sh", "-c", script, path, workloads.burn },
    { paused = true, stdout = "null" }
  )
  watch:follow(child.pid)
  t.equal(watch:process_count(), 0)
  child:release()
  t.equal(child:wait().code, 0)
  check_accounts(watch, watch:cpu_seconds(), 0.1)
  t.raises(function()
    watch:follow(child.pid)
  end, "no-such-process")
end)

t.test("following needs no root", function()
  if tonumber(fs.read "/proc/sys/kernel/perf_event_paranoid") > 2 then
    t.skip "this kernel keeps perf_event from ordinary users"
  end
  local body = [[
    local watch <close> = collector.watch(path, { only_followed = true })
    local child = command.spawn({ path, "--cpu-seconds", 0.6 }, { paused = true, stdout = "null" })
    watch:follow(child.pid)
    child:release()
    child:wait()
    return { rows = listed(watch:take()) }
  ]]
  check_shares(select(2, elsewhere({}, copy "burn", body, NOBODY)))
end)

local WATCH_ONE_RUN = [[
  local watch <close> = collector.watch(path)
  local child = command.spawn({ path, "--seconds", 10 }, { stdout = "null" })
  require("jitprof.task").poll(10, 0.1, function() return watch:cpu_seconds() > 0.4 end)
  child:signal "KILL"
  child:wait()
  return { rows = listed(watch:take()), sees_execs = watch:sees_execs() }
]]

t.test("without fanotify, scans find a new process", function()
  t.need(system.uid() == 0, "root")
  local result, sums = elsewhere(denying(300, 262), copy "burn", WATCH_ONE_RUN)
  t.equal(result.sees_execs, false)
  check_shares(sums)
end)

t.test("a file on overlayfs is recognised", function()
  t.need(system.uid() == 0, "root")
  local lower, top = copy("burn"):match "(.*)/", t.scratch()
  local mount = [[
    mount -t tmpfs none "$1" && mkdir "$1"/{upper,work,merged} &&
    mount -t overlay none -o "lowerdir=$0,upperdir=$1/upper,workdir=$1/work,xino=off" "$1/merged" &&
    exec "${@:2}"
  ]]
  local prefix = { "unshare", "--mount", "bash", "-c", mount, lower, top }
  check_shares(select(2, elsewhere(prefix, top .. "/merged/burn", WATCH_ONE_RUN)))
end)

t.test("a denied perf_event and a bad path are refusals with a remedy", function()
  local body = [[
    local _, problem = pcall(collector.watch, path)
    return { code = problem.code, status = problem.status, remedy = problem.remedy }
  ]]
  local refusal = elsewhere(denying(298, 241), workloads.burn, body)
  t.equal({ refusal.code, refusal.status }, { "perf-event-denied", 3 })
  t.contains(refusal.remedy, "unconfined")
  for _, path in ipairs { t.scratch(), t.scratch() .. "/absent" } do
    t.raises(function()
      collector.watch(path)
    end, "binary-unreadable")
  end
end)

t.test("a process with more threads than descriptors allow is reported", function()
  t.need(system.uid() == 0, "root")
  local path = copy "burn"
  workloads.start { path, "threads", "200" }
  local body = [[
    local watch <close> = collector.watch(path)
    return { code = watch:take_problem().code, processes = watch:process_count() }
  ]]
  local limit = 400 + 4 * tonumber(run { "getconf", "_NPROCESSORS_ONLN" })
  local result = elsewhere({ "prlimit", "--nofile=" .. limit }, path, body)
  t.equal(result, { code = "too-few-descriptors", processes = 1 })
end)
