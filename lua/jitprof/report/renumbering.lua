-- Keeps apart the processes of a merge that had one pid, as on two nodes. As in a store, the later
-- one gets a round number added to its ids, and with it all of its input.
local field = require "jitprof.report.field"
local json = require "jitprof.json"
local roster = require "jitprof.store.roster"
local tables = require "jitprof.base.tables"

local renumbering = {}

-- Ids have 32 bits. Any further input keeps its own.
local LARGEST_SHIFT = 200 * roster.STEP

---What is known of each process that tells it from others with its pid.
---@param manifest any
---@param found table<integer, table>
---@return table<integer, table>
local function identify(manifest, found)
  for _, input in ipairs(field(manifest, "table", "inputs") or {}) do
    identify(input, found)
  end
  -- A perf.data says no more of a process than its name.
  for _, entry in ipairs(field(manifest, "table", "commands") or {}) do
    local pid = field(entry, "number", "pid")
    if math.type(pid) == "integer" then
      found[pid] = { command = field(entry, "string", "name") }
    end
  end
  local target = field(manifest, "table", "target")
  for _, entry in ipairs(field(manifest, "table", "processes") or { target }) do
    for _, pid in ipairs(field(entry, "table", "pids") or { field(entry, "number", "pid") }) do
      if math.type(pid) == "integer" then
        local is_target = pid == field(target, "number", "pid")
        found[pid] = {
          boot = field(manifest, "string", "identity", "before", "boot_id"),
          container = field(entry, "string", "container", "id"),
          pod = field(entry, "string", "pod", "name"),
          start = is_target and field(target, "number", "start_time") or nil,
          name = field(entry, "number", "pid") and field(entry, "string", "name"),
        }
      end
    end
  end
  return found
end

---@param own table<integer, table>
---@param taken table<integer, table>
---@param shift integer
---@return integer? pid one that another process has, once it is shifted
local function clash(own, taken, shift)
  for pid, facts in pairs(own) do
    for key, value in pairs(taken[pid + shift] or {}) do
      if facts[key] and facts[key] ~= value then
        return pid
      end
    end
  end
end

---A copy of a manifest, or of a part of one, with other ids.
---@param value any
---@param shift integer
---@return any
local function shifted(value, shift)
  if math.type(value) == "integer" then
    return value + shift
  elseif type(value) ~= "table" or value == json.null then
    return value
  end
  local copied = tables.copy(value)
  copied.pid, copied.target = shifted(value.pid, shift), shifted(value.target, shift)
  for _, key in ipairs { "pids", "processes", "commands", "inputs" } do
    local list = field(value, "table", key)
    if list then
      copied[key] = json.array()
      for index, item in ipairs(list) do
        copied[key][index] = shifted(item, shift)
      end
    end
  end
  if field(value, "table", "ns_tids") then
    copied.ns_tids = {}
    for tid, inside in pairs(value.ns_tids) do
      copied.ns_tids[tostring(shifted(tonumber(tid) or tid, shift))] = inside
    end
  end
  return copied
end

---Shifts the ids of each input that shares a pid with an earlier one. Two processes with one pid
---count as the same process, unless their manifests show that they differ.
---@param manifests table[] of the inputs; those whose ids change are replaced
---@return integer[] shifts what to add to the ids of each
---@return table? note that says so
function renumbering.apply(manifests)
  local taken, shifts, note = {}, {}, nil
  for index, manifest in ipairs(manifests) do
    local own, shift = identify(manifest, {}), 0
    local shared = clash(own, taken, 0)
    while shift <= LARGEST_SHIFT and clash(own, taken, shift) do
      shift = shift + roster.STEP
    end
    shifts[index] = shift <= LARGEST_SHIFT and shift or 0
    if shifts[index] > 0 then
      manifests[index] = shifted(manifest, shift)
      local message =
        "different processes had the same pid, so %d stands for the pid %d of input %d"
      note = note
        or { code = "pids-reused", message = message:format(shared + shift, shared, index) }
    end
    for pid, facts in pairs(own) do
      taken[pid + shifts[index]] = taken[pid + shifts[index]] or facts
    end
  end
  return shifts, note
end

---The ids in a merge of all that had these ids on their hosts.
---@param ids string[]
---@param shifts integer[]?
---@return string[]
function renumbering.with_shifted(ids, shifts)
  local all, is_used = table.move(ids, 1, #ids, 1, {}), { [0] = true }
  for _, shift in ipairs(shifts or {}) do
    for _, id in ipairs(is_used[shift] and {} or ids) do
      table.insert(all, tostring(tonumber(id) + shift))
    end
    is_used[shift] = true
  end
  return all
end

return renumbering
