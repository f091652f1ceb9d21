--- What BOLT can do with a binary, and where in it a sample belongs.
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local native = require "jitprof.native.bolt"

local binary = {}

---@type table<string, string>
local REMEDIES = {
  ["not-elf"] = "Give the path of the compiled program itself, not of a script that starts it.",
  ["already-bolted"] = "Put the original back: `jitprof run bolt --rollback`, or reinstall it.",
  ["binary-stripped"] = "Link it with -Wl,-q, not -s, and do not strip it (strip -g is fine).",
  ["no-relocations"] = "Link it with -Wl,-q.",
  ["bat-unsupported"] = "Optimise with BOLT 19 or later and -enable-bat, or sample the original.",
  ["binary-mismatch"] = "Give the binary that BOLT was run on as the original.",
}

---@param code string
---@param message string
---@return jitprof.Error
local function refusal(code, message)
  return errors.refusal(code, message, REMEDIES[code])
end

---@param path string
---@return jitprof.BoltTraits?
---@return string? problem
function binary.inspect(path)
  local file <close>, unopened = fs.open_regular(path)
  if not file then
    return nil, assert(unopened).message
  end
  local traits, failure = native.inspect(file)
  return traits, failure and ("%s: %s"):format(path, failure.message)
end

--- Why BOLT cannot optimise the binary, or nil if it can: `not-elf`, `already-bolted`,
--- `binary-stripped` or `no-relocations`. The error is returned, not raised.
---@param path string
---@return jitprof.Error?
function binary.obstacle(path)
  local traits, problem = binary.inspect(path)
  if not traits then
    return refusal("not-elf", assert(problem))
  elseif traits.bolted then
    return refusal("already-bolted", path .. " has already been optimised by BOLT")
  elseif not traits.has_symbols then
    return refusal("binary-stripped", path .. " is stripped, and BOLT needs its symbols")
  elseif not traits.has_relocations then
    return refusal("no-relocations", path .. " lacks the relocations that BOLT needs to move code")
  end
end

--- Reads what is needed to place file offsets of the original or, if it is given, of BOLT's output.
--- Raises `bat-unsupported` if that output's addresses cannot be translated back.
---@param original_path string
---@param optimised_path? string
---@return jitprof.BoltLocator
function binary.locator(original_path, optimised_path)
  local obstacle = binary.obstacle(original_path)
  if obstacle and obstacle.code ~= "no-relocations" then
    error(obstacle)
  end
  local original <close> = assert(fs.open_regular(original_path))
  local optimised <close> = optimised_path and assert(fs.open_regular(optimised_path))
  local locator, failure, culprit = native.locator(original, optimised)
  if locator then
    return locator
  end
  local path, code = original_path, "not-elf"
  if culprit == 2 then
    path, code = assert(optimised_path), "bat-unsupported"
  end
  local message = ("cannot place samples of %s: %s"):format(path, failure.message)
  error(refusal(failure.code == "binary-mismatch" and failure.code or code, message))
end

return binary
