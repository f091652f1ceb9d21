-- Moving about in the report: history, zoom, search, patterns, touch and keys.
local browser = require "tests.support.browser"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local pages = require "tests.support.pages"
local recordings = require "tests.support.recordings"
local t = require "tests.support.check"

local HELPERS = [[
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  const hash = () => page.evaluate(() => location.hash.slice(1));
  const focused = () => page.$eval("body", () => document.activeElement.id || "BODY");
  // The listener comes after the page's own, so the page has been drawn by then.
  const travel = (go, where) => page.evaluate((go, where) => new Promise((done) => {
    addEventListener("hashchange", () => done(), { once: true });
    if (go) history.go(go);
    else location.hash = where;
  }), go, where);
  const choose = async (key, value) => {
    const state = new URLSearchParams(await hash());
    state.set(key, value);
    await travel(0, `${state}`);
  };
  const search = (words) => page.$eval("#search", (box, words) => {
    box.value = words;
    box.dispatchEvent(new Event("input"));
  }, words);
  // The name and the share in the tooltip.
  const told = async () => {
    const tip = await text(".tooltip");
    return [await text(".tooltip b"), /([<\d.]+%) · /.exec(tip)[1] ];
  };
  // The keys start from the box that fills the width.
  const zoomed = async () => {
    await page.evaluate(() => document.activeElement.blur());
    await press("f");
    return told();
  };
]]

local function report(input, ...)
  local line = { "report", "--format", "json", "--limit", "0", ... }
  local result = jitprof.run(table.move(input, 1, #input, #line + 1, line))
  t.equal(result.code, 0, result.stderr)
  return assert(json.decode(result.stdout))
end

local function expect_share(shown, part, whole)
  t.at_most(math.abs(tonumber(shown:match "[%d.]+") - 100 * part / whole), 0.0501)
end

browser.test("Back undoes each step, and keys reach everything and keep the focus", function(visit)
  local bundle = pages.dotnet()
  local seen = visit(bundle.page, HELPERS .. [[
    const look = async () => [
      await page.$eval("#search", (box) => box.value),
      await page.$$eval("main [aria-pressed=true]", (all) => all.map(({ id }) => id).join()),
      await page.$eval("#unzoom", (button) => button.hidden),
    ].join(" ");
    seen.forth = [await look()];
    seen.focus = [];
    for (const keys of ["/Work.Spin", "\n", ["ArrowDown", "i"], "a", "m"]) {
      await press(...keys);
      seen.forth.push(await look());
      seen.focus.push(await focused());
    }
    seen.back = [await look()];
    for (let step = 0; step < 5; step++) {
      await travel(-1);
      seen.back.unshift(await look());
      if ((await focused()) === "BODY") seen.lost = step;
    }
    await travel(1);
    seen.matched = await text("#matched");

    await press("/", "Enter", "ArrowDown", "c");
    seen.callers = [await text("#method-label"), await focused()];
    await press("f");
    await page.focus("#unzoom");
    await press("Enter");
    seen.after_reset = [await focused(), (await told())[0] ];

    await open((await address()).split("#")[0]);
    seen.tabs = 0;
    while ((await focused()) !== "flame" && seen.tabs++ < 50) await press("Tab");
  ]])
  t.equal(seen.forth, {
    " flame-tab true",
    "Work.Spin flame-tab true",
    "Work.Spin flame-tab false",
    "Work.Spin flame-tab,invert false",
    "Work.Spin flame-tab,own,invert false",
    "Work.Spin methods-tab,own,invert false",
  })
  t.equal(seen.back, seen.forth)
  t.equal(seen.focus, { "search", "search", "flame", "flame", "method-table" })
  t.equal(seen.lost, nil)
  local whole = report({ bundle.path }).samples.weight
  expect_share(seen.matched, report({ bundle.path }, "--focus", "Work.Spin").samples.weight, whole)
  t.contains(seen.callers[1], "Spin")
  t.lacks(seen.callers[2], "BODY")
  t.equal(seen.after_reset[1], "flame")
  t.at_most(seen.tabs, 20)
end)

browser.test("a real zoom survives a link, inverting and hiding libraries", function(visit)
  local bundle = pages.dotnet()
  local seen = visit(bundle.page, HELPERS .. [[
    await press(..."/Work.Spin\n");
    await open(await address());
    seen.linked = await zoomed();
    await press("Home", "ArrowDown");
    seen.outermost = (await told())[0];
    await press("a");
    seen.own = await zoomed();
    await press("Home", "ArrowDown");
    seen.own_outermost = (await told())[0];
    await search("start_thr*");
    seen.hidden = await text("#matched");
    await press("a", "i");
    seen.libraries = await text("#matched");
    seen.inverted = await zoomed();
    await press("i");
    seen.again = await zoomed();
  ]])
  t.contains(seen.linked[1], "Work.Spin")
  t.lacks(seen.outermost, "Names.")
  t.equal(seen.own[1], seen.linked[1])
  t.equal(seen.own_outermost:match "^%a+", "Names")
  t.lacks(seen.hidden, "%")
  local libraries = report({ bundle.path }, "--focus", "start_thr*").samples.weight
  expect_share(seen.libraries, libraries, report({ bundle.path }).samples.weight)
  t.contains(seen.inverted[1], "Spin")
  t.equal(seen.inverted[2], seen.linked[2])
  t.equal(seen.again, seen.linked)
end)

browser.test("on a phone a tap tells a box's name and share, and a second zooms", function(visit)
  local bundle = pages.dotnet()
  local seen = visit(bundle.page, HELPERS .. [[
    await page.click("#invert");
    await page.$eval("#flame", (graph) => graph.scrollIntoView());
    const tap = async (where, until) => {
      await painted();
      const [x, y] = (await where()).map(Math.round);
      // Firefox refuses the size and the angle that Puppeteer gives a finger.
      const actions = [
        { type: "pointerMove", x, y },
        { type: "pointerDown", button: 0 },
        { type: "pointerUp", button: 0 },
      ];
      const finger = { type: "pointer", id: "tip", parameters: { pointerType: "touch" }, actions };
      const firefox = page.mainFrame().browsingContext;
      await (firefox ? firefox.performActions([finger]) : page.touchscreen.tap(x, y));
      await waitUntil(until);
    };
    const leaf = () => point("#flame canvas", 0.02, 30);
    const isTold = () => !document.querySelector(".tooltip").hidden;
    await tap(leaf, isTold);
    seen.told = await told();
    seen.untouched = await hash();
    seen.fits = await page.$eval(".tooltip", (tip) => {
      const { left, top, right, bottom } = tip.getBoundingClientRect();
      return left >= 0 && top >= 0 && right <= innerWidth && bottom <= innerHeight;
    });
    await tap(leaf, () => location.hash.includes("zoom="));
    await tap(leaf, isTold);
    seen.zoomed = await told();
    const callers = () => point(".tooltip button:nth-child(2)", 0.5, 15);
    await tap(callers, () => location.hash.includes("method="));
    seen.callers = await text("#method-label");
  ]], { width = 390, height = 800, touch = true })
  local whole = report { bundle.path }
  t.equal(seen.told[1], whole.functions[1].name)
  expect_share(seen.told[2], whole.functions[1].self_weight, whole.samples.weight)
  t.equal({ seen.untouched, seen.fits, seen.zoomed }, { "inverted=1", true, seen.told })
  t.contains(seen.callers, "Spin")
end)

-- Thread `web` has 60% in `filler`, and 30% in `price` below 80 frames of a library. After those,
-- `batch` has 9.98% in `price` by another way, and 0.02% in `needle`, half of it below `price`.
local shop = t.once(function()
  local names =
    { "main", "filler", "serve", "java.util.Deep.call", "price", "hash", "cron", "needle" }
  local function stack(...)
    local chain = ""
    for _, method in ipairs { ... } do
      chain = recordings.address(method):rep(method == 4 and 80 or 1) .. chain
    end
    return chain
  end
  local input = recordings.make(names, { "web", "batch" }, function(add)
    add(0, 1, stack(1, 2), 600000000)
    add(1, 1, stack(1, 3, 4, 5), 100000000)
    add(2, 1, stack(1, 3, 4, 5, 6), 200000000)
    add(3, 2, stack(1, 7, 5), 99800000)
    add(4, 2, stack(1, 7, 5, 8), 100000)
    add(4, 2, stack(1, 7, 8), 100000)
  end)
  return pages.write("report", table.unpack(input))
end)

browser.test("a deep zoom is in sight, and stays on its function", function(visit)
  local seen = visit(shop(), HELPERS .. [[
    await press(..."/price\n", "Escape");
    const link = await address();
    await open(link);
    const y = await page.$eval("#flame", (graph) => {
      const { top, bottom } = graph.getBoundingClientRect();
      const y = top + 83.5 * 20 - graph.scrollTop;
      return y > Math.max(0, top) && y < Math.min(innerHeight, bottom) && y;
    });
    await page.mouse.move(600, y);
    seen.linked = await told();
    await page.mouse.move(0, 0);

    await press("i");
    seen.inverted = [await zoomed()];
    await press("ArrowDown");
    seen.inverted.push(await told());
    await press("Enter", "i");
    seen.both = await zoomed();
    for (const [key, value] of [ ["thread", "name:batch"], ["range", "2-3"], ["range", "0-0.5"] ]) {
      await travel(0, link.split("#")[1]);
      await choose(key, value);
      seen[value] = [...(await zoomed()), await text("#zoom-note")];
    }
    await travel(-1);
    seen.back = await zoomed();

    await travel(0, "own=1");
    await press(..."/hash\n", "Escape", "ArrowUp", "ArrowUp");
    seen.own = await told();
    await press("a");
    seen.unhidden = await zoomed();
    await travel(0, "zoom=x.99999&within=-5..&inverted=1");
    seen.nonsense = await zoomed();
  ]], { height = 600 })
  local price = { "price", "30.0%" }
  t.equal(seen.linked, price)
  t.equal(seen.inverted, { { "all in price", "30.0%" }, { "hash", "20.0%" } })
  t.equal(seen.both, { "price", "20.0%" })
  t.equal(seen["name:batch"], { "price", "99.9%", "" })
  t.equal(seen["2-3"], { "price", "100.0%", "" })
  t.equal(seen["0-0.5"][1], "main")
  t.contains(seen["0-0.5"][3], "price")
  t.equal(seen.back, price)
  t.equal(seen.own, { "serve", "30.0%" })
  t.equal(seen.unhidden, { "hash", "20.0%" })
  t.equal(seen.nonsense, { "all", "100.0%" })
end)

browser.test("a search shows narrow matches and those outside the zoom, and steps", function(visit)
  local seen = visit(shop(), HELPERS .. [[
    // The rows in which the canvas has this colour, at half their height.
    const rowsWith = (name) => page.$eval("#flame canvas", (canvas, name) => {
      const pen = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
      pen.fillStyle = getComputedStyle(canvas).getPropertyValue(name);
      pen.fillRect(0, 0, 1, 1);
      pen.drawImage(canvas, 0, 1);
      const { data } = pen.getImageData(0, 0, canvas.width, canvas.height);
      const pixels = new Uint32Array(data.buffer);
      const line = (y) => pixels.subarray(y * canvas.width, (y + 1) * canvas.width);
      return [0, 1, 2, 3, 4, 5].filter((row) => line(20 * row + 11).includes(pixels[0])).join();
    }, name);
    await search("needle");
    seen.narrow = [await text("#matched"), await text("#places"), await rowsWith("--match-mark")];
    await search("price");
    await page.mouse.click(...(await point("#flame canvas", 0.1, 50)));
    await page.mouse.move(0, 0);
    seen.outside = [await text("#places"), await rowsWith("--match")];
    seen.steps = [];
    for (const step of ["next", "next", "next", "previous"]) {
      await page.click(`#${step}-match`);
      seen.steps.push(`${await text("#places")} ${(await zoomed()).join(" ")}`);
    }
    await press("i", "n");
    seen.inverted = [await text("#places"), ...(await zoomed())];
  ]])
  t.equal(seen.narrow, { "<0.1% matched", "2 places", "3,4" })
  t.equal(seen.outside, { "2 places, 40.0% outside the zoom", "1" })
  local first, second = "1 of 2 price 30.0%", "2 of 2 price 10.0%"
  t.equal(seen.steps, { first, second, first, second })
  t.equal(seen.inverted, { "1 of 3", "price", "20.0%" })
end)

local FUNCTIONS = {
  "shop.Cart.price(Item)",
  "shop.Cart.unitPrice(int)",
  "shop.Cart.priceAll()",
  "main.(*Server).run",
  "total /srv/cart.js:12",
  "std::map<a::b, c>::find(a::b const&) const",
  "shop.Café.brew()",
}
local THREADS = { "worker-1", "worker-2", "worker-io", "Worker-3", "my-worker-1", "a.b", "wörker" }
-- Each has a pattern, and the numbers of the names that it matches.
local CASES = {
  functions = {
    { "*price*", "13" },
    { "*Price*", "2" },
    { "price*", "13" },
    { "price", "1" },
    { "Cart.*", "123" },
    { "art.*", "" },
    { "*.price", "1" },
    { "pric?", "1" },
    { "*(int)", "2" },
    { "(*Server).run", "4" },
    { "cart.js", "5" },
    { "*:12", "5" },
    { "find", "6" },
    { "b, c>*", "" },
    { "Caf??.brew", "7" },
    { "Caf?.brew", "" },
    { "*", "1234567" },
  },
  threads = {
    { "worker-*", "123" },
    { "worker-?", "12" },
    { "*worker-1", "15" },
    { "?orker-*", "1234" },
    { "worker", "" },
    { "b", "" },
    { "w??rker", "7" },
    { "4000001", "2" },
  },
}

-- Thread N runs function N, for 2^N ms, so a share tells which of them were matched.
local named = t.once(function()
  return recordings.make(FUNCTIONS, THREADS, function(add)
    for index in ipairs(FUNCTIONS) do
      add(index, index, recordings.address(index), (1 << index) * 1000000)
    end
  end)
end)

local function milliseconds_of(numbers)
  local sum = 0
  for digit in numbers:gmatch "." do
    sum = sum + (1 << tonumber(digit))
  end
  return sum
end

t.test("the command line's patterns match as the table says", function()
  for subject, flag in pairs { functions = "--focus", threads = "--thread" } do
    for _, case in ipairs(CASES[subject]) do
      local weight = report(named(), flag, case[1]).samples.weight
      t.equal(weight, milliseconds_of(case[2]) * 1000000, case[1])
    end
  end
end)

browser.test("the page's patterns match as the table says", function(visit)
  local cases = ("const cases = %s;"):format(json.encode(CASES))
  local seen = visit(pages.write("report", table.unpack(named())), HELPERS .. cases .. [[
    // Only quotes make a pattern of plain words.
    const typed = (pattern) => (/[*?]|^\d+$/.test(pattern) ? pattern : `'${pattern}'`);
    [seen.functions, seen.threads] = [ [], [] ];
    for (const [pattern] of cases.functions) {
      await search(typed(pattern));
      seen.functions.push(/([\d.]+)%/.exec(await text("#matched"))?.[1] ?? "0");
    }
    await search("PRICE");
    seen.plain = await text("#matched");
    for (const [pattern] of cases.threads) {
      await search(typed(pattern));
      const isOffered = await page.evaluate(() => {
        const button = document.querySelector("#choose-threads");
        button?.click();
        return Boolean(button);
      });
      seen.threads.push(isOffered ? /(\d+) ms/.exec(await text("#selected"))[1] : "0");
    }
  ]])
  local whole = milliseconds_of "1234567"
  for index, case in ipairs(CASES.functions) do
    local share = ("%.1f"):format(100 * milliseconds_of(case[2]) / whole)
    t.equal(tonumber(seen.functions[index]), tonumber(share), case[1])
  end
  for index, case in ipairs(CASES.threads) do
    t.equal(tonumber(seen.threads[index]), milliseconds_of(case[2]), case[1])
  end
  expect_share(seen.plain, milliseconds_of "123", whole)
end)
