-- slow
-- The stacks of a program whose call tree is known, on each JDK and collector.
local call_tree = require "tests.support.call_tree"
local java = require "tests.support.java"
local t = require "tests.support.check"

local function profile(version, flags)
  -- The shortest leaves have 0.4% of the time, and each must be met.
  local bundle = java.profile(version, flags .. " CallTree", 1.2, "-F", 4999)
  local stacks = java.certain(java.main_thread(bundle))
  t.at_least(java.count(stacks), 1200, "samples")
  java.expect(stacks, "^;CallTree.main;", 0.998)
  return bundle, stacks
end

for _, version in ipairs { 8, 11, 17, 21, 25 } do
  t.test(("JDK %d with no flag shows no impossible call"):format(version), function()
    local bundle, stacks = profile(version, "")
    call_tree.expect_chains(stacks, "interfaces virtuals")
    t.contains(bundle.stdout, "[+inlined]")
    t.at_least(bundle.manifest.coverage.rooted, 0.97)
    call_tree.expect_possible_edges(stacks)
  end)
end

for _, case in ipairs {
  { 8, "Parallel" },
  { 11, "G1" },
  { 17, "Serial" },
  { 17, "Z" },
  { 21, "Parallel" },
  { 21, "Z" },
  { 25, "G1" },
  { 25, "Z" },
} do
  local version, collector = table.unpack(case)
  t.test(("JDK %d with %s GC shows every chain and kind"):format(version, collector), function()
    -- C2 may record nothing at a call to a stub, even with DebugNonSafepoints.
    local apart = "-XX:CompileCommand=dontinline,CallTree::copies "
    local flags = call_tree.SHAPING .. apart .. call_tree.EXACT .. "-XX:+Use" .. collector .. "GC"
    local bundle, stacks = profile(version, flags)
    call_tree.expect_chains(stacks, call_tree.LEAVES)
    java.expect(stacks, call_tree.chain_to "CallTree.copies" .. "*arraycopy", 0)
    call_tree.expect_kinds(bundle)
    t.lacks(bundle.stdout, "[+inlined]")
    call_tree.expect_possible_edges(stacks)
  end)
end

for _, version in ipairs { 8, 17, 25 } do
  t.test(("JDK %d with -Xint shows every chain, interpreted"):format(version), function()
    local bundle, stacks = profile(version, "-Xint")
    call_tree.expect_chains(stacks, call_tree.LEAVES)
    for name, kinds in pairs(java.kinds(bundle)) do
      t.truthy(
        not call_tree.CALLER[name] or kinds.interpreted and not (kinds.jit or kinds.inlined),
        name
      )
    end
    call_tree.expect_possible_edges(stacks)
  end)
end
