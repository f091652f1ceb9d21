-- The manifest of an executable jar.
local errors = require "jitprof.errors"
local zip = require "jitprof.native.zip"

local jar = {}

local MANIFEST = "META-INF/MANIFEST.MF"
local MANIFEST_LIMIT = 16 << 20

---The text of a jar's manifest, or nil if the jar is damaged or has none.
---@param file jitprof.File
---@return string?
function jar.manifest(file)
  return (
    errors.attempt(function()
      local reader <close> = zip.reader(file)
      for entry in reader.next, reader do
        if entry.name:upper() == MANIFEST and entry.is_plain and entry.size <= MANIFEST_LIMIT then
          return reader:read_all()
        end
      end
    end)
  )
end

return jar
