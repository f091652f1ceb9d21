-- An arm64 guest with jitprof and the workloads, and the tests that hold for each of its JDKs.
--
-- With -icount the guest's clock counts instructions. Shares are then exact, and a sample can fall
-- on any instruction; otherwise QEMU interrupts only where a run of instructions begins.
local call_tree = require "tests.support.call_tree"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local guest = require "tests.vm.guest"
local java = require "tests.support.java"
local json = require "jitprof.json"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local arm64 = {}

arm64.programs = workloads.build .. "/arm64/workloads"

local Machine = {}
Machine.__index = Machine

-- Takes `packages`, `files` and `qemu` as guest.boot does. The arm64 workloads are in /opt/bin.
function arm64.boot(options)
  local made = command.run { "make", "-s", "ARCH=arm64", "all", "arm64-workloads" }
  assert(made.code == 0, made.stderr)
  local files = options.files or {}
  files["/usr/bin/jitprof"] = workloads.build .. "/dist/jitprof-linux-arm64"
  files["/opt/bin"], files["/opt/classes"] = arm64.programs, workloads.folder
  -- stylua: ignore
  local qemu = {
    "-cpu", "max,sve=off,pauth-impdef=on", "-icount", "shift=2,sleep=off",
    table.unpack(options.qemu or {}),
  }
  local booted = guest.boot {
    architecture = "arm64",
    packages = options.packages,
    files = files,
    cpus = 1,
    memory = 3072,
    qemu = qemu,
  }
  return setmetatable({ guest = booted }, Machine)
end

-- `words` begin with the recipe. The guest keeps the bundle as /tmp/bundle until the next one.
function Machine:capture(words, seconds)
  local line = "jitprof run " .. words:gsub("^%S+", "%0 -o bundle")
  self.guest:output("rm -rf bundle*\n" .. line, seconds)
  return self.guest:bundle "/tmp/bundle"
end

function Machine:launch(recipe, line)
  return self:capture(recipe .. " -F 999 -- " .. line)
end

function arm64.expect_rooted(bundle, share)
  local coverage = bundle.manifest.coverage
  t.at_least(coverage.rooted, share or 0.99, json.encode(coverage.unrooted))
end

function arm64.expect_shares(bundle, heavy, light)
  local shares = { bundle:self_share(heavy), bundle:self_share(light) }
  print(("    %.1f%% and %.1f%%"):format(100 * shares[1], 100 * shares[2]))
  t.near(shares[1], 0.75, 0.03, heavy)
  t.near(shares[2], 0.25, 0.03, light)
end

local TURN = "^;Scenes.main;Scenes.turn;"

local function line_marked(label)
  local before = assert(fs.read "tests/workloads/Scenes.java"):match("^(.*)// line: " .. label)
  return select(2, before:gsub("\n", "")) + 1
end

-- Declares the tests of one JDK, which `launcher` starts.
function Machine:test_java(version, launcher)
  local function test(title, body)
    t.test(("JDK %d: %s"):format(version, title), body)
  end

  -- Returns the bundle, the main thread's stacks and what the JVM printed.
  local function profile(words, options)
    local line = ("%s -Xmx128m -XX:+UseG1GC -cp /opt/classes %s"):format(launcher, words)
    local pid = self.guest:start(line, 900)
    local bundle = self:capture(("hotspot --pid %d %s"):format(pid, options or "-F 999 -d 1"))
    local printed = self.guest:output(("cat /proc/%d/fd/1; kill -KILL %d"):format(pid, pid))
    return bundle, java.certain(java.main_thread(bundle)), printed
  end

  for _, mode in ipairs { "outside", "perfmap", "agent" } do
    test("known shares in the mode " .. mode, function()
      local flag = mode == "outside" and "" or "-XX:+PreserveFramePointer "
      local bundle, stacks = profile(flag .. "BurnCPU", "-F 499 -d 8 --mode " .. mode)
      arm64.expect_shares(bundle, "BurnCPU.heavy", "BurnCPU.light")
      local caller = mode == "outside" and "^;BurnCPU.main;" or ";JavaCalls::call_helper;*;"
      java.expect(java.matching(stacks, ";BurnCPU.heavy;"), caller .. "BurnCPU.heavy;", 0.99)
    end)
  end

  for _, case in ipairs {
    { "interpreted", "-Xint" },
    { "C1", "-XX:TieredStopAtLevel=1" },
    { "C2", "-XX:-TieredCompilation -Xbatch" },
  } do
    local tier, flags = table.unpack(case)
    test(tier .. " code shows every chain and no impossible call", function()
      local apart = "-XX:CompileCommand=dontinline,CallTree::copies "
      local words = call_tree.SHAPING .. apart .. call_tree.EXACT .. flags .. " CallTree"
      local bundle, stacks = profile(words, "-F 1999 -d 4")
      java.expect(stacks, "^;CallTree.main;", 0.998)
      call_tree.expect_chains(stacks, call_tree.LEAVES)
      call_tree.expect_possible_edges(stacks)
      if tier == "interpreted" then
        t.equal(java.kinds(bundle)["CallTree.notInlined"], { interpreted = true })
      else
        call_tree.expect_kinds(bundle)
      end
    end)
  end

  -- Tiny methods, each called from the other kind of code, spend their time on the way in and out.
  for _, case in ipairs {
    { "compiled", "", "outside" },
    { "interpreted", "-Xint", "outside" },
    { "mixed", "-XX:CompileCommand=exclude,Calls::middle", "outside" },
    { "compiled", "-XX:+PreserveFramePointer", "perfmap" },
  } do
    local kind, flags, mode = table.unpack(case)
    test(("calls in %s code are whole at every instruction, mode %s"):format(kind, mode), function()
      local words = "-Xbatch -XX:CompileCommand=dontinline,Calls::* " .. flags .. " Calls"
      local _, stacks = profile(words, "-F 1999 -d 2 --mode " .. mode)
      local chain = mode == "outside" and "^;Calls.main;" or ";"
      for _, method in ipairs { "Calls.outer", "Calls.middle", "Calls.leaf" } do
        chain = chain .. method .. ";"
        local within = java.matching(stacks, ";" .. method .. ";")
        t.at_least(java.count(within), 30, method)
        java.expect(within, chain, 1)
        t.equal(java.count((java.matching(within, ";" .. method .. ";" .. method .. ";"))), 0)
      end
      if mode == "outside" then
        java.expect(stacks, "^;Calls.main;", 0.999)
      end
    end)
  end

  test("inlined methods are frames", function()
    local bundle, stacks = profile(call_tree.EXACT .. "Inlined")
    java.expect(stacks, "^;Inlined.main;*Inlined.outer;Inlined.middle;Inlined.inner;", 0.5)
    t.truthy(java.kinds(bundle)["Inlined.inner"].inlined)
  end)

  test("a deoptimised frame keeps its methods", function()
    local bundle, stacks, printed = profile(
      "-Xbatch -XX:-TieredCompilation -XX:+PrintCompilation "
        .. "-XX:CompileCommand=dontinline,Deoptimised::call* Deoptimised"
    )
    t.truthy(printed:find "Deoptimised::caller [^\n]*made not entrant", printed)
    local chain = "^;Deoptimised.main;Deoptimised.caller;Deoptimised.inlined;Deoptimised.callee;"
    java.expect(stacks, chain, 0.99)
    t.truthy(java.kinds(bundle)["Deoptimised.inlined"].inlined)
  end)

  test("Java calls C, which calls Java, and Java calls the VM", function()
    local _, stacks = profile "Scenes jni /opt/bin/libscenes.so"
    local down = "Scenes.down;Java_Scenes_down;call_back;*;"
    local up = "Scenes.up;Scenes.downAgain;Java_Scenes_downAgain;native_spin;"
    java.expect(stacks, TURN .. down .. up, 0.9)
    _, stacks = profile "Scenes vm"
    local chain = "Scenes.inVm;java.lang.Throwable.<init>;*.fillInStackTrace;*JVM_FillInStackTrace;"
    java.expect(java.matching(stacks, ";JVM_FillInStackTrace;"), TURN .. chain, 0.99)
  end)

  test("the interpreter's frames give lines", function()
    local _, stacks = profile("-Xint Scenes lines", "-F 999 -d 1 --lines")
    for _, call in ipairs { "first", "second" } do
      local chain = ";Scenes.twoLines:%d;Scenes.spin:%d;"
      java.expect(stacks, chain:format(line_marked(call), line_marked "spin"), 0.35)
    end
  end)

  if version >= 21 then
    test("a virtual thread's frozen frames are read or marked, above its carrier", function()
      local stacks = java.matching(java.stacks((profile "Scenes resumed")), ";Scenes.resumed;")
      local carrier = "^;java.util.concurrent.ForkJoinWorkerThread.run;*Continuation.run;*"
      java.expect(stacks, carrier .. "Scenes.resumed;", 0.95)
      local _, whole = java.matching(stacks, "[frames in the heap]")
      local _, wrong = java.matching(whole, "Continuation.enter;*" .. ("Scenes.resumed;"):rep(31))
      t.equal(java.count(wrong), 0, java.describe(wrong))
    end)
  end
end

return arm64
