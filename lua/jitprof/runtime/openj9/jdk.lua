-- The JDK that an OpenJ9 process runs from.
local errors = require "jitprof.errors"

local jdk = {}

local RELEASE_LIMIT = 1 << 20
-- From jre/lib/amd64/default in a JDK 8.
local FOLDERS_TO_HOME = 4

---@class jitprof.OpenJ9Jdk
---@field libraries string? the folder of the VM, as the process sees it
---@field version string? OpenJ9's own, such as "0.46.1"
---@field is_java_8 boolean?

---Describes a process's JDK from its `release` file, as far as that can be read.
---@param process jitprof.Process
---@return jitprof.OpenJ9Jdk
function jdk.of(process)
  local libraries
  for _, mapping in ipairs(process:mappings()) do
    libraries = libraries or mapping.path:match "^(.*)/libj9vm[^/]*$"
  end
  local root <close> = libraries and errors.attempt(process.root, process) or nil
  local folder, release = libraries, nil
  for _ = 0, FOLDERS_TO_HOME do
    release = release or root and folder and root:read(folder .. "/release", RELEASE_LIMIT)
    folder = folder and folder:match "^(.*)/"
  end
  release = (release or ""):lower()
  return {
    libraries = libraries,
    version = release:match "openj9%-(%d%d?%.%d%d?%d?%.%d%d?)",
    is_java_8 = release:find 'java_version="1%.8' ~= nil,
  }
end

return jdk
