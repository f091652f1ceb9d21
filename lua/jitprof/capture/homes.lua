-- Notes the name and pod of each sampled container in the capture's folder while it runs, since
-- its engine forgets them when it ends.
local container = require "jitprof.container"
local json = require "jitprof.json"
local kubelet = require "jitprof.container.kubelet"
local segments = require "jitprof.capture.segments"

local homes = {}

-- A lookup is retried, since a container's first process runs just before its state is written.
local MOST_TRIES = 3
local MOST_REMEMBERED = 1000

---@class jitprof.ProcessHome
---@field container table
---@field pod table

-- By container id, in two generations, so that those no longer asked for are forgotten.
---@type table<string, jitprof.ProcessHome>, table<string, jitprof.ProcessHome>
local recent, older = {}, {}
local remembered = 0

---@param id string
---@param name string?
---@param pod jitprof.Pod?
---@return jitprof.ProcessHome
local function describe(id, name, pod)
  return {
    container = { id = id, name = name or json.null },
    pod = pod and { namespace = pod.namespace or json.null, name = pod.name } or json.null,
  }
end

---@param id string
---@param home jitprof.ProcessHome
local function remember(id, home)
  if not recent[id] then
    remembered = remembered + 1
  end
  if remembered > MOST_REMEMBERED then
    recent, older, remembered = {}, recent, 1
  end
  recent[id] = home
end

---@param home jitprof.Container
---@return jitprof.ProcessHome
function homes.describe(home)
  local described = describe(home.id, home.name, home.pod)
  if home.name then
    remember(home.id, described)
  end
  return described
end

---@param ids table<string, any> of containers, which may have ended
---@param runtime_root string?
---@return table<string, jitprof.ProcessHome> those that have a name
function homes.find(ids, runtime_root)
  local found, missing = {}, {}
  for id in pairs(ids) do
    found[id] = recent[id] or older[id]
    if not found[id] then
      missing[id] = true
    end
  end
  if next(missing) then
    for _, each in ipairs(container.with_ids(missing, { runtime_root = runtime_root })) do
      if missing[each.id] and each.name then
        found[each.id], missing[each.id] = homes.describe(each), nil
      end
    end
  end
  local link_of = next(missing) and kubelet.links()
  for id in pairs(missing) do
    local link = link_of and link_of(id)
    found[id] = link and describe(id, link.name, { namespace = link.namespace, name = link.pod })
  end
  for id, home in pairs(found) do
    remember(id, home)
  end
  return found
end

---Returns a function that notes the containers which the recorder has listed since its last call.
---@param capture_folder jitprof.Folder
---@param runtime_root string?
---@return fun()
function homes.noter(capture_folder, runtime_root)
  local new_rows = segments.follow(capture_folder, "processes")
  local seen, tries = {}, {}
  return function()
    for id in new_rows():gmatch "%d+,(%x*),[^\n]*\n" do
      if id ~= "" and not seen[id] then
        seen[id], tries[id] = true, 0
      end
    end
    local found = homes.find(tries, runtime_root)
    for id, count in pairs(tries) do
      if found[id] or count + 1 >= MOST_TRIES then
        tries[id] = nil
      else
        tries[id] = count + 1
      end
    end
    if next(found) then
      capture_folder:set { homes = found }
    end
  end
end

return homes
