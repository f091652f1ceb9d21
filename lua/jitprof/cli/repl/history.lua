-- The lines that were typed, kept between runs where a file can be written.
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local system = require "jitprof.system"

local history = {}

local MOST_LINES = 1000

---@class jitprof.repl.History
---@field lines string[] oldest first
---@field package path string?
local History = {}
History.__index = History

---Under sudo, HOME can be another user's folder, where root must write nothing.
---@return string?
local function default_path()
  local home = os.getenv "HOME"
  local status = home and home ~= "" and fs.stat(home)
  if status and status.uid == system.uid() then
    return home .. "/.jitprof_history"
  end
  return nil
end

---@return jitprof.repl.History
function history.load()
  local path, lines = os.getenv "JITPROF_HISTORY" or default_path(), {}
  path = path ~= "" and path or nil
  local saved = path and errors.attempt(fs.read, path)
  for line in (saved or ""):gmatch "[^\r\n]+" do
    if utf8.len(line) and not line:find "%c" then
      lines[#lines + 1] = line
    end
  end
  if #lines > 2 * MOST_LINES then
    lines = table.move(lines, #lines - MOST_LINES + 1, #lines, 1, {})
    errors.attempt(fs.replace, path, table.concat(lines, "\n") .. "\n")
  end
  return setmetatable({ path = path, lines = lines }, History)
end

---@param line string
---@return boolean is_new
function History:add(line)
  if not line:find "%S" or line == self.lines[#self.lines] then
    return false
  end
  table.insert(self.lines, line)
  if self.path then
    errors.attempt(fs.append, self.path, line .. "\n")
  end
  return true
end

return history
