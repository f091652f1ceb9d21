-- `report`, `diff` and `verify` on stores whose history is made up from one real capture.
local browser = require "tests.support.browser"
local bundle = require "jitprof.bundle"
local captures = require "tests.support.captures"
local command = require "jitprof.command"
local excerpt = require "jitprof.store.excerpt"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local range = require "jitprof.store.range"
local segments = require "tests.support.segments"
local t = require "tests.support.check"
local times = require "jitprof.store.times"
local units = require "jitprof.units"
local workloads = require "tests.support.workloads"

local MINUTE = segments.MINUTE
local THREE = units.parse_time "2025-03-01T03:00:00Z"
local IN_UTC = { env = { TZ = "UTC" } }

local model, count, pid

-- Puts the capture at so many minutes after 03:00.
local function put(store, minutes, options)
  if not model then
    local burn = workloads.start { workloads.folder .. "/burn", "--seconds", "600" }
    local taken = jitprof.sample(500, { "native", "--pid", burn.pid })
    model, count, pid = segments.read(taken.path), taken.manifest.samples.count, burn.pid
    -- Whether this machine throttled the capture must not change the diagnosis.
    model["counters.csv"] = model["counters.csv"]:gsub("throttled_periods", "other")
  end
  options = options or {}
  local function edit(manifest)
    manifest.reasons = json.array() -- such as samples that a busy machine lost
    manifest.processes[1].pod = { namespace = "shop", name = options.pod or "checkout-0" }
    manifest.processes[1].service = (options.pod or "checkout-0"):match "^(.*)%-"
    manifest.processes[1].container = { id = options.pod or "checkout-0", name = "app" }
    manifest.labels = { trigger = options.trigger }
    if options.edit then
      options.edit(manifest)
    end
  end
  local start = THREE + minutes * MINUTE
  return segments.put(
    store,
    model,
    start,
    { cores = options.cores, kind = options.kind, edit = edit }
  )
end

local function store_of(...)
  local store, paths = t.scratch(), {}
  for _, minutes in ipairs { ... } do
    paths[minutes] = put(store, minutes)
  end
  return store, paths
end

local function run(...)
  local result = jitprof.run({ ... }, IN_UTC)
  t.equal(result.code, 0, result.stderr)
  return result.stdout, result.stderr
end

local function at(clock)
  return "2025-03-01 " .. clock
end

local function report(store, from, to, ...)
  return json.decode(
    (run("report", store, "--from", at(from), "--to", at(to), "--format", "json", ...))
  )
end

local function paste(line)
  local result = command.run({ "sh", "-c", line }, { env = { TZ = "JST-9" } })
  t.equal(result.code, 0, result.stderr)
  return result.stdout
end

t.test("a range has its segments' samples, across hours, and opens no others", function()
  local store, paths = store_of(-2, -1, 0, 1)
  put(store, 0, { kind = "detail" })
  fs.write(paths[-2], "rubbish")
  fs.write(paths[1], "rubbish")
  local found = report(store, "02:59", "03:01")
  t.equal(found.samples.count, 2 * count)
  t.equal(found.manifest.samples.span_seconds, 120)
  t.equal(found.manifest.range.damaged, {})
  t.equal(found.manifest.range.gaps, {})
  t.truthy(captures.codes(found.manifest.notes)["detail-captured"])
end)

t.test("a range that cuts a segment has the samples of that part", function()
  local store = t.scratch()
  local path = put(store, -1)
  local opened <close> = bundle.open(path)
  local moments = {}
  for sample in opened:profile():each_sample() do
    table.insert(moments, sample.time)
  end
  local cut, early = math.ceil(moments[count // 2] * 1000), 0
  for _, moment in ipairs(moments) do
    early = early + (moment < cut / 1000 and 1 or 0)
  end
  local clock = ("02:59:%06.3f"):format(cut / 1000)
  t.equal(report(store, "02:59", clock).samples.count, early)
  t.equal(report(store, clock, "03:00").samples.count, count - early)
end)

t.test("damage and gaps are stated, and the rest is reported", function()
  local store, paths = store_of(0, 1, 2, 4)
  t.contains(run("verify", store), ("4 bundles match their sums, and %d samples"):format(4 * count))
  t.contains(run("verify", store), "03:03:00 to 03:04:00 UTC")
  fs.write(paths[1], assert(fs.read(paths[1])):sub(1, 3000))
  local found = report(store, "03:00", "03:06")
  t.equal(found.samples.count, 3 * count)
  t.equal(found.manifest.samples.span_seconds, 180)
  t.equal(found.manifest.verdict, "degraded")
  local reasons, gaps = captures.codes(found.manifest.reasons), {}
  t.contains(reasons["segment-damaged"].message, paths[1])
  t.truthy(reasons["store-gap"])
  for index, gap in ipairs(found.manifest.range.gaps) do
    gaps[index] = gap.from:sub(12, 16) .. "-" .. gap.to:sub(12, 16)
  end
  t.equal(gaps, { "03:01-03:02", "03:03-03:04", "03:05-03:06" })
  t.contains(select(2, run("report", store, "--format", "folded")), "store-gap")
  local verified = jitprof.run { "verify", store }
  t.equal(verified.code, 1)
  t.contains(verified.stderr, paths[1])
  local empty = jitprof.run({ "report", store, "--from", at "05:00", "--to", at "05:05" }, IN_UTC)
  t.equal(empty.code, 1)
  t.contains(empty.stderr, "05:00:00 to 05:05:00 UTC")
end)

t.test("a segment that is deleted under a reader is a gap, and no damage", function()
  local store, paths = store_of(0, 1)
  local open = bundle.open
  t.defer(function()
    bundle.open = open
  end)
  function bundle.open(path)
    fs.remove(paths[0])
    return open(path)
  end
  local loaded <close>, manifest = range.load({ store }, {})
  t.equal({ loaded.samples, #manifest.range.gaps, #manifest.range.damaged }, { count, 1, 0 })
end)

t.test("after a reboot, one pid in two pods is two processes", function()
  local store = store_of(0, 1)
  put(store, 2, {
    pod = "checkout-db-0",
    edit = function(manifest)
      manifest.identity.before.boot_id = "another"
    end,
  })
  local found = report(store, "03:00", "03:03")
  t.equal({ found.pods[1].name, found.pods[1].samples }, { "shop/checkout-0", 2 * count })
  t.equal({ found.processes[1].pid, found.processes[2].pid }, { pid, pid + 10000000 })
  t.equal(report(store, "03:00", "03:03", "--pod", "shop/checkout").samples.count, 2 * count)
  t.equal(report(store, "03:00", "03:03", "--pod", "checkout-db").samples.count, count)
  local _, advice = run("report", store, "--from", at "03:02", "--pod", "shop/checkout")
  t.contains(advice, "shop/checkout-db-0")
end)

t.test("every format takes a range, and a suggested command means it in any zone", function()
  local store = store_of(0, 1, 2)
  local words = { "report", store, "--from", at "03:00", "--to", "03:02" }
  local function with(...)
    return run(table.unpack(table.move({ ... }, 1, select("#", ...), 7, { table.unpack(words) })))
  end
  local sum = 0
  for samples in with("--format", "folded"):gmatch " (%d+)\n" do
    sum = sum + tonumber(samples)
  end
  t.equal(sum, 2 * count)
  t.contains(with("--format", "html"), "03:00:00 to 03:02:00 UTC")
  t.contains(with("--format", "tree"), "heavy")
  t.contains(with("--callers", "heavy"), "main")
  t.contains(with("--by", "pod"), "shop/checkout-0")
  local file = t.scratch() .. "/range.pb.gz"
  with("-o", file)
  t.contains(command.run({ "gzip", "-dc", file }).stdout, "heavy")
  -- The made-up minute is mostly idle, so the advice is to see what the pod waits for.
  t.contains(with(), "run wall --pod shop/checkout-0\n")
end)

t.test("the page of a range opens, and states its gap", function()
  local page = t.scratch() .. "/range.html"
  run("report", store_of(0, 2), "-o", page)
  local seen = browser.visit(page, [[seen.text = await text("body");]])
  t.contains(seen.text, "03:01:00 to 03:02:00 UTC")
  t.contains(seen.text, "120 s captured")
  t.lacks(seen.text, "NaN")
end)

t.test("plain report finds the spike, with its pod and its command", function()
  local store = t.scratch()
  for minutes = 0, 7 do
    local is_spike = minutes == 3 or minutes == 4
    put(
      store,
      minutes,
      { cores = is_spike and 2 - minutes / 100 or 0.2, pod = is_spike and "cart-0" or nil }
    )
  end
  local detail = put(store, 3, { kind = "detail", cores = 9, trigger = "cart is hot" })
  local listing = run("report", store)
  local first, command_line = listing:match "periods:\n(.-)  next: (.-)\n"
  t.contains(first, "03:03:00 to 03:05:00 UTC")
  t.contains(first, "shop/cart-0 1.97")
  t.contains(paste(command_line), ("12:03:00 to 12:05:00 JST\n%d samples"):format(2 * count))
  t.contains(listing, "cart is hot")
  t.contains(listing, detail)
  local of_pod = run("report", store, "--by", "period", "--pod", "shop/checkout")
  t.lacks(of_pod:match "periods:.*", "03:03:00 to")
  t.contains(of_pod, "--pod shop/checkout --from 2025-03-01T03:05:00Z")
end)

t.test("a spike's detailed capture is listed among later ones, and only with its pod", function()
  local store = t.scratch()
  for minutes = 0, 3 do
    put(store, minutes, { cores = minutes == 0 and 2 or 0.2 })
  end
  local of_spike = put(store, 0, { kind = "detail", pod = "cart-0", trigger = "cart is hot" })
  local oldest_other = put(store, 1, { kind = "detail" })
  for minutes = 2, 6 do
    put(store, minutes, { kind = "detail" })
  end
  local listing = run("report", store)
  t.contains(listing, of_spike)
  t.lacks(listing, oldest_other)
  t.contains(listing, "1 more")
  t.lacks(listing, "0.20 cores  ")
  t.contains(run("report", store, "--limit", 0), oldest_other)
  t.lacks(run("report", store, "--by", "period", "--pod", "shop/checkout"), of_spike)
  t.contains(run("report", store, "--from", "2025-03-01T03:00Z", "--to", "+1m"), "cart is hot")
  t.contains(run("report", of_spike), "cart is hot")
end)

t.test("diff compares a range with the one before, or with any other", function()
  local store, paths = store_of(0, 1, 2, 3)
  local function sides(...)
    local found = json.decode((run("diff", "--format", "json", ...)))
    return { found.before.samples // count, found.after.samples // count }, found.before.path
  end
  local samples, before = sides(store, store, "--from", at "03:02", "--to", "03:04")
  t.equal(samples, { 2, 2 })
  t.contains(before, "03:00:00 to 03:02:00")
  samples, before =
    sides(store, store, "--from", at "03:03", "--to", "+1m", "--before-from", at "03:00")
  t.equal(samples, { 1, 1 })
  t.contains(before, "03:00:00 to 03:01:00")
  t.equal(sides(paths[0], store, "--from", at "03:01", "--to", "03:04"), { 1, 3 })
  t.equal(jitprof.run({ "diff", store, store }).code, 2)
end)

t.test("an excerpt is a store of only the range, and stores are merged", function()
  local store, zip, copy = store_of(0, 1, 2), t.scratch() .. "/part.zip", t.scratch() .. "/node"
  local file <close> = assert(fs.open(zip, "x"))
  excerpt.write(store, { from = THREE + MINUTE, to = THREE + 2 * MINUTE }, file)
  excerpt.unpack(zip, copy)
  t.contains(run("verify", copy), "1 bundles")
  local found = report(store, "03:00", "03:02", copy)
  t.equal(
    { found.samples.count, #found.processes, #found.manifest.range.gaps },
    { 3 * count, 2, 1 }
  )
end)

t.test("times are read as people type them", function()
  local now = units.parse_time "2025-03-01T09:00:00Z"
  local function read(from, to)
    local found = times.range(from, to, nil, now)
    return ("%s %s"):format(
      found.from and units.format_time(found.from):sub(6, 19),
      found.to and units.format_time(found.to):sub(6, 19)
    )
  end
  t.equal(read("3:00Z", "03:05:30 utc"), "03-01T03:00:00 03-01T03:05:30")
  t.equal(read("23:55Z", "00:05Z"), "02-28T23:55:00 03-01T00:05:00")
  t.equal(read("10:00Z", "+5m"), "02-28T10:00:00 02-28T10:05:00")
  t.equal(read("10m", "now"), "03-01T08:50:00 03-01T09:00:00")
  t.equal(read("2h ago", "-30s"), "03-01T07:00:00 03-01T08:59:30")
  t.equal(read(nil, " 2025-02-01t03:00+0100 "), "nil 02-01T02:00:00")
  for _, bad in ipairs { "", "300", "25:00", "2025-02-30 03:00", "+5m", "3:00 Mars" } do
    t.raises(function()
      read(bad)
    end, "bad-value", bad)
  end
  t.raises(function()
    read("03:05Z", "03:00Z")
  end, "bad-value")

  local store = store_of(0)
  local berlin = { env = { TZ = "CET-1CEST,M3.5.0,M10.5.0/3" } }
  local result = jitprof.run({ "report", store, "--from", at "04:00", "--to", "04:01" }, berlin)
  t.contains(result.stdout, ("04:00:00 to 04:01:00 CET\n%d samples"):format(count))
end)
