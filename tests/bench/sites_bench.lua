-- Where Tomcat allocates, waits for locks and spends its time, as jitprof and async-profiler see it
-- in one JVM at one time.
local bench = require "tests.support.bench"
local fs = require "jitprof.fs"
local recompile = require "tests.support.bench_javac"
local store = require "tests.support.store"
local t = require "tests.support.check"
local task = require "jitprof.task"

local TOP, MOST_POINTS = 10, 3
local SECONDS = bench.setting("BENCH_WINDOW", 30)
local LOAD = { path = "/checkout", customers = 8, pages = 5000 }

-- Its --total counts bytes or nanoseconds. `unit` is what one of jitprof's counts is in those.
local KINDS = {
  { recipe = "alloc", peer = { "--alloc", "256k" }, unit = 1 },
  { recipe = "locks", peer = { "--lock", "0" }, unit = 1000 },
  { recipe = "wall", peer = { "-e", "wall", "-i", "5ms" }, unit = 1000 },
}

local asprof = recompile.asprof()
local server = store.tomcat { binds = { assert(fs.realpath(asprof:gsub("[^/]*$", "..", 1))) } }

-- Each gives a Java frame's class and method, and nil for any other frame.
local function our_method(frame)
  return frame:match "^([%w_$./+]+%.[%w_$<>]+)%("
end

local function their_method(frame)
  return frame:match "^(.+%..+)_%[[ji01]%]$"
end

-- A site is the innermost method outside the JDK. Only requests count: idle threads would make
-- every share small, and agreement easy.
local function sites_of(folded, method_of)
  local sites, total = {}, 0
  for stack, count in folded:gmatch "([^\n]*) (%d+)\n" do
    if stack:find "NioEndpoint$SocketProcessor.doRun" then
      local site
      for frame in stack:gmatch "[^;]+" do
        local method = method_of((frame:gsub("/", "."))) or ""
        if method:find "^com%.shop%." or method:find "^org%.apache%." then
          site = method
        end
      end
      sites[site] = (sites[site] or 0) + count
      total = total + count
    end
  end
  return sites, total
end

local function with_async_profiler(flags)
  local argv = { asprof, "-d", SECONDS, "--total", "--ann", "-o", "collapsed" }
  table.move(flags, 1, #flags, #argv + 1, argv)
  table.insert(argv, server.pid)
  return assert(fs.read(bench.measure(argv).output, 1 << 30))
end

for _, kind in ipairs(KINDS) do
  t.test(("the top %d sites of %s against async-profiler's"):format(TOP, kind.recipe), function()
    store.visit(server, LOAD)
    local peer <close> = task.spawn(with_async_profiler, kind.peer)
    local bundle = bench.capture(kind.recipe, "--pid", server.pid, "-d", SECONDS).bundle
    local theirs, their_total = sites_of(peer:wait(), their_method)
    local ours, our_total = sites_of(bundle:folded(), our_method)

    -- The top by the sum of both shares, so that a site which only one tool sees is not left out.
    local rows = {}
    for _, sites in ipairs { ours, theirs } do
      for site in pairs(sites) do
        if sites == ours or not ours[site] then
          local row = { site = site, ours = 100 * (ours[site] or 0) / our_total }
          row.theirs = 100 * (theirs[site] or 0) / their_total
          table.insert(rows, row)
        end
      end
    end
    table.sort(rows, function(left, right)
      return left.ours + left.theirs > right.ours + right.theirs
    end)
    t.at_least(#rows, TOP, "sites")

    local largest = 0
    for _, row in ipairs { table.unpack(rows, 1, TOP) } do
      bench.say("  %5.2f%% against %5.2f%%  %s", row.ours, row.theirs, row.site)
      largest = math.max(largest, math.abs(row.ours - row.theirs))
    end
    bench.remark(
      "On Tomcat, the top %d sites of %s differ from async-profiler's by %.2f points at most. "
        .. "jitprof's total is %.3f times its total.",
      TOP,
      kind.recipe,
      largest,
      our_total * kind.unit / their_total
    )
    t.at_most(largest, MOST_POINTS, "points of difference")
  end, { timeout = 600 })
end
