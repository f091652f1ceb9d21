---@meta jitprof.native.editor
local editor = {}

---@class jitprof.native.Editor
local Editor = {}

---@param words string[] a command of editrc(5)
function Editor:configure(words) end

---@param line string for the history
function Editor:remember(line) end

--- Shows the prompt. Until `stop`, stdin delivers each key at once and echoes none.
---@param prompt string
function Editor:start(prompt) end

---@param key string a character or an escape sequence
---@return string line it ends in a newline once it is entered
---@return integer cursor how many bytes are left of it
function Editor:press(key) end

--- Shows the prompt and the line again, from where the cursor is.
function Editor:redraw() end

function Editor:stop() end

function Editor:close() end

---@return jitprof.native.Editor
function editor.open() end

return editor
