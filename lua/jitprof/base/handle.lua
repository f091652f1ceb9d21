-- What the objects that are written in Lua and can be closed have in common.
local errors = require "jitprof.errors"

local handle = {}

---Raises the same error as a closed handle of C's does.
---@param is_closed boolean?
---@param class string
function handle.refuse_closed(is_closed, class)
  if is_closed then
    errors.fail("closed", ("this %s is closed"):format(class))
  end
end

---For a `<close>` variable: calls `action` when its scope ends, however it does.
---@param action fun()
---@return table
function handle.on_close(action)
  return setmetatable({}, { __close = action })
end

return handle
