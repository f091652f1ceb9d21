-- A profile on disk. Its format cannot name the binary, so a JSON file beside it does.
-- Branch records, if there are any, are in a third file.
local branch_records = require "jitprof.bolt.branch_records"
local fs = require "jitprof.fs"
local json = require "jitprof.json"
local samples = require "jitprof.bolt.samples"

local exported = {}

local SIZE_LIMIT = 1 << 30
local PRIVATE = tonumber("600", 8)

---@param path string
---@return table?
local function read_tie(path)
  local tie = json.decode(fs.read(path .. ".json") or "")
  if type(tie) == "table" and tie.format == 1 then
    return tie
  end
  return nil
end

---The samples in the profile, if it was made from this very binary.
---@param path string
---@param binary_sha256 string
---@return jitprof.BoltSamples?
function exported.load(path, binary_sha256)
  local tie, contents = read_tie(path), fs.read(path, SIZE_LIMIT)
  if
    tie
    and contents
    and tie.binary_sha256 == binary_sha256
    and tie.profile_sha256 == fs.sha256(path)
  then
    local set, records_path = samples.parse(contents), path .. ".branches"
    local records = tie.branches_sha256 and fs.read(records_path, SIZE_LIMIT)
    if set and records and tie.branches_sha256 == fs.sha256(records_path) then
      set.records = branch_records.parse(records)
    end
    return set
  end
end

---@param path string
---@param set jitprof.BoltSamples
---@param binary_sha256 string
function exported.save(path, set, binary_sha256)
  fs.replace(path, set:text(), PRIVATE)
  local tie = { format = 1, binary_sha256 = binary_sha256, profile_sha256 = fs.sha256(path) }
  if set.records.samples > 0 then
    fs.replace(path .. ".branches", branch_records.text(set.records), PRIVATE)
    tie.branches_sha256 = fs.sha256(path .. ".branches")
  end
  fs.replace(path .. ".json", json.encode(tie) .. "\n", PRIVATE)
end

---Clears the path of all but our own profile of this binary. One from elsewhere is moved aside.
---@param path string
---@param binary_sha256 string
---@return string? moved_to
function exported.make_way(path, binary_sha256)
  local tie, sha256 = read_tie(path), fs.stat(path) and fs.sha256(path)
  if sha256 and not (tie and tie.profile_sha256 == sha256) then
    local aside = ("%s.%s.old"):format(path, sha256:sub(1, 8))
    fs.rename(path, aside)
    return aside
  elseif tie and tie.binary_sha256 ~= binary_sha256 then
    fs.remove(path)
    fs.remove(path .. ".branches")
    fs.remove(path .. ".json")
  end
end

return exported
