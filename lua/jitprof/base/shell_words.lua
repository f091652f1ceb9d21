-- Words as a shell needs them written, for scripts and for commands that the user will paste.
local shell_words = {}

---@param word string
---@return string
function shell_words.quote(word)
  if word:find "^[%w_./:@+=,-]+$" then
    return word
  end
  return "'" .. word:gsub("'", [['\'']]) .. "'"
end

---@param words string[]
---@return string
function shell_words.join(words)
  local quoted = {}
  for index, word in ipairs(words) do
    quoted[index] = shell_words.quote(word)
  end
  return table.concat(quoted, " ")
end

return shell_words
