-- Whether a capture would work. Nothing here changes or signals the target.
local allocations = require "jitprof.capture.allocations"
local disk = require "jitprof.base.disk"
local errors = require "jitprof.errors"
local folder = require "jitprof.capture.folder"
local fs = require "jitprof.fs"
local node = require "jitprof.node"
local perf_access = require "jitprof.capture.perf_access"
local process = require "jitprof.process"
local recorder = require "jitprof.native.recorder"
local runtime = require "jitprof.runtime"
local scope = require "jitprof.capture.scope"
local shell_words = require "jitprof.base.shell_words"
local system = require "jitprof.system"
local units = require "jitprof.units"

local preflight = {}

local SHORTEST_ID = 12
local SPARE_DESCRIPTORS = 256
local COMFORTABLE_RING = 1 << 20 -- 16 stack copies
local BYTES_PER_SAMPLE = 600 -- a Java stack of 65 frames
local BYTES_BESIDES_SAMPLES = 1 << 20

---@class jitprof.Checked
---@field name string what was checked
---@field detail string? what was found, when all is well
---@field refusal jitprof.Error?
---@field warnings jitprof.Error[]

---A check refuses by raising. It returns what it found, and any warnings.
---@alias jitprof.Check fun(plan: jitprof.Plan, known: table): string?, jitprof.Error[]?

---@param name string as /proc/PID/limits has it
---@return number
local function own_limit(name)
  return tonumber((process.self():read "limits" or ""):match(name .. " +(%d+)")) or math.huge
end

---@param plan jitprof.Plan
---@param copies_stacks boolean
local function probe(plan, copies_stacks)
  local threads = plan.target:directory():match "%d+$"
  local cgroups <close> = scope.open_cgroups(plan, { plan.target }, true)
  return recorder.probe {
    event = plan.event,
    copies_stacks = copies_stacks,
    ring_memory = plan.ring_memory,
    pids = { tonumber(threads) },
    cgroups = cgroups,
    whole_node = scope.is_whole_node(plan),
  }
end

---@type jitprof.Check
local function check_perf_event(plan, known)
  local granted, problem = probe(plan, false)
  if errors.is(problem, "event-unavailable") and plan.event:find "cycles$" then
    -- Fall back to the CPU clock, which shows where CPU time goes just as cycles do.
    plan.event = "cpu-clock"
    local message = "cpu-clock is sampled instead: " .. problem.message
    plan.replaced_event = errors.new("event-replaced", message, perf_access.HOW_TO_ALLOW_PMU)
    granted, problem = probe(plan, false)
  end
  if not granted then
    return perf_access.refuse(problem, plan)
  end
  known.granted = granted
  local found = ("%s, by %s (perf_event_paranoid %s)"):format(
    plan.event,
    granted.per_thread and "thread" or "cgroup",
    perf_access.setting "perf_event_paranoid"
  )
  local warnings = { plan.replaced_event }
  if not granted.samples_kernel then
    local remedy = perf_access.how_to_get "CAP_PERFMON"
    table.insert(warnings, errors.new("user-only", "only user time can be sampled", remedy))
  end
  return found, warnings
end

---Tries the BPF copier, but only for `check` or with --copier bpf, because loading it takes time.
---@type jitprof.Check
local function check_copier(plan, known)
  if not known.granted or not (known.is_thorough or plan.copier == "bpf") then
    return nil
  elseif plan.copier == "perf" then
    return "by perf"
  end
  local granted, failure = probe(plan, true)
  if not granted then
    return perf_access.refuse(failure, plan)
  elseif not granted.copier_problem then
    return "by BPF"
  end
  local cause = granted.copier_problem:match "[^\n]*"
  if plan.copier == "bpf" then
    local remedy = "leave out --copier"
    if not (perf_access.has "CAP_SYS_ADMIN" or perf_access.has "CAP_BPF") then
      remedy = remedy .. ", or " .. perf_access.how_to_get "CAP_BPF and CAP_PERFMON"
    end
    errors.refuse("bpf-unavailable", "BPF cannot copy the stacks: " .. cause, remedy)
  end
  return ("by perf, up to 64 KiB (%s)"):format(cause)
end

---@type jitprof.Check
local function check_target(plan)
  local root <close>, problem = errors.attempt(plan.target.root, plan.target)
  if root then
    return "its files and memory can be read"
  elseif errors.is(problem, "ESRCH") then
    errors.refuse(
      "no-such-process",
      ("process %d has ended"):format(plan.target.pid),
      "start it again"
    )
  end
  local message = ("the files of process %d cannot be read, so nothing could be named"):format(
    plan.target.pid
  )
  errors.refuse("target-unreadable", message, perf_access.how_to_get "CAP_SYS_PTRACE")
end

---@type jitprof.Check
local function check_runtime(plan)
  if plan.child then
    return nil
  end
  local names = {}
  for _, each in ipairs(runtime.of(plan.target)) do
    local version = each.version and each.version(plan.target)
    table.insert(names, each.name .. (version and " " .. version or ""))
  end
  return names[1] and table.concat(names, ", ")
end

---@type jitprof.Check
local function check_locked_memory(_, known)
  if not known.granted then
    return nil
  elseif perf_access.has "CAP_IPC_LOCK" then
    return "not limited"
  end
  local cpus = system.cpu_count()
  local allowed = (perf_access.setting "perf_event_mlock_kb" or 0) * 1024 * cpus
    + own_limit "Max locked memory"
  if allowed >= cpus * COMFORTABLE_RING then
    return allowed < math.huge and units.format_size(allowed) or "not limited"
  end
  local form = "only %s can be locked for the ring buffers of %d CPUs, so samples may be lost"
  local message = form:format(units.format_size(allowed), cpus)
  return nil, { errors.new("locked-memory", message, perf_access.how_to_lock_more()) }
end

---@type jitprof.Check
local function check_descriptors(plan, known)
  if not known.granted then
    return nil
  end
  local threads = 1
  if known.granted.per_thread then
    threads = (plan.target:stat() or {}).threads or 1
  end
  local needed, limit =
    (threads + 1) * system.cpu_count() + SPARE_DESCRIPTORS, own_limit "Max open files"
  if needed > limit then
    local message = ("sampling needs %d descriptors, and the limit is %d"):format(needed, limit)
    local remedy = "raise `ulimit -Hn`"
    if threads > 1 then
      remedy = "run as root with --scope cgroup, or raise `ulimit -Hn`"
    end
    errors.refuse("too-few-descriptors", message, remedy)
  end
  return ("%d needed"):format(needed)
end

---@type jitprof.Check
local function check_kernel_symbols(_, known)
  if not (known.granted and known.granted.samples_kernel) then
    return nil
  end
  -- The first few hundred lines can be per-CPU symbols, which are at 0 anyway.
  local symbols <close> = fs.open "/proc/kallsyms"
  for _ = 1, symbols and 64 or 0 do
    local address = (assert(symbols):read(4096) or ""):match "\n(%x+) [Tt] "
    if address and address:find "[^0]" then
      return "readable"
    elseif address then
      break
    end
  end
  local remedy = perf_access.how_to_see_kernel_symbols(perf_access.setting "kptr_restrict")
  local message =
    "kernel frames will have no names, as /proc/kallsyms hides its addresses from jitprof"
  return nil, { errors.new("kernel-symbols-hidden", message, remedy) }
end

---The nearest folder that exists on the way to the bundle.
---@param path string
---@return string
local function existing_parent(path)
  repeat
    local top = path:find "^/" and "/" or "."
    path = path:match "^(.+)/[^/]+/*$" or top
  until fs.stat(path)
  return path
end

---@type jitprof.Check
local function check_disk(plan)
  local place = existing_parent(plan.output)
  local cores = math.min((plan.target:stat() or {}).threads or 1, system.cpu_count())
  local expected = BYTES_BESIDES_SAMPLES
    + (plan.keep_last or plan.duration or 0) * plan.frequency * cores * BYTES_PER_SAMPLE
  local floor, free = disk.floor(fs.stat(plan.output) and plan.output or place)
  local found = ("%s free in %s, for a bundle of up to about %s"):format(
    units.format_size(free),
    place,
    units.format_size(expected)
  )
  if plan.min_free and free < plan.min_free then
    errors.refuse(
      "disk-full",
      "only " .. found,
      "lower --min-free, or give -o a place with more free space"
    )
  elseif free < BYTES_BESIDES_SAMPLES then
    errors.refuse("disk-full", "only " .. found, "give -o a place with more room")
  end
  local kept_free = plan.min_free or floor
  if free - kept_free < expected then
    local message = ("only %s, and %s must stay free"):format(found, units.format_size(kept_free))
    local remedy = "shorten -d, lower -F, or give -o a place with more free space"
    return found, { errors.new("disk-tight", message, remedy) }
  end
  return found, {}
end

---@type jitprof.Check
local function check_leftovers(plan)
  local place, warnings = existing_parent(plan.output), {}
  for _, name in ipairs(fs.list(place) or {}) do
    local path = place .. "/" .. name
    if name:find "^jitprof%-" and folder.is_abandoned(path) then
      local message = node.outside(path)
        .. " is a capture that was cut off, and its cleanup may be unfinished"
      table.insert(
        warnings,
        errors.new("leftover-capture", message, "jitprof recover " .. shell_words.quote(path))
      )
    end
  end
  for _, each in ipairs(runtime.all()) do
    warnings[#warnings + 1] = each.leftover and each.leftover(plan.target)
  end
  return "none", warnings
end

---@param expected string
---@param names string[] that it may equal
---@param ids string[] that it may begin, with enough digits
---@return boolean
local function is_one_of(expected, names, ids)
  local digits = expected:lower():gsub("^.*sha256:", "")
  for _, id in pairs(ids) do
    if #digits >= SHORTEST_ID and id:gsub("^sha256:", ""):sub(1, #digits) == digits then
      return true
    end
  end
  for _, name in pairs(names) do
    if name == expected then
      return true
    end
  end
  return false
end

---@type jitprof.Check
local function check_expectations(plan)
  local container = plan.target.container or {}
  local function expect(what, expected, names, ids)
    if expected and not is_one_of(expected, names, ids) then
      local actual = names[1] or ids[1] or "not known"
      local message = ("the target's %s is %s, not %s"):format(what, actual, expected)
      errors.refuse("unexpected-" .. what, message, "find the right target with `jitprof ps`")
    end
  end
  expect("container", plan.expect_container, { container.name }, { container.id })
  expect(
    "image",
    plan.expect_image,
    { container.image },
    { container.image_id, container.image_digest }
  )
  return (plan.expect_container or plan.expect_image) and "as expected" or nil
end

---@type jitprof.Check
local function check_recipe(plan)
  if plan.child or not plan.recipe.check then
    return "needs nothing more"
  end
  local warnings = plan.recipe.check(plan.target, plan.options)
  return "has what it needs", type(warnings) == "table" and warnings or nil
end

---@type jitprof.Check
local function check_probes(plan, known)
  local settings = known.granted and plan.recipe.sampling and plan.recipe.sampling(plan.options)
  if settings and settings.allocations then
    return allocations.check(plan, known.is_thorough)
  end
end

---@type {[1]: string, [2]: jitprof.Check, of_target: boolean?, of_node: boolean?}[]
local CHECKS = {
  { "perf_event", check_perf_event, of_target = true, of_node = true },
  { "target", check_target, of_target = true },
  { "runtime", check_runtime },
  { "stack copies", check_copier, of_node = true },
  { "identity", check_expectations },
  { "locked memory", check_locked_memory, of_node = true },
  { "descriptors", check_descriptors, of_target = true },
  { "kernel symbols", check_kernel_symbols, of_node = true },
  { "disk", check_disk },
  { "leftovers", check_leftovers },
  { "recipe", check_recipe, of_target = true },
  { "probes", check_probes, of_target = true },
}

---Whether BPF would copy the stacks. Where it is demanded, the checks have tried it already.
---@param plan jitprof.Plan
---@return boolean
function preflight.has_copier(plan)
  if plan.copier == "bpf" or plan.copier == "perf" then
    return plan.copier == "bpf"
  end
  local granted = probe(plan, true)
  return granted ~= nil and not granted.copier_problem
end

---Runs the checks. One that depends on an earlier check is left out if that check has failed.
---@param plan jitprof.Plan
---@param extent "target"|"node"|"all"? "target" runs only the checks that depend on the process,
---"node" only those of the machine, and "all" adds the slow ones that a capture skips
---@return jitprof.Checked[]
function preflight.run(plan, extent)
  local results, known, refused = {}, { is_thorough = extent == "all" }, false
  for _, check in ipairs(CHECKS) do
    local is_asked = (check.of_target or extent ~= "target") and (check.of_node or extent ~= "node")
    if is_asked and not (refused and check[2] == check_recipe) then
      local passed, detail, warnings = errors.try(check[2], plan, known)
      if not passed and not (errors.is(detail) and detail.status == errors.REFUSED) then
        error(detail, 0)
      end
      if not passed and check[2] == check_target then
        refused = true
      end
      if detail or warnings then
        table.insert(results, {
          name = check[1],
          detail = passed and detail or nil,
          refusal = not passed and detail or nil,
          warnings = warnings or {},
        })
      end
    end
  end
  return results
end

---@param results jitprof.Checked[]
---@return jitprof.Error[] refusals
---@return jitprof.Error[] warnings
function preflight.findings(results)
  local refusals, warnings = {}, {}
  for _, result in ipairs(results) do
    refusals[#refusals + 1] = result.refusal
    table.move(result.warnings, 1, #result.warnings, #warnings + 1, warnings)
  end
  return refusals, warnings
end

return preflight
