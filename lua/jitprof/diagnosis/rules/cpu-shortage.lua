-- Threads that could run, and get no CPU: because of their own limit, or because none is free.
local LEAST_THROTTLED, LEAST_QUEUED = 0.1, 0.3
local LEAST_SECONDS, LEAST_THREADS = 0.2, 0.25
local AMPLE_IDLE, DIRE_QUEUED = 0.25, 0.8

---@param case jitprof.Case
---@return string sentence
---@return string[] frames
local function main_user(case)
  local own = case:samples():where(function(row)
    return row.activity ~= "gc" and row.activity ~= "jit"
  end)
  local first = own:main("method", 0.25)
  if not first or first.samples < 5 then
    return "", {}
  end
  return (" Its busiest method is %s."):format(case:short(first.name)), { first.name }
end

---@param case jitprof.Case
---@param share number
---@param when string
local function throttled(case, share, when)
  local limit = case:figure("cpu", "limit_cores")
  local user, frames = main_user(case)
  case:add {
    code = "cpu-throttled",
    share = share,
    message = ("Its CPU limit%s stopped it %s.%s"):format(
      limit and (" of %g cores"):format(limit) or "",
      when,
      user
    ),
    frames = frames,
    next = case:report { callers = frames[1] },
  }
end

---@param case jitprof.Case
---@param share number
---@param time string
local function starved(case, share, time)
  -- Threads that yield to each other, or wake together, also queue while CPUs are to spare.
  local has_room = (case:figure("cpu", "idle_share") or 0) >= AMPLE_IDLE
  if has_room and (case:figure("cpu", "queued_share") or 0) < DIRE_QUEUED then
    return
  end
  local cause = "other processes take its CPUs, or it has more busy threads than CPUs"
  if (case:figure("cpu", "cores") or 0) >= 0.8 * (case:figure("host", "cpus") or math.huge) then
    cause = "it has more busy threads than the machine has CPUs"
  end
  local user, frames = main_user(case)
  case:add {
    code = "cpu-starved",
    share = share,
    message = ("%s is spent waiting for a CPU: %s.%s"):format(time, cause, user),
    frames = frames,
    next = case:ps(),
  }
end

---@type jitprof.Rule
return {
  kinds = { "on-cpu", "wall" },
  order = 90,
  find = function(case)
    if case.kind == "wall" then
      local stopped, queued = case:waits "throttled", case:waits "waiting for a CPU"
      if case:holds_up(stopped, LEAST_THROTTLED) then
        throttled(case, stopped.share, "for " .. case:share(stopped))
      end
      if case:holds_up(queued, LEAST_QUEUED) then
        starved(case, queued.share, case:share(queued))
      end
      return
    end
    local function cpu(key)
      return case:figure("cpu", key) or 0
    end
    local least_queued = math.max(LEAST_SECONDS, LEAST_THREADS * cpu "seconds")
    if cpu "throttled_share" >= LEAST_THROTTLED and cpu "throttled_seconds" >= LEAST_SECONDS then
      local when = ("in %.0f%% of the periods"):format(cpu "throttled_share" * 100)
      throttled(case, cpu "throttled_share", when)
    elseif cpu "queued_share" >= LEAST_QUEUED and cpu "queued_seconds" >= least_queued then
      local time = ("%.0f%% of the time in which it could run"):format(cpu "queued_share" * 100)
      starved(case, cpu "queued_share", time)
    end
  end,
}
