---@meta jitprof.native.go

local go = {}

---The release of Go that built a file, "" if that is not known, or nil for any other file. It
---closes the file.
---@param file jitprof.File
---@return string?
function go.version(file) end

return go
