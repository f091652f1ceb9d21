-- jitprof fetch
local clusters = require "jitprof.remote.kube.cluster"
local conversation = require "jitprof.remote.conversation"
local errand = require "jitprof.remote.errand"
local errors = require "jitprof.errors"
local kube_flags = require "jitprof.remote.kube_flags"
local objects = require "jitprof.remote.kube.objects"
local output = require "jitprof.bundle.output"
local usage = require "jitprof.cli.usage"
local visit = require "jitprof.remote.kube.visit"

-- The helper pod's time limit. The pod may have to wait for a long capture to end.
local LONGEST_SECONDS = 24 * 3600
local NOT_OFFERED = {
  kube = true,
  selector = true,
  node = true,
  namespace = true,
  concurrency = true,
  node_dir = true,
}

local USAGE = {
  synopsis = "fetch NODE:PATH [options]",
  summary = "Downloads the bundle that an interrupted --kube capture left on a node, "
    .. "and removes it there. It waits for the capture to end.",
  least = 1,
  flags = {
    {
      name = "output",
      short = "o",
      value = "DIR|FILE.zip",
      help = "where to save the bundle; - is a zip on stdout",
    },
    { name = "json", default = false, help = "print the bundle's path and manifest as JSON" },
  },
}
for _, flag in ipairs(kube_flags) do
  if not NOT_OFFERED[flag.name] then
    local offered = { help = flag.help:gsub("^with %-%-kube: ", "") }
    table.insert(USAGE.flags, setmetatable(offered, { __index = flag }))
  end
end

---@param arguments string[]
---@return integer?
return function(arguments)
  local options, words = usage.parse(USAGE, arguments)
  if not options then
    return
  end
  local node, folder, name = words[1]:match "^([^:/]+):(/.*)/(jitprof%-[%w._-]+%.zip)$"
  if not node then
    errors.usage(
      "bad-usage",
      ('"%s" is not NODE:/FOLDER/jitprof-NAME.zip'):format(words[1]),
      "paste the command that `jitprof run --kube` printed"
    )
  end
  output.check(options.output)
  options.node_dir, options.concurrency = folder, 1
  local cluster, path = clusters.of(options), objects.BUNDLES .. "/" .. name
  cluster.namespace = clusters.helper_namespace(cluster)
  local signals <close> = conversation.watch_signals()
  cluster.signals = signals

  local order = { flags = options } ---@type any
  local stay <close> = visit.new(cluster, node, 1, LONGEST_SECONDS)
  local job = stay:open():start { verb = "fetch", arguments = { path, words[1] } }
  local result = errand.perform(order, job)
  if result.delivered then
    stay:discard(path)
  end
  stay:close()
  return errand.conclude(order, result, { node = node, helper_removed = stay.is_removed })
end
