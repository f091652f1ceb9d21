-- Other tools' own readers judge what is written for them.
local bundles = require "jitprof.bundle"
local captures = require "tests.support.captures"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local pod = require "tests.support.pod"
local system = require "jitprof.system"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local function succeed(argv)
  local result = command.run(argv, { env = { HOME = t.scratch() }, timeout = 100 })
  t.equal(result.code, 0, result.stderr)
  return result.stdout
end

local function pprof(...)
  return succeed { workloads.program "go", "tool", "pprof", ... }
end

local function exported(...)
  local path = t.scratch() .. "/profile.pb.gz"
  succeed { jitprof.path, "report", "--format", "pprof", "-o", path, ... }
  return path
end

-- The flat share of a function in pprof's table.
local function share(table_text, name)
  local percent = table_text:match("\n *%S+ +([%d.]+)%%[^\n]* " .. name .. "\n")
  return (tonumber(percent) or 0) / 100
end

local function counted(path, filter)
  local top = pprof("-top", "-sample_index=samples", "-nodefraction=0", filter, path)
  return tonumber(top:match "accounting for (%d+)")
end

local function burning_pod()
  local started = pod.start { command = { workloads.burn }, namespace = "shop", container = "app" }
  local bundle = jitprof.sample(1500, { "native", "--pid", started.pid })
  started.stop()
  return started, bundle
end

t.test("pprof finds the shares, the pod, the container and the thread, also when merged", function()
  local first, bundle = burning_pod()
  local path = bundle.path .. "/profile.pb.gz"
  t.contains(fs.read(bundle.path .. "/SHA256SUMS"), "  profile.pb.gz\n")
  local top = pprof("-top", path)
  captures.expect_known_shares(bundle)
  for _, name in ipairs { "heavy", "light" } do
    t.near(share(top, name), bundle:self_share(name), 0.001, top)
  end
  t.contains(pprof("-raw", path), "samples/count cpu/nanoseconds")
  t.truthy(pprof("-traces", path):find "heavy\n +burn_round\n +main\n")
  local labels = { "pod=" .. first.name, "namespace=shop", "container=app", "thread=burn" }
  for _, label in ipairs(labels) do
    t.equal(counted(path, "-tagfocus=" .. label), bundle.manifest.samples.count, label)
  end

  local written = t.scratch() .. "/by-lua"
  local opened <close> = bundles.open(bundle.path)
  opened:profile():write(written, "pprof")
  t.equal(pprof("-top", written), top)
  t.equal(share(pprof("-top", exported(bundle.path, "--focus", "light")), "heavy"), 0)

  local second, other = burning_pod()
  local merged = exported(bundle.path, other.path)
  t.equal(counted(merged, "-tagfocus=pod=" .. first.name), bundle.manifest.samples.count)
  t.equal(counted(merged, "-tagfocus=pod=" .. second.name), other.manifest.samples.count)
end)

t.test("pprof is told what was measured", function()
  t.need(system.uid() == 0, "root, to sample context switches")
  local waits = jitprof.capture { "offcpu", "--", workloads.folder .. "/waits", 1 }
  t.contains(pprof("-raw", waits.path .. "/profile.pb.gz"), "samples/count off-cpu/nanoseconds")
  local top = pprof("-top", "-unit=us", "-focus=wait_long", waits.path .. "/profile.pb.gz")
  local waited = tonumber((waits.stdout .. waits.stderr):match "waited (%d+)")
  t.near(tonumber(top:match "accounting for ([%d.]+)us"), waited, 0.05 * waited, top)

  local events = workloads.folder .. "/events"
  local faults = jitprof.capture { "native", "--event", "page-faults", "-F", 9999, "--", events }
  t.contains(pprof("-raw", faults.path .. "/profile.pb.gz"), "samples/count page-faults/count")

  local data = t.scratch() .. "/perf.data"
  captures.perf("record", "-q", "-e", "cpu-clock", "-o", data, workloads.burn, "--cpu-seconds", "1")
  local foreign = exported(data)
  t.contains(pprof("-raw", foreign), "samples/count cpu/nanoseconds")
  captures.expect_heavy(share(pprof("-top", foreign), "heavy"), counted(foreign, "-focus=."))
end)

t.test("pprof gets a Java method's line beside its name, where the JVM knows it", function()
  local exact = { "-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints" }
  for _, flags in ipairs { exact, {} } do
    local jvm = workloads.start(workloads.burn_java { flags = flags })
    local bundle = jitprof.sample(500, { "hotspot", "--pid", jvm.pid, "--lines" })
    jvm.stop()
    local raw = pprof("-raw", bundle.path .. "/profile.pb.gz")
    local line = flags == exact and "[1-9]%d*" or "0"
    t.truthy(raw:find("BurnCPU%.heavy%b() [^\n:]*:" .. line .. " "), raw)
    t.equal(captures.codes(bundle.manifest.notes)["no-lines"] == nil, flags == exact)
  end
end)

t.test("pprof reads all of a profile that is compressed in several pieces", function()
  local data, map = t.scratch() .. "/perf.data", t.scratch() .. "/perf-7.map"
  succeed { workloads.folder .. "/deep_samples", "7", "40000", data, map, "40000", "40" }
  local path = exported(data, "--map", map)
  t.at_least(tonumber(succeed { "sh", "-c", 'gzip -dc "$0" | wc -c', path }), 5 << 20)
  t.equal(counted(path, "-nodecount=0"), 40000)
end)

t.test("a bundle is sealed although its pprof file cannot be written", function()
  local path = t.scratch() .. "/bundle"
  local script = 'mkdir "$0/profile.pb.gz"; exec "$1" --cpu-seconds 0.3'
  local result =
    jitprof.run { "run", "native", "-o", path, "--", "sh", "-c", script, path, workloads.burn }
  t.equal(result.code, 0, result.stderr)
  t.contains(result.stderr, "The bundle has no profile.pb.gz")
  t.equal(jitprof.run({ "verify", path }).code, 0)
end)

t.test("pprof's format is not written to a terminal", function()
  local line = jitprof.path .. " report absent --format pprof"
  local result = command.run { workloads.program "script", "-qec", line, "/dev/null" }
  t.equal(result.code, 2)
  t.contains(result.stdout, "stdout is a terminal")
end)

-- Loads the file as speedscope's own command does, and opens the view that is a table.
local LOADER = [[
speedscope.loadFileFromBase64("burn.folded", "%s");
setInterval(() => window.dispatchEvent(new KeyboardEvent("keypress", { key: "3" })), 200);
]]

t.test("speedscope finds the shares in folded stacks", function()
  local page = workloads.tools .. "/npm/node_modules/speedscope/dist/release/index.html"
  t.need(fs.stat(page), "speedscope")
  local bundle = jitprof.capture { "native", "-F", 999, "--", workloads.burn, "--cpu-seconds", 1.5 }
  local folder = t.scratch()
  fs.write(folder .. "/folded", bundle:folded())
  fs.write(folder .. "/load.js", LOADER:format(succeed { "base64", "-w0", folder .. "/folded" }))
  local shown = succeed({
      workloads.program "chromium",
      "--headless",
      "--no-sandbox",
      "--disable-background-networking",
      "--enable-unsafe-swiftshader",
      "--user-data-dir=" .. folder .. "/browser",
      "--virtual-time-budget=5000",
      "--dump-dom",
      ("file://%s#localProfilePath=%s/load.js"):format(page, folder),
    })
    :gsub(".*</head>", "")
    :gsub("%b<>", " ")
  t.near(
    tonumber(shown:match "%(([%d.]+)%%%)%s+heavy "),
    100 * bundle:self_share "heavy",
    0.6,
    shown
  )
  t.near(
    tonumber(shown:match "%(([%d.]+)%%%)%s+light "),
    100 * bundle:self_share "light",
    0.6,
    shown
  )
end, { timeout = 120 })
