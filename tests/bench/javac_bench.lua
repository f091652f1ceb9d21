local bench = require "tests.support.bench"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local javac = require "tests.support.javac"
local jitprof = require "tests.support.jitprof"
local system = require "jitprof.system"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local function measured_capture(...)
  local path = t.scratch() .. "/bundle"
  local cost = bench.measure { jitprof.path, "run", "hotspot", "-o", path, ... }
  local bundle = jitprof.bundle(path)
  bench.say(
    "jitprof: %.2f s of CPU, %.1f MB resident, beside %.1f MB of rings; %d samples, %d lost",
    cost.cpu,
    cost.peak / 1e6,
    bundle.manifest.sampling.ring_bytes / 1e6,
    bundle.manifest.samples.count,
    bundle.manifest.samples.lost
  )
  return bundle, cost
end

for _, version in ipairs { 17, 21, 25 } do
  t.test(("javac on JDK %d, 10 s at 999 Hz"):format(version), function()
    local bundle, cost = measured_capture("--pid", javac.start(version).pid, "-F", 999, "-d", 10)
    local coverage = javac.coverage(bundle)
    bench.say(
      "Java threads: %d samples, rooted %.4f, named %.4f, in stubs %.4f",
      coverage.samples,
      coverage.rooted,
      coverage.named,
      coverage.stubs
    )
    bench.say_causes(coverage.causes, coverage.samples)
    t.equal(bundle.manifest.samples.lost, 0, "lost")
    t.at_most(cost.peak, 40e6, "resident")
    t.at_least(coverage.rooted, 0.999, "rooted")
    t.at_least(coverage.named, 0.99, "named")
  end)
end

-- Stand-ins for that node: its samples a second and its ring memory, from this machine's CPUs.
for _, unwinders in ipairs { "auto", "4" } do
  t.test(
    "javac on JDK 21 at the rate of 128 busy CPUs at 99 Hz, --unwinders " .. unwinders,
    function()
      local seconds, rate = 10, 128 * 99
      local frequency = math.ceil(1.5 * rate / math.min(system.cpu_count(), 2))
      local pid = javac.start(21).pid
      local bundle, cost =
        measured_capture("--pid", pid, "-F", frequency, "-d", seconds, "--unwinders", unwinders)
      local samples, coverage = bundle.manifest.samples, javac.coverage(bundle)
      local cores = cost.cpu / samples.count * rate
      bench.say(
        "%d threads; %.2f cores for %d samples a second; rooted %.4f, named %.4f",
        bundle.manifest.sampling.unwinders,
        cores,
        rate,
        coverage.rooted,
        coverage.named
      )
      t.at_least(samples.count / seconds, rate, "samples a second")
      t.equal(samples.lost, 0, "lost")
      if unwinders == "auto" then
        t.at_most(cores, 0.25, "cores")
        t.at_most(cost.peak, 100e6, "resident")
      end
    end
  )
end

t.test("javac on JDK 21, again and again for 60 s at 99 Hz", function()
  local loop =
    'end=$((SECONDS + 60)); while ((SECONDS < end)); do timeout $((end - SECONDS)) "$@"; done; true'
  local repeated = { "bash", "-c", loop, "bash", table.unpack(javac.command(21)) }
  local bundle = jitprof.capture { "hotspot", "--", table.unpack(repeated) }
  local archive = bundle.path .. ".zip"
  t.equal(command.run({ workloads.program "zip", "-qr", archive, bundle.path }).code, 0)
  bench.say("the bundle is %.2f MB zipped", fs.stat(archive).size / 1e6)
  t.at_most(fs.stat(archive).size, 5e6)
end, { timeout = 200 })
