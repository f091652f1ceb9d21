-- Judges a capture by its own figures. docs/troubleshooting.md lists these thresholds.
local field = require "jitprof.report.field"
local json = require "jitprof.json"
local kinds = require "jitprof.bundle.kinds"
local perf_access = require "jitprof.capture.perf_access"
local runtime = require "jitprof.runtime"
local units = require "jitprof.units"

local verdict = {}

local percent = units.percent

verdict.COARSE_SAMPLES = 400

local FEW_SAMPLES = 100
local ENOUGH_SAMPLES = 1000
local SHORT_TURN = 0.001 -- seconds on a CPU between waits
local LEAST_WITH_WAKEUPS = 0.25
local IDLE_CORES = 0.01
local LOST_LIMIT = 0.01
local ACCOUNTED_TOLERANCE = 0.1
local COUNTER_STEP = 0.02 -- seconds: the user and the system counter each tick 100 times a second
local UNSAMPLED_LIMIT = 0.1
local WORTH_A_NOTE = 0.01

---@class jitprof.Judgement
---@field manifest table
---@field facts table
---@field degrade fun(code: string, message: string, remedy: string?)
---@field note fun(code: string, message: string, remedy: string?)

---@param case jitprof.Judgement
local function judge_ending(case)
  local ending, seconds = case.manifest.ending, case.manifest.samples.span_seconds
  if ending == "exec" then
    local message = ("the target became another program after %.1f s of sampling"):format(seconds)
    case.degrade("target-exec", message, "use the recipe auto, which keeps sampling after an exec")
  elseif ending == "output-closed" then
    case.note("interrupted", ("the terminal or pipe was closed after %.1f s"):format(seconds))
  elseif ending == "exit" and not case.facts.launched then
    local message = ("the target exited after %.1f s of sampling"):format(seconds)
    case.degrade("target-exited", message, "capture again once it is back")
  elseif ending == "signal" and not case.manifest.sampling.keep_last_seconds then
    case.note("interrupted", ("a signal ended sampling after %.1f s"):format(seconds))
  end
end

---@param case jitprof.Judgement
local function judge_losses(case)
  local samples = case.manifest.samples
  local slower
  if kinds.of(case.manifest).is_interval then
    slower = "capture while the target makes fewer context switches"
  else
    slower = "-F " .. math.max(1, case.manifest.frequency // 4)
  end
  if samples.lost > 0 then
    -- A context switch makes two records, one as the thread leaves and one as it returns.
    local kept = samples.count + 2 * (case.manifest.sampling.switches or 0)
    local share = samples.lost / (kept + samples.lost)
    local message = ("%d records (%s) were lost in the kernel"):format(samples.lost, percent(share))
    local report = share > LOST_LIMIT and case.degrade or case.note
    if case.facts.rings_hit_lock_limit then
      local cause = ", and the limit on locked memory kept the buffers small"
      report("samples-lost", message .. cause, perf_access.how_to_lock_more() .. "; or " .. slower)
    else
      report("samples-lost", message, slower .. ", or a larger --ring-memory")
    end
  end
  if samples.throttled > 0 then
    local message = ("the kernel paused sampling %d times, as it cost too much"):format(
      samples.throttled
    )
    case.degrade("sampling-throttled", message, slower)
  end
  local uncounted = 1 - (case.facts.counted_share or 1)
  -- A thread's events are enabled one by one, which alone makes a few percent of a short capture.
  if uncounted > UNSAMPLED_LIMIT then
    local message = "%s was not sampled for %s of the time, as other tools use the PMU too"
    message = message:format(case.manifest.event, percent(uncounted))
    case.degrade("counter-shared", message, "stop them, or leave out --event")
  end
end

---@param case jitprof.Judgement
local function note_few_samples(case)
  local samples = case.manifest.samples
  local count = math.max(samples.count, 1)
  -- The 95% interval of a share is widest at one half.
  local margin = math.min(1.96 * math.sqrt(0.25 / count) * 100, 100)
  local factor = ENOUGH_SAMPLES / count
  local remedy = ("-d %d"):format(math.ceil(math.max(samples.span_seconds, 0.1) * factor))
  local frequency = math.ceil(case.manifest.frequency * factor)
  if frequency < 10000 and case.manifest.kind ~= "alloc" then
    remedy = remedy .. " or -F " .. frequency
  end
  case.note(
    "few-samples",
    ("with %d samples, a share may be off by %.0f points"):format(samples.count, margin),
    ("%s gives about %d"):format(remedy, ENOUGH_SAMPLES)
  )
end

---@param case jitprof.Judgement
local function judge_identity(case)
  local identity = case.manifest.identity
  -- judge_ending has already reported an exit or an exec.
  if
    identity.unchanged ~= false
    or case.manifest.ending == "exit"
    or case.manifest.ending == "exec"
  then
    return
  end
  local message = "the target changed during the capture: " .. table.concat(identity.changed, ", ")
  case.degrade("identity-changed", message, "see `identity` in the manifest, and capture again")
end

---@param case jitprof.Judgement
local function note_throttling(case)
  local cpu = case.manifest.cpu
  if cpu.throttled_share ~= json.null and cpu.throttled_share >= WORTH_A_NOTE then
    local message = "the target ran into its %s in %s of periods"
    if case.manifest.kind ~= "wall" then
      message = message .. "; throttled time yields no samples"
    end
    local limit
    if cpu.limit_cores == json.null then
      limit = "CPU limit"
    else
      limit = ("limit of %g cores"):format(cpu.limit_cores)
    end
    case.note(
      "cpu-throttled",
      message:format(limit, percent(cpu.throttled_share)),
      "raise its CPU limit, if it should be faster"
    )
  end
end

---@param case jitprof.Judgement
---@return boolean
local function has_busy_bystanders(case)
  local others = case.facts.bystanders
  -- Less than this is within the counters' own error, or means that all of them were idle.
  local least = math.max(2 * COUNTER_STEP, IDLE_CORES * case.manifest.samples.span_seconds)
  return others ~= nil and others.share > UNSAMPLED_LIMIT and others.seconds > least
end

---@param case jitprof.Judgement
local function judge_amount(case)
  local cpu, count = case.manifest.cpu, case.manifest.samples.count
  -- Do not call the target idle in a profile of waits, or if its unsampled processes were busy.
  if kinds.of(case.manifest).is_interval or has_busy_bystanders(case) then
    return note_throttling(case)
  elseif cpu.cores ~= json.null and cpu.cores < IDLE_CORES then
    local message = ("the target was idle: it used %.2f s of CPU in %.1f s"):format(
      cpu.user_seconds + cpu.system_seconds,
      cpu.seconds
    )
    case.note("idle", message, "capture while it is under load")
  elseif count < verdict.COARSE_SAMPLES then
    note_few_samples(case)
  end
  note_throttling(case)
end

---@param case jitprof.Judgement
local function judge_cpus(case)
  local cpus, accounted = case.facts.unsampled_cpus, case.manifest.cpu.accounted
  if not cpus then
    return
  end
  local message = ("%s %s came online during the capture; what ran there was not sampled"):format(
    cpus[2] and "CPUs" or "CPU",
    table.concat(cpus, ", ")
  )
  local missed_little = accounted ~= json.null and accounted >= 1 - ACCOUNTED_TOLERANCE
  local report = missed_little and case.note or case.degrade
  report("cpu-came-online", message, "capture again")
end

---@param case jitprof.Judgement
---@return boolean
local function is_explained_by_losses(case)
  local samples = case.manifest.samples
  local with_lost = case.manifest.cpu.accounted * (1 + samples.lost / math.max(samples.count, 1))
  return samples.lost > LOST_LIMIT * (samples.count + samples.lost)
    and with_lost >= 1 - ACCOUNTED_TOLERANCE
end

---Compares the samples with the CPU time that the kernel counted, to catch silent failures.
---@param case jitprof.Judgement
local function judge_accounting(case)
  local cpu, sampling = case.manifest.cpu, case.manifest.sampling
  if cpu.accounted == json.null then
    return
  end
  local seconds = cpu.user_seconds + (sampling.modes[2] and cpu.system_seconds or 0)
  local tolerance = ACCOUNTED_TOLERANCE + COUNTER_STEP / seconds
  if
    seconds * case.manifest.frequency >= FEW_SAMPLES and math.abs(cpu.accounted - 1) > tolerance
  then
    local message = ("the samples account for %s of the target's CPU time"):format(
      percent(cpu.accounted)
    )
    -- Another reason has the cause and the remedy.
    if cpu.accounted < 1 and (case.facts.unsampled_cpus or is_explained_by_losses(case)) then
      return case.degrade("cpu-unaccounted", message)
    end
    local remedy = "capture again, with a longer -d"
    if sampling.scope == "threads" then
      remedy = "as root, --scope cgroup, which sees short-lived threads"
    end
    -- The mean time on a CPU between waits. It is known only for the threads that lasted to the
    -- end, so it counts only if they used nearly all of the time.
    local turns = case.facts.turns
    local turn
    if turns and turns.seconds > seconds * (1 - ACCOUNTED_TOLERANCE) then
      turn = turns.seconds / turns.count
    end
    local is_plausible = cpu.accounted < 1 and cpu.accounted > LEAST_WITH_WAKEUPS
    if is_plausible and turn and turn < SHORT_TURN and case.manifest.samples.lost == 0 then
      local cause = ": its threads wake up often and run for %.0f µs at a time, and the kernel's "
        .. "work of waking them is counted but not sampled; nothing was lost"
      return case.note("frequent-wakeups", message .. cause:format(turn * 1e6))
    end
    case.degrade("cpu-unaccounted", message, remedy)
  end
end

---@param case jitprof.Judgement
local function judge_bystanders(case)
  if not has_busy_bystanders(case) then
    return
  end
  local others = case.facts.bystanders --[[@as jitprof.Bystanders]]
  local message = "%s of the CPU time was used by %s, which were not sampled"
  local whose, remedy = "the target's descendants", "--children"
  if others.pid then
    whose = ("%s and other processes beside the target"):format(others.name)
    remedy = ("jitprof run auto --pid %d --children"):format(others.pid)
  end
  case.degrade("processes-unsampled", message:format(percent(others.share), whose), remedy)
end

---@param case jitprof.Judgement
local function note_unseen_waits(case)
  if not kinds.of(case.manifest).is_interval then
    return
  end
  local target, present = case.manifest.target, {}
  for _, each in ipairs { target, table.unpack(case.manifest.processes or {}) } do
    present[each.runtime or "native"] = true
  end
  for _, each in ipairs(runtime.all()) do
    local version
    if target.runtime == each.name then
      version = field(target, "string", "runtime_version")
    end
    local who = present[each.name] and each.unseen_waits and each.unseen_waits(version)
    if who then
      case.note("waits-unseen", who .. " blocks no thread, so its waits are not seen")
    end
  end
end

---A lock profile cannot tell whether a wait with no stack belongs in it.
---@param case jitprof.Judgement
local function judge_unread_waits(case)
  local samples = case.manifest.samples
  local unread = samples.unread_seconds or 0
  if unread <= WORTH_A_NOTE * samples.span_seconds then
    return
  end
  local message = "%.3f s of waits have no stack, so they are left out but may be for locks"
  local is_much = unread > UNSAMPLED_LIMIT * math.max(samples.blocked_seconds, samples.span_seconds)
  local report = is_much and case.degrade or case.note
  report(
    "waits-without-stack",
    message:format(unread),
    "jitprof run wall, which shows their threads"
  )
end

---Samples miss the kernel's share of the time where only user time may be sampled.
---@param case jitprof.Judgement
local function judge_modes(case)
  local cpu = case.manifest.cpu
  if case.manifest.sampling.modes[2] then
    return
  end
  local message, report = "only user time was sampled; time in the kernel is left out", case.note
  if cpu.system_seconds ~= json.null and cpu.system_seconds > 2 * COUNTER_STEP then
    local share = cpu.system_seconds / (cpu.user_seconds + cpu.system_seconds)
    message = ("%s, which is %s of the CPU time"):format(message, percent(share))
    report = share > UNSAMPLED_LIMIT and case.degrade or case.note
  end
  report("user-only", message, perf_access.how_to_get "CAP_PERFMON")
end

---Appends to `reasons` and `notes` what the manifest's figures show.
---@param manifest table
---@param facts table
---@param reasons table[]
---@param notes table[]
function verdict.add_findings(manifest, facts, reasons, notes)
  ---@param list table[]
  local function appender(list)
    return function(code, message, remedy)
      table.insert(list, { code = code, message = message, remedy = remedy })
    end
  end
  local case =
    { manifest = manifest, facts = facts, degrade = appender(reasons), note = appender(notes) }
  if manifest.time == json.null then
    if #reasons == 0 then
      case.degrade(
        "nothing-sampled",
        "the recipe ended without sampling",
        "call capture:sample() in its `run`"
      )
    end
    return
  end
  for _, judge in ipairs {
    judge_ending,
    judge_identity,
    judge_losses,
    judge_cpus,
    judge_amount,
    judge_modes,
    judge_accounting,
    judge_bystanders,
    judge_unread_waits,
    note_unseen_waits,
  } do
    judge(case)
  end
end

---@param word any a manifest's verdict
---@param strict boolean
---@return integer
function verdict.exit_status(word, strict)
  if word == "failed" then
    return 1
  elseif strict and word == "degraded" then
    return 4
  end
  return 0
end

return verdict
