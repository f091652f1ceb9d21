-- The tree of `--format tree`, `--callers` and `--callees`.
local kinds = require "jitprof.bundle.kinds"
local units = require "jitprof.units"

local tree = {}

local percent = units.percent

local SMALLEST_BRANCH = 0.01
-- Under a limit, each level counts for less. Else one long chain would take every row.
local LEVEL_DISCOUNT = 0.9
local MATCHES_SHOWN = 5

---@param root jitprof.CallNode
---@param limit integer
---@return table<jitprof.CallNode, true> kept with each node, also its parent
local function choose(root, limit)
  local ranked, kept = { { node = root, factor = 1, place = 1 } }, {}
  for _, each in ipairs(ranked) do
    for _, child in ipairs(each.node.children) do
      local factor = each.factor * LEVEL_DISCOUNT
      table.insert(ranked, { node = child, factor = factor, place = #ranked + 1 })
    end
  end
  table.sort(ranked, function(a, b)
    local left, right = a.node.weight * a.factor, b.node.weight * b.factor
    return left > right or left == right and a.place < b.place
  end)
  for index = 1, math.min(#ranked, limit) do
    kept[ranked[index].node] = true
  end
  return kept
end

---@class jitprof.TreeRow
---@field node jitprof.CallNode
---@field depth integer
---@field branches string what is drawn before its name
---@field is_cut boolean it goes on, but none of that is shown

---The nodes that a view shows, each before its children. Only a fork is indented, so that deep
---stacks fit a terminal.
---@param profile jitprof.Profile
---@param view jitprof.View
---@return jitprof.TreeRow[]
local function rows_of(profile, view)
  local least = view.limit == 0 and 0 or SMALLEST_BRANCH
  local root = profile:tree { callers = view.callers, callees = view.callees, least = least }
  local kept = (view.limit or 0) > 0 and choose(root, view.limit)
  local rows, pending = {}, { { node = root, depth = 0, branches = "", below = "" } }
  while pending[1] do
    local row, shown = table.remove(pending), {}
    for _, child in ipairs(row.node.children) do
      if not kept or kept[child] then
        table.insert(shown, child)
      end
    end
    row.is_cut = #shown == 0 and row.node.own_weight < row.node.weight
    table.insert(rows, row)
    for index = #shown, 1, -1 do
      local branches, below = row.below, row.below
      if #shown > 1 then
        branches, below = branches .. "+ ", below .. (index < #shown and "| " or "  ")
      end
      local depth = row.depth + 1
      table.insert(
        pending,
        { node = shown[index], depth = depth, branches = branches, below = below }
      )
    end
  end
  return rows
end

---@param view jitprof.View
---@return boolean
function tree.is_wanted(view)
  return view.tree or (view.callers or view.callees) ~= nil
end

---The rows for JSON, where a deep stack could not be nested. By default they are all there.
---@param profile jitprof.Profile
---@param view jitprof.View
---@return table[]
function tree.list(profile, view)
  local list, whole =
    {}, { callers = view.callers, callees = view.callees, limit = view.limit or 0 }
  for index, row in ipairs(rows_of(profile, whole)) do
    list[index] = { depth = row.depth }
    for _, key in ipairs { "name", "module", "share", "samples", "weight", "own_weight" } do
      list[index][key] = row.node[key]
    end
  end
  return list
end

---@param lines string[]
---@param name string
---@param matches jitprof.FunctionRow[]
local function add_matches(lines, name, matches)
  table.insert(lines, ('"%s" matches %d functions, which count as one:'):format(name, #matches))
  for index = 1, math.min(#matches, MATCHES_SHOWN) do
    table.insert(lines, ("%7s  %s"):format(percent(matches[index].total), matches[index].name))
  end
  if #matches > MATCHES_SHOWN then
    table.insert(lines, ("%9sand %d more"):format("", #matches - MATCHES_SHOWN))
  end
  table.insert(lines, "")
end

---@param lines string[]
---@param profile jitprof.Profile
---@param view jitprof.View
---@param label fun(row: jitprof.CallNode|jitprof.FunctionRow): string
function tree.add(lines, profile, view, label)
  table.insert(lines, "")
  local name, kind = view.callers or view.callees, kinds.of(profile)
  local matches = name and profile:find(name) or {}
  if name and #matches == 0 then
    table.insert(lines, ('No sample has a function named "%s".'):format(name))
    return
  elseif name and #matches > 1 then
    add_matches(lines, name, matches)
  end
  ---@param own string which means nothing on the way up
  local function add_line(total, own, amount, words)
    own = view.callers and "" or ("%7s "):format(own)
    table.insert(lines, ("%s%7s %9s  %s"):format(own, total, amount, words))
  end
  local direction = view.callers and "its callers" or "what it calls"
  add_line("total", "self", kind.heading, "function, then " .. direction)
  local has_cut = false
  for _, row in ipairs(rows_of(profile, view)) do
    local node = row.node
    add_line(
      percent(node.share),
      percent(node.own_weight / math.max(profile.weight, 1)),
      kinds.amount(kind, node.weight, node.samples),
      row.branches
        .. label(row.depth == 0 and #matches == 1 and matches[1] or node)
        .. (row.is_cut and " ..." or "")
    )
    has_cut = has_cut or row.is_cut
  end
  if has_cut then
    table.insert(
      lines,
      "... marks a branch that goes on: --format tree shows more, and --limit 0 with it shows all"
    )
  end
end

return tree
