-- Durations, sizes and times as people write them.
local units = {}

local SECONDS = { [""] = 1, ms = 0.001, s = 1, m = 60, min = 60, h = 3600, d = 86400 }
local BYTES = { [""] = 1, k = 1 << 10, m = 1 << 20, g = 1 << 30, t = 1 << 40 }
local LONGEST_DURATION = 366 * SECONDS.d
local LARGEST_SIZE = 1 << 50
local DAYS_BEFORE_1970 = 719469
local LATEST_TIME = 1 << 33 -- seconds, whose nanoseconds fit an integer

---@param text string
---@return number? amount
---@return string unit
local function split(text)
  local amount, unit = text:lower():match "^%s*(%d*%.?%d+)%s*(%a*)%s*$"
  return tonumber(amount), unit or ""
end

---A figure as manifests hold it, to six decimal places.
---@nodoc
---@param value number
---@return number
function units.rounded(value)
  return math.floor(value * 1e6 + 0.5) / 1e6
end

---The seconds in "45", "90s", "2m" or "6h"; nil for anything else, or for more than a year.
---@param text string
---@return number?
function units.parse_duration(text)
  local amount, unit = split(text)
  local seconds = amount and SECONDS[unit] and (amount + 0.0) * SECONDS[unit]
  if seconds and seconds <= LONGEST_DURATION then
    return math.tointeger(seconds) or seconds
  end
end

---The bytes in "4096", "64M", "256MB" or "1GiB"; nil for anything else. A "k" is 1024.
---@param text string
---@return integer?
function units.parse_size(text)
  local amount, unit = split(text)
  local scale = BYTES[unit:gsub("i?b$", "")]
  local bytes = amount and scale and (amount + 0.0) * scale
  if bytes and bytes <= LARGEST_SIZE then
    return math.floor(bytes)
  end
end

---A size such as "1.5 MiB".
---@param bytes number
---@return string
function units.format_size(bytes)
  local unit = "B"
  for _, larger in ipairs { "KiB", "MiB", "GiB", "TiB" } do
    if bytes >= 1024 then
      bytes, unit = bytes / 1024, larger
    end
  end
  return ("%.1f"):format(bytes):gsub("%.0$", "") .. " " .. unit
end

---A fraction as a percentage with one decimal, such as "74.8%".
---@param fraction number
---@return string
function units.percent(fraction)
  return ("%.1f%%"):format(fraction * 100)
end

---RFC 3339 in UTC with milliseconds, from nanoseconds since 1970.
---@param nanoseconds integer
---@return string
function units.format_time(nanoseconds)
  local date = os.date("!%Y-%m-%dT%H:%M:%S", nanoseconds // 1000000000)
  return ("%s.%03dZ"):format(date, nanoseconds // 1000000 % 1000)
end

---Nanoseconds since 1970, from RFC 3339 such as "2025-03-01T14:02:07.5Z"; nil for anything else.
---@param text string
---@return integer?
function units.parse_time(text)
  local date, rest = text:upper():match "^%s*(%d%d%d%d%-%d%d%-%d%d[T ]%d%d:%d%d:%d%d)(%S+)%s*$"
  local fraction, zone = (rest or ""):match "^%.(%d+)(.*)$"
  zone = zone or rest or ""
  local sign, zone_hours, zone_minutes =
    zone:gsub("^Z$", "+00:00"):match "^([+-])([01]%d):([0-5]%d)$"
  if not sign then
    return nil
  end
  local year, month, day, hour, minute, second = date:match "(%d+).(%d+).(%d+).(%d+).(%d+).(%d+)"
  -- In years that start with March, a leap day comes last.
  local years, months = year - (month + 0 <= 2 and 1 or 0), (month + 9) % 12
  local days = years * 365 + years // 4 - years // 100 + years // 400 + (153 * months + 2) // 5
  local seconds = (days + day - DAYS_BEFORE_1970) * 86400 + hour * 3600 + minute * 60 + second
  if
    seconds < 0
    or seconds > LATEST_TIME
    or os.date("!%Y-%m-%dT%H:%M:%S", seconds) ~= date:gsub(" ", "T")
  then
    return nil
  end
  seconds = seconds - (sign .. "60") * (zone_hours * 60 + zone_minutes)
  return seconds * 1000000000 + ((fraction or "") .. "000000000"):sub(1, 9)
end

return units
