-- On the far side: the flags that led here, which a suggested command needs too.
local shell_words = require "jitprof.base.shell_words"

local way_here = {}

---@type string[]
way_here.words = {}

---@param words string[]
function way_here.set(words)
  way_here.words = words
end

---@param line string a command that works on this machine
---@return string
function way_here.add_to(line)
  return way_here.words[1] and line .. " " .. shell_words.join(way_here.words) or line
end

return way_here
