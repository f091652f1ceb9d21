local attach = require "jitprof.hotspot.attach"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local hotspot = require "jitprof.hotspot"
local process = require "jitprof.process"
local system = require "jitprof.system"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local FLAGS = { "-XX:+PrintFlagsFinal", "-XX:+PreserveFramePointer", "-XX:ErrorFile=/tmp/a.log" }

local function printed_value(kind, text)
  if kind == "bool" then
    return text == "true"
  elseif kind:find "^ccstr" then
    return text
  elseif kind == "double" then
    return tonumber(text)
  end
  -- Unsigned values past 2^63 wrap, as they do in the JVM's memory.
  local value = 0
  for digit in text:gmatch "%d" do
    value = value * 10 + tonumber(digit)
  end
  return text:find "^-" and -value or value
end

for _, version in ipairs { 8, 11, 17, 21, 25 } do
  t.test(
    ("JDK %d: the version, the tables and every flag are as the JVM says"):format(version),
    function()
      local java =
        workloads.start(workloads.burn_java { version = version, flags = FLAGS, idle = true })
      local target = assert(process.open(java.pid))
      t.truthy(hotspot.matches(target))
      local jvm <close> = assert(hotspot.open(target))
      local major, release = jvm:version()
      t.equal(major, version)
      t.truthy(release:find(version == 8 and "^25%." or "^" .. version))

      local compared = 0
      for kind, name, text in java.log():gmatch "(%S+) (%S+) +:?= (%S*) +{[^\n]*" do
        local expected, actual = printed_value(kind, text), jvm:flag(name)
        if kind == "double" then
          t.near(actual, expected, 1e-5)
        else
          t.equal({ name, actual }, { name, expected })
        end
        compared = compared + 1
      end
      t.at_least(compared, 400)
      t.equal(jvm:flag "PreserveFramePointer", true)
      t.equal(jvm:flag "NoSuchFlag", nil)

      t.equal(jvm:constant "InvocationEntryBci", -1)
      t.equal(jvm:type_size "jlong", 8)
      t.equal(jvm:field("nmethod", "_name").offset, jvm:field("CodeBlob", "_name").offset)
      t.truthy(jvm:field("Universe", "_collectedHeap").address)
      t.equal(jvm:field("nmethod", "_absent"), nil)
      jvm:close()
      t.raises(function()
        jvm:flag "UseG1GC"
      end, "closed")
    end
  )
end

--- What keeps an attach from a real JVM that a stand-in describes as another release.
local function obstacle_as(target, version, release, flags)
  local open, has_thread = hotspot.open, hotspot.has_thread
  local stand_in = setmetatable({}, { __close = function() end })
  function stand_in.version()
    return version, release
  end
  function stand_in.flag(_, name)
    return (flags or {})[name] or false
  end
  function hotspot.open()
    return stand_in
  end
  function hotspot.has_thread() -- as in builds that name no thread
    return false
  end
  local problem = attach.obstacle(target)
  hotspot.open, hotspot.has_thread = open, has_thread
  return problem and problem.code
end

t.test("stand-in releases: no signal where it would hang the JVM or print its threads", function()
  local flags = { "-XX:+StartAttachListener" }
  local java = workloads.start(workloads.burn_java { flags = flags, idle = true })
  local target, socket = assert(process.open(java.pid)), "/tmp/.java_pid" .. java.pid
  t.truthy(task.poll(20, 0.02, function()
    return fs.stat(socket)
  end))
  fs.remove(socket)
  t.equal(obstacle_as(target, 8, "25.332-b09"), "attach-unsafe")
  t.equal(obstacle_as(target, 11, "11.0.12+7"), "attach-unsafe")
  t.equal(obstacle_as(target, 14, "14.0.2+12"), "attach-unsafe")
  t.equal(obstacle_as(target, 15, "15+36"), nil)
  t.equal(obstacle_as(target, 28, "28+1", { AltTempDir = "/scratch" }), "attach-unsafe")
  t.equal(obstacle_as(target, 28, "28+1", { AltTempDir = "/tmp" }), nil)
end)

t.test("the command that removes a trigger is safe to paste, whatever the JVM's folder", function()
  local folder = t.scratch() .. "/it's a $folder"
  fs.make_directory(folder)
  local argv = { "env", "-C", folder, table.unpack(workloads.burn_java { idle = true }) }
  local java = workloads.start(argv)
  fs.make_directory(folder .. "/.attach_pid" .. java.pid)
  local problem = attach.obstacle(assert(process.open(java.pid)))
  t.equal(problem.code, "attach-trigger-blocked")
  t.equal(command.run({ "sh", "-c", problem.remedy:match "rm .*" .. " -d" }).stderr, "")
  t.equal(fs.list(folder), {})
end)

t.test("an attach whose turn does not come gives up, and the next one gets its turn", function()
  t.need(system.uid() == 0, "root")
  local alone = workloads.start { "unshare", "--mount", "sh", "-c", "echo ready; exec sleep 60" }
  local attachment <close> = attach.to(nil, assert(process.open(alone.pid)), 0.05)
  local first <close> = attachment:take_turn()
  t.raises(function()
    attachment:take_turn()
  end, "attach-timeout")
  first:close()
  local _ <close> = t.truthy(attachment:take_turn())
end)

t.test("a process that is no JVM is refused", function()
  t.equal(hotspot.matches(process.self()), false)
  local jvm, problem = hotspot.open(process.self())
  t.equal({ jvm, problem.code }, { nil, "wrong-runtime" })
end)
