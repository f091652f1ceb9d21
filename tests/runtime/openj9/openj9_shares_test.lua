-- slow
-- Known shares under their exact callers, however the JVM is set up.
local command = require "jitprof.command"
local findings = require "tests.support.findings"
local fs = require "jitprof.fs"
local java = require "tests.support.java"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local openj9 = require "tests.support.openj9"
local stacks = require "tests.support.openj9_stacks"
local t = require "tests.support.check"

local LEAVES = "Shares.heavy*|Shares.light*"
local CALLERS = "Shares.first*|Shares.second*"
local COMPILED = stacks.compiling("Shares.*", LEAVES)
-- Interpreted and compiled frames take turns, up to an interpreted leaf.
local MIXED = stacks.compiling(CALLERS)

local function expect_shares(bundle, kinds)
  stacks.expect_shares(bundle)
  stacks.expect_no_false_call(bundle)
  local seen = java.kinds(bundle)
  for method, kind in pairs(kinds) do
    t.equal(seen["Shares." .. method], { [kind] = true }, method)
  end
end

local COMPILED_KINDS = { heavy = "jit", light = "jit" }
local MIXED_KINDS = { turn = "interpreted", first = "jit", heavy = "interpreted" }

t.test("interpreted methods have their shares", function()
  expect_shares(stacks.profile({ "-Xint" }, { "Shares" }), { heavy = "interpreted" })
end)

t.test("compiled methods have their shares, under interpreted callers", function()
  local bundle = stacks.profile({ stacks.compiling(LEAVES, LEAVES) }, { "Shares" })
  expect_shares(bundle, { first = "interpreted", heavy = "jit" })
end)

for _, flag in ipairs {
  "-Xgcpolicy:gencon",
  "-Xgcpolicy:optthruput",
  "-Xgcpolicy:optavgpause",
  "-Xgcpolicy:balanced",
  "-Xgcpolicy:metronome",
  "-Xnocompressedrefs",
} do
  t.test("compiled and interpreted methods have their shares with " .. flag, function()
    if command.run(openj9.java({ flag }, "-version")).code ~= 0 then
      t.skip("needs an OpenJ9 that starts with " .. flag)
    end
    expect_shares(stacks.profile({ flag, COMPILED }, { "Shares" }), COMPILED_KINDS)
    expect_shares(stacks.profile({ flag, MIXED }, { "Shares" }), MIXED_KINDS)
  end)
end

t.test("a VM with no symbol tables gives the same shares", function()
  local function strip(folder)
    local script = "strip --strip-all *.so && ! nm libj9vm29.so | grep -q ."
    t.equal(command.run({ "sh", "-c", script }, { cwd = folder }).code, 0)
  end
  expect_shares(stacks.capture(stacks.start_on_copy(strip, { COMPILED })), COMPILED_KINDS)
  expect_shares(stacks.capture(stacks.start_on_copy(strip, { MIXED })), MIXED_KINDS)
end)

t.test("code that was loaded from a shared class cache has its shares", function()
  local argv = openj9.java({
    "-Xshareclasses:name=test,cacheDir=/tmp/cache",
    "-Xscmx32m",
    "-Xaot:forceAOT,count=2,bcount=2,scount=0,dontInline={" .. LEAVES .. "}",
    "-Xjit:count=2,bcount=2,disableAsyncCompilation,inhibitRecompilation,limit={Shares.*},verbose",
  }, "Shares")
  local twice = { "sh", "-c", '"$@" brief >/dev/null 2>&1 && exec "$@"', "sh", table.unpack(argv) }
  local second = openj9.start_pod { command = twice }
  local log = second.log()
  for _, method in ipairs { "heavy", "light", "turn" } do
    t.contains(log, "(AOT load) Shares." .. method)
  end
  expect_shares(stacks.capture(second), COMPILED_KINDS)
end)

t.test("inlined callers are exact, and a leaf lists what was inlined into it", function()
  local flag = stacks.compiling("Shares.*", LEAVES, "tryToInline={" .. CALLERS .. "|Shares.mix*}")
  local bundle = stacks.profile({ flag }, { "Shares" })
  stacks.expect_shares(bundle)
  local kinds = java.kinds(bundle)
  t.truthy(kinds["Shares.first"].inlined and kinds["Shares.second"].inlined, "inlined callers")
  t.lacks(bundle:folded(), "Shares.mix")
  t.contains(bundle.stdout, "[+inlined]")
  local report = json.decode(jitprof.run({ "report", bundle.path, "--format", "json" }).stdout)
  t.equal(report.functions[1].name, "Shares.heavy(int)")
  t.equal(report.functions[1].includes_inlined, { "Shares.mix(long)" })
end)

t.test("names hold while the JIT compiles methods anew and reclaims their old code", function()
  local flags =
    { "-Xjit:disableDynamicLoopTransfer,verbose={compileEnd|reclamation}", "-Dcollects=true" }
  local started = openj9.start_pod { command = openj9.java(flags, "Shares") }
  local bundle = stacks.capture_until(started, function(printed)
    return printed:find "Reclaiming Shares[^\n]*hot"
  end)
  stacks.expect_no_false_call(bundle)
  java.expect(java.certain(java.stacks(bundle, "main")), "^;Shares.main;", 0.99)
end)

t.test("with perf's copies, compiled stacks are whole", function()
  expect_shares(stacks.profile({ COMPILED }, { "Shares" }, "--copier", "perf"), COMPILED_KINDS)
end)

t.test("with perf's copies, an interpreted leaf is named and its callers are missing", function()
  local bundle = stacks.profile({ "-Xint" }, { "Shares" }, "--copier", "perf")
  local main = java.stacks(bundle, "main")
  local named = java.expect(main, "^;[Java frames missing];Shares.", 0.9)
  for _, stack in ipairs(named) do
    t.equal(select(2, stack.text:gsub(";Shares%.", "")), 1, stack.text)
  end
  local heavy = java.count((java.matching(named, ";Shares.heavy;")))
  t.share(heavy, heavy + java.count((java.matching(named, ";Shares.light;"))), 0.75)
  t.equal(bundle.manifest.verdict, "degraded")
  t.contains(findings.find(bundle.manifest.reasons, "stacks-incomplete").remedy, "--copier")
end)

-- Moves the fields of a structure by a word, from one of them on, as another build would have them.
local function move_fields(blob, structure, first_field)
  local structures_size = string.unpack("I4", blob, 9)
  local function name_at(position)
    return (string.unpack("s2", blob, 21 + structures_size + string.unpack("I4", blob, position)))
  end
  local at = 21
  while name_at(at) ~= structure do
    local fields, constants = string.unpack("I4I4", blob, at + 12)
    at = at + 20 + 12 * (fields + constants)
  end
  local offsets = {}
  for field = at + 20, at + 8 + 12 * string.unpack("I4", blob, at + 12), 12 do
    offsets[name_at(field)] = { position = field + 8, value = string.unpack("I4", blob, field + 8) }
  end
  for _, offset in pairs(offsets) do
    if offset.value >= offsets[first_field].value then
      local moved = string.pack("I4", offset.value + 8)
      blob = blob:sub(1, offset.position - 1) .. moved .. blob:sub(offset.position + 4)
    end
  end
  return blob
end

-- The VM reads the file without a look at it.
for _, case in ipairs {
  { "without j9ddr.dat" },
  { "with half of j9ddr.dat" },
  { "with another build's threads in j9ddr.dat", "J9VMThread", "jitReturnAddress" },
  { "with a later field added to threads in j9ddr.dat", "J9VMThread", "entryLocalStorage" },
  { "with another build's compiler in j9ddr.dat", "J9JITConfig", "translationArtifacts" },
} do
  local title, structure, field = table.unpack(case)

  local function damage(folder)
    local path = folder .. "/j9ddr.dat"
    local blob = assert(fs.read(path))
    assert(os.remove(path))
    if structure then
      fs.write(path, move_fields(blob, structure, field))
    elseif title:find "half" then
      fs.write(path, blob:sub(1, #blob // 2))
    end
    command.run { "chmod", "a+r", path }
  end

  t.test(("%s, leaves are named, no caller is, and the capture says so"):format(title), function()
    local started = stacks.start_on_copy(damage, { COMPILED })
    local bundle = stacks.capture(started)
    t.equal(bundle.manifest.verdict, "degraded", bundle.stdout)
    local reason = findings.find(bundle.manifest.reasons, "jvm-not-understood")
    t.contains(t.truthy(reason, bundle.stdout).message, "j9ddr.dat")
    local main = java.stacks(bundle, "main")
    local heavy = java.count((java.matching(main, "^;[truncated];Shares.heavy;")))
    local light = java.count((java.matching(main, "^;[truncated];Shares.light;")))
    t.share(heavy + light, java.count(main), { 0.98, 1 }, java.describe(main))
    t.share(heavy, heavy + light, 0.75)
    t.equal(java.count((java.matching(main, ";Shares.*;Shares."))), 0, java.describe(main))
  end)
end
