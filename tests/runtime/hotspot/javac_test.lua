local javac = require "tests.support.javac"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local t = require "tests.support.check"

for _, version in ipairs { 17, 21, 25 } do
  t.test(("javac's stacks are whole and named on JDK %d, with no flag"):format(version), function()
    local bundle =
      jitprof.capture { "hotspot", "--pid", javac.start(version).pid, "-F", 999, "-d", 4 }
    local coverage = javac.coverage(bundle)
    t.at_least(coverage.samples, 500)
    t.at_least(coverage.rooted, 0.97, json.encode(coverage.causes))
    -- The VM's dispatch and barrier stubs do not count as named. They take 3 to 7%, by the CPU.
    t.at_most(coverage.stubs, 0.15, json.encode(coverage.causes))
    t.at_least(coverage.named + coverage.stubs, 0.97, json.encode(coverage.causes))
    t.equal({ bundle.manifest.verdict, bundle.manifest.samples.lost }, { "complete", 0 })
    t.at_least(bundle.manifest.coverage.rooted, 0.97, "with the GC and compiler threads")
  end)
end
