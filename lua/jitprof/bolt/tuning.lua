--- Chooses llvm-bolt's options, from what the profile is and what BOLT's release can do.
local tuning = {}

-- The first release that has cdsort, the successor of hfsort+.
local CDSORT_RELEASE = 18
-- Below this many samples a row, much code that does run looks cold, and must not be split off.
local DENSE_PROFILE = 10

---@alias jitprof.bolt.ProfileKind
---| "exact" # counts from an instrumented run
---| "branches" # the CPU's branch records
---| "samples" # sampled addresses alone

---@class jitprof.bolt.Circumstances
---@field kind? jitprof.bolt.ProfileKind By default "samples".
---@field density? number Samples for each row, if known.
---@field release? integer BOLT's major version; an unknown one counts as the newest.
---@field has_debug_info? boolean Whether the binary has any. It is kept unless the app says no.

---@param given jitprof.bolt.Circumstances
---@return string[]
local function defaults(given)
  local has_cdsort = (given.release or math.huge) >= CDSORT_RELEASE
  local words = {
    "-reorder-blocks=ext-tsp",
    "-reorder-functions=" .. (has_cdsort and "cdsort" or "hfsort+"),
  }
  if given.kind == "exact" or (given.density or 0) >= DENSE_PROFILE then
    table.insert(words, "-split-functions")
    table.insert(words, "-split-all-cold")
  end
  return words
end

--- BOLT's options for an app: its own or else the defaults, and always -enable-bat.
---@param app { bolt_options: string[]?, update_debug_info: boolean? }
---@param given? jitprof.bolt.Circumstances
---@return string[]
function tuning.options(app, given)
  given = given or {}
  local own = app.bolt_options
  local words = {}
  if not own or not own[1] then
    own = defaults(given)
  end
  for _, word in ipairs(own) do
    if word:match "^%-%-?([^=]*)" ~= "enable-bat" then
      table.insert(words, word)
    end
  end
  if app.update_debug_info or given.has_debug_info and app.update_debug_info == nil then
    table.insert(words, "-update-debug-sections")
  end
  table.insert(words, "-enable-bat")
  return words
end

return tuning
