--- A CPU's branch records (LBR, BRBE) of an original binary, summed up.
local branch_records = {}

--- A key is two file offsets: the first in its upper half. Offset 0 stands for other code.
---@class jitprof.bolt.BranchRecords
---@field taken table<integer, integer> From a branch to its target.
---@field runs table<integer, integer> From a target straight on to the next branch that was taken.
---@field samples integer How many samples in the binary came with records.

local KINDS = { "taken", "runs" }

---@return jitprof.bolt.BranchRecords
function branch_records.new()
  return { taken = {}, runs = {}, samples = 0 }
end

---@param key integer
---@return integer from
---@return integer to
function branch_records.ends(key)
  return key >> 32, key & 0xffffffff
end

---@param records jitprof.bolt.BranchRecords
---@param added jitprof.bolt.BranchRecords
function branch_records.merge(records, added)
  records.samples = records.samples + added.samples
  for _, kind in ipairs(KINDS) do
    local counts = records[kind]
    for key, count in pairs(added[kind]) do
      counts[key] = (counts[key] or 0) + count
    end
  end
end

---@param records jitprof.bolt.BranchRecords
---@return string
function branch_records.text(records)
  local rows = { ("samples %d\n"):format(records.samples) }
  for _, kind in ipairs(KINDS) do
    for key, count in pairs(records[kind]) do
      rows[#rows + 1] = ("%s %016x %d\n"):format(kind, key, count)
    end
  end
  return table.concat(rows)
end

---@param text string As `branch_records.text` wrote it.
---@return jitprof.bolt.BranchRecords
function branch_records.parse(text)
  local records = branch_records.new()
  records.samples = tonumber(text:match "^samples (%d+)" or "0", 10)
  for _, kind in ipairs(KINDS) do
    for key, count in text:gmatch("\n" .. kind .. " (%x+) (%d+)") do
      records[kind][tonumber(key, 16)] = tonumber(count, 10)
    end
  end
  return records
end

return branch_records
