-- Finds the main class, jar, assembly or script in a runtime's command line. The other words may
-- be secrets, so where it is not certain which word that is, there is no answer.
local launchers = {}

local LONGEST_NAME = 200

---@param list string
---@return table<string, true>
local function set_of(list)
  local set = {}
  for word in list:gmatch "%S+" do
    set[word] = true
  end
  return set
end

---@param path string?
---@return string?
local function file_name(path)
  return path and path:match "([^/]+)/*$"
end

-- Options whose value is the next word, and long ones that have none.
local JAVA_VALUED = set_of [[
  -cp -classpath --class-path -p --module-path --upgrade-module-path --add-modules --limit-modules
  --add-exports --add-opens --add-reads --patch-module --enable-native-access --source
  -d --describe-module
]]
local JAVA_PLAIN = set_of "--enable-preview --show-version --disable-@files --module"

---@param words string[]
---@return string?
local function of_java(words)
  local at, is_jar = 2, false
  while words[at] and words[at]:find "^%-" do
    local word = words[at]
    if word:find "^%-%-module=" then
      return word:match "=([%w_.$/]+)$"
    elseif word:find "^%-%-[^=]*$" and not JAVA_VALUED[word] and not JAVA_PLAIN[word] then
      return nil
    end
    is_jar = is_jar or word == "-jar"
    at = at + (JAVA_VALUED[word] and 2 or 1)
  end
  local main = words[at] or ""
  -- A file of options may hold the main class, and then the words after it are the program's.
  if main:find "^@" then
    return nil
  elseif is_jar or main:find "%.java$" then
    return file_name(main)
  end
  return main:match "^[%w_.$/\128-\255]+$"
end

---@param words string[]
---@return string?
local function of_python(words)
  local at = 2
  while words[at] and words[at]:find "^%-" and words[at] ~= "--" do
    -- Letters can be joined, and the first that takes a value ends them, as in -uWignore.
    local letter, value = words[at]:match "^%-%a-([cmWX])(.*)$"
    if letter == "c" or words[at] == "-" then
      return nil
    elseif letter == "m" then
      return (value ~= "" and value or words[at + 1] or ""):match "^[%w_.]+$"
    end
    at = at + ((value == "" or words[at] == "--check-hash-based-pycs") and 2 or 1)
  end
  local script = words[words[at] == "--" and at + 1 or at]
  return script ~= "-" and file_name(script) or nil
end

local NODE_VALUED = set_of "-r --require --import --loader --experimental-loader -C --conditions"
local NODE_WITHOUT_SCRIPT = set_of "- -e --eval -p --print -pe --run"

---Node.js has hundreds of options. After one that may take a value, a script must look like one.
---@param words string[]
---@return string?
local function of_node(words)
  local at, may_be_value = 2, false
  while words[at] and words[at]:find "^%-" do
    local word = words[at]
    if NODE_WITHOUT_SCRIPT[word:match "^[^=]*"] then
      return nil
    end
    may_be_value = not (NODE_VALUED[word] or word == "--" or word:find "=")
    at = at + (NODE_VALUED[word] and 2 or 1)
  end
  local script = file_name(words[at])
  if may_be_value and script and not script:find "%.[cm]?[jt]s$" then
    return nil
  end
  return script
end

---Each of the host's own options takes a value.
---@param words string[]
---@return string?
local function of_dotnet(words)
  local at = words[2] == "exec" and 3 or 2
  while words[at] and words[at]:find "^%-%-" do
    at = at + 2
  end
  return (file_name(words[at]) or ""):match "^.+%.[dD][lL][lL]$"
end

local BY_PROGRAM = {
  java = of_java,
  python = of_python,
  node = of_node,
  nodejs = of_node,
  dotnet = of_dotnet,
}

---A file is named without its folders.
---@param words string[] a command line, beginning with the program
---@return string?
function launchers.main(words)
  -- A version may follow the name, as in python3.13t.
  local find = BY_PROGRAM[(file_name(words[1]) or ""):gsub("%d[%d.]*%a?$", "")]
  local main = find and find(words)
  if main and #main <= LONGEST_NAME then
    return main
  end
  return nil
end

return launchers
