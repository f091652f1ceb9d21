local captures = require "tests.support.captures"
local command = require "jitprof.command"
local jitprof = require "tests.support.jitprof"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local function build(linking)
  local path = t.scratch() .. "/burn"
  local flags = "-O2 -D_GNU_SOURCE -fomit-frame-pointer -fno-optimize-sibling-calls " .. linking
  local line = ("%s %s -o %s tests/workloads/burn.c"):format(
    workloads.program "musl-gcc",
    flags,
    path
  )
  t.equal(command.run({ "sh", "-c", line }).stderr, "")
  return path
end

local MODES = { { "plain", caller = "main" }, { "threads", "4", caller = "take_turns" } }

for _, linking in ipairs { "-pie", "-static" } do
  for _, mode in ipairs(MODES) do
    t.test(("burn %s, linked %s with musl, has its callers"):format(mode[1], linking), function()
      local target = workloads.start { build(linking), table.unpack(mode) }
      local bundle = jitprof.sample(2500, { "native", "--pid", target.pid, "-F", 1999 })
      captures.expect_known_shares(bundle)
      bundle:expect_total(mode.caller, { 0.98, 1 })
      captures.expect_coverage(bundle.manifest, "rooted", { 0.98, 1 })
      t.equal(bundle.manifest.verdict, "complete")
    end)
  end
end
