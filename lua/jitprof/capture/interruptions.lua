-- Signals and a closed terminal, passed on to the captures that are running.
local console = require "jitprof.base.console"
local handle = require "jitprof.base.handle"
local scheduler = require "jitprof.task.scheduler"
local task = require "jitprof.task"

local interruptions = {}

local LOOK_SECONDS = 0.25
-- A pod has 30 s between SIGTERM and SIGKILL, and undoing and sealing come after the recipe.
local LAST_STEPS_SECONDS = 15
-- Last steps that compute for this long without a single wait are taken to be stuck.
local STUCK_SECONDS = 3

---@class jitprof.Interruptible
---@field stop fun(reason: string): boolean ends sampling; false if it was not running
---@field cancel fun() ends the recipe

---@class jitprof.Interruptions
---@field happened jitprof.Event
---@field package captures table<jitprof.Interruptible, true>
---@field package signals jitprof.SignalHandler
---@field package tasks jitprof.Task[]
local Interruptions = {}
Interruptions.__index = Interruptions

---@package
---@param reason string
function Interruptions:interrupt(reason)
  self.happened:set()
  for each in pairs(self.captures) do
    if not each.stop(reason) then
      each.cancel()
    end
  end
end

---Ends the sampling of every capture, and cancels none.
---@param reason string
function Interruptions:stop_sampling(reason)
  for each in pairs(self.captures) do
    each.stop(reason)
  end
end

---@param look_seconds number? between looks at whether the terminal has been closed
---@return jitprof.Interruptions
function interruptions.watch(look_seconds)
  local self = setmetatable({ happened = task.event(), captures = {}, tasks = {} }, Interruptions)
  self.signals = task.on_signal({ "INT", "TERM", "HUP", "USR1" }, function(name)
    -- A closed terminal both sends SIGHUP and shows in console.is_closed. Count it only once.
    if name ~= "HUP" or not self.happened:get() then
      self:interrupt "signal"
    end
    if name == "TERM" then
      table.insert(
        self.tasks,
        task.spawn(function()
          task.poll(LAST_STEPS_SECONDS, LOOK_SECONDS, function()
            return scheduler.has_spun(STUCK_SECONDS)
          end)
          self:interrupt "signal"
        end)
      )
    end
  end)
  self.tasks[1] = task.spawn(function()
    while not self.happened:wait(look_seconds or LOOK_SECONDS) do
      if console.is_closed() then
        self:interrupt "output-closed"
      end
    end
  end)
  return self
end

---Close the result when the capture's recipe has ended.
---@param capture jitprof.Interruptible
---@return table
function Interruptions:pass_to(capture)
  self.captures[capture] = true
  return handle.on_close(function()
    self.captures[capture] = nil
  end)
end

function Interruptions:close()
  self.signals:close()
  for _, each in ipairs(self.tasks) do
    each:close()
  end
end
Interruptions.__close = Interruptions.close

return interruptions
