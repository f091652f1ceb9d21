-- The page of `jitprof diff`, in both browsers.
local browser = require "tests.support.browser"
local diff = require "jitprof.diff"
local diff_page = require "jitprof.report.diff_page"
local diff_summary = require "jitprof.report.diff_summary"
local fs = require "jitprof.fs"
local inputs = require "jitprof.bundle.inputs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local pages = require "tests.support.pages"
local profile = require "jitprof.profile"
local recordings = require "tests.support.recordings"
local segments = require "tests.support.segments"
local t = require "tests.support.check"
local units = require "jitprof.units"
local workloads = require "tests.support.workloads"

-- box(name, share of the width) points at that function's box, in the third row or below, and gives
-- its colour and tooltip.
local HELPERS = [[
  const box = async (name, across) => {
    await page.$eval("#flame", (flame) => flame.scrollIntoView({ block: "center" }));
    await painted();
    const { x, y, width, height } = await (await page.$("#flame canvas")).boundingBox();
    for (let down = 44; down < height; down += 20) {
      const place = [x + across * width, y + down];
      await page.mouse.move(...place);
      await painted();
      const tip = await text(".tooltip");
      if (!tip.startsWith(`${name}\n`)) continue;
      const [red, , blue] = await page.$eval("#flame canvas", (canvas, across, down) => {
        const pixel = new OffscreenCanvas(1, 1).getContext("2d");
        pixel.drawImage(canvas, -Math.round(across * canvas.width), 1 - down);
        return [...pixel.getImageData(0, 0, 1, 1).data];
      }, across, down);
      return { hue: red > blue + 80 ? "red" : blue > red + 80 ? "blue" : "grey", tip, place };
    }
    return { hue: "not drawn" };
  };
  const listed = async () => (await rows("#functions")).map((row) => row[4]);
  const hash = async () => new URL(await address()).hash;
  const back = async () => {
    const from = await hash();
    await page.evaluate(() => history.back());
    await waitUntil((from) => location.hash !== from, from);
    await painted();
  };
]]

local function as_json(...)
  local result = jitprof.run { "diff", "--format", "json", ... }
  t.equal(result.code, 0, result.stderr)
  return json.decode(result.stdout)
end

local function cpu_seconds(bundle)
  local printed = jitprof.run({ "report", bundle.path, "--format", "json" }).stdout
  return json.decode(printed).samples.weight / 1e9
end

local function row_of(rows, name, key)
  for _, row in ipairs(rows) do
    if row[key] == name then
      return row
    end
  end
  error("there is no row for " .. name)
end

local runs = t.once(function()
  local bundles = {}
  for index, seconds in ipairs { 0.5, 1.5 } do
    local line = { "native", "-F", 999, "--label", "build=4" .. index, "--", workloads.burn }
    table.move({ "--cpu-seconds", seconds }, 1, 2, #line + 1, line)
    bundles[index] = jitprof.capture(line)
  end
  return bundles
end)

browser.test("when every function costs more, every box is red", function(visit)
  local before, after = table.unpack(runs())
  local seen = visit(pages.write("diff", before.path, after.path), HELPERS .. [[
    for (const id of ["summary", "before-side", "after-side"]) seen[id] = await text(`#${id}`);
    seen.rows = await rows("#functions");
    seen.hues = [(await box("heavy", 0.4)).hue, (await box("light", 0.88)).hue];
  ]])
  local expected = as_json(before.path, after.path)
  t.equal(seen.hues, { "red", "red" })
  t.equal(seen.summary, expected.summary)
  local heavy, shown = row_of(expected.functions, "heavy", "name").self, seen.rows[1]
  t.equal(shown[5], "heavy")
  t.near(tonumber(shown[3]), heavy.before_cost, 0.001)
  t.near(tonumber(shown[4]), heavy.after_cost, 0.001)
  for id, bundle in pairs { ["before-side"] = before, ["after-side"] = after } do
    local manifest = bundle.manifest
    t.contains(seen[id], ("pid %d"):format(manifest.target.pid))
    t.contains(seen[id], manifest.host.name)
    t.contains(seen[id], manifest.time.start:match "T([%d:]+)")
    t.contains(seen[id], "build = " .. manifest.labels.build)
    t.contains(seen[id]:lower(), manifest.verdict)
    t.near(tonumber(seen[id]:match "([%d.]+) seconds"), cpu_seconds(bundle), 0.001)
  end
end)

-- Ten seconds, from counts by "root;…;leaf". Each sample weighs 10,000,000.
local function made_up(counts, manifest)
  local methods, chain_of = recordings.named_stacks()
  local input = recordings.make(methods, { "main" }, function(add)
    for stack, count in pairs(counts) do
      local chain = chain_of(stack)
      for _ = 1, math.ceil(count) do
        add(1, 1, chain, count < 1 and math.floor(count * 1e7) or nil)
      end
    end
  end)
  local read = inputs.load(input[1], { map = { input[3] }, jitdump = {}, nettrace = {} })
  t.defer(function()
    read:close()
  end)
  manifest.unit = manifest.unit or "nanoseconds"
  manifest.time = { start_monotonic_ns = "1000000000", end_monotonic_ns = "11000000000" }
  local shown = profile.wrap(profile.stacks_of(read), manifest)
  return { path = "made-up", manifest = manifest, shown = shown }
end

local function page_of(before, after)
  local compared, path = diff.compare(before.shown, after.shown), t.scratch() .. "/diff.html"
  fs.write(path, diff_page.render(compared, diff_summary.of(compared, { before, after })))
  return path
end

local one_slower = t.once(function()
  local before = { ["main;old"] = 200, ["main;parse"] = 500, ["main;price"] = 100 }
  local after = { ["main;parse"] = 500, ["main;price"] = 1000 }
  for number = 1, 600 do
    after[("main;tiny%03d"):format(number)] = 0.001
  end
  local target = { name = "<b>shop", pid = 7, pod = { namespace = "web", name = "shop-0" } }
  return page_of(
    made_up(before, { verdict = "complete", target = target }),
    made_up(after, { verdict = "failed", target = target, reasons = { { message = "<i>full" } } })
  )
end)

browser.test("only what changed has a colour, and a side has its own verdict", function(visit)
  local seen = visit(one_slower(), HELPERS .. [[
    const boxes = async (places) => {
      const hues = {};
      for (const [name, across] of Object.entries(places))
        hues[name] = (await box(name, across)).hue;
      return hues;
    };
    seen.cores = await boxes({ old: 0.07, parse: 0.3, price: 0.8 });
    seen.tip = (await box("price", 0.8)).tip;
    seen.rows = (await rows("#functions")).slice(0, 2);
    seen.side = await text("#after-side");
    await page.click("#measure-share");
    await page.click("#widths-after");
    seen.shares = await boxes({ old: 0.07, parse: 0.3, price: 0.8 });
  ]])
  t.equal(seen.cores, { old = "blue", parse = "grey", price = "red" })
  t.equal(seen.shares, { old = "not drawn", parse = "blue", price = "red" })
  t.contains(seen.tip, "0.100 → 1.000 cores")
  t.contains(seen.tip, "12.5% → 66.6%")
  t.equal(seen.rows, {
    { "+0.900", "×10", "0.100", "1.000", "price" },
    { "−0.200", "gone", "0.200", "0.000", "old" },
  })
  t.truthy(seen.side:lower():find "failed.*<b>shop.*web/shop%-0.*<i>full", seen.side)
  t.equal(seen.side:lower():find "degraded", nil)
end)

browser.test("every choice is in the address, and search finds any function", function(visit)
  local seen = visit(one_slower(), HELPERS .. [[
    await page.click("[data-sort=before]");
    seen.sorted = (await listed()).slice(0, 3);
    await page.click("#by-total");
    seen.total = (await listed())[0];
    await page.mouse.click(...(await box("price", 0.8)).place);
    seen.zoomed = (await box("price", 0.2)).hue;
    await page.keyboard.press("/");
    await page.keyboard.type("tiny599");
    seen.found = [await listed(), await text("#matched")];

    await open(await address());
    seen.reopened = await listed();
    await page.click("#reset");
    seen.reset = [await hash(), (await listed())[0], (await box("parse", 0.3)).hue];
    await back();
    seen.undone = await listed();
    await page.click("#reset");
    await page.click("#by-self");
    await page.type("#search", "mai?");
    seen.caller = await listed();

    await page.click("#reset");
    await page.keyboard.press("m");
    await page.keyboard.press("Enter");
    const focused = await page.evaluate(() => document.activeElement.id);
    seen.chosen = [await text("tr.chosen .name"), focused];
  ]])
  t.equal(seen.sorted, { "parse", "old", "price" })
  t.equal({ seen.total, seen.zoomed }, { "main", "red" })
  t.equal(
    { seen.found[1], seen.reopened, seen.undone },
    { { "tiny599" }, { "tiny599" }, { "tiny599" } }
  )
  t.contains(seen.found[2], "1 function")
  t.equal(seen.reset, { "", "price", "grey" })
  t.equal({ seen.caller, seen.chosen }, { { "main" }, { "price", "functions" } })
end)

browser.test("allocations are compared in bytes a second, also on a phone", function(visit)
  local function side(count)
    return made_up(
      { ["add;[new Item]"] = count, ["log;[new Line]"] = 50 },
      { kind = "alloc", unit = "bytes" }
    )
  end
  local seen = visit(
    page_of(side(100), side(500)),
    [[
    seen.summary = await text("#summary");
    seen.row = (await rows("#functions"))[0];
    seen.width = await page.evaluate(() => document.documentElement.scrollWidth);
  ]],
    { width = 390, height = 800 }
  )
  t.truthy(seen.summary:find "add %(%+381.5 MiB/s", seen.summary)
  t.truthy(
    seen.row[1]:find "^%+381[.%d]* MiB" and seen.row[5] == "add",
    table.concat(seen.row, " ")
  )
  t.truthy(seen.width <= 390, seen.width)
end)

local waits = t.once(function()
  local paths = {}
  for _, recipe in ipairs { "wall", "locks" } do
    paths[recipe] = {}
    for index, rounds in ipairs { 8, 20 } do
      local line = { recipe, "--", workloads.folder .. "/locks", rounds }
      paths[recipe][index] = jitprof.capture(line).path
    end
  end
  return paths
end)

browser.test("waits have the figures of the terminal", function(visit)
  for recipe, paths in pairs(waits()) do
    local printed =
      jitprof.run({ "diff", "--by", "total", "--limit", 0, table.unpack(paths) }).stdout
    local seen = visit(
      pages.write("diff", table.unpack(paths)),
      [[
      seen.summary = await text("#summary");
      await page.type("#search", "clerk");
      seen.rows = await rows("#functions");
    ]]
    )
    t.equal(seen.summary, printed:match "^[^\n]*", recipe)
    local shown = row_of(seen.rows, "clerk", 5)[1]:match "[%d.]+"
    t.near(tonumber(shown), tonumber(printed:match "([%d.]+)~? +clerk\n"), 0.0011, recipe)
  end
end)

browser.test("two ranges of a store say when they were, and of which pod", function(visit)
  local store, three = t.scratch(), units.parse_time "2025-03-01T03:00:00Z"
  for index, bundle in ipairs(runs()) do
    segments.put(store, segments.read(bundle.path), three + (index - 1) * segments.MINUTE, {
      edit = function(manifest)
        manifest.processes[1].pod = { namespace = "shop", name = "checkout-" .. index }
      end,
    })
  end
  local range = { store, store, "--from", "2025-03-01T03:01:00Z", "--to", "+1m" }
  local seen = visit(pages.write("diff", table.unpack(range)), HELPERS .. [[
    for (const id of ["before-side", "after-side"]) seen[id] = await text(`#${id}`);
    seen.hue = (await box("heavy", 0.4)).hue;
  ]])
  t.equal(seen.hue, "red")
  for index, id in ipairs { "before-side", "after-side" } do
    t.contains(seen[id], "checkout-" .. index)
    t.contains(seen[id], ("03:0%d:00 UTC"):format(index - 1))
    local cores = cpu_seconds(runs()[index]) / 60
    t.near(tonumber(seen[id]:match "([%d.]+) cores"), cores, 0.0002)
  end
end)
