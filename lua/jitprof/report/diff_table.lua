-- The `top` format of `jitprof diff`.
local columns = require "jitprof.report.columns"
local diff_summary = require "jitprof.report.diff_summary"
local tables = require "jitprof.base.tables"
local text = require "jitprof.text"
local units = require "jitprof.units"

local diff_table = {}

local TOP_ROWS = 30

---@param lines string[]
---@param name "before"|"after"
---@param about jitprof.DiffSummary
local function add_side(lines, name, about)
  local side, line = about[name], "%-7s %d samples in %.1f s, %s: %s"
  local cost = diff_summary.amount(side.cost, about)
  table.insert(lines, line:format(name .. ":", side.samples, side.seconds, cost, side.path))
  if side.target then
    table.insert(lines, "        " .. side.target .. (side.host and " on " .. side.host or ""))
  end
  local labels = {}
  for index, key in ipairs(tables.sorted_keys(side.labels)) do
    labels[index] = key .. "=" .. side.labels[key]
  end
  if labels[1] then
    table.insert(lines, "        labels: " .. table.concat(labels, ", "))
  end
  for _, reason in ipairs(side.reasons) do
    table.insert(lines, ("        %s: %s"):format(side.verdict or "reason", reason))
  end
end

---@param rows jitprof.DiffRow[]
---@param by "self"|"total"
---@param heading string
---@param about jitprof.DiffSummary
---@param limit integer 0 for all
---@return string
local function format_rows(rows, by, heading, about, limit)
  local cells = { { "before", "after", "points ", about.cost_unit .. " ", heading } }
  for _, row in ipairs(rows) do
    local change = row[by]
    local points, cost =
      (change.after - change.before) * 100, change.after_cost - change.before_cost
    if change.before + change.after > 0 and (limit == 0 or #cells <= limit) then
      table.insert(cells, {
        units.percent(change.before),
        units.percent(change.after),
        ("%+.1f%s"):format(points, change.share_is_noise and "~" or " "),
        ("%s%s%s"):format(
          cost < 0 and "-" or "+",
          diff_summary.figure(cost, about),
          change.cost_is_noise and "~" or " "
        ),
        row.name,
      })
    end
  end
  return columns.format(cells, { true, true, true, true })
end

---@param compared jitprof.Diff with its rows in order
---@param about jitprof.DiffSummary
---@param view {by: ("self"|"total")?, limit: integer?} without `by`, changed callers come first
---@return string
function diff_table.format(compared, about, view)
  local lines, by = { about.summary, about.caution }, view.by or "self"
  table.insert(lines, "")
  add_side(lines, "before", about)
  add_side(lines, "after", about)
  if about.filter then
    table.insert(lines, "Shares are of the samples with " .. about.filter)
  end
  if about.lacks_idle then
    table.insert(lines, "Threads with nothing to do are set aside; --idle compares them too")
  end
  for index, line in ipairs(lines) do
    lines[index] = text.printable(line) .. "\n"
  end
  local parts, callers = { table.concat(lines) }, view.by and {} or about.callers
  if callers[1] then
    table.insert(parts, format_rows(callers, "total", "caller (total)", about, 0))
  end
  local heading = ("function (%s)"):format(by)
  table.insert(parts, format_rows(compared.rows, by, heading, about, view.limit or TOP_ROWS))
  table.insert(parts, "~ is within sampling noise.\n")
  return table.concat(parts, "\n")
end

return diff_table
