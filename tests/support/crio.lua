-- A stand-in for CRI-O 1.30 to 1.36: the rules of its source by which a helper pod can fail.
local crio = { FIRST = 30, LAST = 36 }

local STORAGE = "/var/lib/containers/storage/"

-- Why it would not create the pod's container, if so. A mount that holds its storage always follows
-- the node's mounts, and only a private one can be read-only all the way down.
function crio.refusal(pod)
  local paths = {}
  for _, volume in ipairs(pod.spec.volumes) do
    paths[volume.name] = volume.hostPath and volume.hostPath.path:gsub("/?$", "/", 1)
  end
  for _, mount in ipairs(pod.spec.containers[1].volumeMounts) do
    local path = paths[mount.name]
    local is_private = (mount.mountPropagation or "None") == "None"
      and not (path and STORAGE:sub(1, #path) == path)
    if (mount.recursiveReadOnly or "Disabled") ~= "Disabled" and not is_private then
      return mount.mountPath .. " is not private"
    end
  end
end

-- Whether the seccomp profile of release 1.MINOR.0 lets the pod call perf_event_open.
function crio.allows_perf(pod, minor)
  local context, has = pod.spec.containers[1].securityContext, {}
  -- A kubelet may give the runtime's profile to a pod that names none.
  if context.privileged or (context.seccompProfile or {}).type == "Unconfined" then
    return true
  end
  for _, name in ipairs(context.capabilities.add) do
    has[name] = true
  end
  return has.SYS_ADMIN or minor >= 36 and has.PERFMON or false
end

return crio
