-- Reads the LuaCATS annotations of one source file.
local annotations = {}

--- A parameter, a result or a field.
---@class jitprof.manual.Value
---@field name string?
---@field type string
---@field text string

--- A function, a constant, a class or an alias.
---@class jitprof.manual.Entry
---@field kind "function"|"constant"|"class"|"alias"
---@field name string such as "fs.open", "File:read" or "jitprof.File"
---@field key string? a member's name in its table
---@field text string
---@field comments string[] its annotations as written, without the hidden fields
---@field hidden boolean?
---@field arguments string? as in the function's definition
---@field params jitprof.manual.Value[]
---@field returns jitprof.manual.Value[]
---@field fields jitprof.manual.Value[]
---@field members jitprof.manual.Entry[] a class's methods
---@field is_method boolean?
---@field type string? a class's parent, or what an alias stands for
---@field path string
---@field line integer

---@class jitprof.manual.Source
---@field text string its opening comment
---@field members jitprof.manual.Entry[] of the table that it returns
---@field types jitprof.manual.Entry[]

local NESTING = { ["("] = 1, ["{"] = 1, ["<"] = 1, ["["] = 1 }
for closer in (")}>]"):gmatch "." do
  NESTING[closer] = -1
end

---A type ends at the first space that is outside brackets and follows no colon, comma or bar.
---@param words string
---@return string type
---@return string rest
local function split_type(words)
  local depth = 0
  for index, character in words:gmatch "()(.)" do
    depth = depth + (NESTING[character] or 0)
    if character == " " and depth == 0 and not words:find("^[:,|]", index - 1) then
      return words:sub(1, index - 1), words:sub(index + 1)
    end
  end
  return words, ""
end

---@param words string
---@return jitprof.manual.Value
local function named_value(words)
  local name, optional, rest = words:match "^([^%s?]+)(%??)%s*(.*)"
  local type, text = split_type(rest)
  return { name = name, type = type .. optional, text = text }
end

---@param entry jitprof.manual.Entry
---@param tag string
---@param words string
---@return jitprof.manual.Value? value which the next lines may go on describing
local function read_tag(entry, tag, words)
  local value
  if tag == "param" or tag == "field" then
    value = named_value((words:gsub("^public ", "")))
    table.insert(entry[tag .. "s"], value)
  elseif tag == "return" then
    local type, rest = split_type(words)
    value = { type = type, text = rest:gsub("^# *", "") }
    table.insert(entry.returns, value)
  elseif tag == "class" then
    entry.kind, entry.name, entry.type =
      tag, words:match "jitprof[%w_.]+" or words, words:match ":%s*(%S+)"
  elseif tag == "alias" then
    entry.kind, entry.name, entry.type = tag, words:match "^(%S+)%s*(.*)"
  elseif tag == "private" or tag == "package" or tag == "nodoc" then
    entry.hidden = true
  end
  return value
end

---@param comments string[]
---@param path string
---@param line integer
---@return jitprof.manual.Entry
local function read_block(comments, path, line)
  local entry = { text = "", comments = {}, params = {}, returns = {}, fields = {}, members = {} }
  entry.path, entry.line = path, line
  local described = entry ---@type table
  for _, comment in ipairs(comments) do
    local tag, words = comment:match "^%-%-%-@(%a+)%s*(.*)"
    if tag == "field" and (words:find "^package " or words:find "^private ") then
      described = { text = "" }
    else
      table.insert(entry.comments, comment)
      if tag then
        described = read_tag(entry, tag, words) or entry
      elseif entry.kind == "alias" and comment:find "^%-%-%-|" then
        entry.type = (entry.type .. comment:gsub("^%-%-%-| *", "|")):gsub("^|", "")
      else
        local before = described.text == "" and "" or described.text .. "\n"
        described.text = before .. comment:match "^%-%-%- ?(.*)"
      end
    end
  end
  return entry
end

---@param source string
---@return string
local function opening_comment(source)
  local lines = {}
  for line in source:gmatch "([^\n]*)\n" do
    local words = line:find "^%-%-%-?$" and "" or line:match "^%-%-%-? ?([^@-].*)"
    if not words then
      break
    end
    table.insert(lines, words)
  end
  return table.concat(lines, "\n")
end

---@param source string
---@param path string
---@param module_name string what its members are listed under
---@return jitprof.manual.Source
function annotations.read(source, path, module_name)
  local found = { text = opening_comment(source), members = {}, types = {} }
  local owners = { [source:match "\nreturn ([%w_]+)%s*$" or ""] = found } ---@type table
  local comments, number = {}, 0
  for position, line in source:gmatch "()([^\n]*)\n" do
    number = number + 1
    if line:find "^%-%-%-" then
      table.insert(comments, line)
    elseif comments[1] or line:find "^function " then
      local entry = read_block(comments, path, number)
      local variable, joint, key, arguments =
        source:match("^function ([%w_]+)([.:])([%w_]+)(%b())", math.tointeger(position))
      if entry.kind then
        table.insert(found.types, entry)
        local holder = line:match "^local ([%w_]+)" or "?"
        owners[holder] = owners[holder] or entry
      elseif not variable then
        variable, joint, key = line:match "^([%w_]+)(%.)([%w_]+) = "
      end
      local owner = owners[variable]
      if owner and not entry.hidden and not key:find "^__" then
        entry.kind, entry.key = arguments and "function" or "constant", key
        entry.name = (owner == found and module_name or owner.name:match "[^.]*$") .. joint .. key
        entry.arguments = arguments and arguments:gsub("%s", ""):gsub(",", ", ")
        entry.is_method = joint == ":"
        table.insert(owner.members, entry)
      end
      comments = {}
    end
  end
  return found
end

return annotations
