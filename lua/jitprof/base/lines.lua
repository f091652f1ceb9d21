-- Text from another process, a line at a time, in bounded memory.
local task = require "jitprof.task"

local lines = {}

local LONGEST = 32 << 10

---Calls `each` until the stream ends. A line comes with its newline; a very long one in pieces.
---@param source jitprof.Stream
---@param each fun(line: string)
function lines.follow(source, each)
  local rest = ""
  while true do
    local chunk = source:read(math.huge)
    if not chunk then
      break
    end
    rest = rest .. chunk
    local start = 1
    while true do
      local finish = rest:find("\n", start, true)
      if not finish and #rest - start < LONGEST then
        break
      end
      finish = math.min(finish or math.maxinteger, start + LONGEST - 1)
      each(rest:sub(start, finish))
      start = finish + 1
    end
    rest = rest:sub(start)
    task.sleep(0) -- a pipe that is never empty must not starve the other tasks
  end
  if rest ~= "" then
    each(rest)
  end
end

return lines
