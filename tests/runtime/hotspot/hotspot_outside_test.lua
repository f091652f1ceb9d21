-- The default mode needs nothing from the JVM, and leaves nothing in it.
local captures = require "tests.support.captures"
local command = require "jitprof.command"
local findings = require "tests.support.findings"
local fs = require "jitprof.fs"
local java = require "tests.support.java"
local jitprof = require "tests.support.jitprof"
local pod = require "tests.support.pod"
local system = require "jitprof.system"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local CHAIN = "^;Scenes.main;Scenes.turn;Scenes.twoLines;"
-- After a few seconds the JIT would inline it, and its samples would count for its caller.
local CALLED = "-XX:CompileCommand=quiet -XX:CompileCommand=dontinline,Scenes::twoLines "

local function output(argv, options)
  local result = command.run(argv, options)
  t.equal(result.code, 0, result.stderr)
  return result.stdout
end

local function outward_state(pid)
  local script = "cd /proc/$0; cat maps task/*/comm; ls task; readlink fd/*; ls -A root/tmp cwd/"
  return output { "sh", "-c", script, tostring(pid) }
end

for _, flags in ipairs { "-XX:+DisableAttachMechanism -Xrs", "-Xrs", "" } do
  t.test("the JVM gets no signal and stays as it was " .. flags, function()
    -- With no compiler and no garbage, it changes nothing by itself.
    local argv = java.command(17, flags .. " -Xint -XX:+UseSerialGC Scenes lines")
    local started = pod.start { command = argv }
    local before, folder = outward_state(started.pid), t.scratch()
    local intrusions = "kill,tkill,tgkill,rt_sigqueueinfo,rt_tgsigqueueinfo,pidfd_send_signal,"
      .. "ptrace,process_vm_writev"
    local trace = { workloads.program "strace", "-f", "--seccomp-bpf", "-o", folder .. "/calls" }
    local line = "-e trace=perf_event_open,%s %s run hotspot --pid %d -F 1999 -d 0.5 -o %s/bundle"
    for word in line:format(intrusions, jitprof.path, started.pid, folder):gmatch "%S+" do
      table.insert(trace, word)
    end
    output(trace)

    local calls = assert(fs.read(folder .. "/calls"))
    t.contains(calls, "perf_event_open(")
    for name, arguments in calls:gmatch "%d+ +([%w_]+)(%([^\n]*)" do
      local only_asks = arguments:find "^%(%d+, 0[,)]" and name ~= "ptrace"
      t.truthy(name == "perf_event_open" or only_asks, name .. arguments)
    end
    t.equal(outward_state(started.pid), before)
    t.equal(started.log(), "ready\n")

    local bundle = jitprof.bundle(folder .. "/bundle")
    java.expect(java.stacks(bundle, "main"), CHAIN, 0.97)
    t.equal(#bundle.manifest.cleanup.actions + #bundle.manifest.cleanup.residue, 0)
  end)
end

t.test("a jlinked JRE in a read-only container is walked", function()
  local jre = t.scratch() .. "/jre"
  local jlink = workloads.java(17, "jlink")
  output { jlink, "--add-modules", "java.base", "--strip-debug", "--output", jre }
  local started = pod.start {
    command = java.command(17, CALLED .. "Scenes lines", "/jre/bin/java"),
    binds = { jre .. ":/jre" },
    read_only = true,
  }
  local bundle = java.capture(started.pid, 0.5)
  java.expect(java.stacks(bundle, "main"), CHAIN, 0.98)
  t.at_least(bundle.manifest.coverage.rooted, 0.97)
end)

-- The steps of a JVM's start that are looked for take as little as 2 ms.
local AT_START = 14999

for _, version in ipairs { 8, 17, 25 } do
  t.test(("JDK %d, launched, is walked from its first Java frames"):format(version), function()
    local argv = java.command(version, "Scenes brief")
    local bundle = jitprof.capture { "hotspot", "-F", AT_START, "--", table.unpack(argv) }
    local stacks = java.stacks(bundle)
    java.expect(stacks, "^;sun.launcher.LauncherHelper.checkAndLoadMain;", 0)
    java.expect(stacks, version == 8 and ".initializeSystemClass;" or ".initPhase", 0)
    java.expect(java.stacks(bundle, "main"), "^;Scenes.main;", 0.5)
    local unknown = java.matching(stacks, "[unknown JIT code]")
    t.share(java.count(unknown), java.count(stacks), { 0, 0.01 }, java.describe(unknown))
  end)
end

t.test("a JVM that starts while jitprof is held up is walked from its first Java frames", function()
  local hold_up = 'kill -STOP $PPID; (sleep 0.15; kill -CONT $PPID) & exec "$@"'
  local argv = { "sh", "-c", hold_up, "sh", table.unpack(java.command(17, "Scenes brief")) }
  argv = { "hotspot", "-F", AT_START, "--", table.unpack(argv) }
  local bundle = jitprof.capture(argv)
  java.expect(java.stacks(bundle), ".initPhase", 0)
end)

t.test("a launched JVM's own flags decide whether its methods are marked", function()
  local exact = "-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints "
  for _, case in ipairs { { 8, exact }, { 17, exact }, { 17, "" } } do
    local argv = java.command(case[1], case[2] .. "Hidden")
    local bundle =
      jitprof.capture { "hotspot", "-F", 499, "--", "timeout", 2.5, table.unpack(argv) }
    t.contains(bundle.stdout, "Hidden.work")
    t.equal(bundle.stdout:find("[+inlined]", 1, true) == nil, case[2] == exact, "JDK " .. case[1])
  end
end)

local function extending(start)
  local path = t.scratch() .. "/site.lua"
  local source = [[return require("jitprof").recipe {
    summary = "starts early", extends = "hotspot", before = function(capture) %s end }]]
  fs.write(path, source:format(start))
  return path
end

t.test("a recipe that starts sampling before hotspot's steps keeps the Java walker", function()
  local jvm = workloads.start(java.command(17, CALLED .. "Scenes lines"))
  local bundle = jitprof.sample(500, { extending "capture:start()", "--pid", jvm.pid })
  java.expect(java.stacks(bundle, "main"), CHAIN, 0.9)

  local path, other = t.scratch() .. "/bundle", extending 'capture:start { unwind = "stack-copy" }'
  t.equal(jitprof.run({ "run", other, "-p", jvm.pid, "-d", 0.5, "-o", path }).code, 1)
  t.contains(jitprof.bundle(path).manifest.reasons[1].message, "'hotspot'")
end)

-- A JDK of links, whose libjvm.so exports one field under another name.
local function jdk_with_unknown_tables()
  local home, copy = workloads.java(17):match "^(.*)/bin/java$", t.scratch() .. "/jdk"
  output { "cp", "-rs", home, copy }
  for _, file in ipairs { "/bin/java", "/lib/libjli.so", "/lib/server/libjvm.so" } do
    output { "cp", "--remove-destination", home .. file, copy .. file }
  end
  local library = copy .. "/lib/server/libjvm.so"
  output { "sed", "-i", "s/_scopes_pcs_offset/_scopes_xxx_offset/g", library }
  return copy .. "/bin/java"
end

t.test("a JVM whose tables lack a field is left alone, and the remedy names it", function()
  local argv = workloads.burn_java { flags = { "-Xbatch" } }
  argv[1] = jdk_with_unknown_tables()
  local jvm = pod.start { command = argv, binds = { (argv[1]:gsub("/bin/java$", "")) } }
  local before, reason = findings.files(jvm.tmp), nil
  for _, recipe in ipairs { "offcpu", "auto", "hotspot" } do
    local manifest = jitprof.capture({ recipe, "-p", jvm.pid, "-F", 999, "-d", 0.3 }).manifest
    reason = findings.find(manifest.reasons, "jvm-not-understood")
    t.contains(reason.message, "_pcs_offset")
    t.at_least(manifest.samples.count, 1)
    t.equal({ manifest.cleanup.actions, manifest.cleanup.residue }, { {}, {} })
  end
  t.equal(jitprof.run({ "run", "top", "-p", jvm.pid, "-d", 0.3 }).code, 0)
  t.contains(jitprof.run({ "check", "hotspot", "-p", jvm.pid }).stdout, "_pcs_offset")
  t.contains(jitprof.run({ "ps" }).stdout, tostring(jvm.pid))
  t.equal({ findings.files(jvm.tmp), jvm.log() }, { before, "ready\n" })

  local line = {}
  for word in reason.remedy:match("jitprof (.*)"):gmatch "%S+" do
    table.insert(line, word)
  end
  jitprof.sample(300, line, { pid = jvm.pid }):expect_self("BurnCPU.heavy", captures.HEAVY)
end)

-- Both ways to the memory fail, as under Yama: the system call, and opening the file.
local function capture_without_memory(pid, mode)
  local path = t.scratch() .. "/bundle"
  local process_vm_readv = system.uname().machine == "x86_64" and 310 or 270
  local script = [[mount --bind -o nodev /dev/null /proc/$1/mem &&
    exec "$2/deny" 1 $3 "$4" run hotspot --pid $1 -F 999 -d 0.3 -o "$5" --mode $6]]
  local arguments = { pid, workloads.folder, process_vm_readv, jitprof.path, path, mode }
  output { "unshare", "--mount", "sh", "-c", script, "sh", table.unpack(arguments) }
  return jitprof.bundle(path)
end

t.test("a JVM whose memory cannot be read is never attached to, and the remedy names it", function()
  local jvm = pod.start { command = workloads.burn_java { flags = { "-Xbatch" } } }
  local before, manifest =
    findings.files(jvm.tmp), capture_without_memory(jvm.pid, "outside").manifest
  t.contains(findings.codes(manifest.reasons), "jvm-unreadable")
  t.at_least(manifest.samples.count, 1)
  t.equal({ manifest.cleanup.actions, manifest.cleanup.residue }, { {}, {} })
  t.equal({ findings.files(jvm.tmp), jvm.log() }, { before, "ready\n" })

  local remedy = findings.find(manifest.reasons, "jvm-unreadable").remedy
  output { workloads.java(17, "jcmd"), remedy:match "`jcmd (%d+) (%S+)`" }
  local bundle = capture_without_memory(jvm.pid, remedy:match "%-%-mode (%a+)")
  t.contains(bundle:folded(), "BurnCPU.heavy")
end)

local function count_java_part(counts, frames, count)
  local kept = {}
  for _, frame in ipairs(frames) do
    kept[#kept + 1] = (frame:find "^CallTree" or frame:find "^Scenes") and java.short(frame) or nil
  end
  local key = table.concat(kept, ";")
  counts[key] = (counts[key] or 0) + count
end

-- The second has hundreds of frames. Compiled, they would be more than a bundle spells out.
for _, case in ipairs {
  { "CallTree", 1999, "auto" },
  { "-Xint -Xss8m Scenes deep", 49, "perf" },
} do
  local words, frequency, copier = table.unpack(case)
  t.test("perf script shows the same Java stacks of " .. words, function()
    t.need(system.uid() == 0, "root, for a /tmp of its own")
    local bundle = java.profile(21, words, 0.5, "-F", frequency, "--copier", copier)
    local script = "mount -t tmpfs tmpfs /tmp && cp perf-*.map /tmp && "
      .. '"$0" script --max-stack 2048 -F tid,ip,sym -i perf.data'
    local shown = output(
      { "unshare", "--mount", "sh", "-c", script, workloads.program "perf" },
      { cwd = bundle.path, env = { HOME = "/tmp" } }
    )

    local ours, theirs = {}, {}
    for _, stack in ipairs(bundle:stacks()) do
      count_java_part(ours, stack.frames, stack.count)
    end
    for sample in shown:gmatch "(.-\n)\n" do
      local frames = {}
      for name in sample:gmatch "\t *%x+ ([^\n]*)" do
        table.insert(frames, 1, name)
      end
      count_java_part(theirs, frames, 1)
    end
    t.equal(theirs, ours)
    ours[""] = nil
    t.truthy(next(ours), "Java stacks")
  end)
end
