---@meta jitprof.native.stream
-- Nothing here blocks: false means "wait for the loop and try again".
local stream = {}

---@param file jitprof.File
---@return string|false|nil chunk Nil at the end.
function stream.read(file) end

---@param file jitprof.File
---@param bytes string
---@param skip integer How many of them are written already.
---@return integer|false written
function stream.write(file, bytes, skip) end

---@param name string
---@param we_write boolean
---@return jitprof.File ours Does not block.
---@return jitprof.File theirs
function stream.pipe(name, we_write) end

---@param path string
---@return jitprof.File?
---@return jitprof.Error?
function stream.connect(path) end

---@param path string
---@return jitprof.File
function stream.listen(path) end

---@param socket jitprof.File
---@param address string
---@param port integer
---@return boolean? connected false while it is under way
---@return jitprof.Error?
function stream.connect_tcp(socket, address, port) end

---@param listener jitprof.File
---@return jitprof.File|false
function stream.accept(listener) end

---@param socket jitprof.File
---@return { pid: integer, uid: integer, gid: integer }
function stream.peer(socket) end

--- Gives what arrives at `socket`, by way of a process that reads it even while jitprof is stopped.
---@param socket jitprof.File
---@return jitprof.File
function stream.spool(socket) end

--- Writes the addresses that DNS has for a name to a pipe, a line for each, and closes that.
---@param name string
---@param pipe jitprof.File
function stream.look_up(name, pipe) end

return stream
