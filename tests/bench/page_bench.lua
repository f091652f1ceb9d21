-- How soon a page of a million samples opens, and how long each step on it takes, in each browser.
local bench = require "tests.support.bench"
local browser = require "tests.support.browser"
local command = require "jitprof.command"
local diff = require "jitprof.diff"
local diff_page = require "jitprof.report.diff_page"
local diff_summary = require "jitprof.report.diff_summary"
local fs = require "jitprof.fs"
local inputs = require "jitprof.bundle.inputs"
local pages = require "tests.support.pages"
local t = require "tests.support.check"
local tables = require "jitprof.base.tables"
local workloads = require "tests.support.workloads"

local SAMPLES, ROUNDS = 1000000, 5
local OPEN_SECONDS, STEP_SECONDS = 2, 0.2

local function record(samples)
  local data, map = t.scratch() .. "/perf.data", t.scratch() .. "/map"
  local generate = { workloads.folder .. "/deep_samples", "4000000", tostring(samples), data, map }
  t.equal(command.run(generate).code, 0)
  return data, map
end

local large_page = t.once(function()
  local data, map = record(SAMPLES)
  local path = pages.write("report", data, "--map", map)
  bench.remark("The page of a million samples has %.1f MB.", fs.stat(path).size / 1e6)
  return path
end)

-- `jitprof diff` takes no --map, so this goes by its parts.
local large_diff = t.once(function()
  local sides, path = {}, t.scratch() .. "/diff.html"
  for index = 1, 2 do
    local data, map = record(SAMPLES)
    local shown, manifest = inputs.load(data, { map = { map }, jitdump = {}, nettrace = {} })
    sides[index] = { path = data, shown = shown, manifest = manifest }
  end
  local before <close>, start = sides[1].shown, os.clock()
  local after <close> = sides[2].shown
  local compared = diff.compare(before, after)
  fs.write(path, diff_page.render(compared, diff_summary.of(compared, sides)))
  local remark = "The diff page of %d functions takes %.1f s of CPU to make, and has %.1f MB."
  bench.remark(remark, #compared.rows, os.clock() - start, fs.stat(path).size / 1e6)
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
  await waitUntil(() => window.opened);
  seen.times = { opening: (await page.evaluate(() => window.opened)) / 1000 };
  seen.text = await text("body");
  for (const [name, changes] of Object.entries(steps)) {
    seen.times[name] = await page.evaluate(`(async () => {
      const start = performance.now();
      urlState.set(${JSON.stringify(changes)});
      await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
      return (performance.now() - start) / 1000;
    })()`);
  }
]]

local REPORT_STEPS = [[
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
]]

local DIFF_STEPS = [[
  const steps = {
    "totals": { by: "total" },
    "shares": { measure: "share" },
    "sorting": { sort: "after" },
    "other widths": { widths: "before" },
    "a search": { search: "Service1" },
    "another letter": { search: "Service12" },
  };
]]

local function measure(visit, path, steps, title)
  local rounds = bench.interleave(ROUNDS, {
    function()
      local seen = visit(path, steps .. STEPS)
      t.contains(seen.text, "1,000,000 samples")
      return seen.times
    end,
  })
  local missed = {}
  for _, step in ipairs(tables.sorted_keys(rounds[1])) do
    local seconds = bench.median(rounds, step)
    bench.remark("%s, %s: %.0f ms", title, step, 1000 * seconds)
    if seconds > (step == "opening" and OPEN_SECONDS or STEP_SECONDS) then
      table.insert(missed, step)
    end
  end
  t.equal(missed, {}, "steps that missed their aim")
end

browser.test("a million samples open in 2 s, and each step takes 0.2 s", function(visit, name)
  measure(visit, large_page(), REPORT_STEPS, name .. ", a million samples")
end, { timeout = 600 })

browser.test("a diff of a million samples a side is as quick", function(visit, name)
  measure(visit, large_diff(), DIFF_STEPS, name .. ", a diff")
end, { timeout = 600 })
