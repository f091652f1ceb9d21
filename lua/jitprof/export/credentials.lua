-- The headers that hold secrets. They come from files, and no message may quote them.
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local native_text = require "jitprof.native.text"

local credentials = {}

local FILE_LIMIT = 64 << 10
local SHORTEST_SECRET = 4

---@class jitprof.Credentials
---@field package paths table<string, string> by flag
---@field package lines table<string, string[]> as last read, by flag
---@field package secrets string[]
local Credentials = {}
Credentials.__index = Credentials

---Raises a usage error that leaves out the flag's value, since that may be the secret itself.
---@param flag string
---@param problem string
local function refuse(flag, problem)
  local remedy = 'name a file with lines such as "X-Scope-OrgID: shop"'
  if flag == "--push-auth" then
    remedy = "name a file with one line: USER:PASSWORD, or a bearer token"
  end
  errors.usage("bad-value", ("the file after %s %s"):format(flag, problem), remedy)
end

---@param flag string
---@param path string
---@return string[]
local function read_lines(flag, path)
  local contents, problem = fs.read(path, FILE_LIMIT)
  if not contents then
    refuse(flag, ("cannot be read (%s)"):format(assert(problem).code))
  end
  local lines = {}
  for line in native_text.without_mark(contents or ""):gmatch "[^\r\n]+" do
    local trimmed = line:match "^%s*(.*%S)"
    if line:find "[\0-\8\10-\31]" then
      refuse(flag, "is not text in UTF-8")
    elseif flag == "--push-headers" and trimmed and trimmed:find "^#" then
      trimmed = nil
    elseif flag == "--push-headers" and trimmed and not trimmed:find "^[%w_.-]+:%s*%S" then
      refuse(flag, "has a line that is no header")
    end
    if trimmed then
      table.insert(lines, trimmed)
    end
  end
  if flag == "--push-auth" and #lines ~= 1 then
    refuse(flag, ("has %d lines"):format(#lines))
  end
  return lines
end

---Reads the files, and refuses a bad one.
---@param auth string? a path, as is the next
---@param headers string?
---@return jitprof.Credentials
function credentials.open(auth, headers)
  local paths, lines = { ["--push-auth"] = auth, ["--push-headers"] = headers }, {}
  for flag, path in pairs(paths) do
    lines[flag] = read_lines(flag, path)
  end
  return setmetatable({ paths = paths, lines = lines, secrets = {} }, Credentials)
end

---@param line string
---@return string
local function authorization(line)
  local scheme, value = line:gsub("^[Aa]uthorization: +", ""):match "^(%a+) +(%S+)$"
  if scheme then
    return ("Authorization: %s %s"):format(scheme, value)
  elseif line:find ":" then
    return "Authorization: Basic " .. native_text.base64(line)
  end
  return "Authorization: Bearer " .. line
end

---The headers for one request. The files are read again each time, since tokens are rotated. A
---pipe, or a file that is bad just now, counts as unchanged.
---@return string[]
function Credentials:headers()
  for flag, path in pairs(self.paths) do
    if (fs.stat(path) or {}).type == "file" then
      self.lines[flag] = errors.attempt(read_lines, flag, path) or self.lines[flag]
    end
  end
  local headers = { table.unpack(self.lines["--push-headers"] or {}) }
  self.secrets = {}
  for _, line in ipairs(self.lines["--push-auth"] or {}) do
    table.insert(headers, authorization(line))
    table.insert(self.secrets, line:match ":(.*)" or line)
  end
  for _, header in ipairs(headers) do
    table.insert(self.secrets, (header:match ":(.*)"):match "(%S*)$")
  end
  return headers
end

---Takes the secrets out of a message. A receiver may repeat what it was sent, and curl may print a
---proxy's URL with its password.
---@param message string
---@param longest integer bytes; the rest is cut off
---@return string
function Credentials:hide(message, longest)
  for _, secret in ipairs(self.secrets) do
    if #secret >= SHORTEST_SECRET then
      local pattern = secret:gsub("%p", "%%%0")
      message = message:gsub(pattern, "[secret]")
    end
  end
  return (message:sub(1, longest):gsub("[^%s'\"/]+:[^%s'\"/][^%s'\"]*@", "[secret]@"))
end

return credentials
