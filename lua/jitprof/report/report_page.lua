-- The `html` format: what lua/jitprof/report/web/report.js is told about a profile.
local kinds = require "jitprof.bundle.kinds"
local origin = require "jitprof.report.origin"
local page = require "jitprof.report.page"
local page_subject = require "jitprof.report.page_subject"
local page_timeline = require "jitprof.report.page_timeline"
local roster = require "jitprof.store.roster"
local verdict = require "jitprof.bundle.verdict"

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
  "choice.js",
  "groups.js",
  "threads.js",
  "processes.js",
  "trust.js",
  "header.js",
  "report.js",
}
-- The page gets passed around, so it carries only the parts of the manifest that it shows.
local SHOWN_KEYS = "source verdict reasons notes target selection time cpu labels"

---@param source jitprof.Origin
---@param profile jitprof.Profile? nil when sampling never started
---@param view jitprof.View
---@return string
function report_page.format(source, profile, view)
  local manifest, shown = origin.describe(source), {}
  for key in SHOWN_KEYS:gmatch "%S+" do
    shown[key] = manifest[key]
  end
  local processes = page_subject.processes(manifest, profile)
  local title, pod = page_subject.title(manifest, processes), #processes == 1 and processes[1].pod
  return page.assemble {
    title = ("%s%s · jitprof"):format(title, pod and " · " .. pod or ""),
    body = page.source "report.html",
    styles = { "header.css", "timeline.css" },
    scripts = SCRIPTS,
    data = {
      manifest = shown,
      title = title,
      processes = processes,
      ns_tids = page_subject.inside_ids(manifest),
      id_step = roster.STEP,
      samples = profile and profile.samples,
      coarse_samples = verdict.COARSE_SAMPLES,
      diagnosis = profile and profile:diagnose(view),
      kind = kinds.of(source),
      unit = source.unit,
      event = source.event,
      filter = source.filter,
      seconds = origin.seconds(source),
      timeline = page_timeline.describe(source),
    },
    packed = profile and profile:pack(),
  }
end

return report_page
