local bench = require "tests.support.bench"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local shell_words = require "jitprof.base.shell_words"
local statistics = require "tests.support.bench_statistics"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local DFOT_OPTIONS = "-reorder-blocks=ext-tsp -reorder-functions=hfsort+ -split-functions "
  .. "-split-all-cold -icf=1 -use-gnu-stack --inline-all --enable-bat"
local FREQUENCY, RACES, IDLE_SECONDS, PATIENCE = 10000, 12, 30, 900
local TRAINING_SEED, SECOND_TRAINING_SEED, FIRST_RACE_SEED = 1, 2, 101
local UNREACHABLE_ROWS = 1000000

-- `rounds` is the work of a short and of a long training run, and of a race. An aim is the largest
-- good ratio to the original's CPU time, and is 1 where none is given.
local SQLITE = {
  name = "SQLite",
  link = "tests/workloads/sqlite/orders.c -l:libsqlite3.a -lm",
  rounds = { short = 30, long = 300, race = 15 },
  aims = { ["one-shot"] = 0.75, ["service, dense"] = 0.84, ["service, thin"] = 0.92 },
  has_second_generation = true,
}
local LUA = {
  name = "Lua",
  link = "-I/usr/include/lua5.4 tests/workloads/embedded/lua.c -l:liblua5.4.a -lm",
  script = "tests/workloads/embedded/requests.lua",
  rounds = { short = 80, long = 800, race = 30 },
  aims = {},
}
local PYTHON = {
  name = "CPython",
  link = "tests/workloads/embedded/python.c -Wl,-E "
    .. "/usr/lib/python3.11/config-3.11-*/libpython3.11-pic.a -lexpat -lz -lm",
  script = "tests/workloads/embedded/invoices.py",
  rounds = { short = 70, long = 700, race = 30 },
  aims = {},
}

local function succeed(argv)
  local result = command.run(argv)
  t.equal(result.code, 0, result.stderr)
  return result
end

local function build(program)
  local path = t.scratch() .. "/srv"
  succeed { "sh", "-c", "gcc -O2 -Wl,-q " .. program.link .. ' -o "$0"', path }
  return path
end

local function copy(from)
  local path = t.scratch() .. "/srv"
  succeed { "cp", from, path }
  return path
end

local function command_line(program, path, length, seed)
  local argv = { path, program.script }
  table.insert(argv, program.rounds[length])
  table.insert(argv, seed)
  return table.unpack(argv)
end

local function status(state)
  local result = succeed { jitprof.path, "run", "bolt", "--state-dir", state, "--status", "--json" }
  return json.decode(result.stdout).apps[1]
end

-- Returns the file that is left at the path, which is the original if the result did not win.
local function one_shot(program, original)
  local path, state = copy(original), t.scratch()
  local line = { "run", "bolt", "--state-dir", state, "--binary", path, "--" }
  for _, word in ipairs { command_line(program, path, "short", TRAINING_SEED) } do
    table.insert(line, word)
  end
  local result = jitprof.start(line).wait(PATIENCE)
  for said in result.stderr:gmatch "[^\n]+" do
    bench.say("one-shot: %s", said)
  end
  local app = status(state)
  t.truthy(app.state == "optimised" or app.problem.code == "not-faster", result.stderr)
  return path
end

local function describe_profile(path)
  local rows, samples = 0, 0
  for count in fs.read(path, 1 << 30):gmatch " (%d+)\n" do
    rows, samples = rows + 1, samples + tonumber(count)
  end
  return ("%d samples in %d rows"):format(samples, rows)
end

-- One turn of the service, which watches one run of the app. The threshold is lowered only after
-- that run, so that one export holds all its samples. Returns copies of the binary and the profile.
local function serve(program, site, length, seed)
  local function configure(threshold)
    local settings = "[general]\nTUNER_PROFILE_DIR = %s\nTUNER_OPTIMIZING_STRATEGY = 1\n"
      .. "COLLECTOR_SAMPLING_FREQ = %d\n[srv]\nFULL_PATH = %s\nCOLLECTOR_DUMP_DATA_THRESHOLD = %d\n"
    fs.replace(site.config, settings:format(site.folder, FREQUENCY, site.path, threshold))
  end
  configure(UNREACHABLE_ROWS)
  local service =
    jitprof.start { "run", "bolt", "--config", site.config, "--state-dir", site.state, "--keep" }
  service.await "following"
  task.sleep(1)
  local generation = status(site.state).generation
  succeed { command_line(program, site.path, length, seed) }
  configure(1)
  service.signal "HUP"
  local app
  task.poll(PATIENCE, 1, function()
    app = status(site.state)
    return app.generation > generation and app.state == "optimised" or app.problem ~= json.null
  end)
  service.signal "TERM"
  local result = service.wait()
  t.equal(result.code, 0, result.stderr)
  t.truthy(app.generation > generation or app.problem.code == "not-faster", result.stderr)
  local options = result.stderr:match "running BOLT with ([^\n]*)" or "no run of BOLT"
  bench.say("service: %s; %s", describe_profile(app.profile), options)
  return copy(site.path), copy(app.profile)
end

local function new_site(original)
  local folder = t.scratch()
  return {
    path = copy(original),
    folder = folder,
    config = folder .. "/dfot.ini",
    state = t.scratch(),
  }
end

-- BOLT as D-FOT runs it. D-FOT gives up where BOLT asks to skip a function, but this goes on.
local function as_dfot(original, profile)
  local path, skipped = t.scratch() .. "/srv", {}
  while true do
    local line = workloads.program "llvm-bolt-19" .. " " .. DFOT_OPTIONS
    if skipped[1] then
      line = line .. " -skip-funcs=" .. table.concat(skipped, ",")
    end
    local words = shell_words.join { original, "-o", path, "-data=" .. profile }
    local result = command.run { "sh", "-c", line .. " " .. words }
    if result.code == 0 then
      bench.say("D-FOT's options: %d functions skipped", #skipped)
      return path
    end
    local name = result.stderr:match " in function ([%w_./]+)%S*%. Consider adding"
    t.truthy(name and name ~= skipped[#skipped], result.stderr)
    table.insert(skipped, name)
  end
end

-- Runs all the variants at once on one core, so that the machine's other work hits them alike.
-- Each race has fresh copies, since where a file lies in memory also moves its speed.
local function race(program, variants, seed, costs)
  local core = fs.read("/proc/self/status"):match "Cpus_allowed_list:[^\n]-(%d+)\n"
  local paths, runs, outputs = {}, {}, {}
  for name, path in pairs(variants) do
    paths[name] = copy(path)
  end
  for name, path in pairs(paths) do
    local argv = { "taskset", "-c", core, command_line(program, path, "race", seed) }
    runs[name] = task.spawn(succeed, argv)
  end
  for name, run in pairs(runs) do
    local result = run:wait()
    costs[name], outputs[name] = costs[name] or {}, result.stdout
    table.insert(costs[name], { cpu = assert(tonumber(result.stderr:match "cpu (%S+)")) })
    fs.remove(paths[name])
  end
  for name, output in pairs(outputs) do
    t.contains(output, "digest")
    t.equal(output, outputs.original, name)
  end
end

-- The change in CPU time, with its 95% interval.
local function change(costs, name, base)
  local ratio = statistics.ratio(bench.column(costs[name], "cpu"), bench.column(costs[base], "cpu"))
  return ("%+5.1f%% ± %.1f"):format(100 * (ratio.value - 1), 50 * (ratio.high - ratio.low))
end

local function make_variants(program)
  local original = build(program)
  local variants = { original = original, ["identical copy"] = original }
  variants["one-shot"] = one_shot(program, original)
  local site = new_site(original)
  local profile
  variants["service, thin"], profile = serve(program, new_site(original), "short", TRAINING_SEED)
  variants["D-FOT, thin"] = as_dfot(original, profile)
  variants["service, dense"], profile = serve(program, site, "long", TRAINING_SEED)
  variants["D-FOT, dense"] = as_dfot(original, profile)
  if program.has_second_generation then
    variants["generation 2"] = serve(program, site, "long", SECOND_TRAINING_SEED)
  end
  return variants
end

local function measure(program)
  workloads.program "llvm-bolt-19"
  local variants, costs = make_variants(program), {}
  for number = 0, bench.setting("BENCH_ROUNDS", RACES) - 1 do
    race(program, variants, FIRST_RACE_SEED + number, costs)
  end

  local function remark(name, words)
    bench.remark("%-8s %-15s %s", program.name, name, words)
  end
  local function judge(name, base, aim)
    local row = { work = ("CPU, %s, %s"):format(program.name, name), peer = base, aim = aim }
    row.ours, row.theirs, row.key, row.unit = costs[name], costs[base], "cpu", "ms"
    bench.compare(row)
  end
  for _, name in ipairs { "identical copy", "D-FOT, dense", "D-FOT, thin" } do
    remark(name, change(costs, name, "original"))
  end
  for _, name in ipairs { "one-shot", "service, dense", "service, thin" } do
    local peer = name == "service, thin" and "D-FOT, thin" or "D-FOT, dense"
    local words = "%s; against %s %s"
    remark(name, words:format(change(costs, name, "original"), peer, change(costs, name, peer)))
    local is_kept = fs.sha256(variants[name]) ~= fs.sha256(variants.original)
    if not is_kept then
      remark(name, "kept the original")
    end
    if is_kept or program.aims[name] then
      judge(name, "original", program.aims[name] or 1)
    end
  end
  if program.has_second_generation then
    remark("generation 2", change(costs, "generation 2", "original"))
    judge("generation 2", "service, dense", 1)
  end
end

for _, program in ipairs { SQLITE, LUA, PYTHON } do
  t.test(program.name .. " in both forms, against itself and D-FOT's options", function()
    measure(program)
  end, { timeout = 1800 })
end

local function cpu_nanoseconds(pid)
  local threads, total = ("/proc/%d/task/"):format(pid), 0
  for _, thread in ipairs(assert(fs.list(threads))) do
    total = total + tonumber(fs.read(threads .. thread .. "/schedstat"):match "%d+")
  end
  return total
end

t.test("the service while its app is not running", function()
  local folder = t.scratch()
  local settings = "[general]\nTUNER_PROFILE_DIR = %s\n"
    .. "[srv]\nFULL_PATH = %s\nCOLLECTOR_DUMP_DATA_THRESHOLD = 60000\n"
  fs.write(folder .. "/dfot.ini", settings:format(folder, build(SQLITE)))
  local service =
    jitprof.start { "run", "bolt", "--config", folder .. "/dfot.ini", "--state-dir", t.scratch() }
  task.sleep(3)
  local start, before = task.now(), cpu_nanoseconds(service.pid)
  task.sleep(IDLE_SECONDS)
  local percent = 100 * (cpu_nanoseconds(service.pid) - before) / (task.now() - start)
  service.signal "TERM"
  local result = service.wait()
  t.equal(result.code, 0, result.stderr)
  bench.say("%.3f%% of a core", percent)
  t.truthy(percent > 0, "the service was running")
  t.at_most(percent, 0.1)
end, { timeout = 120 })
