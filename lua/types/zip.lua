---@meta jitprof.native.zip

local zip = {}

---@class jitprof.native.ZipEntry
---@field name string
---@field type "file"|"directory"|"other"
---@field size integer
---@field offset integer of its packed bytes
---@field is_plain boolean whether it is stored or deflated

---@class jitprof.native.ZipReader
local Reader = {}

---Goes on to the next entry, which one of the three methods below may then unpack, once.
---@return jitprof.native.ZipEntry?
---@return integer? directory where the zip's directory starts
function Reader:next() end

---@param output jitprof.File
function Reader:unpack(output) end

---@return string
function Reader:sha256() end

---@return string
function Reader:read_all() end

---A new reader of the same zip, before its first entry.
---@return jitprof.native.ZipReader
function Reader:again() end

function Reader:close() end

---@class jitprof.native.ZipWriter
local Writer = {}

---@param name string
---@param source jitprof.File
function Writer:add(name, source) end

---Completes the zip, and closes the writer.
function Writer:finish() end

function Writer:close() end

---@param file jitprof.File
---@return jitprof.native.ZipReader
function zip.reader(file) end

---@param file jitprof.File
---@param is_small boolean? take longer, for a smaller zip
---@return jitprof.native.ZipWriter
function zip.writer(file, is_small) end

return zip
