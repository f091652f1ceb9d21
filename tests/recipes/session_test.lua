local captures = require "tests.support.captures"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local pod = require "tests.support.pod"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local MARKS_TARGET = [[
  local root <close> = target:root()
  capture:undo_later { verb = "remove", process = target, path = "/tmp/marker" }
  root:create "/tmp/marker"
  capture:sample()
  jp.say "after sampling"]]

local function start(recipe, started, ...)
  local path = t.scratch() .. "/out"
  local run = jitprof.start { "run", recipe, "--pid", started.pid, "-F", 999, "-o", path, ... }
  run.await "sampling: "
  jitprof.await_cpu(started.pid, 0.3)
  return run, path
end

t.test("recover seals a killed capture and finishes its undo list", function()
  local started = pod.start { command = { workloads.burn } }
  local run, path = start(captures.recipe(MARKS_TARGET), started)
  local live = jitprof.run { "recover", path }
  t.equal(live.code, 3)
  t.contains(live.stderr, "still being written")
  task.sleep(2.3)
  run.signal "KILL"
  run.wait()
  t.truthy(fs.stat(started.tmp .. "/marker"))
  t.contains(jitprof.run({ "report", path }).stderr, "jitprof recover")

  fs.set_permissions(path, tonumber("777", 8))
  t.equal(jitprof.run({ "recover", path }).code, 3)
  fs.set_permissions(path, tonumber("700", 8))
  -- What a write that was cut off leaves.
  fs.append(path .. "/perf.data", "\9\0\0\0\2")
  fs.append(path .. "/unsealed/names.tsv", "12\t0x")
  fs.append(path .. "/unsealed/log.jsonl", '{"add":"no')

  t.equal(jitprof.run({ "recover", path }).code, 0)
  local bundle = jitprof.bundle(path)
  t.equal(fs.stat(started.tmp .. "/marker"), nil)
  t.equal(
    bundle.manifest.cleanup,
    { actions = { "removed /tmp/marker" }, residue = {}, verified = true }
  )
  t.equal({ bundle.manifest.verdict, bundle.manifest.ending }, { "degraded", "killed" })
  t.at_least(bundle.manifest.samples.span_seconds, 1.3)
  t.equal(bundle.manifest.samples.count, captures.perf_sample_count(bundle))
  captures.expect_known_shares(bundle)
  captures.expect_sums_hold(bundle)
  t.contains(jitprof.run({ "recover", path }).stderr, "sealed already")
end)

t.test("the first signal ends sampling, and the steps after it still run", function()
  local started = pod.start { command = { workloads.burn } }
  local run, path = start(captures.recipe(MARKS_TARGET), started, "-d", 0)
  run.signal "INT"
  local result = run.wait()
  t.equal(result.code, 0)
  t.contains(result.stderr, "after sampling")
  local manifest = jitprof.bundle(path).manifest
  t.equal(
    { manifest.verdict, manifest.ending, manifest.cleanup.verified },
    { "complete", "signal", true }
  )
  t.equal(fs.stat(started.tmp .. "/marker"), nil)
end)

t.test("a second signal cancels the recipe, and keeps the samples", function()
  local recipe = captures.recipe 'capture:sample()\njp.say "waiting"\njp.sleep(600)'
  local run, path = start(recipe, workloads.start { workloads.burn })
  run.signal "TERM"
  run.await "waiting"
  run.signal "TERM"
  t.equal(run.wait().code, 0)
  local bundle = jitprof.bundle(path)
  t.truthy(captures.codes(bundle.manifest.reasons)["recipe-cancelled"])
  bundle:expect_self("heavy", captures.HEAVY)
end)

t.test("a target that exits ends the capture, with its names", function()
  local started = pod.start { command = { workloads.burn } }
  local run, path = start("native", started)
  started.stop()
  t.equal(run.wait().code, 0)
  local bundle = jitprof.bundle(path)
  t.truthy(captures.codes(bundle.manifest.reasons)["target-exited"])
  bundle:expect_self("heavy", captures.HEAVY)
end)

t.test("an error after sampling shows the recipe's line, and keeps the samples", function()
  local recipe = captures.recipe "capture:sample()\nreturn options.missing.field"
  local run, path = start(recipe, workloads.start { workloads.burn }, "-d", 0.5)
  local result = run.wait()
  t.equal(result.code, 1)
  t.contains(result.stderr, "site.lua:5:")
  local bundle = jitprof.bundle(path)
  t.equal(bundle.manifest.verdict, "failed")
  bundle:expect_self("heavy", captures.HEAVY)
end)

t.test("a recipe's refusal is status 3, and a manifest with the prerequisite", function()
  local recipe = captures.recipe(
    "capture:sample()",
    'check = function() jp.refuse("no-widget", "it has no widget", "--widget") end,'
  )
  local path = t.scratch() .. "/out"
  local result = jitprof.run {
    "run",
    recipe,
    "--pid",
    workloads.start({ workloads.burn, "idle" }).pid,
    "-o",
    path,
  }
  t.equal({ result.code, result.stdout }, { 3, "" })
  local manifest = jitprof.bundle(path).manifest
  t.equal(manifest.verdict, "refused")
  t.equal(
    manifest.reasons,
    { { code = "no-widget", message = "it has no widget", remedy = "--widget" } }
  )
end)

local function run_on_idle(body, ...)
  local idle, path = workloads.start { workloads.burn, "idle" }, t.scratch() .. "/out"
  local run = jitprof.start { "run", captures.recipe(body), "--pid", idle.pid, "-o", path, ... }
  return run.wait(20), jitprof.bundle(path).manifest
end

t.test("an error in what watches the sampling ends it, and the bundle is sealed", function()
  for _, broken in ipairs { "target.wait_exit", "capture.folder.size" } do
    local body = '%s = function() error "it broke" end\njp.say("ended by " .. capture:sample())'
    local result, manifest = run_on_idle(body:format(broken), "-d", 0)
    t.equal({ result.code, manifest.verdict, manifest.ending }, { 1, "failed", "error" })
    t.contains(result.stderr, "ended by error")
    t.contains(manifest.reasons[1].message, "it broke")
  end
end)

t.test("a field that is set again has only its last value", function()
  local body = [[
    for name, values in pairs {
      list = { { 1, 2, 3 }, { 4 } }, map = { { a = 1 }, { b = 2 } },
      no = { 1, false }, gone = { 1 },
    } do
      capture:set_field(name, values[1])
      capture:set_field(name, values[2])
    end
    capture:sample()]]
  local _, manifest = run_on_idle(body, "-d", 0.05)
  t.equal(manifest.extra, { list = { 4 }, map = { b = 2 }, no = false })
end)

t.test("a refusal after sampling is a failure, and the command's status is kept", function()
  local function run(body)
    local path = t.scratch() .. "/out"
    local result =
      jitprof.run { "run", captures.recipe(body), "-o", path, "--", "sh", "-c", "exit 7" }
    local manifest = jitprof.bundle(path).manifest
    t.lacks(result.stderr, "still running")
    return { result.code, manifest.verdict, manifest.command }
  end
  local refuse = 'jp.refuse("no-widget", "it has no widget")'
  t.equal(
    run("capture:sample()\n" .. refuse),
    { 1, "failed", { exit_status = 7, signal = json.null } }
  )
  t.equal(run(refuse), { 3, "refused", json.null })
  t.equal(run "", { 1, "failed", json.null })
end)

t.test("a symbol file names the code of the process that is given with it", function()
  local map = t.scratch() .. "/map"
  fs.write(map, "1000 10 ours\n")
  local body = [[
    local fs, own = require "jitprof.fs", require("jitprof.process").self()
    capture:follow_symbols("perf-map", fs.open(%q), { process = own })
    capture:sample()
    local names = fs.read(capture.path .. "/unsealed/names.tsv")
    capture:set_field("is_own", tonumber(names:match "\n(%%d+)[^\n]*ours") == own.pid)]]
  t.equal(select(2, run_on_idle(body:format(map), "-d", 0.05)).extra, { is_own = true })
end)

t.test("a journal in which the kernel paused sampling is degraded", function()
  -- A PERF_RECORD_THROTTLE, as provoking a real one would lower the machine's sample rate.
  -- A FINISHED_ROUND follows it, since every flush ends with one.
  local body = [[
    capture:sample()
    local record = string.pack("<I4I2I2c56I4I2I2", 5, 0, 64, "", 68, 0, 8)
    local fs, path = require "jitprof.fs", capture.path .. "/perf.data"
    local journal, DATA_SIZE_AT = fs.read(path), 49
    local size = string.pack("<I8", string.unpack("<I8", journal, DATA_SIZE_AT) + #record)
    journal = journal:sub(1, DATA_SIZE_AT - 1) .. size .. journal:sub(DATA_SIZE_AT + 8)
    fs.write(path, journal .. record)]]
  local result, manifest = run_on_idle(body, "-d", 0.05, "-F", 400, "--strict")
  t.equal({ result.code, manifest.samples.throttled }, { 4, 1 })
  t.equal(captures.codes(manifest.reasons)["sampling-throttled"].remedy, "-F 100")
end)

t.test("a target that ends after its sampling has a changed identity", function()
  local idle, path = workloads.start { workloads.burn, "idle" }, t.scratch() .. "/out"
  local recipe = captures.recipe 'capture:sample()\njp.say "sampled"\ntarget:wait_exit()'
  local run = jitprof.start { "run", recipe, "--pid", idle.pid, "-d", 0.05, "-o", path }
  run.await "sampled"
  idle.stop()
  t.equal(run.wait().code, 0)
  local manifest = jitprof.bundle(path).manifest
  t.equal({ manifest.ending, manifest.verdict }, { "duration", "degraded" })
  t.contains(captures.codes(manifest.reasons)["identity-changed"].message, "running")
end)
