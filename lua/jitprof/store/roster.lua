-- The processes of many segments. Over days, reboots and nodes, one pid is many processes, so each
-- later one is given a number of its own.
local errors = require "jitprof.errors"
local field = require "jitprof.report.field"
local json = require "jitprof.json"
local units = require "jitprof.units"

local roster = {}

-- Above any pid, and round, so that the true one can still be read.
roster.STEP = 10000000
local MOST_USES = 200

---@class jitprof.Roster
---@field private uses table<integer, {place: string, entry: table}[]> by the true pid
local Roster = {}
Roster.__index = Roster

---@return jitprof.Roster
function roster.new()
  return setmetatable({ uses = {} }, Roster)
end

---@private
---@param pid integer
---@param place string
---@param entry table
---@return integer shift
function Roster:enrol(pid, place, entry)
  local uses, name = self.uses[pid] or {}, not entry.pids and field(entry, "string", "name") or nil
  self.uses[pid] = uses
  for index, use in ipairs(uses) do
    if use.place == place and (not name or not use.entry.name or use.entry.name == name) then
      -- A pod's name may have been learnt only in a later segment.
      if field(entry, "string", "pod", "name") then
        use.entry.pod, use.entry.container = entry.pod, entry.container
        use.entry.service = entry.service
      end
      return (index - 1) * roster.STEP
    end
  end
  if #uses == MOST_USES then
    local message = ("over %d processes had the pid %d"):format(MOST_USES, pid)
    errors.fail("limit", message, "give a shorter range, or fewer stores")
  end
  local shift = #uses * roster.STEP
  local kept = { pid = pid + shift, name = name }
  for _, key in ipairs { "main", "runtime", "runtimes", "container", "pod", "service" } do
    kept[key] = entry[key]
  end
  table.insert(uses, { place = place, entry = kept })
  return shift
end

---@param manifest table of a segment
---@param store string
---@return table<integer, string[]> pids by what is to be added to them
function Roster:add(manifest, store)
  local boot, by_shift = field(manifest, "string", "identity", "before", "boot_id"), {}
  for _, entry in ipairs(field(manifest, "table", "processes") or {}) do
    local place = ("%s %s %s"):format(store, boot, field(entry, "string", "container", "id"))
    for _, pid in ipairs(field(entry, "table", "pids") or { field(entry, "number", "pid") }) do
      local shift = math.type(pid) == "integer" and self:enrol(pid, place, entry)
      if shift then
        by_shift[shift] = by_shift[shift] or {}
        table.insert(by_shift[shift], tostring(pid))
      end
    end
  end
  return by_shift
end

---@param stacks jitprof.native.Profile
---@return table[] processes as a manifest lists them
---@return integer? example of a pid that was changed
function Roster:describe(stacks)
  local described, all, example = json.array(), math.max(stacks:totals().all.weight, 1), nil
  for _, row in ipairs(stacks:group "process") do
    local pid = row.pid or 0
    local use = (self.uses[pid % roster.STEP] or {})[pid // roster.STEP + 1]
    if use then
      use.entry.samples, use.entry.share = row.samples, units.rounded(row.weight / all)
      table.insert(described, use.entry)
      if not example and pid >= roster.STEP then
        example = pid
      end
    end
  end
  return described, example
end

return roster
