--- Child processes. Arguments are a list, and no shell reads them.
local errors = require "jitprof.errors"
local exit = require "jitprof.process.exit"
local fs = require "jitprof.fs"
local native = require "jitprof.native.child"
local native_stream = require "jitprof.native.stream"
local stream = require "jitprof.task.stream"
local system = require "jitprof.system"
local task = require "jitprof.task"

local command = {}

local STANDARD = { "stdin", "stdout", "stderr" }

---@alias jitprof.Redirection "pipe"|"inherit"|"null"|jitprof.File

---@class jitprof.SpawnOptions
---@field env? table<string, string|false> Variables to set; false removes a variable.
---@field cwd? string
---@field stdin? jitprof.Redirection Default "inherit", as for the other two.
---@field stdout? jitprof.Redirection
---@field stderr? jitprof.Redirection
---@field paused? boolean Holds the child back, before its exec, until `release`.
---@field background? boolean Gives it the lowest CPU and I/O priority, and no core dump.
---@field memory_limit? integer The bytes that it may allocate.
---@field tied? boolean Kills it when jitprof ends, and its group when it ends or is closed.
---@field uninterrupted? boolean Shields it from the terminal's Ctrl-C. It may still prompt.
---@field inert? boolean Lets it only compute, read files and print, for a second of CPU time.
---@field substitute? string A file that only it and its children find at `substituted`.
---@field substituted? string

--- How a child ended: one of the two is set.
---@class jitprof.Exit
---@field code? integer
---@field signal? string Such as "KILL".

---@class jitprof.Child
---@field pid integer
---@field stdin jitprof.Stream Only where "pipe" was asked for, as for the other two.
---@field stdout jitprof.Stream
---@field stderr jitprof.Stream
---@field package name string
---@field package handle jitprof.native.Child
local Child = { __name = "Child" }
Child.__index = Child

--- Lets a paused child run its command. Raises if the exec fails.
function Child:release()
  local _, failure = self.handle:release()
  if failure then
    local cause = failure.message:gsub("^exec failed: ", "")
    errors.fail(failure.code, ("cannot run %s: %s"):format(self.name, cause))
  end
end

--- Returns how the child ended, or nil after `timeout`. Until then, /proc still shows the child.
---@param timeout? number
---@return jitprof.Exit?
function Child:wait(timeout)
  return exit.wait(self.pid, timeout, function()
    return self.handle:reap()
  end)
end

--- The CPU time of the child and of the children that it waited for, once `wait` has returned.
---@return number
function Child:cpu_seconds()
  return self.handle:cpu_seconds()
end

--- Sends a signal, such as "TERM", unless the child has been waited for.
---@param name string
function Child:signal(name)
  self.handle:signal(name)
end

--- Closes the pipes. The child keeps running, unless it is `tied`. A paused child never starts.
function Child:close()
  for _, name in ipairs(STANDARD) do
    local pipe = self[name] --[[@as jitprof.Stream?]]
    if pipe then
      pipe:close()
    end
  end
  if self.handle then
    self.handle:close()
  end
end
Child.__close = Child.close

---@param changes table<string, string|false>
---@return string[]
local function environment_with(changes)
  local variables, entries = system.environment(), {}
  for name, value in pairs(changes) do
    if type(name) ~= "string" or not name:find "^[^=]+$" then
      error(("'%s' cannot name an environment variable"):format(tostring(name)), 0)
    end
    variables[name] = value or nil
  end
  for name, value in pairs(variables) do
    table.insert(entries, name .. "=" .. value)
  end
  table.sort(entries)
  return entries
end

--- The file to give to the child, and whether it was opened for that alone.
---@param child jitprof.Child
---@param name string
---@param how? jitprof.Redirection
---@return jitprof.File?
---@return boolean?
local function redirect(child, name, how)
  if how == "pipe" then
    local label = ("the %s of %s"):format(name, child.name)
    local ours, theirs = native_stream.pipe(label, name == "stdin")
    child[name] = stream.new(ours, label)
    return theirs, true
  elseif how == "null" then
    return assert(fs.open("/dev/null", "r+")), true
  elseif type(how) == "userdata" then
    return how --[[@as jitprof.File]]
  elseif how ~= nil and how ~= "inherit" then
    error(('%s must be "pipe", "inherit", "null" or a File'):format(name), 0)
  end
end

--- The file that `spawn` would run for a program's name, with links resolved.
---@param program string
---@return string?
function command.find(program)
  local folders = program:find "/" and ":" or (os.getenv "PATH" or "/usr/bin:/bin") .. ":"
  for folder in folders:gmatch "([^:]*):" do
    local path = fs.realpath(folder == "" and program or folder .. "/" .. program)
    local status = path and fs.stat(path)
    if status and status.type == "file" and status.mode & tonumber("111", 8) ~= 0 then
      return path
    end
  end
end

--- Refuses the program of a command line that the user gave after `--`, unless it can be run.
---@private
---@param program string
function command.expect(program)
  if not command.find(program) then
    local message = ('there is no program "%s" to run'):format(program)
    errors.refuse("no-such-command", message, "check the command after --")
  end
end

--- Starts a command, which is looked for in PATH. Raises if it cannot be run.
---@param arguments (string|number)[]
---@param options? jitprof.SpawnOptions
---@return jitprof.Child
function command.spawn(arguments, options)
  if type(arguments) ~= "table" or arguments[1] == nil then
    error('a command is a list of words, such as { "ls", "-l" }', 2)
  end
  options = options or {}
  local words, files, temporary = {}, {}, {}
  for index = 1, #arguments do
    local word = arguments[index]
    words[index] = type(word) == "number" and tostring(word) or word or false
  end
  local child = setmetatable({ name = tostring(words[1]) }, Child)
  local ok, failure = errors.try(function()
    for index, name in ipairs(STANDARD) do
      local file, is_temporary = redirect(child, name, options[name])
      files[index], temporary[name] = file, is_temporary and file or nil
    end
    local environment = environment_with(options.env or {})
    child.handle =
      native.start(words, environment, options.cwd, files[1], files[2], files[3], options)
    child.pid = child.handle:pid()
    if not options.paused then
      child:release()
    end
  end)
  for _, file in pairs(temporary) do
    file:close()
  end
  if not ok then
    child:close()
    error(failure, 0)
  end
  return child
end

---@class jitprof.RunOptions: jitprof.SpawnOptions
---@field input? string What the command reads; by default nothing.
---@field timeout? number After it, the command is killed and "timeout" is raised.
---@field limit? integer Of each output, in bytes; default 256 MiB.

---@class jitprof.RunResult: jitprof.Exit
---@field stdout string
---@field stderr string

---@param child jitprof.Child
---@param options jitprof.RunOptions
---@return jitprof.RunResult
local function collect(child, options)
  local output = { stdout = "", stderr = "" }
  local function drain(name)
    if child[name] then
      local _ <close> = child[name] -- so that a child past the limit is not left blocked
      output[name] = child[name]:read_all(options.limit, math.huge)
    end
  end
  local _ <close> = child.stdin
    and task.spawn(function()
      local stdin <close> = child.stdin
      errors.attempt(stdin.write, stdin, options.input or "", math.huge) -- it need not read it all
    end)
  local stderr <close> = task.spawn(drain, "stderr")
  drain "stdout"
  stderr:wait()
  local ending = assert(child:wait())
  output.code, output.signal = ending.code, ending.signal
  return output
end

--- Runs a command to its end and returns how it ended and what it printed.
--- If the caller is cancelled first, the command is killed.
---@param arguments (string|number)[]
---@param options? jitprof.RunOptions
---@return jitprof.RunResult
function command.run(arguments, options)
  options = options or {}
  if options.paused then
    error("a paused command would never end: use command.spawn", 2)
  end
  local spawning = {}
  for name, value in pairs(options) do
    spawning[name] = value
  end
  spawning.stdin = options.input and "pipe" or options.stdin or "null"
  spawning.stdout, spawning.stderr = options.stdout or "pipe", options.stderr or "pipe"
  local child <close> = command.spawn(arguments, spawning)
  local ok, result =
    errors.try(task.with_timeout, options.timeout or math.huge, collect, child, options)
  if not ok then
    child:signal "KILL"
    pcall(task.shield, 2, child.wait, child)
    if errors.is(result, "timeout") then
      result.message = ("%s: %s"):format(child.name, result.message)
    end
    error(result, 0)
  end
  return result
end

return command
