-- Go's ways between stacks on arm64, in programs built by two releases.
local arm64 = require "tests.vm.arm64"
local java = require "tests.support.java"
local t = require "tests.support.check"

local MAIN = "^;runtime.goexit;runtime.main;main.main;"

local machine = arm64.boot { packages = { "libc6" } }

for _, release in ipairs { "old", "new" } do
  for _, case in ipairs {
    { "scenes", "inlined", ";main.spin;", MAIN .. "main.inlined;main.outer;main.inner;main.spin;" },
    { "scenes", "collect", ";runtime.gcDrain;", ";runtime.gcBgMarkWorker;runtime.systemstack;" },
    { "scenes", "grow", ";runtime.copystack;", "^;runtime.goexit;main.grow.func1;main.descend;" },
    { "scenes", "clock", ";time.now;", MAIN .. "main.clock;time.Now;" },
    { "scenes", "signalled", ";runtime.sigtramp;", MAIN .. "main.signalled;" },
    { "cgo", "callback", ";main.spin;", MAIN .. "*;c_outer;CalledBack;crosscall2;*;main.spin;" },
  } do
    local program, scene, part, callers = table.unpack(case)
    t.test(("the %s Go: %s"):format(release, scene), function()
      local pid = machine.guest:start(("/opt/bin/go/%s-%s %s"):format(program, release, scene))
      local bundle = machine:capture("go -F 1999 -d 0.5 --pid " .. pid)
      machine.guest:output("kill -KILL " .. pid)
      arm64.expect_rooted(bundle)
      java.expect(java.matching(java.stacks(bundle), part), callers, 0.95)
    end)
  end
end
