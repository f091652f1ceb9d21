-- Reads the node's files, which may change, vanish or hold anything while they are read.
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local json = require "jitprof.json"
local node = require "jitprof.node"

local files = {}

local SIZE_LIMIT = 16 << 20
local MOST_LINKS = 40

--- Where jitprof finds a path of the node's. Its links are followed as the node would follow them.
---@param path string
---@return string
function files.locate(path)
  if node.path "/" == "/" then
    return path
  end
  local done, rest, links = "", path, 0
  while rest:find "[^/]" do
    local name, after = rest:match "^/*([^/]+)(.*)"
    local link = links < MOST_LINKS and fs.readlink(node.path(done .. "/" .. name))
    rest = after
    if link then
      done, rest, links = link:find "^/" and "" or done, link .. after, links + 1
    elseif name == ".." then
      done = done:match "^(.*)/" or ""
    elseif name ~= "." then
      done = done .. "/" .. name
    end
  end
  return node.path(done)
end

--- Adds a failure to `unreadable`, unless it only says that something is not there.
---@param failure jitprof.Error?
---@param unreadable string[]?
function files.note(failure, unreadable)
  if unreadable and failure and failure.code ~= "ENOENT" and failure.code ~= "ENOTDIR" then
    table.insert(unreadable, failure.message)
  end
end

--- The node's paths that the patterns stand for. Those without a `*` need not exist.
---@param patterns string[]
---@param unreadable string[]?
---@return string[]
function files.expand(patterns, unreadable)
  local paths = {}
  local function expand(pattern, from)
    local star = pattern:find("*", from, true)
    if not star then
      return table.insert(paths, pattern)
    end
    local folder, prefix = pattern:sub(1, star - 1):match "^(.*/)(.*)"
    local suffix, rest = pattern:match("^([^/]*)(.*)", star + 1)
    local names, failure = fs.list(files.locate(folder))
    files.note(failure, unreadable)
    for _, name in ipairs(names or {}) do
      if name:sub(1, #prefix) == prefix and name:sub(#name - #suffix + 1) == suffix then
        expand(folder .. name .. rest, #folder + #name + 1)
      end
    end
  end
  for _, pattern in ipairs(patterns) do
    expand(pattern, 1)
  end
  return paths
end

--- The names in a folder of the node's; none if it cannot be read.
---@param path string
---@return string[]
function files.names(path)
  return fs.list(files.locate(path)) or {}
end

--- A regular file at a path that is already located. A FIFO in its place cannot stall the scan.
---@param path string
---@param limit integer?
---@return string?
---@return jitprof.Error?
function files.read(path, limit)
  local file <close>, failure = fs.open_regular(path)
  if not file then
    return nil, failure
  end
  return errors.attempt(file.read_all, file, limit or SIZE_LIMIT)
end

--- `value` if it is a table, else an empty one.
---@param value any
---@return table
function files.table(value)
  return type(value) == "table" and value or {}
end

--- `value` if it is a string that is not empty.
---@param value any
---@return string?
function files.string(value)
  if type(value) == "string" and value ~= "" then
    return value
  end
  return nil
end

--- The object or list in a JSON file of the node's, or nil.
---@param path string
---@return table?
function files.json(path)
  local value = json.decode(files.read(files.locate(path)) or "")
  return type(value) == "table" and value or nil
end

return files
