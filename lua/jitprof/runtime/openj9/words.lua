-- Splits text into options. OpenJ9 and the `java` launcher have four sets of rules for that.
local words = {}

local ESCAPES = { n = "\n", r = "\r", t = "\t", f = "\f" }
-- These stand in for escaped and quoted characters while a text is split.
local HIDDEN = { ['"'] = "\1", [" "] = "\2", ["\t"] = "\3" }
local SHOWN = { ["\1"] = '"', ["\2"] = " ", ["\3"] = "\t" }

---@param text string
---@return string
local function with_plain_lines(text)
  return (text:gsub("^\239\187\191", ""):gsub("\r\n?", "\n"))
end

---@param text string
---@return string
local function hide_quoted(text)
  local hidden = text:gsub('\\"', HIDDEN['"']):gsub('"([^"]*)"', function(quoted)
    return (quoted:gsub("[ \t]", HIDDEN))
  end)
  return hidden
end

---The options in a variable that the VM reads, or in -Xservice. Only spaces separate them.
---@param text string
---@return string[]
function words.of_variable(text)
  local found = {}
  for word in hide_quoted(text):gmatch "[^ ]+" do
    table.insert(found, (word:gsub("[\1-\3]", SHOWN)))
  end
  return found
end

---The options in an -Xoptionsfile. An option ends with its line, or before a space and a dash.
---@param text string
---@return string[]
function words.of_options_file(text)
  local found, pending = {}, {}
  for line in (with_plain_lines(text) .. "\n\n"):gmatch "[ \t]*([^\n]*)\n" do
    local continues = line:sub(-1) == "\\"
    if line:sub(1, 1) ~= "#" then
      table.insert(pending, continues and (line:match "^(.*[^ \t])[ \t]*\\$" or "") or line)
      if not continues then
        for option in hide_quoted(table.concat(pending)):gsub("[ \t]%-", "\n-"):gmatch "[^\n]+" do
          local trimmed = option:match "^.*[^ \t]"
          found[#found + 1] = trimmed and trimmed:gsub("[\1-\3]", SHOWN)
        end
        pending = {}
      end
    end
  end
  return found
end

---The options under IBM-Java-Options in a jar's manifest.
---@param text string
---@return string[]
function words.of_manifest(text)
  local unfolded = with_plain_lines(text):gsub("\n ", "")
  return words.of_options_file(unfolded:match "\nIBM%-Java%-Options:([^\n]*)" or "")
end

---Appends the text from `at` up to a closing quote to `parts`, and returns where it goes on.
---@param text string
---@param at integer
---@param quote string
---@param is_file boolean
---@param parts string[]
---@return integer
local function take_quoted(text, at, quote, is_file, parts)
  while true do
    local stop = text:find(is_file and "[\\\n" .. quote .. "]" or quote, at) or #text + 1
    table.insert(parts, text:sub(at, stop - 1))
    local character, escaped = text:sub(stop, stop), text:sub(stop + 1, stop + 1)
    if character ~= "\\" then
      return character == quote and stop + 1 or stop
    elseif escaped == "\n" then
      at = text:find("%S", stop + 1) or #text + 1
    else
      table.insert(parts, ESCAPES[escaped] or escaped)
      at = stop + 2
    end
  end
end

---The arguments in JDK_JAVA_OPTIONS or an @argfile. Only files have comments and escapes.
---@param text string
---@param is_file boolean
---@return string[]
function words.of_launcher(text, is_file)
  text = with_plain_lines(text) .. "\n"
  local found, parts, at = {}, {}, 1
  while at <= #text do
    local stop = text:find(is_file and "[%s\"'#]" or "[%s\"']", at) or #text
    local character = text:sub(stop, stop)
    parts[#parts + 1] = stop > at and text:sub(at, stop - 1) or nil
    if character == "#" then
      parts, at = {}, text:find("\n", stop, true) or #text
    elseif character:find "%s" then
      found[#found + 1] = parts[1] and table.concat(parts)
      parts, at = {}, stop + 1
    else
      at = take_quoted(text, stop + 1, character, is_file, parts)
    end
  end
  return found
end

return words
