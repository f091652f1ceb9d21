-- Edits lines with libedit. Keys are awaited on the event loop, so tasks run on behind the prompt.
local handle = require "jitprof.base.handle"
local native = require "jitprof.native.editor"
local system = require "jitprof.system"

local editor = {}

local STDERR = 2
local BINDINGS = {
  ["^R"] = "ed-search-prev-history",
  ["^U"] = "vi-kill-line-prev",
  ["^W"] = "ed-delete-prev-word",
  ["\27[1~"] = "ed-move-to-beg",
  ["\27[7~"] = "ed-move-to-beg",
  ["\27[4~"] = "ed-move-to-end",
  ["\27[8~"] = "ed-move-to-end",
  ["\27[3~"] = "ed-delete-next-char",
  ["\27[1;5D"] = "ed-prev-word",
  ["\27[1;5C"] = "em-next-word",
}
local SETTINGS = {
  -- A node's terminfo may lack the user's terminal. Without these, long lines could not be edited.
  { "settc", "up", "\27[A" },
  { "settc", "ce", "\27[K" },
  { "settc", "cl", "\27[H\27[2J" },
  { "settc", "am", "yes" },
  { "settc", "xn", "yes" },
  -- Turn off Ctrl-Z and Ctrl-\, which would leave the user's shell in the editor's terminal mode.
  -- Ctrl-C stays a signal, so that it can interrupt a busy task.
  { "setty", "-d", "susp=", "quit=", "-susp", "-quit" },
}

---@param lines string[] the history
---@return jitprof.native.Editor
function editor.open(lines)
  local opened = native.open()
  for _, words in ipairs(SETTINGS) do
    opened:configure(words)
  end
  for key, action in pairs(BINDINGS) do
    opened:configure { "bind", key, action }
  end
  for _, line in ipairs(lines) do
    opened:remember(line)
  end
  return opened
end

---@param names string[]
local function list(names)
  local widest, parts = 0, {}
  for _, name in ipairs(names) do
    widest = math.max(widest, #name + 2)
  end
  local across = math.max((system.terminal_width(STDERR) or 80) // widest, 1)
  for index, name in ipairs(names) do
    local is_last = index % across == 0 or index == #names
    parts[index] = name .. (is_last and "\n" or (" "):rep(widest - #name))
  end
  io.stderr:write("\n" .. table.concat(parts))
end

---What Tab types. If that is nothing, it lists the choices.
---@param opened jitprof.native.Editor
---@param names string[]
---@param typed string
---@return string
local function complete(opened, names, typed)
  local common = names[1] or typed
  while names[1] and names[#names]:sub(1, #common) ~= common do
    common = common:sub(1, -2)
  end
  if common == typed and names[2] then
    list(names)
    opened:redraw()
  end
  return common:sub(#typed + 1)
end

---@param opened jitprof.native.Editor
---@param input jitprof.repl.Input
---@param prompt string
---@param completer fun(before: string): string[], string
---@return string? line nil for Ctrl-D
function editor.read(opened, input, prompt, completer)
  opened:start(prompt)
  local _ <close> = handle.on_close(function()
    opened:stop()
  end)
  local line, cursor = "", 0
  while line:sub(-1) ~= "\n" do
    local key, before = input:key(), line:sub(1, cursor)
    if not key or key == "\4" and line == "" then
      io.stderr:write "\n"
      return nil
    elseif key == "\t" then
      local addition = before:find "^ *$" and "  " or complete(opened, completer(before))
      for character in addition:gmatch "." do
        line, cursor = opened:press(character)
      end
    elseif BINDINGS[key] or not key:find "^\27%[.." then -- libedit would type an unknown key's tail
      line, cursor = opened:press(key)
    end
  end
  return line:sub(1, -2)
end

return editor
