---@meta jitprof.native.system
local system = {}

---@class jitprof.Uname
---@field system string "Linux"
---@field hostname string
---@field release string Such as "6.1.0-18-amd64".
---@field version string
---@field machine string Such as "x86_64".

---@class jitprof.Usage
---@field user number CPU seconds.
---@field system number CPU seconds.
---@field peak_memory integer Resident bytes.

---@param name "monotonic"|"realtime"|"boot"
---@return integer nanoseconds
function system.clock(name) end

---@return table<"pid"|"uid"|"gid"|"clock_ticks"|"page_size", integer>
function system.facts() end

---@return integer
function system.cpu_count() end

---@return jitprof.Uname
function system.uname() end

---@return table<string, string>
function system.environment() end

--- Nil if the descriptor is no terminal.
---@param fd integer
---@return integer? columns
---@return integer? rows
function system.terminal_size(fd) end

---@return jitprof.Usage
function system.usage() end

--- For root: until the result is closed, this thread uses files with another user's rights.
---@param uid integer
---@param gid integer
---@param groups integer[]
---@return { close: fun(self) }
function system.use_files_as(uid, gid, groups) end

return system
