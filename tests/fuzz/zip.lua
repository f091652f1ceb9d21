-- Returns a function that takes its input for a zip. What unpacks has the size that is stated.
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local zip_reader = require "jitprof.bundle.zip_reader"

return function(bytes)
  local file <close> = fs.temporary()
  file:write(bytes)
  local reader <close> = errors.attempt(zip_reader.open, file)
  for index, entry in ipairs(reader and reader.entries or {}) do
    local native = assert(reader):at(index)
    local unpacked = errors.attempt(native.read_all, native)
    assert(not unpacked or #unpacked == entry.size)
  end
end
