--- Runs a command that may hang or print without end, and leaves none of its processes behind.
local command = require "jitprof.command"
local lines = require "jitprof.base.lines"
local task = require "jitprof.task"

local supervise = {}

local DRAIN_SECONDS = 2
local SENT_BY_OTHERS = { KILL = true, TERM = true, INT = true, HUP = true }

---@class jitprof.bolt.Ending: jitprof.Exit
---@field cpu_seconds number

---@param pipe jitprof.Stream
---@param on_line fun(line: string)
local function read_lines(pipe, on_line)
  lines.follow(pipe, function(line)
    on_line((line:gsub("\n$", "")))
  end)
end

--- Runs a command and passes on each line that it prints. Returns nil if `seconds` ran out.
---@param words string[]
---@param options jitprof.SpawnOptions
---@param seconds number
---@param on_line fun(line: string)
---@param spawn? fun(words: string[], options: jitprof.SpawnOptions): jitprof.Child
---@return jitprof.bolt.Ending?
function supervise.run(words, options, seconds, on_line, spawn)
  local child <close> = (spawn or command.spawn)(words, {
    background = options.background,
    inert = options.inert,
    memory_limit = options.memory_limit,
    tied = true,
    stdin = "null",
    stdout = options.stdout or "pipe",
    stderr = "pipe",
  })
  local stdout <close> = child.stdout and task.spawn(read_lines, child.stdout, on_line)
  local stderr <close> = task.spawn(read_lines, child.stderr, on_line)
  local exit = child:wait(math.max(seconds, 0))
  if not exit then
    return nil
  end
  for _, reader in ipairs { stderr, stdout } do
    reader:wait(DRAIN_SECONDS)
  end
  return { code = exit.code, signal = exit.signal, cpu_seconds = child:cpu_seconds() }
end

--- Whether something else ended a command, as the kernel does when memory runs out.
---@param ending jitprof.Exit
---@return boolean
function supervise.was_stopped(ending)
  return SENT_BY_OTHERS[ending.signal] == true
end

--- How a command ended, such as "exited with status 1".
---@param ending jitprof.Exit
---@return string
function supervise.describe(ending)
  if ending.signal then
    return "was killed by SIG" .. ending.signal
  end
  return ("exited with status %d"):format(ending.code)
end

--- A line of a command's output, made short and safe to show in a message.
---@param line string
---@return string
function supervise.excerpt(line)
  return (line:sub(1, 400):gsub("%c", " "))
end

return supervise
