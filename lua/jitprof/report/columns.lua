-- Tables for a terminal.
local native_text = require "jitprof.native.text"
local text = require "jitprof.text"

local columns = {}

---Lines up rows of cells, of which the first is the heading.
---@param rows string[][]
---@param right_aligned table<integer, true>? by column
---@return string
function columns.format(rows, right_aligned)
  local widths, lines = {}, {}
  for _, row in ipairs(rows) do
    for column, cell in ipairs(row) do
      row[column] = text.printable(cell)
      widths[column] = math.max(widths[column] or 0, (native_text.fit(row[column])))
    end
  end
  for index, row in ipairs(rows) do
    for column, cell in ipairs(row) do
      local padding = (" "):rep(widths[column] - native_text.fit(cell))
      row[column] = (right_aligned or {})[column] and padding .. cell or cell .. padding
    end
    lines[index] = table.concat(row, "  "):gsub(" +$", "") .. "\n"
  end
  return table.concat(lines)
end

return columns
