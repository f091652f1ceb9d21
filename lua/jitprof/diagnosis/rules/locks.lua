-- Threads that wait for a lock which another one holds.

---@param case jitprof.Case
---@param method string
---@return string
local function describe_lock(case, method)
  for _, site in ipairs(case.kind == "locks" and case.profile:group "wait-site" or {}) do
    if site.name == method and site.lock then
      return "a lock of the class " .. site.lock
    end
  end
  return "a lock"
end

---@type jitprof.Rule
return {
  kinds = { "off-cpu", "wall", "locks" },
  order = 90,
  find = function(case)
    for _, site in ipairs(case:waits("lock"):by("method", "leaf")) do
      if case:holds_up(site, 0.05) then
        case:add {
          code = "lock-contention",
          share = site.share,
          message = ("%s is spent in %s, where on average %.1f threads wait for %s."):format(
            case:share(site),
            case:short(site.name),
            case:rate(site),
            describe_lock(case, site.name)
          ),
          frames = { site.name },
          next = case.kind ~= "locks" and case:run "locks" or case:report { callers = site.name },
        }
      end
    end
  end,
}
