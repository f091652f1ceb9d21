-- Which process was profiled, on which machine, and whether it was still the same afterwards.
local cgroup = require "jitprof.cgroup"
local container = require "jitprof.container"
local elf = require "jitprof.native.elf"
local fs = require "jitprof.fs"
local homes = require "jitprof.capture.homes"
local json = require "jitprof.json"
local perf_access = require "jitprof.capture.perf_access"
local process = require "jitprof.process"
local system = require "jitprof.system"

local evidence = {}

local IDENTITY_KEYS = "boot_id pid start_time running executable_build_id container_id "
  .. "container_started_at image image_id restart_count health oom_kills"

---@param subject jitprof.Process? nil once it is gone
---@param home jitprof.Container?
---@return table
local function identify(subject, home)
  local running = subject ~= nil and subject:running()
  local identity = { boot_id = system.boot_id(), running = running }
  if subject and running then
    local program <close> = fs.open_regular(subject:directory() .. "/exe")
    identity.pid, identity.start_time = subject.pid, subject.start_time
    identity.executable_build_id = program and elf.build_id(program)
    identity.oom_kills = home and cgroup.of(subject):memory().oom_kills
  end
  if home then
    identity.container_id, identity.container_started_at = home.id, home.started_at
    identity.image, identity.image_id = home.image, home.image_id
    identity.restart_count, identity.health = home.restart_count, home.health
  end
  for key in IDENTITY_KEYS:gmatch "%S+" do
    if identity[key] == nil then
      identity[key] = json.null
    end
  end
  return identity
end

---@return table
local function describe_host()
  local uname = system.uname()
  return {
    name = uname.hostname,
    kernel = uname.release,
    architecture = uname.machine,
    cpus = system.cpu_count(),
    uptime_seconds = (system.realtime() - system.booted_at()) // 1000000000,
    perf_event_paranoid = perf_access.setting "perf_event_paranoid" or json.null,
    kptr_restrict = perf_access.setting "kptr_restrict" or json.null,
  }
end

---@param capture_folder jitprof.Folder
---@param plan jitprof.Plan
function evidence.record_before(capture_folder, plan)
  -- The processes of a continuous recording come and go, and are noted as they are sampled.
  local is_of_many = plan.is_continuous and plan.target.selection ~= nil
  local identity =
    { before = json.null, after = json.null, changed = json.array(), unchanged = json.null }
  if not is_of_many then
    identity = { before = identify(plan.target, plan.target.container) }
  end
  if plan.command then
    -- The command has not called exec yet, so its executable is still jitprof.
    identity.before.executable_build_id = json.null
  end
  local chosen, known = plan.target.selection, {}
  for _, member in ipairs(chosen and chosen.processes or { plan.target }) do
    if member.container and not is_of_many then
      known[member.container.id] = known[member.container.id] or homes.describe(member.container)
    end
  end
  capture_folder:set {
    selection = chosen and { kind = chosen.kind, name = chosen.name or json.null },
    homes = known,
    host = describe_host(),
    labels = plan.labels,
    identity = identity,
    runtime_root = plan.runtime_root,
    own_pid = system.pid(),
  }
end

---@param facts table
---@return table
local function identify_again(facts)
  local before = facts.identity.before
  local subject
  if math.type(before.pid) and before.boot_id == system.boot_id() then
    subject = process.open(before.pid)
  end
  if subject and subject.start_time ~= before.start_time then
    subject = nil
  end
  local options, home = { runtime_root = facts.runtime_root }, nil
  if before.container_id ~= json.null then
    home = subject and container.of(subject, options)
    if not home then
      for _, each in ipairs(container.with_ids({ [before.container_id] = true }, options)) do
        if each.id == before.container_id then
          home = each
        end
      end
    end
  end
  return identify(subject, home)
end

---Records whether the target has changed. It needs only the folder, so `recover` can use it too.
---@param capture_folder jitprof.Folder
function evidence.record_after(capture_folder)
  local facts = capture_folder:history().facts
  if not facts.identity or facts.identity.after then
    return
  end
  local after, changed = identify_again(facts), json.array()
  for key in IDENTITY_KEYS:gmatch "%S+" do
    local is_expected = facts.through_exec and key == "executable_build_id" and after.running
    if facts.identity.before[key] ~= after[key] and not is_expected then
      table.insert(changed, key)
    end
  end
  -- A command is meant to start and to end, and so are the processes of a selection.
  local unchanged = (facts.launched or facts.selection) and json.null or #changed == 0
  local usage = facts.own_pid == system.pid() and system.usage()
  capture_folder:set {
    identity = { after = after, changed = changed, unchanged = unchanged },
    own_cpu_seconds = usage and usage.user + usage.system or nil,
    own_peak_rss = usage and usage.peak_memory or nil,
  }
end

return evidence
