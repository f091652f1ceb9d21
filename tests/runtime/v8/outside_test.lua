-- Node.js with no flag for profilers. The flags here only hold a function in one tier.
local captures = require "tests.support.captures"
local command = require "jitprof.command"
local findings = require "tests.support.findings"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local node = require "tests.support.node"
local pod = require "tests.support.pod"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local SAMPLES = 300
local INTERPRETED = { "--max-lazy", "--no-opt", "--no-maglev", "--no-sparkplug" }

local function line_of(words)
  local source = assert(fs.read(workloads.folder .. "/scenes.js"))
  local before = source:sub(1, (assert(source:find(words, 1, true), words)))
  return select(2, before:gsub("\n", "")) + 1
end

-- A function's frame, with the line that has the comment `at` if there is one.
local function frame(name, at)
  local line = at and ":" .. line_of("// " .. at) or ""
  return ("%s (scenes.js:%d)%s"):format(name, line_of("function " .. name), line)
end

local function version_of(version)
  return command.run({ node.program(version), "--version" }).stdout:match "[%d.]+"
end

local function play(version, scene, flags)
  local known = {}
  for _, flag in ipairs(flags or {}) do
    if flag ~= "--no-maglev" or tonumber(version_of(version):match "%d+") >= 20 then
      table.insert(known, flag)
    end
  end
  return workloads.start(node.command(version, known, "scenes.js", scene))
end

local function sample(target, ...)
  local bundle = jitprof.sample(SAMPLES, { "node", "--pid", target.pid, "-F", 1999, ... })
  target.stop()
  return bundle
end

-- How many samples have each of these texts in their stack, and how many there are in all.
local function count(bundle, ...)
  local parts = { ... }
  return bundle:count(function(frames)
    local stack = table.concat(frames, ";")
    for _, part in ipairs(parts) do
      if not stack:find(part, 1, true) then
        return false
      end
    end
    return true
  end)
end

-- Each scene spends over 90% of its time in the frames that are looked for.
local function expect_most(bundle, ...)
  local counted, all = count(bundle, ...)
  t.at_least(counted / all, 0.5, table.concat({ ... }, " and ") .. " in\n" .. bundle:folded())
  captures.expect_coverage(bundle.manifest, "rooted", { 0.97, 1 })
end

local CALLS = table.concat({ frame "outer", frame "middle", frame "leaf" }, ";")

for _, version in ipairs(node.VERSIONS) do
  local function test(title, body)
    t.test(("%s (%s)"):format(title, version), body)
  end

  for tier, flags in pairs {
    interpreted = INTERPRETED,
    baseline = { "--always-sparkplug", "--no-opt", "--no-maglev" },
    optimised = { "--no-maglev", "--no-concurrent-recompilation" },
  } do
    test(tier .. " frames have their callers and lines", function()
      local bundle = sample(play(version, "calls", flags), "--lines")
      local callers = frame("outer", "calls middle") .. ";" .. frame("middle", "calls leaf")
      expect_most(bundle, callers .. ";" .. frame "leaf")
      if tier == "optimised" then
        expect_most(bundle, frame("leaf", "works"))
      end
    end)
  end

  test("functions have the names that V8 writes to a perf map", function()
    local target = node.start_with_map(function(flags)
      return play(version, "names", flags)
    end, "--no-turbo-inlining")
    local bundle = jitprof.sample(SAMPLES, { node.comparing_recipe(), "--pid", target.pid })
    expect_most(bundle, "holder.inferred (scenes.js:", "get 値 (scenes.js:", "(node:internal/")
    local compared = node.compare(bundle)
    t.equal(compared.different, {})
    t.at_least(compared.alike, SAMPLES)
  end)

  test("regular expressions and WebAssembly are labelled under their callers", function()
    expect_most(sample(play(version, "regexp")), "match (scenes.js:", "[RegExp]")
    local bundle = sample(play(version, "wasm"))
    expect_most(bundle, "enter (scenes.js:", "[WebAssembly]")
    t.contains(findings.find(bundle.manifest.reasons, "jit-code-unnamed").remedy, "--mode perfmap")
  end)

  test("a script that is freed before it is read gets no other's name", function()
    local flags = { "--expose-gc", "--no-compilation-cache", "--no-opt", "--no-maglev" }
    local target = play(version, "orphan", flags)
    local path = t.scratch() .. "/bundle"
    local run = jitprof.start { "run", "node", "-p", target.pid, "-F1049", "-d100", "-o", path }
    run.await "sampling: "
    jitprof.await_cpu(target.pid, 0.05) -- The copier gets its plan after the first samples.
    jitprof.await_idle(run)
    run.signal "STOP"
    target.child:signal "USR2"
    t.truthy(task.poll(60, 0.02, function()
      return target.log():find "done"
    end))
    run.signal "CONT"
    run.signal "INT"
    t.equal(run.wait().code, 0)
    local named = 0
    for number, place in jitprof.bundle(path):folded():gmatch ";calle[re](%d+) %(([^:)]*)" do
      t.equal(place, ("generation%s.js"):format(number))
      named = named + 1
    end
    t.at_least(named, 1)
  end)

  for _, copier in ipairs { "bpf", "perf" } do
    test("code that is freed and moved keeps its name with the copier " .. copier, function()
      local flags = { "--expose-gc", "--stress-compaction", "--no-compilation-cache" }
      local target = play(version, "churn", flags)
      local bundle =
        jitprof.sample(4 * SAMPLES, { "node", "--pid", target.pid, "--copier", copier, "-F", 1999 })
      local has_pair = false
      local mixed, all = bundle:count(function(frames)
        local numbers = {}
        for _, each in ipairs(frames) do
          local number, file = each:match "^calle[re](%d+) %(generation(%d+)%.js:"
          t.equal(number, file, each)
          table.insert(numbers, number)
        end
        has_pair = has_pair or #numbers > 1
        return numbers[1] ~= numbers[#numbers]
      end)
      t.truthy(has_pair)
      -- Only BPF can tell a function from a later one at the very same addresses.
      t.share(
        mixed,
        all,
        bundle.manifest.sampling.copier == "bpf" and 0 or { 0, 0.002 },
        "stacks of two generations"
      )
    end)
  end
end

t.test("a pod needs no flag, and ps and check give the version", function()
  local started = pod.start { command = node.command("system", {}, "scenes.js", "calls") }
  local before = findings.files(started.tmp)
  -- At this rate the ring outlasts a hold-up of seconds, which would otherwise spoil the verdict.
  local arguments = { "auto", "--pod", started.name, "-F", 299 }
  local bundle = jitprof.sample(SAMPLES // 2, arguments, { pid = started.pid })
  expect_most(bundle, CALLS)
  t.equal({ bundle.manifest.target.runtime, bundle.manifest.verdict }, { "node", "complete" })
  t.equal(findings.files(started.tmp), before)
  local version = version_of "system"
  t.equal(jitprof.listed(started.pid).runtime_version, version)
  local checked = jitprof.run { "check", "node", "--pod", started.name }
  t.equal(checked.code, 0)
  t.contains(checked.stdout, version)
end)

t.test("a worker thread has its own frames", function()
  expect_most(sample(play("system", "worker")), "node::worker::Worker::Run", CALLS)
end)

t.test("offcpu shows the function that waits, and top the one that works", function()
  local waiting = play("system", "wait")
  local bundle = jitprof.capture_lines(20, waiting, { "offcpu", "--pid", waiting.pid })
  t.contains(bundle:folded(), ";nap (scenes")
  jitprof.expect_in_top(frame "leaf", "--pid", play("system", "calls").pid)
end)

t.test("the lines of a script are counted only up to a limit", function()
  expect_most(sample(play("system", "long")), "early (long.js:1);late (long.js);" .. CALLS)
end)

-- A copy of the library with a few bytes changed stands in for another build.
for problem, edit in pairs {
  ["version is 99."] = "s,node.js/v26,node.js/v99,",
  ["pointer compression"] = "s,v8dbg_SmiShiftSize,v8dbg_SmiShiftGone,",
} do
  t.test(
    ("the verdict says that a build cannot be read (%s), and its map is used"):format(problem),
    function()
      local libraries = node.program("26"):gsub("bin/node$", "lib")
      local script = 'cd "$1" && for f in libnode.so.*; do sed "$2" $f >"$3/$f"; echo "$3/$f"; done'
      local edited =
        command.run { "env", "LC_ALL=C", "sh", "-c", script, "sh", libraries, edit, t.scratch() }
      local env = { LD_PRELOAD = edited.stdout:match "[^\n]+", LD_LIBRARY_PATH = libraries }
      local target = node.start_with_map(function(flags)
        return workloads.start(node.command("26", flags, "scenes.js", "calls"), { env = env })
      end, "--no-turbo-inlining")
      local bundle = jitprof.sample(SAMPLES, { "auto", "--pid", target.pid })
      local reason = t.truthy(findings.find(bundle.manifest.reasons, "frames-unread"))
      t.contains(reason.message, "JavaScript")
      t.contains(reason.message, problem)
      expect_most(bundle, " (scenes.js:")
    end
  )
end
