-- Reads the answer to `jcmd Compiler.codelist`. It needs no file and, unlike a perf map, tells two
-- compilations at one address apart.
local fs = require "jitprof.fs"

local code_list = {}

local LINE = "^(%d+) %d+ %-?%d+ (.+) %[0x%x+, 0x(%x+) %- 0x(%x+)%]$"

---@alias jitprof.ListedMethod {id: string, size: integer, name: string}
---@alias jitprof.CodeList table<integer, jitprof.ListedMethod> by address

---@param answer string
---@return jitprof.CodeList
function code_list.parse(answer)
  local methods = {}
  for line in answer:gmatch "[^\n]+" do
    local id, name, from, to = line:match(LINE)
    if id then
      local start = tonumber(from, 16)
      methods[start] = { id = id, size = tonumber(to, 16) - start, name = name }
    end
  end
  return methods
end

---Whether `new` is another compilation with the same name. Reports drop a lambda class's address.
---@param old jitprof.ListedMethod
---@param new jitprof.ListedMethod?
---@return boolean
function code_list.is_recompiled(old, new)
  if not new or new.id == old.id or old.size <= 0 then
    return false
  end
  return old.name:gsub("0x%x+", "") == new.name:gsub("0x%x+", "")
end

---A temporary perf map of the methods, spelled as agents spell them: "Lpackage.Class;method(I)V".
---@param methods jitprof.CodeList
---@return jitprof.File
function code_list.as_perf_map(methods)
  local lines = {}
  for start, method in pairs(methods) do
    local class, member = method.name:match "^([^(]*)%.([^.(]*%(.*)$"
    if class then
      table.insert(lines, ("%x %x L%s;%s\n"):format(start, method.size, class, member))
    end
  end
  local file = fs.temporary()
  file:write(table.concat(lines))
  return file
end

return code_list
