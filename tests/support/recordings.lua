-- Profiles that no program ran for.
local fs = require "jitprof.fs"
local t = require "tests.support.check"

local recordings = {}

local PID, CODE, PERIOD = 4000000, 0x10000000, 10000000

local function record(kind, body)
  return string.pack("<I4I2I2", kind, 2, 8 + #body) .. body
end

function recordings.address(method)
  return string.pack("<I8", CODE + method * 16 + 8)
end

-- A stand-in for `perf record -g -o -`, whose shares are known exactly. `fill` gets a function that
-- adds 10 ms of CPU time: (seconds, thread number, addresses with the leaf first), or as many
-- nanoseconds as a fourth argument says.
-- Returns the arguments with which `report` reads it.
function recordings.make(methods, threads, fill)
  local attributes = string.pack("<I4I4I8I8I8", 1, 64, 0, PERIOD, 0x127) .. ("\0"):rep(32)
  local parts, map = { "PERFILE2" .. string.pack("<I8", 16), record(64, attributes) }, {}
  for index, name in ipairs(threads) do
    table.insert(parts, record(3, string.pack("<I4I4c16", PID, PID + index - 1, name)))
  end
  table.insert(parts, record(1, string.pack("<I4I4I8I8I8c8", PID, PID, CODE, 1 << 20, 0, "//anon")))
  fill(function(seconds, thread, chain, period)
    local time = 1000000000 + math.floor(seconds * 1e9)
    local fields =
      string.pack("<I4I4I8I8I8", PID, PID + thread - 1, time, period or PERIOD, #chain // 8)
    table.insert(parts, record(9, chain:sub(1, 8) .. fields .. chain))
  end)
  for index, name in ipairs(methods) do
    map[index] = ("%x 10 %s\n"):format(CODE + index * 16, name)
  end
  local folder = t.scratch()
  fs.write(folder .. "/samples", table.concat(parts))
  fs.write(folder .. "/map", table.concat(map))
  return { folder .. "/samples", "--map", folder .. "/map" }
end

-- Returns a list of methods for `make`, and a function that gives the chain of "root;…;leaf". That
-- function adds each new name to the list.
function recordings.named_stacks()
  local methods, addresses = {}, {}
  local function chain_of(stack)
    local chain = ""
    for name in stack:gmatch "[^;]+" do
      if not addresses[name] then
        table.insert(methods, name)
        addresses[name] = recordings.address(#methods)
      end
      chain = addresses[name] .. chain
    end
    return chain
  end
  return methods, chain_of
end

return recordings
