-- The `top` format: the hottest functions and the verdict, as text for a terminal.
local console = require "jitprof.base.console"
local field = require "jitprof.report.field"
local members = require "jitprof.report.members"
local selection = require "jitprof.target.selection"
local text = require "jitprof.text"
local units = require "jitprof.units"
local whereabouts = require "jitprof.bundle.whereabouts"

local summary = {}

local percent = units.percent

local ROWS_AFTER_A_CAPTURE = 15
local PROCESSES_SHOWN = 5
local SMALLEST_CALLER = 0.01
local INLINED_MARK, INLINED_SHOWN = "[+inlined]", 6

---@param manifest table
---@return string
function summary.describe_target(manifest)
  if field(manifest, "string", "source") then
    return manifest.source
  end
  local kind = field(manifest, "string", "selection", "kind")
  if kind then
    return selection.describe { kind = kind, name = field(manifest, "string", "selection", "name") }
  end
  local name = field(manifest, "string", "target", "name") or "process"
  local line = ("%s (pid %s)"):format(name, field(manifest, "number", "target", "pid") or "unknown")
  local pod = field(manifest, "string", "target", "pod", "name")
  local container = field(manifest, "string", "target", "container", "name")
  if pod then
    local namespace = field(manifest, "string", "target", "pod", "namespace")
    return ("%s in pod %s%s"):format(line, namespace and namespace .. "/" or "", pod)
  end
  return container and line .. " in container " .. container or line
end

---@param manifest table
---@param profile jitprof.Profile
---@return string
local function describe_waits(manifest, profile)
  local seconds = field(manifest, "number", "samples", "span_seconds")
  return ("%d waits%s; its threads were blocked for %.3f s together"):format(
    profile.samples,
    seconds and (" in %.1f s"):format(seconds) or "",
    profile.weight / 1e9
  )
end

---@param manifest table
---@param profile jitprof.Profile
---@return string
local function describe_samples(manifest, profile)
  if profile.kind == "off-cpu" then
    return describe_waits(manifest, profile)
  end
  local parts = { ("%d samples"):format(profile.samples) }
  local event, seconds =
    field(manifest, "string", "event"), field(manifest, "number", "samples", "span_seconds")
  if event and seconds then
    parts[1] = ("%s of %s in %.1f s"):format(parts[1], event, seconds)
  end
  local cores = field(manifest, "number", "cpu", "cores")
  table.insert(parts, cores and ("%.2f cores"):format(cores))
  local limit, throttled =
    field(manifest, "number", "cpu", "limit_cores"),
    field(manifest, "number", "cpu", "throttled_share")
  table.insert(
    parts,
    limit and throttled and ("limit %g (%s of periods throttled)"):format(limit, percent(throttled))
  )
  local modes = field(manifest, "table", "sampling", "modes")
  if modes and #modes == 1 then
    table.insert(parts, "user-only")
  elseif profile.samples > 0 then
    table.insert(
      parts,
      ("%s user, %s kernel"):format(
        percent(1 - profile.kernel_share),
        percent(profile.kernel_share)
      )
    )
  end
  return table.concat(parts, ", ")
end

---A function's name with its module, which a name in brackets already has, and its mark.
---@param row jitprof.FunctionRow
---@return string
function summary.label(row)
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
  local rows, is_time = profile:group(by), profile.kind == "off-cpu"
  local known = members.of(manifest, by == "process" and rows or {})
  table.insert(lines, "")
  table.insert(lines, ("%7s %8s  %s"):format("share", is_time and "seconds" or "samples", by))
  for index = 1, math.min(#rows, limit or #rows) do
    local row = rows[index]
    local label = row.tid and ("%s (tid %d)"):format(row.name, row.tid) or row.name
    if by == "process" then
      local member = known[row.pid or 0]
      local runtime = member.runtime and member.runtime ~= "native" and ", " .. member.runtime or ""
      local pod = member.pod:find "^%[" and "" or " in pod " .. member.pod
      label = ("%s (pid %d%s)%s"):format(member.name or row.name, row.pid or 0, runtime, pod)
    end
    local amount = is_time and ("%.3f"):format(row.weight / 1e9) or row.samples
    table.insert(lines, ("%7s %8s  %s"):format(percent(row.share), amount, label))
  end
  if limit and #rows > limit then
    table.insert(lines, ("%18sand %d more"):format("", #rows - limit))
  end
end

---@param profile jitprof.Profile
---@param limit integer?
---@return jitprof.FunctionRow[]
local function by_total(profile, limit)
  local rows, place = profile:top(), {}
  for index, row in ipairs(rows) do
    place[row] = index
  end
  table.sort(rows, function(a, b)
    return a.total > b.total or a.total == b.total and place[a] < place[b]
  end)
  return table.move(rows, 1, math.min(#rows, limit or #rows), 1, {})
end

---@param lines string[]
---@param profile jitprof.Profile
---@param limit integer?
---@param by string?
local function add_table(lines, profile, limit, by)
  table.insert(lines, "")
  local is_time = profile.kind == "off-cpu"
  local heading = is_time and "seconds" or "samples"
  table.insert(lines, ("%7s %7s %8s  %s"):format("self", "total", heading, "function"))
  local has_mark = false
  for _, row in ipairs(by == "total" and by_total(profile, limit) or profile:top(limit)) do
    local figures = ("%7s %7s %8s  "):format(
      percent(row.self),
      percent(row.total),
      is_time and ("%.3f"):format(row.total_weight / 1e9) or row.self_samples
    )
    if not limit or row.self_samples > 0 or row.total >= SMALLEST_CALLER then
      table.insert(lines, figures .. summary.label(row))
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

---@param lines string[]
---@param label string
---@param findings table?
local function add_findings(lines, label, findings)
  for _, finding in ipairs(findings or {}) do
    local message, remedy = field(finding, "string", "message"), field(finding, "string", "remedy")
    table.insert(lines, ("  %s: %s (%s)"):format(label, message, field(finding, "string", "code")))
    table.insert(lines, remedy and "    remedy: " .. remedy)
  end
end

---@param manifest table
---@return string
local function describe_verdict(manifest)
  local parts = {}
  for _, figure in ipairs {
    { "coverage", "named" },
    { "coverage", "rooted" },
    { "cpu", "accounted" },
  } do
    local value = field(manifest, "number", table.unpack(figure))
    table.insert(
      parts,
      value
        and percent(value)
          .. " "
          .. (figure[1] == "cpu" and "of CPU time accounted for" or figure[2])
    )
  end
  local line = "Verdict: " .. (field(manifest, "string", "verdict") or "unknown")
  return #parts > 0 and ("%s (%s)"):format(line, table.concat(parts, ", ")) or line
end

---@param lines string[]
---@return string
local function printable_lines(lines)
  for index, line in ipairs(lines) do
    lines[index] = text.printable(line)
  end
  return table.concat(lines, "\n")
end

---The verdict, with its reasons and notes.
---@param manifest table
---@return string
function summary.findings(manifest)
  local lines = { describe_verdict(manifest) }
  add_findings(lines, "reason", field(manifest, "table", "reasons"))
  add_findings(lines, "note", field(manifest, "table", "notes"))
  return printable_lines(lines)
end

---@param manifest table
---@param profile jitprof.Profile?
---@param limit integer? rows at most
---@param by string? as in `jitprof.View`
---@return string
function summary.format(manifest, profile, limit, by)
  local lines = { summary.describe_target(manifest) }
  if profile then
    table.insert(lines, describe_samples(manifest, profile))
  end
  if profile and profile.samples > 0 then
    if by == "thread" or by == "process" or by == "pod" then
      add_groups(lines, manifest, profile, limit, by)
    else
      if not by and #(field(manifest, "table", "processes") or {}) > 1 then
        add_groups(lines, manifest, profile, PROCESSES_SHOWN, "process")
      end
      add_table(lines, profile, limit, by)
    end
  end
  table.insert(lines, "")
  return printable_lines(lines) .. "\n" .. summary.findings(manifest) .. "\n"
end

---@param sealed jitprof.Sealed
---@param delivered jitprof.Delivered? where it went from its folder
function summary.print(sealed, delivered)
  delivered = delivered or { path = sealed.path }
  console.print(summary.format(sealed.manifest, sealed.profile, ROWS_AFTER_A_CAPTURE))
  console.print(whereabouts.describe(delivered.path, delivered.sha256))
  if sealed.has_page then
    console.print "Report: open report.html, in the bundle, with a browser\n"
  end
end

return summary
