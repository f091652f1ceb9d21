local captures = require "tests.support.captures"
local command = require "jitprof.command"
local docs = require "tests.support.docs"
local findings = require "tests.support.findings"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local pod = require "tests.support.pod"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local function with_map(seconds)
  return workloads.burn_node { flags = { "--perf-basic-prof" }, seconds = seconds }
end

-- Maps of commands land in the host's /tmp.
local function remove_maps(bundle)
  for _, name in ipairs(assert(fs.list(bundle.path))) do
    if name:find "^perf%-%d+%.map$" and fs.lstat("/tmp/" .. name) then
      fs.remove("/tmp/" .. name)
    end
  end
end

t.test("Node.js in a pod shows its known shares, and is not touched", function()
  local started = pod.start { command = with_map() }
  local before = findings.files(started.tmp)
  -- Just above 1,000 Hz the ring doubles, and so loses nothing if jitprof is held up for a second.
  local arguments = { "auto", "--pod", started.name, "-F", 1049 }
  local bundle = jitprof.sample(2500, arguments, { pid = started.pid })
  t.equal(bundle.manifest.target.runtime, "node")
  t.equal(bundle.manifest.verdict, "complete")
  captures.expect_known_shares(bundle)
  t.at_least(bundle:total_share "main", 0.95)
  captures.expect_accounted(bundle.manifest, 0.05)
  t.equal(findings.files(started.tmp), before)
end)

t.test("without a map the samples are kept, and files that are not its map are ignored", function()
  local started = pod.start { command = workloads.burn_node() }
  local map, outside =
    ("/proc/%d/root/tmp/perf-1.map"):format(started.pid), t.scratch() .. "/outside.map"
  local everything = "1000 7fffffffe000 impostor\n"
  local function expect_ignored(code, ...)
    t.equal(command.run({ ... }).code, 0)
    local arguments = { "node", "--mode", "perfmap", "--pod", started.name }
    local bundle = jitprof.sample(100, arguments, { pid = started.pid })
    t.equal(bundle.manifest.verdict, "degraded")
    t.contains(
      findings.find(bundle.manifest.reasons, "perf-map-missing").remedy,
      "--perf-basic-prof"
    )
    t.truthy(findings.find(bundle.manifest.notes, code))
    t.lacks(bundle:folded(), "impostor")
    fs.remove(map)
  end

  fs.write(map, everything)
  expect_ignored("perf-map-stale", "touch", "-d", "1 minute ago", map)
  fs.write(map, everything)
  expect_ignored("perf-map-foreign", "chown", "4242", map)
  fs.write(outside, everything)
  expect_ignored("perf-map-unreadable", "ln", "-s", outside, map)
  expect_ignored("perf-map-unreadable", "mkfifo", map)
end)

t.test("a command and its child are each named from their own map", function()
  local script = '"$@" && "$@"; true'
  local bundle = jitprof.capture({
    "node",
    "--mode=perfmap",
    "-F",
    999,
    "--",
    "sh",
    "-c",
    script,
    "sh",
    table.unpack(with_map(1)),
  }, { cwd = t.scratch() })
  remove_maps(bundle)
  t.at_least(bundle:self_share "heavy" + bundle:self_share "light", 0.6)
  t.at_least(bundle.manifest.coverage.named, 0.85)
end)

t.test("any process that writes a map is served, even as its last act", function()
  local script = [[
    i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done
    echo "1000 10 last_words" >/tmp/perf-$$.map]]
  local bundle = jitprof.capture { "node", "--", "sh", "-c", script }
  fs.remove(("/tmp/perf-%d.map"):format(bundle.manifest.target.pid))
  t.equal(findings.find(bundle.manifest.reasons, "perf-map-missing"), nil)
end)

t.test("auto knows another runtime with a map", function()
  local script = 'echo "1000 10 f" >/tmp/perf-1.map; echo ready; exec sleep 60'
  local started = pod.start { command = { "sh", "-c", script } }
  local bundle = jitprof.capture { "auto", "--pod", started.name, "-d", 0.2 }
  t.equal(bundle.manifest.target.runtime, "other")
end)

t.test("the manual's recipe for following perf maps names the code", function()
  local recipe = captures.recipe(docs.lua_example "docs/native.md")
  local started = pod.start { command = with_map() }
  t.contains(jitprof.sample(300, { recipe, "--pid", started.pid }):folded(), "heavy")
end)
