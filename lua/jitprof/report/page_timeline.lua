-- What the page's timeline needs besides the samples: where its buckets begin, which times are
-- covered, and the counters.
local csv_cells = require "jitprof.base.csv_cells"
local json = require "jitprof.json"

local page_timeline = {}

local SECOND = 1000000000
local MOST_READINGS = 1500

---A store's range or a merge is read by the clock, and one capture by the time since its start.
---@param source jitprof.Origin
---@return integer? shift from the samples' times to the local time of day
---@return string? zone
local function clock_of(source)
  if not source.realtime_offset or not (source.manifest.range or source.manifest.inputs) then
    return nil
  end
  local start = (source.start + source.realtime_offset) // SECOND
  local sign, hours, minutes, zone = tostring(os.date("%z %Z", start)):match "(.)(%d%d)(%d%d) (.*)"
  local ahead = (tonumber(hours) * 60 + tonumber(minutes)) * 60 * SECOND // 1
  return source.realtime_offset + (sign == "-" and -ahead or ahead), zone
end

---The first bucket begins on a round second, minute or hour, so that ranges have round ends.
---@param source jitprof.Origin
---@return integer
function page_timeline.start(source)
  local first, last = source.finish, source.start
  for _, span in ipairs(source.spans) do
    if span[2] > span[1] then
      first, last = math.min(first, span[1]), math.max(last, span[2])
    end
  end
  local unit = SECOND
  while unit < 3600 * SECOND and 4 * 60 * unit <= last - first do
    unit = 60 * unit
  end
  return math.max(first - (first + (clock_of(source) or -source.start)) % unit, 0)
end

---Rows of counters.csv, thinned out. All but the RSS are running sums, and that keeps its peaks.
---@param csv string
---@param shift number seconds to add to their times
---@return table[]
local function read_counters(csv, shift)
  local readings, names = json.array(), nil
  local count = select(2, csv:gsub("\n", "")) - 1
  local stride, index, due, peak = count // MOST_READINGS + 1, 0, 0, nil
  for line in csv:gmatch "[^\r\n]+" do
    local given = csv_cells(line)
    if names then
      local cells = {}
      for column, name in ipairs(names) do
        cells[name] = tonumber(given[column] or "")
      end
      if cells.rss_bytes then
        peak = math.max(peak or 0, cells.rss_bytes)
      end
      -- Between two segments of a store is a row with only a time.
      if cells.elapsed_seconds and #given > 1 and (index >= due or index == count - 1) then
        table.insert(readings, {
          time = cells.elapsed_seconds + shift,
          cpu = cells.user_seconds and cells.user_seconds + (cells.system_seconds or 0),
          periods = cells.periods,
          throttled = cells.throttled_periods,
          rss = peak,
        })
        due, peak = index + stride, nil
      end
      index = index + 1
    end
    names = names or given
  end
  return readings
end

---All times are in seconds from the first bucket. `zero` is what the axis reads there.
---@param source jitprof.Origin
---@return {zero: number, zone: string?, spans: number[][], counters: table[]}
function page_timeline.describe(source)
  local start, spans = page_timeline.start(source), json.array()
  for _, span in ipairs(source.spans) do
    if span[2] > span[1] then
      table.insert(spans, { (span[1] - start) / SECOND, (span[2] - start) / SECOND })
    end
  end
  local shift, zone = clock_of(source)
  return {
    zero = (start + (shift or -source.start)) / SECOND,
    zone = zone,
    spans = spans,
    counters = read_counters(source.counters or "", (source.start - start) / SECOND),
  }
end

return page_timeline
