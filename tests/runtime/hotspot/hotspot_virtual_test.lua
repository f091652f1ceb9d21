-- slow
-- Virtual threads whose older frames are frozen in the heap. The chains are those of Virtual.java.
local java = require "tests.support.java"
local system = require "jitprof.system"
local t = require "tests.support.check"

local FLAGS = "-Djdk.virtualThreadScheduler.parallelism=1 -XX:CompileCommand=quiet "
  .. "-XX:CompileCommand=dontinline,Virtual::spin* "
local CARRIER = "^;java.util.concurrent.ForkJoinWorkerThread.run;*;"
  .. "jdk.internal.vm.Continuation.run;jdk.internal.vm.Continuation.enterSpecial;"
local START = "jdk.internal.vm.Continuation.enter;jdk.internal.vm.Continuation.enter0;*"
  .. "java.lang.VirtualThread.run;*;Virtual.lambda$main$0;Virtual.work;"
local MARKER = "[frames in the heap];"
local CALLERS = {
  spinAtBottom = ("Virtual.narrow;"):rep(31),
  spinHalfway = ("Virtual.narrow;"):rep(21),
  spinWide = ("Virtual.wide;"):rep(13),
}

-- Every stack without the marker is exact, and every one with it has its carrier. The marker is
-- there until the copier has its plan, which is after the first batches of samples.
local function expect_chains(bundle, whole_share)
  local _, stacks = java.matching(java.stacks(bundle), "[ambiguous]")
  for leaf, callers in pairs(CALLERS) do
    local ending = "Virtual." .. leaf .. ";"
    local spinning = java.matching(stacks, ";" .. ending)
    local marked, whole = java.matching(spinning, MARKER)
    local _, wrong = java.matching(whole, CARRIER .. START .. callers .. ending)
    t.equal(java.count(wrong), 0, java.describe(wrong))
    t.equal(java.count(java.matching(marked, CARRIER .. MARKER)), java.count(marked))
    t.share(java.count(whole), java.count(spinning), { whole_share, 1 }, java.describe(marked))
  end
  -- A sample within a yield would show the frames that are being frozen twice.
  local doubled = java.matching(stacks, function(stack)
    return select(2, stack.text:gsub(";Virtual%.work;", "")) > 1
      or stack.text:find "Thread%.yield;.*;Virtual%."
  end)
  t.equal(java.count(doubled), 0, java.describe(doubled))
end

for _, case in ipairs {
  { 21, "-XX:+UseG1GC Virtual" },
  { 25, "-XX:+UseG1GC Virtual" },
  { 21, "-XX:+UseSerialGC -Xint Virtual collect" },
  { 25, "-XX:+UseParallelGC -Xint -XX:-UseCompressedOops Virtual" },
  { 21, "-XX:+UseParallelGC -XX:CompileCommand=exclude,Virtual::work Virtual collect" },
  { 25, "-XX:+UseG1GC -XX:+UseCompactObjectHeaders Virtual collect" },
  { 25, "-XX:+UseSerialGC -XX:TieredStopAtLevel=1 Virtual" },
  { 21, "-XX:+UseShenandoahGC Virtual" },
  -- In a heap this large, ZGC does not collect during the test.
  { 21, "-XX:+UseZGC -Xmx2g Virtual" },
  { 25, "-XX:+UseZGC -Xmx2g Virtual" },
  -- A concurrent collector leaves pointers out of date until its next cycle, so any share of
  -- these stacks may have the marker. None may be wrong.
  { 25, "-XX:+UseShenandoahGC Virtual collect", 0 },
  { 25, "-XX:+UseZGC Virtual collect", 0 },
} do
  local version, words, whole_share = table.unpack(case)
  t.test(("JDK %d: frozen frames are read, with %s"):format(version, words), function()
    t.need(system.uid() == 0, "root, for the BPF copier")
    expect_chains(java.profile(version, FLAGS .. words, 1, "-F", 999), whole_share or 0.8)
  end)
end

t.test("frozen frames are read by several unwinding threads too", function()
  t.need(system.uid() == 0, "root, for the BPF copier")
  expect_chains(java.profile(21, FLAGS .. "Virtual", 1, "-F", 999, "--unwinders", 3), 0.8)
end)

for _, version in ipairs { 21, 25 } do
  t.test(
    ("JDK %d: perf's copy marks frozen frames, and has the carrier"):format(version),
    function()
      local bundle = java.profile(version, FLAGS .. "Virtual", 0.5, "--copier", "perf")
      local all = java.stacks(bundle)
      local _, stacks = java.matching(java.matching(all, ";Virtual.spin"), "[ambiguous]")
      java.expect(stacks, CARRIER, 1)
      local marked = java.expect(stacks, CARRIER .. MARKER .. "Virtual.", 0.5)
      t.at_most(bundle.manifest.coverage.rooted, 1 - java.count(marked) / java.count(all) + 0.001)
    end
  )
end
