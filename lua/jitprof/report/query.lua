-- The flags that `report` and `diff` share: which samples to show, and where to.
local destination = require "jitprof.report.destination"
local errors = require "jitprof.errors"
local inputs = require "jitprof.bundle.inputs"
local members = require "jitprof.report.members"
local near_names = require "jitprof.report.near_names"
local profile = require "jitprof.profile"
local writers = require "jitprof.report.writers"

local query = {}

local PROCESSES_LISTED = 10

---The formats that have rows, which a view chooses.
query.HAS_ROWS = { top = true, tree = true, json = true }

---@type jitprof.Flag[]
query.FLAGS = {
  { name = "output", short = "o", value = "FILE", help = "write to this file, not to stdout" },
  {
    name = "limit",
    type = "integer",
    help = "rows to list; 0 lists all (default: 30 in top, all in json)",
  },
  { name = "pid", type = "list", value = "N", help = "only these processes" },
  { name = "pod", type = "list", value = "[NAMESPACE/]NAME", help = "only these pods" },
  {
    name = "thread",
    type = "list",
    value = "NAME|TID",
    help = "only these threads; * is any text",
  },
  {
    name = "from",
    value = "TIME",
    help = "skip samples before this time: 10s (from the start), "
      .. "-1m (from the end) or RFC 3339; in a store, 03:00 or 10m (ago)",
  },
  { name = "to", value = "TIME", help = "skip samples from this time on" },
  { name = "focus", type = "list", value = "FUNCTION", help = "only stacks with this function" },
  {
    name = "ignore",
    type = "list",
    value = "FUNCTION",
    help = "leave out stacks with this function",
  },
  {
    name = "wait",
    type = "list",
    value = "CLASS",
    help = "only these waits: lock, sleep, socket, disk, idle or other",
  },
  { name = "idle", default = false, help = "among waits, also list threads with nothing to do" },
}

---@param word string
---@return integer?
local function id_of(word)
  return word:find "^%d+$" and math.tointeger(tonumber(word)) or nil
end

---@param options table
---@return jitprof.Filter
local function filter_of(options)
  local filter = { from = options.from, to = options.to }
  for _, name in ipairs { "pod", "pid", "thread", "focus", "ignore", "wait" } do
    filter[name] = options[name][1] and options[name]
  end
  for index, word in ipairs(options.thread) do
    options.thread[index] = id_of(word) or word
  end
  for index, word in ipairs(options.pid) do
    options.pid[index] = id_of(word)
      or errors.usage("bad-value", ('--pid takes a whole number, not "%s"'):format(word))
  end
  return filter
end

---Checks the flags before any input is read, and sets `format`, `times` and `pid` for the reading.
---@param options table
---@param paths string[] the inputs
---@return jitprof.Filter
function query.settle(options, paths)
  local name_files = inputs.name_files(options)
  destination.check(options.output, paths)
  destination.check(options.output, name_files)
  options.format = options.format or writers.choose(options.output, "top")
  if options.output == "" then
    errors.usage("bad-value", "-o needs a name", "leave it out for stdout")
  elseif options.limit and options.limit < 0 then
    errors.usage("bad-value", "--limit cannot be negative", "--limit 0 lists every row")
  elseif options.limit and not query.HAS_ROWS[options.format] then
    local message = ("--limit does not apply to the format %s"):format(options.format)
    errors.usage("bad-usage", message, "leave it out; --focus and --ignore narrow any format")
  end
  local filter = filter_of(options)
  options.idle = options.idle or filter.wait ~= nil
  options.times, options.pid = (filter.from or filter.to) ~= nil, nil
  -- With files of names, --pid says whose they are.
  if name_files[1] and filter.pid then
    if #filter.pid > 1 then
      errors.usage("bad-usage", name_files[1] .. " can belong to only one --pid", "give only one")
    end
    options.pid, filter.pid = filter.pid[1], nil
  end
  return filter
end

---What to say about the flags: that they leave nothing, and which names may have been meant.
---@param whole jitprof.Profile
---@param shown jitprof.Profile what passed the filter
---@param filter jitprof.Filter
---@param options table
---@return string?
function query.advise(whole, shown, filter, options)
  local lines = near_names.advice(whole, options)
  if shown.samples == 0 and whole.samples > 0 then
    local miss = "None of the %d samples in %.1f s passes the filter."
    miss = miss:format(whole.samples, whole.seconds)
    if filter.pid or filter.pod then
      local busiest = {}
      for index, row in ipairs(whole:group(filter.pod and "pod" or "process")) do
        if index <= PROCESSES_LISTED then
          busiest[index] = row.pid or row.name
        end
      end
      miss = ("%s The busiest are %s."):format(miss, table.concat(busiest, ", "))
    end
    table.insert(lines, 1, miss)
  end
  -- A pod that was idle just then must not be mistaken for one whose name starts with its own.
  local manifest = profile.manifest_of(whole)
  if manifest.range and filter.pod and shown.samples > 0 then
    if not next(members.in_pods(manifest, {}, options.pod, true)) then
      local form = "No pod or workload with exactly that name has samples in this range, "
        .. "so this report is of %s and other pods whose names start alike."
      table.insert(lines, form:format(shown:group("pod")[1].name))
    end
  end
  return lines[1] and table.concat(lines, "\n")
end

return query
