-- slow
-- What a rundown does to a .NET process, and how it copes with what the process does.
local captures = require "tests.support.captures"
local cgroup = require "jitprof.cgroup"
local client = require "jitprof.dotnet"
local command = require "jitprof.command"
local dotnet = require "tests.support.dotnet"
local findings = require "tests.support.findings"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local pod = require "tests.support.pod"
local process = require "jitprof.process"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local SECRET = "password=correct-horse"

local function brief_capture(started, ...)
  return jitprof.sample(200, { "dotnet", "--mode=rundown", "--pid", started.pid, "-F", 2999, ... })
end

-- A round of Settle can last as long as a sampling period, so either callee may get all samples.
local function expect_names(bundle)
  local folded = bundle:folded():gsub("Ledger%.Light", "Ledger.Heavy")
  t.contains(folded, "Shop.Ledger.Settle(int);Shop.Ledger.Heavy(int)")
end

-- The runtime's compiler thread comes and goes by itself, and it holds every assembly open.
local function holdings(target)
  local held = {}
  for _, thread in ipairs(target:threads()) do
    held[#held + 1] = not thread.name:find "^%.NET Tiered" and thread.name or nil
  end
  for _, descriptor in ipairs(target:descriptors()) do
    held[#held + 1] = not descriptor.path:find "%.dll$" and descriptor.path or nil
  end
  table.sort(held)
  return held
end

-- A new thread has the process's name until it has run and given itself its own.
local function settled_holdings(target)
  return t.truthy(task.poll(30, 0.02, function()
    local held = holdings(target)
    return not table.concat(held, " "):find "dotnet dotnet" and held
  end))
end

local function expect_holdings(target, before)
  local now
  task.poll(30, 0.02, function()
    now = table.concat(holdings(target), " ")
    return now == table.concat(before, " ")
  end)
  t.equal(now, table.concat(before, " "))
end

-- Starts a long capture, and returns it and its folder once samples have reached the disk.
local function capture_under_way(started, ...)
  local path = t.scratch() .. "/bundle"
  local run = jitprof.start {
    "run",
    "dotnet",
    "--mode=rundown",
    "--pid",
    started.pid,
    "-F",
    499,
    "-o",
    path,
    ...,
  }
  t.truthy(task.poll(30, 0.02, function()
    return (fs.stat(path .. "/perf.data") or { size = 0 }).size > 20000
  end))
  return run, path
end

local function finished(run, path)
  local result = run.wait()
  t.equal(result.code, 0, result.stderr)
  return jitprof.bundle(path)
end

-- The command line, and the folders in which the workload and the runtime's library were built.
local function expect_no_secret(path)
  local all = command.run { "sh", "-c", 'find "$0" -type f -exec zcat -f {} +', path }
  local text = all.stdout:gsub("%z", "")
  t.contains(text, "manifest")
  for _, secret in ipairs { SECRET, "secret-project", "/artifacts/obj/" } do
    t.equal(text:find(secret, 1, true), nil, secret)
  end
  return text
end

for title, folder in pairs {
  ["that cuts the socket's name short"] = "/tmp/" .. ("d"):rep(83),
  ["that is relative, with a space"] = "my sockets",
} do
  t.test("the port is found in a TMPDIR " .. title, function()
    local script = 'mkdir "$TMPDIR" && exec "$@"'
    local argv = { "sh", "-c", script, "sh", table.unpack(dotnet.command()) }
    expect_names(brief_capture(pod.start { command = argv, env = { TMPDIR = folder } }))
  end)
end

t.test("the socket of a dead process, and that of a neighbour, are passed over", function()
  local started = dotnet.pod { mode = "light" }
  local function neighbour()
    local found =
      assert(process.open(started.exec(dotnet.command { version = 10, mode = "light" })))
    t.equal(assert(client.find_port(found)).major, 10)
    return found
  end
  local dead = neighbour()
  dead:signal "KILL"
  dead:wait_exit(5)
  neighbour()
  t.equal(select(2, findings.files(started.tmp):gsub("dotnet%-diagnostic", "")), 3)
  t.equal(assert(client.find_port(assert(process.open(started.pid)))).major, 9)
  expect_names(brief_capture(started))
end)

t.test("a buffer that would crash the runtime is refused before anything is sent", function()
  local started = dotnet.pod { mode = "light" }
  local target = assert(process.open(started.pid))
  local port = assert(client.find_port(target))
  for _, size in ipairs { 0, -1, (1 << 20) - 1, 1 << 52, 1.5, "64M", false } do
    t.raises(function()
      port:start_trace { keywords = 0x18, buffer = size }
    end, "bad-value")
  end
  for _, size in ipairs { "0", "512K", "4G" } do
    local output = t.scratch() .. "/bundle"
    local result = jitprof.run {
      "run",
      "dotnet",
      "--mode=rundown",
      "--pid",
      started.pid,
      "--buffer",
      size,
      "-o",
      output,
    }
    t.equal(result.code, 2, result.stderr)
    t.contains(result.stderr, "buffer")
  end
  expect_names(brief_capture(started, "--buffer", "2047M"))
end)

for _, version in ipairs(dotnet.VERSIONS) do
  t.test(
    (".NET %d survives traces at the first moment that it may get one"):format(version),
    function()
      local started = pod.start { command = { "sh", "-c", "echo ready; exec sleep 100" } }
      for _ = 1, 3 do
        -- The pause lets the search begin before the runtime does.
        local shop = dotnet.command { version = version, mode = "light" }
        local argv = { "sh", "-c", 'sleep 0.1; exec "$@"', "sh", table.unpack(shop) }
        local target, log = assert(process.open(started.exec(argv))), started.log()
        local port = assert(client.find_port(target))
        t.equal(port.major, version)
        local stream <close>, id =
          port:start_trace { keywords = 0x98, buffer = 8 << 20, rundown = true }
        local reader <close> = task.spawn(function()
          repeat
          until not stream:read(20)
        end)
        port:stop_trace(id)
        reader:wait()
        task.poll(20, 0.02, function()
          return started.log() ~= log or not target:running()
        end)
        t.equal(started.log(), log .. "ready\n")
        target:signal "KILL"
      end
    end
  )

  t.test(
    (".NET %d is as it was after kill -9 and recover, and its secrets stay out"):format(version),
    function()
      local started = dotnet.pod { version = version, argument = SECRET }
      local target = assert(process.open(started.pid))
      local before = settled_holdings(target)
      local run, path = capture_under_way(started)
      t.at_least(#holdings(target), #before + 2, "a trace's thread and socket")
      run.signal "KILL"
      run.wait()
      t.equal(jitprof.run({ "recover", path }).code, 0)
      expect_holdings(target, before)
      local bundle = jitprof.bundle(path)
      t.equal(bundle.manifest.cleanup.verified, true)
      expect_no_secret(path)
      if version > 8 then
        expect_names(bundle)
      end

      for _, whole in ipairs { brief_capture(started), brief_capture(started, "--redact") } do
        t.contains(expect_no_secret(whole.path), "_/Shop.pdb")
        t.equal(dotnet.read_trace(whole.path .. "/symbols.nettrace").ended, true)
        expect_names(whole)
      end
      expect_holdings(target, before)
    end
  )
end

t.test("the bundle of a command holds none of its secrets", function()
  local argv = dotnet.command { seconds = 0.3, argument = SECRET }
  expect_no_secret(jitprof.capture({ "dotnet", "--mode=rundown", "--", table.unpack(argv) }).path)
end)

-- The folder of a jitprof that was killed just before the runtime's answer.
local function killed_before_the_id(started)
  local run, path = capture_under_way(started)
  run.signal "KILL"
  run.wait()
  local log = path .. "/unsealed/log.jsonl"
  local before, count = assert(fs.read(log)):gsub('[^\n]*"session"[^\n]*\n', "", 1)
  t.equal(count, 1)
  fs.write(log, before)
  return path
end

t.test("a trace whose id never arrived does not count as stopped while any trace runs", function()
  local started = dotnet.pod { mode = "light" }
  local path = killed_before_the_id(started)
  capture_under_way(started, "-d", 100)
  jitprof.run { "recover", path }
  local manifest = jitprof.bundle(path).manifest
  t.equal(manifest.cleanup.verified, false)
  t.truthy(findings.find(manifest.reasons, "cleanup-failed"))
end)

for _, version in ipairs(dotnet.VERSIONS) do
  t.test((".NET %d: a trace whose id never arrived is ended"):format(version), function()
    local started = dotnet.pod { version = version, mode = "light" }
    local target = assert(process.open(started.pid))
    local before = settled_holdings(target)
    local path = killed_before_the_id(started)
    t.equal(jitprof.run({ "recover", path }).code, 0)
    t.equal(jitprof.bundle(path).manifest.cleanup.verified, true)
    expect_holdings(target, before)
  end)
end

t.test("recover is harmless after the runtime has noticed that its reader is gone", function()
  local started = dotnet.pod { mode = "churn" }
  local target = assert(process.open(started.pid))
  local function sockets()
    return select(2, table.concat(holdings(target)):gsub("socket:", ""))
  end
  local before = sockets()
  local run, path = capture_under_way(started)
  run.signal "KILL"
  run.wait()
  task.sleep(0.5)
  t.equal(jitprof.run({ "recover", path }).code, 0)
  t.truthy(task.poll(30, 0.02, function()
    return sockets() == before
  end))
  t.equal(dotnet.reasons(brief_capture(started)), "rundown-unsafe")
end)

t.test("20 captures in a row leave the threads and descriptors that it had", function()
  local started = dotnet.pod { mode = "light" }
  local target = assert(process.open(started.pid))
  local before = settled_holdings(target)
  for _ = 1, 20 do
    local bundle = jitprof.capture { "dotnet", "--mode=rundown", "--pid", started.pid, "-d", 0.02 }
    t.equal(bundle.manifest.sampling.all_methods_known, true, bundle.stderr)
  end
  expect_holdings(target, before)
end)

t.test("the names of a target that is killed survive, as do its samples", function()
  local started = dotnet.pod { argument = SECRET }
  local run, path = capture_under_way(started)
  assert(process.open(started.pid)):signal "KILL"
  local bundle = finished(run, path)
  t.equal(dotnet.reasons(bundle), "target-exited trace-cut-off")
  expect_no_secret(path)
  bundle:expect_total("Shop.Ledger.Settle", { 0.85, 1 })
  captures.expect_accounted(bundle.manifest, 0.15)
end)

for _, version in ipairs { 8, 10 } do
  t.test(
    ("a .NET %d target that exits costs no samples and keeps its names"):format(version),
    function()
      local started = dotnet.pod { version = version, seconds = 3 }
      local bundle =
        jitprof.capture { "dotnet", "--mode=rundown", "--pid", started.pid, "-F", 499, "-d", 60 }
      t.equal(bundle.manifest.ending, "exit")
      captures.expect_accounted(bundle.manifest, 0.15)
      bundle:expect_total("Shop.Ledger.Settle", { 0.85, 1 })
    end
  )
end

t.test("a target that is stopped hangs nothing, and goes on as it was", function()
  local started = dotnet.pod()
  local target = assert(process.open(started.pid))
  local before = settled_holdings(target)
  local run, path = capture_under_way(started)
  target:signal "STOP"
  t.truthy(task.poll(30, 0.02, function()
    return fs.read(target:directory() .. "/stat"):find "%) T "
  end))
  run.signal "INT"
  local bundle = finished(run, path)
  t.contains(findings.find(bundle.manifest.reasons, "target-stopped").remedy, "kill -CONT")
  bundle:expect_total("Shop.Ledger.Settle", { 0.85, 1 })
  bundle = jitprof.capture { "dotnet", "--mode=rundown", "--pid", started.pid, "-d", 0.2 }
  t.equal(dotnet.reasons(bundle), "target-stopped")
  target:signal "CONT"
  expect_holdings(target, before)
  expect_names(brief_capture(started))
end)

-- Lowers the container's limit until only `free` bytes are left, and returns its cgroup.
local function squeeze(started, free)
  local group = cgroup.of(assert(process.open(started.pid)))
  local folder, memory = group:directory "memory", group:memory()
  local file = fs.stat(folder .. "/memory.max") and "/memory.max" or "/memory.limit_in_bytes"
  fs.write(folder .. file, tostring(memory.limit - memory.available + free))
  return group
end

for _, version in ipairs { 8, 9 } do
  t.test((".NET %d is not killed under tight memory and CPU limits"):format(version), function()
    local started = dotnet.pod {
      version = version,
      mode = "light",
      methods = 30000,
      memory = 512 << 20,
      cpu_quota = 50000,
    }
    local group = squeeze(started, 14 << 20)
    -- Either a small buffer, or none where the rundown itself would not fit.
    t.contains(
      dotnet.reasons(brief_capture(started)),
      version == 8 and "memory-tight" or "trace-gapped"
    )
    squeeze(started, 5 << 20)
    t.contains(dotnet.reasons(brief_capture(started)), "memory-tight")
    squeeze(started, 70 << 20)
    local bundle = brief_capture(started)
    t.equal(dotnet.reasons(bundle), "")
    expect_names(bundle)
    t.equal(group:memory().oom_kills, 0)
    t.truthy(process.open(started.pid):running())
  end)
end

t.test(
  "a target whose memory limit cannot be seen gets no trace, unless a buffer is given",
  function()
    local started = dotnet.pod { mode = "light", memory = 512 << 20 }
    local function blind_capture(...)
      local path = t.scratch() .. "/bundle"
      local script = 'umount -R /sys/fs/cgroup && exec "$@"'
      local run = {
        jitprof.path,
        "run",
        "dotnet",
        "--mode=rundown",
        "--pid",
        tostring(started.pid),
        "-F",
        "499",
        "-d",
        "0.3",
        "-o",
        path,
        ...,
      }
      local result =
        command.run { "unshare", "--mount", "sh", "-c", script, "sh", table.unpack(run) }
      t.equal(result.code, 0, result.stderr)
      return jitprof.bundle(path)
    end
    local bundle = blind_capture()
    t.contains(findings.find(bundle.manifest.reasons, "memory-tight").remedy, "--buffer 64M")
    t.lacks(findings.files(bundle.path), ".nettrace")
    t.equal(bundle.manifest.cleanup.actions, {})
    expect_names(blind_capture("--buffer", "64M"))
  end
)

t.test("only --mode rundown and its options reach for the port", function()
  local started = dotnet.pod { mode = "light" }
  local function is_traced(...)
    local bundle =
      jitprof.capture { select(1, ...), "--pid", started.pid, "-d", 0.1, select(2, ...) }
    local has_traces = findings.files(bundle.path):find "%.nettrace" ~= nil
    t.equal(bundle.manifest.cleanup.actions[1] ~= nil, has_traces)
    return has_traces
  end
  t.equal({ is_traced "dotnet", is_traced "auto", is_traced "offcpu" }, { false, false, false })
  t.truthy(is_traced("auto", "--mode=rundown"))
  local options = "--no-rundown --early-rundown --no-late-rundown --force-rundown --buffer=16M "
    .. "--timeout=2m --redact"
  for option in options:gmatch "%S+" do
    t.truthy(is_traced("dotnet", option), option)
    local output = t.scratch() .. "/bundle"
    local result =
      jitprof.run { "run", "dotnet", "--pid", started.pid, "-o", output, "--mode=outside", option }
    t.equal(result.code, 2, result.stderr)
    t.contains(result.stderr, option:match "[^=]*")
  end
end)

-- Starts Habits.cs, which takes all its descriptors but `spare` when `hoard()` is called, and
-- returns from Main on `expect_exit()`. With tiers, such a process can abort by itself.
local function hoarder(spare)
  local host = dotnet.command()[1]
  local script = 'ulimit -n 256 && exec "$@"'
  local habits = workloads.folder .. "/dotnet/Habits.dll"
  local started = pod.start {
    command = { "sh", "-c", script, "sh", host, habits, "hoard", tostring(spare) },
    env = { DOTNET_TieredCompilation = "0" },
  }
  local target = assert(process.open(started.pid))
  local function hoard()
    fs.write(target:directory() .. "/root/tmp/hoard", "")
    t.truthy(task.poll(30, 0.02, function()
      return started.log():find "full"
    end))
  end
  local function expect_exit()
    fs.write(target:directory() .. "/root/tmp/go", "")
    t.truthy(target:wait_exit(30), "its exit")
  end
  return started, hoard, expect_exit
end

t.test("a process that is short of descriptors gets no trace, and still exits", function()
  local started, hoard, expect_exit = hoarder(1)
  hoard()
  local bundle = jitprof.capture { "dotnet", "--mode=rundown", "--pid", started.pid, "-d", 0.1 }
  t.truthy(findings.find(bundle.manifest.reasons, "descriptors-tight"))
  t.equal(bundle.manifest.cleanup.actions, {})
  expect_exit()
end)

t.test("so does one that takes its last descriptors while it is traced", function()
  for spare = 0, 1 do
    local started, hoard, expect_exit = hoarder(spare)
    local path = t.scratch() .. "/bundle"
    local run = jitprof.start { "run", "dotnet", "--mode=rundown", "-p", started.pid, "-o", path }
    t.truthy(task.poll(30, 0.02, function()
      return fs.stat(path .. "/perf.data")
    end))
    hoard()
    run.signal "INT"
    t.truthy(findings.find(finished(run, path).manifest.reasons, "descriptors-tight"))
    expect_exit()
  end
end)

t.test("a jitprof that is stopped does not hold up the target's exit, and loses no name", function()
  -- An exiting runtime lists these methods, which take far more than a socket holds.
  local started = dotnet.pod { methods = 20000 }
  local target = assert(process.open(started.pid))
  local path = t.scratch() .. "/bundle"
  local run = jitprof.start { "run", "dotnet", "--no-rundown", "-p", started.pid, "-o", path }
  t.truthy(task.poll(30, 0.02, function()
    return (fs.stat(path .. "/perf.data") or { size = 0 }).size > 5000
  end))
  run.signal "STOP"
  target:signal "TERM"
  local has_exited = target:wait_exit(30)
  run.signal "CONT"
  t.truthy(has_exited)
  finished(run, path)
  local trace = dotnet.read_trace(path .. "/symbols.nettrace")
  t.equal({ trace.ended, trace.lost }, { true, 0 })
  t.at_least(trace.method_events, 20000)
end)
