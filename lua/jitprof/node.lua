-- The machine that the targets run on, which jitprof may see from inside a container of its own.
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"

local node = {}

local INITIAL_PID_NAMESPACE = "pid:[4026531836]"
local DEBUG_POD_MOUNT, INIT_ROOT = "/host", "/proc/1/root"
-- What a machine that runs containers has, and an application's image has not.
local ENGINE_FOLDERS =
  { "/var/lib/kubelet", "/run/containerd", "/run/crio", "/run/crun", "/run/runc", "/run/docker" }
-- Nodes with a read-only root keep /var writable, but not all have /var/tmp.
local LASTING_FOLDERS = { "/var/tmp", "/var/log" }

local root = ""
local configured = {}

---The flags that `node.configure` takes.
---@private
---@type jitprof.Flag[]
node.flags = {
  { name = "runtime_root", value = "DIR", help = "another folder of container runtime state" },
  {
    name = "host_root",
    value = "DIR",
    help = "where the node's / is mounted (default: detected, as /host)",
  },
}

---Sets the folder at which the node's own root is mounted.
---@private
---@param path string
function node.set_root(path)
  root = path:gsub("/+$", "")
end

---Where jitprof finds a path of the node's, such as "/run/runc".
---@param path string
---@return string
function node.path(path)
  return root .. path
end

---@param path string
---@return boolean
local function is_folder(path)
  return (fs.stat(path) or {}).type == "directory"
end

---@param path string
---@return boolean
local function is_another_root(path)
  local theirs, ours = fs.stat(path .. "/"), assert(fs.stat "/")
  return theirs ~= nil and (theirs.device ~= ours.device or theirs.inode ~= ours.inode)
end

---@param top string
---@return boolean
local function runs_containers(top)
  for _, folder in ipairs(ENGINE_FOLDERS) do
    if is_folder(top .. folder) then
      return true
    end
  end
  return false
end

---@return boolean
local function has_initial_pids()
  return fs.readlink "/proc/self/ns/pid" == INITIAL_PID_NAMESPACE
end

---Whether the /proc under `top` numbers processes as jitprof does. Nil if it does not say.
---@param top string
---@return boolean?
local function shares_pids(top)
  local pids = (fs.read(top .. "/proc/self/status") or ""):match "\nNSpid:([^\n]*)"
  return pids and not pids:find "%d%s+%d"
end

---Whether jitprof itself runs in a Kubernetes pod, or in a container that has the node's root.
---@return boolean
function node.in_pod()
  return root ~= ""
    or os.getenv "KUBERNETES_SERVICE_HOST" ~= nil
    or (fs.read "/proc/self/cgroup" or ""):find "kubepods" ~= nil
end

---@return string
local function detect_root()
  if is_folder(DEBUG_POD_MOUNT .. "/proc/1") or runs_containers(DEBUG_POD_MOUNT) then
    return DEBUG_POD_MOUNT
  elseif is_another_root(INIT_ROOT) and runs_containers(INIT_ROOT) then
    return INIT_ROOT
  end
  return ""
end

---Why jitprof cannot see the node's processes: its pod has pids of its own. Nil if it can.
---@private
---@return jitprof.Error?
function node.pid_problem()
  local sees_all = shares_pids "" ~= false
    and (
      has_initial_pids()
      or not node.in_pod()
      or root == "" and runs_containers ""
      or root ~= "" and shares_pids(root)
    )
  if sees_all then
    return nil
  end
  return errors.refusal(
    "no-host-pids",
    "jitprof runs in a container without the host's pids (hostPID), so other pods are hidden",
    "use `kubectl debug node/NODE --profile=sysadmin` or `oc debug node/NODE`, or set "
      .. "`hostPID: true`; beside the target, use `kubectl debug POD --target=CONTAINER` or "
      .. "`shareProcessNamespace: true`, and leave out --pod and --container"
  )
end

---Finds the node's root: `values.host_root`, else /host, else that of pid 1, else jitprof's own.
---@private
---@param values {host_root: string?, runtime_root: string?}
function node.configure(values)
  local given = values.host_root
  if given and not is_folder(given) then
    errors.usage(
      "bad-value",
      ('--host-root: "%s" is not a folder that jitprof can reach'):format(given),
      "give the folder at which the node's / is mounted, such as /host"
    )
  end
  local top
  if not given then
    top = detect_root()
  elseif given:find "^/" then
    top = given
  else
    top = assert(fs.realpath(given))
  end
  node.set_root(is_another_root(top) and top or "")
  configured = { host_root = given, runtime_root = values.runtime_root }
  -- After chroot without hostPID, each pid in /proc means another process to the kernel.
  if shares_pids "" == false then
    error(node.pid_problem())
  end
end

---What `node.configure` was last given. It holds for whatever a script goes on to do.
---@private
---@return {host_root: string?, runtime_root: string?}
function node.settings()
  return configured
end

---@return boolean
local function visits_node()
  return root ~= "" or node.in_pod() and runs_containers ""
end

---Tests a folder by removing a name that is not there. The kernel reports EROFS before ENOENT.
---@param folder string
---@return boolean
local function is_read_only(folder)
  local _, failure = pcall(fs.remove, ("%s/.jitprof-absent-%x"):format(folder, math.random(0)))
  return errors.is(failure, "EROFS")
end

---Where a bundle called `name` goes: from a debug pod, to a folder of the node's that outlives the
---pod; otherwise to the working folder, or /tmp if that is a pod's and read-only.
---@private
---@param name string
---@return string
function node.default_output(name)
  for _, folder in ipairs(visits_node() and LASTING_FOLDERS or {}) do
    -- An absolute link would lead back into the pod.
    local kind = (fs.lstat(root .. folder) or {}).type
    if kind == "directory" and not is_read_only(root .. folder) then
      return root .. folder .. "/" .. name
    end
  end
  if node.in_pod() and is_read_only "." then
    return "/tmp/" .. name
  end
  return name
end

---@param path string?
---@param top string?
---@return string?
local function strip(path, top)
  if path and top and path:sub(1, #top + 1) == top .. "/" then
    return path:sub(#top + 1)
  end
  return nil
end

---A path of jitprof's as the node sees it, and true. Outside a pod, or for a file of the pod's own,
---the same path and false.
---@private
---@param path string
---@return string path
---@return boolean on_node
function node.outside(path)
  if not visits_node() then
    return path, false
  end
  local real, outside = fs.realpath(path), nil
  if root ~= "" then
    outside = strip(real, fs.realpath(root))
  end
  if not outside and not path:find "/%.%./" then
    outside = strip(path, root)
  end
  if not outside and root == "" then
    outside = real
  end
  return outside or path, outside ~= nil
end

return node
