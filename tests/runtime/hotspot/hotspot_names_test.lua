-- No method gets another's time unmarked: neither an inlined one's, nor its predecessor's.
local browser = require "tests.support.browser"
local call_tree = require "tests.support.call_tree"
local captures = require "tests.support.captures"
local command = require "jitprof.command"
local findings = require "tests.support.findings"
local fs = require "jitprof.fs"
local java = require "tests.support.java"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local WORK, MIX = "Hidden.work(long, long)", "Hidden.mix(long)"
local HIDDEN = "-Xbatch -XX:CompileCommand=dontinline,Hidden::work Hidden"

local function start(version, words)
  local jvm = workloads.start(java.command(version, words))
  t.defer(function()
    fs.remove("/tmp/.java_pid" .. jvm.pid)
  end)
  return jvm
end

local function profile(version, words, mode)
  local jvm = start(version, words)
  local bundle = java.capture(jvm.pid, 0.6, "--mode", mode or "outside")
  jvm.stop()
  return bundle
end

local function rows_of(bundle, ...)
  local rows = {}
  local report = jitprof.run { "report", bundle.path, "--format", "json", ... }
  for _, row in ipairs(assert(json.decode(report.stdout)).functions) do
    rows[row.name] = row
  end
  return rows
end

for _, case in ipairs {
  { 8, "outside", MIX },
  { 11, "outside", MIX },
  { 17, "outside", MIX },
  { 21, "outside", MIX },
  { 25, "outside", MIX },
  { 17, "agent", "[unlisted]" },
  { 17, "perfmap", "[unlisted]" },
} do
  local version, mode, listed = table.unpack(case)
  t.test(
    ("JDK %d, %s: a method that holds inlined time is marked"):format(version, mode),
    function()
      local bundle = profile(version, HIDDEN, mode)
      local rows = rows_of(bundle)
      t.equal(rows[WORK].includes_inlined, { listed })
      t.equal(rows[MIX], nil)
      t.at_least(bundle:self_share(WORK), 0.85)
      t.contains(bundle.stdout, WORK .. "  [+inlined]\n")
    end
  )
end

t.test("the list of inlined methods reaches every format, also through a filter", function()
  local bundle = profile(21, HIDDEN)
  t.equal(findings.find(bundle.manifest.notes, "inlining-approximate"), nil)
  t.equal(rows_of(bundle, "--thread", "main")[WORK].includes_inlined, { MIX })
  t.contains(jitprof.run({ "report", bundle.path }).stdout, "may include: Hidden.mix\n")
  local script = 'gzip -dc "$0/profile.pb.gz" | grep -aq includes_inlined'
  t.equal(command.run({ "sh", "-c", script, bundle.path }).code, 0)

  local seen = browser.visit(
    bundle.path .. "/report.html",
    [[
    await page.click("#invert");
    await page.mouse.move(...(await point("#flame canvas", 0.1, 30)));
    seen.tip = await text(".tooltip");
    await page.click("#methods-tab");
    seen.first = (await rows("#method-table"))[0][2];
    seen.beside = await text("#neighbours");]]
  )
  t.contains(seen.tip, "Hidden.mix")
  t.contains(seen.first, "+inlined")
  t.contains(seen.beside, "Hidden.mix")
end)

for _, mode in ipairs { "outside", "agent" } do
  t.test(mode .. ": with DebugNonSafepoints the inlined method has its own share", function()
    local rows = rows_of(profile(21, call_tree.EXACT .. HIDDEN, mode))
    -- How the time divides between the two depends on the processor.
    t.share(rows[MIX].self_samples, rows[WORK].total_samples, { 0.26, 0.34 })
    t.equal({ rows[WORK].includes_inlined, rows[MIX].includes_inlined }, {})
  end)

  t.test(mode .. ": with default flags, inlined methods are frames only as callers", function()
    local flags = "-Xbatch -XX:+PreserveFramePointer " .. call_tree.SHAPING
    local stacks = java.stacks(profile(17, flags .. "CallTree", mode))
    java.expect(stacks, ";CallTree.middle;CallTree.inner;CallTree.notInlined;", 0)
  end)
end

t.test("a method that inlines nothing is not marked", function()
  for _, version in ipairs { 11, 21 } do
    local flags = "-XX:CompileCommand=dontinline,Hidden::mix "
    local row = rows_of(profile(version, flags .. HIDDEN))[MIX]
    t.equal({ row.name, row.includes_inlined }, { MIX })
  end
end)

-- Returns each thread's samples in compiled code by name, and the bundle.
local function profile_replacements(version, classes, prepare)
  local go, path = t.scratch() .. "/go", t.scratch() .. "/bundle"
  local flags = "-Xbatch -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:CompileCommand=quiet "
    .. "-XX:CompileCommand=compileonly,*::applyAsLong "
  local jvm = start(version, ("%sReplaced %s %s"):format(flags, go, classes))
  if prepare then
    prepare(jvm)
  end
  local run =
    jitprof.start { "run", "hotspot", "--mode=perfmap", "-p", jvm.pid, "-F499", "-d0", "-o", path }
  t.truthy(task.poll(60, 0.02, function()
    return (fs.read(path .. "/unsealed/names.tsv") or ""):find("Kept.applyAsLong", 1, true)
  end))
  task.sleep(0.1)
  fs.write(go, "")
  t.truthy(task.poll(60, 0.02, function()
    return jvm.log():find "done"
  end))
  run.signal "INT"
  t.equal(run.wait().code, 0)

  local bundle, counts = jitprof.bundle(path), { Kept = {}, First = {}, Second = {} }
  for _, stack in ipairs(bundle:stacks()) do
    local leaf = stack.frames[#stack.frames]
    local name = leaf:match "%$(%a+)%.applyAsLong" or leaf:match "^%[ambiguous%]"
    local of_thread = counts[stack.thread]
    if name and of_thread then
      t.truthy(name == stack.thread or name == "[ambiguous]", stack.thread .. " is named " .. name)
      of_thread[name] = (of_thread[name] or 0) + stack.count
    end
  end
  return counts, bundle
end

local function expect_mostly(counts, name)
  local all = 0
  for _, count in pairs(counts) do
    all = all + count
  end
  t.at_least(counts[name] or 0, math.max(20, 0.7 * all), name)
end

t.test("code that came and went between two maps is ambiguous, and the rest is named", function()
  local counts, bundle = profile_replacements(21, "First First Second")
  expect_mostly(counts.First, "[ambiguous]")
  expect_mostly(counts.Second, "Second")
  t.equal(counts.Kept["[ambiguous]"], nil)
  expect_mostly(counts.Kept, "Kept")
  local map = ("%s/perf-%d.map"):format(bundle.path, bundle.manifest.target.pid)
  t.contains(fs.read(map), "[ambiguous]")
end)

t.test("a method that is back at its old address does not get the samples in between", function()
  local counts = profile_replacements(21, "First Second First")
  expect_mostly(counts.Second, "[ambiguous]")
  expect_mostly(counts.Kept, "Kept")
end)

t.test("a map from an earlier jcmd does not name the code that has taken its addresses", function()
  local counts = profile_replacements(21, "First Second", function(jvm)
    local jcmd = { workloads.java(21, "jcmd"), tostring(jvm.pid), "Compiler.perfmap" }
    t.equal(command.run(jcmd).code, 0)
    t.defer(function()
      fs.remove(("/tmp/perf-%d.map"):format(jvm.pid))
    end)
  end)
  expect_mostly(counts.Second, "Second")
  expect_mostly(counts.Kept, "Kept")
end)

t.test("a recipe's second snapshot does not name the samples since its first", function()
  local recipe = captures.recipe [[
    local function snapshot(line)
      local file <close> = require("jitprof.fs").temporary()
      file:write(line)
      capture:add_symbols("perf-map", file)
      local goal = target:cpu().user + 0.4
      repeat jp.sleep(0.02) until target:cpu().user >= goal
    end
    capture:start { unwind = "frame-pointer" }
    snapshot "1000 10 early\n"
    snapshot "1000 ffffffffffff late\n"
    capture:stop()]]
  local bundle = jitprof.capture { recipe, "-p", start(17, HIDDEN).pid, "-F", 999 }
  t.at_least(bundle:self_share "[ambiguous]", 0.2)
  t.at_least(bundle:self_share "late", 0.2)
end)
