-- On the far side: the flags that led here, which a suggested command needs too.
local shell_words = require "jitprof.base.shell_words"

local way_here = {}

local suffix = ""

---@param words string[]
function way_here.set(words)
  suffix = ""
  for _, word in ipairs(words) do
    suffix = suffix .. " " .. shell_words.quote(word)
  end
end

---@param line string a command that works on this machine
---@return string
function way_here.add_to(line)
  return line .. suffix
end

return way_here
