-- Names from outside, for code that the runtime could free and for a process that is killed.
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local function plugins(version, ...)
  local host = ("%s/dotnet%d/lib/dotnet/dotnet"):format(workloads.tools, version)
  t.need(fs.stat(host), ".NET " .. version)
  return host, workloads.folder .. "/dotnet/Plugins.dll", ...
end

local ENV = {
  DOTNET_EnableDiagnostics = "0",
  DOTNET_TieredCompilation = "0",
  DOTNET_GCgen0size = "400000", -- in hexadecimal
}

local function expect_names(version, recipe)
  local running = workloads.start({ plugins(version) }, { env = ENV })
  local folded = jitprof.sample(1000, { recipe, "--pid", running.pid }):folded()
  t.contains(folded, ";Built.Outer.Inner.Step4999();")
  t.contains(folded, ";dynamicClass.Total(List<Price>, Price[]);")
  return folded
end

for version = 6, 10 do
  t.test((".NET %d: code that stays is named amid collections"):format(version), function()
    local folded = expect_names(version, "dotnet")
    t.contains(folded, ";System.Collections.Generic.List<Price>.ForEach(Action<T>);")
  end)
end

t.test("so it is where the kernel follows frame pointers", function()
  local recipe = t.scratch() .. "/by-frame-pointers.lua"
  fs.write(
    recipe,
    [[return require("jitprof").recipe {
      summary = "By frame pointers",
      run = function(capture)
        capture:sample { unwind = "frame-pointer", runtimes = { dotnet = {} } }
      end,
    }]]
  )
  expect_names(8, recipe)
end)

t.test("a wait that lasts until the process is killed is named", function()
  local bundle = jitprof.capture({ "offcpu", "--", plugins(8, "dies") }, { env = ENV })
  t.contains(bundle:folded(), ";Plugins.Program.WaitForEver();")
end)
