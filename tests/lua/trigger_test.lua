local fs = require "jitprof.fs"
local meter = require "jitprof.trigger.meter"
local spikes = require "jitprof.trigger.spikes"
local t = require "tests.support.check"

local POD = "/kubepods.slice/kubepods-pod0a1b2c3d_0000_4000_8000_00000000abcd.slice"
local APP, SIDECAR = "/crio-" .. ("a"):rep(64) .. ".scope", "/crio-" .. ("b"):rep(64) .. ".scope"
local DOCKER = "/system.slice/docker-" .. ("c"):rep(64) .. ".scope"

local function make_folders(top, path)
  for name in path:gmatch "/[^/]+" do
    top = top .. name
    fs.make_directory(top)
  end
  return top
end

-- Writes a cgroup's counters as the kernel does, in one hierarchy (v2) or in two (v1).
local function counters(version)
  local usage_top = t.scratch()
  local limits_top = version == 1 and t.scratch() or usage_top
  if version == 1 then
    fs.write(usage_top .. "/cpuacct.usage", "0\n")
  end
  local function set(path, seconds, periods, throttled)
    local stat = ("nr_periods %d\nnr_throttled %d\n"):format(periods or 0, throttled or 0)
    if version == 1 then
      fs.write(make_folders(usage_top, path) .. "/cpuacct.usage", ("%d\n"):format(seconds * 1e9))
    else
      stat = ("usage_usec %d\nuser_usec 0\nsystem_usec 0\n"):format(seconds * 1e6) .. stat
    end
    fs.write(make_folders(limits_top, path) .. "/cpu.stat", stat)
  end
  local watching = meter.new(usage_top, limits_top)
  local function look(now)
    local loads = {}
    for _, pod in ipairs(watching:look(now)) do
      loads[pod.folder:sub(#usage_top + 1)] = { pod.cores, pod.throttled }
    end
    return loads
  end
  return set, look, usage_top
end

for version = 1, 2 do
  t.test(
    ("cgroup v%d: a pod has its own CPU and its worst container's throttling"):format(version),
    function()
      local set, look, top = counters(version)
      local function advance(step)
        set(POD, 100 + 3 * step)
        set(POD .. APP, 2 * step, 500 + 20 * step, 400 + 2 * step)
        set(POD .. SIDECAR, step, 20 + 20 * step, 15 * step)
        set(DOCKER, step, 2 + 2 * step, step)
        set("/system.slice/crio-conmon-" .. ("d"):rep(64) .. ".scope", step)
        set("/system.slice/sshd.service", step)
        return look(2 * step)
      end
      t.equal(advance(0), {})
      t.equal(advance(1), { [POD] = { 1.5, 0.75 }, [DOCKER] = { 0.5, 0.1 } })
      t.equal(advance(2), { [POD] = { 1.5, 0.75 }, [DOCKER] = { 0.5, 0.1 } })

      fs.remove_tree(top .. POD)
      set("/docker/" .. ("e"):rep(64), 7)
      set("/docker/" .. ("f"):rep(64) .. POD, 7)
      local loads
      for step = 3, 6 do
        loads = look(2 * step)
      end
      t.equal(loads, {
        [DOCKER] = { 0, 0 },
        ["/docker/" .. ("e"):rep(64)] = { 0, 0 },
        ["/docker/" .. ("f"):rep(64) .. POD] = { 0, 0 },
      })
    end
  )
end

local function doubled(load)
  return load.cores >= math.max(1, 2 * load.usual_cores) and "hot" or nil
end

-- The looks, 2 s apart, at which a pod with these loads has a spike.
local function spikes_in(loads, rule)
  local watching, pod, at = spikes.new(rule or doubled, 900, 3), { elapsed = 2 }, {}
  for index, cores in ipairs(loads) do
    pod.cores = cores
    for _, spike in ipairs(watching:look({ pod })) do
      watching:settle(spike)
      table.insert(at, index)
    end
  end
  return at
end

t.test("a spike is two looks over the threshold, and counts once until it has ended", function()
  local function over_one(load)
    return load.cores > 1 and "hot" or nil
  end
  t.equal(spikes_in({ 0, 4, 0, 4, 0 }, over_one), {})
  t.equal(spikes_in({ 4, 4, 4, 4, 0, 4, 4, 4 }, over_one), { 2, 7 })
end)

t.test("a pod that is always busy has no spike until its load rises", function()
  t.equal(spikes_in { 4, 4, 4, 4, 4 }, {})
  t.equal(spikes_in { 4, 9, 9 }, { 3 })
  local loads = { 0 }
  for index = 2, 1000 do
    loads[index] = index < 900 and 2 or 5
  end
  t.equal(spikes_in(loads), { 3, 901 })
end)

t.test("spikes wait for their turn, the busiest first", function()
  local watching, small, large =
    spikes.new(doubled, 900, 3), { cores = 0, elapsed = 2 }, { cores = 0, elapsed = 2 }
  watching:look({ small, large })
  small.cores, large.cores = 1, 3
  t.equal({ watching:look { small, large } }, { {}, { small, large } })
  local found = watching:look({ small, large })
  t.equal({ #found, found[1].pod.cores }, { 2, 3 })
  watching:settle(found[1])
  found = watching:look({ small, large })
  t.equal({ #found, found[1].pod.cores }, { 1, 1 })
end)

t.test("in any period a pod gets one capture, and the node its limit", function()
  local watching = spikes.new(doubled, 900, 2)
  watching:count(0, "a")
  t.equal({ watching:allows(10, "a"), watching:allows(10, "b") }, { false, true })
  watching:count(10, "b")
  t.equal({ watching:allows(899, "a"), watching:allows(899, "c") }, { false, false })
  t.equal({ watching:allows(900, "a"), watching:allows(900, "b") }, { true, false })
end)
