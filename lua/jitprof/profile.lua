-- A profile holds stacks and their counts. It is immutable: an operation returns a new one.
local calls = require "jitprof.report.calls"
local destination = require "jitprof.report.destination"
local diagnosis = require "jitprof.diagnosis"
local field = require "jitprof.report.field"
local members = require "jitprof.report.members"
local native = require "jitprof.native.profile"
local origin = require "jitprof.report.origin"
local ownership = require "jitprof.diagnosis.ownership"
local page_timeline = require "jitprof.report.page_timeline"
local pprof = require "jitprof.report.pprof"
local selection = require "jitprof.report.selection"
local spelling = require "jitprof.base.spelling"
local tables = require "jitprof.base.tables"
local writers = require "jitprof.report.writers"

local profile = {}

local GROUPINGS = {
  "thread",
  "pool",
  "process",
  "pod",
  "module",
  "kind",
  "function",
  "activity",
  "wait",
  "wait-site",
  "lock-holder",
}

---@class jitprof.FunctionRow
---@field name string
---@field module string? the library, or the assembly
---@field kind string "native", "kernel", "jit", "inlined", "interpreted", "stub" and so on
---@field activity string "application", "library", "gc", "jit", "runtime" or "kernel"
---@field self number the share of the profile spent in the function itself
---@field total number the share with the function anywhere on the stack
---@field self_samples integer
---@field total_samples integer
---@field self_weight integer in the profile's unit
---@field total_weight integer
---@field includes_inlined string[]? inlined functions whose time cannot be told from `self`

---@class jitprof.ThreadRow
---@field name string
---@field pid integer
---@field tid integer
---@field share number
---@field samples integer
---@field weight integer in the profile's unit
---@field named_samples integer
---@field rooted_samples integer

---@alias jitprof.ByWait "wait"|"wait-site"|"lock-holder"

---@class jitprof.GroupRow
---@field name string
---@field share number of the whole profile
---@field samples integer
---@field weight integer in the profile's unit
---@field module string? of a function
---@field pid integer? of a thread or a process
---@field tid integer? of a thread
---@field wait string? of a site: the class of its waits
---@field lock string? of a site: the class of the lock, where the runtime tells it
---@field holder string? the name of the thread that held the lock

---@class jitprof.Frame
---@field name string
---@field module string?
---@field kind string
---@field activity string what the frame is, whoever called it
---@field file string?
---@field line integer?

---@class jitprof.Sample
---@field time number seconds from the start of the capture
---@field pid integer
---@field tid integer
---@field thread string
---@field weight integer in the profile's unit
---@field frames jitprof.Frame[] innermost first

---In names, `*` is any text and `?` one character. A function also matches without its parameters,
---its line, or its first qualifiers: "add" and "ArrayList.add" match "java.util.ArrayList.add".
---@class jitprof.Filter
---@field pid (integer|integer[])? the processes to keep, by their ids on the host
---@field pod (string|string[])? the pods to keep, as [NAMESPACE/]NAME or the start of that
---@field thread (string|integer|(string|integer)[])? the name or id of the threads to keep
---@field from (number|string)? seconds from the capture's start, negative from its end, or RFC 3339
---@field to (number|string)? likewise; the first moment that is left out
---@field focus (string|string[])? keep the samples with one of these functions on their stack
---@field ignore (string|string[])? drop the samples with one of these on their stack
---@field wait (string|string[])? keep these classes of wait, as `group "wait"` names them

---@class jitprof.View
---@field idle boolean? "top" then does not set idle threads aside
---@field limit integer? how many rows to list; 0 lists all
---@field by ("self"|"total"|"thread"|"process"|"pod")? what the rows of "top" are, and their order
---@field callers string? show who calls the functions of this name, in "top", "tree" or "json"
---@field callees string? show what the functions of this name call
---@field package way jitprof.Way? for the commands that it suggests
---@field tree boolean? show the tree of all calls, as the format "tree" does

---@class jitprof.TreeOptions
---@field callers (string|string[])? start at the functions of this name, and go to their callers
---@field callees (string|string[])? start at these functions, and go to what they call
---@field least number? leave out the nodes that have less than this share of the first

---@class jitprof.CallNode
---@field name string
---@field module string?
---@field share number of the whole profile, including the node's children
---@field samples integer
---@field weight integer in the profile's unit
---@field own_weight integer of the samples whose stack ends at this node
---@field children jitprof.CallNode[] heaviest first

---@class jitprof.Profile
---@field samples integer how many it holds
---@field kernel_share number the share of it that was spent in the kernel
---@field named_share number the share of it whose innermost frame is a named function
---@field rooted_share number the share of it whose stack reaches the thread's first function
---@field weight integer the sum of its samples' weights, of which all shares are fractions
---@field unit string of weights: "nanoseconds", "bytes", "cycles" or "events"
---@field kind string "on-cpu", "off-cpu", "wall", "locks", "alloc" or "event"
---@field event string?
---@field seconds number the time that it covers
---@field package stacks jitprof.native.Profile
---@field package lacks_owners boolean?
---@field package origin jitprof.Origin
local Profile = {}
Profile.__index = Profile

---@param stacks jitprof.native.Profile
---@param source jitprof.Origin
---@param totals jitprof.native.Totals? of the stacks, if they are at hand
---@return jitprof.Profile
local function new(stacks, source, totals)
  totals = totals or stacks:totals()
  return setmetatable({
    stacks = stacks,
    samples = totals.all.count,
    weight = totals.all.weight,
    kernel_share = totals.kernel.weight / math.max(totals.all.weight, 1),
    named_share = totals.named.weight / math.max(totals.all.weight, 1),
    rooted_share = totals.rooted.weight / math.max(totals.all.weight, 1),
    origin = source,
    kind = source.kind,
    unit = source.unit,
    event = source.event,
    seconds = origin.seconds(source),
  }, Profile)
end

---@private
---@param stacks jitprof.native.Profile
---@param manifest table?
---@param counters string? the text of counters.csv
---@return jitprof.Profile
function profile.wrap(stacks, manifest, counters)
  local totals = stacks:totals()
  local source = origin.of(manifest or {}, totals)
  source.counters = counters
  local wrapped = new(stacks, source, totals)
  wrapped.lacks_owners = true
  return wrapped
end

---Returns the stacks, with each function classed as the application's or not. That is done on first
---use, since the folded and pprof formats do not need it.
---@param self jitprof.Profile
---@return jitprof.native.Profile
local function owned(self)
  if self.lacks_owners then
    ownership.assign(self.stacks, field(self.origin.manifest, "table", "flags", "app"))
    self.lacks_owners = nil
  end
  return self.stacks
end

---@private
---@param self jitprof.Profile
---@return table
function profile.manifest_of(self)
  return self.origin.manifest
end

---@private
---@param self jitprof.Profile
---@return string?
function profile.filter_of(self)
  return self.origin.filter
end

---@private
---@param self jitprof.Profile
---@return jitprof.native.Profile
function profile.stacks_of(self)
  return owned(self)
end

---For writers that do not ask whose code a function is.
---@private
---@param self jitprof.Profile
---@return jitprof.Origin
---@return jitprof.native.Profile
function profile.parts_of(self)
  return self.origin, self.stacks
end

---@param self jitprof.Profile
---@param weight integer
---@return number
local function share(self, weight)
  return weight / math.max(self.weight, 1)
end

---@param self jitprof.Profile
---@param rows table[]
---@return jitprof.GroupRow[]
local function with_shares(self, rows)
  for _, row in ipairs(rows) do
    row.share = share(self, row.weight)
  end
  return rows
end

---@param what string
---@param value any
---@param choices string[]
local function check_choice(what, value, choices)
  for _, choice in ipairs(choices) do
    if value == choice then
      return
    end
  end
  local hint = spelling.suggest(value, choices) or ("there are " .. table.concat(choices, ", "))
  error(("there is no %s '%s'; %s"):format(what, value, hint), 3)
end

---One profile with the samples of all. They must be of one kind and unit, but may differ in
---frequency: counts add up, and shares go by weight.
---@param profiles jitprof.Profile[]
---@return jitprof.Profile
function profile.merge(profiles)
  local origins = {}
  for index = 1, type(profiles) == "table" and math.max(#profiles, 1) or 1 do
    if type(profiles) ~= "table" or getmetatable(profiles[index]) ~= Profile then
      error("merge takes a list of one or more profiles, as in merge { a, b }", 2)
    end
    origins[index] = profiles[index].origin
  end
  local merged, shifts = origin.merge(origins)
  local stacks = native.new(merged.timeless == nil)
  for index, each in ipairs(profiles) do
    local id_shift = merged.id_shifts and merged.id_shifts[index]
    stacks:add(owned(each), { time_shift = shifts[index], id_shift = id_shift })
  end
  return new(stacks, merged)
end

---A new profile with the samples that pass every part of the filter. Its shares are of itself.
---@param filter jitprof.Filter
---@return jitprof.Profile
function Profile:filter(filter)
  local wanted = selection.of(filter, self.origin, self.stacks)
  local stacks = native.new(self.origin.timeless == nil)
  stacks:add(owned(self), wanted)
  return new(stacks, origin.narrow(self.origin, filter, wanted, self.samples))
end

---Sums the samples, heaviest group first. A pool is the threads whose names differ only in a last
---number. Module, kind and function are those of the innermost frame. An activity is what the
---whole stack and its thread work on: the application, a library, GC and so on.
---
---In a profile of waits, a wait is "lock", "sleep", "socket", "disk", "idle" or "other"; wall-clock
---time may also be "running", "waiting for a CPU" or "throttled". A site is one of those in one
---function of the application, and "lock-holder" splits each site by the thread that held its lock.
---@param by "thread"|"pool"|"process"|"pod"|"module"|"kind"|"function"|"activity"|jitprof.ByWait
---@return jitprof.GroupRow[]
function Profile:group(by)
  check_choice("grouping", by, GROUPINGS)
  if by == "wait" or by == "wait-site" or by == "lock-holder" then
    selection.need_waits(self.origin)
  elseif by == "pod" then
    return with_shares(self, members.by_pod(self.origin.manifest, self.stacks:group "process"))
  end
  return with_shares(self, owned(self):group(by))
end

---The functions that call this one directly, heaviest first. Names match as in a filter.
---@param name string|string[]
---@return jitprof.GroupRow[]
function Profile:callers(name)
  return with_shares(self, self.stacks:neighbours(selection.names("callers", name), true))
end

---The functions that this one calls directly, each with all that is spent below that call.
---@param name string|string[]
---@return jitprof.GroupRow[]
function Profile:callees(name)
  return with_shares(self, self.stacks:neighbours(selection.names("callees", name), false))
end

---The functions that a name matches, such as a method's overloads, with the largest total first.
---@param name string|string[]
---@return jitprof.FunctionRow[]
function Profile:find(name)
  return calls.matching(self:top(), selection.names("find", name))
end

---The tree of all calls below a node named "all", or of those above or below a function. A sample
---counts once, from its innermost call of that function. Direct recursion is one node.
---@param options jitprof.TreeOptions?
---@return jitprof.CallNode
function Profile:tree(options)
  options = options or {}
  local fields = { callers = "string|table", callees = "string|table", least = "number" }
  local problem = tables.check_fields(options, fields)
  if problem or options.callers and options.callees then
    error(problem or "a tree has either callers or callees", 2)
  end
  local name = options.callers or options.callees
  local start = name and selection.names("tree", name) or {}
  local paths = self.stacks:tree(start, options.callers ~= nil, options.least or 0)
  return calls.link(paths, name and table.concat(start, " or ") or "all", self.weight)
end

---What is wrong, by the rules that docs/reports.md describes, and what to run next.
---@param view jitprof.View? the view of the report that will show the diagnosis
---@return jitprof.Diagnosis
function Profile:diagnose(view)
  return diagnosis.of(self, self.origin, view and view.way or {}, profile.stacks_of)
end

---Iterates over the samples in order of time: `for sample in profile:each_sample() do … end`.
---@return fun(): jitprof.Sample?
function Profile:each_sample()
  owned(self):sample(1, {}) -- raises now if it is closed
  origin.need_times(self.origin)
  local number, frames = 0, {}
  return function()
    number = number + 1
    local sample = self.stacks:sample(number, frames)
    if sample then
      sample.time = (sample.time - self.origin.start) / 1e9
    end
    return sample
  end
end

---@param list string
---@return string[]
local function split(list)
  local names = {}
  for name in list:gmatch "[^;]+" do
    table.insert(names, name)
  end
  return names
end

---The functions, hottest first. All compiled forms of a method count as one.
---@param limit integer? how many at most
---@return jitprof.FunctionRow[]
function Profile:top(limit)
  local rows = {}
  for index, row in ipairs(owned(self):functions(limit)) do
    rows[index] = {
      name = row.name,
      module = row.module,
      kind = row.kind,
      activity = row.activity,
      self = share(self, row.self.weight),
      total = share(self, row.total.weight),
      self_samples = row.self.count,
      total_samples = row.total.count,
      self_weight = row.self.weight,
      total_weight = row.total.weight,
      includes_inlined = row.includes and split(row.includes),
    }
  end
  return rows
end

---The threads, busiest first.
---@return jitprof.ThreadRow[]
function Profile:threads()
  local rows = {}
  for index, row in ipairs(self.stacks:threads()) do
    rows[index] = {
      name = row.name,
      pid = row.pid,
      tid = row.tid,
      share = share(self, row.total.weight),
      samples = row.total.count,
      weight = row.total.weight,
      named_samples = row.named.count,
      rooted_samples = row.rooted.count,
    }
  end
  table.sort(rows, function(a, b)
    return a.share > b.share or a.share == b.share and a.tid < b.tid
  end)
  return rows
end

---Writes a line "thread;root;…;leaf COUNT" for each distinct stack. COUNT is samples for CPU time,
---events for any other event, and microseconds off the CPU or where frequencies were merged.
---@param output jitprof.File
function Profile:write_folded(output)
  self.stacks:write_folded(output, origin.folded_unit(self.origin))
end

---Writes pprof's gzipped format, with labels for the pod, the container and the thread.
---@param output jitprof.File
function Profile:write_pprof(output)
  pprof.write(self.origin, self.stacks, output)
end

---@nodoc
---@return string
function Profile:pack()
  return owned(self):pack(page_timeline.start(self.origin))
end

---Writes what `jitprof report` would print. Without a format, a path that ends in .json gets
---"json", .txt "top", .html or .htm "html", .gz or .pprof "pprof", and one with no extension
---"folded". A path gets the whole report or stays as it was, and never replaces a capture.
---@param output string|jitprof.File a path, or an open file
---@param format ("top"|"tree"|"folded"|"json"|"html"|"pprof")?
---@param options jitprof.View?
function Profile:write(output, format, options)
  local path = type(output) == "string" and output or nil
  format = format or writers.choose(path, "folded")
  check_choice("format", format, writers.FORMATS)
  local problem = tables.check_fields(options or {}, writers.VIEW_FIELDS)
  check_choice("view", options and options.by or "self", writers.VIEWS)
  if problem or not path and type(output) ~= "userdata" then
    error(problem or "write takes a path or an open file", 2)
  end
  local function write(file)
    writers[format](file, self, self.origin, options or {})
  end
  if path then
    destination.write(path, write)
  else
    write(output)
  end
end

---Frees the profile's memory now.
function Profile:close()
  self.stacks:close()
end
Profile.__close = Profile.close

return profile
