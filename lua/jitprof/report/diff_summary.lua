-- What every format of `jitprof diff` begins with: what each side is, and what changed.
local field = require "jitprof.report.field"
local json = require "jitprof.json"
local members = require "jitprof.report.members"
local summary = require "jitprof.report.summary"
local units = require "jitprof.units"

local diff_summary = {}

local SUBJECTS = {
  ["off-cpu"] = "Blocked time",
  wall = "Threads' time",
  locks = "Waiting for locks",
  alloc = "Allocation",
}
local UNITS_OF_A_RUN = { cores = "seconds", threads = "seconds", ["bytes/s"] = "bytes" }
local CROWDED = "If the target used all the CPU that it could get, "
  .. "some functions may have risen only because others fell and left them CPU time."
local NAMES_LISTED, LONGEST_WITH_PARAMETERS = 3, 50
-- The smallest change that is reported, as a share of the whole. In a long capture, even a trivial
-- change stands out from the noise.
local SMALLEST_NEWS = 0.02

---@alias jitprof.DiffInput {path: string, manifest: table, shown: jitprof.Profile}

---@class jitprof.DiffSummary
---@field summary string one sentence
---@field caution string? on reading it
---@field kind string
---@field rate_unit string
---@field cost_unit string
---@field whole jitprof.Difference
---@field callers jitprof.DiffRow[]
---@field functions jitprof.DiffRow[]? only the JSON has them here
---@field before table
---@field after table
---@field filter string?
---@field lacks_idle boolean?

---How many decimals a cost is written with. The total gets three digits, even in an idle program.
---@param about jitprof.DiffSummary
---@return integer
function diff_summary.decimals(about)
  local whole = math.max(about.whole.before_cost, about.whole.after_cost)
  local least = about.rate_unit == "a second" and 0 or 3
  return math.max(least, 2 - math.floor(math.log(whole, 10)))
end

---A cost without its sign, and without its unit unless that is bytes.
---@param cost number
---@param about jitprof.DiffSummary
---@return string
function diff_summary.figure(cost, about)
  if about.cost_unit:find "^bytes" then
    return units.format_size(math.abs(cost))
  end
  return ("%." .. diff_summary.decimals(about) .. "f"):format(math.abs(cost))
end

---@param cost number
---@param about jitprof.DiffSummary
---@return string
function diff_summary.amount(cost, about)
  local unit = about.cost_unit:match "^bytes(.*)" or (" " .. about.cost_unit)
  return diff_summary.figure(cost, about) .. unit
end

---@param manifest table
---@param ... string the keys that lead to a name in each process
---@return string? the first few names
local function names_in_processes(manifest, ...)
  local names, is_listed = {}, {}
  for _, process in ipairs(field(manifest, "table", "processes") or {}) do
    local name = field(process, "string", ...)
    if name and not is_listed[name] then
      is_listed[name] = true
      table.insert(names, name)
    end
  end
  local listed = table.concat(names, ", ", 1, math.min(#names, NAMES_LISTED))
  if #names > NAMES_LISTED then
    return ("%s and %d more"):format(listed, #names - NAMES_LISTED)
  end
  return names[1] and listed
end

---@param input jitprof.DiffInput
---@param side jitprof.DiffSide
---@return table
local function describe_side(input, side)
  local manifest, reasons, labels = input.manifest, json.array(), {}
  for _, reason in ipairs(field(manifest, "table", "reasons") or {}) do
    table.insert(reasons, tostring(field(reason, "string", "message")))
  end
  for key, value in pairs(field(manifest, "table", "labels") or {}) do
    labels[tostring(key)] = tostring(value)
  end
  local target = names_in_processes(manifest, "name")
  if field(manifest, "table", "target") and not manifest.source then
    target = summary.describe_target(manifest)
  end
  return {
    path = manifest.range and manifest.source or input.path,
    target = target,
    mains = names_in_processes(manifest, "main"),
    pods = names_in_processes(manifest, "pod", "name"),
    image = field(manifest, "string", "target", "container", "image"),
    host = members.host_of(manifest),
    start = field(manifest, "string", "time", "start"),
    verdict = field(manifest, "string", "verdict"),
    samples = input.shown.samples,
    seconds = input.shown.seconds,
    rate = side.rate,
    cost = side.cost,
    reasons = reasons,
    labels = labels,
  }
end

---@param change jitprof.Difference
---@return number
local function gain(change)
  return change.after_cost - change.before_cost
end

---The function whose cost moved furthest one way. A caller wins over a leaf that moved about as
---far, which is often a library's.
---@param compared jitprof.Diff
---@param about jitprof.DiffSummary
---@param way integer 1 for up, and -1 for down
---@return {place: string, gain: number}?
local function largest_move(compared, about, way)
  local found, most = nil, SMALLEST_NEWS * math.max(about.before.cost, about.after.cost)
  for _, list in ipairs {
    { rows = compared.rows, by = "self", word = "in ", favour = 1 },
    { rows = about.callers, by = "total", word = "under ", favour = 1.25 },
  } do
    for _, row in ipairs(list.rows) do
      local change = row[list.by]
      if not change.cost_is_noise and way * gain(change) * list.favour > most then
        most = way * gain(change) * list.favour
        local name = row.name
        if #name > LONGEST_WITH_PARAMETERS then
          name = name:match "^(.+)%b()$" or name
        end
        found = { place = list.word .. name, gain = gain(change) }
      end
    end
  end
  return found
end

---@param compared jitprof.Diff
---@return boolean
local function have_shares_moved(compared)
  for _, row in ipairs(compared.rows) do
    for _, change in ipairs { row.self, row.total } do
      if not change.share_is_noise and math.abs(change.after - change.before) >= SMALLEST_NEWS then
        return true
      end
    end
  end
  return false
end

---@param compared jitprof.Diff
---@param about jitprof.DiffSummary
---@param subject string
---@return string
local function say_what_changed(compared, about, subject)
  local whole = compared.whole
  local from, to =
    diff_summary.figure(whole.before_cost, about), diff_summary.amount(whole.after_cost, about)
  if about.cost_unit:find "^bytes" then
    from = diff_summary.amount(whole.before_cost, about)
  end
  local function describe(move)
    local sign = move.gain < 0 and "-" or "+"
    return ("%s (%s%s)"):format(move.place, sign, diff_summary.amount(move.gain, about))
  end

  if whole.cost_is_noise then
    local moves, up, down = {}, largest_move(compared, about, 1), largest_move(compared, about, -1)
    if up then
      table.insert(moves, "rose " .. describe(up))
    end
    if down then
      table.insert(moves, "fell " .. describe(down))
    end
    local ending = moves[1] and "but it " .. table.concat(moves, " and ")
      or "and no function stands out"
    return ("%s went from %s to %s, which is within noise, %s."):format(subject, from, to, ending)
  end

  local way = gain(whole) > 0 and 1 or -1
  local opening = ("%s %s from %s to %s (%+.0f%%)"):format(
    subject,
    way > 0 and "rose" or "fell",
    from,
    to,
    100 * gain(whole) / whole.before_cost
  )
  local move, against = largest_move(compared, about, way), largest_move(compared, about, -way)
  if not about.callers[1] and not have_shares_moved(compared) then
    return opening .. ", and no function's share of it clearly changed."
  end
  local clauses = { opening, "spread over many functions" }
  if move then
    local part = move.gain / gain(whole) > 0.5 and "mostly " or "with the largest part "
    clauses[2] = part .. describe(move)
  end
  if against then
    clauses[3] = (way > 0 and "though it fell " or "though it rose ") .. describe(against)
  end
  return table.concat(clauses, ", ") .. "."
end

---@param compared jitprof.Diff
---@param inputs jitprof.DiffInput[] before and after
---@return jitprof.DiffSummary
function diff_summary.of(compared, inputs)
  local shown, rate_unit = inputs[2].shown, compared.kind.rate_unit
  local about = {
    summary = "",
    kind = shown.kind,
    rate_unit = rate_unit,
    cost_unit = compared.are_runs and (UNITS_OF_A_RUN[rate_unit] or "events") or rate_unit,
    whole = compared.whole,
    callers = json.array(compared:callers()),
    before = describe_side(inputs[1], compared.sides[1]),
    after = describe_side(inputs[2], compared.sides[2]),
  }
  local subject = "CPU use"
  if rate_unit ~= "cores" then
    subject = SUBJECTS[shown.kind] or ("The count of %s"):format(shown.event or "events")
  end
  if compared.are_runs then
    subject = subject .. " in the whole run"
  end
  about.summary = say_what_changed(compared, about, subject)
  if about.cost_unit == "cores" and compared.whole.cost_is_noise then
    if largest_move(compared, about, 1) and largest_move(compared, about, -1) then
      about.caution = CROWDED
    end
  end
  return about
end

return diff_summary
