-- Splits text into options. OpenJ9 and the `java` launcher have several sets of rules for that.
-- But for quotes, they differ only in values on which no advice depends.
local native_text = require "jitprof.native.text"

local words = {}

-- Stands for a quoted space while a text is split.
local QUOTED_SPACE = "\0"

---The options in a variable, or in -Xservice.
---@param text string
---@param is_launchers boolean? the launcher takes apostrophes for quotes too
---@return string[]
function words.of_line(text, is_launchers)
  local quote = is_launchers and "[\"']" or '"'
  local unquoted = text:gsub("\\" .. quote, ""):gsub("(" .. quote .. ")(.-)%1", function(_, quoted)
    return (quoted:gsub("%s", QUOTED_SPACE))
  end)
  local found = {}
  for word in unquoted:gmatch "%S+" do
    table.insert(found, (word:gsub(QUOTED_SPACE, " ")))
  end
  return found
end

---The options in an @argfile or -Xoptionsfile, which has comments and continued lines.
---@param text string
---@param is_launchers boolean?
---@return string[]
function words.of_file(text, is_launchers)
  local found = {}
  text = native_text.without_mark(text):gsub("\r\n?", "\n"):gsub("%f[ \t\\][ \t]*\\\n[ \t]*", "")
  for line in text:gmatch "[^\n]+" do
    for _, word in ipairs(words.of_line(line, is_launchers)) do
      if word:find "^#" then
        break
      end
      table.insert(found, word)
    end
  end
  return found
end

---The options under IBM-Java-Options in a jar's manifest.
---@param text string
---@return string[]
function words.of_manifest(text)
  return words.of_line(text:gsub("\r?\n ", ""):match "\nIBM%-Java%-Options:([^\n]*)" or "")
end

return words
