-- What a page says was profiled: its title, and each process with where it ran.
local field = require "jitprof.report.field"
local json = require "jitprof.json"
local labels = require "jitprof.report.labels"
local members = require "jitprof.report.members"
local summary = require "jitprof.report.summary"

local page_subject = {}

---@param manifest table
---@param profile jitprof.Profile?
---@return table[] heaviest first; without samples, the target
function page_subject.processes(manifest, profile)
  local rows = profile and profile:group "process" or {}
  if not rows[1] and field(manifest, "number", "target", "pid") then
    rows = { manifest.target }
    manifest = { processes = rows, host = manifest.host, labels = manifest.labels }
  end
  local known, listed = members.of(manifest, rows), json.array()
  for index, row in ipairs(rows) do
    local member = known[row.pid or 0]
    listed[index] = {
      pid = row.pid or 0,
      name = member.name or row.name,
      main = member.main,
      runtime = member.runtime,
      host = member.host,
      pod = not member.pod:find "^%[" and member.pod or nil,
      container = member.container,
    }
  end
  return listed
end

---@param manifest table
---@param processes table[]
---@return string
function page_subject.title(manifest, processes)
  local pid = field(manifest, "number", "target", "pid")
  if not pid or field(manifest, "string", "source") then
    return summary.describe_target(manifest)
  elseif #processes == 1 and processes[1].main then
    return processes[1].main
  elseif field(manifest, "string", "selection", "kind") then
    return (summary.describe_target(manifest):gsub("^%l", string.upper))
  end
  local main = field(manifest, "string", "target", "main")
  for _, process in ipairs(processes) do
    -- A shell may have become the program.
    if process.main and process.pid == pid then
      main = process.main
    end
  end
  return main or field(manifest, "string", "target", "name") or "Profile"
end

---@param manifest table
---@return table<string, any> ids each thread's in its container, by that on its host
function page_subject.inside_ids(manifest)
  local ids = {}
  for _, input in ipairs(labels.inputs_of(manifest, {})) do
    for tid, inside in pairs(field(input, "table", "ns_tids") or {}) do
      ids[tostring(tid)] = inside
    end
  end
  return ids
end

return page_subject
