-- slow
-- Reading .NET from outside asks nothing of the runtime, and gives no name that it is unsure of.
local command = require "jitprof.command"
local findings = require "tests.support.findings"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local outside = require "tests.support.dotnet_outside"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local UNTIERED = { DOTNET_TieredCompilation = "0" }

local function start_shop(version, mode)
  return workloads.start(outside.command(version, "Shop", mode, "300"), { env = UNTIERED })
end

for _, version in ipairs(outside.VERSIONS) do
  t.test(
    (".NET %d: code that comes and goes is named rightly or not at all"):format(version),
    function()
      local running = workloads.start(outside.command(version, "Unloading"))
      local bundle = jitprof.sample(2500, { "dotnet", "--pid", running.pid })
      local judged = outside.judge_generations(bundle)
      t.equal(judged.wrong, {}, "wrong names")
      t.at_least(judged.right, 50, json.encode(judged))
      -- A few samples are in the delegate's stub, or in the kernel.
      local other = 0
      for _, count in pairs(judged.other) do
        other = other + count
      end
      t.share(other, other + judged.right + judged.ambiguous, { 0, 0.02 }, json.encode(judged))
      t.equal({ bundle.manifest.cleanup.actions, not running.child:wait(0) }, { {}, true })
    end
  )
end

t.test("a method that comes back under its name lends it to none that came between", function()
  local running = workloads.start(outside.command(9, "Unloading", "again"))
  local judged = outside.judge_generations(jitprof.sample(4000, { "dotnet", "--pid", running.pid }))
  t.equal(judged.wrong, {}, "wrong names")
  t.at_least(judged.right + judged.ambiguous, 200)
end)

-- How often the thread behind the diagnostic port has slept, and the ids of all threads.
local function threads_of(pid)
  local folder, sleeps = ("/proc/%d/task/"):format(pid), nil
  local ids = assert(fs.list(folder))
  for _, id in ipairs(ids) do
    local status = fs.read(folder .. id .. "/status") or ""
    if status:find "^Name:\t%.NET EventPipe" then
      sleeps = sleeps or status:match "\nvoluntary_ctxt_switches:\t(%d+)"
    end
  end
  table.sort(ids)
  return { sleeps = assert(sleeps), ids = ids }
end

t.test("no recipe opens a socket, starts a thread or wakes the diagnostic port", function()
  local running = start_shop(9, "shares")
  local before = threads_of(running.pid)
  local function calls_of(recipe, ...)
    local folder = t.scratch()
    local result = command.run {
      workloads.program "strace",
      "--follow-forks",
      "--seccomp-bpf",
      "--trace=socket,connect,ptrace,process_vm_writev",
      "--signal=none",
      "--quiet=all",
      "--output=" .. folder .. "/calls",
      jitprof.path,
      "run",
      recipe,
      "--pid=" .. running.pid,
      "--duration=0.5",
      "--output=" .. folder .. "/bundle",
      ...,
    }
    t.equal(result.code, 0, result.stderr)
    return assert(fs.read(folder .. "/calls")), jitprof.bundle(folder .. "/bundle")
  end
  for _, recipe in ipairs { "dotnet", "auto", "offcpu" } do
    local calls, bundle = calls_of(recipe)
    t.equal(calls, "", recipe)
    t.equal(threads_of(running.pid), before, recipe)
    t.equal(bundle.manifest.cleanup.actions, {}, recipe)
    t.lacks(findings.files(bundle.path), ".nettrace")
  end
  t.contains(calls_of("dotnet", "--mode=rundown"), "connect(")
  t.truthy(threads_of(running.pid).sleeps ~= before.sleeps, "a rundown wakes it")
end)

local function start_without_diagnostics(version, mode)
  local env = { DOTNET_EnableDiagnostics = "0", DOTNET_TieredCompilation = "0" }
  return workloads.start(outside.command(version, "Shop", mode, "300"), { env = env })
end

t.test("top names methods that were compiled before it started", function()
  local running, folder = start_without_diagnostics(8, "shares"), t.scratch()
  local arguments = { "run", "top", "--pid", running.pid }
  local top = jitprof.start(arguments, { cwd = folder, env = { TMPDIR = folder } })
  task.poll(60, 0.05, function()
    return top.stdout():find("Shop.Ledger.Light(int)", 1, true)
  end)
  top.signal "TERM"
  t.contains(top.wait().stdout, "Shop.Ledger.Light(int)")
end)

t.test("offcpu names the methods that wait", function()
  local running = start_without_diagnostics(7, "waits")
  local folded = jitprof.capture({ "offcpu", "--pid", running.pid, "-d", 2 }):folded()
  t.contains(folded, ";Shop.Waits.Run();Shop.Waits.Long();")
end)

t.test("a command and its child are named, though both exit", function()
  local argv = outside.command(6, "Shop", "parent:shares", "1.5")
  local env = { DOTNET_EnableDiagnostics = "0" }
  local bundle = jitprof.capture({ "dotnet", "-F", 999, "--", table.unpack(argv) }, { env = env })
  t.contains(bundle:folded(), ";Shop.Ledger.Settle(int);Shop.Ledger.Light(int)")
  t.equal({ bundle.manifest.command.exit_status, bundle.manifest.cleanup.actions }, { 0, {} })
end)

t.test("a version that jitprof does not know is said, and no name is guessed", function()
  local program = outside.publish(8, "Names", "loose")
  local library = program:gsub("Names$", "libcoreclr.so")
  local stand_in, count =
    assert(fs.read(library, 64 << 20)):gsub("@%(#%)Version 8%.", "@(#)Version 5.")
  t.equal(count, 1)
  fs.write(library, stand_in)
  local running = workloads.start { program }
  local bundle = jitprof.sample(300, { "auto", "--pid", running.pid })
  t.equal(bundle.manifest.verdict, "degraded")
  t.contains(json.encode(bundle.manifest.reasons), " 5.0")
  t.lacks(bundle:folded(), "Names.Work")
end)
