-- The manifest's `processes`: what each sampled process runs, where, and how well it is covered.
local container = require "jitprof.container"
local json = require "jitprof.json"
local segments = require "jitprof.capture.segments"
local units = require "jitprof.units"

local processes = {}

-- Further ones are merged, by container, so that a build's compilers do not swell the manifest.
local MOST_LISTED = 1000

---@class jitprof.ProcessHome
---@field container table
---@field pod table

---@param home jitprof.Container
---@return jitprof.ProcessHome
function processes.describe_home(home)
  return {
    container = { id = home.id, name = home.name or json.null },
    pod = home.pod and { namespace = home.pod.namespace or json.null, name = home.pod.name }
      or json.null,
  }
end

---A container that began during the capture is looked for now. Of one that has gone again, only the
---id is known, and the pod if that is what was sampled.
---@param facts table
---@return fun(id: string): jitprof.ProcessHome
local function home_finder(facts)
  local homes, has_looked = facts.homes or {}, false
  local target, kind = facts.target, facts.selection and facts.selection.kind
  return function(id)
    if id == "" and kind ~= "all" and kind ~= "cgroup" and target.container ~= json.null then
      id = target.container.id
    elseif id == "" then
      return { container = json.null, pod = json.null }
    end
    if not homes[id] and not has_looked then
      has_looked = true
      for _, each in ipairs((container.all { runtime_root = facts.runtime_root })) do
        homes[each.id] = homes[each.id] or processes.describe_home(each)
      end
    end
    local pod = kind == "pod" and target.pod or json.null
    return homes[id] or { container = { id = id, name = json.null }, pod = pod }
  end
end

---@class jitprof.ProcessSums
---@field pids integer[]
---@field name string?
---@field container string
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
    rows[tonumber(pid)], row.container, row.name = row, id, program ~= "" and program or nil
    for name in runtimes:gmatch "%S+" do
      if not (" " .. table.concat(row.runtimes, " ") .. " "):find(" " .. name .. " ", 1, true) then
        table.insert(row.runtimes, name)
      end
    end
  end
  -- A capture that an earlier release left unsealed has no such log.
  if log == "" and math.type(target.pid) then
    local runtimes = json.array { target.runtime ~= "native" and target.runtime or nil }
    rows[target.pid] = { container = "", name = target.name, runtimes = runtimes }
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
      merged.name, merged.runtimes = "[other processes]", json.array()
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
  local described, home_of = json.array(), home_finder(facts)
  local all = math.max(stacks:totals().all.weight, 1)
  for index, sums in ipairs(merge_lightest(sum_by_process(capture_folder, facts.target, stacks))) do
    local home, weight = home_of(sums.container), math.max(sums.weight, 1)
    described[index] = {
      pid = sums.pids[2] and json.null or sums.pids[1],
      pids = sums.pids[2] and sums.pids or nil,
      name = sums.name,
      runtime = sums.runtimes[1] or "native",
      runtimes = sums.runtimes,
      container = home.container,
      pod = home.pod,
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
