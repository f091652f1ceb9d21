-- The page of `jitprof diff --format html`.
local json = require "jitprof.json"
local page = require "jitprof.report.page"
local tables = require "jitprof.base.tables"

local diff_page = {}

local ROWS_LISTED = 500

---@param compared jitprof.Diff
---@return any[][] nodes each after its parent
---@return string[] names
local function flatten(compared)
  local nodes, names, numbers = json.array(), json.array(), {}
  ---@param node jitprof.DiffNode
  ---@param parent integer
  local function add(node, parent)
    local change, own = compared:change(node.weights), #nodes
    numbers[node.name] = numbers[node.name] or #names
    names[numbers[node.name] + 1] = node.name
    nodes[own + 1] = {
      parent,
      numbers[node.name],
      change.before,
      change.after,
      change.share_is_noise,
      change.rate_is_noise,
    }
    for _, name in ipairs(tables.sorted_keys(node.children)) do
      add(node.children[name], own)
    end
  end
  add(compared.root, -1)
  return nodes, names
end

---@param compared jitprof.Diff
---@param about table the two inputs, as in the JSON form
---@param by "self"|"total"
---@return string
function diff_page.render(compared, about, by)
  local data = { by = by, rows = json.array() }
  for key, value in pairs(about) do
    data[key] = value
  end
  data.nodes, data.names = flatten(compared)
  for _, row in ipairs(compared.rows) do
    if #data.rows < ROWS_LISTED and row[by].before + row[by].after > 0 then
      table.insert(data.rows, { name = row.name, change = row[by] })
    end
  end
  return page.assemble {
    title = "What changed",
    body = page.source "diff.html",
    scripts = { "diff.js" },
    data = data,
  }
end

return diff_page
