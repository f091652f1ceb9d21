-- OTLP's profiles over HTTP, as of opentelemetry-proto 1.10 and 1.11 and their specification.
local protobuf = require "jitprof.export.protobuf"

---@class jitprof.Otlp: jitprof.Protocol
local otlp = {
  name = "otlp",
  path = "/v1development/profiles",
  headers = { "Content-Type: application/x-protobuf", "Content-Encoding: gzip" },
  retried = { [429] = true, [502] = true, [503] = true, [504] = true },
  set_aside = {},
}

local ATTRIBUTES = {
  service = "service.name",
  service_name = "service.name",
  node = "host.name",
  namespace = "k8s.namespace.name",
  pod = "k8s.pod.name",
  container = "k8s.container.name",
}

-- Pyroscope names a profile after its period's type.
local PERIOD_TYPES = { delay = "mutex", alloc_space = "memory" }

local RESPONSE_PARTIAL_SUCCESS, PARTIAL_REJECTED, PARTIAL_MESSAGE, STATUS_MESSAGE = 1, 1, 2, 2

---CPU time and time off the CPU take the forms that the OpenTelemetry profiler gives them.
---@param description jitprof.native.Description
---@return jitprof.Labels
function otlp.describe(description)
  if description.type == "cpu" and description.period then
    description.type, description.unit = "samples", "count"
  elseif description.type == "off_cpu" then
    description.period_type = nil
  else
    description.period_type = PERIOD_TYPES[description.type] or description.type
    description.period = 1
  end
  return {}
end

---@param own jitprof.Labels
---@return jitprof.Labels
function otlp.translate(own)
  local translated = {}
  for name, value in pairs(own) do
    translated[ATTRIBUTES[name] or name] = own[ATTRIBUTES[name]] or value
  end
  translated["service.name"] = own["service.name"] or own.service_name or own.service
  if not own.pod then
    translated["container.name"], translated["k8s.container.name"] = own.container, nil
  end
  return translated
end

---@param response jitprof.Response
---@return jitprof.ReceiverAnswer
function otlp.read(response)
  local is_protobuf = (response.headers["content-type"] or ""):find "protobuf"
  if response.status >= 300 then
    local message = is_protobuf and protobuf.get(response.body, STATUS_MESSAGE, "string")
    return { message = message or response.body, rejected = 0 }
  end
  local partial = protobuf.get(response.body, RESPONSE_PARTIAL_SUCCESS, "string")
  return {
    message = protobuf.get(partial, PARTIAL_MESSAGE, "string") or "",
    rejected = protobuf.get(partial, PARTIAL_REJECTED, "number") or 0,
  }
end

return otlp
