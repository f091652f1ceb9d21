-- Runs the built jitprof as a user would, and reads what it leaves.
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local json = require "jitprof.json"
local process = require "jitprof.process"
local system = require "jitprof.system"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local jitprof = {}

local RUN_SECONDS = 120

jitprof.path = os.getenv "JITPROF" or workloads.build .. "/jitprof"

-- Starts jitprof with `arguments` (numbers are fine) and kills it after the test.
-- Options: user (a uid), cwd (the repository, or a scratch folder for a user), env.
-- Returns {pid, stdout(), stderr(), await(words), signal(name), wait(timeout?)}.
function jitprof.start(arguments, options)
  options = options or {}
  local argv = { jitprof.path }
  for _, argument in ipairs(arguments) do
    table.insert(argv, tostring(argument))
  end
  local folder = t.scratch()
  local stdout <close> = assert(fs.open(folder .. "/stdout", "a"))
  local stderr <close> = assert(fs.open(folder .. "/stderr", "a"))
  local child = command.spawn(options.user and workloads.as_user(options.user, argv) or argv, {
    env = options.env,
    cwd = options.cwd or options.user and jitprof.folder_for(options.user),
    stdin = "null",
    stdout = stdout,
    stderr = stderr,
  })
  t.defer(function()
    if not child:wait(0) then
      child:signal "KILL"
      child:wait(10)
    end
    child:close()
  end)

  local run = { pid = child.pid }

  function run.stdout()
    return assert(fs.read(folder .. "/stdout"))
  end

  function run.stderr()
    return assert(fs.read(folder .. "/stderr"))
  end

  -- Waits until stderr contains `words`.
  function run.await(words)
    task.poll(RUN_SECONDS, 0.02, function()
      return run.stderr():find(words, 1, true) or child:wait(0)
    end)
    t.contains(run.stderr(), words)
  end

  function run.signal(name)
    child:signal(name)
  end

  -- Returns {code, signal, stdout, stderr}.
  function run.wait(timeout)
    local exit = child:wait(timeout or RUN_SECONDS)
    assert(exit, "jitprof did not end; it printed: " .. run.stderr())
    return { code = exit.code, signal = exit.signal, stdout = run.stdout(), stderr = run.stderr() }
  end

  return run
end

-- Runs jitprof to its end and returns {code, signal, stdout, stderr}.
function jitprof.run(arguments, options)
  return jitprof.start(arguments, options).wait()
end

-- Adds to `arguments` the flags in `defaults` that they lack, since none may be given twice.
function jitprof.with_defaults(arguments, defaults)
  for _, argument in ipairs(arguments) do
    defaults[argument] = nil
  end
  for flag, value in pairs(defaults) do
    table.move({ flag, value }, 1, 2, #arguments + 1, arguments)
  end
  return arguments
end

-- A scratch folder that belongs to `uid`.
function jitprof.folder_for(uid)
  local folder = t.scratch()
  t.equal(command.run({ "chown", uid .. ":" .. uid, folder }).code, 0)
  return folder
end

local function succeed(arguments, options, while_running)
  local run = jitprof.start(arguments, options)
  if while_running then
    while_running(run)
  end
  local result = run.wait()
  if result.code ~= 0 then
    local ending = result.code or result.signal
    error(("jitprof %s ended with %s:\n%s"):format(arguments[1], ending, result.stderr), 3)
  end
  return result
end

local Bundle = {}
Bundle.__index = Bundle

-- The text of `report --format folded`.
function Bundle:folded()
  self.folded_text = self.folded_text
    or succeed({ "report", self.path, "--format", "folded" }).stdout
  return self.folded_text
end

-- A list of {thread, frames (root first), count}.
function Bundle:stacks()
  local stacks = {}
  for path, count in self:folded():gmatch "([^\n]*) (%d+)\n" do
    local frames = {}
    for frame in path:gmatch "[^;]+" do
      table.insert(frames, frame)
    end
    local thread = table.remove(frames, 1)
    table.insert(stacks, { thread = thread, frames = frames, count = tonumber(count) })
  end
  return stacks
end

-- "BurnCPU.heavy" names "BurnCPU.heavy(long, int)", and "heavy" names "heavy burn.js:11".
local function is_named(frame, name)
  return frame == name or frame:sub(1, #name) == name and frame:find("^[( ]", #name + 1) ~= nil
end

-- How many samples have frames that `counts` accepts, and how many there are in all.
function Bundle:count(counts)
  local counted, all = 0, 0
  for _, stack in ipairs(self:stacks()) do
    all = all + stack.count
    counted = counted + (counts(stack.frames) and stack.count or 0)
  end
  assert(all > 0, "the bundle has no samples")
  return counted, all
end

-- The samples whose leaf is the function `name`, and all samples.
function Bundle:self_count(name)
  return self:count(function(frames)
    return is_named(frames[#frames] or "", name)
  end)
end

-- The samples with the function `name` anywhere in their stack, and all samples.
function Bundle:total_count(name)
  return self:count(function(frames)
    for _, frame in ipairs(frames) do
      if is_named(frame, name) then
        return true
      end
    end
  end)
end

-- Each count also comes as a fraction (`self_share`), and judged by t.share (`expect_self`).
for _, kind in ipairs { "self", "total" } do
  local count = Bundle[kind .. "_count"]
  Bundle[kind .. "_share"] = function(self, name)
    local counted, all = count(self, name)
    return counted / all
  end
  Bundle["expect_" .. kind] = function(self, name, expected)
    local counted, all = count(self, name)
    t.share(counted, all, expected, name)
  end
end

-- Opens the bundle in the folder `path`: {path, manifest} and the methods above.
function jitprof.bundle(path)
  local manifest = assert(json.decode(assert(fs.read(path .. "/manifest.json"))))
  return setmetatable({ path = path, manifest = manifest }, Bundle)
end

local function capture(arguments, options, while_running)
  local user = options and options.user
  local path = (user and jitprof.folder_for(user) or t.scratch()) .. "/bundle"
  local recipe = arguments[1] == "run" and 2 or 1
  local line = { "run", arguments[recipe], "-o", path, table.unpack(arguments, recipe + 1) }
  local result = succeed(line, options, while_running)
  local bundle = jitprof.bundle(path)
  bundle.stdout, bundle.stderr = result.stdout, result.stderr
  return bundle
end

-- Runs `jitprof run RECIPE ...` into a scratch folder and expects status 0. `arguments` start with
-- the recipe. Returns the bundle, with the run's stdout and stderr.
function jitprof.capture(arguments, options)
  return capture(arguments, options)
end

-- Of a process and its descendants, living or reaped.
local function cpu_seconds(target)
  local ticks = 0
  for _, each in ipairs { target, table.unpack(target:descendants()) } do
    local stat = fs.read(("/proc/%d/stat"):format(each.pid)) or ""
    local times = stat:match(".*%)" .. (" %S+"):rep(11) .. "(" .. (" %d+"):rep(4) .. ")")
    for time in (times or ""):gmatch "%d+" do
      ticks = ticks + tonumber(time)
    end
  end
  return ticks / system.clock_ticks()
end

-- Waits until a process and its descendants have used this much more CPU time, or it has ended.
-- `midway` is called once half is used, and the other half is counted from its return.
function jitprof.await_cpu(pid, seconds, midway)
  local target = assert(process.open(pid))
  local goal = cpu_seconds(target) + seconds
  local left = task.countdown(RUN_SECONDS)
  local missing = seconds
  while missing > 0 and target:running() do
    assert(left() > 0, ("process %d did not use %g s of CPU time"):format(pid, seconds))
    task.sleep(math.max(missing / system.cpu_count(), 0.03))
    missing = goal - cpu_seconds(target)
    if midway and missing <= seconds / 2 then
      midway()
      midway, missing = nil, seconds / 2
      goal = cpu_seconds(target) + missing
    end
  end
end

local function is_asleep(pid)
  local folder = ("/proc/%d/task/"):format(pid)
  for _, id in ipairs(fs.list(folder) or {}) do
    if (fs.read(folder .. id .. "/stat") or ""):find "%) [RDT] " then
      return false
    end
  end
  return true
end

-- A jitprof that is held up loses samples. With this halfway, that can cost only half of them.
function jitprof.await_idle(run)
  task.poll(2, 0.01, function()
    return is_asleep(run.pid)
  end)
end

-- Like `capture`, but goes on until `workload` has printed `count` more lines. Give no -d.
function jitprof.capture_lines(count, workload, arguments)
  local function lines()
    return select(2, workload.log():gsub("\n", ""))
  end
  return capture(jitprof.with_defaults(arguments, { ["-d"] = 100 }), nil, function(run)
    run.await "sampling: "
    local goal = lines() + count
    t.truthy(task.poll(RUN_SECONDS, 0.02, function()
      return lines() >= goal
    end))
    run.signal "INT"
  end)
end

-- Runs `top` on the target that the other arguments select, until it shows `words`.
function jitprof.expect_in_top(words, ...)
  local top = jitprof.start { "run", "top", ... }
  task.poll(RUN_SECONDS / 2, 0.05, function()
    return top.stdout():find(words, 1, true)
  end)
  top.signal "INT"
  local result = top.wait()
  t.equal(result.code, 0, result.stderr)
  t.contains(result.stdout, words)
end

-- The process's row in `ps --json`.
function jitprof.listed(pid)
  for _, row in ipairs(json.decode(succeed({ "ps", "--json" }).stdout)) do
    if row.pid == pid then
      return row
    end
  end
  error(("ps does not list process %d"):format(pid), 2)
end

local function value_of(arguments, flag)
  for index, argument in ipairs(arguments) do
    if argument == flag then
      return tonumber(arguments[index + 1])
    end
  end
end

-- Like `capture`, but goes on until the target has run long enough for `count` samples, however
-- busy the machine is, and then presses Ctrl-C. Give no -d; -F is 999 unless given. With another
-- selector than --pid, `options.pid` says whose CPU time counts. `options.misses_samples` accepts
-- a capture with far fewer.
function jitprof.sample(count, arguments, options)
  local line = jitprof.with_defaults({ table.unpack(arguments) }, { ["-F"] = 999, ["-d"] = 100 })
  local pid = options and options.pid or assert(value_of(line, "--pid"), "whose samples?")
  local bundle = capture(line, options, function(run)
    run.await "sampling: "
    jitprof.await_cpu(pid, count / value_of(line, "-F") + 2 / system.clock_ticks(), function()
      jitprof.await_idle(run)
    end)
    run.signal "INT"
  end)
  if not (options and options.misses_samples) then
    t.at_least(bundle.manifest.samples.count, count / 2, "samples, after " .. bundle.stdout)
  end
  return bundle
end

return jitprof
