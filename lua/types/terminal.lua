---@meta jitprof.native.terminal
local terminal = {}

---@class jitprof.native.KeyMode
local KeyMode = {}

function KeyMode:close() end

--- Until the result is closed, the terminal delivers whole lines and echoes none.
---@param file jitprof.File
---@return jitprof.native.KeyMode
function terminal.secret_mode(file) end

--- A file that is readable whenever stdin is; nil if stdin always is.
---@return jitprof.File?
function terminal.doorbell() end

--- What stdin holds now, which may be nothing; nil at its end.
---@return string?
function terminal.read() end

return terminal
