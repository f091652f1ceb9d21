-- Which replicas of a fleet differ, and in what. Each is held against the most typical one: an
-- average would contain the odd replica, and make all the others look odd too.
local diff = require "jitprof.diff"

local comparison = {}

local COMPARED_FUNCTIONS = 100
-- Long captures tell even trifles from noise, so a difference must also be this large.
local SMALLEST_SHARE, SMALLEST_RATIO = 0.05, 1.5
local ENOUGH_SAMPLES = 100

---@class jitprof.kube.Standing
---@field typical boolean the others are compared with this one
---@field differs boolean
---@field samples integer
---@field rate number cores, blocked threads or events a second
---@field typical_rate number? where the two differ
---@field functions {name: string, self: number, typical_self: number}[] largest difference first
---@field too_few_samples boolean to conclude that it does not differ

---@param loaded jitprof.Profile
---@return {rate: number, shares: table<string, number>}
local function outline(loaded)
  local shares = {}
  for _, row in ipairs(loaded:top(COMPARED_FUNCTIONS)) do
    local name = diff.stable_name(row.name)
    shares[name] = (shares[name] or 0) + row.self
  end
  local scale = loaded.unit == "nanoseconds" and 1e9 or 1
  return { shares = shares, rate = loaded.weight / math.max(loaded.seconds, 1e-9) / scale }
end

---@param a {rate: number, shares: table<string, number>}
---@param b {rate: number, shares: table<string, number>}
---@return number
local function distance(a, b)
  local common = 0
  for name, share in pairs(a.shares) do
    common = common + math.min(share, b.shares[name] or 0)
  end
  return 1 - common + math.abs(a.rate - b.rate) / math.max(a.rate, b.rate, 1e-9)
end

---@param outlines {rate: number, shares: table<string, number>}[]
---@return integer? index of the one with samples that is nearest to all the others
local function most_typical(outlines)
  local best, least = nil, math.huge
  for index, candidate in ipairs(outlines) do
    local sum = 0
    for other = 1, #outlines do
      sum = sum + (other ~= index and distance(candidate, outlines[other]) or 0)
    end
    -- Sums that differ only by rounding are a tie, which the first wins.
    if candidate.rate > 0 and sum < least - 1e-9 then
      best, least = index, sum
    end
  end
  return best
end

---@param standing jitprof.kube.Standing
---@param typical jitprof.Profile
---@param replica jitprof.Profile
local function add_differences(standing, typical, replica)
  local compared = diff.compare(typical, replica)
  for _, row in ipairs(compared.rows) do
    local change = row.self
    if not change.share_is_noise and math.abs(change.after - change.before) >= SMALLEST_SHARE then
      local found = { name = row.name, self = change.after, typical_self = change.before }
      table.insert(standing.functions, found)
    end
  end
  table.sort(standing.functions, function(a, b)
    return math.abs(a.self - a.typical_self) > math.abs(b.self - b.typical_self)
  end)
  local whole = compared.whole
  local ratio = whole.after_rate / whole.before_rate
  if not whole.rate_is_noise and math.max(ratio, 1 / ratio) >= SMALLEST_RATIO then
    standing.typical_rate = whole.before_rate
  end
end

---@param profiles jitprof.Profile[] of one kind
---@return jitprof.kube.Standing[] standings in the same order
function comparison.of(profiles)
  local outlines, standings = {}, {}
  for index, each in ipairs(profiles) do
    outlines[index] = outline(each)
  end
  local chosen = most_typical(outlines)
  local typical = profiles[chosen]
  for index, each in ipairs(profiles) do
    local standing = { typical = index == chosen, rate = outlines[index].rate, functions = {} }
    local is_telling = typical ~= nil and typical.samples >= ENOUGH_SAMPLES
    if each.weight == 0 then
      standing.typical_rate = is_telling and outlines[chosen].rate or nil
    elseif index ~= chosen then
      add_differences(standing, typical, each)
    end
    standing.samples = each.samples
    standing.differs = standing.typical_rate ~= nil or #standing.functions > 0
    standing.too_few_samples = not is_telling or each.samples < ENOUGH_SAMPLES
    standings[index] = standing
  end
  return standings
end

return comparison
