-- Splits text into options. OpenJ9 and the `java` launcher have several sets of rules for that.
-- They differ only in values, such as those of -D, on which no advice depends.
local words = {}

-- Stands for a quoted space while a text is split.
local QUOTED_SPACE = "\0"

---The options in a variable, or in -Xservice.
---@param text string
---@return string[]
function words.of_line(text)
  local unquoted = text:gsub("\\[\"']", ""):gsub("([\"'])(.-)%1", function(_, quoted)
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
---@return string[]
function words.of_file(text)
  local found = {}
  text = text:gsub("^\u{FEFF}", ""):gsub("\r\n?", "\n"):gsub("%f[ \t\\][ \t]*\\\n[ \t]*", "")
  for line in text:gmatch "[^\n]+" do
    for _, word in ipairs(words.of_line(line)) do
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
