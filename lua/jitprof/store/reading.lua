-- What a store holds of a range. A reader takes no lock and changes nothing, so the writer may
-- seal and delete beside it. A capture in progress is copied, and the copy is sealed.
local bundle = require "jitprof.bundle"
local contents = require "jitprof.bundle.contents"
local errors = require "jitprof.errors"
local field = require "jitprof.report.field"
local folder = require "jitprof.capture.folder"
local fs = require "jitprof.fs"
local json = require "jitprof.json"
local layout = require "jitprof.store.layout"
local scratch = require "jitprof.bundle.scratch"
local seal = require "jitprof.bundle.seal"

local reading = {}

local PRIVATE = tonumber("700", 8)
-- Names are to the millisecond, and at its ends a range is to the second.
local LEAST_GAP, LEAST_GAP_AT_END = 100000000, 2000000000
-- The order of a copy: first the logs that say how far the capture has got, then its samples. The
-- symbols follow, so that every copied sample has its names.
local FIRST_FILES = { folder.WORKING .. "/log.jsonl", folder.WORKING .. "/usage.csv", "perf.data" }
local READERS_OWN_TROUBLE = { ["disk-full"] = true, ENOSPC = true, EACCES = true, EROFS = true }

---@class jitprof.Holdings
---@field segment jitprof.Stored[] oldest first, as are the others
---@field detail jitprof.Stored[]
---@field damaged jitprof.Stored[]
---@field copies table<string, true> the paths of those that are folders of the reader's own
local Holdings = {}
Holdings.__index = Holdings

function Holdings:__close()
  for path in pairs(self.copies) do
    scratch.remove(path)
  end
end

---Calls `read`, and returns nil and the cause if what it reads is at fault.
---@param read function
---@param ... any
---@return any result
---@return string? cause
function reading.attempt(read, ...)
  local is_read, result = errors.try(read, ...)
  if is_read then
    return result
  elseif errors.interrupts(result) or errors.is(result) and READERS_OWN_TROUBLE[result.code] then
    error(result, 0)
  end
  return nil, errors.is(result) and result.message or tostring(result)
end

---@param from string
---@param to string
---@param names string[]
local function copy_files(from, to, names)
  for _, name in ipairs(names) do
    local source <close> = name ~= folder.RESERVE and fs.open_regular(from .. "/" .. name) or nil
    if source and not fs.lstat(to .. "/" .. name) then
      local copy <close> = assert(fs.open(to .. "/" .. name, "x", tonumber("600", 8)))
      fs.copy_bytes(source, copy)
    end
  end
end

---@param path string
---@param copy string
---@return table manifest
local function seal_copy(path, copy)
  local working = fs.list(path .. "/" .. folder.WORKING) or {}
  for index, name in ipairs(working) do
    working[index] = folder.WORKING .. "/" .. name
  end
  fs.make_directory(copy .. "/" .. folder.WORKING, PRIVATE)
  copy_files(path, copy, FIRST_FILES)
  copy_files(path, copy, working)
  copy_files(path, copy, { "recipe.lua" })
  local copied <close> = folder.reopen(copy)
  local facts = copied:history().facts
  if not facts.clock or not layout.has_begun(copy) then
    return {}
  end
  copied:set { is_segment = true, ending = facts.ending or "unfinished" }
  copied:replace("identity", "after", json.null) -- The target is not this reader's to look at.
  local sealed = seal.seal(copied)
  local _ <close> = sealed.profile
  return sealed.manifest
end

---@param path string
---@param copy string
---@return table manifest
local function copy_sealed(path, copy)
  if not fs.lstat(path .. "/perf.data") then
    return {}
  end
  copy_files(path, copy, assert(fs.list(path)))
  return bundle.open(copy).manifest
end

---Makes a sealed copy of a capture in progress. The writer may seal or remove the folder meanwhile,
---so a copy counts only if the folder is in the same state afterwards.
---@param capture jitprof.InProgress
---@param holdings jitprof.Holdings
---@return jitprof.Stored?
local function snapshot(capture, holdings)
  local path = capture.path
  for _, state in ipairs { { folder.is_unsealed, seal_copy }, { fs.lstat, copy_sealed } } do
    if state[1](path) then
      local copy = scratch.folder()
      holdings.copies[copy] = true
      local manifest = reading.attempt(state[2], path, copy)
      if state[1](path) then
        local stored = manifest and layout.measure(manifest)
        if stored then
          return {
            path = copy,
            kind = "segment",
            start = stored.start,
            finish = stored.finish,
            cores = stored.cores,
          }
        end
        local made = capture.made
        if not manifest then
          return { path = path, kind = "damaged", start = made, finish = made + 1, cores = 0 }
        end
        return nil
      end
    end
  end
end

---@param path string of a store
---@param range jitprof.Range
---@return jitprof.Holdings
function reading.open(path, range)
  local holdings = setmetatable({ segment = {}, detail = {}, damaged = {}, copies = {} }, Holdings)
  local from, to, unfinished = range.from or 0, range.to or math.maxinteger, {}
  -- The newest is copied first: once it has begun, those before it are whole.
  local captures = layout.in_progress(path)
  for index = #captures, 1, -1 do
    local capture = captures[index]
    if capture.kind == "segment" and capture.made < to then
      unfinished[#unfinished + 1] = snapshot(capture, holdings)
    end
  end
  -- These are listed afterwards, so a capture that has gone meanwhile is among them.
  local is_sealed = {}
  for _, stored in ipairs(layout.sealed(path, range)) do
    table.insert(holdings[stored.kind], stored)
    is_sealed[stored.kind .. stored.start] = true
  end
  for _, stored in ipairs(unfinished) do
    if
      stored.start < to
      and stored.finish > from
      and not is_sealed[stored.kind .. stored.start]
    then
      table.insert(holdings[stored.kind], stored)
    end
  end
  table.sort(holdings.segment, function(a, b)
    return a.start < b.start
  end)
  return holdings
end

---The times within a range that no segment covers.
---@param segments {start: integer, finish: integer}[] oldest first
---@param range jitprof.Range
---@return {from: integer, to: integer}[]
function reading.gaps(segments, range)
  local gaps, reached, least = {}, range.from, LEAST_GAP_AT_END
  for _, stored in ipairs(segments) do
    if reached and stored.start - reached >= least then
      table.insert(gaps, { from = reached, to = stored.start })
    end
    reached, least = math.max(reached or 0, stored.finish), LEAST_GAP
  end
  if reached and range.to and range.to - reached >= LEAST_GAP_AT_END then
    table.insert(gaps, { from = reached, to = range.to })
  end
  return gaps
end

---@param path string of a sealed bundle
---@return table
function reading.manifest(path)
  local files <close> = contents.open(path)
  return bundle.of(files).manifest
end

---Why a detailed capture was taken.
---@param path string
---@return string?
function reading.trigger_of(path)
  return field(reading.attempt(reading.manifest, path), "string", "labels", "trigger")
end

return reading
