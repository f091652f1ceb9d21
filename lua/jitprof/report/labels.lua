-- The labels of each process of a profile: where it ran, and what `--label` said.
local field = require "jitprof.report.field"
local members = require "jitprof.report.members"
local tables = require "jitprof.base.tables"

local labels = {}

---@alias jitprof.Labels table<string, string>

---@param manifest table
---@param found table[]
---@return table[] manifests of all that was merged
function labels.inputs_of(manifest, found)
  local inputs = field(manifest, "table", "inputs")
  for _, input in ipairs(inputs or {}) do
    labels.inputs_of(input, found)
  end
  if not inputs then
    table.insert(found, manifest)
  end
  return found
end

---@param manifest table
---@param process any an entry of its `processes`, or its target
---@return jitprof.Labels
local function of_process(manifest, process)
  local container = field(process, "string", "container", "name")
  local found = {
    node = members.host_of(manifest),
    namespace = field(process, "string", "pod", "namespace"),
    pod = field(process, "string", "pod", "name"),
    container = container,
    service = field(process, "string", "service") or container or field(process, "string", "name"),
  }
  for name, value in pairs(field(manifest, "table", "labels") or {}) do
    if type(name) == "string" and type(value) == "string" then
      found[name] = value
    end
  end
  return found
end

---Keeps only what both agree on.
---@param known jitprof.Labels?
---@param more jitprof.Labels
---@return jitprof.Labels
local function agree(known, more)
  local agreed = {}
  for name, value in pairs(more) do
    if not known or known[name] == value then
      agreed[name] = value
    end
  end
  return agreed
end

---Merged samples can be traced to their input only by their pid. An input that lists no processes
---may hold any pid, unless it is known to hold its target alone.
---@param manifest table
---@param pids integer[]
---@return table<integer, jitprof.Labels>
local function by_pid(manifest, pids)
  local found, inputs = {}, labels.inputs_of(manifest, {})
  for _, input in ipairs(inputs) do
    local processes, target = field(input, "table", "processes"), field(input, "table", "target")
    local pid = field(target, "number", "pid")
    local holds_any = not inputs[2] or not pid or field(input, "boolean", "sampling", "children")
    for _, process in ipairs(processes or { target or {} }) do
      local own, held = of_process(input, process), field(process, "table", "pids")
      if not processes and holds_any then
        held = pids
      end
      for _, each in ipairs(held or { field(process, "number", "pid") }) do
        found[each] = agree(found[each], own)
      end
    end
  end
  return found
end

---The processes of a profile, grouped by their labels. A label with an empty value is left out.
---@param manifest table
---@param stacks jitprof.native.Profile
---@param translate fun(own: jitprof.Labels): jitprof.Labels to the names that the reader knows
---@return jitprof.native.Series[]
function labels.series(manifest, stacks, translate)
  local pids = {}
  for index, row in ipairs(stacks:group "process") do
    pids[index] = row.pid or 0
  end
  table.sort(pids)
  local known, list, by_words = by_pid(manifest, pids), {}, {}
  for _, pid in ipairs(pids) do
    local translated, words = translate(known[pid] or {}), {}
    for _, name in ipairs(tables.sorted_keys(translated)) do
      if translated[name] ~= "" then
        table.insert(words, (name:gsub("%z", "\\x00"))) -- The writer takes C strings.
        table.insert(words, (translated[name]:gsub("%z", "\\x00")))
      end
    end
    local key = table.concat(words, "\0")
    if not by_words[key] then
      by_words[key] = { labels = words, pids = {} }
      table.insert(list, by_words[key])
    end
    table.insert(by_words[key].pids, pid)
  end
  return list
end

return labels
