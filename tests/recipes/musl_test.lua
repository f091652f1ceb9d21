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
      local bundle = jitprof.capture { "native", "--pid", target.pid, "-d", 1.5, "-F", 1999 }
      t.near(bundle:total_share "heavy", 0.75, 0.05)
      t.near(bundle:total_share "light", 0.25, 0.05)
      t.at_least(bundle:total_share(mode.caller), 0.97)
      t.at_least(bundle.manifest.coverage.rooted, 0.97)
      t.equal(bundle.manifest.verdict, "complete")
    end)
  end
end
