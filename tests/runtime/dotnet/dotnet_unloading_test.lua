-- A rundown crashes a runtime that unloads an assembly meanwhile, so such a process gets none.
local captures = require "tests.support.captures"
local dotnet = require "tests.support.dotnet"
local findings = require "tests.support.findings"
local jitprof = require "tests.support.jitprof"
local process = require "jitprof.process"
local t = require "tests.support.check"

local function expect_withheld(bundle, remedy)
  t.equal(bundle.manifest.verdict, "degraded")
  t.contains(findings.find(bundle.manifest.reasons, "rundown-unsafe").remedy, remedy)
  local traces = {}
  for name in findings.files(bundle.path):gmatch "%S+%.nettrace" do
    table.insert(traces, name)
  end
  t.equal(traces, { "symbols-jit.nettrace" })
  t.equal(bundle.manifest.sampling.all_methods_known, nil)
  t.lacks(bundle:folded(), "[stub]")
end

for _, version in ipairs(dotnet.VERSIONS) do
  t.test((".NET %d: a process that unloads assemblies gets no rundown"):format(version), function()
    local started = dotnet.pod { version = version, mode = "churn" }
    expect_withheld(dotnet.rundown(started, 500), "--force-rundown")
    t.truthy(assert(process.open(started.pid)):running())
  end)

  t.test((".NET %d: nor does such a command that outlasts its capture"):format(version), function()
    local argv = dotnet.command { version = version, mode = "churn", seconds = 10 }
    local bundle = jitprof.capture { "dotnet", "--mode=rundown", "-d", 2, "--", table.unpack(argv) }
    expect_withheld(bundle, "--force-rundown")
    t.equal(dotnet.read_trace(bundle.path .. "/symbols-jit.nettrace").has_rundown, false)
  end)
end

t.test("a command that outlasts its capture gets a rundown, unless that is declined", function()
  local argv = dotnet.command { mode = "light", seconds = 10 }
  local listed = jitprof.capture { "dotnet", "--mode=rundown", "-d", 1, "--", table.unpack(argv) }
  t.equal(dotnet.read_trace(listed.path .. "/symbols.nettrace").has_rundown, true)
  local declined = jitprof.capture {
    "dotnet",
    "--mode=rundown",
    "-d",
    1,
    "--no-late-rundown",
    "--",
    table.unpack(argv),
  }
  t.equal(dotnet.read_trace(declined.path .. "/symbols.nettrace").has_rundown, false)
end)

t.test("a collectible assembly that stays takes a longer capture, or the user's word", function()
  local started = dotnet.pod { mode = "plugin" }
  local brief = dotnet.rundown(started, 200)
  expect_withheld(brief, "10 s or more")
  t.contains(brief.stderr, "No rundown before sampling")
  for _, bundle in ipairs {
    dotnet.rundown(started, 200, "--force-rundown"),
    jitprof.capture { "dotnet", "--mode=rundown", "--pid", started.pid, "-d", 10 },
  } do
    t.equal(dotnet.reasons(bundle), "")
    t.at_least(bundle:total_share "Plugin.Kept", 0.9)
  end
end)

t.test("a list of modules alone does not pass for one of methods", function()
  local recipe = captures.recipe [[
    local port = assert(require("jitprof.dotnet").find_port(target))
    local trace = require "jitprof.runtime.dotnet.trace"
    local request = { keywords = 0x8, list_modules = true }
    local session <close> =
      trace.start(capture, port, "modules.nettrace", request, { buffer = 16 << 20 })
    capture:sample()
    session:stop()]]
  local bundle = jitprof.capture { recipe, "--pid", dotnet.pod({ mode = "plugin" }).pid, "-d", 0.2 }
  local trace = dotnet.read_trace(bundle.path .. "/modules.nettrace")
  t.equal({ trace.ended, trace.collectibles_held, trace.has_rundown }, { true, 1, false })
  t.equal(bundle.manifest.sampling.all_methods_known, nil)
end)
