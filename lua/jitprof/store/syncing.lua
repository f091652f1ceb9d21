-- Puts a capture in progress on the disk as it grows, so that it outlasts a cut in the power.
local errors = require "jitprof.errors"
local folder = require "jitprof.capture.folder"
local fs = require "jitprof.fs"
local system = require "jitprof.system"

local syncing = {}

local JOURNAL = "perf.data"
-- The samples come last, so that none is on the disk without its names.
local NEEDED = {
  folder.WORKING .. "/log.jsonl",
  folder.NAMES,
  folder.WORKING .. "/processes.csv",
  JOURNAL,
}
local DELAY_SECONDS = 0.05

---A disk that fails here fails the next write too, which is reported.
---@param path string a file or a folder
function syncing.sync(path)
  local file <close> = fs.open(path)
  if file then
    errors.attempt(file.sync, file)
  end
end

---Syncs the files that have grown.
---@param path string a capture's folder
---@param sizes table<string, integer> at the last call
---@return number? seconds until just after the recorder, which writes once a second, writes again
function syncing.catch_up(path, sizes)
  local wait = nil
  for _, name in ipairs(NEEDED) do
    local status = fs.stat(path .. "/" .. name)
    if status and status.size ~= sizes[name] then
      syncing.sync(path .. "/" .. name)
      if name == JOURNAL and not sizes[name] then
        for _, parent in ipairs { "/" .. folder.WORKING, "", "/.." } do
          syncing.sync(path .. parent)
        end
      elseif name == JOURNAL then
        wait = 1 + DELAY_SECONDS - math.min((system.realtime() - status.modified) / 1e9, 1)
      end
      sizes[name] = status.size
    end
  end
  return wait
end

return syncing
