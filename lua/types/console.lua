---@meta jitprof.native.console

local console = {}

---A file of its own for stdin (0), stdout (1) or stderr (2). Raises if that is closed.
---@param fd integer
---@return jitprof.File
function console.duplicate(fd) end

---Writes "still working" to stderr whenever this long passes without another call. 0 ends that.
---@param seconds integer
function console.limit_silence(seconds) end

---Returns the real stdout. What is printed afterwards, also by children, goes to stderr.
---@return jitprof.File
function console.take_stdout() end

---@param fd integer
---@return boolean
function console.has_no_reader(fd) end

---Whether the real stdout takes 4 KiB without blocking, or fails at once. Waits up to 50 ms.
---@return boolean
function console.stdout_has_room() end

return console
