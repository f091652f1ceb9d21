local captures = require "tests.support.captures"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local pod = require "tests.support.pod"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

-- Expects one message with these words, this status, and nothing left behind.
local function expect_refusal(arguments, status, ...)
  local folder = t.scratch()
  local result = jitprof.run(arguments, { cwd = folder })
  t.equal(result.code, status, result.stderr)
  t.equal(select(2, result.stderr:gsub("jitprof: ", "")), 1, result.stderr)
  t.lacks(result.stderr, "traceback")
  for _, words in ipairs { ... } do
    t.contains(result.stderr, words)
  end
  t.equal({ result.stdout, fs.list(folder) }, { "", {} })
end

t.test("a target that is not there is status 3", function()
  expect_refusal({ "run", "native", "--pid", 4194303 }, 3, "there is no process 4194303")
  expect_refusal({ "run", "native", "--pod", pod.unique_name() }, 3, "no pod here is named")
  expect_refusal({ "run", "native", "--", "no-such-program" }, 3, "no-such-program")
end)

t.test("an ambiguous name is status 2, with commands to paste", function()
  local stem = pod.unique_name()
  for _, suffix in ipairs { "-a", "-b" } do
    pod.start { name = stem .. suffix, command = { workloads.burn, "idle" } }
  end
  for _, words in ipairs { { "run", "native" }, { "run", "top" }, { "check", "top" } } do
    local paste = ("jitprof %s %s --pod default/%s"):format(words[1], words[2], stem)
    expect_refusal(
      { words[1], words[2], "--pod", stem, "-d", "5s" },
      2,
      paste .. "-a -d 5s\n",
      paste .. "-b -d 5s\n"
    )
  end
end)

t.test("wrong usage is status 2, with the remedy", function()
  expect_refusal({ "rum" }, 2, "did you mean run?")
  expect_refusal({ "run" }, 2, "the recipe must come first")
  expect_refusal({ "run", "nativ" }, 2, "did you mean native?")
  expect_refusal({ "run", "missing.lua" }, 2, "missing.lua")
  expect_refusal({ "run", "native", "--duratoin", 1 }, 2, "did you mean --duration?")
  expect_refusal({ "run", "native", "-d", "soon" }, 2, "45, 90s, 2m or 6h")
  expect_refusal({ "run", "native", "-d" }, 2, "needs a value")
  expect_refusal({ "run", "native", "-F", 0 }, 2, "-F takes 1 to")
  expect_refusal({ "run", "native", "1234" }, 2, "--pid 1234")
  expect_refusal({ "run", "native", "--pid", 1, "--", "true" }, 2, "cannot be combined")
  expect_refusal({ "run", "native", "-o", workloads.folder, "--", "true" }, 2, "never overwritten")
  expect_refusal({ "report" }, 2, "jitprof report")
  expect_refusal({ "report", ".", "--format", "flded" }, 2, "did you mean folded?")
end)

t.test("a broken recipe is status 1, with its file and line", function()
  expect_refusal({ "run", captures.recipe "capture:sample(", "--", "true" }, 1, "site.lua:5:")
  expect_refusal(
    { "run", captures.recipe("", "optoins = {},") },
    1,
    "site.lua",
    "did you mean options?"
  )
  local empty = t.scratch() .. "/empty.lua"
  fs.write(empty, "")
  expect_refusal({ "run", empty }, 1, "return jp.recipe")
end)

t.test("a recipe saved on Windows runs", function()
  local path = t.scratch() .. "/copy.lua"
  fs.write(path, "\239\187\191" .. jitprof.run({ "show", "native" }).stdout:gsub("\n", "\r\n"))
  t.equal(jitprof.capture({ path, "--", "true" }).manifest.ending, "exit")
end)

t.test("recipes lists each recipe, and show prints it", function()
  local listed = jitprof.run({ "recipes" }).stdout
  for _, file in ipairs(fs.list "recipes") do
    local name = file:gsub("%.lua$", "")
    t.contains("\n" .. listed, "\n" .. name .. " ")
    t.equal(jitprof.run({ "show", name }).stdout, fs.read("recipes/" .. file))
  end
end)

t.test("--help fits one screen, and --help-all has the other options", function()
  local function expect_one_screen(help)
    t.at_most(select(2, help:gsub("\n", "")), 24, help)
    for line in help:gmatch "[^\n]+" do
      t.at_most(utf8.len(line), 80, line)
    end
  end
  expect_one_screen(jitprof.run({ "--help" }).stdout)
  expect_one_screen(jitprof.run({ "run", "--help" }).stdout)
  for _, file in ipairs(fs.list "recipes") do
    local help = jitprof.run({ "run", file:match "^(.*)%.lua$", "--help" }).stdout
    expect_one_screen(help)
    t.contains(help, "--help-all")
  end
  for recipe, case in pairs {
    auto = { common = "--pod", rare = "--ring-memory" },
    bolt = { common = "--binary", rare = "--bolt-memory" },
    dotnet = { common = "--lines", rare = "--force-rundown" },
  } do
    local help = jitprof.run({ "run", recipe, "--help" }).stdout
    t.contains(help, case.common)
    t.equal(help:find(case.rare, 1, true), nil)
    local all = jitprof.run({ "run", recipe, "--help-all" }).stdout
    t.contains(all, case.common)
    t.contains(all, case.rare)
  end
  local mistyped = captures.recipe("capture:sample()", 'common_options = { "absent" },')
  expect_refusal({ "run", mistyped, "--help" }, 1, "absent")
end)

t.test("a recipe's options become flags and help, and win over the host's", function()
  local recipe = captures.recipe(
    'jp.say(require("jitprof.json").encode(options))\ncapture:sample()',
    [[options = { buffer_size = { default = "2M", type = "size", help = "how big" },
      rundown = { default = true, help = "take a rundown" },
      scope = { default = 3, help = "mine" } },]]
  )
  local help = jitprof.run({ "run", recipe, "--help" }).stdout
  t.truthy(help:find "%-%-buffer%-size SIZE +how big %(default: 2M%)", help)
  t.truthy(help:find "%-%-no%-rundown +do not take a rundown", help)
  t.contains(
    jitprof.capture({ recipe, "--", "true" }).stderr,
    '{"buffer_size":2097152,"rundown":true,"scope":3}'
  )
  local given =
    jitprof.capture { recipe, "--buffer-size=1kb", "--no-rundown", "--scope", 5, "--", "true" }
  t.contains(given.stderr, '{"buffer_size":1024,"rundown":false,"scope":5}')
end)

t.test(
  "a stock path that is not on disk means the built-in, and --json is all of stdout",
  function()
    local folder = t.scratch()
    local result = jitprof.run(
      { "run", "recipes/native.lua", "--json", "--", "echo", "noise" },
      { cwd = folder }
    )
    t.contains(result.stderr, "using the built-in recipe native")
    local printed = assert(json.decode(result.stdout))
    t.truthy(printed.path:find "^jitprof%-echo%-%d+T%d+Z$", printed.path)
    t.equal(printed.manifest, jitprof.bundle(folder .. "/" .. printed.path).manifest)
  end
)

t.test("auto names the target's runtime", function()
  for recipe, argv in pairs {
    native = { workloads.burn, "idle" },
    hotspot = workloads.burn_java { idle = true },
    node = workloads.burn_node { flags = { "--perf-basic-prof" } },
  } do
    local started = pod.start { command = argv }
    local bundle = jitprof.capture { "auto", "--pod", started.name, "-d", 0.2 }
    t.equal(bundle.manifest.target.runtime, recipe)
    started.stop()
  end
  local launched = jitprof.capture { "auto", "-F", 999, "--", workloads.java(), "-version" }
  t.equal(launched.manifest.target.runtime, "hotspot")
end)

t.test("the formats of a report agree, and a damaged bundle is refused", function()
  local bundle = jitprof.capture { "native", "-F", 999, "--", workloads.burn, "--cpu-seconds", 0.4 }
  local count = 0
  for _, stack in ipairs(bundle:stacks()) do
    count = count + stack.count
  end
  t.equal(count, bundle.manifest.samples.count)
  local path = t.scratch() .. "/report.json"
  t.equal(jitprof.run({ "report", bundle.path, "--format", "JSON", "-o", path }).stdout, "")
  local report = assert(json.decode(fs.read(path)))
  t.equal({ report.samples.count, report.functions[1].name }, { count, "heavy" })
  t.near(report.functions[1].self, bundle:self_share "heavy", 1e-9)

  local journal = bundle.path .. "/perf.data"
  fs.write(journal, fs.read(journal):sub(1, 5000))
  expect_refusal({ "report", bundle.path }, 1, "perf.data", "differs from its sum")
  expect_refusal({ "report", t.scratch() }, 1, "is not a bundle")
end)

t.test("a result that cannot be written is status 1, unless its reader has left", function()
  local function shell(line)
    return command.run { "bash", "-c", line, jitprof.path }
  end
  for _, words in ipairs { "--version", "show bolt", "eval 'io.write(1) return nil'" } do
    local full = shell(('"$0" %s >/dev/full'):format(words))
    t.equal(full.code, 1, words)
    t.equal(full.stderr, "jitprof: cannot write to stdout: No space left on device\n")
  end
  local bundle = jitprof.capture { "native", "--", "true" }
  for _, words in ipairs { "--version", "report " .. bundle.path } do
    local unread = shell(('exec > >(:); wait $!; "$0" %s'):format(words))
    t.equal({ unread.code, unread.stderr }, { 0, "" }, words)
  end
  local other_pipe = [[local child = command.spawn({ "true" }, { stdin = "pipe" })
    child:wait()
    child.stdin:write "unread"]]
  expect_refusal({ "eval", other_pipe }, 1, "Broken pipe")
end)

t.test("no flag is dropped, and none is taken for another's value", function()
  for _, case in ipairs {
    { "-p 1 cannot be combined with -p 2", "run", "native", "-p", 1, "-p", 2 },
    { "-d1 cannot be combined with --duration=2", "run", "native", "-d1", "--duration=2" },
    { "--strict cannot be combined with --no-strict", "run", "auto", "--strict", "--no-strict" },
    { "cannot be combined", "run", "native", "--pid", 1, "--pod", "a" },
    { "cannot be combined", "eval", "1", "--pid", 1, "--container", "a" },
    { "cannot be combined", "report", ".", "--format", "json", "--format", "top" },
    { "-o needs a value before --strict", "run", "native", "-o", "--strict", "--", "true" },
    { "-o needs a value before --strcit", "run", "auto", "-o", "--strcit", "--", "true" },
    { "--pod needs a value before -d5", "run", "native", "--pod", "-d5" },
    { "--label needs a value before --", "run", "native", "--label", "--", "true" },
    { "--focus needs a value before --limit", "report", ".", "--focus", "--limit", 3 },
    { "not a .svg file", "run", "native", "-o", "x.svg", "--", "true" },
    { "not a .html file", "run", "native", "-o", "x.HTML", "--", "true" },
    { "none of jitprof's formats", "report", ".", "-o", "x.svg" },
    { "none of jitprof's formats", "report", ".", "-o", "x.folded.gz" },
    { "none of jitprof's formats", "diff", ".", ".", "-o", "x.csv" },
    { "--limit does not apply", "report", ".", "--limit", 3, "-o", "x.folded" },
    { "--limit does not apply", "diff", ".", ".", "--limit", 3, "--format", "html" },
    { "does not apply to a command", "run", "native", "--no-children", "--", "true" },
    { "does not apply to a command", "run", "native", "--runtime-root", "/", "--", "true" },
    { "only one of the two inputs", "diff", "-", "-" },
  } do
    expect_refusal({ table.unpack(case, 2) }, 2, case[1])
  end
  local same = jitprof.capture { "native", "-F", 49, "--frequency=49", "--", "true" }
  t.equal(same.manifest.frequency, 49)
  t.equal(jitprof.run({ "help", "diff" }).stdout, jitprof.run({ "diff", "--help" }).stdout)
end)

t.test("a command that fails is in the verdict, and fails --strict", function()
  for script, words in pairs { ["exit 7"] = "status 7", ["kill -9 $$"] = "signal KILL" } do
    local bundle = jitprof.capture { "auto", "--", "sh", "-c", script }
    t.equal(bundle.manifest.verdict, "degraded")
    t.contains(captures.codes(bundle.manifest.reasons)["command-failed"].message, words)
    t.contains(bundle.stdout, words)
    local strict = { "run", "auto", "--strict", "--", "sh", "-c", script }
    t.equal(jitprof.run(strict, { cwd = t.scratch() }).code, 4)
  end
  local interrupts_both = "kill -INT $PPID; kill -9 $$"
  local stopped = jitprof.capture { "native", "--", "sh", "-c", interrupts_both }
  t.equal(captures.codes(stopped.manifest.reasons)["command-failed"], nil)
end)

t.test("--pid filters report and diff", function()
  local folder = t.scratch()
  local script = 'for n in a b; do "$0" --cpu-seconds 0.2 & echo $! >$1/$n; wait; done'
  local path = jitprof.capture({ "native", "--", "sh", "-c", script, workloads.burn, folder }).path
  local counted = {}
  for pid in captures.perf("script", "-G", "-F", "pid", "-i", path .. "/perf.data"):gmatch "%d+" do
    counted[pid] = (counted[pid] or 0) + 1
  end
  local a, b = fs.read(folder .. "/a"):match "%d+", fs.read(folder .. "/b"):match "%d+"
  local function printed(...)
    return json.decode(jitprof.run({ ... }).stdout)
  end
  t.equal(printed("report", path, "--format=json", "--pid", a).samples.count, counted[a])
  local both = printed("report", path, "--format=json", "--pid", a, "--pid", b)
  t.equal(both.samples.count, counted[a] + counted[b])
  local compared = printed("diff", path, path, "--format=json", "--pid", b, "--limit", 1)
  t.equal({ compared.after.samples, #compared.functions }, { counted[b], 1 })
  t.contains(jitprof.run({ "report", path, "--pid", 1 }).stderr, a)
  expect_refusal({ "diff", path, path, "--pid", 1 }, 3, a)
end)

t.test("characters that turn or break a line never reach a terminal", function()
  local name = "\u{202E}\u{2028}\u{2066}\u{9B}é"
  local program = captures.copy(workloads.burn, t.scratch() .. "/" .. name)
  local bundle = jitprof.capture { "native", "--", program, "--cpu-seconds", 0.1 }
  local as_json = jitprof.run({ "report", bundle.path, "--format=json" }).stdout
  t.equal(json.decode(as_json).threads[1].name, name)
  local failure = jitprof.run({ "report", name }).stderr
  for _, shown in ipairs { bundle.stdout, bundle.stderr, bundle:folded(), as_json, failure } do
    t.contains(shown, "é")
    for character in name:sub(1, -3):gmatch(utf8.charpattern) do
      t.lacks(shown, character)
    end
  end
end)
