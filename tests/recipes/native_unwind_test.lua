local captures = require "tests.support.captures"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local system = require "jitprof.system"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local NO_FRAME_POINTERS = captures.shapes .. "-no-fp"

local function launch(...)
  return jitprof.capture { "native", "-F", 999, "--", ... }
end

local function is_start_or_end(stack)
  return stack:find "execve" or stack:find "_dl_start" or stack:find "do_exit"
end

-- Judges the share of samples whose stack, as "root;…;leaf", matches the pattern. Loading a program
-- and ending it take a time that depends on the machine, and are left out.
local function expect_share(bundle, pattern, expected)
  local matching, all = 0, 0
  for _, stack in ipairs(bundle:stacks()) do
    local frames = table.concat(stack.frames, ";")
    if not is_start_or_end(frames) then
      matching, all = matching + (frames:find(pattern) and stack.count or 0), all + stack.count
    end
  end
  t.share(matching, all, expected, pattern)
end

local function expect_rooted(bundle)
  captures.expect_coverage(bundle.manifest, "rooted", { 0.998, 1 })
end

t.test("a stock python3 has whole stacks", function()
  t.need(fs.stat "/usr/bin/python3", "Debian's python3")
  local script = "import argparse, inspect\ns = inspect.getsource(argparse)\n"
    .. "for _ in range(300): compile(s, 'x', 'exec')"
  local bundle = launch("/usr/bin/python3", "-c", script)
  expect_rooted(bundle)
  t.equal(bundle.manifest.sampling.unwind, "stack-copy")
  expect_share(bundle, ";Py_BytesMain;", { 0.98, 1 })
end)

t.test("a stock xz has whole stacks, in its worker threads too", function()
  local input = workloads.program "perf"
  local bundle =
    launch("sh", "-c", 'head -c 3000000 "$0" | xz -T2 --block-size=1M >/dev/null', input)
  t.at_least(bundle.manifest.samples.count, 300)
  expect_rooted(bundle)
end)

t.test("without frame pointers, only the stack copy finds the callers", function()
  local chain = "main;" .. ("descend;"):rep(20) .. "spin"
  expect_share(launch(NO_FRAME_POINTERS, "deep", 0.5, 20), "^_start;.*" .. chain, { 0.995, 1 })
  local by_pointers = jitprof.capture {
    "native",
    "--unwind",
    "frame-pointer",
    "-F",
    999,
    "--",
    NO_FRAME_POINTERS,
    "deep",
    0.3,
    20,
  }
  expect_share(by_pointers, chain, 0)
  captures.expect_coverage(by_pointers.manifest, "rooted", { 0, 0.02 })
end)

t.test("without unwind tables either, the code itself gives them", function()
  local bundle = launch(captures.shapes .. "-no-tables", "deep", 0.5, 20)
  expect_share(bundle, "main;" .. ("descend;"):rep(20) .. "spin", { 0.995, 1 })
  expect_rooted(bundle)
end)

t.test("a signal handler's stack goes on into the code that it interrupted", function()
  local bundle = launch(NO_FRAME_POINTERS, "signal", 0.5)
  expect_share(bundle, "main;interrupted;.*raise;.*;on_signal;spin", { 0.995, 1 })
  expect_rooted(bundle)
end)

local CLOCK_READERS = {
  ["main;now"] = true,
  ["main;watch_clock;now"] = true,
  ["main;watch_clock;extend_deadline"] = true,
  ["main;watch_clock;extend_deadline;now"] = true,
}

t.test("the vDSO and PLT entries unwind", function()
  local bundle = launch(NO_FRAME_POINTERS, "clock", 1.5)
  expect_share(bundle, "main;watch_clock", { 0.998, 1 })
  expect_share(bundle, "watch_clock;now;[%w_]*clock_gettime[^;]*;.", { 0.4, 1 })
  for _, stack in ipairs(bundle:stacks()) do
    if stack.frames[#stack.frames] == "clock_gettime@plt" then
      local callers = table.concat(stack.frames, ";"):match ";(main;.*);"
      t.truthy(CLOCK_READERS[callers], table.concat(stack.frames, ";"))
    end
  end
  expect_rooted(bundle)
end)

t.test("kernel frames stand on top of their user frames", function()
  t.need(system.uid() == 0, "root")
  expect_share(launch(NO_FRAME_POINTERS, "kernel", 0.5), "main;read_zeros;.*;vfs_read", { 0.95, 1 })
end)

local function launch_copied_by(copier, frequency, ...)
  local bundle = jitprof.capture { "native", "--copier", copier, "-F", frequency, "--", ... }
  t.equal(bundle.manifest.sampling.copier, copier)
  return bundle
end

t.test("a stack deeper than perf's copy keeps its leaf side", function()
  local bundle = launch_copied_by("perf", 999, NO_FRAME_POINTERS, "deep", 0.5, 2000)
  expect_share(bundle, "^%[truncated%];" .. ("descend;"):rep(200) .. ".*spin", { 0.98, 1 })
  captures.expect_coverage(bundle.manifest, "rooted", { 0, 0.02 })
end)

t.test("perf's copy gives whole stacks that fit it", function()
  local bundle = launch_copied_by("perf", 999, NO_FRAME_POINTERS, "deep", 0.5, 20)
  expect_share(bundle, "^_start;.*main;" .. ("descend;"):rep(20) .. "spin", { 0.995, 1 })
end)

t.test("the BPF copier is the default, and gives each of 2,500 frames", function()
  t.need(system.uid() == 0, "root")
  local bundle = jitprof.capture { "native", "--", NO_FRAME_POINTERS, "deep", 0.7, 2500 }
  t.equal(bundle.manifest.sampling.copier, "bpf")
  expect_share(bundle, "^_start;.*;main;" .. ("descend;"):rep(2500) .. "spin", { 0.98, 1 })
  expect_rooted(bundle)
end)

t.test("the rings share one cap, and the journal holds no stack memory", function()
  local cap = system.cpu_count() << 21
  local bundle = jitprof.capture {
    "native",
    "-F",
    999,
    "--ring-memory",
    cap,
    "--",
    NO_FRAME_POINTERS,
    "deep",
    0.5,
    20,
  }
  t.equal(bundle.manifest.sampling.ring_bytes, cap)
  t.at_most(fs.stat(bundle.path .. "/perf.data").size / bundle.manifest.samples.count, 400)
  t.lacks(captures.perf("evlist", "-v", "-i", bundle.path .. "/perf.data"), "STACK_USER")
end)
