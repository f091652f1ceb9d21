-- Runs after the benchmarks, and prints their rows for docs/performance.md.
local bench = require "tests.support.bench"
local fs = require "jitprof.fs"
local system = require "jitprof.system"
local t = require "tests.support.check"

local function hardware()
  local processors = fs.read "/proc/cpuinfo"
  return ("%d CPUs (%s%s), %.0f GiB, Linux %s, %s."):format(
    system.cpu_count(),
    processors:match "model name%s*: ([^\n]+)" or system.uname().machine,
    processors:find " hypervisor" and ", virtual" or "",
    fs.read("/proc/meminfo"):match "MemTotal:%s*(%d+)" / 2 ^ 20,
    system.uname().release:match "^[%d.]+",
    fs.read("/etc/os-release"):match 'PRETTY_NAME="?([^"\n]+)'
  )
end

t.test("the table", function()
  if #bench.rows + #bench.remarks == 0 then
    t.skip "no benchmark compared anything"
  end
  print("\n" .. hardware())
  print "Figures are medians. Ratios are of means, with Fieller's 95% interval for paired rounds.\n"
  if #bench.rows > 0 then
    print "| Measure | jitprof | Compared with | Its figure | Ratio | Rounds |"
    print "|---|---|---|---|---|---|"
  end
  for _, cells in ipairs(bench.rows) do
    print("| " .. table.concat(cells, " | ") .. " |")
  end
  for _, remark in ipairs(bench.remarks) do
    print("\n" .. remark)
  end
  print()
end)
