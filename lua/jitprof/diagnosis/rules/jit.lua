-- A compiler that takes the CPU from the application.
local LEAST_CORES = 0.3

---@type jitprof.Rule
return {
  kinds = { "on-cpu", "wall" },
  find = function(case)
    local compiling = case:activity "jit"
    local is_limited = (case:figure("cpu", "throttled_share") or 0) >= 0.1
    if compiling:is_surely(0.3) and (is_limited or case:rate(compiling) >= LEAST_CORES) then
      case:add {
        code = "jit",
        share = compiling.share,
        message = case:share(compiling)
          .. " goes into compiling code. That is normal while it warms up, and should then end.",
        frames = {},
        next = case:run(case.kind == "wall" and "wall" or "auto") or case:report { by = "thread" },
      }
    end
  end,
}
