-- jitprof recover
local bundle = require "jitprof.bundle"
local console = require "jitprof.base.console"
local folder = require "jitprof.capture.folder"
local fs = require "jitprof.fs"
local inputs = require "jitprof.bundle.inputs"
local packing = require "jitprof.bundle.packing"
local recovery = require "jitprof.capture.recovery"
local summary = require "jitprof.report.summary"
local usage = require "jitprof.cli.usage"
local whereabouts = require "jitprof.bundle.whereabouts"

local USAGE = {
  synopsis = "recover DIR",
  summary = "Seals a capture that was cut off, and undoes what it had changed in its target.",
  least = 1,
}

---@param arguments string[]
return function(arguments)
  local options, words = usage.parse(USAGE, arguments)
  if not options then
    return
  elseif not folder.is_unsealed(words[1]) then
    folder.clear_without_log(words[1])
    local entries = fs.list(words[1])
    if entries and #entries == 0 then
      return console.say(words[1] .. " is empty: no capture began there, so nothing needs undoing")
    end
    local sealed <close> = bundle.of(inputs.contents(words[1]))
    packing.discard_unfinished(sealed.path)
    console.say(sealed.path .. " is sealed already")
    return console.print(whereabouts.describe(sealed.path))
  end

  local sealed = recovery.seal(words[1])
  local _ <close> = sealed.profile
  summary.print(sealed)
end
