-- Where engines keep their state and what they call things, with a site's additions.
local errors = require "jitprof.errors"
local files = require "jitprof.container.files"
local fs = require "jitprof.fs"
local native_text = require "jitprof.native.text"
local site = require "jitprof.recipe.site"

local known = {}

local SITE_FILE = "/etc/jitprof/containers.lua"
local SITE_LIMIT = 1 << 20
local EXAMPLE = 'for example: { roots = { "/run/my-runc" }, annotations = { pod = { "my.pod" } } }'

--- Paths are the node's own, and `*` stands for any one name.
---@class jitprof.ContainerPlaces
---@field roots string[] state of runc or crun, with a folder for each container
---@field bundles string[] containerd's bundles, with a folder for each container
---@field storage string[] the storage of CRI-O and podman
---@field docker string[] Docker's data
---@field logs string[] the kubelet's links to logs
---@field gvisor string[] gVisor's state
---@field kata string[] Kata's state, with a folder for each pod
---@field annotations table<string, string[]> for each fact, keys of which the first present counts
known.places = {
  roots = {
    "/run/runc",
    "/run/crun",
    "/run/containerd/runc/*",
    "/run/docker/runtime-runc/*",
    "/run/user/*/runc",
    "/run/user/*/crun",
    "/run/user/*/docker/runtime-runc/*",
  },
  bundles = {
    "/run/containerd/io.containerd.runtime.v2.task/*",
    "/run/k3s/containerd/io.containerd.runtime.v2.task/*",
    "/run/docker/containerd/daemon/io.containerd.runtime.v2.task/*",
  },
  storage = { "/run/containers/storage", "/var/lib/containers/storage" },
  docker = { "/var/lib/docker" },
  logs = { "/var/log/containers" },
  gvisor = { "/run/runsc", "/run/containerd/runsc/*", "/run/docker/runtime-*/moby" },
  kata = { "/run/vc/sbs" },
  annotations = {
    pod = { "io.kubernetes.pod.name", "io.kubernetes.cri.sandbox-name" },
    namespace = { "io.kubernetes.pod.namespace", "io.kubernetes.cri.sandbox-namespace" },
    pod_uid = { "io.kubernetes.pod.uid", "io.kubernetes.cri.sandbox-uid" },
    name = { "io.kubernetes.container.name", "io.kubernetes.cri.container-name" },
    image = {
      "io.kubernetes.cri-o.ImageName",
      "io.kubernetes.cri-o.Image",
      "io.kubernetes.cri.image-name",
    },
    image_id = { "io.kubernetes.cri-o.ImageRef" },
    image_digest = { "io.kubernetes.cri-o.ImageRepoDigests" },
    restart_count = { "io.kubernetes.container.restartCount" },
    type = {
      "io.kubernetes.cri-o.ContainerType",
      "io.kubernetes.cri.container-type",
      "io.kubernetes.docker.type",
    },
  },
}

---@param into table
---@param additions any
---@param name string
---@param source string
local function merge(into, additions, name, source)
  local function reject(problem)
    errors.fail("bad-container-table", ("%s: %s %s"):format(source, name, problem), EXAMPLE)
  end
  if type(additions) ~= "table" then
    reject "must be a table"
  end
  local is_list = into[1] ~= nil
  for key, value in pairs(additions) do
    if not is_list and into[key] then
      merge(into[key], value, "`" .. key .. "`", source)
    elseif not is_list then
      reject(("has no entry `%s`"):format(key))
    elseif math.type(key) ~= "integer" or type(value) ~= "string" then
      reject "must be a list of strings"
    elseif into[1]:find "^/" and not value:find "^/" then
      reject "must hold absolute paths"
    end
  end
  if is_list then
    table.move(additions, 1, #additions, #into + 1, into)
  end
end

--- Adds to the lists in `places`. `source` names the additions in an error.
---@param additions any
---@param source string
function known.extend(additions, source)
  merge(known.places, additions, "the table", source)
end

---@type table<string, true>
local loaded = {}

--- Adds what the node's site file returns, once.
function known.load_site_file()
  local path = files.locate(SITE_FILE)
  if loaded[path] or not fs.stat(path) then
    return
  end
  site.check_is_safe(path)
  local source = native_text.without_mark(assert(files.read(path, SITE_LIMIT)))
  local chunk, problem = load(source, "@" .. path, "t", {})
  local ok, additions = false, problem
  if chunk then
    ok, additions = pcall(chunk)
  end
  if not ok then
    errors.fail("bad-container-table", tostring(additions), "it must return a table; " .. EXAMPLE)
  end
  known.extend(additions, path)
  loaded[path] = true
end

return known
