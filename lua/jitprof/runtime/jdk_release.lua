-- Which releases of HotSpot have a change that was also carried back to older ones.
local jdk_release = {}

--- `since` is the first feature release with the change; `updates`, for older ones that got it,
--- the first update: 382 for 8u382, 10 for 11.0.10.
---@alias jitprof.JdkChange { since: integer, updates: table<integer, integer> }

---@param change jitprof.JdkChange
---@param version integer
---@param release string such as "25.382-b05" for JDK 8, or "11.0.10+9"
---@return boolean
function jdk_release.has(change, version, release)
  local update = release:match(version == 8 and "^25%.(%d+)" or "^%d+%.0%.(%d+)") or "0"
  return version >= change.since or tonumber(update) >= (change.updates[version] or math.huge)
end

---@param version string? of a JVM
---@return string? who waits in it without a thread
function jdk_release.unseen_waits(version)
  local major = tonumber((version or ""):match "^%d+")
  if not major or major >= 21 then
    return "if the JVM uses virtual threads, one that waits unmounted"
  end
end

return jdk_release
