-- Node.js for the tests and benchmarks.
local captures = require "tests.support.captures"
local fs = require "jitprof.fs"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local node = {}

-- "system" is the one on the PATH. NODE_VERSIONS may list other folders nodeN of the tools.
node.VERSIONS = {}
for version in (os.getenv "NODE_VERSIONS" or "system 26"):gmatch "%S+" do
  table.insert(node.VERSIONS, version)
end

function node.program(version)
  if version == "system" then
    return workloads.program "node"
  end
  local path = ("%s/node%s/bin/node"):format(workloads.tools, version)
  t.need(fs.stat(path), "Node.js " .. version)
  return path
end

-- The command for a script of tests/workloads.
function node.command(version, flags, script, ...)
  local line = { node.program(version), table.unpack(flags) }
  return table.move(
    { workloads.folder .. "/" .. script, ... },
    1,
    select("#", ...) + 1,
    #line + 1,
    line
  )
end

-- Starts a script with a perf map, which is removed after the test. The log "+" is temporary.
function node.start_with_map(start, flag)
  local target = start { "--perf-basic-prof", "--no-logfile-per-isolate", "--logfile=+", flag }
  t.defer(function()
    fs.remove(("/tmp/perf-%d.map"):format(target.pid))
  end)
  return target
end

-- A recipe that gives each frame of generated code its name from the perf map too.
function node.comparing_recipe()
  return captures.recipe [[
    local maps <close> = require("jitprof.perfmap").follow(capture)
    capture:sample { runtimes = { node = { compare = true, follows_maps = true } } }
  ]]
end

-- Counts the frames in a bundle of that recipe: {alike, unchecked, different (by pair of names)}.
function node.compare(bundle)
  local compared = { alike = 0, unchecked = 0, different = {} }
  for _, stack in ipairs(bundle:stacks()) do
    for index, frame in ipairs(stack.frames) do
      local theirs, ours = stack.frames[index + 1], stack.frames[index + 2]
      if frame == "[perf map]" then
        -- Code in its prologue may be found together with its caller, which then comes first.
        local has_caller = stack.frames[index + 3] == theirs
          or stack.frames[index + 3] == "[ambiguous]"
        if theirs == ours or ours == "[RegExp]" and theirs:find "^RegExp" then
          compared.alike = compared.alike + stack.count
        elseif has_caller or theirs:find "^%[" or ours == "[ambiguous]" or ours == "[V8 stub]" then
          compared.unchecked = compared.unchecked + stack.count
        else
          local pair = ("%s, but the map has %s"):format(ours, theirs)
          compared.different[pair] = (compared.different[pair] or 0) + stack.count
        end
      end
    end
  end
  return compared
end

return node
