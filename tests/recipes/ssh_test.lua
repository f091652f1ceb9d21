-- slow
-- --ssh against a real sshd on loopback, whose /tmp is noexec and whose logins are noisy.
local captures = require "tests.support.captures"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local pod = require "tests.support.pod"
local process = require "jitprof.process"
local segments = require "tests.support.segments"
local sshd = require "tests.support.sshd"
local t = require "tests.support.check"
local task = require "jitprof.task"
local units = require "jitprof.units"
local workloads = require "tests.support.workloads"

local FREE, ASKED, CREW = 61001, 61002, 61100
local NASTY = [[-x $(touch pwned); `touch pwned` 'a' "b" \ * é]]

local server = sshd.start()
local jvm = pod.start { command = workloads.burn_java { seconds = 600 } }

-- Adds 1.5 MB that no zip can shrink.
local BULKY = t.scratch() .. "/bulky.lua"
fs.write(
  BULKY,
  [[return require("jitprof").recipe {
    summary = "bulky", extends = "native",
    after = function(capture)
      local file <close> = capture:create_file "noise"
      file:write(io.open("/dev/urandom"):read(1500000))
    end,
  }]]
)

local function start(arguments, env)
  local here = t.scratch()
  local run = jitprof.start(arguments, { cwd = here, env = server.env(env) })
  run.here = here
  return run
end

local function finish(run, code)
  local result = run.wait()
  t.equal(result.code, code, result.stderr)
  t.lacks((result.stdout:find "^PK" and "" or result.stdout) .. result.stderr, "\27")
  result.here = run.here
  return result
end

local function expect(code, arguments, env)
  return finish(start(arguments, env), code)
end

-- The arguments that profile the pod as root.
local function on_pod(recipe, ...)
  return { "run", recipe, "--ssh", "node", "--sudo", "--pod", jvm.name, ... }
end

local function copies(folder)
  local paths = {}
  for _, name in ipairs(fs.list(folder)) do
    paths[#paths + 1] = name:find "%.zip$" and folder .. "/" .. name or nil
  end
  return paths
end

local function unpacked(zip)
  local folder = t.scratch()
  t.equal(command.run({ "unzip", "-q", zip, "-d", folder }).code, 0)
  local bundle = jitprof.bundle(folder)
  captures.expect_sums_hold(bundle)
  return bundle
end

local function await_the_end()
  task.poll(60, 0.05, function()
    return not next(server.processes())
  end)
  t.equal(server.processes(), {})
end

-- After each test, nothing but bundles may be left on the far side.
local function test(title, body)
  t.test(title, function()
    t.defer(function()
      await_the_end()
      for _, user in ipairs { "free", "asked", "plain" } do
        for _, path in ipairs(copies(server.home(user))) do
          fs.remove(path)
        end
      end
      t.equal(server.leftovers(), "")
    end)
    body()
  end)
end

-- Runs the last scp command in a message, as a user would paste it.
local function fetch(message)
  local here, line = t.scratch(), t.truthy(message:match ".*(scp [^\n]*)", message)
  local result = command.run({ "sh", "-c", line }, { cwd = here, env = server.env() })
  t.equal(result.code, 0, result.stderr)
  t.equal(#fs.list(here), 1)
  return unpacked(copies(here)[1])
end

local function with_start_up_line(line)
  local path = server.home "free" .. "/.bashrc"
  local before = fs.read(path)
  fs.append(path, line .. "\n")
  t.defer(function()
    fs.write(path, before)
  end)
end

test("one login profiles a JVM pod, and leaves a bundle here and the user's copy there", function()
  local logins = server.logins()
  local run = start(on_pod("auto", "-d", 3, "-F", 999))
  run.await "sampling: "
  local running = {}
  for _, line in pairs(server.processes()) do
    running[#running + 1] = line:match "^(%S+)/jitprof remote%-side work"
  end
  t.contains(running[1], "/var/tmp/jitprof-", "/tmp is noexec")
  t.equal(fs.stat(server.folder .. running[1]:gsub("/var/", "/var-")).mode, tonumber("700", 8))

  local result = finish(run, 0)
  t.equal(server.leftovers(), "", "as soon as it returns")
  t.equal(server.logins(), logins + 1)
  t.contains(result.stderr, "target: ")
  t.contains(result.stdout, "BurnCPU.heavy(long, int)")
  t.lacks(result.stdout, "Welcome")
  local name = result.stdout:match "\nBundle: (%S+)\n"
  t.equal(fs.list(run.here), { name })
  local bundle = jitprof.bundle(run.here .. "/" .. name)
  captures.expect_known_shares(bundle, "BurnCPU.heavy", "BurnCPU.light")
  captures.expect_sums_hold(bundle)
  t.equal(bundle.manifest.target.pod.name, jvm.name)

  t.contains(result.stdout, ("Copy: node:/home/free/%s.zip"):format(name))
  local copy = ("%s/%s.zip"):format(server.home "free", name)
  t.equal({ fs.stat(copy).uid, fs.stat(copy).gid, fs.stat(copy).mode }, { FREE, FREE, 384 })
  t.equal(fs.read(unpacked(copy).path .. "/SHA256SUMS"), fs.read(bundle.path .. "/SHA256SUMS"))
end)

test("the next command leads to the same pod on the same host, also from a later report", function()
  local idle = pod.start { command = { "sleep", "600" }, ready = false }
  local line = { "run", "native", "--ssh", "node", "--sudo", "--pod", idle.name, "-d", 0.2 }
  local result = expect(0, table.move({ "-o", "first" }, 1, 2, #line + 1, line))
  local next = t.truthy(result.stdout:match "\n  next: ([^\n]* run wall [^\n]*)", result.stdout)
  t.contains(expect(0, { "report", result.here .. "/first" }).stdout, next .. "\n")
  local options = { cwd = result.here, env = server.env() }
  local pasted = command.run({ "sh", "-c", next .. " -d 0.2 -o second" }, options)
  t.equal(pasted.code, 0, pasted.stderr)
  t.contains(pasted.stdout, "Copy: node:")
  local manifest = jitprof.bundle(result.here .. "/second").manifest
  t.equal({ manifest.kind, manifest.target.pod.name }, { "wall", idle.name })
end)

test("ps and check answer from there, with their status", function()
  local listed = expect(0, { "ps", "--ssh", "free@node", "--sudo", "--json" })
  local recipes = {}
  for _, row in ipairs(json.decode(listed.stdout)) do
    recipes[row.pid] = row.recipe
  end
  t.equal(recipes[jvm.pid], "hotspot")
  local line = on_pod "hotspot"
  line[1] = "check"
  t.contains(expect(0, line).stdout, "Ready to profile.\n")
  local refused = expect(3, { "check", "hotspot", "--ssh", "plain@node", "--pod", jvm.name })
  t.contains(refused.stderr, "add --sudo")
  t.equal(copies(server.home "free"), {})
end)

test("the commands suggested for an ambiguous target lead to the same host", function()
  local names = { jvm.name .. "-b1", jvm.name .. "-b2" }
  for _, name in ipairs(names) do
    pod.start { name = name, command = { "sleep", "600" }, ready = false }
  end
  local line = { "run", "native", "--ssh", "node", "--sudo", "--pod", jvm.name .. "-b", "-o", "b" }
  local result = expect(2, line)
  t.contains(result.stderr, names[2] .. " --ssh node --sudo -o b")
  t.equal(fs.list(result.here), {})
end)

test("a download through a 0.5 MB/s reader arrives whole", function()
  local result = expect(0, on_pod(BULKY, "-d", 0.2, "-o", "-", "--json"), { DOWN = "slow 0" })
  t.equal(result.stdout == fs.read(copies(server.home "free")[1]), true)
  fs.write(result.here .. "/b.zip", result.stdout)
  t.equal(fs.stat(unpacked(result.here .. "/b.zip").path .. "/noise").size, 1500000)
  t.contains(result.stderr, '"path": "-"')
end)

test("a download that is altered once is repeated", function()
  local line = on_pod(BULKY, "-d", 0.2, "-o", "b.zip", "--json")
  local result = expect(0, line, { DOWN = "flip-once 700000" })
  t.contains(result.stderr, "altered on its way")
  local said, copy = json.decode(result.stdout), copies(server.home "free")[1]
  t.equal(fs.list(result.here), { "b.zip" })
  t.equal(said.path, "b.zip")
  t.equal(said.sha256, command.run({ "sha256sum", result.here .. "/b.zip" }).stdout:sub(1, 64))
  t.equal(said.sha256, fs.sha256(copy))
  t.equal(said.remote, { host = "node", path = copy:match "/home/.*", tool_removed = true })
  t.equal(said.manifest.recipe, BULKY)
end)

for _, case in ipairs { { "cut short", "cut", "lost the" }, { "altered", "flip", "differs" } } do
  local title, fault, words = table.unpack(case)
  test(("a download that is %s leaves nothing here, and can be fetched"):format(title), function()
    local line = on_pod(BULKY, "-d", 0.2, "-o", "b.zip")
    local result = expect(1, line, { DOWN = fault .. " 700000" })
    t.contains(result.stderr, words)
    t.equal(fs.list(result.here), {})
    t.equal(fs.stat(fetch(result.stderr).path .. "/noise").size, 1500000)
  end)
end

test("a binary that arrives short or altered is not run", function()
  for _, fault in ipairs { "cut 900000", "flip-once 900000" } do
    local result = expect(1, { "ps", "--ssh", "node" }, { UP = fault })
    t.contains(result.stderr, "did not arrive whole at node, and was not run")
  end
end)

test("when ssh is killed the capture runs to its end, and the message fetches it", function()
  local run = start(on_pod("hotspot", "-d", 3, "-F", 999, "--remote-dir", NASTY))
  run.await "sampling: "
  assert(process.open(server.ssh_pid())):signal "KILL"
  local result = finish(run, 1)
  t.contains(result.stderr, "lost the connection to node")
  await_the_end()
  local bundle = fetch(result.stderr)
  t.equal(bundle.manifest.verdict, "complete")
  t.equal(bundle.manifest.ending, "duration")
  t.at_least(bundle.manifest.samples.span_seconds, 3)
  captures.expect_known_shares(bundle, "BurnCPU.heavy", "BurnCPU.light")
  t.equal(#copies(server.home "free" .. "/" .. NASTY), 1)
  t.equal(fs.stat(server.home "free" .. "/" .. NASTY).uid, FREE)
  t.equal(fs.stat(server.home "free" .. "/pwned"), nil)
end)

test(
  "when jitprof is killed here, the command that it gave at the start fetches the bundle",
  function()
    local run = start(on_pod("native", "-d", 1.5))
    run.await "sampling: "
    run.signal "KILL"
    await_the_end()
    local manifest = fetch(run.stderr()).manifest
    t.equal(manifest.ending, "duration")
    t.at_least(manifest.samples.span_seconds, 1.5)
  end
)

test("a capture with no end is sealed when the connection drops", function()
  local line = on_pod("native", "-d", 0)
  line[4] = "ssh://free@node"
  local run = start(line)
  run.await "sampling: "
  assert(process.open(server.ssh_pid())):signal "KILL"
  local result = finish(run, 1)
  await_the_end()
  t.truthy(captures.codes(fetch(result.stderr).manifest.notes).interrupted)
end)

test("a far jitprof that is killed still yields what it had", function()
  local run = start(on_pod("native", "-d", 0, "-o", "b"))
  run.await "sampling: "
  for pid, line in pairs(server.processes()) do
    if line:find "^%S+ remote%-side work" then
      assert(process.open(pid)):signal "KILL"
    end
  end
  t.contains(finish(run, 1).stderr, "killed by SIGKILL")
  t.truthy(captures.codes(jitprof.bundle(run.here .. "/b").manifest.reasons).recovered)
end)

test("a second signal hangs up on a recipe that is stuck, whose bundle is still sealed", function()
  local stuck = t.scratch() .. "/stuck.lua"
  fs.write(
    stuck,
    [[return require("jitprof").recipe { summary = "stuck", extends = "native",
      after = function() io.stderr:write "spinning\n" while true do end end }]]
  )
  local run = start(on_pod(stuck))
  run.await "sampling: "
  run.signal "INT"
  run.await "spinning"
  run.signal "INT"
  local result = finish(run, 1)
  await_the_end()
  t.truthy(captures.codes(fetch(result.stderr).manifest.reasons)["recipe-cancelled"])
end)

-- Runs jitprof on a real pseudo-terminal.
local function on_terminal(line, ssh_options)
  local here = t.scratch()
  local screen <close> = assert(fs.open(here .. "/screen", "a"))
  local whole = ("trap : INT; stty -g; %s %s; echo status $?; stty -g"):format(jitprof.path, line)
  local child = command.spawn({ "script", "-qefc", whole, "/dev/null" }, {
    stdin = "pipe",
    stdout = screen,
    cwd = here,
    env = server.env { SHELL = "/bin/sh", SSH_OPTIONS = ssh_options },
  })
  t.defer(function()
    child:signal "KILL"
    child:wait()
    child:close()
  end)
  local session, seen = { here = here }, 0
  function session.answer(words, keys)
    local function find()
      return select(2, fs.read(here .. "/screen"):find(words, seen + 1, true))
    end
    seen = task.poll(60, 0.02, find) or t.contains(fs.read(here .. "/screen"):sub(seen + 1), words)
    child.stdin:write(keys or "")
  end
  function session.finish(status)
    t.truthy(child:wait(60))
    local shown = fs.read(here .. "/screen")
    t.contains(shown, "status " .. status)
    t.equal(shown:match "(%S+)%s*$", shown:match "^%S+", "the terminal's settings")
    return shown
  end
  return session
end

test("passwords are asked for once and never shown, and Ctrl-C brings the bundle", function()
  local logins = server.logins()
  local line = "run hotspot --ssh asked@node --sudo -F 999 -d 600 -o b --pod "
  local session = on_terminal(line .. jvm.name)
  session.answer("'s password: ", sshd.PASSWORD .. "\r")
  session.answer("[sudo] password for asked on asked@node: ", "wr0ng\r")
  session.answer "Sorry, try again"
  session.answer("[sudo] password for asked", sshd.PASSWORD .. "\r")
  session.answer " of 600 s"
  jitprof.await_cpu(jvm.pid, 0.5)
  for pid, arguments in pairs(server.processes()) do
    t.lacks(arguments .. (fs.read("/proc/" .. pid .. "/environ") or ""), "s3cr3t")
  end
  session.answer("", "\3")
  local shown = session.finish(0)
  t.lacks(shown, "s3cr3t")
  t.lacks(shown, "wr0ng")
  t.equal(server.logins(), logins + 1)
  local bundle = jitprof.bundle(session.here .. "/b")
  t.truthy(captures.codes(bundle.manifest.notes).interrupted)
  bundle:expect_total("BurnCPU.heavy", captures.HEAVY)
  t.equal(fs.stat(copies(server.home "asked")[1]).uid, ASKED)
end)

test("Ctrl-C at either password prompt restores the terminal", function()
  local session = on_terminal "ps --ssh asked@node --sudo"
  session.answer("'s password: ", "\3")
  session.finish(1)
  session = on_terminal "ps --ssh asked@node --sudo"
  session.answer("'s password: ", sshd.PASSWORD .. "\r")
  session.answer("[sudo] password", "half\3")
  t.lacks(session.finish(1), "half")
end)

test("a user whom sudo refuses, or who cannot be asked, is told so", function()
  local session =
    on_terminal("ps --ssh plain@node --sudo", "-i " .. server.folder .. "/keys/locked")
  session.answer("Enter passphrase for key", sshd.PASSWORD .. "\r")
  session.answer("[sudo] password", sshd.PASSWORD .. "\r")
  t.contains(session.finish(3), "not in the sudoers file")
  local line = { "setsid", "-w", jitprof.path, "ps", "--ssh", "plain@node", "--sudo" }
  local result = command.run(line, { env = server.env() })
  t.equal(result.code, 3)
  t.contains(result.stderr, "no terminal to ask at")
end)

test("site recipes travel along, and a recipe's own --sudo stays its own", function()
  local site = t.scratch()
  fs.write(
    site .. "/base.lua",
    [[return require("jitprof").recipe {
      summary = "base", extends = "native", options = { sudo = { default = "", help = "its own" } },
      before = function(capture, _, options) capture:set_field("seen", options.sudo) end,
    }]]
  )
  fs.write(
    site .. "/top.lua",
    'return require("jitprof").recipe { summary = "", extends = "base" }'
  )
  local script = 'printf "%s\\n\\033[2J" "$1"; id -u'
  local line = { "run", site .. "/top.lua", "--ssh", "node", "--sudo", NASTY, "-o", "-b" }
  table.move({ "--", "sh", "-c", script, "sh", NASTY }, 1, 6, #line + 1, line)
  local result = expect(0, line, { JITPROF_PATH = site })
  t.contains(result.stdout, NASTY .. "\n")
  t.contains(result.stdout, "[2J" .. FREE .. "\n")
  local bundle = result.here .. "/-b"
  t.contains(fs.read(bundle .. "/manifest.json"), json.encode(NASTY))
  t.equal(fs.read(bundle .. "/recipe-base-1.lua"), fs.read(site .. "/base.lua"))
  t.equal(fs.stat(server.home "free" .. "/pwned"), nil)
end)

test("--remote-dir takes the user's rights, not root's, and is tried before the capture", function()
  local shared = server.folder .. "/var-tmp/crew"
  t.equal(command.run({ "install", "-d", "-m", "770", "-g", CREW, shared }).code, 0)
  expect(0, on_pod("native", "-d", 0.1, "--remote-dir", "/var/tmp/crew"))
  t.equal(fs.stat(copies(shared)[1]).uid, FREE)
  local refused = expect(3, on_pod("native", "--remote-dir", "/home/asked"))
  t.contains(refused.stderr, "give --remote-dir")
  t.lacks(refused.stderr, "sampling")
  t.equal(fs.list(refused.here), {})
end)

local function with_config(lines)
  local path = server.folder .. "/config"
  local before = fs.read(path)
  fs.write(path, lines .. "\n" .. before)
  t.defer(function()
    fs.write(path, before)
  end)
end

test("whatever the config asks for, the node gets nothing of the user's, and scp works", function()
  local folder = t.scratch()
  local agent = command.spawn({ "ssh-agent", "-D", "-a", folder .. "/agent" }, { stdout = "pipe" })
  t.defer(function()
    agent:signal "TERM"
    agent:wait()
    agent:close()
  end)
  agent.stdout:read_line()
  with_config((([[
IgnoreUnknown UseKeychain
UseKeychain yes
IdentityAgent FOLDER/agent
ForwardAgent yes
GSSAPIDelegateCredentials yes
StdinNull yes
SessionType none
ForkAfterAuthentication yes
RemoteCommand false
PermitLocalCommand yes
LocalCommand touch FOLDER/local-command
RemoteForward /var/tmp/jitprof-forwarded FOLDER/agent
Tunnel yes
ExitOnForwardFailure yes
ControlMaster auto
ControlPath FOLDER/master
ControlPersist 60]]):gsub("FOLDER", folder)))
  local show = 'echo "agent=$SSH_AUTH_SOCK tty=$SSH_TTY."'
  local result = expect(0, { "run", "native", "--ssh", "node", "--", "sh", "-c", show })
  t.contains(result.stdout, "agent= tty=.")
  t.contains(result.stderr, " -oGSSAPIDelegateCredentials=no ")
  t.equal(fs.list(folder), { "agent" })
  with_config "ControlMaster no"
  fetch(result.stderr)
end)

-- OpenSSH before 8.7 neither lists nor takes these options.
local OLD_SSH = [[
#!/bin/sh
newer='stdinnull|sessiontype|forkafterauthentication|gssapi'
if echo "$*" | grep -qiE "$newer"; then exit 255; fi
if [ "$1" = -G ]; then "%s" "$@" | grep -vE "$newer"; else exec "%s" "$@"; fi]]

test("stand-in: an old ssh is given no option that it does not know", function()
  local folder, real = t.scratch(), server.folder .. "/bin/ssh"
  fs.write(folder .. "/ssh", OLD_SSH:format(real, real), tonumber("755", 8))
  local env = { PATH = folder .. ":" .. os.getenv "PATH" }
  local result = jitprof.run({ "ps", "--ssh", "node", "--sudo" }, { env = env })
  t.equal(result.code, 0, result.stderr)
  t.contains(result.stdout, jvm.name)
end)

test("the folders of a bundle are closed to other users, here and there", function()
  local here = t.scratch()
  fs.set_permissions(here, tonumber("755", 8))
  expect(0, on_pod("native", "-d", 0.1, "--remote-dir", "/var/tmp/new", "-o", here))
  for _, folder in ipairs { here, server.folder .. "/var-tmp/new" } do
    t.equal(fs.stat(folder).mode, tonumber("700", 8), folder)
  end
end)

test("a stdout that is closed or full loses no capture", function()
  local function run(redirection)
    local line = { "sh", "-c", 'exec "$0" "$@" ' .. redirection, jitprof.path }
    local arguments = on_pod("native", "-d", 0.1, "-o", "-")
    return command.run(table.move(arguments, 1, #arguments, 5, line), { env = server.env() })
  end
  local closed = run ">&-"
  t.equal(closed.code, 2, closed.stderr)
  t.lacks(closed.stderr, "sampling")
  local full = run ">/dev/full"
  t.equal(full.code, 1, full.stderr)
  fetch(full.stderr)
end)

test("a command that fails there fails --strict here", function()
  local result = expect(4, { "run", "native", "--ssh=node", "--sudo", "--strict", "--", "false" })
  t.contains(result.stdout, "status 1")
end)

test("a copy that finds no room does not cost the download", function()
  local result = expect(0, on_pod("native", "-d", 0.1, "--remote-dir", "/mnt", "--json"))
  t.contains(result.stderr, "warning: no copy stays there")
  local said = json.decode(result.stdout)
  t.equal(said.remote.path, json.null)
  captures.expect_sums_hold(jitprof.bundle(result.here .. "/" .. said.path))
end)

test("a machine for which there is no binary is refused", function()
  local tools = server.home "free" .. "/stand-ins"
  fs.make_directory(tools)
  with_start_up_line "PATH=$HOME/stand-ins:$PATH"
  local alone = t.scratch() .. "/jitprof"
  fs.write(alone, fs.read(jitprof.path), tonumber("755", 8))
  for platform, words in pairs {
    ["Linux aarch64"] = "put jitprof-linux-arm64, which `make dist` builds, in",
    ["Darwin arm64"] = "node is Darwin arm64",
  } do
    fs.write(tools .. "/uname", "#!/bin/sh\necho " .. platform, tonumber("755", 8))
    local result = command.run({ alone, "ps", "--ssh", "node" }, { env = server.env() })
    t.equal(result.code, 3)
    t.contains(result.stderr, words)
  end
end)

test("a login that fails or has no shell is explained", function()
  local denied = expect(3, { "ps", "--ssh", "asked@node" }, { SSH_OPTIONS = "-oBatchMode=yes" })
  t.contains(denied.stderr, "Permission denied")
  with_start_up_line "echo This account is closed; exit 1"
  t.contains(expect(3, { "ps", "--ssh", "node" }).stderr, "This account is closed")
end)

test("bad usage is refused before ssh is started", function()
  fs.remove(server.folder .. "/ssh.pid")
  for _, host in ipairs { "-oUser=x", "a@-b", "a;b", "$(id)@b", "a`id`", "a b", "a\nb", "" } do
    t.contains(expect(2, { "ps", "--ssh=" .. host }).stderr, "--ssh takes [USER@]HOST")
  end
  for words, line in pairs {
    ["--rotate cannot be combined with --ssh"] = on_pod("native", "--rotate", "1m"),
    ["--sudo works only with --ssh"] = { "ps", "--sudo" },
    ["--kube cannot be combined with --ssh"] = { "ps", "--ssh", "node", "--kube" },
    ["--node works only with --kube"] = { "report", "/store", "--node", "a" },
    ["one store too many"] = { "report", "/store", "/other", "--ssh", "node" },
    ["is named twice"] = { "report", "/store", "--ssh", "node", "--ssh", "node" },
    ["is on one node"] = { "report", "/store/a.zip", "--ssh", "one", "--ssh", "two" },
    ["--from takes a time"] = { "report", "/store", "--ssh", "node", "--from", "soon" },
    ["an absolute path on the nodes"] = { "report", "store", "--kube" },
    ["runs only on this machine"] = { "run", "top", "--ssh", "node" },
    ["is never overwritten"] = on_pod("native", "-o", BULKY),
    ["no option --durration"] = on_pod("native", "--durration", 1),
  } do
    t.contains(expect(2, line).stderr, words)
  end
  local after = expect(0, { "run", "native", "--", "sh", "-c", 'echo "$0" "$1"', "--ssh", "node" })
  t.contains(after.stdout, "--ssh node\n")
  t.equal(fs.stat(server.folder .. "/ssh.pid"), nil)
  t.contains(expect(0, { "check", "auto", "--help" }).stdout, "--ssh [USER@]HOST")
end)

test("a store is read on several hosts, and only what the range needs is sent", function()
  local store, there = server.folder .. "/var-tmp/store", "/var/tmp/store"
  t.defer(function()
    fs.remove_tree(store)
  end)
  local taken = jitprof.sample(100, { "hotspot", "--pid", jvm.pid })
  local model, count = segments.read(taken.path), taken.manifest.samples.count
  local function put(clock, options)
    return segments.put(store, model, units.parse_time("2025-03-01T" .. clock .. ":00Z"), options)
  end
  put "02:00"
  put("03:00", { cores = 7 })
  put("03:00", { kind = "detail" })
  -- Were this one sent, the range's report would have more than a megabyte to download.
  local noise <close> = io.open "/dev/urandom"
  fs.append(put "02:30", noise:read(2000000))
  fs.set_permissions(store, tonumber("700", 8))
  t.contains(expect(3, { "report", there, "--ssh", "node" }).stderr, "add --sudo")
  t.contains(expect(3, { "report", "/var/tmp", "--ssh", "node" }).stderr, "no store at /var/tmp")

  -- The user's zone counts. The last host has no key, and so cannot be reached.
  local env = { TZ = "JST-9", SSH_OPTIONS = "-oBatchMode=yes" }
  local function ask(...)
    local line, hosts = { ... }, { "--sudo", "--ssh=one", "--ssh=two", "--ssh=asked@three" }
    local result = expect(0, table.move(hosts, 1, #hosts, #line + 1, line), env)
    t.contains(result.stderr, "asked@three is left out")
    return result
  end
  local noon = { "--from=2025-03-01 12:00", "--to=+1m", "--format=json" }
  local result = ask("report", there, table.unpack(noon))
  local merged = json.decode(result.stdout)
  t.equal(merged.samples.count, 2 * count)
  t.contains(captures.codes(merged.manifest.reasons)["node-missing"].message, "asked@three")
  t.truthy(result.stderr:find "downloading: [^\n]* of [%d.]+ ?K", result.stderr)
  local compared = ask("diff", there, there, "--before-from=2025-03-01 11:00", table.unpack(noon))
  compared = json.decode(compared.stdout)
  t.equal({ compared.before.samples, compared.after.samples }, { 2 * count, 2 * count })
  t.contains(compared.before.path, "11:00:00")

  local listed = ask("report", there).stdout
  for _, host in ipairs { "one", "two" } do
    t.truthy(listed:find("7%.00 cores[^\n]* 12:00:00 [^\n]*" .. host), listed)
  end
  for _, pattern in ipairs { "next: ([^\n]*%-%-from[^\n]*)", "next: ([^\n]*detail%.zip[^\n]*)" } do
    local line = t.truthy(listed:match(pattern), listed) .. " --format json"
    local pasted = command.run({ "sh", "-c", line }, { env = server.env() })
    t.equal(t.truthy(json.decode(pasted.stdout), pasted.stderr).samples.count, count)
  end
end)
