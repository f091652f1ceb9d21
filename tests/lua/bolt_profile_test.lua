local binary = require "jitprof.bolt.binary"
local bolt = require "tests.support.bolt"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local samples = require "jitprof.bolt.samples"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local PIE, FIXED = { "-Wl,-q", "-pie" }, { "-Wl,-q", "-no-pie", "-fno-pie" }

local function run(arguments)
  local result = command.run(arguments)
  t.equal(result.code, 0, result.stderr)
  return result.stdout
end

local function file_of(contents, name)
  local path = t.scratch() .. "/" .. (name or "profile")
  fs.write(path, contents)
  return path
end

--- perf's samples in `program` by file offset, and the file that it wrote.
local function record(program, ...)
  local perf, data = workloads.program "perf", t.scratch() .. "/perf.data"
  run { perf, "record", "-N", "-e", "cpu-clock:u", "-o", data, program, "600", ... }
  local mappings, counts = {}, {}
  local script = run { perf, "script", "-i", data, "--show-mmap-events", "-F", "ip" }
  for line in script:gmatch "[^\n]+" do
    local start, size, offset, path = line:match "%[(%w+)%((%w+)%) @ (%w+) .*: r.xp (.*)"
    if path == program then
      table.insert(mappings, { tonumber(start), tonumber(size), tonumber(offset) })
    elseif line:find "^%s*%x+%s*$" then
      for _, mapping in ipairs(mappings) do
        local distance = tonumber(line, 16) - mapping[1]
        if math.ult(distance, mapping[2]) then
          counts[distance + mapping[3]] = (counts[distance + mapping[3]] or 0) + 1
        end
      end
    end
  end
  return counts, data
end

local function set_of(counts, original, optimised)
  local locator <close> = binary.locator(original, optimised)
  local set = samples.new()
  return set, set:add(counts, locator)
end

local function optimise(program, ...)
  local profile, output = file_of(set_of(record(program), program):text()), t.scratch() .. "/output"
  run { bolt.tool "llvm-bolt", program, "-o", output, "-data", profile, ... }
  return output
end

--- Without the PLT, which jitprof leaves out. BOLT makes up a name for its lazy binding code.
local function rows_of(text)
  local rows = {}
  for row in text:gmatch "\n([^\n]+)" do
    local is_in_plt = row:find "@PLT " or row:find "^1 __BOLT_PSEUDO_%.plt"
    rows[#rows + 1] = not is_in_plt and row or nil
  end
  table.sort(rows)
  return rows
end

-- A variable that lies below the function of its name, as data does under lld.
local NAMESAKE = 'static const int forked[3] __attribute__((used, section(".note.a"))) = {0};\n'

for kind, flags in pairs { PIE = PIE, ["non-PIE"] = FIXED } do
  t.test("the rows of a " .. kind .. " program are those of perf2bolt -nl", function()
    local program = bolt.compile { file_of(NAMESAKE, "namesake.c"), table.unpack(flags) }
    local counts, data = record(program)
    local expected = t.scratch() .. "/expected"
    run { bolt.tool "perf2bolt", "-nl", "-p", data, "-o", expected, program }
    local text = set_of(counts, program):text()
    t.equal(rows_of(text), rows_of(assert(fs.read(expected))))
    local names =
      { "step/1", "step/2", "partly_cold.cold/1", "two\\ words/1", "forked/2", "scramble" }
    for _, name in ipairs(names) do
      t.contains(text, "\n1 " .. name)
    end
    t.equal(samples.check(expected, program), nil)
  end)
end

--- objdump's instructions, by file offset and by "NAME OFFSET" with a profile's names.
local function disassemble(program)
  local listing = run { workloads.program "objdump", "-dF", "--no-show-raw-insn", program }
  local instructions, seen, name, number, start, file_start = {}, {}, nil, nil, nil, nil
  for line in listing:gmatch "[^\n]+" do
    local address, label, offset = line:match "^(%x+) <(.*)> %(File Offset: (%w+)%):"
    if address then
      name, start, file_start = label, tonumber(address, 16), tonumber(offset)
      number = (seen[name] or 0) + 1
      seen[name] = number
    end
    local at, code = line:match "^%s*(%x+):\t(.*)"
    if at then
      -- BOLT changes where jumps lead, and inverts their conditions.
      code = code:gsub("^j.*", "jump"):gsub("^call.*", "call"):gsub("%S*%(%%rip%).*", "")
      local distance = tonumber(at, 16) - start
      instructions[file_start + distance] = { name = name, code = code }
      instructions[("%s/%d %d"):format(name, number, distance)] = code
    end
  end
  return instructions
end

local LAYOUT = { "-enable-bat", "-reorder-blocks=ext-tsp", "-reorder-functions=cdsort" }

for title, case in pairs {
  ["a reordered PIE"] = { flags = PIE },
  ["a reordered non-PIE"] = { flags = FIXED },
  ["a split PIE"] = { flags = PIE, split = true },
  ["a split non-PIE"] = { flags = FIXED, split = true },
} do
  t.test("samples of " .. title .. " go back to the same instructions of the original", function()
    local program = bolt.compile(case.flags)
    local splitting = "-split-functions=" .. tostring(case.split == true)
    local output = optimise(program, splitting, "-split-all-cold", table.unpack(LAYOUT))
    local counts = record(output, "detour")
    local before, after = disassemble(program), disassemble(output)
    local set, placed, unplaced = set_of(counts, program, output)
    t.at_most(unplaced, placed / 100)
    t.equal(set:total(), placed)

    local locator <close> = binary.locator(program, output)
    fs.remove(program)
    fs.remove(output)
    local matching, split_off, by_name = 0, 0, {}
    for file_offset, count in pairs(counts) do
      local name, offset = locator:locate(file_offset)
      if name then
        local sampled = after[file_offset]
        local parent, splits = sampled.name:gsub("%.cold%.0$", "")
        t.equal(name:match "^[^/]*", parent)
        local place = ("%s %d"):format(name:find "/" and name or name .. "/1", offset)
        if before[place] == sampled.code then
          matching, split_off = matching + count, split_off + splits * count
          by_name[name] = (by_name[name] or 0) + count
        end
      end
    end
    t.at_least(matching / placed, 0.95)
    t.at_least(math.min(by_name["step/1"], by_name["step/2"]) / placed, 0.03)
    t.equal(split_off / placed > 0.05, case.split == true, "samples in split-off code")
  end)
end

t.test("an output with no note, another layout or another original is refused", function()
  local program = bolt.compile()
  local output, note = optimise(program, table.unpack(LAYOUT)), t.scratch() .. "/note"
  local function refuses(code, original, optimised)
    local failure = t.raises(function()
      binary.locator(original, optimised)
    end, code)
    t.equal({ failure.code, failure.status }, { code, 3 })
  end
  refuses("bat-unsupported", program, optimise(program))
  refuses("binary-mismatch", bolt.compile(FIXED), output)
  refuses("already-bolted", output)

  run { "objcopy", "--dump-section", ".note.bolt_bat=" .. note, output, note .. ".copy" }
  local bytes = assert(fs.read(output, 64 << 20))
  local size_at = assert(bytes:find(assert(fs.read(note)), 1, true)) + 4
  local shorter = ("<I4"):pack(("<I4"):unpack(bytes, size_at) - 1)
  local changed = bytes:sub(1, size_at - 1) .. shorter .. bytes:sub(size_at + 4)
  refuses("bat-unsupported", program, file_of(changed))
end)

t.test("each obstacle to BOLT is named, with a remedy", function()
  local program = bolt.compile()
  local output, object = optimise(program), t.scratch() .. "/left.o"
  run { "gcc", "-c", "-o", object, "tests/workloads/bolt/left.c" }
  t.equal(binary.obstacle(program), nil)
  for path, code in pairs {
    [file_of "#!/bin/sh\n"] = "not-elf",
    [file_of ""] = "not-elf",
    [file_of(assert(fs.read(program)):sub(1, 5000))] = "not-elf",
    [object] = "not-elf",
    [t.scratch()] = "not-elf",
    [program .. ".absent"] = "not-elf",
    [output] = "already-bolted",
    [bolt.compile { "-s" }] = "binary-stripped",
    [bolt.compile {}] = "no-relocations",
  } do
    local obstacle = t.truthy(binary.obstacle(path), code)
    t.equal({ obstacle.code, obstacle.status }, { code, 3 })
    t.contains(obstacle.message, path)
    t.contains(obstacle.remedy, code == "no-relocations" and "-Wl,-q" or " ")
  end
end)

t.test("sets merge, and their text is sorted and reads back", function()
  local set = assert(samples.parse "\u{FEFF}no_lbr x:\r\n1 b 10 1\r\n\r\n1 b 9 2\r\n1 b 10 4\r\n")
  local other = assert(samples.parse "no_lbr\n1 b 9 1\n1 a\\ \\\\z/1 A 7\n1 c 0 0\n")
  set:merge(other)
  t.equal({ set:rows(), set:total(), other:rows(), other:total() }, { 3, 15, 2, 8 })
  t.equal(set:text(), "no_lbr cycles:\n1 a\\ \\\\z/1 a 7\n1 b 9 3\n1 b 10 5\n")
  t.equal(assert(samples.parse(samples.new():text())):rows(), 0)

  local rows = { "no_lbr cycles:\n" }
  for row = 0, 129999 do
    rows[#rows + 1] = ("1 f%05d %x %d\n"):format(row // 10, row % 10 * 7, row + 1)
  end
  local large = assert(samples.parse(table.concat(rows)))
  t.equal({ large:rows(), large:text() == table.concat(rows) }, { 130000, true })
end)

t.test("the variations of a profile that BOLT takes are taken", function()
  local program, output = bolt.compile(), t.scratch() .. "/output"
  for _, text in ipairs {
    "no_lbr cycles:\nboltedcollection\n1 main 0 10\n",
    "no_lbr cycles:\n1 main 0  10 \n",
    "boltedcollection\n1 main 0 1 scramble 0  0  10 \n",
  } do
    local profile = file_of(text)
    local said = run { bolt.tool "llvm-bolt", program, "-o", output, "-data", profile }
    t.truthy(said:find "INFO: [12] out of %d+ functions", said)
    t.equal(samples.check(profile, program), nil, text)
  end
end)

t.test("samples outside every function are counted as unplaced", function()
  local set, placed, unplaced = set_of({ [0] = 2, [1 << 40] = 3, [-1] = 4 }, bolt.compile())
  t.equal({ set:rows(), placed, unplaced }, { 0, 0, 9 })
end)

t.test("a profile that cannot be parsed is refused by its line", function()
  for text, expected in pairs {
    [""] = { "profile-unreadable", 1 },
    ["junk\n"] = { "profile-unreadable", 1 },
    ["no_lbr\n1 a 0 1\n1 a 4 3"] = { "profile-unreadable", 3 },
    ["no_lbr\n\n1 a b 0 1\n"] = { "profile-unreadable", 3 },
    ["no_lbr\n1 a 0x4 1\n"] = { "profile-unreadable", 2 },
    ["no_lbr\n1 a 4 -1\n"] = { "profile-unreadable", 2 },
    ["no_lbr\n1 a 4 99999999999999999999\n"] = { "profile-unreadable", 2 },
    ["no_lbr\n" .. ("1 a 4 999999999999999999\n"):rep(20)] = { "profile-unreadable", 3 },
    ["boltedcollection\nno_lbr\n1 a 0 1\n"] = { "profile-unreadable", 2 },
    ["1 a 0 1 b 4 0 9\n"] = { "not-no-lbr", 1 },
  } do
    local set, problem = samples.parse(text)
    t.equal({ set, problem.code }, { nil, expected[1] }, text)
    t.contains(problem.message, ("line %d "):format(expected[2]), text)
  end
end)

t.test("a profile from elsewhere is checked against the binary", function()
  local program = bolt.compile()
  for text, code in pairs {
    ["no_lbr cycles:\n1 step 4 5\n1 step/left.c/1 4 5\n1 scramble_alias 0 5\n"] = false,
    ["no_lbr\n1 main 4 95\n1 gone 0 5\n1 puts@PLT 0 50\n0 [unknown] 0 50\n"] = false,
    ["---\nheader:\n"] = false,
    ["no_lbr\n1 main 4 80\n1 gone 0 20\n"] = "profile-stale",
    ["no_lbr\n1 main 4 80\n1 scramble 400 20\n"] = "profile-stale",
    ["no_lbr\n1 step/3 4 1\n"] = "profile-stale",
    ["1 main 4 1 gone 0 0 9\n"] = "profile-stale",
    [""] = "profile-unreadable",
    ["no_lbr cycles:\n"] = "profile-unreadable",
    ["no_lbr\n1 main 4 80\n1 mai"] = "profile-unreadable",
    ["1 main 4 1 main 0 0 9\njunk\n"] = "profile-unreadable",
  } do
    local problem = samples.check(file_of(text), program)
    t.equal(problem and problem.code or false, code, text)
  end
  t.equal(samples.check(program .. ".absent", program).code, "profile-unreadable")
  t.equal(samples.check(program, program).code, "profile-unreadable")
end)

t.test("BOLT's own profile of branches passes the check, but not for another program", function()
  local program, folder = bolt.compile(), t.scratch()
  local counting, profile = folder .. "/counting", folder .. "/branches"
  local destination = "-instrumentation-file=" .. profile
  run { bolt.tool "llvm-bolt", program, "-instrument", destination, "-o", counting }
  run { counting, "1" }
  t.equal(samples.check(profile, program), nil)
  t.equal(samples.check(profile, workloads.burn).code, "profile-stale")
  t.equal(select(2, samples.parse(assert(fs.read(profile)))).code, "not-no-lbr")
end)
