---@meta jitprof.native.hotspot

---A view from outside of a running HotSpot JVM. Reading it neither stops nor changes the JVM.
---@class jitprof.HotSpot
local HotSpot = {}

---The JDK's major version (8, 17, 25), and the VM's release ("17.0.9+9").
---@return integer
---@return string
function HotSpot:version() end

---The value that a -XX flag has now, such as `flag "PreserveFramePointer"`.
---@param name string
---@return boolean|number|string|nil
---@return jitprof.Error?
function HotSpot:flag(name) end

---A field of one of the VM's C++ classes or its bases: its `offset`, or `address` if it is static.
---@param type string
---@param name string
---@return { type: string?, offset: integer?, address: integer? }?
function HotSpot:field(type, name) end

---The size in bytes of one of the VM's C++ types.
---@param type string
---@return integer?
function HotSpot:type_size(type) end

---One of the constants that the VM exports for debuggers.
---@param name string
---@return integer?
function HotSpot:constant(name) end

---Whether its tables describe all that walking its stacks from outside needs.
---@return true?
---@return jitprof.Error?
function HotSpot:can_be_walked() end

---Whether probes could be put in its allocator. Debug files are sought as in a capture.
---@nodoc
---@param path string of libjvm.so, as the JVM sees it
---@param ... string more folders of debug files
---@return true?
---@return jitprof.Error?
function HotSpot:can_be_probed(path, ...) end

---Whether compiled code may have been freed since the last call, or at first since the JVM started.
---@return boolean
function HotSpot:may_have_freed_code() end

---Releases the view.
function HotSpot:close() end

local hotspot = {}

---Reads the tables of a JVM whose libjvm.so is mapped from `base` on. Takes over `library`.
---@param pid integer
---@param library jitprof.File
---@param base integer
---@return jitprof.HotSpot?
---@return jitprof.Error?
function hotspot.open(pid, library, base) end

return hotspot
