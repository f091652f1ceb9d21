--- The settings of the BOLT service, read from a file in the format of D-FOT's dfot.ini.
local errors = require "jitprof.errors"
local files = require "jitprof.bolt.files"
local fs = require "jitprof.fs"
local ini = require "jitprof.bolt.ini"
local known_keys = require "jitprof.bolt.keys"
local spelling = require "jitprof.base.spelling"
local tables = require "jitprof.base.tables"
local text = require "jitprof.text"

local config = {}

config.USUAL_PATH = "/etc/dfot/dfot.ini"

---@class jitprof.bolt.General
---@field log_level "FATAL"|"ERROR"|"WARN"|"INFO"|"DEBUG"
---@field sample_always boolean Otherwise only above `high_load`.
---@field high_load number 100 is one core.
---@field frequency integer
---@field sampling_period_ms integer
---@field aging_ms integer
---@field tool "sysboost"|"bolt"
---@field check_period_ms integer
---@field profile_dir string
---@field repeats boolean
---@field when_exited boolean Optimising waits until the app has exited.
---@field when_idle boolean Optimising waits for low load. With `when_exited`, BOTH must hold.

---@class jitprof.bolt.AppConfig
---@field name string Safe as part of a file name.
---@field path string Without links.
---@field threshold integer
---@field default_profile? string
---@field bolt_dir? string
---@field bolt_options? string[]
---@field bolt_memory? integer In bytes.
---@field update_debug_info? boolean If false, debug information may be dropped.
---@field verify_command? string
---@field benchmark_command? string
---@field libraries? string[]|false More libraries to optimise; false optimises none.
---@field training? jitprof.bolt.Run With `--binary`: the command's latest run for a profile.
---@field program? string Set if this is a library: the program that it is optimised for.

---@class jitprof.bolt.ConfigProblem
---@field app string
---@field code string
---@field message string
---@field remedy string

---@class jitprof.bolt.Config
---@field general jitprof.bolt.General
---@field apps jitprof.bolt.AppConfig[]
---@field problems jitprof.bolt.ConfigProblem[] One for each app that was left out.
---@field warnings string[]

local SIZE_LIMIT = 1 << 20
local NAME_LIMIT = 128

--- The general settings that D-FOT ships with.
---@return jitprof.bolt.General
function config.defaults()
  return {
    log_level = "INFO",
    sample_always = true,
    high_load = 1000,
    frequency = 4000,
    sampling_period_ms = 5000,
    aging_ms = 3600000,
    tool = "sysboost",
    check_period_ms = 1000,
    profile_dir = "/etc/dfot",
    repeats = false,
    when_exited = true,
    when_idle = false,
  }
end

--- The hash of libstdc++'s strings: MurmurHash64A with its seed.
---@param bytes string
---@return integer
local function string_hash(bytes)
  local multiplier = 0xc6a4a7935bd1e995
  local hash = 0xc70f6907 ~ #bytes * multiplier
  local tail = #bytes % 8
  for at = 1, #bytes - tail, 8 do
    local word = string.unpack("<i8", bytes, at) * multiplier
    hash = (hash ~ (word ~ word >> 47) * multiplier) * multiplier
  end
  if tail > 0 then
    hash = (hash ~ string.unpack("<I" .. tail, bytes, -tail)) * multiplier
  end
  hash = (hash ~ hash >> 47) * multiplier
  return hash ~ hash >> 47
end

--- Where an app's profile is kept, under the name that D-FOT gives it.
---@param general {profile_dir: string}
---@param app {name: string, path: string, threshold: integer}
---@return string
function config.profile_path(general, app)
  local hash = string_hash(app.path) & 0xffffffff
  return ("%s/%s_%08x_%d.profile"):format(general.profile_dir, app.name, hash, app.threshold)
end

---@param value string
---@return string
local function excerpt(value)
  return text.printable(value:sub(1, 200)) .. (#value > 200 and "..." or "")
end

---@class (private) jitprof.bolt.Reading
---@field path string
---@field warnings string[]
local Reading = {}
Reading.__index = Reading

---@param line integer
---@param message string
---@return string
function Reading:at(line, message)
  return ("%s:%d: %s"):format(text.printable(self.path), line, message)
end

---@param entry jitprof.bolt.IniEntry
---@param keys jitprof.bolt.Keys Those of its section.
function Reading:warn_of_unknown(entry, keys)
  local key = entry.key --[[@as string]]
  local hint
  if known_keys.GENERAL[key] then
    hint = "it belongs in [general]"
  elseif known_keys.APP[key] then
    hint = "it belongs in an app's section"
  elseif #self.warnings < 100 and #key < 64 then
    hint = spelling.suggest(key, tables.sorted_keys(keys))
  end
  hint = hint or "there is no such key"
  table.insert(self.warnings, self:at(entry.line, ("%s is ignored: %s"):format(excerpt(key), hint)))
end

--- Fills `settings` from a section's entries, and returns the line of each field that it set.
---@param entries jitprof.bolt.IniEntry[]
---@param keys jitprof.bolt.Keys
---@param settings table
---@return table<string, integer>
function Reading:fill(entries, keys, settings)
  local last, lines = {}, {}
  for _, entry in ipairs(entries) do
    if not entry.key then
      local message = self:at(entry.line, ("'%s' is not KEY = value"):format(excerpt(entry.value)))
      errors.usage("bad-config", message, "correct the line, or start it with # for a comment")
    elseif not keys[entry.key] then
      self:warn_of_unknown(entry, keys)
    else
      local earlier = last[entry.key]
      if earlier and earlier.value ~= entry.value then
        local message = ("%s replaces the value on line %d"):format(entry.key, earlier.line)
        table.insert(self.warnings, self:at(entry.line, message))
      end
      last[entry.key] = entry
    end
  end
  for _, entry in ipairs(entries) do
    if last[entry.key] == entry then
      local field, read, comment_marks = table.unpack(keys[entry.key])
      local value, quoted = ini.bare(entry.value, comment_marks or "#;")
      if value ~= "" then
        local setting, advice = read(value, quoted)
        if setting == nil then
          local message = ("%s cannot be '%s'"):format(entry.key, excerpt(value))
          errors.usage("bad-config", self:at(entry.line, message), advice)
        end
        settings[field], lines[field] = setting, entry.line
      end
    end
  end
  return lines
end

---@param section jitprof.bolt.IniSection
function Reading:check_header(section)
  if section.unclosed then
    local message = self:at(section.line, "this section's header is malformed")
    errors.usage("bad-config", message, "write it as [name], on a line of its own")
  end
end

---@param entries jitprof.bolt.IniEntry[]
---@return jitprof.bolt.General
function Reading:general(entries)
  local general = config.defaults() --[[@as table]]
  self:fill(entries, known_keys.GENERAL, general)
  local condition = general.condition or "exited"
  general.when_exited, general.when_idle = condition ~= "idle", condition ~= "exited"
  general.condition = nil
  return general
end

---@param section jitprof.bolt.IniSection
---@param owners table<string, string> The name of the app that has each binary so far.
---@param general jitprof.bolt.General
---@return jitprof.bolt.AppConfig
function Reading:app(section, owners, general)
  self:check_header(section)
  local name = section.name --[[@as string]]
  if #name > NAME_LIMIT or not name:find "^[^.-]" or name:find "[/%c]" then
    errors.usage(
      "bad-config",
      self:at(section.line, ("[%s] cannot be part of a file name"):format(excerpt(name))),
      ("use 1 to %d bytes with no / or control character, and no . or - first"):format(NAME_LIMIT)
    )
  end
  local app = { name = name }
  local lines = self:fill(section.entries, known_keys.APP, app)
  for _, key in ipairs { "FULL_PATH", "COLLECTOR_DUMP_DATA_THRESHOLD" } do
    if not lines[known_keys.APP[key][1]] then
      local message = self:at(section.line, ("[%s] has no %s"):format(excerpt(name), key))
      errors.usage("bad-config", message, ("add a line %s = ... to the section"):format(key))
    end
  end
  if owners[app.path] then
    local message = ("FULL_PATH is already the binary of [%s]"):format(excerpt(owners[app.path]))
    errors.usage("duplicate-app", self:at(lines.path, message), "keep one section for each binary")
  end
  if
    app.default_profile and files.are_same(app.default_profile, config.profile_path(general, app))
  then
    local message = self:at(
      lines.default_profile,
      "DEFAULT_PROFILE names the file that jitprof writes its own samples to"
    )
    errors.usage("bad-config", message, "copy it elsewhere, and name the copy")
  end
  owners[app.path] = name
  return app
end

---@param section jitprof.bolt.IniSection
---@return string?
local function binary_named(section)
  for _, entry in ipairs(section.entries) do
    if entry.key == "FULL_PATH" then
      return (ini.bare(entry.value, "#;"))
    end
  end
end

--- Joins repeated sections, unless they name different binaries.
---@param sections jitprof.bolt.IniSection[]
---@return jitprof.bolt.IniEntry[] general
---@return jitprof.bolt.IniSection[] apps
function Reading:group(sections)
  local general, apps, by_name, binaries = {}, {}, {}, {}
  for _, section in ipairs(sections) do
    local name, entries, binary = section.name, section.entries, binary_named(section)
    local first = not section.unclosed and by_name[name]
    if not name or name:lower() == "general" then
      self:check_header(section)
      table.move(entries, 1, #entries, #general + 1, general)
    elseif first and (not binary or binary == (binaries[name] or binary)) then
      table.move(entries, 1, #entries, #first.entries + 1, first.entries)
      binaries[name] = binaries[name] or binary
    else
      apps[#apps + 1] = section
      by_name[name], binaries[name] = section, binary
    end
  end
  return general, apps
end

---@param path string
---@return string
local function contents_of(path)
  local file <close>, failure = fs.open_regular(path)
  local bytes
  if file then
    bytes, failure = errors.attempt(file.read_all, file, SIZE_LIMIT)
  end
  if not bytes then
    local cause
    if errors.is(failure, "limit") then
      cause = "it is larger than 1 MiB"
    else
      cause = assert(failure).message
    end
    errors.usage(
      "unreadable-config",
      text.printable(("cannot read the settings in %s: %s"):format(path, cause)),
      "name a dfot.ini with --config FILE"
    )
  end
  return bytes
end

--- Reads a dfot.ini of up to 1 MiB. An unreadable file or a bad [general] raises a usage error;
--- a bad app is left out and listed in `problems`.
---@param path? string D-FOT's own by default
---@return jitprof.bolt.Config
function config.read(path)
  path = path or config.USUAL_PATH
  local reading = setmetatable({ path = path, warnings = {} }, Reading)
  local decoded, bad_line = ini.decode(contents_of(path))
  if not decoded then
    errors.usage(
      "bad-config",
      reading:at(bad_line, "this line is not UTF-8, nor in an encoding named by a byte-order mark"),
      "save the file as UTF-8, for example with iconv -f GBK -t UTF-8"
    )
  end
  local entries, sections = reading:group(ini.parse(assert(decoded)))
  local general = reading:general(entries)
  local apps, problems, owners, taken = {}, {}, {}, {}
  for _, section in ipairs(sections) do
    local name = assert(section.name)
    local app, failure
    if taken[name] then
      local message = ("[%s] on line %d has another FULL_PATH"):format(excerpt(name), taken[name])
      failure = errors.new("duplicate-app", reading:at(section.line, message), "rename one of them")
    else
      app, failure = errors.attempt(reading.app, reading, section, owners, general)
    end
    if app then
      apps[#apps + 1], taken[name] = app, section.line
    else
      problems[#problems + 1] = {
        app = excerpt(name),
        code = failure.code,
        message = failure.message,
        remedy = failure.remedy,
      }
    end
  end
  return { general = general, apps = apps, problems = problems, warnings = reading.warnings }
end

return config
