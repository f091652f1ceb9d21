-- Pyroscope's Push API. The facts are from its api/push/v1/push.proto, pkg/validation and
-- pkg/distributor, as of 2.2. Its /ingest would file any type with "cpu" in it as CPU time.
local field = require "jitprof.report.field"
local json = require "jitprof.json"
local protobuf = require "jitprof.export.protobuf"
local tables = require "jitprof.base.tables"

---@class jitprof.Pyroscope: jitprof.Protocol
local pyroscope = {
  name = "pyroscope",
  path = "/push.v1.PusherService/Push",
  headers = { "Content-Type: application/proto" },
  retried = { [408] = true, [429] = true, [502] = true, [503] = true, [504] = true },
  set_aside = { [500] = true },
}

-- By pprof's type: the names under which Pyroscope's own clients send the same thing.
local TYPES = {
  cpu = { name = "process_cpu" },
  delay = { name = "mutex", period_type = "contentions", period_unit = "count" },
  alloc_space = { name = "memory", period_type = "space", period_unit = "bytes" },
}

-- The message names each series that failed. The others were stored.
local FAILED_SERIES = "()push series with index (%d+) and id %S* failed: "

---@param description jitprof.native.Description
---@return jitprof.Labels
function pyroscope.describe(description)
  local known = TYPES[description.type] or {}
  description.period_type = known.period_type or description.type
  description.period_unit = known.period_unit or description.unit
  -- Without __delta__, it would take allocations for a running total, and store the differences.
  return { __name__ = known.name or description.type, __delta__ = "false" }
end

---Renames labels for Pyroscope. It allows only letters, digits and `_` in a name, and reserves the
---names that start with `__`.
---@param own jitprof.Labels
---@return jitprof.Labels
function pyroscope.translate(own)
  local translated = {}
  for _, name in ipairs(tables.sorted_keys(own)) do
    local allowed = name:gsub("[^%w_]", "_"):gsub("^%d", "_%0"):gsub("^__+", "_")
    translated[allowed] = own[name]
  end
  translated.service_name, translated.service = translated.service_name or own.service, nil
  return translated
end

---@param message string
---@return table<integer, string> by the place of each series in the request, from 1
local function causes_in(message)
  local causes, last, from = {}, nil, 1
  for start, index, after in message:gmatch(FAILED_SERIES .. "()") do
    if last then
      causes[last] = message:sub(from, start - 1)
    end
    last, from = tonumber(index) + 1, after
  end
  if last then
    causes[last] = message:sub(from)
  end
  return causes
end

---@param response jitprof.Response
---@param request string
---@return jitprof.ReceiverAnswer
function pyroscope.read(response, request)
  local message = field(json.decode(response.body), "string", "message") or response.body
  local causes = causes_in(message)
  if response.status < 300 or not next(causes) then
    return { message = message, rejected = 0 }
  end
  local again, rejected = {}, 0
  for index, series in ipairs(protobuf.fields(request) or {}) do
    local cause = causes[index]
    if cause then
      local is_invalid = cause:find "^invalid_argument"
        or response.status == 400 and not cause:find "^resource_exhausted"
      if is_invalid then
        rejected = rejected + 1
      else
        table.insert(again, series.bytes)
      end
    end
  end
  return { message = message, rejected = rejected, rest = table.concat(again) }
end

return pyroscope
