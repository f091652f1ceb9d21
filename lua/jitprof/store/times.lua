-- Times in a store, as people type and read them. They are local unless they name a zone.
local errors = require "jitprof.errors"
local system = require "jitprof.system"
local units = require "jitprof.units"

local times = {}

local SECOND = 1000000000
local DAY = 86400 * SECOND
local FORMS = 'write 03:00, "2025-03-01 03:00" or 10m for ten minutes ago; Z or +02:00 names a zone'

---Nanoseconds since 1970. An end that is absent is the store's own.
---@class jitprof.Range
---@field from integer?
---@field to integer? the first moment that is left out

---@param format string
---@param time integer
---@return string
local function date(format, time)
  return os.date(format, time // SECOND) --[[@as string]]
end

---@param day string such as "2025-03-01"
---@param clock string such as "03:00:00.5"
---@param zone string such as "+02:00"; empty for the local one
---@return integer?
local function moment(day, clock, zone)
  local time = units.parse_time(("%sT%s%s"):format(day, clock, zone == "" and "Z" or zone))
  if not time or zone ~= "" then
    return time
  end
  local fields = os.date("!*t", time // SECOND) --[[@as osdateparam]]
  fields.isdst = nil
  return os.time(fields) * SECOND + time % SECOND
end

---@param text string in upper case
---@return string? clock
---@return string zone
local function split_clock(text)
  local hour, minute, second, zone = text:match "^(%d%d?):(%d%d)([:.%d]*)%s*(%S*)$"
  if not hour then
    return nil, ""
  end
  zone = zone:gsub("^UTC$", "Z"):gsub("^([+-]%d%d)(%d%d)$", "%1:%2"):gsub("^[+-]%d%d$", "%0:00")
  -- Reports print the local zone's name, so it may be pasted back.
  if zone == date("%Z", system.realtime()):upper() then
    zone = ""
  end
  return ("%02d:%s%s"):format(hour, minute, second == "" and ":00" or second), zone
end

---The first moment after `after` that has this time of day. Without `after`, the latest so far.
---@param clock string
---@param zone string
---@param now integer
---@param after integer?
---@return integer?
local function nearest(clock, zone, now, after)
  local found = nil
  for days = -2, 2 do
    local time = moment(date("!%Y-%m-%d", (after or now) + days * DAY), clock, zone)
    if time and after and time > after then
      return time
    elseif time and time <= now then
      found = time
    end
  end
  return found
end

---@param flag string
---@param text string
---@param now integer
---@param after integer? the start of the range, if this is its end
---@return integer
---@return boolean is_time_of_day
local function parse(flag, text, now, after)
  local word = text:upper():match "^%s*(.-)%s*$"
  local sign, amount = word:gsub("%s+AGO$", ""):match "^([+-]?)(.*%a)$"
  local seconds = amount and units.parse_duration(amount)
  local day, rest = word:match "^(%d%d%d%d%-%d%d%-%d%d)[T%s]*(.*)$"
  local clock, zone = split_clock(rest == "" and "00:00" or rest or word)
  local time = nil
  if word == "NOW" then
    time = now
  elseif seconds and sign == "+" then
    time = after and after + math.floor(seconds * SECOND)
  elseif seconds then
    time = now - math.floor(seconds * SECOND)
  elseif clock and day then
    time = moment(day, clock, zone)
  elseif clock then
    time = nearest(clock, zone, now, after)
  end
  if not time then
    errors.usage("bad-value", ('%s takes a time, not "%s"'):format(flag, text), FORMS)
  end
  ---@cast time -?
  return math.max(time, 0), clock ~= nil and not day
end

---@param from string?
---@param to string?
---@param prefix string? of the flags' names, for messages
---@param now integer?
---@return jitprof.Range
function times.range(from, to, prefix, now)
  prefix, now = prefix or "--", now or system.realtime() // 1000000 * 1000000
  local range, from_is_clock, to_is_clock = {}, false, false
  if from then
    range.from, from_is_clock = parse(prefix .. "from", from, now)
  end
  if to then
    range.to, to_is_clock = parse(prefix .. "to", to, now, range.from)
  end
  if range.from and range.to then
    -- 23:55 to 00:05 passes midnight, but 03:05 to 03:00 is a slip.
    local is_slip = to_is_clock
      and (from_is_clock or range.to > now)
      and range.to - range.from > DAY - DAY // 8
    if is_slip or range.to <= range.from then
      local message = ("%sfrom (%s) is not before %sto (%s)"):format(prefix, from, prefix, to)
      errors.usage("bad-value", message, "swap them, or give both with their dates")
    end
  end
  return range
end

---A word for --from or --to that means this moment on any day and in any zone.
---@param time integer
---@return string
function times.exact(time)
  local fraction = (".%09d"):format(time % SECOND):gsub("%.?0*$", "")
  local zone = date("%z", time):gsub("%d%d$", ":%0"):gsub("^%+00:00$", "Z")
  return date("%Y-%m-%dT%H:%M:%S", time) .. fraction .. zone
end

---Such as "2025-03-01 03:00:00 CET".
---@param time integer
---@return string
function times.describe(time)
  return date("%Y-%m-%d %H:%M:%S %Z", time)
end

---Such as "2025-03-01 03:00:00 to 03:05:00 CET".
---@param from integer
---@param to integer
---@return string
function times.describe_span(from, to)
  if date("%F %Z", from) ~= date("%F %Z", to) then
    return times.describe(from) .. " to " .. times.describe(to)
  end
  return date("%Y-%m-%d %H:%M:%S to ", from) .. date("%H:%M:%S %Z", to)
end

---Such as "4.2 s", "12 min" or "3.5 h".
---@param length number nanoseconds
---@return string
function times.describe_length(length)
  local seconds = length / SECOND
  if seconds < 120 then
    return ("%.1f s"):format(seconds)
  elseif seconds < 7200 then
    return ("%.0f min"):format(seconds / 60)
  end
  return ("%.1f h"):format(seconds / 3600)
end

return times
