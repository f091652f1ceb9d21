-- slow
-- Every expected chain is read off tests/workloads/hard_stacks.c.
local command = require "jitprof.command"
local jitprof = require "tests.support.jitprof"
local system = require "jitprof.system"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local ALL = { 0.99, 1 }
local FRAME_POINTERS = "-fno-omit-frame-pointer -momit-leaf-frame-pointer"
local NO_EH_FRAME = "-g -fomit-frame-pointer -fno-asynchronous-unwind-tables -fno-unwind-tables"
  .. " -ffunction-sections -Wl,--gc-sections"

local function shell(line, ...)
  local result = command.run({ "sh", "-ec", line, ... }, { timeout = 120 })
  t.equal(result.stderr, "")
  t.equal(result.code, 0)
end

local function build(flags, compiler)
  local path = t.scratch() .. "/program"
  local line = '"$1" -O2 -D_GNU_SOURCE -pthread -fno-optimize-sibling-calls %s -o "$0" '
    .. "tests/workloads/hard_stacks.c"
  shell(line:format(flags), path, workloads.program(compiler or "gcc"))
  return path
end

local function sample(argv, ...)
  local target = workloads.start(argv)
  local bundle = jitprof.sample(200, { "native", "--pid", target.pid, ... })
  target.stop()
  return bundle
end

local function scene(program, name, place)
  return { program, name, "60000", place or "main" }
end

-- Judges the share of samples whose user frames, as "root;…;leaf;", match one of the patterns.
local function expect(bundle, expected, ...)
  local matching, all, other = 0, 0, ""
  for _, stack in ipairs(bundle:stacks()) do
    local frames, matches = table.concat(stack.frames, ";") .. ";", false
    for _, pattern in ipairs { ... } do
      matches = matches or frames:find(pattern)
    end
    matching, all = matching + (matches and stack.count or 0), all + stack.count
    other = matches and other or frames
  end
  t.share(matching, all, expected, ... .. ", beside " .. other)
end

for _, compiler in ipairs { "gcc", "musl-gcc" } do
  t.test("BPF copies past a large, untouched frame, built with " .. compiler, function()
    t.need(system.uid() == 0, "root")
    local program = build("-fomit-frame-pointer -fno-stack-clash-protection", compiler)
    -- At 999 Hz, copies this large would fill a ring in a tenth of a second.
    local in_main = sample(scene(program, "large"), "--copier", "bpf", "-F", 249)
    expect(in_main, ALL, ";main;run;repeat;large_frame;")
    -- musl's threads have 128 KiB of stack, unless the program's header asks for more.
    program = build("-fomit-frame-pointer -Wl,-z,stack-size=1048576", compiler)
    local in_thread = sample(scene(program, "large", "thread"), "--copier", "bpf", "-F", 249)
    expect(in_thread, ALL, ";run;repeat;large_frame;")
    t.equal(in_thread.manifest.verdict, "complete")
  end)
end

t.test("perf's copy marks the cut in a large frame, and invents no caller", function()
  for _, flags in ipairs { FRAME_POINTERS, "-fno-asynchronous-unwind-tables" } do
    local bundle = sample(scene(build(flags), "large"), "--copier", "perf")
    expect(bundle, ALL, "^%[broken: stack not copied%];large_frame;", "^%[truncated%];large_frame;")
  end
end)

t.test("both copiers follow a fiber's stack and a signal stack to their ends", function()
  t.need(system.uid() == 0, "root")
  local program = build "-fomit-frame-pointer"
  for _, copier in ipairs { "bpf", "perf" } do
    local fiber = sample(scene(program, "framed", "thread-fiber"), "--copier", copier)
    expect(fiber, ALL, ";repeat;framed;")
    local handler = sample(scene(program, "framed", "thread-signal"), "--copier", copier)
    expect(handler, ALL, ";on_signal;repeat;framed;")
  end
end)

t.test("a fiber's stack that is deep and shallow by turns is copied whole", function()
  t.need(system.uid() == 0, "root")
  local target = workloads.start(scene(build "-fomit-frame-pointer", "uneven", "thread-fiber"))
  local bundle = jitprof.sample(2000, { "native", "--pid", target.pid, "--copier", "bpf" })
  -- The first samples are taken before the copier has learnt the depth.
  expect(bundle, { 0.9, 1 }, ";repeat;uneven;")
end)

local DEBUG_FRAMES = {
  { "in the file", "true" },
  { "compressed", 'objcopy --compress-debug-sections=zlib "$0"' },
  { "compressed in GNU's old way", 'objcopy --compress-debug-sections=zlib-gnu "$0"' },
  { "compressed by zstd", 'objcopy --compress-debug-sections=zstd "$0"' },
  {
    "in a debug file",
    'objcopy --only-keep-debug --compress-debug-sections "$0" "$0.debug"\n'
      .. 'objcopy --strip-debug --add-gnu-debuglink="$0.debug" "$0"',
  },
}

for _, kind in ipairs(DEBUG_FRAMES) do
  t.test("rules that are only in .debug_frame are used: " .. kind[1], function()
    local program = build(NO_EH_FRAME)
    shell(kind[2], program)
    expect(sample(scene(program, "endless")), ALL, "^_start;.*;main;run;repeat;endless;")
  end)
end

t.test("without .debug_frame that program has no callers", function()
  local program = build(NO_EH_FRAME)
  shell('objcopy --strip-debug "$0"', program)
  expect(sample(scene(program, "endless")), ALL, "^%[broken: no unwind table%];endless;")
end)

t.test("a Go leaf that never returns has its caller", function()
  local program = t.scratch() .. "/endless"
  local line = 'GOCACHE="$0.cache" "$1" build -o "$0" tests/workloads/endless.go'
  shell(line, program, workloads.program "go")
  for _, unwind in ipairs { "stack-copy", "frame-pointer" } do
    local bundle = sample({ "env", "GODEBUG=asyncpreemptoff=1", program }, "--unwind", unwind)
    -- The rest is Go's monitor thread.
    expect(bundle, { 0.9, 1 }, ";runtime.main;main.main;main.caller;main.endless;")
  end
end)

local MOVED_CHAIN = "^_start;.*;main;run;repeat;moved_caller;"

t.test("code that was moved to anonymous memory keeps its names and callers", function()
  expect(sample(scene(build "-fomit-frame-pointer", "moved")), ALL, MOVED_CHAIN)
end)

t.test("code that is moved during the capture keeps them too", function()
  local program = build "-fomit-frame-pointer"
  local bundle = jitprof.capture { "native", "-F", 999, "--", program, "moved", "1000", "main" }
  -- The rest is the start, and the move itself.
  expect(bundle, { 0.9, 1 }, MOVED_CHAIN)
end)

t.test("a copy that differs from the file in one byte gets none of its names", function()
  expect(sample(scene(build(FRAME_POINTERS), "changed")), ALL, ";%[unknown JIT code%];")
end)

t.test("Node.js on large pages has its own functions named", function()
  local script = "console.log('ready'); const text = JSON.stringify(Array(1e4).fill({ a: 1 }));"
    .. "for (;;) JSON.parse(text)"
  local node = workloads.program "node"
  local bundle = sample { node, "--use-largepages=on", "--single-threaded", "-e", script }
  expect(bundle, { 0.9, 1 }, "v8::internal::JsonParser")
end)

local function by_frame_pointers(name, flags)
  return sample(scene(build(flags or FRAME_POINTERS), name), "--unwind", "frame-pointer")
end

t.test("frame pointers skip no caller of a leaf, a prologue or an epilogue", function()
  for _, tables in ipairs { "", " -fno-asynchronous-unwind-tables" } do
    for _, leaves in ipairs { "", " -mno-omit-leaf-frame-pointer" } do
      local bundle = by_frame_pointers("brief", FRAME_POINTERS .. tables .. leaves)
      for _, stack in ipairs(bundle:stacks()) do
        local frames = table.concat(stack.frames, ";") .. ";"
        t.contains(frames, "main;run;repeat;" .. (frames:find ";brief;" and "brief;" or ""))
        t.contains(frames, frames:find ";tiny;" and "repeat;brief;tiny;" or "")
      end
      expect(bundle, { 0.1, 1 }, ";brief;")
    end
  end
end)

t.test("a caller that frame pointers skip, and that is not in the copy, is marked", function()
  t.need(command.run({ "uname", "-m" }).stdout == "x86_64\n", "x86-64")
  expect(by_frame_pointers "wide", ALL, "main;run;repeat;%[skipped frames%];wide_leaf;")
  local bundle = by_frame_pointers("frameless", "-fno-omit-frame-pointer")
  expect(bundle, ALL, "main;run;%[skipped frames%];frameless;framed;")
  t.equal(bundle.manifest.verdict, "degraded")
end)
