-- Threads that wait for a lock which another one holds.

---@type jitprof.Rule
return {
  kinds = { "off-cpu", "wall", "locks" },
  order = 90,
  find = function(case)
    -- Where CPUs are short, threads queue for a library's lock because its holder has none.
    local without_cpu = case:waits("waiting for a CPU").weight + case:waits("throttled").weight
    for _, site in ipairs(case:wait_sites "lock") do
      if case:holds_up(site, 0.05) and (site.is_own or site.weight > without_cpu) then
        local command
        if case.kind ~= "locks" then
          command = case:run "locks"
        end
        case:add {
          code = "lock-contention",
          share = site.share,
          message = ("%s is spent in %s, where on average %.1f threads wait for %s."):format(
            case:share(site),
            case:short(site.name),
            case:rate(site),
            site.lock and "a lock of the class " .. site.lock or "a lock"
          ),
          frames = { site.name },
          next = command or case:report { callers = site.name },
        }
      end
    end
  end,
}
