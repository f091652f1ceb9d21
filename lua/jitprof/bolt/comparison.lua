--- Decides from pairs of runs whether a result takes less CPU time than its original.
---
--- A pair counts only as won or lost, so a run that something else disturbed weighs no more than
--- any other. A result that gains nothing wins each pair by chance at most half of the time, and so
--- passes fewer than 1 in 20 comparisons, however noisy the machine is.
local errors = require "jitprof.errors"

local comparison = {}

local WINNING_RATIO = 0.99
-- How many pairs of runs the result must win, by the number of pairs that it has lost.
local WINS_NEEDED = { [0] = 5, 8, 11 }

comparison.FEWEST_PAIRS = #WINS_NEEDED + 1
comparison.MOST_PAIRS = #WINS_NEEDED + WINS_NEEDED[#WINS_NEEDED]

---@class jitprof.bolt.Gain
---@field percent number The CPU time saved, as the median over the pairs of runs.
---@field pairs integer

---@param ratios number[]
---@return jitprof.bolt.Gain
local function gain_of(ratios)
  table.sort(ratios)
  local median = (ratios[(#ratios + 1) // 2] + ratios[#ratios // 2 + 1]) / 2
  return { percent = math.floor((1 - median) * 1000 + 0.5) / 10, pairs = #ratios }
end

--- Runs pairs until the result has won, and returns its gain. Raises "not-faster" if it has lost.
---@param cpu_seconds_of fun(side: "original"|"optimised"): number Runs that side once.
---@return jitprof.bolt.Gain
function comparison.run(cpu_seconds_of)
  local ratios, wins = {}, 0
  while WINS_NEEDED[#ratios - wins] do
    if wins == WINS_NEEDED[#ratios - wins] then
      return gain_of(ratios)
    end
    -- Taking turns to go first cancels out warm caches and drift.
    local order = #ratios % 2 == 0 and { "optimised", "original" } or { "original", "optimised" }
    local spent = {}
    for _, side in ipairs(order) do
      spent[side] = math.max(cpu_seconds_of(side), 1e-6)
    end
    table.insert(ratios, spent.optimised / spent.original)
    if ratios[#ratios] < WINNING_RATIO then
      wins = wins + 1
    end
  end
  local message = "the optimised binary is not clearly faster: its measured gain is %+.1f%%, "
    .. "and it took over 1%% less CPU time in only %d of %d pairs of runs"
  error(
    errors.new(
      "not-faster",
      message:format(gain_of(ratios).percent, wins, #ratios),
      "Some programs gain nothing. To show a small gain, use a quiet machine, and a command that "
        .. "does a fixed amount of work for some seconds."
    ),
    0
  )
end

return comparison
