-- The methods that make most of the garbage.
local units = require "jitprof.units"

local LEAST_BYTES_A_SECOND = 10 << 20

---@type jitprof.Rule
return {
  kinds = { "alloc" },
  find = function(case)
    for _, site in ipairs(case:samples():by("method", "leaf")) do
      if site:is_surely(0.25) and case:rate(site) >= LEAST_BYTES_A_SECOND then
        local class = site:main("mark", 0.5)
        local what = class and class.name:match "^%[new (.*)%]$"
        case:add {
          code = "gc",
          share = site.share,
          message = ("%s come from %s: %s a second%s."):format(
            case:share(site),
            case:short(site.name),
            units.format_size(case:rate(site)),
            what and ", mostly " .. what or ""
          ),
          frames = { site.name },
          next = case:report { callers = site.name },
        }
      end
    end
  end,
}
