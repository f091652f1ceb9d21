---@meta jitprof.native.openj9

local openj9 = {}

---Whether a JVM's stacks can be walked. The error's code is "starting", "unsupported" or an errno.
---@param pid integer
---@return true?
---@return jitprof.Error?
function openj9.probe(pid) end

---Looks up each method of a perf map in the process's code cache.
---@param pid integer
---@param map jitprof.File
---@return jitprof.OpenJ9Agreement?
---@return jitprof.Error?
function openj9.compare_names(pid, map) end

return openj9
