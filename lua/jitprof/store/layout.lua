-- What the files in a store are called. A name says when its bundle was taken, how busy it is and
-- which store wrote it, so there is no index that a crash could leave out of date.
local fs = require "jitprof.fs"
local units = require "jitprof.units"

local layout = {}

local HOUR_FOLDER = "^%d%d%d%d%-%d%d%-%d%dT%d%dZ$"
local STAMP = "^(%d%d)(%d%d)(%d%d%.%d%d%d)Z%-"
local ENTRY = STAMP .. "(%d+%.%d%d%d)s%-(%d+%.%d%d)cores%-(%x+)%-?(%l*)%.zip$"
local WORKSHOP = "^in%-progress%-(%x%x%x%x%x%x%x%x)$"
local JOURNAL_HEADER = 256 -- bytes, at most
local KINDS = { [""] = "segment", detail = "detail", damaged = "damaged" }

---A "detail" is a closer look at time that segments cover too. What is "damaged" is the remains
---of a capture that could not be sealed.
---@alias jitprof.StoredKind "segment"|"detail"|"damaged"

---@class jitprof.Stored
---@field path string
---@field kind jitprof.StoredKind
---@field start integer nanoseconds since 1970
---@field finish integer
---@field cores number sampled, on average

---The folder for a store's captures in progress. It also marks the store, and holds its id.
---@param path string
---@param id string
---@return string
function layout.workshop(path, id)
  return ("%s/in-progress-%s"):format(path, id)
end

---@param path string
---@return string[] ids of the stores in this folder
---@return string[] hours the names of their folders, oldest first
function layout.survey(path)
  local ids, hours = {}, {}
  for _, name in ipairs(fs.list(path) or {}) do
    if name:find(WORKSHOP) then
      table.insert(ids, name:match(WORKSHOP))
    elseif name:find(HOUR_FOLDER) then
      table.insert(hours, name)
    end
  end
  return ids, hours
end

---@param time integer
---@return string
local function hour_of(time)
  return os.date("!%Y-%m-%dT%HZ", time // 1000000000) --[[@as string]]
end

---@param path string of the store
---@param id string
---@param stored {kind: jitprof.StoredKind, start: integer, finish: integer, cores: number}
---@return string
function layout.path_of(path, id, stored)
  return ("%s/%s/%s-%.3fs-%.2fcores-%s%s.zip"):format(
    path,
    hour_of(stored.start),
    units.format_time(stored.start):sub(12):gsub(":", ""),
    (stored.finish - stored.start) / 1e9,
    stored.cores,
    id,
    stored.kind == "segment" and "" or "-" .. stored.kind
  )
end

---@param path string
---@param hour string
---@param ids string[] none for any
---@return jitprof.Stored[] oldest first
function layout.in_hour(path, hour, ids)
  local found, is_wanted = {}, {}
  for _, id in ipairs(ids) do
    is_wanted[id] = true
  end
  local began = units.parse_time(hour:sub(1, -2) .. ":00:00Z")
  for _, name in ipairs(began and fs.list(path .. "/" .. hour) or {}) do
    local _, minute, second, length, cores, id, ending = name:match(ENTRY)
    if KINDS[ending] and (is_wanted[id] or not ids[1]) and #length < 14 then
      local start = began + math.floor((minute * 60 + second) * 1000 + 0.5) * 1000000
      table.insert(found, {
        path = ("%s/%s/%s"):format(path, hour, name),
        kind = KINDS[ending],
        start = start,
        finish = start + math.floor(length * 1000 + 0.5) * 1000000,
        cores = tonumber(cores),
      })
    end
  end
  return found
end

---@param path string
---@return boolean
function layout.is_store(path)
  local ids, hours = layout.survey(path)
  -- Some ways of copying leave out an empty folder.
  return ids[1] ~= nil or hours[1] ~= nil and layout.in_hour(path, hours[#hours], ids)[1] ~= nil
end

---The sealed bundles that overlap a range. Only the folders of its hours are listed, and the one
---before them, whose last segment may reach into it.
---@param path string
---@param range jitprof.Range
---@return jitprof.Stored[] oldest first
function layout.sealed(path, range)
  local ids, hours = layout.survey(path)
  local from, to, found = range.from or 0, range.to or math.maxinteger, {}
  local first, last = hour_of(from), hour_of(to)
  for index, hour in ipairs(hours) do
    if hour <= last and (hours[index + 1] or first) >= first then
      for _, stored in ipairs(layout.in_hour(path, hour, ids)) do
        if stored.start < to and stored.finish > from then
          table.insert(found, stored)
        end
      end
    end
  end
  return found
end

---A new name in the workshop.
---@param kind jitprof.StoredKind
---@param time integer
---@return string
function layout.capture_name(kind, time)
  return ("%d.%s"):format(time, kind)
end

---@class jitprof.InProgress
---@field path string
---@field kind "segment"|"detail"|"spent" what is spent is being removed
---@field made integer no sample of it is earlier

---@param path string
---@return jitprof.InProgress?
function layout.capture_at(path)
  local time, kind = path:match "/(%d+)%.(%l+)$"
  local made = time and math.tointeger(tonumber(time))
  if made and (kind == "segment" or kind == "detail" or kind == "spent") then
    return { path = path, kind = kind, made = made }
  end
end

---@param path string of the store
---@return jitprof.InProgress[] oldest first
function layout.in_progress(path)
  local found = {}
  for _, id in ipairs((layout.survey(path))) do
    local workshop = layout.workshop(path, id)
    for _, name in ipairs(fs.list(workshop) or {}) do
      found[#found + 1] = layout.capture_at(workshop .. "/" .. name)
    end
  end
  return found
end

---Whether the recorder has written to a capture. The next segment is set up before its turn.
---@param path string of an unsealed folder
---@return boolean
function layout.has_begun(path)
  local journal, usage = fs.stat(path .. "/perf.data"), fs.stat(path .. "/unsealed/usage.csv")
  return journal ~= nil and journal.size > JOURNAL_HEADER or usage ~= nil and usage.size > 0
end

---What a sealed bundle's name says, by its manifest.
---@param manifest table
---@return {start: integer, finish: integer, cores: number}? nil if it never sampled
function layout.measure(manifest)
  local time = manifest.time
  local start = type(time) == "table" and type(time.start) == "string" and time.start
  if not start then
    return nil
  end
  local began, ended = assert(units.parse_time(start)), assert(units.parse_time(time["end"]))
  if ended <= began then
    return nil
  end
  local weight = 0
  if manifest.event == "cpu-clock" and type(manifest.frequency) == "number" then
    weight = manifest.samples.count * 1e9 / manifest.frequency
  end
  return { start = began, finish = ended, cores = weight / (ended - began) }
end

return layout
