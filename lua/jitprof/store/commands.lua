-- What `report`, `diff` and `verify` do differently for a store.
local console = require "jitprof.base.console"
local contents = require "jitprof.bundle.contents"
local errors = require "jitprof.errors"
local findings = require "jitprof.store.findings"
local fs = require "jitprof.fs"
local inputs = require "jitprof.bundle.inputs"
local integrity = require "jitprof.bundle.integrity"
local layout = require "jitprof.store.layout"
local range = require "jitprof.store.range"
local reading = require "jitprof.store.reading"
local system = require "jitprof.system"
local text = require "jitprof.text"
local times = require "jitprof.store.times"
local units = require "jitprof.units"

local commands = {}

local DAMAGE_LISTED = 50

---Whether the inputs are stores. A time means something else in a bundle, so the two do not mix.
---@param paths string[]
---@return boolean
function commands.are_stores(paths)
  local stores, other = 0, nil
  for _, path in ipairs(paths) do
    if path ~= "-" and layout.is_store(path) then
      stores = stores + 1
    else
      other = path
    end
  end
  if stores > 0 and other then
    local message = other .. " is not a store, and cannot be merged with one"
    errors.usage("bad-usage", message, "report each by itself, or compare them with `jitprof diff`")
  end
  return stores > 0
end

---@param paths string[]
---@param asked jitprof.Range
---@param options table the command's
---@param name string? what to call the stores
---@return jitprof.Profile
---@return table manifest
function commands.load(paths, asked, options, name)
  if inputs.name_files(options)[1] or options.symfs or options.event then
    local remedy = "leave out --map, --jitdump, --nettrace, --symfs and --event"
    errors.usage("bad-usage", "a store holds its own symbols, and has only one event", remedy)
  end
  return range.load(paths, asked, {
    name = name,
    lines = options.lines,
    times = options.format == "html",
  })
end

---The ends that a range turned out to have.
---@param manifest table
---@return jitprof.Range
function commands.range_of(manifest)
  return {
    from = units.parse_time(manifest.time.start),
    to = units.parse_time(manifest.time["end"]),
  }
end

---Whether `report` is to list the busiest periods, as it does for a store and nothing more.
---@param asked jitprof.Range? nil unless the inputs are stores
---@param filter jitprof.Filter
---@param options table
---@return boolean
function commands.wants_periods(asked, filter, options)
  if options.by ~= "period" then
    local has_view = options.by or options.callers or options.callees or options.format ~= "top"
    return asked ~= nil and not has_view and not next(filter)
  elseif not asked then
    errors.usage(
      "bad-usage",
      "--by period works only on a store",
      "for a bundle, see the timeline in its report.html"
    )
  elseif
    options.format ~= "top"
    or filter.pid
    or filter.thread
    or filter.focus
    or filter.ignore
    or filter.wait
  then
    local remedy = "narrow it with --pod, --from and --to alone"
    errors.usage(
      "bad-usage",
      "--by period reads no samples, so it takes no other format and no filter on samples",
      remedy
    )
  end
  return true
end

---The ranges of those sides of a diff that are stores. One store is compared with the stretch just
---before.
---@param paths string[]
---@param options table
---@param are_far boolean they are stores on other machines
---@return jitprof.Range? before
---@return jitprof.Range? after
function commands.ranges_to_compare(paths, options, are_far)
  local is_store, real = {}, {}
  for index, path in ipairs(paths) do
    is_store[index] = are_far or commands.are_stores { path }
    real[index] = are_far and path:gsub("/+$", "") or fs.realpath(path)
  end
  if not is_store[1] and (options.before_from or options.before_to) then
    local message = ("--before-from and --before-to are for a store, and %s is not one"):format(
      paths[1]
    )
    errors.usage("bad-usage", message, "leave them out")
  elseif not is_store[1] then
    return nil, is_store[2] and times.range(options.from, options.to) or nil
  end
  local after = times.range(options.from, options.to)
  local before = times.range(options.before_from, options.before_to, "--before-")
  local length = after.from and (after.to or system.realtime() // 1000000 * 1000000) - after.from
  if next(before) then
    if length then
      before.from = before.from or math.max(before.to - length, 0)
      before.to = before.to or before.from + length
    end
    return before, is_store[2] and after or nil
  elseif real[1] ~= real[2] then
    return after, is_store[2] and after or nil
  elseif not length then
    local remedy = "give --from and --to; --before-from says what to compare that with"
    errors.usage(
      "bad-usage",
      "BEFORE and AFTER are the same store, and no time range was given",
      remedy
    )
  end
  return { from = math.max(after.from - length, 0), to = after.from }, after
end

---@param path string
---@return jitprof.Integrity
local function check(path)
  local files <close> = contents.open(path)
  return integrity.check(files)
end

---Checks every sealed bundle, and states the gaps between them.
---@param path string
function commands.verify(path)
  local whole, samples, damage, segments = 0, 0, {}, {}
  for _, stored in ipairs(layout.sealed(path, {})) do
    ---@type jitprof.Integrity?, string?
    local result, cause = nil, "it could not be sealed"
    if stored.kind ~= "damaged" then
      result, cause = reading.attempt(check, stored.path)
    end
    local mismatch = result and result.mismatches[1]
    if result and not mismatch then
      whole, samples = whole + 1, samples + result.samples
    elseif fs.lstat(stored.path) then -- The writer may have just deleted it.
      cause = mismatch and ("%s: %s"):format(mismatch.file, mismatch.problem) or assert(cause)
      table.insert(
        damage,
        text.printable(cause:find(stored.path, 1, true) and cause or stored.path .. ": " .. cause)
      )
    end
    if stored.kind == "segment" then
      table.insert(segments, stored)
    end
  end
  local name = text.printable(path)
  if damage[1] then
    local message = ("%s has %d damaged bundles, and %d whole:\n  %s"):format(
      name,
      #damage,
      whole,
      table.concat(damage, "\n  ", 1, math.min(#damage, DAMAGE_LISTED))
    )
    errors.fail(
      "damaged-bundle",
      message,
      "reports leave them out; delete them, or let them expire"
    )
  end
  local line = "%s: OK: %d bundles match their sums, and %d samples their manifests\n"
  console.print(line:format(name, whole, samples))
  local gaps, unsealed = reading.gaps(segments, {}), #layout.in_progress(path)
  if gaps[1] then
    console.print("  " .. findings.describe_gaps(gaps) .. "\n")
  end
  if unsealed > 0 then
    console.print(("  not checked: %d in progress, with no sums yet\n"):format(unsealed))
  end
end

return commands
