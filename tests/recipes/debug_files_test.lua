local captures = require "tests.support.captures"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local pod = require "tests.support.pod"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local SOURCE = assert(fs.realpath "tests/workloads/burn.c")
local SPLIT = "objcopy --only-keep-debug app app.debug; strip app"
local LINK = "objcopy --add-gnu-debuglink=app.debug app"
local DROP_ID = "objcopy -R .note.gnu.build-id app"
local ID_PATH = [[id=$(readelf -n app | awk '/Build ID/ {print $3}')
  mkdir -p debug/.build-id/${id:0:2}; by_id=debug/.build-id/${id:0:2}/${id:2}.debug]]

-- Runs the steps in a new folder that holds a copy of burn called app.
local function prepare(...)
  local folder = t.scratch()
  captures.copy(workloads.burn, folder .. "/app")
  local result = command.run({ "bash", "-ec", table.concat({ ... }, "\n") }, { cwd = folder })
  t.equal(result.code, 0, result.stderr)
  return folder, result.stdout
end

local function launch(folder, ...)
  local line = { "native", "-F", 999, ... }
  for _, word in ipairs { "--", folder .. "/app", "--cpu-seconds", 0.4 } do
    table.insert(line, word)
  end
  return jitprof.capture(line)
end

local function expect_named(bundle)
  bundle:expect_self("heavy", captures.HEAVY)
end

local function expect_unnamed(bundle)
  t.lacks(bundle:folded(), "heavy")
  t.contains(captures.codes(bundle.manifest.reasons)["symbols-missing"].remedy, "--debug-dir")
end

t.test("MiniDebugInfo names a stripped program, unless it is cut short", function()
  local pack = "strip -S app.debug; xz app.debug"
  local embed = "objcopy --add-section .gnu_debugdata=app.debug.xz app"
  expect_named(launch((prepare(SPLIT, pack, embed))))
  expect_unnamed(launch((prepare(SPLIT, pack, "truncate -s -40 app.debug.xz", embed))))
end)

t.test("MiniDebugInfo that unpacks beyond the limit is left alone", function()
  local pack = "truncate -s 65M app.debug; xz -0 app.debug"
  expect_unnamed(
    launch((prepare(SPLIT, pack, "objcopy --add-section .gnu_debugdata=app.debug.xz app")))
  )
end)

t.test("--debug-dir finds files by build id, in either layout", function()
  local tree = prepare(SPLIT, ID_PATH, "mv app.debug $by_id")
  expect_unnamed(launch(tree))
  expect_named(launch(tree, "--debug-dir", t.scratch(), "--debug-dir", tree .. "/debug"))
  local plain = prepare "mkdir debug; mkfifo debug/app.debug; cp app debug/any-name; strip app"
  expect_named(launch(plain, "--debug-dir", plain .. "/debug"))
end)

t.test("a debuglink without a build id holds only while its checksum does", function()
  local folder = prepare(DROP_ID, SPLIT, LINK, "mkdir .debug; mv app.debug .debug")
  expect_named(launch(folder))
  fs.append(folder .. "/.debug/app.debug", "x")
  expect_unnamed(launch(folder))
end)

t.test("the debug file of another build is never used", function()
  local other = ("cc -O1 -D_GNU_SOURCE -pthread -o app.debug '%s'"):format(SOURCE)
  local folder = prepare(SPLIT, LINK, ID_PATH, other, "cp app.debug $by_id")
  expect_unnamed(launch(folder, "--debug-dir", folder .. "/debug", "--debug-dir", folder))
end)

t.test("a --debug-dir that is no folder is a usage error", function()
  for _, path in ipairs { t.scratch() .. "/absent", workloads.burn } do
    local result = jitprof.run { "run", "native", "--debug-dir", path, "--", "true" }
    t.equal(result.code, 2)
    t.contains(result.stderr, path)
  end
end)

t.test("a debug file that only the container has is found", function()
  local folder = prepare(SPLIT, ID_PATH, "mv app.debug $by_id; chmod -R a+rX .")
  local started = pod.start {
    command = { "/srv/app" },
    binds = { folder .. "/app:/srv/app", folder .. "/debug:/usr/lib/debug" },
  }
  expect_named(jitprof.sample(300, { "native", "--pid", started.pid }))
end)

t.test("the host's debug files serve a container that has none", function()
  t.need(command.run({ "dpkg", "-s", "libc6-dbg" }).code == 0, "libc6-dbg")
  local started =
    pod.start { command = { workloads.burn }, binds = { t.scratch() .. ":/usr/lib/debug" } }
  local bundle = jitprof.sample(300, { "native", "--pid", started.pid })
  bundle:expect_total("__libc_start_call_main", { 0.95, 1 })
end)

for title, options in pairs { ["with"] = "", without = "-Wl,--no-eh-frame-hdr" } do
  t.test(("a stripped function is one row, %s .eh_frame_hdr"):format(title), function()
    -- In a position-independent program, the offsets of code equal its addresses.
    local build = ("cc -O2 -D_GNU_SOURCE -pthread -fPIE -pie %s -o app '%s'"):format(
      options,
      SOURCE
    )
    local folder, symbols = prepare(build, "nm app; strip app")
    local bundle = launch(folder)
    local function row(name)
      return ("[unknown app+0x%s]"):format(symbols:match("0*(%x+) . " .. name))
    end
    captures.expect_known_shares(bundle, row "heavy", row "light")
    captures.expect_coverage(bundle.manifest, "named", { 0, 0.03 })
    t.lacks(
      fs.read(("%s/perf-%d.map"):format(bundle.path, bundle.manifest.target.pid)) or "",
      "unknown"
    )
  end)
end

t.test("code that no FDE covers keeps its own offsets", function()
  local build = "cc -O2 -D_GNU_SOURCE -pthread -fno-asynchronous-unwind-tables -o app '%s'"
  local bundle = launch((prepare(build:format(SOURCE), "strip app")))
  -- Only the start-up code and the PLT have FDEs, and a function that had one would have a row.
  local rows, unbounded = assert(fs.read(bundle.path .. "/symbols.tsv")), 0
  for _, stack in ipairs(bundle:stacks()) do
    local leaf = stack.frames[#stack.frames]
    if leaf:find "^%[unknown app%+" and not rows:find(leaf, 1, true) then
      unbounded = unbounded + stack.count
    end
  end
  t.share(unbounded, bundle.manifest.samples.count, { 0.97, 1 })
end)
