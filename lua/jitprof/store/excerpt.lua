-- The part of a store that a range needs, as one zip that can be sent to another machine.
local contents = require "jitprof.bundle.contents"
local fs = require "jitprof.fs"
local layout = require "jitprof.store.layout"
local packing = require "jitprof.bundle.packing"
local reading = require "jitprof.store.reading"
local zip = require "jitprof.native.zip"

local excerpt = {}

local ID = "00000000"

---@param path string of a store
---@param range jitprof.Range
---@param output jitprof.File
function excerpt.write(path, range, output)
  local holdings <close> = reading.open(path, range)
  local writer <close> = zip.writer(output)
  local nothing <close> = fs.temporary()
  writer:add(layout.workshop("", ID):sub(2) .. "/excerpt", nothing)
  for _, stored in ipairs(holdings.segment) do
    local file <close> = holdings.copies[stored.path] and packing.pack(stored.path)
      or fs.open_regular(stored.path)
    if file then -- It may have just been deleted.
      writer:add(layout.path_of("", ID, stored):sub(2), file)
    end
  end
  for _, stored in ipairs(holdings.damaged) do
    writer:add(layout.path_of("", ID, stored):sub(2), nothing)
  end
  writer:finish()
end

---Makes a store of an excerpt.
---@param path string of the zip
---@param folder string a new one
function excerpt.unpack(path, folder)
  local files <close> = contents.open(path)
  packing.unpack(files, folder)
end

return excerpt
