local javac = require "tests.support.javac"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local t = require "tests.support.check"

for _, version in ipairs { 17, 21, 25 } do
  t.test(("javac's stacks are whole and named on JDK %d, with no flag"):format(version), function()
    local bundle = jitprof.sample(5000, { "hotspot", "--pid", javac.start(version).pid })
    local coverage = javac.coverage(bundle)
    local function expect(share, expected)
      t.share(share * coverage.samples, coverage.samples, expected, json.encode(coverage.causes))
    end
    t.at_least(coverage.samples, 1000)
    expect(coverage.rooted, { 0.999, 1 })
    expect(coverage.named, { 0.99, 1 })
    t.equal({ bundle.manifest.verdict, bundle.manifest.samples.lost }, { "complete", 0 })
    t.at_least(bundle.manifest.coverage.rooted, 0.97, "with the GC and compiler threads")
  end)
end
