-- The `top` format of `jitprof diff`.
local columns = require "jitprof.report.columns"
local tables = require "jitprof.base.tables"
local text = require "jitprof.text"
local units = require "jitprof.units"

local diff_table = {}

local TOP_ROWS = 30

---@param rate number
---@param unit string
---@return string
local function format_rate(rate, unit)
  if unit == "bytes/s" then
    return units.format_size(rate)
  end
  return ((unit == "cores" or unit == "threads") and "%.3f" or "%.0f"):format(rate)
end

---@param lines string[]
---@param name "before"|"after"
---@param about table
local function add_side(lines, name, about)
  local side, unit = about[name], about.rate_unit
  local rate = format_rate(side.rate, unit) .. (unit == "bytes/s" and "/s" or " " .. unit)
  local line = "%-7s %d samples in %.1f s, %s: %s"
  table.insert(lines, line:format(name .. ":", side.samples, side.seconds, rate, side.path))
  local labels = {}
  for index, key in ipairs(tables.sorted_keys(side.labels)) do
    labels[index] = key .. "=" .. side.labels[key]
  end
  if labels[1] then
    table.insert(lines, "        labels: " .. table.concat(labels, ", "))
  end
  for _, reason in ipairs(side.reasons) do
    table.insert(lines, "        degraded: " .. reason)
  end
end

---@param rows jitprof.DiffRow[]
---@param by "self"|"total"
---@param heading string
---@param unit string
---@param limit integer 0 for all
---@return string
local function format_rows(rows, by, heading, unit, limit)
  local cells = { { "before", "after", "points ", unit .. " ", heading } }
  for _, row in ipairs(rows) do
    local change = row[by]
    local points, rate =
      (change.after - change.before) * 100, change.after_rate - change.before_rate
    if change.before + change.after > 0 and (limit == 0 or #cells <= limit) then
      table.insert(cells, {
        units.percent(change.before),
        units.percent(change.after),
        ("%+.1f%s"):format(points, change.share_is_noise and "~" or " "),
        ("%s%s%s"):format(
          rate < 0 and "-" or "+",
          format_rate(math.abs(rate), unit),
          change.rate_is_noise and "~" or " "
        ),
        row.name,
      })
    end
  end
  return columns.format(cells, { true, true, true, true })
end

---@param compared jitprof.Diff with its rows in order
---@param about table the two inputs, as in the JSON form
---@param view {by: ("self"|"total")?, limit: integer?} without `by`, changed callers come first
---@return string
function diff_table.format(compared, about, view)
  local lines, unit, by = {}, about.rate_unit, view.by or "self"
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
  local parts, callers = { table.concat(lines) }, view.by and {} or compared:callers()
  if callers[1] then
    table.insert(parts, format_rows(callers, "total", "caller (total)", unit, 0))
  end
  local heading = ("function (%s)"):format(by)
  table.insert(parts, format_rows(compared.rows, by, heading, unit, view.limit or TOP_ROWS))
  table.insert(parts, "~ is within sampling noise.\n")
  return table.concat(parts, "\n")
end

return diff_table
