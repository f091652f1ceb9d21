-- slow
-- An engineer who knows nothing of the fault runs `jitprof run auto --pod …`, and then does what
-- the output says. Within two commands it must name the cause and the guilty method.
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local store = require "tests.support.store"
local t = require "tests.support.check"

local PATIENT = { timeout = 300 }
local WARMING = { path = "/catalogue", customers = 2, pages = 20000 }

-- A capture lasts for `pages` pages, however long a busy machine takes over them.
local HEALTHY = { path = "/catalogue", customers = 2, pause = 200 }
local HEALTHY_PAGES = 6000
local FAULTS = {
  {
    title = "a hot method",
    load = { path = "/hot" },
    pages = 800,
    code = "hot-code",
    method = "Pricing.discount",
  },
  {
    title = "exceptions",
    load = { path = "/exceptions" },
    pages = 600,
    code = "exceptions",
    method = "Cart.parse",
  },
  {
    title = "a lock",
    load = { path = "/lock", customers = 6 },
    pages = 600,
    code = "lock-contention",
    method = "Inventory.reserve",
  },
  {
    title = "a slow socket",
    load = { path = "/socket", customers = 4 },
    pages = 40,
    code = "blocked-io",
    method = "Supplier.quote",
  },
  {
    title = "a CPU limit",
    load = { path = "/hot", customers = 2 },
    pages = 60,
    plant = store.limit,
    code = "cpu-throttled",
    method = "Pricing.discount",
  },
  {
    title = "a busy neighbour",
    load = { path = "/hot", customers = 2 },
    pages = 300,
    plant = store.crowd,
    code = "cpu-starved",
    method = "Pricing.discount",
  },
  -- This one is last, because what it keeps in the heap would be a second fault for the others.
  {
    title = "allocation",
    load = { path = "/allocation" },
    pages = 800,
    code = "gc",
    method = "Report.export",
  },
}

-- The nanoseconds that the kernel has counted for the server's threads: on a CPU, and for each of
-- the two ills that nobody planted and that may be real all the same.
local function kernel_times(server)
  local times = { cpu = 0, ["cpu-starved"] = 0, jit = 0 }
  for _, thread in ipairs(assert(fs.list(("/proc/%d/task"):format(server.pid)))) do
    local folder = ("/proc/%d/task/%s/"):format(server.pid, thread)
    local ran, queued = (fs.read(folder .. "schedstat") or "0 0"):match "(%d+) (%d+)"
    local name = fs.read(folder .. "comm") or ""
    times.cpu = times.cpu + ran
    times["cpu-starved"] = times["cpu-starved"] + queued
    if name:find "^C%d Compiler" or name:find "^%.NET Tiered" then
      times.jit = times.jit + ran
    end
  end
  return times
end

-- The nanoseconds by which the kernel bears a finding out. Threads queue at a library's lock
-- whenever its holder waits for a CPU.
local function evidence_for(finding, before, after)
  local code = finding.code
  if code == "lock-contention" and not (finding.frames[1] or ""):lower():find "shop%." then
    code = "cpu-starved"
  end
  return (after[code] or 0) - (before[code] or 0)
end

-- Runs a command line as the output gave it, until the customers have had their pages. Returns
-- {screen, findings, next (the command that an engineer would take)}. The findings leave out those
-- that the kernel bears out as the machine's doing, unless `wanted` is their code.
local function follow(line, server, customers, pages, wanted)
  local arguments = {}
  for word in line:gmatch "%S+" do
    table.insert(arguments, word)
  end
  t.equal({ table.remove(arguments, 1), arguments[1] }, { jitprof.path, "run" }, line)
  local bundle = t.scratch() .. "/bundle"
  local before = kernel_times(server)
  local run = jitprof.start(jitprof.with_defaults(arguments, { ["-o"] = bundle, ["-d"] = 300 }))
  run.await "sampling: "
  local first = kernel_times(server)
  customers.await(pages // 2)
  jitprof.await_idle(run)
  customers.await(pages // 2)
  local sampled = kernel_times(server).cpu - first.cpu
  run.signal "INT"
  local result = run.wait()
  local after = kernel_times(server)
  t.equal(result.code, 0, result.stderr)

  local answer = { screen = ("$ %s\n%s"):format(line, result.stdout), findings = {} }
  local report = json.decode(jitprof.run({ "report", bundle, "--format", "json" }).stdout)
  for _, finding in ipairs(report.diagnosis) do
    local is_real = evidence_for(finding, before, after) > finding.share * sampled / 2
    if finding.code == wanted or not is_real then
      table.insert(answer.findings, finding)
    end
  end
  if answer.findings[1] then
    answer.next = answer.findings[1].next
  elseif report.next ~= json.null then
    answer.next = report.next.command
  end
  return answer
end

-- Ten times the usual rate gives the usual number of samples in a tenth of the time.
local function first_command(server)
  return ("%s run auto --pod %s -F 999"):format(jitprof.path, server.name)
end

local function next_command(answer)
  t.equal(type(answer.next), "string", "the next command of " .. answer.screen)
  t.contains(answer.screen, answer.next)
  return answer.next
end

-- C# writes its methods with a capital.
local function names(answer, fault)
  local method = fault.method:lower()
  for _, finding in ipairs(answer.findings) do
    if finding.code == fault.code and (finding.frames[1] or ""):lower():find(method, 1, true) then
      t.contains(finding.message:lower(), method)
      t.contains(answer.screen:gsub("%s+", " "), finding.message)
      return true
    end
  end
end

for _, shop in ipairs { { "Tomcat", store.tomcat }, { "ASP.NET Core", store.aspnet } } do
  local title, server = shop[1], shop[2]()
  store.visit(server, WARMING).stop()

  t.test(title .. " under a healthy load gets no invented ill", function()
    local customers = store.visit(server, HEALTHY)
    local cpu = follow(first_command(server), server, customers, HEALTHY_PAGES)
    t.equal(cpu.findings, {}, cpu.screen)
    local wall = follow(next_command(cpu), server, customers, HEALTHY_PAGES)
    t.equal(wall.findings, {}, wall.screen)
  end, PATIENT)

  for _, fault in ipairs(FAULTS) do
    t.test(("%s with %s is diagnosed within two commands"):format(title, fault.title), function()
      local customers = store.visit(server, fault.load)
      if fault.plant then
        fault.plant(server)
      end
      local answer = follow(first_command(server), server, customers, fault.pages, fault.code)
      if not names(answer, fault) then
        answer = follow(next_command(answer), server, customers, fault.pages, fault.code)
      end
      local expectation = "%s in %s, from %s"
      t.truthy(names(answer, fault), expectation:format(fault.code, fault.method, answer.screen))
    end, PATIENT)
  end
end
