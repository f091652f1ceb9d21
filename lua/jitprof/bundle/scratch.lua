-- Private folders for bundles that nobody has asked to keep.
local fs = require "jitprof.fs"

local scratch = {}

local PRIVATE = tonumber("700", 8)

---@type table<string, true>
local made = {}

---A new, empty folder. It is on a disk, as /tmp is often memory.
---@return string
function scratch.folder()
  local parent = fs.tmpdir()
  if not parent then
    parent = fs.stat "/var/tmp" and "/var/tmp" or "/tmp"
  end
  while true do
    local path = ("%s/jitprof-%016x"):format(parent, math.random(0))
    if fs.make_directory(path, PRIVATE) then
      made[path] = true
      return path
    end
  end
end

---Does nothing to a path that is not one of these folders.
---@param path string
function scratch.remove(path)
  if made[path] then
    made[path] = nil
    fs.remove_tree(path)
  end
end

---Leaves it to the caller whether the folder is ever removed.
---@param path string
---@return string path
function scratch.keep(path)
  made[path] = nil
  return path
end

function scratch.remove_all()
  for path in pairs(made) do
    pcall(scratch.remove, path)
  end
end

return scratch
