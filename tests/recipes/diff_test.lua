local captures = require "tests.support.captures"
local diff = require "jitprof.diff"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local inputs = require "jitprof.bundle.inputs"
local pod = require "tests.support.pod"
local profile = require "jitprof.profile"
local recordings = require "tests.support.recordings"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local function compare(before, after)
  local result = jitprof.run { "diff", before.path, after.path, "--format", "json" }
  t.equal(result.code, 0, result.stderr)
  local rows = {}
  for _, row in ipairs(json.decode(result.stdout).functions) do
    rows[row.name] = row
  end
  return rows
end

local function limited(quota, frequency)
  local started = pod.start { command = { workloads.burn }, cpu_quota = quota }
  local bundle =
    jitprof.sample(0.4 * frequency, { "native", "--pid", started.pid, "-F", frequency })
  started.stop()
  return bundle
end

t.test("the same work with more CPU differs in cores, and not in shares", function()
  local before, after = limited(8000, 1499), limited(30000, 999)
  local heavy = compare(before, after).heavy.self
  -- A busy machine grants less than the limit, so the kernel's count is the truth.
  for bundle, rate in pairs { [before] = heavy.before_rate, [after] = heavy.after_rate } do
    captures.expect_heavy(rate / bundle.manifest.cpu.cores, bundle.manifest.samples.count)
  end
  t.equal({ heavy.share_is_noise, heavy.rate_is_noise }, { true, false })
  local printed = jitprof.run({ "diff", before.path, after.path }).stdout
  t.truthy(printed:find "%d~ +%+0%.%d%d%d +heavy\n", printed)
end)

t.test("other work shows as hotter and colder; other kinds are refused", function()
  local before = jitprof.capture { "native", "-F", 999, "--", workloads.burn, "--cpu-seconds", 0.7 }
  local after = jitprof.capture { "native", "-F", 999, "--", captures.shapes, "deep", 0.7, 20 }
  local rows = compare(before, after)
  captures.expect_heavy(rows.heavy.self.before, before.manifest.samples.count)
  t.equal(rows.heavy.self.after, 0)
  t.equal({ rows.heavy.self.share_is_noise, rows.spin.self.share_is_noise }, { false, false })
  local samples = after.manifest.samples.count
  t.share(rows.descend.total.after * samples, samples, { 0.99, 1 }, "recursion counts once")

  local events = workloads.folder .. "/events"
  local faults = jitprof.capture { "native", "--event", "page-faults", "-F", 9999, "--", events }
  local refused = jitprof.run { "diff", before.path, faults.path }
  t.equal({ refused.code, refused.stdout }, { 2, "" })
  t.contains(refused.stderr, "cannot be compared")
  t.equal(compare(faults, faults).touch_three.self.share_is_noise, true)
end)

t.test("generated names match across restarts, and others stay apart", function()
  for one, other in pairs {
    ["Shop$$Lambda$14/0x0000000800c01234.run()"] = "Shop$$Lambda$9/0x00007f3a4c000a08.run()",
    ["Shop$$Lambda$1/1831932724.run()"] = "Shop$$Lambda/0x00007f3a4c000a08.run()",
    ["LambdaForm$MH/0x00007f01.invoke()"] = "LambdaForm$MH+0x7f02.invoke()",
    ["jdk.proxy1.$Proxy0.get()"] = "jdk.proxy2.$Proxy17.get()",
    ["GeneratedMethodAccessor3.invoke()"] = "GeneratedMethodAccessor41.invoke()",
    ["Cart$$EnhancerBySpringCGLIB$$1f2e3d.add()"] = "Cart$$EnhancerBySpringCGLIB$$99aa.add()",
    ["lambda_method12(Closure)"] = "lambda_method7(Closure)",
  } do
    t.equal(diff.stable_name(one), diff.stable_name(other))
  end
  for _, name in ipairs { "Shop.lambda$main$0()", "[unknown libc.so.6+0x1a2b]", "sha256_block" } do
    t.equal(diff.stable_name(name), name)
  end
end)

-- `stacks` lists counts, each with its methods' numbers, innermost first, and perhaps a `period`.
local function made_up(methods, stacks)
  return recordings.make(methods, { "main" }, function(add)
    for _, stack in ipairs(stacks) do
      local chain = ""
      for index = 2, #stack do
        chain = chain .. recordings.address(stack[index])
      end
      for tick = 1, stack[1] do
        add(tick / 100, 1, chain, stack.period)
      end
    end
  end)
end

local function loaded(input)
  local each = inputs.load(input[1], { map = { input[3] }, jitdump = {}, nettrace = {} })
  t.defer(function()
    each:close()
  end)
  return each
end

t.test("renamed functions add up, count once in a stack, and have one tree", function()
  local before = made_up({ "main", "$Proxy1.f", "$Proxy2.f" }, { { 3, 3, 2, 1 }, { 1, 1 } })
  local after = made_up({ "rare", "main", "$Proxy7.f" }, { { 1, 3, 2 }, { 1, 1, 2, period = 1 } })
  local compared, shares = diff.compare(loaded(before), loaded(after)), {}
  for _, row in ipairs(compared.rows) do
    shares[row.name] = ("%.2f %.2f %.2f"):format(row.self.before, row.total.before, row.self.after)
  end
  t.equal(
    shares,
    { main = "0.25 1.00 0.00", ["$Proxy.f"] = "0.75 0.75 1.00", rare = "0.00 0.00 0.00" }
  )
  local below_main = compared.root.children.main.children
  t.equal({ below_main["$Proxy.f"].weights, below_main.rare }, { { 30000000, 10000000 } })
  t.equal(below_main["$Proxy.f"].children["$Proxy.f"].weights, { 30000000, 0 })
end)

t.test(
  "unequal weights tell less than as many equal ones, also merged and without times",
  function()
    local waits = loaded(made_up({ "main" }, { { 2, 1, period = 1 }, { 1, 1, period = 4 } }))
    local twice <close> = profile.merge { waits, waits }
    waits.kind, twice.kind = "off-cpu", "off-cpu"
    local sides = diff.compare(waits, twice).sides
    t.equal({ sides[1].samples, sides[2].samples }, { 2, 4 })
  end
)

t.test("a long wait hides no change in short ones, and a hang is no noise", function()
  local function waits(stacks)
    local each = loaded(made_up({ "sleep", "lock", "rare", "hang" }, stacks))
    each.kind, each.seconds = "off-cpu", 10
    return each
  end
  local sleep = { 20, 1, period = 10000000000 }
  local before = waits { sleep, { 500, 2, period = 1000000 }, { 2, 3, period = 50000000 } }
  local after = waits {
    sleep,
    { 1000, 2, period = 1000000 },
    { 5, 3, period = 50000000 },
    { 1, 4, period = 10000000000 },
  }
  local is_noise = {}
  for _, row in ipairs(diff.compare(before, after).rows) do
    is_noise[row.name] = row.self.cost_is_noise
  end
  t.equal(is_noise, { sleep = true, lock = false, rare = true, hang = false })
end)

t.test("--by chooses the table's figures, and -o the format", function()
  local before = jitprof.capture { "native", "-F", 999, "--", workloads.burn, "--cpu-seconds", 0.2 }
  local function printed(...)
    return jitprof.run({ "diff", before.path, before.path, "--limit", 0, ... }).stdout
  end
  t.contains(printed(), "function (self)")
  t.contains(printed("--by", "total"), "function (total)")
  local main = compare(before, before).main
  for _, by in ipairs { "self", "total" } do
    local shown = printed("--by", by):match "\n *([%d.]+)%%[^\n]* main\n"
    t.near(tonumber(shown or "0"), main[by].before * 100, 0.1, by)
  end

  local folder = t.scratch()
  local function written(verb, name, ...)
    local line = { verb, "-o", folder .. name, before.path, ... }
    t.equal(jitprof.run(line).code, 0, name)
    return fs.read(folder .. name)
  end
  for name, start in pairs { ["/a.HTML"] = "^<!", ["/a.json"] = "^{", ["/a"] = "^%a+:? " } do
    t.truthy(written("report", name):find(start), name)
    t.truthy(written("diff", name, before.path):find(start), name)
  end
  t.truthy(written("report", "/a.pb.gz"):find "^\x1f\x8b")
  t.contains(written("report", "/a.folded"), ";heavy ")
  t.truthy(written("report", "/a.html", "--format", "json"):find "^{")
  t.equal(jitprof.run({ "diff", before.path, before.path, "-o", folder .. "/b.pb.gz" }).code, 2)
end)
