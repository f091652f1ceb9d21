-- The manifest's `processes`: what each sampled process runs, where, and how well it is covered.
local homes = require "jitprof.capture.homes"
local json = require "jitprof.json"
local segments = require "jitprof.capture.segments"
local units = require "jitprof.units"
local workload = require "jitprof.container.workload"

local processes = {}

-- Further ones are merged, by container, so that a build's compilers do not swell the manifest.
local MOST_LISTED = 1000

---Returns a function from a container's id to its name and pod. Containers that the capture had no
---time to note are looked up now. One that is gone gets only its id, and the target's pod if that
---pod was sampled.
---@param facts table
---@param list jitprof.ProcessSums[]
---@return fun(id: string): jitprof.ProcessHome
local function home_finder(facts, list)
  local noted, unknown = facts.homes or {}, {}
  for _, sums in ipairs(list) do
    if sums.container ~= "" and not noted[sums.container] then
      unknown[sums.container] = true
    end
  end
  local found = homes.find(unknown, facts.runtime_root)
  local target, kind = facts.target, facts.selection and facts.selection.kind
  return function(id)
    if id == "" and kind ~= "all" and kind ~= "cgroup" and target.container ~= json.null then
      id = target.container.id
    elseif id == "" then
      return { container = json.null, pod = json.null }
    end
    local pod = json.null
    if kind == "pod" and not facts.is_segment and target.pod then
      pod = target.pod
    end
    return noted[id] or found[id] or { container = { id = id, name = json.null }, pod = pod }
  end
end

---@param home jitprof.ProcessHome
---@param name string? the process's
---@return any
local function service_of(home, name)
  if home.pod ~= json.null then
    return workload.name(home.pod.name)
  elseif home.container ~= json.null and home.container.name ~= json.null then
    return home.container.name
  end
  return name or json.null
end

---@param facts table
---@param sums jitprof.ProcessSums
---@return any
local function main_of(facts, sums)
  local pid = not sums.pids[2] and sums.pids[1]
  local noted = facts.mains and facts.mains[tostring(pid)]
  if not noted and pid == facts.target.pid then
    return facts.target.main or json.null
  end
  return noted or json.null
end

---@class jitprof.ProcessSums
---@field pids integer[]
---@field name string?
---@field container string
---@field runtime string? of the program that it ran last
---@field runtimes string[]
---@field samples integer
---@field weight integer
---@field named integer
---@field rooted integer

---@param capture_folder jitprof.Folder
---@param target table
---@param stacks jitprof.native.Profile
---@return jitprof.ProcessSums[] heaviest first
local function sum_by_process(capture_folder, target, stacks)
  local rows, by_pid, list = {}, {}, {}
  local log = segments.read(capture_folder, "processes")
  for pid, id, runtimes, program in log:gmatch "(%d+),(%x*),(.-),(.-)\n" do
    local row = rows[tonumber(pid)] or { runtimes = json.array() }
    -- An exec can change the runtime: a container's first process begins as runc, a Go program.
    local has_kept_it = row.runtime and (" " .. runtimes):find(" " .. row.runtime .. " ", 1, true)
    if not has_kept_it and (runtimes ~= "" or program ~= "" and program ~= row.name) then
      row.runtime = runtimes:match "%S+"
    end
    row.container, row.name = id, program ~= "" and program or nil
    rows[tonumber(pid)] = row
    for name in runtimes:gmatch "%S+" do
      if not (" " .. table.concat(row.runtimes, " ") .. " "):find(" " .. name .. " ", 1, true) then
        table.insert(row.runtimes, name)
      end
    end
  end
  -- A capture that an earlier release left unsealed has no such log.
  if log == "" and math.type(target.pid) then
    local runtimes = json.array { target.runtime ~= "native" and target.runtime or nil }
    rows[target.pid] =
      { container = "", name = target.name, runtime = runtimes[1], runtimes = runtimes }
  end
  for _, thread in ipairs(stacks:threads()) do
    local sums = by_pid[thread.pid]
    if not sums then
      sums = rows[thread.pid] or { container = "", runtimes = json.array() }
      sums.pids, sums.samples, sums.weight, sums.named, sums.rooted = { thread.pid }, 0, 0, 0, 0
      by_pid[thread.pid] = sums
      table.insert(list, sums)
    end
    sums.name = sums.name or thread.name
    sums.samples, sums.weight = sums.samples + thread.total.count, sums.weight + thread.total.weight
    sums.named, sums.rooted = sums.named + thread.named.weight, sums.rooted + thread.rooted.weight
  end
  table.sort(list, function(a, b)
    return a.weight > b.weight or a.weight == b.weight and a.pids[1] < b.pids[1]
  end)
  return list
end

---@param list jitprof.ProcessSums[]
---@return jitprof.ProcessSums[]
local function merge_lightest(list)
  local kept, others = table.move(list, 1, math.min(#list, MOST_LISTED), 1, {}), {}
  for index = MOST_LISTED + 1, #list do
    local sums = list[index]
    local merged = others[sums.container]
    if merged then
      table.insert(merged.pids, sums.pids[1])
      merged.name, merged.runtime, merged.runtimes = "[other processes]", nil, json.array()
      for _, key in ipairs { "samples", "weight", "named", "rooted" } do
        merged[key] = merged[key] + sums[key]
      end
    else
      others[sums.container] = sums
      table.insert(kept, sums)
    end
  end
  return kept
end

---@param capture_folder jitprof.Folder
---@param facts table
---@param stacks jitprof.native.Profile
---@return table[] heaviest first
function processes.describe(capture_folder, facts, stacks)
  local list = merge_lightest(sum_by_process(capture_folder, facts.target, stacks))
  local described, home_of = json.array(), home_finder(facts, list)
  local all = math.max(stacks:totals().all.weight, 1)
  for index, sums in ipairs(list) do
    local home, weight = home_of(sums.container), math.max(sums.weight, 1)
    described[index] = {
      pid = sums.pids[2] and json.null or sums.pids[1],
      pids = sums.pids[2] and sums.pids or nil,
      name = sums.name,
      main = main_of(facts, sums),
      runtime = sums.runtime or "native",
      runtimes = sums.runtimes,
      container = home.container,
      pod = home.pod,
      service = service_of(home, sums.name),
      samples = sums.samples,
      share = units.rounded(sums.weight / all),
      coverage = {
        named = units.rounded(sums.named / weight),
        rooted = units.rounded(sums.rooted / weight),
      },
    }
  end
  return described
end

return processes
