-- Files that change in place during a capture must never lend their names to other code.
local captures = require "tests.support.captures"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local system = require "jitprof.system"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

-- `work` spins in a function of the given name, for that much CPU time. All have the same layout.
local WORK = [[
  #include <stdlib.h>
  #include <time.h>
  #include <sys/prctl.h>
  __attribute__((noinline)) void WORKER(void) { for (volatile int i = 0; i < 300000; i++); }
  void work(int milliseconds) {
    prctl(PR_SET_NAME, "WORKER");
    for (clock_t end = clock() + milliseconds * 1000L; clock() < end;) WORKER();
  }
  int main(int count, char **words) { work(atoi(words[1])); }]]

-- host MILLISECONDS PATH [FILE...] works in the library at PATH, after "./copy FILE PATH" for each.
local HOST = [[
  #include <dlfcn.h>
  #include <stdio.h>
  #include <stdlib.h>
  int main(int count, char **words) {
    for (int at = 3; at < count; at++) {
      char copy[999];
      snprintf(copy, sizeof copy, "./copy %s %s", words[at], words[2]);
      void *library = system(copy) ? NULL : dlopen(words[2], RTLD_NOW);
      ((void (*)(int))dlsym(library, "work"))(atoi(words[1]));
      dlclose(library);
    }
  }]]

local function compile(path, source, ...)
  fs.write(path .. ".c", source)
  t.equal(command.run({ "cc", "-O1", "-o", path, path .. ".c", ... }).code, 0)
  t.equal(command.run({ "touch", "-d", "2020-01-01", path }).code, 0)
  return path
end

local function pair(folder, ...)
  return compile(folder .. "/first", (WORK:gsub("WORKER", "first")), ...),
    compile(folder .. "/later", (WORK:gsub("WORKER", "later")), ...)
end

-- The thread's name tells which code really ran. Returns the samples that are named, by name.
local function expect_no_wrong_name(bundle)
  local named = { first = 0, later = 0 }
  for _, stack in ipairs(bundle:stacks()) do
    local leaf = stack.frames[#stack.frames]
    if named[leaf] then
      t.equal(leaf, stack.thread)
      named[leaf] = named[leaf] + stack.count
    end
  end
  return named
end

local AWAIT_READING = [[
  while [ -e "$2" ] && ! grep -qw first bundle/unsealed/names.tsv; do sleep 0.05; done
]]

-- The first file stays until jitprof has read it, or goes so soon that it may never be read.
for _, milliseconds in ipairs { 500, 20 } do
  local is_read = milliseconds > 100
  local function check(folder, line)
    local copy = "#!/bin/sh\n" .. (is_read and AWAIT_READING or "") .. 'exec cp -p "$1" "$2"'
    fs.write(folder .. "/copy", copy, tonumber("755", 8))
    local arguments = { "run", "native", "-F", 999, "-o", "bundle", "--", table.unpack(line) }
    local result = jitprof.run(arguments, { cwd = folder })
    t.equal(result.code, 0, result.stderr)
    local named = expect_no_wrong_name(jitprof.bundle(folder .. "/bundle"))
    t.at_least(named.later, milliseconds / 4)
    if is_read then
      t.at_least(named.first, milliseconds / 4)
    end
  end

  t.test(("a program that is overwritten after %d ms"):format(milliseconds), function()
    local folder = t.scratch()
    local first, later = pair(folder)
    local script = 'for file in "$1" "$2"; do ./copy "$file" "$0"; "$0" "$3"; done'
    check(folder, { "sh", "-c", script, folder .. "/program", first, later, milliseconds })
  end)

  t.test(("a library that is overwritten after %d ms"):format(milliseconds), function()
    local folder = t.scratch()
    local first, later = pair(folder, "-shared", "-fPIC")
    local host = compile(folder .. "/host", HOST)
    check(folder, { host, milliseconds, folder .. "/lib.so", first, later })
  end)
end

t.test("a program that is touched keeps its names", function()
  local program = captures.copy(workloads.burn, t.scratch() .. "/burn")
  local script = '"$0" --cpu-seconds 1 & sleep 0.02; touch "$0"; wait'
  local bundle = jitprof.capture { "native", "-F", 999, "--", "sh", "-c", script, program }
  t.at_least(bundle:total_share "burn_round", 0.8)
end)

t.test("a library that a container copied over while it was in use lends no names", function()
  t.need(system.uid() == 0, "root")
  local folder = t.scratch()
  local first, later = pair(folder, "-shared", "-fPIC")
  local user = compile(folder .. "/user", "void work(int); int main() { work(60000); }", first)
  local script = [[
    mkdir lower upper work merged && cp "$1" lower/lib.so &&
    mount -t overlay overlay -o lowerdir=lower,upperdir=upper,workdir=work merged || exit
    (until grep -qx first /proc/$$/comm; do sleep 0.02; done; cp "$2" merged/lib.so; echo ready) &
    LD_PRELOAD=merged/lib.so exec "$0"]]
  local started = workloads.start { "unshare", "-m", "sh", "-c", script, user, first, later }
  local bundle = jitprof.sample(300, { "native", "--pid", started.pid })
  expect_no_wrong_name(bundle)
end)
