-- What can be profiled on this node.
local cgroup = require "jitprof.cgroup"
local container = require "jitprof.container"
local errors = require "jitprof.errors"
local preflight = require "jitprof.capture.preflight"
local recipe = require "jitprof.recipe"
local search = require "jitprof.target.search"
local task = require "jitprof.task"

local candidates = {}

local WATCH_SECONDS = 0.5
local PROBE_RING_MEMORY = 1 << 30

---@class jitprof.Candidate
---@field process jitprof.Target
---@field recipe string the recipe for its runtime, or the site recipe that `auto` picks
---@field runtime string?
---@field version string? of the runtime
---@field cores number its use of CPU just now
---@field cpu_limit number? in cores
---@field throttled number? the share of recent CPU periods in which it was throttled
---@field refusals jitprof.Error[] empty if it is ready to profile
---@field warnings jitprof.Error[]

---@param process jitprof.Process
---@return number
local function cpu_seconds(process)
  local cpu = process:cpu()
  return cpu and cpu.user + cpu.system or 0
end

---@param processes jitprof.Target[]
---@return table<jitprof.Target, {time: integer, seconds: number, limit: jitprof.CgroupCpu}>
local function read_counters(processes)
  local counters, by_membership = {}, {}
  for _, process in ipairs(processes) do
    local membership = process:read "cgroup" or ""
    by_membership[membership] = by_membership[membership] or cgroup.of(process):cpu()
    counters[process] =
      { time = task.now(), seconds = cpu_seconds(process), limit = by_membership[membership] }
  end
  return counters
end

---@param before jitprof.CgroupCpu
---@param after jitprof.CgroupCpu
---@return number?
local function throttled_share(before, after)
  if before.periods and after.periods then
    return (after.throttled_periods - before.throttled_periods)
      / math.max(after.periods - before.periods, 1)
  end
end

---@param row jitprof.Candidate
---@param auto_file jitprof.RecipeFile
---@param auto jitprof.Recipe
local function examine(row, auto_file, auto)
  local file, definition, options = recipe.choose(auto_file, auto, row.process)
  row.recipe, row.runtime = file.name, recipe.runtime_of(definition, row.process)
  if file.name == "auto" and row.runtime ~= "other" then
    row.recipe = row.runtime or file.name
  end
  row.version = definition.version and definition.version(row.process)
  local plan = {
    target = row.process,
    recipe = definition,
    options = options,
    event = "cpu-clock",
    scope = "auto",
    ring_memory = PROBE_RING_MEMORY,
  }
  row.refusals, row.warnings =
    preflight.findings(preflight.run(plan --[[@as jitprof.Plan]], "target"))
end

---Managed runtimes, each container's main process and whatever uses CPU, busiest first. It takes
---half a second, to measure CPU use.
---@param options {all: boolean?, runtime_root: string?}? `all` lists every process
---@return jitprof.Candidate[]
function candidates.list(options)
  options = options or {}
  local processes = search.processes((container.all(options)))
  local before = read_counters(processes)
  local left = task.countdown(WATCH_SECONDS)

  local auto_file = recipe.find "auto"
  local auto, notable = recipe.load(auto_file), {}
  for _, process in ipairs(search.matching(processes, auto.matches)) do
    notable[process] = true
  end
  for _, process in ipairs(search.matching(processes)) do
    notable[process] = notable[process] or process.container ~= nil
  end
  task.sleep(math.max(left(), 0))

  local after, rows = read_counters(processes), {}
  for _, process in ipairs(processes) do
    local first, last = before[process], after[process]
    local row = {
      process = process,
      cores = math.max(last.seconds - first.seconds, 0) / ((last.time - first.time) / 1e9),
      cpu_limit = last.limit.limit,
      throttled = throttled_share(first.limit, last.limit),
    }
    if options.all or notable[process] or row.cores > 0 then
      local examined, problem = errors.try(examine, row, auto_file, auto)
      if process:running() then
        if not examined then
          error(problem, 0)
        end
        table.insert(rows, row)
      end
    end
  end
  table.sort(rows, function(a, b)
    return a.cores > b.cores or a.cores == b.cores and a.process.pid < b.process.pid
  end)
  return rows
end

return candidates
