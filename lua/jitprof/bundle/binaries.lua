-- Copies the ELF files that samples hit into a capture's folder, laid out for `perf --symfs`.
local errors = require "jitprof.errors"
local folder = require "jitprof.capture.folder"
local fs = require "jitprof.fs"
local text = require "jitprof.text"
local units = require "jitprof.units"

local binaries = {}

local TOP = "binaries"
local ASIDE = ".aside"
local UNFINISHED = folder.WORKING .. "/binary"
local MOST_FILES = 2000
local LONGEST_PATH, LONGEST_NAME, DEEPEST = 1024, 255, 32
local PROBLEMS_LISTED = 5

-- A path with one of these parts cannot be stored as it is. Reading a zip drops any .DS_Store.
local UNUSABLE_NAMES =
  { [""] = true, ["."] = true, [".."] = true, [ASIDE] = true, [".DS_Store"] = true }

---Whether a path from the target stays below a folder, and reads the same in SHA256SUMS and a zip.
---@param path string
---@return boolean
local function is_plain(path)
  local depth = 0
  for name in path:gmatch "/([^/]*)" do
    depth = depth + 1
    if UNUSABLE_NAMES[name] or #name > LONGEST_NAME then
      return false
    end
  end
  return path:find "^/[^\\]+$" ~= nil
    and #path <= LONGEST_PATH
    and depth <= DEEPEST
    and text.printable(path) == path
end

---@param capture_folder jitprof.Folder
---@param path string as the target mapped it
---@param number integer
---@return string place in the folder
local function choose_place(capture_folder, path, number)
  local aside = ("%s/%s/%d"):format(TOP, ASIDE, number)
  if not is_plain(path) then
    return aside .. "/_" .. path:sub(-100):gsub("[^%w._-]", "_")
  end
  -- Only ENOENT means that the place is free. A file where a folder is needed gives ENOTDIR.
  local _, problem = fs.lstat(capture_folder:file(TOP .. path))
  return (errors.is(problem, "ENOENT") and TOP or aside) .. path
end

---@param capture_folder jitprof.Folder
---@param source jitprof.File
---@param size integer
local function copy(capture_folder, source, size)
  local file <close> = assert(fs.open(capture_folder:file(UNFINISHED), "w"))
  fs.copy_bytes(source, file, size)
end

---@param capture_folder jitprof.Folder
---@param recorder jitprof.native.Recorder
---@param part integer
---@param binary jitprof.native.Binary
---@param left {files: integer, bytes: number, flag: string}
---@return string place
local function keep(capture_folder, recorder, part, binary, left)
  if left.files == 0 then
    errors.fail("limit", ("it is past the limit of %d files"):format(MOST_FILES))
  elseif binary.size > left.bytes then
    errors.fail(
      "limit",
      ("%s leaves no room for %s"):format(left.flag, units.format_size(binary.size))
    )
  end
  local source <close> = recorder:open_binary(part, binary.id)
  copy(capture_folder, source, binary.size)
  local now = source:stat()
  if now.size ~= binary.size or now.modified ~= binary.modified then
    errors.fail("changed", "it was overwritten during the capture")
  end
  local place = choose_place(capture_folder, binary.path, binary.id)
  fs.make_directory(capture_folder:file(place:match "^(.*)/"))
  fs.rename(capture_folder:file(UNFINISHED), capture_folder:file(place))
  left.files, left.bytes = left.files - 1, left.bytes - binary.size
  return place
end

---@param items string[]
---@return string
local function some_of(items)
  local rest = #items - PROBLEMS_LISTED
  return table.concat(items, "; ", 1, math.min(#items, PROBLEMS_LISTED))
    .. (rest > 0 and ("; and %d more"):format(rest) or "")
end

---What cannot be copied is stated in the manifest, and the rest is still copied.
---@param capture_folder jitprof.Folder
---@param recorder jitprof.native.Recorder
---@param part integer one that has ended
---@param budget jitprof.Budget
function binaries.save(capture_folder, recorder, part, budget)
  local room, flag = budget:room()
  local left, missing, moved = { files = MOST_FILES, bytes = room, flag = flag }, {}, {}
  for _, binary in ipairs(recorder:binaries(part)) do
    local place, problem = errors.attempt(keep, capture_folder, recorder, part, binary, left)
    if problem then
      fs.remove(capture_folder:file(UNFINISHED))
      table.insert(missing, text.printable(("%s (%s)"):format(binary.path, problem.message)))
    elseif place ~= TOP .. binary.path then
      table.insert(moved, place)
    end
  end
  if #missing > 0 then
    capture_folder:add_finding("reasons", {
      code = "binaries-missing",
      message = "these files were not copied: " .. some_of(missing),
      remedy = "raise --max-size or use a larger disk; or copy the bundle, "
        .. "and add them to its binaries/ by hand",
    })
  end
  if #moved > 0 then
    capture_folder:add_finding("notes", {
      code = "binaries-set-aside",
      message = "these files were stored elsewhere, because their own paths were in use or unsafe: "
        .. some_of(moved),
      remedy = ("perf annotate --symfs BUNDLE/%s/%s/NUMBER"):format(TOP, ASIDE),
    })
  end
end

return binaries
