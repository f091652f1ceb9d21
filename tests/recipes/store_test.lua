-- A store's writer: what it deletes, and how it carries on after a crash or on a full disk.
local bundle = require "jitprof.bundle"
local captures = require "tests.support.captures"
local command = require "jitprof.command"
local excerpt = require "jitprof.store.excerpt"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local layout = require "jitprof.store.layout"
local native_profile = require "jitprof.native.profile"
local packing = require "jitprof.bundle.packing"
local range = require "jitprof.store.range"
local segments = require "tests.support.segments"
local store = require "jitprof.store"
local system = require "jitprof.system"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local HOUR = 60 * segments.MINUTE

local function record(path, segment, ...)
  local burn = workloads.start { workloads.folder .. "/burn", "--seconds", "600" }
  return jitprof.start {
    "run",
    "continuous",
    "--pid",
    burn.pid,
    "--store",
    path,
    "--segment",
    segment,
    "-F",
    199,
    ...,
  }
end

local function await(what, condition)
  return t.truthy(task.poll(60, 0.05, condition), what)
end

local function report(path)
  local result = jitprof.run { "report", path, "--format", "json" }
  return result.code == 0 and json.decode(result.stdout) or nil, result.stderr
end

local function sealed(path)
  local paths = {}
  for index, stored in ipairs(layout.sealed(path, {})) do
    paths[index] = stored.path
  end
  return paths
end

local function copy_of(path)
  local copy = t.scratch() .. "/copy"
  t.equal(command.run({ "cp", "-a", path, copy }).code, 0)
  return copy
end

-- A store whose writer was killed in a segment that has samples, and the report from just before.
local function killed_store()
  local path = t.scratch()
  local writer = record(path, "1h")
  local seen = await("samples of the segment in progress", function()
    local found = report(path)
    return found and found.samples.count > 50 and found
  end)
  await("a later second", function()
    return assert(report(path)).samples.count > seen.samples.count
  end)
  local second = jitprof.run { "run", "continuous", "--pid", system.pid(), "--store", path }
  t.equal(second.code, 3, second.stderr)
  writer.signal "KILL"
  writer.wait()
  return path, seen
end

local model
local function put(path, start, options)
  if not model then
    local burn = workloads.start { workloads.folder .. "/burn", "--seconds", "600" }
    model = segments.read(jitprof.sample(100, { "native", "--pid", burn.pid }).path)
  end
  return segments.put(path, model, start // 1000000 * 1000000, options)
end

t.test("it deletes by age and by size, and only what it wrote", function()
  local path, now, own = t.scratch(), system.realtime(), {}
  for index = 1, 5 do
    own[index] = put(path, now - (6 - index) * HOUR, { kind = index == 2 and "detail" or nil })
    fs.write(own[index], ("x"):rep(8192))
  end
  local foreign = {
    put(path, now - 5 * HOUR, { id = "12345678" }),
    own[1] .. ".bak",
    path .. "/" .. own[1]:match "[^/]*$",
    path .. "/notes.txt",
    layout.workshop(path, segments.ID) .. "/mine",
  }
  for index = 2, #foreign do
    fs.write(foreign[index], assert(fs.read(own[1])))
  end
  store.open(path, { keep = 3.5 * 3600 }):close()
  t.equal(sealed(path), { own[3], own[4], own[5] })
  store.open(path, { keep_size = 3 * 8192 - 1 }):close()
  t.equal(sealed(path), { own[4], own[5] })
  store.open(path, { keep_size = 1 }):close()
  t.equal(sealed(path), { own[5] })
  t.equal(fs.lstat(own[4]:match "^(.*)/"), nil, "an emptied hour's folder")
  for _, file in ipairs(foreign) do
    t.truthy(fs.lstat(file), file)
  end
end)

t.test("what was read before kill -9 is there afterwards, also with files cut short", function()
  local path, seen = killed_store()
  t.contains(seen.functions[1].name .. seen.functions[2].name, "heavy")
  local left = assert(report(path)).samples.count
  t.at_least(left, seen.samples.count)

  -- The next segment, as it is between being set up and taking over.
  local running = layout.in_progress(path)[1].path
  local waiting = running:gsub("[^/]*$", layout.capture_name("segment", system.realtime()))
  fs.rename(copy_of(running), waiting)
  fs.write(waiting .. "/perf.data", "")
  fs.write(waiting .. "/unsealed/usage.csv", "")
  t.equal(assert(report(path)).manifest.range.damaged, {})

  local zip, sent = t.scratch() .. "/part.zip", t.scratch() .. "/sent"
  local file <close> = assert(fs.open(zip, "x"))
  excerpt.write(path, {}, file)
  excerpt.unpack(zip, sent)
  t.equal(assert(report(sent)).samples.count, left, "in an excerpt")

  -- A power cut leaves files short, empty or ending in zeros.
  local cut_off = layout.in_progress(path)[1].path
  fs.append(cut_off .. "/unsealed/log.jsonl", '{"add":"actions","item":"of the last second"}\n')
  for _, name in ipairs {
    "perf.data",
    "unsealed/names.tsv",
    "unsealed/log.jsonl",
    "unsealed/usage.csv",
    "unsealed/processes.csv",
  } do
    for _, harm in ipairs { "empty", "short", "zeros" } do
      local copy = copy_of(path)
      local harmed = copy .. cut_off:sub(#path + 1) .. "/" .. name
      local bytes = assert(fs.read(harmed))
      fs.write(
        harmed,
        harm == "empty" and "" or bytes:sub(1, -12) .. ("\0"):rep(harm == "zeros" and 4096 or 0)
      )
      store.open(copy, {}):close()
      local label, kept = name .. " " .. harm, layout.sealed(copy, {})
      t.equal({ #kept, layout.in_progress(copy) }, { 1, {} }, label)
      if harm == "empty" and (name == "perf.data" or name:find "log") then
        t.equal(kept[1].kind, "damaged", label)
      else
        local loaded <close> = range.load({ copy }, {})
        t.at_least(loaded.samples, name == "perf.data" and seen.samples.count or left, label)
      end
    end
  end

  local writer = record(path, "1h")
  await("the next writer's samples", function()
    local found = sealed(path)[1] and report(path)
    return found and found.samples.count > left
  end)
  writer.signal "TERM"
  t.equal(writer.wait().code, 0)
  t.equal(jitprof.run({ "verify", path }).code, 0)
  t.equal(#layout.in_progress(path), 0)
end)

t.test("a writer that was cut off while it took a segment in counts it once", function()
  local path = t.scratch()
  local zip = put(path, system.realtime() - HOUR)
  local opened <close> = bundle.open(zip)
  local function leave_folder()
    local folder = layout.workshop(path, segments.ID)
      .. "/"
      .. layout.capture_name("segment", system.realtime() - 2 * HOUR)
    opened:save(folder)
    packing.pack(folder):close()
  end
  leave_folder()
  fs.remove(zip)
  for _ = 1, 2 do
    t.equal(assert(report(path)).samples.count, opened.manifest.samples.count)
    store.open(path, {}):close()
    t.equal(#sealed(path), 1)
    leave_folder()
  end
end)

t.test("it carries on after a full disk", function()
  t.need(system.uid() == 0, "root")
  local disk = t.scratch()
  t.equal(command.run({ "mount", "-t", "tmpfs", "-o", "size=6m", "none", disk }).code, 0)
  t.defer(function()
    command.run { "umount", "-l", disk }
  end)
  local path = disk .. "/store"
  local writer = record(path, "1s")
  await("two segments", function()
    return sealed(path)[2]
  end)
  -- This takes whatever is freed, as a runaway log would.
  local filler <close> = assert(fs.open(disk .. "/filler", "x"))
  await("a warning", function()
    while pcall(filler.write, filler, ("x"):rep(4096)) do
    end
    return writer.stderr():find "space" or writer.stderr():find "disk"
  end)
  t.truthy(report(path))
  filler:truncate(0)
  local freed = system.realtime()
  await("a new segment", function()
    local found = layout.sealed(path, { from = freed })
    return found[1] and found[#found].start > freed
  end)
  writer.signal "TERM"
  t.equal(writer.wait().code, 0)
  local verified = jitprof.run { "verify", path }
  t.equal(verified.code, 0, verified.stderr)
end)

t.test("on a disk that stays full, the oldest make room, once for each segment", function()
  t.need(system.uid() == 0, "root")
  local disk = t.scratch()
  t.equal(command.run({ "mount", "-t", "tmpfs", "-o", "size=8m", "none", disk }).code, 0)
  t.defer(function()
    command.run { "umount", "-l", disk }
  end)
  for minutes = 1, 6 do
    fs.write(put(disk, system.realtime() - minutes * segments.MINUTE), ("x"):rep(1 << 20))
  end
  local kept <close> = store.open(disk, {})
  local filler <close> = assert(fs.open(disk .. "/filler", "x"))
  local before = sealed(disk)
  for _ = 1, 3 do
    while pcall(filler.write, filler, ("x"):rep(4096)) do
    end
    kept:add(kept:next_folder())
    kept:prune()
  end
  t.equal(sealed(disk), { table.unpack(before, 2) })
end)

t.test("a segment's journal is thinned, and reads as the whole one does, in perf too", function()
  local burn = workloads.burn .. " --cpu-seconds 0.15"
  local script = ("%s & (i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done) & %s; wait"):format(
    burn,
    burn
  )
  local whole = jitprof.capture { "native", "-F", 999, "--", "sh", "-c", script }
  local thinned = copy_of(whole.path)
  local from <close> = assert(fs.open(whole.path .. "/perf.data"))
  local to <close> = assert(fs.open(thinned .. "/perf.data", "w"))
  native_profile.thin_journal(to, from)
  t.at_most(to:stat().size, from:stat().size - 1)
  local sums = assert(fs.read(thinned .. "/SHA256SUMS"))
  fs.write(thinned .. "/SHA256SUMS", (sums:gsub(from:sha256(), fs.sha256(thinned .. "/perf.data"))))

  local function in_order(text)
    local lines = {}
    for line in text:gmatch "[^\n]+" do
      table.insert(lines, line)
    end
    table.sort(lines)
    return lines
  end
  local function read(path)
    local script_text =
      captures.perf("script", "-i", path .. "/perf.data", "-F", "comm,tid,time,ip,dso")
    return { in_order(jitprof.bundle(path):folded()), in_order(script_text) }
  end
  t.contains(whole:folded(), "heavy")
  t.equal(read(thinned), read(whole.path))
end)
