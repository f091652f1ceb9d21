-- How long to wait before a receiver is tried again.
local system = require "jitprof.system"
local units = require "jitprof.units"

local retry = {}

local LONGEST_BACKOFF = 30
local LONGEST_ASKED = 3600
local MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec"

---@param text string? such as "Sun, 06 Nov 1994 08:49:37 GMT"
---@return integer? nanoseconds since 1970
local function parse_date(text)
  local day, month, year, time = (text or ""):match "^%a+, (%d%d) (%u%l%l) (%d+) ([%d:]+) GMT"
  local place = month and MONTHS:find(month, 1, true)
  return place and units.parse_time(("%s-%02d-%sT%sZ"):format(year, (place + 2) // 3, day, time))
end

---The seconds that Retry-After asks for. A date is by the receiver's clock.
---@param headers table<string, string>
---@return number?
function retry.asked_delay(headers)
  local asked = headers["retry-after"] or ""
  local seconds, date = tonumber(asked:match "^(%d+)%s*$" or ""), parse_date(asked)
  if date then
    seconds = (date - (parse_date(headers.date) or system.realtime())) / 1e9
  end
  return seconds and math.min(seconds, LONGEST_ASKED)
end

---The wait doubles with each failure. It is partly random, so that nodes do not return together.
---@param failures integer in a row
---@param asked number?
---@return number seconds
function retry.delay(failures, asked)
  local backoff = math.min(2 ^ (failures - 1), LONGEST_BACKOFF)
  if asked and asked >= 1 then
    return asked + math.random()
  end
  return backoff * (1 + math.random()) / 2
end

return retry
