--- Errors that carry a stable code, a message for people and, where there is one, a remedy.
local errors = {}

---@class jitprof.Error
---@field code string What callers branch on: kebab-case, or an errno name such as "ENOENT".
---@field message string
---@field cause? jitprof.Error The error that led to this one.
---@field remedy? string The flag or command that would help.
---@field status integer The exit status that it leads to.
---@field where? string The recipe's file and line.

-- The exit status when there is no such target, or a prerequisite is missing.
errors.REFUSED = 3

-- The runtime gives this metatable to the errors that C raises.
errors.metatable = { __name = "Error" }

--- Makes an error with exit status 1, without raising it.
---@param code string
---@param message string
---@param remedy? string
---@return jitprof.Error
function errors.new(code, message, remedy)
  if type(code) ~= "string" or type(message) ~= "string" or type(remedy or "") ~= "string" then
    error("an error's code, message and remedy must be strings", 2)
  end
  local fields = { code = code, message = message, remedy = remedy, status = 1 }
  return setmetatable(fields, errors.metatable)
end

--- Whether `value` is an Error and, if `code` is given, has that code.
---@param value any
---@param code? string
---@return boolean
function errors.is(value, code)
  return getmetatable(value) == errors.metatable and (code == nil or value.code == code)
end

---@param status integer
---@param failure jitprof.Error
local function raise(status, failure)
  failure.status = status
  error(failure)
end

--- What `errors.refuse` raises.
---@private
---@param code string
---@param message string
---@param remedy? string
---@return jitprof.Error
function errors.refusal(code, message, remedy)
  local failure = errors.new(code, message, remedy)
  failure.status = errors.REFUSED
  return failure
end

--- Raises an error with exit status 1: something failed.
---@param code string
---@param message string
---@param remedy? string
function errors.fail(code, message, remedy)
  raise(1, errors.new(code, message, remedy))
end

--- Raises an error with exit status 2: the command line is wrong or ambiguous.
---@param code string
---@param message string
---@param remedy? string
function errors.usage(code, message, remedy)
  raise(2, errors.new(code, message, remedy))
end

--- Raises an error with exit status 3: there is no such target, or a prerequisite is missing.
---@param code string
---@param message string
---@param remedy? string
function errors.refuse(code, message, remedy)
  error(errors.refusal(code, message, remedy))
end

--- The innermost line on the stack that is not jitprof's own library.
---@return string?
local function callers_line()
  for level = 2, 200 do
    local frame = debug.getinfo(level, "Sl")
    if not frame then
      return nil
    end
    local own = frame.source:find "^@lua/jitprof/" or frame.source == "=main"
    if frame.currentline > 0 and not own then
      return ("%s:%d"):format(frame.source:match "^@(.*)" or frame.short_src, frame.currentline)
    end
  end
end

--- The message handler for `xpcall` that adds the recipe's file and line to an error.
---@private
---@param failure any
---@return any
function errors.locate(failure)
  if errors.is(failure) then
    failure.where = failure.where or callers_line()
  elseif type(failure) == "string" and not failure:find " %(at .*:%d+%)$" then
    local shows_recipe = failure:find "^[^\n]-:%d+: " and not failure:find "^lua/jitprof/"
    local where = not shows_recipe and callers_line()
    return where and ("%s (at %s)"):format(failure, where) or failure
  end
  return failure
end

--- Like `pcall`, but the error keeps the recipe's file and line when it is raised again.
---@param fn function
---@param ... any
---@return boolean ok
---@return any ...
function errors.try(fn, ...)
  return xpcall(fn, errors.locate, ...)
end

--- Whether an error is a cancellation or a timeout. Code that catches one must raise it again.
---@param value any
---@return boolean
function errors.interrupts(value)
  return errors.is(value, "cancelled") or errors.is(value, "timeout")
end

---@param ok boolean
---@param ... any
---@return any ...
local function result_or_error(ok, ...)
  if ok then
    return ...
  elseif errors.is(...) and not errors.interrupts(...) then
    return nil, (...)
  end
  error((...), 0)
end

--- Calls `fn`, and returns nil and the Error if it raises one.
--- Cancellation, timeouts and plain Lua errors are still raised.
---@param fn function
---@param ... any
---@return any ...
function errors.attempt(fn, ...)
  return result_or_error(errors.try(fn, ...))
end

--- Any raised value as text for people. The remedy follows on a line of its own.
---@param value any
---@return string
function errors.describe(value)
  if not errors.is(value) then
    return tostring(value)
  elseif value.remedy then
    return ("%s\n  %s"):format(value.message, value.remedy)
  elseif value.where and value.status == 1 and value.code ~= "cancelled" then
    return ("%s (at %s)"):format(value.message, value.where)
  end
  return value.message
end

errors.metatable.__tostring = errors.describe

return errors
