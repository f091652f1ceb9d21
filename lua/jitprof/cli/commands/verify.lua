-- jitprof verify
local console = require "jitprof.base.console"
local errors = require "jitprof.errors"
local inputs = require "jitprof.bundle.inputs"
local integrity = require "jitprof.bundle.integrity"
local store_commands = require "jitprof.store.commands"
local text = require "jitprof.text"
local usage = require "jitprof.cli.usage"

local MISMATCHES_LISTED = 50

local USAGE = {
  synopsis = "verify BUNDLE",
  summary = "Checks that a bundle or a store is complete and unchanged. "
    .. "Give - to read a zip from stdin.",
  least = 1,
}

---@param arguments string[]
return function(arguments)
  local options, words = usage.parse(USAGE, arguments)
  if not options then
    return
  elseif store_commands.are_stores(words) then
    return store_commands.verify(words[1])
  end
  local files <close> = inputs.contents(words[1])
  local result = integrity.check(files)
  if #result.mismatches == 0 then
    local line = "%s: OK: %d files match their sums, and %d samples the manifest\n"
    return console.print(line:format(text.printable(files.path), result.files, result.samples))
  end
  local lines = { files.path .. " is not as it was sealed:" }
  for index, mismatch in ipairs(result.mismatches) do
    if index > MISMATCHES_LISTED then
      table.insert(lines, ("and %d more"):format(#result.mismatches - MISMATCHES_LISTED))
      break
    end
    table.insert(lines, text.printable(mismatch.file .. ": " .. mismatch.problem))
  end
  errors.fail("damaged-bundle", table.concat(lines, "\n  "), "copy the bundle again")
end
