-- Whether a bundle is as it was sealed.
local bundle = require "jitprof.bundle"
local contents = require "jitprof.bundle.contents"
local sum_file = require "jitprof.bundle.sums"

local integrity = {}

local SUMS = sum_file.FILE
local MOST_BAD_LINES = 20

---@class jitprof.Mismatch
---@field file string
---@field problem string

---@class jitprof.Integrity
---@field files integer how many have a sum
---@field samples integer? in the journal, once the sums hold
---@field mismatches jitprof.Mismatch[]

---@param result jitprof.Integrity
---@param file string
---@param problem string
local function complain(result, file, problem)
  table.insert(result.mismatches, { file = file, problem = problem })
end

---Reads SHA256SUMS. No sum covers that file, so only the exact form that jitprof writes passes.
---@param files jitprof.Contents
---@param result jitprof.Integrity
---@return table<string, string>? sums by name
local function read_sums(files, result)
  local text, problem = sum_file.text(files)
  if not text then
    return complain(result, SUMS, assert(problem))
  end
  local sums, number = {}, 0
  for line, ending in text:gmatch "([^\n]*)(\n?)" do
    number = number + 1
    local sum, name = line:match "^([0-9a-f]+)  (%C+)$"
    if not sum or #sum ~= 64 or ending == "" or sums[name] then
      complain(result, SUMS, ("line %d is damaged"):format(number))
    else
      sums[name] = sum
    end
    if #result.mismatches >= MOST_BAD_LINES then
      return nil
    end
  end
  return sums
end

---Compares the files with their sums. Only files that were found in the bundle are opened, so a
---name in SHA256SUMS cannot lead outside it.
---@param files jitprof.Contents
---@param sums table<string, string>
---@param result jitprof.Integrity
local function check_files(files, sums, result)
  local types = files:list()
  for name in pairs(sums) do
    result.files = result.files + 1
    if not types[name] then
      complain(result, name, "missing, though listed in " .. SUMS)
    end
  end
  for _, name in ipairs(contents.in_order(files)) do
    local problem = sums[name] and sum_file.mismatch(files, name, sums[name])
    if problem then
      complain(result, name, problem)
    end
  end
  for name, kind in pairs(types) do
    if kind == contents.OUTSIDE then
      complain(result, name, "extra: outside the bundle's folder")
    elseif kind ~= "file" then
      complain(result, name, "not a regular file")
    elseif not sums[name] and name ~= SUMS then
      complain(result, name, "extra: not listed in " .. SUMS)
    end
  end
end

---@param files jitprof.Contents
---@param result jitprof.Integrity
local function check_counts(files, result)
  local opened = bundle.of(files)
  local counted = opened:count_samples()
  local stated = type(opened.manifest.samples) == "table" and opened.manifest.samples or {}
  result.samples = counted.count
  for key, count in pairs(counted) do
    if (stated[key] or 0) ~= count then
      local problem = "samples.%s is %s, but perf.data has %d"
      complain(result, "manifest.json", problem:format(key, stated[key], count))
    end
  end
end

---@param files jitprof.Contents
---@return jitprof.Integrity
function integrity.check(files)
  if not files:has(SUMS) then
    bundle.of(files) -- raises a clearer error if this is not a bundle at all
  end
  local result = { files = 0, mismatches = {} }
  local sums = read_sums(files, result)
  if sums then
    check_files(files, sums, result)
  end
  if #result.mismatches == 0 then
    check_counts(files, result)
  end
  table.sort(result.mismatches, function(left, right)
    return left.file < right.file or left.file == right.file and left.problem < right.problem
  end)
  return result
end

return integrity
