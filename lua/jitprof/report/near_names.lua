-- Suggests what was meant by a name that matches little or nothing in a profile.
local spelling = require "jitprof.base.spelling"
local text = require "jitprof.text"
local units = require "jitprof.units"

local near_names = {}

local LITTLE = 0.02
local SUGGESTED = 5

---@param name string
---@return string[] parts in lower case, without parameters or a line
local function parts_of(name)
  local parts = {}
  for part in name:lower():gsub(":%d+$", ""):gsub("%b()", ""):gmatch "[^.:/*?]+" do
    table.insert(parts, part)
  end
  return parts
end

---@param word string
---@param name string
---@return boolean
local function is_misspelt(word, name)
  -- The lengths rule out most names, and cost far less.
  return math.abs(#word - #name) <= 2 and spelling.suggest(word, { name }) ~= nil
end

---@param wanted string[]
---@param parts string[]
---@return integer? 1 is nearest
local function nearness(wanted, parts)
  local word = table.concat(wanted, ".")
  if #wanted == 0 or #parts == 0 then
    return nil
  elseif table.concat(parts, "."):find(word, 1, true) then
    return 1
  elseif is_misspelt(word, table.concat(parts, ".", math.max(#parts - #wanted + 1, 1))) then
    return 2
  elseif parts[#parts] == wanted[#wanted] then
    return 3
  end
end

---@param word string
---@param rows {name: string, share: number}[] heaviest first
---@param farthest integer
---@return {name: string, share: number}[] nearest all of one nearness
local function nearest(word, rows, farthest)
  local wanted, found = parts_of(word), { {}, {}, {} }
  for _, row in ipairs(rows) do
    local rank = nearness(wanted, parts_of(row.name))
    if rank and rank <= farthest then
      table.insert(found[rank], row)
      farthest = rank
    end
  end
  return found[farthest]
end

---@param sentence string
---@param rows {name: string, share: number}[]
---@return string
local function list(sentence, rows)
  local lines = { text.printable(sentence) }
  for index = 1, math.min(#rows, SUGGESTED) do
    local row = rows[index]
    table.insert(lines, ("%7s  %s"):format(units.percent(row.share), text.printable(row.name)))
  end
  return table.concat(lines, "\n")
end

---@param profile jitprof.Profile
---@param filter jitprof.Filter
---@return number
local function share_of(profile, filter)
  local part <close> = profile:filter(filter)
  return part.weight / math.max(profile.weight, 1)
end

---@param flag string
---@param word string
---@param share number that it matches
---@param rows {name: string, share: number}[] all that it could have named, heaviest first
---@return string?
local function advise(flag, word, share, rows)
  local start = ('--%s "%s" matches '):format(flag, word)
  if share > 0 then
    local heavier = {}
    for _, row in ipairs(rows) do
      if row.share >= math.max(LITTLE, 2 * share) then
        table.insert(heavier, row)
      end
    end
    local near = nearest(word, heavier, 2)
    local sentence = ("%sonly %s. Near names with more samples:"):format(
      start,
      units.percent(share)
    )
    return near[1] and list(sentence, near)
  end
  local near = nearest(flag == "thread" and word:gsub("%d+$", "") or word, rows, 3)
  if near[1] then
    return list(start .. "nothing. Near names:", near)
  elseif flag == "thread" then
    return list(start .. "nothing. The busiest are:", rows)
  end
  return text.printable(start .. "nothing. To match part of a name, write '*part*'.")
end

---@param profile jitprof.Profile
---@return {name: string, share: number}[]
local function functions_of(profile)
  local rows = {}
  for index, row in ipairs(profile:find "*") do
    rows[index] = { name = row.name, share = row.total }
  end
  return rows
end

---Advice on each name in the flags that matches nothing, or far less than a name like it.
---@param profile jitprof.Profile before any filter
---@param options table the values of the flags
---@return string[] paragraphs which are printable
function near_names.advice(profile, options)
  local paragraphs = {}
  for _, flag in ipairs { "thread", "focus", "ignore", "callers", "callees" } do
    local words = options[flag]
    for _, word in ipairs(type(words) == "table" and words or { words }) do
      local share = share_of(profile, { [flag == "thread" and "thread" or "focus"] = word })
      -- A small share is suspicious, except for --thread: one thread of many is expected to be
      -- small.
      if profile.weight > 0 and (share == 0 or share < LITTLE and flag ~= "thread") then
        local rows = flag == "thread" and profile:group "pool" or functions_of(profile)
        table.insert(paragraphs, (advise(flag, tostring(word), share, rows)))
      end
    end
  end
  return paragraphs
end

return near_names
