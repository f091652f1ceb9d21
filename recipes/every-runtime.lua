-- Copies stacks, and has each runtime walk and name its own frames in them.
local jp = require "jitprof"
local openj9 = require "jitprof.openj9"
local runtime = require "jitprof.runtime"

local hotspot, dotnet, options_of_all = jp.load_recipe "hotspot", jp.load_recipe "dotnet", {}
for _, each in ipairs { hotspot, dotnet, jp.load_recipe "native", table.unpack(runtime.all()) } do
  for name, option in pairs(each.options or {}) do
    options_of_all[name] = option
  end
end
options_of_all.mode = {
  choices = { "outside", "agent", "perfmap", "headers", "rundown" },
  help = "how to get stacks and names; see the help of hotspot, openj9, dotnet and node",
}
options_of_all.lines = { default = false, help = "add source line numbers to frames" }

---@param options table
---@return jitprof.SampleSettings
local function sampling(options)
  local settings = { unwind = options.unwind, lines = options.lines, through_exec = true }
  settings.runtimes = {}
  for _, each in ipairs(runtime.all()) do
    settings.runtimes[each.name] = options
  end
  -- Take .NET's settings from the recipe dotnet, which adds a rundown if an option asks for one.
  local own = dotnet.sampling and dotnet.sampling(options).runtimes or {}
  settings.runtimes.dotnet = own.dotnet or {}
  return settings
end

---Whether --mode asks to attach to HotSpot. The recipe hotspot then takes over, because attaching
---needs frame pointers for the whole capture.
---@param target jitprof.Target
---@param options table
---@return boolean
local function attaches(target, options)
  local is_asked = options.mode == "agent" or options.mode == "perfmap"
  if is_asked and target.program then -- A command has not started, so only its files can tell.
    local name = target.program:match "[^/]*$"
    return name ~= "node" and name ~= "nodejs" and not openj9.is_launcher(target.program)
  end
  return is_asked and hotspot.matches(target)
end

return jp.recipe {
  summary = "What `auto` runs, unless the site has a recipe for the target",
  whole = true,
  options = options_of_all,
  common_options = { "lines" },
  sampling = sampling,

  runtime = function(process)
    return (runtime.of(process)[1] or { name = "native" }).name
  end,

  version = function(process)
    local found = runtime.of(process)[1]
    return found and found.version and found.version(process)
  end,

  check = function(target, options)
    if attaches(target, options) then
      return hotspot.check(target, options)
    end
    local warnings, wanted = {}, assert(sampling(options).runtimes)
    for _, each in ipairs(runtime.of(target)) do
      warnings[#warnings + 1] = each.check and each.check(target, wanted[each.name])
    end
    return warnings
  end,

  run = function(capture, target, options)
    if attaches(target, options) then
      return hotspot.run(capture, target, options)
    end
    capture:sample(sampling(options))
  end,
}
