-- The views of `report` and `diff`, on made-up profiles whose every sample is known.
local command = require "jitprof.command"
local diff = require "jitprof.diff"
local diff_summary = require "jitprof.report.diff_summary"
local diff_table = require "jitprof.report.diff_table"
local fs = require "jitprof.fs"
local inputs = require "jitprof.bundle.inputs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local profile = require "jitprof.profile"
local recordings = require "tests.support.recordings"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

-- Takes counts by "root;…;leaf". Each sample weighs 10,000,000. Returns the arguments of `report`.
local function made_up(counts)
  local methods, chain_of = recordings.named_stacks()
  return recordings.make(methods, { "main", "http-exec-7" }, function(add)
    for stack, count in pairs(counts) do
      local chain = chain_of(stack)
      for tick = 1, count do
        add(tick / 100, stack:find "^serve" and 2 or 1, chain)
      end
    end
  end)
end

-- The profile of a capture that lasted 10 s, and has these fields in its manifest.
local function loaded(counts, manifest)
  local input = made_up(counts)
  local read = inputs.load(input[1], { map = { input[3] }, jitdump = {}, nettrace = {} })
  t.defer(function()
    read:close()
  end)
  manifest = manifest or {}
  manifest.unit = manifest.unit or "nanoseconds"
  manifest.time = { start_monotonic_ns = "1000000000", end_monotonic_ns = "11000000000" }
  return profile.wrap(profile.stacks_of(read), manifest)
end

local function report(input, ...)
  return jitprof.run { "report", input[1], input[2], input[3], ... }
end

local function written(each, format, view)
  local path = t.scratch() .. "/report"
  each:write(path, format, view)
  return fs.read(path), path
end

-- The rows of the last table whose heading has this word, with single spaces and no modules.
local function rows(printed, heading)
  local found = {}
  for line in
    t.truthy(printed:match(".*  " .. heading .. "[^\n]*\n(.-\n)\n"), printed):gmatch "[^\n]+"
  do
    if line:find "^ *[%d.]+%%" then
      table.insert(found, (line:gsub("  %[[^]]*%]", ""):gsub(" +", " "):gsub("^ ", "")))
    end
  end
  return found
end

local SHOP = {
  ["serve;app.Cart.parse(String);walk;walk;walk;hash"] = 40,
  ["serve;app.Cart.parse(String);walk;visit;walk"] = 20,
  ["serve;app.Cart.parse(String)"] = 9,
  ["serve;app.Tax.rate;walk;visit"] = 20,
  ["boot;hash"] = 10,
  ["boot;Cart"] = 1,
}

t.test("callers and callees count each sample once under recursion", function()
  local shop = made_up(SHOP)
  t.equal(rows(report(shop, "--callers", "walk").stdout, "function"), {
    "80.0% 80 walk",
    "40.0% 40 + app.Cart.parse(String)",
    "40.0% 40 | serve",
    "20.0% 20 + app.Tax.rate",
    "20.0% 20 | serve",
    "20.0% 20 + visit",
    "20.0% 20 walk",
    "20.0% 20 app.Cart.parse(String)",
    "20.0% 20 serve",
  })
  t.equal(
    rows(report(shop, "--callees", "walk").stdout, "function"),
    { "20.0% 80.0% 80 walk", "40.0% 40.0% 40 + hash", "20.0% 20.0% 20 + visit" }
  )
  local calls = json.decode(report(shop, "--callers", "hash", "--format", "json").stdout).calls
  t.equal({ #calls, calls[1].samples }, { 5, 50 })
  t.equal({ calls[5].name, calls[5].depth, calls[5].weight }, { "boot", 1, 100000000 })
  local both = report(shop, "--callers", "app.*").stdout
  t.equal(rows(both, "function"), { "89.0% 89 app.*", "89.0% 89 serve" })
  t.contains(both, "20.0%  app.Tax.rate")
end)

t.test("the tree has every call, and --by lists totals and threads", function()
  local shop = made_up(SHOP)
  t.equal(rows(report(shop, "--format", "tree").stdout, "function"), {
    "0.0% 100.0% 100 all",
    "0.0% 89.0% 89 + serve",
    "9.0% 69.0% 69 | + app.Cart.parse(String)",
    "0.0% 60.0% 60 | | walk",
    "40.0% 40.0% 40 | | + hash",
    "0.0% 20.0% 20 | | + visit",
    "20.0% 20.0% 20 | | walk",
    "0.0% 20.0% 20 | + app.Tax.rate",
    "0.0% 20.0% 20 | walk",
    "20.0% 20.0% 20 | visit",
    "0.0% 11.0% 11 + boot",
    "10.0% 10.0% 10 + hash",
    "1.0% 1.0% 1 + Cart",
  })
  t.equal(
    rows(report(shop, "--by", "total", "--limit", 2).stdout, "function"),
    { "0.0% 89.0% 89 serve", "20.0% 80.0% 80 walk" }
  )
  local listed = json.decode(report(shop, "--by", "total", "--format", "json").stdout).functions
  t.equal(listed[1].name, "serve")
  t.equal(
    rows(report(shop, "--by", "thread").stdout, "thread"),
    { "89.0% 89 http-exec-7 (tid 4000001)", "11.0% 11 main (tid 4000000)" }
  )
  for _, flags in ipairs {
    { "--callers", "a", "--callees", "b" },
    { "--callers", "a", "--by", "total" },
    { "--format", "tree", "--by", "thread" },
    { "--format", "folded", "--callees", "a" },
  } do
    t.equal(report(shop, table.unpack(flags)).code, 2, table.concat(flags, " "))
  end
end)

t.test("a long chain of callers leaves room for a smaller one, and can be seen whole", function()
  local deep = loaded { [("a;b;"):rep(60) .. "leaf"] = 900, ["other;leaf"] = 99, ["rare;leaf"] = 1 }
  local shown = rows(written(deep, "top", { callers = "leaf" }), "function")
  t.equal({ #shown, shown[29], shown[30] }, { 30, "90.0% 900 | a ...", "9.9% 99 + other" })
  t.equal(#rows(written(deep, "tree", { callers = "leaf" }), "function"), 122)
  t.equal(#rows(written(deep, "tree", { callers = "leaf", limit = 0 }), "function"), 123)
end)

t.test("a name that matches little or nothing gets near names, and a good one none", function()
  local shop = made_up(SHOP)
  for _, case in ipairs {
    { "--focus", "Cart", "69.0%  app.Cart.parse(String)" },
    { "--focus", "cart.PARSE", "69.0%  app.Cart.parse(String)" },
    { "--callers", "Cart.prase", "69.0%  app.Cart.parse(String)" },
    { "--callees", "Basket.rate", "20.0%  app.Tax.rate" },
    { "--ignore", "wlak", "80.0%  walk" },
    { "--thread", "exec", "89.0%  http-exec-*" },
    { "--thread", "12", "11.0%  main" },
    { "--focus", "%[(", "*part*" },
  } do
    local result = report(shop, case[1], case[2])
    t.equal(result.code, 0, result.stderr)
    t.contains(result.stderr, case[3])
  end
  t.equal(report(shop, "--focus", "parse", "--thread", "http*", "--callers", "hash").stderr, "")
end)

t.test("each kind is shown and exported in its own unit", function()
  local seconds = { heading = "seconds", amount = "0.300", folded = 300000, unit = "nanoseconds" }
  local bytes = { heading = "bytes", amount = "286.1 MiB", folded = 300000000, unit = "bytes" }
  for kind, case in pairs {
    wall = { seconds, "wall" },
    locks = { seconds, "delay" },
    alloc = { bytes, "alloc_space" },
  } do
    local expected = case[1]
    local each = loaded(
      { ["serve;load"] = 30, ["boot;save"] = 10 },
      { kind = kind, unit = expected.unit }
    )
    for _, view in ipairs {
      { by = "self" },
      { by = "total" },
      { by = "thread" },
      { callers = "load" },
      { callees = "serve" },
    } do
      local first = rows(written(each, "top", view), expected.heading)[1]
      t.contains(first, "75.0% " .. expected.amount)
    end
    for _, by in ipairs { "process", "pod" } do
      local first = rows(written(each, "top", { by = by }), by)[1]
      t.contains(first, kind == "alloc" and "100.0% 381.5 MiB" or "100.0% 0.400")
    end
    t.contains(written(each, "folded"), ("http-exec-7;serve;load %d\n"):format(expected.folded))
    local decoded = json.decode((written(each, "json")))
    t.equal(
      { decoded.kind, decoded.unit, decoded.samples.weight, decoded.functions[1].self_weight },
      { kind, expected.unit, 400000000, 300000000 }
    )
    local _, path = written(each, "pprof")
    local raw = command.run(
      { workloads.program "go", "tool", "pprof", "-raw", path },
      { env = { HOME = t.scratch() }, timeout = 100 }
    )
    t.contains(raw.stdout, ("samples/count %s/%s"):format(case[2], expected.unit))
    t.truthy(raw.stdout:find "\n +30 +300000000:", raw.stdout)
  end
end)

t.test("allocations are listed by class, under the application's innermost method", function()
  local allocated = loaded({
    ["app.Main.run;app.Cart.add;java.util.Arrays.copyOf;[new byte[]]"] = 5,
    ["app.Main.run;app.Cart.add;[new byte[]]"] = 1,
    ["app.Main.run;app.Cart.add;[new app.Item]"] = 3,
    ["java.lang.Thread.run;java.util.Arrays.copyOf;[new byte[]]"] = 1,
  }, { kind = "alloc", unit = "bytes" })
  t.equal(rows(written(allocated, "top"), "class"), {
    "60.0% 57.2 MiB byte[] app.Cart.add",
    "30.0% 28.6 MiB app.Item app.Cart.add",
    "10.0% 9.5 MiB byte[] java.util.Arrays.copyOf",
  })
end)

local function changed_callers(before, after)
  local names = {}
  for index, row in ipairs(diff.compare(loaded(before), loaded(after)):callers()) do
    names[index] = row.name
  end
  return names
end

t.test("diff names a new caller of old code once, and not the frames around it", function()
  local before = { ["main;route;hash"] = 300, ["main;route;copy"] = 300, ["gc;mark"] = 400 }
  local after = {
    ["main;route;audit;format;hash"] = 300,
    ["main;route;audit;format;copy"] = 300,
    ["main;route;hash"] = 100,
    ["main;route;copy"] = 100,
    ["gc;mark"] = 200,
  }
  t.equal(changed_callers(before, after), { "audit", "gc" })
  t.equal(changed_callers(after, before), { "audit", "gc" })
  t.equal(changed_callers(before, before), {})
  local in_library = { ["main;a"] = 500, ["java.lang.Thread.run;java.util.A.f;java.util.B.g"] = 50 }
  t.equal(changed_callers({ ["main;a"] = 500 }, in_library)[1], "java.util.A.f")
  local contended = { ["java.util.A.f;reserve;[lock Stock]"] = 99, ["java.util.A.f;[lock B]"] = 1 }
  t.equal(changed_callers({ ["old;[lock C];[held by D]"] = 99 }, contended), { "old", "reserve" })
  -- Neither a change in a function's own code nor one within the noise is a caller's.
  t.equal(changed_callers({ ["main;a"] = 500 }, { ["main;a"] = 500, ["main;b"] = 500 }), {})
  t.equal(changed_callers({ ["main;a"] = 50 }, { ["main;a"] = 50, ["main;new;a"] = 2 }), {})

  local alloc = { kind = "alloc", unit = "bytes" }
  local compared = diff.compare(loaded(before, alloc), loaded(after, alloc))
  local input = { path = "x", manifest = {}, shown = loaded(after, alloc) }
  local about = diff_summary.of(compared, { input, input })
  t.equal(
    rows(diff_table.format(compared, about, {}), "caller")[1],
    "0.0% 60.0% +60.0 +572.2 MiB audit"
  )
  t.equal(diff_table.format(compared, about, { by = "self" }):find "  audit\n", nil)
end)

local function compared_and_told(before, after, are_runs)
  local compared, by_name = diff.compare(before, after, are_runs), {}
  for _, row in ipairs(compared.rows) do
    by_name[row.name] = row
  end
  local input = { path = "x", manifest = {}, shown = after }
  local about = diff_summary.of(compared, { input, input })
  return by_name, about.summary, compared, about.caution
end

t.test("diff ranks by cost, and its sentence names what changed", function()
  local before = loaded { ["main;serve;price"] = 100, ["main;serve;parse"] = 500 }
  local slower = loaded { ["main;serve;price"] = 500, ["main;serve;parse"] = 500 }
  local found, sentence, compared = compared_and_told(before, slower)
  t.equal({ compared.rows[1].name, compared:callers() }, { "price", {} })
  t.equal({ found.parse.self.cost_is_noise, found.parse.self.share_is_noise }, { true, false })
  t.truthy(sentence:find "rose.* 0.600 .* 1.000 cores.*%+67%%.* price %(%+0.400", sentence)
  sentence = select(2, compared_and_told(slower, before))
  t.truthy(sentence:find "fell.*%-40%%.* price %(%-0.400", sentence)

  local doubled = loaded { ["main;serve;price"] = 200, ["main;serve;parse"] = 1000 }
  found, sentence, compared = compared_and_told(before, doubled)
  t.equal({ found.price.self.cost_is_noise, found.parse.self.cost_is_noise }, { false, false })
  t.equal(compared:callers(), {})
  t.truthy(sentence:find "%+100%%" and not sentence:find "parse", sentence)

  local swapped = loaded { ["main;serve;price"] = 500, ["main;serve;parse"] = 100 }
  sentence = select(2, compared_and_told(before, swapped))
  t.truthy(sentence:find "noise.*price %(%+0.400.*parse %(%-0.400", sentence)
  t.truthy(select(4, compared_and_told(before, swapped)))
  t.equal(select(4, compared_and_told(before, slower)), nil)
  sentence = select(2, compared_and_told(before, before))
  t.truthy(sentence:find "noise" and not sentence:find "price", sentence)
end)

t.test("diff names the method that waits, also if it did all the waiting before", function()
  local function waiting(count)
    return loaded({ ["main;handle;reserve;[lock Stock]"] = count }, { kind = "locks" })
  end
  t.contains(select(2, compared_and_told(waiting(100), waiting(400))), "reserve (+0.300 threads)")
end)

t.test("a job that takes twice as long on one core costs twice as much", function()
  local before, after = loaded { ["main;price"] = 500 }, loaded { ["main;price"] = 1000 }
  before.seconds = 5
  t.equal(compared_and_told(before, after).price.self.cost_is_noise, true)
  local found, sentence = compared_and_told(before, after, true)
  local price = found.price.self
  t.equal({ price.before_cost, price.after_cost, price.cost_is_noise }, { 5, 10, false })
  t.equal({ price.before_rate, price.after_rate, price.rate_is_noise }, { 1, 1, true })
  t.contains(sentence, "10.000 seconds")
end)

t.test("diff compares locks, whichever thread held them", function()
  local before = loaded { ["take;[lock A];[held by exec-1]"] = 500, ["put;[lock B]"] = 500 }
  local after = loaded { ["take;[lock A];[held by exec-2]"] = 900, ["put;[lock B]"] = 100 }
  local shares = {}
  for _, row in ipairs(diff.compare(before, after).rows) do
    shares[row.name] = row.self.after > 0 and row.self.after or nil
  end
  t.equal(shares, { ["[lock A]"] = 0.9, ["[lock B]"] = 0.1 })
end)

t.test("diff refuses unlike kinds, also in one unit", function()
  local profiles = {}
  for index, kind in ipairs { "on-cpu", "off-cpu", "wall", "locks", "alloc" } do
    profiles[index] = loaded(
      { main = 1 },
      { kind = kind, unit = kind == "alloc" and "bytes" or nil }
    )
  end
  for _, before in ipairs(profiles) do
    for _, after in ipairs(profiles) do
      local is_compared, problem = pcall(diff.compare, before, after)
      t.equal(is_compared or problem.code, before == after or "profiles-differ")
    end
  end
end)

t.test("diff shows labels and the filter, and suggests names", function()
  local function capture(label)
    local flags = { "native", "-F", 999, "--label", label }
    table.move({ "--", workloads.burn, "--cpu-seconds", 0.3 }, 1, 4, #flags + 1, flags)
    return jitprof.capture(flags).path
  end
  local before, after = capture "build=41", capture "build=42"
  local printed = jitprof.run({ "diff", before, after, "--focus", "heavy" }).stdout
  t.truthy(printed:find "before:.*build=41.*after:.*build=42.*focus heavy", printed)
  local decoded = json.decode(jitprof.run({ "diff", before, after, "--format", "json" }).stdout)
  t.equal({ decoded.before.labels, decoded.after.labels }, { { build = "41" }, { build = "42" } })
  local missed = jitprof.run { "diff", before, after, "--focus", "haevy" }
  t.equal({ missed.code ~= 0, missed.stdout }, { true, "" })
  t.contains(missed.stderr, "%  heavy\n")
end)

t.test("diff sets idle threads aside, unless it is asked for them", function()
  local bundle = jitprof.capture { "offcpu", "--", workloads.folder .. "/waits", 1 }
  local function lists(name, ...)
    local line = { "diff", bundle.path, bundle.path, "--by", "total", "--limit", 0, ... }
    return jitprof.run(line).stdout:find("  " .. name .. "\n") ~= nil
  end
  -- On a busy machine, the idle thread may not get as far as `pause`.
  local has_paused = bundle:folded():find ";pause[; ]" ~= nil
  t.equal(
    { lists "wait_long", lists "pause", lists("pause", "--idle") },
    { true, false, has_paused }
  )
end)

t.test("merged inputs get one set of notes, and keep each distinct reason", function()
  local parts = {}
  for index, runtime in ipairs { "Java", "Java", "Python" } do
    parts[index] = loaded({ main = 1 }, {
      frequency = 99,
      samples = { count = 300 },
      notes = {
        { code = "few-samples", message = "untrue of the three together" },
        { code = "same", message = "as ever" },
        { code = "varied", message = "in pod " .. runtime .. index },
        index == 2 and { code = "rare", message = "once" } or nil,
      },
      reasons = { { code = "unread", message = ("%d.5%% is %s"):format(index, runtime) } },
    })
  end
  local merged <close> = profile.merge(parts)
  local manifest, messages = json.decode((written(merged, "json"))).manifest, {}
  for _, list in ipairs { manifest.notes, manifest.reasons } do
    for _, finding in ipairs(list) do
      table.insert(messages, finding.message)
    end
  end
  t.equal(messages, {
    "as ever",
    "in pod Java1 (in input 1, and the like in 2 more)",
    "once (in 1 of 3 inputs)",
    "1.5% is Java (in input 1, and the like in 1 more)",
    "3.5% is Python (in 1 of 3 inputs)",
  })
  t.equal(manifest.inputs[1].notes[3].message, "in pod Java1")
end)
