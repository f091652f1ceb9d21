-- The one-shot form's exact profile, and its comparison of the result with the original.
local bolt = require "tests.support.bolt"
local command = require "jitprof.command"
local comparison = require "jitprof.bolt.comparison"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local json = require "jitprof.json"
local service = require "tests.support.bolt_service"
local system = require "jitprof.system"
local t = require "tests.support.check"

-- As in endings.c.
local CALLS, WORKERS = 200000, 3

local function once(site, ...)
  return site:command("--binary", site.path, ...)
end

local function endings_site()
  t.need(system.uname().machine == "x86_64", "x86-64")
  local site = service.site()
  local source = "tests/workloads/bolt/endings.c"
  t.equal(command.run({ "gcc", "-O2", "-pthread", "-Wl,-q", "-o", site.path, source }).code, 0)
  site.original = fs.sha256(site.path)
  return site
end

local function calls_counted(site)
  return tonumber(fs.read(site:status().profile):match "\n1 work %x+ 1 counted 0 0 (%d+)\n")
end

local function is_sampled(site)
  return fs.read(site:status().profile):find "^no_lbr" ~= nil
end

t.test("every call is counted once, however processes start and end, and runs add up", function()
  local site = endings_site()
  local script = 'for way in exit _exit kill threads forks; do "$0" $way; done'
  for generation = 1, 2 do
    local result = once(site, "--skip-comparison", "--", "sh", "-c", script, site.path)
    t.equal({ result.code, site:status().generation }, { 0, generation }, result.stderr)
    t.equal(calls_counted(site), generation * CALLS * (5 + 2 * WORKERS))
  end
  t.equal(site:status().gain, json.null)
  t.contains(once(site, "--profile", site:status().profile).stderr, "-split-functions")
  t.equal(fs.list(site.path:match "^.*/"), { "program" })
end)

t.test("others see the original meanwhile, and no daemon is left on the copy", function()
  local site, seen = endings_site(), t.scratch() .. "/seen"
  local script = 'sha256sum <"/proc/$PPID/root$0" >>"$1"; for _ in 1 2 3 4 5; do "$0" exit; done; '
    .. '"$0" daemon'
  local result = once(site, "--skip-comparison", "--", "sh", "-c", script, site.path, seen)
  t.equal({ result.code, calls_counted(site) }, { 0, 6 * CALLS }, result.stderr)
  t.equal(fs.read(seen), (site.original .. "  -\n"):rep(2))
  t.equal((fs.readlink(("/proc/%d/exe"):format(result.stdout:match "%d+"))), nil)
end)

t.test("a command that always dies of a signal still gives an exact profile", function()
  local site = service.site()
  local script = '"$0" 200; kill -TERM $$'
  local result = once(site, "--skip-comparison", "--", "sh", "-c", script, site.path)
  t.equal({ result.code, is_sampled(site) }, { 0, false }, result.stderr)
end)

t.test("it samples if the copy fails the command, or BOLT has no runtime library", function()
  local site, folder = service.site(), t.scratch()
  local script = '! grep -q bolt.instr.counters "$0" && "$0" 200'
  local result = once(site, "--skip-comparison", "--", "sh", "-c", script, site.path)
  t.equal({ result.code, is_sampled(site) }, { 0, true }, result.stderr)

  local wrapper = '#!/bin/sh\nexec %s "$@" --runtime-instrumentation-lib=none.a\n'
  fs.write(folder .. "/llvm-bolt", wrapper:format(bolt.tool "llvm-bolt"), tonumber("755", 8))
  result = once(site, "--skip-comparison", "--bolt-dir", folder, "--", site.path, "200")
  t.equal({ result.code, is_sampled(site) }, { 0, true }, result.stderr)
  t.contains(result.stderr, "none.a")
end)

-- The script stands in for a difference in speed: it gives one file thirty times the work.
local function compare(site, original_rounds, result_rounds, flag)
  local runs = t.scratch() .. "/runs"
  local script = 'echo >>"$1"; if grep -q bolt_info "$0"; then "$0" $3; else "$0" $2; fi'
  local line = { "sh", "-c", script, site.path, runs, original_rounds, result_rounds }
  local result = once(site, flag or "--log-level=INFO", "--", table.unpack(line))
  local fewest, most = result.stderr:match "^[^\n]- (%d+) to (%d+) times"
  t.at_least(#fs.read(runs), tonumber(fewest))
  t.at_most(#fs.read(runs), tonumber(most))
  return site:status(), result.code
end

t.test("a result is kept only if it wins, and --status shows its gain", function()
  local site = service.site()
  local lost, code = compare(site, 10, 300)
  t.equal({ code, lost.problem.code, site:is_original() }, { 0, "not-faster", true })
  local doubted = compare(site, 300, 10)
  t.equal({ doubted.problem.code, doubted.gain }, { "verify-failed", json.null })
  t.truthy(site:is_original())
  local won = compare(site, 300, 10, "--verify-command={} 1")
  t.equal({ won.state, won.problem }, { "optimised", json.null })
  t.at_least(won.gain.percent, 50)
  t.contains(site:command("--status").stdout, (" %.1f%% "):format(won.gain.percent))
end)

t.test(
  "--status shows the gain that a benchmark command measured, for that result alone",
  function()
    local site, profile = service.site(), t.scratch() .. "/p.fdata"
    fs.write(profile, "no_lbr cycles:\n1 scramble 0 500\n")
    local script = [[sh -c 'if readelf -S "$0" | grep -q bolt; then "$0" 1; else "$0" 300; fi' {}]]
    local result = once(site, "--profile", profile, "--benchmark-command", script)
    t.equal(result.code, 0, result.stderr)
    t.at_least(site:status().gain.percent, 50)
    t.equal({ once(site, "--profile", profile).code, site:status().gain }, { 0, json.null })
  end
)

-- The gain, or nil, when the result takes these shares of the original's time, pair by pair.
local function judge(ratios)
  local pair = 0
  return errors.attempt(comparison.run, function(side)
    if side == "original" then
      return 1
    end
    pair = pair + 1
    return assert(ratios[pair])
  end)
end

t.test("a disturbed run does not decide a comparison, and 1% is no win", function()
  t.equal(judge { 0.7, 0.9, 0.8, 0.75, 0.85 }, { percent = 20, pairs = 5 })
  t.equal(judge { 0.9, 9, 0.9, 0.9, 0.9, 0.9, 0.9, 0.9, 0.9 }, { percent = 10, pairs = 9 })
  t.equal(select(2, judge { 0.01, 1.02, 1.02, 1.02 }).code, "not-faster")
  t.equal(select(2, judge { 0.995, 0.995, 0.995 }).code, "not-faster")
end)

t.test("of all the ways that chance can fall, under 1 in 20 lets a result pass", function()
  local passed, ways = 0, 1 << comparison.MOST_PAIRS
  for way = 0, ways - 1 do
    local ratios = {}
    for pair = 1, comparison.MOST_PAIRS do
      ratios[pair] = way >> (pair - 1) & 1 == 1 and 0.8 or 1.25
    end
    passed = passed + (judge(ratios) and 1 or 0)
  end
  t.at_most(passed / ways, 0.05)
end)
