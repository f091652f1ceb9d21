-- What a page says first: what was profiled, how far to trust it, and its threads and processes.
local browser = require "tests.support.browser"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local pages = require "tests.support.pages"
local pod = require "tests.support.pod"
local recordings = require "tests.support.recordings"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local SECRET = "correct-horse"
local LAPTOP, PHONE = { width = 1280, height = 800 }, { width = 390, height = 844 }
local HELPERS = [[
  const count = async () => parseInt((await text("#selected")).replaceAll(",", ""));
  const choose = (table, words) =>
    page.$$eval(`${table} td.name`, (cells, words) =>
      cells.find((cell) => cell.textContent.includes(words)).click(), words);
]]

local function report(...)
  local result = jitprof.run { "report", "--format", "json", ... }
  t.equal(result.code, 0, result.stderr)
  return assert(json.decode(result.stdout))
end

local function host_name()
  return assert(fs.read "/proc/sys/kernel/hostname"):match "%S+"
end

local function figure(text, label)
  return assert(tonumber(text:match("([%d.]+)%%? " .. label)), text)
end

browser.test(
  "a page names the main class, pod and host, and starts its graph in sight",
  function(visit)
    local bundle = pages.throttled()
    local said = report(bundle.path)
    local busiest = said.threads[1]
    for _, screen in ipairs { LAPTOP, PHONE } do
      local steps = HELPERS
        .. ("const tid = %d;"):format(busiest.tid)
        .. [[
      for (const id of ["name", "identity", "diagnosis"]) seen[id] = await text(`#${id}`);
      seen.title = await page.title();
      seen.graph = (await point("#flame", 0, 0))[1];
      seen.width = await page.evaluate(() => document.documentElement.scrollWidth);
      seen.has_processes = await page.$eval("#processes-tab", (tab) => !tab.hidden);
      await open(`${await address()}#thread=tid:${tid}&tab=threads`);
      seen.chosen = await text("#filters");
    ]]
      local seen = visit(bundle.page, steps, screen)
      t.equal({ seen.name, seen.width, seen.has_processes }, { "BurnCPU", screen.width, false })
      t.contains(seen.title, bundle.pod.name)
      t.contains(seen.identity, "pod default/" .. bundle.pod.name)
      t.contains(seen.identity, "host " .. host_name())
      t.contains(seen.identity, ("pid %d (1 inside)"):format(bundle.pod.pid))
      t.contains(seen.diagnosis, said.diagnosis[1].message)
      t.at_most(seen.graph, screen.height - 20)
      t.contains(seen.chosen, ("%s (tid %d)"):format(busiest.name, busiest.tid))
    end
    t.equal(visit(pages.dotnet().page, [[seen.name = await text("#name");]]).name, "Names.dll")
  end
)

local thin = t.once(function()
  return jitprof.capture { "native", "-F", 99, "--", workloads.burn, "--cpu-seconds", 0.7 }
end)

browser.test("few samples do not look complete, and say how far a share may be off", function(visit)
  local said = jitprof.run({ "report", thin().path }).stdout
  local margin, remedy = said:match "off by (%d+) points[^\n]*\n *remedy: ([^\n]*)"
  -- 2,500 samples have a margin of 2 points, and the 100 of one thread have one of 10.
  local address = recordings.address
  local input = recordings.make({ "_start", "work" }, { "busy", "rare" }, function(add)
    for tick = 0, 2499 do
      add(tick / 100, tick < 100 and 2 or 1, address(2) .. address(1))
    end
  end)
  local full = pages.write("report", table.unpack(input))
  local filtered = pages.write("report", "--thread", "rare", table.unpack(input))
  local steps = HELPERS
    .. ("const [full, filtered] = [%q, %q];"):format(full, filtered)
    .. [[
    const look = async () => ({
      tone: await page.$eval("#trust", (trust) => trust.className),
      verdict: await text("#verdict"),
      figures: await text("#figures"),
      poor: await page.$$eval("#figures .poor", (all) => all.map((one) => one.textContent)),
    });
    seen.thin = await look();
    await open(filtered);
    seen.filtered = await look();
    await open(full);
    seen.full = await look();
    await page.click("#threads-tab");
    await choose("#thread-table", "rare");
    seen.narrowed = await look();
  ]]
  local seen = visit(thin().path .. "/report.html", steps)
  t.equal({ seen.thin.tone, seen.filtered.tone, seen.full.tone }, { "warn", "warn", "good" })
  t.contains(seen.thin.verdict, margin .. " points")
  t.contains(seen.thin.verdict, remedy)
  t.contains(seen.filtered.verdict, "10 points")
  t.contains(seen.full.figures, "±2.0 points")
  t.equal({ seen.full.poor, seen.narrowed.poor }, { {}, { "±10 points on a share" } })
end)

browser.test("the page of a refused capture says what was refused, and why", function(visit)
  local path = t.scratch() .. "/bundle"
  local argv = { "run", "native", "-o", path, "--expect-image", "other", "--", workloads.burn }
  t.equal(jitprof.run(argv).code, 3)
  local reason = assert(json.decode(assert(fs.read(path .. "/manifest.json")))).reasons[1]
  local seen = visit(path .. "/report.html", [[seen.all = await text("body");]], PHONE)
  for _, words in ipairs { "burn", host_name(), reason.message, reason.remedy } do
    t.contains(seen.all, words)
  end
  t.lacks(seen.all, "undefined")
end)

-- A JVM and `burn` in one pod, and `burn` alone in another.
local node = t.once(function()
  local parent, burn = pod.cgroup_parent(), { workloads.burn, "--seconds", "60" }
  local java = workloads.burn_java { flags = { "-Dpassword=" .. SECRET } }
  local shop = pod.start { command = java, cgroup_parent = parent, cpu_quota = 50000 }
  local cart = pod.start { command = burn, cgroup_parent = parent, cpu_quota = 20000 }
  local helper = shop.exec(burn)
  local bundle = jitprof.sample(200, { "auto", "--cgroup", parent }, { pid = cart.pid })
  shop.stop()
  cart.stop()
  return { bundle = bundle, shop = shop, cart = cart, helper = helper }
end)

browser.test("the pods and processes of a node are listed, and one can be chosen", function(visit)
  local path, shop, cart = node().bundle.path, node().shop, node().cart
  local steps = HELPERS
    .. ("const [shop, cart] = [%q, %q];"):format(shop.name, cart.name)
    .. [[
    seen.identity = await text("#identity");
    await page.click(`[id$="/${cart}"]`);
    seen.cart = [await count(), await text("#filters")];
    await page.click("#processes-tab");
    seen.rows = await rows("#process-table");
    await choose("#process-table", shop);
    seen.shop = await count();
    await page.click("#threads-tab");
    seen.tids = Object.fromEntries((await rows("#thread-table")).map((row) => [row[3], true]));
    await page.click("#processes-tab");
    await choose("#process-table", "BurnCPU");
    await open(await address());
    seen.java = [await count(), await text("#filters")];
  ]]
  local seen = visit(path .. "/report.html", steps)
  t.contains(seen.identity, "2 pods")
  t.equal(seen.cart[1], report(path, "--pod", cart.name).samples.count)
  t.contains(seen.cart[2], "pod default/" .. cart.name)
  t.equal(seen.shop, report(path, "--pod", shop.name).samples.count)
  t.equal(seen.java[1], report(path, "--pid", shop.pid).samples.count)
  t.contains(seen.java[2], ("BurnCPU (pid %d)"):format(shop.pid))
  t.equal({ seen.tids[tostring(node().helper)], seen.tids[tostring(cart.pid)] }, { true })
  local shown = {}
  for _, row in ipairs(seen.rows) do
    shown[row[4]] = tonumber(row[1]:match "[%d.]+")
  end
  for _, process in ipairs(report(path).processes) do
    t.near(shown[tostring(process.pid)], 100 * process.share, 0.11)
  end
end)

t.test("a bundle has the main class of each process, and no other word of its command", function()
  local bundle, mains = node().bundle, {}
  for _, process in ipairs(bundle.manifest.processes) do
    mains[process.pid] = process.main
  end
  t.equal({ mains[node().shop.pid], mains[node().cart.pid] }, { "BurnCPU", json.null })
  for _, name in ipairs { "manifest.json", "report.html" } do
    t.lacks(fs.read(bundle.path .. "/" .. name), SECRET)
  end
end)

browser.test("the threads of a merge whose inputs share a tid stay apart", function(visit)
  local merge = pages.merge()
  local seen = visit(merge.page, HELPERS .. [[
    await page.click("#threads-tab");
    seen.ids = (await rows("#thread-table")).map((row) => row[3]).sort();
    for (const name of ["burn", "rival"]) {
      await choose("#thread-table", name);
      seen[name] = [await count(), await text("#filters")];
    }
  ]])
  t.equal(seen.ids, { tostring(merge.tid), merge.tid .. " #2" })
  for index, name in ipairs { "burn", "rival" } do
    t.equal(seen[name][1], merge.inputs[index].manifest.samples.count)
    t.contains(seen[name][2], ("%s (tid %d"):format(name, merge.tid))
  end
end)

t.test("a merge tells apart the processes that had one pid, and --pid takes them all", function()
  local merge = pages.merge()
  local first, second = merge.inputs[1], merge.inputs[2]
  local counts, by_pid = { first.manifest.samples.count, second.manifest.samples.count }, {}
  for _, process in ipairs(report(first.path, second.path).processes) do
    by_pid[process.pid] = process.samples
  end
  t.equal(by_pid, { [merge.tid] = counts[1], [merge.tid + 10000000] = counts[2] })
  for _, flag in ipairs { "--pid", "--thread" } do
    t.equal(report(first.path, second.path, flag, merge.tid).samples.count, counts[1] + counts[2])
  end
  t.equal(report(first.path, second.path, "--pid", merge.tid + 10000000).samples.count, counts[2])
end)

browser.test("the share in whole stacks is that of what the graph shows", function(visit)
  local address = recordings.address
  local input = recordings.make({ "_start", "work" }, { "sound", "torn" }, function(add)
    for tick = 0, 999 do
      add(tick / 100, tick < 20 and 2 or 1, address(2) .. (tick < 10 and "" or address(1)))
    end
  end)
  local waits = pages.off_cpu()
  local steps = HELPERS
    .. ("const waits = %q;"):format(waits.page)
    .. [[
    seen.all = await text("#figures");
    await page.click("#threads-tab");
    await choose("#thread-table", "torn");
    seen.torn = await text("#figures .poor");
    await open(`${waits}#idle=1`);
    seen.waits = await text("#figures");
  ]]
  local seen = visit(pages.write("report", table.unpack(input)), steps)
  t.equal(figure(seen.all, "in whole stacks"), 99)
  t.equal(figure(seen.torn, "in whole stacks"), 50)
  t.near(figure(seen.waits, "in whole stacks"), 100 * waits.manifest.coverage.rooted, 0.11)
  t.near(figure(seen.waits, "named"), 100 * waits.manifest.coverage.named, 0.11)
end)

-- The formula and the limit are those of WCAG 2, level AA.
t.test("text stands out from its background, light and dark", function()
  local style, colours = assert(fs.read "lua/jitprof/report/web/style.css"), {}
  local function luminance(name)
    local sum = 0.05
    for index, weight in ipairs { 0.2126, 0.7152, 0.0722 } do
      local part = tonumber(colours[name]:sub(2 * index - 1, 2 * index), 16) / 255
      sum = sum + weight * (part <= 0.04045 and part / 12.92 or ((part + 0.055) / 1.055) ^ 2.4)
    end
    return sum
  end
  local function expect_contrast(inks, papers)
    for ink in inks:gmatch "%S+" do
      for paper in papers:gmatch "%S+" do
        local ratio = luminance(ink) / luminance(paper)
        t.at_least(math.max(ratio, 1 / ratio), 4.5, ink .. " on " .. paper)
      end
    end
  end
  for _, theme in ipairs { style:match ":root {(.-)}.-:root {(.-)}" } do
    for name, digits in theme:gmatch "%-%-([%w-]+): #(%x+)" do
      colours[name] = #digits == 3 and digits:gsub(".", "%0%0") or digits
    end
    expect_contrast("text quiet accent good warn bad", "page card")
    expect_contrast("text", "jit inlined interpreted native kernel stub unknown marker match faded")
  end
  t.truthy(luminance "page" < luminance "text", "the dark theme was read")
end)
