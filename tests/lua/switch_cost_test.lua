-- When a capture of waits costs its target too much, on made-up counts.
local switch_cost = require "jitprof.capture.switch_cost"
local t = require "tests.support.check"

-- Returns the first second at which the meter objects, and the rate that it gives.
local function first_objection(cores, switches_in)
  local now, total = 0, 0
  local measure = switch_cost.meter(function()
    return now * cores
  end)
  while now < 30 do
    now = now + 1
    total = total + switches_in(now)
    local rate = measure(now, total)
    if rate then
      return { now, rate }
    end
  end
end

local function steady(rate)
  return function()
    return rate
  end
end

t.test("a target that does little but switch is found within four seconds", function()
  t.equal(first_objection(1, steady(274000)), { 4, 274000 })
end)

t.test("a large service, a quiet one and a short burst are not costly", function()
  t.equal(first_objection(32, steady(274000)), nil)
  t.equal(first_objection(0.01, steady(2000)), nil)
  local function burst(second)
    return second == 5 and 500000 or 100
  end
  t.equal(first_objection(1, burst), nil)
end)

t.test("only a capture of the default length is ended, and either says so once", function()
  local recorder = {
    processes = function()
      return {}
    end,
  }
  for list, is_default in pairs { reasons = true, notes = false } do
    local folder, found = {}, {}
    function folder.add_finding(_, where, finding)
      table.insert(found, { where, finding.code })
    end
    local must_end = switch_cost.guard(folder, { has_default_duration = is_default }, recorder)
    t.equal({ must_end(2, 600000), must_end(4, 1200000) }, { false, is_default })
    must_end(6, 1800000)
    t.equal(found, { { list, "switches-costly" } })
  end
end)
