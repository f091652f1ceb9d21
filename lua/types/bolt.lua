---@meta jitprof.native.bolt

local bolt = {}

--- Turns file offsets into places in an original binary, named as BOLT names them.
---@class jitprof.BoltLocator
local Locator = {}

--- The function and the offset in it, or nothing where the original has no such place.
---@param file_offset integer
---@return string? name
---@return integer offset
function Locator:locate(file_offset) end

--- The size of each function of the original, under each of its names.
---@return table<string, integer>
function Locator:sizes() end

--- The file offset of each function of the original whose code is in the file.
---@return table<string, integer>
function Locator:starts() end

--- Frees the locator's memory.
function Locator:close() end

---@class jitprof.BoltSection
---@field address integer
---@field offset integer
---@field size integer
---@field is_loaded boolean
---@field is_compressed boolean
---@field is_data boolean It holds plain bytes or notes, and not symbols or relocations.

---@class jitprof.BoltTraits
---@field bolted boolean
---@field has_symbols boolean
---@field has_relocations boolean
---@field size integer Of all that the headers account for. The rest of the file was appended.
---@field sections table<string, jitprof.BoltSection> By name.

--- Takes over the file.
---@param file jitprof.File
---@return jitprof.BoltTraits?
---@return jitprof.Error?
function bolt.inspect(file) end

--- Takes over the files.
---@param original jitprof.File
---@param optimised? jitprof.File
---@return jitprof.BoltLocator?
---@return jitprof.Error
---@return 1|2 culprit Which of the files the error is about.
function bolt.locator(original, optimised) end

--- Offsets count from the function's start, and `to` may lie outside the function.
---@class jitprof.BoltFlow
---@field kind "enters"|"taken"|"falls"|"returns" Those that fall through come in order of offset.
---@field from integer
---@field to integer
---@field rate number About the square root of the samples of an instruction that runs this often.

--- Estimates how often each branch and call of one function was taken.
---@param code string
---@param samples table<integer, integer> Counts by offset.
---@return jitprof.BoltFlow[]
function bolt.infer_flow(code, samples) end

return bolt
