-- slow
-- Names that were read from outside, against the runtime's own from the same run.
local fs = require "jitprof.fs"
local outside = require "tests.support.dotnet_outside"
local t = require "tests.support.check"

for _, version in ipairs(outside.VERSIONS) do
  local function test(title, body)
    t.test((".NET %d: %s"):format(version, title), body)
  end

  test("an ASP.NET Core service under load", function()
    local compared = outside.compare(outside.sample_recording(version, "Service", 2000))
    outside.expect_alike(compared)
    t.at_least(compared.methods, 500)
  end)

  test("the C# compiler, from its start to its exit", function()
    local compared = outside.compare(outside.capture_compiler(version))
    outside.expect_alike(compared)
    t.at_least(compared.methods, 500)
  end)

  test("every kind of method", function()
    outside.expect_alike(outside.compare(outside.sample_recording(version, "Names", 1000)))
  end)
end

t.test("the comparison notices a name that differs in one parameter", function()
  local bundle, folder = outside.sample_recording(9, "Names", 1000)
  local map = outside.perf_map_in(folder)
  fs.write(map, (assert(fs.read(map)):gsub("::Add%(int32%)", "::Add(int64)")))
  local wrong = outside.compare(bundle, folder).wrong
  t.truthy(wrong["Names.Overloads.Add(int) for Names.Overloads.Add(long)"])
end)
