---@meta jitprof.native.python

local python = {}

---Nothing unless the file holds CPython 3.7 or later.
---@param file jitprof.File
---@return string? version
---@return string? problem why its frames cannot be read
function python.identify(file) end

return python
