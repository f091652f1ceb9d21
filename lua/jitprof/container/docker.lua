-- Docker keeps DATA/containers/ID/config.v2.json.
local files = require "jitprof.container.files"
local known = require "jitprof.container.known"

local docker = {}

--- Finds a container's configuration. Docker's data folder may have been moved, so each folder
--- above the container's root file system is tried too.
---@param state jitprof.ContainerState
---@return table? config, string? data
local function find_config(state)
  local folders = files.expand(known.places.docker)
  local above = state.rootfs and state.rootfs:match "^(/.+)/"
  while above do
    table.insert(folders, above)
    above = above:match "^(/.+)/"
  end
  for _, data in ipairs(folders) do
    local config = files.json(("%s/containers/%s/config.v2.json"):format(data, state.id))
    if config then
      return config, data
    end
  end
end

--- The digest under which the image was pulled. One that was built here has none.
---@param config table
---@param data string?
---@return string?
local function pulled_digest(config, data)
  local path = ("%s/image/%s/repositories.json"):format(data, config.Driver)
  local name = (files.string(files.table(config.Config).Image) or ""):gsub(":[^:/]*$", "")
  local references = files.table(files.table(files.json(path)).Repositories)[name]
  local first
  for reference, id in pairs(files.table(references)) do
    local digest = id == config.Image and tostring(reference):match "@(%w+:%x+)$"
    if digest and (not first or digest < first) then
      first = digest
    end
  end
  return first
end

---@param state jitprof.ContainerState
---@return jitprof.ContainerFacts?
function docker.describe(state)
  local config, data = find_config(state)
  if not config then
    return (state.bundle or ""):find "/moby/[^/]+$" and { engine = "docker" } or nil
  end
  local settings, status = files.table(config.Config), files.table(config.State)
  return {
    engine = "docker",
    name = files.string(config.Name) and config.Name:match "^/?(.*)",
    image = files.string(settings.Image),
    image_id = files.string(config.Image),
    image_digest = files.string(files.table(config.ImageManifest).digest)
      or pulled_digest(config, data),
    restart_count = math.type(config.RestartCount) == "integer" and config.RestartCount or nil,
    started_at = files.string(status.StartedAt),
    health = files.string(files.table(status.Health).Status),
    labels = files.table(settings.Labels),
  }
end

return docker
