-- Which file to send to another machine: a static jitprof of its architecture.
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"

local binary = {}

local SELF = "/proc/self/exe"
local PT_INTERP = 3
local X86_64, ARM64 = { name = "x86_64", elf = 62 }, { name = "arm64", elf = 183 }
local MACHINES = { x86_64 = X86_64, amd64 = X86_64, aarch64 = ARM64, arm64 = ARM64 }
local BESIDE = { "/", "/dist/", "/../lib/jitprof/" }

---@param file jitprof.File
---@param elf_machine integer
---@return boolean
local function is_static_for(file, elf_machine)
  local header = file:read(64, 0) or ""
  if #header < 64 or header:sub(1, 6) ~= "\127ELF\2\1" then
    return false
  end
  local machine, segments = string.unpack("<I2", header, 19), string.unpack("<i8", header, 33)
  local size, count = string.unpack("<I2 I2", header, 55)
  for index = 0, count - 1 do
    local kind = segments >= 0 and file:read(4, segments + index * size) or ""
    if #kind < 4 or string.unpack("<I4", kind) == PT_INTERP then
      return false
    end
  end
  return machine == elf_machine
end

---@param platform string what `uname -sm` prints there
---@param place string what to call that machine
---@return jitprof.File
function binary.open_for(platform, place)
  local machine = MACHINES[platform:match "^Linux (%S+)$"]
  if not machine then
    errors.refuse(
      "remote-unsupported",
      ("%s is %s"):format(place, platform),
      "jitprof runs on Linux, on x86-64 and arm64"
    )
  end
  local name = "jitprof-linux-" .. machine.name
  local folder = (fs.readlink(SELF) or ""):match "^(.*)/" or "."
  local paths = { SELF }
  for _, step in ipairs(BESIDE) do
    table.insert(paths, folder .. step .. name)
  end
  for _, path in ipairs(paths) do
    local file = fs.open_regular(path)
    if file and is_static_for(file, machine.elf) then
      return file
    end
    local _ <close> = file
  end
  return errors.refuse(
    "no-static-binary",
    ("%s needs a static jitprof for %s, and there is none here"):format(place, machine.name),
    ("put %s, which `make dist` builds, in %s"):format(name, folder)
  ) --[[@as any]]
end

return binary
