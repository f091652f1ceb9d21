-- Contention as the CPU shows it: the slow paths of locks.
local CONTENDING = {
  "ObjectMonitor::enter*",
  "ObjectMonitor::Enter*",
  "ObjectMonitor::TrySpin",
  "ObjectMonitor::try_spin",
  "ObjectMonitor::exit",
  "AbstractQueuedSynchronizer.acquire*",
  "objectMonitorEnterBlocking",
  "[Monitor.Enter]",
  "AwareLock::*",
  "JIT_MonContention*",
  "System.Threading.Lock.TryEnterSlow",
  "System.Threading.SpinLock.ContinueTryEnter",
  "__lll_lock_wait*",
  "__lll_lock_wake*",
  "sync.(*Mutex).lockSlow",
  "sync.(*Mutex).unlockSlow",
}

---@type jitprof.Rule
return {
  kinds = { "on-cpu" },
  order = 15,
  find = function(case)
    local contending = case:samples(CONTENDING):where(function(row)
      return row.method -- The rest is idle workers at their queue.
    end)
    if not case:stands_out(contending, 0.15) then
      return
    end
    local where, frames = case:blame(contending, "in")
    -- The kernel does not see a goroutine wait.
    local locks = not case:pids_of("go")[1] and case:run "locks"
    case:add {
      code = "lock-contention",
      share = contending.share,
      message = ("%s goes into contending for locks%s."):format(case:share(contending), where),
      frames = frames,
      next = locks or case:report { callers = frames[1] },
    }
  end,
}
