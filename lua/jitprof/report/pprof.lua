-- What a pprof file says besides its stacks.
local field = require "jitprof.report.field"
local kinds = require "jitprof.bundle.kinds"
local labels = require "jitprof.report.labels"
local origin = require "jitprof.report.origin"

local pprof = {}

---The text that the keys lead to, with NUL bytes escaped, because the writer takes C strings.
---@param value any
---@param ... string
---@return string?
local function text_at(value, ...)
  local found = field(value, "string", ...)
  return found and (found:gsub("%z", "\\x00"))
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

---@param source jitprof.Origin
---@return string
local function comment_of(source)
  local parts = { "jitprof: " .. (text_at(source.manifest, "verdict") or "no verdict") }
  for _, reason in ipairs(field(source.manifest, "table", "reasons") or {}) do
    table.insert(parts, (text_at(reason, "message")))
  end
  if source.filter then
    table.insert(parts, "only samples with " .. source.filter)
  end
  return table.concat(parts, "; ")
end

---@param source jitprof.Origin
---@return jitprof.native.Description
function pprof.describe(source)
  local is_time, inputs = source.unit == "nanoseconds", labels.inputs_of(source.manifest, {})
  local is_cpu_time = is_time and source.kind == "on-cpu"
  local frequency, period = field(source, "number", "frequency"), nil
  if is_cpu_time and not source.is_uneven and frequency and frequency >= 1 then
    period = math.floor(1e9 / frequency)
  end
  local start = math.maxinteger
  for _, span in ipairs(source.spans) do
    start = math.min(start, span[1])
  end
  local event = text_at(source, "event") or "events"
  if source.unit == "cycles" then
    event = "cycles"
  end
  local type = kinds.of(source).pprof_type or event
  local unit = (is_time or source.unit == "bytes") and source.unit or "count"
  return {
    type = type,
    unit = unit,
    period_type = type,
    period_unit = unit,
    period = period,
    start = source.realtime_offset and math.max(start + source.realtime_offset, 0),
    duration = math.tointeger(origin.seconds(source) * 1e9 // 1),
    program = agreed(inputs, { "target", "name" }),
    comment = comment_of(source),
  }
end

---@param source jitprof.Origin
---@param stacks jitprof.native.Profile
---@param output jitprof.File
function pprof.write(source, stacks, output)
  local description = pprof.describe(source)
  description.series = labels.series(source.manifest, stacks, function(own)
    own.thread, own.tid, own.pid = nil, nil, nil -- Each sample has its own.
    return own
  end)
  stacks:write_pprof(output, description)
end

return pprof
