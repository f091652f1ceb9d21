local cgroup = require "jitprof.cgroup"
local command = require "jitprof.command"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local host = require "tests.support.host"
local memory = require "jitprof.bolt.memory"
local optimiser = require "jitprof.bolt.optimiser"
local outcome = require "jitprof.bolt.outcome"
local system = require "jitprof.system"
local t = require "tests.support.check"
local task = require "jitprof.task"
local trial = require "jitprof.bolt.trial"
local tuning = require "jitprof.bolt.tuning"
local workloads = require "tests.support.workloads"

local PROFILE = "no_lbr cycles:\n1 main 0 10\n1 dispatch/1 0 10\n"
local SUCCEED = [[
echo 'BOLT-INFO: 3 out of 9 functions in the binary (33.3%) have non-empty execution profile'
echo bolted >"$3"
]]

local function script(path, body)
  fs.write(path, "#!/bin/sh\n" .. body .. "\n", tonumber("755", 8))
  return path
end

local function job_in(folder, bolt)
  return {
    bolt = bolt,
    input = folder .. "/in put",
    output = folder .. "/output",
    profile = folder .. "/profile",
    options = tuning.options {},
    log = folder .. "/log",
  }
end

local function real_job(profile)
  t.need(pcall(optimiser.find), "llvm-bolt")
  local job = job_in(t.scratch(), optimiser.find())
  local source = "tests/workloads/dispatch.c"
  t.equal(command.run({ "cc", "-O2", "-fPIE", "-pie", "-Wl,-q", source, "-o", job.input }).code, 0)
  fs.write(job.profile, profile)
  return job
end

--- A job whose BOLT is a stand-in shell script.
local function stand_in_job(body)
  local folder = t.scratch()
  return job_in(folder, script(folder .. "/stand-in", ("cd %s\n%s"):format(folder, body))), folder
end

local function await_pid(path)
  return t.truthy(task.poll(20, 0.01, function()
    return (fs.read(path) or ""):match "^(%d+)\n"
  end))
end

local function expect_end(pid)
  local ended = task.poll(10, 0.01, function()
    return (fs.read("/proc/" .. pid .. "/stat") or ") Z"):find "%) Z"
  end)
  t.truthy(ended, "the process ends")
end

t.test("BOLT is found in the given folder, or by Debian's names", function()
  local folder = t.scratch()
  local refusal = t.raises(function()
    optimiser.find(folder)
  end, "bolt-missing")
  t.equal(refusal.status, 3)
  script(folder .. "/llvm-bolt", "")
  t.equal(optimiser.find(folder .. "/"), folder .. "/llvm-bolt")
  t.need(fs.stat "/usr/bin/llvm-bolt-19", "Debian's bolt-19")
  t.contains(optimiser.find(), "/usr/bin/llvm-bolt")
  t.equal(optimiser.find "/usr/bin/", optimiser.find())
end)

t.test("given options replace the defaults, and address translation is always on", function()
  t.equal(
    tuning.options {},
    { "-reorder-blocks=ext-tsp", "-reorder-functions=cdsort", "-enable-bat" }
  )
  t.equal(
    tuning.options { bolt_options = { "-icf=1", "--enable-bat=0" }, update_debug_info = true },
    { "-icf=1", "-update-debug-sections", "-enable-bat" }
  )
end)

t.test("the options follow BOLT's release", function()
  local function options(release, own)
    return table.concat(tuning.options({ bolt_options = own }, { release = release }), " ")
  end
  t.contains(options(17), "-reorder-functions=hfsort+")
  t.contains(options(18), "-reorder-functions=cdsort")
  t.equal(options(16, { "-icf=1" }), "-icf=1 -enable-bat")
  t.equal(optimiser.release(script(t.scratch() .. "/mute", "exit 1")), nil)
end)

t.test("real BOLT: a function with computed gotos is skipped, and the result works", function()
  local job = real_job(PROFILE)
  t.equal({ optimiser.run(job) }, { { skipped = { "dispatch/1" }, profiled_functions = 1 } })
  t.equal(command.run { job.output, "x" }, command.run { job.input, "x" })
  t.contains(fs.read(job.output), ".note.bolt_bat")
  t.contains(fs.read(job.log), "-skip-funcs=dispatch/1")
end)

t.test("real BOLT: a profile of nothing but computed gotos gets a remedy that works", function()
  local job = real_job "no_lbr cycles:\n1 dispatch/1 0 10\n"
  local _, failure = optimiser.run(job)
  t.equal({ failure.code, (fs.stat(job.output)) }, { "nothing-to-optimise" })
  t.contains(failure.message, "dispatch/1")
  local compile = { "cc", "-O2", "-Wl,-q", "tests/workloads/dispatch.c", "-o", job.input }
  for flag in failure.remedy:gmatch " (%-%l+%-pie)" do
    table.insert(compile, flag)
  end
  t.equal(command.run(compile).code, 0)
  t.equal(optimiser.run(job), { skipped = {}, profiled_functions = 1 })
  t.equal(command.run { job.output, "x" }, command.run { job.input, "x" })
end)

t.test("real BOLT: a foreign, corrupted or empty profile gives no output", function()
  local header = "no_lbr cycles:\n"
  for _, profile in ipairs { header .. "1 other 0 9\n", header .. "1 main 0 9\njunk\n", header } do
    local job = real_job(profile)
    t.equal(select(2, optimiser.run(job)).code, "profile-stale", profile)
    t.equal(fs.list(job.log:match "(.*)/"), { "in put", "log", "profile" })
  end
end)

t.test("real BOLT: a failure quotes its complaint, and the memory limit holds", function()
  local job = real_job(PROFILE)
  job.options = { "-nonsense" }
  local _, failure = optimiser.run(job)
  t.equal(failure.code, "bolt-failed")
  t.contains(failure.message, "Unknown command line argument '-nonsense'")
  t.contains(failure.remedy, job.log)
  job.options = { "-reorder-functions=nonsense" }
  t.contains(select(2, optimiser.run(job)).message, "Cannot find option named 'nonsense'")
  job.options, job.memory_limit = tuning.options {}, 1 << 20
  t.equal({ (optimiser.run(job)), (fs.stat(job.output)) }, {})
end)

t.test("stand-in BOLT: it has the lowest priority, and words reach it as they are", function()
  local job, folder = stand_in_job('(nice; ionice; ulimit -d; echo "$5") >seen\n' .. SUCCEED)
  job.options, job.memory_limit = { "$(id); *" }, 64 << 20
  t.equal(optimiser.run(job), { skipped = {}, profiled_functions = 3 })
  t.equal(fs.read(folder .. "/seen"), "19\nidle\n65536\n$(id); *\n")
end)

t.test("stand-in BOLTs take turns, with a quarter of the available memory or less", function()
  local order, runs = t.scratch() .. "/order", {}
  local body = ("ulimit -d >>%s; sleep 0.2; echo done >>%s\n"):format(order, order)
  for index = 1, 2 do
    runs[index] = task.spawn(optimiser.run, (stand_in_job(body .. SUCCEED)))
  end
  t.truthy(runs[1]:wait() and runs[2]:wait())
  local kilobytes = t.truthy(fs.read(order):match "^(%d+)\ndone\n%d+\ndone\n$")
  t.truthy(tonumber(kilobytes) <= fs.read("/proc/meminfo"):match "MemTotal:%s*(%d+)" / 4)
end)

t.test(
  "the allowance follows the tighter of host and cgroup, and an unknown one is none",
  function()
    local available_memory, of = system.available_memory, cgroup.of
    t.defer(function()
      system.available_memory, cgroup.of = available_memory, of
    end)
    local function allowance(on_host, in_group, is_known)
      function system.available_memory()
        return on_host
      end
      function cgroup.of()
        local stand_in = {}
        function stand_in.memory()
          return { available = in_group, is_known = is_known }
        end
        return stand_in
      end
      local bytes, failure = errors.attempt(memory.allowance)
      return bytes or failure.code
    end
    t.equal(
      { allowance(400 << 20, nil, true), allowance(8 << 30, 1 << 30, true) },
      { 100 << 20, 256 << 20 }
    )
    t.equal(
      { allowance(nil, 1 << 30, true), allowance(8 << 30) },
      { "memory-unknown", "memory-unknown" }
    )
    t.equal(memory.blind_allowance(), 512 << 20)
  end
)

t.test("stand-in BOLT: skipping ends when it names a function again", function()
  local job, folder = stand_in_job [[
echo "$9" >>runs; echo late >"$3"
[ -z "$9" ] && name='a$b/1(*2)' || name=c
echo "BOLT-ERROR: no address in function $name. Consider adding this function to --skip-funcs=" >&2
exit 1]]
  job.options = { "-a", "-b", "-c", "-d" }
  t.equal(select(2, optimiser.run(job)).code, "bolt-failed")
  t.equal(fs.read(folder .. "/runs"), "\n-skip-funcs=a\\$b/1\n-skip-funcs=a\\$b/1,c\n")
  t.equal(fs.list(folder), { "log", "runs", "stand-in" })
end)

t.test("stand-in BOLT: its own words are quoted, however it fails", function()
  local crash = "echo PLEASE submit a bug report; echo Stack dump:; "
  for body, expected in pairs {
    ["echo BOLT-ERROR: one; echo BOLT-ERROR: two; echo bye; exit 1"] = "one ... BOLT-ERROR: two",
    ["echo 'x: Assertion A failed.'; " .. crash .. "kill -ABRT $$"] = "Assertion A failed",
    ["echo BOLT-INFO: folding; " .. crash .. "kill -SEGV $$"] = "BOLT-INFO: folding",
    ["echo no such library; exit 127"] = "no such library",
  } do
    t.contains(select(2, optimiser.run((stand_in_job("ulimit -c 0; " .. body)))).message, expected)
  end
end)

t.test("stand-in BOLT: one that complains without end is stopped, and not tried again", function()
  local _, failure = optimiser.run((stand_in_job "exec yes BOLT-ERROR: bad abbreviation"))
  t.equal(failure.code, "bolt-failed")
  t.contains(failure.message, "bad abbreviation")
end)

t.test("a BOLT that is out of time is tried again only if it lacked the CPU", function()
  local function failure_after(cpu_seconds)
    local ending = { signal = "KILL", cpu_seconds = cpu_seconds }
    local run = { ending = ending, stopped_for = "time", seconds = 3600, complaints = 0 }
    outcome.read_line(run, "BOLT-INFO: folding")
    return outcome.failure(job_in "/none", run, {})
  end
  t.equal({ failure_after(3500).code, failure_after(9).code }, { "bolt-failed", "bolt-timeout" })
  t.contains(failure_after(3500).message, "BOLT-INFO: folding")
end)

t.test("stand-in BOLT: status 0 alone is not trusted", function()
  for _, body in ipairs { 'echo bolted >"$3"', SUCCEED .. 'rm "$3"' } do
    t.equal(select(2, optimiser.run((stand_in_job(body)))).code, "bolt-failed")
  end
end)

t.test("stand-in BOLT: a lack of memory or disk is told from a failure of its own", function()
  for body, code in pairs {
    ["kill -KILL $$"] = "bolt-interrupted",
    ["echo LLVM ERROR: pthread_create failed; kill -ABRT $$"] = "bolt-interrupted",
    ["echo LLVM ERROR: out of memory; exit 1"] = "bolt-interrupted",
    ["echo BOLT-ERROR: No space left on device; exit 1"] = "bolt-interrupted",
    ["echo BOLT-ERROR: bad relocation; exit 1"] = "bolt-failed",
  } do
    t.equal(select(2, optimiser.run((stand_in_job(body)))).code, code, body)
  end
end)

t.test("stand-in BOLT: the log is bounded, and what comes past the limit still counts", function()
  local job = stand_in_job("yes chatter | head -n 30000\n" .. SUCCEED)
  job.log_limit = 4096
  t.equal(optimiser.run(job).profiled_functions, 3)
  t.near(fs.stat(job.log).size, 4090, 6)
  t.contains(fs.read(job.log), "reached its limit")
end)

t.test("stand-in BOLT: a timeout or cancellation leaves no process and no output", function()
  local hang = 'echo half >"$3"; yes >&2 & echo $! >pid; wait'
  local job, folder = stand_in_job(hang)
  job.seconds = 1
  t.equal(select(2, optimiser.run(job)).code, "bolt-timeout")
  -- On a busy machine, the time can be over before the stand-in has started its child.
  local started = (fs.read(folder .. "/pid") or ""):match "^(%d+)\n"
  if started then
    expect_end(started)
  end
  fs.remove(folder .. "/pid")
  t.equal(fs.list(folder), { "log", "stand-in" })

  job, folder = stand_in_job(hang)
  local running = task.spawn(optimiser.run, job)
  local pid = await_pid(folder .. "/pid")
  running:close()
  expect_end(pid)
  t.equal(fs.list(folder), { "log", "pid", "stand-in" })
end)

t.test("stand-in BOLT: it dies when jitprof is killed", function()
  local job, folder = stand_in_job "echo $$ >pid; exec sleep 60"
  local source = [[require("jitprof.task").main(require("jitprof.bolt.optimiser").run, {
    bolt = %q, log = %q, output = %q, input = "", profile = "", options = {} })]]
  local child <close> = command.spawn(
    { host.path, host.script(source:format(job.bolt, job.log, job.output)) },
    { tied = true }
  )
  local pid = await_pid(folder .. "/pid")
  child:signal "KILL"
  child:wait()
  expect_end(pid)
end)

--- A folder that holds only the program `srv`, and a candidate elsewhere.
local function trial_files(original, candidate)
  local folder = t.scratch()
  return script(folder .. "/srv", original), script(t.scratch() .. "/new", candidate), folder
end

t.test("verify runs the candidate, however the command refers to it", function()
  local binary, candidate, folder = trial_files("exit 1", "exit 0")
  local link = t.scratch() .. "/link"
  command.run { "ln", "-s", binary, link }
  for _, words in ipairs {
    { "{}" },
    { binary },
    { "env", link },
    { "sh", "-c", "{} --check" },
    { "sh", "-c", '"$JITPROF_BINARY"' },
    { "sh", "-c", "{} && ! " .. binary },
  } do
    t.equal(trial.verify(words, binary, candidate), nil, words[#words])
  end
  t.equal(fs.list(folder), { "srv" })
end)

t.test("a tried file is hidden beside the binary, with its owner and no privileges", function()
  t.need(system.uid() == 0, "root")
  local binary, candidate, folder = trial_files("", "")
  command.run { "chown", "1234:4321", binary }
  fs.set_permissions(binary, tonumber("4751", 8))
  t.equal(command.run({ workloads.program "setcap", "cap_net_raw+ep", binary }).code, 0)
  local seen = t.scratch() .. "/seen"
  local look = '(stat -c "%u:%g %a %n" "$1"; "$2" "$1") >"$3"'
  local words = { "sh", "-c", look, "sh", "{}", workloads.program "getcap", seen }
  t.equal(trial.verify(words, binary, candidate), nil)
  t.equal(fs.read(seen):match "^(.*%-)%x+\n$", "1234:4321 751 " .. folder .. "/.srv.jitprof-")
end)

t.test("verify says how the command failed", function()
  for expected, case in pairs {
    ["exited with status 3: wrong sum"] = { "{}", "echo wrong sum >&2; exit 3" },
    ["was killed by SIGKILL"] = { "{}", "kill -KILL $$" },
    ["was not done after 0.2 s"] = { "{}", "sleep 60", 0.2 },
    ["did not start"] = { "jitprof-absent", "" },
  } do
    local binary, candidate, folder = trial_files("", case[2])
    local failure = trial.verify({ case[1] }, binary, candidate, { seconds = case[3] })
    t.equal(failure.code, expected:find "^exited" and "verify-failed" or "trial-interrupted")
    t.contains(failure.message, expected)
    t.equal(fs.list(folder), { "srv" })
  end
end)

t.test("the benchmark interleaves, and goes by CPU time with that of children", function()
  local order = t.scratch() .. "/order"
  local busy = "printf b >>" .. order .. "; (i=0; while [ $i -lt 40000 ]; do i=$((i+1)); done); :"
  local slow, idle, folder = trial_files(busy, "printf i >>" .. order .. "; sleep 0.1")
  t.at_least(trial.benchmark({ slow }, slow, slow, idle).percent, 50)
  t.equal(fs.read(order), "ibbiibbiib")
  t.equal(select(2, trial.benchmark({ "{}" }, slow, idle, slow)).code, "not-faster")
  local _, failure = trial.benchmark({ "{}" }, slow, slow, "/bin/false")
  t.equal(failure.code, "benchmark-failed")
  t.contains(failure.message, "with the optimised binary")
  t.equal(fs.list(folder), { "srv" })
end)
