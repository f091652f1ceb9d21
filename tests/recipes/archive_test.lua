local captures = require "tests.support.captures"
local command = require "jitprof.command"
local contents = require "jitprof.bundle.contents"
local fs = require "jitprof.fs"
local integrity = require "jitprof.bundle.integrity"
local jitprof = require "tests.support.jitprof"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"
local zip = require "jitprof.native.zip"
local zip_reader = require "jitprof.bundle.zip_reader"

local function shell(folder, script)
  local result = command.run({ "bash", "-ec", script }, { cwd = folder })
  t.equal(result.code, 0, result.stdout .. result.stderr)
  return result.stdout
end

local captured = nil

-- A new folder that holds a copy of one real bundle, called b.
local function with_bundle()
  if not captured then
    local path = jitprof.capture({ "native", "--", workloads.burn, "--cpu-seconds", 0.3 }).path
    captured = {}
    for _, name in ipairs(fs.list(path)) do
      captured[name] = fs.read(path .. "/" .. name)
    end
  end
  local folder = t.scratch()
  fs.make_directory(folder .. "/b")
  for name, bytes in pairs(captured) do
    fs.write(folder .. "/b/" .. name, bytes)
  end
  return folder
end

local function expect_failure(arguments, words)
  local result = jitprof.run(arguments)
  t.equal(result.code, 1, result.stdout .. result.stderr)
  t.contains(result.stderr, words)
end

local RESUM = "rm SHA256SUMS; sha256sum * >../sums; mv ../sums SHA256SUMS"

t.test("a changed byte in any file fails verify, which names the file", function()
  local path = with_bundle() .. "/b"
  t.contains(jitprof.run({ "verify", path }).stdout, "OK")
  for name, bytes in pairs(captured) do
    for _, at in ipairs { 1, (#bytes + 1) // 2, #bytes } do
      local changed = string.char(bytes:byte(at) ~ 1)
      fs.write(path .. "/" .. name, bytes:sub(1, at - 1) .. changed .. bytes:sub(at + 1))
      expect_failure({ "verify", path }, name)
    end
    fs.write(path .. "/" .. name, bytes)
  end
end)

t.test("every byte of SHA256SUMS counts, also those that sha256sum lets pass", function()
  local folder = t.scratch()
  fs.write(folder .. "/manifest.json", '{"format": 1, "samples": {"count": 0}, "time": null}')
  shell(folder, "echo 1 >a; echo 1 >b; sha256sum * >SHA256SUMS")
  local sums = fs.read(folder .. "/SHA256SUMS")
  t.equal(integrity.check(contents.open(folder)).mismatches, {})
  for at = 1, #sums do
    local old = sums:sub(at, at)
    for _, new in ipairs { old:upper(), "a", "b", "*", " ", "\t", "\r", "\n", "\0", "\\", "/" } do
      if new ~= old then
        local file <close> = assert(fs.open(folder .. "/SHA256SUMS", "r+"))
        file:write(sums:sub(1, at - 1) .. new .. sums:sub(at + 1))
        local first = integrity.check(contents.open(folder)).mismatches[1]
        t.contains(first and first.file .. first.problem or "", "SHA256SUMS", at .. new)
      end
    end
  end
end)

t.test("verify names missing, extra and special files, and counts that are wrong", function()
  for script, words in pairs {
    ["rm symbols.tsv"] = "symbols.tsv: missing",
    ["rm manifest.json"] = "manifest.json: missing",
    ["rm SHA256SUMS"] = "SHA256SUMS: missing",
    ["mkdir d; touch d/.more"] = "d/.more: extra",
    ["touch $'\\e[2J'"] = "\\x1b[2J: extra",
    ["mv recipe.lua ..; ln -s ../recipe.lua ."] = "recipe.lua: not a regular file",
    ["rm perf.data; mkfifo perf.data"] = "perf.data: not a regular file",
    ["touch ../out; sha256sum ../out >>SHA256SUMS"] = "../out: missing",
    ["sed -i 's/\"count\": /&1/' manifest.json; " .. RESUM] = "manifest.json: samples.count is 1",
    ['sed -i \'s/"lost": 0/"lost": 7/\' manifest.json; ' .. RESUM] = "samples.lost is 7",
  } do
    local path = with_bundle() .. "/b"
    shell(path, script)
    expect_failure({ "verify", path }, words)
  end
end)

t.test("a bundle zipped by other programs reads the same, and its recipe is not run", function()
  local folder = with_bundle()
  fs.write(folder .. "/b/recipe.lua", ("io.open(%q, 'w')"):format(folder .. "/ran"))
  shell(folder .. "/b", RESUM)
  shell(
    folder,
    [[zip -qr top.zip b; zip -qr0 stored.zip b; zip -qr -fz 64.zip b; zip -qr - b | cat >piped.zip
    (cd b; zip -qr ../flat.zip .); cp top.zip renamed
    mkdir -p __MACOSX/b; touch __MACOSX/b/._manifest.json b/.DS_Store
    zip -qr mac.zip b __MACOSX; rm b/.DS_Store]]
  )
  local expected = jitprof.bundle(folder .. "/b"):folded()
  for name in ("top.zip stored.zip 64.zip piped.zip flat.zip mac.zip renamed"):gmatch "%S+" do
    local path = folder .. "/" .. name
    t.equal(jitprof.run({ "verify", path }).code, 0, name)
    t.equal(jitprof.run({ "report", path, "--format", "folded" }).stdout, expected, name)
  end
  t.equal(shell(folder, "cat top.zip | " .. jitprof.path .. " report - --format folded"), expected)
  local opened <close> = require("jitprof.bundle").open(folder .. "/mac.zip")
  t.equal(opened:count_samples().count, captures.perf_sample_count { path = folder .. "/b" })
  t.equal(fs.lstat(folder .. "/ran"), nil)
end)

t.test("verify and unzip -t agree on a damaged zip", function()
  local folder = with_bundle()
  shell(folder, "zip -qr0 b.zip b")
  local path = folder .. "/b.zip"
  local whole = fs.read(path)
  for words, damaged in pairs {
    ["b/perf.data is damaged"] = whole:gsub("PERFILE2", "PERFILE3"),
    ["b/recipe.lua is damaged"] = whole:gsub("b/recipe%.lua", "../ecipe.lua", 1),
    ["cut short"] = whole:sub(1, -200),
  } do
    fs.write(path, damaged)
    expect_failure({ "verify", path }, words)
    t.at_least(command.run({ "unzip", "-t", path }).code, 1, words)
  end
end)

t.test("a hostile zip is refused by name, and nothing is written", function()
  local folder = with_bundle()
  shell(folder, "zip -qr good.zip b")
  local program = [[
import shutil, zipfile
shutil.copy("good.zip", "bad.zip")
with zipfile.ZipFile("bad.zip", "a", zipfile.ZIP_DEFLATED) as z:
    %s]]
  for step, words in pairs {
    ['z.writestr("b/../../out", "")'] = "b/../../out leads out",
    ['z.writestr("..\\\\out", "")'] = "out leads out",
    [('z.writestr("%s/out", "")'):format(folder)] = "/out is an absolute path",
    ['z.writestr("b/perf.data", "")'] = "b/perf.data is there twice",
    ['z.writestr("b/.//perf.data", "")'] = "perf.data is there twice",
    ['z.writestr("c/manifest.json", "")'] = "several bundles",
    ['z.writestr("b/zeros", bytes(20 << 20))'] = "b/zeros it unpacks to over 500 times",
    ['z.writestr("b/z", bytes(8 << 20)); z.filelist += z.filelist[-1:] * 99'] = "or shares",
    ['for n in range(9): z.writestr(f"b/z{n}", bytes(8 << 20))'] = "over 500 times",
    ['z.writestr("b/huge", ""); z.filelist[-1].file_size = 1 << 62'] = "over 64 GiB",
    ['z.writestr("b/x", ""); z.filelist += z.filelist[-1:] * 100000'] = "over 100000 entries",
    ['z.writestr("b/x", "x", zipfile.ZIP_BZIP2)'] = "b/x is neither stored nor deflated",
    ['z.mkdir("d"); z.filelist[-1].comment = bytes(60000); z.filelist *= 600'] = "over 32 MiB",
    ['z.writestr("b/x", ""); z.filelist[-1].flag_bits = 1'] = "b/x is encrypted",
  } do
    t.equal(command.run({ "python3", "-c", program:format(step) }, { cwd = folder }).code, 0, step)
    expect_failure({ "verify", folder .. "/bad.zip" }, words)
    expect_failure({ "report", folder .. "/bad.zip" }, words)
  end
  t.equal(fs.list(folder), { "b", "bad.zip", "good.zip" })
end)

t.test("what a zip holds beside the bundle's folder is never unpacked, even with a sum", function()
  local folder, saved = with_bundle(), t.scratch()
  shell(folder, "echo 1 >out; cd b; sha256sum ../out >>SHA256SUMS; cd ..; zip -qr b.zip b out")
  local opened <close> = require("jitprof.bundle").open(folder .. "/b.zip")
  opened:save(saved .. "/b")
  t.equal({ fs.list(saved), fs.list(saved .. "/b") }, { { "b" }, fs.list(folder .. "/b") })
  expect_failure({ "verify", folder .. "/b.zip" }, "../out: extra: outside the bundle's folder")
end)

local function write_zip(path, fill)
  local file <close> = assert(fs.open(path, "x"))
  local writer <close> = zip.writer(file)
  fill(writer)
  writer:finish()
end

t.test("damage anywhere in a zip gives an error or the right bytes, never others", function()
  local folder = t.scratch()
  fs.write(folder .. "/text", ("some words "):rep(20))
  write_zip(folder .. "/a.zip", function(writer)
    local source <close> = assert(fs.open(folder .. "/text"))
    writer:add("one", source)
    writer:add("two", source)
  end)
  local whole, sum, failures = fs.read(folder .. "/a.zip"), fs.sha256(folder .. "/text"), 0
  for at = 1, #whole do
    for _, mask in ipairs { 1, 0x80, 0xff } do
      local file <close> = assert(fs.open(folder .. "/a.zip", "r+"))
      file:write(whole:sub(1, at - 1) .. string.char(whole:byte(at) ~ mask) .. whole:sub(at + 1))
      local opened, result = pcall(zip_reader.open, file)
      local reader <close> = opened and result or nil
      t.truthy(opened or result.code, "byte " .. at)
      failures = failures + (opened and 0 or 1)
      for index = 1, reader and #reader.entries or 0 do
        local native = reader:at(index)
        local read, actual = pcall(native.sha256, native)
        t.truthy(not read or actual == sum, "byte " .. at)
        failures = failures + (read and 0 or 1)
      end
    end
  end
  t.at_least(failures, 100)
end)

t.test("ZIP64 holds more than 65,535 entries, and jitprof's own ratio is never refused", function()
  local folder = t.scratch()
  shell(folder, "touch empty; truncate -s 40M zeros")
  write_zip(folder .. "/a.zip", function(writer)
    local empty <close> = assert(fs.open(folder .. "/empty"))
    local zeros <close> = assert(fs.open(folder .. "/zeros"))
    writer:add("zeros", zeros)
    for number = 1, 65540 do
      writer:add(tostring(number), empty)
    end
  end)
  t.contains(shell(folder, "unzip -tq a.zip; zipinfo -t a.zip"), "65541 files")
  local files <close> = contents.open(folder .. "/a.zip")
  t.truthy(files:has "65540")
  t.equal(files:sha256 "zeros", shell(folder, "sha256sum zeros"):sub(1, 64))
end)

t.test("a zip of many large files is not taken for one with a long directory", function()
  local folder = t.scratch()
  shell(folder, "head -c 60M /dev/urandom | split -a 4 -b 20000; zip -q0 a.zip x*")
  local files <close> = contents.open(folder .. "/a.zip")
  t.equal(#contents.in_order(files), #fs.list(folder) - 1)
end)

t.test("names keep their bytes, whether composed, decomposed or no UTF-8", function()
  local folder, names = t.scratch(), { "caf\xe9", "e\u{301}", "\u{e9}" }
  fs.write(folder .. "/text", "words")
  write_zip(folder .. "/a.zip", function(writer)
    local source <close> = assert(fs.open(folder .. "/text"))
    for _, name in ipairs(names) do
      writer:add(name, source)
    end
  end)
  local files <close> = contents.open(folder .. "/a.zip")
  t.equal(contents.in_order(files), names)
  t.equal(assert(fs.read(folder .. "/a.zip")):byte(8) & 8, 8, "they are marked as UTF-8")
end)

t.test("ZIP64 holds entries that lie beyond 4 GiB", function()
  local folder = t.scratch()
  shell(folder, "echo words >text; truncate -s 5G a.zip")
  shell(folder, [[python3 -c 'import zipfile; zipfile.ZipFile("a.zip", "a").write("text")']])
  t.equal(shell(folder, "unzip -p a.zip text"), "words\n")
  local files <close> = contents.open(folder .. "/a.zip")
  t.equal(files:sha256 "text", fs.sha256(folder .. "/text"))
end)

t.test("report, diff and bundle.open refuse what differs from its sum", function()
  local other = jitprof.capture { "native", "-F", 999, "--", workloads.burn, "--cpu-seconds", 0.3 }
  for script, words in pairs {
    ["sed -i '2,$d' symbols.tsv"] = "symbols.tsv: differs",
    ["rm symbols.tsv"] = "symbols.tsv: missing",
    ["sed -i '$d' counters.csv"] = "counters.csv: differs",
    ["echo >>manifest.json"] = "manifest.json: differs",
    ["rm SHA256SUMS"] = "SHA256SUMS: missing",
    ["sed -i /symbols.tsv/d SHA256SUMS"] = "symbols.tsv: extra",
    ["cp " .. other.path .. "/perf.data ."] = "perf.data: differs",
  } do
    local folder = with_bundle()
    shell(folder .. "/b", script .. "; zip -qr ../b.zip .")
    for _, name in ipairs { "/b", "/b.zip" } do
      expect_failure({ "report", folder .. name }, words)
      expect_failure({ "diff", other.path, folder .. name }, words)
      t.raises(function()
        require("jitprof.bundle").open(folder .. name)
      end, "damaged-bundle")
    end
  end
  local path = with_bundle() .. "/b"
  shell(path, "cp " .. other.path .. "/perf.data .; " .. RESUM)
  expect_failure({ "report", path }, ("has %d samples"):format(other.manifest.samples.count))
end)

t.test("report needs only the files that it reads, and takes sums with CRLF", function()
  local path = with_bundle() .. "/b"
  local expected = jitprof.bundle(path):folded()
  shell(path, "rm report.html; touch notes; sed -i 's/$/\\r/' SHA256SUMS")
  t.equal(jitprof.bundle(path):folded(), expected)
end)
