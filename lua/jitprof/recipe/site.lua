-- Where a site keeps its own recipes, and whether root may run them.
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local node = require "jitprof.node"
local shell_words = require "jitprof.base.shell_words"
local system = require "jitprof.system"

local site = {}

local USUAL_FOLDER = "/etc/jitprof/recipes"
local WRITABLE_BY_OTHERS = tonumber("022", 8)
local STICKY = tonumber("1000", 8)

---@param path string
---@param part string
---@param may_be_sticky boolean in such a folder, nobody can replace what is root's
local function check_part(path, part, may_be_sticky)
  local status = assert(fs.stat(part))
  local is_open = status.mode & WRITABLE_BY_OTHERS ~= 0
    and not (may_be_sticky and status.mode & STICKY ~= 0)
  if status.uid ~= 0 or is_open then
    local word = shell_words.quote(part)
    errors.refuse(
      "site-file-unsafe",
      ("will not run %s as root: another user can write %s"):format(path, part),
      ("check what it holds, then: chown root %s && chmod go-w %s"):format(word, word)
    )
  end
end

---As root, refuses a file that another user could change or replace.
---@param path string
function site.check_is_safe(path)
  if system.uid() ~= 0 then
    return
  end
  local folder = assert(fs.realpath(path:match "^(.*)/" or "."))
  for _, part in ipairs { folder .. "/" .. path:match "[^/]*$", (assert(fs.realpath(path))) } do
    for depth = 0, math.maxinteger do
      check_part(path, part, depth > 1)
      part = part:match "^(.+)/"
      if not part then
        break
      end
    end
  end
end

---@return string[]
local function folders()
  local list = {}
  for folder in (os.getenv "JITPROF_PATH" or ""):gmatch "[^:]+" do
    table.insert(list, folder)
  end
  table.insert(list, USUAL_FOLDER)
  if node.path(USUAL_FOLDER) ~= USUAL_FOLDER then
    list[#list + 1] = node.path(USUAL_FOLDER)
  end
  return list
end

---Recipes that came from another machine, which go before this one's.
---@type {name: string, path: string, source: string}[]
site.carried = {}

---The names of the site's recipes, in the order of their folders.
---@param below string? a folder in each of those, whose files to list instead
---@return string[]
function site.names(below)
  local names, seen = {}, {}
  local function add(name)
    if name and not seen[name] then
      seen[name], names[#names + 1] = true, name
    end
  end
  for _, each in ipairs(below and {} or site.carried) do
    add(each.name)
  end
  for _, folder in ipairs(folders()) do
    for _, file in ipairs(fs.list(below and folder .. "/" .. below or folder) or {}) do
      add(file:match "^([^.].*)%.lua$")
    end
  end
  return names
end

---Every file of this name that may be run, nearest first.
---@param name string
---@return string[] paths
function site.find_all(name)
  local paths, seen = {}, {}
  while true do
    local path = errors.attempt(site.find, name, seen)
    if not path then
      return paths
    end
    seen[path], paths[#paths + 1] = true, path
  end
end

---@param name string
---@param passed_over table<string, true> paths
---@return string? path
---@return string? source if it was carried here
function site.find(name, passed_over)
  for _, each in ipairs(site.carried) do
    if each.name == name and not passed_over[each.path] then
      return each.path, each.source
    end
  end
  for _, folder in ipairs(folders()) do
    local path = ("%s/%s.lua"):format(folder, name)
    if not passed_over[path] and (fs.stat(path) or {}).type == "file" then
      site.check_is_safe(path)
      return path
    end
  end
end

return site
