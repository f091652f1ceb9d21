--- What a program would lose by going through BOLT. Errors are returned, with the code
--- "bolt-would-lose".
local binary = require "jitprof.bolt.binary"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local metadata = require "jitprof.native.metadata"
local tables = require "jitprof.base.tables"

local losses = {}

local MOST_PADDING = 4096
-- They describe the code at its old addresses, and BOLT copies them as they are.
local DEBUG_ELSEWHERE = { ".gnu_debuglink", ".gnu_debugdata" }
local DO_WITHOUT = "do without it: --drop-debug-info, or UPDATE_DEBUG_INFO = 0."
-- The first byte of an IMA or EVM attribute that is a signature, which the kernel cannot renew.
local SIGNED = "^[\3\5\6]"

---@param message string
---@param remedy string
---@return jitprof.Error
local function loss(message, remedy)
  return errors.refusal("bolt-would-lose", message, remedy)
end

---@param name string
---@return boolean
local function is_debug_section(name)
  return name:find "^%.z?debug_" ~= nil or name == ".gdb_index"
end

--- Whether a program holds debug information that BOLT can bring up to date.
---@param path string
---@return boolean
function losses.has_debug_info(path)
  return assert(binary.inspect(path)).sections[".debug_info"] ~= nil
end

--- Finds the losses that are known before BOLT runs. Appended data counts as one: it may hold
--- offsets into the file or a signature of it, so it cannot simply be copied to the result.
---@param original string
---@param app jitprof.bolt.AppConfig
---@return jitprof.Error?
function losses.foreseen(original, app)
  local traits = assert(binary.inspect(original))
  local file <close> = assert(fs.open_regular(original))
  local appended = file:stat().size - traits.size
  if appended > MOST_PADDING or appended > 0 and file:read(appended, traits.size):find "[^\0]" then
    return loss(
      ("%s has %d bytes appended to it, which BOLT would drop"):format(app.path, appended),
      "Optimise the program as the linker wrote it, and append the data or signature afterwards."
    )
  end
  local attributes = metadata.attributes(file)
  for _, name in ipairs { "security.ima", "security.evm" } do
    if (attributes[name] or ""):find(SIGNED) then
      return loss(
        ("%s has a signature in %s, which would not be valid for the optimised binary"):format(
          app.path,
          name
        ),
        "Optimise an unsigned copy, and sign and install that."
      )
    end
  end
  if app.update_debug_info == false then
    return nil
  end
  for name, section in pairs(traits.sections) do
    if name:find "^%.zdebug_" or section.is_compressed and is_debug_section(name) then
      return loss(
        ("the debug information of %s is compressed, and BOLT would garble it"):format(app.path),
        "Run objcopy --decompress-debug-sections on it first, or " .. DO_WITHOUT
      )
    end
  end
  for _, name in ipairs(DEBUG_ELSEWHERE) do
    if traits.sections[name] then
      return loss(
        ("the debug information in %s of %s would not match the optimised binary"):format(
          name,
          app.path
        ),
        "Optimise the program before its debug information is split off, or " .. DO_WITHOUT
      )
    end
  end
end

--- Compares the sections of BOLT's result with the original's.
---@param original string
---@param result string
---@param app jitprof.bolt.AppConfig
---@return jitprof.Error?
function losses.found(original, result, app)
  local before, after = assert(binary.inspect(original)), binary.inspect(result)
  if not after then
    return errors.new("cannot-start", "BOLT's result is no ELF program", "Check BOLT_DIR.")
  end
  for _, name in ipairs(tables.sorted_keys(before.sections)) do
    local old = before.sections[name]
    local new = after.sections[name] or after.sections[".bolt.org" .. name]
    local is_lost = not new and old.size > 0 and (old.is_data or old.is_loaded)
    local message = ("BOLT's result lacks the section %s of %s"):format(name, app.path)
    if is_lost and not is_debug_section(name) then
      return loss(message, "Try other BOLT_OPTIONS, or remove the section with objcopy -R.")
    elseif is_lost and app.update_debug_info ~= false then
      return loss(message, "Build it with other debug options, or " .. DO_WITHOUT)
    end
  end
end

return losses
