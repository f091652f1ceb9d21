-- The `top` format: the hottest functions and the verdict, as text for a terminal.
local console = require "jitprof.base.console"
local field = require "jitprof.report.field"
local kinds = require "jitprof.kinds"
local selection = require "jitprof.target.selection"
local text = require "jitprof.text"
local units = require "jitprof.units"
local views = require "jitprof.report.views"
local whereabouts = require "jitprof.bundle.whereabouts"

local summary = {}

local percent = units.percent

local ROWS_AFTER_A_CAPTURE = 15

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
  if kinds.of(profile).noun == "waits" then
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
---@param view jitprof.View
---@return string
function summary.format(manifest, profile, view)
  local lines = { summary.describe_target(manifest) }
  if profile then
    table.insert(lines, describe_samples(manifest, profile))
  end
  if profile and profile.samples > 0 then
    views.add(lines, manifest, profile, view)
  end
  table.insert(lines, "")
  return printable_lines(lines) .. "\n" .. summary.findings(manifest) .. "\n"
end

---@param sealed jitprof.Sealed
---@param delivered jitprof.Delivered? where it went from its folder
function summary.print(sealed, delivered)
  delivered = delivered or { path = sealed.path }
  console.print(summary.format(sealed.manifest, sealed.profile, { limit = ROWS_AFTER_A_CAPTURE }))
  console.print(whereabouts.describe(delivered.path, delivered.sha256))
  if sealed.has_page then
    console.print "Report: open report.html, in the bundle, with a browser\n"
  end
end

return summary
