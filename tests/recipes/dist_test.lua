-- slow
-- What `make dist` and `make install` hand to users, used outside the checkout.
local captures = require "tests.support.captures"
local command = require "jitprof.command"
local embedded = require "jitprof.native.embedded"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local pod = require "tests.support.pod"
local system = require "jitprof.system"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local DIST = workloads.build .. "/dist"
local SIZE_LIMIT = 8000000
local X86 = { name = "x86_64", debian = "amd64", triplet = "x86_64-linux-gnu", elf = "X86-64" }
local ARM = { name = "arm64", debian = "arm64", triplet = "aarch64-linux-gnu", elf = "AArch64" }
local NATIVE = system.uname().machine == "x86_64" and X86 or ARM
local OTHER = NATIVE == X86 and ARM or X86

local function succeed(argv, options)
  local result = command.run(argv, options)
  t.equal(result.code, 0, table.concat(argv, " ") .. "\n" .. result.stderr)
  return result.stdout, result.stderr
end

local function binary_of(arch)
  return DIST .. "/jitprof-linux-" .. arch.name
end

local function version()
  return t.truthy(succeed({ binary_of(NATIVE), "--version" }):match "^jitprof (%d+%.%d+%.%d+)\n$")
end

local function deb_of(arch)
  return ("%s/jitprof_%s_%s.deb"):format(DIST, version(), arch.debian)
end

-- The Makefile builds the whole release before this test, if it can.
local function need_release()
  workloads.program(OTHER.triplet .. "-gcc")
end

local function make(...)
  local line = { "make", "--silent", "BUILD=" .. (os.getenv "JITPROF_BUILD" or "build"), ... }
  succeed(line, { env = { MAKEFLAGS = false } })
end

local function same_file(path, other)
  t.truthy(assert(fs.read(path)) == assert(fs.read(other)), path .. " is " .. other)
end

local function files_in(folder)
  return succeed { "find", folder, "!", "-type", "d" }
end

local function check_shares(path)
  local bundle = jitprof.bundle(path)
  t.equal(bundle.manifest.target.pod and bundle.manifest.target.pod.namespace, "shop")
  -- With callees, because on a busy machine many samples end in the kernel's scheduler.
  bundle:expect_total("BurnCPU.heavy", captures.HEAVY)
  captures.expect_three_to_one(bundle, "BurnCPU.heavy", "BurnCPU.light")
  t.at_least(bundle:total_share "BurnCPU.main", 0.9)
  t.contains(
    assert(fs.read(path .. "/report.html")),
    assert(fs.read "lua/jitprof/report/web/style.css"):sub(1, 200)
  )
end

local function start_jvm(state)
  return pod.start { command = workloads.burn_java(), namespace = "shop", runtime_root = state }
end

local function does_main_job(program)
  local jvm, folder = start_jvm(), t.scratch()
  succeed(
    { program, "run", "auto", "--pod", "shop/" .. jvm.name, "-d", "2", "-F", "999", "-o", "b" },
    { cwd = folder }
  )
  check_shares(folder .. "/b")
  jvm.stop()
end

local function check_is_static(path, arch)
  local headers = succeed { workloads.program "readelf", "-hldW", path }
  t.contains(headers:match "Machine:[^\n]*", arch.elf)
  t.contains(headers, "Position-Independent Executable")
  t.lacks(headers, "INTERP")
  t.lacks(headers, "NEEDED")
  t.truthy(headers:find "GNU_STACK[^\n]* RW ", "a stack that is not executable")
end

t.test("what plain make builds is static, and cannot load a library or reach NSS", function()
  local path = workloads.build .. "/jitprof"
  check_is_static(path, NATIVE)
  t.lacks(succeed { workloads.program "nm", path }, "__nss_")
  -- glibc always links its loader in. Every reference to its entry points must go to a replacement.
  local references = succeed {
    "sh",
    "-c",
    [[objdump -d "$0" | grep -oE '<(_[a-z_]*)?dlm?open(_mode)?>$' | LC_ALL=C sort -u]],
    path,
  }
  t.equal(references, "<__wrap___libc_dlopen_mode>\n<__wrap_dlopen>\n")
end)

for _, arch in ipairs { NATIVE, OTHER } do
  t.test(("the %s binary is static and under 8 MB"):format(arch.name), function()
    if arch == OTHER then
      need_release()
    end
    check_is_static(binary_of(arch), arch)
    t.at_most(assert(fs.stat(binary_of(arch))).size, SIZE_LIMIT)
  end)
end

for _, tmp in ipairs { "absent", "ro", "noexec" } do
  t.test("alone in an empty root, it profiles a JVM in a pod; /tmp is " .. tmp, function()
    local state, out = t.scratch(), t.scratch() .. "/out"
    local jvm = start_jvm(state)
    fs.make_directory(out)
    local function alone(...)
      return succeed { "tests/support/empty_root.sh", binary_of(NATIVE), out, state, tmp, ... }
    end
    alone("run", "auto", "--pod", "shop/" .. jvm.name, "-d", "2", "-F", "999", "-o", "b.zip")
    t.contains(alone("report", "b.zip"), "BurnCPU.heavy")
    succeed { workloads.program "unzip", "-qj", out .. "/b.zip", "-d", out .. "/b" }
    check_shares(out .. "/b")
  end)
end

t.test("make install works in any DESTDIR, and uninstall leaves no file", function()
  local stage = t.scratch() .. "/it's staged"
  local places, prefix = { "DESTDIR=" .. stage, "PREFIX=/opt/jp" }, stage .. "/opt/jp"
  make("install", table.unpack(places))
  make("install", table.unpack(places))
  for _, arch in ipairs { NATIVE, fs.stat(binary_of(OTHER)) and OTHER } do
    same_file(prefix .. "/lib/jitprof/jitprof-linux-" .. arch.name, binary_of(arch))
  end
  same_file(prefix .. "/bin/kubectl-jitprof", binary_of(NATIVE))
  t.contains(assert(fs.read(prefix .. "/share/man/man1/kubectl-jitprof.1")), ".TH JITPROF 1")
  t.contains(assert(fs.read(prefix .. "/share/doc/jitprof/THIRD-PARTY-NOTICES.txt")), "glibc=")
  local unit = "jitprof-continuous.service"
  same_file(prefix .. "/lib/systemd/system/" .. unit, "docs/deploy/" .. unit)
  t.equal(
    fs.read(prefix .. "/lib/systemd/system-preset/80-jitprof.preset"),
    "disable " .. unit .. "\n"
  )
  does_main_job(prefix .. "/bin/jitprof")
  make("uninstall", table.unpack(places))
  t.equal(files_in(stage), "")
end)

t.test("the man page has no warnings, and every command, recipe and option", function()
  make((os.getenv "JITPROF_BUILD" or "build") .. "/jitprof.1")
  local page, warnings = succeed {
    workloads.program "groff",
    "-man",
    "-ww",
    "-Tutf8",
    "-P-cbou",
    workloads.build .. "/jitprof.1",
  }
  t.equal(warnings, "")
  t.contains(page, "jitprof " .. version())
  t.equal(page:match "@%u+@", nil)

  local topics, options = {}, 0
  for _, file in ipairs(assert(fs.list "lua/jitprof/cli/commands")) do
    table.insert(topics, { file:match "^(.*)%.lua$" })
  end
  for _, path in ipairs(embedded.list "recipes/") do
    table.insert(topics, { "run", path:match "([^/]+)%.lua$" })
  end
  local overview = jitprof.run({ "--help" }).stdout
  for _, topic in ipairs(topics) do
    -- A command that the overview leaves out is not for users.
    if overview:find("\n  jitprof " .. topic[1] .. " ", 1, true) then
      t.contains(page, "\n   jitprof " .. table.concat(topic, " "))
      table.insert(topic, "--help-all")
      for option in jitprof.run(topic).stdout:gmatch "\n  (%-%S+)" do
        t.contains(page, "\n       " .. option)
        options = options + 1
      end
    end
  end
  t.at_least(options, 100)
  t.truthy(page:find "\n +%-p, %-%-pid N\n +the process, by its pid on the host\n")
end)

t.test("the checksums cover the release, and the source archive is the source", function()
  need_release()
  local archive = ("jitprof-%s-source.tar.gz"):format(version())
  local checked = succeed({ "sha256sum", "--strict", "-c", "SHA256SUMS" }, { cwd = DIST })
  for _, path in ipairs {
    binary_of(X86),
    binary_of(ARM),
    deb_of(X86),
    deb_of(ARM),
    archive,
    "THIRD-PARTY-NOTICES.txt",
  } do
    t.contains(checked, path:match "[^/]*$" .. ": OK\n")
  end

  local folder = t.scratch()
  succeed { "tar", "-xf", DIST .. "/" .. archive, "-C", folder }
  folder = folder .. "/jitprof-" .. version()
  for _, part in ipairs { "Makefile", "core", "lua", "recipes", "vendor" } do
    succeed { "diff", "-r", part, folder .. "/" .. part }
  end
  local steps = succeed(
    { "make", "--dry-run", "static", "LDFLAGS=-L/mine" },
    { cwd = folder, env = { MAKEFLAGS = false } }
  )
  t.truthy(steps:find "%-static%-pie[^\n]* %-L/mine [^\n]* %-lnettle", "the relinking path")
end)

t.test("the notices cover each library that the linker took code from", function()
  need_release()
  local notices = assert(fs.read(DIST .. "/THIRD-PARTY-NOTICES.txt"))
  local linked =
    t.truthy(notices:match("Linked into jitprof%-linux%-" .. NATIVE.name .. "(.-)\n\n\n"))
  local libraries = 0
  local makefile = assert(fs.read "Makefile")
  local flags = makefile:match "\nSTATIC_LDLIBS :=(.-[^\\])\n"
    .. makefile:match "\nUTF8_LIBRARIES :=(.-[^\\])\n"
  for name in flags:gsub("%-l:lib(%S+)%.a", "-l%1"):gmatch "%s%-l(%S+)" do
    local archive = succeed { "cc", "-print-file-name=lib" .. name .. ".a" }
    local owner = succeed { "dpkg-query", "-S", assert(fs.realpath(archive:sub(1, -2))) }
    local package = owner:match "^[^:]+"
    local source = succeed { "dpkg-query", "-W", "-f=${source:Version}\n", package }
    t.contains(linked:match("\n" .. package:gsub("%p", "%%%0") .. " [^\n]*") .. "\n", source)
    t.contains(notices, assert(fs.read("/usr/share/doc/" .. package .. "/copyright")))
    libraries = libraries + 1
  end
  t.at_least(libraries, 10)
  t.contains(notices, "Linked into jitprof-linux-" .. OTHER.name)
  for _, licence in ipairs { "LGPL-2.1", "LGPL-3", "GPL-3" } do
    t.contains(notices, assert(fs.read("/usr/share/common-licenses/" .. licence)))
  end
end)

t.test("each .deb has its own binary, the other one, the plugin and the man page", function()
  need_release()
  for arch, other in pairs { [X86] = ARM, [ARM] = X86 } do
    local root = t.scratch()
    t.equal(
      succeed { "dpkg-deb", "--field", deb_of(arch), "Version", "Architecture" },
      ("Version: %s\nArchitecture: %s\n"):format(version(), arch.debian)
    )
    succeed { "dpkg-deb", "--raw-extract", deb_of(arch), root }
    succeed({ "md5sum", "--quiet", "-c", "DEBIAN/md5sums" }, { cwd = root })
    same_file(root .. "/usr/bin/jitprof", binary_of(arch))
    same_file(root .. "/usr/bin/kubectl-jitprof", binary_of(arch))
    same_file(root .. "/usr/lib/jitprof/jitprof-linux-" .. other.name, binary_of(other))
    t.contains(
      succeed { "zcat", root .. "/usr/share/man/man1/kubectl-jitprof.1.gz" },
      ".TH JITPROF"
    )
    t.contains(assert(fs.read(root .. "/usr/share/doc/jitprof/copyright")), "LESSER GENERAL PUBLIC")
  end
end)

t.test("dpkg installs the .deb, which profiles a JVM in a pod, and removes it all", function()
  need_release()
  t.need(system.uid() == 0, "root, to install a package")
  local root = t.scratch()
  local function dpkg(...)
    local env = { PATH = os.getenv "PATH" .. ":/usr/sbin:/sbin" }
    succeed({ "dpkg", "--root=" .. root, "--log=" .. root .. "/log", ... }, { env = env })
  end
  dpkg("--install", deb_of(NATIVE))
  does_main_job(root .. "/usr/bin/jitprof")
  dpkg("--remove", "jitprof")
  t.equal(fs.stat(root .. "/usr"), nil)
end)

-- $1 is the Containerfile, and $2 its context.
local BUILD_AND_RUN = [[
set -e
podman="podman --runtime runc --cgroup-manager cgroupfs --events-backend none --storage-driver vfs
  --network-config-dir $PWD/networks"
$podman build --quiet --pull=never -f "$1" -t jitprof "$2"
jitprof() {
  $podman run --rm --pull never --network none --cgroup-parent "/${PWD##*/}" \
    --ulimit nofile=1024:1024 --ulimit nproc=4096:4096 \
    --privileged --pid=host --cgroupns=host -v /run:/host/run:ro -v /var/lib:/host/var/lib:ro \
    -v "$PWD/out:/out" jitprof "$@"
}
jitprof run auto --container web -d 2 -F 999 -o b >run.out
jitprof run top --container web -d 2 >top.out
]]

t.test("the image builds from nothing, and profiles a JVM in another container", function()
  need_release()
  t.need(system.uid() == 0, "root, to start a container")
  workloads.program "podman"
  workloads.program "jq"
  local folder = t.scratch()
  succeed {
    assert(fs.realpath "tests/support/engine.sh"),
    "podman",
    folder,
    workloads.folder,
    workloads.java(),
    "sh",
    "-c",
    BUILD_AND_RUN,
    "sh",
    assert(fs.realpath "docs/deploy/Containerfile"),
    DIST,
  }
  local bundle = jitprof.bundle(folder .. "/out/b")
  local expected = json.decode(assert(fs.read(folder .. "/expected.json")))
  t.equal(bundle.manifest.target.container.id, expected.id)
  bundle:expect_total("BurnCPU.heavy", captures.HEAVY)
  t.lacks(fs.read(folder .. "/run.out"), "kubectl")
  t.contains(fs.read(folder .. "/top.out"), "BurnCPU.heavy")
end)
