local captures = require "tests.support.captures"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local function report(...)
  local result = jitprof.run { "report", "--format", "json", ... }
  t.equal(result.code, 0, result.stderr)
  return assert(json.decode(result.stdout))
end

local function share(reported, prefix)
  for _, row in ipairs(reported.functions) do
    if row.name:sub(1, #prefix) == prefix then
      return row.self
    end
  end
  return 0
end

local function expect_heavy(reported)
  captures.expect_heavy(share(reported, "heavy"), reported.samples.count)
end

local function record(...)
  local path = t.scratch() .. "/perf.data"
  captures.perf("record", "-q", "-F", "999", "-o", path, ...)
  return path
end

local function public_files(kind)
  local folder = os.getenv "JITPROF_TEST_DATA"
  if not folder then
    t.skip "JITPROF_TEST_DATA does not name the folder of public test files"
  end
  local counts = {}
  for path, its_kind, count in
    fs.read(folder .. "/perf/COUNTS.tsv"):gmatch "\n([^\t]+)\t([^\t]+)\t(%d+)"
  do
    counts[folder .. "/" .. path] = its_kind == kind and tonumber(count) or nil
  end
  t.truthy(next(counts))
  return counts
end

t.test("every public perf.data has its published count, and no name from this machine", function()
  for path, expected in pairs(public_files "perf.data") do
    local reported, count = report(path), 0
    for _, event in ipairs(reported.events) do
      count = count + event.count
    end
    t.equal(count, expected, path)
    t.at_least(reported.samples.count, 1, path)
    t.equal(reported.manifest.coverage.named, 0, path)
  end
end)

t.test("every public perf map and jitdump has its published count", function()
  local samples = record("-e", "cpu-clock", "--", workloads.burn, "--cpu-seconds", "0.1")
  for flag, kind in pairs { ["--map"] = "perfmap", ["--jitdump"] = "jitdump" } do
    for path, expected in pairs(public_files(kind)) do
      t.equal(report(samples, flag, path).manifest.symbol_files[1].records, expected, path)
    end
  end
end)

t.test("perf's file is named from the program that ran, and never from another", function()
  local program = captures.copy(workloads.burn, t.scratch() .. "/burn")
  local path = record("-e", "cpu-clock", "-g", "--", program, "--cpu-seconds", "1.5")
  local reported = report(path)
  expect_heavy(reported)
  t.equal(reported.samples.count, captures.perf_sample_count { path = path:match "(.*)/" })
  t.contains(
    jitprof.run({ "report", path, "--format", "folded" }).stdout,
    ";main;burn_round;heavy "
  )

  local root = t.scratch()
  t.equal(command.run({ "cp", "--parents", program, root }).code, 0)
  captures.copy(captures.shapes, program)
  t.at_most(report(path).manifest.coverage.named, 0.05)
  expect_heavy(report(path, "--symfs", root))
end)

t.test("a compressed pipe on stdin, and one of two events", function()
  local line = '"$0" record -q -z -e page-faults/period=1/,cpu-clock'
    .. ' -F 999 -o - -- "$1" --cpu-seconds 1.5'
    .. ' | "$2" report - --format json --event cpu-clock'
  local result = command.run(
    { "sh", "-c", line, workloads.program "perf", workloads.burn, jitprof.path },
    { env = { HOME = t.scratch() } }
  )
  local reported = assert(json.decode(result.stdout), result.stderr)
  t.contains(reported.events[1].name, "page-faults")
  t.equal(reported.samples.count, reported.events[2].count)
  expect_heavy(reported)
end)

t.test("stack copies give leaves, and the report says so", function()
  local reported = report(
    record(
      "-e",
      "cpu-clock",
      "--call-graph",
      "dwarf,1024",
      "--",
      workloads.burn,
      "--cpu-seconds",
      "0.5"
    )
  )
  expect_heavy(reported)
  t.contains(captures.codes(reported.manifest.reasons)["stacks-incomplete"].message, "dwarf")
end)

local FORK, SAMPLE, LOST_SAMPLES, CALLCHAIN_DEFERRED = 7, 9, 13, 22

local function encoded(kind, misc, body)
  return ("<I4 I2 I2"):pack(kind, misc, 8 + #body) .. body
end

--- A file in perf's pipe form, whose samples have an address, a thread, a time, an id and a chain.
local function pipe_recording()
  local path = t.scratch() .. "/pipe.data"
  local line = '"$0" record -q -g -e cpu-clock -c 1000000 -o - -- "$1" --cpu-seconds 0.3 >"$2"'
  t.equal(command.run({ "sh", "-c", line, workloads.program "perf", workloads.burn, path }).code, 0)
  return path
end

--- A copy of such a file, with each record replaced by what `change` returns, if anything.
local function rewritten(path, change)
  local bytes, at = assert(fs.read(path)), 17
  local parts, copy = { bytes:sub(1, at - 1) }, t.scratch() .. "/rewritten.data"
  while at <= #bytes do
    local kind, misc, size = ("<I4 I2 I2"):unpack(bytes, at)
    local body = bytes:sub(at + 8, at + size - 1)
    table.insert(parts, change(kind, misc, body) or encoded(kind, misc, body))
    at = at + size
  end
  fs.write(copy, table.concat(parts))
  return copy
end

local function folded(path)
  local result = jitprof.run { "report", path, "--format", "folded" }
  t.equal(result.code, 0, result.stderr)
  return result.stdout
end

-- A stand-in for perf 6.19, with the layouts of that release's linux/perf_event.h.
t.test("deferred callers are joined to their samples, and never to others", function()
  local path, cookie = pipe_recording(), 0
  local function deferring(cookie_error)
    return rewritten(path, function(kind, misc, body)
      local mark = kind == SAMPLE and body:find(("<i8"):pack(-512), 41, true)
      if mark then
        cookie = cookie + 1
        local kernel, user = body:sub(41, mark - 1), body:sub(mark + 8)
        local chain = ("<I8"):pack(#kernel // 8 + 2) .. kernel .. ("<i8 I8"):pack(-640, cookie)
        local later = ("<I8 I8"):pack(cookie + cookie_error, #user // 8) .. user .. body:sub(9, 32)
        return encoded(SAMPLE, misc, body:sub(1, 32) .. chain)
          .. encoded(CALLCHAIN_DEFERRED, 2, later)
      end
    end)
  end
  t.contains(folded(path), ";main;burn_round;heavy ")
  t.equal(folded(deferring(0)), folded(path))
  t.at_least(cookie, 10)

  local unmatched = deferring(1)
  t.equal(report(unmatched).samples.count, report(path).samples.count)
  t.contains(folded(unmatched), "burn;heavy ")
  t.lacks(folded(unmatched), "main;burn_round")
end)

t.test("a process that perf found running has none of its parent's mappings", function()
  local path = pipe_recording()
  local function moved_to_child(fork_flags)
    return rewritten(path, function(kind, misc, body)
      if kind == SAMPLE then
        local parent, time = ("<I4 xxxx I8"):unpack(body, 9)
        local child = ("<I4 I4"):pack(parent + 1, parent + 1)
        local sample = encoded(SAMPLE, misc, body:sub(1, 8) .. child .. body:sub(17))
        local fork = ("<I4 I4 I4 I4 I8"):pack(parent + 1, parent, parent + 1, parent, time)
        return encoded(FORK, fork_flags, fork .. child .. body:sub(17, 32)) .. sample
      end
    end)
  end
  t.contains(folded(moved_to_child(0)), "heavy")
  t.lacks(folded(moved_to_child(1 << 13)), "heavy") -- PERF_RECORD_MISC_FORK_EXEC
end)

t.test("losses are counted once, as perf counts them", function()
  local stall = 'kill -STOP $PPID; "$0" --cpu-seconds 0.3; kill -CONT $PPID; "$0" --cpu-seconds 0.2'
  local path = record("-m", "1", "-g", "-e", "cpu-clock", "--", "sh", "-c", stall, workloads.burn)
  local perf, lost = workloads.program "perf", 0
  local script = command.run { perf, "script", "-i", path, "--show-lost-events", "-F", "tid" }
  for count in script.stdout:gmatch "PERF_RECORD_LOST lost (%d+)" do
    lost = lost + tonumber(count)
  end
  t.at_least(lost, 1)
  -- Only from Linux 6.0 is there a total for the event, after the counts of records.
  local stats = command.run({ perf, "report", "-i", path, "--stats" }).stdout
  local total = tonumber(stats:match "cpu%-clock stats:.*LOST_SAMPLES events: *(%d+)" or "0")
  t.equal(report(path).manifest.samples.lost, math.max(lost, total))
end)

t.test("samples that perf's own filter dropped are not lost", function()
  local path = pipe_recording()
  for misc, expected in pairs { [0] = 7, [1 << 15] = 0 } do -- PERF_RECORD_MISC_LOST_SAMPLES_BPF
    local copy = captures.copy(path, t.scratch() .. "/copy.data")
    fs.append(copy, encoded(LOST_SAMPLES, misc, ("<I8 I8 I8 I8"):pack(7, 0, 0, 0)))
    t.equal(report(copy).manifest.samples.lost, expected)
  end
end)

t.test("the file of a killed perf is read as far as it goes", function()
  local path, target = t.scratch() .. "/perf.data", workloads.start { workloads.burn }
  local perf = workloads.start({
    workloads.program "perf",
    "record",
    "-e",
    "cpu-clock",
    "-m",
    "4",
    "-o",
    path,
    "-p",
    target.pid,
  }, { ready = false })
  t.truthy(task.poll(20, 0.05, function()
    return (fs.stat(path) or { size = 0 }).size > 40000
  end))
  perf.stop()
  local reported = report(path)
  t.truthy(captures.codes(reported.manifest.reasons)["file-cut-off"])
  expect_heavy(reported)
end)

t.test("a perf map names JIT code, also as saved on Windows and under a container's pid", function()
  local target = workloads.start(workloads.burn_node { flags = { "--perf-basic-prof" } })
  local original = ("/tmp/perf-%d.map"):format(target.pid)
  t.defer(function()
    fs.remove(original)
  end)
  local path = record("-e", "cpu-clock", "-p", target.pid, "--", "sleep", "1.5")
  local map = t.scratch() .. "/perf-1.map"
  fs.write(
    map,
    "\239\187\191" .. fs.read(original):gsub("([^\n]+)\n", "0x%1\r\n"):gsub("0x0x", "0x")
  )
  expect_heavy(report(path, "--map", map))

  for range in fs.read(original):gmatch "(%x+ %x+) %a+:%*heavy" do
    fs.append(map, ("\n%s other"):format(range))
  end
  local overlapping = report(path, "--map", map)
  captures.expect_heavy(share(overlapping, "[ambiguous]"), overlapping.samples.count)
  t.equal(share(overlapping, "other"), 0)
  t.truthy(captures.codes(overlapping.manifest.notes)["symbol-file-cut-off"])
end)

t.test("what cannot be read is refused by name", function()
  local path = t.scratch() .. "/file"
  for contents, words in pairs {
    [""] = "not a perf.data",
    ["2ELIFREP"] = "big-endian",
    PERFFILE = "before Linux 3.4",
    PERFILE2 = "damaged",
  } do
    fs.write(path, contents .. ("\0"):rep(200))
    local result = jitprof.run { "report", path }
    t.equal({ result.code, result.stdout }, { 1, "" })
    t.contains(result.stderr, words)
  end
  local folder = record("--threads", "-e", "cpu-clock", "--", "true")
  t.contains(jitprof.run({ "report", folder }).stderr, "`perf record --threads` folder")
  local samples = record("-e", "cpu-clock", "--", "true")
  t.contains(
    jitprof.run({ "report", samples, "--event", "cpu-clok" }).stderr,
    "did you mean cpu-clock"
  )

  command.run { workloads.program "perf", "stat", "record", "-o", path, "-e", "task-clock", "true" }
  t.contains(jitprof.run({ "report", path }).stderr, "perf stat report")
  fs.write(path, ("7f0000001000 20 a method with a long enough name\n"):rep(3))
  t.contains(jitprof.run({ "report", samples, "--jitdump", path }).stderr, "is not a jitdump")
  t.contains(jitprof.run({ "report", samples, "--map", samples }).stderr, "is not a perf map")
end)
