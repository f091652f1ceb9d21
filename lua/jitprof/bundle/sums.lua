-- Reads a bundle's SHA256SUMS, and checks files against it. `verify` is stricter about its form.
local errors = require "jitprof.errors"
local native_text = require "jitprof.native.text"

local sums = {}

sums.FILE = "SHA256SUMS"

local LIMIT = 64 << 20

---@param files jitprof.Contents
---@return string? text
---@return string? problem
function sums.text(files)
  local text, problem = errors.attempt(function()
    local file <close> = assert(files:open(sums.FILE))
    return file:read_all(LIMIT)
  end)
  if not text then
    return nil, files:has(sums.FILE) and problem.message or "missing"
  end
  return text
end

---@param files jitprof.Contents
---@return table<string, string>? by_name
---@return string? problem
function sums.read(files)
  local text, problem = sums.text(files)
  if not text then
    return nil, problem
  end
  local by_name = {}
  for line in native_text.without_mark(text):gmatch "[^\r\n]+" do
    local sum, name = line:match "^(%x+) [ *](.+)$"
    if sum then
      by_name[name:gsub("^%./", "")] = sum:lower()
    end
  end
  return by_name
end

---What is wrong with one file, if anything is.
---@param files jitprof.Contents
---@param name string
---@param sum string? the one that is listed
---@return string?
function sums.mismatch(files, name, sum)
  if not files:has(name) then
    return sum and "missing, though listed in " .. sums.FILE
  elseif not sum then
    return "extra: not listed in " .. sums.FILE
  end
  local actual, problem = errors.attempt(files.sha256, files, name)
  if actual ~= sum then
    return problem and problem.message or "differs from its sum in " .. sums.FILE
  end
end

return sums
