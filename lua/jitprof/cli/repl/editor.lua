-- Edits one line. It needs only CR, "erase to the end" and "cursor right", so no terminfo, and it
-- waits for keys on the event loop, so tasks run on behind the prompt.
local system = require "jitprof.system"
local terminal = require "jitprof.native.terminal"

local editor = {}

local STDERR = 2
local LAST_CHARACTER = utf8.charpattern .. "$"
local FIRST_CHARACTER = "^" .. utf8.charpattern

---@class jitprof.repl.Line
---@field before string the text left of the cursor
---@field after string
---@field killed string
---@field history string[]
---@field place integer in the history
---@field draft string what was typed before going back in it
---@field sought string? what Ctrl-R looks for
---@field complete fun(before: string): string[], string

---@return integer
local function screen_width()
  local width = system.terminal_width(STDERR) or 0
  return width > 10 and width or 80
end

---East Asian scripts and emoji take two cells, and combining accents none.
---@param code integer
---@return integer
local function cells(code)
  local is_wide = code >= 0x2E80 and code <= 0xD7A3
    or code >= 0xFF01 and code <= 0xFF60
    or code >= 0x1F300 and code <= 0x3FFFD
  return is_wide and 2 or code >= 0x300 and code <= 0x36F and 0 or 1
end

---As many of the characters as fit in `room`, from the start or from the end.
---@param characters string
---@param room integer
---@param from_end boolean?
---@return string
---@return integer width
local function fit(characters, room, from_end)
  local codes, kept, width = {}, "", 0
  for _, code in utf8.codes(characters) do
    table.insert(codes, code)
  end
  for index = 1, #codes do
    local code = codes[from_end and #codes + 1 - index or index]
    if width + cells(code) > room then
      break
    end
    kept = from_end and utf8.char(code) .. kept or kept .. utf8.char(code)
    width = width + cells(code)
  end
  return kept, width
end

---A line that is too long scrolls sideways.
---@param prompt string
---@param line jitprof.repl.Line
local function draw(prompt, line)
  local room = screen_width() - #prompt - 1
  local left, width = fit(line.before, room, true)
  local right = fit(line.after, room - width)
  local back = right ~= "" and ("\r\27[%dC"):format(#prompt + width) or ""
  io.stderr:write("\r" .. prompt .. left .. right .. "\27[K" .. back)
end

---@param pattern string
---@param kills boolean?
---@return fun(line: jitprof.repl.Line)
local function backward(pattern, kills)
  return function(line)
    local part = line.before:match(pattern) or ""
    line.before = line.before:sub(1, #line.before - #part)
    if kills then
      line.killed = pattern ~= LAST_CHARACTER and part or line.killed
    else
      line.after = part .. line.after
    end
  end
end

---@param pattern string
---@param kills boolean?
---@return fun(line: jitprof.repl.Line)
local function forward(pattern, kills)
  return function(line)
    local part = line.after:match(pattern) or ""
    line.after = line.after:sub(#part + 1)
    if kills then
      line.killed = pattern ~= FIRST_CHARACTER and part or line.killed
    else
      line.before = line.before .. part
    end
  end
end

---@param line jitprof.repl.Line
---@param place integer
local function recall(line, place)
  if place >= 1 and place <= #line.history + 1 then
    line.draft = line.place > #line.history and line.before .. line.after or line.draft
    line.place, line.before, line.after = place, line.history[place] or line.draft, ""
  end
end

---@param line jitprof.repl.Line
local function search(line)
  line.sought = line.sought or line.before .. line.after
  for place = line.place - 1, 1, -1 do
    if line.history[place]:find(line.sought, 1, true) then
      return recall(line, place)
    end
  end
end

---@param names string[]
local function list(names)
  local widest, parts = 0, {}
  for _, name in ipairs(names) do
    widest = math.max(widest, #name + 2)
  end
  local across = math.max(screen_width() // widest, 1)
  for index, name in ipairs(names) do
    local is_last = index % across == 0 or index == #names
    parts[index] = name .. (is_last and "\n" or (" "):rep(widest - #name))
  end
  io.stderr:write("\n" .. table.concat(parts))
end

---@param line jitprof.repl.Line
local function complete(line)
  local names, typed = line.complete(line.before)
  local common = names[1] or typed
  while names[1] and names[#names]:sub(1, #common) ~= common do
    common = common:sub(1, -2)
  end
  line.before = line.before .. common:sub(#typed + 1)
  if common == typed and names[2] then
    list(names)
  end
end

---@type table<string, fun(line: jitprof.repl.Line)>
local ACTIONS = {}
for keys, action in pairs {
  ["\1 \27[H \27OH \27[1~ \27[7~"] = backward ".*",
  ["\5 \27[F \27OF \27[4~ \27[8~"] = forward ".*",
  ["\2 \27[D \27OD"] = backward(LAST_CHARACTER),
  ["\6 \27[C \27OC"] = forward(FIRST_CHARACTER),
  ["\27b \27[1;5D"] = backward "[%w_]*[^%w_]*$",
  ["\27f \27[1;5C"] = forward "^[^%w_]*[%w_]*",
  ["\8 \127"] = backward(LAST_CHARACTER, true),
  ["\4 \27[3~"] = forward(FIRST_CHARACTER, true),
  ["\23"] = backward("%S*%s*$", true),
  ["\21"] = backward(".*", true),
  ["\11"] = forward(".*", true),
  ["\18"] = search,
  ["\t"] = complete,
  ["\25"] = function(line)
    line.before = line.before .. line.killed
  end,
  ["\16 \27[A \27OA"] = function(line)
    recall(line, line.place - 1)
  end,
  ["\14 \27[B \27OB"] = function(line)
    recall(line, line.place + 1)
  end,
  ["\12"] = function()
    io.stderr:write "\27[H\27[2J"
  end,
} do
  for key in keys:gmatch "[^ ]+" do
    ACTIONS[key] = action
  end
end

---@param input jitprof.repl.Input
---@param prompt string
---@param history string[]
---@param completer fun(before: string): string[], string
---@return string? line nil for Ctrl-D
function editor.read(input, prompt, history, completer)
  local _ <close> = terminal.key_mode()
  local line = { before = "", after = "", killed = "", draft = "", complete = completer }
  line.history, line.place = history, #history + 1
  while true do
    if not input:has_more() then
      draw(prompt, line)
    end
    local key, whole = input:key(), line.before .. line.after
    if not key or key == "\4" and whole == "" then
      io.stderr:write "\n"
      return nil
    elseif key == "\n" or key == "\r" then
      io.stderr:write("\r" .. prompt .. whole .. "\27[K\n")
      return whole
    elseif key == "\t" and line.before:find "^ *$" then
      line.before = line.before .. "  "
    elseif ACTIONS[key] then
      ACTIONS[key](line)
    elseif utf8.len(key) and not key:find "%c" then
      line.before = line.before .. key
    end
    line.sought = key == "\18" and line.sought or nil
  end
end

return editor
