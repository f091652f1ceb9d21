-- lane: openj9
-- The recipes, their modes and their advice, on the real OpenJ9 that OPENJ9_HOME names.
local command = require "jitprof.command"
local findings = require "tests.support.findings"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local openj9 = require "tests.support.openj9"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

-- Both methods are compiled before their first call, and never again or into their caller.
local COMPILED =
  "-Xjit:limit={BurnCPU.heavy*|BurnCPU.light*},count=0,optLevel=warm,disableAsyncCompilation"
local UNKNOWN = "[unknown interpreted method]"

local function start(flags, class, options)
  options = options or {}
  options.command = openj9.java(flags, class)
  return openj9.start_pod(options)
end

local function profile(started, recipe, ...)
  local bundle = jitprof.sample(500, { recipe, "--pod", started.name, ... }, { pid = started.pid })
  t.equal(bundle.manifest.target.runtime, "openj9")
  t.equal(#bundle.manifest.cleanup.actions, 0)
  t.lacks(findings.files(started.tmp), "javacore")
  return bundle
end

-- The JVM's own threads and interrupts take up to 5% of the time.
local function expect_three_to_one(bundle)
  bundle:expect_self("BurnCPU.heavy", { 0.71, 0.75 })
  bundle:expect_self("BurnCPU.light", { 0.23, 0.25 })
end

-- Binds that put a changed copy in the place of each file of this name in the JDK.
local function replacing(name, change)
  local binds = {}
  for path in command.run({ "find", openj9.home(), "-name", name }).stdout:gmatch "[^\n]+" do
    local copy = t.scratch() .. "/" .. name
    change(path, copy)
    fs.set_permissions(copy, tonumber("755", 8))
    table.insert(binds, copy .. ":" .. path)
  end
  t.at_least(#binds, 1)
  return binds
end

t.test("every recipe works with no flag", function()
  local started = start({ COMPILED }, "BurnCPU")
  t.truthy(jitprof.run({ "ps" }).stdout:find(started.pid .. " [^\n]* openj9 [^\n]* yes\n"))
  t.equal(jitprof.run({ "check", "openj9", "--pod", started.name }).code, 0)
  for _, recipe in ipairs { "recipes/openj9.lua", "auto" } do
    local bundle = profile(started, recipe)
    t.equal(findings.codes(bundle.manifest.reasons), "")
    expect_three_to_one(bundle)
    bundle:expect_total("BurnCPU.main", { 0.95, 1 })
  end
  t.contains(profile(started, "openj9", "--lines"):folded(), "BurnCPU.main(String[]):83;")
  t.contains(jitprof.run({ "run", "top", "--pod", started.name, "-d", 2 }).stdout, "BurnCPU.main")
end)

t.test("offcpu shows the Java callers of a wait", function()
  local started = openj9.start_pod { command = openj9.java({}, "Waits", 150) }
  local bundle = jitprof.capture { "offcpu", "--pod", started.name, "-d", 2 }
  t.truthy(bundle:folded():find "Waits%.[^\n]*;java%.lang%.Thread%.sleep", bundle:folded())
end)

t.test("a command is walked from its start", function()
  local argv = openj9.java({ COMPILED }, "BurnCPU", 1)
  local bundle = jitprof.capture { "auto", "-F", 499, "--", table.unpack(argv) }
  t.equal(bundle.manifest.target.runtime, "openj9")
  t.equal(findings.find(bundle.manifest.reasons, "jvm-not-understood"), nil)
  t.contains(bundle:folded(), ";BurnCPU.main(String[]);BurnCPU.heavy(long, int)")
end)

t.test(
  "a loop that stays in the interpreter is named; without BPF, its stack is not whole",
  function()
    local started = start({}, "Endless")
    profile(started, "openj9"):expect_self("Endless.main", { 0.95, 1 })

    local bundle = profile(started, "openj9", "--copier", "perf")
    bundle:expect_self("Endless.main", { 0.95, 1 })
    t.equal(findings.codes(bundle.manifest.reasons), "stacks-incomplete")
    t.contains(bundle.manifest.reasons[1].message, "[Java frames missing]")
    t.contains(bundle.manifest.reasons[1].remedy, "leave out --copier perf")
  end
)

t.test("the other modes count the interpreter as unnamed, in a stripped VM too", function()
  local binds = replacing("libj9vm29.so", function(path, copy)
    t.equal(command.run({ workloads.program "strip", "-o", copy, path }).code, 0)
  end)
  local bundle = profile(start({}, "Endless", { binds = binds }), "openj9", "--mode", "headers")
  bundle:expect_self(UNKNOWN, { 0.95, 1 })
  t.near(bundle.manifest.coverage.named, 1 - bundle:self_share(UNKNOWN), 0.03)
  local stated = findings.find(bundle.manifest.notes, "interpreted-unnamed").message
  t.near(tonumber(stated:match "^[%d.]+"), 100 * bundle:self_share(UNKNOWN), 1)
  t.contains(findings.find(bundle.manifest.reasons, "jit-code-unnamed").remedy, "no --mode")
end)

t.test("the map and the headers name the same leaves", function()
  local started = start({ COMPILED, "-XX:+PerfTool" }, "BurnCPU")
  local bundle = profile(started, "openj9", "--mode", "perfmap")
  expect_three_to_one(bundle)
  t.equal(findings.codes(bundle.manifest.reasons), "stacks-incomplete")

  bundle = profile(started, "openj9", "--mode", "headers")
  expect_three_to_one(bundle)
  local agreement = findings.find(bundle.manifest.notes, "headers-agreement").message
  local bodies, same, different = agreement:match "(%d+)%D+(%d+)%D+(%d+)"
  t.equal({ same, different }, { bodies, "0" })
end)

t.test("with a damaged j9ddr.dat, leaves are named and no caller is made up", function()
  local binds = replacing("j9ddr.dat", function(path, copy)
    fs.write(copy, (assert(fs.read(path)):gsub("entryLocalStorage", "somethingElseHere")))
  end)
  local bundle = profile(start({ COMPILED }, "BurnCPU", { binds = binds }), "openj9")
  expect_three_to_one(bundle)
  t.lacks(bundle:folded(), "BurnCPU.main")
  t.equal(findings.codes(bundle.manifest.reasons), "jvm-not-understood stacks-incomplete")
end)

t.test("the advice for a missing map fits its cause", function()
  local function refusal(flags, options)
    local started = start(flags, "Endless", options)
    local result = jitprof.run { "run", "openj9", "--mode", "perfmap", "--pod", started.name }
    started.stop()
    t.equal(result.code, 3, result.stderr)
    t.contains(result.stderr, "no --mode")
    return result.stderr
  end
  local overridden = refusal(
    { "-Xjit:count=1000" },
    { env = { IBM_JAVA_OPTIONS = "-Xjit:perfTool" } }
  )
  t.contains(overridden, "-XX:+PerfTool")
  t.lacks(overridden, "/tmp")
  t.contains(refusal { "-XX:+PerfTool", "-XX:-PerfTool" }, "in place of -XX:-PerfTool")
  t.contains(refusal({ "-XX:+PerfTool" }, { read_only = 1 }), "writable /tmp")
  for _, flag in ipairs { "-Xint", "-Xnojit" } do
    local interpreted = refusal { "-XX:+PerfTool", flag }
    t.contains(interpreted, flag)
    t.lacks(interpreted, "PerfTool")
  end
end)
