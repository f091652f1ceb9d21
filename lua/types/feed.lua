---@meta jitprof.native.feed

local feed = {}

---@class jitprof.native.Feed
local Feed = {}

---Reads on from where it stopped. What it finds arrived between `since` and `settled`.
---@param source jitprof.File
---@param since integer
---@param settled integer
---@return boolean more
function Feed:read(source, since, settled) end

function Feed:finish() end

---@return {bytes: integer, records: integer, unreadable: integer, untimed: boolean}
function Feed:counts() end

function Feed:close() end

---@param format string
---@param log jitprof.File
---@param options table `pid`, and `hotspot`, `hides_inlined`, `clock_offset` and `not_before`
---@return jitprof.native.Feed
function feed.open(format, log, options) end

---@param log jitprof.File
function feed.start_log(log) end

---@param log jitprof.File
---@param pid integer
---@param freed jitprof.FreedCode
function feed.log_freed(log, pid, freed) end

return feed
