-- jitprof repl
local completion = require "jitprof.cli.repl.completion"
local console = require "jitprof.base.console"
local display = require "jitprof.cli.repl.display"
local editor = require "jitprof.cli.repl.editor"
local errors = require "jitprof.errors"
local history = require "jitprof.cli.repl.history"
local input = require "jitprof.cli.repl.input"
local jp = require "jitprof"
local naming_flags = require "jitprof.target.naming_flags"
local shell = require "jitprof.cli.repl.shell"
local system = require "jitprof.system"
local target = require "jitprof.target"
local usage = require "jitprof.cli.usage"

local USAGE = {
  synopsis = "repl [TARGET]",
  summary = "A Lua prompt with jitprof's API loaded. The TARGET is the global `target`.",
  least = 0,
  flags = naming_flags,
}
local STDIN, STDERR = 0, 2
local MOST_ROWS = 40

---@param opened jitprof.repl.Shell
---@param source jitprof.repl.Input
---@param is_interactive boolean
---@return fun(prompt: string): string?
---@return jitprof.native.Editor? editing to be closed
local function line_reader(opened, source, is_interactive)
  if not is_interactive or not system.is_terminal(STDERR) or os.getenv "TERM" == "dumb" then
    return function(prompt)
      io.stderr:write(is_interactive and prompt or "")
      return source:line()
    end
  end
  local typed = history.load()
  local editing = editor.open(typed.lines)
  return function(prompt)
    local line = editor.read(editing, source, prompt, function(before)
      return completion.candidates(opened.globals, before)
    end)
    if line and typed:add(line) then
      editing:remember(line)
    end
    return line
  end,
    editing
end

---Reads lines until they are whole Lua.
---@param opened jitprof.repl.Shell
---@param read_line fun(prompt: string): string?
---@return function? chunk nil at the end of the input
local function read_chunk(opened, read_line)
  local code = read_line "> "
  if not code or (code == "exit" or code == "quit") and opened.globals[code] == nil then
    return nil
  end
  if code == "help" then
    code = "help()"
  end
  while true do
    local chunk, problem, is_unfinished = opened:compile(code, "input")
    if chunk then
      -- Make a local variable global, since it would be gone by the next line.
      local global = code:match "^%s*local%s+(.*)"
      return global and load(global, "=input", "t", opened.globals) or chunk
    end
    local more = is_unfinished and read_line ">> "
    if not more then
      errors.usage("bad-usage", tostring(problem))
    end
    code = code .. "\n" .. more
  end
end

---@param opened jitprof.repl.Shell
---@param read_line fun(prompt: string): string?
---@param most_rows integer?
---@return boolean goes_on
local function read_and_run(opened, read_line, most_rows)
  local chunk = read_chunk(opened, read_line)
  if not chunk then
    return false
  end
  local results = table.pack(chunk())
  if results.n > 0 then
    opened.globals._ = results[1]
  end
  for index = 1, results.n do
    console.print(display.format(results[index], most_rows))
  end
  return true
end

---@param arguments string[]
return function(arguments)
  local options = usage.parse(USAGE, arguments)
  if not options then
    return
  end
  local is_interactive = system.is_terminal(STDIN)
  local opened <close> = shell.open(options, is_interactive)
  local source <close> = input.open()
  local read_line, _ <close> = line_reader(opened, source, is_interactive)
  if is_interactive then
    console.say(("jitprof %s. help() explains, Tab completes, Ctrl-D leaves."):format(jp.version))
    if opened.target then
      console.say("target: " .. target.describe(opened.target))
    end
  end
  repeat
    local outcome = opened:run(read_and_run, opened, read_line, is_interactive and MOST_ROWS or nil)
    local ok, result = outcome[1], outcome[2]
    if not ok and (opened.ending or not is_interactive) then
      error(result, 0)
    elseif errors.is(result, "cancelled") then
      source:discard()
      console.say "\ncancelled"
    elseif not ok then
      console.say("error: " .. errors.describe(result))
    end
  until result == false and ok or not ok and console.is_closed()
end
