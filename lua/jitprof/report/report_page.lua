-- The `html` format: what lua/jitprof/report/web/report.js is told about a profile.
local json = require "jitprof.json"
local kinds = require "jitprof.bundle.kinds"
local origin = require "jitprof.report.origin"
local page = require "jitprof.report.page"
local summary = require "jitprof.report.summary"

local report_page = {}

local SCRIPTS = {
  "tabs.js",
  "call_tree.js",
  "flame_panel.js",
  "explorer.js",
  "profile.js",
  "view.js",
  "timeline.js",
  "neighbours.js",
  "methods.js",
  "threads.js",
  "header.js",
  "report.js",
}
local MOST_READINGS = 500
-- The page gets passed around, so it carries only the parts of the manifest that it shows.
local SHOWN_KEYS = "source verdict reasons notes target time samples cpu coverage labels ns_tids"

---Rows of counters.csv, thinned out. All but the RSS are running sums, and that keeps its peaks.
---@param csv string
---@return table[]
local function read_counters(csv)
  local readings, places = json.array(), nil
  local count = select(2, csv:gsub("\n", "")) - 1
  local stride, index, peak = count // MOST_READINGS + 1, 0, nil
  for line in csv:gmatch "[^\r\n]+" do
    local cells, column = {}, 0
    for cell in (line .. ","):gmatch "([^,]*)," do
      column = column + 1
      cells[places and places[column] or column] = not places and cell or tonumber(cell)
    end
    if places then
      peak = cells.rss_bytes and math.max(peak or 0, cells.rss_bytes) or peak
      if cells.elapsed_seconds and (index % stride == 0 or index == count - 1) then
        table.insert(readings, {
          time = cells.elapsed_seconds,
          cpu = cells.user_seconds and cells.user_seconds + (cells.system_seconds or 0),
          periods = cells.periods,
          throttled = cells.throttled_periods,
          rss = peak,
        })
        peak = nil
      end
      index = index + 1
    end
    places = places or cells
  end
  return readings
end

---@param source jitprof.Origin
---@param packed string? the samples; nil when sampling never started
---@param diagnosis jitprof.Diagnosis?
---@return string
function report_page.format(source, packed, diagnosis)
  local manifest, shown, spans = origin.describe(source), {}, json.array()
  for key in SHOWN_KEYS:gmatch "%S+" do
    shown[key] = manifest[key]
  end
  for index, span in ipairs(source.spans) do
    spans[index] = { (span[1] - source.start) / 1e9, (span[2] - source.start) / 1e9 }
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
      spans = spans,
      counters = read_counters(source.counters or ""),
    },
    packed = packed,
  }
end

return report_page
