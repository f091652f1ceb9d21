-- Starts the Java workloads, and asks questions of the stacks that the HotSpot walker gave.
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local java = {}

-- `words` are the JVM's flags, the class and its arguments, with spaces between them.
function java.command(version, words, launcher)
  local argv = { launcher or workloads.java(version), "-Xmx128m", "-cp", workloads.folder }
  for word in words:gmatch "%S+" do
    table.insert(argv, word)
  end
  return argv
end

-- Captures a process in the default mode, until it has used this much CPU time. Further arguments
-- go to jitprof, with any -F first.
function java.capture(pid, seconds, ...)
  local flag, frequency = ...
  if flag == "-F" then
    return jitprof.sample(seconds * frequency, { "hotspot", "--pid", pid, ... })
  end
  return java.capture(pid, seconds, "-F", 1999, ...)
end

-- Starts a workload, captures it and ends it.
function java.profile(version, words, seconds, ...)
  local workload = workloads.start(java.command(version, words))
  local bundle = java.capture(workload.pid, seconds, ...)
  workload.stop()
  return bundle
end

-- A frame without its arguments, and a lambda's class without its number and address.
function java.short(frame)
  return (frame:gsub("%b()", ""):gsub("%$%$Lambda.*%.", "$$Lambda."))
end

-- The bundle's stacks, or one thread's. Each also has `text`: ";root;…;leaf;" in short names.
function java.stacks(bundle, thread)
  local stacks = {}
  for _, stack in ipairs(bundle:stacks()) do
    if not thread or stack.thread == thread then
      for index, frame in ipairs(stack.frames) do
        stack.frames[index] = java.short(frame)
      end
      stack.text = ";" .. table.concat(stack.frames, ";") .. ";"
      table.insert(stacks, stack)
    end
  end
  return stacks
end

function java.count(stacks)
  local count = 0
  for _, stack in ipairs(stacks) do
    count = count + stack.count
  end
  return count
end

-- The stacks that match, and the rest. `wanted` is a function, or a part of `text` in which each *
-- stands for anything and a leading ^ for the root.
function java.matching(stacks, wanted)
  local matches = wanted
  if type(wanted) == "string" then
    local pattern = wanted:gsub("[%[%]%.%$%-%+%?%%]", "%%%0"):gsub("%*", ".*")
    function matches(stack)
      return stack.text:find(pattern)
    end
  end
  local found, rest = {}, {}
  for _, stack in ipairs(stacks) do
    table.insert(matches(stack) and found or rest, stack)
  end
  return found, rest
end

-- The most frequent few, as folded lines.
function java.describe(stacks)
  table.sort(stacks, function(left, right)
    return left.count > right.count
  end)
  local lines = {}
  for index = 1, math.min(#stacks, 8) do
    local stack = stacks[index]
    lines[index] = ("\n%s%s %d"):format(stack.thread, stack.text:sub(1, 900), stack.count)
  end
  return table.concat(lines) .. "\n"
end

-- Under ZGC, the main thread may keep the launcher's name.
function java.main_thread(bundle)
  return (
    java.matching(java.stacks(bundle), function(stack)
      return stack.thread == "main" or stack.thread == "java"
    end)
  )
end

-- Code first seen just after a collection is [ambiguous], which shows in a capture this short.
function java.certain(stacks)
  local ambiguous, certain = java.matching(stacks, "[ambiguous]")
  t.share(java.count(ambiguous), java.count(stacks), { 0, 0.03 }, java.describe(ambiguous))
  return certain
end

-- At least one sample matches, and their true share is at least this. Returns those that do.
function java.expect(stacks, wanted, share)
  local found, rest = java.matching(stacks, wanted)
  local label = ("samples like %s, beside%s"):format(wanted, java.describe(rest))
  t.at_least(java.count(found), 1, label)
  if java.count(rest) > (1 - share) * java.count(stacks) then
    t.share(java.count(found), java.count(stacks), { share, 1 }, label)
  end
  return found
end

-- For each short name in symbols.tsv, the set of its kinds.
function java.kinds(bundle)
  local kinds, columns = {}, nil
  for line in assert(fs.read(bundle.path .. "/symbols.tsv")):gmatch "[^\n]+" do
    local row, index = {}, 0
    for cell in (line .. "\t"):gmatch "([^\t]*)\t" do
      index = index + 1
      row[columns and columns[index] or index] = cell
    end
    if columns then
      local name = java.short(row.name)
      kinds[name] = kinds[name] or {}
      kinds[name][row.kind] = true
    end
    columns = columns or row
  end
  return kinds
end

return java
