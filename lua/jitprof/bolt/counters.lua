--- Makes a copy that BOLT has instrumented keep its counters in a file. x86-64 only.
---
--- BOLT's runtime writes a profile when a program calls `exit`, and so loses a run that a signal or
--- `_exit` ends. Its other way forks a watcher, for which the program's `wait` would wait for ever.
--- So the copy never runs that runtime. It maps one file over its counters, which all its threads
--- and processes then share. Later a second copy maps that file, and runs only the runtime.
local errors = require "jitprof.errors"
local files = require "jitprof.bolt.files"
local fs = require "jitprof.fs"
local native = require "jitprof.native.bolt"

local counters = {}

local PAGE, COPY_STEP = 4096, 1 << 20
-- Our code and the file's path go into this much of the padding before BOLT's code.
local ROOM = 2 * PAGE
local ENTRY_FIELD, SYMBOL_SIZE, DYNAMIC_SIZE = 24, 24, 16
local PT_LOAD, PT_INTERP, PF_X, DT_INIT, DT_FINI = 1, 3, 1, 12, 13
local SYS_OPEN, SYS_CLOSE, SYS_MMAP, SYS_EXIT_GROUP = 2, 3, 9, 231
local O_RDWR, READ_AND_WRITE, SHARED_AND_FIXED = 2, 3, 0x11

-- Instructions without their 32-bit operand, which is a value or a distance.
local SET_EAX, SET_EDX, SET_ESI, SET_EDI = "\xb8", "\xba", "\xbe", "\xbf"
local SET_R9, SET_R10 = "\x41\xb9", "\x41\xba"
local POINT_RDI, JUMP, CALL = "\x48\x8d\x3d", "\xe9", "\xe8"
-- Whole instructions.
local SYSCALL, RETURN = "\x0f\x05", "\xc3"
local PUSH_RDI_RSI_RDX, POP_RDX_RSI_RDI = "\x57\x56\x52", "\x5a\x5e\x5f"
local RAX_TO_R8, R8_TO_RDI = "\x49\x89\xc0", "\x4c\x89\xc7"

---@alias jitprof.bolt.Instruction { [1]: string, value: integer?, target: integer? }

---@class jitprof.bolt.Segment
---@field header integer Where its program header is in the file.
---@field kind integer
---@field flags integer
---@field offset integer
---@field address integer
---@field size integer

---@class jitprof.bolt.Counters
---@field package file jitprof.File The instrumented copy.
---@field package path string Of the file of counts.
---@field package sections table<string, jitprof.BoltSection>
---@field package segments jitprof.bolt.Segment[]
---@field package size integer Of the counters.
---@field package changes { offset: integer, bytes: string }[]

---@generic T
---@param value T?
---@param what string
---@return T
local function expect(value, what)
  if not value then
    errors.fail("bolt-failed", "this BOLT's instrumented copy has no " .. what)
  end
  return value
end

---@param self jitprof.bolt.Counters
---@param name string
---@return jitprof.BoltSection
local function section(self, name)
  return expect(self.sections[name], name)
end

---@param self jitprof.bolt.Counters
---@param offset integer
---@param size integer
---@return string
local function read(self, offset, size)
  return assert(self.file:read(size, offset))
end

---@param self jitprof.bolt.Counters
---@param offset integer
---@param bytes string
local function put(self, offset, bytes)
  table.insert(self.changes, { offset = offset, bytes = bytes })
end

---@param self jitprof.bolt.Counters
---@param name string
---@return integer address
local function symbol(self, name)
  local names, symbols = section(self, ".strtab"), section(self, ".symtab")
  local strings = read(self, names.offset, names.size)
  local entries = read(self, symbols.offset, symbols.size)
  local found
  for position = 1, #entries, SYMBOL_SIZE do
    local start, address = string.unpack("<I4xxxxi8", entries, position)
    if strings:sub(start + 1, start + #name + 1) == name .. "\0" then
      found = address
    end
  end
  return expect(found, name)
end

---@param self jitprof.bolt.Counters
---@param wanted integer
---@return integer? value
---@return integer? offset Of that value in the file.
local function dynamic_entry(self, wanted)
  local dynamic = section(self, ".dynamic")
  local entries = read(self, dynamic.offset, dynamic.size)
  for position = 1, #entries, DYNAMIC_SIZE do
    local tag, value = string.unpack("<i8i8", entries, position)
    if tag == wanted then
      return value, dynamic.offset + position - 1 + DYNAMIC_SIZE // 2
    end
  end
end

--- The function with which the runtime saves the profile. BOLT 16 gives it no name.
---@param self jitprof.bolt.Counters
---@return integer address
local function runtime_ending(self)
  return dynamic_entry(self, DT_FINI) or symbol(self, "__bolt_runtime_fini")
end

--- Turns an offset in the file into an address, or the reverse. Also gives the segment's flags.
---@param self jitprof.bolt.Counters
---@param value integer
---@param from "offset"|"address"
---@param to "offset"|"address"
---@return integer
---@return integer flags
local function translate(self, value, from, to)
  local found
  for _, segment in ipairs(self.segments) do
    if segment.kind == PT_LOAD and math.ult(value - segment[from], segment.size) then
      found = segment
    end
  end
  found = expect(found, ("segment at %x"):format(value))
  return value - found[from] + found[to], found.flags
end

--- In a library, the runtime is started as the initialiser. Its code follows the counters.
---@param self jitprof.bolt.Counters
---@return integer? address
---@return integer? offset Of that address in the file.
local function runtime_initialiser(self)
  local address, offset = dynamic_entry(self, DT_INIT)
  local counts = section(self, ".bolt.instr.counters").offset
  if address and translate(self, address, "address", "offset") > counts then
    return address, offset
  end
end

---@param self jitprof.bolt.Counters
---@param address integer
---@param instructions jitprof.bolt.Instruction[]
---@return integer next_address
local function put_code(self, address, instructions)
  local code = ""
  for _, instruction in ipairs(instructions) do
    code = code .. instruction[1]
    local operand = instruction.value
    if instruction.target then
      operand = instruction.target - (address + #code + 4)
    end
    if operand then
      code = code .. string.pack("<i4", operand)
    end
  end
  put(self, translate(self, address, "address", "offset"), code)
  return address + #code
end

--- Writes code that maps the file of counts, and goes on with `ending`. A process that may not open
--- the file keeps its counts to itself. Only the three registers of arguments must be kept.
---@param self jitprof.bolt.Counters
---@param ending jitprof.bolt.Instruction[]
---@return integer address
local function put_mapping(self, ending)
  local room = section(self, ".text").offset - ROOM
  local path = translate(self, room, "offset", "address")
  local start = path + #self.path + 1
  put(self, room, self.path .. "\0")
  local mapped = translate(self, section(self, ".bolt.instr.counters").offset, "offset", "address")
  local after = put_code(self, start, {
    { PUSH_RDI_RSI_RDX },
    { POINT_RDI, target = path },
    { SET_ESI, value = O_RDWR },
    { SET_EAX, value = SYS_OPEN },
    { SYSCALL },
    { RAX_TO_R8 },
    { POINT_RDI, target = mapped },
    { SET_ESI, value = self.size },
    { SET_EDX, value = READ_AND_WRITE },
    { SET_R10, value = SHARED_AND_FIXED },
    { SET_R9, value = 0 },
    { SET_EAX, value = SYS_MMAP },
    { SYSCALL },
    { R8_TO_RDI },
    { SET_EAX, value = SYS_CLOSE },
    { SYSCALL },
    { POP_RDX_RSI_RDI },
  })
  put_code(self, after, ending)
  return start
end

---@param self jitprof.bolt.Counters
local function read_segments(self)
  local first, size, count = string.unpack("<i8" .. ("x"):rep(14) .. "I2I2", read(self, 32, 26))
  for index = 1, count do
    local segment = { header = first + (index - 1) * size }
    segment.kind, segment.flags, segment.offset, segment.address, segment.size =
      string.unpack("<I4I4i8i8xxxxxxxxi8", read(self, segment.header, size))
    self.segments[index] = segment
  end
  local room = section(self, ".text").offset - ROOM
  local _, flags = translate(self, room, "offset", "address")
  expect(flags & PF_X ~= 0 and not read(self, room, ROOM):find "[^\0]", "room before its code")
end

--- Writes a changed copy of BOLT's output.
---@param instrumented string
---@param path string The file of counts.
---@param output string
---@param change fun(self: jitprof.bolt.Counters)
local function rewrite(instrumented, path, output, change)
  local file <close> = assert(fs.open_regular(instrumented))
  local sections = assert(native.inspect(assert(fs.open_regular(instrumented)))).sections
  local self = { file = file, path = path, sections = sections, segments = {}, changes = {} }
  -- BOLT pads the counters to whole pages. The runtime's few variables follow them.
  self.size = section(self, ".bolt.instr.counters").size // PAGE * PAGE
  read_segments(self)
  change(self)
  table.sort(self.changes, function(one, other)
    return one.offset < other.offset
  end)
  local copy <close> = assert(fs.open(output, "w", files.PRIVATE))
  local done = 0
  table.insert(self.changes, { offset = file:stat().size, bytes = "" })
  for _, patch in ipairs(self.changes) do
    for offset = done, patch.offset - 1, COPY_STEP do
      copy:write(read(self, offset, math.min(COPY_STEP, patch.offset - offset)))
    end
    copy:write(patch.bytes)
    done = patch.offset + #patch.bytes
  end
end

--- Writes a program that works as the original does, and counts in a new file at `path`.
---@param instrumented string BOLT's output.
---@param path string
---@param output string
function counters.make_counter(instrumented, path, output)
  rewrite(instrumented, path, output, function(self)
    local zeros = read(self, section(self, ".bolt.instr.counters").offset, self.size)
    fs.replace(path, zeros, files.PRIVATE)
    local entry = put_mapping(self, { { JUMP, target = symbol(self, "__bolt_start_trampoline") } })
    put(self, ENTRY_FIELD, string.pack("<i8", entry))
    local _, field = runtime_initialiser(self)
    if field then
      put(self, field, string.pack("<i8", entry))
    end
    local own_ending = symbol(self, "__bolt_fini_trampoline")
    put_code(self, runtime_ending(self), { { JUMP, target = own_ending } })
  end)
end

--- Writes a program that only saves the profile of the counts at `path`.
--- It runs none of the original's code, and loads no library.
---@param instrumented string BOLT's output.
---@param path string
---@param output string
function counters.make_writer(instrumented, path, output)
  rewrite(instrumented, path, output, function(self)
    local writing = put_mapping(self, {
      { CALL, target = runtime_ending(self) },
      { SET_EDI, value = 0 },
      { SET_EAX, value = SYS_EXIT_GROUP },
      { SYSCALL },
    })
    put_code(self, symbol(self, "__bolt_start_trampoline"), { { JUMP, target = writing } })
    put_code(self, symbol(self, "__bolt_fini_trampoline"), { { RETURN } })
    local initialiser = runtime_initialiser(self)
    if initialiser then
      put(self, ENTRY_FIELD, string.pack("<i8", initialiser))
    end
    for _, segment in ipairs(self.segments) do
      if segment.kind == PT_INTERP then
        put(self, segment.header, string.pack("<I4", 0))
      end
    end
  end)
end

return counters
