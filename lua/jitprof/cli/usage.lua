-- What the simple commands do with their arguments.
local console = require "jitprof.base.console"
local errors = require "jitprof.errors"
local flags = require "jitprof.cli.flags"

local usage = {}

---@class jitprof.CommandUsage
---@field synopsis string
---@field summary string
---@field flags jitprof.Flag[]?
---@field least integer words
---@field most integer? as many as `least` by default

---Returns nothing after printing the help.
---@param command jitprof.CommandUsage
---@param arguments string[]
---@return table<string, any>? options
---@return string[] words
---@return jitprof.CommandLine
function usage.parse(command, arguments)
  local line = flags.parse({ command.flags or {} }, arguments)
  local synopsis = "jitprof " .. command.synopsis
  if line.help then
    console.print(
      ("Usage: %s\n%s\n"):format(synopsis, flags.wrap(command.summary, 0))
        .. flags.help("Options:", command.flags or {})
    )
    return nil, {}, line
  end
  local words =
    table.move(line.command or {}, 1, #(line.command or {}), #line.words + 1, line.words)
  local extra = words[(command.most or command.least) + 1]
  if extra or #words < command.least then
    errors.usage(
      "bad-usage",
      extra and ('"%s" is one argument too many'):format(extra) or "an argument is missing",
      synopsis
    )
  end
  return line.values[1], words, line
end

return usage
