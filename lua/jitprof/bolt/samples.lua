--- Samples counted by function and offset, and BOLT's .fdata text for them.
local binary = require "jitprof.bolt.binary"
local branch_records = require "jitprof.bolt.branch_records"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local native_text = require "jitprof.native.text"

local samples = {}

-- With "cycles", BOLT allows for long blocks drawing more samples, as they do from a clock too.
local HEADER = "no_lbr cycles:\n"
local MOST_SAMPLES = 1 << 60
local STALE_SHARE = 0.1
local REMEDY = "Collect the profile again from this binary, or do without it."

-- A place is a kind, a name and an offset. Kinds 1 and 2 are symbols, 0 is outside the binary, and
-- 3 to 5 are the same for accesses to memory.
local SAMPLE_ROW = "^([0-2]) ([^ ]+) (%x+) +(%d+) *$"
local BRANCH_ROW = "^([0-2]) ([^ ]+) (%x+) ([0-2]) ([^ ]+) (%x+) +%d+ +(%d+) *$"
local MEMORY_ROW = "^[3-5] [^ ]+ %x+ [3-5] [^ ]+ %x+ %d+$"

---@class jitprof.BoltSamples
---@field records jitprof.bolt.BranchRecords What came with the samples of the original.
---@field package functions table<string, table<integer, integer>> Counts by name and offset.
---@field package row_count integer
---@field package sample_count integer
local Set = { __name = "BoltSamples" }
Set.__index = Set

--- An empty set of samples.
---@return jitprof.BoltSamples
function samples.new()
  local set = { functions = {}, row_count = 0, sample_count = 0, records = branch_records.new() }
  return setmetatable(set, Set)
end

---@param set jitprof.BoltSamples
---@param name string
---@param offset integer
---@param count integer
local function count_in(set, name, offset, count)
  if count == 0 then
    return
  end
  local offsets = set.functions[name] or {}
  set.functions[name] = offsets
  local before = offsets[offset]
  offsets[offset] = (before or 0) + count
  set.row_count = set.row_count + (before and 0 or 1)
  set.sample_count = set.sample_count + count
end

--- Adds samples, and returns how many of them lay in a function of the original and how many not.
---@param counts table<integer, integer> Samples by file offset.
---@param locator jitprof.BoltLocator For the file that was sampled.
---@return integer placed
---@return integer unplaced
function Set:add(counts, locator)
  local placed, unplaced = 0, 0
  for file_offset, count in pairs(counts) do
    local name, offset = locator:locate(file_offset)
    if name then
      count_in(self, name, offset, count)
      placed = placed + count
    else
      unplaced = unplaced + count
    end
  end
  return placed, unplaced
end

--- Adds the samples of another set, which stays as it is.
---@param other jitprof.BoltSamples
function Set:merge(other)
  branch_records.merge(self.records, other.records)
  for name, offsets in pairs(other.functions) do
    for offset, count in pairs(offsets) do
      count_in(self, name, offset, count)
    end
  end
end

--- Moves a watch's samples and branch records into the set. Records of an optimised file are
--- dropped: its branches are not those of the original.
---@param watch jitprof.bolt.Watch
---@param locator jitprof.BoltLocator? Nil if the samples cannot be placed, and are dropped too.
---@param is_optimised boolean?
---@return integer placed
---@return integer lost
function Set:collect(watch, locator, is_optimised)
  local counts, lost = watch:take()
  local records = watch:take_branches()
  if not locator then
    return 0, lost
  elseif not is_optimised then
    branch_records.merge(self.records, records)
  end
  return self:add(counts, locator), lost
end

--- The number of distinct places that have samples.
---@return integer
function Set:rows()
  return self.row_count
end

--- The number of samples.
---@return integer
function Set:total()
  return self.sample_count
end

---@generic K
---@param map table<K, any>
---@return K[]
local function sorted_keys(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  return keys
end

--- Iterates over the functions in order of name, each with its counts by offset.
---@return fun(): string?, table<integer, integer>
function Set:each_function()
  local names, index = sorted_keys(self.functions), 0
  return function()
    index = index + 1
    return names[index], self.functions[names[index]]
  end
end

--- The set as a no-LBR .fdata profile, sorted by name and offset.
---@return string
function Set:text()
  local parts = { HEADER }
  for _, name in ipairs(sorted_keys(self.functions)) do
    local escaped, offsets, rows = name:gsub("[\\ ]", "\\%0"), self.functions[name], {}
    for index, offset in ipairs(sorted_keys(offsets)) do
      rows[index] = ("1 %s %x %d\n"):format(escaped, offset, offsets[offset])
    end
    parts[#parts + 1] = table.concat(rows)
  end
  return table.concat(parts)
end

---@alias jitprof.BoltVisitor fun(name: string, offset: integer, count: integer)

-- While a row is split, a newline stands for an escaped space.
local ESCAPES = { ["\\ "] = "\n", ["\\\\"] = "\\" }

--- Passes a place on if it is in the binary. False if a number is out of range.
---@param visit jitprof.BoltVisitor
---@param kind? string
---@param name string
---@param offset string
---@param count string
---@return boolean
local function read_place(visit, kind, name, offset, count)
  if not kind or #offset > 16 or #count > 18 then
    return false
  elseif kind ~= "0" then
    visit(name:gsub("\n", " "), tonumber(offset, 16), tonumber(count, 10))
  end
  return true
end

---@param row string
---@param has_branches boolean
---@param visit jitprof.BoltVisitor
---@return boolean
local function read_row(row, has_branches, visit)
  row = row:gsub("\\.", ESCAPES)
  if row:find(MEMORY_ROW) then
    return true
  elseif not has_branches then
    return read_place(visit, row:match(SAMPLE_ROW))
  end
  local kind, name, offset, to_kind, to_name, to_offset, count = row:match(BRANCH_ROW)
  return read_place(visit, kind, name, offset, count)
    and read_place(visit, to_kind, to_name, to_offset, count)
end

--- Calls `visit` for each place in a profile of either kind; a branch has two.
---@param text string
---@param visit jitprof.BoltVisitor
---@return string? problem
---@return boolean? has_branches
local function read_profile(text, visit)
  local number, total, has_branches = 0, 0, nil
  ---@type jitprof.BoltVisitor
  local function count_and_visit(name, offset, count)
    total = total + count
    visit(name, offset, count)
  end
  for line, ending in native_text.without_mark(text):gmatch "([^\n]*)(\n?)" do
    number = number + 1
    local row = line:sub(-1) == "\r" and line:sub(1, -2) or line
    if row:find "%S" then
      local is_first = has_branches == nil
      if is_first then
        has_branches = not (row .. " "):find "^no_lbr "
      end
      local is_header = is_first and not has_branches or row == "boltedcollection" and total == 0
      if ending == "" then
        return ("line %d is cut short"):format(number)
      elseif not is_header and not read_row(row, has_branches == true, count_and_visit) then
        return ("line %d is not a row of a BOLT profile"):format(number)
      elseif total > MOST_SAMPLES then
        return ("line %d brings the samples to more than 2^60"):format(number)
      end
    end
  end
  return has_branches == nil and "line 1 is missing: the profile is empty" or nil, has_branches
end

--- Reads a no-LBR .fdata profile. The error is `not-no-lbr` for a profile of branches, and
--- otherwise `profile-unreadable`, which names the line.
---@param text string
---@return jitprof.BoltSamples?
---@return jitprof.Error?
function samples.parse(text)
  local set = samples.new()
  local problem, has_branches = read_profile(text, function(name, offset, count)
    count_in(set, name, offset, count)
  end)
  if problem then
    return nil, errors.new("profile-unreadable", problem, REMEDY)
  elseif has_branches then
    return nil, errors.new("not-no-lbr", "line 1 is not `no_lbr`: the profile holds branches")
  end
  return set
end

--- Looks up a function's size by any name that a profile may give it. For a local function those
--- are `name/N`, `name/file.c/N` and D-FOT's bare `name`; the last two stand for the largest.
---@param path string
---@return fun(name: string): integer?
local function function_sizes(path)
  local locator <close> = binary.locator(path)
  local sizes, largest = locator:sizes(), {}
  for name, size in pairs(sizes) do
    local bare = name:match "^(.*)/%d+$" or name
    largest[bare] = math.max(largest[bare] or 0, size)
  end
  return function(name)
    return largest[name] or sizes[name] or largest[name:match "^([^/]*)/.*/%d+$"]
  end
end

--- Why a profile from elsewhere should not be given to BOLT, or nil: `profile-unreadable`, or
--- `profile-stale` if over a tenth of it lies outside the binary's functions. YAML is not checked.
---@param profile_path string
---@param original_path string
---@return jitprof.Error?
function samples.check(profile_path, original_path)
  local text, failure = errors.attempt(function()
    local file <close> = assert(fs.open_regular(profile_path))
    return file:read_all()
  end)
  if not text then
    return errors.refusal("profile-unreadable", failure.message, REMEDY)
  elseif native_text.without_mark(text):find "^%-%-%-" then
    return nil
  end
  local size_of, total, astray = function_sizes(original_path), 0, 0
  local problem = read_profile(text, function(name, offset, count)
    -- BOLT makes up the names of PLT stubs, so no symbol has them.
    if not name:find "@PLT$" and not name:find "^__BOLT_PSEUDO_" then
      total = total + count
      if not math.ult(offset, size_of(name) or 0) then
        astray = astray + count
      end
    end
  end)
  if problem or total == 0 then
    local reason = problem or "it holds no samples"
    local message = ("cannot use %s: %s"):format(profile_path, reason)
    return errors.refusal("profile-unreadable", message, REMEDY)
  elseif astray > total * STALE_SHARE then
    local message = "%s is not a profile of %s: %.0f%% of it lies outside that binary's functions"
    message = message:format(profile_path, original_path, astray / total * 100)
    return errors.refusal("profile-stale", message, REMEDY)
  end
end

return samples
