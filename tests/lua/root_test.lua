local command = require "jitprof.command"
local fs = require "jitprof.fs"
local helper = require "jitprof.process.helper"
local host = require "tests.support.host"
local net = require "jitprof.net"
local process = require "jitprof.process"
local system = require "jitprof.system"
local t = require "tests.support.check"
local task = require "jitprof.task"

local UID, GID, GROUP = 4321, 4322, 4323

local function code_of(_, failure)
  return failure and failure.code
end

-- Another user's process, with namespaces of its own, whose root is `folder`.
local function jailed()
  t.need(system.uid() == 0, "root")
  local folder = t.scratch()
  local script = [[
    cd "$0"; mkdir -m 1777 tmp; mkdir -m 770 shared; mkdir mounted; chgrp "$3" shared
    mount -t tmpfs none mounted; echo inside >mounted/file
    for name in bin lib lib64 usr; do
      [ ! -e /$name ] || { mkdir $name; mount --bind -o ro /$name $name; }
    done
    exec chroot --userspec="$1:$2" --groups="$3" . sh -ec 'cd /tmp; echo ready; read _']]
  local child =
    host.start { "unshare", "--mount", "--net", "sh", "-ec", script, folder, UID, GID, GROUP }
  local target = process.open(child.pid)
  local root = target:root()
  t.defer(function()
    root:close()
  end)
  return root, folder, target
end

local function link(target, path)
  t.equal(command.run({ "ln", "-s", target, path }).code, 0)
end

t.test("paths and links resolve inside the root, also after the process has ended", function()
  local root, folder, target = jailed()
  local outside = t.scratch()
  fs.write(outside .. "/secret", "secret")
  link(outside, folder .. "/tmp/out")
  link("/mounted/file", folder .. "/tmp/in")
  t.equal(target:cwd(), "/tmp")
  t.equal(root:list "/tmp", { "in", "out" })
  t.equal({ root:readlink "/tmp/in", root:lstat("/tmp/in").type }, { "/mounted/file", "symlink" })
  for _, path in ipairs { "/tmp/out/secret", "/../.." .. outside .. "/secret" } do
    t.equal(code_of(root:read(path)), "ENOENT")
    t.equal(code_of(root:remove(path)), "ENOENT")
  end
  t.raises(function()
    root:create "/tmp/out/new"
  end, "ENOENT")
  t.equal(fs.list(outside), { "secret" })
  target:signal "KILL"
  target:wait_exit(10)
  t.equal(root:read "/tmp/in", "inside\n")
end)

t.test("a FIFO is not opened", function()
  local root, folder = jailed()
  command.run { "mkfifo", folder .. "/tmp/fifo" }
  t.equal(code_of(root:open "/tmp/fifo"), "not-regular")
  t.equal(code_of(root:list "/tmp/fifo"), "ENOTDIR")
end)

t.test("a file is created with the user's rights, never over or through what is there", function()
  local root, folder = jailed()
  root:create("/shared/new", "made", tonumber("660", 8))
  local status = fs.stat(folder .. "/shared/new")
  t.equal({ status.uid, status.gid, status.mode }, { UID, GID, tonumber("660", 8) })
  link("/tmp/victim", folder .. "/tmp/link")
  for path, code in pairs {
    ["/new"] = "EACCES",
    ["/shared/new"] = "EEXIST",
    ["/tmp/link"] = "EEXIST",
  } do
    t.raises(function()
      root:create(path, "other")
    end, code)
  end
  t.equal(root:read "/shared/new", "made")
  link("/shared/new", folder .. "/tmp/alias")
  t.equal(root:remove "/tmp/alias", true)
  t.equal({ root:list "/tmp", (root:list "/shared") }, { { "link" }, { "new" } })
end)

t.test("a connection comes from the process's user", function()
  local root, folder = jailed()
  local listener <close> = net.listen_unix(folder .. "/tmp/socket")
  fs.set_permissions(listener.path, tonumber("600", 8))
  t.equal(code_of(root:connect "/tmp/socket"), "EACCES")
  fs.set_permissions(listener.path, tonumber("666", 8))
  local client <close> = root:connect "/tmp/socket"
  local server <close> = listener:accept(10)
  t.equal({ server:peer().uid, server:peer().gid, client:peer().pid }, { UID, GID, system.pid() })
  client:write "hello"
  t.equal(server:read(), "hello")
end)

t.test("a helper that hangs is ended; meanwhile it keeps our real id and little else", function()
  local root, folder = jailed()
  local path = folder .. "/tmp/full"
  local listener <close> = net.listen_unix(path)
  fs.set_permissions(listener.path, tonumber("666", 8))
  repeat -- closed connections stay in the queue
    local queued <close> = net.connect_unix(path, 0)
  until not queued
  local attempt = task.spawn(root.connect, root, "/tmp/full", 2)
  local stuck = task.poll(10, 0.005, function()
    for _, child in ipairs(process.self():children()) do
      if child.name ~= "sh" and child.uid == UID and child:state() == "S" then
        return child
      end
    end
  end)
  t.equal(stuck:status().Uid, ("0\t%d\t0\t%d"):format(UID, UID))
  t.equal(fs.stat(stuck:directory() .. "/mem").uid, 0, "not dumpable")
  t.equal(#stuck:descriptors(), 4, "its channel, the socket's path, its own /proc and the socket")
  t.equal(code_of(attempt:wait()), "ETIMEDOUT")
end)

t.test("files are read, and sockets made, inside a process's namespaces", function()
  local _, folder, target = jailed()
  t.equal(fs.read(folder .. "/mounted/file"), nil)
  t.equal(target:read_inside({ "mnt" }, folder .. "/mounted/file"), "inside\n")
  t.equal(code_of(target:read_inside({ "mnt" }, folder .. "/mounted/file", 3)), "EFBIG")
  t.equal(code_of(target:read_inside({}, "/dev/zero")), "EINVAL")
  local function sockets()
    return target:read_inside({ "net", "ipc" }, "/proc/net/sockstat"):match "used (%d+)"
  end
  t.equal(sockets(), "0")
  local namespace <close> = fs.open(target:directory() .. "/ns/net")
  local _ <close> = helper.run("socket", { namespaces = { namespace } }, "a socket")
  t.equal(sockets(), "1")
end)

t.test("an ordinary user can do all this to a process of their own", function()
  local folder = t.scratch()
  fs.set_permissions(folder, tonumber("777", 8))
  fs.write(folder .. "/host", fs.read(host.path), tonumber("755", 8))
  local script = host.script [[
    require("jitprof.task").main(function()
      local own = require("jitprof.process").self()
      local root, here = own:root(), own:cwd()
      root:create(here .. "/file", "made")
      local _ <close> = require("jitprof.net").listen_unix "socket"
      local peer = root:connect(here .. "/socket"):peer()
      io.write(own:read_inside({ "mnt" }, here .. "/file"), " ", peer.uid)
    end)]]
  local uid = system.uid() == 0 and UID or system.uid()
  local words = { "setpriv", "--reuid", UID, "--regid", GID, "--clear-groups", "./host", script }
  local result = command.run(uid == UID and words or { "./host", script }, { cwd = folder })
  t.equal(result, { code = 0, stdout = "made " .. uid, stderr = "" })
end)
