-- The statistics of the benchmarks. Every interval is a two-sided one of 95%.
local statistics = {}

function statistics.mean(values)
  local sum = 0
  for _, value in ipairs(values) do
    sum = sum + value
  end
  return sum / #values
end

function statistics.median(values)
  local sorted = table.move(values, 1, #values, 1, {})
  table.sort(sorted)
  return (sorted[(#sorted + 1) // 2] + sorted[#sorted // 2 + 1]) / 2
end

-- The chance that Student's |t| is below sqrt(freedom) * tan(angle), which is a finite series.
local function chance_within(angle, freedom)
  local odd, cosine = freedom % 2, math.cos(angle)
  local sum, term = 0, cosine ^ odd
  for power = odd, freedom - 2, 2 do
    sum, term = sum + term, term * cosine ^ 2 * (power + 1) / (power + 2)
  end
  sum = sum * math.sin(angle)
  return odd == 1 and (angle + sum) * 2 / math.pi or sum
end

-- How many standard errors an interval reaches to each side, for these degrees of freedom.
function statistics.student_t(freedom)
  local low, high = 0, math.pi / 2
  for _ = 1, 50 do
    local middle = (low + high) / 2
    if chance_within(middle, freedom) < 0.95 then
      low = middle
    else
      high = middle
    end
  end
  return math.sqrt(freedom) * math.tan(low)
end

-- The covariance of the two lists' means, times the square of Student's t.
local function spread(left, right)
  local left_mean, right_mean, sum = statistics.mean(left), statistics.mean(right), 0
  for index = 1, #left do
    sum = sum + (left[index] - left_mean) * (right[index] - right_mean)
  end
  return sum / (#left - 1) / #left * statistics.student_t(#left - 1) ^ 2
end

-- The mean, and half the width of its interval.
function statistics.mean_and_margin(values)
  return statistics.mean(values), #values > 1 and math.sqrt(spread(values, values)) or math.huge
end

-- The ratio of the means of paired rounds, as {value, low, high}. The interval is Fieller's: every
-- r for which a t-test finds `ours - r * theirs` no different from zero. Unlike logarithms, that
-- allows rounds below zero. It has no bounds when `theirs` cannot be told from zero.
function statistics.ratio(ours, theirs)
  assert(#ours == #theirs and #ours > 0, "rounds come in pairs")
  local top, bottom = statistics.mean(ours), statistics.mean(theirs)
  local ratio = { value = top / bottom, low = -math.huge, high = math.huge }
  local square = #ours > 1 and bottom ^ 2 - spread(theirs, theirs) or 0
  if square > 0 then
    local middle = (top * bottom - spread(ours, theirs)) / square
    local reach = math.sqrt(math.max(0, middle ^ 2 - (top ^ 2 - spread(ours, ours)) / square))
    ratio.low, ratio.high = middle - reach, middle + reach
  end
  return ratio
end

-- What chance alone does to `shares` that are counted twice, in so many samples each time: the
-- expected {mean, largest} of the differences, taking the binomial counts as independent normals.
function statistics.sampling_noise(shares, samples, other_samples)
  local deviations = {}
  for index, share in ipairs(shares) do
    deviations[index] = math.sqrt(share * (1 - share) * (1 / samples + 1 / other_samples))
  end
  -- The expected largest is the integral over x of the chance that any difference exceeds x.
  local step, largest, within = math.max(table.unpack(deviations)) / 1000, 0, {}
  for number = 0.5, 6000 do
    local all_within = 1
    for index, deviation in ipairs(deviations) do
      local density = math.exp(-(number * step / deviation) ^ 2 / 2) / deviation
      within[index] = (within[index] or 0) + density * step * math.sqrt(2 / math.pi)
      all_within = all_within * within[index]
    end
    largest = largest + (1 - all_within) * step
  end
  return { mean = statistics.mean(deviations) * math.sqrt(2 / math.pi), largest = largest }
end

-- The mean of `ours - aim * theirs`, and half the width of its interval.
function statistics.excess(ours, theirs, aim)
  local excesses = {}
  for round = 1, #ours do
    excesses[round] = ours[round] - aim * theirs[round]
  end
  return statistics.mean_and_margin(excesses)
end

-- Whether the ratio is at most `aim`. This is the test behind Fieller's interval, so the two agree,
-- but it can also decide against a peer whose cost is too small to tell from zero.
function statistics.verdict(ours, theirs, aim)
  local excess, margin = statistics.excess(ours, theirs, aim)
  if excess + margin <= 0 then
    return "reached"
  elseif excess - margin > 0 then
    return "missed"
  end
  return "not resolvable on this machine"
end

return statistics
