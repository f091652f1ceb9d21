-- Has a helper process do one thing as another user or in other namespaces.
local errors = require "jitprof.errors"
local native = require "jitprof.native.helper"
local task = require "jitprof.task"

local helper = {}

local DEFAULT_TIMEOUT = 10

---@param operation jitprof.HelperOperation
---@param request jitprof.HelperRequest
---@param name string Of the file, for errors.
---@param timeout? number
---@return jitprof.File?
---@return jitprof.Error?
function helper.run(operation, request, name, timeout)
  timeout = timeout or DEFAULT_TIMEOUT
  local what = ("cannot %s %s"):format(operation == "connect" and "connect to" or operation, name)
  local process, channel = native.start(operation, request)
  local _ <close> = process
  local _ <close> = channel
  if not task.wait_readable(channel, timeout) then
    return nil, errors.new("ETIMEDOUT", ("%s: no answer within %g s"):format(what, timeout))
  end
  return native.receive(channel, what, name)
end

return helper
