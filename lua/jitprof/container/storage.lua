-- CRI-O and podman share a storage format: STORAGE/DRIVER-containers and STORAGE/DRIVER-images.
local files = require "jitprof.container.files"
local json = require "jitprof.json"
local known = require "jitprof.container.known"

local storage = {}

local ENGINES = { ["cri-o"] = "cri-o", libpod = "podman" }

--- The bundle of a container whose runtime's state is missing.
---@param id string
---@return string?
function storage.bundle(id)
  for _, root in ipairs(known.places.storage) do
    for _, folder in ipairs(files.expand { root .. "/*-containers" }) do
      local bundle = ("%s/%s/userdata"):format(folder, id)
      if files.read(files.locate(bundle .. "/config.json")) then
        return bundle
      end
    end
  end
end

---@param roots string[]
---@param kind "containers"|"images"
---@param id string?
---@return table
local function find_record(roots, kind, id)
  if not id then
    return {}
  end
  for _, root in ipairs(roots) do
    -- The second `*` takes in volatile-containers.json.
    for _, path in ipairs(files.expand { ("%s/*-%s/*%s.json"):format(root, kind, kind) }) do
      for _, record in ipairs(files.json(path) or {}) do
        if files.table(record).id == id then
          return record
        end
      end
    end
  end
  return {}
end

---@param state jitprof.ContainerState
---@param so_far jitprof.ContainerFacts
---@return jitprof.ContainerFacts?
function storage.describe(state, so_far)
  local engine = ENGINES[state.annotations["io.container.manager"]]
  local own_root = (state.bundle or ""):match "^(/.+)/[^/]+%-containers/[^/]+/userdata$"
  if not engine and not own_root then
    return nil
  end
  local roots = { table.unpack(known.places.storage) }
  if own_root then
    table.insert(roots, 1, own_root) -- a rootless user's, or one that was moved
  end
  local record = find_record(roots, "containers", state.id)
  local metadata = files.table(json.decode(files.string(record.metadata) or ""))
  local image_id = so_far.image_id or files.string(record.image)
  return {
    engine = engine,
    name = files.string(files.table(record.names)[1]),
    image = files.string(metadata["image-name"]),
    image_id = image_id,
    image_digest = files.string(find_record(roots, "images", image_id).digest),
  }
end

return storage
