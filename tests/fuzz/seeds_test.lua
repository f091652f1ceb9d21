-- Makes each fuzz target's seeds from real runs and the public test files, and runs it on them.
-- They are kept if FUZZ_SEEDS names a folder.
local bolt = require "tests.support.bolt"
local command = require "jitprof.command"
local dotnet = require "tests.support.dotnet"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local pod = require "tests.support.pod"
local process = require "jitprof.process"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local FUZZER = workloads.build .. "/fuzz/fuzzer"
local DATA = os.getenv "JITPROF_TEST_DATA"

local function read(path)
  return assert(fs.read(path, 256 << 20))
end

local function with_public(folder, seeds)
  for _, name in ipairs(DATA and fs.list(DATA .. "/" .. folder) or {}) do
    table.insert(seeds, read(("%s/%s/%s"):format(DATA, folder, name)))
  end
  return seeds
end

local function try(target, seeds)
  local corpus = os.getenv "FUZZ_SEEDS" or t.scratch()
  fs.make_directory(corpus)
  fs.make_directory(corpus .. "/" .. target)
  local argv = { FUZZER }
  for index, seed in ipairs(seeds) do
    argv[index + 1] = ("%s/%s/seed-%d"):format(corpus, target, index)
    fs.write(argv[index + 1], seed)
  end
  local result = command.run(argv, { env = { FUZZ_TARGET = target, TMPDIR = t.scratch() } })
  t.equal(result.code, 0, result.stderr:sub(-3000))
  t.equal(select(2, result.stderr:gsub("\nExecuted ", "")), #seeds, target)
end

local function test(title, fn)
  t.test("the fuzzer accepts " .. title, function()
    workloads.program "clang"
    fn()
  end)
end

test("perf.data, ELF files, code and the kernel's symbols", function()
  local burn = workloads.start { workloads.burn, "children" }
  local bundle = jitprof.capture { "native", "--pid", burn.pid, "-d", 0.3 }
  burn.stop()
  try("perf_data", with_public("perf", { read(bundle.path .. "/perf.data") }))
  local programs, code = {}, {}
  for index, name in ipairs { "libburn.so", "shapes-no-fp", "burn" } do
    local path, copy = workloads.folder .. "/" .. name, t.scratch() .. "/copy"
    t.equal(command.run({ workloads.program "objcopy", "--strip-debug", path, copy }).code, 0)
    programs[index] = read(copy)
    t.equal(command.run({ "objcopy", "-O", "binary", "-j", ".text", path, copy }).code, 0)
    code[index] = read(copy)
  end
  try("elf", programs)
  try("instructions", code)
  try("kallsyms", { read("/proc/kallsyms"):sub(1, 4096), read("/proc/kallsyms"):sub(-4096) })
end)

test("the agent's stream and symbols.tsv", function()
  local jvm = pod.start { command = workloads.burn_java() }
  local path, stream = t.scratch() .. "/bundle", nil
  local run =
    jitprof.start { "run", "hotspot", "--mode=agent", "--pid", jvm.pid, "-d", 100, "-o", path }
  run.await "sampling: "
  task.poll(30, 0.05, function()
    for _, descriptor in ipairs(assert(process.open(jvm.pid)):descriptors()) do
      local file <close> = descriptor.path:find "^/tmp/.*jitprof"
          and fs.open_regular(descriptor.link)
        or nil
      stream = file and file:stat().size > 16384 and fs.read(descriptor.link) or stream
    end
    return stream
  end)
  jitprof.await_cpu(jvm.pid, 0.3)
  run.signal "INT"
  t.equal(run.wait().code, 0)
  jvm.stop()
  try("agent_stream", { assert(stream, "the agent wrote nothing") })
  try("symbols_tsv", { read(path .. "/symbols.tsv") })
end)

test("the traces, perf map and jitdump of .NET", function()
  local shop = dotnet.pod { env = { DOTNET_PerfMapEnabled = "1" }, mode = "orders" }
  local bundle = dotnet.rundown(shop, 300)
  local map, dump = read(shop.tmp .. "/perf-1.map"), read(shop.tmp .. "/jit-1.dump")
  shop.stop()
  try("perf_map", with_public("perfmap", { map:sub(1, 2048), map:sub(-2048) }))
  try("jitdump", with_public("jitdump", { dump:sub(1, 4096) }))
  try("nettrace", {
    read(bundle.path .. "/symbols.nettrace"),
    read(bundle.path .. "/symbols-jit.nettrace"),
  })
end)

test(".NET's assemblies", function()
  local built, shared = workloads.folder .. "/assemblies/", "/dotnet6/lib/dotnet/shared"
  t.need(fs.stat(built .. "single"), ".NET 6")
  local framework = workloads.tools .. shared .. "/Microsoft.NETCore.App/"
  framework = framework .. assert(fs.list(framework))[1]
  local dll = read(built .. "Specimen.dll")
  -- A real host is longer than an input may be, so this has only its mark, in one segment.
  local mark = read(built .. "single"):match("\x8b\x12\x02\xb9" .. ("."):rep(28))
  local host = string.pack("<c32I8c16I2c6", "\127ELF", 64, "", 1, "")
    .. string.pack("<I4I4I8c16I8c16I8", 1, 2, 120, "", 40, "", 160 + #dll)
    .. mark
  local list = string.pack("<I4I4I4s1c40I8I8I8Bs1", 6, 0, 1, "id", "", 160, #dll, 0, 1, "a.dll")
  try("assembly", {
    dll .. read(built .. "Specimen.pdb"),
    read(built .. "Embedded.dll"),
    read(framework .. "/System.ComponentModel.EventBasedAsync.dll"),
    host .. dll .. list,
  })

  -- A stand-in for the memory of .NET 7, with one compiled method of that assembly.
  -- stylua: ignore
  local words = {
    [0] = 1 | 0x414 << 32, [8] = 0x10, -- the version, the address to name, and the first range
    [0x10] = 0x400, [0x18] = 0x500, [0x38] = 2, [0x40] = 0x50, -- the range
    [0x70] = 0x400, [0x78] = 0x80, [0x80] = 5 << 28, [0x408] = 0x90, -- its heap, map and code
    [0xa8] = 0x118, [0xb0] = 1, [0xb8] = 0x20, -- the code's header
    [0x100] = 0x140, [0x118] = 1, [0x148] = 2 << 16, [0x158] = 0x180, -- the method and its type
    [0x180 + 264] = 0x300, [0x308] = 0x320, [0x320 + 112] = 0x3a0, [0x3a8] = 0x500, -- the module
  }
  local memory = {}
  for address = 0, 0x4f8, 8 do
    table.insert(memory, string.pack("<i8", words[address] or 0))
  end
  try("clr", { table.concat(memory) .. read(built .. "Embedded.dll") })
end)

test("BOLT's address translation note", function()
  local program, folder = bolt.compile(), t.scratch()
  fs.write(folder .. "/profile", "no_lbr\n1 main 0 9\n1 forked/1 0 9\n")
  for _, argv in ipairs {
    {
      bolt.tool "llvm-bolt",
      program,
      "-o=output",
      "-data=profile",
      "-enable-bat",
      "-split-functions",
    },
    { workloads.program "objcopy", "--dump-section", ".note.bolt_bat=note", "output", "copy" },
  } do
    t.equal(command.run(argv, { cwd = folder }).code, 0)
  end
  try("bolt_bat", { read(folder .. "/note") })
end)

-- No package has a real one, so this has the fields that the parser's own test lists.
test("OpenJ9's j9ddr.dat", function()
  local folder = "tests/runtime/openj9/"
  local tables = read(folder .. "layout_fields.h") .. read(folder .. "layout_test.c")
  local names, types, fields = "", {}, {}
  local function name(text)
    local offset = #names
    names = names .. string.pack("<s2", text) .. ("\0"):rep(#text % 2)
    return offset
  end
  for owner, field, offset in tables:gmatch '"([%u][%w_]+)",%s+"?(%w+)"?,%s+(%w+)}' do
    if not fields[owner] then
      table.insert(types, owner)
    end
    local entry = string.pack("<I4I4I4", name(field), 0, tonumber(offset) or 200)
    fields[owner] = (fields[owner] or "") .. entry
  end
  local structures = ""
  for _, owner in ipairs(types) do
    local head = string.pack("<I4i4I4I4I4", name(owner), -1, 256, #fields[owner] // 12, 0)
    structures = structures .. head .. fields[owner]
  end
  t.truthy(fields.J9VMThread)
  local header = string.pack("<I4BBxxI4I4I4", 1, 1, 8, #structures, #names, #types)
  try("j9ddr", { header .. structures .. names })
end)

test("container state", function()
  local root = t.scratch()
  local idle = pod.start { command = { workloads.burn, "idle" }, runtime_root = root }
  local state = read(("%s/%s/state.json"):format(root, idle.id))
  -- The last three are written by hand, with the keys that are read from crun, Docker and podman.
  try(
    "container_state",
    with_public("container", {
      state,
      '{"pid":1,"created":"x","bundle":"/b","rootfs":"/a/b",'
        .. '"annotations":{"io.container.manager":"libpod"}}',
      '{"Name":"/a","Driver":"o","Image":"sha256:1f","RestartCount":1,"ImageManifest":{"digest":1},'
        .. '"Config":{"Image":"a:1","Labels":{"io.kubernetes.pod.name":"p"}},'
        .. '"State":{"StartedAt":"x","Health":{"Status":"y"}},'
        .. '"Repositories":{"a":{"a@sha256:2e":"sha256:1f"}}}',
      '[{"id":"id","image":"id","names":["a"],"digest":"b",'
        .. '"metadata":"{\\"image-name\\":\\"c\\"}"}]',
    })
  )
end)

test("zips", function()
  local folder = t.scratch()
  local own = folder .. "/own.zip"
  local run = jitprof.run { "run", "native", "-o", own, "--", workloads.burn, "--seconds", 0.2 }
  t.equal(run.code, 0, run.stderr)
  local script = 'mkdir d; seq 99 >d/a; ln -s a d/b; "$0" -qry plain.zip d;'
    .. ' "$0" -qr -0 -fz wide.zip d; "$0" -qr - d | cat >piped.zip'
  t.equal(command.run({ "sh", "-ec", script, workloads.program "zip" }, { cwd = folder }).code, 0)
  local seeds = {}
  for index, name in ipairs { "own", "plain", "wide", "piped" } do
    seeds[index] = read(("%s/%s.zip"):format(folder, name))
  end
  try("zip", seeds)
end)
