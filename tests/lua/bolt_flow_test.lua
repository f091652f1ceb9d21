-- The true branches of a small program come from single-stepping it. Written to a perf.data, they
-- are a stand-in for a CPU's branch records.
local binary = require "jitprof.bolt.binary"
local bolt = require "tests.support.bolt"
local command = require "jitprof.command"
local exported = require "jitprof.bolt.exported"
local flow = require "jitprof.bolt.flow"
local fs = require "jitprof.fs"
local native = require "jitprof.native.bolt"
local native_watch = require "jitprof.native.watch"
local samples = require "jitprof.bolt.samples"
local t = require "tests.support.check"
local tuning = require "jitprof.bolt.tuning"
local workloads = require "tests.support.workloads"

local BASE, DEPTH, PID = 0x400000, 16, 77

local function run(arguments)
  local result = command.run(arguments)
  t.equal(result.code, 0, result.stderr)
  return result.stdout, result.stderr
end

--- The program, the addresses that it ran, and the branches that it took in or out of its code.
local function step()
  local program, source = t.scratch() .. "/stepped", "tests/workloads/bolt/stepped.c"
  run { "gcc", "-O2", "-no-pie", "-fno-pie", "-Wl,-q,-z,now", "-o", program, source }
  local following, last = {}, 0
  local listing = run { workloads.program "objdump", "-d", "--no-show-raw-insn", program }
  for digits in listing:gmatch "\n%s*(%x+):\t" do
    following[last], last = tonumber(digits, 16), tonumber(digits, 16)
  end
  local addresses, taken = {}, {}
  for digits in run({ program }):gmatch "%x+" do
    local from, to = addresses[#addresses], tonumber(digits, 16)
    table.insert(addresses, to)
    if from and (following[from] or following[to]) and following[from] ~= to then
      table.insert(taken, { from, to })
    end
  end
  return program, addresses, taken
end

local function record(kind, body)
  body = body .. ("\0"):rep(-#body % 8)
  return ("<I4I2I2"):pack(kind, 2, #body + 8) .. body
end

--- A perf.data of cycles whose samples have an address, a thread and a stack of branches.
local function write_perf_data(program, taken)
  local size = fs.stat(program).size
  local records = {
    record(3, ("<I4I4z"):pack(PID, PID, "stepped")),
    record(10, ("<I4I4I8I8I8I8I8I8I4I4z"):pack(PID, PID, BASE, size, 0, 0, 0, 0, 5, 2, program)),
  }
  for newest = DEPTH, #taken, DEPTH do
    local body = ("<I8I4I4I8"):pack(taken[newest][2], PID, PID, DEPTH)
    for index = newest, newest - DEPTH + 1, -1 do
      body = body .. ("<I8I8I8"):pack(taken[index][1], taken[index][2], 2)
    end
    table.insert(records, record(9, body))
  end
  local data, path = table.concat(records), t.scratch() .. "/perf.data"
  local attr = ("<I4I4I8I8I8c40I8c16"):pack(0, 80, 0, 1000, 0x803, "", 9, "")
  local header = ("<c8I8I8I8I8I8I8c48"):pack("PERFILE2", 104, #attr, 104, #attr, 200, #data, "")
  fs.write(path, header .. attr .. data)
  return path
end

local function replay(data, path)
  return native_watch.replay_branches(assert(fs.open_regular(data)), path)
end

--- Counts by the two ends of each branch. jitprof takes a stub of the PLT for other code.
local function counts_of(text)
  local counts = {}
  for ends, count in text:gmatch "([^\n]+) %d+ (%d+)\n" do
    ends = ends:gsub("1 %S+@PLT %x+", "0 [unknown] 0"):gsub("%[unknown%] %x+", "[unknown] 0")
    counts[ends] = (counts[ends] or 0) + tonumber(count)
  end
  counts["0 [unknown] 0 0 [unknown] 0"] = nil
  return counts
end

local function samples_of(program, addresses, interval)
  local counts, set = {}, samples.new()
  for index = 1, #addresses, interval do
    local offset = addresses[index] - BASE
    counts[offset] = (counts[offset] or 0) + 1
  end
  local locator <close> = binary.locator(program)
  set:add(counts, locator)
  return set
end

local function expect_bolt_to_take(program, text)
  local profile, output = t.scratch() .. "/profile", t.scratch() .. "/output"
  fs.write(profile, text)
  local said, warned = run { bolt.tool "llvm-bolt", program, "-o", output, "-data", profile }
  t.at_least(tonumber(said:match "INFO: (%d+) out of %d+ functions"), 3)
  t.equal((said .. warned):match "[^\n]*stale[^\n]*", nil)
end

local function calls_of(counts, name)
  local total = 0
  for ends, count in pairs(counts) do
    total = total + (ends:find("^1 work/1 %x+ 1 " .. name .. " 0$") and count or 0)
  end
  return total
end

t.test("the rows from a stand-in for branch records are those of perf2bolt", function()
  local program, _, taken = step()
  local data, expected = write_perf_data(program, taken), t.scratch() .. "/expected"
  workloads.program "perf"
  run { bolt.tool "perf2bolt", "-ignore-build-id", "-p", data, "-o", expected, program }
  local text = flow.from_records(replay(data, program), program)
  t.equal(counts_of(text), counts_of(assert(fs.read(expected))))
  t.at_least(calls_of(counts_of(text), "choose/1"), 150)
  expect_bolt_to_take(program, text)
end)

t.test(
  "branch records are kept with a profile, and used while half its samples had them",
  function()
    local program, addresses, taken = step()
    local records = replay(write_perf_data(program, taken), program)
    local watch = {}
    function watch.take()
      return { [taken[#taken // 2][2] - BASE] = records.samples }, 0
    end
    function watch.take_branches()
      return records
    end
    local locator <close> = binary.locator(program)
    local set, path = samples.new(), t.scratch() .. "/profile"
    set:collect(watch, locator, false)
    set:collect(watch, locator, true)
    exported.save(path, set, "hash")
    local loaded = samples.new()
    loaded:merge(assert(exported.load(path, "hash")))
    t.equal(loaded.records, records)
    t.equal({ flow.profile(loaded, program) }, { flow.from_records(records, program), "branches" })
    loaded:merge(samples_of(program, addresses, 100))
    t.equal(select(2, flow.profile(loaded, program)), "samples")

    fs.write(path .. ".branches", "samples 9999\n")
    local damaged = assert(exported.load(path, "hash"))
    t.equal({ damaged:total(), damaged.records.samples }, { set:total(), 0 })
  end
)

for _, name in ipairs { "branch-4.14", "branch_stack_hw_index" } do
  t.test("the branches of a real CPU are those that perf reads, in " .. name, function()
    local folder = os.getenv "JITPROF_TEST_DATA" or t.skip "needs JITPROF_TEST_DATA"
    local data = folder .. "/perf/perf.data." .. name
    local script = { workloads.program "perf", "script", "-f", "-i", data, "-F", "brstackoff,dso" }
    local by_file = {}
    for from, file, to, to_file in run(script):gmatch "0x(%x+)%((/[^)]*)%)/0x(%x+)%(([^)]*)%)" do
      if file == to_file and not file:find "^/lib/modules/" then
        local counts, key = by_file[file] or {}, tonumber(from, 16) << 32 | tonumber(to, 16)
        by_file[file], counts[key] = counts, (counts[key] or 0) + 1
      end
    end
    t.truthy(next(by_file))
    for file, expected in pairs(by_file) do
      local inside = {}
      for key, count in pairs(replay(data, file).taken) do
        inside[key] = key >> 32 ~= 0 and key & 0xffffffff ~= 0 and count or nil
      end
      t.equal(inside, expected, file)
    end
  end)
end

t.test("inference finds the hot calls from every 29th instruction, and BOLT takes it", function()
  local program, addresses = step()
  local text, kind = flow.profile(samples_of(program, addresses, 29), program)
  local counts = counts_of(text)
  t.equal(kind, "samples")
  t.truthy(calls_of(counts, "choose/1") > 2 * calls_of(counts, "descend/1"), text)
  t.equal(calls_of(counts, "never_called"), 0, text)
  expect_bolt_to_take(program, text)
end)

t.test("a stored profile's local functions are found by each of their spellings", function()
  local program = bolt.compile()
  local function infer(name)
    return flow.infer(assert(samples.parse(("no_lbr cycles:\n1 %s 0 9\n"):format(name))), program)
  end
  t.contains(infer "forked/1", "0 [unknown] 0 1 forked/1 0 0 ")
  t.equal({ infer "forked", infer "forked/main.c/1" }, { infer "forked/1", infer "forked/1" })
  t.equal({ infer "step", infer "gone" }, { "", "" }, "ambiguous and unknown names")
end)

t.test("any bytes give finite rates, from places inside them", function()
  math.randomseed(22)
  local pieces = { "\x74\x02", "\x75\xfa", "\xeb\x01", "\xc3", "\x90", "\xff\xe0", "\xe8\1\0\0\0" }
  local edges = 0
  for _ = 1, 300 do
    local code, counts = "", {}
    for _ = 1, math.random(0, 30) do
      counts[#code] = math.random(0, 1) << math.random(0, 59)
      code = code .. (pieces[math.random(#pieces + 1)] or string.char(math.random(0, 255)))
    end
    for _, edge in ipairs(native.infer_flow(code, counts)) do
      t.truthy(edge.rate >= 0 and edge.rate < 2 ^ 40, edge.rate)
      t.truthy(edge.from >= 0 and edge.from < math.max(#code, 1))
      edges = edges + 1
    end
  end
  t.at_least(edges, 300)
end)

t.test("only a dense profile of samples has its functions split", function()
  for density, splits in pairs { [1] = false, [9.9] = false, [10] = true } do
    local options = table.concat(tuning.options({}, { kind = "samples", density = density }), " ")
    t.equal(options:find "%-split%-functions" ~= nil, splits, density)
  end
end)
