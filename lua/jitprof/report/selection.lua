-- Checks a profile's filter, and puts it as C takes it.
local errors = require "jitprof.errors"
local kinds = require "jitprof.bundle.kinds"
local members = require "jitprof.report.members"
local origin = require "jitprof.report.origin"
local renumbering = require "jitprof.report.renumbering"
local tables = require "jitprof.base.tables"
local units = require "jitprof.units"
local waits = require "jitprof.report.waits"

local selection = {}

local FIELDS = {
  pid = "number|table",
  pod = "string|table",
  thread = "string|number|table",
  from = "number|string",
  to = "number|string",
  focus = "string|table",
  ignore = "string|table",
  wait = "string|table",
}
local LONGEST_OFFSET = 1e9 -- seconds

---@param what string
---@param value any
---@return string[]
function selection.names(what, value)
  local list = type(value) == "table" and value or { value }
  for index = 1, math.max(#list, 1) do
    if type(list[index]) ~= "string" then
      error(what .. " takes a name, or a list of them", 0)
    end
  end
  return list
end

---@param value any
---@return string[] names
---@return string[] tids
local function threads(value)
  local list, names, tids = type(value) == "table" and value or { value }, {}, {}
  for index = 1, math.max(#list, 1) do
    local each = list[index]
    if type(each) ~= "string" and math.type(each) ~= "integer" then
      error("thread takes a thread's name or id, or a list of them", 0)
    end
    table.insert(type(each) == "string" and names or tids, tostring(each))
  end
  return names, tids
end

---@param value any
---@return string[]
local function pids(value)
  local list, decimals = type(value) == "table" and value or { value }, {}
  for index = 1, math.max(#list, 1) do
    if math.type(list[index]) ~= "integer" then
      error("pid takes a process's id, or a list of them", 0)
    end
    decimals[index] = tostring(list[index])
  end
  return decimals
end

---@param source jitprof.Origin
function selection.need_waits(source)
  if not kinds.of(source).is_interval then
    errors.usage("bad-usage", "this profile holds no waits", "take one with `jitprof run wall`")
  end
end

---@param value any
---@param source jitprof.Origin
---@return string[]
local function wait_classes(value, source)
  selection.need_waits(source)
  local classes, known = {}, {}
  for _, class in ipairs(waits.CLASSES) do
    known[class:lower()] = class
  end
  for index, word in ipairs(selection.names("wait", value)) do
    classes[index] = known[word:lower()]
      or errors.usage(
        "bad-value",
        ('there is no class of wait "%s"'):format(word),
        "there are " .. table.concat(waits.CLASSES, ", ")
      )
  end
  return classes
end

---@param text string
---@return number?
local function parse_offset(text)
  local sign, amount = text:match "^%s*([+-]?)(.*)$"
  local seconds = units.parse_duration(amount)
  return seconds and (sign == "-" and -seconds or seconds)
end

---@param what string
---@param value number|string
---@param source jitprof.Origin
---@return integer
local function moment(what, value, source)
  origin.need_times(source)
  local date = type(value) == "string" and units.parse_time(value)
  if date and not source.realtime_offset then
    errors.usage("no-wall-clock", "a perf.data has no time of day", "give seconds from its start")
  elseif date then
    return math.max(date - source.realtime_offset, 0)
  end
  local seconds = type(value) == "string" and parse_offset(value) or value
  if type(seconds) ~= "number" or seconds ~= seconds then
    errors.usage(
      "bad-value",
      ('%s takes a time, not "%s"'):format(what, value),
      "write 10 or 2m from the start, -30s from the end, or 2025-03-01T14:02:07Z"
    )
  end
  ---@cast seconds number
  local offset =
    math.floor(math.max(math.min(seconds, LONGEST_OFFSET), -LONGEST_OFFSET) * 1e9 + 0.5)
  return math.max((seconds < 0 and source.finish or source.start) + offset, 0)
end

---@param filter jitprof.Filter
---@param source jitprof.Origin
---@param stacks jitprof.native.Profile
---@return jitprof.native.Selection
function selection.of(filter, source, stacks)
  local problem
  if type(filter) ~= "table" then
    problem = 'filter takes a table, such as { thread = "main" }'
  else
    problem = tables.check_fields(filter, FIELDS)
  end
  if problem then
    error(problem, 3)
  end
  ---@type jitprof.native.Selection
  local wanted = {
    pids = filter.pid and renumbering.with_shifted(pids(filter.pid), source.id_shifts),
    focus = filter.focus and selection.names("focus", filter.focus),
    ignore = filter.ignore and selection.names("ignore", filter.ignore),
    waits = filter.wait and wait_classes(filter.wait, source),
    from = filter.from and moment("from", filter.from, source),
    to = filter.to and moment("to", filter.to, source),
    by_time = (filter.from or filter.to) ~= nil,
  }
  if filter.pod then
    local names = selection.names("pod", filter.pod)
    local in_pods = members.in_pods(source.manifest, stacks:group "process", names)
    local kept = { "" } -- An empty list would keep every process.
    for _, pid in ipairs(wanted.pids or tables.sorted_keys(in_pods)) do
      if in_pods[pid] then
        table.insert(kept, pid)
      end
    end
    wanted.pids = kept
  end
  if filter.thread then
    local names, tids = threads(filter.thread)
    wanted.threads, wanted.tids = names, renumbering.with_shifted(tids, source.id_shifts)
  end
  if wanted.from and wanted.to and wanted.from > wanted.to then
    local message = ("from (%s) is later than to (%s)"):format(filter.from, filter.to)
    local length = ("the capture lasts %.1f s"):format((source.finish - source.start) / 1e9)
    errors.usage("bad-value", message, length)
  end
  return wanted
end

return selection
