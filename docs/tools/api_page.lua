-- The text of docs/api.md.
local catalogue = require "jitprof.cli.manual.catalogue"

local HEAD = [[
# Lua API

`make docs` writes this page from the annotations in the source. At
[the prompt](recipes.md#the-prompt), `help` shows the same, and `jitprof stubs DIR` gives it to an
editor. A type that ends in `?` may be nil.
]]

---Angle brackets outside code would be taken for HTML.
---@param text string
---@return string
local function prose(text)
  return (
    text:gsub("([^`]*)(`?[^`]*`?)", function(plain, code)
      return plain:gsub("<", "&lt;") .. code
    end)
  )
end

---@param blocks string[]
---@param entry jitprof.manual.Entry
local function add_details(blocks, entry)
  local items = {}
  local function add(label, value)
    local text = value.text ~= "" and ": " .. prose(value.text):gsub("\n%s*", " ") or ""
    table.insert(items, ("- %s `%s`%s"):format(label, catalogue.plain(value.type), text))
  end
  for _, value in ipairs(entry.kind == "class" and entry.fields or entry.params) do
    add("**" .. value.name .. "**", value)
  end
  for _, value in ipairs(entry.returns) do
    if value.text ~= "" then
      add("returns", value)
    end
  end
  blocks[#blocks + 1] = entry.text ~= "" and prose(entry.text) or nil
  blocks[#blocks + 1] = items[1] and table.concat(items, "\n") or nil
end

---@param blocks string[]
---@param level string
---@param members jitprof.manual.Entry[]
local function add_members(blocks, level, members)
  for _, member in ipairs(members) do
    table.insert(blocks, ("%s `%s`"):format(level, catalogue.signature(member)))
    add_details(blocks, member)
  end
end

---@return string
local function page()
  local index, blocks = { "| Module | Types |", "|---|---|" }, {}
  for _, module in ipairs(catalogue.modules()) do
    table.insert(blocks, "## " .. module.name)
    blocks[#blocks + 1] = module.text ~= "" and prose(module.text) or nil
    add_members(blocks, "###", module.members)
    local links = {}
    for _, entry in ipairs(module.types) do
      local name = catalogue.plain(entry.name)
      table.insert(links, ("[%s](#%s)"):format(name, name:lower():gsub("%.", "")))
      table.insert(blocks, "### " .. name)
      if entry.type then
        local form = entry.kind == "class" and "Has all that `%s` has." or "Stands for `%s`."
        table.insert(blocks, form:format(catalogue.plain(entry.type)))
      end
      add_details(blocks, entry)
      add_members(blocks, "####", entry.members)
    end
    local anchor = module.name:gsub("%.", "")
    table.insert(
      index,
      ("| [%s](#%s) | %s |"):format(module.name, anchor, table.concat(links, ", "))
    )
  end
  return ("%s\n%s\n\n%s\n"):format(HEAD, table.concat(index, "\n"), table.concat(blocks, "\n\n"))
end

return page()
