---@meta jitprof.native.fs
local fs = {}

---@class jitprof.FileStatus
---@field type "file"|"directory"|"symlink"|"socket"|"fifo"|"device"|"other"
---@field size integer
---@field uid integer
---@field gid integer
---@field mode integer The permission bits.
---@field device integer
---@field inode integer
---@field links integer
---@field modified integer Nanoseconds since 1970.
---@field changed integer When its contents or status last changed, likewise.

--- An open file. Nothing is buffered. Its methods raise on failure.
---@class jitprof.File
local File = {}

--- `size` bytes, fewer only at the end, or nil past it. An `offset` leaves the position alone.
---@param size integer At most 1 GiB.
---@param offset? integer
---@return string?
function File:read(size, offset) end

--- The rest of the file. More than `limit` bytes (default 256 MiB, at most 1 GiB) raises "limit".
---@param limit? integer
---@return string
function File:read_all(limit) end

--- Writes all of `bytes`.
---@param bytes string
function File:write(bytes) end

--- The file's type, size, owner and so on.
---@return jitprof.FileStatus
function File:stat() end

--- Cuts or extends the file to `size` bytes.
---@param size integer
function File:truncate(size) end

--- Returns once what was written is on the disk.
function File:sync() end

--- Reserves disk space for the file, up to 1 GiB, and returns whether that worked.
---@param size integer
---@return boolean
function File:allocate(size) end

--- Goes back to the start.
function File:rewind() end

--- Takes an exclusive flock, which lasts until the file is closed. False if another holds it.
---@return boolean
function File:lock() end

--- The SHA-256 of the whole file, in hexadecimal.
---@return string
function File:sha256() end

--- Closes the file. Closing it again does nothing.
function File:close() end

--- The modes "directory" and "subdirectory" only locate a folder; the second follows no link.
---@param path string
---@param mode? "r"|"r+"|"w"|"a"|"x"|"directory"|"subdirectory"
---@param permissions? integer
---@param directory? jitprof.File Where a relative path starts.
---@return jitprof.File?
---@return jitprof.Error?
function fs.open(path, mode, permissions, directory) end

---@param path string
---@param root? jitprof.File The folder that stands for "/".
---@return jitprof.File?
---@return jitprof.Error?
function fs.open_regular(path, root) end

--- Locates `path` inside `root` without opening it.
---@param path string
---@param root jitprof.File
---@param follow boolean Whether to follow a link in the last place.
---@return jitprof.File?
---@return jitprof.Error?
function fs.resolve(path, root, follow) end

---@param path string
---@param follow boolean
---@return jitprof.FileStatus?
---@return jitprof.Error?
function fs.stat(path, follow) end

---@param path string
---@param directory? jitprof.File
---@return string[]?
---@return jitprof.Error?
function fs.list(path, directory) end

---@param path string
---@param directory? jitprof.File
---@return string?
---@return jitprof.Error?
function fs.readlink(path, directory) end

---@param path string
---@return string?
---@return jitprof.Error?
function fs.realpath(path) end

---@param path string
---@param mode? integer
---@return true?
---@return jitprof.Error?
function fs.make_directory(path, mode) end

---@param path string
---@param permissions integer
---@return true?
---@return jitprof.Error?
function fs.set_permissions(path, permissions) end

---@param path string
---@param directory? jitprof.File
---@return true?
---@return jitprof.Error?
function fs.remove(path, directory) end

---@param from string
---@param to string
---@return true?
---@return jitprof.Error?
function fs.rename(from, to) end

---@param path string
---@return integer?
---@return integer|jitprof.Error capacity or why there is no answer
function fs.free_space(path) end

---@param folder string
---@return jitprof.File?
---@return jitprof.Error?
function fs.temporary(folder) end

---Like `rename`, but fails with EEXIST instead of replacing anything.
---@param from string
---@param to string
---@return true?
---@return jitprof.Error?
function fs.rename_new(from, to) end

--- Swaps two names at once.
---@param one string
---@param other string
---@return true?
---@return jitprof.Error?
function fs.exchange(one, other) end

--- Gives a file another name.
---@param from string
---@param to string
---@return true?
---@return jitprof.Error?
function fs.link(from, to) end

return fs
