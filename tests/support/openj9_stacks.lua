-- Puts a real OpenJ9 into a known state, and takes its stacks.
local command = require "jitprof.command"
local java = require "tests.support.java"
local jitprof = require "tests.support.jitprof"
local openj9 = require "tests.support.openj9"
local t = require "tests.support.check"
local task = require "jitprof.task"

local stacks = {}

local SAMPLES, FREQUENCY = 1500, 1999

-- The flag that has the methods in `limit` compiled once, at their third call, and no others. The
-- JIT inlines none of `called`. Both are OpenJ9's filters, such as "Shares.first*|Shares.second*".
function stacks.compiling(limit, called, more)
  local flag =
    "-Xjit:count=2,bcount=2,disableAsyncCompilation,optLevel=warm,limit={%s},dontInline={%s}"
  return flag:format(limit, called or "*") .. (more and "," .. more or "")
end

-- Captures a pod and ends it. Further arguments go to jitprof.
function stacks.capture(started, ...)
  local bundle = jitprof.sample(SAMPLES, { "openj9", "--pid", started.pid, "-F", FREQUENCY, ... })
  started.stop()
  return bundle
end

-- Like `capture`, until a little after `is_done` accepts what the pod has printed meanwhile.
function stacks.capture_until(started, is_done, ...)
  local path = t.scratch() .. "/bundle"
  local run = jitprof.start {
    "run",
    "openj9",
    "-p",
    started.pid,
    "-F",
    FREQUENCY,
    "-d",
    100,
    "-o",
    path,
    ...,
  }
  run.await "sampling: "
  local before = #started.log()
  local has_happened = task.poll(100, 0.1, function()
    return is_done(started.log():sub(before + 1))
  end)
  t.truthy(has_happened, started.log())
  jitprof.await_cpu(started.pid, 0.5)
  run.signal "INT"
  local result = run.wait()
  started.stop()
  t.equal(result.code, 0, result.stderr)
  return jitprof.bundle(path)
end

-- Captures a workload in a pod. `words` are its class and arguments.
function stacks.profile(flags, words, ...)
  return stacks.capture(openj9.start_pod { command = openj9.java(flags, table.unpack(words)) }, ...)
end

-- Starts Shares in a pod, on a copy of the JDK after `change` has had the folder of its VM.
function stacks.start_on_copy(change, flags)
  local home, copy = openj9.home(), t.scratch() .. "/jdk"
  local copying = [[
    cp -rs "$0" "$1" && cd "$0" &&
    find . -name java -type f -o -name '*.so' -o -name j9ddr.dat |
      xargs cp --parents --remove-destination -t "$1" &&
    find "$1" -name libj9vm29.so]]
  local result = command.run { "sh", "-c", copying, home, copy }
  t.equal(result.code, 0, result.stderr)
  for folder in result.stdout:gmatch "([^\n]*)/libj9vm29.so" do
    change(folder)
  end
  local argv = openj9.java(flags, "Shares")
  argv[1] = copy .. "/bin/java"
  return openj9.start_pod { command = argv, binds = { copy } }
end

local TRUE_SHARES = {
  ["Shares.first;Shares.heavy;"] = 0.5,
  ["Shares.second;Shares.heavy;"] = 0.25,
  ["Shares.second;Shares.light;"] = 0.25,
}

-- Shares has its true shares, under its exact callers.
function stacks.expect_shares(bundle)
  local main, counts, total = java.stacks(bundle, "main"), {}, 0
  for path in pairs(TRUE_SHARES) do
    counts[path] = java.count((java.matching(main, "^;Shares.main;Shares.turn;" .. path)))
    total = total + counts[path]
  end
  t.share(total, java.count(main), { 0.99, 1 }, java.describe(main))
  for path, share in pairs(TRUE_SHARES) do
    t.share(counts[path], total, share, path)
  end
  t.equal(bundle.manifest.verdict, "complete", bundle.stdout)
end

local CALLERS = {
  turn = { main = true },
  first = { turn = true },
  second = { turn = true },
  heavy = { first = true, second = true },
  light = { second = true },
  mix = { heavy = true, light = true },
}

-- No stack has a method of Shares right under one that does not call it.
function stacks.expect_no_false_call(bundle)
  local wrong = java.matching(java.stacks(bundle), function(stack)
    for index = 2, #stack.frames do
      local caller = stack.frames[index - 1]
      local callers = CALLERS[stack.frames[index]:match "^Shares%.(%l+)$"]
      if callers and not callers[caller:match "^Shares%.(%l+)$"] and not caller:find "^%[" then
        return true
      end
    end
  end)
  t.equal(java.count(wrong), 0, java.describe(wrong))
end

return stacks
