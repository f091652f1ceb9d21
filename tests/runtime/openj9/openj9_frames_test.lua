-- slow
-- Stacks that are more than Java calling Java, and classes that go away during the capture.
local bytecode = require "tests.support.bytecode"
local fs = require "jitprof.fs"
local java = require "tests.support.java"
local jitprof = require "tests.support.jitprof"
local openj9 = require "tests.support.openj9"
local stacks = require "tests.support.openj9_stacks"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local TURN = "^;Scenes.main;Scenes.turn;"

local function scene(flag, words, ...)
  local bundle = stacks.profile(
    { flag, "-Xss8m", "-Xgcthreads1" },
    { "Scenes", table.unpack(words) },
    ...
  )
  return java.stacks(bundle, "main"), bundle
end

local function line_marked(label)
  local before = assert(fs.read "tests/workloads/Scenes.java"):match("^(.*)// line: " .. label)
  return select(2, before:gsub("\n", "")) + 1
end

for _, mode in ipairs {
  { name = "interpreted", flag = "-Xint", kind = "interpreted" },
  { name = "compiled", flag = stacks.compiling "Scenes.*|java/io/FileInputStream.*", kind = "jit" },
} do
  t.test(mode.name .. " Java calls C, which calls Java, which calls C", function()
    local main, bundle = scene(mode.flag, { "jni", workloads.folder .. "/libscenes.so" })
    local up = "Scenes.up;Scenes.downAgain;*Java_Scenes_downAgain;native_spin;"
    java.expect(main, TURN .. "Scenes.down;*" .. up, 0.98)
    t.lacks(bundle:folded(), "Scenes.down();Scenes.down()")
    t.truthy(java.kinds(bundle)["Scenes.up"][mode.kind])
  end)

  t.test(mode.name .. " frames survive C with no unwind tables", function()
    local main = scene(mode.flag, { "jni", workloads.folder .. "/libscenes-bare.so" })
    java.expect(main, TURN .. "Scenes.down;*Scenes.up;Scenes.downAgain;*native_spin;", 0.98)
  end)

  t.test(mode.name .. " frames lie under a system call", function()
    local main = scene(mode.flag, { "kernel" })
    local chain = "Scenes.inKernel;java.io.FileInputStream.read;java.io.FileInputStream.readBytes;"
    java.expect(java.matching(main, ";vfs_read;"), TURN .. chain .. "*;read;*;vfs_read;", 0.998)
    java.expect(main, "^;Scenes.main;", 0.99)
  end)

  t.test(mode.name .. " frames lie under the collector's", function()
    local main = scene(mode.flag, { "gc" })
    local collecting = java.matching(main, ";MM_Collector::garbageCollect;")
    t.at_least(java.count(collecting), 100, java.describe(main))
    java.expect(collecting, TURN .. "Scenes.collected;", 0.998)
    java.expect(collecting, TURN .. "Scenes.collected;java.lang.System.gc;java.lang.Runtime.gc;", 0)
    java.expect(main, "^;Scenes.main;", 0.99)
  end)

  t.test("a stack of 10,000 " .. mode.name .. " frames is whole", function()
    local started =
      openj9.start_pod { command = openj9.java({ mode.flag, "-Xss8m" }, "Scenes", "deep") }
    local bundle = jitprof.sample(80, { "openj9", "--pid", started.pid, "-F", 99 })
    local spinning = java.matching(java.stacks(bundle, "main"), ";Scenes.spin;")
    java.expect(spinning, TURN .. ("Scenes.recurse;"):rep(10000) .. "Scenes.spin;", 1)
  end)

  t.test("--lines gives " .. mode.name .. " callers the lines of the source", function()
    local main = scene(mode.flag, { "lines" }, "--lines")
    -- Where a compiled leaf is, OpenJ9 does not record.
    local leaf = mode.kind == "jit" and "" or ":" .. line_marked "spin"
    for _, call in ipairs { "first", "second" } do
      local wanted = (";Scenes.twoLines:%d;Scenes.spin%s;"):format(line_marked(call), leaf)
      t.share(java.count((java.matching(main, wanted))), java.count(main), 0.5, java.describe(main))
    end
  end)
end

for _, case in ipairs {
  { "interpreted", "-Xint" },
  { "compiled", stacks.compiling("CallKinds*", "CallKinds.*ing*") },
  { "mixed", stacks.compiling "CallKinds.*ing*" },
} do
  t.test("short calls of every kind agree with the bytecode: " .. case[1], function()
    local bundle = stacks.profile({ case[2] }, { "CallKinds" }, "--lines")
    java.expect(java.stacks(bundle, "main"), "^;CallKinds.main:", 0.99)

    -- What a method handle calls is in no bytecode.
    local handled, rest = java.matching(bundle:stacks(), function(stack)
      stack.text = ";" .. table.concat(stack.frames, ";")
      return stack.text:find ";CallKinds%.handling"
    end)
    java.expect(handled, function(stack)
      local callees = stack.text:match ";CallKinds%.handling(.*)"
      return not callees:gsub(";CallKinds%.leaf", "", 1):find ";CallKinds%."
    end, 0.999)

    local calls, wrong = bytecode.judge_calls(rest, openj9.home() .. "/bin/javap", workloads.folder)
    local disagreeing = calls.disagrees or 0
    t.share(disagreeing, disagreeing + calls.agrees, { 0, 0.001 }, wrong)
  end)
end

t.test("threads have their full Java names", function()
  local main, bundle = scene(stacks.compiling "Scenes.*", { "names", 200 })
  local named = 0
  for _, name in ipairs {
    "payment-service-worker-pool-1",
    "payment-service-worker-pool-2",
    "dépôt-de-données-principal",
    "注文-🚀-processing-thread",
  } do
    local busy =
      java.expect(java.stacks(bundle, name), "^;java.lang.Thread.run;*;Scenes.busy;", 0.99)
    named = named + java.count(busy)
  end
  local busy = java.matching(java.stacks(bundle), ";Scenes.busy;")
  t.equal(named, java.count(busy), java.describe(busy))
  java.expect(main, "^;Scenes.main;", 0.99)
end)

-- Each class runs on a thread of its own name, so any other generation's name there is wrong.
for _, case in ipairs {
  { "interpreted", "-Xint", "bpf" },
  { "compiled", stacks.compiling "Gen*", "bpf" },
  { "with inlining", stacks.compiling("Gen*", "*.applyAsLong*"), "bpf" },
  { "compiled, with perf's copies", stacks.compiling "Gen*", "perf" },
} do
  t.test("unloading classes gives no wrong name: " .. case[1], function()
    local argv = openj9.java({ case[2], "-verbose:class" }, "Generations")
    -- The VM's own output can break up the line "ready".
    local started = openj9.start_pod { command = argv, ready = false }
    task.poll(60, 0.02, function()
      return started.log():find "class load: Gen%d"
    end)
    local bundle =
      jitprof.sample(4000, { "openj9", "--pid", started.pid, "-F", 1999, "--copier", case[3] })
    t.at_least(select(2, started.log():gsub("class unload: Gen%d", "")), 5, "unloaded classes")
    local working = java.matching(java.stacks(bundle), function(stack)
      return stack.thread:find "^Gen%d+$"
    end)
    local wrong = java.matching(working, function(stack)
      return stack.text:gsub(";" .. stack.thread .. "%.", ";"):find ";Gen%d+%."
    end)
    t.equal(java.count(wrong), 0, java.describe(wrong))
    java.expect(working, ";Generations.exercise;Gen*.applyAsLong;", 0.5)
    java.expect(working, function(stack)
      return stack.text:find ";Generations%.exercise;" or stack.text:find ";%[ambiguous%];"
    end, 0.95)
  end)
end
