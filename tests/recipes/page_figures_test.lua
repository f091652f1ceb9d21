-- The page's ranges, units and breakdown, against the command line's figures for the same samples.
local browser = require "tests.support.browser"
local java = require "tests.support.java"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local pages = require "tests.support.pages"
local recordings = require "tests.support.recordings"
local segments = require "tests.support.segments"
local system = require "jitprof.system"
local t = require "tests.support.check"
local units = require "jitprof.units"
local workloads = require "tests.support.workloads"

local SCALES = { ms = 1e6, s = 1e9, B = 1, KiB = 1 << 10, MiB = 1 << 20, GiB = 1 << 30 }

local STEPS = [[
  const drag = async (from, to) => {
    await page.mouse.move(...(await point("#plot", from, 20)));
    await page.mouse.down();
    await page.mouse.move(...(await point("#plot", to, 20)));
    await page.mouse.up();
  };
  const card = async () => ({
    selected: await text("#selected"),
    chips: await page.$$eval("#filters .chip", (chips) => chips.map((chip) => chip.textContent)),
    parts: await text("#activities"),
    tracks: await text("#track-names"),
    ticks: await page.$$eval("#axis span", (ticks) => ticks.map((tick) => tick.textContent)),
  });
]]

local function reported(path, ...)
  local result = jitprof.run { "report", path, "--format", "json", ... }
  t.equal(result.code, 0, result.stderr)
  return json.decode(result.stdout)
end

-- The page gives the count exactly, and the amount to two digits or more.
local function expect_figures(card, report, weight)
  local count, amount, unit = card.selected:gsub(",", ""):match "^(%d+) %a+ · ([%d.]+) (%a+)"
  if not weight then
    t.equal(tonumber(count), report.samples.count, card.selected)
  end
  weight = weight or report.samples.weight
  local rounding = unit:find "B" and 0.05 * SCALES[unit] or 0
  t.near(amount * SCALES[unit], weight, 0.0051 * weight + rounding, card.selected)
end

local function in_range(bundle, card, ...)
  local from, to = card.chips[1]:match "^([%d.]+) to ([%d.]+) s"
  return reported(bundle.path, "--from", from, "--to", to, ...)
end

local function by_class(report)
  local weights = { idle = 0 }
  for _, site in ipairs(report.waits) do
    weights[site.wait] = (weights[site.wait] or 0) + site.weight
  end
  return weights
end

local function share_of(card, label)
  return tonumber(("\n" .. card.parts):match("%s" .. label .. "%s+<?([%d.]+)%%"))
end

-- The breakdown has the share of the heaviest lock or class.
local function expect_part(card, report, mark)
  local label, most = nil, 0
  for _, row in ipairs(report.functions) do
    local name = row.name:match("^%[" .. mark .. " (.*)%]$")
    if name and row.total_weight > most then
      label, most = name:gsub("%p", "%%%0"), row.total_weight
    end
  end
  t.near(share_of(card, t.truthy(label)), 100 * most / report.samples.weight, 0.1, card.parts)
end

browser.test("a range of waits has the command line's figures, by class of wait", function(visit)
  local bundle = pages.off_cpu()
  local seen = visit(bundle.page, STEPS .. [[
    seen.whole = await card();
    await drag(0.3, 0.6);
    seen.busy = await card();
    await page.click("#idle");
    seen.middle = await card();
    await drag(0.8, 1.01);
    seen.last = await card();
    await page.click("#part-sleep");
    seen.asleep = await card();
  ]])
  local whole = reported(bundle.path)
  local classes = by_class(whole)
  local held_up = whole.samples.weight - classes.idle
  expect_figures(seen.whole, whole, held_up)
  for class, label in pairs { lock = "Lock", sleep = "Sleep", socket = "Socket" } do
    t.near(share_of(seen.whole, label), 100 * classes[class] / held_up, 0.1, label)
  end
  t.lacks(seen.whole.parts, "GC")
  t.lacks(seen.whole.parts, "Runtime")

  local middle = in_range(bundle, seen.middle)
  expect_figures(seen.middle, middle)
  expect_figures(seen.busy, middle, middle.samples.weight - by_class(middle).idle)
  expect_figures(seen.last, in_range(bundle, seen.last))
  expect_figures(seen.asleep, in_range(bundle, seen.asleep, "--wait", "sleep"))
end)

browser.test("a thread that sleeps throughout is blocked for all of any range", function(visit)
  local bundle = pages.off_cpu()
  local sleeper = reported(bundle.path, "--thread", "Signal Dispatch*").threads[1]
  local seen = visit(("%s#thread=tid:%d"):format(bundle.page, sleeper.tid), STEPS .. [[
    await drag(0.4, 0.5);
    seen.card = await card();
    await page.mouse.move(...(await point("#plot", 0.45, 20)));
    seen.readout = await text("#readout");
  ]])
  expect_figures(seen.card, in_range(bundle, seen.card, "--thread", sleeper.tid))
  t.contains(seen.card.selected, "· 1.00 threads")
  t.contains(seen.readout, "Idle 1.00 threads")
end)

local waiting = t.once(function()
  local running, bundles = workloads.start(java.command(17, "Locks")), {}
  for _, recipe in ipairs { "wall", "locks" } do
    bundles[recipe] = jitprof.capture_lines(15, running, { recipe, "--pid", running.pid })
  end
  running.stop()
  return bundles
end)

browser.test("wall-clock and lock profiles are in seconds and threads", function(visit)
  local wall, locks = waiting().wall, waiting().locks
  local seen = visit(wall.path .. "/report.html#idle=1", STEPS .. ([[
    await drag(0.4, 0.9);
    seen.wall = await card();
    await open(%q);
    seen.locks = await card();
  ]]):format(locks.path .. "/report.html"))
  local part = in_range(wall, seen.wall)
  expect_figures(seen.wall, part)
  t.near(share_of(seen.wall, "Idle"), 100 * by_class(part).idle / part.samples.weight, 0.1)
  expect_figures(seen.locks, reported(locks.path))
  expect_part(seen.locks, reported(locks.path), "lock")
  for _, card in pairs(seen) do
    t.truthy(card.tracks:find "^[%a ]+%s+peak <?[%d.]+ threads", card.tracks)
  end
end)

local allocating = t.once(function()
  t.need(system.uid() == 0, "root, to open uprobes")
  local running = workloads.start(java.command(17, "-Xmx64m Allocates paced"))
  local bundle = jitprof.capture_lines(40, running, { "alloc", "--pid", running.pid })
  running.stop()
  return bundle
end)

browser.test("an allocation profile is in bytes", function(visit)
  local bundle = allocating()
  local seen = visit(bundle.path .. "/report.html", STEPS .. "seen.card = await card();")
  expect_figures(seen.card, reported(bundle.path))
  expect_part(seen.card, reported(bundle.path), "new")
  t.truthy(seen.card.selected:find "iB allocated · [%d.]+ %a+/s$", seen.card.selected)
  t.truthy(seen.card.tracks:find "^Allocated%s+peak [%d.]+ %a+/s", seen.card.tracks)
end)

-- One real capture stands for the minutes from 22:07, 22:09 and 04:30 the next day, in Tokyo.
local store = t.once(function()
  local burn = workloads.start { workloads.burn, "--seconds", "600" }
  local model = segments.read(jitprof.sample(300, { "native", "--pid", burn.pid }).path)
  burn.stop()
  local path, page = t.scratch(), t.scratch() .. "/page.html"
  for _, time in ipairs { "13:07", "13:09", "19:30" } do
    segments.put(path, model, units.parse_time(("2025-03-01T%s:00Z"):format(time)))
  end
  local result = jitprof.run({ "report", path, "-o", page }, { env = { TZ = "JST-9" } })
  t.equal(result.code, 0, result.stderr)
  return { path = path, page = page }
end)

browser.test("a store's timeline has clock times and gaps, and zooms into a range", function(visit)
  local seen = visit(store().page, STEPS .. [[
    seen.whole = await card();
    await page.mouse.move(...(await point("#plot", 0.5, 20)));
    seen.gap = await text("#readout");
    await drag(0.001, 0.015);
    await page.click("#zoom-time");
    seen.zoomed = await card();
    await page.focus("#plot");
    await page.keyboard.press("ArrowRight");
    seen.first = await card();
    await page.keyboard.press("Escape");
    await page.keyboard.press("Escape");
    seen.again = await card();
  ]])
  expect_figures(seen.whole, reported(store().path))
  t.contains(table.concat(seen.whole.ticks, " "), "23:00 2025-03-02 01:00")
  t.contains(seen.gap, "2025-03-01 22:10:00 to 2025-03-02 04:30:00 JST")
  t.equal(seen.zoomed.chips, { "2025-03-01 22:07:00 to 22:14:00 JST ×" })
  t.contains(table.concat(seen.zoomed.ticks, " "), "22:08 22:09")
  for card, to in pairs { [seen.zoomed] = "13:14:00", [seen.first] = "13:07:30" } do
    local times = { "--from", "2025-03-01T13:07:00Z", "--to", ("2025-03-01T%sZ"):format(to) }
    expect_figures(card, reported(store().path, table.unpack(times)))
  end
  t.equal(seen.again, seen.whole)
end)

browser.test("a short part of a long recording has a fine timeline of its own", function(visit)
  local input = recordings.make({ "work" }, { "main" }, function(add)
    for tick = 0, 99999 do
      add(tick / 20, 1, recordings.address(1))
    end
  end)
  local page = pages.write("report", "--from", 4000, "--to", 4002, table.unpack(input))
  local seen = visit(page, STEPS .. "await drag(0.26, 0.49); seen.card = await card();")
  t.equal(seen.card.chips[2], "4000.5 to 4001 s ×")
  t.equal(seen.card.selected, "10 samples · 100 ms of CPU · 0.20 cores")
end)
