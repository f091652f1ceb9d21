-- The `html` format: what lua/jitprof/report/web/report.js is told about a profile.
local kinds = require "jitprof.bundle.kinds"
local origin = require "jitprof.report.origin"
local page = require "jitprof.report.page"
local page_timeline = require "jitprof.report.page_timeline"
local summary = require "jitprof.report.summary"

local report_page = {}

local SCRIPTS = {
  "tabs.js",
  "call_tree.js",
  "flame_panel.js",
  "explorer.js",
  "profile.js",
  "view.js",
  "units.js",
  "time_axis.js",
  "tracks.js",
  "timeline.js",
  "breakdown.js",
  "selection.js",
  "neighbours.js",
  "methods.js",
  "threads.js",
  "header.js",
  "report.js",
}
-- The page gets passed around, so it carries only the parts of the manifest that it shows.
local SHOWN_KEYS = "source verdict reasons notes target time samples cpu coverage labels ns_tids"

---@param source jitprof.Origin
---@param packed string? the samples; nil when sampling never started
---@param diagnosis jitprof.Diagnosis?
---@return string
function report_page.format(source, packed, diagnosis)
  local manifest, shown = origin.describe(source), {}
  for key in SHOWN_KEYS:gmatch "%S+" do
    shown[key] = manifest[key]
  end
  return page.assemble {
    title = summary.describe_target(manifest) .. " · jitprof",
    body = page.source "report.html",
    scripts = SCRIPTS,
    data = {
      manifest = shown,
      diagnosis = diagnosis,
      kind = kinds.of(source),
      unit = source.unit,
      event = source.event,
      filter = source.filter,
      seconds = origin.seconds(source),
      timeline = page_timeline.describe(source),
    },
    packed = packed,
  }
end

return report_page
