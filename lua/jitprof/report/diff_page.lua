-- The page of `jitprof diff --format html`.
local diff_summary = require "jitprof.report.diff_summary"
local json = require "jitprof.json"
local page = require "jitprof.report.page"
local tables = require "jitprof.base.tables"
local verdict = require "jitprof.bundle.verdict"

local diff_page = {}

-- Shares are written as whole numbers of these parts, which are short and quick to encode.
local PARTS = 1000000000

---@param share number
---@return integer
local function in_parts(share)
  return math.ceil(share * PARTS)
end

---Appends three numbers, as diff_changes.js reads them.
---@param list integer[]
---@param change jitprof.Difference
local function add_change(list, change)
  table.insert(list, in_parts(change.before))
  table.insert(list, in_parts(change.after))
  table.insert(list, (change.cost_is_noise and 1 or 0) | (change.share_is_noise and 2 or 0))
end

---@param compared jitprof.Diff
---@param numbers table<string, integer> of the functions
---@return integer[] nodes each after its parent: that one's number, its function's and its change
local function flatten(compared, numbers)
  local nodes, count = json.array(), 0
  ---@param node jitprof.DiffNode
  ---@param parent integer
  local function add(node, parent)
    local own = count
    count = count + 1
    table.insert(nodes, parent)
    table.insert(nodes, parent < 0 and -1 or numbers[node.name])
    add_change(nodes, compared:change(node.weights, node.squares))
    for _, name in ipairs(tables.sorted_keys(node.children)) do
      add(node.children[name], own)
    end
  end
  add(compared.root, -1)
  return nodes
end

---@param compared jitprof.Diff
---@param about jitprof.DiffSummary
---@param by "self"|"total"|nil
---@return string
function diff_page.render(compared, about, by)
  local names, functions, numbers, callers = json.array(), json.array(), {}, json.array()
  for _, row in ipairs(compared.rows) do
    if row.total.before + row.total.after > 0 then
      numbers[row.name] = #names
      table.insert(names, row.name)
      local is_own = row.is_application and not row.name:find "^%["
      table.insert(functions, is_own and 1 or 0)
      add_change(functions, row.self)
      add_change(functions, row.total)
    end
  end
  for index, row in ipairs(about.callers) do
    callers[index] = numbers[row.name]
  end
  if not by then
    -- A wait or an allocation ends in the system's code or in a marker, so self time says little.
    by = compared.kind.heading == "samples" and "self" or "total"
  end
  return page.assemble {
    title = "What changed · jitprof",
    body = page.source "diff.html",
    styles = { "diff.css" },
    scripts = { "diff_changes.js", "diff_header.js", "diff.js" },
    data = {
      summary = about.summary,
      caution = about.caution,
      before = about.before,
      after = about.after,
      filter = about.filter,
      lacks_idle = about.lacks_idle,
      kind = compared.kind,
      unit = about.cost_unit,
      decimals = diff_summary.decimals(about),
      few_samples = verdict.COARSE_SAMPLES,
      by = by,
      parts = PARTS,
      names = names,
      functions = functions,
      callers = callers,
      nodes = flatten(compared, numbers),
    },
  }
end

return diff_page
