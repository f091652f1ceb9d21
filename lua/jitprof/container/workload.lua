-- The workload that a pod belongs to. A node's files do not name a pod's owner, but Kubernetes
-- builds each pod's name from its owner's by fixed rules.
local workload = {}

-- Generated parts of names have no vowels, and none of 0, 1 and 3.
local GENERATED = "[bcdfghjklmnpqrstvwxz2456789]"
local SUFFIX = "%-" .. GENERATED:rep(5) .. "$"
local TEMPLATE_HASH = "%-" .. GENERATED:rep(6) .. (GENERATED .. "?"):rep(4) .. "$"
local SCHEDULED_MINUTE = "%-" .. ("%d"):rep(8) .. "$"
local ORDINAL = "%-%d+$"
-- A longer name is cut before the suffix is added, so it may end in a part of the hash.
local LONGEST_GENERATED = 63
local CUT_ENDING = "%-" .. GENERATED .. "*" .. GENERATED:rep(5) .. "$"

---@param name string
---@param ending string a pattern
---@return string? name without that ending; nil if it has none
local function without(name, ending)
  return name:match("^(.+)" .. ending)
end

---The name of the Deployment, DaemonSet, Job, CronJob or StatefulSet; else the pod's own.
---@param pod_name string
---@return string
function workload.name(pod_name)
  local owner = without(pod_name, SUFFIX)
  if owner then
    return without(owner, TEMPLATE_HASH) or without(owner, SCHEDULED_MINUTE) or owner
  end
  local cut = #pod_name == LONGEST_GENERATED and without(pod_name, CUT_ENDING)
  return cut or without(pod_name, ORDINAL) or pod_name
end

---Whether [NAMESPACE/]NAME is this pod or its workload. "NAMESPACE/" is every pod there.
---@param word string
---@param pod {namespace: any, name: string}
---@return boolean
function workload.matches(word, pod)
  local namespace, name = word:match "^([^/]*)/(.*)$"
  if namespace and namespace ~= pod.namespace then
    return false
  end
  name = name or word
  return name == "" or name == pod.name or name == workload.name(pod.name)
end

---Like `matches`, but a pod's generated name also matches the pods that replace that pod.
---@param word string
---@param pod {namespace: any, name: string}
---@return boolean
function workload.follows(word, pod)
  local place, name = word:match "^(.-/?)([^/]*)$"
  return workload.matches(word, pod)
    or name:find(SUFFIX) ~= nil and workload.matches(place .. workload.name(name), pod)
end

return workload
