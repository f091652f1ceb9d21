-- Loads a recipe's own BPF object file, attaches its programs, and reads its maps and ring buffers.
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local maps = require "jitprof.bpf.maps"
local native = require "jitprof.native.bpf"
local perf_access = require "jitprof.capture.perf_access"
local process = require "jitprof.process"
local spelling = require "jitprof.base.spelling"
local tables = require "jitprof.base.tables"

local bpf = {}

local SIZE_LIMIT = 64 << 20
local KERNEL_BTF = "/sys/kernel/btf/vmlinux"
local UPROBE_FIELDS = { path = "string", symbol = "string", pid = "number", on_return = "boolean" }

---@class jitprof.Uprobe
---@field path string the program or library, as jitprof sees it
---@field symbol string the function
---@field pid integer? the only process to probe; every one if absent
---@field on_return boolean? probe its return instead of its entry

---An attached program. Closing it detaches the program.
---@class jitprof.BpfLink
---@field close fun(self: jitprof.BpfLink)

---@class jitprof.BpfObject
---@field package handle jitprof.native.BpfObject
---@field package opened {close: function}[]
local Object = {}
Object.__index = Object

---@return jitprof.Error?
local function missing_btf()
  if fs.stat(KERNEL_BTF) then
    return nil
  end
  local message = ("this kernel does not describe its types (BTF): %s is missing"):format(
    KERNEL_BTF
  )
  local remedy = "mount /sys, or use a kernel built with CONFIG_DEBUG_INFO_BTF"
  return errors.new("btf-missing", message, remedy)
end

---Says why BPF cannot be used here, or returns nil if it can. It suits a recipe's `check`.
---@param needs {btf: boolean?}? `btf` also asks for the kernel's types, as CO-RE and fentry do
---@return jitprof.Error?
function bpf.obstacle(needs)
  maps.check_options(needs, { btf = "boolean" })
  local works, problem = native.probe()
  if works then
    if needs and needs.btf then
      return missing_btf()
    end
    return nil
  end
  local cause, remedy = problem.message, "use a kernel built with CONFIG_BPF_SYSCALL"
  if
    problem.code ~= "ENOSYS" and not (perf_access.has "CAP_SYS_ADMIN" or perf_access.has "CAP_BPF")
  then
    cause, remedy = "jitprof lacks CAP_BPF", perf_access.how_to_get "CAP_BPF and CAP_PERFMON"
  elseif (process.self():read "status" or ""):find "\nSeccomp:%s*2" then
    cause = "a seccomp filter blocks the bpf system call"
    remedy = "run jitprof in a privileged or unconfined container"
  elseif problem.code == "ENOSYS" then
    cause = "this kernel has no bpf system call"
  else
    remedy = "run jitprof on the host, or in a privileged container in the host's user namespace"
  end
  return errors.new("bpf-unavailable", "BPF cannot be used: " .. cause, remedy)
end

---@param obstacle jitprof.Error?
local function refuse_if(obstacle)
  if obstacle then
    errors.refuse(obstacle.code, obstacle.message, obstacle.remedy)
  end
end

---@param path string
---@param problem jitprof.Error
local function fail_to_load(path, problem)
  local message = problem.message
  if message:find "kernel BTF" or message:find "vmlinux BTF" then
    refuse_if(missing_btf())
  end
  if message:find "unknown func bpf_probe_read" or message:find "use helper bpf_probe_read" then
    perf_access.refuse_if_locked_down(
      "bpf-unavailable",
      "BPF programs to read its memory",
      "use a stock recipe, which works without BPF"
    )
  end
  local remedy = "correct the program, and build it with clang -O2 -g -target bpf -c"
  if problem.code == "EPERM" and not perf_access.has "CAP_SYS_ADMIN" then
    remedy = perf_access.how_to_get "CAP_BPF and CAP_PERFMON"
  end
  errors.fail("bpf-rejected", ("%s: %s"):format(path, message), remedy)
end

---@param handle jitprof.native.BpfObject
---@param path string
---@param constants table<string, integer|boolean|string>
local function set_up(handle, path, constants)
  for name, value in pairs(constants) do
    local size = type(name) == "string" and handle:constant_size(name)
    if not size then
      error(("%s has no `const volatile` global called '%s'"):format(path, name), 0)
    elseif type(value) == "boolean" then
      value = value and 1 or 0
    elseif type(value) == "string" then
      value = value .. ("\0"):rep(size - #value)
    end
    handle:set_constant(name, maps.to_bytes(value, size, "the constant " .. name))
  end
  local loaded, problem = handle:load()
  if not loaded then
    fail_to_load(path, problem)
  end
end

---Loads a BPF object file into the kernel. `constants` sets its `const volatile` globals by name.
---Refuses, saying what is missing, where there is no BPF, or no BTF for a program that needs it.
---@param path string
---@param options {constants: table<string, integer|boolean|string>?}?
---@return jitprof.BpfObject
function bpf.load(path, options)
  maps.check_options(options, { constants = "table" })
  local bytes, unreadable = fs.read(path, SIZE_LIMIT)
  if not bytes then
    error(unreadable)
  end
  refuse_if(bpf.obstacle())
  local handle, problem = native.open(bytes)
  if not handle then
    fail_to_load(path, problem)
  end
  ---@cast handle -?
  local is_loaded, failure = pcall(set_up, handle, path, options and options.constants or {})
  if not is_loaded then
    handle:close()
    error(failure, 0)
  end
  return setmetatable({ handle = handle, opened = {} }, Object)
end

---@generic T
---@param known table<string, T>
---@param kind string
---@param name any
---@return T
local function find(known, kind, name)
  if type(name) ~= "string" then
    error(("the name of a %s must be a string, not a %s"):format(kind, type(name)), 3)
  elseif not known[name] then
    local names = tables.sorted_keys(known)
    local hint = spelling.suggest(name, names) or ("it has: " .. table.concat(names, ", "))
    error(("the BPF object has no %s '%s'; %s"):format(kind, name, hint), 3)
  end
  return known[name]
end

---Attaches a program to what its section names, or to a function in user space.
---It stays attached until the link or the object is closed.
---@param program string the name of its C function
---@param uprobe jitprof.Uprobe?
---@return jitprof.BpfLink
function Object:attach(program, uprobe)
  local section = find(self.handle:programs(), "program", program)
  maps.check_options(uprobe, UPROBE_FIELDS)
  local link, problem = self.handle:attach(program, uprobe)
  if not link then
    local message = ("the BPF program %s (%s): %s"):format(program, section, problem.message)
    errors.fail("bpf-not-attached", message, "check that this kernel has what it attaches to")
  end
  table.insert(self.opened, link)
  return link --[[@as jitprof.BpfLink]]
end

---A map by its name; ".bss" and ".data" hold the globals. With `string.pack` formats for its keys
---and values they are numbers, or lists of fields; without, they are bytes.
---@param name string
---@param formats {key: string?, value: string?}?
---@return jitprof.BpfMap
function Object:map(name, formats)
  local facts = find(self.handle:maps(), "map", name)
  maps.check_options(formats, { key = "string", value = "string" })
  if facts.is_ring then
    error(("'%s' is a ring buffer: read it with ring()"):format(name), 2)
  end
  return maps.new_map(self.handle, name, facts, formats or {})
end

---Starts reading a map of the type BPF_MAP_TYPE_RINGBUF.
---@param name string
---@return jitprof.BpfRing
function Object:ring(name)
  if not find(self.handle:maps(), "map", name).is_ring then
    error(("the map '%s' is no ring buffer"):format(name), 2)
  end
  local ring = maps.new_ring(self.handle:open_ring(name))
  table.insert(self.opened, ring)
  return ring
end

---Detaches the object's programs, closes its ring buffers and unloads it.
function Object:close()
  for _, each in ipairs(self.opened) do
    each:close()
  end
  self.handle:close()
end
Object.__close = Object.close

return bpf
