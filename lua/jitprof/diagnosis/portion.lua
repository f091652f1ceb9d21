-- A part of a profile, as rules look at it: charged to the application's methods.
local portion = {}

-- Fewer samples than this show nothing, whatever their share.
local LEAST_SAMPLES = 20
local STANDARD_ERRORS = 2

---Samples with the same four frames. Each frame is a table with `name`, `module` and `kind`.
---@class jitprof.Blame
---@field method jitprof.Code? the innermost function of the application
---@field callee jitprof.Code? the function that it calls
---@field leaf jitprof.Code? the innermost function outside the kernel
---@field mark jitprof.Code? the marker that ends the stack, such as "[new byte[]]"
---@field includes string? what is inlined in `leaf`, as "NAME;…"
---@field activity string
---@field samples integer
---@field weight integer

---@class jitprof.Portion
---@field rows jitprof.Blame[]
---@field samples integer
---@field weight integer
---@field share number of all that is diagnosed
---@field name string? of the frame that its samples have in common, after `by`
---@field private whole integer
local Portion = {}
Portion.__index = Portion

---@param rows jitprof.Blame[]
---@param whole integer the weight that shares are of
---@param name string?
---@return jitprof.Portion
function portion.of(rows, whole, name)
  local samples, weight = 0, 0
  for _, row in ipairs(rows) do
    samples, weight = samples + row.samples, weight + row.weight
  end
  return setmetatable({
    rows = rows,
    samples = samples,
    weight = weight,
    share = weight / math.max(whole, 1),
    whole = whole,
    name = name,
  }, Portion)
end

---@param keeps fun(row: jitprof.Blame): any
---@return jitprof.Portion
function Portion:where(keeps)
  local rows = {}
  for _, row in ipairs(self.rows) do
    if keeps(row) then
      table.insert(rows, row)
    end
  end
  return portion.of(rows, self.whole)
end

---Both together. They must have no sample in common.
---@param other jitprof.Portion
---@return jitprof.Portion
function Portion:plus(other)
  local rows = table.move(self.rows, 1, #self.rows, 1, {})
  return portion.of(table.move(other.rows, 1, #other.rows, #rows + 1, rows), self.whole)
end

---Splits it by a frame, heaviest part first. A second frame stands in where the first is missing.
---@param key "method"|"callee"|"leaf"|"mark"
---@param otherwise ("method"|"callee"|"leaf"|"mark")?
---@return jitprof.Portion[]
function Portion:by(key, otherwise)
  local by_name, parts = {}, {}
  for _, row in ipairs(self.rows) do
    local frame = row[key] or otherwise and row[otherwise]
    if frame then
      by_name[frame.name] = by_name[frame.name] or {}
      table.insert(by_name[frame.name], row)
    end
  end
  for name, rows in pairs(by_name) do
    table.insert(parts, portion.of(rows, self.whole, name))
  end
  table.sort(parts, function(a, b)
    return a.weight > b.weight or a.weight == b.weight and a.name < b.name
  end)
  return parts
end

---The heaviest part by that frame, if it has at least this fraction of the portion.
---@param key "method"|"callee"|"leaf"|"mark"
---@param least number
---@return jitprof.Portion?
function Portion:main(key, least)
  local first = self:by(key)[1]
  if first and first.weight >= least * self.weight then
    return first
  end
  return nil
end

---Whether its true share is at least this, beyond what chance would explain.
---@param least number
---@return boolean
function Portion:is_surely(least)
  if self.samples < LEAST_SAMPLES or self.share < least then
    return false
  end
  local error = math.sqrt(least * (1 - least) * self.share / self.samples)
  return self.share - STANDARD_ERRORS * error >= least
end

return portion
