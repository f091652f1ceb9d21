-- What jitprof writes never costs a capture, an earlier report, or the node its disk.
local captures = require "tests.support.captures"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local system = require "jitprof.system"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local BRIEFLY = "-- $BURN --cpu-seconds 0.15"
local MIB = 1 << 20

local function shell(folder, script, status)
  local head = ("J=%s BURN=%s\n"):format(jitprof.path, workloads.burn)
  local result = command.run({ "bash", "-ec", head .. script }, { cwd = folder })
  t.equal(result.code, status or 0, script .. "\n" .. result.stdout .. result.stderr)
  return result
end

local function with_bundles()
  local folder = t.scratch()
  shell(folder, ("$J run native -o b %s; $J run native -o a.zip %s"):format(BRIEFLY, BRIEFLY))
  return folder
end

local function mode(path)
  return ("%o"):format(fs.stat(path).mode)
end

-- A disk of 100 MiB, with this many of them free.
local function disk_with(free)
  t.need(system.uid() == 0, "root, to mount a small file system")
  local place = t.scratch()
  shell(place, "mount -t tmpfs -o size=100m,mode=755 none $PWD")
  t.defer(function()
    command.run { "umount", "-l", place }
  end)
  shell(place, ("fallocate -l %d filler"):format(math.floor((100 - free) * MIB)))
  return place
end

t.test("no output replaces a bundle, a part of one or an input, by any name", function()
  local folder = with_bundles()
  shell(
    folder,
    [[cp a.zip other; cp b/perf.data raw; echo '1000 10 f' >perf-1.map
    ln -s a.zip to-zip; ln -s b/symbols.tsv to-part; ln -s b to-folder; ln perf-1.map same-map]]
  )
  local everything = "find . -type f | sort | xargs sha256sum"
  local before = shell(folder, everything).stdout
  for _, line in ipairs {
    "report a.zip -o a.zip",
    "report b -o other",
    "report b -o raw",
    "report b -o to-zip",
    "report a.zip -o to-part",
    "report a.zip -o to-folder/manifest.json",
    "report b -o b/report.html",
    "report b -o b/SHA256SUMS",
    "report raw --map perf-1.map -o same-map",
    "report raw --map perf-1.map >>perf-1.map",
    "report - -o a.zip <a.zip",
    "report b -o /dev/stdout >>a.zip",
    "diff b a.zip -o a.zip",
    "diff b a.zip 1<>b/counters.csv",
    "verify a.zip >>a.zip",
    "run native -o - " .. BRIEFLY .. " >>a.zip",
    "agent a.zip",
    [[eval 'require("jitprof.bundle").open("b"):profile():write "b/manifest.json"']],
    [[eval 'require("jitprof.bundle").open("b"):profile():write("a.zip", "top")']],
  } do
    shell(folder, "$J " .. line, 2)
    t.equal(shell(folder, everything).stdout, before, line)
  end
  t.contains(shell(folder, "$J report other >other", 2).stderr, "the shell has emptied it")
end)

t.test(
  "a report is private, replaces an earlier one through a link, and may be a stream",
  function()
    local folder = with_bundles()
    local expected = shell(folder, "$J report b").stdout
    shell(
      folder,
      [[umask 022; echo old >old; chmod 640 old; ln -s old link; ln -s later dangling; echo 1 >log
    for name in new link dangling b/mine.txt b/mine.txt; do $J report b -o $name; done
    echo old >inside; $J report b -o /proc/self/cwd/inside
    $J report b -o /dev/stdout >>log; $J report b -o /dev/null]]
    )
    for _, name in ipairs { "new", "old", "later", "b/mine.txt", "inside" } do
      t.equal(fs.read(folder .. "/" .. name), expected, name)
    end
    t.equal({ mode(folder .. "/new"), mode(folder .. "/old") }, { "600", "640" })
    t.equal(fs.read(folder .. "/log"), "1\n" .. expected)
    t.equal(shell(folder, "$J report b -o >(cat); wait $!").stdout, expected)
  end
)

t.test("a write that fails leaves the earlier file, and no other", function()
  local folder = with_bundles()
  shell(folder, "mkdir out; echo earlier >out/old.html")
  for _, name in ipairs { "old.html", "new.html" } do
    for _, words in ipairs { "report b", "diff b b" } do
      local said = shell(folder, ("ulimit -f 1; $J %s -o out/%s"):format(words, name), 1).stderr
      t.contains(said, "out/" .. name .. ": File too large")
    end
  end
  t.equal(fs.list(folder .. "/out"), { "old.html" })
  t.equal(fs.read(folder .. "/out/old.html"), "earlier\n")
end)

t.test("a closed stdout or stdin is an error, and a closed stderr costs nothing", function()
  local folder = t.scratch()
  t.contains(shell(folder, "$J run native -o - -- touch ran >&-", 2).stderr, "stdout is closed")
  t.equal(fs.list(folder), {})
  shell(folder, "$J run native -o b " .. BRIEFLY .. " >&-", 1)
  shell(
    folder,
    "$J run native -o - " .. BRIEFLY .. " >a.zip <&- 2>&-; $J verify a.zip; $J verify b"
  )
  t.contains(shell(folder, "$J report b >&-", 1).stderr, "stdout is closed")
  t.contains(shell(folder, "$J report - <&-", 1).stderr, "stdin is closed")
end)

t.test("a folder that was there is closed to other users, unless it is meant for all", function()
  local folder = t.scratch()
  shell(folder, "mkdir -m 755 b saved; mkdir -m 1777 shared; $J run native -o b " .. BRIEFLY)
  shell(folder, [[$J eval 'require("jitprof.bundle").open("b"):save "saved"']])
  shell(folder, "$J run native -o killed -- sh -c 'kill -9 $PPID' || chmod 755 killed")
  shell(folder, "$J recover killed")
  for _, name in ipairs { "b", "saved", "killed" } do
    t.equal(mode(folder .. "/" .. name), "700", name)
  end
  t.contains(shell(folder, "$J run native -o shared -- true", 3).stderr, "-o shared/capture")
  t.equal({ mode(folder .. "/shared"), fs.list(folder .. "/shared") }, { "1777", {} })
end)

t.test("a stream is judged by its first bytes, and never fills TMPDIR", function()
  local folder, disk = with_bundles(), disk_with(30)
  for _, words in ipairs { "report -", "verify -", "diff b -", "report /dev/stdin" } do
    local line = ("TMPDIR=%s $J %s"):format(disk, words)
    t.contains(shell(folder, "yes | " .. line, 1).stderr, "is not a zip")
    t.contains(shell(folder, "{ cat a.zip; yes; } | " .. line, 1).stderr, "the 10")
    shell(folder, "cat a.zip | " .. line)
  end
end)

t.test("by default a capture stops short of the free space at which pods are evicted", function()
  local target = workloads.start { workloads.burn }
  -- A kubelet evicts below 15% of its image disk, and below 10% of its root disk.
  for free, eviction in pairs { [15.5] = 15, [10.5] = 10, [2] = 0 } do
    local disk = disk_with(free)
    t.lacks(
      shell(disk, "$J run native -o brief " .. BRIEFLY .. "; rm -r brief").stdout,
      "disk-full"
    )
    shell(disk, ("$J run native --pid %d -F 9999 -d 0 -o long"):format(target.pid))
    t.truthy(captures.codes(jitprof.bundle(disk .. "/long").manifest.reasons)["disk-full"])
    t.truthy(fs.free_space(disk) > eviction * MIB, free)
  end
end)

t.test("sealing that fails on a full disk names recover, which then works", function()
  local disk = disk_with(20)
  local recipe = captures.recipe [[capture:sample()
    local fs = require "jitprof.fs"
    fs.write(capture.path .. "/unsealed/reserve", "")
    pcall(fs.write, "more", ("x"):rep(30 << 20))]]
  local line = ("$J run %s -o b %s"):format(recipe, BRIEFLY)
  t.contains(shell(disk, line, 1).stderr, "jitprof recover b\n")
  t.contains(shell(disk, "$J report b", 1).stderr, "jitprof recover b\n")
  t.contains(shell(disk, "$J recover b", 1).stderr, "jitprof recover b\n")
  t.contains(shell(disk, "rm more; $J recover b; $J verify b").stdout, "heavy")
end)
