-- Suggestions for mistyped names.
local spelling = {}

local LONGEST_WORD = 64

---Edits that turn `a` into `b`; swapping two neighbours counts as one.
---@param a string
---@param b string
---@return integer
local function distance(a, b)
  local rows = {}
  for i = 0, #a do
    rows[i] = { [0] = i }
    for j = 1, #b do
      if i == 0 then
        rows[i][j] = j
      else
        local change = a:byte(i) == b:byte(j) and 0 or 1
        rows[i][j] = math.min(rows[i - 1][j] + 1, rows[i][j - 1] + 1, rows[i - 1][j - 1] + change)
        if i > 1 and j > 1 and a:byte(i) == b:byte(j - 1) and a:byte(i - 1) == b:byte(j) then
          rows[i][j] = math.min(rows[i][j], rows[i - 2][j - 2] + 1)
        end
      end
    end
  end
  return rows[#a][#b]
end

---"did you mean X?", or nil when nothing is close.
---@param word any
---@param candidates string[]
---@return string?
function spelling.suggest(word, candidates)
  word = tostring(word):lower():sub(1, LONGEST_WORD)
  local best, least = nil, math.max(1, #word // 3) + 1
  for _, candidate in ipairs(candidates) do
    local edits = distance(word, candidate:lower())
    if edits < least or edits == least and best and candidate < best then
      best, least = candidate, edits
    end
  end
  return best and ("did you mean %s?"):format(best)
end

return spelling
