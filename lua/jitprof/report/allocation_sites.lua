-- How the terminal shows allocations: by class, under the method of the application that asks.
local units = require "jitprof.units"

local allocation_sites = {}

local WIDEST_CLASS = 32

---@alias jitprof.AllocationSite {class: string, method: string, weight: integer}

---A stack with none of the application's methods is charged to its innermost function.
---@param profile jitprof.Profile
---@return jitprof.AllocationSite[] heaviest first
local function sites_of(profile)
  local is_application, sites, by_key = {}, {}, {}
  for _, row in ipairs(profile:top()) do
    is_application[row.name] = row.activity == "application"
  end
  ---@param node jitprof.CallNode
  ---@param method string
  local function visit(node, method)
    if not node.name:find "^%[" and (is_application[node.name] or not is_application[method]) then
      method = node.name
    end
    if node.own_weight > 0 then
      local class = node.name:match "^%[new (.*)%]$" or "[unknown]"
      local key = class .. "\0" .. method
      if not by_key[key] then
        by_key[key] = { class = class, method = method, weight = 0 }
        table.insert(sites, by_key[key])
      end
      by_key[key].weight = by_key[key].weight + node.own_weight
    end
    for _, child in ipairs(node.children) do
      visit(child, method)
    end
  end
  for _, outermost in ipairs(profile:tree().children) do
    visit(outermost, "[no method]")
  end
  table.sort(sites, function(a, b)
    return a.weight > b.weight or a.weight == b.weight and a.method .. a.class < b.method .. b.class
  end)
  return sites
end

---Adds the table, after an empty line.
---@param lines string[]
---@param profile jitprof.Profile
---@param limit integer? without it, all rows are listed
function allocation_sites.add_table(lines, profile, limit)
  local sites, width = sites_of(profile), #"class"
  local shown = math.min(#sites, limit or #sites)
  for index = 1, shown do
    width = math.min(math.max(width, #sites[index].class), WIDEST_CLASS)
  end
  local format = "%7s %9s  %s%s  %s"
  local function add(share, bytes, class, method)
    table.insert(lines, format:format(share, bytes, class, (" "):rep(width - #class), method))
  end
  table.insert(lines, "")
  add("share", "bytes", "class", "in")
  for index = 1, shown do
    local site = sites[index]
    local share = units.percent(site.weight / math.max(profile.weight, 1))
    add(share, units.format_size(site.weight), site.class, site.method)
  end
  if shown < #sites then
    add("", "", "", ("and %d more"):format(#sites - shown))
  end
end

return allocation_sites
