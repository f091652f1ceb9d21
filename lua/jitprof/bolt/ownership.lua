--- Whether a library is a program's own. Other programs that load it would get the result too,
--- and nothing has tested them, so any doubt means no.
local binary = require "jitprof.bolt.binary"
local files = require "jitprof.bolt.files"
local fs = require "jitprof.fs"

local ownership = {}

local MOST_NEIGHBOURS = 2000
local LONGEST_TABLE = 64 << 20
local PROGRAM_FOLDERS = { "bin", "sbin", "libexec" }
-- Folders in which unrelated software is installed side by side.
local COMMON = {
  "^/[^/]*$",
  "^/usr/local$",
  "^/usr/lib[^/]*$",
  "^/usr/local/lib[^/]*$",
  "/lib/[^/]*%-linux%-[^/]*$",
  "^/var/[^/]*$",
  "^/home/[^/]*$",
  "/%.local$",
}
-- In a container, a service often has /app to itself.
local NOT_COMMON = { ["/app"] = true }

--- The folder that the program is installed in: its own, or the one above `bin`.
---@param program string
---@return string?
local function installation_of(program)
  local folder = files.split(program)
  local parent, name = files.split(folder)
  for _, usual in ipairs(PROGRAM_FOLDERS) do
    if name == usual then
      folder = parent
    end
  end
  for _, pattern in ipairs(COMMON) do
    if folder:find(pattern) and not NOT_COMMON[folder] then
      return nil
    end
  end
  return folder
end

--- A linked file's dynamic string table, which names the libraries that the file needs.
---@param path string
---@return string?
---@return boolean? is_program
local function needs_of(path)
  local traits = binary.inspect(path)
  local strings = traits and traits.sections[".dynstr"]
  local file <close> = fs.open_regular(path)
  if traits and strings and file and strings.offset >= 0 and strings.size > 0 then
    local text = file:read(math.min(strings.size, LONGEST_TABLE), strings.offset)
    return text or "", traits.sections[".interp"] ~= nil
  end
end

--- The linked files in these folders, or nil if there are too many to look at.
---@param folders string[]
---@return table<string, { needs: string, is_program: boolean }>?
local function neighbours_in(folders)
  local found, seen, count = {}, {}, 0
  for _, folder in ipairs(folders) do
    for _, name in ipairs(not seen[folder] and fs.list(folder) or {}) do
      count = count + 1
      if count > MOST_NEIGHBOURS then
        return nil
      end
      local path = fs.realpath(folder .. "/" .. name)
      if path and not name:find "^%." then
        local needs, is_program = needs_of(path)
        found[path] = needs and { needs = needs, is_program = is_program }
      end
    end
    seen[folder] = true
  end
  return found
end

--- A program that needs the library, itself or through others. Removes those from `neighbours`.
---@param library string
---@param neighbours table<string, { needs: string, is_program: boolean }>
---@return string?
local function user_of(library, neighbours)
  local needed = { library }
  for _, path in ipairs(needed) do
    local _, name = files.split(path)
    -- libx-1.2.so and libx.so.1.2 are both asked for as libx.so.1.
    local stem = name:gsub("%.so.*", ""):gsub("%-[%d.]+$", ""):gsub("%p", "%%%0")
    for other, neighbour in pairs(neighbours) do
      if neighbour.needs:find("[\0/]" .. stem .. "[-.]") then
        if neighbour.is_program then
          return other
        end
        neighbours[other] = nil
        table.insert(needed, other)
      end
    end
  end
end

--- Why the library may not be the program's own, or nil if it is. Both paths are without links.
---@param library string
---@param program string
---@return string?
function ownership.doubt(library, program)
  local home, folder = installation_of(program), files.split(library)
  if not home or library:sub(1, #home + 1) ~= home .. "/" then
    return "it is outside the program's own folders"
  elseif (fs.stat(library) or {}).uid ~= (fs.stat(program) or {}).uid then
    return "its owner differs from the program's"
  elseif (fs.read("/etc/ld.so.cache", LONGEST_TABLE) or ""):find(folder .. "/", 1, true) then
    return "its folder is on the system's library path"
  end
  local folders = { home, folder, (files.split(program)) }
  for _, name in ipairs(PROGRAM_FOLDERS) do
    table.insert(folders, home .. "/" .. name)
  end
  local neighbours = neighbours_in(folders)
  if not neighbours then
    return "its folders hold too many files to check"
  end
  neighbours[program] = nil
  local user = user_of(library, neighbours)
  return user and user .. " needs it too"
end

return ownership
