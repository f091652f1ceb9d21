-- Results go to stdout; messages and progress go to stderr.
local errors = require "jitprof.errors"
local handle = require "jitprof.base.handle"
local native = require "jitprof.native.console"
local native_text = require "jitprof.native.text"
local system = require "jitprof.system"
local task = require "jitprof.task"
local text = require "jitprof.text"

local console = {}

local STDIN, STDOUT, STDERR = 0, 1, 2
local EPIPE = 32
local LOG_INTERVAL = 5e9
local LONGEST_SILENCE = 7

local progress_is_shown = false
local progress_logged = nil
local silence_limit = 0
local progress_is_hidden = false
---@type fun(line: string)?
local progress_receiver = nil
---@type string?
local print_failure = nil

local function clear_progress()
  if progress_is_shown then
    io.stderr:write "\r\27[K"
    progress_is_shown = false
  end
end

---@param lines string
---@return string
local function printable_lines(lines)
  return (tostring(lines):gsub("[^\n]+", text.printable))
end

---@param message string
function console.say(message)
  clear_progress()
  io.stderr:write(printable_lines(message) .. "\n")
  native.limit_silence(silence_limit)
end

---Keeps one line up to date on a terminal, and writes one now and then to a log.
---@param line string
function console.progress(line)
  line = text.printable(line)
  if progress_receiver then
    progress_receiver(line)
    native.limit_silence(silence_limit)
  elseif progress_is_hidden and system.is_terminal(STDERR) then
    native.limit_silence(silence_limit)
  elseif system.is_terminal(STDERR) then
    local _, shown = native_text.fit(line, (system.terminal_width(STDERR) or 80) - 1)
    io.stderr:write("\r" .. shown .. "\27[K")
    progress_is_shown = true
    native.limit_silence(silence_limit)
  elseif task.now() - (progress_logged or -LOG_INTERVAL) >= LOG_INTERVAL then
    progress_logged = task.now()
    console.say(line)
  end
end

console.end_progress = clear_progress

---From now on, progress is shown elsewhere.
---@param receiver fun(line: string)
function console.divert_progress(receiver)
  progress_receiver = receiver
end

---Hides the progress line until the result is closed, while a live view draws on the terminal.
---@return table
function console.hide_progress()
  progress_is_hidden = true
  return handle.on_close(function()
    progress_is_hidden = false
  end)
end

---Writes to stderr now and then until the result is closed, since an idle debug pod gets deleted.
---@return table
function console.keep_alive()
  local function limit(seconds)
    silence_limit = seconds
    native.limit_silence(seconds)
  end
  limit(LONGEST_SILENCE)
  return handle.on_close(function()
    limit(0)
  end)
end

---Writes a result. The caller has made any foreign text in it printable. A failure is kept for
---`console.finish`, since raising it could cost a capture its last steps.
---@param result string
function console.print(result)
  clear_progress()
  local is_written, cause, number = io.stdout:write(result)
  if is_written then
    is_written, cause, number = io.stdout:flush()
  end
  if not is_written and number ~= EPIPE and not console.is_closed() then
    print_failure = print_failure or cause
  end
end

---Flushes stdout, and returns an error if a write failed. A reader that has left is no failure.
---@return jitprof.Error?
function console.finish()
  console.print "" -- flushes what a script wrote with `io.write`
  return print_failure and errors.new("output-failed", "cannot write to stdout: " .. print_failure)
end

---Whether an error says only that the reader of stdout has seen enough, as `head` does.
---@param problem any
---@return boolean
function console.has_lost_reader(problem)
  return errors.is(problem, "EPIPE") and native.has_no_reader(STDOUT)
end

---Whether the terminal or pipe behind stdout or stderr has been closed.
---@return boolean
function console.is_closed()
  return native.has_no_reader(STDOUT) or native.has_no_reader(STDERR)
end

---@return jitprof.File
function console.stdin()
  return native.duplicate(STDIN)
end

---@return jitprof.File
function console.stdout()
  return native.duplicate(STDOUT)
end

---@return jitprof.File
function console.stderr()
  return native.duplicate(STDERR)
end

return console
