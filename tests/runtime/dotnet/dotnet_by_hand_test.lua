-- A capture that someone took with perf and a trace of their own, named afterwards.
local captures = require "tests.support.captures"
local dotnet = require "tests.support.dotnet"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local process = require "jitprof.process"
local t = require "tests.support.check"
local task = require "jitprof.task"

t.test("perf's samples are named from a trace, by time or else by address", function()
  local started, folder = dotnet.pod(), t.scratch()
  -- With -p, perf fails if any of the runtime's short-lived threads exits as it attaches.
  local worker = task.poll(5, 0.02, function()
    for _, thread in ipairs(process.open(started.pid):threads()) do
      if thread.name == "worker" then
        return thread
      end
    end
  end)
  local function record(name, ...)
    local line = {
      "record",
      "-g",
      "-e",
      "cpu-clock",
      "-F",
      "999",
      "-o",
      folder .. name,
      "-t",
      worker.tid,
      ...,
    }
    captures.perf(table.unpack(line))
    return folder .. name
  end
  local timed = record("/timed", "-k", "CLOCK_MONOTONIC", "--", "sleep", "1.5")
  local untimed = record("/untimed", "--", "sleep", "1.5")
  -- The same bytes as dotnet-trace saves: the runtime writes the file.
  local trace = dotnet.rundown(started, 50).path .. "/symbols.nettrace"

  local function report(path, nettrace)
    local result = jitprof.run { "report", path, "--nettrace", nettrace, "--format", "json" }
    t.equal(result.code, 0, result.stderr)
    local reported = json.decode(result.stdout)
    return reported, captures.codes(reported.manifest.notes)["clocks-differ"]
  end

  for path, clocks_differ in pairs { [timed] = false, [untimed] = true } do
    local reported, note = report(path, trace)
    t.contains(reported.functions[1].name, "Shop.Ledger.")
    t.at_least(reported.manifest.coverage.named, 0.95)
    t.equal({ reported.manifest.verdict, note ~= nil }, { "complete", clocks_differ })
  end

  fs.write(folder .. "/cut", fs.read(trace):sub(1, -200))
  t.truthy(captures.codes(report(timed, folder .. "/cut").manifest.reasons)["trace-cut-off"])
end)
