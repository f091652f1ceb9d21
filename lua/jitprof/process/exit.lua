local native = require "jitprof.native.process"
local task = require "jitprof.task"

local exit = {}

local POLL_SECONDS = 0.01

--- Waits until `ended` returns something, which it must once process `pid` has ended.
---@generic T
---@param pid integer
---@param timeout? number
---@param ended fun(): T
---@return T?
function exit.wait(pid, timeout, ended)
  local left = task.countdown(timeout or math.huge)
  -- Opened before the first check, so that it cannot be of a later process with the same pid.
  local pidfd <close> = native.open_pidfd(pid)
  if pidfd and not ended() then
    task.wait_readable(pidfd, left())
  end
  return task.poll(left(), POLL_SECONDS, ended) -- all there is before Linux 5.3
end

return exit
