-- The nettrace reader, under the sanitizers, on what a real runtime wrote.
local dotnet = require "tests.support.dotnet"
local fs = require "jitprof.fs"
local native_symbols = require "jitprof.native.symbols"
local nettrace = require "jitprof.native.nettrace"
local t = require "tests.support.check"
local traces = require "jitprof.runtime.dotnet.traces"

local function trace_of(mode, name)
  local started = dotnet.pod { mode = mode }
  local bundle = dotnet.rundown(started, 100)
  started.stop()
  return assert(fs.read(bundle.path .. "/" .. name))
end

local RUNDOWN = trace_of("orders", "symbols.nettrace")
local JIT = trace_of("generations", "symbols-jit.nettrace")
local PATH = t.scratch() .. "/trace"

local function read(bytes)
  fs.write(PATH, bytes)
  local trace, problem = dotnet.read_trace(PATH)
  return trace, traces.fault("trace", trace, problem)
end

t.test("a trace that is cut off anywhere is used up to there, and is a fault", function()
  local whole, fault = read(RUNDOWN)
  t.equal({ whole.has_rundown, whole.pid, fault }, { true, 1 })
  local before = 0
  for _, size in ipairs { 0, 8, 12, 40, 60, 101, 102, 200, #RUNDOWN // 2, #RUNDOWN - 1 } do
    local trace, cut = read(RUNDOWN:sub(1, size))
    t.equal(cut.code, "trace-cut-off", size)
    t.at_least(trace.method_events, before)
    before = trace.method_events
  end
  t.equal(before, whole.method_events)
end)

t.test("version 6 is refused by name, and other files as what they are", function()
  local _, fault = read("Nettrace" .. ("<I4 I4 I4"):pack(0, 6, 0) .. ("\0"):rep(64))
  t.equal(fault.code, "trace-unreadable")
  t.contains(fault.message, "nettrace version 6")
  t.contains(select(2, read "PERFILE2 and so on").message, "not a nettrace file")
end)

t.test("damage crashes neither reading, naming nor redacting", function()
  local seed, faults = 4, 0
  local function below(bound)
    seed = seed * 6364136223846793005 + 1442695040888963407
    return (seed >> 33) % bound
  end
  for round = 1, 300 do
    local bytes = round % 6 == 0 and RUNDOWN or JIT
    for _ = 0, below(12) do
      local at = below(round % 3 == 1 and 600 or #bytes - 8)
      local junk = ({ "\0", "\255", string.char(below(256)) })[1 + below(3)]:rep(1 + below(8))
      bytes = bytes:sub(1, at) .. junk .. bytes:sub(at + #junk + 1)
    end
    fs.write(PATH, bytes)
    local methods <close> = nettrace.new_methods()
    local symbols <close> = native_symbols.new_table()
    local file <close> = assert(fs.open(PATH))
    faults = faults + (traces.fault("trace", methods:read(file)) and 1 or 0)
    methods:add_to(symbols, { pid = 1, timeless = round % 5 == 0 })
    local writable <close> = assert(fs.open(PATH, "r+"))
    nettrace.redact(writable)
    t.at_most(fs.stat(PATH).size, #bytes)
  end
  t.at_least(faults, 50)
end)
