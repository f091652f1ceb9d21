-- jitprof diff
local console = require "jitprof.base.console"
local destination = require "jitprof.report.destination"
local diff = require "jitprof.diff"
local diff_page = require "jitprof.report.diff_page"
local diff_summary = require "jitprof.report.diff_summary"
local diff_table = require "jitprof.report.diff_table"
local errors = require "jitprof.errors"
local far_stores = require "jitprof.remote.stores"
local field = require "jitprof.report.field"
local inputs = require "jitprof.bundle.inputs"
local json = require "jitprof.json"
local kinds = require "jitprof.bundle.kinds"
local profile = require "jitprof.profile"
local query = require "jitprof.report.query"
local store_commands = require "jitprof.store.commands"
local usage = require "jitprof.cli.usage"
local waits = require "jitprof.report.waits"

local USAGE = {
  synopsis = "diff BEFORE AFTER [options]",
  summary = "Shows what got hotter or colder between two bundles, perf.data files or stores.",
  least = 2,
  flags = {
    {
      name = "format",
      choices = { "top", "html", "json" },
      help = "the output format (default: from the extension of -o, else top)",
    },
    {
      name = "by",
      choices = { "self", "total" },
      help = "which cost the table shows (default: changed callers, then self)",
    },
    {
      name = "before_from",
      value = "TIME",
      help = "with a store: when BEFORE starts (default: "
        .. "if both are the same store, the range just before --from)",
    },
    {
      name = "before_to",
      value = "TIME",
      help = "with a store: when BEFORE ends (default: it lasts as long as AFTER)",
    },
    table.unpack(query.FLAGS),
  },
}
table.move(far_stores.FLAGS, 1, #far_stores.FLAGS, #USAGE.flags + 1, USAGE.flags)

---@param path string
---@param whole jitprof.Profile
---@param filter jitprof.Filter
---@param options table
---@return jitprof.Profile
local function narrow(path, whole, filter, options)
  if not next(filter) then
    return whole
  end
  local shown = whole:filter(filter)
  local advice = query.advise(whole, shown, filter, options)
  if advice then
    console.say(path .. ": " .. advice)
  end
  if shown.samples == 0 and whole.samples > 0 then
    local remedy = "filter by what both inputs have, such as a caller of new code"
    errors.refuse("no-samples", path .. " has nothing left to compare", remedy)
  end
  return shown
end

---@param path string
---@param range jitprof.Range? for a store
---@param options table
---@param far jitprof.FarRange? if that is on other machines
---@return jitprof.Profile
---@return table manifest
local function load_side(path, range, options, far)
  local reading = { lines = false, times = options.times, map = {}, jitdump = {}, nettrace = {} }
  if far then
    return far_stores.load(far, reading)
  elseif range then
    return store_commands.load({ path }, range, reading)
  end
  return inputs.load(path, reading)
end

---Whether a capture holds a command from its start to its exit.
---@param manifest table
---@return boolean
local function is_whole_run(manifest)
  return manifest.ending == "exit"
    and field(manifest, "number", "command", "exit_status") ~= nil
    and not field(manifest, "number", "sampling", "keep_last_seconds")
end

---Whether a profile holds only idle waits. Both sides then keep their idle time, to be alike.
---@param side jitprof.Profile
---@return boolean
local function is_all_idle(side)
  if not kinds.of(side).is_interval then
    return false
  end
  local classes = side:group "wait"
  return #classes == 1 and classes[1].name == "idle"
end

---@param arguments string[]
return function(arguments)
  local options, words, line = usage.parse(USAGE, arguments)
  if not options then
    return
  elseif words[1] == "-" and words[2] == "-" then
    errors.usage("bad-usage", "stdin can be only one of the two inputs", "save the other to a file")
  end
  local filter = query.settle(options, words)
  if options.format == "folded" or options.format == "pprof" then
    local message = ("-o names a %s file, which cannot hold a comparison"):format(options.format)
    errors.usage("bad-value", message, "end the name in .txt, .html or .json, or give --format")
  end
  local paths, are_far = far_stores.locate(options, line, 2)
  local range_before, range_after = store_commands.ranges_to_compare(paths, options, are_far)
  if range_before or range_after then
    filter.from, filter.to, options.times = nil, nil, false
  end
  local far = are_far and far_stores.bring(paths, { range_before, range_after }, options) or {}
  local all_before <close>, of_before = load_side(paths[1], range_before, options, far[1])
  local all_after <close>, of_after = load_side(paths[2], range_after, options, far[2])
  diff.check_alike(all_before, all_after)
  local before <close> = narrow(words[1], all_before, filter, options)
  local after <close> = narrow(words[2], all_after, filter, options)
  local view = {
    idle = options.idle or options.format == "json" or is_all_idle(before) or is_all_idle(after),
  }
  local busy_before <close> = waits.without_idle(before, view)
  local busy_after <close> = waits.without_idle(after, view)
  local are_runs = is_whole_run(of_before) and is_whole_run(of_after) and not options.times
  local compared = diff.compare(busy_before or before, busy_after or after, are_runs)
  local about = diff_summary.of(compared, {
    { path = words[1], manifest = of_before, shown = busy_before or before },
    { path = words[2], manifest = of_after, shown = busy_after or after },
  })
  about.filter, about.lacks_idle = profile.filter_of(after), (busy_before or busy_after) and true
  if options.by == "total" then
    compared:sort "total"
  end

  local result
  if options.format == "json" then
    local count = #compared.rows
    if (options.limit or 0) > 0 then
      count = math.min(options.limit, count)
    end
    about.functions = json.array(table.move(compared.rows, 1, count, 1, {}))
    result = json.encode(about, { pretty = true }) .. "\n"
  elseif options.format == "html" then
    result = diff_page.render(compared, about, options.by)
  else
    result = diff_table.format(compared, about, options)
  end
  destination.write(options.output, function(file)
    file:write(result)
  end)
end
