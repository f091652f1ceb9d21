-- How soon a page of a million samples opens, and how long each step on it takes, in each browser.
local bench = require "tests.support.bench"
local browser = require "tests.support.browser"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local pages = require "tests.support.pages"
local t = require "tests.support.check"
local tables = require "jitprof.base.tables"
local workloads = require "tests.support.workloads"

local SAMPLES, ROUNDS = 1000000, 5
local OPEN_SECONDS, STEP_SECONDS = 2, 0.2

local large_page = t.once(function()
  local data, map = t.scratch() .. "/perf.data", t.scratch() .. "/map"
  local generate = { workloads.folder .. "/deep_samples", "4000000", tostring(SAMPLES), data, map }
  t.equal(command.run(generate).code, 0)
  local path = pages.write("report", data, "--map", map)
  bench.remark("The page of a million samples has %.1f MB.", fs.stat(path).size / 1e6)
  return path
end)

-- Each time lasts until the frame that shows the result has been drawn.
local STEPS = [[
  await page.evaluateOnNewDocument(() => {
    const watch = () => {
      if (document.body?.dataset.ready) setTimeout(() => (window.opened = performance.now()));
      else requestAnimationFrame(watch);
    };
    requestAnimationFrame(watch);
  });
  await open(await address());
  await page.waitForFunction(() => window.opened);
  seen.times = { opening: (await page.evaluate(() => window.opened)) / 1000 };
  seen.selected = await text("#selected");
  const steps = {
    "a range": { range: "300-900" },
    "no range": { range: "" },
    "inverting": { inverted: "1" },
    "a search": { inverted: "", search: "Service1" },
    "another letter": { search: "Service12" },
    "the methods": { search: "", tab: "methods" },
    "the threads": { tab: "threads" },
    "the application alone": { tab: "flame", own: "1" },
  };
  for (const [name, changes] of Object.entries(steps)) {
    seen.times[name] = await page.evaluate(`(async () => {
      const start = performance.now();
      urlState.set(${JSON.stringify(changes)});
      await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
      return (performance.now() - start) / 1000;
    })()`);
  }
]]

browser.test("a million samples open in 2 s, and each step takes 0.2 s", function(visit, name)
  local rounds = bench.interleave(ROUNDS, {
    function()
      local seen = visit(large_page(), STEPS)
      t.contains(seen.selected, "1,000,000 samples")
      return seen.times
    end,
  })
  local missed = {}
  for _, step in ipairs(tables.sorted_keys(rounds[1])) do
    local seconds = bench.median(rounds, step)
    bench.remark("%s, a million samples, %s: %.0f ms", name, step, 1000 * seconds)
    if seconds > (step == "opening" and OPEN_SECONDS or STEP_SECONDS) then
      table.insert(missed, step)
    end
  end
  t.equal(missed, {}, "steps that missed their aim")
end, { timeout = 600 })
