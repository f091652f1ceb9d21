-- The page's table of methods, its callers and callees, and the labels of names.
local browser = require "tests.support.browser"
local command = require "jitprof.command"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local pages = require "tests.support.pages"
local recordings = require "tests.support.recordings"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local PHONE = { width = 390, height = 780 }

-- listed(table) gives each row's label, whole name and shares, and panel() all that is beside it.
local HELPERS = [[
  const listed = (table) =>
    page.$$eval(`${table} tbody tr`, (rows) => rows.map((row) => ({
      label: (row.querySelector(".name span") ?? row.lastChild).firstChild.textContent,
      name: row.querySelector("[title]")?.title ?? "",
      shares: [...row.querySelectorAll(".number")].map((cell) => parseFloat(cell.textContent) || 0),
    })));
  const showAll = async (table) => {
    const more = `${table} tfoot tr`;
    while (await page.$(more)) await page.$eval(more, (row) => row.click());
  };
  const choose = (label) => page.$$eval("#method-table .name span", (cells, label) => {
    cells.find((cell) => cell.firstChild.textContent === label).click();
  }, label);
  const figures = async () => (await text("#method-figures")).replace(/\s+/g, " ");
  const panel = async () => ({
    label: await text("#method-label"),
    figures: await figures(),
    callers: await rows("#callers"),
    callees: await rows("#callees"),
  });
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  const focused = () => page.evaluate(() => document.activeElement.id);
]]

local function output(argv)
  local result = command.run(argv, { timeout = 120 })
  t.equal(result.code, 0, result.stderr)
  return result.stdout
end

local function report(bundle, ...)
  local result = jitprof.run { "report", bundle.path, ... }
  t.equal(result.code, 0, result.stderr)
  return result.stdout
end

local function label_set(rows)
  local labels = {}
  for _, row in ipairs(rows) do
    t.equal(labels[row.label], nil, row.label .. " is the label of one row")
    labels[row.label] = row
  end
  return labels
end

local function expect_labels(labels, expected)
  for _, label in ipairs(expected) do
    t.truthy(labels[label], label .. " in " .. json.encode(labels))
  end
end

local rivals = t.once(function()
  local program = t.scratch() .. "/rivals"
  output { workloads.program "g++", "-O0", "-o", program, "tests/workloads/rivals.cc" }
  local running = workloads.start { program }
  local bundle = jitprof.sample(800, { "native", "--pid", running.pid })
  running.stop()
  return bundle
end)

-- Two seconds in `walk`, which calls itself directly and through `visit`, and then two in `rest`.
local recursion = t.once(function()
  local main, walk, visit, hash, rest = 1, 2, 3, 4, 5
  local stacks = {
    { 80, { main, walk, walk, walk, hash } },
    { 50, { main, walk, visit, walk } },
    { 40, { main, walk, visit, walk, visit } },
    { 30, { walk } },
    { 200, { main, rest } },
  }
  local names = { "main", "walk", "visit", "hash", "rest" }
  local input = recordings.make(names, { "main" }, function(add)
    local tick = 0
    for _, stack in ipairs(stacks) do
      local chain = ""
      for _, method in ipairs(stack[2]) do
        chain = recordings.address(method) .. chain
      end
      for _ = 1, stack[1] do
        add(tick / 100, 1, chain)
        tick = tick + 1
      end
    end
  end)
  return pages.write("report", table.unpack(input))
end)

browser.test("the panel adds up, keeps its method, and is two keys away", function(visit)
  local seen = visit(recursion(), HELPERS .. [[
    await page.click("#methods-tab");
    seen.methods = await rows("#method-table");
    seen.first = await text("#method-label");
    await page.focus("#method-table");
    await press("ArrowDown", "ArrowRight");
    seen.walk = await panel();
    seen.note = await text("#method-notes");
    seen.focus = [await focused()];
    await press("Tab");
    seen.focus.push(await focused());
    await press("ArrowDown", "Enter");
    seen.callee = await text("#method-label");
    seen.plain_note = await text("#method-notes");
    seen.focus.push(await focused());
    await press("ArrowLeft", "Home", "ArrowUp", "ArrowRight", "Enter");
    seen.focus.push(await focused());
    seen.by_total = (await listed("#method-table")).map(({ label }) => label);
    await press("Enter");
    seen.reversed = (await listed("#method-table"))[0].label;

    await choose("walk");
    await open(`${await address()}&range=2-4`);
    seen.excluded = [await text("#method-label"), await figures(), await text("#neighbours")];
    await page.keyboard.type("/rest");
    seen.searched = await text("#method-label");
    await page.keyboard.type("x");
    seen.nothing = await text("#methods-panel");
  ]])
  t.equal(seen.methods, {
    { "50.0% 2 s", "50.0% 2 s", "rest" },
    { "20.0% 800 ms", "50.0% 2 s", "walk" },
    { "20.0% 800 ms", "20.0% 800 ms", "hash" },
    { "10.0% 400 ms", "22.5% 900 ms", "visit" },
    { "–", "92.5% 3.7 s", "main" },
  })
  t.equal(seen.first, "rest")
  t.equal(seen.walk, {
    label = "walk",
    figures = "Total 50.0% 2 s Self 20.0% 800 ms",
    callers = {
      { "22.5% 900 ms", "visit" },
      { "20.0% 800 ms", "main" },
      { "7.5% 300 ms", "No caller was recorded" },
    },
    callees = {
      { "20.0% 800 ms", "Its own code" },
      { "20.0% 800 ms", "hash" },
      { "10.0% 400 ms", "visit" },
    },
  })
  t.contains(seen.note, "recursive")
  t.equal({ seen.callee, seen.plain_note }, { "hash", "" })
  t.equal(seen.focus, { "callers", "callees", "callers", "method-table" })
  t.equal(seen.by_total, { "main", "rest", "walk", "visit", "hash" })
  t.equal(seen.reversed, "hash")
  t.equal(seen.excluded[1], "walk")
  t.contains(seen.excluded[2], "no samples")
  t.lacks(seen.excluded[3], "%")
  t.equal(seen.searched, "rest")
  t.lacks(seen.nothing, "rest")
end)

-- The first level of the command line's tree, with the function's own row under "".
local function command_line_side(bundle, flag, name)
  local calls, shares = json.decode(report(bundle, flag, name, "--format", "json")).calls, {}
  for _, node in ipairs(calls) do
    if node.depth == 1 then
      shares[node.name] = 100 * node.share
    end
  end
  if calls[1].own_weight > 0 then
    shares[""] = 100 * calls[1].share * calls[1].own_weight / calls[1].weight
  end
  return shares, 100 * calls[1].share
end

-- The page rounds to a tenth of a point, and "<0.1%" is read as 0.
local ROUNDING = 0.051

browser.test("C++ rivals are told apart, and their calls are the command line's", function(visit)
  local bundle = rivals()
  local seen = visit(bundle.path .. "/report.html", HELPERS .. [[
    await page.evaluate(() => {
      const pen = CanvasRenderingContext2D.prototype;
      const { fillText } = pen;
      window.boxes = {};
      pen.fillText = function (label, ...place) {
        window.boxes[label] = true;
        fillText.call(this, label, ...place);
      };
    });
    await page.click("#methods-tab");
    await showAll("#method-table");
    seen.methods = await listed("#method-table");
    seen.sides = {};
    const deep = "Executor<map, true>";
    for (const label of [`${deep}::visit`, `${deep}::descend`, "detail::spin"]) {
      await choose(label);
      for (const table of ["#callers", "#callees"]) await showAll(table);
      seen.sides[label] = { callers: await listed("#callers"), callees: await listed("#callees") };
    }
    await page.click("#flame-tab");
    await painted();
    seen.boxes = Object.keys(await page.evaluate(() => window.boxes));
  ]], { width = 2400 })
  local labels = label_set(seen.methods)
  expect_labels(labels, {
    "detail::price(map const&, int)",
    "detail::price(map const&, double)",
    "detail::price(map const&, char const*)",
    "Executor<map, false>::visit",
    "detail::serve::{lambda#1}",
    "detail::serve::{lambda#2}",
  })
  -- A box's width follows its share, and so does its label. Each keeps these words.
  local boxes = table.concat(seen.boxes, "\n")
  for _, pattern in ipairs {
    "price[^\n]*int",
    "price[^\n]*double",
    "true[^\n]*visit",
    "false[^\n]*visit",
    "#1",
    "#2",
  } do
    t.truthy(boxes:find(pattern), pattern .. " in " .. boxes)
  end

  for label, sides in pairs(seen.sides) do
    for side, rows in pairs(sides) do
      local expected, total = command_line_side(bundle, "--" .. side, labels[label].name)
      t.near(labels[label].shares[2], total, ROUNDING, label)
      local sum = 0
      for _, row in ipairs(rows) do
        t.near(row.shares[1], t.truthy(expected[row.name], row.name), ROUNDING, row.name)
        sum, expected[row.name] = sum + row.shares[1], nil
      end
      t.equal(expected, {}, "the " .. side .. " that the page lacks")
      t.near(sum, total, ROUNDING * #rows, "the sum of the " .. side)
    end
  end
end)

browser.test("a method that blocks has the terminal's time, without idle threads", function(visit)
  local bundle = pages.off_cpu()
  local RUN = "java.lang.Thread.run()"
  local function in_terminal(...)
    local line = "([%d.]+)%% +([%d.]+)  " .. RUN:gsub("%p", "%%%0")
    local share, seconds = report(bundle, "--limit", 0, ...):match(line)
    return { tonumber(share), tonumber(seconds) }
  end
  local expected = in_terminal("--by", "total")
  t.equal(in_terminal("--callees", RUN), expected)
  t.equal(in_terminal("--callers", RUN), expected)
  t.truthy(in_terminal("--callees", RUN, "--idle")[2] > expected[2], "some of its threads are idle")
  t.contains(report(bundle, "--callers", "CleanerImpl.run"), RUN)

  local seen = visit(bundle.page, HELPERS .. [[
    await page.click("#methods-tab");
    await page.keyboard.type("/java.lang.Thread.run()");
    seen.row = (await rows("#method-table"))[0];
  ]])
  local share, amount, unit = seen.row[2]:match "^([%d.]+)%% ([%d.]+) (%a+)$"
  t.near(tonumber(share), expected[1], 2 * ROUNDING)
  t.near(tonumber(amount) / (unit == "ms" and 1000 or 1), expected[2], 0.006 * expected[2] + 0.001)
end)

browser.test("on a phone, .NET's overloads, times and callers can be read", function(visit)
  local seen = visit(pages.dotnet().page, HELPERS .. [[
    const isOnScreen = (selector) => page.$eval(selector, (found) => {
      const { x, y, width, height, right, bottom } = found.getBoundingClientRect();
      const top = document.elementFromPoint(x + width / 2, y + height / 2);
      const fits = x >= 0 && y >= 0 && right <= innerWidth && bottom <= innerHeight;
      return fits && found.contains(top);
    });
    await page.click("#methods-tab");
    await showAll("#method-table");
    seen.methods = await listed("#method-table");
    await page.$eval("#method-table", (table) => table.parentElement.scrollIntoView());
    const cells = "#method-table tbody tr:first-child td";
    seen.times = [];
    for (const at of [1, 2]) seen.times.push(await isOnScreen(`${cells}:nth-child(${at}) span`));
    await page.click(`${cells}.name`);
    seen.name = await text("#method-name");
    seen.panel = [await isOnScreen("#method-figures"), await isOnScreen("#callers tbody tr")];
    seen.width = await page.evaluate(() => document.documentElement.scrollWidth);
    await page.click("#close-neighbours");
    seen.closed = !(await isOnScreen("#method-label"));
  ]], PHONE)
  expect_labels(label_set(seen.methods), {
    "Overloads.Add(int)",
    "Overloads.Add(string, double)",
    "Overloads.Add(Dictionary, Nullable)",
    "Box<int>.Put",
    "Box<Point>.Put",
    "Program.Round.lambda#0",
  })
  t.equal({ seen.times, seen.panel, seen.closed }, { { true, true }, { true, true }, true })
  t.contains(seen.name, "Names.Work.Spin()")
  t.equal(seen.width, PHONE.width)
end)

-- Each is a name, its label, and what a box of 16 characters shows.
local LABELS = {
  { "shop.orders.Cart.add(Item)", "Cart.add(Item)", "Cart.add(Item)" },
  { "shop.orders.Cart.add(Item, int)", "Cart.add(Item, int)", "add(…int)" },
  { "shop.web.Page.render()", "web.Page.render", "web.Page.render" },
  { "shop.mail.Page.render()", "mail.Page.render", "mail.Page.render" },
  { "com.shop.Till.lambda$takePayment$1(Card)", "Till.lambda$takePayment$1", "lambd…ePayment$1" },
  { "com.shop.Till.lambda$takePayment$2(Card)", "Till.lambda$takePayment$2", "lambd…ePayment$2" },
  {
    "com.shop.Till$$Lambda$14/0x0000000800c03000.apply(Object)",
    "Till$$Lambda$14.apply",
    "Till$$Lam…apply",
  },
  { "com.shop.Tax.apply(Item)", "Tax.apply", "Tax.apply" },
  { "com.shop.Till.<init>()", "Till.<init>", "Till.<init>" },
  { "Shop.Checkout.Pay(...) [async]", "Checkout.Pay [async]", "Pay [async]" },
  {
    "[.NET runtime under Shop.Checkout.Refund()]",
    "[.NET runtime under Checkout.Refund]",
    "[…Refund]",
  },
  { "net/http.(*Server).Serve.func1", "(*Server).Serve.func1", "Serve.func1" },
  { "<module> (shop/tax/__init__.py)", "<module> (tax/__init__.py)", "tax/__init__.py" },
  { "<module> (shop/web/__init__.py)", "<module> (web/__init__.py)", "web/__init__.py" },
  { "<anonymous> (/app/(shop)/page.js:10:3)", "<anonymous> (page.js:10:3)", "page.js:10:3" },
  { "total (/app/cart.js:7)", "total", "total" },
  {
    "v8::internal::(anonymous namespace)::Invoke(Isolate*)",
    "internal::Invoke",
    "internal::Invoke",
  },
  { "std::ostream::operator<<(int)", "ostream::operator<<", "operator<<" },
  { "<alloc::vec::Vec<T> as core::ops::Drop>::drop", "<Vec as Drop>::drop", "drop" },
  { "[unknown libjvm.so+0x1a2b00]", "[libjvm.so+0x1a2b00]", "[libj…+0x1a2b00]" },
  { "[unknown libjvm.so+0x1a2c40]", "[libjvm.so+0x1a2c40]", "[libj…+0x1a2c40]" },
  {
    "[new java.util.concurrent.Phaser$Node]",
    "[new concurrent.Phaser$Node]",
    "[new Phaser$No…]",
  },
  { "_M_handle_subexpr_begin_now", "_M_handle_subexpr_begin_now", "_M_ha…_begin_now" },
  { "_M_handle_subexpr_end_now", "_M_handle_subexpr_end_now", "_M_ha…pr_end_now" },
  { "RegExp: ^a.b/(c", "RegExp: ^a.b/(c", "RegExp: ^a.b/(c" },
}

browser.test("no two names share a label, in libstdc++ or in broken names", function(visit)
  local library =
    output({ workloads.program "g++", "-print-file-name=libstdc++.so" }):match "[^\n]+"
  local symbols = {}
  local listing = output { "nm", "-DC", "--defined-only", "--without-symbol-versions", library }
  for name in listing:gmatch "%x+ [TW] ([^\n]+)" do
    table.insert(symbols, name)
  end
  local given = ("const [known, symbols] = %s;"):format(json.encode { LABELS, symbols })
  local seen = visit(recursion(), given .. [[
    Object.assign(seen, await page.evaluate((known, symbols) => {
      const length = (label) => label.length;
      const few = new Names(known.map(([name]) => name));
      const judge = (list) => {
        const all = [...new Set(list)];
        const names = new Names(all);
        const labels = all.map((name) => names.label(name));
        const middle = (texts) => texts.map(length).sort((a, b) => a - b)[texts.length >> 1];
        return {
          count: all.length,
          labels: new Set(labels).size,
          shortened: middle(labels) / middle(all),
          too_long: all.filter((name) => names.fit(name, 12, length).length > 12).length,
        };
      };
      const pieces = ["a", "b", "1", " ", ".", "::", ", ", "operator", ..."/<>()[]{}"];
      let seed = 1;
      const random = (below) => (seed = (seed * 48271) % 2147483647) % below;
      const broken = Array.from({ length: 3000 }, () =>
        Array.from({ length: 1 + random(12) }, () => pieces[random(pieces.length)]).join(""));
      for (const end of "ab") broken.push(`f${"(".repeat(5000)}${end}${")".repeat(5000)}`);
      return {
        known: known.map(([name]) => [name, few.label(name), few.fit(name, 16, length)]),
        real: judge(symbols),
        broken: judge(broken),
      };
    }, known, symbols));
  ]])
  for index, expected in ipairs(LABELS) do
    t.equal(seen.known[index], expected)
  end
  t.at_least(seen.real.count, 2000)
  t.at_most(seen.real.shortened, 0.7)
  for _, each in ipairs { seen.real, seen.broken } do
    t.equal({ each.labels, each.too_long }, { each.count, 0 })
  end
end)
