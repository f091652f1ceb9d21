-- One method that keeps the kernel busy. A server's kernel time is normal where it is spread out.

---@type jitprof.Rule
return {
  kinds = { "on-cpu", "wall" },
  order = 60,
  find = function(case)
    local spinning = {}
    for _, part in ipairs(case:spinning():by "leaf") do
      spinning[part.name] = true
    end
    local kernel = case:activity("kernel"):where(function(row)
      return row.method or row.leaf and not spinning[row.leaf.name]
    end)
    local site = kernel:by("method", "leaf")[1]
    if not site or not case:stands_out(site, 0.4) or case:explained(site.name) > 0 then
      return
    end
    if case:hands_over(site) then
      return
    end
    local call = site:main("leaf", 0.5)
    local through = ""
    if call and call.name ~= site.name then
      through = ", mostly through " .. case:short(call.name)
    end
    case:add {
      code = "kernel",
      share = site.share,
      message = ("%s is spent in the kernel for %s%s."):format(
        case:share(site),
        case:short(site.name),
        through
      ),
      frames = { site.name },
      next = case:report { callees = site.name },
    }
  end,
}
