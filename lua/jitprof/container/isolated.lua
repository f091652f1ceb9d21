-- gVisor and Kata run a container on a kernel of its own, where the node's cannot sample it.
local files = require "jitprof.container.files"
local known = require "jitprof.container.known"

local isolated = {}

---@param program string?
---@return string?
local function by_program(program)
  local name = (program or ""):match "([^/%s]*)%s*$"
  if name == "runsc" or name:find "^runsc%-" or name:find "^containerd%-shim%-runsc%-" then
    return "gVisor"
  end
  return name:find "^containerd%-shim%-kata" and "Kata" or nil
end

--- "gVisor" or "Kata" if the process is part of their machinery.
---@param member jitprof.Process
---@return string?
function isolated.of(member)
  local in_kata_group = (member:read "cgroup" or ""):find "/kata_%x%x%x%x%x%x%x%x"
  return in_kata_group and "Kata" or by_program(member:arguments()[1])
end

--- "gVisor" or "Kata" by container id.
---@param bundles table<string, string> containerd's, for the containers that runc does not have
---@return table<string, string>
function isolated.all(bundles)
  local found = {}
  for id, bundle in pairs(bundles) do
    found[id] = by_program(files.read(files.locate(bundle .. "/shim-binary-path")))
  end
  for _, root in ipairs(files.expand(known.places.gvisor)) do
    for _, name in ipairs(files.names(root)) do
      local id = name:match "^(.+)_sandbox:.*%.state$"
      if id then
        found[id] = "gVisor"
      end
    end
  end
  for _, root in ipairs(files.expand(known.places.kata)) do
    for _, pod in ipairs(files.names(root)) do
      for _, id in ipairs { pod, table.unpack(files.names(root .. "/" .. pod)) } do
        if #id == 64 and id:find "^%x+$" then
          found[id] = "Kata"
        end
      end
    end
  end
  return found
end

return isolated
