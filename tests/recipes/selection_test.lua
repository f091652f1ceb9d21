-- A capture is a set of processes: a pod, a container or a cgroup, with those that come later.
local captures = require "tests.support.captures"
local cgroup = require "jitprof.cgroup"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local pod = require "tests.support.pod"
local process = require "jitprof.process"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local function names_of(bundle)
  local names = {}
  for _, each in ipairs(bundle.manifest.processes) do
    names[each.name] = each
  end
  return names
end

local function compile(source)
  local path = t.scratch() .. "/program"
  fs.write(path .. ".c", source)
  t.equal(command.run({ "cc", "-O1", "-o", path, path .. ".c" }).code, 0)
  return path
end

for _, flag in ipairs { "--pod", "--container" } do
  t.test(flag .. " takes the workers of a sleeping master, and nobody else", function()
    local started = pod.start { command = { workloads.burn, "children" } }
    workloads.start { captures.shapes, "clock", 60 }
    local name = flag == "--pod" and started.name or started.id
    local bundle = jitprof.capture { "native", flag, name, "-d", 2, "-F", 499 }
    t.equal(bundle.manifest.reasons, {})
    t.equal(bundle.manifest.selection.kind, flag:sub(3))
    t.at_least(bundle:total_share "burn_round", 0.9)
    t.at_least(#bundle.manifest.processes, 2, "workers that were forked meanwhile")
    for _, each in ipairs(bundle.manifest.processes) do
      t.equal({ each.container.id, each.pod.name }, { started.id, started.name })
    end
    t.equal(captures.file_holding(bundle, "shapes"), nil)
  end)
end

local function cgroup_of(started)
  local directory = cgroup.of(assert(process.open(started.pid))):directory "perf_event"
  return directory, directory:match "/kubepods.*"
end

t.test("--cgroup takes the groups below it, and a process that joins later", function()
  local started = pod.start { command = { workloads.burn, "idle" } }
  local directory, path = cgroup_of(started)
  local outsider = workloads.start { captures.shapes, "deep", 60, 10 }
  local output = t.scratch() .. "/bundle"
  local run =
    jitprof.start { "run", "native", "--cgroup", path:match "^/[^/]+", "-F", 499, "-o", output }
  run.await "sampling: "
  fs.append(directory .. "/cgroup.procs", outsider.pid .. "\n")
  local joined = assert(process.open(outsider.pid))
  local before = joined:cpu().user
  task.poll(60, 0.1, function()
    return joined:cpu().user > before + 0.5
  end)
  run.signal "INT"
  t.equal(run.wait().code, 0)
  local bundle = jitprof.bundle(output)
  t.equal(names_of(bundle).shapes.pid, outsider.pid)
  t.at_least(bundle:total_share "main", 0.95)
  t.equal(bundle.manifest.reasons, {})
end)

t.test("what a process runs after it has left the cgroup stays out of the bundle", function()
  local started = pod.start { command = { workloads.burn, "idle" } }
  local inside, path = cgroup_of(started)
  local outside, place = cgroup.of(process.self()):directory "perf_event", t.scratch()
  local run = jitprof.start { "run", "native", "--cgroup", path, "-F", 499, "-o", place .. "/out" }
  run.await "sampling: "
  t.equal(command.run({ "cp", workloads.burn, place .. "/elsewhere" }).code, 0)
  local leave = 'echo $$ >"$0/cgroup.procs"; /bin/true; echo $$ >"$1/cgroup.procs"; exec "$2" idle'
  workloads.start { "sh", "-c", leave, inside, outside, place .. "/elsewhere" }
  -- A program that is overwritten has the capture look at its processes again.
  local overwrite =
    'echo $$ >"$0/cgroup.procs"; for _ in 1 2; do cp "$1" "$2"; "$2" --cpu-seconds 0.6; done'
  t.equal(command.run({ "sh", "-c", overwrite, inside, workloads.burn, place .. "/twice" }).code, 0)
  run.signal "INT"
  t.equal(run.wait().code, 0)
  local bundle = jitprof.bundle(place .. "/out")
  t.at_least(bundle:total_share "burn_round", 0.9)
  t.equal(captures.file_holding(bundle, "elsewhere"), nil)
end)

t.test("a selection is sampled until its last process ends", function()
  local started, path = pod.start { command = { workloads.burn, "children" } }, t.scratch() .. "/b"
  local run = jitprof.start { "run", "native", "--pod", started.name, "-d", 100, "-o", path }
  run.await "sampling: "
  jitprof.await_cpu(started.pid, 1) -- for several of the children to end
  t.equal(fs.stat(path .. "/manifest.json"), nil)
  started.stop()
  t.equal(run.wait().code, 0)
  t.equal(jitprof.bundle(path).manifest.ending, "exit")
end)

t.test("targets that cannot be taken are refused", function()
  local function status(...)
    return jitprof.run({ "check", ... }).code
  end
  t.equal(status("native", "--cgroup", "/no-such-group"), 3)
  t.equal(status("native", "--cgroup", "/no-such-group/.."), 3)
  t.equal(status("native", "--cgroup", "/a", "--pod", "b"), 2)
  t.equal(status("hotspot", "--cgroup", "/no-such-group"), 2)
end)

t.test("a forked child keeps the names of its parent's generated code", function()
  local program = compile [[
    #include <stdio.h>
    #include <string.h>
    #include <time.h>
    #include <unistd.h>
    #include <sys/mman.h>
    #include <sys/wait.h>
    __attribute__((noinline)) void spin(void) { for (volatile int i = 0; i < 1000000; i++); }
    int main(void) {
    #ifdef __x86_64__
      static const unsigned char calls[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
    #else
      static const unsigned calls[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
    #endif
      char *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), path[64];
      memcpy(code, calls, sizeof calls);
      __builtin___clear_cache(code, code + sizeof calls);
      sprintf(path, "/tmp/perf-%d.map", getpid());
      FILE *map = fopen(path, "w");
      fprintf(map, "%lx %zx generated\n", (unsigned long)code, sizeof calls);
      fflush(map);
      puts("ready"), fflush(stdout);
      for (int round = 0; round < 200; round++, wait(0))
        if (!fork()) {
          while (clock() < 300000) ((void (*)(void (*)(void)))code)(spin);
          _exit(0);
        }
    }]]
  local started = workloads.start { program }
  t.defer(function()
    fs.remove(("/tmp/perf-%d.map"):format(started.pid))
  end)
  local recipe = captures.recipe [[
    local maps <close> = require("jitprof.perfmap").follow(capture)
    capture:sample()]]
  local bundle = jitprof.capture { recipe, "--pid", started.pid, "--children", "-d", 2, "-F", 499 }
  t.at_least(bundle:total_share "spin", 0.5)
  t.near(bundle:total_share "generated", bundle:total_share "spin", 0.01)
end)

t.test("nothing in a rolling window grows with the processes that have come and gone", function()
  local folder = t.scratch()
  local script = [[echo ready; n=0; until [ -e "$0/stop" ]; do
    n=$((n+1)); cp /bin/sleep "$0/$n"; "$0/$n" 0.2; rm "$0/$n"; done]]
  local started = workloads.start { "sh", "-c", script, folder }
  t.defer(function() -- If it were killed, its `cp` could write while the folder is being removed.
    fs.write(folder .. "/stop", "")
    started.child:wait()
  end)
  local path = t.scratch() .. "/bundle"
  local run = jitprof.start {
    "run",
    "native",
    "--pid",
    started.pid,
    "--children",
    "--keep-last",
    1,
    "-o",
    path,
  }
  run.await "sampling: "
  local function holds_file(number)
    for _, descriptor in ipairs(assert(process.open(run.pid)):descriptors()) do
      if descriptor.path:gsub(" %(deleted%)$", "") == folder .. "/" .. number then
        return true
      end
    end
  end
  local early = task.poll(30, 0.1, function()
    for _, descriptor in ipairs(assert(process.open(run.pid)):descriptors()) do
      local number = descriptor.path:match(folder:gsub("%p", "%%%0") .. "/(%d+)")
      if number then
        return tonumber(number)
      end
    end
  end)
  t.truthy(early, "a child's file is held")
  local function has_let_go()
    return not holds_file(early)
  end
  t.truthy(task.poll(30, 0.5, has_let_go), "the file is let go")
  -- The pieces that have begun by now may still tell of it.
  local newest
  for _, name in ipairs(assert(fs.list(path .. "/unsealed"))) do
    newest = name:match "^piece.*%.data$" or newest
  end
  t.truthy(task.poll(30, 0.1, function()
    return not fs.stat(path .. "/unsealed/" .. newest)
  end))
  run.signal "INT"
  t.equal(run.wait().code, 0)
  local tasks = captures.perf("script", "--show-mmap-events", "-i", path .. "/perf.data")
  t.lacks(tasks, folder .. "/1\n")
  t.contains(tasks, "PERF_RECORD_MMAP2")
end)

t.test("reports group and filter by process and by pod", function()
  local burning = pod.start { command = { workloads.burn } }
  local clocking = pod.start { command = { captures.shapes, "deep", 60, 5 } }
  local bundles = {}
  for index, started in ipairs { burning, clocking } do
    bundles[index] = jitprof.capture { "native", "--pod", started.name, "-d", 0.5, "-F", 999 }
  end
  local function report(...)
    return jitprof.run({ "report", bundles[1].path, bundles[2].path, ... }).stdout
  end
  local by_pod = {}
  for _, row in ipairs(json.decode(report("--format", "json")).pods) do
    by_pod[row.name] = row.samples
  end
  t.equal(by_pod, {
    ["default/" .. burning.name] = bundles[1].manifest.samples.count,
    ["default/" .. clocking.name] = bundles[2].manifest.samples.count,
  })
  t.equal(report("--format", "folded", "--pod", burning.name), bundles[1]:folded())
  t.equal(report("--format", "folded", "--pod", "default/no-such-pod"), "")
  t.equal(report("--format", "folded", "--pod", burning.name, "--pid", clocking.pid), "")
  t.contains(
    report("--by", "process"),
    ("(pid %d) in pod default/%s"):format(burning.pid, burning.name)
  )
  t.contains(report("--by", "pod"), "  default/" .. clocking.name .. "\n")
end)

t.test("recover knows the target of a capture that kept no list of its processes", function()
  local started, path = workloads.start(workloads.burn_java()), t.scratch() .. "/out"
  local run = jitprof.start { "run", "hotspot", "--pid", started.pid, "-F", 999, "-o", path }
  local list = path .. "/unsealed/processes.csv"
  task.poll(60, 0.1, function()
    local readings = fs.read(path .. "/unsealed/usage.csv") or ""
    return readings:find "\n.*\n.*\n" -- so the journal has been written too
  end)
  run.signal "KILL"
  run.wait()
  assert(fs.remove(list))
  t.equal(jitprof.run({ "recover", path }).code, 0)
  local listed = jitprof.bundle(path).manifest.processes[1]
  t.equal({ listed.pid, listed.name, listed.runtime }, { started.pid, "java", "hotspot" })
end)
