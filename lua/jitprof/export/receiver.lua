-- The server that profiles are sent to: what it is sent, and what its answers mean.
local command = require "jitprof.command"
local credentials = require "jitprof.export.credentials"
local curl = require "jitprof.export.curl"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local http = require "jitprof.http"
local labels = require "jitprof.report.labels"
local otlp = require "jitprof.export.otlp"
local pprof = require "jitprof.report.pprof"
local profiles = require "jitprof.profile"
local pyroscope = require "jitprof.export.pyroscope"
local retry = require "jitprof.export.retry"
local system = require "jitprof.system"
local text = require "jitprof.text"

local receiver = {}

local REQUEST_SECONDS = 60
local LONGEST_MESSAGE = 600
local EXAMPLES = "for example http://localhost:4040 for Pyroscope, or https://otel.example:4318"
local CHECK_URL = "check the URL and --push-format"
local CHECK_CREDENTIALS = "check --push-auth FILE, and --push-headers FILE for a tenant's header"

---@class jitprof.Protocol
---@field name string
---@field path string
---@field headers string[]
---@field retried table<integer, true> statuses after which the same request is sent again
---@field set_aside table<integer, true> those that may be the request's fault, or the receiver's
---@field describe fun(description: jitprof.native.Description): jitprof.Labels for every series
---@field translate fun(own: jitprof.Labels): jitprof.Labels
---@field read fun(response: jitprof.Response, request: string): jitprof.ReceiverAnswer

---@class jitprof.ReceiverAnswer
---@field message string
---@field rejected integer the profiles that it will never take, if it says which
---@field rest string? a request of those that it may take later, if it says which

---"later" is for a receiver that is down or busy, and "aside" for one that is set up wrongly.
---@class jitprof.Delivery
---@field state "done"|"later"|"aside"
---@field problem jitprof.Error?
---@field is_lost boolean? some or all of the request was rejected for good
---@field delay number? the seconds that the receiver asked for

---@class jitprof.Receiver
---@field url string
---@field protocol jitprof.Protocol
---@field package credentials jitprof.Credentials
---@field package ca string?
---@field package cert string?
---@field package has_curl boolean
local Receiver = {}
Receiver.__index = Receiver

---Checks the URL and picks the protocol. Errors never quote the URL, since it may hold a secret.
---@param url string
---@param format string?
---@return string url with the protocol's path
---@return jitprof.Protocol
local function settle_url(url, format)
  if url:find "[@?]" then
    local remedy = "keep USER:PASSWORD or a token in a file, and name that with --push-auth FILE"
    local message = "the URL has a user or a query, which may be secret, "
      .. "and every user of this machine can read a command line"
    errors.usage("bad-value", message, remedy)
  end
  local scheme, authority, path = url:match "^([Hh][Tt][Tt][Pp][Ss]?)://([%w._:%[%]-]+)(.-)/*$"
  local port = tonumber(authority and authority:match ":(%d+)$" or "")
  local is_port = not port or port >= 1 and port <= 65535
  if not scheme or not is_port or path:find "^[^/]" or path:find "[^!-~]" or path:find "#" then
    errors.usage("bad-value", "the receiver's URL is not http[s]://HOST[:PORT][/PATH]", EXAMPLES)
  end
  local function without(ending)
    return path:sub(-#ending) == ending and path:sub(1, -#ending - 1)
  end
  local protocol = pyroscope ---@type jitprof.Protocol
  if format == "otlp" or not format and (without(otlp.path) or port == 4318) then
    protocol = otlp
  end
  local base = without(protocol.path) or without "/ingest" or path
  return ("%s://%s%s%s"):format(scheme:lower(), authority, base, protocol.path), protocol
end

---@param url string
---@return string? why only curl can reach it
local function need_for_curl(url)
  if url:find "^https" then
    return "HTTPS"
  end
  for _, name in ipairs { "http_proxy", "all_proxy", "ALL_PROXY" } do
    if (os.getenv(name) or "") ~= "" then
      return "the proxy in " .. name
    end
  end
end

---Refuses whatever can be seen to be wrong without sending anything.
---@param url string
---@param options jitprof.PushOptions
---@return jitprof.Receiver
function receiver.new(url, options)
  local self = { ca = options.push_ca, cert = options.push_cert }
  self.url, self.protocol = settle_url(url, options.push_format)
  self.credentials = credentials.open(options.push_auth, options.push_headers)
  for flag, path in pairs { ["--push-ca"] = self.ca, ["--push-cert"] = self.cert } do
    local file <close>, problem = fs.open_regular(path)
    if not file then
      errors.usage(
        "bad-value",
        flag .. ": " .. assert(problem).message,
        "name a file in PEM format"
      )
    elseif not self.url:find "^https" then
      errors.usage("bad-usage", flag .. " is for HTTPS", "start the URL with https://")
    end
  end
  self.has_curl = command.find "curl" ~= nil
  local need = not self.has_curl and need_for_curl(self.url)
  if need then
    local remedy = "install curl, or send straight to http://HOST:PORT"
    errors.refuse("no-such-command", need .. " needs curl, which is not in PATH", remedy)
  end
  return setmetatable(self, Receiver)
end

---The bodies of the requests that carry a profile. One with no samples takes none.
---@param profile jitprof.Profile
---@param ends_now boolean? moves it in time
---@param more jitprof.Labels? for every process
---@return string[]
function Receiver:requests(profile, ends_now, more)
  local origin, stacks = profiles.parts_of(profile)
  local description = pprof.describe(origin)
  description.type = description.type:gsub("[^%w_]", "_") -- Pyroscope refuses a "-".
  if ends_now or not description.start then
    description.start = system.realtime() - (description.duration or 0)
  end
  description.program = nil
  local common = self.protocol.describe(description)
  description.series = labels.series(origin.manifest, stacks, function(own)
    for name, value in pairs(more or {}) do
      own[name] = value
    end
    if (own.service or "") == "" then
      own.service = "unknown_service"
    end
    local translated = self.protocol.translate(own)
    for name, value in pairs(common) do
      translated[name] = value
    end
    return translated
  end)
  local packed, bodies, at = stacks:requests(self.protocol.name, description), {}, 1
  while at <= #packed do
    bodies[#bodies + 1], at = string.unpack("s4", packed, at)
  end
  return bodies
end

---@param self jitprof.Receiver
---@param what string
---@param detail string from outside
---@param remedy string?
---@return jitprof.Error
local function problem_of(self, what, detail, remedy)
  detail = self.credentials:hide(detail, LONGEST_MESSAGE):gsub("%s+", " "):gsub(" $", "")
  local message = ("%s %s%s"):format(self.url, what, detail ~= "" and ": " or "")
  return errors.new("push-failed", message .. text.printable(detail), remedy)
end

---@param status integer
---@param message string
---@return string?
local function remedy_for(status, message)
  if status == 401 or status == 403 then
    return CHECK_CREDENTIALS
  elseif status == 407 then
    return "check the user and the password in the proxy's variable"
  elseif message:find "ingestion window" then
    return "Pyroscope takes only the last hour; `jitprof push --now` sends it as if just captured"
  elseif status < 400 or status == 404 or status == 405 or status == 415 then
    return CHECK_URL
  end
end

---@param self jitprof.Receiver
---@param response jitprof.Response
---@param path string of the request, which is cut down to what is still to be sent
---@param body string
---@return jitprof.Delivery
local function judge(self, response, path, body)
  local status, reading = response.status, self.protocol.read(response, body)
  local is_page = (response.headers["content-type"] or ""):find "^text/html"
  local what, message = ("answered %d"):format(status), reading.message
  if is_page then
    what, message = what .. " with a web page", ""
  elseif status < 300 and reading.rejected == 0 then
    return { state = "done" }
  elseif reading.rejected > 0 then
    what = ("rejected %d of a request's profiles"):format(reading.rejected)
  end
  local is_partial = reading.rest or reading.rejected > 0
  local remedy
  if not is_partial or status >= 400 then
    remedy = remedy_for(status, message)
  end
  local delivery = {
    problem = problem_of(self, what, message, remedy),
    is_lost = reading.rejected > 0,
    delay = retry.asked_delay(response.headers),
  }
  if (reading.rest or "") ~= "" then
    fs.replace(path, reading.rest, tonumber("600", 8))
    delivery.state = self.protocol.set_aside[status] and "aside" or "later"
  elseif is_partial then
    delivery.state = "done"
  elseif self.protocol.retried[status] then
    delivery.state = "later"
  elseif self.protocol.set_aside[status] or remedy and status ~= 400 then
    delivery.state = "aside"
  else
    delivery.state, delivery.is_lost = "done", true
  end
  return delivery
end

---Sends the request in a file, once. Redirects are not followed, so credentials go nowhere else.
---@param path string
---@return jitprof.Delivery
function Receiver:send(path)
  local headers, body = self.credentials:headers(), assert(fs.read(path))
  table.move(self.protocol.headers, 1, #self.protocol.headers, #headers + 1, headers)
  local response, failure
  if self.has_curl then
    response, failure = curl.post {
      url = self.url,
      headers = headers,
      body_path = path,
      timeout = REQUEST_SECONDS,
      ca = self.ca,
      cert = self.cert,
    }
  else
    response, failure = http.post(self.url, headers, body, { timeout = REQUEST_SECONDS })
  end
  if response then
    return judge(self, response, path, body)
  end
  ---@cast failure -?
  local problem = problem_of(self, "cannot be reached", failure.message, failure.remedy)
  return { state = "later", problem = problem }
end

return receiver
