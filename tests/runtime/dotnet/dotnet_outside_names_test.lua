-- slow
-- What each kind of .NET method is called, in every version and every form of a program.
local captures = require "tests.support.captures"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local outside = require "tests.support.dotnet_outside"
local pod = require "tests.support.pod"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

-- Each has about 3% of the time, so 2,000 samples miss none.
local SAMPLES = 2000
local SPIN = ";Names.Work.Spin()"
local CALLERS_OF_SPIN = {
  "Names.Overloads.Add(int)",
  "Names.Overloads.Add(string, double)",
  "Names.Overloads.Add(ref long, byte*, int[][], char[,])",
  "Names.Overloads.Add(Dictionary<string, List<Point>>, Nullable<int>)",
  "Names.Overloads.Größe価格()",
  "Names.Square..ctor()",
  "Names.Square.Names.IShape.Area()",
  "Names.Square.get_Side()",
  "Names.Point.GetHashCode()",
  "Names.Box<int>.Put(T)",
  "Names.Box<__Canon>.Put(T)",
  "Names.Box<Point>.Put(T)",
  "Names.Box<KeyValuePair<long, __Canon>>.Put(T)",
  "Names.Box.Lid<byte, double>.Close(T, T2)",
  "Names.Outer.Middle.Inner.Deep()",
  "Names.Outer.Pick(U[])",
  "Names.Checkout.PriceAsync(...) [async]",
  "Names.Checkout.Items(...) [iterator]",
  "Names.Checkout.Discount.lambda#0()",
  "Names.Checkout.Total.Round(int)",
  "Names.Checkout.Refund()",
  "dynamicClass.Order.Serialize(int, string)",
  "Proxies.Lasting.Invoke(long)",
  "Proxies.Passing.Invoke(long)",
}
local ELSEWHERE = {
  "dynamicClass.Rule(Closure)",
  "dynamicClass.IL_STUB_ReversePInvoke(long, long)",
  "System.Collections.Generic.List<__Canon>.ForEach(Action<T>)",
  "System.Collections.Generic.Dictionary<int, int>.TryInsert(T, T2, InsertionBehavior)",
}

-- Without tiers, the library's precompiled code is never replaced.
local UNTIERED = { DOTNET_TieredCompilation = "0" }

local function expect_names(bundle, also)
  local folded, absent = bundle:folded(), {}
  for ending, names in pairs { [SPIN] = CALLERS_OF_SPIN, [";"] = ELSEWHERE, [""] = { also } } do
    for _, name in ipairs(names) do
      absent[#absent + 1] = not folded:find(";" .. name .. ending, 1, true) and name or nil
    end
  end
  t.equal(absent, {}, "names that are absent")
  t.contains(folded, ";dynamicClass.IL_STUB_PInvoke(int[], nint, nint, ")
  local unnamed, all = bundle:count(function(frames)
    local text = table.concat(frames, ";")
    return text:find "%[unknown JIT code%]" or text:find "%.dll%+0x"
  end)
  t.share(unnamed, all, { 0, 0.005 }, "samples with an unnamed method")
end

for _, version in ipairs(outside.VERSIONS) do
  t.test((".NET %d, with no diagnostics and nothing writable"):format(version), function()
    local started = pod.start {
      command = outside.command(version, "Names"),
      env = { DOTNET_EnableDiagnostics = "0", DOTNET_TieredCompilation = "0" },
      read_only = true,
    }
    local arguments = { "auto", "--container", started.id }
    local bundle = jitprof.sample(SAMPLES, arguments, { pid = started.pid })
    expect_names(bundle, "Names.FromBytes.Run()" .. SPIN)
    t.equal({ bundle.manifest.target.runtime, bundle.manifest.cleanup.actions }, { "dotnet", {} })

    local focused =
      jitprof.run { "report", bundle.path, "--focus", "PriceAsync", "--format", "folded" }
    t.contains(focused.stdout, "PriceAsync(...) [async]" .. SPIN)
    t.lacks(focused.stdout, "Overloads")
  end)
end

for _, case in ipairs {
  { 8, "loose", "a self-contained program" },
  { 6, "single", "a program in a single file" },
  { 9, "compressed", "a program in a compressed single file" },
  { 10, "single", "a program in a single file" },
} do
  local version, form, title = table.unpack(case)
  t.test((".NET %d: %s"):format(version, title), function()
    local running = workloads.start({ outside.publish(version, "Names", form) }, { env = UNTIERED })
    expect_names(jitprof.sample(SAMPLES, { "auto", "--pid", running.pid }))
  end)
end

local SOURCE = assert(fs.read(outside.NAMES_SOURCE))

local function line_of(words)
  return select(2, SOURCE:sub(1, (assert(SOURCE:find(words, 1, true)))):gsub("\n", "")) + 1
end

-- The lines at which Lines.Run is seen to call Spin. A frame with no line has the line 0.
local function calling_lines(version, assembly)
  local running = workloads.start(outside.command(version, assembly))
  local bundle = jitprof.sample(1000, { "dotnet", "--pid", running.pid, "--lines" })
  running.stop()
  local lines = {}
  for place in bundle:folded():gmatch ";Names%.Lines%.Run%(%)([^;\n]*);Names%.Work%.Spin" do
    lines[tonumber(place:match ":(%d+)$" or 0)] = true
  end
  return lines
end

for _, version in ipairs(outside.VERSIONS) do
  t.test((".NET %d: --lines gives the lines of the source file"):format(version), function()
    local expected = { [line_of "the first call"] = true, [line_of "the second call"] = true }
    t.equal(calling_lines(version, "Names"), expected)
  end)
end

t.test("--lines takes none from the PDB of another build", function()
  local folder = t.scratch()
  fs.write(folder .. "/Names.cs", ("\n"):rep(7) .. SOURCE)
  t.equal(command.run(outside.compiler(6, folder .. "/Names.dll", folder .. "/Names.cs")).code, 0)
  captures.copy(outside.folder .. "/Names.runtimeconfig.json", folder)
  local moved = { [line_of "the first call" + 7] = true, [line_of "the second call" + 7] = true }
  t.equal(calling_lines(9, folder .. "/Names.dll"), moved)
  captures.copy(outside.folder .. "/Names.pdb", folder)
  t.equal(calling_lines(9, folder .. "/Names.dll"), { [0] = true })
end)
