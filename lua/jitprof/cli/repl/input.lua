-- Reads stdin while the other tasks go on.
local errors = require "jitprof.errors"
local task = require "jitprof.task"
local terminal = require "jitprof.native.terminal"
local text = require "jitprof.native.text"

local input = {}

local LONGEST_LINE = 1 << 20
local ESCAPE_SECONDS = 0.1

---@class jitprof.repl.Input
---@field package doorbell jitprof.File?
---@field package unread string
local Input = {}
Input.__index = Input

---@return jitprof.repl.Input
function input.open()
  return setmetatable({ doorbell = terminal.doorbell(), unread = "" }, Input)
end

---@package
---@param timeout number?
---@return boolean more
function Input:fill(timeout)
  if not self.doorbell then
    task.sleep(0)
  elseif not task.wait_readable(self.doorbell, timeout) then
    return false
  end
  local bytes = terminal.read()
  self.unread = self.unread .. (bytes or "")
  return bytes ~= nil
end

---@package
---@param count integer
---@return string
function Input:take(count)
  local taken = self.unread:sub(1, count)
  self.unread = self.unread:sub(count + 1)
  return taken
end

---@return string? line nil at the end
function Input:line()
  while not self.unread:find("\n", 1, true) and self:fill() do
    if #self.unread > LONGEST_LINE then
      errors.fail("limit", "a line of input is longer than 1 MiB", "read data with jitprof.fs")
    end
  end
  local line = self:take(self.unread:find("\n", 1, true) or #self.unread)
  if line == "" then
    return nil
  end
  return (text.without_mark(line):gsub("\r?\n$", ""))
end

---The length of the key that `bytes` begin with, once all of it is there.
---@param bytes string
---@return integer?
local function key_length(bytes)
  if bytes:find "^\27" then
    local sequence = bytes:match "^\27%[[0-?]*[@-~]"
      or bytes:match "^\27O."
      or bytes:match "^\27[^[O]"
    return sequence and #sequence
  end
  if bytes ~= "" and utf8.len(bytes, 1, 1) then
    return utf8.offset(bytes, 2) - 1
  end
  return nil
end

---@return string? key a character or an escape sequence; nil at the end
function Input:key()
  while not key_length(self.unread) do
    if not self:fill(self.unread ~= "" and ESCAPE_SECONDS or nil) then
      return self.unread ~= "" and self:take(1) or nil
    end
  end
  return self:take(key_length(self.unread) or 1)
end

function Input:discard()
  self.unread = ""
end

function Input:close()
  local _ <close> = self.doorbell
end
Input.__close = Input.close

return input
