-- How the terminal shows waits: by what is waited for, under the method that waits.
local kinds = require "jitprof.bundle.kinds"
local units = require "jitprof.units"

local waits = {}

local percent = units.percent

local SMALLEST_SHOWN = 0.001
local SMALLEST_GAP = 0.01
local HOLDERS_SHOWN = 3

waits.CLASSES = {
  "lock",
  "sleep",
  "socket",
  "disk",
  "idle",
  "other",
  "running",
  "waiting for a CPU",
  "throttled",
}

---Sets idle threads aside, unless the view or a filter has asked for them, or for the calls of a
---function that only they are in.
---@param profile jitprof.Profile
---@param view jitprof.View
---@return jitprof.Profile? rest nil if nothing is set aside
---@return string? line that says so
function waits.without_idle(profile, view)
  if not kinds.of(profile).is_interval or view.idle then
    return nil
  end
  local idle, others = nil, {}
  for _, row in ipairs(profile:group "wait") do
    if row.name == "idle" then
      idle = row
    else
      table.insert(others, row.name)
    end
  end
  if not idle or not others[1] then
    return nil
  end
  local rest, name = profile:filter { wait = others }, view.callers or view.callees
  if name and not rest:find(name)[1] then
    rest:close()
    return nil
  end
  local line = "Set aside: %.3f s (%s) in which threads had nothing to do; `report --idle` shows it"
  return rest, line:format(idle.weight / 1e9, percent(idle.share))
end

---The verdict's figures include idle time, whose whole stacks can hide the gaps in the rest.
---@param busy jitprof.Profile what `without_idle` has left
---@return string?
function waits.describe_gaps(busy)
  local missing = 1 - busy.rooted_share
  if missing < SMALLEST_GAP then
    return nil
  end
  local line = "Of the time shown, %s has no whole stack; the verdict's figures include idle time"
  return line:format(percent(missing))
end

---@param rows jitprof.GroupRow[]
---@param site jitprof.GroupRow
---@return string?
local function describe_holders(rows, site)
  local parts, more, known = {}, 0, 0
  for _, row in ipairs(rows) do
    if row.name == site.name and row.lock == site.lock and row.holder then
      known = known + row.weight
      if #parts < HOLDERS_SHOWN then
        table.insert(parts, ("%s (%s)"):format(row.holder, percent(row.weight / site.weight)))
      else
        more = more + 1
      end
    end
  end
  if known == 0 then
    return nil
  end
  return "held by "
    .. table.concat(parts, ", ")
    .. (more > 0 and (" and %d more"):format(more) or "")
end

---Adds the table of waits, after an empty line.
---@param lines string[]
---@param profile jitprof.Profile
---@param limit integer? without it, all rows are listed
function waits.add_table(lines, profile, limit)
  local sites, holders = profile:group "wait-site", profile:group "lock-holder"
  local width = #"state"
  for _, site in ipairs(sites) do
    width = math.max(width, #site.wait)
  end
  local format = "%7s %8s  %-" .. width .. "s  %s"
  table.insert(lines, "")
  table.insert(lines, format:format("share", "seconds", "state", "in"))
  for index, site in ipairs(sites) do
    if limit and (index > limit or site.share < SMALLEST_SHOWN) then
      table.insert(lines, format:format("", "", "", ("and %d more"):format(#sites - index + 1)))
      break
    end
    local seconds = ("%.3f"):format(site.weight / 1e9)
    table.insert(lines, format:format(percent(site.share), seconds, site.wait, site.name))
    if site.lock then
      local held = describe_holders(holders, site)
      table.insert(
        lines,
        format:format("", "", "", "  on " .. site.lock .. (held and ", " .. held or ""))
      )
    end
  end
end

return waits
