---@meta jitprof.native.watch

local watch = {}

---jitprof.bolt.collector describes these methods.
---@class jitprof.native.Watch
local Watch = {}

---@param pid integer
function Watch:follow(pid) end

---@param enabled boolean
function Watch:set_sampling(enabled) end

---@return table<integer, integer> counts
---@return integer lost
function Watch:take() end

---@return jitprof.bolt.BranchRecords
function Watch:take_branches() end

---@return integer inside
---@return table<string, integer> others
function Watch:take_files() end

---@return jitprof.bolt.Crash[]
function Watch:take_crashes() end

---@return jitprof.Error?
function Watch:take_problem() end

---@return integer
function Watch:process_count() end

---@return number
function Watch:cpu_seconds() end

---@return boolean
function Watch:sees_crashes() end

---@return boolean
function Watch:sees_execs() end

function Watch:close() end

---@param path string
---@param options jitprof.bolt.WatchOptions
---@return jitprof.native.Watch
function watch.open(path, options) end

---What `take_branches` would have given for the samples of a perf.data file. Takes over the file.
---@param file jitprof.File
---@param path string of the binary, as it was recorded
---@return jitprof.bolt.BranchRecords
function watch.replay_branches(file, path) end

return watch
