-- A profile's functions by name, and the trees of calls around them.
local native = require "jitprof.native.profile"

local calls = {}

---Sorts functions by the time in them and below them. Equal ones keep their order.
---@param rows jitprof.FunctionRow[]
---@return jitprof.FunctionRow[]
function calls.by_total(rows)
  local place = {}
  for index, row in ipairs(rows) do
    place[row] = index
  end
  table.sort(rows, function(a, b)
    return a.total > b.total or a.total == b.total and place[a] < place[b]
  end)
  return rows
end

---@param rows jitprof.FunctionRow[]
---@param patterns string[]
---@return jitprof.FunctionRow[]
function calls.matching(rows, patterns)
  local found = {}
  for _, row in ipairs(rows) do
    for _, pattern in ipairs(patterns) do
      if native.matches(pattern, row.name) then
        table.insert(found, row)
        break
      end
    end
  end
  return calls.by_total(found)
end

---@param a jitprof.CallNode
---@param b jitprof.CallNode
---@return boolean
local function heaviest_first(a, b)
  return a.weight > b.weight or a.weight == b.weight and a.name < b.name
end

---@param paths jitprof.native.Path[]
---@param start_name string
---@param whole integer the profile's weight
---@return jitprof.CallNode
function calls.link(paths, start_name, whole)
  local nodes = {}
  for _, path in ipairs(paths) do
    nodes[path.id] = {
      name = path.name or start_name,
      module = path.module,
      share = path.total.weight / math.max(whole, 1),
      samples = path.total.count,
      weight = path.total.weight,
      own_weight = path.own_weight,
      children = {},
    }
    if path.parent then
      table.insert(nodes[path.parent].children, nodes[path.id])
    end
  end
  for _, node in pairs(nodes) do
    table.sort(node.children, heaviest_first)
  end
  return nodes[0]
end

return calls
