-- One method of the application that takes much of the time, with the libraries that it calls.
-- It runs after the rules that know more about why.
local libraries = require "jitprof.diagnosis.libraries"

local LEAST_SHARE = 0.25
local INLINED_SHOWN = 3

---The application's methods that are inlined in this one. Any of them may be the real hot spot.
---@param site jitprof.Portion
---@return string[] names
local function inlined_in(site)
  local names, seen = {}, {}
  for _, row in ipairs(site.rows) do
    local list = row.leaf.name == site.name and row.includes or ""
    for name in list:gmatch "[^;]+" do
      local is_platform = name:find "^javax?%." or name:find "^jdk%." or name:find "^sun%."
      if not (seen[name] or is_platform or name:find "^%[" or libraries.has(name, ".")) then
        seen[name] = true
        table.insert(names, name)
      end
    end
  end
  return names
end

---@param case jitprof.Case
---@param site jitprof.Portion
local function state(case, site)
  local method = site.rows[1].method
  local callee = method and method.name == site.name and site:main("callee", 0.5)
  local frames, detail = { site.name }, ""
  if callee then
    frames[2], detail = callee.name, ", mostly in its calls of " .. case:short(callee.name)
  else
    local inlined, shown = inlined_in(site), {}
    table.move(inlined, 1, #inlined, 2, frames)
    for index = 1, math.min(#inlined, INLINED_SHOWN) do
      shown[index] = case:short(inlined[index])
    end
    if shown[1] then
      local more = #inlined > #shown and " and more" or ""
      detail = (", or in what is inlined there: %s%s"):format(table.concat(shown, ", "), more)
    end
  end
  local verb = case.kind == "event" and "come from" or "is spent in"
  case:add {
    code = "hot-code",
    share = site.share,
    message = ("%s %s %s%s."):format(case:share(site), verb, case:short(site.name), detail),
    frames = frames,
    next = case:report { [callee and "callees" or "callers"] = site.name },
  }
end

---@type jitprof.Rule
return {
  kinds = { "on-cpu", "wall", "event" },
  order = 80,
  find = function(case)
    local work = case:samples():where(function(row)
      if row.method then
        -- An exception's constructor is not hot code. Its cost belongs to the method that throws.
        local is_exception = row.method.name:find("Exception.<init>", 1, true)
        return not is_exception and row.activity ~= "gc" and row.activity ~= "jit"
      end
      return row.activity == "library" or row.activity == "application"
    end)
    for _, site in ipairs(work:by("method", "leaf")) do
      local is_new = case:explained(site.name) < site.share / 3
      if is_new and case:stands_out(site, LEAST_SHARE) then
        local suspect = case:hands_over(site) and site:by("leaf")[1] or site
        if case:stands_out(suspect, LEAST_SHARE) then
          state(case, suspect)
        end
      end
    end
  end,
}
