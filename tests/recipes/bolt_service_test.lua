-- slow
-- The service through its whole loop, and each key of dfot.ini.
local bolt = require "tests.support.bolt"
local captures = require "tests.support.captures"
local command = require "jitprof.command"
local config = require "jitprof.bolt.config"
local following = require "jitprof.bolt.following"
local fs = require "jitprof.fs"
local service = require "tests.support.bolt_service"
local t = require "tests.support.check"
local task = require "jitprof.task"
local wall = require "tests.support.wall"
local workloads = require "tests.support.workloads"

local NEVER = { COLLECTOR_DUMP_DATA_THRESHOLD = 60000 }

local function output_of(...)
  return command.run({ ... }).stdout
end

local function await_state(site, state)
  site:await_status(function(status)
    return status.state == state
  end)
end

local function optimised(site, ...)
  local running = site:serve(...)
  site:work_until(running, "exported")
  running.await "generation 1 is active"
  return running
end

t.test(
  "the loop: after the app exits, once; stopping rolls back, and starting reactivates",
  function()
    local site = service.site():configure()
    local expected, running = output_of(site.path, "1"), site:serve()
    local app = site:work(60)
    running.await "exported"
    local read = config.read(site.config)
    t.contains(fs.read(config.profile_path(read.general, read.apps[1])), "\n1 scramble")
    await_state(site, "due")
    task.sleep(0.5)
    t.equal({ site:is_original(), site:status().state }, { true, "due" })
    app.stop()
    running.await "generation 1 is active"
    t.contains(output_of("readelf", "-S", "-W", site.path), ".note.bolt_bat")
    t.equal(output_of(site.path, "0.5s"), expected)
    task.sleep(0.5)
    t.equal({ site:status().state, site:status().generation }, { "optimised", 1 })
    t.equal(site:command("--rollback").code, 3)
    service.stop(running)
    t.truthy(site:is_original())

    running = site:serve "--keep"
    t.lacks(service.stop(running), "running BOLT")
    t.equal(site:is_original(), false)
    t.equal(site:command("--rollback", "other").code, 3)
    t.equal(site:command("--rollback", "program").code, 0)
    t.truthy(site:is_original())
  end
)

t.test("TUNER_OPTIMIZING_STRATEGY 1 goes on from the optimised binary's samples", function()
  local site = service.site():configure { TUNER_OPTIMIZING_STRATEGY = 1, TUNER_TOOL = "bolt" }
  local running = optimised(site)
  site:work_until(running, "exported")
  running.await "generation 2 is active"
  t.equal(command.run({ site.path, "1" }).code, 0)
end)

t.test("TUNER_OPTIMIZING_CONDITION 1 waits for low load, and not for the exit", function()
  local site =
    service.site():configure { TUNER_OPTIMIZING_CONDITION = 1, COLLECTOR_HIGH_LOAD_THRESHOLD = 2 }
  local app = site:work(60)
  local running = site:serve()
  running.await "exported"
  task.sleep(0.7)
  t.truthy(site:is_original())
  app.child:signal "STOP"
  running.await "generation 1 is active"
end)

t.test("the time before the service follows an app is not taken for low load", function()
  local read = config.read(service.site():configure().config)
  local followed <close> = following.new(read.apps[1], 99)
  task.sleep(0.3)
  followed:measure_load()
  t.equal(followed.load, nil)
end)

t.test("TUNER_OPTIMIZING_CONDITION 2 needs the exit as well as low load", function()
  local site = service.site():configure { TUNER_OPTIMIZING_CONDITION = 2 }
  local app = site:work(60)
  local running = site:serve()
  running.await "exported"
  task.sleep(0.7)
  t.truthy(site:is_original())
  app.stop()
  running.await "generation 1 is active"
end)

t.test("COLLECTOR_SAMPLING_STRATEGY 1 samples only above the threshold; SIGHUP reloads", function()
  local site = service.site()
  site:configure({ COLLECTOR_SAMPLING_STRATEGY = 1, COLLECTOR_HIGH_LOAD_THRESHOLD = 150 }, NEVER)
  local running = site:serve()
  site:work(60)
  task.sleep(1)
  t.equal(site:status().samples, 0)
  site:configure { LOG_LEVEL = "LOUD" }
  running.signal "HUP"
  running.await "the configuration stays as it was"
  site:configure({ COLLECTOR_SAMPLING_STRATEGY = 1, COLLECTOR_HIGH_LOAD_THRESHOLD = 2 }, NEVER)
  running.signal "HUP"
  local status = site:await_status(function(status)
    return status.levelled_off
  end)
  t.equal(status.threshold, 60000)
  t.contains(site:command("--status").stdout, "levelled off")
end)

t.test("COLLECTOR_SAMPLING_FREQ and _PERIOD set how many samples come, and when", function()
  local site = service.site():configure(
    { COLLECTOR_SAMPLING_FREQ = 500, COLLECTOR_SAMPLING_PERIOD = 4000 },
    NEVER
  )
  -- It runs only once it is followed, so all the time that it gains is sampled.
  local app = site:work(60)
  local function pause()
    app.child:signal "STOP"
    wall.await_state(app.pid, "T")
    return wall.threads(app.pid)[tostring(app.pid)].running / 1e6
  end
  local before = pause()
  local running = site:serve()
  app.child:signal "CONT"
  task.sleep(1)
  local expected = (pause() - before) * 500
  t.equal(site:status().samples, 0)
  running.await "collected"
  t.near(tonumber(running.stderr():match "collected (%d+)"), expected, expected * 0.15 + 10)
end)

t.test("COLLECTOR_DATA_AGING_TIME drops what was not exported", function()
  local site = service.site():configure({ COLLECTOR_DATA_AGING_TIME = 1000 }, NEVER)
  local running = site:serve()
  site:work_until(running, "collected")
  running.await "as they have aged"
  site:await_status(function(status)
    return status.rows == 0
  end)
end)

t.test("DEFAULT_PROFILE, BOLT_DIR, BOLT_OPTIONS and UPDATE_DEBUG_INFO", function()
  local site, folder = service.site { "-g", "-Wl,-q" }, t.scratch()
  fs.write(folder .. "/p.fdata", "no_lbr cycles:\n1 scramble 0 500\n1 main 0 5\n")
  command.run { "ln", "-s", bolt.tool "llvm-bolt", folder .. "/llvm-bolt" }
  site:configure({}, {
    DEFAULT_PROFILE = folder .. "/p.fdata",
    BOLT_DIR = folder,
    BOLT_OPTIONS = '"-reorder-blocks=cache+ -icf=1"',
    UPDATE_DEBUG_INFO = 1,
  })
  site:serve().await "generation 1 is active"
  local made_by = output_of("readelf", "-p", ".note.bolt_info", site.path)
  t.contains(made_by, folder .. "/llvm-bolt")
  t.contains(made_by, "-reorder-blocks=cache+ -icf=1")
  t.lacks(made_by, "cdsort")
  t.contains(output_of("readelf", "-S", "-W", site.path), ".debug_info")
end)

t.test("TUNER_CHECK_PERIOD sets how soon a due app is optimised", function()
  local site = service.site():configure { TUNER_CHECK_PERIOD = 4000 }
  local started = task.now()
  local running = site:serve()
  site:work_until(running, "exported")
  running.await "running BOLT"
  t.at_least((task.now() - started) / 1e9, 3.5)
end)

t.test("LOG_LEVEL and --log; a bad app does not stop the others", function()
  local site, log = service.site(), t.scratch() .. "/log"
  local unfit = captures.copy(workloads.burn, t.scratch() .. "/unfit")
  site:configure(
    { LOG_LEVEL = "ERROR" },
    {},
    "[gone]\nFULL_PATH = /no/such\n"
      .. "[unfit]\nCOLLECTOR_DUMP_DATA_THRESHOLD = 9\nFULL_PATH = "
      .. unfit
  )
  local running = site:start("--log", log)
  local app = site:work(60)
  await_state(site, "due")
  app.stop()
  await_state(site, "optimised")
  t.equal(service.stop(running), "")
  t.truthy(fs.read(log):find "ERROR [^\n]*dfot.ini[^\n]*FULL_PATH")
  t.truthy(fs.read(log):find "ERROR unfit: [^\n]*%-Wl,%-q")
  t.lacks(fs.read(log), "INFO")
end)

local REJECTIONS = { VERIFY_COMMAND = "verify-failed", BENCHMARK_COMMAND = "benchmark-failed" }
for key, code in pairs(REJECTIONS) do
  t.test(key .. " rejects a result, and the attempt is not made again", function()
    local site = service.site():configure({}, { [key] = "{} no-rounds" })
    local running = site:serve()
    site:work_until(running, "exported")
    running.await(code)
    t.truthy(site:is_original())
    t.equal(site:status().problem.code, code)
    task.sleep(1)
    -- The last samples can make a newer profile, which is due for an attempt of its own.
    await_state(site, "original")
    service.stop(running)
    running = site:serve()
    task.sleep(0.7)
    t.lacks(service.stop(running), "running BOLT")
  end)
end

t.test("an attempt that was cut short is made again, also by the same service", function()
  local site, folder = service.site(), t.scratch()
  fs.write(folder .. "/p.fdata", "no_lbr cycles:\n1 scramble 0 500\n")
  site:configure(
    { TUNER_CHECK_PERIOD = 10 },
    { DEFAULT_PROFILE = folder .. "/p.fdata", VERIFY_COMMAND = folder .. "/verify" }
  )
  local running = site:serve()
  running.await "trial-interrupted"
  service.stop(running)
  running = site:serve()
  running.await "trying again in 0.6 s"
  fs.replace(folder .. "/verify", "#!/bin/sh\n", tonumber("755", 8))
  running.await "generation 1 is active"
end)

t.test("an optimised binary that crashes is rolled back, and not tried again", function()
  local site = service.site():configure { TUNER_OPTIMIZING_STRATEGY = 1 }
  local running = optimised(site)
  site:work(60).child:signal "SEGV"
  running.await "optimised-crashed"
  t.truthy(site:is_original())
  service.stop(running)
  running = site:serve()
  site:work(0.3)
  task.sleep(1)
  t.equal({ site:is_original(), site:status().state }, { true, "crashed" })
  service.stop(running)
end)

t.test("an abort is rolled back too, but the result gets another chance", function()
  local site = service.site():configure { TUNER_CHECK_PERIOD = 1 }
  local running = optimised(site)
  site:work(60).child:signal "ABRT"
  running.await "it is tried again in"
  t.equal({ site:is_original(), site:status().state }, { true, "rolled-back" })
  running.await "generation 1 is active again"
  t.equal(site:is_original(), false)
  service.stop(running)
end)

t.test("an upgrade is never undone, and gets none of the old profile", function()
  local site = service.site():configure()
  local running = optimised(site)
  fs.rename(bolt.compile { "-O1", "-Wl,-q" }, site.path)
  site.original = fs.sha256(site.path)
  t.truthy(task.poll(60, 0.02, function()
    return running.stderr():find "starting afresh.*program: following"
  end))
  task.sleep(0.5)
  t.equal({ site:status().generation, fs.list(site.profiles) }, { 0, {} })
  service.stop(running)
  t.truthy(site:is_original())
end)
