-- Tells the user where a bundle is and, from inside a pod, how to get it out.
local container = require "jitprof.container"
local fs = require "jitprof.fs"
local node = require "jitprof.node"
local process = require "jitprof.process"
local shell_words = require "jitprof.base.shell_words"
local text = require "jitprof.text"

local whereabouts = {}

---@param own jitprof.Container?
---@return string source what `kubectl cp` calls jitprof's own pod
---@return string option the flag that names its container, if known
local function own_pod(own)
  if own and own.pod then
    local prefix = own.pod.namespace and own.pod.namespace .. "/" or ""
    return prefix .. own.pod.name, own.name and " -c " .. shell_words.quote(own.name) or ""
  end
  return "POD", " -c CONTAINER"
end

---@param path string a bundle, as jitprof sees it; "-" for stdout
---@param sha256 string? of a zip
---@return string lines
function whereabouts.describe(path, sha256)
  local sum = sha256 and "SHA-256: " .. sha256 .. "\n" or ""
  if path == "-" then
    return "Bundle: a zip on stdout\n" .. sum
  end
  local outside, on_node = node.outside(path)
  local lines = { "Bundle: " .. outside }
  local own = node.in_pod() and container.of(process.self()) or nil
  if own and not own.pod and not os.getenv "KUBERNETES_SERVICE_HOST" then
    if not on_node then
      lines[2] = "  That is its path inside jitprof's container."
    end
  elseif node.in_pod() then
    local inside = fs.realpath(path) or path
    if on_node then
      -- After `chroot /host`, kubectl still starts from the pod's own root.
      inside = (node.path "" == "" and "/host" or node.path "") .. outside
      lines[2] = "  It is on the node and outlives this pod. To fetch it:"
    else
      lines[2] = "  It is inside this pod and is lost when the pod is deleted. To fetch it:"
    end
    local pod, option = own_pod(own)
    lines[3] = ("  kubectl cp%s %s %s"):format(
      option,
      shell_words.quote(pod .. ":" .. inside),
      shell_words.quote(inside:match "[^/]*$")
    )
  end
  for index, line in ipairs(lines) do
    lines[index] = text.printable(line) .. "\n"
  end
  return table.concat(lines) .. sum
end

return whereabouts
