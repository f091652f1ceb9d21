-- How much of a disk jitprof may fill.
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local native = require "jitprof.native.fs"
local units = require "jitprof.units"

local disk = {}

-- By default a kubelet evicts pods once less is free than these shares of its image and root disks.
local EVICTION_SHARES = { 0.15, 0.10 }
local MARGIN_SHARE = 0.05
-- Temporary files are kept in memory if there is no temporary folder.
local ROOM_IN_MEMORY = 256 << 20

---Returns how much space must stay free: the next eviction threshold plus a margin. The margin is
---at most half of the space above that threshold, so that a nearly full disk can still be used.
---@param path string
---@return integer floor
---@return integer free
function disk.floor(path)
  local free, capacity = assert(native.free_space(path))
  ---@cast capacity integer
  local danger = 0
  for _, share in ipairs(EVICTION_SHARES) do
    if free > share * capacity then
      danger = math.max(danger, share * capacity)
    end
  end
  return math.ceil(danger + math.min(MARGIN_SHARE * capacity, (free - danger) / 2)), free
end

---Returns a function that refuses a size for which temporary files have no room at present.
---@param what string for the message
---@return fun(size: integer)
function disk.temporary_guard(what)
  local place, room = fs.tmpdir() or "/tmp", ROOM_IN_MEMORY
  if fs.stat(place) then
    local floor, free = disk.floor(place)
    room = free - floor
  end
  return function(size)
    if size > room then
      local message = "%s needs more than the %s that %s can spare"
      local remedy = "set TMPDIR to a folder with more room"
      errors.fail("disk-full", message:format(what, units.format_size(room), place), remedy)
    end
  end
end

return disk
