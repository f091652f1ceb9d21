-- Turns the kernel's refusal to sample into its cause and the smallest remedy.
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local process = require "jitprof.process"
local system = require "jitprof.system"

local perf_access = {}

perf_access.HOW_TO_ALLOW_PMU = "lower that setting yourself with sysctl, or leave out --event"

local CAPABILITIES = { CAP_IPC_LOCK = 14, CAP_SYS_ADMIN = 21, CAP_PERFMON = 38, CAP_BPF = 39 }

---A number under /proc/sys/kernel.
---@param name string
---@return integer?
function perf_access.setting(name)
  return math.tointeger(tonumber((fs.read("/proc/sys/kernel/" .. name) or ""):match "%-?%d+"))
end

---@param name string
---@return string?
local function own_status(name)
  return (process.self():read "status" or ""):match("\n" .. name .. ":%s*(%x+)")
end

---@param capability string
---@return boolean
function perf_access.has(capability)
  return tonumber(own_status "CapEff" or "0", 16) >> CAPABILITIES[capability] & 1 == 1
end

---Names CAP_SYS_ADMIN instead where the finer capabilities would not work. CAP_PERFMON and CAP_BPF
---came with Linux 5.8, and a perf_event_paranoid above 2 ignores CAP_PERFMON.
---@param capabilities string
---@return string
local function as_this_kernel_has_them(capabilities)
  local is_old = (perf_access.setting "cap_last_cap" or math.huge) < CAPABILITIES.CAP_BPF
  if is_old or (perf_access.setting "perf_event_paranoid" or 2) > 2 then
    return (capabilities:gsub("CAP_BPF and ", ""):gsub("CAP_PERFMON", "CAP_SYS_ADMIN"))
  end
  return capabilities
end

---@param capability string one, or several joined by "and"
---@return string
function perf_access.how_to_get(capability)
  capability = as_this_kernel_has_them(capability)
  if system.uid() == 0 then
    return "give jitprof's container " .. capability
  end
  return "run jitprof as root, or with " .. capability
end

local has, get = perf_access.has, perf_access.how_to_get

---@return string
function perf_access.how_to_lock_more()
  return get "CAP_IPC_LOCK" .. ", or raise `ulimit -l`"
end

---@param kptr_restrict integer?
---@return string
function perf_access.how_to_see_kernel_symbols(kptr_restrict)
  if kptr_restrict == 2 then
    return "kernel.kptr_restrict is 2, which hides them even from root; at 1, root sees them"
  end
  return get "CAP_SYSLOG"
end

---Refuses if the kernel is locked down so far that it hides its own workings, even from root.
---@param code string
---@param hidden string what that keeps from us
---@param instead string
function perf_access.refuse_if_locked_down(code, hidden, instead)
  if (fs.read "/sys/kernel/security/lockdown" or ""):find "%[confidentiality%]" then
    errors.refuse(
      code,
      "the kernel is in lockdown (confidentiality), which forbids " .. hidden,
      instead .. ", or boot the node with lockdown=integrity"
    )
  end
end

---@param target jitprof.Process
---@return string cause
---@return string remedy
local function why_denied(target)
  local paranoid = perf_access.setting "perf_event_paranoid" or 2
  if paranoid > 2 and not has "CAP_SYS_ADMIN" then
    local even = has "CAP_PERFMON" and ", at which CAP_PERFMON is not enough" or ""
    return ("kernel.perf_event_paranoid is %d%s"):format(paranoid, even), get "CAP_SYS_ADMIN"
  elseif not has "CAP_SYS_ADMIN" and not has "CAP_PERFMON" then
    local whose = "is another user's"
    if target.uid == system.uid() then
      whose = "is protected from inspection"
    end
    return ("process %d %s"):format(target.pid, whose), get "CAP_PERFMON and CAP_SYS_PTRACE"
  end
  return "a security module forbids it, or jitprof is root only inside a user namespace",
    "run jitprof on the host, or in a privileged container in the host's user namespace"
end

---Raises the refusal that an error from starting the sampler stands for.
---@param problem jitprof.Error
---@param plan jitprof.Plan
---@param needs_kernel boolean?
function perf_access.refuse(problem, plan, needs_kernel)
  local code = problem.code
  if needs_kernel and code == "EACCES" and not has "CAP_SYS_ADMIN" and not has "CAP_PERFMON" then
    local message = "the event occurs in the kernel, which this user may not sample"
    errors.refuse("perf-event-denied", message, get "CAP_PERFMON")
  end
  if code == "EPERM" or code == "ENOSYS" then
    local cause = "this kernel does not offer it"
    local remedy = "profile on a kernel built with CONFIG_PERF_EVENTS"
    if own_status "Seccomp" == "2" then
      cause = "a seccomp filter blocks it"
      remedy = "run jitprof in a privileged or unconfined container"
    end
    errors.refuse("perf-event-denied", "perf_event_open is denied: " .. cause, remedy)
  elseif code == "EACCES" then
    local cause, remedy = why_denied(plan.target)
    errors.refuse("perf-event-denied", "perf_event_open is denied: " .. cause, remedy)
  elseif
    plan.event ~= "cpu-clock" and (code == "ENOENT" or code == "EOPNOTSUPP" or code == "EBUSY")
  then
    local message = ("this machine has no free counter for %s"):format(plan.event)
    errors.refuse("event-unavailable", message, "--event cpu-clock")
  elseif code == "event-unavailable" then
    errors.refuse(code, problem.message, perf_access.HOW_TO_ALLOW_PMU)
  elseif code == "locked-memory" then
    errors.refuse(code, problem.message, perf_access.how_to_lock_more())
  elseif code == "ring-memory" then
    errors.refuse(code, problem.message, "raise --ring-memory")
  elseif code == "EMFILE" then
    errors.refuse(
      "too-few-descriptors",
      problem.message,
      "run as root with --scope cgroup, or raise `ulimit -Hn`"
    )
  elseif code == "ESRCH" then
    errors.refuse(
      "no-such-process",
      ("process %d has ended"):format(plan.target.pid),
      "start it again"
    )
  end
  error(problem)
end

return perf_access
