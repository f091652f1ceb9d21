-- The tables of the `top` format.
local allocation_sites = require "jitprof.report.allocation_sites"
local calls = require "jitprof.report.calls"
local field = require "jitprof.report.field"
local kinds = require "jitprof.bundle.kinds"
local members = require "jitprof.report.members"
local tree = require "jitprof.report.tree"
local units = require "jitprof.units"
local waits = require "jitprof.report.waits"

local views = {}

local percent = units.percent

local PROCESSES_SHOWN = 5
local SMALLEST_CALLER = 0.01
local INLINED_MARK, INLINED_SHOWN = "[+inlined]", 6

---A function's name with its module, which a name in brackets already has, and its mark.
---@param row jitprof.FunctionRow|jitprof.CallNode
---@return string
function views.label(row)
  local label = row.name
  if row.module and not row.name:find "^%[" then
    label = label .. "  [" .. row.module .. "]"
  end
  if row.includes_inlined then
    label = label .. "  " .. INLINED_MARK
  end
  return label
end

---@param names string[]
---@return string
local function list_inlined(names)
  local shown = {}
  for index = 1, math.min(#names, INLINED_SHOWN) do
    shown[index] = names[index]:gsub("%(.*", ""):match "[^.]*%.?[^.]*$"
  end
  local more = #names > #shown and (" and %d more"):format(#names - #shown) or ""
  return table.concat(shown, ", ") .. more
end

---@param lines string[]
---@param manifest table
---@param profile jitprof.Profile
---@param limit integer?
---@param by "thread"|"process"|"pod"
local function add_groups(lines, manifest, profile, limit, by)
  local rows, kind = profile:group(by), kinds.of(profile)
  local known = members.of(manifest, by == "process" and rows or {})
  table.insert(lines, "")
  table.insert(lines, ("%7s %9s  %s"):format("share", kind.heading, by))
  for index = 1, math.min(#rows, limit or #rows) do
    local row = rows[index]
    local label = row.tid and ("%s (tid %d)"):format(row.name, row.tid) or row.name
    if by == "process" then
      local member = known[row.pid or 0]
      local runtime = ""
      if member.runtime and member.runtime ~= "native" then
        runtime = ", " .. member.runtime
      end
      local pod = member.pod:find "^%[" and "" or " in pod " .. member.pod
      label = ("%s (pid %d%s)%s"):format(member.name or row.name, row.pid or 0, runtime, pod)
    end
    local amount = kinds.amount(kind, row.weight, row.samples)
    table.insert(lines, ("%7s %9s  %s"):format(percent(row.share), amount, label))
  end
  if limit and #rows > limit then
    table.insert(lines, ("%19sand %d more"):format("", #rows - limit))
  end
end

---The functions that a view lists, in its order.
---@param profile jitprof.Profile
---@param view jitprof.View
---@return jitprof.FunctionRow[]
function views.functions(profile, view)
  local limit = view.limit ~= 0 and view.limit or nil
  if view.by ~= "total" then
    return profile:top(limit)
  end
  local rows = calls.by_total(profile:top())
  return table.move(rows, 1, math.min(#rows, limit or #rows), 1, {})
end

---@param lines string[]
---@param profile jitprof.Profile
---@param limit integer?
---@param by string?
local function add_table(lines, profile, limit, by)
  table.insert(lines, "")
  local kind = kinds.of(profile)
  table.insert(lines, ("%7s %7s %9s  %s"):format("self", "total", kind.heading, "function"))
  local has_mark = false
  for _, row in ipairs(views.functions(profile, { limit = limit, by = by })) do
    local figures = ("%7s %7s %9s  "):format(
      percent(row.self),
      percent(row.total),
      kinds.amount(kind, row.total_weight, by == "total" and row.total_samples or row.self_samples)
    )
    if not limit or row.self_samples > 0 or row.total >= SMALLEST_CALLER then
      table.insert(lines, figures .. views.label(row))
    end
    local inlined = row.includes_inlined
    has_mark = has_mark or inlined ~= nil
    if inlined and inlined[1] ~= "[unlisted]" then
      table.insert(lines, (" "):rep(#figures + 2) .. "may include: " .. list_inlined(inlined))
    end
  end
  if has_mark then
    table.insert(
      lines,
      INLINED_MARK .. ": self includes any inlined code, which the runtime cannot tell apart"
    )
  end
end

---Adds the tables that a view asks for, each after an empty line. The lines are not yet printable.
---@param lines string[]
---@param manifest table
---@param profile jitprof.Profile
---@param view jitprof.View without a limit, all rows are listed
function views.add(lines, manifest, profile, view)
  local limit, by = view.limit ~= 0 and view.limit or nil, view.by
  local busy <close>, set_aside = waits.without_idle(profile, view)
  profile = busy or profile
  if tree.is_wanted(view) then
    tree.add(lines, profile, view, views.label)
  elseif by == "thread" or by == "process" or by == "pod" then
    add_groups(lines, manifest, profile, limit, by --[[@as "thread"|"process"|"pod"]])
  else
    if not by and #(field(manifest, "table", "processes") or {}) > 1 then
      add_groups(lines, manifest, profile, PROCESSES_SHOWN, "process")
    end
    if not by and kinds.of(profile).is_interval then
      waits.add_table(lines, profile, limit)
    elseif not by and profile.kind == "alloc" then
      allocation_sites.add_table(lines, profile, limit)
    else
      add_table(lines, profile, limit, by)
    end
  end
  table.insert(lines, set_aside)
  if busy then
    lines[#lines + 1] = waits.describe_gaps(busy)
  end
end

return views
