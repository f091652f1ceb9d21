local captures = require "tests.support.captures"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local pod = require "tests.support.pod"
local system = require "jitprof.system"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local IMAGE_ID = ("5a"):rep(32)

local function output_of(...)
  return (command.run({ ... }).stdout:gsub("\n$", ""))
end

local function read_counters(bundle)
  local rows, names = {}, nil
  for line in assert(fs.read(bundle.path .. "/counters.csv")):gmatch "[^\n]+" do
    local row = {}
    for cell in (line .. ","):gmatch "([^,]*)," do
      row[names and names[#row + 1] or #row + 1] = tonumber(cell) or cell
      row[#row + 1] = names and cell or nil
    end
    table.insert(rows, names and row or nil)
    names = names or row
  end
  return rows
end

local function cpu_seconds(pid)
  return tonumber(assert(fs.read("/proc/" .. pid .. "/schedstat")):match "%d+") / 1e9
end

t.test("the manifest says which process, container and machine it was", function()
  local started = pod.start {
    command = { workloads.burn },
    image = "shop:1.4",
    image_id = IMAGE_ID,
    restarts = 3,
  }
  local manifest = jitprof.capture({
    "native",
    "--pid",
    started.pid,
    "-d",
    0.5,
    "--label",
    "ticket=OPS-12",
    "--label",
    "why=a=b\n",
    "--expect-image",
    "shop:1.4",
    "--expect-container",
    started.id:sub(1, 12),
  }).manifest
  local before = manifest.identity.before
  t.equal(before.boot_id, output_of("cat", "/proc/sys/kernel/random/boot_id"))
  t.equal(
    before.start_time,
    tonumber(output_of("cut", "-d ", "-f22", "/proc/" .. started.pid .. "/stat"))
  )
  t.equal(
    before.executable_build_id,
    output_of("readelf", "-n", workloads.burn):match "Build ID: (%x+)"
  )
  t.equal({
    before.pid,
    before.container_id,
    before.image,
    before.restart_count,
    before.running,
    before.oom_kills,
  }, { started.pid, started.id, "shop:1.4", 3, true, 0 })
  t.equal(manifest.identity.after, before)
  t.equal(manifest.identity.unchanged, true)
  t.equal(manifest.labels, { ticket = "OPS-12", why = "a=b\n" })
  t.equal(
    { manifest.host.name, manifest.host.kernel },
    { output_of("uname", "-n"), output_of("uname", "-r") }
  )
  t.equal(
    manifest.host.perf_event_paranoid,
    tonumber(output_of("cat", "/proc/sys/kernel/perf_event_paranoid"))
  )
  t.near(manifest.host.uptime_seconds, tonumber(output_of("cut", "-d ", "-f1", "/proc/uptime")), 30)
  t.at_least(manifest.jitprof.peak_rss_bytes, 1 << 20)
  t.at_least(manifest.jitprof.cpu_seconds, 0.001)
end)

t.test("another image or container than the expected one is refused", function()
  local started =
    pod.start { command = { workloads.burn, "idle" }, image = "shop:1.4", image_id = IMAGE_ID }
  local function run(pid, ...)
    local path = t.scratch() .. "/out"
    local result = jitprof.run { "run", "native", "--pid", pid, "-d", 0.1, "-o", path, ... }
    local reason = jitprof.bundle(path).manifest.reasons[1]
    return { result.code, reason and reason.code }
  end
  t.equal(run(started.pid, "--expect-image", "sha256:" .. IMAGE_ID), { 0 })
  t.equal(run(started.pid, "--expect-image", "shop:1"), { 3, "unexpected-image" })
  t.equal(
    run(started.pid, "--expect-container", started.id:sub(1, 2)),
    { 3, "unexpected-container" }
  )
  t.equal(
    run(workloads.start({ workloads.burn, "idle" }).pid, "--expect-image", "shop:1.4"),
    { 3, "unexpected-image" }
  )
  t.equal(jitprof.run({ "run", "native", "--pid", started.pid, "--label", "bare" }).code, 2)
end)

t.test("a process that has ended has no RSS, rather than one of 0", function()
  local rows = read_counters(jitprof.capture { "native", "--", "sleep", 0.1 })
  t.at_least(rows[1].rss_bytes, 1)
  t.equal(rows[#rows].rss_bytes, "")
end)

-- The most seconds of the sampling that passed between two of a recipe's ticks.
local function longest_hold(bundle)
  local time, longest = bundle.manifest.time, 0
  local last, finish = tonumber(time.start_monotonic_ns), tonumber(time.end_monotonic_ns)
  for digits in bundle.stderr:gmatch "tick (%d+)" do
    local tick = math.max(math.min(tonumber(digits), finish), last)
    longest, last = math.max(longest, tick - last), tick
  end
  t.equal(last, finish)
  return longest / 1e9
end

t.test("counters.csv has the CPU used and a recipe's own figure", function()
  local recipe = captures.recipe [[
    local asked = 0
    capture:add_counter("requests", function() asked = asked + 1 return asked * 100 end)
    capture:add_counter("broken", function() error "no such socket" end)
    local task = require "jitprof.task"
    local _ <close> = task.spawn(function()
      while true do
        jp.say("tick " .. task.now())
        jp.sleep(0.05)
      end
    end)
    capture:sample()
    jp.say("tick " .. task.now())]]
  local started = workloads.start { workloads.burn }
  local used_before = cpu_seconds(started.pid)
  local bundle = jitprof.capture { recipe, "--pid", started.pid, "-d", 3.5 }
  local used, rows = cpu_seconds(started.pid) - used_before, read_counters(bundle)
  -- A jitprof that is held up leaves out the seconds that it misses.
  if longest_hold(bundle) < 0.25 then
    t.equal(#rows, 5)
    t.equal({ rows[2].requests, rows[3].requests, rows[4].requests }, { 100, 200, 300 })
  end
  local summed, requests = 0, 0
  for index = 2, #rows do
    t.at_least(tonumber(rows[index].requests) or requests, requests)
    t.equal(rows[index].broken, "")
    requests = tonumber(rows[index].requests) or requests
    summed = summed
      + rows[index].cores * (rows[index].elapsed_seconds - rows[index - 1].elapsed_seconds)
  end
  t.at_least(requests, 100)
  t.near(summed, bundle.manifest.cpu.cores * bundle.manifest.cpu.seconds, 0.01)
  t.at_most(summed, used + 0.02)
  t.at_least(summed, used * 0.6)
  t.contains(captures.codes(bundle.manifest.notes)["counter-failed"].message, "no such socket")
end)

t.test("a throttled target's limit is in the summary, and few samples give a margin", function()
  local started = pod.start { command = { workloads.burn }, cpu_quota = 10000 }
  local bundle = jitprof.capture { "native", "--pid", started.pid, "-d", 2 }
  t.equal(bundle.manifest.cpu.limit_cores, 0.1)
  t.at_least(bundle.manifest.cpu.throttled_share, 0.7)
  t.near(bundle.manifest.cpu.cores, 0.1, 0.03)
  t.contains(bundle.stdout, "throttled time yields no samples")
  -- With 16 samples it is 24.5, which may be rounded either way.
  local margin = tonumber(bundle.stdout:match "may be off by (%d+) points")
  t.near(margin, 98 / math.sqrt(bundle.manifest.samples.count), 0.5, bundle.stdout)
  t.truthy(bundle.stdout:find "remedy: %-d %d+ or %-F %d+")
end)

t.test("a CPU limit that is set during the capture is reported", function()
  local started = pod.start { command = { workloads.burn } }
  local update = '"runc", "update", "--cpu-period", 100000, "--cpu-quota", 10000, %q'
  local recipe = captures.recipe(([[
    capture:start()
    assert(require("jitprof.command").run({ %s }).code == 0)
    local group = require("jitprof.cgroup").of(target)
    require("jitprof.task").poll(30, 0.05, function() return group:cpu().periods > 25 end)
    capture:stop()]]):format(update:format(started.id)))
  local manifest = jitprof.capture({ recipe, "--pid", started.pid }).manifest
  t.equal(manifest.cpu.limit_cores, 0.1)
  t.contains(captures.codes(manifest.notes)["cpu-throttled"].message, "its limit of 0.1 cores")
end)

t.test("what frequent wake-ups cost is explained, and not called loss", function()
  local started = workloads.start { captures.shapes, "wakeups", "60" }
  local manifest = jitprof.capture({ "native", "--pid", started.pid, "-d", 3, "-F", 1999 }).manifest
  local explained = captures.codes(manifest.notes)["frequent-wakeups"] ~= nil
  t.equal(manifest.samples.lost, 0)
  t.truthy(explained or manifest.cpu.accounted > 0.8, json.encode(manifest.cpu))
  t.truthy(
    manifest.cpu.accounted > 1 or manifest.verdict == "complete",
    json.encode(manifest.reasons)
  )
end)

local function reuse_pid(started)
  t.need(system.uid() == 0, "root, to choose a pid")
  started.stop()
  workloads.start {
    workloads.folder .. "/with_pid",
    tostring(started.pid),
    captures.shapes,
    "clock",
    "30",
  }
end

for _, scope in ipairs { "cgroup", "threads" } do
  t.test("a pid reused while sampling is not the target, by " .. scope, function()
    local started, path = workloads.start { workloads.burn }, t.scratch() .. "/out"
    local run = jitprof.start {
      "run",
      "native",
      "--pid",
      started.pid,
      "-F",
      999,
      "--scope",
      scope,
      "-o",
      path,
    }
    run.await "sampling: "
    jitprof.await_cpu(started.pid, 0.4)
    run.signal "STOP"
    reuse_pid(started)
    jitprof.await_cpu(started.pid, 0.3)
    run.signal "CONT"
    t.equal(run.wait(20).code, 0)
    local bundle = jitprof.bundle(path)
    t.equal({ bundle.manifest.ending, bundle.manifest.identity.after.running }, { "exit", false })
    t.lacks("\n" .. bundle:folded(), "\nshapes")
    bundle:expect_total("burn_round", { 0.95, 1 })
  end)
end

t.test("a pid reused before sampling starts is refused", function()
  local go, started = t.scratch() .. "/go", workloads.start { workloads.burn, "idle" }
  local recipe = captures.recipe(([[
    jp.say "waiting"
    while not require("jitprof.fs").stat %q do jp.sleep(0.02) end
    capture:sample()]]):format(go))
  local run =
    jitprof.start { "run", recipe, "--pid", started.pid, "-d", 1, "-o", t.scratch() .. "/out" }
  run.await "waiting"
  reuse_pid(started)
  fs.write(go, "")
  t.equal(run.wait().code, 3, run.stderr())
end)
