-- slow
-- The real javac in a pod, with no JVM flag. Its class files tell whether the stacks are true.
local bytecode = require "tests.support.bytecode"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local java = require "tests.support.java"
local json = require "jitprof.json"
local openj9 = require "tests.support.openj9"
local stacks = require "tests.support.openj9_stacks"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local function start_javac(warming_rounds)
  local home, folder = openj9.home(), t.scratch()
  if not fs.stat(home .. "/src.zip") then
    t.skip "needs an OpenJ9 JDK for Java 8, with its src.zip"
  end
  local script = '"$0" -q "$1" "java/time/*" && find "$PWD" -name "*.java" >files'
  local argv = { "sh", "-c", script, workloads.program "unzip", home .. "/src.zip" }
  t.equal(command.run(argv, { cwd = folder }).code, 0)
  local arguments = { "-XDignore.symbol.file", "-nowarn", "-d", "/tmp", "@" .. folder .. "/files" }
  return openj9.start_pod {
    command = openj9.java({}, "CompileAgain", warming_rounds, table.unpack(arguments)),
    binds = { folder },
  }
end

local function expect_true_stacks(warming_rounds, sampled_rounds)
  local bundle = stacks.capture_until(start_javac(warming_rounds), function(printed)
    return select(2, printed:gsub("compiled\n", "")) >= sampled_rounds
  end, "--lines")
  local class_path = workloads.folder .. ":" .. openj9.home() .. "/lib/tools.jar"
  local calls, wrong =
    bytecode.judge_calls(bundle:stacks(), openj9.home() .. "/bin/javap", class_path)

  local main = java.stacks(bundle, "main")
  local samples = java.count(main)
  local whole, cut = java.matching(main, "^;CompileAgain.main:")
  local unnamed = java.matching(whole, function(stack)
    return stack.text:find ";%[unknown [iJ]" or stack.text:find ";%[ambiguous%]"
  end)
  local figures = "%d of %d samples reach main; calls: %s%s"
  print(figures:format(java.count(whole), samples, json.encode(calls), wrong:sub(1, 2000)))
  t.at_least(samples, 1000)
  t.at_least(java.count(whole) / samples, 0.99, java.describe(cut))
  t.at_most(java.count(unnamed) / samples, 0.01, java.describe(unnamed))
  t.at_least(calls.agrees, 10 * samples, "calls that could be checked")
  -- What is left is the JIT's own rewriting, mostly of code that joins strings.
  t.at_least(calls.agrees / (calls.agrees + (calls.disagrees or 0)), 0.999, wrong)
  t.equal(bundle.manifest.verdict, "complete", json.encode(bundle.manifest.reasons))
end

t.test("a cold javac's stacks reach main, by calls that its bytecode makes", function()
  expect_true_stacks(0, 1)
end)

t.test("a warm javac's stacks reach main, by calls that its bytecode makes", function()
  expect_true_stacks(10, 6)
end, { timeout = 300 })
