---@meta jitprof.native.elf

local elf = {}

---In hexadecimal. Takes over the file.
---@param file jitprof.File
---@return string?
function elf.build_id(file) end

return elf
