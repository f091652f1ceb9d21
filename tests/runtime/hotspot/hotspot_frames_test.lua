-- slow
-- Stacks that are more than Java calling Java, and code that goes away during the capture.
local fs = require "jitprof.fs"
local java = require "tests.support.java"
local jitprof = require "tests.support.jitprof"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local TURN = "^;Scenes.main;Scenes.turn;"
local EXACT = "-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints "

local function main_stacks(version, words)
  local bundle = java.profile(version, words, 0.5)
  return java.certain(java.stacks(bundle, "main")), bundle
end

for _, version in ipairs { 8, 17, 25 } do
  t.test(("JDK %d: Java calls C, which calls Java, which calls C"):format(version), function()
    local stacks, bundle =
      main_stacks(version, "Scenes jni " .. workloads.folder .. "/libscenes.so")
    local down = "Scenes.down;Java_Scenes_down;call_back;*;"
    local up = "Scenes.up;Scenes.downAgain;Java_Scenes_downAgain;native_spin;"
    java.expect(stacks, TURN .. down .. up, 0.98)
    t.at_least(bundle.manifest.coverage.rooted, 0.97)
  end)

  t.test(("JDK %d: Java frames survive C with no unwind tables"):format(version), function()
    local stacks = main_stacks(version, "Scenes jni " .. workloads.folder .. "/libscenes-bare.so")
    java.expect(stacks, TURN .. "Scenes.down;*;Scenes.up;Scenes.downAgain;*native_spin;", 0.98)
  end)
end

for _, version in ipairs { 17, 25 } do
  t.test(("JDK %d: Java frames lie under the VM's"):format(version), function()
    local in_vm = java.matching(main_stacks(version, "Scenes vm"), ";JVM_FillInStackTrace;")
    local chain = "Scenes.inVm;java.lang.Throwable.<init>;*.fillInStackTrace;*JVM_FillInStackTrace;"
    java.expect(in_vm, TURN .. chain, 0.998)
  end)
end

t.test("Java frames lie under the kernel's", function()
  local stacks, bundle = main_stacks(21, "Scenes kernel")
  t.need(bundle.manifest.samples.kernel > 0, "leave to sample the kernel")
  local chain = "Scenes.inKernel;*;java.io.FileInputStream.readBytes;*;read;*;vfs_read;"
  java.expect(java.matching(stacks, ";vfs_read;"), TURN .. chain, 0.998)
  t.equal(java.kinds(bundle).vfs_read, { kernel = true })
end)

local function of_threads(bundle, pattern)
  return (
    java.matching(java.stacks(bundle), function(stack)
      return stack.thread:find(pattern)
    end)
  )
end

for _, version in ipairs { 17, 25 } do
  t.test(("JDK %d: GC and compiler threads are rooted"):format(version), function()
    local bundle = java.profile(version, "-XX:+UseG1GC Scenes gc", 0.5)
    java.expect(of_threads(bundle, "^GC Thread"), ";thread_native_entry;Thread::call_run;", 0.99)
    t.at_least(bundle.manifest.coverage.rooted, 0.97)

    local argv = java.command(version, "-Xcomp Scenes lines")
    local starting = workloads.start(argv, { ready = false })
    jitprof.await_cpu(starting.pid, 0.1) -- Until it has loaded libjvm.so, it is no JVM.
    local compiling = java.capture(starting.pid, 0.7)
    local loop = ";thread_native_entry;*;CompileBroker::compiler_thread_loop;"
    java.expect(of_threads(compiling, "^C%d CompilerThread%d"), loop, 0.99)
  end)
end

for _, version in ipairs { 21, 25 } do
  t.test(("JDK %d: a virtual thread that never yielded is whole"):format(version), function()
    local bundle = java.profile(version, "Scenes virtual", 0.5)
    local stacks = java.matching(java.stacks(bundle), ";Scenes.neverYields;")
    java.expect(
      stacks,
      "^;*ForkJoinWorkerThread.run;*VirtualThread.run;*Scenes.neverYields;",
      0.998
    )
    t.lacks(bundle:folded(), "[frames in the heap]")
    t.at_least(bundle.manifest.coverage.rooted, 0.97)
  end)
end

for _, case in ipairs { { 17, "-Xint" }, { 21, "-XX:TieredStopAtLevel=1" }, { 25, "" } } do
  local version, mode = table.unpack(case)
  t.test(("JDK %d: a stack of 10,000 frames is whole %s"):format(version, mode), function()
    t.need(require("jitprof.system").uid() == 0, "root, for the BPF copier")
    local bundle = java.profile(version, mode .. " -Xss8m Scenes deep", 0.5, "-F", 99)
    local stacks = java.matching(java.stacks(bundle, "main"), ";Scenes.spin;")
    java.expect(
      stacks,
      "^;Scenes.main;Scenes.turn;" .. ("Scenes.recurse;"):rep(10000) .. "Scenes.spin;",
      1
    )
  end)
end

for _, mode in ipairs { "-Xint", "-XX:TieredStopAtLevel=1" } do
  t.test("a stack deeper than perf's copy keeps its leaf side, with " .. mode, function()
    local words = mode .. " -Xss8m Scenes deep"
    local bundle = java.profile(17, words, 0.3, "-F", 199, "--copier", "perf")
    local stacks = java.matching(java.stacks(bundle, "main"), ";Scenes.spin;")
    java.expect(stacks, "^;[truncated];" .. ("Scenes.recurse;"):rep(400), 1)
    t.at_most(bundle.manifest.coverage.rooted, 0.5)
  end)
end

local function line_marked(label)
  local before = assert(fs.read "tests/workloads/Scenes.java"):match("^(.*)// line: " .. label)
  return select(2, before:gsub("\n", "")) + 1
end

for _, case in ipairs { { 8, "" }, { 17, "-Xint" }, { 21, "" }, { 25, "" } } do
  local version, flag = table.unpack(case)
  t.test(("JDK %d: --lines gives the lines of the source %s"):format(version, flag), function()
    local words = EXACT .. flag .. " Scenes lines"
    local bundle = java.profile(version, words, 0.5, "--lines")
    local stacks = java.stacks(bundle, "main")
    for _, call in ipairs { "first", "second" } do
      local lines = { line_marked(call), line_marked "spin" }
      t.contains(
        bundle:folded(),
        (";Scenes.twoLines():%d;Scenes.spin():%d "):format(table.unpack(lines))
      )
      java.expect(stacks, (";Scenes.twoLines:%d;Scenes.spin:%d;"):format(table.unpack(lines)), 0.45)
    end

    local merged = jitprof.run { "report", bundle.path, "--format", "folded", "--no-lines" }
    local count = merged.stdout:match ";Scenes.twoLines%(%);Scenes.spin%(%) (%d+)\n"
    t.at_least(tonumber(count), 0.85 * java.count(stacks), merged.stdout)
    t.equal(merged.stdout:match "[^;]*%):%d+", nil)
  end)
end

-- A caller that has inlined one generation goes on running for the next, and the JVM's own tables
-- then give its type check the name of the inlined method, whose class is still loaded.
local NOT_INLINED = "-XX:CompileCommand=quiet -XX:CompileCommand=dontinline,Gen0*::applyAsLong "

for _, case in ipairs {
  { 8, "Parallel" },
  { 11, "G1" },
  { 17, "G1" },
  { 21, "Serial" },
  { 25, "G1" },
  { 25, "Z" },
} do
  local version, collector = table.unpack(case)
  t.test(("JDK %d, %s GC: unloading gives no wrong name"):format(version, collector), function()
    local words = EXACT .. NOT_INLINED .. "-XX:+Use" .. collector .. "GC Generations"
    local bundle = java.profile(version, words, 2)
    local stacks, generations = of_threads(bundle, "^Gen%d+$"), {}
    local wrong = java.matching(stacks, function(stack)
      generations[stack.thread] = true
      return stack.text:gsub(";" .. stack.thread .. "%.", ";"):find ";Gen%d+%."
    end)
    t.equal(java.count(wrong), 0, java.describe(wrong))
    local seen = 0
    for _ in pairs(generations) do
      seen = seen + 1
    end
    t.at_least(seen, 5, "generations")

    local ambiguous = java.matching(stacks, "[ambiguous]")
    t.share(java.count(ambiguous), java.count(stacks), { 0, 0.15 }, java.describe(ambiguous))
    java.expect(stacks, ";Generations.exercise;Gen*.applyAsLong;", 0.5)
  end)
end
