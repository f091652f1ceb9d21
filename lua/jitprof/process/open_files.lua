-- The files that a process has mapped or open, reached through /proc.
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local procfs = require "jitprof.process.procfs"

local open_files = {}

---Opens the file behind a mapping.
---@param process jitprof.Process
---@param mapping jitprof.Mapping
---@return jitprof.File?
---@return jitprof.Error?
function open_files.mapped(process, mapping)
  -- This reaches the very file, even a deleted or replaced one, but only for root.
  local link = ("%s/map_files/%x-%x"):format(process:directory(), mapping.start, mapping.finish)
  local file, problem = fs.open_regular(link)
  if file or mapping.deleted then
    return file, problem
  end
  local root <close>, denied = errors.attempt(process.root, process)
  if not root then
    return nil, denied
  end
  return root:open(mapping.path)
end

---Opens the library whose name begins with `prefix`, and tells where its first byte is mapped.
---@param process jitprof.Process
---@param prefix string
---@return jitprof.File?
---@return integer? base
---@return jitprof.Error?
function open_files.library(process, prefix)
  for _, mapping in ipairs(procfs.maps_of(process:read "maps" or "", prefix)) do
    if mapping.offset == 0 then
      local file, problem = open_files.mapped(process, mapping)
      return file, mapping.start, problem
    end
  end
  return nil, nil, errors.new("ENOENT", ("pid %d has not loaded %s"):format(process.pid, prefix))
end

---Opens the file called `name` that a process has open, even a deleted one, and tells its path.
---@param process jitprof.Process
---@param name string
---@return jitprof.File?
---@return string? path
function open_files.held(process, name)
  for _, descriptor in ipairs(process:descriptors()) do
    local path = descriptor.path:gsub(" %(deleted%)$", "")
    local file = path:sub(-#name - 1) == "/" .. name and fs.open_regular(descriptor.link)
    if file then
      return file, path
    end
  end
end

return open_files
