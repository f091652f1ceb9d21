-- One counters.csv for a range, from those of its segments. Each of them counts from its own start.
local csv_cells = require "jitprof.base.csv_cells"

local counters = {}

local SUMS =
  { "user_seconds", "system_seconds", "periods", "throttled_periods", "throttled_seconds" }

---@class jitprof.JoinedCounters
---@field private from integer
---@field private to integer
---@field private lines string[]
---@field sums table<string, number> so far, by column
local Joined = {}
Joined.__index = Joined

---@param from integer nanoseconds since 1970
---@param to integer
---@return jitprof.JoinedCounters
function counters.new(from, to)
  local lines = { "elapsed_seconds," .. table.concat(SUMS, ",") }
  return setmetatable({ from = from, to = to, lines = lines, sums = {} }, Joined)
end

---@param csv string
---@param start integer of its segment
function Joined:add(csv, start)
  local lines, before = csv:gmatch "[^\r\n]+", nil
  local names = csv_cells(lines() or "")
  for line in lines do
    local row, given = {}, csv_cells(line)
    for column, name in ipairs(names) do
      row[name] = tonumber(given[column] or "")
    end
    local time = row.elapsed_seconds and start + row.elapsed_seconds * 1e9
    if time and time >= self.from and time <= self.to then
      local cells = { ("%.3f"):format((time - self.from) / 1e9) }
      if not before and self.lines[2] then
        table.insert(self.lines, cells[1]) -- Nothing was measured between two segments.
      end
      for index, name in ipairs(SUMS) do
        if row[name] then
          local earlier = before and before[name] or row[name]
          self.sums[name] = (self.sums[name] or 0) + row[name] - earlier
        end
        cells[index + 1] = row[name] and tostring(self.sums[name]) or ""
      end
      table.insert(self.lines, table.concat(cells, ","))
      before = row
    end
  end
end

---@return string
function Joined:text()
  return table.concat(self.lines, "\n") .. "\n"
end

return counters
