-- slow
-- Targets that are not trusted: none may hang or crash jitprof, exhaust its memory, or lead it out
-- of their own root.
local captures = require "tests.support.captures"
local command = require "jitprof.command"
local dotnet = require "tests.support.dotnet"
local findings = require "tests.support.findings"
local fs = require "jitprof.fs"
local java = require "tests.support.java"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local pod = require "tests.support.pod"
local process = require "jitprof.process"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local UNRULY = workloads.folder .. "/unruly"
local SECRET = "Zq7#kW2pXv9!mB4tRj6%hN3y"
local MOST_MEMORY, MOST_SECONDS = 128 << 20, 45
-- Sealing holds every name, and the limit of 4 million takes about 70 bytes for each.
local MOST_MEMORY_AT_LIMIT = 512 << 20

local function shell(script, ...)
  local result = command.run { "sh", "-ec", script, "sh", ... }
  t.equal(result.code, 0, result.stderr)
  return result.stdout
end

-- Starts a capture. The result waits for it, checks its peak memory and returns the bundle.
local function begin(recipe, target, seconds, ...)
  local folder = t.scratch()
  local argv = { workloads.program "time", "-o", folder .. "/peak", "-f", "%M" }
  local line = { "run", recipe, "--pid", target.pid, "-F", 999, "-d", seconds, ... }
  for _, word in ipairs { "timeout", "-sKILL", MOST_SECONDS, jitprof.path, table.unpack(line) } do
    table.insert(argv, tostring(word))
  end
  table.insert(argv, "--output=" .. folder .. "/bundle")
  local running = task.spawn(command.run, argv)
  return function(most_memory)
    local result = running:wait()
    t.equal(result.code, 0, result.stderr)
    local peak = tonumber(fs.read(folder .. "/peak")) * 1024
    t.at_most(peak, most_memory or MOST_MEMORY, "jitprof's peak")
    t.truthy(process.open(target.pid):running(), "the target runs")
    local bundle = jitprof.bundle(folder .. "/bundle")
    t.at_least(bundle.manifest.samples.count, 1)
    bundle.printed = result.stdout .. result.stderr
    bundle.codes = findings.codes(bundle.manifest.reasons)
      .. " "
      .. findings.codes(bundle.manifest.notes)
    return bundle
  end,
    folder .. "/bundle"
end

local function capture(...)
  return begin(...)()
end

local function await_sampling(path)
  t.truthy(task.poll(30, 0.01, function()
    return (fs.stat(path .. "/perf.data") or { size = 0 }).size > 0
  end))
end

local function unruly(mode)
  return pod.start { command = { UNRULY, mode, SECRET }, env = { SECRET = SECRET } }
end

local function unruly_java(words)
  return pod.start { command = java.command(17, words), env = { SECRET = SECRET } }
end

local function root_of(started)
  return ("/proc/%d/root"):format(started.pid)
end

t.test("a perf map that is a link out, a FIFO, a device or a huge hole is not followed", function()
  local burn, outside = pod.start { command = { workloads.burn } }, t.scratch() .. "/host.map"
  fs.write(outside, "0 7fffffffffff host-only-name\n", tonumber("644", 8))
  local recipe = captures.recipe [[
    local maps <close> = require("jitprof.perfmap").follow(capture)
    capture:sample()]]
  for _, case in ipairs {
    { 'ln -s "$2" "$1"', "perf-map-unreadable" },
    { 'ln -s "../../../../../../..$2" "$1"', "perf-map-unreadable" },
    { 'ln -s /proc/self/root"$2" "$1"', "perf-map-unreadable" },
    { 'mkfifo "$1"', "perf-map-unreadable" },
    { 'mknod "$1" c 1 5', "perf-map-unreadable" },
    { 'ln -s /dev/zero "$1"', "perf-map-unreadable" },
    { 'truncate -s 1T "$1"', "symbol-file-too-large" },
  } do
    local map = root_of(burn) .. "/tmp/perf-1.map"
    shell(case[1], map, outside)
    local bundle = capture(recipe, burn, 0.1)
    t.contains(bundle.codes, case[2], case[1])
    t.equal(captures.file_holding(bundle, "host-only-name"), nil)
    t.truthy(fs.remove(map), "it is still there")
  end
end)

t.test("a map that grows without end meets a limit, and a silent socket a timeout", function()
  -- The rest runs while this waits.
  local port = begin("dotnet", unruly "silent", 0.3, "--mode=rundown")
  local growing = unruly "growing"
  t.contains(begin("node", growing, 1)(MOST_MEMORY_AT_LIMIT).codes, "symbol-file-too-large")
  growing.stop()
  local jvm = unruly_java "Unruly /tmp/.java_pid1"
  for _, mode in ipairs { "perfmap", "agent" } do
    local bundle = capture("hotspot", jvm, 0.2, "--mode", mode, "--attach-timeout", 0.5)
    t.contains(bundle.codes, "attach-timeout")
    t.equal(findings.files(jvm.tmp), ".java_pid1")
  end
  t.equal(jvm.log(), "ready\n")
  jvm.stop()
  t.contains(port().codes, "no-answer")
end)

t.test("an ELF file that is damaged, or cut short while mapped, gives no wrong name", function()
  local folder, whole = t.scratch(), assert(fs.read(workloads.libburn))
  local library, section_headers = folder .. "/libburn.so", ("<I8"):unpack(whole, 0x29)
  local function expect_no_other_name(bundle)
    t.lacks(bundle:folded(), "XXX")
    local in_library = 0
    for _, stack in ipairs(bundle:stacks()) do
      local leaf = stack.frames[#stack.frames]
      if leaf == "heavy" or leaf == "light" or leaf:find "^%[.*libburn%.so" then
        in_library = in_library + stack.count
      end
    end
    t.at_least(in_library, 0.8 * bundle.manifest.samples.count, bundle:folded())
  end
  local function start(contents)
    fs.write(library, contents, tonumber("755", 8))
    return pod.start { command = { workloads.burn, "dlopen", library, "1" }, binds = { folder } }
  end

  -- The loader reads no section, so the library still runs.
  local burn = start(whole:sub(1, section_headers) .. ("\xff"):rep(#whole - section_headers))
  expect_no_other_name(capture("native", burn, 0.2))
  burn.stop()

  burn = start(whole)
  local finish, path = begin("native", burn, 0.6)
  await_sampling(path)
  -- Truncation takes even the pages that a process has copied, so only the tables go.
  local code_end = shell('readelf -lW "$1" | grep LOAD | tail -n 1', library)
  local offset, size = code_end:match "(0x%x+) 0x%x+ 0x%x+ (0x%x+)"
  local kept = tostring(tonumber(offset) + tonumber(size))
  shell('truncate -s "$2" "$1"; yes XXX | head -c 3000 >>"$1"', library, kept)
  expect_no_other_name(finish())
  expect_no_other_name(capture("native", burn, 0.2))
end)

local function expect_plain(text, label)
  t.truthy(utf8.len(text), label .. " is UTF-8")
  t.equal(text:match "[%z\1-\8\11-\31\127]" or text:match "\xc2[\x80-\x9f]", nil, label)
end

local function expect_lines(text, pattern, label)
  expect_plain(text, label)
  for line in text:gmatch "([^\n]*)\n" do
    t.truthy(line:find(pattern), label .. ": " .. line)
  end
end

local function expect_well_formed(bundle)
  expect_plain(bundle.printed, "the summary")
  expect_plain(jitprof.run({ "report", bundle.path }).stdout, "the report")
  expect_lines(bundle:folded(), "^[^;\t]+;[^\t]+ %d+$", "folded")
  local symbols = assert(fs.read(bundle.path .. "/symbols.tsv"))
  local columns = symbols:match("[^\n]*"):gsub("[^\t]+", "[^\t]*")
  expect_lines(symbols, "^" .. columns .. "$", "symbols.tsv")
  local map = ("%s/perf-%d.map"):format(bundle.path, bundle.manifest.target.pid)
  expect_lines(assert(fs.read(map)), "^%x+ %x+ [^\t]+$", "the perf map")
  local report = jitprof.run({ "report", bundle.path, "--format", "json" }).stdout
  for _, text in ipairs { report, (assert(fs.read(bundle.path .. "/manifest.json"))) } do
    expect_plain(text, "JSON")
    t.equal(command.run({ workloads.program "jq", "-e", "." }, { input = text }).code, 0)
  end
  t.contains(json.decode(report).threads[1].name, "[2J")
end

t.test("escape codes, newlines, semicolons and invalid UTF-8 in names stay text", function()
  local odd = unruly "names"
  local bundle = capture("node", odd, 0.3)
  expect_well_formed(bundle)
  t.truthy(bundle:folded():find "%[2J[^;]*z;[^\n]*odd[^;]*name %d+\n", bundle:folded())
  expect_plain(jitprof.run({ "ps" }).stdout, "ps")
  local checked = jitprof.run { "check", "node", "--pid", odd.pid }
  expect_plain(checked.stdout .. checked.stderr, "check")
  odd.stop()
  expect_well_formed(capture("hotspot", unruly_java "Unruly -", 0.3))
end)

-- The host has a folder of the same path as the one that the container's /tmp comes to lead to.
local function host_folder()
  local folder = t.scratch()
  for _, name in ipairs { ".attach_pid1", "perf-1.map", "victim" } do
    fs.write(folder .. "/" .. name, "the host's")
  end
  shell('chown -R 1000 "$1"', folder)
  local function listing()
    return shell('cd "$1"; stat -c "%n %s %i %y %z" . .attach_pid1 *', folder)
  end
  local before = listing()
  return folder, function()
    t.equal(listing(), before, "the host's folder")
  end
end

t.test("a /tmp or a trigger that leads elsewhere changes nothing outside the container", function()
  local folder, expect_untouched = host_folder()
  local jvm = pod.start { command = workloads.burn_java(), cwd = "/" }
  local root = root_of(jvm)
  local function try(mode)
    local bundle = capture("hotspot", jvm, 0.1, "--mode", mode, "--attach-timeout", 1)
    expect_untouched()
    t.equal(jvm.log(), "ready\n")
    return bundle.codes .. "\n" .. bundle.printed
  end

  for _, name in ipairs { "victim", "new" } do
    shell('ln -s "$1" "$2"', folder .. "/" .. name, root .. "/tmp/.attach_pid1")
    t.contains(try "perfmap", "attach-trigger-blocked")
    fs.remove(root .. "/tmp/.attach_pid1")
  end
  shell('ln -s "$1" "$2"', folder .. "/victim", root .. "/tmp/perf-1.map")
  t.contains(try "perfmap", "perf-map-in-the-way")
  fs.remove(root .. "/tmp/perf-1.map")

  -- The test's own mounts are below /tmp, so it is moved aside and not removed.
  shell('mv "$1/tmp" "$1/old"; ln -s "../../../../../..$2" "$1/tmp"', root, folder)
  t.contains(try "perfmap", "tmp-not-writable")
  t.contains(try "agent", "tmp-not-writable")
end)

t.test(
  "a /tmp that is redirected while a file of jitprof's is in it loses the host nothing",
  function()
    local folder, expect_untouched = host_folder()
    local jvm = unruly_java "Unruly /tmp/.java_pid1"
    local finish = begin("hotspot", jvm, 0.1, "--mode=perfmap", "--attach-timeout", 1)
    t.truthy(task.poll(30, 0.005, function()
      return fs.lstat(jvm.tmp .. "/perf-1.map")
    end))
    shell('mv "$1/tmp" "$1/old"; ln -s "$2" "$1/tmp"', root_of(jvm), folder)
    finish()
    expect_untouched()
  end
)

local function page_samples(bundle)
  local packed = assert(fs.read(bundle.path .. "/report.html")):match '"packed": ?"([^"]+)"'
  local inflate = "process.stdout.write(zlib.inflateSync(Buffer.from(process.argv[1], 'base64')))"
  return shell('"$1" -e "$2" "$3"', workloads.program "node", inflate, t.truthy(packed))
end

local function expect_no_secret(bundle)
  local compressed = shell('cd "$1"; find . -name "*.gz" -exec gzip -dc {} +', bundle.path)
    .. page_samples(bundle)
  for at = 1, #SECRET, 8 do
    local word = SECRET:sub(at, at + 7)
    local number, middle = ("<i8"):unpack(word), word:sub(2, 6)
    -- As an address, a word may lose its top bytes, and be looked up one byte back.
    local hex = ("%x"):format((("<I5"):unpack(middle)))
    for _, form in ipairs { middle, hex, tostring(number // 1000) } do
      t.equal(captures.file_holding(bundle, form), nil, form)
      t.lacks(compressed .. bundle.printed, form)
    end
  end
end

t.test("a secret in the environment, the arguments and the stack is in no file", function()
  local native = unruly "secret"
  for _, unwind in ipairs { "stack-copy", "frame-pointer" } do
    expect_no_secret(capture("native", native, 0.3, "--unwind", unwind))
  end
  native.stop()
  local jvm = unruly_java(("-Dpassword=%s Unruly %s"):format(SECRET, SECRET))
  for _, mode in ipairs { "outside", "perfmap", "agent" } do
    expect_no_secret(capture("hotspot", jvm, 0.3, "--mode", mode))
  end
end)

local function expect_both_right(target, heavy, recipe, ...)
  local before = findings.files(target.tmp)
  for _, finish in ipairs { begin(recipe, target, 1.5, ...), (begin(recipe, target, 1.5, ...)) } do
    local bundle = finish()
    t.equal(dotnet.reasons(bundle), "", bundle.printed)
    t.lacks(bundle.codes, "names-incomplete")
    t.equal(bundle.manifest.cleanup.verified, true)
    local in_heavy, in_light = bundle:self_share(heavy[1]), bundle:self_share(heavy[2])
    t.at_least(in_heavy + in_light, 0.8)
    captures.expect_three_to_one(bundle, heavy[1], heavy[2])
  end
  t.equal(findings.files(target.tmp):gsub("^%.java_pid1$", ""), before)
  t.equal(target.log(), "ready\n")
end

t.test("two captures of one JVM at once are both right", function()
  local jvm = pod.start { command = workloads.burn_java() }
  for _, mode in ipairs { "outside", "perfmap" } do
    expect_both_right(jvm, { "BurnCPU.heavy", "BurnCPU.light" }, "hotspot", "--mode", mode)
  end
  -- The two ask for their maps at about the same moment only now and then.
  for _ = 1, 6 do
    local first = begin("hotspot", jvm, 0.1, "--mode=perfmap")
    local codes = capture("hotspot", jvm, 0.1, "--mode=perfmap").codes .. first().codes
    t.lacks(codes, "names-incomplete")
  end
end)

t.test("two captures of one .NET process at once are both right", function()
  local shop = dotnet.pod()
  for _, mode in ipairs { "outside", "rundown" } do
    expect_both_right(shop, { "Shop.Ledger.Heavy", "Shop.Ledger.Light" }, "dotnet", "--mode", mode)
  end
end)

t.test("two captures of one native process at once are both right", function()
  expect_both_right(pod.start { command = { workloads.burn } }, { "heavy", "light" }, "native")
end)
