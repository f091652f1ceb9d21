---@meta jitprof.native.v8

local v8 = {}

---What keeps a process's JavaScript from being read. The error's code is "unsupported" or an errno.
---@param pid integer
---@param file jitprof.File the program or the library that holds V8
---@return jitprof.Error?
---@return string? version of Node.js
function v8.probe(pid, file) end

return v8
