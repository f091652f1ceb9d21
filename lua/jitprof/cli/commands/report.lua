-- jitprof report
local commands = require "jitprof.diagnosis.commands"
local console = require "jitprof.base.console"
local destination = require "jitprof.report.destination"
local errors = require "jitprof.errors"
local far_stores = require "jitprof.remote.stores"
local fs = require "jitprof.fs"
local inputs = require "jitprof.bundle.inputs"
local ownership = require "jitprof.diagnosis.ownership"
local periods = require "jitprof.store.periods"
local profile = require "jitprof.profile"
local query = require "jitprof.report.query"
local store_commands = require "jitprof.store.commands"
local summary = require "jitprof.report.summary"
local system = require "jitprof.system"
local times = require "jitprof.store.times"
local usage = require "jitprof.cli.usage"
local writers = require "jitprof.report.writers"

local STDOUT = 1
local VIEW_FLAGS =
  { format = true, output = true, limit = true, by = true, callers = true, callees = true }

local VIEWS = { table.unpack(writers.VIEWS) }
table.insert(VIEWS, "period")

local USAGE = {
  synopsis = "report INPUT... [options]",
  summary = "Prints the profile in bundles, stores or perf.data files (- is stdin), merged.",
  least = 1,
  most = math.maxinteger - 1,
  flags = {
    {
      name = "format",
      choices = writers.FORMATS,
      help = "the output format (default: from the extension of -o, else top)",
    },
    { name = "by", choices = VIEWS, help = "what the table's rows are (default: self)" },
    { name = "callers", value = "FUNCTION", help = "show the tree of this function's callers" },
    { name = "callees", value = "FUNCTION", help = "show the tree of what this function calls" },
    ownership.FLAG,
    table.unpack(query.FLAGS),
  },
}
for _, group in ipairs { inputs.FLAGS, far_stores.FLAGS } do
  table.move(group, 1, #group, #USAGE.flags + 1, USAGE.flags)
end

---@param paths string[]
local function check_distinct(paths)
  local seen = {}
  for _, path in ipairs(paths) do
    local real = fs.realpath(path) or path
    if seen[real] then
      errors.usage("bad-usage", path .. " is named twice", "name each input once")
    end
    seen[real] = true
  end
end

---@param paths string[]
---@param options table
---@param range jitprof.Range? if they are stores
---@param are_far boolean
---@return jitprof.Profile
---@return boolean has_foreign whether a perf.data is among them
local function load_all(paths, options, range, are_far)
  if are_far then
    return far_stores.load(far_stores.bring(paths, { range }, options)[1], options), false
  elseif range then
    return store_commands.load(paths, range, options), false
  end
  local loaded, has_foreign = {}, false
  for index, path in ipairs(paths) do
    local each, manifest = inputs.load(path, options)
    loaded[index], has_foreign = each, has_foreign or manifest.source ~= nil
  end
  if #loaded == 1 then
    return loaded[1], has_foreign
  end
  local merged = profile.merge(loaded)
  for _, each in ipairs(loaded) do
    each:close()
  end
  return merged, has_foreign
end

---@param options table
local function check_view(options)
  local given
  if options.format == "tree" and options.by then
    given = "--format tree"
  end
  for _, flag in ipairs { "by", "callers", "callees" } do
    if options[flag] and not query.HAS_ROWS[options.format] then
      local message = ("--%s does not apply to the format %s"):format(flag, options.format)
      errors.usage("bad-usage", message, "leave it out; --focus and --ignore narrow any format")
    elseif options[flag] and given then
      local message = ("%s and --%s are different views"):format(given, flag)
      errors.usage("bad-usage", message, "give one; --focus and --thread narrow any view")
    elseif options[flag] then
      given = "--" .. flag
    end
  end
end

---The arguments that choose the samples, which a suggested report must repeat.
---@param line jitprof.CommandLine
---@param range jitprof.Range? of a store; it is written so that it means the same tomorrow
---@param lacks_route boolean? leaves out the flags that lead to other machines
---@return string[]
local function choice_of_samples(line, range, lacks_route)
  local words = {}
  for index, word in ipairs(line.words) do
    words[index] = commands.input(word)
  end
  for _, given in ipairs(line.given) do
    local is_time = given.name == "from" or given.name == "to"
    local is_left_out = range and is_time or lacks_route and far_stores.is_route(given)
    if not VIEW_FLAGS[given.name] and not is_left_out then
      table.move(given.written, 1, #given.written, #words + 1, words)
    end
  end
  for _, name in ipairs { "from", "to" } do
    if range and range[name] then
      table.move({ "--" .. name, times.exact(range[name]) }, 1, 2, #words + 1, words)
    end
  end
  return words
end

---@param paths string[] of stores
---@param range jitprof.Range
---@param options table
---@param line jitprof.CommandLine
---@param are_far boolean
local function list_periods(paths, range, options, line, are_far)
  local surveys = {}
  if are_far then
    surveys = far_stores.survey(paths[1], range, options, line)
  else
    for index, path in ipairs(paths) do
      surveys[index] = periods.survey(path, range, options.pod[1] and options.pod, options.limit)
    end
  end
  local way = { inputs = choice_of_samples(line, {}, true) }
  local listing = periods.format(surveys, way, options.limit)
  destination.write(options.output, function(file)
    file:write(listing)
  end)
end

---@param arguments string[]
return function(arguments)
  local options, words, line = usage.parse(USAGE, arguments)
  if not options then
    return
  end
  local filter = query.settle(options, words)
  if
    options.format == "pprof"
    and (options.output or "-") == "-"
    and system.is_terminal(STDOUT)
  then
    errors.usage(
      "bad-usage",
      "pprof's format is binary, and stdout is a terminal",
      "add -o profile.pb.gz"
    )
  end
  check_view(options)
  check_distinct(words)
  local paths, are_far = far_stores.locate(options, line, 1)
  local range = nil
  if are_far or store_commands.are_stores(paths) then
    range = times.range(options.from, options.to)
  end
  if store_commands.wants_periods(range, filter, options) then
    return list_periods(paths, assert(range), options, line, are_far)
  end
  options.times = options.times or options.format == "html"
  local whole <close>, has_foreign = load_all(paths, options, range, are_far)
  if range then
    filter.from, filter.to = nil, nil
    range = store_commands.range_of(profile.manifest_of(whole))
  end
  if options.app[1] and not ownership.assign(profile.stacks_of(whole), options.app) then
    errors.usage(
      "bad-value",
      "--app matches none of the sampled code",
      "give a part of a name from the table, such as com.shop, or of a jar's or a file's path"
    )
  end
  local part <close> = next(filter) and whole:filter(filter) or nil
  local shown = part or whole
  local advice = query.advise(whole, shown, filter, options)
  -- The folded format cannot hold findings, so they go to stderr.
  if options.format == "folded" and (has_foreign or range or #words > 1) then
    console.say(summary.findings(profile.manifest_of(whole)))
  end
  destination.write(options.output, function(file)
    shown:write(file, options.format, {
      way = { inputs = choice_of_samples(line, range), line = far_stores.way_back(options, line) },
      limit = options.limit,
      by = options.by,
      idle = options.idle,
      callers = options.callers,
      callees = options.callees,
    })
  end)
  if advice then
    console.say(advice)
  end
end
