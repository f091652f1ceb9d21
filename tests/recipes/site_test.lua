local captures = require "tests.support.captures"
local fs = require "jitprof.fs"
local http = require "jitprof.http"
local jitprof = require "tests.support.jitprof"
local jp = require "jitprof"
local pod = require "tests.support.pod"
local process = require "jitprof.process"
local system = require "jitprof.system"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

-- Writes recipes, by name, and returns the options that make jitprof find them.
local function site(recipes)
  local folder = t.scratch()
  for name, fields in pairs(recipes) do
    local source = 'local jp = require "jitprof"\nreturn jp.recipe { summary = "Ours", %s }'
    fs.write(("%s/%s.lua"):format(folder, name), source:format(fields))
  end
  return { env = { JITPROF_PATH = "/no/such:" .. folder } }, folder
end

t.test("a site recipe extends the stock one of its own name, and auto prefers it", function()
  local options, folder = site {
    hotspot = [[extends = "hotspot",
      options = { team = { default = "none", help = "who asks" } },
      before = function(capture) capture:set_field("sampled_before", capture:has_sampled()) end,
      after = function(capture, _, options)
        assert(options.mode)
        capture:set_field("asked", { team = options.team, sampled = capture:has_sampled() })
        local file <close> = capture:create_file "ours.txt"
        file:write "hello"
      end]],
    wider = 'extends = "auto", after = function(capture) capture:set_field("wider", true) end',
    broken = "extends = 'nativ'",
  }
  local listed = jitprof.run({ "recipes" }, options).stdout
  t.contains(listed:gsub(" +", " "), ("hotspot Ours (%s/hotspot.lua)"):format(folder))
  t.truthy(listed:find "broken +unusable: [^\n]*nativ")

  local jvm = workloads.start(workloads.burn_java())
  local bundle = jitprof.sample(300, { "hotspot", "--pid", jvm.pid, "--team", "web" }, options)
  t.equal(bundle.manifest.extra.sampled_before, false)
  t.equal(
    { bundle.manifest.extra.asked.team, bundle.manifest.extra.asked.sampled },
    { "web", true }
  )
  t.equal(fs.read(bundle.path .. "/ours.txt"), "hello")
  bundle:expect_total("BurnCPU.heavy", captures.HEAVY)

  bundle = jitprof.capture({ "wider", "--pid", jvm.pid, "-d", 0.2 }, options)
  t.equal({ bundle.manifest.extra.wider, bundle.manifest.extra.asked.team }, { true, "none" })
  t.equal(bundle.manifest.target.runtime, "hotspot")
  t.equal(fs.read(bundle.path .. "/recipe-base-1.lua"), fs.read(folder .. "/hotspot.lua"))
  t.contains(bundle.stderr, "the recipe broken is left out")
  captures.expect_sums_hold(bundle)
end)

t.test("root refuses a site recipe that others can write or replace", function()
  t.need(system.uid() == 0, "root")
  local options, folder = site { ours = 'extends = "native"' }
  for _, path in ipairs { folder .. "/ours.lua", folder } do
    fs.set_permissions(path, tonumber("775", 8))
    local result = jitprof.run({ "run", "ours", "--", "true" }, options)
    t.equal(result.code, 3)
    t.contains(result.stderr, "chmod go-w " .. path .. "\n")
    fs.set_permissions(path, tonumber("755", 8))
  end
  local odd = folder .. "/a;b.lua"
  fs.write(odd, "")
  fs.set_permissions(odd, tonumber("666", 8))
  t.contains(jitprof.run({ "show", "a;b" }, options).stderr, ("chmod go-w '%s'\n"):format(odd))
end)

t.test("a mistake gets a did-you-mean, and after sampling it keeps the samples", function()
  local options = site {
    field = 'extends = "native", befor = print',
    option = 'extends = "native", after = function(_, _, options) return options.unwnd end',
    method = 'extends = "native", after = function(capture) capture:set_feld("a", 1) end',
    loop = 'extends = "./loop.lua"',
  }
  local pid = workloads.start({ workloads.burn }).pid
  t.truthy(
    jitprof.run({ "run", "field", "--pid", pid }, options).stderr:find "did you mean.*before"
  )
  for name, meant in pairs { option = "did you mean[^\n]*unwind", method = "set_feld" } do
    local path = t.scratch() .. "/out"
    local result =
      jitprof.run({ "run", name, "--pid", pid, "-F", 2999, "-d", 0.5, "-o", path }, options)
    t.equal(result.code, 1)
    t.truthy(result.stderr:find(meant), result.stderr)
    jitprof.bundle(path):expect_total("main", { 0.95, 1 })
  end
  options.cwd = options.env.JITPROF_PATH:match ":(.*)"
  t.contains(jitprof.run({ "run", "loop" }, options).stderr, "extends itself")
end)

t.test("HTTP reaches a server in its pod's own network namespace", function()
  local started =
    pod.start { command = { workloads.program "node", workloads.folder .. "/metrics.js", "8080" } }
  local inside = { inside = process.open(started.pid) }
  t.truthy(inside.inside:namespace "net" ~= process.self():namespace "net")
  t.equal(http.get("http://localhost:8080/metrics", inside).body, "requests 1\n")
  t.equal(http.get("http://127.0.0.1:8080/chunked", inside).body, "one two")
  t.equal(http.get("http://localhost:8080", inside).status, 404)
  t.equal(select(2, http.get("http://localhost:8081/", inside)).code, "ECONNREFUSED")
  t.equal(select(2, http.get("http://shop.invalid/", inside)).code, "bad-address")
  inside.timeout = 0.3
  t.equal(select(2, http.get("http://localhost:8080/silent", inside)).code, "ETIMEDOUT")
end)

t.test(
  "jp.capture gives a temporary bundle, which can be saved; cancelling it cleans up",
  function()
    local started, place = pod.start { command = { workloads.burn } }, t.scratch()
    local bundle = jp.capture(started.name, { duration = 0.5, frequency = 999 })
    t.equal(bundle:save(place .. "/kept.zip"), place .. "/kept.zip")
    bundle:close()
    t.equal(fs.stat(bundle.path), nil)
    t.equal(jitprof.run({ "verify", place .. "/kept.zip" }).code, 0)

    local sampling = task.event()
    local running = task.spawn(jp.capture, started.pid, {
      during = function(capture)
        sampling:set(capture.path)
      end,
    })
    local path = sampling:wait()
    running:close()
    t.equal(fs.stat(path), nil)
    t.raises(function()
      jp.capture(started.pid, { duraton = 1 })
    end, "did you mean")
  end
)

t.test("the tutorial shows its recipes whole", function()
  local tutorial = fs.read "docs/recipes.md"
  for _, name in ipairs(fs.list "docs/examples") do
    local source = fs.read("docs/examples/" .. name)
    t.contains(tutorial, source)
  end
end)

t.test("tutorial: a window is sealed when the pod is throttled", function()
  local started, path =
    pod.start { command = { workloads.burn, "idle" }, cpu_quota = 10000 }, t.scratch() .. "/out"
  local run = jitprof.start {
    "run",
    "docs/examples/on_throttle.lua",
    "--pid",
    started.pid,
    "--keep-last",
    2,
    "-o",
    path,
  }
  run.await "sampling: "
  task.sleep(1.5)
  t.equal(fs.stat(path .. "/manifest.json"), nil)
  started.exec { workloads.burn }
  t.equal(run.wait(20).code, 0, run.stderr())
  local manifest = jitprof.bundle(path).manifest
  t.equal(manifest.ending, "stopped")
  t.at_least(manifest.extra.throttled_periods, 5)
end)

t.test("tutorial: every pod with an annotation is captured", function()
  local namespace, place = pod.unique_name(), t.scratch()
  for _, each in ipairs { namespace, "default", namespace } do
    pod.start { command = { workloads.burn, "idle" }, namespace = each }
  end
  local wanted = "io.kubernetes.pod.namespace=" .. namespace
  local result = jitprof.run {
    "run",
    "docs/examples/annotated.lua",
    "--annotation",
    wanted,
    "--into",
    place,
    "-d",
    0.2,
  }
  t.equal({ result.code, #fs.list(place) }, { 0, 2 }, result.stderr)
  for _, name in ipairs(fs.list(place)) do
    t.equal(jitprof.bundle(place .. "/" .. name).manifest.target.pod.namespace, namespace)
  end
end)

t.test("tutorial: auto learns a new runtime (a stand-in)", function()
  local options, folder = site {}
  captures.copy("docs/examples/myjit.lua", folder)
  local started =
    pod.start { command = { workloads.folder .. "/tinyjit", "--symbols=/tmp/own.map" } }
  local bundle = jitprof.sample(500, { "auto", "--pid", started.pid }, options)
  t.equal(bundle.manifest.target.runtime, "myjit")
  bundle:expect_self("countdown", { 0.95, 1 })
end)

t.test("a recipe that chooses passes on the options of its choice, and no others", function()
  local options = site {
    ours = [[extends = "native",
      options = { mode = { default = true, help = "a switch, unlike hotspot's" },
        depth = { short = "D", default = 1, help = "how deep" } },
      before = function(capture, _, options) capture:set_field("options", options) end]],
    picker = 'choose = function() return "ours" end',
  }
  local function given(...)
    return jitprof.capture({ "picker", ... }, options).manifest.extra.options
  end
  t.equal(
    given("--no-mode", "-D-3", "--", "true"),
    { mode = false, depth = -3, unwind = "stack-copy" }
  )
  t.equal(
    given("--mode", "--depth", 2, "--", "true"),
    { mode = true, depth = 2, unwind = "stack-copy" }
  )
  for _, recipe in ipairs { "auto", system.uid() == 0 and "offcpu" or nil } do
    local bundle = jitprof.capture { recipe, "--unwind", "frame-pointer", "--", "true" }
    t.equal(bundle.manifest.sampling.unwind, "frame-pointer")
  end

  t.equal(jitprof.run({ "run", "picker", "--no-rundown", "--", "true" }, options).code, 2)

  local folder = t.scratch()
  for flag, words in pairs {
    ["--unwind=guess"] = "--unwind takes one of",
    ["--redcat"] = "did you mean --redact?",
  } do
    local result = jitprof.run({ "run", "auto", flag, "--", "touch", "ran" }, { cwd = folder })
    t.equal({ result.code, fs.list(folder) }, { 2, {} })
    t.contains(result.stderr, words)
  end
end)
