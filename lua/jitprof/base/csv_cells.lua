---Splits a line of counters.csv at its commas. That file never has a quoted cell.
---@param line string
---@return string[]
return function(line)
  local cells = {}
  for cell in (line .. ","):gmatch "([^,]*)," do
    table.insert(cells, cell)
  end
  return cells
end
