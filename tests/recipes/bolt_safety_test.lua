-- The BOLT loop loses nothing, and swaps in nothing that does not work.
local bolt = require "tests.support.bolt"
local command = require "jitprof.command"
local config = require "jitprof.bolt.config"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local service = require "tests.support.bolt_service"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local EXECUTABLE = tonumber("755", 8)

local function run(...)
  local result = command.run { ... }
  t.equal(result.code, 0, result.stderr)
  return result.stdout
end

local function profile()
  local path = t.scratch() .. "/p.fdata"
  fs.write(path, "no_lbr cycles:\n1 scramble 0 500\n")
  return path
end

local function optimise(site, ...)
  return site:command("--binary", site.path, "--profile", profile(), ...)
end

local function optimised_site(flags)
  local site = service.site(flags)
  local result = optimise(site)
  t.equal(result.code, 0, result.stderr)
  return site
end

local function site_with(habit, ...)
  return service.site { "-Wl,-q", "-D" .. habit, "tests/workloads/bolt/habits.c", ... }
end

local function serve_with_profile(site, keys)
  keys = keys or {}
  keys.DEFAULT_PROFILE = profile()
  return site:configure({}, keys):start()
end

local function kept_hashes(site)
  local hashes = {}
  for hash in
    run("find", site.state, "-type", "f", "-exec", "sha256sum", "{}", "+"):gmatch "(%x+)  "
  do
    hashes[hash] = true
  end
  return hashes
end

local function refusal_of(site, ...)
  local result =
    jitprof.run { "check", "bolt", "--state-dir", site.state, "--binary", site.path, ... }
  return result.stdout:match "^refused [^\n]-%(([%a-]+)%)\n"
end

--- A stand-in BOLT, which runs the real one and then a shell command on its result, "$3".
local function bolt_then(afterwards)
  local folder = t.scratch()
  local body = ('#!/bin/sh\n%s "$@" && %s\n'):format(bolt.tool "llvm-bolt", afterwards)
  fs.write(folder .. "/llvm-bolt", body, EXECUTABLE)
  return folder
end

local CHANGES = {
  strip = { 'strip "$0"' },
  ["strip without a build id"] = { 'strip "$0"', { "-Wl,-q,--build-id=none" } },
  patchelf = { 'patchelf --set-rpath /opt/lib "$0"' },
  signing = { 'echo "~signature~" >>"$0"' },
  ["removing BOLT's notes"] = { 'objcopy -R .note.bolt_info -R .note.bolt_bat "$0"' },
}

for name, change in pairs(CHANGES) do
  t.test("after " .. name .. ", --rollback restores the original and keeps the change", function()
    workloads.program "patchelf"
    local site = optimised_site(change[2])
    run("sh", "-c", change[1], site.path)
    local changed = fs.sha256(site.path)
    t.equal(site:status().state, "changed")
    t.equal({ refusal_of(site, "--", "true"), optimise(site).code }, { "result-changed", 3 })
    t.equal({ site:command("--rollback").code, site:is_original() }, { 0, true })
    t.truthy(kept_hashes(site)[changed])
    t.equal(optimise(site).code, 0)
  end)
end

t.test("an original outlasts any file at the path, and serves a result that returns", function()
  local site, backup = optimised_site(), t.scratch() .. "/backup"
  run("cp", site.path, backup)
  fs.write(site.path, "packed beyond recognition")
  local result = site:command "--rollback"
  local kept = site:status().originals[1]
  t.equal({ fs.sha256(kept), fs.read(site.path) }, { site.original, "packed beyond recognition" })
  t.contains(result.stderr, kept)
  t.contains(site:command("--status").stdout, kept)

  fs.rename(bolt.compile { "-O1", "-Wl,-q" }, site.path)
  t.equal(optimise(site).code, 0)
  fs.rename(backup, site.path)
  t.equal({ site:command("--rollback").code, site:is_original() }, { 0, true })
  t.equal(#site:status().originals, 2)
  t.equal({ optimise(site, "--log", kept).code, fs.sha256(kept) }, { 2, site.original })
end)

t.test("a new version that its vendor has run through BOLT is an upgrade", function()
  local site, other = optimised_site(), optimised_site { "-O1", "-Wl,-q" }
  local upgrade = fs.sha256(other.path)
  fs.rename(other.path, site.path)
  t.equal({ site:command("--rollback").code, fs.sha256(site.path) }, { 0, upgrade })
end)

t.test("the service undoes a change that cannot start, and leaves one that can", function()
  local site = service.site()
  local running = serve_with_profile(site)
  running.await "generation 1 is active"
  run("strip", site.path)
  running.await "the original is back"
  t.truthy(site:is_original())
  service.stop(running)

  running = serve_with_profile(site)
  running.await "is active"
  run("cp", site.path, site.path .. ".signed")
  fs.append(site.path .. ".signed", "~signature~")
  fs.rename(site.path .. ".signed", site.path)
  local signed = fs.sha256(site.path)
  running.await "was changed after it was optimised"
  service.stop(running)
  t.equal({ fs.sha256(site.path), kept_hashes(site)[site.original] }, { signed, true })
  t.equal({ site:command("--rollback").code, site:is_original() }, { 0, true })
end)

t.test("a changed result that crashes is rolled back, and ours is not blamed", function()
  local site = service.site()
  local running = serve_with_profile(site)
  running.await "generation 1 is active"
  run(
    "sh",
    "-c",
    'patchelf --set-rpath /opt/lib --output "$0.new" "$0"; mv "$0.new" "$0"',
    site.path
  )
  running.await "was changed after it was optimised"
  site:work(60).child:signal "SEGV"
  running.await "the original is back"
  t.equal({ site:is_original(), site:status().state }, { true, "rolled-back" })
  service.stop(running)
end)

t.test("what BOLT would drop is refused by both forms", function()
  for _, preparation in ipairs {
    'echo payload >>"$0"',
    'objcopy --compress-debug-sections "$0"',
    'objcopy --only-keep-debug "$0" "$0.debug"; objcopy -g --add-gnu-debuglink="$0.debug" "$0"',
    [[python3 -c 'import os, sys; os.setxattr(sys.argv[1], "security.ima", b"\3\2\4sig")' "$0"]],
  } do
    local site = service.site { "-g", "-Wl,-q" }
    run("sh", "-c", preparation, site.path)
    site.original = fs.sha256(site.path)
    t.equal({ refusal_of(site, "--", "true"), optimise(site).code }, { "bolt-would-lose", 3 })
    local running = serve_with_profile(site)
    running.await "bolt-would-lose"
    t.truthy(site:is_original())
    service.stop(running)
    t.equal(optimise(site, "--drop-debug-info").code, preparation:find "debug" and 0 or 3)
  end
end)

t.test("debug information and other sections are carried over, or the result is refused", function()
  local site, data = service.site { "-g", "-Wl,-q" }, t.scratch() .. "/data"
  fs.write(data, "the licence")
  run("objcopy", "--add-section", ".licence=" .. data, site.path)
  t.equal(optimise(site, "--bolt-dir", bolt_then 'objcopy -R .licence "$3"').code, 3)
  t.equal(site:status().problem.code, "bolt-would-lose")

  t.equal(optimise(site).code, 0)
  t.contains(run("readelf", "-p", ".licence", site.path), "the licence")
  local address = run("nm", site.path):match "(%x+) T scramble\n"
  t.contains(run("addr2line", "-e", site.path, address), "main.c:")
  t.equal(optimise(site, "--drop-debug-info").code, 0)
  t.lacks(run("readelf", "-SW", site.path), ".debug_info")
end)

t.test("the service activates no result that cannot start", function()
  local size = t.scratch() .. "/size"
  local checks_itself = site_with(('SIZE_FILE="%s"'):format(size))
  fs.write(size, tostring(fs.stat(checks_itself.path).size))
  for site, keys in pairs {
    [checks_itself] = {},
    [service.site()] = { BOLT_DIR = bolt_then 'strip "$3"' },
    [service.site()] = { BOLT_DIR = bolt_then 'echo junk >"$3"', VERIFY_COMMAND = "true" },
    [service.site()] = { BOLT_DIR = bolt_then [[sed -i 's/libc\.so\.6/libx.so.6/' "$3"]] },
  } do
    local running = serve_with_profile(site, keys)
    running.await "cannot-start"
    t.truthy(site:is_original())
    t.lacks(service.stop(running), "is active")
  end
end)

t.test("the check of a start does none of the program's work", function()
  local folder, bystander = t.scratch(), workloads.start { bolt.compile(), "60s" }
  fs.write(folder .. "/data", "precious")
  for _, effect in ipairs {
    'creat("FOLDER/new", 0600)',
    'open("FOLDER/data", O_RDONLY | O_TRUNC)',
    'unlink("FOLDER/data")',
    'exit(system("touch FOLDER/new"))',
    ("kill(%d, SIGKILL)"):format(bystander.child.pid),
    "for (;;) {}",
  } do
    local result = optimise(site_with("EFFECT=" .. effect:gsub("FOLDER", folder)))
    t.equal(result.code, 0, result.stderr)
    t.equal({ fs.list(folder), fs.read(folder .. "/data") }, { { "data" }, "precious" }, effect)
  end
  t.equal(bystander.child:wait(0), nil)
end)

t.test("the check gets as far as main, with either C library and any linking", function()
  local source = t.scratch() .. "/main.c"
  fs.write(
    source,
    '#include <fcntl.h>\nint main(void) { return open("/dev/zero", 0) < 0 ? 42 : 7; }'
  )
  local may_mount = command.run({ "unshare", "-m", "true" }).code == 0
  local with_libraries = "gcc -Wl,--no-as-needed -lstdc++"
  for _, compiler in ipairs { "gcc", "gcc -static", with_libraries, "musl-gcc" } do
    run("sh", "-c", compiler .. ' "$0" -o "$0.out"', source)
    t.equal(
      command.run({ source .. ".out" }, { inert = true }).code,
      may_mount and 42 or 7,
      compiler
    )
  end
end)

t.test("where the original does not start either, a command has to vouch for the result", function()
  local site = site_with "NEEDS_ARGUMENT"
  t.equal({ optimise(site).code, site:status().problem.code }, { 1, "start-unknown" })
  t.equal({ optimise(site, "--verify-command", "{} 1").code, site:is_original() }, { 0, false })
end)

t.test(
  "--sample runs the command on the original, then on the result, also from a script",
  function()
    local site, folder = service.site(), t.scratch()
    local body = "#!/bin/sh\nsha256sum <%s >>%s/ran\n%s 200\n"
    fs.write(folder .. "/bench", body:format(site.path, folder, site.path), EXECUTABLE)
    local result =
      site:command("--binary", site.path, "--sample", "--skip-comparison", "--", folder .. "/bench")
    t.equal(result.code, 0, result.stderr)
    t.equal(
      fs.read(folder .. "/ran"),
      ("%s  -\n%s  -\n"):format(site.original, fs.sha256(site.path))
    )
  end
)

t.test("a result that fails the command, or that it does not run, is not swapped in", function()
  for _, script in ipairs {
    '"$0" 200 && ! grep -q bolt_info "$0"',
    'grep -q bolt_info "$0" || "$0" 200',
  } do
    local site = service.site()
    local result = site:command("--binary", site.path, "--", "sh", "-c", script, site.path)
    t.equal(
      { result.code, site:status().problem.code, site:is_original() },
      { 1, "verify-failed", true }
    )
  end
end)

t.test("a server that Ctrl-C ended is started again with the result, and stopped", function()
  local site, pids = service.site(), t.scratch() .. "/pids"
  local script = '"$0" 600s & echo $! >>"$1"; wait'
  local running = jitprof.start {
    "run",
    "bolt",
    "--state-dir",
    site.state,
    "--binary",
    site.path,
    "--",
    "sh",
    "-c",
    script,
    site.path,
    pids,
  }
  t.truthy(task.poll(30, 0.05, function()
    local stat = fs.read(("/proc/%s/stat"):format((fs.read(pids) or ""):match "%d+" or "0")) or ""
    return tonumber(stat:match("%) " .. ("%S+ "):rep(11) .. "(%d+)") or 0) > 30
  end))
  running.signal "INT"
  t.equal({ running.wait(60).code, site:is_original() }, { 0, false }, running.stderr())
  local first, second = fs.read(pids):match "^(%d+)\n(%d+)\n$"
  t.equal(
    { (fs.readlink("/proc/" .. first .. "/exe")), (fs.readlink("/proc/" .. second .. "/exe")) },
    {}
  )
end)

t.test("too little memory for BOLT may pass, and --bolt-memory raises it", function()
  local site = service.site()
  t.equal(optimise(site, "--bolt-memory", "12M").code, 1)
  t.equal(site:status().problem.code, "bolt-interrupted")
  t.equal(optimise(site, "--bolt-memory", "4G").code, 0)
end)

t.test("no output lands on an input, and no option is ignored", function()
  local site, given = service.site():configure(), profile()
  local before = { fs.read(given), fs.read(site.config) }
  for _, line in ipairs {
    { "--binary", site.path, "--profile", given, "--log", site.path },
    { "--binary", site.path, "--profile", given, "--log", given },
    { "--binary", site.path, "--profile", given, "--bolt-options=-o " .. given },
    { "--binary", site.path, "--profile", given, "-F", "99" },
    { "--binary", site.path, "--profile", given, "--update-debug-info", "--drop-debug-info" },
    { "--config", site.config, "--log", site.config },
    { "--config", site.config, "--json" },
    { "--status", "--config", site.config },
    { "--status", "stray" },
    { "--rollback", "--keep" },
    { "--rollback", "one", "two" },
  } do
    t.equal(site:command(table.unpack(line)).code, 2, table.concat(line, " "))
  end
  t.equal(
    { site:is_original(), fs.read(given), fs.read(site.config) },
    { true, table.unpack(before) }
  )
end)

t.test("a profile from elsewhere is never replaced by an export", function()
  local site = service.site():configure()
  local read = config.read(site.config)
  local path = config.profile_path(read.general, read.apps[1])
  fs.make_directory(site.profiles)
  fs.rename(profile(), path)
  local contents = fs.read(path)
  site:configure({}, { DEFAULT_PROFILE = path })
  t.equal(site:command("--config", site.config).code, 2)
  local running = site:configure():serve()
  t.equal(fs.read(running.stderr():match "moved to ([^\n]*)"), contents)
  service.stop(running)
end)
