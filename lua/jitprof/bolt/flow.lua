--- Makes BOLT a profile of branches, from branch records or else from plain samples. Given those
--- samples, BOLT would take each block without one for dead code, and guess who calls whom.
local binary = require "jitprof.bolt.binary"
local branch_records = require "jitprof.bolt.branch_records"
local fs = require "jitprof.fs"
local native = require "jitprof.native.bolt"

local flow = {}

-- The count for code that drew one sample an instruction. What rounds down to 0 is cold.
local SCALE = 1000
local OUTSIDE = "0 [unknown] 0"

---@class (private) jitprof.bolt.FlowWriter
---@field locator jitprof.BoltLocator
---@field file jitprof.File
---@field starts table<string, integer>
---@field sizes table<string, integer>
---@field counts table<string, integer> by both ends of a branch
local Writer = {}
Writer.__index = Writer

---@param path string
---@return jitprof.bolt.FlowWriter
local function open_writer(path)
  local locator = binary.locator(path)
  local writer = { locator = locator, starts = locator:starts(), sizes = locator:sizes() }
  writer.file, writer.counts = assert(fs.open_regular(path)), {}
  return setmetatable(writer, Writer)
end

function Writer:__close()
  self.locator:close()
  self.file:close()
end

--- An end of a branch, as a profile spells it.
---@param name? string
---@param offset integer
---@return string
local function place(name, offset)
  if not name then
    return OUTSIDE
  end
  return ("1 %s %x"):format(name:gsub("[\\ ]", "\\%0"), offset)
end

---@param from string
---@param to string
---@param count integer
function Writer:count(from, to, count)
  if count > 0 then
    local ends = from .. " " .. to
    self.counts[ends] = (self.counts[ends] or 0) + count
  end
end

---@param name string
---@param counts table<integer, integer>
---@return jitprof.BoltFlow[]
function Writer:edges(name, counts)
  local code = self.starts[name] and self.file:read(self.sizes[name], self.starts[name])
  return code and native.infer_flow(code, counts) or {}
end

--- Our name for a function. Another profile may call a local one `name` or `name/file.c/N`.
---@param name string
---@return string
function Writer:own_name(name)
  local bare = name:match "^([^/]*)/.*/%d+$" or name
  if self.starts[name] or self.starts[bare .. "/2"] then
    return name
  end
  return bare .. "/1"
end

--- The rows do not say which branches were mispredicted.
---@return string
function Writer:text()
  local rows = {}
  for ends, count in pairs(self.counts) do
    rows[#rows + 1] = ("%s 0 %d\n"):format(ends, count)
  end
  table.sort(rows)
  return table.concat(rows)
end

--- The branches that best explain the samples, as .fdata text.
---@param set jitprof.BoltSamples
---@param original_path string
---@return string
function flow.infer(set, original_path)
  local writer <close> = open_writer(original_path)
  local unexplained = {}
  for given_name, counts in set:each_function() do
    local name = writer:own_name(given_name)
    for _, edge in ipairs(writer:edges(name, counts)) do
      local count = math.floor(edge.rate * SCALE)
      if edge.kind == "enters" then
        local entry = place(name, 0)
        unexplained[entry] = (unexplained[entry] or 0) + math.max(count, 1)
      elseif edge.kind ~= "returns" and count > 0 then
        local to = place(writer.locator:locate(writer.starts[name] + edge.to))
        writer:count(place(name, edge.from), to, count)
        if not math.ult(edge.to, writer.sizes[name]) then
          unexplained[to] = (unexplained[to] or 0) - count
        end
      end
    end
  end
  -- What no direct call accounts for came through a pointer, or from a library.
  for entry, count in pairs(unexplained) do
    writer:count(OUTSIDE, entry, count)
  end
  return writer:text()
end

--- Counts, for each block that was left by its end, the straight runs that went past that end.
---@param writer jitprof.bolt.FlowWriter
---@param name string
---@param edges jitprof.BoltFlow[]
---@param changes table<integer, integer> how many more runs start than end at each offset
local function count_falls(writer, name, edges, changes)
  local running, offset = 0, 0
  for _, edge in ipairs(edges) do
    if edge.kind == "falls" then
      for passed = offset, edge.from do
        running = running + (changes[passed] or 0)
      end
      offset = edge.from + 1
      writer:count(place(name, edge.from), place(name, edge.to), running)
    end
  end
end

--- The branches that were recorded and those that fell through between them, as .fdata text.
---@param records jitprof.bolt.BranchRecords
---@param original_path string
---@return string
function flow.from_records(records, original_path)
  local writer <close> = open_writer(original_path)
  local locator, changes, returns = writer.locator, {}, {}
  for key, count in pairs(records.runs) do
    local first, last = branch_records.ends(key)
    local name, start = locator:locate(first)
    if name and locator:locate(last) == name then
      local own, finish = changes[name] or {}, start + last - first
      own[start], own[finish] = (own[start] or 0) + count, (own[finish] or 0) - count
      changes[name] = own
    end
  end
  for key in pairs(records.taken) do
    local name = locator:locate((branch_records.ends(key)))
    if name then
      changes[name] = changes[name] or {}
    end
  end
  for name, own in pairs(changes) do
    local edges = writer:edges(name, {})
    count_falls(writer, name, edges, own)
    for _, edge in ipairs(edges) do
      if edge.kind == "returns" then
        returns[writer.starts[name] + edge.from] = true
      end
    end
  end
  for key, count in pairs(records.taken) do
    local from, to = branch_records.ends(key)
    local source, target = place(locator:locate(from)), place(locator:locate(to))
    if not returns[from] and (source ~= OUTSIDE or target ~= OUTSIDE) then
      writer:count(source, target, count)
    end
  end
  return writer:text()
end

--- The best profile that a set gives. Records count while at least half of its samples had them.
---@param set jitprof.BoltSamples
---@param original_path string
---@return string text
---@return jitprof.bolt.ProfileKind
function flow.profile(set, original_path)
  if set.records.samples * 2 >= set:total() then
    return flow.from_records(set.records, original_path), "branches"
  end
  return flow.infer(set, original_path), "samples"
end

return flow
