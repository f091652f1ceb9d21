-- The options of a running OpenJ9, from every source in the order in which it reads them. They may
-- hold secrets: show none but the one that a message is about.
local jar = require "jitprof.runtime.openj9.jar"
local words = require "jitprof.runtime.openj9.words"

local options = {}

local FILE_LIMIT = 1 << 20
local MOST_FILES = 32
local VARIABLES = { "JAVA_TOOL_OPTIONS", "OPENJ9_JAVA_OPTIONS", "IBM_JAVA_OPTIONS" }
local TAKES_A_VALUE = {}
for name in
  ([[-cp -classpath --class-path -p --module-path --upgrade-module-path --add-modules --add-reads
  --add-exports --add-opens --limit-modules --patch-module
  --enable-native-access --source]]):gmatch "%S+"
do
  TAKES_A_VALUE[name] = true
end

---@class jitprof.OpenJ9Option
---@field text string
---@field source string where it was given, in words

---@class jitprof.OpenJ9Launch
---@field arguments string[] with the program first
---@field environment string as in /proc/PID/environ
---@field cwd string
---@field root jitprof.Root
---@field jdk jitprof.OpenJ9Jdk

---@class jitprof.OpenJ9Reader
---@field launch jitprof.OpenJ9Launch
---@field found jitprof.OpenJ9Option[]
---@field unread string[]
---@field files integer
local Reader = {}
Reader.__index = Reader

---@param name string
---@return string?
function Reader:variable(name)
  return ("\0" .. self.launch.environment):match("\0" .. name .. "=([^\0]*)")
end

---@param path string
---@return string
function Reader:absolute(path)
  return path:find "^/" and path or self.launch.cwd .. "/" .. path
end

---@param path string
---@return string
function Reader:file(path)
  self.files = self.files + 1
  local text = self.files <= MOST_FILES and self.launch.root:read(self:absolute(path), FILE_LIMIT)
  if not text then
    table.insert(self.unread, path)
  end
  return text or ""
end

---@param texts string[]
---@param source string
function Reader:add(texts, source)
  for _, text in ipairs(texts) do
    table.insert(self.found, { text = text, source = source })
  end
end

---An options file expands where it stands, but not within another.
---@param texts string[]
---@param source string
function Reader:add_expanded(texts, source)
  for _, text in ipairs(texts) do
    local path = text:match "^%-Xoptionsfile=(.+)"
    self:add(path and words.of_file(self:file(path)) or { text }, path or source)
  end
end

---The options that the launcher hands to the VM, and the jar that it runs.
---@return jitprof.OpenJ9Option[]
---@return string?
function Reader:launcher_options()
  local passed, previous, jar_path = {}, nil, nil
  local expands = not self.launch.jdk.is_java_8

  ---False once the application's own arguments begin.
  local function take(text, source)
    local before = previous
    previous = not TAKES_A_VALUE[before] and text or nil
    if TAKES_A_VALUE[before] then
      return true
    elseif not text:find "^%-" or text:find "^%-%-module=" then
      jar_path = jar_path and text
      return false
    end
    jar_path = text == "-jar" and "" or jar_path
    expands = expands and text ~= "--disable-@files"
    table.insert(passed, { text = text, source = source })
    return true
  end

  local function take_all(texts, source, is_file)
    for _, text in ipairs(texts) do
      local path = expands and not is_file and text:match "^@([^@].*)"
      if path and not take_all(words.of_file(self:file(path), true), path, true) then
        return false
      elseif not path and not take(text, source) then
        return false
      end
    end
    return true
  end

  local variable = expands and self:variable "JDK_JAVA_OPTIONS" or ""
  take_all(words.of_line(variable, true), "JDK_JAVA_OPTIONS")
  local arguments = self.launch.arguments
  take_all(table.move(arguments, 2, #arguments, 1, {}), "the command line")
  return passed, jar_path
end

---@param path string
function Reader:add_manifest(path)
  local file <close> = self.launch.root:open(self:absolute(path))
  local manifest = file and jar.manifest(file)
  if not manifest then
    table.insert(self.unread, path)
  end
  self:add(words.of_manifest(manifest or ""), "the manifest of " .. path)
end

---Lists the options so that a later one wins, and the files of options that could not be read.
---@param launch jitprof.OpenJ9Launch
---@return jitprof.OpenJ9Option[]
---@return string[] unread
function options.list(launch)
  local reader = setmetatable({ launch = launch, found = {}, unread = {}, files = 0 }, Reader)
  local passed, jar_path = reader:launcher_options()

  -- JDK 8 keeps it beside the VM, and later ones a folder higher.
  local folder = launch.jdk.libraries
  folder = launch.jdk.is_java_8 and folder or folder and folder:match "^(.*)/"
  local defaults = folder and folder .. "/options.default"
  if defaults and launch.root:stat(defaults) then
    reader:add(words.of_file(reader:file(defaults)), defaults)
  end
  if jar_path then
    reader:add_manifest(jar_path)
  end
  local threshold = reader:variable "IBM_MIXED_MODE_THRESHOLD"
  reader:add({ threshold and "-Xjit:count=" .. threshold }, "IBM_MIXED_MODE_THRESHOLD")
  for _, name in ipairs(VARIABLES) do
    reader:add_expanded(words.of_line(reader:variable(name) or ""), name)
  end
  local service = ""
  for _, option in ipairs(passed) do
    service = option.text:match "^%-Xservice=(.*)" or service
    reader:add_expanded({ option.text }, option.source)
  end
  reader:add_expanded(words.of_line(reader:variable "_JAVA_OPTIONS" or ""), "_JAVA_OPTIONS")
  reader:add_expanded(words.of_line(service), "-Xservice")
  return reader.found, reader.unread
end

return options
