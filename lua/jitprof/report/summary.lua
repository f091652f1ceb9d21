-- The first screen: what was profiled, the diagnosis, a table and the verdict.
local commands = require "jitprof.diagnosis.commands"
local console = require "jitprof.base.console"
local field = require "jitprof.report.field"
local kinds = require "jitprof.bundle.kinds"
local selection = require "jitprof.target.selection"
local text = require "jitprof.text"
local units = require "jitprof.units"
local views = require "jitprof.report.views"
local whereabouts = require "jitprof.bundle.whereabouts"

local summary = {}

local percent = units.percent

local ROWS_AFTER_A_CAPTURE = 10
local SMALLEST_PART = 0.005

-- The activities, in the order shown. A tiny one is left out, unless it is marked `always`.
local ACTIVITIES = {
  { "application", "application", always = true },
  { "library", "libraries", always = true },
  { "gc", "GC" },
  { "jit", "JIT" },
  { "runtime", "runtime" },
  { "kernel", "kernel" },
  { "unknown", "no stack" },
}

-- Notes that do not change how a profile is read: they concern a small part, or the method.
local QUIET_NOTES = {}
for code in
  ([[
    binaries-set-aside cpu-came-online frequency-lowered frequent-wakeups headers-agreement
    jit-code-unnamed jitdump-untimed kernel-symbols-hidden no-rundown perf-map-used samples-lost
    stacks-incomplete symbols-missing waits-without-stack
  ]]):gmatch "%S+"
do
  QUIET_NOTES[code] = true
end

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
  local kind = kinds.of(profile)
  if kind.noun == "waits" then
    return describe_waits(manifest, profile)
  end
  local parts = { ("%d samples"):format(profile.samples) }
  local event, seconds =
    field(manifest, "string", "event"), field(manifest, "number", "samples", "span_seconds")
  if kind.heading ~= "samples" then
    local amount = kinds.amount(kind, profile.weight, profile.samples)
    local unit = kind.heading == "seconds" and " s" or ""
    table.insert(
      parts,
      1,
      ("%s%s %s in %.1f s"):format(amount, unit, kind.measure, profile.seconds)
    )
  elseif event and seconds then
    parts[1] = ("%s of %s in %.1f s"):format(parts[1], event, seconds)
  end
  local cores = field(manifest, "number", "cpu", "cores")
  if cores then
    table.insert(parts, ("%.2f cores"):format(cores))
  end
  local limit, throttled =
    field(manifest, "number", "cpu", "limit_cores"),
    field(manifest, "number", "cpu", "throttled_share")
  if limit and throttled then
    table.insert(parts, ("limit %g (%s of periods throttled)"):format(limit, percent(throttled)))
  end
  local modes = field(manifest, "table", "sampling", "modes")
  if modes and #modes == 1 then
    table.insert(parts, "user-only")
  elseif profile.samples > 0 and kind.heading == "samples" then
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

---@param lines string[]
---@param label string
---@param findings table
local function add_findings(lines, label, findings)
  for _, finding in ipairs(findings) do
    local message, remedy = field(finding, "string", "message"), field(finding, "string", "remedy")
    table.insert(lines, ("  %s: %s (%s)"):format(label, message, field(finding, "string", "code")))
    if remedy then
      table.insert(lines, "    remedy: " .. remedy)
    end
  end
end

---@param manifest table
---@return string
local function describe_verdict(manifest)
  local parts = {}
  for _, figure in ipairs {
    { "coverage", "named", label = "named" },
    { "coverage", "rooted", label = "rooted" },
    { "cpu", "accounted", label = "of CPU time accounted for" },
  } do
    local value = field(manifest, "number", table.unpack(figure))
    if value then
      table.insert(parts, percent(value) .. " " .. figure.label)
    end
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

---The verdict, with its reasons and with the notes that change the reading.
---@param manifest table
---@return string
function summary.findings(manifest)
  local shown, hidden = {}, 0
  for _, note in ipairs(field(manifest, "table", "notes") or {}) do
    if QUIET_NOTES[field(note, "string", "code")] then
      hidden = hidden + 1
    else
      table.insert(shown, note)
    end
  end
  local lines = { describe_verdict(manifest) }
  if hidden > 0 then
    local more = hidden == 1 and "1 minor note" or hidden .. " minor notes"
    lines[1] = ("%s; %s in the manifest"):format(lines[1], more)
  end
  add_findings(lines, "reason", field(manifest, "table", "reasons") or {})
  add_findings(lines, "note", shown)
  return printable_lines(lines)
end

---@param profile jitprof.Profile
---@return string
local function describe_split(profile)
  local shares, parts = {}, {}
  for _, row in ipairs(profile:group "activity") do
    shares[row.name] = row.share
  end
  for _, each in ipairs(ACTIVITIES) do
    local share = shares[each[1]] or 0
    if each.always or share >= SMALLEST_PART then
      table.insert(parts, ("%s %.0f%%"):format(each[2], share * 100))
    end
  end
  return table.concat(parts, ", ")
end

---@param profile jitprof.Profile
---@return string? nil where there is only one class
local function describe_classes(profile)
  local rows, whole, parts = profile:group "wait", 0, {}
  for _, row in ipairs(rows) do
    whole = whole + (row.name == "idle" and 0 or row.weight)
  end
  for _, row in ipairs(rows) do
    if row.name ~= "idle" and row.weight > SMALLEST_PART * whole then
      table.insert(parts, ("%s %.0f%%"):format(row.name, row.weight / whole * 100))
    end
  end
  return parts[2] and table.concat(parts, ", ")
end

---@param lines string[]
---@param diagnosis jitprof.Diagnosis
local function add_diagnosis(lines, diagnosis)
  local is_given = {}
  local function add(sentence, command)
    table.insert(lines, sentence)
    if command and not is_given[command] then
      is_given[command] = true
      table.insert(lines, "  next: " .. command)
    end
  end
  table.insert(lines, "")
  for _, finding in ipairs(diagnosis.findings) do
    add(finding.message, finding.next)
  end
  if diagnosis.advice then
    add(diagnosis.advice.message, diagnosis.advice.command)
  end
end

---@param manifest table
---@param profile jitprof.Profile?
---@param view jitprof.View
---@return string
function summary.format(manifest, profile, view)
  local lines = { summary.describe_target(manifest) }
  local trigger = field(manifest, "string", "labels", "trigger")
  if trigger then
    table.insert(lines, "taken because " .. trigger)
  end
  if profile then
    table.insert(lines, describe_samples(manifest, profile))
  end
  -- Whoever asks for another view has read the first screen.
  local is_first = not (view.by or view.tree or view.callers or view.callees)
  if is_first and profile then
    local diagnosis = profile:diagnose(view)
    if profile.samples > 0 and kinds.of(profile).heading == "samples" then
      table.insert(lines, describe_split(profile))
    elseif kinds.of(profile).is_interval and not view.idle then
      lines[#lines + 1] = describe_classes(profile)
    end
    add_diagnosis(lines, diagnosis)
  end
  if profile and profile.samples > 0 then
    views.add(lines, manifest, profile, view)
  end
  table.insert(lines, "")
  return printable_lines(lines) .. "\n" .. summary.findings(manifest) .. "\n"
end

---@param sealed jitprof.Sealed
---@param delivered jitprof.Delivered? where it went from its folder
---@param line jitprof.CommandLine? that of the capture
function summary.print(sealed, delivered, line)
  delivered = delivered or { path = sealed.path }
  local way = { inputs = { commands.input(delivered.path) }, line = line }
  local view = { limit = ROWS_AFTER_A_CAPTURE, way = way }
  console.print(summary.format(sealed.manifest, sealed.profile, view))
  console.print(whereabouts.describe(delivered.path, delivered.sha256))
  if sealed.has_page then
    console.print "Report: open report.html, in the bundle, with a browser\n"
  end
end

return summary
