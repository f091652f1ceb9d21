-- jitprof diff
local columns = require "jitprof.report.columns"
local destination = require "jitprof.report.destination"
local diff = require "jitprof.diff"
local diff_page = require "jitprof.report.diff_page"
local errors = require "jitprof.errors"
local inputs = require "jitprof.bundle.inputs"
local json = require "jitprof.json"
local kinds = require "jitprof.kinds"
local query = require "jitprof.report.query"
local text = require "jitprof.text"
local units = require "jitprof.units"
local usage = require "jitprof.cli.usage"

local TOP_ROWS = 30

local USAGE = {
  synopsis = "diff BEFORE AFTER [options]",
  summary = "Shows what got hotter or colder between two bundles or perf.data files.",
  least = 2,
  flags = {
    {
      name = "format",
      choices = { "top", "html", "json" },
      help = "the form of the result (default: by the name after -o, else top)",
    },
    {
      name = "by",
      default = "self",
      choices = { "self", "total" },
      help = "which time the table shows",
    },
    table.unpack(query.FLAGS),
  },
}

---@param path string
---@param filter jitprof.Filter
---@param times boolean
---@return jitprof.Profile
---@return table described
local function load(path, filter, times)
  local loaded, manifest =
    inputs.load(path, { lines = false, times = times, map = {}, jitdump = {}, nettrace = {} })
  if next(filter) then
    local whole <close> = loaded
    loaded = whole:filter(filter)
    if loaded.samples == 0 and whole.samples > 0 then
      errors.refuse("no-samples", path .. ": " .. query.describe_miss(whole, filter))
    end
  end
  local reasons = json.array()
  for _, reason in ipairs(type(manifest.reasons) == "table" and manifest.reasons or {}) do
    table.insert(reasons, tostring(type(reason) == "table" and reason.message))
  end
  local described = { path = path, samples = loaded.samples, seconds = loaded.seconds }
  described.reasons = reasons
  return loaded, described
end

---@param compared jitprof.Diff
---@param about table
---@param options table
---@return string
local function as_table(compared, about, options)
  local lines, rate_format =
    {}, (about.rate_unit == "cores" or about.rate_unit == "threads") and ".3f" or ".0f"
  for _, name in ipairs { "before", "after" } do
    local side = about[name]
    local line = "%-7s %d samples in %.1f s, %" .. rate_format .. " %s: %s"
    table.insert(
      lines,
      line:format(
        name .. ":",
        side.samples,
        side.seconds,
        side.rate,
        about.rate_unit,
        text.printable(side.path)
      )
    )
    for _, reason in ipairs(side.reasons) do
      table.insert(lines, "        degraded: " .. text.printable(reason))
    end
  end
  local rows = {
    { "before", "after", "points ", about.rate_unit .. " ", ("function (%s)"):format(options.by) },
  }
  local limit = options.limit or TOP_ROWS
  for _, row in ipairs(compared.rows) do
    local change = row[options.by]
    if change.before + change.after > 0 and (limit == 0 or #rows <= limit) then
      table.insert(rows, {
        units.percent(change.before),
        units.percent(change.after),
        ("%+.1f%s"):format(
          (change.after - change.before) * 100,
          change.share_is_noise and "~" or " "
        ),
        ("%+" .. rate_format .. "%s"):format(
          change.after_rate - change.before_rate,
          change.rate_is_noise and "~" or " "
        ),
        row.name,
      })
    end
  end
  return ("%s\n\n%s\n~ is within sampling noise.\n"):format(
    table.concat(lines, "\n"),
    columns.format(rows, { true, true, true, true })
  )
end

---@param arguments string[]
return function(arguments)
  local options, words = usage.parse(USAGE, arguments)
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
  local before <close>, of_before = load(words[1], filter, options.times)
  local after <close>, of_after = load(words[2], filter, options.times)
  local compared = diff.compare(before, after)
  compared:sort(options.by)
  of_before.rate, of_after.rate = compared.sides[1].rate, compared.sides[2].rate
  local about = {
    kind = after.kind,
    rate_unit = kinds.of(after).rate_unit,
    before = of_before,
    after = of_after,
  }

  local result
  if options.format == "json" then
    local count = (options.limit or 0) > 0 and math.min(options.limit, #compared.rows)
      or #compared.rows
    about.functions = json.array(table.move(compared.rows, 1, count, 1, {}))
    result = json.encode(about, { pretty = true }) .. "\n"
  elseif options.format == "html" then
    result = diff_page.render(compared, about, options.by)
  else
    result = as_table(compared, about, options)
  end
  destination.write(options.output, function(file)
    file:write(result)
  end)
end
