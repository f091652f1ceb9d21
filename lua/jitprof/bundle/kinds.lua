-- The kinds of profile, and how each one's amounts are named and written.
local units = require "jitprof.units"

local kinds = {}

---@class jitprof.Kind
---@field title string
---@field noun string what its records are called
---@field measure string? follows an amount, as in "2 s of CPU"; else the event's name does
---@field heading "samples"|"seconds"|"bytes" of a table's column of amounts
---@field rate_unit string of its amount for each second that passes
---@field folded_unit integer? the weight that a folded line counts as one; else it counts samples
---@field pprof_type string? else the event's name
---@field is_interval boolean? a sample ends at its time, and lasts for its weight
---@field mark string? begins the marker that tells what a sample is of: a lock, or a class

---@type table<string, jitprof.Kind>
local KINDS = {
  ["on-cpu"] = {
    title = "CPU profile",
    noun = "samples",
    measure = "of CPU",
    heading = "samples",
    rate_unit = "cores",
    pprof_type = "cpu",
  },
  event = {
    title = "Event profile",
    noun = "samples",
    heading = "samples",
    rate_unit = "a second",
    folded_unit = 1,
  },
  ["off-cpu"] = {
    title = "Off-CPU profile",
    noun = "waits",
    measure = "blocked",
    heading = "seconds",
    rate_unit = "threads",
    folded_unit = 1000,
    pprof_type = "off-cpu",
    is_interval = true,
  },
  wall = {
    title = "Wall-clock profile",
    noun = "samples",
    measure = "of threads' time",
    heading = "seconds",
    rate_unit = "threads",
    folded_unit = 1000,
    pprof_type = "wall",
    is_interval = true,
  },
  locks = {
    title = "Lock profile",
    noun = "waits",
    measure = "waiting for locks",
    heading = "seconds",
    rate_unit = "threads",
    folded_unit = 1000,
    pprof_type = "delay",
    mark = "[lock ",
    is_interval = true,
  },
  alloc = {
    title = "Allocation profile",
    noun = "samples",
    measure = "allocated",
    heading = "bytes",
    rate_unit = "bytes/s",
    folded_unit = 1,
    pprof_type = "alloc_space",
    mark = "[new ",
  },
}

---Returns a profile's kind. CPU cycles, and kinds from a later version, are treated as events.
---@param described {kind: any, unit: any} a profile, its origin or its manifest
---@return jitprof.Kind
function kinds.of(described)
  local kind = described.kind or "on-cpu"
  if kind == "on-cpu" and (described.unit or "nanoseconds") ~= "nanoseconds" then
    return KINDS.event
  end
  return KINDS[kind] or KINDS.event
end

---An amount, as it stands under the kind's heading.
---@param kind jitprof.Kind
---@param weight integer
---@param samples integer
---@return string
function kinds.amount(kind, weight, samples)
  if kind.heading == "seconds" then
    return ("%.3f"):format(weight / 1e9)
  elseif kind.heading == "bytes" then
    return units.format_size(weight)
  end
  return tostring(samples)
end

return kinds
