-- Which pod each process of a profile was in, by its manifest.
local errors = require "jitprof.errors"
local field = require "jitprof.report.field"

local members = {}

local NO_POD, SEVERAL = "[no pod]", "[several pods]"

---@class jitprof.Member
---@field pod string
---@field service string? the pod's workload
---@field name string?
---@field runtime string?
---@field main string? its main class, jar, assembly or script
---@field container string?
---@field host string?

---@param entry any a process, or a manifest's target
---@return string
local function pod_name(entry)
  local name, namespace =
    field(entry, "string", "pod", "name"), field(entry, "string", "pod", "namespace")
  if name and namespace then
    return namespace .. "/" .. name
  end
  return name or NO_POD
end

---The node's name. In a pod, jitprof's own host name is that of the pod.
---@param manifest any
---@return string?
function members.host_of(manifest)
  return field(manifest, "string", "labels", "kubernetes.node")
    or field(manifest, "string", "host", "name")
end

---@param manifest any
---@param pids integer[] of the profile
---@param found table<integer, jitprof.Member>
local function add_manifest(manifest, pids, found)
  for _, input in ipairs(field(manifest, "table", "inputs") or {}) do
    add_manifest(input, { field(input, "number", "target", "pid") }, found)
  end
  -- A bundle from before `processes` holds only its target, and the target's children.
  local listed = field(manifest, "table", "processes")
  if not listed and field(manifest, "table", "target") then
    listed = { { pids = pids, pod = manifest.target.pod, container = manifest.target.container } }
  end
  for _, entry in ipairs(listed or {}) do
    local id = field(entry, "string", "container", "id")
    for _, pid in ipairs(field(entry, "table", "pids") or { field(entry, "number", "pid") }) do
      local pod = pod_name(entry)
      if found[pid] and found[pid].pod ~= pod then
        pod = SEVERAL
      end
      found[pid] = {
        pod = pod,
        name = field(entry, "number", "pid") and field(entry, "string", "name"),
        runtime = field(entry, "string", "runtime"),
        service = field(entry, "string", "service"),
        main = field(entry, "string", "main"),
        container = field(entry, "string", "container", "name") or id and id:sub(1, 12),
        host = members.host_of(manifest),
      }
    end
  end
end

---@param manifest table
---@param processes jitprof.GroupRow[]
---@return table<integer, jitprof.Member> by pid, for each of `processes`
function members.of(manifest, processes)
  local pids, found = {}, {}
  for index, row in ipairs(processes) do
    pids[index] = row.pid or 0
  end
  add_manifest(manifest, pids, found)
  for _, pid in ipairs(pids) do
    found[pid] = found[pid] or { pod = NO_POD }
  end
  return found
end

---@param manifest table
---@param processes jitprof.GroupRow[]
---@return jitprof.GroupRow[] heaviest first
function members.by_pod(manifest, processes)
  local known, by_name, rows = members.of(manifest, processes), {}, {}
  for _, process in ipairs(processes) do
    local name = known[process.pid or 0].pod
    if not by_name[name] then
      by_name[name] = { name = name, samples = 0, weight = 0 }
      table.insert(rows, by_name[name])
    end
    by_name[name].samples = by_name[name].samples + process.samples
    by_name[name].weight = by_name[name].weight + process.weight
  end
  table.sort(rows, function(a, b)
    return a.weight > b.weight or a.weight == b.weight and a.name < b.name
  end)
  return rows
end

---The pids, as text, of the pods that `words` name. A pod's whole name, or that of its workload,
---beats the start of a name.
---@param manifest table
---@param processes jitprof.GroupRow[]
---@param words string[] each [NAMESPACE/]NAME
---@param is_strict boolean? the start of a name does not count, but NAMESPACE/ does
---@return table<string, true>
function members.in_pods(manifest, processes, words, is_strict)
  local known, pids = members.of(manifest, processes), {}
  for _, word in ipairs(words) do
    local exact, begun = {}, {}
    for pid, member in pairs(known) do
      local name = word:find "/" and member.pod or member.pod:match "[^/]*$"
      if member.pod == SEVERAL then
        local message = ("pid %s is in several pods of the merged profiles"):format(pid)
        errors.usage("bad-usage", message, "filter each input by itself")
      elseif name:sub(1, #word) == word then
        local is_whole = name == word or word:match "[^/]*$" == member.service or word:find "/$"
        table.insert(is_whole and exact or begun, tostring(pid))
      end
    end
    for _, pid in ipairs((exact[1] or is_strict) and exact or begun) do
      pids[pid] = true
    end
  end
  return pids
end

return members
