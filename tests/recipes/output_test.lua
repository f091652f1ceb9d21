local captures = require "tests.support.captures"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local pod = require "tests.support.pod"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local BRIEFLY = "-- $BURN --cpu-seconds 0.3"

local function shell(folder, script, status)
  local head = ("set -o pipefail; J=%s BURN=%s\n"):format(jitprof.path, workloads.burn)
  local result = command.run({ "bash", "-ec", head .. script }, { cwd = folder })
  t.equal(result.code, status or 0, result.stdout .. result.stderr)
  return result
end

local function expect_verified(path)
  local result = jitprof.run { "verify", path }
  t.equal(result.code, 0, result.stderr)
end

-- Returns its SHA-256.
local function expect_whole_zip(path)
  expect_verified(path)
  local script = "unzip -tq %s >&2; unzip -q %s; sha256sum -c SHA256SUMS >&2; sha256sum %s"
  return shell(t.scratch(), (script:gsub("%%s", path))).stdout:sub(1, 64)
end

t.test("-o FILE.zip leaves only a private zip, prints its sum and never overwrites it", function()
  local folder = t.scratch()
  local printed = shell(folder, "$J run native -o a.zip " .. BRIEFLY).stdout
  local sum = expect_whole_zip(folder .. "/a.zip")
  t.contains(printed, "Bundle: a.zip\nSHA-256: " .. sum)
  t.equal(fs.stat(folder .. "/a.zip").mode, tonumber("600", 8))
  t.contains(shell(folder, "$J report a.zip").stdout, "heavy")
  t.contains(shell(folder, "$J run native -o a.zip " .. BRIEFLY, 2).stderr, "never overwritten")
  t.equal(fs.sha256(folder .. "/a.zip"), sum)
  t.equal(fs.list(folder), { "a.zip" })
end)

t.test("-o - puts the zip alone on stdout, whatever the recipe and the command print", function()
  local folder, recipe = t.scratch(), captures.recipe 'print "a recipe"; capture:sample()'
  local said =
    shell(folder, ("$J run %s -o - --json %s | cat >a.zip"):format(recipe, BRIEFLY)).stderr
  t.contains(said, "a recipe")
  t.contains(said, "ready")
  local result = json.decode(said:match "\n({\n.*})")
  t.equal({ result.path, result.sha256 }, { "-", expect_whole_zip(folder .. "/a.zip") })
  t.equal(fs.list(folder), { "a.zip" })
end)

t.test("-o - refuses a terminal and a series", function()
  local folder = t.scratch()
  local line = "$J run native -o - " .. BRIEFLY
  t.contains(shell(folder, ('script -qec "%s" /dev/null'):format(line), 2).stdout, "is a terminal")
  t.contains(shell(folder, "$J run native -o - --rotate 1m " .. BRIEFLY, 2).stderr, "a series")
  t.equal(fs.list(folder), {})
end)

local CLOSED_PIPE =
  [[$J run native -o - -- sh -c 'touch runs; until [ -e shut ]; do sleep 0.02; done' |
  { until [ -e runs ]; do sleep 0.02; done; exec <&-; touch shut; }]]

t.test(
  "a closed pipe, a full stdout or a zip that appears leaves the folder, and names it",
  function()
    for script, words in pairs {
      [CLOSED_PIPE] = "stdout was closed",
      ["$J run native -o - " .. BRIEFLY .. " >/dev/full"] = "No space left",
      ["$J run native -o a.zip -- sh -c 'echo mine >a.zip'"] = "a.zip exists",
    } do
      local folder = t.scratch()
      local said = shell(folder, script, 1).stderr
      t.contains(said, words)
      expect_verified(folder .. "/" .. said:match "is in the folder (%S+)")
      t.equal(fs.read(folder .. "/a.zip") or "mine\n", "mine\n")
    end
  end
)

t.test("a signal ends the wait for a reader that does not read", function()
  local folder = t.scratch()
  local script = [[mkfifo pipe; exec 3<>pipe
    $J run native -o - --with-binaries %s >pipe & head -c 2 <&3; kill $!; wait $!]]
  local said = shell(folder, script:format(BRIEFLY), 1).stderr
  expect_verified(folder .. "/" .. said:match "is in the folder (%S+)")
end)

t.test("after kill -9 there is no zip, and recover says where the bundle is", function()
  local folder, target = t.scratch(), workloads.start { workloads.burn }
  local run = jitprof.start { "run", "native", "--pid", target.pid, "-o", folder .. "/a.zip" }
  run.await "sampling"
  run.signal "KILL"
  run.wait()
  t.equal(fs.list(folder), { "a.zip.d" })
  t.contains(shell(folder, "$J recover a.zip", 1).stderr, "in the folder a.zip.d")
  t.contains(shell(folder, "$J recover a.zip.d").stdout, "Bundle: a.zip.d")
  -- As if it had been killed while packing.
  shell(folder, "mkdir a.zip.d/unsealed; echo PK >a.zip.d/unsealed/packing.zip")
  t.contains(shell(folder, "$J recover a.zip.d").stdout, "Bundle: a.zip.d")
  expect_verified(folder .. "/a.zip.d")
end)

t.test("--rotate numbers its zips", function()
  local folder = t.scratch()
  shell(folder, "$J run native -o a.zip --rotate 1 -d 2 -- $BURN --seconds 2.5")
  t.equal(fs.list(folder), { "a-001.zip", "a-002.zip" })
  expect_whole_zip(folder .. "/a-002.zip")
end)

local function expect_annotated(bundle)
  local listing = captures.perf(
    "annotate",
    "--stdio",
    "-i",
    bundle .. "/perf.data",
    "--symfs",
    bundle .. "/binaries",
    "heavy"
  )
  t.contains(listing, "<heavy>:")
  t.truthy(listing:find "\n%s+[1-9]%d*%.%d%d :%s+%x+:%s+%a", "an instruction with samples")
end

t.test("--with-binaries lets perf annotate a program that was deleted while it ran", function()
  local folder = t.scratch()
  local target = workloads.start { captures.copy(workloads.burn, folder .. "/app") }
  shell(
    folder,
    ("rm app; $J run native --pid %d -d 0.5 --with-binaries -o a.zip"):format(target.pid)
  )
  target.stop()
  expect_whole_zip(folder .. "/a.zip")
  shell(folder, "unzip -q a.zip -d b")
  expect_annotated(folder .. "/b")
  t.lacks(fs.read(folder .. "/b/SHA256SUMS"), "ld-linux", "mapped, but never hit")
end)

t.test("--with-binaries reaches into a container", function()
  local started = pod.start { command = { workloads.burn } }
  local bundle = jitprof.capture { "native", "--pid", started.pid, "-d", 0.5, "--with-binaries" }
  started.stop()
  expect_annotated(bundle.path)
end)

t.test(
  "binaries that collide or have hostile names go aside; one overwritten is left out",
  function()
    local folder = t.scratch()
    -- jitprof opens a file some time after it was mapped, and each stays until then.
    fs.write(
      folder .. "/steps",
      [[is_held() { for fd in /proc/$PPID/fd/*; do [ $fd -ef "$1" ] && return; done; false; }
    run() { cp "$1" "$2"; "./$2" --cpu-seconds 0.15; until is_held "$2"; do sleep 0.02; done; }
    run $1 app; rm app; run $1 app; rm app; mkdir app; run $1 app/below
    run $1 $'new\nline\e\\..\\\xff'; run $1 changed; echo >>changed]]
    )
    shell(folder, "$J run native -F 499 --with-binaries -o b -- bash steps $BURN")
    expect_verified(folder .. "/b")
    shell(folder .. "/b", "sha256sum -c SHA256SUMS")
    local sums = fs.read(folder .. "/b/SHA256SUMS")
    local _, aside = sums:gsub(fs.sha256(workloads.burn) .. "  binaries/%.aside/", "")
    t.equal(aside, 3, sums)
    t.contains(sums, fs.sha256(workloads.burn) .. "  binaries" .. folder .. "/app\n")
    local manifest = jitprof.bundle(folder .. "/b").manifest
    t.contains(
      captures.codes(manifest.reasons)["binaries-missing"].message,
      "changed (it was overwritten"
    )
    t.truthy(captures.codes(manifest.notes)["binaries-set-aside"])
  end
)

t.test("binaries stay within --max-size", function()
  local folder = t.scratch()
  shell(folder, "$J run native --with-binaries --max-size 1M -o b " .. BRIEFLY)
  local missing =
    captures.codes(jitprof.bundle(folder .. "/b").manifest.reasons)["binaries-missing"]
  t.contains(missing.message, "libc.so.6 (--max-size leaves no room")
  t.contains(fs.read(folder .. "/b/SHA256SUMS"), "/burn\n")
end)

t.test("a disk with no room for the zip keeps the folder, and no part of the zip", function()
  t.need(require("jitprof.system").uid() == 0, "root, to mount a small file system")
  local folder = t.scratch()
  local recipe = captures.recipe [[capture:sample()
    local noise <close> = capture:create_file "noise"
    noise:write(io.open("/dev/urandom"):read(20 << 20))]]
  local steps = [[mount -t tmpfs -o size=36m none .; cd $PWD
    $1 run %s -o a.zip -- true || echo status $?; ls; $1 verify a.zip.d]]
  local result = shell(folder, ("unshare -m bash -ec '%s' - $J"):format(steps:format(recipe)))
  t.contains(result.stderr, "No space left on device; the bundle is in the folder a.zip.d")
  t.contains(result.stdout, "status 1\na.zip.d\na.zip.d: OK")
end)
