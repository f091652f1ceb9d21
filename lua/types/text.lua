---@meta jitprof.native.text
local text = {}

---@param bytes string
---@return string
function text.printable(bytes) end

--- `bytes` without the UTF-8 byte-order mark that they may start with.
---@param bytes string
---@return string
function text.without_mark(bytes) end

--- As much of a line as fits in `room` cells of a terminal.
---@param line string
---@param room integer? no limit by default
---@return integer width
---@return string part
function text.fit(line, room) end

---@param bytes string little-endian
---@return string text as far as they are UTF-16
---@return boolean is_whole
function text.from_utf16(bytes) end

---@param utf8_text string
---@return string bytes little-endian
function text.to_utf16(utf8_text) end

---@param bytes string
---@return string
function text.base64(bytes) end

return text
