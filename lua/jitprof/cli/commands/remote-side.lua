-- The internal command that --ssh and --kube run on the remote machine.
local errors = require "jitprof.errors"
local server = require "jitprof.remote.server"
local worker = require "jitprof.remote.worker"

---@param words string
---@return integer[]
local function numbers(words)
  local list = {}
  for word in words:gmatch "%d+" do
    table.insert(list, math.tointeger(tonumber(word)))
  end
  return list
end

---@param arguments string[]
---@return integer?
return function(arguments)
  local role, mark, uid, gid, groups, home = table.unpack(arguments)
  if role == "work" and #arguments == 3 then
    return worker.work(mark, arguments[3])
  elseif role ~= "serve" or #arguments ~= 6 then
    errors.usage("bad-usage", "only jitprof itself runs remote-side", "use --ssh or --kube")
  end
  server.serve(
    mark,
    { uid = numbers(uid)[1], gid = numbers(gid)[1], groups = numbers(groups), home = home }
  )
end
