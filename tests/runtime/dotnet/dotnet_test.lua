-- slow
-- What a profile of .NET from its rundown says: shares, stacks and names.
local captures = require "tests.support.captures"
local dotnet = require "tests.support.dotnet"
local findings = require "tests.support.findings"
local fs = require "jitprof.fs"
local java = require "tests.support.java"
local jitprof = require "tests.support.jitprof"
local process = require "jitprof.process"
local t = require "tests.support.check"
local task = require "jitprof.task"

local function worker(bundle)
  return java.stacks(bundle, "worker")
end

-- Up to 3% of the worker's time is in neither chain.
local function expect_shares(stacks, heavy, light)
  local in_heavy = java.count((java.matching(stacks, heavy)))
  local in_both = in_heavy + java.count((java.matching(stacks, light)))
  t.share(in_both, java.count(stacks), { 0.97, 1 }, java.describe(stacks))
  t.share(in_heavy, in_both, 0.75, heavy)
end

for _, version in ipairs(dotnet.VERSIONS) do
  local function test(title, body)
    t.test((".NET %d: %s"):format(version, title), body)
  end

  test("known shares under the right caller, and none for a sleeping thread", function()
    local started = dotnet.pod { version = version }
    local bundle = jitprof.sample(
      2500,
      { "dotnet", "--mode=rundown", "--container", started.id },
      { pid = started.pid }
    )
    local stacks = worker(bundle)
    expect_shares(
      stacks,
      "Repeat;*Shop.Ledger.Settle;Shop.Ledger.Heavy;",
      "Repeat;*Shop.Ledger.Settle;Shop.Ledger.Light;"
    )
    t.equal(java.stacks(bundle, "sleeper"), {})
    t.equal(dotnet.reasons(bundle), "")
    t.equal(bundle.manifest.target.runtime, "dotnet")
    t.equal(bundle.manifest.sampling.all_methods_known, true)
    t.equal(bundle.manifest.cleanup.verified, true)
    t.truthy(bundle.stderr:find "can crash.*sampling:", "a warning comes first")
    t.equal(bundle.stderr:find "stall" ~= nil, version == 8, "the warning of .NET 8")
    t.contains(findings.files(bundle.path), "symbols-jit.nettrace symbols.nettrace symbols.tsv")
    captures.expect_sums_hold(bundle)
  end)

  test("a service's compiled code is named, and its stacks are rooted", function()
    local bundle = dotnet.rundown(dotnet.pod { version = version, mode = "orders" }, 1000)
    local coverage = dotnet.coverage(bundle)
    t.at_least(coverage.named, 0.995)
    t.share(coverage.rooted * coverage.samples, coverage.samples, { 0.995, 1 }, "rooted")
    java.expect(worker(bundle), "Shop.Program.Repeat;Shop.Orders.Run;", 0.99)
    -- Methods that lost their names would pass for stubs.
    t.share(coverage.stubs * coverage.samples, coverage.samples, { 0, 0.1 }, "stubs")
    t.contains(bundle:folded(), ";[.NET runtime under ")
    local in_brackets, all = bundle:count(function(frames)
      return frames[#frames]:find "^%["
    end)
    t.near(bundle.manifest.coverage.named, 1 - in_brackets / all, 0.002, "stubs are not named")
    t.contains(fs.read(bundle.path .. "/manifest.json"), '"symbols-missing"')
    t.equal(dotnet.reasons(bundle), "")
  end)

  test("a reused address gets the method that was there at the time", function()
    local bundle = dotnet.rundown(dotnet.pod { version = version, mode = "generations" }, 1000)
    local right = 0
    for _, stack in ipairs(bundle:stacks()) do
      local number, leaf = stack.thread:match "^gen(%d+)$", stack.frames[#stack.frames]
      if number and leaf:find "%.Gen%d" then
        local owner = tonumber(number) % 3 == 2 and "Plugin" or "dynamicClass"
        t.equal(leaf, ("%s.Gen%d(int)"):format(owner, number))
        right = right + stack.count
      end
    end
    t.at_least(right, 200)
    t.at_most(bundle:self_share "[ambiguous]" + bundle:self_share "[stub]", 0.02)
    local users, most = {}, 0
    for _, row in ipairs(dotnet.symbols(bundle)) do
      if row.name:find "%.Gen%d" then
        users[row.start] = (users[row.start] or 0) + 1
        most = math.max(most, users[row.start])
      end
    end
    t.at_least(most, 2, "methods at one address")
  end)

  test("a command is traced from its start", function()
    local argv = dotnet.command { version = version, seconds = 1 }
    local bundle =
      jitprof.capture { "dotnet", "--mode=rundown", "-F", 499, "--", table.unpack(argv) }
    t.equal(bundle.manifest.command.exit_status, 0)
    t.equal(dotnet.reasons(bundle), "")
    java.expect(worker(bundle), "Shop.Ledger.Settle;Shop.Ledger.", 0.9)
    -- The worker runs on while the exiting runtime reports its methods as unloaded.
    t.lacks(bundle:folded(), "[stub];[stub]")
  end)

  test("a command's precompiled code is named as it exits", function()
    local argv = dotnet.command { version = version, mode = "orders", seconds = 1 }
    local env = { DOTNET_TieredCompilation = "0" }
    local bundle = jitprof.capture(
      { "dotnet", "--mode=rundown", "-F", 499, "--", table.unpack(argv) },
      { env = env }
    )
    t.equal(bundle.manifest.sampling.all_methods_known, true)
    t.contains(bundle:folded(), ";System.Decimal")
    t.at_least(dotnet.coverage(bundle).named, 0.995)
  end)

  test("native integers and function pointers read as C#, from a trace or a perf map", function()
    local name = "Shop.Exotic.Sizes(nint, nuint, int, uint, nuint*, List<nint>, TypedReference, "
      .. "delegate*, char);"
    local only_map = { DOTNET_EnableDiagnostics_IPC = "0", DOTNET_PerfMapEnabled = "3" }
    for _, env in ipairs { {}, only_map } do
      local started = dotnet.pod { version = version, mode = "exotic", env = env }
      t.contains(dotnet.rundown(started, 100):folded(), name)
      started.stop()
    end
  end)
end

t.test("a command's child is named in either mode, though it exits first", function()
  local argv = dotnet.command { mode = "parent:shares", seconds = 1.5 }
  for _, mode in ipairs { "outside", "rundown" } do
    local bundle = jitprof.capture { "dotnet", "--mode", mode, "-F", 499, "--", table.unpack(argv) }
    java.expect(worker(bundle), "Shop.Ledger.Settle;Shop.Ledger.", 0.9)
    t.equal(dotnet.reasons(bundle), "")
  end
end)

t.test("a running child is named, and one that cannot be traced is not called a stub", function()
  local started = dotnet.pod { mode = "parent:shares" }
  local bundle = dotnet.rundown(started, 500, "--children")
  java.expect(worker(bundle), "Shop.Ledger.Settle;Shop.Ledger.", 0.9)
  t.equal({ dotnet.reasons(bundle), bundle.manifest.cleanup.verified }, { "", true })

  local child = t.truthy(findings.files(bundle.path):match "symbols%-(%d+)%.nettrace")
  local inside = assert(process.open(tonumber(child))).ns_pid
  for _, name in ipairs(fs.list(started.tmp)) do
    if name:find("dotnet-diagnostic-" .. inside .. "-", 1, true) then
      fs.remove(("/proc/%s/root/tmp/%s"):format(child, name))
    end
  end
  bundle = dotnet.rundown(started, 500, "--children")
  t.equal(
    { bundle.manifest.verdict, bundle.manifest.sampling.all_methods_known },
    { "degraded", true }
  )
  java.expect(worker(bundle), "[unknown JIT code]", 0.95)
  t.equal(java.matching(worker(bundle), "[stub]"), {})
end)

t.test("the samples that the runtime's own map puts in compiled methods are named", function()
  local named, samples = dotnet.named_against_perf_map(9, 1500)
  t.at_least(samples, 100)
  t.at_least(named, 0.995)
end)

t.test("a hot leaf with no frame hides neither of its callers", function()
  local stacks = worker(dotnet.rundown(dotnet.pod { mode = "frameless" }, 2500))
  local in_leaf = java.expect(stacks, "Shop.Frameless.Leaf;", 0.5)
  java.expect(in_leaf, function(stack)
    return stack.text:find "Repeat;Shop.Frameless.Run;Shop.Frameless.%a+;Shop.Frameless.Leaf;"
  end, 0.999)
  expect_shares(
    stacks,
    "Shop.Frameless.Run;Shop.Frameless.Often;",
    "Shop.Frameless.Run;Shop.Frameless.Seldom;"
  )
end)

t.test("every kind of method reads as C#, and short ones keep their callers", function()
  local started = dotnet.pod { mode = "kinds" }
  local early, late = dotnet.rundown(started, 500), nil
  task.poll(20, 0, function()
    late = dotnet.rundown(started, 500)
    return fs.read(late.path .. "/symbols.tsv"):find "%(string%)\tShop\ttier1\t"
  end)
  for _, name in ipairs {
    "Shop.Shelf<int>.Count(T, int[], ref long)",
    "Shop.Shelf<__Canon>.Count(T, int[], ref long)",
    "Shop.Kinds.Prüfen価格(string)",
    "Shop.Kinds.Fetch(...) [async]",
  } do
    t.contains(late:folded(), ";" .. name .. ";Shop.Ledger.Light(int)")
  end
  local busy = java.matching(worker(late), "Shop.Ledger.Light;")
  java.expect(busy, "Shop.Program.Repeat;Shop.Kinds.Run;", 0.998)

  local seen = {}
  for _, bundle in ipairs { early, late } do
    for _, row in ipairs(dotnet.symbols(bundle)) do
      seen[("%s %s"):format(row.module, row.tier)] = true
      seen[("%s %s"):format(row.name, row.tier)] = true
    end
  end
  for _, expected in ipairs { "Shop tier1", "Shop optimized", "Shop.Kinds.Endless() osr" } do
    t.truthy(seen[expected], expected)
  end
  t.truthy(seen["Shop tier0"] or seen["Shop tier0-instrumented"], "tier 0")
end)

t.test("precompiled code is named, with its assembly", function()
  -- With no tiers, the library's precompiled code is never replaced.
  local started = dotnet.pod { mode = "orders", env = { DOTNET_TieredCompilation = "0" } }
  local bundle, modules = dotnet.rundown(started, 500), {}
  for _, row in ipairs(dotnet.symbols(bundle)) do
    modules[row.module] = modules[row.module] or row.tier == "ready-to-run"
  end
  t.truthy(modules["System.Private.CoreLib"] and modules["System.Linq"])
  t.at_least(dotnet.coverage(bundle).named, 0.995)
  java.expect(worker(bundle), "Shop.Program.Repeat;Shop.Orders.Run;", 0.99)
end)

t.test("--no-rundown asks for none, and calls no unnamed method a stub", function()
  local bundle = dotnet.rundown(dotnet.pod { version = 8 }, 300, "--no-rundown")
  t.lacks(bundle.stderr, "can crash")
  t.truthy(findings.find(bundle.manifest.notes, "no-rundown"))
  t.equal(dotnet.read_trace(bundle.path .. "/symbols.nettrace").has_rundown, false)
  t.lacks(bundle:folded(), "[stub]")
  t.contains(bundle:folded(), "[unknown JIT code]")
end)

t.test("--no-late-rundown keeps the first list of methods, and asks for no second", function()
  local bundle = dotnet.rundown(dotnet.pod { version = 9 }, 300, "--no-late-rundown")
  t.equal(fs.stat(bundle.path .. "/symbols.nettrace"), nil)
  t.equal(dotnet.read_trace(bundle.path .. "/symbols-start.nettrace").has_rundown, true)
  t.contains(bundle:folded(), "Shop.Ledger.Heavy")
  t.equal(dotnet.reasons(bundle), "")
end)

t.test("a rundown that overflows its buffer is used as far as it goes, and degrades", function()
  local bundle = dotnet.rundown(dotnet.pod { methods = 20000 }, 300, "--buffer", "1M")
  t.equal(bundle.manifest.verdict, "degraded")
  t.contains(findings.find(bundle.manifest.reasons, "trace-gapped").remedy, "--buffer")
  t.lacks(bundle:folded(), "[stub]")
  t.at_least(dotnet.read_trace(bundle.path .. "/symbols.nettrace").method_events, 1000)
end)

t.test("with diagnostics off it samples, degrades and names the setting", function()
  local bundle = dotnet.rundown(dotnet.pod { env = { DOTNET_EnableDiagnostics = "0" } }, 300)
  local reason = t.truthy(findings.find(bundle.manifest.reasons, "diagnostics-off"))
  t.contains(reason.remedy, "DOTNET_EnableDiagnostics")
  t.equal({ bundle.manifest.verdict, bundle.manifest.kind }, { "degraded", "on-cpu" })
  java.expect(worker(bundle), "[unknown JIT code]", 0.95)
end)

t.test("with no port, the runtime's perf map gives the names", function()
  local env = { DOTNET_EnableDiagnostics_IPC = "0", DOTNET_PerfMapEnabled = "3" }
  local bundle = dotnet.rundown(dotnet.pod { env = env }, 300)
  t.truthy(findings.find(bundle.manifest.notes, "perf-map-used"))
  t.equal(dotnet.reasons(bundle), "")
  java.expect(worker(bundle), "Shop.Ledger.Settle;Shop.Ledger.", 0.9)
end)
