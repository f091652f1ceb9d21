local browser = require "tests.support.browser"
local captures = require "tests.support.captures"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local pod = require "tests.support.pod"
local recordings = require "tests.support.recordings"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local HOSTILE = "</script><img onerror=alert(1) src=x><!--"
local address, recording = recordings.address, recordings.make

local function page_of(arguments, ...)
  local path = t.scratch() .. "/page.html"
  local line = { "report", "-o", path, ... }
  local result = jitprof.run(table.move(arguments, 1, #arguments, #line + 1, line))
  t.equal(result.code, 0, result.stderr)
  return path
end

t.test("the page searches, zooms, sorts and takes a range, and names stay text", function()
  -- Three seconds in `early`, which calls itself, and then one in the hostile name.
  local threads = { "pool-1", "pool-2", "GC Thread#0" }
  local input = recording({ "main", "early", HOSTILE }, threads, function(add)
    for tick = 0, 399 do
      local top = tick < 300 and address(2):rep(2) or address(3)
      add(tick / 100, tick < 300 and tick % 2 + 1 or 3, top .. address(1))
    end
  end)
  local flat = recording({ "alone" }, { "main" }, function(add)
    add(0, 1, address(1))
  end)
  local others = ("const [filtered, flat] = [%q, %q];"):format(
    page_of(input, "--from", "2"),
    page_of(flat)
  )
  local seen = browser.visit(page_of(input), others .. [[
    const tip = async (share, row) => {
      await page.mouse.move(...(await point("#flame canvas", share, 20 * row + 10)));
      return text(".tooltip");
    };
    seen.all = await text("#selected");
    seen.activities = await text("#activities");
    seen.before = await tip(0.1, 2);
    await page.mouse.click(...(await point("#flame canvas", 0.9, 50)));
    seen.zoomed = await tip(0.1, 2);
    await page.keyboard.type("/EARLY");
    await open(page.url());
    seen.restored = await tip(0.1, 2);
    seen.matched = await text("#matched");
    await page.focus("#flame");
    for (const key of ["Escape", "Home", "ArrowDown", "ArrowDown"]) await page.keyboard.press(key);
    seen.by_keys = await text(".tooltip");
    await page.click("#invert");
    seen.inverted = await tip(0.1, 1);

    await open(page.url().split("#")[0]);
    await page.click("#methods-tab");
    seen.methods = await rows("#method-table");
    await page.click("[data-sort=total]");
    seen.by_total = (await rows("#method-table"))[0][2];
    await page.mouse.move(...(await point("#plot", 0.51, 20)));
    await page.mouse.down();
    await page.mouse.move(...(await point("#plot", 0.999, 20)));
    await page.mouse.up();
    seen.range = await text("#selected");
    await page.click("#threads-tab");
    seen.threads = await rows("#thread-table");
    seen.images = (await page.$$("img")).length;

    await open(filtered);
    seen.filtered = await text("#selected");
    await open(flat);
    seen.first_tab = await text(".tabs [aria-pressed=true]");
  ]])
  t.equal(seen.all, "400 samples · 4 s of CPU · 1.00 cores")
  t.contains(seen.activities, "GC 25.0%")
  t.contains(seen.before, "early")
  t.contains(seen.zoomed, HOSTILE)
  t.contains(seen.restored, HOSTILE)
  t.equal(seen.matched, "75.0% matched")
  t.contains(seen.by_keys, "early")
  t.contains(seen.inverted, "early")
  t.equal(seen.methods, {
    { "75.0% 3 s", "75.0% 3 s", "early" },
    { "25.0% 1 s", "25.0% 1 s", HOSTILE },
    { "–", "100.0% 4 s", "main" },
  })
  t.equal(seen.by_total, "main")
  t.contains(seen.range, "200 samples")
  t.equal(seen.threads, {
    { "50.0%", "1 s", "GC Thread#0", "4000002" },
    { "50.0%", "1 s", "pool-N", "▸ 2 threads" },
  })
  t.equal(seen.images, 0)
  t.contains(seen.filtered, "200 samples")
  t.equal(seen.first_tab, "Methods")
end)

t.test("both pages follow a change to dark mode, and fit a phone", function()
  local long = "com.example." .. ("VeryLongName"):rep(20) .. ".run()"
  local input = recording({ "main", long }, { "main" }, function(add)
    for tick = 0, 99 do
      add(tick / 100, 1, address(2) .. address(1))
    end
  end)
  local compared = t.scratch() .. "/diff.html"
  t.equal(jitprof.run({ "diff", input[1], input[1], "-o", compared }).code, 0)
  local seen = browser.visit(compared, ("const report = %q;"):format(page_of(input)) .. [[
    const colours = async (value) => {
      await page.emulateMediaFeatures([{ name: "prefers-color-scheme", value }]);
      return page.evaluate(async () => {
        await new Promise((painted) => requestAnimationFrame(() => requestAnimationFrame(painted)));
        const style = getComputedStyle(document.body);
        const canvas = document.querySelector("#flame canvas");
        const pixel = new OffscreenCanvas(1, 1).getContext("2d");
        pixel.drawImage(canvas, 20 - canvas.width, -30);
        const box = pixel.getImageData(0, 0, 1, 1).data;
        const [paper, ink] = [style.backgroundColor, style.color].map((rgb) => rgb.match(/\d+/g));
        return [paper, ink, box].map(([, green]) => (green > 127 ? "light" : "dark")).join(" ");
      });
    };
    const width = () => page.evaluate(() => document.documentElement.scrollWidth);
    await page.setViewport({ width: 360, height: 740, isMobile: true });
    for (const [name, path] of Object.entries({ diff: page.url(), report })) {
      await open(path);
      seen[name] = [await colours("light"), await colours("dark"), await width()];
    }
    for (const tab of ["methods", "threads"]) {
      await page.click(`#${tab}-tab`);
      seen[tab] = await width();
    }
  ]])
  local expected = { "light dark light", "dark light dark", 360 }
  t.equal(seen, { report = expected, diff = expected, methods = 360, threads = 360 })
end)

t.test("a bundle's page has its samples, counters and container tids", function()
  local started = pod.start { command = { workloads.burn, "--seconds", "60" }, cpu_quota = 50000 }
  local bundle = jitprof.capture { "native", "--pid", started.pid, "-d", 2 }
  started.stop()
  t.contains(bundle.stdout, "report.html")
  captures.expect_sums_hold(bundle)
  local seen = browser.visit(
    bundle.path .. "/report.html",
    [[
    for (const id of ["selected", "track-names"]) seen[id] = await text(`#${id}`);
    await page.click("#threads-tab");
    seen.threads = await rows("#thread-table");
  ]]
  )
  t.equal(tonumber(seen.selected:match "%d+"), captures.perf_sample_count(bundle))
  t.contains(seen["track-names"], "Throttled")
  t.contains(seen["track-names"], "RSS")
  t.equal({ table.unpack(seen.threads[1], 4) }, { tostring(started.pid), "1" })
end)

t.test("a page that cannot be written does not cost the bundle", function()
  local path = t.scratch() .. "/bundle"
  local recipe = captures.recipe(
    ("require('jitprof.fs').make_directory(%q) capture:sample()"):format(path .. "/report.html")
  )
  local result =
    jitprof.run { "run", recipe, "-o", path, "--", workloads.burn, "--cpu-seconds", 0.2 }
  t.contains(result.stderr, "The bundle has no report.html")
  t.lacks(result.stdout, "report.html")
  t.equal({ result.code, jitprof.run({ "verify", path }).code }, { 0, 0 })
end)

t.test("100,000 distinct stacks, 50 deep, make a page of under 5 MB that holds them all", function()
  local methods, addresses = {}, {}
  for index = 1, 20000 do
    methods[index] = ("com.example.part%d.Service%d.handle%d(Request)"):format(
      index % 97,
      index // 9,
      index
    )
    addresses[index] = address(index)
  end
  local by_digit = {}
  for digit = 0, 9 do
    by_digit[tostring(digit)] = table.concat(addresses, "", digit * 8 + 1, digit * 8 + 8)
  end
  math.randomseed(1)
  -- Each digit of the stack's number picks 8 frames, and 10 more are a random walk.
  local path = page_of(recording(methods, { "main" }, function(add)
    for number = 0, 99999 do
      local chain, method = {}, math.random(#methods)
      for depth = 10, 1, -1 do
        method = (method * 31 + math.random(4)) % #methods + 1
        chain[depth] = addresses[method]
      end
      chain[11] = ("%05d"):format(number):reverse():gsub(".", by_digit)
      add(number / 100, 1, table.concat(chain))
    end
  end))
  t.at_most(fs.stat(path).size, 5000000)
  local seen = browser.visit(
    path,
    [[
    await page.mouse.click(...(await point("#flame canvas", 0.55, 50)));
    await page.mouse.move(...(await point("#flame canvas", 0.01, 70)));
    seen.tip = await text(".tooltip");
    seen.all = await text("#selected");
  ]]
  )
  t.contains(seen.all, "100,000 samples")
  t.contains(seen.tip, "10.0%")
end)
