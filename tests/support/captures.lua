-- Checks and fixtures that the tests of captures share.
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local json = require "jitprof.json"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local captures = {}

captures.shapes = workloads.folder .. "/shapes"

-- The codes of a manifest's reasons or notes, as a set.
function captures.codes(findings)
  local codes = {}
  for _, finding in ipairs(findings) do
    codes[finding.code] = finding
  end
  return codes
end

-- The share of a workload's `heavy`. It shares its time 3 to 1 with `light`, but up to 3% of all
-- time goes elsewhere: to interrupts, context switches and a runtime's own threads.
captures.HEAVY = { 0.72, 0.75 }

-- For a capture of which an unknown part went to other work, such as a JVM's start.
function captures.expect_three_to_one(bundle, heavy, light)
  local in_heavy = bundle:total_count(heavy)
  t.share(in_heavy, in_heavy + bundle:total_count(light), 0.75, heavy)
end

-- `figure` is "named" or "rooted".
function captures.expect_coverage(manifest, figure, expected)
  local count = manifest.samples.count
  t.share(manifest.coverage[figure] * count, count, expected, json.encode(manifest.coverage))
end

-- Judges a share that another program printed of this many samples.
function captures.expect_heavy(share, samples, label)
  t.share(t.truthy(share, label) * samples, samples, captures.HEAVY, label)
end

-- The kernel counts CPU time in steps of 10 ms, which weigh more the less the target ran.
function captures.expect_accounted(manifest, tolerance)
  local seconds = manifest.cpu.user_seconds + manifest.cpu.system_seconds
  t.near(manifest.cpu.accounted, 1, tolerance + 0.03 / seconds, "the CPU time accounted for")
end

function captures.expect_known_shares(bundle, heavy, light)
  local in_heavy, all = bundle:self_count(heavy or "heavy")
  local in_both = in_heavy + bundle:self_count(light or "light")
  t.share(in_both, all, { 0.97, 1 }, "heavy and light")
  t.share(in_heavy, in_both, 0.75, "heavy")
end

-- Runs the real perf, with no configuration or cache, and returns what it printed.
function captures.perf(...)
  local result = command.run({ workloads.program "perf", ... }, { env = { HOME = t.scratch() } })
  t.equal(result.code, 0, result.stderr)
  return result.stdout
end

function captures.perf_sample_count(bundle)
  local statistics = captures.perf("report", "--stats", "-i", bundle.path .. "/perf.data")
  return tonumber(statistics:match "SAMPLE events:%s*(%d+)")
end

function captures.expect_sums_hold(bundle)
  local result = command.run({ "sha256sum", "-c", "SHA256SUMS" }, { cwd = bundle.path })
  t.equal(result.code, 0, result.stdout)
  t.equal(select(2, result.stdout:gsub(": OK\n", "")), #fs.list(bundle.path) - 1, "files summed")
end

-- The name of the first file in the bundle that holds these bytes.
function captures.file_holding(bundle, bytes)
  for _, name in ipairs(fs.list(bundle.path)) do
    if assert(fs.read(bundle.path .. "/" .. name)):find(bytes, 1, true) then
      return name
    end
  end
end

-- Writes a recipe whose `run` has this body, and returns its path. The body starts on line 4.
function captures.recipe(body, fields)
  local path = t.scratch() .. "/site.lua"
  local head = 'local jp = require "jitprof"\nreturn jp.recipe { summary = "A test", %s\n'
  fs.write(
    path,
    head:format(fields or "") .. "run = function(capture, target, options)\n" .. body .. "\nend }\n"
  )
  return path
end

function captures.copy(from, to)
  t.equal(command.run({ "cp", from, to }).code, 0)
  return to
end

return captures
