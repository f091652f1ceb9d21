--- Finds the functions that BOLT must be told to leave alone. Names are spelt as BOLT spells them.
local binary = require "jitprof.bolt.binary"
local fs = require "jitprof.fs"

local hazards = {}

local RELOCATION = "<i8I4I4i8" -- place, type, symbol, addend
local RELOCATION_SIZE = RELOCATION:packsize()
local CHUNK_SIZE = RELOCATION_SIZE << 12

--- The functions that a dynamic relocation points into: in position-independent code, those that
--- jump through a table of their own labels. BOLT 19 fails once it has moved such a label.
---@param path string
---@return string[]
function hazards.computed_gotos(path)
  if binary.obstacle(path) then
    return {}
  end
  local sections = assert(binary.inspect(path)).sections
  local code, relocations = sections[".text"], sections[".rela.dyn"]
  if not code or not relocations then
    return {}
  end
  local file <close> = assert(fs.open_regular(path))
  local locator <close> = binary.locator(path)
  local names, seen = {}, {}
  local size = math.min(relocations.size, file:stat().size)
  for start = 0, size - 1, CHUNK_SIZE do
    local chunk = file:read(math.min(CHUNK_SIZE, size - start), relocations.offset + start) or ""
    for at = 1, #chunk - RELOCATION_SIZE + 1, RELOCATION_SIZE do
      local _, _, symbol, address = RELOCATION:unpack(chunk, at)
      if symbol == 0 and math.ult(address - code.address, code.size) then
        local name, offset = locator:locate(address - code.address + code.offset)
        if name and offset > 0 and not seen[name] then
          seen[name] = true
          table.insert(names, name)
        end
      end
    end
  end
  table.sort(names)
  return names
end

--- The functions that GCC has split, and their `.cold` parts. When BOLT 15 or 16 gives up on one
--- halfway, it reports success and leaves calls that lead to the wrong function.
---@param path string
---@return string[]
function hazards.split_functions(path)
  if binary.obstacle(path) then
    return {}
  end
  local locator <close> = binary.locator(path)
  local sizes, is_split, names = locator:sizes(), {}, {}
  for name in pairs(sizes) do
    local parent = name:match "^(.*)%.cold[.%d]*/%d+$"
    if parent then
      is_split[parent] = true
      table.insert(names, name)
    end
  end
  for name in pairs(sizes) do
    if is_split[name:match "^(.*)/%d+$" or name] then
      table.insert(names, name)
    end
  end
  table.sort(names)
  return names
end

return hazards
