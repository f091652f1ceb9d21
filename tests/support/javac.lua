-- The real javac, with no JVM flag, compiling a large module of its own JDK.
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local javac = {}

-- The command that compiles a module once. The default one takes about half a minute.
function javac.command(version, module)
  module = module or "java.desktop"
  local program, folder = workloads.java(version, "javac"), t.scratch()
  local sources = program:gsub("/bin/javac$", "/lib/src.zip")
  t.need(fs.stat(sources), "the sources of JDK " .. version)
  t.equal(
    command.run({ workloads.program "unzip", "-q", sources, module .. "/*", "-d", folder }).code,
    0
  )
  local files = command.run { "find", folder, "-name", "*.java", "!", "-name", "module-info.java" }
  fs.write(folder .. "/files", files.stdout)
  local patch = ("%s=%s/%s"):format(module, folder, module)
  return {
    program,
    "-nowarn",
    "-proc:none",
    "--patch-module",
    patch,
    "-d",
    folder .. "/out",
    "@" .. folder .. "/files",
  }
end

-- Starts it, and returns once the JVM is under way.
function javac.start(version)
  local started = workloads.start(javac.command(version), { ready = false })
  jitprof.await_cpu(started.pid, 1)
  return started
end

-- Coverage over the threads that run Java code, as {samples, named, rooted, stubs, causes}.
function javac.coverage(bundle)
  local is_java, causes, in_stubs = {}, {}, 0
  local stacks, stubs = bundle:stacks(), {}
  for name in fs.read(bundle.path .. "/symbols.tsv"):gmatch "\tstub\t([^\t]*)" do
    stubs[name] = name ~= "[Interpreter]"
  end
  for _, stack in ipairs(stacks) do
    is_java[stack.thread] = is_java[stack.thread] or stack.frames[1]:find "^com%.sun%.tools%.javac"
  end
  for _, stack in ipairs(stacks) do
    local root, leaf = stack.frames[1], stack.frames[#stack.frames]
    for _, frame in
      ipairs(is_java[stack.thread] and { root, #stack.frames > 1 and leaf or nil } or {})
    do
      local cause = frame:find "^%[" and frame:gsub("%+0x%x+", "")
      if cause then
        causes[cause] = (causes[cause] or 0) + stack.count
        in_stubs = in_stubs + (stubs[frame] and stack.count or 0)
      end
    end
  end
  local samples, named, rooted = 0, 0, 0
  local report = jitprof.run { "report", bundle.path, "--format", "json", "--limit", 1 }
  for _, thread in ipairs(json.decode(report.stdout).threads) do
    if is_java[thread.name] then
      samples = samples + thread.samples
      named, rooted = named + thread.named_samples, rooted + thread.rooted_samples
    end
  end
  return {
    samples = samples,
    named = named / samples,
    rooted = rooted / samples,
    stubs = in_stubs / samples,
    causes = causes,
  }
end

return javac
