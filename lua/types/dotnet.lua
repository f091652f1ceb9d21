---@meta jitprof.native.dotnet

local dotnet = {}

---The version of a .NET process that can be read from outside, such as "9.0.4". The error's code is
---"starting", "unsupported" or an errno.
---@param pid integer
---@return string?
---@return jitprof.Error?
function dotnet.probe(pid) end

return dotnet
