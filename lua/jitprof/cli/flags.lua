-- Command-line flags, and the help that is made from their declarations.
local errors = require "jitprof.errors"
local spelling = require "jitprof.base.spelling"
local tables = require "jitprof.base.tables"
local units = require "jitprof.units"

local flags = {}

local SCREEN_WIDTH = 80
local HELP_INDENT = 29

---@class jitprof.Option
---@field help string
---@field default (string|number|boolean)?
---@field type ("boolean"|"string"|"integer"|"number"|"duration"|"size"|"list")? else the default's
---@field choices string[]? the values that it may have
---@field value string? what `--help` calls the value
---@field short string? a one-letter flag for the same option
---@field bare boolean? its value may be left out, and is then `true`

---@class jitprof.Flag: jitprof.Option
---@field name string with `_` where the flag has `-`

---@param word string
---@return integer?
local function parse_integer(word)
  return word:find "^%-?%d+$" and math.tointeger(tonumber(word)) or nil
end

---@type table<string, {parse: function, value: string, expected: string}>
local TYPES = {
  string = { parse = tostring, value = "TEXT", expected = "text" },
  list = { parse = tostring, value = "TEXT", expected = "text" },
  integer = { parse = parse_integer, value = "N", expected = "a whole number" },
  number = { parse = tonumber, value = "N", expected = "a number" },
  duration = {
    parse = units.parse_duration,
    value = "TIME",
    expected = "a time such as 45, 90s, 2m or 6h",
  },
  size = { parse = units.parse_size, value = "SIZE", expected = "a size such as 512K, 64M or 1G" },
}

---The option's type, or nil if it names one that does not exist.
---@param option jitprof.Option
---@return string?
function flags.type_of(option)
  local name = option.type ---@type string?
  if not name and option.default == nil then
    name = "string"
  elseif not name then
    name = math.type(option.default) or type(option.default)
  end
  if name == "float" then
    name = "number"
  end
  if name == "boolean" or TYPES[name] then
    return name
  end
  return nil
end

---@param flag jitprof.Flag
---@return string
local function long_name(flag)
  return "--" .. flag.name:gsub("_", "-")
end

---@param flag jitprof.Flag
---@param word string
---@return any
local function convert(flag, word)
  for _, choice in ipairs(flag.choices or {}) do
    if choice:lower() == word:lower() then
      return choice
    end
  end
  local kind = TYPES[flags.type_of(flag)]
  local value = not flag.choices and kind.parse(word)
  if not value then
    local expected = flag.choices and "one of " .. table.concat(flag.choices, ", ") or kind.expected
    local message = ('%s takes %s, not "%s"'):format(long_name(flag), expected, word)
    errors.usage("bad-value", message, spelling.suggest(word, flag.choices or {}))
  end
  return value
end

---@param flag jitprof.Flag
---@return any
local function default_of(flag)
  local kind = flags.type_of(flag)
  if kind == "list" then
    return {}
  elseif kind == "boolean" then
    return flag.default or false
  elseif type(flag.default) == "string" then
    return convert(flag, flag.default --[[@as string]])
  end
  return flag.default
end

---@alias jitprof.IndexedFlag {flag: jitprof.Flag, values: table, group: integer, negated: boolean?}

---A flag on the command line. Its items are the flag's name and, if there is one, its value.
---@class jitprof.GivenFlag
---@field name string
---@field flag jitprof.Flag
---@field group integer
---@field written string[] the very words
---@field [integer] string

---@class jitprof.CommandLine
---@field values table<string, any>[] one table for each group of flags
---@field words string[] what was no flag
---@field command string[]? what came after `--`
---@field given jitprof.GivenFlag[]
---@field help boolean
---@field help_all boolean every option is wanted, not only the common ones

---@param word string?
---@return boolean
function flags.asks_for_help(word)
  return word == "--help" or word == "-h" or word == "--help-all"
end

---@param groups jitprof.Flag[][]
---@param line jitprof.CommandLine
---@return table<string, jitprof.IndexedFlag>
local function index_flags(groups, line)
  local index = {}
  for number, group in ipairs(groups) do
    local values = {}
    line.values[number] = values
    for _, flag in ipairs(group) do
      values[flag.name] = default_of(flag)
      index[long_name(flag)] = { flag = flag, values = values, group = number }
      index["-" .. (flag.short or long_name(flag):sub(2))] = index[long_name(flag)]
      if flags.type_of(flag) == "boolean" then
        index["--no-" .. long_name(flag):sub(3)] =
          { flag = flag, values = values, group = number, negated = true }
      end
    end
  end
  return index
end

---Splits "--name=value" and "-d30".
---@param word string
---@return string name
---@return string? value
local function split_flag(word)
  local name, value = word:match "^(%-%-[^=]+)=(.*)$"
  if not name then
    name, value = word:match "^(%-%a)=?(.+)$"
  end
  return name or word, value
end

---Whether the word after a flag is another flag, so that the value is missing. A leading dash does
---not prove it, since a value may be a negative time or another program's option. Where a path is
---wanted, two leading dashes do.
---@param word string
---@param flag jitprof.Flag
---@param index table<string, jitprof.IndexedFlag>
---@return boolean
local function is_next_flag(word, flag, index)
  local name = word:match "^(%-%-[^=]+)=" or word:match "^(%-%a)[=%d]" or word
  if index[name] or word == "--" or flags.asks_for_help(word) then
    return true
  end
  local wanted = flag.value or ""
  return word:find "^%-%-" ~= nil and (wanted:find "FILE" or wanted:find "DIR") ~= nil
end

---A flag that holds one value may be repeated only with that value.
---@param line jitprof.CommandLine
---@param entry jitprof.IndexedFlag
---@param given jitprof.GivenFlag
---@param value any
local function set(line, entry, given, value)
  if flags.type_of(entry.flag) == "list" then
    table.insert(entry.values[given.name], value)
  else
    for _, earlier in ipairs(line.given) do
      if earlier.flag == entry.flag and entry.values[given.name] ~= value then
        local one, other = table.concat(earlier.written, " "), table.concat(given.written, " ")
        local message = ("%s cannot be combined with %s"):format(one, other)
        errors.usage("bad-usage", message, "give only one")
      end
    end
    entry.values[given.name] = value
  end
  table.insert(line.given, given)
end

---Where groups share a name, the later group gets the flag.
---@param groups jitprof.Flag[][]
---@param arguments string[]
---@return jitprof.CommandLine
function flags.parse(groups, arguments)
  ---@type jitprof.CommandLine
  local line = { values = {}, words = {}, given = {}, help = false, help_all = false }
  local index, rest = index_flags(groups, line), { table.unpack(arguments) }
  while #rest > 0 do
    local word = table.remove(rest, 1)
    local name, value = split_flag(word)
    local entry = index[name]
    local given = entry
      and {
        name = entry.flag.name,
        flag = entry.flag,
        group = entry.group,
        written = { word },
        name,
      }
    if word == "--" then
      line.command = rest
      break
    elseif flags.asks_for_help(word) then
      line.help, line.help_all = true, line.help_all or word == "--help-all"
    elseif not word:find "^%-." then
      table.insert(line.words, word)
    elseif not entry then
      local known = tables.sorted_keys(index)
      local remedy = spelling.suggest(name, known) or "--help-all lists the options"
      errors.usage("unknown-option", "there is no option " .. name, remedy)
    elseif flags.type_of(entry.flag) == "boolean" then
      if value then
        errors.usage("bad-value", ("%s takes no value"):format(name), "write just " .. name)
      end
      set(line, entry, given, not entry.negated)
    elseif entry.flag.bare and not value and (rest[1] or "-"):find "^%-" then
      set(line, entry, given, true)
    elseif not value and not rest[1] then
      errors.usage("bad-value", name .. " needs a value", "--help-all describes it")
    elseif not value and is_next_flag(rest[1], entry.flag, index) then
      local remedy = ("if that is the value, write %s=%s"):format(long_name(entry.flag), rest[1])
      errors.usage("bad-value", ("%s needs a value before %s"):format(name, rest[1]), remedy)
    else
      if not value then
        given.written[2] = table.remove(rest, 1)
      end
      given[2] = value or given.written[2]
      set(line, entry, given, convert(entry.flag, given[2]))
    end
  end
  return line
end

---@param flag jitprof.Flag
---@return string
local function synopsis(flag)
  local kind = flags.type_of(flag)
  local name = flag.default == true and "--no-" .. long_name(flag):sub(3) or long_name(flag)
  local value = flag.value
  if not value and flag.choices then
    value = table.concat(flag.choices, "|")
  elseif not value and TYPES[kind] then
    value = TYPES[kind].value
  end
  return (flag.short and "-" .. flag.short .. ", " or "") .. name .. (value and " " .. value or "")
end

---Breaks text into lines that fit a screen. The caller indents the first line.
---@param words string
---@param indent integer
---@return string
function flags.wrap(words, indent)
  local lines = {}
  -- A default stays on the line of its label.
  for word in words:gsub("%(default: ", "(default:\0"):gmatch "%S+" do
    local last = lines[#lines]
    if last and indent + #last + 1 + #word <= SCREEN_WIDTH then
      lines[#lines] = last .. " " .. word
    else
      table.insert(lines, word)
    end
  end
  return (table.concat(lines, "\n" .. (" "):rep(indent)):gsub("\0", " "))
end

---One entry of a list of options, without the final newline.
---@param left string
---@param right string
---@return string
function flags.row(left, right)
  left = "  " .. left
  local gap = (" "):rep(HELP_INDENT - #left)
  if gap == "" then
    gap = "\n" .. (" "):rep(HELP_INDENT)
  end
  return left .. gap .. flags.wrap(right, HELP_INDENT)
end

---@param title string
---@param group jitprof.Flag[]
---@return string
function flags.help(title, group)
  if #group == 0 then
    return ""
  end
  local lines = { "", title }
  for _, flag in ipairs(group) do
    local words = flag.help
    if flag.default == true then
      words = "do not " .. words
    elseif flag.default then
      words = ("%s (default: %s)"):format(words, flag.default)
    end
    table.insert(lines, flags.row(synopsis(flag), words))
  end
  return table.concat(lines, "\n") .. "\n"
end

return flags
