-- jitprof stubs
local catalogue = require "jitprof.cli.manual.catalogue"
local console = require "jitprof.base.console"
local destination = require "jitprof.report.destination"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local json = require "jitprof.json"
local usage = require "jitprof.cli.usage"

local USAGE = {
  synopsis = "stubs DIR",
  summary = "Writes the Lua API's types to DIR/jitprof-types, and a DIR/.luarc.json that makes\n"
    .. "lua-language-server use them for the recipes in DIR.",
  least = 1,
}
local LIBRARY = "jitprof-types"

---@param blocks string[]
---@param entry jitprof.manual.Entry
---@param code string
local function declare(blocks, entry, code)
  table.insert(blocks, table.concat(entry.comments, "\n") .. "\n" .. code)
end

---@param blocks string[]
---@param variable string
---@param members jitprof.manual.Entry[]
local function declare_members(blocks, variable, members)
  for _, member in ipairs(members) do
    local name = variable .. (member.is_method and ":" or ".") .. member.key
    local definition = member.arguments and ("function %s%s end"):format(name, member.arguments)
    declare(blocks, member, definition or name .. " = nil --[[@as any]]")
  end
end

---@param module jitprof.manual.Module
---@return string
local function stub(module)
  local blocks = { ("---@meta %s\nlocal %s = {}"):format(module.name, module.short) }
  for _, entry in ipairs(module.types) do
    local variable = entry.name:match "[^.]*$"
    declare(blocks, entry, entry.members[1] and ("local %s = {}"):format(variable) or "")
    declare_members(blocks, variable, entry.members)
  end
  declare_members(blocks, module.short, module.members)
  return ("%s\n\nreturn %s\n"):format(table.concat(blocks, "\n\n"), module.short)
end

---@param path string
local function ensure_folder(path)
  local status = fs.stat(path)
  if not status then
    fs.make_directory(path, tonumber("755", 8))
  elseif status.type ~= "directory" then
    errors.usage("bad-value", path .. " is not a folder", "name the folder of your recipes")
  end
end

---@param arguments string[]
return function(arguments)
  local options, words = usage.parse(USAGE, arguments)
  if not options then
    return
  end
  local library, settings = words[1] .. "/" .. LIBRARY, words[1] .. "/.luarc.json"
  local readable = tonumber("644", 8)
  ensure_folder(words[1])
  ensure_folder(library)
  for _, module in ipairs(catalogue.modules()) do
    local path = ("%s/%s.lua"):format(library, module.name)
    destination.check(path)
    fs.replace(path, stub(module), readable)
  end
  if fs.lstat(settings) then
    console.say(('%s was kept: its "workspace.library" must list "%s"'):format(settings, LIBRARY))
  else
    local wanted = { ["runtime.version"] = "Lua 5.4", ["workspace.library"] = { LIBRARY } }
    fs.replace(settings, json.encode(wanted, { pretty = true }) .. "\n", readable)
  end
  console.say("wrote " .. library)
end
