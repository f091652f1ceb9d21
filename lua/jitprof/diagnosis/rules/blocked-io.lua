-- The application's threads wait for a peer or for a disk. A library's own threads that listen on
-- a socket are left out, since that is what they are for.

---@type jitprof.Rule
return {
  kinds = { "off-cpu", "wall" },
  order = 90,
  find = function(case)
    for _, class in ipairs { "socket", "disk" } do
      for _, site in ipairs(case:wait_sites(class)) do
        if case:holds_up(site, 0.05) and (site.is_own or class == "disk") then
          case:add {
            code = "blocked-io",
            share = site.share,
            message = ("%s is spent in %s, where on average %.1f threads wait for a %s."):format(
              case:share(site),
              case:short(site.name),
              case:rate(site),
              class
            ),
            frames = { site.name },
            next = case:report { wait = class, callers = site.name },
          }
        end
      end
    end
  end,
}
