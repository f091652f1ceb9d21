-- What a pprof file says besides its stacks.
local field = require "jitprof.report.field"
local kinds = require "jitprof.bundle.kinds"
local origin = require "jitprof.report.origin"

local pprof = {}

local LABELS = {
  { key = "namespace", path = { "target", "pod", "namespace" } },
  { key = "pod", path = { "target", "pod", "name" } },
  { key = "container", path = { "target", "container", "name" } },
}

---The writer takes C strings.
---@param value any
---@param ... string
---@return string?
local function text_at(value, ...)
  local found = field(value, "string", ...)
  return found and (found:gsub("%z", "\\x00"))
end

---@param manifest table
---@param found table[]
---@return table[] manifests of all that was merged
local function inputs_of(manifest, found)
  local inputs = field(manifest, "table", "inputs")
  for _, input in ipairs(inputs or {}) do
    inputs_of(input, found)
  end
  table.insert(found, not inputs and manifest or nil)
  return found
end

---@param manifests table[]
---@param path string[]
---@return string?
local function agreed(manifests, path)
  local value = text_at(manifests[1], table.unpack(path))
  for _, manifest in ipairs(manifests) do
    if text_at(manifest, table.unpack(path)) ~= value then
      return nil
    end
  end
  return value
end

---Merged samples can be traced to their input only by their pid.
---@param inputs table[]
---@return table<integer, table[]> suspects for each target's pid, the inputs that may hold it
local function by_pid(inputs)
  local suspects, open_ended = {}, {}
  for _, input in ipairs(inputs) do
    local pid = math.tointeger(field(input, "number", "target", "pid") or 0) or 0
    if pid > 0 and pid < 1 << 31 then
      suspects[pid] = suspects[pid] or {}
      table.insert(suspects[pid], input)
    end
    if pid == 0 or field(input, "boolean", "sampling", "children") then
      table.insert(open_ended, input)
    end
  end
  for _, list in pairs(suspects) do
    table.move(open_ended, 1, #open_ended, #list + 1, list)
  end
  return suspects
end

---@param inputs table[]
---@return jitprof.native.PprofLabel[]
local function labels_of(inputs)
  local labels, groups = {}, by_pid(inputs)
  for _, label in ipairs(LABELS) do
    for pid, suspects in pairs(agreed(inputs, label.path) and { [0] = inputs } or groups) do
      local value = agreed(suspects, label.path)
      table.insert(labels, value and { key = label.key, value = value, pid = pid })
    end
  end
  return labels
end

---@param source jitprof.Origin
---@return string
local function comment_of(source)
  local parts = { "jitprof: " .. (text_at(source.manifest, "verdict") or "no verdict") }
  for _, reason in ipairs(field(source.manifest, "table", "reasons") or {}) do
    table.insert(parts, (text_at(reason, "message")))
  end
  table.insert(parts, source.filter and "only samples with " .. source.filter)
  return table.concat(parts, "; ")
end

---@param source jitprof.Origin
---@return jitprof.native.PprofDescription
function pprof.describe(source)
  local is_time, inputs = source.unit == "nanoseconds", inputs_of(source.manifest, {})
  local is_cpu_time = is_time and source.kind == "on-cpu"
  local frequency = is_cpu_time and not source.is_uneven and field(source, "number", "frequency")
  local start = math.maxinteger
  for _, span in ipairs(source.spans) do
    start = math.min(start, span[1])
  end
  return {
    type = kinds.of(source).pprof_type or source.unit == "cycles" and "cycles" or text_at(
      source,
      "event"
    ) or "events",
    unit = (is_time or source.unit == "bytes") and source.unit or "count",
    period = frequency and frequency >= 1 and math.floor(1e9 / frequency) or nil,
    start = source.realtime_offset and math.max(start + source.realtime_offset, 0),
    duration = math.tointeger(origin.seconds(source) * 1e9 // 1),
    program = agreed(inputs, { "target", "name" }),
    comment = comment_of(source),
    labels = labels_of(inputs),
  }
end

return pprof
