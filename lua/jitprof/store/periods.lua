-- A store's busiest periods. They are found by the names of its segments, and only the one at each
-- period's peak is opened, for its pods.
local commands = require "jitprof.diagnosis.commands"
local field = require "jitprof.report.field"
local findings = require "jitprof.store.findings"
local fs = require "jitprof.fs"
local json = require "jitprof.json"
local members = require "jitprof.report.members"
local reading = require "jitprof.store.reading"
local text = require "jitprof.text"
local times = require "jitprof.store.times"
local units = require "jitprof.units"

local periods = {}

local SECOND = 1000000000
local USUAL_LIMIT, MOST_USERS = 5, 3
local LONGEST_PERIOD = 3600 * SECOND

---@class jitprof.Period
---@field from integer
---@field to integer
---@field cores number
---@field peak_cores number of its busiest segment
---@field users {name: string, cores: number}[] the busiest pods in that segment

---@class jitprof.StoreSurvey
---@field path string
---@field node string? what to call it instead
---@field route string[]? the flags that lead to that node
---@field from integer? absent if it is empty
---@field to integer?
---@field segments integer
---@field bytes integer
---@field usual_cores number the median of its segments
---@field periods jitprof.Period[] busiest first
---@field gaps {from: integer, to: integer}[]
---@field damaged string[]
---@field details {path: string, from: integer, trigger: string?}[] newest first
---@field unlisted_details integer?

---The name of a process's pod. Outside any pod, that of its container, or else its own.
---@param entry table
---@return string
local function user_of(entry)
  local pod, namespace =
    field(entry, "string", "pod", "name"), field(entry, "string", "pod", "namespace")
  if pod then
    return namespace and namespace .. "/" .. pod or pod
  end
  return field(entry, "string", "container", "name") or field(entry, "string", "name") or "unknown"
end

---@param stored jitprof.Stored
---@param pods string[]?
---@return {name: string, cores: number}[] busiest first
local function users_in(stored, pods)
  local manifest, users, by_name = reading.manifest(stored.path), json.array(), {}
  local is_wanted = pods and members.in_pods(manifest, {}, pods, true)
  for _, entry in ipairs(field(manifest, "table", "processes") or {}) do
    local pid = field(entry, "number", "pid") or (field(entry, "table", "pids") or {})[1]
    if not is_wanted or is_wanted[tostring(pid)] then
      local name = user_of(entry)
      if not by_name[name] then
        by_name[name] = { name = name, cores = 0 }
        table.insert(users, by_name[name])
      end
      by_name[name].cores = by_name[name].cores
        + (field(entry, "number", "share") or 0) * stored.cores
    end
  end
  table.sort(users, function(a, b)
    return a.cores > b.cores or a.cores == b.cores and a.name < b.name
  end)
  return users
end

---The period around a peak. It lasts while the load is at least halfway from usual to the peak.
---@param segments jitprof.Stored[]
---@param loads number[] their cores; those of the period are taken out
---@param peak integer
---@param usual number
---@return jitprof.Period
local function grow(segments, loads, peak, usual)
  local least, first, last = math.min(loads[peak], (loads[peak] + usual) / 2), peak, peak
  local function joins(index, earlier, later)
    return (loads[index] or -1) >= least
      and segments[later].start - segments[earlier].finish < SECOND
      and segments[last].finish - segments[first].start < LONGEST_PERIOD
  end
  while joins(first - 1, first - 1, first) do
    first = first - 1
  end
  while joins(last + 1, last, last + 1) do
    last = last + 1
  end
  local peak_cores, used, length = loads[peak], 0, 0
  for index = first, last do
    local own = segments[index].finish - segments[index].start
    used, length, loads[index] = used + loads[index] * own, length + own, -1
  end
  local from, to = segments[first].start, segments[last].finish
  return {
    from = from,
    to = to,
    cores = used / math.max(length, 1),
    peak_cores = peak_cores,
    users = json.array(),
  }
end

---The latest detailed captures, and those of the listed periods, however long ago.
---@param all jitprof.Stored[]
---@param listed jitprof.Period[]
---@param pods string[]?
---@param limit integer?
---@return table[] newest first
---@return integer unlisted
local function choose_details(all, listed, pods, limit)
  local details, unlisted = json.array(), 0
  for index = #all, 1, -1 do
    local stored = all[index]
    local is_shown = limit == 0 or #details < (limit or USUAL_LIMIT)
    for _, period in ipairs(listed) do
      is_shown = is_shown or stored.start < period.to and stored.finish > period.from
    end
    local is_wanted = not pods or (reading.attempt(users_in, stored, pods) or {})[1]
    if is_wanted and is_shown then
      local trigger = reading.trigger_of(stored.path)
      table.insert(details, { path = stored.path, from = stored.start, trigger = trigger })
    elseif is_wanted then
      unlisted = unlisted + 1
    end
  end
  return details, unlisted
end

---@param path string
---@param range jitprof.Range
---@param pods string[]? go by these alone, which takes every segment's manifest
---@param limit integer? 0 for all
---@return jitprof.StoreSurvey
function periods.survey(path, range, pods, limit)
  local holdings <close> = reading.open(path, range)
  local segments, loads, order, damaged, bytes = holdings.segment, {}, {}, json.array(), 0
  local function users(stored)
    local found, cause = reading.attempt(users_in, stored, pods)
    if cause and fs.lstat(stored.path) and damaged[#damaged] ~= cause then
      table.insert(damaged, cause)
    end
    return found or {}
  end
  local finish = nil
  for index, stored in ipairs(segments) do
    loads[index], order[index] = pods and 0 or stored.cores, index
    for _, user in ipairs(pods and users(stored) or {}) do
      loads[index] = loads[index] + user.cores
    end
    bytes = bytes + (fs.lstat(stored.path) or { size = 0 }).size
    finish = math.max(finish or 0, stored.finish)
  end
  table.sort(order, function(a, b)
    return loads[a] > loads[b] or loads[a] == loads[b] and a > b
  end)
  local usual, found = loads[order[#order // 2 + 1]] or 0, json.array()
  for _, peak in ipairs(order) do
    local is_busy = loads[peak] > usual or loads[peak] > 0 and (limit or not found[1])
    if is_busy and (limit == 0 or #found < (limit or USUAL_LIMIT)) then
      local period = grow(segments, loads, peak, usual)
      table.move(users(segments[peak]), 1, MOST_USERS, 1, period.users)
      table.insert(found, period)
    end
  end
  for _, stored in ipairs(holdings.damaged) do
    table.insert(damaged, stored.path .. ": it could not be sealed")
  end
  local details, unlisted = choose_details(holdings.detail, found, pods, limit)
  return {
    path = path,
    from = segments[1] and segments[1].start,
    to = finish,
    segments = #segments,
    bytes = bytes,
    usual_cores = usual,
    periods = found,
    gaps = json.array(reading.gaps(segments, {})),
    damaged = damaged,
    details = details,
    unlisted_details = unlisted,
  }
end

---@param lines string[]
---@param survey jitprof.StoreSurvey
local function add_heading(lines, survey)
  local name = survey.node or survey.path
  if survey.from and survey.to then
    local form = "%s: %s, %d segments in %s, usually %.2f cores"
    local span = times.describe_span(survey.from, survey.to)
    table.insert(
      lines,
      form:format(name, span, survey.segments, units.format_size(survey.bytes), survey.usual_cores)
    )
  else
    table.insert(lines, name .. ": no segments")
  end
  if survey.gaps[1] then
    table.insert(lines, "  " .. findings.describe_gaps(survey.gaps))
  end
  for _, cause in ipairs(survey.damaged) do
    table.insert(lines, "  damaged: " .. cause)
  end
end

---@param inputs string[]
---@param survey jitprof.StoreSurvey
---@return jitprof.Way
local function way_to(inputs, survey)
  local route = survey.route or {}
  return { inputs = table.move(route, 1, #route, #inputs + 1, { table.unpack(inputs) }) }
end

---@param lines string[]
---@param period jitprof.Period
---@param place string? its store, if there are several
---@param way jitprof.Way
local function add_period(lines, period, place, way)
  local line = ("%.2f cores, %s"):format(period.cores, times.describe_span(period.from, period.to))
  table.insert(lines, place and line .. " on " .. place or line)
  local users = {}
  for index, user in ipairs(period.users) do
    users[index] = ("%s %.2f"):format(user.name, user.cores)
  end
  if users[1] then
    table.insert(
      lines,
      ("  at its peak of %.2f: %s"):format(period.peak_cores, table.concat(users, ", "))
    )
  end
  local inputs = { table.unpack(way.inputs or {}) }
  local from, to = period.from // SECOND * SECOND, -(-period.to // SECOND) * SECOND
  table.move({ "--from", times.exact(from), "--to", times.exact(to) }, 1, 4, #inputs + 1, inputs)
  table.insert(lines, "  next: " .. commands.report({ inputs = inputs }, {}))
end

---@param surveys jitprof.StoreSurvey[]
---@param way jitprof.Way its `inputs` name the stores, and no time
---@param limit integer? 0 for all
---@return string
function periods.format(surveys, way, limit)
  local lines, all, places, ways = {}, {}, {}, {}
  for _, survey in ipairs(surveys) do
    add_heading(lines, survey)
    for _, period in ipairs(survey.periods) do
      table.insert(all, period)
      if survey.node or surveys[2] then
        places[period] = survey.node or survey.path
      end
      ways[period] = way_to(way.inputs or {}, survey)
    end
  end
  table.sort(all, function(a, b)
    return a.peak_cores > b.peak_cores or a.peak_cores == b.peak_cores and a.from > b.from
  end)
  table.insert(lines, "")
  table.insert(lines, all[1] and "The busiest periods:" or "No period has samples.")
  for index, period in ipairs(all) do
    if limit == 0 or index <= (limit or USUAL_LIMIT) then
      add_period(lines, period, places[period], ways[period])
    end
  end
  for _, survey in ipairs(surveys) do
    if survey.details[1] then
      table.insert(lines, "")
      table.insert(
        lines,
        ("Detailed captures%s:"):format(survey.node and ", on " .. survey.node or "")
      )
    end
    for _, detail in ipairs(survey.details) do
      table.insert(lines, ("  %s  %s"):format(times.describe(detail.from), detail.trigger or ""))
      local command = commands.report(way_to({ commands.input(detail.path) }, survey), {})
      table.insert(lines, "    next: " .. command)
    end
    if (survey.unlisted_details or 0) > 0 then
      table.insert(lines, ("  and %d more, which --limit 0 lists"):format(survey.unlisted_details))
    end
  end
  for index, line in ipairs(lines) do
    lines[index] = text.printable(line)
  end
  return table.concat(lines, "\n") .. "\n"
end

return periods
