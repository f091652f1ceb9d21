--- Plain HTTP, enough to ask a target for its own figures.
local errors = require "jitprof.errors"
local net = require "jitprof.net"
local task = require "jitprof.task"

local http = {}

local BODY_LIMIT = 64 << 20
local MOST_HEADERS = 1000

---@class jitprof.Response
---@field status integer
---@field headers table<string, string> by their names in lower case
---@field body string

---@param url string
---@param problem string
local function bad_answer(url, problem)
  errors.fail("bad-response", ("%s: %s"):format(url, problem), "check the port and the path")
end

---@param peer jitprof.Stream
---@param url string
---@param left fun(): number
---@return string
local function read_chunks(peer, url, left)
  local chunks, total = {}, 0
  repeat
    local digits = (peer:read_line(left()) or ""):match "^%x+" or ""
    local size = #digits <= 8 and tonumber(digits, 16) or math.huge
    total = total + size
    if total > BODY_LIMIT then
      bad_answer(url, "its body is cut off, or larger than 64 MiB")
    end
    table.insert(chunks, peer:read_exactly(size --[[@as integer]], left()))
  until size == 0 or not peer:read_line(left())
  return table.concat(chunks)
end

---@param peer jitprof.Stream
---@param url string
---@param left fun(): number
---@return jitprof.Response
local function read_response(peer, url, left)
  local status = tonumber((peer:read_line(left()) or ""):match "^HTTP/1%.%d (%d%d%d)" or "")
  local headers, body = {}, ""
  for count = 1, math.maxinteger do
    local line = status and count <= MOST_HEADERS and peer:read_line(left())
    if not line then
      bad_answer(url, "the answer is not HTTP")
    end
    local name, value = (line or ""):match "^([^:]+):[ \t]*([^\r]*)"
    if not name then
      break
    end
    headers[name:lower()] = value
  end
  local length = tonumber((headers["content-length"] or ""):match "^%d+" or "")
  if (headers["transfer-encoding"] or ""):lower():find "chunked" then
    body = read_chunks(peer, url, left)
  elseif length and length > BODY_LIMIT then
    bad_answer(url, "its body is larger than 64 MiB")
  elseif status ~= 204 and status ~= 304 then
    body = length and peer:read_exactly(length, left()) or peer:read_all(BODY_LIMIT, left())
  end
  return { status = status, headers = headers, body = body }
end

---Tries each of the host's addresses.
---@param host string
---@param port integer
---@return jitprof.Stream?
---@return jitprof.Error?
local function connect_by_name(host, port)
  local peer, problem
  for _, address in ipairs(net.addresses(host)) do
    if not peer then
      peer, problem = net.connect_tcp(address, port)
    end
  end
  if not peer and not problem then
    problem = errors.new("bad-address", "no address is known for " .. host)
  end
  return peer, problem
end

---@param connect function as `net.connect_tcp`
---@param method string
---@param url string
---@param headers string[]
---@param body string
---@param options jitprof.TcpOptions?
---@return jitprof.Response?
---@return jitprof.Error?
local function exchange(connect, method, url, headers, body, options)
  local authority, path = tostring(url):match "^[Hh][Tt][Tt][Pp]://([^/?#]+)([^#]*)"
  if not authority or url:find "[%c ]" then
    error(("'%s' is not a URL such as http://localhost:8080/metrics"):format(url), 3)
  end
  local host, port = authority:match "^(.-):(%d+)$"
  local left = task.countdown((options or {}).timeout or 10)
  local peer <close>, problem = connect(
    (host or authority):match "^%[?(.-)%]?$",
    tonumber(port or 80) --[[@as integer]],
    options
  )
  if not peer then
    return nil, problem
  end
  local answered, result = errors.try(function()
    local lines = {
      ("%s %s HTTP/1.1"):format(method, path:find "^/" and path or "/" .. path),
      "Host: " .. authority,
      "User-Agent: jitprof",
      "Connection: close",
      table.unpack(headers),
    }
    peer:write(table.concat(lines, "\r\n") .. "\r\n\r\n" .. body, left())
    return read_response(peer, url, left)
  end)
  if answered then
    return result
  elseif errors.is(result, "timeout") and left() <= 0 then
    return nil, errors.new("ETIMEDOUT", url .. " did not answer in time")
  elseif not errors.is(result) or errors.interrupts(result) then
    error(result, 0)
  end
  return nil, result
end

--- Fetches "http://ADDRESS[:PORT]/PATH", of up to 64 MiB. It follows no redirect, and has no TLS.
---@param url string
---@param options jitprof.TcpOptions? `timeout` is for the whole exchange
---@return jitprof.Response?
---@return jitprof.Error?
function http.get(url, options)
  local response, problem = exchange(net.connect_tcp, "GET", url, {}, "", options)
  return response, problem
end

---Unlike `get`, it looks names up.
---@private
---@param url string
---@param headers string[] each "Name: value"
---@param body string
---@param options jitprof.TcpOptions?
---@return jitprof.Response?
---@return jitprof.Error?
function http.post(url, headers, body, options)
  local all = { "Content-Length: " .. #body, table.unpack(headers) }
  local response, problem = exchange(connect_by_name, "POST", url, all, body, options)
  return response, problem
end

return http
