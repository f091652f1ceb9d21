-- What `repl` and `eval` share: the globals, and running code so that a signal cancels it.
local catalogue = require "jitprof.cli.manual.catalogue"
local console = require "jitprof.base.console"
local display = require "jitprof.cli.repl.display"
local errors = require "jitprof.errors"
local help = require "jitprof.cli.repl.help"
local jp = require "jitprof"
local node = require "jitprof.node"
local preemption = require "jitprof.task.preemption"
local scheduler = require "jitprof.task.scheduler"
local signatures = require "jitprof.cli.manual.signatures"
local target = require "jitprof.target"
local task = require "jitprof.task"

local shell = {}

---@class jitprof.repl.Shell
---@field globals table
---@field target jitprof.Target?
---@field ending string? the signal that ends the shell
---@field package signals jitprof.SignalHandler
---@field package call jitprof.Task?
local Shell = {}
Shell.__index = Shell

---@return table
local function new_globals()
  local globals = setmetatable({}, { __index = _G })
  for _, name in ipairs(catalogue.module_names()) do
    globals[catalogue.short_name(name)] = require(name)
  end
  function globals.help(...)
    console.print(display.format(select("#", ...) == 0 and help.overview() or help.describe(...)))
  end
  function globals.show(value)
    console.print(display.format(value))
  end
  return globals
end

---@param options table<string, any> the values of the flags that name a target
---@param is_interactive boolean whether it outlives Ctrl-C
---@return jitprof.repl.Shell
function shell.open(options, is_interactive)
  node.configure(options)
  signatures.enforce()
  local self = setmetatable({ globals = new_globals() }, Shell)
  if options.pid or options.pod or options.container then
    local matches = jp.load_recipe("auto").matches
    self.target = target.resolve(options, { matches = matches, lenient = true })
    self.globals.target = self.target
  end
  self.signals = task.on_signal({ "INT", "TERM", "HUP" }, function(name)
    if name ~= "INT" or not is_interactive then
      self.ending = name
    end
    if self.call then
      self.call:cancel()
    end
  end)
  return self
end

---Compiles an expression or statements.
---@param code string
---@param name string what errors call it
---@return function?
---@return string? problem
---@return boolean? is_unfinished
function Shell:compile(code, name)
  local chunk, as_expression = load("return " .. code, "=" .. name, "t", self.globals)
  if chunk then
    return chunk
  end
  local statements, problem = load(code, "=" .. name, "t", self.globals)
  if statements then
    return statements
  end
  return nil, problem, (problem .. "\n" .. as_expression .. "\n"):find "<eof>\n" ~= nil
end

---Like `pcall`. When a signal cancels `fn`, the tasks and handles that it left are closed.
---@param fn function
---@param ... any
---@return table outcome packed
function Shell:run(fn, ...)
  if self.ending then
    return table.pack(false, errors.new("cancelled", "cancelled"))
  end
  local family = setmetatable({}, { __mode = "k" })
  self.call = task.spawn(function(...)
    scheduler.waiter().family = family
    return fn(...)
  end, ...)
  local outcome = table.pack(pcall(self.call.wait, self.call))
  self.call = nil
  if not outcome[1] and errors.is(outcome[2], "cancelled") then
    while next(family) do
      local started = next(family) --[[@as jitprof.Task]]
      family[started] = nil
      local closed, problem = pcall(started.close, started)
      if not closed then
        console.say("a background task failed: " .. errors.describe(problem))
      end
    end
    collectgarbage()
  end
  if not self.ending and not scheduler.has_spun(0) then
    preemption.rest()
  end
  return outcome
end

function Shell:close()
  self.signals:close()
end
Shell.__close = Shell.close

return shell
