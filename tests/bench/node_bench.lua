-- Node.js from outside, on the TypeScript compiler and an HTTP server under load: how much is named
-- and rooted, whether the names are those of V8's perf map, and the shares those of --cpu-prof.
local bench = require "tests.support.bench"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local node = require "tests.support.node"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local SAMPLES, FREQUENCY, TOP = bench.setting("SAMPLES", 10000), 499, 20
local SLOW_FREQUENCY = 199 -- up to here samples are read as late as at the usual rate

local PROGRAMS = {
  ["the TypeScript compiler"] = function(version, flags)
    local typescript = workloads.tools .. "/npm/node_modules/typescript"
    return workloads.start(node.command(version, flags, "service.js", "compile", typescript))
  end,
  ["an HTTP server"] = function(version, flags)
    local socket = t.scratch() .. "/socket"
    local server = workloads.start(node.command(version, flags, "service.js", "serve", socket))
    workloads.start(node.command(version, {}, "service.js", "request", socket))
    return server
  end,
}

local function sample(recipe, target, frequency, ...)
  local count = SAMPLES * frequency // FREQUENCY
  return jitprof.sample(count, { recipe, "--pid", target.pid, "-F", frequency, ... })
end

local function is_script(frame)
  return frame:find ":%d+%)$" ~= nil
end

local function judge_coverage(bundle)
  local all, causes, missed = 0, {}, 0
  for _, stack in ipairs(bundle:stacks()) do
    local has_script, gap = false, nil
    for _, frame in ipairs(stack.frames) do
      has_script = has_script or is_script(frame) or frame:find "^Builtins_" ~= nil
      gap = frame:match "^%[ambiguous.*"
        or frame:match "^%[unknown.*"
        or frame:match "^%[broken.*"
        or frame:match "^%[truncated.*"
        or frame:match "^%[V8 stub.*"
        or gap
    end
    all = all + ((has_script or gap) and stack.count or 0)
    if gap then
      causes[gap], missed = (causes[gap] or 0) + stack.count, missed + stack.count
    end
  end
  local coverage = bundle.manifest.coverage
  local words = "%s copier: %.4f of %d samples in JavaScript have no gap; %.4f named, %.4f rooted"
  local copier = bundle.manifest.sampling.copier
  bench.say(words, copier, 1 - missed / all, all, coverage.named, coverage.rooted)
  bench.say_causes(causes, all)
  return 1 - missed / all
end

-- Self time by "FUNCTION:LINE", which for both sides includes the builtins and C++ that it calls.
-- V8 charges its collector to no function, so that is left out.
local function our_shares(bundle)
  local counts, all = {}, 0
  for _, stack in ipairs(bundle:stacks()) do
    local key
    for _, frame in ipairs(stack.frames) do
      if is_script(frame) then
        local name, place = frame:match "^(.*) %((.*)%)$"
        key = name:match "[^.]*$" .. ":" .. place:match "%D:(%d+)"
      elseif frame:find "^v8::internal::Heap::CollectGarbage" then
        key = nil
        break
      end
    end
    if key then
      counts[key], all = (counts[key] or 0) + stack.count, all + stack.count
    end
  end
  return counts, all
end

local function their_shares(profile, from, to)
  local keys, counts, all, time = {}, {}, 0, profile.startTime
  for _, each in ipairs(profile.nodes) do -- callers come first
    local frame = each.callFrame
    if frame.url ~= "" then
      local name = frame.functionName == "" and "<anonymous>" or frame.functionName
      keys[each.id] = name:match "[^.]*$" .. ":" .. frame.lineNumber + 1
    end
    for _, child in ipairs(each.children or {}) do
      keys[child] = keys[each.id]
    end
  end
  for index, id in ipairs(profile.samples) do
    time = time + profile.timeDeltas[index]
    if keys[id] and time >= from and time <= to then
      counts[keys[id]], all = (counts[keys[id]] or 0) + 1, all + 1
    end
  end
  return counts, all
end

local function judge_shares(bundle, path)
  local time = bundle.manifest.time
  local ours, our_all = our_shares(bundle)
  local theirs, their_all = their_shares(
    assert(json.decode(assert(fs.read(path, 1 << 30)))),
    time.start_monotonic_ns / 1000,
    time.end_monotonic_ns / 1000
  )
  local keys = {}
  for key in pairs(theirs) do
    table.insert(keys, key)
  end
  table.sort(keys, function(a, b)
    return theirs[a] > theirs[b]
  end)
  local sum, largest = 0, 0
  for rank = 1, math.min(TOP, #keys) do
    local our, their = (ours[keys[rank]] or 0) / our_all, theirs[keys[rank]] / their_all
    sum, largest = sum + math.abs(our - their), math.max(largest, math.abs(our - their))
    if rank <= 5 or math.abs(our - their) > 0.01 then
      bench.say("  %5.2f%% and %5.2f%%  %s", 100 * our, 100 * their, keys[rank])
    end
  end
  local words = "in %d and %d samples, the top %d differ by %.2f points on average, %.2f at most"
  bench.say(words, our_all, their_all, TOP, 100 * sum / TOP, 100 * largest)
  t.at_most(sum / TOP, 0.01)
end

for _, version in ipairs(node.VERSIONS) do
  for title, start in pairs(PROGRAMS) do
    local function test(what, body)
      t.test(("%s of %s on Node.js %s"):format(what, title, version), body, { timeout = 600 })
    end

    test("coverage", function()
      local target = start(version, {})
      t.at_least(judge_coverage(sample("node", target, SLOW_FREQUENCY)), 0.99)
      judge_coverage(sample("node", target, SLOW_FREQUENCY, "--copier", "perf"))
    end)

    test("names", function()
      local target = node.start_with_map(function(flags)
        return start(version, flags)
      end, "--interpreted-frames-native-stack")
      local compared = node.compare(sample(node.comparing_recipe(), target, FREQUENCY))
      bench.say("%d frames alike, %d unchecked", compared.alike, compared.unchecked)
      t.at_least(compared.alike, SAMPLES)
      t.equal(compared.different, {})
    end)

    test("shares", function()
      local target = start(version, { "--cpu-prof", "--cpu-prof-name=profile" })
      -- V8 samples by the wall clock, so it would count the waits for a CPU after system calls.
      local threads = assert(fs.list(("/proc/%d/task"):format(target.pid)))
      t.equal(command.run({ "renice", "-n", "-20", "-p", table.unpack(threads) }).code, 0)
      local bundle = sample("node", target, FREQUENCY)
      target.child:signal "TERM"
      target.child:wait()
      judge_shares(bundle, target.cwd .. "/profile")
    end)
  end
end
