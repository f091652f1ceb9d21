-- The formats of a report.
local errors = require "jitprof.errors"
local json = require "jitprof.json"
local kinds = require "jitprof.bundle.kinds"
local origin = require "jitprof.report.origin"
local report_page = require "jitprof.report.report_page"
local summary = require "jitprof.report.summary"
local tree = require "jitprof.report.tree"
local views = require "jitprof.report.views"

local writers = {}

local TOP_ROWS = 30
local BY_EXTENSION = {
  txt = "top",
  folded = "folded",
  collapsed = "folded",
  json = "json",
  html = "html",
  htm = "html",
  gz = "pprof",
  pprof = "pprof",
}

writers.FORMATS = { "top", "tree", "folded", "json", "html", "pprof" }
writers.VIEWS = { "self", "total", "thread", "process", "pod" }
writers.VIEW_FIELDS = {
  way = "table",
  idle = "boolean",
  limit = "number",
  by = "string",
  callers = "string",
  callees = "string",
  tree = "boolean",
}

---The format that a file's name calls for, if any.
---@param path string?
---@return string?
function writers.format_of(path)
  local name = (path or ""):lower()
  -- Of the formats, only pprof's is ever compressed.
  local packed = BY_EXTENSION[name:match "%.(%w+)%.gz$"]
  if packed and packed ~= "pprof" then
    return nil
  end
  return BY_EXTENSION[name:match "%.(%w+)$"]
end

---Like `format_of`, but refuses a name whose extension promises what jitprof does not write.
---@param path string?
---@param default string for a name with no extension
---@return string
function writers.choose(path, default)
  local format = writers.format_of(path)
  if not format and (path or ""):find "[^/]%.%d*%a%w*$" then
    errors.usage(
      "bad-value",
      ("the extension of %s matches none of jitprof's formats"):format(path),
      "end it in .html (which has a flame graph), .txt, .json, .folded or .pb.gz, or name a format"
    )
  end
  return format or default
end

---@param view jitprof.View
---@param defaults jitprof.View
---@return jitprof.View
local function with_defaults(view, defaults)
  for key, value in pairs(view) do
    defaults[key] = value
  end
  return defaults
end

---@param output jitprof.File
---@param profile jitprof.Profile
---@param source jitprof.Origin
---@param view jitprof.View
function writers.top(output, profile, source, view)
  view = with_defaults(view, { limit = TOP_ROWS })
  output:write(summary.format(origin.describe(source), profile, view))
end

---@param output jitprof.File
---@param profile jitprof.Profile
---@param source jitprof.Origin
---@param view jitprof.View
function writers.tree(output, profile, source, view)
  view = with_defaults(view, { tree = true })
  output:write(summary.format(origin.describe(source), profile, view))
end

---@param output jitprof.File
---@param profile jitprof.Profile
function writers.folded(output, profile)
  profile:write_folded(output)
end

---@param output jitprof.File
---@param profile jitprof.Profile
function writers.pprof(output, profile)
  profile:write_pprof(output)
end

---@param output jitprof.File
---@param profile jitprof.Profile
---@param source jitprof.Origin
---@param view jitprof.View
function writers.json(output, profile, source, view)
  local functions, manifest = views.functions(profile, view), source.manifest
  for _, row in ipairs(functions) do
    row.module = row.module or json.null
  end
  local found = profile:diagnose(view)
  for _, finding in ipairs(found.findings) do
    finding.next = finding.next or json.null --[[@as string]]
  end
  local report = {
    diagnosis = found.findings,
    next = found.advice or json.null,
    manifest = manifest,
    filter = source.filter,
    kind = profile.kind,
    unit = profile.unit,
    samples = {
      count = profile.samples,
      weight = profile.weight,
      kernel_share = profile.kernel_share,
    },
    events = manifest.events or { { name = manifest.event, count = profile.samples } },
    activities = json.array(profile:group "activity"),
    functions = json.array(functions),
    threads = json.array(profile:threads()),
    processes = json.array(profile:group "process"),
    pods = json.array(profile:group "pod"),
  }
  if tree.is_wanted(view) then
    report.calls = json.array(tree.list(profile, view))
  end
  if kinds.of(profile).is_interval then
    report.waits = json.array(profile:group "wait-site")
  end
  if profile.kind == "locks" then
    report.holders = json.array(profile:group "lock-holder")
  end
  output:write(json.encode(report, { pretty = true }) .. "\n")
end

---@param output jitprof.File
---@param profile jitprof.Profile
---@param source jitprof.Origin
---@param view jitprof.View
function writers.html(output, profile, source, view)
  output:write(report_page.format(source, profile, view))
end

return writers
