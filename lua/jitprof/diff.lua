--- Compares two profiles.
local errors = require "jitprof.errors"
local kinds = require "jitprof.bundle.kinds"
local profile = require "jitprof.profile"
local tables = require "jitprof.base.tables"
local text = require "jitprof.text"

local diff = {}

-- A narrower frame is far inside the noise, and leaving it out bounds the tree's size.
local NARROWEST_SHARE = 0.0002
-- Of hundreds of functions, several would pass the usual two standard errors by chance.
local STANDARD_ERRORS = 3
-- A wait is measured, so a hang is no chance event: it counts as many waits of this length.
local LONGEST_CHANCE_WAIT = 0.1e9
local CALLERS_LISTED, SMALLEST_CALLER_CHANGE = 5, 0.01
-- A few stray samples must not put a framework's frame before the application's.
local APPLICATION_FAVOUR = 1.25
-- Each costs a walk of the tree.
local CHANGES_EXAMINED = 20

-- What runtimes and libraries number afresh at each start.
local GENERATED = {
  { "[/+.]0x%x+", "" }, -- hidden classes
  { "%$%$Lambda%$?%d*/?%d*", "$$Lambda" },
  { "(LambdaForm%$%a+)%d*/?%d*", "%1" },
  { "%$Proxy%d+", "$Proxy" },
  { "^jdk%.proxy%d+", "jdk.proxy" },
  { "(Generated%a+Accessor)%d+", "%1" },
  { "(CGLIB%$%$)%x+", "%1" },
  { "(%$ByteBuddy%$)%w+", "%1" },
  { "(%$HibernateProxy%$)%w+", "%1" },
  { "(lambda_method)%d+", "%1" },
  { "(generatedProxy)_%d+", "%1" },
}

--- A function's name without the parts that change when its process restarts.
---@param name string
---@return string
function diff.stable_name(name)
  if name:find "^%[" then
    return name
  end
  for _, rule in ipairs(GENERATED) do
    name = name:gsub(rule[1], rule[2])
  end
  return name
end

--- A rate is in cores for CPU time, in threads for waits, and else in bytes or events a second.
--- A cost is that rate or, between whole runs, the seconds, bytes or events of a run.
---@class jitprof.Difference
---@field before number share
---@field after number
---@field before_rate number
---@field after_rate number
---@field before_cost number
---@field after_cost number
---@field share_is_noise boolean the samples cannot tell the two shares apart
---@field rate_is_noise boolean
---@field cost_is_noise boolean

---@class jitprof.DiffRow
---@field name string
---@field is_application boolean
---@field self jitprof.Difference
---@field total jitprof.Difference

---@class jitprof.DiffNode
---@field name string
---@field weights number[] before and after, of all that is below it
---@field squares number the sum of the squares of those samples' weights
---@field children table<string, jitprof.DiffNode>

---@class jitprof.DiffSide
---@field weight number
---@field squares number
---@field rate number
---@field cost number
---@field samples number the effective sample size, which allows for unequal weights

---@class jitprof.Diff
---@field rows jitprof.DiffRow[] sorted by the change in self cost, with changes within noise last
---@field whole jitprof.Difference of all samples
---@field are_runs boolean costs are those of whole runs
---@field kind jitprof.Kind
---@field root jitprof.DiffNode all threads' stacks, outermost first, down to 0.02% of either side
---@field sides jitprof.DiffSide[] before and after
local Diff = {}
Diff.__index = Diff

---@param loaded jitprof.Profile
---@param is_run boolean
---@return jitprof.DiffSide
local function describe_side(loaded, is_run)
  local weight, squares = loaded.weight, profile.stacks_of(loaded):totals().weight_squares
  local amount = weight / (loaded.unit == "nanoseconds" and 1e9 or 1)
  local rate = amount / math.max(loaded.seconds, 1e-9)
  return {
    weight = weight,
    squares = squares,
    samples = loaded.kind == "on-cpu" and loaded.samples or weight ^ 2 / squares,
    rate = rate,
    cost = is_run and amount or rate,
  }
end

--- How many samples each side would have, if all were as heavy as those that make up `weight`.
--- So one long sleep does not drown a change in thousands of short waits elsewhere.
---@param self jitprof.Diff
---@param weight number of both sides
---@param squares number?
---@return number before
---@return number after
local function samples_like(self, weight, squares)
  local old, new = self.sides[1], self.sides[2]
  if not squares or squares <= 0 or weight <= 0 or self.kind.rate_unit == "cores" then
    return old.samples, new.samples
  end
  local typical = squares / weight
  if self.kind.is_interval then
    typical = math.min(typical, LONGEST_CHANCE_WAIT)
  end
  return old.weight / typical, new.weight / typical
end

--- Whether two amounts could differ by chance, if both sample counts are Poisson draws of one rate.
---@param before number
---@param after number
---@param old_exposure number the samples that an amount of 1 gives
---@param new_exposure number
---@return boolean
local function is_noise(before, after, old_exposure, new_exposure)
  local pooled = (before * old_exposure + after * new_exposure) / (old_exposure + new_exposure)
  local variance = pooled * (1 / old_exposure + 1 / new_exposure)
  return (after - before) ^ 2 <= STANDARD_ERRORS ^ 2 * variance
end

--- How two weights, one from each profile, compare.
---@param weights number[]
---@param squares number? as in a DiffNode; without it, the samples are taken to be typical ones
---@return jitprof.Difference
function Diff:change(weights, squares)
  local old, new = self.sides[1], self.sides[2]
  local before, after = weights[1] / old.weight, weights[2] / new.weight
  local weight = weights[1] + weights[2]
  local old_count, new_count = samples_like(self, weight, squares)
  -- A share moves with its own samples, and with those of all other code.
  local old_rest, new_rest =
    samples_like(self, old.weight + new.weight - weight, squares and self.root.squares - squares)
  local pooled = (before * old_count + after * new_count) / (old_count + new_count)
  local spread = (1 - pooled) * (1 / old_count + 1 / new_count)
    + pooled * (1 / old_rest + 1 / new_rest)
  local share_variance = pooled * (1 - pooled) * spread
  local before_rate, after_rate = before * old.rate, after * new.rate
  local before_cost, after_cost = before * old.cost, after * new.cost
  return {
    before = before,
    after = after,
    before_rate = before_rate,
    after_rate = after_rate,
    before_cost = before_cost,
    after_cost = after_cost,
    share_is_noise = (after - before) ^ 2 <= STANDARD_ERRORS ^ 2 * math.max(share_variance, 0),
    rate_is_noise = is_noise(before_rate, after_rate, old_count / old.rate, new_count / new.rate),
    cost_is_noise = is_noise(before_cost, after_cost, old_count / old.cost, new_count / new.cost),
  }
end

---@param before jitprof.Profile
---@param after jitprof.Profile
---@return jitprof.native.ComparedFunction[]
---@return jitprof.DiffNode root
---@return table<string, boolean> is_application by name
local function match_up(before, after)
  local new_names, is_application = {}, {}
  for _, loaded in ipairs { before, after } do
    for _, row in ipairs(loaded:top()) do
      new_names[row.name] = new_names[row.name] or text.printable(diff.stable_name(row.name))
      is_application[new_names[row.name]] = row.activity == "application"
    end
  end
  local functions, stacks = profile.stacks_of(before):compare(
    profile.stacks_of(after),
    new_names,
    math.ceil(before.weight * NARROWEST_SHARE),
    math.ceil(after.weight * NARROWEST_SHARE)
  )
  local nodes = { [0] = { name = "all", weights = { before.weight, after.weight }, children = {} } }
  for _, stack in ipairs(stacks) do
    nodes[stack.id] =
      { name = stack.name, weights = stack.weights, squares = stack.squares, children = {} }
    nodes[stack.caller].children[stack.name] = nodes[stack.id]
  end
  return functions, nodes[0], is_application
end

---@param change jitprof.Difference
---@return number
local function gain(change)
  return change.after_cost - change.before_cost
end

--- Puts the largest changes in the cost of "self" or of "total" first, and those within the noise
--- last.
---@param by "self"|"total"
function Diff:sort(by)
  local sizes, most = {}, self.sides[1].cost + self.sides[2].cost
  for _, row in ipairs(self.rows) do
    sizes[row] = math.abs(gain(row[by])) + (row[by].cost_is_noise and 0 or most)
  end
  table.sort(self.rows, function(a, b)
    return sizes[a] > sizes[b] or sizes[a] == sizes[b] and a.name < b.name
  end)
end

--- For each function, the gain in cost of the stacks that have both it and `name`.
---@param self jitprof.Diff
---@param name string
---@return table<string, number>
local function gains_shared_with(self, name)
  local gains, on_path, old, new = {}, {}, self.sides[1], self.sides[2]
  ---@param node jitprof.DiffNode
  ---@param is_below boolean
  ---@return number
  local function visit(node, is_below)
    local is_outermost, sum = not on_path[node.name], 0
    on_path[node.name], is_below = true, is_below or node.name == name
    for _, child in pairs(node.children) do
      sum = sum + visit(child, is_below)
    end
    if is_below then
      sum = node.weights[2] / new.weight * new.cost - node.weights[1] / old.weight * old.cost
    end
    if is_outermost then
      on_path[node.name], gains[node.name] = nil, (gains[node.name] or 0) + sum
    end
    return sum
  end
  for _, child in pairs(self.root.children) do
    visit(child, false)
  end
  return gains
end

---@param root jitprof.DiffNode
---@return table<string, integer> places lower for a function that is nearer to the root
local function places_of(root)
  local places, queue = {}, { root }
  for place, node in ipairs(queue) do
    places[node.name] = places[node.name] or place
    for _, name in ipairs(tables.sorted_keys(node.children)) do
      table.insert(queue, node.children[name])
    end
  end
  return places
end

---@param row jitprof.DiffRow
---@return boolean
local function changed_itself(row)
  return gain(row.self) / gain(row.total) >= 0.9
end

--- Ranks functions that have the same change. The application's outermost function comes first, or
--- among waits its innermost, which is the one that waits. In other code the innermost caller comes
--- first, since the outermost would be a thread's start.
---@param row jitprof.DiffRow
---@param place integer
---@param are_waits boolean?
---@return integer lowest for the best
local function preference(row, place, are_waits)
  if row.is_application then
    return are_waits and -place or place
  end
  return math.maxinteger - (changed_itself(row) and 0 or place)
end

--- The few functions whose total changed through what they call, such as a new caller of old code.
--- Each change is listed once, at the function where it is clearest.
---@return jitprof.DiffRow[]
function Diff:callers()
  local changed, sharpness, rank, places = {}, {}, {}, places_of(self.root)
  local least = SMALLEST_CALLER_CHANGE * math.max(self.sides[1].cost, self.sides[2].cost)
  for index, row in ipairs(self.rows) do
    local total = row.total
    local is_large = not total.cost_is_noise and math.abs(gain(total)) >= least
    -- Skip a function that only changed in step with the whole profile, as `main` does. In a
    -- profile of waits, keep the application's methods: one of them may hold all the waiting.
    local stands_out = not total.share_is_noise and (total.after - total.before) * gain(total) > 0
      or self.kind.is_interval and row.is_application
    -- What is in brackets, such as a lock's class, names no code to look at.
    if is_large and stands_out and not row.name:find "^%[" then
      local favour = row.is_application and APPLICATION_FAVOUR or 1
      sharpness[row] = favour * gain(total) ^ 2 / (total.before_cost + total.after_cost)
      rank[row] = preference(row, places[row.name] or index, self.kind.is_interval)
      table.insert(changed, row)
    end
  end
  table.sort(changed, function(a, b)
    return sharpness[a] > sharpness[b] or sharpness[a] == sharpness[b] and rank[a] < rank[b]
  end)
  local callers, explained, examined = {}, {}, 0
  for _, row in ipairs(changed) do
    local is_news = (explained[row.name] or 0) / gain(row.total) < 0.5
    if is_news and #callers < CALLERS_LISTED and examined < CHANGES_EXAMINED then
      examined = examined + 1
      for name, shared in pairs(gains_shared_with(self, row.name)) do
        explained[name] = (explained[name] or 0) + shared
      end
      -- A change in the function's own code shows in the table of self.
      if not changed_itself(row) then
        table.insert(callers, row)
      end
    end
  end
  return callers
end

---@param loaded jitprof.Profile
---@return string
local function describe_kind(loaded)
  local event = ""
  if loaded.kind == "event" then
    event = " of " .. (loaded.event or "an unknown event")
  end
  return ("%s%s, in %s"):format(loaded.kind, event, loaded.unit)
end

--- Raises unless the profiles are of one kind, unit and event.
---@param before jitprof.Profile
---@param after jitprof.Profile
function diff.check_alike(before, after)
  local old, new = describe_kind(before), describe_kind(after)
  if old ~= new then
    local message = ("the first profile (%s) cannot be compared with the second (%s)"):format(
      old,
      new
    )
    errors.usage("profiles-differ", message, "capture both with the same recipe and --event")
  end
end

--- What got hotter or colder. The profiles must be of one kind and event, and have samples.
---@param before jitprof.Profile
---@param after jitprof.Profile
---@param are_runs boolean? each profile covers a whole job, so compare sums and not rates
---@return jitprof.Diff
function diff.compare(before, after, are_runs)
  diff.check_alike(before, after)
  if before.weight == 0 or after.weight == 0 then
    local which = before.weight == 0 and "first" or "second"
    errors.refuse(
      "no-samples",
      ("the %s profile has no samples"):format(which),
      "capture it under load, or read the other by itself with `jitprof report`"
    )
  end
  are_runs = are_runs or false
  local sides = { describe_side(before, are_runs), describe_side(after, are_runs) }
  local functions, root, is_application = match_up(before, after)
  root.squares = sides[1].squares + sides[2].squares
  local self = setmetatable(
    { sides = sides, root = root, rows = {}, are_runs = are_runs, kind = kinds.of(after) },
    Diff
  )
  self.whole = self:change(root.weights, root.squares)
  for index, each in ipairs(functions) do
    self.rows[index] = {
      name = each.name,
      is_application = is_application[each.name],
      self = self:change(each.self, each.self_squares),
      total = self:change(each.total, each.total_squares),
    }
  end
  self:sort "self"
  return self
end

return diff
