--- The syntax of INI files, as editors on any system save them.
local native_text = require "jitprof.native.text"

local ini = {}

---@class jitprof.bolt.IniEntry
---@field line integer
---@field key? string In upper case; absent when the line is not `KEY = value`.
---@field value string Still with its quotes and comment; the whole line when there is no key.

---@class jitprof.bolt.IniSection
---@field line integer
---@field name? string Absent for the lines before the first header.
---@field unclosed? boolean The header is malformed.
---@field entries jitprof.bolt.IniEntry[]

--- The text of a file in UTF-8, or in the UTF-16 that its byte-order mark declares.
---@param bytes string
---@return string?
---@return integer line The first that is neither, if there is no text.
function ini.decode(bytes)
  if bytes:find "^\xfe\xff" then
    bytes = bytes:gsub("(.)(.)", "%2%1")
  end
  if bytes:find "^\xff\xfe" then
    local good, is_whole = native_text.from_utf16(bytes)
    bytes = is_whole and good or good .. "\0"
  end
  local text = native_text.without_mark(bytes):gsub("\r\r?\n", "\n"):gsub("\r", "\n")
  local length, bad_byte = utf8.len((text:gsub("\0", "\xff")))
  if length then
    return text, 0
  end
  local _, line_ends = text:sub(1, bad_byte):gsub("\n", "")
  return nil, line_ends + 1
end

---@param text string
---@return string
local function trim(text)
  local first = text:find "%S"
  return first and text:match(".*%S", first) or ""
end

--- The sections of a file, in order. The first has no name and holds what precedes any header.
---@param text string
---@return jitprof.bolt.IniSection[]
function ini.parse(text)
  local sections = { { line = 1, entries = {} } }
  local number = 0
  for raw in (text .. "\n"):gmatch "([^\n]*)\n" do
    number = number + 1
    local line = trim(raw)
    if line:find "^%[" then
      local name, rest = line:match "^%[([^%]]*)%]%s*(.?)"
      sections[#sections + 1] = {
        line = number,
        name = trim(name or line:sub(2)),
        unclosed = not name or not rest:find "^[#;]?$",
        entries = {},
      }
    elseif line:find "^[^#;]" then
      local key, value = line:match "^([%w_.-]+)%s*[=:]%s*(.*)"
      local entry = { line = number, key = key and key:upper(), value = value or line }
      table.insert(sections[#sections].entries, entry)
    end
  end
  return sections
end

--- A value without its trailing comment and its outer quotes, and whether it had such quotes.
--- A comment starts at one of `markers` that follows a space outside quotes.
---@param value string
---@param markers string
---@return string
---@return boolean quoted
function ini.bare(value, markers)
  local quote, escaped
  for at, character in value:gmatch "()(.)" do
    if escaped then
      escaped = false
    elseif character == "\\" and quote ~= "'" then
      escaped = true
    elseif quote then
      if character == quote then
        quote = nil
      end
    elseif character == '"' or character == "'" then
      quote = character
    elseif markers:find(character, 1, true) and (at == 1 or value:find("^%s", at - 1)) then
      value = trim(value:sub(1, at - 1))
      break
    end
  end
  local inside = value:match '^"([^"]*)"$' or value:match "^'([^']*)'$"
  return inside or value, inside ~= nil
end

return ini
