-- A POST through the node's curl, which brings TLS, its certificates and proxies.
local command = require "jitprof.command"
local errors = require "jitprof.errors"

local curl = {}

local CONNECT_SECONDS = 10
local ANSWER_LIMIT = 4 << 20
-- curl's exit statuses for a certificate that it does not trust, and for one of ours.
local UNTRUSTED, BAD_CLIENT_CERTIFICATE = 60, 58

---@class jitprof.CurlRequest
---@field url string
---@field headers string[]
---@field body_path string
---@field timeout number
---@field ca string?
---@field cert string?

---@param request jitprof.CurlRequest
---@return string
local function configuration(request)
  local lines = { "silent", "show-error", "include", "globoff" }
  local function add(name, value)
    if value then
      local escaped = tostring(value):gsub('[\\"]', "\\%0"):gsub("\n", "\\n")
      table.insert(lines, ('%s = "%s"'):format(name, escaped))
    end
  end
  add("url", request.url)
  add("data-binary", "@" .. request.body_path)
  add("user-agent", "jitprof")
  add("connect-timeout", CONNECT_SECONDS)
  add("max-time", request.timeout)
  add("cacert", request.ca)
  add("cert", request.cert and request.cert:gsub("[\\:]", "\\%0")) -- A colon starts a password.
  add("header", "Expect:")
  for _, header in ipairs(request.headers) do
    add("header", header)
  end
  return table.concat(lines, "\n") .. "\n"
end

---The last response in curl's output. A proxy's response, or a provisional one, may come before it.
---@param output string
---@return jitprof.Response?
local function parse(output)
  local response
  while true do
    local status, head, body = output:match "^HTTP/[%d.]+ (%d%d%d)(.-\n)\r?\n(.*)"
    if not status then
      return response
    end
    response, output = { status = tonumber(status), headers = {}, body = body }, body
    for name, value in head:gmatch "\n([^:\n]+):[ \t]*([^\r\n]*)" do
      response.headers[name:lower()] = value
    end
  end
end

---Sends one request. All settings go through curl's stdin, where no other user can read them.
---@param request jitprof.CurlRequest
---@return jitprof.Response?
---@return jitprof.Error?
function curl.post(request)
  local result, problem = errors.attempt(
    command.run,
    { "curl", "-q", "--config", "-" },
    { input = configuration(request), limit = ANSWER_LIMIT, tied = true }
  )
  if not result then
    return nil, problem
  end
  local response = result.code == 0 and parse(result.stdout)
  if response then
    return response
  end
  local remedy
  if result.code == UNTRUSTED then
    remedy = "if the receiver uses a private certificate authority, "
      .. "give its certificate with --push-ca FILE"
  elseif result.code == BAD_CLIENT_CERTIFICATE then
    remedy = "--push-cert takes one PEM file with both the certificate and its key"
  end
  local message = result.stderr:match "^curl: %(%d+%) ([^\n]+)" or result.stderr:match "[^\n]+"
  return nil, errors.new("push-failed", message or "the answer is not HTTP", remedy)
end

return curl
