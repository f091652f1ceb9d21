-- The rules of the diagnosis, on made-up profiles whose every sample is known.
local browser = require "tests.support.browser"
local command = require "jitprof.command"
local dotnet = require "tests.support.dotnet"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local native_profile = require "jitprof.native.profile"
local native_survey = require "jitprof.native.survey"
local native_symbols = require "jitprof.native.symbols"
local profile = require "jitprof.profile"
local recordings = require "tests.support.recordings"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local PID, CODE = 4000000, 0x10000000
local THREADS = { "main", "GC Thread#0", "C2 CompilerThre" }
local IN_KERNEL = string.pack("<i8i8i8", -128, -0x7effffff, -512)

-- Native code is named without its file only at a made-up address.
local function start_of(number, columns)
  return (columns and columns.kind == "native" and 1 << 56 or CODE) + number * 16
end

-- Takes counts by "root;…;leaf". A stack may start with "gc:" or "jit:" for its thread, and end in
-- ";kernel". Each sample weighs 10,000,000. Returns the arguments of `report`, and the functions.
local function record(counts, columns)
  local names, addresses = {}, { kernel = IN_KERNEL }
  local input = recordings.make(names, THREADS, function(add)
    for stack, count in pairs(counts) do
      local thread, chain = stack:find "^gc:" and 2 or stack:find "^jit:" and 3 or 1, ""
      for name in stack:gsub("^gc:", ""):gsub("^jit:", ""):gmatch "[^;]+" do
        if not addresses[name] then
          table.insert(names, name)
          addresses[name] = string.pack("<I8", start_of(#names, (columns or {})[name]) + 8)
        end
        chain = addresses[name] .. chain
      end
      for tick = 1, count do
        add(1 + tick / count * 8, thread, chain)
      end
    end
  end)
  return input, names
end

-- A capture of 10 s, so that 1,000 samples are one core. `columns` adds to symbols.tsv, by name.
local function made_up(counts, manifest, columns)
  local input, names = record(counts, columns)
  local rows = { "pid\tstart\tend\tkind\tname\tmodule\tfile\tloaded_from\tincludes_inlined" }
  for index, name in ipairs(names) do
    local more = (columns or {})[name] or {}
    local start = start_of(index, more)
    local kind = more.kind or name:find "^%[" and "marker" or "jit"
    local cells = { PID, ("%x"):format(start), ("%x"):format(start + 16), kind, name }
    for _, key in ipairs { "module", "file", "from", "includes" } do
      table.insert(cells, more[key] or "")
    end
    table.insert(rows, table.concat(cells, "\t"))
  end
  fs.write(input[3], table.concat(rows, "\n") .. "\n")
  local symbols <close> = native_symbols.new_table()
  local tsv <close> = assert(fs.open(input[3]))
  symbols:load(tsv)
  local journal <close> = assert(fs.open(input[1]))
  local survey <close> = assert(native_survey.take(journal))
  local described = {
    kind = "on-cpu",
    unit = "nanoseconds",
    target = { pid = PID, runtime = "hotspot" },
    time = { start_monotonic_ns = "1000000000", end_monotonic_ns = "11000000000" },
  }
  for key, value in pairs(manifest or {}) do
    described[key] = value
  end
  local options = { survey = survey, event = 1, kind = described.kind }
  local loaded = profile.wrap(native_profile.load(journal, symbols, options), described)
  t.defer(function()
    loaded:close()
  end)
  return loaded
end

local WAY = { way = { inputs = { "b.zip" }, is_portable = true } }

local function diagnose(...)
  return made_up(...):diagnose(WAY)
end

-- Each finding as {code, percent, first frame, next command}.
local function findings(...)
  local found = {}
  for index, each in ipairs(diagnose(...).findings) do
    local percent = math.floor(each.share * 100 + 0.5)
    found[index] = { each.code, percent, each.frames[1] or false, each.next }
  end
  return found
end

-- Adds `count` samples that are spread over twenty methods.
local function with_spread(count, counts)
  for number = 1, 20 do
    counts[("java.lang.Thread.run();shop.Page.part%d()"):format(number)] = count // 20
  end
  return counts
end

local REPORT = "jitprof report b.zip "
local SERVLET = "java.lang.Thread.run();org.apache.catalina.Valve.invoke();shop.Store.get();"
local PARSE = "shop.Cart.parse(String)"
local THROWN = SERVLET
  .. PARSE
  .. ";java.lang.Integer.parseInt(String);java.lang.Throwable.<init>()"

local function run(recipe)
  return ("jitprof run %s --pid %d"):format(recipe, PID)
end

---- Rules

t.test("a method is charged with the libraries that it calls", function()
  local counts = {}
  for number = 1, 50 do
    local below = (";java.util.regex.Pattern.match();java.lang.S.f%d()"):format(number)
    counts[SERVLET .. PARSE .. below] = 12
  end
  local next = REPORT .. "--callees shop.Cart.parse"
  t.equal(findings(with_spread(400, counts)), { { "hot-code", 60, PARSE, next } })
  t.equal(diagnose(counts).findings[1].frames, { PARSE, "java.util.regex.Pattern.match()" })
end)

t.test("a method that only hands over to a framework is not blamed for it", function()
  local chain = "shop.Filter.doFilter();org.apache.Chain.next();"
  local counts = { [chain .. "shop.Store.get()"] = 50 }
  for number = 1, 10 do
    counts[("%sorg.apache.Step.f%d()"):format(chain, number)] = 40
    counts[("%sorg.apache.Net.f%d();kernel"):format(chain, number)] = 55
  end
  t.equal(findings(counts), {})
  counts[chain .. "org.apache.Step.f1()"] = 1000
  t.equal(findings(counts), {
    { "hot-code", 51, "org.apache.Step.f1()", REPORT .. "--callers org.apache.Step.f1" },
  })
  local sort = SERVLET .. "java.util.ArrayList.sort()"
  local sorting = { [sort] = 800, [sort .. ";shop.Item.compareTo()"] = 200 }
  t.equal(findings(sorting)[1][3], "shop.Store.get()")
end)

t.test("a hot method lists the application's methods that are inlined in it", function()
  local columns = { ["shop.Store.get()"] = { includes = "java.lang.Math.abs(int);shop.P.f()" } }
  local found = diagnose({ [SERVLET] = 900 }, nil, columns).findings
  t.equal(found[1].frames, { "shop.Store.get()", "shop.P.f()" })
  t.contains(found[1].message, "P.f")
end)

t.test("exceptions are charged to who throws them, and are no hot code too", function()
  local own = SERVLET .. PARSE .. ";shop.NoStockException.<init>();java.lang.Throwable.<init>()"
  t.equal(
    findings(with_spread(420, { [THROWN] = 290, [own] = 290 })),
    { { "exceptions", 58, PARSE, REPORT .. "--callers shop.Cart.parse" } }
  )
end)

t.test("GC leads to alloc on HotSpot, and names the method on .NET", function()
  local collecting =
    with_spread(600, { ["gc:sun.Heap.scan()"] = 300, ["gc:sun.Heap.scan();kernel"] = 100 })
  t.equal(findings(collecting), { { "gc", 40, false, run "alloc" } })

  local unnamed, export = "[.NET runtime under Shop.Report.Export()]", "Shop.Report.Export()"
  local runtime = { kind = "native", module = "libcoreclr.so" }
  local columns = { [unnamed] = runtime, ["[.NET runtime]"] = runtime }
  local stack = ("[.NET runtime];%s;%s"):format(export, unnamed)
  local managed = { target = { pid = PID, runtime = "dotnet" } }
  t.equal(
    findings(with_spread(400, { [stack] = 500, [stack .. ";memset"] = 100 }), managed, {
      [unnamed] = runtime,
      ["[.NET runtime]"] = runtime,
      memset = { kind = "native", module = "libc.so.6" },
    }),
    { { "gc", 60, export, REPORT .. "--callers Shop.Report.Export" } }
  )
  local unexplained = findings(with_spread(400, { [stack] = 600 }), managed, columns)
  t.equal({ #unexplained, unexplained[1][1] }, { 1, "hot-code" }, "nothing shows allocation")
end)

t.test("the compiler, the kernel and spinning on a lock are each found", function()
  t.equal(findings(with_spread(400, { ["jit:work"] = 600 })), { { "jit", 60, false, run "auto" } })
  t.equal(
    findings(with_spread(300, { [SERVLET .. "java.io.File.length();kernel"] = 700 })),
    { { "kernel", 70, "shop.Store.get()", REPORT .. "--callees shop.Store.get" } }
  )
  local spin = "ObjectMonitor::TrySpin(JavaThread*)"
  local columns = { [spin] = { kind = "native", module = "libjvm.so" } }
  t.equal(
    findings(with_spread(700, { [SERVLET .. spin] = 300 }), nil, columns),
    { { "lock-contention", 30, "shop.Store.get()", run "locks" } }
  )
end)

t.test("a CPU limit and a busy neighbour are told apart", function()
  local cpu = { seconds = 10, queued_share = 0.9, queued_seconds = 9, cores = 0.1 }
  t.equal(findings({ [SERVLET] = 100 }, { cpu = cpu })[2], {
    "cpu-starved",
    90,
    "shop.Store.get()",
    "jitprof ps",
  })
  cpu.throttled_share, cpu.throttled_seconds, cpu.limit_cores = 0.95, 9, 0.1
  local found = findings(with_spread(100, {}), { cpu = cpu })
  t.equal({ #found, found[1][1], found[1][2] }, { 1, "cpu-throttled", 95 })
end)

t.test("there are at most three findings, largest first", function()
  local cpu = { seconds = 10, queued_share = 0.31, queued_seconds = 9 }
  local counts = { [THROWN] = 400, ["gc:sun.Heap.scan()"] = 700, [SERVLET] = 900 }
  local codes = {}
  for index, each in ipairs(findings(counts, { cpu = cpu })) do
    codes[index] = each[1]
  end
  t.equal(codes, { "hot-code", "gc", "cpu-starved" })
end)

t.test("no ill is invented, and a slow program that hardly runs is sent to wall", function()
  local spinning = "System.Threading.LowLevelLifoSemaphore.Wait(int, bool)"
  local network = "org.apache.tomcat.Poller.run();sun.nio.ch.Net.write%d();kernel"
  local server = with_spread(400, { ["gc:sun.Heap.scan()"] = 80, ["jit:work"] = 50, [THROWN] = 30 })
  for number = 1, 4 do
    server[network:format(number)] = 110
  end
  local few = { time = { start_monotonic_ns = "1000000000", end_monotonic_ns = "1100000000" } }
  for title, case in pairs {
    ["a busy server"] = { server },
    ["a pool that spins"] = { with_spread(100, { [spinning .. ";kernel"] = 700 }) },
    ["nearly idle"] = { { [SERVLET] = 30, ["gc:sun.Heap.scan()"] = 30, ["jit:work"] = 30 } },
    ["ten samples"] = { { [THROWN] = 10 }, few },
    ["within chance"] = { with_spread(60, { [SERVLET] = 25 }), few },
    ["a queue beside idle CPUs"] = {
      server,
      { cpu = { seconds = 10, queued_share = 0.6, queued_seconds = 9, idle_share = 0.4 } },
    },
    ["a moment's wait"] = { server, { cpu = { queued_share = 0.5, queued_seconds = 0.1 } } },
  } do
    local found = diagnose(table.unpack(case))
    t.equal({ found.findings, found.advice.command }, { {}, run "wall" }, title)
  end
  t.equal(diagnose({ [SERVLET] = 900 }).advice, nil, "a busy one has its answer")
  t.equal(diagnose({ [SERVLET] = 200 }).advice.command, run "wall", "also beside a finding")
  local crowded = { cpu = { seconds = 10, queued_share = 0.95, queued_seconds = 9 } }
  t.equal(diagnose(with_spread(60, {}), crowded).advice.command, run "wall", "on a noisy node")
end)

local IDLE = "java.util.concurrent.ThreadPoolExecutor.getTask();jdk.internal.misc.Unsafe.park()"
local LOCKED = SERVLET .. "shop.Stock.take();java.util.concurrent.locks.ReentrantLock.lock()"
local READING = "sun.nio.ch.SocketDispatcher.read0()"

t.test("waits for locks and sockets are found, with shares that leave out idle threads", function()
  local counts = {
    [IDLE] = 50000,
    [LOCKED] = 6000,
    [SERVLET .. "shop.Supplier.quote();" .. READING] = 3000,
    ["org.apache.Listener.run();" .. READING] = 1000,
  }
  t.equal(findings(counts, { kind = "off-cpu" }), {
    { "lock-contention", 60, "shop.Stock.take()", run "locks" },
    {
      "blocked-io",
      30,
      "shop.Supplier.quote()",
      REPORT .. "--wait socket --callers shop.Supplier.quote",
    },
  })
  t.equal(
    findings({ [LOCKED] = 6000 }, { kind = "locks" }),
    { { "lock-contention", 100, "shop.Stock.take()", REPORT .. "--callers shop.Stock.take" } }
  )
  t.equal(findings({ [IDLE] = 5000, [LOCKED] = 20 }, { kind = "off-cpu" }), {}, "a short wait")
end)

t.test("a wall-clock profile tells running from being held back", function()
  local columns = {}
  for _, state in ipairs { "[throttled]", "[waiting for a CPU]", "[blocked]" } do
    columns[state] = { module = "thread state" }
  end
  local function codes(counts)
    counts[IDLE .. ";[blocked]"] = 3000
    local found = {}
    for index, each in ipairs(findings(counts, { kind = "wall" }, columns)) do
      found[index] = ("%s %d %s"):format(each[1], each[2], each[3])
    end
    return found
  end
  t.equal(codes { [THROWN] = 1000 }, { "exceptions 100 " .. PARSE })
  t.equal(
    codes { [SERVLET] = 100, [SERVLET .. "[throttled]"] = 900 },
    { "cpu-throttled 90 shop.Store.get()" }
  )
  t.equal(
    codes { [SERVLET] = 200, [SERVLET .. "[waiting for a CPU]"] = 800 },
    { "cpu-starved 80 shop.Store.get()" }
  )
  local poller = "org.apache.Poller.run();java.util.concurrent.locks.ReentrantLock.lock();[blocked]"
  t.equal(codes { [poller] = 900 }, { "lock-contention 100 org.apache.Poller.run()" })
  t.equal(
    codes { [poller] = 400, [SERVLET .. "[waiting for a CPU]"] = 600 },
    { "cpu-starved 60 false" },
    "a library's lock whose holder has no CPU"
  )
  t.equal(codes {}, {})
end)

t.test("an allocation profile names the method and the class, if the bytes are many", function()
  local counts = with_spread(40, { [SERVLET .. "java.util.Arrays.copyOf();[new long[]]"] = 60 })
  local manifest = { kind = "alloc", unit = "bytes" }
  local found = diagnose(counts, manifest).findings
  t.equal({ #found, found[1].code, found[1].share }, { 1, "gc", 0.6 })
  t.equal(found[1].frames, { "shop.Store.get()" })
  t.contains(found[1].message, "long[]")
  manifest.time = { start_monotonic_ns = "1000000000", end_monotonic_ns = "1000000000000" }
  t.equal(findings(counts, manifest), {})
end)

---- Whose code

-- Takes rows of {name, whether it is the application's, columns}.
local function expect_owners(rows, manifest)
  local counts, columns, expected, seen = {}, {}, {}, {}
  for _, row in ipairs(rows) do
    counts[row[1]], columns[row[1]], expected[row[1]] = 1, row, row[2]
  end
  -- A part of a profile must keep what the whole has shown.
  for _, row in ipairs(made_up(counts, manifest, columns):filter({ thread = "main" }):top()) do
    seen[row.name] = row.activity == "application"
  end
  t.equal(seen, expected)
end

t.test("a Java class goes by its jar or folder, and then by its name", function()
  expect_owners {
    { "org.apache.mine.A.f()", true, from = "file:/t/webapps/ROOT/WEB-INF/classes/" },
    { "org.apache.mine.B.f()", false, from = "file:/t/lib/catalina.jar" },
    { "com.shop.web.A.f()", true, from = "jar:nested:/app.jar/!BOOT-INF/classes/!/" },
    { "com.shop.core.B.f()", true, from = "jar:nested:/app.jar/!BOOT-INF/lib/core.jar!/" },
    { "net.acme.Json.f()", false, from = "jar:nested:/app.jar/!BOOT-INF/lib/acme.jar!/" },
    { "net.other.Xml.f()", false, from = "file:/app/lib/xml.jar" },
    { "com.agent.Hook.f()", false, from = "boot:" },
  }
  expect_owners {
    { "com.shop.A.f()", true, from = "file:/app/merged.jar" },
    { "io.netty.B.f()", false, from = "file:/app/merged.jar" },
    { "org.springframework.C.f()", false },
    { "net.shop.D.f()", true },
  }
  expect_owners {
    { "com.shop.A.f()", true, from = "file:/app/lib/shop.jar" },
    { "io.netty.B.f()", false, from = "file:/app/lib/netty.jar" },
  }
end)

t.test("the code of other runtimes goes by its path", function()
  local native = "native"
  expect_owners {
    { "Shop.Cart.Parse()", true, from = "/app/Shop.dll" },
    { "dynamicClass.lambda_method1(Closure)", false },
    { "Npgsql.Reader.Read()", false, from = "/app/Npgsql.dll" },
    { "Odd.Helper.Run()", false, from = "/usr/share/dotnet/shared/Microsoft.NETCore.App/8/O.dll" },
    { "handle (app.js:3)", true, file = "/srv/app.js" },
    { "route (layer.js:9)", false, file = "/srv/node_modules/express/layer.js" },
    { "uv_run", false, kind = native, module = "node" },
    { "scala.plan", true, file = "/srv/scala.py", module = "srv/scala.py" },
    { "flask.app.run", false, module = "site-packages/flask" },
    { "main.main", true, kind = native, file = "/go/pkg/mod/x.io/shop@v1.0.0/main.go" },
    { "x.io/shop/cart.Add", true, kind = native, file = "/go/pkg/mod/x.io/shop@v1.0.0/cart/a.go" },
    { "y.io/yaml.Parse", false, kind = native, file = "y.io/yaml@v3.0.1/parse.go" },
    { "z.io/log.Print", false, kind = native, file = "/src/shop/vendor/z.io/log/print.go" },
    { "shop::total()", true, kind = native, module = "shop" },
    { "std::sort<int*>(int*, int*)", false, kind = native, module = "shop" },
  }
end)

t.test("--app takes the place of all evidence", function()
  expect_owners({
    { "org.apache.kafka.Log.append()", true },
    { "plugin_run", true, kind = "native", module = "libplugin.so" },
    { "com.shop.A.f(org.apache.kafka.Log)", false, from = "file:/app/classes/" },
  }, { flags = { app = { "org.*.kafka", "libplugin" } } })
  expect_owners({ { "com.shop.A.f()", true } }, { flags = { app = { "absent" } } })

  local input = record { ["void shop.Main.run();void org.apache.Log.append()"] = 800 }
  local function report(...)
    return jitprof.run { "report", input[1], input[2], input[3], "--format=json", ... }
  end
  t.equal(json.decode(report().stdout).diagnosis[1].frames[1], "shop.Main.run()")
  local finding = json.decode(report("--app", "org.apache").stdout).diagnosis[1]
  t.equal(finding.frames[1], "org.apache.Log.append()")
  t.contains(finding.next, " --app org.apache ")
  t.equal(report("--app", "absent").code, 2)
end)

for _, jvm in ipairs {
  { 8 },
  { 11, "-XX:-UseCompressedOops" },
  { 17 },
  { 21, "-XX:+UseZGC", "-XX:+ZGenerational" },
  { 25, "-XX:+UseCompactObjectHeaders" },
} do
  t.test("a class's jar is read from JDK " .. table.concat(jvm, " "), function()
    local jar = t.scratch() .. "/burn.jar"
    local pack = { "sh", "-c", 'zip -q "$0" BurnCPU*.class', jar }
    t.equal(command.run(pack, { cwd = workloads.folder }).code, 0)
    -- In so large a heap no collection moves the objects that are read.
    local argv = { workloads.java(jvm[1]), "-Xmx1g", table.unpack(jvm, 2) }
    local started =
      workloads.start(table.move({ "-cp", jar, "BurnCPU", "60" }, 1, 4, #argv + 1, argv))
    local bundle = jitprof.sample(100, { "hotspot", "--pid", started.pid })
    local row = fs.read(bundle.path .. "/symbols.tsv"):match "\tBurnCPU%.main%([^\n]*"
    t.equal(row:match "[^\t]*$", "file:" .. assert(fs.realpath(jar)))
  end)
end

t.test("an assembly's path is read from .NET", function()
  local started = workloads.start(dotnet.command())
  local places = {}
  for _, row in ipairs(dotnet.symbols(dotnet.sample(started, 100))) do
    places[row.name:match "^[^(]*"] = row.loaded_from
  end
  t.equal(places["Shop.Ledger.Heavy"], assert(fs.realpath(workloads.folder .. "/dotnet/Shop.dll")))
end)

---- Commands

t.test("the next capture has the same target, and the same way to it", function()
  local function wall(manifest, line)
    local way = { is_portable = true, line = line }
    return made_up({ [SERVLET] = 1 }, manifest):diagnose({ way = way }).advice.command
  end
  local ssh = { pod = "shop/a b", ssh = "me@node7", sudo = true }
  t.equal(wall { flags = ssh }, "jitprof run wall --pod 'shop/a b' --ssh me@node7 --sudo")
  t.equal(
    wall { flags = { pid = 7, kube = true, node = "n1", kubectl = "evil", helper_image = "evil" } },
    "jitprof run wall --pid 7 --kube --node n1",
    "a bundle cannot choose what code runs"
  )
  t.equal(
    wall { selection = { kind = "container", name = "api" } },
    "jitprof run wall --container api"
  )
  local launched = { command = { exit_status = 0 } }
  t.equal(wall(launched), "jitprof run wall -- COMMAND")
  t.equal(wall(launched, { given = {}, command = { "xz", "a b" } }), "jitprof run wall -- xz 'a b'")
  t.equal(wall { target = json.null, flags = { pid = { {} } } }, nil)

  local two = { { pid = 5, runtime = "native" }, { pid = 6, runtime = "hotspot" } }
  table.insert(two, { pid = 7, runtime = "hotspot" })
  local found = findings({ ["gc:sun.Heap.scan()"] = 900 }, { flags = ssh, processes = two })
  t.equal(found[1][4], "jitprof run alloc --pid 6 --ssh me@node7 --sudo")
  for kind, target in pairs { all = "--pid 6", pod = "--pod api" } do
    local manifest = { selection = { kind = kind, name = "api" }, processes = { two[1], two[2] } }
    t.equal(
      findings({ ["gc:sun.Heap.scan()"] = 900 }, manifest)[1][4],
      "jitprof run alloc " .. target
    )
  end
end)

local HOSTILE = "it's $(touch pwned) <img src=x>"

t.test("the screen, the JSON and the page say the same, and the command can be pasted", function()
  local input = record { ["main;" .. HOSTILE] = 800 }
  local function report(...)
    local result = jitprof.run { "report", input[1], input[2], input[3], ... }
    t.equal(result.code, 0, result.stderr)
    return result.stdout
  end
  local finding = json.decode(report "--format=json").diagnosis[1]
  t.equal({ finding.code, finding.share, finding.frames }, { "hot-code", 1, { HOSTILE } })
  t.contains(report(), ("\n%s\n  next: %s\n"):format(finding.message, finding.next))
  t.lacks(report("--by", "total"), finding.message)

  local here = t.scratch()
  local pasted = command.run({ "sh", "-c", finding.next }, { cwd = here })
  t.equal({ pasted.code, pasted.stderr, fs.list(here) }, { 0, "", {} })
  t.truthy(pasted.stdout:find "100%.0%%[^\n]* main\n", pasted.stdout)

  report("-o", here .. "/page.html")
  local seen = browser.visit(here .. "/page.html", [[seen.head = await text("#diagnosis");]])
  t.contains(seen.head, finding.message)
  t.contains(seen.head, finding.next)
end)

t.test("minor notes stay out of the terminal, and a recipe's own do not", function()
  local notes =
    { { code = "symbols-missing", message = "small" }, { code = "own", message = "big" } }
  local path = t.scratch() .. "/report.txt"
  made_up({ [SERVLET] = 1 }, { notes = notes }):write(path)
  t.lacks(fs.read(path), "small")
  t.contains(fs.read(path), "big")
end)

---- A site's rules

t.test("a site adds, edits and turns off rules, and a broken one costs no report", function()
  local input, folder = record { ["main;logger"] = 800 }, t.scratch()
  fs.make_directory(folder .. "/rules", tonumber("755", 8))
  local function with_rule(name, source)
    fs.write(("%s/rules/%s.lua"):format(folder, name), source)
    local line = { "report", input[1], input[2], input[3], "--format=json" }
    local result = jitprof.run(line, { env = { JITPROF_PATH = folder } })
    t.equal(result.code, 0, result.stderr)
    local codes = {}
    for index, finding in ipairs(json.decode(result.stdout).diagnosis) do
      codes[index] = finding.code
    end
    return codes, result.stderr
  end
  local shown = jitprof.run({ "show", "rules/hot-code" }).stdout
  t.equal(with_rule("hot-code", (shown:gsub('"hot%-code"', '"ours"'))), { "ours" })
  t.equal(with_rule("hot-code", "return {}"), {})
  local example = fs.read("docs/reports.md"):match "# Your own rules.-```lua\n(.-)```"
  local saved = "\u{FEFF}" .. example:gsub("org%.apache%.logging%.%*", "logger"):gsub("\n", "\r\n")
  t.equal({ with_rule("logging", saved) }, { { "logging" }, "" })
  for _, broken in ipairs { "return (", "return { find = function(case) case:add {} end }" } do
    local codes, complaint = with_rule("broken", broken)
    t.equal(codes, { "logging" })
    t.contains(complaint, "broken.lua:1:")
  end
  t.equal(jitprof.run({ "show", "rules/absent" }).code, 2)
end)
